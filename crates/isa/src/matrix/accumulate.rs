//! How a tensor core sums: exact products, aligned to the largest and truncated, then added and rounded once.

use crate::float::{Format, Real, Rounding, Value};

/// How many bits below the largest term's leading place take part.
const FRACTION_BITS: i32 = 25;

/// A number in fixed point: `significand * 2^(exponent - FACTOR_BITS)`, where a subnormal is not normalised.
#[derive(Clone, Copy)]
pub(super) struct Factor {
    significand: i32,
    exponent: i32,
    /// The value itself if it is not finite; else its sign, or zero.
    special: f32,
}

const FACTOR_BITS: i32 = 23;

/// Far enough down that a zero never decides the alignment.
const ZERO_EXPONENT: i32 = -1000;

impl Factor {
    const ONE: Factor = Factor { significand: 1 << FACTOR_BITS, exponent: 0, special: 1.0 };

    pub(super) fn new(format: Format, raw: u64) -> Factor {
        let value = format.unpack(if format == Format::TF32 { raw >> 13 } else { raw });
        let sign = if value.is_negative() { -1 } else { 1 };
        let zero = Factor { significand: 0, exponent: ZERO_EXPONENT, special: 0.0 };
        let fraction_bits = format.fraction_bits() as i32;
        match value {
            Value::Nan => Factor { special: f32::NAN, ..zero },
            Value::Infinite { .. } => Factor { special: sign as f32 * f32::INFINITY, ..zero },
            _ if value.is_zero() => zero,
            Value::Finite(real) => Factor {
                significand: (sign * real.significand as i32) << (FACTOR_BITS - fraction_bits),
                exponent: real.exponent + fraction_bits,
                special: sign as f32,
            },
        }
    }
}

pub(super) fn fused_sum(row: &[Factor], column: &[Factor], addend: Factor, to: Format) -> u64 {
    let terms = || row.iter().zip(column).chain([(&addend, &Factor::ONE)]);
    let special: f32 = terms().map(|(x, y)| x.special * y.special).sum();
    if !special.is_finite() {
        return to.pack(Format::F32.unpack(special.to_bits().into()), Rounding::NearestEven);
    }
    let top = terms().map(|(x, y)| x.exponent + y.exponent).fold(ZERO_EXPONENT, i32::max);
    let aligned = |(x, y): (&Factor, &Factor)| {
        let product = i64::from(x.significand) * i64::from(y.significand);
        let shift = top - x.exponent - y.exponent + 2 * FACTOR_BITS - FRACTION_BITS;
        (product.abs() >> shift.min(63)) * product.signum()
    };
    let sum = Real { exponent: top - FRACTION_BITS, ..Real::from_integer(terms().map(aligned).sum::<i64>().into()) };
    let truncates = to == Format::F32 && sum.magnitude() < 128;
    to.pack(Value::Finite(sum), if truncates { Rounding::TowardZero } else { Rounding::NearestEven })
}
