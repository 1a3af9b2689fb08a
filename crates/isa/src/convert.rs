//! `cvt` and `cvt.pack`.

use crate::float::{Format, Real, Rounding, Value};
use crate::opcode::Opcode;
use crate::operation::Family;
use crate::types::{low_bits, saturate};
use crate::{Operation, Primitive, Type, Type::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Convert {
    to: Type,
    from: Type,
    rounding: Option<Rounding>,
    flush: bool,
    saturate: bool,
    relu: bool,
    finite: bool,
}

/// The types that convert to one another freely.
fn is_plain(ty: Type) -> bool {
    ty.is_integer() || matches!(ty, F16 | Bf16 | F32 | F64)
}

impl Convert {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        let [to, from] = opcode.types[..] else { return None };
        let (relu, finite) = (opcode.flag("relu"), opcode.flag("satfinite"));
        let mut convert = Convert { to, from, rounding: None, flush: false, saturate: false, relu, finite };
        if is_plain(to) && is_plain(from) && !relu && !finite {
            convert.claim_plain_modifiers(opcode)?;
        } else {
            let roundings: &[_] = match (to, from) {
                (Tf32, F32) if !relu => &[Rounding::TO_FLOAT[0], Rounding::TO_FLOAT[1], ("rna", Rounding::NearestAway)],
                (F16 | F16x2 | Bf16 | Bf16x2 | Tf32, F32) => &Rounding::TO_FLOAT[..2],
                (E4m3x2 | E5m2x2, F32 | F16x2) | (E2m3x2 | E3m2x2 | E2m1x2, F32) if finite => &Rounding::TO_FLOAT[..1],
                (F16x2, E4m3x2 | E5m2x2 | E2m3x2 | E3m2x2 | E2m1x2) if !finite => &Rounding::TO_FLOAT[..1],
                (Ue8m0x2, F32 | Bf16x2) if !relu => &[("rz", Rounding::TowardZero), ("rp", Rounding::Up)],
                (Bf16x2, Ue8m0x2) if !relu && !finite => &Rounding::TO_FLOAT[..1],
                _ => return None,
            };
            convert.rounding = Some(opcode.choice(roundings)?);
        }
        Some(Operation::new(Family::Convert(convert), to, &[from; 2][..(to.lanes() / from.lanes()) as usize]))
    }

    fn claim_plain_modifiers(&mut self, opcode: &mut Opcode) -> Option<()> {
        let (to, from) = (self.to, self.from);
        self.rounding = match (from.is_float(), to.is_float()) {
            (false, false) => None,
            (true, false) => Some(opcode.choice(&Rounding::TO_INTEGER)?),
            _ if to == from => opcode.choice(&Rounding::TO_INTEGER),
            (true, true) if from == Bf16 || (to, from) == (Bf16, F16) => opcode.choice(&Rounding::TO_FLOAT),
            (true, true) if to.bits() > from.bits() => None,
            _ => Some(opcode.choice(&Rounding::TO_FLOAT)?),
        };
        self.flush = (to == F32 || from == F32) && opcode.flag("ftz");
        let bf16 = to == Bf16 || from == Bf16;
        let always_fits = to.is_integer()
            && from.is_integer()
            && (to == from || to.bits() > from.bits() && (to.is_signed() || !from.is_signed()));
        self.saturate = !bf16 && !always_fits && opcode.flag("sat");
        (!bf16 || to.bits().min(from.bits()) > 8).then_some(())
    }

    pub(crate) fn primitive(self) -> Option<(Primitive, bool)> {
        match (self.saturate, self.rounding) {
            _ if self.relu || self.finite => None,
            (false, rounding) => Some((Primitive::Convert(rounding), self.flush)),
            (true, None) if (self.to, self.from) == (F32, F32) => Some((Primitive::Saturate, self.flush)),
            (true, _) => None,
        }
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64) -> u64 {
        if let Some(result) = self.common(a) {
            return result;
        }
        if self.to.lanes() == 1 {
            return self.scalar(a);
        }
        let half = self.from.bits() / 2;
        let (upper, lower) = if self.from.lanes() == 2 { (a >> half, a & low_bits(half)) } else { (a, b) };
        self.scalar(upper) << (self.to.bits() / 2) | self.scalar(lower)
    }

    /// A short way for what compilers emit most.
    #[inline]
    fn common(&self, raw: u64) -> Option<u64> {
        use Rounding::{NearestEven, TowardZero};
        let single = f32::from_bits(raw as u32);
        let result = match (self.to, self.from, self.rounding) {
            _ if self.flush || self.saturate || self.relu || self.finite => return None,
            (S32, F32, Some(TowardZero)) => single as i32 as u64,
            (U32, F32, Some(TowardZero)) => single as u32 as u64,
            (S32, F32, Some(NearestEven)) => single.round_ties_even() as i32 as u64,
            (F64, F32, _) if !single.is_nan() => f64::from(single).to_bits(),
            (F32, F64, Some(NearestEven)) if !Format::F64.is_nan(raw) => (f64::from_bits(raw) as f32).to_bits().into(),
            (F32, F16, _) => Format::F32.convert(Format::F16, raw),
            (F16, F32, Some(NearestEven)) => Format::F16.convert(Format::F32, raw),
            (Bf16, F32, Some(NearestEven)) => Format::BF16.convert(Format::F32, raw),
            _ => return None,
        };
        Some(result)
    }

    #[inline]
    fn scalar(&self, raw: u64) -> u64 {
        let (to, rounding) = (self.to, self.rounding.unwrap_or(Rounding::NearestEven));
        match (Format::of(self.from), Format::of(to)) {
            (Some(from), None) if to == Ue8m0x2 => self.to_scale(from, raw),
            (None, Some(_)) if self.from == Ue8m0x2 => scale_to_bf16(raw),
            (None, None) if self.saturate => saturate(self.from.value(raw), to.bits(), to.is_signed()) as u64,
            (None, None) => self.from.value(raw) as u64,
            (None, Some(format)) => self.finish(format, from_integer(self.from.value(raw), format, rounding)),
            (Some(from), None) => self.to_integer(from, self.flush_source(raw), rounding),
            (Some(_), Some(_)) if rounding == Rounding::NearestAway => to_tf32_away(raw, self.finite),
            (Some(from), Some(format)) => self.finish(format, self.between_floats(from, format, raw, rounding)),
        }
    }

    #[inline]
    fn flush_source(&self, raw: u64) -> u64 {
        // The card ignores `.ftz` on the way to f16.
        Format::F32.flush_if(self.flush && self.from == F32 && self.to != F16, raw)
    }

    #[inline]
    fn to_integer(self, from: Format, raw: u64, rounding: Rounding) -> u64 {
        let width = self.to.bits();
        let whole = match from.unpack(raw) {
            Value::Nan if from == Format::F64 || width == 64 => return 1 << (width - 1),
            Value::Nan => return 0,
            Value::Finite(real) if real.magnitude() < 65 => real.in_units(0, rounding) as i128,
            _ => i128::MAX,
        };
        saturate(if raw & from.sign_bit() != 0 { -whole } else { whole }, width, self.to.is_signed()) as u64
    }

    #[inline]
    fn between_floats(&self, from: Format, to: Format, raw: u64, rounding: Rounding) -> u64 {
        match from.unpack(self.flush_source(raw)) {
            Value::Nan => self.nan(from, to, raw),
            Value::Finite(real) if from == to && self.rounding.is_some() => {
                to.pack(Value::Finite(real.round_to_integer(rounding)), rounding)
            }
            value if self.flush && to == Format::F32 => to.pack_flushing(value, rounding),
            value => to.pack(value, rounding),
        }
    }

    /// A payload survives where f64 is involved, and where the conversion is a mere move.
    #[cold]
    fn nan(&self, from: Format, to: Format, raw: u64) -> u64 {
        // Flushing is arithmetic in f32, which loses the payload first.
        let raw = if self.flush && from == Format::F32 { from.canonical_nan() } else { raw };
        let sign = if raw & from.sign_bit() != 0 { to.sign_bit() } else { 0 };
        let payload = raw << (64 - from.fraction_bits()) >> (64 - to.fraction_bits());
        let copied = from == to && self.rounding.is_none() && self.to.bits() >= 32;
        let moved = !self.flush && (copied || (from, to) == (Format::BF16, Format::F32));
        match () {
            _ if moved => sign | to.infinity() | payload,
            _ if from == Format::F64 || to == Format::F64 => sign | to.infinity() | to.quiet_bit() | payload,
            _ => to.canonical_nan(),
        }
    }

    #[inline]
    fn finish(&self, format: Format, mut raw: u64) -> u64 {
        if self.saturate {
            raw = format.clamp_to_unit(raw);
        }
        if self.relu {
            raw = format.relu(raw);
        }
        if self.finite {
            raw = format.clamp_to_finite(raw);
        }
        if format == Format::TF32 { raw << 13 } else { raw }
    }

    /// ue8m0 is a bare exponent with f32's bias: 0 stands for 2^-127, and 255 for NaN.
    fn to_scale(self, from: Format, raw: u64) -> u64 {
        if from.is_nan(raw) {
            return 0xff;
        }
        let magnitude = from.abs(raw);
        let exponent = magnitude >> from.fraction_bits();
        let exact = if exponent == 0 { from.quiet_bit() } else { exponent << from.fraction_bits() };
        let up = self.rounding == Some(Rounding::Up) && magnitude > exact;
        (exponent + u64::from(up)).min(if self.finite { 0xfe } else { 0xff })
    }
}

/// The card does this on the bits, so a NaN keeps the top of its payload, if it has any.
fn to_tf32_away(raw: u64, finite: bool) -> u64 {
    const UNIT: u64 = 1 << 13;
    let is_finite = |raw| Format::F32.abs(raw) < Format::F32.infinity();
    let rounded = if is_finite(raw) { raw + UNIT / 2 } else { raw } & !(UNIT - 1);
    if finite && !is_finite(rounded) { rounded - UNIT } else { rounded }
}

pub(crate) fn scale_to_bf16(scale: u64) -> u64 {
    match scale {
        0xff => Format::BF16.canonical_nan(),
        0 => Format::BF16.quiet_bit(),
        _ => scale << Format::BF16.fraction_bits(),
    }
}

#[inline]
fn from_integer(value: i128, format: Format, rounding: Rounding) -> u64 {
    match (i64::try_from(value), format, rounding) {
        (Ok(value), Format::F32, Rounding::NearestEven) => (value as f32).to_bits().into(),
        (Ok(value), Format::F64, Rounding::NearestEven) => (value as f64).to_bits(),
        _ => format.pack(Value::Finite(Real::from_integer(value)), rounding),
    }
}

/// `cvt.pack`: two integers, saturated, shifted into the bottom of a third.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pack {
    width: u32,
    signed: bool,
}

impl Pack {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        let (width, signed) = match opcode.types[..] {
            [to @ (U16 | S16), S32] | [to @ (U8 | S8), S32, B32] => (to.bits(), to.is_signed()),
            [S32, B32] => {
                opcode.choice(&[("u4", (4, false)), ("s4", (4, true)), ("u2", (2, false)), ("s2", (2, true))])?
            }
            _ => return None,
        };
        let sources = &[S32, S32, B32][..if width == 16 { 2 } else { 3 }];
        opcode.flag("sat").then(|| Operation::new(Family::Pack(Pack { width, signed }), U32, sources))
    }

    pub(crate) fn eval(&self, a: u64, b: u64, c: u64) -> u64 {
        let field = |raw| saturate(S32.value(raw), self.width, self.signed) as u64 & low_bits(self.width);
        (c << self.width | field(a)) << self.width | field(b)
    }
}
