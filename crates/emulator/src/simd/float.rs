//! f32 and f64 arithmetic over rows.

use super::arithmetic::{Relation, SIGN, whole};
use super::{Operands, lanes_where};
use crate::machine::registers::Row;

const CANONICAL_NAN: u32 = 0x7FFF_FFFF;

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
    Compare(Relation),
}

#[inline(always)]
fn flushed(row: &Row) -> Row {
    lanewise!(row => if row & 0x7F80_0000 == 0 { row & SIGN } else { row })
}

/// Orders floats that are not NaN as integers, with -0 below +0.
#[inline(always)]
fn rank(bits: u32) -> i32 {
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

#[inline(always)]
pub(super) fn single(o: &mut Operands, operation: Float, flush: bool) -> bool {
    let (mut a, mut b, mut c) = (o.low(0), o.low(1), o.low(2));
    let normal;
    if flush {
        normal = [flushed(a), flushed(b), flushed(c)];
        [a, b, c] = normal.each_ref();
    }
    let f = f32::from_bits;
    let result = match operation {
        Float::Add => lanewise!(a, b => (f(a) + f(b)).to_bits()),
        Float::Subtract => lanewise!(a, b => (f(a) - f(b)).to_bits()),
        Float::Multiply => lanewise!(a, b => (f(a) * f(b)).to_bits()),
        Float::MultiplyAdd => lanewise!(a, b, c => f(a).mul_add(f(b), f(c)).to_bits()),
        Float::MultiplyAddDown => {
            let result = lanewise!(a, b, c => multiply_add_down(f(a), f(b), f(c)));
            if lanes_where(|lane| result.0[lane] == 0) & o.mask != 0 {
                return false;
            }
            result
        }
        Float::Divide => lanewise!(a, b => (f(a) / f(b)).to_bits()),
        Float::SquareRoot => lanewise!(a => f(a).sqrt().to_bits()),
        Float::Negate => lanewise!(a => a ^ SIGN),
        Float::Magnitude => lanewise!(a => a & !SIGN),
        Float::Least => lanewise!(a, b => if f(a).is_nan() || !f(b).is_nan() && rank(b) < rank(a) { b } else { a }),
        Float::Greatest => lanewise!(a, b => if f(a).is_nan() || !f(b).is_nan() && rank(b) > rank(a) { b } else { a }),
        Float::Round => lanewise!(a => f(a).round_ties_even().to_bits()),
        Float::Truncate => lanewise!(a => f(a).trunc().to_bits()),
        Float::Floor => lanewise!(a => f(a).floor().to_bits()),
        Float::Saturate => lanewise!(a => if f(a) > 0.0 { a.min(1f32.to_bits()) } else { 0 }),
        Float::ToInteger { nearest } => {
            let rounded = lanewise!(a => if nearest { f(a).round_ties_even() } else { f(a) }.to_bits());
            if lanes_where(|lane| a.0[lane] & !SIGN >= 2_147_483_648f32.to_bits()) & o.mask != 0 {
                return false;
            }
            let size = lanewise!(rounded => whole(f(rounded).abs().into()));
            o.put(lanewise!(a, size => if a & SIGN != 0 { size.wrapping_neg() } else { size }));
            return true;
        }
        Float::Compare(relation) => {
            o.put(lanewise!(a, b => relation.holds(f(a), f(b))));
            return true;
        }
    };
    // Whether a result just below the least normal number is flushed depends on how it was rounded.
    if flush && lanes_where(|lane| result.0[lane] & !SIGN == f32::MIN_POSITIVE.to_bits()) & o.mask != 0 {
        return false;
    }
    let result = if flush { flushed(&result) } else { result };
    o.put(lanewise!(result => if f(result).is_nan() { CANONICAL_NAN } else { result }));
    true
}

#[inline(always)]
pub(super) fn double(o: &mut Operands, operation: Float) -> bool {
    let (a, b) = (o.wide(0), o.wide(1));
    let f = f64::from_bits;
    let result = match operation {
        Float::Add => widely!(a, b => (f(a) + f(b)).to_bits()),
        Float::Subtract => widely!(a, b => (f(a) - f(b)).to_bits()),
        Float::Multiply => widely!(a, b => (f(a) * f(b)).to_bits()),
        Float::MultiplyAdd => {
            let c = o.wide(2);
            widely!(a, b, c => f(a).mul_add(f(b), f(c)).to_bits())
        }
        Float::Divide => widely!(a, b => (f(a) / f(b)).to_bits()),
        Float::SquareRoot => widely!(a => f(a).sqrt().to_bits()),
        Float::Negate => widely!(a => (-f(a)).to_bits()),
        Float::Magnitude => widely!(a => f(a).abs().to_bits()),
        Float::Round => widely!(a => f(a).round_ties_even().to_bits()),
        Float::Truncate => widely!(a => f(a).trunc().to_bits()),
        Float::Floor => widely!(a => f(a).floor().to_bits()),
        Float::Compare(relation) => {
            o.put(lanewise!(a, b => relation.holds(f(a), f(b))));
            return true;
        }
        Float::MultiplyAddDown | Float::Least | Float::Greatest | Float::Saturate | Float::ToInteger { .. } => {
            return false;
        }
    };
    o.put_double(result)
}
