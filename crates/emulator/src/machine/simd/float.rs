//! f32 and f64 arithmetic over rows.

use std::cmp::Ordering;

use warpdiff_isa::{Relation, vectorised};

use super::Routine;
use super::arithmetic::{SIGN, whole};
use super::operands::Operands;
use crate::row::{ROW, Row, Wide, filled};

const CANONICAL_NAN: u32 = 0x7FFF_FFFF;

/// The outcomes of a comparison for which it holds. It reaches its routine as a third source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outcomes(pub u32);

impl Outcomes {
    pub fn of(relation: Relation) -> Self {
        let outcomes = [Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater), None];
        Self(outcomes.into_iter().rev().fold(0, |bits, outcome| bits << 1 | u32::from(relation.holds(outcome))))
    }

    #[inline(always)]
    fn given(operands: &Operands) -> Self {
        Self(operands.low(2).0[0])
    }

    #[inline(always)]
    fn holds<T: PartialOrd>(self, a: T, b: T) -> u32 {
        let (less, equal, greater) = (u32::from(a < b), u32::from(a == b), u32::from(a > b));
        let outcomes = self.0;
        (less & outcomes | equal & outcomes >> 1 | greater & outcomes >> 2 | !(less | equal | greater) & outcomes >> 3)
            & 1
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Float {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    /// Rounded towards minus infinity, as in every `expf`.
    MultiplyAddDown,
    Divide,
    SquareRoot,
    Negate,
    Magnitude,
    Least,
    Greatest,
    Round,
    Truncate,
    Floor,
    Saturate,
    ToInteger {
        nearest: bool,
    },
    Compare,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Conversion {
    SingleFromInteger {
        signed: bool,
    },
    DoubleFromInteger,
    ToDouble,
    ToSingle,
    SingleFromHalf,
    SingleFromBf16,
    /// Of two sources, the lower half first.
    ToHalves,
    ToBf16s,
}

/// Reads the named sources of an operation on f32.
macro_rules! singles {
    ($operands:ident, $flush:expr; $($source:ident),*) => {
        let [$($source),*] = $operands.lows();
        $(let $source = Singles::new($source, $flush);)*
    };
}

/// The routine for an expression of f32 sources.
macro_rules! single {
    ($flush:ident; $($source:ident),* => $value:expr) => {
        specialised!($flush as FLUSH => routine!(o => {
            singles!(o, FLUSH; $($source),*);
            put_single(o, lanewise!($($source),* => f32::to_bits($value)), FLUSH)
        }))
    };
}

/// The routine for an expression of f64 sources.
macro_rules! double {
    ($($source:ident = $at:literal),* => $value:expr) => {
        routine!(o => {
            $(let $source = o.wide($at);)*
            put_double(o, widely!($($source),* => { $(let $source = f64::from_bits($source);)* f64::to_bits($value) }))
        })
    };
}

vectorised! {
    pub(super) fn single(operation: Float, flush: bool) -> Routine {
        match operation {
            Float::Add => single!(flush; a, b => a + b),
            Float::Subtract => single!(flush; a, b => a - b),
            Float::Multiply => single!(flush; a, b => a * b),
            Float::MultiplyAdd => single!(flush; a, b, c => a.mul_add(b, c)),
            Float::MultiplyAddDown => specialised!(flush as FLUSH => routine!(o => {
                singles!(o, FLUSH; a, b, c);
                let result = lanewise!(a, b, c => multiply_add_down(a, b, c));
                !in_any_lane!(o.active, result => result == 0) && put_single(o, result, FLUSH)
            })),
            Float::Divide => single!(flush; a, b => a / b),
            Float::SquareRoot => single!(flush; a => a.sqrt()),
            Float::Negate => single!(flush; a => -a),
            Float::Magnitude => single!(flush; a => a.abs()),
            Float::Least => single!(flush; a, b => if a.is_nan() | !b.is_nan() & (rank(b) < rank(a)) { b } else { a }),
            Float::Greatest => single!(flush; a, b => if a.is_nan() | !b.is_nan() & (rank(b) > rank(a)) { b } else { a }),
            Float::Round => single!(flush; a => a.round_ties_even()),
            Float::Truncate => single!(flush; a => a.trunc()),
            Float::Floor => single!(flush; a => a.floor()),
            Float::Saturate => single!(flush; a => f32::from_bits(if a > 0.0 { a.to_bits().min(1f32.to_bits()) } else { 0 })),
            // A subnormal number rounds to zero, flushed or not.
            Float::ToInteger { nearest } => specialised!(nearest as NEAREST => routine!(o => to_integer(o, NEAREST))),
            Float::Compare => specialised!(flush as FLUSH => routine!(o => {
                let relation = Outcomes::given(o);
                singles!(o, FLUSH; a, b);
                o.put(lanewise!(a, b => relation.holds(a, b)))
            })),
        }
    }
}

vectorised! {
    pub(super) fn double(operation: Float) -> Option<Routine> {
        Some(match operation {
            Float::Add => double!(a = 0, b = 1 => a + b),
            Float::Subtract => double!(a = 0, b = 1 => a - b),
            Float::Multiply => double!(a = 0, b = 1 => a * b),
            Float::MultiplyAdd => double!(a = 0, b = 1, c = 2 => a.mul_add(b, c)),
            Float::Divide => double!(a = 0, b = 1 => a / b),
            Float::SquareRoot => double!(a = 0 => a.sqrt()),
            Float::Negate => double!(a = 0 => -a),
            Float::Magnitude => double!(a = 0 => a.abs()),
            Float::Round => double!(a = 0 => a.round_ties_even()),
            Float::Truncate => double!(a = 0 => a.trunc()),
            Float::Floor => double!(a = 0 => a.floor()),
            Float::Compare => routine!(o => {
                let (a, b, relation) = (o.wide(0), o.wide(1), Outcomes::given(o));
                o.put(lanewise!(a, b => relation.holds(f64::from_bits(a), f64::from_bits(b))))
            }),
            Float::MultiplyAddDown | Float::Least | Float::Greatest | Float::Saturate | Float::ToInteger { .. } => {
                return None;
            }
        })
    }
}

vectorised! {
    pub(super) fn conversion(conversion: Conversion) -> Routine {
        match conversion {
            Conversion::SingleFromInteger { signed: true } => narrow!(a => (a as i32 as f32).to_bits()),
            Conversion::SingleFromInteger { signed: false } => narrow!(a => (a as f32).to_bits()),
            Conversion::DoubleFromInteger => routine!(o => {
                let a = o.low(0);
                o.put_wide(widely!(a => f64::from(a as i32).to_bits()))
            }),
            Conversion::SingleFromHalf => narrow!(a => single_from_half(a)),
            Conversion::SingleFromBf16 => narrow!(a => a << 16),
            Conversion::ToHalves => narrow!(a, b => half_from_single(a) | half_from_single(b) << 16),
            Conversion::ToBf16s => narrow!(a, b => bf16_from_single(a) | bf16_from_single(b) << 16),
            Conversion::ToDouble => routine!(o => {
                let a = o.low(0);
                put_double(o, widely!(a => f64::from(f32::from_bits(a)).to_bits()))
            }),
            Conversion::ToSingle => routine!(o => {
                let a = o.wide(0);
                let single = lanewise!(a => (f64::from_bits(a) as f32).to_bits());
                !in_any_lane!(o.active, single => f32::from_bits(single).is_nan()) && o.put(single)
            }),
        }
    }
}

struct Singles([f32; ROW]);

impl Singles {
    #[inline(always)]
    fn new(row: &Row, flush: bool) -> Self {
        Self(filled(
            #[inline(always)]
            |lane| f32::from_bits(flushed(row.0[lane], flush)),
        ))
    }
}

#[inline(always)]
fn flushed(bits: u32, flush: bool) -> u32 {
    if flush && bits & 0x7F80_0000 == 0 { bits & SIGN } else { bits }
}

#[inline(always)]
fn put_single(o: &mut Operands, result: Row, flush: bool) -> bool {
    // Whether a result just below the least normal number is flushed depends on how it was rounded.
    if flush && in_any_lane!(o.active, result => result & !SIGN == f32::MIN_POSITIVE.to_bits()) {
        return false;
    }
    o.put(lanewise!(result => if f32::from_bits(result).is_nan() { CANONICAL_NAN } else { flushed(result, flush) }))
}

/// Declines a NaN, whose payload the slow path knows.
#[inline(always)]
fn put_double(o: &mut Operands, result: Wide) -> bool {
    !in_any_lane!(o.active, result => f64::from_bits(result).is_nan()) && o.put_wide(result)
}

#[inline(always)]
fn to_integer(o: &mut Operands, nearest: bool) -> bool {
    let (a, f) = (o.low(0), f32::from_bits);
    if in_any_lane!(o.active, a => a & !SIGN >= 2_147_483_648f32.to_bits()) {
        return false;
    }
    let size = lanewise!(a => whole(if nearest { f(a).round_ties_even() } else { f(a) }.abs().into()));
    o.put(lanewise!(a, size => if a & SIGN != 0 { size.wrapping_neg() } else { size }))
}

#[inline(always)]
fn single_from_half(half: u32) -> u32 {
    const INFINITY: u32 = 0x7C00;
    const LEAST: f32 = 1.0 / (1 << 24) as f32;
    let (size, sign) = (half & 0x7FFF, (half & 0x8000) << 16);
    let rebias: u32 = if size == INFINITY { 255 - 31 } else { 127 - 15 };
    let bits = if size < 0x400 { (size as i32 as f32 * LEAST).to_bits() } else { (size << 13) + (rebias << 23) };
    if size > INFINITY { CANONICAL_NAN } else { bits | sign }
}

/// Drops bits, to the nearest and to even.
#[inline(always)]
fn shortened(size: u32, lost: u32) -> u32 {
    size.wrapping_add((1 << (lost - 1)) - 1).wrapping_add(size >> lost & 1) >> lost
}

#[inline(always)]
fn half_from_single(single: u32) -> u32 {
    const LEAST_NORMAL: u32 = (127 - 14) << 23;
    let size = single & !SIGN;
    // In a sum with a half, the last bit is worth that of a subnormal f16.
    let subnormal = (f32::from_bits(size) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = shortened(size.wrapping_sub((127 - 15) << 23), 13).min(0x7C00);
    let half = (single & SIGN) >> 16 | if size < LEAST_NORMAL { subnormal } else { normal };
    if size > f32::INFINITY.to_bits() { CANONICAL_NAN >> 16 } else { half }
}

#[inline(always)]
fn bf16_from_single(single: u32) -> u32 {
    if single & !SIGN > f32::INFINITY.to_bits() { CANONICAL_NAN >> 16 } else { shortened(single, 16) }
}

/// Orders floats that are not NaN as integers, with -0 below +0.
#[inline(always)]
fn rank(value: f32) -> i32 {
    let bits = value.to_bits();
    (bits ^ ((bits as i32 >> 31) as u32 >> 1)) as i32
}

/// Zero where the nearest result is not a normal number. The product is exact in f64, and so is the sum's error (Knuth).
#[inline(always)]
fn multiply_add_down(a: f32, b: f32, c: f32) -> u32 {
    let (product, addend) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + addend;
    let error = (product - (sum - (sum - product))) + (addend - (sum - product));
    let nearest = sum as f32;
    let is_above = f64::from(nearest) - sum > error;
    let step = if nearest < 0.0 { 1 } else { u32::MAX };
    let bits = nearest.to_bits().wrapping_add(if is_above { step } else { 0 });
    if nearest.is_normal() { bits } else { 0 }
}
