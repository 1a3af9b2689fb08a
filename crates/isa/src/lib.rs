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
mod swizzle;
pub mod tensor_map;
pub mod texture;
mod types;
mod video;

pub use atomic::Atomic;
pub use limits::LaunchLimits;
pub use operation::{Evaluated, Operation};
pub use swizzle::Swizzle;
pub use types::Type;
pub use video::Selector;
