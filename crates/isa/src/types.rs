//! PTX's scalar and packed types.

/// A type as an opcode spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    Pred,
    B8,
    B16,
    B32,
    B64,
    B128,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    U16x2,
    S16x2,
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    Tf32,
    F32,
    F32x2,
    F64,
    E4m3x2,
    E5m2x2,
    E2m3x2,
    E3m2x2,
    E2m1x2,
    Ue8m0x2,
}

use Type::*;

const NAMES: [(&str, Type); 30] = [
    ("pred", Pred),
    ("b8", B8),
    ("b16", B16),
    ("b32", B32),
    ("b64", B64),
    ("b128", B128),
    ("u8", U8),
    ("u16", U16),
    ("u32", U32),
    ("u64", U64),
    ("s8", S8),
    ("s16", S16),
    ("s32", S32),
    ("s64", S64),
    ("u16x2", U16x2),
    ("s16x2", S16x2),
    ("f16", F16),
    ("f16x2", F16x2),
    ("bf16", Bf16),
    ("bf16x2", Bf16x2),
    ("tf32", Tf32),
    ("f32", F32),
    ("f32x2", F32x2),
    ("f64", F64),
    ("e4m3x2", E4m3x2),
    ("e5m2x2", E5m2x2),
    ("e2m3x2", E2m3x2),
    ("e3m2x2", E3m2x2),
    ("e2m1x2", E2m1x2),
    ("ue8m0x2", Ue8m0x2),
];

impl Type {
    /// Reads a type's name, given without its dot.
    pub fn parse(name: &str) -> Option<Type> {
        NAMES.iter().find(|(known, _)| *known == name).map(|&(_, ty)| ty)
    }

    /// The width of a register that holds it; 1 for a predicate.
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Pred => 1,
            B8 | U8 | S8 | E2m1x2 => 8,
            B16 | U16 | S16 | F16 | Bf16 | E4m3x2 | E5m2x2 | E2m3x2 | E3m2x2 | Ue8m0x2 => 16,
            B32 | U32 | S32 | U16x2 | S16x2 | F16x2 | Bf16x2 | Tf32 | F32 => 32,
            B64 | U64 | S64 | F32x2 | F64 => 64,
            B128 => 128,
        }
    }

    /// Whether it is a scalar signed integer, which a wider register holds sign-extended.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, S8 | S16 | S32 | S64)
    }

    /// Whether it is a floating-point type, scalar or packed.
    #[inline]
    pub const fn is_float(self) -> bool {
        !(self.is_integer() || matches!(self, Pred | B8 | B16 | B32 | B64 | B128 | U16x2 | S16x2))
    }

    /// Whether it is a scalar signed or unsigned integer.
    #[inline]
    pub(crate) const fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, U8 | U16 | U32 | U64)
    }

    /// How many values it packs.
    #[inline]
    pub const fn lanes(self) -> u32 {
        match self {
            U16x2 | S16x2 | F16x2 | Bf16x2 | F32x2 | E4m3x2 | E5m2x2 | E2m3x2 | E3m2x2 | E2m1x2 | Ue8m0x2 => 2,
            _ => 1,
        }
    }

    /// The type of one packed value, where PTX has a name for it.
    #[inline]
    pub const fn element(self) -> Type {
        match self {
            U16x2 => U16,
            S16x2 => S16,
            F16x2 => F16,
            Bf16x2 => Bf16,
            F32x2 => F32,
            other => other,
        }
    }

    #[inline]
    pub(crate) const fn mask(self) -> u64 {
        low_bits(self.bits())
    }

    /// The integer that `raw` stands for.
    #[inline]
    pub(crate) const fn value(self, raw: u64) -> i128 {
        extend(raw, self.bits(), self.is_signed())
    }

    /// Applies `scalar` to each packed value of `sources` and packs what it gives.
    #[inline]
    pub(crate) fn each_lane<const N: usize>(self, sources: [u64; N], scalar: impl Fn([u64; N]) -> u64) -> u64 {
        if self.lanes() == 1 {
            return scalar(sources);
        }
        let width = self.bits() / 2;
        let lane = |shift: u32| (scalar(sources.map(|raw| raw >> shift & low_bits(width))) & low_bits(width)) << shift;
        lane(0) | lane(width)
    }
}

/// A mask of the `count` lowest bits.
#[inline]
pub(crate) const fn low_bits(count: u32) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// The integer held in the `width` lowest bits of `raw`.
#[inline]
pub(crate) const fn extend(raw: u64, width: u32, signed: bool) -> i128 {
    let field = (raw & low_bits(width)) as i128;
    if signed && width > 0 && field >> (width - 1) != 0 { field - (1 << width) } else { field }
}

/// The nearest integer to `value` that `width` bits can hold.
#[inline]
pub(crate) fn saturate(value: i128, width: u32, signed: bool) -> i128 {
    if signed { value.clamp(-(1 << (width - 1)), (1 << (width - 1)) - 1) } else { value.clamp(0, (1 << width) - 1) }
}

impl std::fmt::Display for Type {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(NAMES.iter().find(|(_, ty)| ty == self).map_or("", |(name, _)| name))
    }
}
