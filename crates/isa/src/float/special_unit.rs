//! The card's special function unit: a table of quadratics, evaluated in fixed point and truncated.
//!
//! The design is described by Oberman and Siu, "A High-Performance Area-Efficient Multifunction Interpolator" (2005).
//! But for `tanh`, it reads and writes subnormals as zero.

use super::curves::{self, Curve};

const FRACTION_MASK: i64 = (1 << 23) - 1;
/// The fraction bits of an interpolated value.
const POINT: i32 = 41;

/// The top 15 bits of a 17-bit number's square, as summed without the partial products that lie below them.
fn truncated_square(x: i64) -> i64 {
    (10..17).map(|bit| (x >> bit & 1) * (((x & ((1 << bit) - 1)) >> (18 - bit)) + (1 << (2 * bit - 19)))).sum()
}

/// The curve's value at `fraction / 2^23` of the way along.
#[inline]
fn interpolate(curve: &Curve, fraction: i64) -> i64 {
    let place = (fraction & FRACTION_MASK) * curve.pieces.len() as i64;
    let (constant, linear, square) = curve.pieces[(place >> 23) as usize];
    let offset = (place & FRACTION_MASK) >> 6;
    let rise = i64::from(linear) * offset + 4 * i64::from(square) * truncated_square(offset);
    (i64::from(constant) << 15) + curve.bias + rise
}

/// An interpolated `value`, which is not negative, times `2^scale`.
#[inline]
fn truncate(value: i64, scale: i32) -> f32 {
    // Fewer than 53 bits, so exact.
    let wide = (value as f64).to_bits();
    match (wide >> 52) as i32 - 1023 + 127 + scale - POINT {
        ..=0 => 0.0,
        255.. => f32::INFINITY,
        exponent => f32::from_bits((exponent as u32) << 23 | (wide >> 29) as u32 & FRACTION_MASK as u32),
    }
}

/// The exponent and fraction.
fn parts(x: f32) -> (i32, i64) {
    ((x.to_bits() >> 23 & 0xff) as i32 - 127, i64::from(x.to_bits()) & FRACTION_MASK)
}

fn flushed(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

pub(super) fn rcp(x: f32) -> f32 {
    let (exponent, fraction) = parts(x);
    if x.is_normal() { truncate(interpolate(&curves::RCP, fraction), -exponent).copysign(x) } else { 1.0 / flushed(x) }
}

pub(super) fn rsqrt(x: f32) -> f32 {
    let (exponent, fraction) = parts(x);
    let value = match (exponent & 1, fraction) {
        _ if !x.is_normal() || x < 0.0 => return 1.0 / flushed(x).sqrt(),
        (0, 0) => 1 << POINT,
        (0, _) => interpolate(&curves::RSQRT_LOW, fraction),
        _ => interpolate(&curves::RSQRT_HIGH, fraction),
    };
    truncate(value, -(exponent >> 1))
}

pub(super) fn sqrt(x: f32) -> f32 {
    let (exponent, fraction) = parts(x);
    let curve = if exponent & 1 == 0 { &curves::SQRT_LOW } else { &curves::SQRT_HIGH };
    if x.is_normal() && x > 0.0 { truncate(interpolate(curve, fraction), exponent >> 1) } else { flushed(x).sqrt() }
}

pub(super) fn ex2(x: f32) -> f32 {
    if x.is_nan() {
        return x;
    }
    let size = (x.abs().min(256.0) * 8_388_608.0) as i64;
    let fixed = match x < 0.0 {
        true if size & FRACTION_MASK == 0 => -size,
        true => !size,
        false => size,
    };
    truncate(interpolate(&curves::EX2, fixed), (fixed >> 23) as i32)
}

pub(super) fn lg2(x: f32) -> f32 {
    match flushed(x) {
        0.0 => f32::NEG_INFINITY,
        1.0 => 0.0,
        f32::INFINITY => x,
        _ if x.is_nan() || x < 0.0 => f32::NAN,
        _ => {
            let (exponent, fraction) = parts(x);
            let value = (i64::from(exponent) << POINT) + interpolate(&curves::LG2, fraction);
            // The lowest five bits are not kept.
            if value < 0 { -truncate(!value & !31, 0) } else { truncate(value & !31, 0) }
        }
    }
}

pub(super) fn sin(x: f32) -> f32 {
    let sine = shifted_sine(x, 0);
    if x.is_sign_negative() { -sine } else { sine }
}

pub(super) fn cos(x: f32) -> f32 {
    shifted_sine(x, 1)
}

/// The sine of `|x|` radians and some quarter turns.
fn shifted_sine(x: f32, quarters: i64) -> f32 {
    const TURNS_PER_RADIAN: f32 = 0.159_154_94;
    if !x.is_finite() {
        return f32::NAN;
    }
    let exact = f64::from(x.abs()) * f64::from(TURNS_PER_RADIAN);
    let turns = f64::from_bits(exact.to_bits() & !0 << 29);
    let phase = (turns.fract() * 33_554_432.0) as i64 + (quarters << 23);
    let size = truncate(interpolate(&curves::SIN, if phase >> 23 & 1 == 0 { phase } else { !phase }), 0);
    if phase >> 24 & 1 == 0 { size } else { -size }
}

pub(super) fn tanh(x: f32) -> f32 {
    let (exponent, fraction) = parts(x);
    match exponent {
        _ if x.is_nan() => x,
        ..-8 => x,
        3.. => 1f32.copysign(x),
        _ => {
            let curve = Curve { bias: 0, pieces: curves::TANH[(exponent + 8) as usize] };
            truncate(interpolate(&curve, fraction), 0).copysign(x)
        }
    }
}
