//! From an engine's bits to the numbers that a program asks for. Integers and uniform floats are a card's to the bit.

use std::f64::consts::{PI, SQRT_2, TAU};

use super::engines::{Engine, Lane};

/// What cuRAND divides MRG32k3a's numbers by for a fraction, and multiplies them by for 32 bits.
const MRG_TO_FRACTION: f64 = 2.328_306_549_837_829e-10;
const MRG_TO_BITS: f64 = 1.000_000_048_662;
const HALF_ULP_OF_32: f64 = 1.0 / (1u64 << 33) as f64;
const HALF_ULP_OF_53: f64 = 1.0 / (1u64 << 54) as f64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Distribution {
    Bits,
    Uniform,
    Normal,
}

fn single(bits: u32) -> f64 {
    ((f64::from(bits as f32) * 2.0 + 1.0) * HALF_ULP_OF_32) as f32 as f64
}

fn double(bits: u64) -> f64 {
    (bits as f64).mul_add(2.0 * HALF_ULP_OF_53, HALF_ULP_OF_53)
}

fn fraction(engine: Engine, lane: &mut Lane, is_double: bool) -> f64 {
    match (engine, is_double) {
        (Engine::Mrg, true) => f64::from(lane.next()) * MRG_TO_FRACTION,
        (Engine::Mrg, false) => (f64::from(lane.next()) * MRG_TO_FRACTION) as f32 as f64,
        (_, true) => double(u64::from(lane.next()) ^ u64::from(lane.next()) << 21),
        (_, false) => single(lane.next()),
    }
}

impl Distribution {
    /// One number, as its bits or its value, or two normal ones by the method of Box and Muller.
    pub fn draw(self, engine: Engine, lane: &mut Lane, is_double: bool, into: &mut Vec<f64>) {
        match self {
            Self::Bits if engine == Engine::Mrg => into.push(((f64::from(lane.next()) * MRG_TO_BITS) as u32).into()),
            Self::Bits => into.push(lane.next().into()),
            Self::Uniform => into.push(fraction(engine, lane, is_double)),
            Self::Normal => {
                let radius = (-2.0 * fraction(engine, lane, is_double).ln()).sqrt();
                let (sine, cosine) = (fraction(engine, lane, is_double) * TAU).sin_cos();
                into.extend([sine * radius, cosine * radius]);
            }
        }
    }

    /// Of a quasirandom number, which has `width` bits at the top of these. Bits are for the caller to take.
    pub fn of_point(self, bits: u64, width: u32, is_double: bool) -> f64 {
        let (top, is_fine) = ((bits >> 32) as u32, is_double && width == 64);
        match self {
            Self::Normal => {
                let (bits, width) = if is_fine { (bits >> 11, 53) } else { (top.into(), 32) };
                let (tail, sign) = if bits > 1 << (width - 1) { ((1 << width) - 1 - bits, 1.0) } else { (bits, -1.0) };
                let share = if is_double { (tail as f64 + 0.5) / (1u64 << width) as f64 } else { single(tail as u32) };
                sign * SQRT_2 * inverse_erfc(2.0 * share)
            }
            _ if is_fine => double(bits >> 11),
            _ if is_double => (f64::from(top) + 1.0) * 2.0 * HALF_ULP_OF_32,
            _ => single(top),
        }
    }
}

/// By Newton's method on the logarithm, for a value up to about 1.
fn inverse_erfc(value: f64) -> f64 {
    (0..6).fold((-value.ln()).max(0.0).sqrt(), |x, _| {
        let now = libm::erfc(x);
        x + (now / value).ln() * now * (x * x).exp() * PI.sqrt() / 2.0
    })
}
