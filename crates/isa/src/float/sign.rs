//! `abs`, `neg` and `copysign`.

use super::Format;
use crate::opcode::Opcode;
use crate::operation::Family;
use crate::{Operation, Primitive, Type, Type::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sign {
    function: Function,
    ty: Type,
    format: Format,
    flush: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Abs,
    Neg,
    Copy,
}

impl Sign {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        let ty = opcode.only_type().filter(|ty| matches!(ty, F16 | F16x2 | Bf16 | Bf16x2 | F32 | F64))?;
        let (function, arity) = match (opcode.name, ty) {
            ("abs", _) => (Function::Abs, 1),
            ("neg", _) => (Function::Neg, 1),
            ("copysign", F32 | F64) => (Function::Copy, 2),
            _ => return None,
        };
        let flush = function != Function::Copy && matches!(ty, F16 | F16x2 | F32) && opcode.flag("ftz");
        Some(Operation::new(Family::Sign(Sign { function, ty, format: Format::of(ty)?, flush }), ty, &[ty; 2][..arity]))
    }

    pub(crate) fn primitive(self) -> Option<(Primitive, bool)> {
        match self.function {
            Function::Abs => Some((Primitive::Magnitude, self.flush)),
            Function::Neg => Some((Primitive::Negate, self.flush)),
            Function::Copy => None,
        }
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64) -> u64 {
        let format = self.format;
        self.ty.each_lane([a, b], |[a, b]| match self.function {
            Function::Copy => a & format.sign_bit() | format.abs(b),
            // The card does the others by adding zero, so a NaN fares as in arithmetic.
            _ if format.is_nan(a) && format == Format::F64 => a | format.quiet_bit(),
            _ if format.is_nan(a) => format.canonical_nan(),
            Function::Abs => format.abs(format.flush_if(self.flush, a)),
            Function::Neg => format.flush_if(self.flush, a) ^ format.sign_bit(),
        })
    }
}
