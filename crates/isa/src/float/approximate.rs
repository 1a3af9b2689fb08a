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
        match format {
            Format::F64 if self.flush => self.upper_word(a),
            Format::F64 => self.refined_rsqrt(a),
            Format::F32 => self.single(a, b),
            _ => self.ty.each_lane([a], |[a]| {
                let wide = self.single(Format::F32.convert(format, a), 0);
                let nearest = format.convert(Format::F32, wide);
                let truncated = format.pack(Format::F32.unpack(wide), Rounding::TowardZero);
                if format.abs(nearest) == format.infinity() { nearest } else { truncated }
            }),
        }
    }

    pub(crate) fn eval_singles(&self, a: &[u32; 32], b: &[u32; 32]) -> Option<[u32; 32]> {
        (self.ty == F32).then(|| singles(*self, a, b))
    }

    #[inline(always)]
    fn single(&self, a: u64, b: u64) -> u64 {
        let read = |raw| f32::from_bits(Format::F32.flush_if(self.flush, raw) as u32);
        let (a, b) = (read(a), read(b));
        let tiny = a.is_subnormal();
        let result = match self.function {
            Div { full } => divide(a, b, full, self.flush),
            Rcp => divide(1.0, a, !self.flush, self.flush),
            Rsqrt if tiny => unit::rsqrt(a * TWO_TO_24) * 4096.0,
            Rsqrt => unit::rsqrt(a),
            Sqrt if tiny => unit::sqrt(a * TWO_TO_24) / 4096.0,
            Sqrt => unit::sqrt(a),
            Ex2 => {
                let is_halved = a < -126.0 && !self.flush;
                let power = unit::ex2(if is_halved { a * 0.5 } else { a });
                power * if is_halved { power } else { 1.0 }
            }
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

    /// The unit reads and writes only the upper word of an f64, whose fraction it takes as an f32's.
    fn upper_word(&self, raw: u64) -> u64 {
        const UPPER: u64 = !0 << 32;
        let x = f64::from_bits(Format::F64.flush_if(true, raw & UPPER));
        let exact = if self.function == Rcp { 1.0 / x } else { 1.0 / x.sqrt() };
        if exact.is_nan() {
            return Format::F64.canonical_nan() & UPPER;
        }
        if !x.is_normal() {
            return exact.to_bits();
        }
        let power = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
        let half_exponent = ((raw >> 52 & 0x7ff) as i64 - 1023) >> 1;
        let scale = power(-half_exponent);
        let near_one = (x * scale * scale) as f32;
        let result = match self.function {
            Rcp => f64::from(unit::rcp(near_one)) * scale * scale,
            _ => f64::from(unit::rsqrt(near_one)) * scale,
        };
        Format::F64.flush_if(true, result.to_bits() & UPPER)
    }

    /// One step of third order from the unit's estimate.
    fn refined_rsqrt(&self, raw: u64) -> u64 {
        const TWO_TO_27: f64 = 134_217_728.0;
        let refine = |x: f64| {
            let estimate = f64::from_bits(self.upper_word(x.to_bits()));
            let error = x.mul_add(-(estimate * estimate), 1.0);
            error.mul_add(0.375, 0.5).mul_add(estimate * error, estimate)
        };
        match f64::from_bits(raw) {
            x if x.is_nan() => raw | Format::F64.quiet_bit(),
            x if x < 0.0 => F64_INVALID,
            x if x.is_normal() => refine(x).to_bits(),
            x if x.is_subnormal() => (refine(x * TWO_TO_27 * TWO_TO_27) * TWO_TO_27).to_bits(),
            x => (1.0 / x).to_bits(),
        }
    }
}

crate::vectorised! {
    fn singles(approximate: Approximate, a: &[u32; 32], b: &[u32; 32]) -> [u32; 32] {
        let mut results = [0; 32];
        // Every `expf` has one, and its loop vectorises once the function is known.
        if approximate.function == Ex2 {
            for (result, &a) in results.iter_mut().zip(a) {
                *result = Approximate { function: Ex2, ..approximate }.single(a.into(), 0) as u32;
            }
        } else {
            for ((result, &a), &b) in results.iter_mut().zip(a).zip(b) {
                *result = approximate.single(a.into(), b.into()) as u32;
            }
        }
        results
    }
}

/// Unless `full`, a divisor whose reciprocal is subnormal gives zero.
fn divide(a: f32, b: f32, full: bool, flush: bool) -> f32 {
    let scale = match b.abs() {
        size if size < f32::MIN_POSITIVE => TWO_TO_24,
        size if full && size > TWO_TO_126 => 0.25,
        _ => 1.0,
    };
    let (reciprocal, a) = (unit::rcp(b * scale), a * scale);
    let quotient = reciprocal * a;
    if flush && quotient.abs() == f32::MIN_POSITIVE {
        let [x, y] = [reciprocal, a].map(|factor| Format::F32.unpack(factor.to_bits().into()));
        return f32::from_bits(Format::F32.pack_flushing(x.mul(y), Rounding::NearestEven) as u32);
    }
    quotient
}
