//! What each PTX instruction computes, as pure functions over raw bits, and what each target allows a launch.
//!
//! Nothing here knows of threads, memory or PTX source beyond a dotted opcode. Where the PTX manual leaves a result
//! open (approximations, NaN payloads, division by zero), it is the one that an H100 gives; see `docs/conformance.md`.

mod atomic;
mod bits;
mod compare;
mod convert;
mod float;
mod integer;
mod limits;
pub mod matrix;
mod opcode;
mod operation;
mod primitive;
mod swizzle;
pub mod tensor_map;
pub mod texture;
mod types;
mod video;

pub use atomic::Atomic;
pub use compare::Relation;
pub use float::Rounding;
pub use limits::LaunchLimits;
pub use operation::{Evaluated, Operation};
pub use primitive::Primitive;
pub use swizzle::Swizzle;
pub use types::Type;
pub use video::Selector;

/// Compiles a function, with the closures in it, for AVX-512, for AVX2 and for any processor. One is chosen at run time.
#[macro_export]
macro_rules! vectorised {
    ($function:item) => {
        // VBMI2 leaves out the first processors with AVX-512, which slow their clocks to run it.
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx512vbmi2+avx2+fma+bmi1+bmi2+lzcnt+popcnt",
            "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt",
        ))]
        $function
    };
}
