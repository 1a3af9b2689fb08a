//! Arithmetic before rounding. A result is exact, or has far more bits than any format with the lowest one standing
//! for all that was lost, so that rounding it once gives what IEEE 754 asks in every mode.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    NearestAway,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    pub(crate) const TO_FLOAT: [(&str, Rounding); 4] =
        [("rn", Self::NearestEven), ("rz", Self::TowardZero), ("rm", Self::Down), ("rp", Self::Up)];
    pub(crate) const TO_INTEGER: [(&str, Rounding); 4] =
        [("rni", Self::NearestEven), ("rzi", Self::TowardZero), ("rmi", Self::Down), ("rpi", Self::Up)];

    /// Whether an inexact value of this sign always loses magnitude.
    pub(crate) fn truncates(self, negative: bool) -> bool {
        self == Self::TowardZero || self == if negative { Self::Up } else { Self::Down }
    }
}

/// `significand * 2^exponent`, with a sign that zero has too. The significand stays below 2^127.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Real {
    pub(crate) negative: bool,
    pub(crate) significand: u128,
    pub(crate) exponent: i32,
}

impl Real {
    pub(crate) fn from_integer(value: i128) -> Real {
        Real { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 }
    }

    /// The exponent of the leading bit.
    #[inline]
    pub(crate) fn magnitude(self) -> i32 {
        self.exponent + 127 - self.significand.leading_zeros() as i32
    }

    /// The absolute value as a whole number of `2^unit`, which the caller knows to fit.
    #[inline]
    pub(crate) fn in_units(self, unit: i32, rounding: Rounding) -> u128 {
        if unit <= self.exponent {
            return self.significand.unbounded_shl((self.exponent - unit) as u32);
        }
        let shift = ((unit - self.exponent) as u32).min(128);
        let kept = self.significand.unbounded_shr(shift);
        let lost = self.significand << (128 - shift);
        const HALF: u128 = 1 << 127;
        let up = match rounding {
            Rounding::NearestEven => lost > HALF || lost == HALF && kept & 1 != 0,
            Rounding::NearestAway => lost >= HALF,
            directed => lost != 0 && !directed.truncates(self.negative),
        };
        kept + u128::from(up)
    }

    pub(crate) fn round_to_integer(self, rounding: Rounding) -> Real {
        if self.exponent >= 0 { self } else { Real { significand: self.in_units(0, rounding), exponent: 0, ..self } }
    }

    /// As [`Real::in_units`], keeping in the lowest bit whether anything was lost.
    #[inline]
    fn sticky(self, unit: i32) -> u128 {
        let lost = self.exponent + (self.significand.trailing_zeros() as i32) < unit;
        self.in_units(unit, Rounding::TowardZero) | u128::from(lost)
    }

    #[inline]
    fn add(self, other: Real, rounding: Rounding) -> Real {
        let sum = match (self.significand, other.significand) {
            (0, _) => other,
            (_, 0) => self,
            _ => {
                let exponent = self.magnitude().max(other.magnitude()) - 124;
                let signed = |real: Real| real.sticky(exponent) as i128 * if real.negative { -1 } else { 1 };
                Real { exponent, ..Real::from_integer(signed(self) + signed(other)) }
            }
        };
        if sum.significand != 0 {
            return sum;
        }
        let negative = if self.negative == other.negative { self.negative } else { rounding == Rounding::Down };
        Real { negative, ..sum }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Nan,
    Infinite { negative: bool },
    Finite(Real),
}

use Value::{Finite, Infinite, Nan};

impl Value {
    fn zero(negative: bool) -> Value {
        Finite(Real { negative, significand: 0, exponent: 0 })
    }

    pub(crate) fn is_zero(self) -> bool {
        matches!(self, Finite(Real { significand: 0, .. }))
    }

    pub(crate) fn is_negative(self) -> bool {
        matches!(self, Infinite { negative: true } | Finite(Real { negative: true, .. }))
    }

    /// The rounding mode decides the sign of a zero sum.
    #[inline]
    pub(crate) fn add(self, other: Value, rounding: Rounding) -> Value {
        match (self, other) {
            (Finite(a), Finite(b)) => Finite(a.add(b, rounding)),
            (Infinite { .. }, Finite(_)) => self,
            (Finite(_), Infinite { .. }) => other,
            _ if self == other => self,
            _ => Nan,
        }
    }

    /// Both factors come straight from a format, so they have at most 53 bits.
    #[inline]
    pub(crate) fn mul(self, other: Value) -> Value {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Finite(a), Finite(b)) => {
                Finite(Real { negative, significand: a.significand * b.significand, exponent: a.exponent + b.exponent })
            }
            _ if self == Nan || other == Nan || self.is_zero() || other.is_zero() => Nan,
            _ => Infinite { negative },
        }
    }

    pub(crate) fn div(self, other: Value) -> Value {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Nan, _) | (_, Nan) | (Infinite { .. }, Infinite { .. }) => Nan,
            _ if self.is_zero() && other.is_zero() => Nan,
            (Finite(_), Infinite { .. }) => Value::zero(negative),
            (Finite(a), Finite(b)) if b.significand != 0 => {
                let unit = a.magnitude() - 124;
                let dividend = a.in_units(unit, Rounding::TowardZero);
                let significand = (dividend / b.significand) | u128::from(!dividend.is_multiple_of(b.significand));
                Finite(Real { negative, significand, exponent: unit - b.exponent })
            }
            _ => Infinite { negative },
        }
    }

    pub(crate) fn sqrt(self) -> Value {
        match self {
            _ if self.is_zero() => self,
            _ if self.is_negative() => Nan,
            Finite(real) => {
                let even_unit = (real.magnitude() - 124) & !1;
                let square = real.in_units(even_unit, Rounding::TowardZero);
                let root = square.isqrt();
                Finite(Real { significand: root | u128::from(root * root != square), exponent: even_unit / 2, ..real })
            }
            _ => self,
        }
    }
}
