//! C's arithmetic, on wide integers and doubles. Maths comes from `libm`, so every machine gives the same bits.

use std::cmp::Ordering;

use super::{Binary, Node, Unary};
use crate::Number::{self, Float, Int};

const OVERFLOW: &str = "an integer overflows 128 bits";
const NEEDS_INTEGERS: &str = "bit operators and ceil_div take integers";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub params: &'a [i64],
    pub index: u64,
    pub value: Number,
    pub seed: u64,
    /// Whether `random` draws floats even between integer bounds.
    pub floats: bool,
}

impl<'a> Scope<'a> {
    pub fn new(block: [u32; 3], grid: [u32; 3], params: &'a [i64]) -> Self {
        Self { block, grid, params, index: 0, value: Int(0), seed: 0, floats: false }
    }
}

impl Node {
    pub(super) fn evaluate(&self, scope: &Scope) -> Result<Number, &'static str> {
        Ok(match self {
            Self::Number(number) => *number,
            Self::Index => Int(scope.index.into()),
            Self::Value => scope.value,
            Self::Block(dimension) => Int(scope.block[*dimension].into()),
            Self::Grid(dimension) => Int(scope.grid[*dimension].into()),
            Self::Param(index) => Int((*scope.params.get(*index).ok_or("a param has no value")?).into()),
            Self::Unary(operator, operand) => unary(*operator, operand.evaluate(scope)?)?,
            Self::Binary(operator, operands) => match (operator, operands[0].evaluate(scope)?) {
                (Binary::And, left) if !left.is_true() => false.into(),
                (Binary::Or, left) if left.is_true() => true.into(),
                (_, left) => binary(*operator, left, operands[1].evaluate(scope)?)?,
            },
            Self::Choice(parts) => parts[if parts[0].evaluate(scope)?.is_true() { 1 } else { 2 }].evaluate(scope)?,
            Self::Random(call, bounds) => random(*call, bounds[0].evaluate(scope)?, bounds[1].evaluate(scope)?, scope)?,
        })
    }
}

fn unary(operator: Unary, operand: Number) -> Result<Number, &'static str> {
    let float = operand.as_f64();
    Ok(match (operator, operand) {
        (Unary::Negate, Int(value)) => Int(value.checked_neg().ok_or(OVERFLOW)?),
        (Unary::Negate, _) => Float(-float),
        (Unary::Not, _) => (!operand.is_true()).into(),
        (Unary::Complement, Int(value)) => Int(!value),
        (Unary::Complement, _) => return Err(NEEDS_INTEGERS),
        (Unary::Cast(element), _) => element.decode(element.cast(operand).or(Err("nan and inf are not integers"))?),
        (Unary::Abs, Int(value)) => Int(value.checked_abs().ok_or(OVERFLOW)?),
        (Unary::Abs, _) => Float(float.abs()),
        (Unary::Sqrt, _) => Float(float.sqrt()),
        (Unary::Floor, _) => Float(float.floor()),
        (Unary::Ceil, _) => Float(float.ceil()),
        (Unary::Exp, _) => Float(libm::exp(float)),
        (Unary::Log, _) => Float(libm::log(float)),
        (Unary::Sin, _) => Float(libm::sin(float)),
        (Unary::Cos, _) => Float(libm::cos(float)),
    })
}

fn binary(operator: Binary, left: Number, right: Number) -> Result<Number, &'static str> {
    let order = || match (left, right) {
        (Int(a), Int(b)) => Some(a.cmp(&b)),
        _ => left.as_f64().partial_cmp(&right.as_f64()),
    };
    Ok(match (operator, left, right) {
        (Binary::Less, ..) => order().is_some_and(Ordering::is_lt).into(),
        (Binary::LessOrEqual, ..) => order().is_some_and(Ordering::is_le).into(),
        (Binary::Greater, ..) => order().is_some_and(Ordering::is_gt).into(),
        (Binary::GreaterOrEqual, ..) => order().is_some_and(Ordering::is_ge).into(),
        (Binary::Equal, ..) => (order() == Some(Ordering::Equal)).into(),
        (Binary::NotEqual, ..) => (order() != Some(Ordering::Equal)).into(),
        // The left side did not settle it.
        (Binary::And | Binary::Or, ..) => right.is_true().into(),
        (Binary::Pow, ..) => Float(libm::pow(left.as_f64(), right.as_f64())),
        (_, Int(a), Int(b)) => Int(integer(operator, a, b)?),
        _ => Float(float(operator, left.as_f64(), right.as_f64())?),
    })
}

fn integer(operator: Binary, a: i128, b: i128) -> Result<i128, &'static str> {
    let shift = || u32::try_from(b).ok().filter(|&count| count < 127).ok_or("a shift must be by 0 to 126");
    let result = match operator {
        Binary::Divide | Binary::Remainder | Binary::CeilDiv if b == 0 => return Err("it divides by zero"),
        Binary::Add => a.checked_add(b),
        Binary::Subtract => a.checked_sub(b),
        Binary::Multiply => a.checked_mul(b),
        Binary::Divide => a.checked_div(b),
        Binary::Remainder => a.checked_rem(b),
        Binary::CeilDiv => a.checked_div(b).map(|quotient| quotient + i128::from(a % b != 0 && (a < 0) == (b < 0))),
        Binary::ShiftLeft => a.checked_mul(1 << shift()?),
        Binary::ShiftRight => Some(a >> shift()?),
        Binary::BitAnd => Some(a & b),
        Binary::BitXor => Some(a ^ b),
        Binary::BitOr => Some(a | b),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
        _ => None,
    };
    result.ok_or(OVERFLOW)
}

fn float(operator: Binary, a: f64, b: f64) -> Result<f64, &'static str> {
    Ok(match operator {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a / b,
        Binary::Remainder => a % b,
        Binary::Min => libm::fmin(a, b),
        Binary::Max => libm::fmax(a, b),
        _ => return Err(NEEDS_INTEGERS),
    })
}

/// Stored repros rely on these exact numbers: they are part of the format.
fn random(call: u64, low: Number, high: Number, scope: &Scope) -> Result<Number, &'static str> {
    const BOUNDS: &str = "random(lo, hi) needs finite bounds with lo <= hi";
    let bits = mix(mix(scope.seed, call), scope.index);
    if let (Int(low), Int(high), false) = (low, high, scope.floats) {
        let span = high.checked_sub(low).and_then(|span| u64::try_from(span).ok()).ok_or(BOUNDS)?;
        return Ok(Int(low + ((u128::from(bits) * (u128::from(span) + 1)) >> 64) as i128));
    }
    let (low, span) = (low.as_f64(), high.as_f64() - low.as_f64());
    let unit = (bits >> 11) as f64 / (1u64 << 53) as f64;
    if span.is_finite() && span >= 0.0 { Ok(Float(low + unit * span)) } else { Err(BOUNDS) }
}

/// The number at `index` in SplitMix64's sequence for `seed`.
pub fn mix(seed: u64, index: u64) -> u64 {
    let mut bits = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}
