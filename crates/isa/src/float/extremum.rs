//! Floating-point `min` and `max`.

use super::Format;
use crate::opcode::Opcode;
use crate::operation::Family;
use crate::{Operation, Primitive, Type, Type::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extremum {
    greatest: bool,
    ty: Type,
    format: Format,
    flush: bool,
    /// `.NaN`: one NaN source makes the result NaN, instead of being passed over.
    nan_wins: bool,
    absolute: bool,
    xor_sign: bool,
    three_sources: bool,
}

impl Extremum {
    pub(crate) fn decode(opcode: &mut Opcode, sources: usize) -> Option<Operation> {
        let ty = opcode.only_type().filter(|ty| matches!(ty, F16 | F16x2 | Bf16 | Bf16x2 | F32 | F64))?;
        let three_sources = ty == F32 && sources == 3;
        let xor_sign = ty != F64 && !three_sources && opcode.flag("xorsign");
        let extremum = Extremum {
            greatest: opcode.name == "max",
            ty,
            format: Format::of(ty)?,
            flush: matches!(ty, F16 | F16x2 | F32) && opcode.flag("ftz"),
            nan_wins: ty != F64 && opcode.flag("NaN"),
            absolute: (xor_sign || three_sources) && opcode.flag("abs"),
            xor_sign,
            three_sources,
        };
        let sources = &[ty; 3][..2 + usize::from(three_sources)];
        (extremum.absolute || !xor_sign).then(|| Operation::new(Family::Extremum(extremum), ty, sources))
    }

    pub(crate) fn primitive(self) -> Option<(Primitive, bool)> {
        let is_plain = !(self.nan_wins || self.absolute || self.three_sources);
        is_plain.then_some((if self.greatest { Primitive::Greatest } else { Primitive::Least }, self.flush))
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64, c: u64) -> u64 {
        let format = self.format;
        self.ty.each_lane([a, b, c], |sources| {
            let sign = if self.xor_sign { (sources[0] ^ sources[1]) & format.sign_bit() } else { 0 };
            let [a, b, c] =
                sources.map(|raw| format.flush_if(self.flush, if self.absolute { format.abs(raw) } else { raw }));
            let chosen = if self.three_sources { self.choose(self.choose(a, b), c) } else { self.choose(a, b) };
            if format.is_nan(chosen) { chosen } else { chosen | sign }
        })
    }

    #[inline]
    fn choose(&self, a: u64, b: u64) -> u64 {
        let format = self.format;
        match (format.is_nan(a), format.is_nan(b)) {
            (false, false) => {
                // Unlike a comparison, this orders -0 below +0.
                let rank = |raw: u64| if raw & format.sign_bit() != 0 { !(format.abs(raw) as i64) } else { raw as i64 };
                if (rank(a) > rank(b)) == self.greatest { a } else { b }
            }
            (true, false) if !self.nan_wins => b,
            (false, true) if !self.nan_wins => a,
            _ if format == Format::F64 => b | format.quiet_bit(),
            _ => format.canonical_nan(),
        }
    }
}
