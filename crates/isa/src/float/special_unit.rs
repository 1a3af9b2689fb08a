//! The card's special function unit: a table of quadratics, evaluated in fixed point and truncated.
//!
//! The design is described by Oberman and Siu, "A High-Performance Area-Efficient Multifunction Interpolator" (2005).
//! But for `tanh`, it reads and writes subnormals as zero.

use super::curves::{self, Curve};

const FRACTION_MASK: i32 = (1 << 23) - 1;
/// The fraction bits of an interpolated value.
const POINT: i32 = 41;

/// The top 15 bits of a 17-bit number's square, as summed without the partial products that lie below them.
#[inline(always)]
fn truncated_square(x: i32) -> i32 {
    let mut sum = 0;
    for bit in 10..17 {
        sum += -(x >> bit & 1) & (((x & ((1 << bit) - 1)) >> (18 - bit)) + (1 << (2 * bit - 19)));
    }
    sum
}

/// The curve's value at `fraction / 2^23` of the way along. It is a whole number, kept in a double as those vectorise.
#[inline(always)]
fn interpolate(curve: &Curve, fraction: i32) -> f64 {
    let place = (fraction & FRACTION_MASK) as u32 * curve.pieces.len() as u32;
    let (constant, linear, square) = curve.pieces[(place >> 23) as usize];
    let offset = (place as i32 & FRACTION_MASK) >> 6;
    let rise = f64::from(linear) * f64::from(offset) + 4.0 * f64::from(square) * f64::from(truncated_square(offset));
    f64::from(constant) * 32768.0 + curve.bias as f64 + rise
}

/// An interpolated `value`, which is not negative, times `2^scale`.
#[inline(always)]
fn truncate(value: f64, scale: i32) -> f32 {
    let wide = value.to_bits();
    let exponent = (wide >> 52) as i32 - 1023 + 127 + scale - POINT;
    let fraction = if (1..255).contains(&exponent) { (wide >> 29) as i32 & FRACTION_MASK } else { 0 };
    f32::from_bits((exponent.clamp(0, 255) << 23 | fraction) as u32)
}

/// The exponent and fraction.
fn parts(x: f32) -> (i32, i32) {
    ((x.to_bits() >> 23 & 0xff) as i32 - 127, x.to_bits() as i32 & FRACTION_MASK)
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
        (0, 0) => 2f64.powi(POINT),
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

#[inline(always)]
pub(super) fn ex2(x: f32) -> f32 {
    // The whole part is read from the bits of a sum, since a checked cast does not vectorise.
    let size = (f64::from((x.abs().min(255.0) * 8_388_608.0).trunc()) + (1u64 << 52) as f64).to_bits() as i32;
    let fixed = if x < 0.0 { !size + i32::from(size & FRACTION_MASK == 0) } else { size };
    let power = truncate(interpolate(&curves::EX2, fixed), fixed >> 23);
    if x.is_nan() { x } else { power }
}

pub(super) fn lg2(x: f32) -> f32 {
    match flushed(x) {
        0.0 => f32::NEG_INFINITY,
        1.0 => 0.0,
        f32::INFINITY => x,
        _ if x.is_nan() || x < 0.0 => f32::NAN,
        _ => {
            let (exponent, fraction) = parts(x);
            let value = (i64::from(exponent) << POINT) + interpolate(&curves::LG2, fraction) as i64;
            // The lowest five bits are not kept.
            if value < 0 { -truncate((!value & !31) as f64, 0) } else { truncate((value & !31) as f64, 0) }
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
fn shifted_sine(x: f32, quarters: i32) -> f32 {
    const TURNS_PER_RADIAN: f32 = 0.159_154_94;
    if !x.is_finite() {
        return f32::NAN;
    }
    let exact = f64::from(x.abs()) * f64::from(TURNS_PER_RADIAN);
    let turns = f64::from_bits(exact.to_bits() & !0 << 29);
    let phase = (turns.fract() * 33_554_432.0) as i32 + (quarters << 23);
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
