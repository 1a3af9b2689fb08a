//! The operations that a processor's own vector instructions can stand in for.

use crate::Operation;
use crate::compare::{Relation, Select};
use crate::float::Rounding;
use crate::operation::Family;

/// What an operation does to scalars of its operands' types, with no modifier that is not named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitive {
    Add,
    Subtract,
    /// As much of the product as the result holds, plus any third source.
    Multiply,
    MultiplyHigh,
    /// Rounded towards minus infinity. All other arithmetic rounds to nearest.
    MultiplyAddDown,
    Divide,
    Remainder,
    Reciprocal,
    SquareRoot,
    Least,
    Greatest,
    Magnitude,
    Negate,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    /// The count wraps.
    Funnel {
        left: bool,
    },
    CountOnes,
    /// The bits of the first source from the second on, as many as the third says.
    Field,
    Select,
    /// `setp`
    Compare(Relation),
    /// Only this one may be of packed types.
    Convert(Option<Rounding>),
    /// Into `[0, 1]`.
    Saturate,
    /// [`Operation::eval_singles`] gives it.
    Approximate,
}

impl Operation {
    /// Its primitive, and whether it flushes subnormals.
    pub fn primitive(&self) -> Option<(Primitive, bool)> {
        let is_packed = self.sources().iter().chain(self.results()).any(|ty| ty.lanes() != 1);
        if is_packed && !matches!(self.family, Family::Convert(_)) {
            return None;
        }
        match self.family {
            Family::Integer(integer) => Some((integer.primitive()?, false)),
            Family::Bits(bits) => Some((bits.primitive()?, false)),
            Family::Select(Select::ByPredicate) => Some((Primitive::Select, false)),
            Family::Compare(compare) => compare.primitive(),
            Family::Arithmetic(arithmetic) => arithmetic.primitive(),
            Family::Extremum(extremum) => extremum.primitive(),
            Family::Sign(sign) => sign.primitive(),
            Family::Convert(convert) => convert.primitive(),
            Family::Approximate(_) => Some((Primitive::Approximate, false)),
            _ => None,
        }
    }

    /// An approximation of f32, for a whole warp.
    pub fn eval_singles(&self, a: &[u32; 32], b: &[u32; 32]) -> Option<[u32; 32]> {
        if let Family::Approximate(approximate) = &self.family { approximate.eval_singles(a, b) } else { None }
    }
}
