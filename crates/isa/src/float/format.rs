//! Binary floating-point encodings, from four bits to sixty-four.

use std::cmp::Ordering;

use super::{Real, Rounding, Value};
use crate::Type;
use crate::types::low_bits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent_bits: u8,
    fraction_bits: u8,
    specials: Specials,
}

/// What the largest exponent encodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    InfinityAndNans,
    /// Numbers, but for the one pattern with every bit set.
    OneNan,
    None,
}

impl Format {
    pub(crate) const F64: Format = Format::ieee(11, 52);
    pub(crate) const F32: Format = Format::ieee(8, 23);
    /// In a register, these 19 bits sit at the top of 32.
    pub(crate) const TF32: Format = Format::ieee(8, 10);
    pub(crate) const F16: Format = Format::ieee(5, 10);
    pub(crate) const BF16: Format = Format::ieee(8, 7);
    pub(crate) const E5M2: Format = Format::ieee(5, 2);
    pub(crate) const E4M3: Format = Format { specials: Specials::OneNan, ..Format::ieee(4, 3) };
    pub(crate) const E3M2: Format = Format { specials: Specials::None, ..Format::ieee(3, 2) };
    pub(crate) const E2M3: Format = Format { specials: Specials::None, ..Format::ieee(2, 3) };
    pub(crate) const E2M1: Format = Format { specials: Specials::None, ..Format::ieee(2, 1) };

    const fn ieee(exponent_bits: u8, fraction_bits: u8) -> Format {
        Format { exponent_bits, fraction_bits, specials: Specials::InfinityAndNans }
    }

    /// The format of each value in `ty`.
    #[inline]
    pub(crate) fn of(ty: Type) -> Option<Format> {
        Some(match ty.element() {
            Type::F64 => Self::F64,
            Type::F32 => Self::F32,
            Type::Tf32 => Self::TF32,
            Type::F16 => Self::F16,
            Type::Bf16 => Self::BF16,
            Type::E5m2x2 => Self::E5M2,
            Type::E4m3x2 => Self::E4M3,
            Type::E3m2x2 => Self::E3M2,
            Type::E2m3x2 => Self::E2M3,
            Type::E2m1x2 => Self::E2M1,
            _ => return None,
        })
    }

    #[inline]
    pub(crate) fn fraction_bits(self) -> u32 {
        self.fraction_bits.into()
    }

    #[inline]
    pub(crate) fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The NaN that the card's arithmetic gives in every format but f64: all bits but the sign.
    #[inline]
    pub(crate) fn canonical_nan(self) -> u64 {
        self.sign_bit() - 1
    }

    #[inline]
    pub(crate) fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    /// The mask of the exponent, which in an IEEE format is also infinity.
    #[inline]
    pub(crate) fn infinity(self) -> u64 {
        low_bits(self.exponent_bits.into()) << self.fraction_bits
    }

    #[inline]
    pub(crate) fn bias(self) -> i64 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline]
    pub(crate) fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits
    }

    #[inline]
    pub(crate) fn abs(self, raw: u64) -> u64 {
        raw & (self.sign_bit() - 1)
    }

    #[inline]
    pub(crate) fn largest(self) -> u64 {
        match self.specials {
            Specials::InfinityAndNans => self.infinity() - 1,
            Specials::OneNan => self.canonical_nan() - 1,
            Specials::None => self.canonical_nan(),
        }
    }

    /// The exponent of a subnormal's lowest bit.
    #[inline]
    fn least_exponent(self) -> i32 {
        1 - self.bias() as i32 - i32::from(self.fraction_bits)
    }

    #[inline]
    pub(crate) fn is_nan(self, raw: u64) -> bool {
        self.abs(raw) > self.largest() && self.abs(raw) != self.infinity()
    }

    /// `.ftz`: a subnormal becomes the zero of its sign.
    #[inline]
    pub(crate) fn flush_if(self, flush: bool, raw: u64) -> u64 {
        if flush && raw & self.infinity() == 0 { raw & self.sign_bit() } else { raw }
    }

    /// `.sat`: into `[+0, 1]`, with NaN as zero.
    #[inline]
    pub(crate) fn clamp_to_unit(self, raw: u64) -> u64 {
        if self.is_nan(raw) { 0 } else { self.relu(raw).min(self.one()) }
    }

    /// `.relu`, for a result whose NaN is already canonical.
    #[inline]
    pub(crate) fn relu(self, raw: u64) -> u64 {
        if raw & self.sign_bit() != 0 { 0 } else { raw }
    }

    /// `.satfinite`: an infinity becomes the largest number of its sign.
    pub(crate) fn clamp_to_finite(self, raw: u64) -> u64 {
        if self.is_nan(raw) { raw } else { raw & self.sign_bit() | self.abs(raw).min(self.largest()) }
    }

    #[inline]
    pub(crate) fn compare(self, a: u64, b: u64) -> Option<Ordering> {
        let key = |raw: u64| self.abs(raw) as i64 * if raw & self.sign_bit() != 0 { -1 } else { 1 };
        (!self.is_nan(a) && !self.is_nan(b)).then(|| key(a).cmp(&key(b)))
    }

    #[inline]
    pub(crate) fn unpack(self, raw: u64) -> Value {
        let negative = raw & self.sign_bit() != 0;
        if self.abs(raw) > self.largest() {
            return if self.is_nan(raw) { Value::Nan } else { Value::Infinite { negative } };
        }
        let binade = (self.abs(raw) >> self.fraction_bits).saturating_sub(1);
        let significand = self.abs(raw) - (binade << self.fraction_bits);
        Value::Finite(Real {
            negative,
            significand: significand.into(),
            exponent: self.least_exponent() + binade as i32,
        })
    }

    /// Rounds `value`. A format with no infinity saturates.
    #[inline]
    pub(crate) fn pack(self, value: Value, rounding: Rounding) -> u64 {
        let overflow = self.largest() + u64::from(self.specials == Specials::InfinityAndNans);
        let magnitude = match value {
            Value::Nan => self.canonical_nan(),
            Value::Infinite { .. } => overflow,
            Value::Finite(real) if real.significand == 0 => 0,
            Value::Finite(real) => {
                let unit = (real.magnitude() - i32::from(self.fraction_bits)).max(self.least_exponent());
                // Adding the significand lets its leading bit, and any carry of rounding, raise the exponent.
                let binade = ((unit - self.least_exponent()) as u128) << self.fraction_bits;
                let limit = if rounding.truncates(real.negative) { self.largest() } else { overflow };
                (binade + real.in_units(unit, rounding)).min(limit.into()) as u64
            }
        };
        magnitude | if value.is_negative() { self.sign_bit() } else { 0 }
    }

    /// The nearest value to `raw`, which is in the format `from`.
    #[inline(always)]
    pub(crate) fn convert(self, from: Format, raw: u64) -> u64 {
        let (size, sign) = (from.abs(raw), if raw & from.sign_bit() != 0 { self.sign_bit() } else { 0 });
        let (exponent, rebias) = ((size >> from.fraction_bits) as i64, self.bias() - from.bias());
        if size == 0 {
            return sign;
        }
        if !(1..=2 * from.bias()).contains(&exponent) || !(1..=2 * self.bias()).contains(&(exponent + rebias)) {
            return self.convert_at_the_limits(from, raw);
        }
        // Between normal numbers, it is enough to shift the bits; a carry of rounding raises the exponent.
        let shifted = match from.fraction_bits.checked_sub(self.fraction_bits) {
            Some(lost @ 1..) => (size + low_bits(u32::from(lost) - 1) + (size >> lost & 1)) >> lost,
            _ => size << (self.fraction_bits - from.fraction_bits),
        };
        sign | shifted.wrapping_add_signed(rebias << self.fraction_bits)
    }

    #[inline(never)]
    fn convert_at_the_limits(self, from: Format, raw: u64) -> u64 {
        self.pack(from.unpack(raw), Rounding::NearestEven)
    }

    /// Rounds `value` under `.ftz`. It is tiny if it would be subnormal even with no lower limit to the exponent.
    pub(crate) fn pack_flushing(self, value: Value, rounding: Rounding) -> u64 {
        let raw = self.pack(value, rounding);
        let Value::Finite(real) = value else { return raw };
        let doubled = self.pack(Value::Finite(Real { exponent: real.exponent + 1, ..real }), rounding);
        if self.abs(doubled) < 2 << self.fraction_bits { raw & self.sign_bit() } else { raw }
    }
}
