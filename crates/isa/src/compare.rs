//! Comparisons, classification and selection.

use std::cmp::Ordering;

use crate::float::{Format, Value};
use crate::opcode::Opcode;
use crate::operation::Family;
use crate::{Operation, Primitive, Type, Type::*};

/// The outcomes for which a comparison holds, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation(u8);

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

impl Relation {
    /// Equality comes first, as it is all that untyped bits have.
    pub(crate) const ORDERED: [(&str, Relation); 6] = [
        ("eq", Relation(EQUAL)),
        ("ne", Relation(LESS | GREATER)),
        ("lt", Relation(LESS)),
        ("le", Relation(LESS | EQUAL)),
        ("gt", Relation(GREATER)),
        ("ge", Relation(GREATER | EQUAL)),
    ];
    const UNSIGNED: [(&str, Relation); 4] = [
        ("lo", Relation(LESS)),
        ("ls", Relation(LESS | EQUAL)),
        ("hi", Relation(GREATER)),
        ("hs", Relation(GREATER | EQUAL)),
    ];
    const FLOATING: [(&str, Relation); 8] = [
        ("equ", Relation(UNORDERED | EQUAL)),
        ("neu", Relation(UNORDERED | LESS | GREATER)),
        ("ltu", Relation(UNORDERED | LESS)),
        ("leu", Relation(UNORDERED | LESS | EQUAL)),
        ("gtu", Relation(UNORDERED | GREATER)),
        ("geu", Relation(UNORDERED | GREATER | EQUAL)),
        ("num", Relation(LESS | EQUAL | GREATER)),
        ("nan", Relation(UNORDERED)),
    ];

    fn decode(opcode: &mut Opcode, ty: Type) -> Option<Relation> {
        let others: &[_] = match ty {
            B16 | B32 | B64 => return opcode.choice(&Self::ORDERED[..2]),
            U16 | U32 | U64 => &Self::UNSIGNED,
            S16 | S32 | S64 => &[],
            F16 | F16x2 | Bf16 | Bf16x2 | F32 | F64 => &Self::FLOATING,
            _ => return None,
        };
        opcode.choice(&Self::ORDERED).or_else(|| opcode.choice(others))
    }

    #[inline]
    pub fn holds(self, ordering: Option<Ordering>) -> bool {
        let outcome = match ordering {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        };
        self.0 & outcome != 0
    }
}

/// `set` and `setp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Compare {
    relation: Relation,
    ty: Type,
    flush: bool,
    combine: Option<Combine>,
    /// What `set` writes for true; `None` for `setp`.
    truth: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Combine {
    And,
    Or,
    Xor,
}

impl Compare {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        let (result, ty) = match (opcode.name, &opcode.types[..]) {
            ("setp", &[ty]) => (Pred, ty),
            ("set", &[result, ty]) => (result, ty),
            _ => return None,
        };
        let truth = match (result, ty) {
            _ if opcode.name == "setp" => None,
            (U32 | S32, F16x2 | Bf16x2) | (U16 | S16, F16 | Bf16) => Some(0xffff),
            (U32 | S32, _) => Some(u32::MAX),
            (F16x2, F16x2) | (Bf16x2, Bf16x2) => Some(Format::of(result)?.one() as u32),
            (_, F16x2 | Bf16x2) | (F32, F16) | (F32 | F16, Bf16) => return None,
            (F16 | Bf16 | F32, _) => Some(Format::of(result)?.one() as u32),
            _ => return None,
        };
        let compare = Compare {
            relation: Relation::decode(opcode, ty)?,
            ty,
            flush: matches!(ty, F16 | F16x2 | F32) && result != Bf16 && opcode.flag("ftz"),
            combine: opcode.choice(&[("and", Combine::And), ("or", Combine::Or), ("xor", Combine::Xor)]),
            truth,
        };
        let sources = &[ty, ty, Pred][..2 + usize::from(compare.combine.is_some())];
        let operation = Operation::new(Family::Compare(compare), result, sources);
        Some(if truth.is_none() { operation.with_second_result() } else { operation })
    }

    pub(crate) fn primitive(self) -> Option<(Primitive, bool)> {
        (self.combine.is_none() && self.truth.is_none()).then_some((Primitive::Compare(self.relation), self.flush))
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64, c: bool, second: &mut u64) -> u64 {
        let combined = |holds: bool| match self.combine {
            None => u64::from(holds),
            Some(Combine::And) => u64::from(holds & c),
            Some(Combine::Or) => u64::from(holds | c),
            Some(Combine::Xor) => u64::from(holds ^ c),
        };
        if let Some(truth) = self.truth {
            return self.ty.each_lane([a, b], |[a, b]| combined(self.holds(a, b)) * u64::from(truth));
        }
        if self.ty.lanes() == 2 {
            *second = combined(self.holds(a >> 16, b >> 16));
            return combined(self.holds(a & 0xffff, b & 0xffff));
        }
        let holds = self.holds(a, b);
        *second = combined(!holds);
        combined(holds)
    }

    #[inline]
    fn holds(&self, a: u64, b: u64) -> bool {
        self.relation.holds(match Format::of(self.ty) {
            Some(format) => format.compare(format.flush_if(self.flush, a), format.flush_if(self.flush, b)),
            None => Some(self.ty.value(a).cmp(&self.ty.value(b))),
        })
    }
}

/// `selp`, `slct` and `testp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Select {
    ByPredicate,
    ByInteger,
    ByFloat { flush: bool },
    Test(Class, Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Finite,
    Infinite,
    Number,
    NotANumber,
    Normal,
    Subnormal,
}

const CLASSES: [(&str, Class); 6] = [
    ("finite", Class::Finite),
    ("infinite", Class::Infinite),
    ("number", Class::Number),
    ("notanumber", Class::NotANumber),
    ("normal", Class::Normal),
    ("subnormal", Class::Subnormal),
];

impl Select {
    pub(crate) fn decode(opcode: &mut Opcode) -> Option<Operation> {
        let (select, ty, by) = match (opcode.name, &opcode.types[..]) {
            ("testp", &[ty @ (F32 | F64)]) => {
                let test = Select::Test(opcode.choice(&CLASSES)?, Format::of(ty)?);
                return Some(Operation::new(Family::Select(test), Pred, &[ty]));
            }
            ("selp", &[ty]) => (Select::ByPredicate, ty, Pred),
            ("slct", &[ty, S32]) => (Select::ByInteger, ty, S32),
            ("slct", &[ty, F32]) => (Select::ByFloat { flush: opcode.flag("ftz") }, ty, F32),
            _ => return None,
        };
        matches!(ty, B16 | B32 | B64 | U16 | U32 | U64 | S16 | S32 | S64 | F32 | F64)
            .then(|| Operation::new(Family::Select(select), ty, &[ty, ty, by]))
    }

    #[inline]
    pub(crate) fn eval(&self, a: u64, b: u64, c: u64) -> u64 {
        let first = match *self {
            Select::ByPredicate => c != 0,
            Select::ByInteger => c as i32 >= 0,
            Select::ByFloat { flush } => f32::from_bits(Format::F32.flush_if(flush, c) as u32) >= 0.0,
            Select::Test(class, format) => return class.includes(format, a).into(),
        };
        if first { a } else { b }
    }
}

impl Class {
    fn includes(self, format: Format, raw: u64) -> bool {
        let finite = matches!(format.unpack(raw), Value::Finite(_));
        let subnormal = format.flush_if(true, raw) != raw;
        match self {
            Class::Finite => finite,
            Class::Infinite => !finite && !format.is_nan(raw),
            Class::Number => !format.is_nan(raw),
            Class::NotANumber => format.is_nan(raw),
            // PTX counts the zeros as normal.
            Class::Normal => finite && !subnormal,
            Class::Subnormal => subnormal,
        }
    }
}
