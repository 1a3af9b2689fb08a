//! Logic, shifts, bit fields and byte permutations.

use crate::opcode::Opcode;
use crate::operation::Family;
use crate::types::{extend, low_bits};
use crate::{Operation, Primitive, Type, Type::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    function: Function,
    ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    And,
    Or,
    Xor,
    Not,
    Cnot,
    Lop3,
    Shl,
    Shr,
    Funnel {
        left: bool,
        clamp: bool,
    },
    Popc,
    Clz,
    Brev,
    Bfind {
        shift_amount: bool,
    },
    Fns,
    Bfe,
    Bfi,
    Szext {
        clamp: bool,
    },
    Bmsk {
        clamp: bool,
    },
    /// With a mode: the general selector that each value of `c`'s two lowest bits stands for.
    Prmt(Option<[u16; 4]>),
}

pub(crate) const CLAMP_OR_WRAP: [(&str, bool); 2] = [("clamp", true), ("wrap", false)];

const PERMUTE_MODES: [(&str, [u16; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

impl Bits {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        use Function::*;
        let ty = opcode.only_type()?;
        let (function, result, sources): (_, _, &[Type]) = match (opcode.name, ty) {
            ("and", Pred | B16 | B32 | B64) => (And, ty, &[ty, ty]),
            ("or", Pred | B16 | B32 | B64) => (Or, ty, &[ty, ty]),
            ("xor", Pred | B16 | B32 | B64) => (Xor, ty, &[ty, ty]),
            ("not", Pred | B16 | B32 | B64) => (Not, ty, &[ty]),
            ("cnot", B16 | B32 | B64) => (Cnot, ty, &[ty]),
            ("lop3", B32) => (Lop3, ty, &[ty; 4]),
            ("shl", B16 | B32 | B64) => (Shl, ty, &[ty, U32]),
            ("shr", B16 | B32 | B64 | U16 | U32 | U64 | S16 | S32 | S64) => (Shr, ty, &[ty, U32]),
            ("shf", B32) => {
                let left = opcode.choice(&[("l", true), ("r", false)])?;
                (Funnel { left, clamp: opcode.choice(&CLAMP_OR_WRAP)? }, ty, &[ty, ty, U32])
            }
            ("popc", B32 | B64) => (Popc, U32, &[ty]),
            ("clz", B32 | B64) => (Clz, U32, &[ty]),
            ("brev", B32 | B64) => (Brev, ty, &[ty]),
            ("bfind", U32 | U64 | S32 | S64) => (Bfind { shift_amount: opcode.flag("shiftamt") }, U32, &[ty]),
            ("fns", B32) => (Fns, ty, &[ty, U32, S32]),
            ("bfe", U32 | U64 | S32 | S64) => (Bfe, ty, &[ty, U32, U32]),
            ("bfi", B32 | B64) => (Bfi, ty, &[ty, ty, U32, U32]),
            ("szext", U32 | S32) => (Szext { clamp: opcode.choice(&CLAMP_OR_WRAP)? }, ty, &[ty, U32]),
            ("bmsk", B32) => (Bmsk { clamp: opcode.choice(&CLAMP_OR_WRAP)? }, ty, &[U32, U32]),
            ("prmt", B32) => (Prmt(opcode.choice(&PERMUTE_MODES)), ty, &[ty; 3]),
            _ => return None,
        };
        Some(Operation::new(Family::Bits(Bits { function, ty }), result, sources))
    }

    pub(crate) fn primitive(self) -> Option<Primitive> {
        Some(match self.function {
            Function::And => Primitive::And,
            Function::Or => Primitive::Or,
            Function::Xor => Primitive::Xor,
            Function::Not => Primitive::Not,
            Function::Shl => Primitive::ShiftLeft,
            Function::Shr => Primitive::ShiftRight,
            Function::Funnel { left, clamp: false } => Primitive::Funnel { left },
            Function::Popc => Primitive::CountOnes,
            Function::Bfe => Primitive::Field,
            _ => return None,
        })
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64, c: u64, d: u64) -> u64 {
        let (ty, width) = (self.ty, self.ty.bits());
        match self.function {
            Function::And => a & b,
            Function::Or => a | b,
            Function::Xor => a ^ b,
            Function::Not => !a,
            Function::Cnot => (a == 0).into(),
            Function::Lop3 => lookup_table(a, b, c, d),
            Function::Shl => a.unbounded_shl(b as u32),
            Function::Shr => (ty.value(a) >> b.min(64)) as u64,
            Function::Funnel { left: true, clamp } => (b << 32 | a) << shift_count(c, clamp) >> 32,
            Function::Funnel { left: false, clamp } => (b << 32 | a) >> shift_count(c, clamp),
            Function::Popc => a.count_ones().into(),
            Function::Clz => (a.leading_zeros() - (64 - width)).into(),
            Function::Brev => a.reverse_bits() >> (64 - width),
            Function::Bfind { shift_amount } => {
                let value = ty.value(a);
                let top = (if value < 0 { !value } else { value }).checked_ilog2();
                top.map_or(u32::MAX, |top| if shift_amount { width - 1 - top } else { top }).into()
            }
            Function::Fns => nth_set_bit(a as u32, b as u32, c as i32).into(),
            Function::Bfe => {
                let field = (ty.value(a) >> (b & 0xff).min(64)) as u64;
                extend(field, (c as u32 & 0xff).min(width), ty.is_signed()) as u64
            }
            Function::Bfi => {
                let position = c as u32 & 0xff;
                let field = low_bits(d as u32 & 0xff).unbounded_shl(position);
                a.unbounded_shl(position) & field | b & !field
            }
            Function::Szext { clamp } => extend(a, shift_count(b, clamp), ty.is_signed()) as u64,
            Function::Bmsk { clamp } => low_bits(shift_count(b, clamp)) << shift_count(a, clamp),
            Function::Prmt(mode) => permute(b << 32 | a, mode.map_or(c, |mode| mode[c as usize & 3].into())),
        }
    }
}

pub(crate) fn shift_count(raw: u64, clamp: bool) -> u32 {
    (if clamp { raw.min(32) } else { raw & 31 }) as u32
}

fn lookup_table(a: u64, b: u64, c: u64, table: u64) -> u64 {
    let literal = |value: u64, wanted: u32| if wanted != 0 { value } else { !value };
    (0..8)
        .filter(|row| table >> row & 1 != 0)
        .fold(0, |sum, row| sum | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1))
}

fn nth_set_bit(mask: u32, base: u32, offset: i32) -> u32 {
    let is_set = |position: &u32| mask >> position & 1 != 0;
    let skip = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        _ if base > 31 => None,
        // Not in the manual, but what the card gives.
        i32::MIN => Some(0),
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skip),
        _ => (0..=base).rev().filter(is_set).nth(skip),
    };
    found.unwrap_or(u32::MAX)
}

fn permute(bytes: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |result, at| {
        let selector = selectors >> (4 * at);
        let byte = (bytes >> (8 * (selector & 7))) as i8;
        let byte = if selector & 8 != 0 { byte >> 7 } else { byte };
        result | u64::from(byte as u8) << (8 * at)
    })
}
