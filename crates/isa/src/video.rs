//! The video instructions, scalar and SIMD.
//!
//! Since Volta the assembler builds the scalar ones out of other instructions, and in corners not as the manual says.
//! They are given here as the card then computes them.

use crate::bits::{CLAMP_OR_WRAP, shift_count};
use crate::compare::Relation;
use crate::opcode::{Opcode, lookup};
use crate::operation::Family;
use crate::types::{extend, low_bits, saturate};
use crate::{Operation, Type, Type::*};

/// What is written around a video instruction's operand: `-%r1.h0` is `Selector { part: "h0", negated: true }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector<'a> {
    /// The suffix without its dot, or empty.
    pub part: &'a str,
    pub negated: bool,
}

impl Selector<'_> {
    pub const NONE: Self = Selector { part: "", negated: false };
}

/// Some bits of a register, read as an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Field {
    shift: u8,
    width: u8,
    signed: bool,
}

impl Field {
    fn decode(selector: Selector, ty: Type) -> Option<Field> {
        let parts = [
            ("", (0, 32)),
            ("b0", (0, 8)),
            ("b1", (8, 8)),
            ("b2", (16, 8)),
            ("b3", (24, 8)),
            ("h0", (0, 16)),
            ("h1", (16, 16)),
        ];
        lookup(&parts, selector.part).map(|(shift, width)| Field { shift, width, signed: ty.is_signed() })
    }

    fn read(self, raw: u64) -> i128 {
        extend(raw >> self.shift, self.width.into(), self.signed)
    }

    fn clamp(self, value: i128) -> i128 {
        saturate(value, self.width.into(), self.signed)
    }

    fn merge(self, value: i128, into: u64) -> u64 {
        let mask = low_bits(self.width.into()) << self.shift;
        (value as u64) << self.shift & mask | into & !mask
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Function {
    Add,
    Sub,
    Average,
    AbsDiff,
    Min,
    Max,
    Shl { clamp: bool },
    Shr { clamp: bool },
    Set(Relation),
}

impl Function {
    fn apply(self, a: i128, b: i128) -> i128 {
        match self {
            Function::Add => a + b,
            Function::Sub => a - b,
            Function::Average => (a + b + i128::from(a + b >= 0)) >> 1,
            Function::AbsDiff => (a - b).abs(),
            Function::Min => a.min(b),
            Function::Max => a.max(b),
            Function::Shl { clamp } => a << shift_count(b as u64, clamp),
            Function::Shr { clamp } => a >> shift_count(b as u64, clamp),
            Function::Set(relation) => relation.holds(Some(a.cmp(&b))).into(),
        }
    }
}

pub(crate) fn decode(opcode: &mut Opcode, result: Selector, sources: &[Selector]) -> Option<Operation> {
    let (name, lanes) = match opcode.name.strip_suffix(['2', '4']) {
        Some(name) => (name, if opcode.name.ends_with('2') { 2 } else { 4 }),
        None => (opcode.name, 1),
    };
    let types = match opcode.types[..] {
        [a, b] if name == "vset" => [U32, a, b],
        [d, a, b] if name != "vset" => [d, a, b],
        _ => return None,
    };
    let (&[a, b], rest) = sources.split_first_chunk()?;
    if result.negated || types.iter().any(|ty| !matches!(ty, U32 | S32)) || rest.iter().any(|c| !c.part.is_empty()) {
        return None;
    }
    let function = match (name, lanes) {
        ("vmad", 1) if result == Selector::NONE => return VideoMad::decode(opcode, types, [a, b, *rest.first()?]),
        _ if sources.iter().any(|source| source.negated) => return None,
        ("vadd", _) => Function::Add,
        ("vsub", _) => Function::Sub,
        ("vavrg", 2 | 4) => Function::Average,
        ("vabsdiff", _) => Function::AbsDiff,
        ("vmin", _) => Function::Min,
        ("vmax", _) => Function::Max,
        ("vshl", 1) if types[2] == U32 => Function::Shl { clamp: opcode.choice(&CLAMP_OR_WRAP)? },
        ("vshr", 1) if types[2] == U32 => Function::Shr { clamp: opcode.choice(&CLAMP_OR_WRAP)? },
        ("vset", _) => Function::Set(opcode.choice(&Relation::ORDERED)?),
        _ => return None,
    };
    let saturating = name != "vset" && opcode.flag("sat");
    let (family, arity) = if lanes == 1 {
        let fields = [Field::decode(result, types[0])?, Field::decode(a, types[1])?, Field::decode(b, types[2])?];
        let merges = !result.part.is_empty();
        let secondaries = [("add", Function::Add), ("min", Function::Min), ("max", Function::Max)];
        let secondary = if merges { None } else { opcode.choice(&secondaries) };
        let video = ScalarVideo { function, fields, saturating, secondary };
        (Family::ScalarVideo(video), 2 + usize::from(merges || secondary.is_some()))
    } else {
        let video = SimdVideo {
            function,
            lanes,
            signed: types.map(Type::is_signed),
            mask: SimdVideo::decode_mask(result.part, lanes)?,
            a: SimdVideo::decode_picks(a.part, lanes, 0)?,
            b: SimdVideo::decode_picks(b.part, lanes, lanes)?,
            saturating,
            accumulates: !saturating && opcode.flag("add"),
        };
        (Family::SimdVideo(video), 3)
    };
    Some(Operation::new(family, types[0], &[types[1], types[2], types[0]][..arity]))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ScalarVideo {
    function: Function,
    /// Of the result, `a` and `b`.
    fields: [Field; 3],
    saturating: bool,
    secondary: Option<Function>,
}

impl ScalarVideo {
    pub(crate) fn eval(&self, a: u64, b: u64, c: u64) -> u64 {
        let [result, a_field, b_field] = self.fields;
        let value = self.narrowed(self.function.apply(a_field.read(a), b_field.read(b)));
        match self.secondary {
            Some(secondary) => {
                let signed = if matches!(self.function, Function::Set(_)) { a_field.signed } else { result.signed };
                secondary.apply(extend(value as u64, 64, signed), extend(c, 32, signed)) as u64
            }
            // `.h1` takes the value's upper half, where the manual has its lower.
            None if (result.shift, result.width) == (16, 16) => result.merge(value >> 16, c),
            None => result.merge(value, c),
        }
    }

    /// What is left of the exact `value` for the secondary operation or the merge.
    fn narrowed(&self, value: i128) -> i128 {
        let result = self.fields[0];
        let word = |value: i128| extend(value as u64, 32, true);
        match self.function {
            Function::Add | Function::Sub if !self.saturating => word(value),
            _ if !self.saturating => value,
            Function::Shl { .. } => word(saturate(extend(value as u64, 34, true), 32, result.signed)),
            Function::Shr { .. } => word(saturate(value, 32, result.signed)),
            _ if result.width < 32 => result.clamp(extend(value as u64, 64, false)),
            _ if result.signed => result.clamp(value),
            Function::Add | Function::Sub => word(value.max(0)),
            _ => value.max(0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SimdVideo {
    function: Function,
    lanes: u8,
    /// Of the result, `a` and `b`.
    signed: [bool; 3],
    mask: u8,
    /// For each lane, which of the fields of both registers it reads.
    a: [u8; 4],
    b: [u8; 4],
    saturating: bool,
    accumulates: bool,
}

impl SimdVideo {
    /// The digits of `h31` or `b7654`, lowest lane first.
    fn digits(part: &str, lanes: u8) -> Option<Vec<u8>> {
        let digits = part.strip_prefix(if lanes == 2 { 'h' } else { 'b' })?;
        digits.chars().rev().map(|digit| Some(digit.to_digit(2 * u32::from(lanes))? as u8)).collect()
    }

    fn decode_mask(part: &str, lanes: u8) -> Option<u8> {
        if part.is_empty() {
            return Some(0xf);
        }
        let digits = Self::digits(part, lanes)?;
        (digits.is_sorted_by(|a, b| a < b) && *digits.last()? < lanes)
            .then(|| digits.iter().map(|lane| 1 << lane).sum())
    }

    fn decode_picks(part: &str, lanes: u8, default_first: u8) -> Option<[u8; 4]> {
        if part.is_empty() {
            return Some([0, 1, 2, 3].map(|lane| default_first + lane));
        }
        let digits = Self::digits(part, lanes).filter(|digits| digits.len() == usize::from(lanes))?;
        Some(std::array::from_fn(|lane| digits.get(lane).copied().unwrap_or(0)))
    }

    pub(crate) fn eval(&self, a: u64, b: u64, c: u64) -> u64 {
        let width = 32 / self.lanes;
        let field = |index: u8, operand: usize| Field { shift: index * width, width, signed: self.signed[operand] };
        let both = b << 32 | a;
        (0..self.lanes).filter(|lane| self.mask >> lane & 1 != 0).fold(c, |result, lane| {
            let (x, y) = (field(self.a[usize::from(lane)], 1), field(self.b[usize::from(lane)], 2));
            let value = self.function.apply(x.read(both), y.read(both));
            match field(lane, 0) {
                _ if self.accumulates => result.wrapping_add(value as u64),
                place if self.saturating => place.merge(place.clamp(value), result),
                place => place.merge(value, result),
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct VideoMad {
    a: Field,
    b: Field,
    negates_product: bool,
    negates_addend: bool,
    plus_one: bool,
    shift: u8,
    saturating: bool,
}

impl VideoMad {
    fn decode(opcode: &mut Opcode, types: [Type; 3], [a, b, c]: [Selector; 3]) -> Option<Operation> {
        let mad = VideoMad {
            a: Field::decode(a, types[1])?,
            b: Field::decode(b, types[2])?,
            negates_product: a.negated != b.negated,
            negates_addend: c.negated,
            plus_one: !(a.negated || b.negated || c.negated) && opcode.flag("po"),
            shift: opcode.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0),
            saturating: opcode.flag("sat"),
        };
        (!(mad.negates_product && mad.negates_addend))
            .then(|| Operation::new(Family::VideoMad(mad), types[0], &[types[1], types[2], types[0]]))
    }

    pub(crate) fn eval(&self, a: u64, b: u64, c: u64) -> u64 {
        let signed = self.a.signed || self.b.signed || self.negates_product || self.negates_addend;
        // Every operand is taken as a signed word, whatever its type.
        let [a, b, c] = [self.a.read(a) as u64, self.b.read(b) as u64, c].map(|raw| extend(raw, 32, true));
        let product = if self.negates_product { -a * b } else { a * b };
        let sum = product + if self.negates_addend { -c } else { c } + i128::from(self.plus_one);
        let scaled = extend(sum as u64, 64, signed || self.shift == 0) >> self.shift;
        (if self.saturating { saturate(scaled, 32, signed) } else { scaled }) as u64
    }
}
