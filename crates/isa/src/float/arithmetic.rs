//! Correctly rounded arithmetic: `add`, `sub`, `mul`, `fma`, `div`, `rcp` and `sqrt`.

use super::{Format, Rounding, Value};
use crate::opcode::Opcode;
use crate::operation::Family;
use crate::{Operation, Primitive, Type, Type::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arithmetic {
    function: Function,
    ty: Type,
    format: Format,
    /// In mixed precision, the 16-bit format of every source but the last.
    narrow: Option<Format>,
    rounding: Rounding,
    flush: bool,
    saturate: bool,
    relu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Add,
    Sub,
    Mul,
    Fma,
    Div,
    Rcp,
    Sqrt,
}

use Function::*;

/// What f64 arithmetic gives for an invalid operation.
pub(super) const F64_INVALID: u64 = 0xfff8 << 48;

/// The host's own arithmetic, which rounds to nearest as the card does.
macro_rules! natively {
    ($function:expr, $sources:expr) => {{
        let [a, b, c] = $sources;
        match $function {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Fma => a.mul_add(b, c),
            Div => a / b,
            Rcp => 1.0 / a,
            Sqrt => a.sqrt(),
        }
    }};
}

impl Arithmetic {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        let (ty, narrow) = match opcode.types[..] {
            [ty @ (F16 | F16x2 | Bf16 | Bf16x2 | F32 | F32x2 | F64)] => (ty, None),
            [F32, narrow @ (F16 | Bf16)] if matches!(opcode.name, "add" | "sub" | "fma") => (F32, Some(narrow)),
            _ => return None,
        };
        let (function, arity) = match (opcode.name, ty) {
            ("add", _) => (Add, 2),
            ("sub", _) => (Sub, 2),
            ("mul", _) => (Mul, 2),
            ("fma", _) | ("mad", F32 | F64) => (Fma, 3),
            ("div", F32 | F64) => (Div, 2),
            ("rcp", F32 | F64) => (Rcp, 1),
            ("sqrt", F32 | F64) => (Sqrt, 1),
            _ => return None,
        };
        let half = ty.element().bits() == 16;
        let rounding = opcode.choice(&Rounding::TO_FLOAT[..if half { 1 } else { 4 }]);
        let saturate =
            matches!(ty, F16 | F16x2 | F32) && matches!(function, Add | Sub | Mul | Fma) && opcode.flag("sat");
        let arithmetic = Arithmetic {
            function,
            ty,
            format: Format::of(ty)?,
            narrow: narrow.and_then(Format::of),
            rounding: rounding.or(matches!(function, Add | Sub | Mul).then_some(Rounding::NearestEven))?,
            flush: matches!(ty.element(), F16 | F32) && narrow.is_none() && opcode.flag("ftz"),
            saturate,
            relu: half && function == Fma && !saturate && opcode.flag("relu"),
        };
        let mut sources = [narrow.unwrap_or(ty); 3];
        sources[arity - 1] = ty;
        Some(Operation::new(Family::Arithmetic(arithmetic), ty, &sources[..arity]))
    }

    pub(crate) fn primitive(self) -> Option<(Primitive, bool)> {
        let primitive = match (self.function, self.rounding) {
            _ if self.saturate || self.relu || self.narrow.is_some() => return None,
            (Add, Rounding::NearestEven) => Primitive::Add,
            (Sub, Rounding::NearestEven) => Primitive::Subtract,
            (Mul | Fma, Rounding::NearestEven) => Primitive::Multiply,
            (Fma, Rounding::Down) => Primitive::MultiplyAddDown,
            (Div, Rounding::NearestEven) => Primitive::Divide,
            (Rcp, Rounding::NearestEven) => Primitive::Reciprocal,
            (Sqrt, Rounding::NearestEven) => Primitive::SquareRoot,
            _ => return None,
        };
        Some((primitive, self.flush))
    }

    #[inline]
    pub(crate) fn eval(&self, mut a: u64, mut b: u64, c: u64) -> u64 {
        if let Some(narrow) = self.narrow {
            let widen = |raw| Format::F32.convert(narrow, raw);
            a = widen(a);
            b = if self.function == Fma { widen(b) } else { b };
        }
        self.ty.each_lane([a, b, c], |sources| {
            let result = self.rounded(sources.map(|raw| self.format.flush_if(self.flush, raw)));
            match result {
                _ if self.saturate => self.format.clamp_to_unit(result),
                _ if self.format.is_nan(result) => self.nan(sources),
                _ if self.relu => self.format.relu(result),
                _ => result,
            }
        })
    }

    #[inline]
    fn rounded(&self, sources: [u64; 3]) -> u64 {
        match (self.format, self.rounding) {
            (Format::F64, Rounding::NearestEven) => natively!(self.function, sources.map(f64::from_bits)).to_bits(),
            (Format::F32, Rounding::NearestEven) => {
                let result = natively!(self.function, sources.map(|raw| f32::from_bits(raw as u32)));
                let may_flush = self.flush && result != 0.0 && result.abs() <= f32::MIN_POSITIVE;
                if may_flush { self.in_software(sources) } else { result.to_bits().into() }
            }
            (Format::F16, _) if !self.flush => self.by_way_of_f64(Format::F16, sources),
            (Format::BF16, _) => self.by_way_of_f64(Format::BF16, sources),
            _ => self.in_software(sources),
        }
    }

    /// For the 16-bit formats. A product of theirs is always exact in f64, and a sum nearly always.
    #[inline(always)]
    fn by_way_of_f64(&self, format: Format, sources: [u64; 3]) -> u64 {
        let widen = |at: usize| f64::from_bits(Format::F64.convert(format, sources[at]));
        let (x, y) = match self.function {
            Add => (widen(0), widen(1)),
            Sub => (widen(0), -widen(1)),
            Fma => (widen(0) * widen(1), widen(2)),
            _ => (widen(0) * widen(1), -0.0),
        };
        let sum = x + y;
        if sum - x == y && sum - y == x {
            format.convert(Format::F64, sum.to_bits())
        } else {
            self.in_software(sources)
        }
    }

    fn in_software(&self, [a, b, c]: [u64; 3]) -> u64 {
        let (format, rounding) = (self.format, self.rounding);
        let x = format.unpack(a);
        let exact: Value = match self.function {
            Add => x.add(format.unpack(b), rounding),
            Sub => x.add(format.unpack(b ^ format.sign_bit()), rounding),
            Mul => x.mul(format.unpack(b)),
            Fma => x.mul(format.unpack(b)).add(format.unpack(c), rounding),
            Div => x.div(format.unpack(b)),
            Rcp => format.unpack(format.one()).div(x),
            Sqrt => x.sqrt(),
        };
        if self.flush { format.pack_flushing(exact, rounding) } else { format.pack(exact, rounding) }
    }

    /// Only f64 passes a source's payload on.
    #[cold]
    fn nan(&self, [a, b, c]: [u64; 3]) -> u64 {
        let format = self.format;
        if format != Format::F64 {
            return format.canonical_nan();
        }
        let by_priority: &[u64] = match self.function {
            Add | Sub | Mul => &[b, a],
            Fma => &[b, c, a],
            Div => &[a, b],
            Rcp | Sqrt => &[a],
        };
        by_priority.iter().find(|&&raw| format.is_nan(raw)).map_or(F64_INVALID, |nan| nan | format.quiet_bit())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn check(opcode: &str, sources: [u64; 3]) {
        let arity = |count| Operation::decode(opcode, count);
        let Family::Arithmetic(arithmetic) = (1..=3).find_map(arity).unwrap().family else { panic!("{opcode}") };
        let (native, software) = (arithmetic.rounded(sources), arithmetic.in_software(sources));
        let both_nan = arithmetic.format.is_nan(native) && arithmetic.format.is_nan(software);
        assert!(native == software || both_nan, "{opcode} {sources:x?}: {software:x}, not {native:x}");
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn software_rounds_to_nearest_as_the_host_does(
            singles in prop::array::uniform3(prop::num::f32::ANY),
            doubles in prop::array::uniform3(prop::num::f64::ANY),
        ) {
            for name in ["add", "sub", "mul", "fma", "div", "rcp", "sqrt"] {
                check(&format!("{name}.rn.f32"), singles.map(|single| single.to_bits().into()));
                check(&format!("{name}.rn.f64"), doubles.map(f64::to_bits));
            }
            for opcode in ["add.f16", "sub.bf16", "mul.f16", "fma.rn.f16", "fma.rn.bf16"] {
                check(opcode, singles.map(|single| (single.to_bits() >> 16).into()));
            }
            let [a, b, _] = doubles;
            check("fma.rn.f64", [a, b, -(a * b)].map(f64::to_bits));
        }
    }
}
