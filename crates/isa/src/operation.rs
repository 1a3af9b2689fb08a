//! One decoded instruction: its operand types, and the family that evaluates it.

use crate::bits::Bits;
use crate::compare::{Compare, Select};
use crate::convert::{Convert, Pack};
use crate::float::{Approximate, Arithmetic, Extremum, Sign};
use crate::integer::{Carrying, Integer};
use crate::opcode::Opcode;
use crate::video::{ScalarVideo, SimdVideo, VideoMad};
use crate::{Selector, Type};

/// A register-to-register instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub(crate) family: Family,
    sources: [Type; 4],
    source_count: usize,
    results: [Type; 2],
    result_count: usize,
}

/// What an [`Operation`] gave: zero-extended raw bits, and the carry flag after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evaluated {
    pub results: [u64; 2],
    pub carry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Integer(Integer),
    Carrying(Carrying),
    Bits(Bits),
    Compare(Compare),
    Select(Select),
    Arithmetic(Arithmetic),
    Extremum(Extremum),
    Sign(Sign),
    Approximate(Approximate),
    Convert(Convert),
    Pack(Pack),
    ScalarVideo(ScalarVideo),
    SimdVideo(SimdVideo),
    VideoMad(VideoMad),
}

impl Operation {
    /// Decodes a whole dotted opcode, such as `add.rn.ftz.f32`, written with `sources` source operands.
    /// Gives `None` unless every part of it is understood.
    pub fn decode(opcode: &str, sources: usize) -> Option<Operation> {
        Self::decode_selected(opcode, Selector::NONE, [Selector::NONE; 4].get(..sources)?)
    }

    /// As [`Operation::decode`], with what is written around each operand. Only video instructions take selectors.
    pub fn decode_selected(opcode: &str, result: Selector, sources: &[Selector]) -> Option<Operation> {
        let mut opcode = Opcode::split(opcode);
        let operation = if opcode.name.starts_with('v') {
            crate::video::decode(&mut opcode, result, sources)?
        } else if result == Selector::NONE && sources.iter().all(|source| *source == Selector::NONE) {
            decode_plain(&mut opcode, sources.len())?
        } else {
            return None;
        };
        (opcode.is_understood() && operation.source_count == sources.len()).then_some(operation)
    }

    pub(crate) fn new(family: Family, result: Type, sources: &[Type]) -> Operation {
        Operation {
            family,
            sources: std::array::from_fn(|at| sources.get(at).copied().unwrap_or(Type::B32)),
            source_count: sources.len().min(4),
            results: [result; 2],
            result_count: 1,
        }
    }

    pub(crate) fn with_second_result(self) -> Operation {
        Operation { result_count: 2, ..self }
    }

    #[inline]
    pub fn sources(&self) -> &[Type] {
        &self.sources[..self.source_count]
    }

    /// Two for `setp`, whose second result (`p|q`) may be left unwritten.
    #[inline]
    pub fn results(&self) -> &[Type] {
        &self.results[..self.result_count]
    }

    pub fn reads_carry(&self) -> bool {
        matches!(self.family, Family::Carrying(carrying) if carrying.reads)
    }

    pub fn writes_carry(&self) -> bool {
        matches!(self.family, Family::Carrying(carrying) if carrying.writes)
    }

    /// Whether the PTX manual only bounds the result, so that cards may differ in it.
    pub fn is_approximate(&self) -> bool {
        matches!(self.family, Family::Approximate(_))
    }

    /// Bits of a source above its type's width are ignored. The carry passes through unless the operation writes it.
    #[inline]
    pub fn eval(&self, sources: [u64; 4], mut carry: bool) -> Evaluated {
        let [a, b, c, d] = std::array::from_fn(|at| sources[at] & self.sources[at].mask());
        let mut second = 0;
        let first = match &self.family {
            Family::Integer(integer) => integer.eval(a, b, c),
            Family::Carrying(carrying) => carrying.eval(a, b, c, &mut carry),
            Family::Bits(bits) => bits.eval(a, b, c, d),
            Family::Compare(compare) => compare.eval(a, b, c != 0, &mut second),
            Family::Select(select) => select.eval(a, b, c),
            Family::Arithmetic(arithmetic) => arithmetic.eval(a, b, c),
            Family::Extremum(extremum) => extremum.eval(a, b, c),
            Family::Sign(sign) => sign.eval(a, b),
            Family::Approximate(approximate) => approximate.eval(a, b),
            Family::Convert(convert) => convert.eval(a, b),
            Family::Pack(pack) => pack.eval(a, b, c),
            Family::ScalarVideo(video) => video.eval(a, b, c),
            Family::SimdVideo(video) => video.eval(a, b, c),
            Family::VideoMad(video) => video.eval(a, b, c),
        };
        Evaluated { results: [first & self.results[0].mask(), second], carry }
    }
}

fn decode_plain(opcode: &mut Opcode, sources: usize) -> Option<Operation> {
    let float = opcode.types.first()?.is_float();
    let name = opcode.name;
    match name {
        "cvt" if opcode.flag("pack") => Pack::decode(opcode),
        "cvt" => Convert::decode(opcode),
        "set" | "setp" => Compare::decode(opcode),
        "selp" | "slct" | "testp" => Select::decode(opcode),
        "min" | "max" if float => Extremum::decode(opcode, sources),
        "abs" | "neg" | "copysign" if float => Sign::decode(opcode),
        _ if float && opcode.flag("approx") => Approximate::decode(opcode, false),
        "div" if float && opcode.flag("full") => Approximate::decode(opcode, true),
        _ if float => Arithmetic::decode(opcode),
        "addc" | "subc" | "madc" => Carrying::decode(opcode, false),
        "add" | "sub" | "mad" if opcode.flag("cc") => Carrying::decode(opcode, true),
        "add" | "sub" | "mul" | "mad" | "mul24" | "mad24" | "sad" | "div" | "rem" | "abs" | "neg" | "min" | "max"
        | "dp4a" | "dp2a" => Integer::decode(opcode),
        _ => Bits::decode(opcode),
    }
}
