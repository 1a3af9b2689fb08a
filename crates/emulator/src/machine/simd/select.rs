//! Picks the routine for each instruction that has one.

use std::cmp::Ordering;

use warpdiff_isa::{Operation, Primitive, Relation, Rounding, Type};

use super::arithmetic::{self, Function};
use super::float::{self, Conversion, Float, Outcomes};
use super::{Routine, copies, lanewise, matrix, memory, warp};
use crate::program::ir::{AsyncCopy, Collective, Instruction, Op, Register, Source, Special, Strength};
use crate::value::low_bits;

/// Whether the source is an immediate, which is then cut to size, or a bare register of just that size.
fn fits(source: &mut Source, bits: u32) -> bool {
    if source.register.is_none() {
        source.constant &= low_bits(bits);
    }
    !source.inverted && source.register.is_none_or(|register| register.bits == bits && source.constant == 0)
}

fn is_bare(source: &Source, at_least: u32) -> bool {
    !source.inverted && source.register.is_none_or(|register| register.bits >= at_least && source.constant == 0)
}

/// It may rewrite the sources, to share a routine with another instruction.
pub(super) fn routine(instruction: &Instruction, sources: &mut Vec<Source>) -> Option<Routine> {
    let results = &instruction.results[..];
    let compute = |function| Some(arithmetic::routine(function));
    match (&instruction.op, results) {
        (Op::Special(Special::Clock(_) | Special::LaneMask(_)), _) => None,
        (Op::Special(_) | Op::FrameAddress, [result]) if result.bits >= 32 => Some(warp::routine(&instruction.op)),
        (Op::Load(access), _) if access.strength == Strength::Weak => {
            let holds = |register: &Register| {
                register.bits >= 8 * access.size as u32 && (access.size >= 4 || register.bits <= 32)
            };
            let is_plain = results.iter().all(|register| holds(register) && (access.size != 4 || register.bits == 32));
            (is_plain && !sources[0].inverted).then(|| memory::routine(access, &sources[0], true))
        }
        (Op::Store(access), _) if access.strength == Strength::Weak && !access.printf_argument => {
            let is_plain = instruction.sources[1..].iter().all(|source| is_bare(source, 8 * access.size as u32));
            (is_plain && !sources[0].inverted).then(|| memory::routine(access, &sources[0], false))
        }
        (Op::Collective { kind: Collective::Shuffle(_), masked: true }, [result, rest @ ..]) => {
            let is_plain = result.bits == 32
                && rest.iter().all(|it| it.bits == 1)
                && instruction.sources.iter().all(|it| fits(&mut it.clone(), 32));
            is_plain.then(|| warp::routine(&instruction.op))
        }
        (
            Op::Collective {
                kind: Collective::Sync | Collective::All | Collective::Any | Collective::Ballot,
                masked: true,
            },
            [] | [Register { bits: 1 | 32, .. }],
        ) => instruction.sources.last().is_some_and(|named| is_bare(named, 32)).then(|| warp::routine(&instruction.op)),
        (Op::Collective { kind: Collective::Matrix(kind), .. }, _) => {
            let is_plain =
                instruction.sources.iter().all(|source| !source.inverted) && results.iter().all(|it| it.bits == 32);
            matrix::routine(kind, &instruction.sources).filter(|_| is_plain)
        }
        (Op::Copy(AsyncCopy::Start { .. }), _) if sources.iter().all(|it| !it.inverted) && is_bare(&sources[2], 1) => {
            Some(copies::routine())
        }
        (Op::Move(ty), [result]) if result.bits == ty.bits() && fits(&mut sources[0], ty.bits()) => {
            compute(if ty.bits() == 64 { Function::Move64 } else { Function::Move })
        }
        (Op::Pack(32), [Register { bits: 64, .. }]) if sources.iter_mut().all(|it| fits(it, 32)) => {
            compute(Function::Pack64)
        }
        (Op::Pack(16), [Register { bits: 32, .. }])
            if sources.len() == 2 && sources.iter_mut().all(|it| fits(it, 16)) =>
        {
            compute(Function::Pack32)
        }
        (Op::Unpack(width @ (16 | 32)), [low, high])
            if low.bits == *width && high.bits == *width && fits(&mut sources[0], 2 * width) =>
        {
            sources.push(Source::immediate(high.slot.into()));
            compute(if *width == 32 { Function::Unpack64 } else { Function::Unpack32 })
        }
        (Op::Compute(operation, _), _) => vector_form(instruction, operation, sources).or(Some(lanewise::compute)),
        _ => None,
    }
}

fn vector_form(instruction: &Instruction, operation: &Operation, sources: &mut Vec<Source>) -> Option<Routine> {
    let &[result] = &instruction.results[..] else { return None };
    if instruction.sources.len() > 3 || operation.reads_carry() {
        return None;
    }
    let (primitive, flush) = operation.primitive()?;
    let (from, to) = (operation.sources()[0], operation.results()[0]);
    let has_floats = from.is_float() || to.is_float();
    if result.bits != to.bits() {
        return None;
    }
    if let (Primitive::Convert(_), false) = (primitive, has_floats) {
        return resize(from, to, sources).map(arithmetic::routine);
    }
    if !sources.iter_mut().zip(operation.sources()).all(|(source, ty)| fits(source, ty.bits())) {
        return None;
    }
    match primitive {
        Primitive::Select => {
            Some(arithmetic::routine(if to.bits() == 64 { Function::Select64 } else { Function::Select }))
        }
        _ if has_floats => float(primitive, flush, from, to, sources),
        _ => integer(primitive, from, to, sources).map(arithmetic::routine),
    }
}

/// `cvt` between integers, whose registers may be wider than their types.
fn resize(from: Type, to: Type, sources: &mut Vec<Source>) -> Option<Function> {
    if !is_bare(&sources[0], from.bits()) || from.bits() == 64 && to.bits() == 64 {
        return None;
    }
    let (spare, signed) = (32 - from.bits().min(32), from.is_signed());
    sources.extend([spare.into(), low_bits(to.bits())].map(Source::immediate));
    Some(if to.bits() == 64 { Function::Widen { signed } } else { Function::Resize { signed } })
}

fn integer(primitive: Primitive, ty: Type, to: Type, sources: &mut Vec<Source>) -> Option<Function> {
    use Primitive::*;
    let (bits, signed) = (ty.bits(), ty.is_signed());
    match primitive {
        Not => sources.push(Source::immediate(low_bits(bits))),
        Negate => sources.insert(0, Source::immediate(0)),
        Compare(relation) => return Some(comparison(relation, ty, sources)),
        _ => {}
    }
    Some(match (primitive, bits) {
        (Add, 64) => Function::Add64,
        (Subtract | Negate, 64) => Function::Subtract64,
        (Multiply, 64) => Function::MultiplyAdd64,
        (And, 64) => Function::And64,
        (Or, 64) => Function::Or64,
        (Xor | Not, 64) => Function::Xor64,
        (ShiftLeft, 64) => Function::ShiftLeft64,
        (ShiftRight, 64) => Function::ShiftRight64 { signed },
        (And, _) => Function::And,
        (Or, _) => Function::Or,
        (Xor | Not, _) => Function::Xor,
        (Add, 32) => Function::Add,
        (Subtract | Negate, 32) => Function::Subtract,
        (Multiply, 32) if to.bits() == 64 => Function::MultiplyWide { signed },
        (Multiply, 32) => Function::MultiplyAdd,
        (MultiplyHigh, 32) => Function::MultiplyHigh { signed },
        (Divide | Remainder, 32) => Function::Divide { signed, remainder: primitive == Remainder },
        (Least, 32) => Function::Least { signed },
        (Greatest, 32) => Function::Greatest { signed },
        (Magnitude, 32) => Function::Magnitude,
        (ShiftLeft, 32) => Function::ShiftLeft,
        (ShiftRight, 32) => Function::ShiftRight { signed },
        (Funnel { left }, 32) => Function::Funnel { left },
        (CountOnes, 32) => Function::CountOnes,
        (Field, 32) => Function::Field { signed },
        _ => return None,
    })
}

/// Each relation is `==` or `<`, perhaps swapped and perhaps inverted.
fn comparison(relation: Relation, ty: Type, sources: &mut Vec<Source>) -> Function {
    let [less, equal, greater] =
        [Ordering::Less, Ordering::Equal, Ordering::Greater].map(|it| relation.holds(Some(it)));
    let is_equality = less == greater;
    if !is_equality && less == equal {
        sources.reverse();
    }
    sources.push(Source::immediate((equal != is_equality).into()));
    match (is_equality, ty.bits(), ty.is_signed()) {
        (true, 64, _) => Function::Equal64,
        (true, ..) => Function::Equal,
        (false, 64, signed) => Function::Less64 { signed },
        (false, 16, true) => Function::LessSigned16,
        (false, _, signed) => Function::Less { signed },
    }
}

fn float(primitive: Primitive, flush: bool, from: Type, to: Type, sources: &mut Vec<Source>) -> Option<Routine> {
    use Rounding::{Down, NearestEven, TowardZero};
    use Type::{Bf16, Bf16x2, F16, F16x2, F32, F64, S32, U32};
    let convert = |conversion| Some(float::conversion(conversion));
    let operation = match primitive {
        Primitive::Convert(rounding) => match (to, from, rounding) {
            (F32, S32 | U32, Some(NearestEven)) => {
                return convert(Conversion::SingleFromInteger { signed: from == S32 });
            }
            (F64, F32, None) if !flush => return convert(Conversion::ToDouble),
            (F32, F64, Some(NearestEven)) if !flush => return convert(Conversion::ToSingle),
            (F64, S32, Some(NearestEven)) => return convert(Conversion::DoubleFromInteger),
            (F32, F16, None) => return convert(Conversion::SingleFromHalf),
            (F32, Bf16, None) if !flush => return convert(Conversion::SingleFromBf16),
            (F16 | F16x2 | Bf16 | Bf16x2, F32, Some(NearestEven)) if !flush => {
                // A pair has its first source in its upper half.
                sources.reverse();
                return convert(if to.element() == F16 { Conversion::ToHalves } else { Conversion::ToBf16s });
            }
            (S32, F32, Some(NearestEven | TowardZero)) => Float::ToInteger { nearest: rounding == Some(NearestEven) },
            (_, _, Some(NearestEven)) if to == from => Float::Round,
            (_, _, Some(TowardZero)) if to == from => Float::Truncate,
            (_, _, Some(Down)) if to == from => Float::Floor,
            _ => return None,
        },
        Primitive::Compare(relation) => {
            sources.push(Source::immediate(Outcomes::of(relation).0.into()));
            Float::Compare
        }
        Primitive::Reciprocal if from == F32 => {
            sources.insert(0, Source::immediate(1f32.to_bits().into()));
            Float::Divide
        }
        Primitive::Approximate if from == F32 => return Some(lanewise::approximate),
        Primitive::Saturate => Float::Saturate,
        Primitive::Add => Float::Add,
        Primitive::Subtract => Float::Subtract,
        Primitive::Multiply if sources.len() == 2 => Float::Multiply,
        Primitive::Multiply => Float::MultiplyAdd,
        Primitive::MultiplyAddDown => Float::MultiplyAddDown,
        Primitive::Divide => Float::Divide,
        Primitive::SquareRoot => Float::SquareRoot,
        Primitive::Negate => Float::Negate,
        Primitive::Magnitude => Float::Magnitude,
        Primitive::Least => Float::Least,
        Primitive::Greatest => Float::Greatest,
        _ => return None,
    };
    match from {
        F32 => Some(float::single(operation, flush)),
        F64 if !flush => float::double(operation),
        _ => None,
    }
}
