//! A `cublasComputeType_t`, and the types of matrices that each can multiply.

use super::NOT_SUPPORTED;
use crate::arithmetic::{Arithmetic, Rounding};
use crate::call::{Done, refuse};
use crate::number::{Real, Type};

pub(crate) fn arithmetic(rounding: Rounding, compute: i32) -> Done<Arithmetic> {
    // The numbers below 64 are data types, which is what callers passed before CUDA 11.
    let (sums, factors) = match compute {
        64 | 65 | 2 => (Real::F16, Real::F16),
        68 | 69 | 78 | 0 | 4 => (Real::F32, Real::F32),
        74 | 77 => (Real::F32, Real::F16),
        75 => (Real::F32, Real::Bf16),
        70 | 71 | 79 | 1 | 5 => (Real::F64, Real::F64),
        72 | 73 | 10 => (Real::I32, Real::I32),
        _ => return refuse(NOT_SUPPORTED, format!("{compute} is no compute type")),
    };
    Ok(Arithmetic { rounding, sums, factors })
}

/// Whether two matrices of type `factors` can be multiplied into one of type `product`.
pub(crate) fn multiplies(sums: Real, factors: Type, product: Type) -> bool {
    use Real::{Bf16, F16, F32, F64, I8, I32};
    let is_known = match (sums, factors.part, product.part) {
        (F32, F32 | I8, F32) | (F64, F64, F64) => true,
        (F16 | F32, F16, F16) | (F32, Bf16, Bf16) | (F32, F16 | Bf16, F32) | (I32, I8, I32) => !factors.is_complex,
        _ => false,
    };
    is_known && factors.is_complex == product.is_complex
}
