//! Integer arithmetic and moves over rows.

use warpdiff_isa::vectorised;

use super::Routine;
use super::operands::Operands;
use crate::row::Row;

pub(super) const SIGN: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub(super) enum Function {
    Move,
    Add,
    Subtract,
    MultiplyAdd,
    MultiplyHigh {
        signed: bool,
    },
    /// The third source is added.
    MultiplyWide {
        signed: bool,
    },
    Divide {
        signed: bool,
        remainder: bool,
    },
    Least {
        signed: bool,
    },
    Greatest {
        signed: bool,
    },
    Magnitude,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight {
        signed: bool,
    },
    Funnel {
        left: bool,
    },
    CountOnes,
    Field {
        signed: bool,
    },
    Select,
    /// A comparison's third source is one to invert it.
    Equal,
    Less {
        signed: bool,
    },
    LessSigned16,
    /// The second source is how many top bits to drop, and the third masks the result.
    Resize {
        signed: bool,
    },
    Widen {
        signed: bool,
    },
    Pack32,
    /// The second source is the slot for the upper half.
    Unpack32,
    Pack64,
    Unpack64,
    Move64,
    Add64,
    Subtract64,
    MultiplyAdd64,
    And64,
    Or64,
    Xor64,
    ShiftLeft64,
    ShiftRight64 {
        signed: bool,
    },
    Select64,
    Equal64,
    Less64 {
        signed: bool,
    },
}

/// The routine that applies a bitwise operator to both halves.
macro_rules! bitwise_64 {
    ($operator:tt) => {
        routine!(o => {
            let ([a, b], [c, d]) = (o.lows(), o.highs());
            o.put_halves(lanewise!(a, b => a $operator b), lanewise!(c, d => c $operator d))
        })
    };
}

vectorised! {
    pub(super) fn routine(function: Function) -> Routine {
        use Function::*;
        match function {
            Move => narrow!(a => a),
            Add => narrow!(a, b => a.wrapping_add(b)),
            Subtract => narrow!(a, b => a.wrapping_sub(b)),
            MultiplyAdd => narrow!(a, b, c => a.wrapping_mul(b).wrapping_add(c)),
            MultiplyHigh { signed } => specialised!(signed as SIGNED => narrow!(a, b => multiply_high(a, b, SIGNED))),
            MultiplyWide { signed } => specialised!(signed as SIGNED => routine!(o => multiply_wide(o, SIGNED))),
            Divide { signed, remainder } => specialised!(signed as SIGNED => {
                specialised!(remainder as REMAINDER => routine!(o => divide(o, SIGNED, REMAINDER)))
            }),
            Least { signed: false } => narrow!(a, b => a.min(b)),
            Least { signed: true } => narrow!(a, b => (a as i32).min(b as i32) as u32),
            Greatest { signed: false } => narrow!(a, b => a.max(b)),
            Greatest { signed: true } => narrow!(a, b => (a as i32).max(b as i32) as u32),
            Magnitude => narrow!(a => (a as i32).unsigned_abs()),
            And => narrow!(a, b => a & b),
            Or => narrow!(a, b => a | b),
            Xor => narrow!(a, b => a ^ b),
            ShiftLeft => narrow!(a, b => a.unbounded_shl(b)),
            ShiftRight { signed: false } => narrow!(a, b => a.unbounded_shr(b)),
            ShiftRight { signed: true } => narrow!(a, b => (a as i32 >> b.min(31)) as u32),
            Funnel { left: true } => narrow!(a, b, c => b.wrapping_shl(c) | (a >> 1).wrapping_shr(!c)),
            Funnel { left: false } => narrow!(a, b, c => a.wrapping_shr(c) | (b << 1).wrapping_shl(!c)),
            CountOnes => narrow!(a => a.count_ones()),
            Field { signed } => specialised!(signed as SIGNED => narrow!(a, b, c => field(a, b & 0xFF, c & 0xFF, SIGNED))),
            Select => narrow!(a, b, c => select(a, b, c)),
            Equal => narrow!(a, b, c => u32::from(a == b) ^ c),
            Less { signed } => specialised!(signed as SIGNED => narrow!(a, b, c => u32::from(is_less(a, b, SIGNED)) ^ c)),
            LessSigned16 => narrow!(a, b, c => u32::from(is_less(a << 16, b << 16, true)) ^ c),
            Resize { signed } => specialised!(signed as SIGNED => narrow!(a, spare, kept => trim(a, spare, SIGNED) & kept)),
            Widen { signed } => specialised!(signed as SIGNED => routine!(o => widen(o, SIGNED))),
            Pack32 => narrow!(a, b => a | b << 16),
            Unpack32 => routine!(o => {
                let a = o.low(0);
                let (low, high) = (lanewise!(a => a & 0xFFFF), lanewise!(a => a >> 16));
                o.put(low) && o.put_in(o.low(1).0[0], high)
            }),
            Pack64 => routine!(o => o.put_halves(*o.low(0), *o.low(1))),
            Unpack64 => routine!(o => {
                let high = *o.high(0);
                o.put(*o.low(0)) && o.put_in(o.low(1).0[0], high)
            }),
            Move64 => routine!(o => o.put_halves(*o.low(0), *o.high(0))),
            Add64 => routine!(o => {
                let (low, high) = add_64(o.lows(), o.highs());
                o.put_halves(low, high)
            }),
            Subtract64 => routine!(o => {
                let ([a, b], [c, d]) = (o.lows(), o.highs());
                let high = lanewise!(a, b, c, d => c.wrapping_sub(d).wrapping_sub((a < b).into()));
                o.put_halves(lanewise!(a, b => a.wrapping_sub(b)), high)
            }),
            MultiplyAdd64 => routine!(o => {
                let (a, b, c) = (o.wide(0), o.wide(1), o.wide(2));
                o.put_wide(widely!(a, b, c => a.wrapping_mul(b).wrapping_add(c)))
            }),
            And64 => bitwise_64!(&),
            Or64 => bitwise_64!(|),
            Xor64 => bitwise_64!(^),
            ShiftLeft64 => routine!(o => {
                let (a, by) = (o.wide(0), o.low(1));
                o.put_wide(widely!(a, by => a.unbounded_shl(by)))
            }),
            ShiftRight64 { signed } => specialised!(signed as SIGNED => routine!(o => {
                let (a, by) = (o.wide(0), o.low(1));
                o.put_wide(widely!(a, by => if SIGNED { (a as i64 >> by.min(63)) as u64 } else { a.unbounded_shr(by) }))
            })),
            Select64 => routine!(o => {
                let ([a, b, p], [c, d]) = (o.lows(), o.highs());
                o.put_halves(lanewise!(a, b, p => select(a, b, p)), lanewise!(c, d, p => select(c, d, p)))
            }),
            Equal64 => routine!(o => {
                let ([a, b, inverted], [c, d]) = (o.lows(), o.highs());
                o.put(lanewise!(a, b, c, d, inverted => u32::from((a ^ b) | (c ^ d) == 0) ^ inverted))
            }),
            Less64 { signed } => specialised!(signed as SIGNED => routine!(o => {
                let ([a, b, inverted], [c, d]) = (o.lows(), o.highs());
                o.put(lanewise!(a, b, c, d, inverted => u32::from(is_less(c, d, SIGNED) | (c == d) & (a < b)) ^ inverted))
            })),
        }
    }
}

#[inline(always)]
fn multiply_high(a: u32, b: u32, signed: bool) -> u32 {
    let unsigned = ((u64::from(a) * u64::from(b)) >> 32) as u32;
    // AVX2 vectorises this, and not a signed product.
    let excess = |of: u32, other: u32| if signed { (of as i32 >> 31) as u32 & other } else { 0 };
    unsigned.wrapping_sub(excess(a, b)).wrapping_sub(excess(b, a))
}

#[inline(always)]
fn multiply_wide(o: &mut Operands, signed: bool) -> bool {
    let ([a, b, low_addend], high_addend) = (o.lows(), o.high(2));
    let (low, high) = (lanewise!(a, b => a.wrapping_mul(b)), lanewise!(a, b => multiply_high(a, b, signed)));
    let (low, high) = add_64([&low, low_addend], [&high, high_addend]);
    o.put_halves(low, high)
}

#[inline(always)]
fn add_64([a, b]: [&Row; 2], [c, d]: [&Row; 2]) -> (Row, Row) {
    let low = lanewise!(a, b => a.wrapping_add(b));
    (low, lanewise!(a, low, c, d => c.wrapping_add(d).wrapping_add((low < a).into())))
}

#[inline(always)]
fn is_less(a: u32, b: u32, signed: bool) -> bool {
    if signed { (a as i32) < b as i32 } else { a < b }
}

/// Without an `if`, which the compiler would turn into a choice of address for each lane.
#[inline(always)]
fn select(a: u32, b: u32, predicate: u32) -> u32 {
    b.wrapping_add(a.wrapping_sub(b) & (predicate & 1).wrapping_neg())
}

#[inline(always)]
fn trim(word: u32, spare: u32, signed: bool) -> u32 {
    if signed {
        (word.wrapping_shl(spare) as i32).wrapping_shr(spare) as u32
    } else {
        word.wrapping_shl(spare).wrapping_shr(spare)
    }
}

#[inline(always)]
fn field(word: u32, start: u32, length: u32, signed: bool) -> u32 {
    let shifted = if signed { (word as i32 >> start.min(31)) as u32 } else { word.unbounded_shr(start) };
    if length == 0 { 0 } else { trim(shifted, 32u32.saturating_sub(length), signed) }
}

#[inline(always)]
fn widen(o: &mut Operands, signed: bool) -> bool {
    let [a, spare] = o.lows();
    let low = lanewise!(a, spare => trim(a, spare, signed));
    o.put_halves(low, lanewise!(low => if signed { (low as i32 >> 31) as u32 } else { 0 }))
}

/// The whole part of a value below 2^52, by way of the bits of a sum: a checked cast does not vectorise.
#[inline(always)]
pub(super) fn whole(value: f64) -> u32 {
    (value.trunc() + (1u64 << 52) as f64).to_bits() as u32
}

/// In doubles, where the quotient of two words is close enough to truncate exactly.
#[inline(always)]
fn divide(o: &mut Operands, signed: bool, remainder: bool) -> bool {
    let [a, b] = o.lows();
    if in_any_lane!(o.active, b => b == 0) {
        return false;
    }
    let size = |word: u32| f64::from(if signed { (word as i32).unsigned_abs() } else { word });
    let quotient = lanewise!(a, b => whole(size(a) / size(b)));
    let quotient =
        lanewise!(a, b, quotient => if signed && (a ^ b) & SIGN != 0 { quotient.wrapping_neg() } else { quotient });
    o.put(if remainder { lanewise!(a, b, quotient => a.wrapping_sub(quotient.wrapping_mul(b))) } else { quotient })
}
