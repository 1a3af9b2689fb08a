//! The element types of buffers and scalars, and how numbers are stored in them.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::number::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

/// Each type's own name, then its C spellings on 64-bit Linux.
const SPELLINGS: [(Element, &[&str]); 13] = [
    (Element::Bool, &["bool"]),
    (Element::I8, &["i8", "char", "signed char", "int8_t"]),
    (Element::I16, &["i16", "short", "short int", "signed short", "int16_t"]),
    (Element::I32, &["i32", "int", "signed", "signed int", "int32_t"]),
    (Element::I64, &["i64", "long", "long int", "long long", "long long int", "int64_t", "ptrdiff_t", "intptr_t"]),
    (Element::U8, &["u8", "unsigned char", "uchar", "uint8_t"]),
    (Element::U16, &["u16", "unsigned short", "unsigned short int", "ushort", "uint16_t"]),
    (Element::U32, &["u32", "unsigned", "unsigned int", "uint", "uint32_t"]),
    (
        Element::U64,
        &[
            "u64",
            "unsigned long",
            "unsigned long int",
            "unsigned long long",
            "unsigned long long int",
            "ulong",
            "uint64_t",
            "size_t",
            "uintptr_t",
        ],
    ),
    (Element::F16, &["f16", "half", "__half"]),
    (Element::Bf16, &["bf16", "nv_bfloat16", "__nv_bfloat16"]),
    (Element::F32, &["f32", "float"]),
    (Element::F64, &["f64", "double"]),
];

impl Element {
    /// Reads `f32`, or a C spelling such as `unsigned long long` or `std::uint8_t`.
    pub fn parse(text: &str) -> Option<Self> {
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let name = words.strip_prefix("std::").unwrap_or(&words);
        SPELLINGS.iter().find(|(_, spellings)| spellings.contains(&name)).map(|&(element, _)| element)
    }

    pub fn name(self) -> &'static str {
        SPELLINGS[self as usize].1[0]
    }

    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// What an output holds before the launch. For floats it is a NaN that no arithmetic makes by itself.
    pub fn poison(self) -> u64 {
        match self {
            Self::F16 => 0xFEA5,
            Self::Bf16 => 0xFFE5,
            Self::F32 => 0xFFE5_A5A5,
            Self::F64 => 0xFFFD_A5A5_A5A5_A5A5,
            _ => 0xA5A5_A5A5_A5A5_A5A5 & self.mask(),
        }
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - 8 * self.size())
    }

    /// The raw bits of each element in a buffer.
    pub fn bits_in(self, bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> + Clone {
        bytes.chunks_exact(self.size()).map(|chunk| match *chunk {
            [a] => u64::from(a),
            [a, b] => u64::from(u16::from_le_bytes([a, b])),
            [a, b, c, d] => u64::from(u32::from_le_bytes([a, b, c, d])),
            _ => u64::from_le_bytes(chunk.try_into().unwrap_or_default()),
        })
    }

    pub(crate) fn push(self, bits: u64, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&bits.to_le_bytes()[..self.size()]);
    }

    pub fn decode(self, bits: u64) -> Number {
        let spare = 64 - 8 * self.size();
        match self {
            Self::F16 => Number::Float(f16::from_bits(bits as u16).to_f64()),
            Self::Bf16 => Number::Float(bf16::from_bits(bits as u16).to_f64()),
            Self::F32 => Number::Float(f64::from(f32::from_bits(bits as u32))),
            Self::F64 => Number::Float(f64::from_bits(bits)),
            _ if self.is_signed() => Number::Int(i128::from((bits << spare) as i64 >> spare)),
            _ => Number::Int(i128::from(bits)),
        }
    }

    /// Converts as a C cast does: integers wrap, and floats are cut toward zero on the way to an integer.
    pub(crate) fn cast(self, number: Number) -> Result<u64, String> {
        // One NaN, so that inputs are the same bytes on every machine.
        let float = Some(number.as_f64()).filter(|value| !value.is_nan()).unwrap_or(f64::NAN);
        Ok(match (self, number) {
            (Self::Bool, _) => u64::from(number.is_true()),
            (Self::F16, _) => u64::from(f16::from_f32(round_to_odd(float)).to_bits()),
            (Self::Bf16, _) => u64::from(bf16::from_f32(round_to_odd(float)).to_bits()),
            (Self::F32, Number::Int(value)) => u64::from((value as f32).to_bits()),
            (Self::F32, _) => u64::from((float as f32).to_bits()),
            (Self::F64, _) => float.to_bits(),
            (_, Number::Int(value)) => value as u64 & self.mask(),
            (_, Number::Float(value)) if value.is_finite() => value as i128 as u64 & self.mask(),
            _ => return Err(format!("{number} has no {self} value")),
        })
    }

    /// Like [`Self::cast`] for a number that someone wrote out, where losing part of it is surely a slip.
    /// A bit pattern such as `-1` for `u32` or `0xffffffff` for `i32` is taken.
    pub(crate) fn literal(self, number: Number) -> Result<u64, String> {
        let bits = self.cast(number)?;
        let fits = if self.is_float() {
            self.decode(bits).as_f64().is_finite() == number.as_f64().is_finite()
        } else {
            let most = i128::from(self.mask());
            let range = if self == Self::Bool { 0..=1 } else { -(most / 2) - 1..=most };
            number.as_integer().is_some_and(|value| range.contains(&value))
        };
        if fits { Ok(bits) } else { Err(format!("{number} does not fit in {self}")) }
    }

    /// How many representable values lie between two floats.
    pub fn ulp_distance(self, a: u64, b: u64) -> u64 {
        let sign = 1 << (8 * self.size() - 1);
        let ordinal = |bits: u64| if bits & sign == 0 { i128::from(bits) } else { -i128::from(bits & !sign) };
        u64::try_from(ordinal(a).abs_diff(ordinal(b))).unwrap_or(u64::MAX)
    }

    /// An element as reports show it: 64-bit integers, NaN and infinities are strings.
    pub fn json(self, bits: u64) -> serde_json::Value {
        match self.decode(bits) {
            Number::Int(value) if self.size() == 8 => value.to_string().into(),
            Number::Int(value) => (value as i64).into(),
            Number::Float(value) if !value.is_finite() => value.to_string().into(),
            // The shortest decimal that names the f32, not that of its exact f64 value.
            Number::Float(value) if self == Self::F32 => (value as f32).to_string().parse().unwrap_or(value).into(),
            Number::Float(value) => value.into(),
        }
    }
}

/// Narrows so that a second rounding, to 16 bits, gives what a single one would have.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back() {
        for (element, _) in SPELLINGS {
            assert_eq!(Element::parse(element.name()), Some(element));
            assert_eq!(element.is_float(), element.decode(element.poison()).as_f64().is_nan());
        }
        assert_eq!(Element::parse("unsigned  long long"), Some(Element::U64));
    }

    #[test]
    fn halves_are_rounded_once() {
        let just_over_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(Element::F16.cast(Number::Float(just_over_a_tie)), Ok(0x3C01));
        assert_eq!(Element::F16.cast(Number::Float(1.0 + 2f64.powi(-11))), Ok(0x3C00));
    }

    #[test]
    fn literals_must_fit() {
        assert_eq!(Element::U32.literal(Number::Int(-1)), Ok(0xFFFF_FFFF));
        assert!(Element::I32.literal(Number::Int(1 << 32)).is_err());
        assert!(Element::I32.literal(Number::Float(1.5)).is_err());
        assert!(Element::F16.literal(Number::Float(1e6)).is_err());
        assert!(Element::Bool.literal(Number::Int(2)).is_err());
    }

    #[test]
    fn json_keeps_every_digit() {
        assert_eq!(Element::U64.json(u64::MAX), "18446744073709551615");
        assert_eq!(Element::I8.json(0xFF), -1);
        assert_eq!(Element::F32.json(u64::from(0.1f32.to_bits())), 0.1);
        assert_eq!(Element::F32.json(u64::from(f32::NEG_INFINITY.to_bits())), "-inf");
    }
}
