//! The `.approx` instructions and `div.full`: the special function unit, and the scaling that brings subnormals into
//! its range.

use super::arithmetic::F64_INVALID;
use super::{Format, Rounding, special_unit as unit};
use crate::opcode::Opcode;
use crate::operation::Family;
use crate::{Operation, Type, Type::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Approximate {
    function: Function,
    ty: Type,
    format: Format,
    flush: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Div { full: bool },
    Rcp,
    Rsqrt,
    Sqrt,
    Ex2,
    Lg2,
    Sin,
    Cos,
    Tanh,
}

use Function::*;

const TWO_TO_24: f32 = 16_777_216.0;
const TWO_TO_126: f32 = 1.0 / f32::MIN_POSITIVE;

impl Approximate {
    /// The caller has claimed `.approx`, or `.full` if `full`.
    pub(crate) fn decode(opcode: &mut Opcode, full: bool) -> Option<Operation> {
        let ty = opcode.only_type()?;
        let flush = opcode.flag("ftz");
        let function = match (opcode.name, ty, flush) {
            ("div", F32, _) => Div { full },
            ("rcp", F32, _) | ("rcp", F64, true) => Rcp,
            ("rsqrt", F32 | F64, _) => Rsqrt,
            ("sqrt", F32, _) => Sqrt,
            ("ex2", F32, _) | ("ex2", F16 | F16x2, false) | ("ex2", Bf16 | Bf16x2, true) => Ex2,
            ("lg2", F32, _) => Lg2,
            ("sin", F32, _) => Sin,
            ("cos", F32, _) => Cos,
            ("tanh", F32 | F16 | F16x2 | Bf16 | Bf16x2, false) => Tanh,
            _ => return None,
        };
        let approximate = Approximate { function, ty, format: Format::of(ty)?, flush };
        Some(Operation::new(Family::Approximate(approximate), ty, &[ty; 2][..1 + usize::from(opcode.name == "div")]))
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64) -> u64 {
        let format = self.format;
        let convert = |raw, from: Format, to: Format| to.pack(from.unpack(raw), Rounding::NearestEven);
        match format {
            Format::F64 => self.double(a),
            Format::F32 => self.single(a, b),
            _ => self.ty.each_lane([a], |[a]| {
                format
                    .flush_if(self.flush, convert(self.single(convert(a, format, Format::F32), 0), Format::F32, format))
            }),
        }
    }

    #[inline]
    fn single(&self, a: u64, b: u64) -> u64 {
        let [a, b] = [a, b].map(|raw| f32::from_bits(Format::F32.flush_if(self.flush, raw) as u32));
        let tiny = a.is_subnormal();
        let result = match self.function {
            Div { full } => divide(a, b, full),
            Rcp => divide(1.0, a, !self.flush),
            Rsqrt if tiny => unit::rsqrt(a * TWO_TO_24) * 4096.0,
            Rsqrt => unit::rsqrt(a),
            Sqrt if tiny => unit::sqrt(a * TWO_TO_24) / 4096.0,
            Sqrt => unit::sqrt(a),
            Ex2 if a < -126.0 && !self.flush => unit::ex2(a * 0.5) * unit::ex2(a * 0.5),
            Ex2 => unit::ex2(a),
            Lg2 if tiny => unit::lg2(a * TWO_TO_24) - 24.0,
            Lg2 => unit::lg2(a),
            Sin => unit::sin(a),
            Cos => unit::cos(a),
            Tanh => unit::tanh(a),
        };
        if result.is_nan() {
            Format::F32.canonical_nan()
        } else {
            Format::F32.flush_if(self.flush, result.to_bits().into())
        }
    }

    /// With `.ftz`, these read and write only the upper 32 bits.
    fn double(&self, raw: u64) -> u64 {
        const UPPER: u64 = !0 << 32;
        let format = Format::F64;
        let x = f64::from_bits(if self.flush { format.flush_if(true, raw & UPPER) } else { raw });
        let result = (if self.function == Rcp { 1.0 / x } else { 1.0 / x.sqrt() }).to_bits();
        match (self.flush, format.is_nan(result)) {
            (true, true) => format.canonical_nan() & UPPER,
            (true, false) => format.flush_if(true, result & UPPER),
            (false, true) if x.is_nan() => raw | format.quiet_bit(),
            (false, true) => F64_INVALID,
            (false, false) => result,
        }
    }
}

/// Unless `full`, a divisor whose reciprocal is subnormal gives zero.
fn divide(a: f32, b: f32, full: bool) -> f32 {
    let scale = match b.abs() {
        size if size < f32::MIN_POSITIVE => TWO_TO_24,
        size if full && size > TWO_TO_126 => 0.25,
        _ => 1.0,
    };
    unit::rcp(b * scale) * (a * scale)
}
