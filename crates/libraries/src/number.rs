//! The types of elements, and their bytes.

use half::{bf16, f16};

pub(crate) type Complex = rustfft::num_complex::Complex64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Real {
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
    I8,
    U8,
    I32,
    I64,
}

/// A `cudaDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub part: Real,
    pub is_complex: bool,
}

impl From<Real> for Type {
    fn from(part: Real) -> Self {
        Self { part, is_complex: false }
    }
}

impl Type {
    pub fn from_number(number: i32) -> Option<Self> {
        let part = match number {
            0 | 4 => Real::F32,
            1 | 5 => Real::F64,
            2 | 6 => Real::F16,
            3 | 7 => Real::I8,
            10 => Real::I32,
            14 | 15 => Real::Bf16,
            28 => Real::E4m3,
            29 => Real::E5m2,
            _ => return None,
        };
        Some(Self { part, is_complex: matches!(number, 4..=7 | 15) })
    }

    /// As in a BLAS routine's name. `T` is cuBLAS's for bfloat16.
    pub fn from_letter(letter: u8) -> Self {
        let part = match letter.to_ascii_uppercase() {
            b'D' | b'Z' => Real::F64,
            b'H' => Real::F16,
            b'T' => Real::Bf16,
            _ => Real::F32,
        };
        Self { part, is_complex: b"CZ".contains(&letter.to_ascii_uppercase()) }
    }

    pub fn size(self) -> usize {
        self.part.size() << usize::from(self.is_complex)
    }

    pub fn real(self) -> Self {
        self.part.into()
    }
}

impl Real {
    pub fn size(self) -> usize {
        match self {
            Self::E4m3 | Self::E5m2 | Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// The bits of its significand. Integers are taken never to round.
    pub fn digits(self) -> i32 {
        match self {
            Self::E5m2 => 3,
            Self::E4m3 => 4,
            Self::Bf16 => 8,
            Self::F16 => 11,
            Self::F32 => 24,
            Self::F64 | Self::I8 | Self::U8 | Self::I32 | Self::I64 => 53,
        }
    }

    /// The most by which neighbours differ, relative to their size.
    pub fn epsilon(self) -> f64 {
        2f64.powi(1 - self.digits())
    }

    pub fn is_float8(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2)
    }

    pub fn decode(self, bytes: &[u8]) -> Vec<f64> {
        fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().copied().map(value).collect()
        }
        match self {
            Self::E4m3 => each(bytes, |[byte]| e4m3(byte)),
            Self::E5m2 => each(bytes, |[byte]| e5m2(byte)),
            Self::F16 => each(bytes, |it| f16::from_le_bytes(it).into()),
            Self::Bf16 => each(bytes, |it| bf16::from_le_bytes(it).into()),
            Self::F32 => each(bytes, |it| f32::from_le_bytes(it).into()),
            Self::F64 => each(bytes, f64::from_le_bytes),
            Self::I8 => each(bytes, |it| i8::from_le_bytes(it).into()),
            Self::U8 => each(bytes, |[byte]| byte.into()),
            Self::I32 => each(bytes, |it| i32::from_le_bytes(it).into()),
            Self::I64 => each(bytes, |it| i64::from_le_bytes(it) as f64),
        }
    }

    /// To the nearest. The types of one byte saturate.
    pub fn encode(self, values: &[f64]) -> Vec<u8> {
        fn each<const N: usize>(values: &[f64], bytes: impl Fn(f64) -> [u8; N]) -> Vec<u8> {
            values.iter().copied().map(bytes).collect::<Vec<_>>().into_flattened()
        }
        match self {
            Self::E4m3 => each(values, |it| [nearest_byte(it, 0x7e, e4m3)]),
            Self::E5m2 => each(values, |it| [nearest_byte(it, 0x7b, e5m2)]),
            Self::F16 => each(values, |it| f16::from_f64(it).to_le_bytes()),
            Self::Bf16 => each(values, |it| bf16::from_f64(it).to_le_bytes()),
            Self::F32 => each(values, |it| (it as f32).to_le_bytes()),
            Self::F64 => each(values, f64::to_le_bytes),
            Self::I8 => each(values, |it| (it.round_ties_even() as i8).to_le_bytes()),
            Self::U8 => each(values, |it| [it as u8]),
            Self::I32 => each(values, |it| (it as i64 as i32).to_le_bytes()),
            Self::I64 => each(values, |it| (it as i64).to_le_bytes()),
        }
    }
}

fn e5m2(byte: u8) -> f64 {
    f16::from_le_bytes([0, byte]).into()
}

fn e4m3(byte: u8) -> f64 {
    let as_half = f16::from_bits(u16::from(byte & 0x80) << 8 | u16::from(byte & 0x7f) << 7);
    if byte & 0x7f == 0x7f { f64::NAN } else { f64::from(as_half) * 256.0 }
}

/// The bytes up to `largest` have rising values.
fn nearest_byte(value: f64, largest: u8, decode: fn(u8) -> f64) -> u8 {
    let is_past = |byte: u8| {
        let middle = (decode(byte - 1) + decode(byte)) / 2.0;
        value.abs() > middle || value.abs() == middle && byte.is_multiple_of(2)
    };
    let step = |byte: u8, bit: u8| Some(byte | 1 << bit).filter(|&it| it <= largest && is_past(it)).unwrap_or(byte);
    if value.is_nan() { 0x7f } else { (0..7).rev().fold(0, step) | u8::from(value.is_sign_negative()) << 7 }
}
