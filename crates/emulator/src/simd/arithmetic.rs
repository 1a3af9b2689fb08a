//! Arithmetic over rows. A 64-bit value is two rows, its low and high words.

use super::float::{Float, double, single};
use super::rows::Wide;
use super::{Operands, lanes_where};
use crate::machine::registers::Row;

pub(super) const SIGN: u32 = 1 << 31;

/// The outcomes of a comparison for which it holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Relation(u8);

impl Relation {
    pub fn named(name: &str) -> Option<Self> {
        let (ordered, unordered) = name.strip_suffix('u').map_or((name, 0), |ordered| (ordered, 8));
        let outcomes = match ordered {
            "lt" | "lo" => 1,
            "eq" => 2,
            "le" | "ls" => 3,
            "gt" | "hi" => 4,
            "ne" => 5,
            "ge" | "hs" => 6,
            "num" => 7,
            "nan" => 8,
            _ => return None,
        };
        Some(Self(outcomes | unordered))
    }

    #[inline(always)]
    pub(super) fn holds<T: PartialOrd>(self, a: T, b: T) -> u32 {
        let (less, equal, greater) = (u32::from(a < b), u32::from(a == b), u32::from(a > b));
        let outcomes = u32::from(self.0);
        (less & outcomes | equal & outcomes >> 1 | greater & outcomes >> 2 | !(less | equal | greater) & outcomes >> 3)
            & 1
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Function {
    Move,
    Add,
    Subtract,
    MultiplyAdd,
    MultiplyHigh {
        signed: bool,
    },
    MultiplyWide {
        signed: bool,
        adds: bool,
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
    Select,
    /// Flipping the sign bit makes a signed comparison an unsigned one.
    Compare {
        relation: Relation,
        flip: u32,
    },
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
    Compare64 {
        relation: Relation,
        signed: bool,
    },
    FromInteger {
        signed: bool,
    },
    DoubleFromInteger,
    ToDouble,
    ToSingle,
    Single {
        operation: Float,
        flush: bool,
    },
    Double(Float),
}

/// Reads the named sources as 32-bit words, and writes the expression's value.
macro_rules! narrow {
    ($operands:ident: $($name:ident = $at:literal),* => $value:expr) => {{
        $(let $name = $operands.low($at);)*
        $operands.put(lanewise!($($name),* => $value))
    }};
}

impl Operands<'_> {
    #[inline(always)]
    pub(super) fn wide(&self, at: usize) -> Wide {
        let (low, high) = (self.low(at), self.high(at));
        widely!(low, high => u64::from(low) | u64::from(high) << 32)
    }

    #[inline(always)]
    fn put_64(&mut self, wide: Wide) {
        self.put_wide(lanewise!(wide => wide as u32), lanewise!(wide => (wide >> 32) as u32));
    }

    #[inline(always)]
    fn bitwise_64(&mut self, combine: impl Fn(u32, u32) -> u32) {
        let (a, b, c, d) = (self.low(0), self.low(1), self.high(0), self.high(1));
        self.put_wide(lanewise!(a, b => combine(a, b)), lanewise!(c, d => combine(c, d)));
    }

    /// Declines a NaN, whose payload the slow path knows.
    #[inline(always)]
    pub(super) fn put_double(&mut self, wide: Wide) -> bool {
        let has_nan = lanes_where(|lane| f64::from_bits(wide.0[lane]).is_nan()) & self.mask != 0;
        if !has_nan {
            self.put_64(wide);
        }
        !has_nan
    }
}

#[inline(always)]
fn multiply_high(a: &Row, b: &Row, signed: bool) -> Row {
    match signed {
        true => lanewise!(a, b => ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32),
        false => lanewise!(a, b => ((u64::from(a) * u64::from(b)) >> 32) as u32),
    }
}

#[inline(always)]
fn add_64([a, c]: [&Row; 2], [b, d]: [&Row; 2]) -> (Row, Row) {
    (
        lanewise!(a, b => a.wrapping_add(b)),
        lanewise!(a, b, c, d => c.wrapping_add(d).wrapping_add((a.wrapping_add(b) < a).into())),
    )
}

#[inline(always)]
fn trim(word: u32, spare: u32, signed: bool) -> u32 {
    if signed {
        (word.wrapping_shl(spare) as i32).wrapping_shr(spare) as u32
    } else {
        word.wrapping_shl(spare).wrapping_shr(spare)
    }
}

/// False if it declines.
#[inline(always)]
pub(super) fn compute(function: Function, o: &mut Operands) -> bool {
    use Function::*;
    let flip = |signed: bool| if signed { SIGN } else { 0 };
    match function {
        Move => o.put(*o.low(0)),
        Add => narrow!(o: a = 0, b = 1 => a.wrapping_add(b)),
        Subtract => narrow!(o: a = 0, b = 1 => a.wrapping_sub(b)),
        MultiplyAdd => narrow!(o: a = 0, b = 1, c = 2 => a.wrapping_mul(b).wrapping_add(c)),
        MultiplyHigh { signed } => o.put(multiply_high(o.low(0), o.low(1), signed)),
        MultiplyWide { signed, adds } => {
            let (a, b) = (o.low(0), o.low(1));
            let (low, high) = (lanewise!(a, b => a.wrapping_mul(b)), multiply_high(a, b, signed));
            let (low, high) = if adds { add_64([&low, &high], [o.low(2), o.high(2)]) } else { (low, high) };
            o.put_wide(low, high);
        }
        Divide { signed, remainder } => return divide(o, signed, remainder),
        Least { signed } => narrow!(o: a = 0, b = 1 => (a ^ flip(signed)).min(b ^ flip(signed)) ^ flip(signed)),
        Greatest { signed } => narrow!(o: a = 0, b = 1 => (a ^ flip(signed)).max(b ^ flip(signed)) ^ flip(signed)),
        Magnitude => narrow!(o: a = 0 => (a as i32).unsigned_abs()),
        And => narrow!(o: a = 0, b = 1 => a & b),
        Or => narrow!(o: a = 0, b = 1 => a | b),
        Xor => narrow!(o: a = 0, b = 1 => a ^ b),
        ShiftLeft => narrow!(o: a = 0, b = 1 => a.unbounded_shl(b)),
        ShiftRight { signed: false } => narrow!(o: a = 0, b = 1 => a.unbounded_shr(b)),
        ShiftRight { signed: true } => narrow!(o: a = 0, b = 1 => (a as i32 >> b.min(31)) as u32),
        Funnel { left: true } => narrow!(o: a = 0, b = 1, c = 2 => b.wrapping_shl(c) | (a >> 1).wrapping_shr(!c)),
        Funnel { left: false } => narrow!(o: a = 0, b = 1, c = 2 => a.wrapping_shr(c) | (b << 1).wrapping_shl(!c)),
        CountOnes => narrow!(o: a = 0 => a.count_ones()),
        Select => narrow!(o: a = 0, b = 1, c = 2 => if c != 0 { a } else { b }),
        Compare { relation, flip } => narrow!(o: a = 0, b = 1 => relation.holds(a ^ flip, b ^ flip)),
        Resize { signed } => narrow!(o: a = 0, spare = 1, kept = 2 => trim(a, spare, signed) & kept),
        Widen { signed } => {
            let (a, spare) = (o.low(0), o.low(1));
            let low = lanewise!(a, spare => trim(a, spare, signed));
            o.put_wide(low, lanewise!(low => ((low & flip(signed)) as i32 >> 31) as u32));
        }
        Pack32 => narrow!(o: a = 0, b = 1 => a | b << 16),
        Unpack32 => {
            let a = o.low(0);
            let high = lanewise!(a => a >> 16);
            o.put(lanewise!(a => a & 0xFFFF));
            o.write(o.low(1).0[0], high);
        }
        Pack64 => o.put_wide(*o.low(0), *o.low(1)),
        Unpack64 => {
            let high = *o.high(0);
            o.put(*o.low(0));
            o.write(o.low(1).0[0], high);
        }
        Move64 => o.put_wide(*o.low(0), *o.high(0)),
        Add64 => {
            let (low, high) = add_64([o.low(0), o.high(0)], [o.low(1), o.high(1)]);
            o.put_wide(low, high);
        }
        Subtract64 => {
            let (a, b, c, d) = (o.low(0), o.low(1), o.high(0), o.high(1));
            o.put_wide(
                lanewise!(a, b => a.wrapping_sub(b)),
                lanewise!(a, b, c, d => c.wrapping_sub(d).wrapping_sub((a < b).into())),
            );
        }
        MultiplyAdd64 => {
            let (a, b, c) = (o.wide(0), o.wide(1), o.wide(2));
            o.put_64(widely!(a, b, c => a.wrapping_mul(b).wrapping_add(c)));
        }
        And64 => o.bitwise_64(|a, b| a & b),
        Or64 => o.bitwise_64(|a, b| a | b),
        Xor64 => o.bitwise_64(|a, b| a ^ b),
        ShiftLeft64 => {
            let (low, high, by) = (o.low(0), o.high(0), o.low(1));
            let carried = lanewise!(low, by => low.unbounded_shr(32u32.wrapping_sub(by)) | low.unbounded_shl(by.wrapping_sub(32)));
            o.put_wide(
                lanewise!(low, by => low.unbounded_shl(by)),
                lanewise!(high, by, carried => high.unbounded_shl(by) | carried),
            );
        }
        ShiftRight64 { signed } => {
            let (a, by) = (o.wide(0), o.low(1));
            o.put_64(widely!(a, by => if signed { (a as i64 >> by.min(63)) as u64 } else { a.unbounded_shr(by) }));
        }
        Select64 => {
            let (a, b, c, d, p) = (o.low(0), o.low(1), o.high(0), o.high(1), o.low(2));
            o.put_wide(
                lanewise!(a, b, p => if p != 0 { a } else { b }),
                lanewise!(c, d, p => if p != 0 { c } else { d }),
            );
        }
        Compare64 { relation, signed } => {
            let (a, b, c, d) = (o.low(0), o.low(1), o.high(0), o.high(1));
            o.put(lanewise!(a, b, c, d => if c == d { relation.holds(a, b) } else { relation.holds(c ^ flip(signed), d ^ flip(signed)) }));
        }
        FromInteger { signed: true } => narrow!(o: a = 0 => (a as i32 as f32).to_bits()),
        FromInteger { signed: false } => narrow!(o: a = 0 => (a as f32).to_bits()),
        DoubleFromInteger => {
            let a = o.low(0);
            o.put_64(widely!(a => f64::from(a as i32).to_bits()));
        }
        ToDouble => {
            let a = o.low(0);
            return o.put_double(widely!(a => f64::from(f32::from_bits(a)).to_bits()));
        }
        ToSingle => {
            let a = o.wide(0);
            if lanes_where(|lane| f64::from_bits(a.0[lane]).is_nan()) & o.mask != 0 {
                return false;
            }
            o.put(lanewise!(a => (f64::from_bits(a) as f32).to_bits()));
        }
        Single { operation, flush } => return single(o, operation, flush),
        Double(operation) => return double(o, operation),
    }
    true
}

/// The whole part of a value below 2^52, by way of the bits of a sum: a checked cast does not vectorise.
#[inline(always)]
pub(super) fn whole(value: f64) -> u32 {
    (value.trunc() + (1u64 << 52) as f64).to_bits() as u32
}

/// In doubles, where the quotient of two words is close enough to truncate exactly.
#[inline(always)]
fn divide(o: &mut Operands, signed: bool, remainder: bool) -> bool {
    let (a, b) = (o.low(0), o.low(1));
    if lanes_where(|lane| b.0[lane] == 0) & o.mask != 0 {
        return false;
    }
    let size = |word: u32| f64::from(if signed { (word as i32).unsigned_abs() } else { word });
    let quotient = lanewise!(a, b => whole(size(a) / size(b)));
    let quotient =
        lanewise!(a, b, quotient => if signed && (a ^ b) & SIGN != 0 { quotient.wrapping_neg() } else { quotient });
    o.put(if remainder { lanewise!(a, b, quotient => a.wrapping_sub(quotient.wrapping_mul(b))) } else { quotient });
    true
}
