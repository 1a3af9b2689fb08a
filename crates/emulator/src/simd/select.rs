//! Picks the instructions that have a fast form.

use std::collections::HashMap;

use warpdiff_isa::{Operation, Type};

use super::arithmetic::{Function, Relation};
use super::float::Float;
use crate::lines::Lines;
use crate::machine::registers::{ROW, Row};
use crate::machine::tally;
use crate::program::ir::{Collective, Instruction, Op, Register, Shuffle, Source, Special, Strength};
use crate::value::low_bits;

/// Bounds their memory. The instructions after that are slow.
const MAX_CONSTANTS: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(super) enum Form {
    Slow,
    Branch,
    Special,
    Load,
    Store,
    Shuffle(Shuffle),
    /// A vote, or a warp's sync.
    Vote,
    Compute(Function),
    /// Any other arithmetic.
    Lanewise,
}

pub(super) struct Fast {
    pub form: Form,
    /// The slot, and whether it is inverted.
    pub guard: Option<(u32, bool)>,
    /// A slot, or a branch's target.
    pub result: u32,
    /// Each a slot, or an index among the constants.
    pub sources: [u32; 3],
    pub immediate: [bool; 3],
    /// For the tally.
    pub weight: u64,
    /// Where its slots lie in `FastCode::slots`: those read start at the first, those written at the second.
    touches: [u32; 3],
}

pub(crate) struct FastCode {
    pub(super) instructions: Vec<Fast>,
    /// Each immediate as two rows, its low and high words. Zero comes first.
    pub(super) constants: Vec<Row>,
    slots: Vec<u32>,
}

impl FastCode {
    pub fn new(code: &[Instruction], lines: &Lines) -> Self {
        let (mut slots, mut constants, mut pooled) = (Vec::new(), vec![Row::default(); 2], HashMap::from([(0, 0)]));
        let instructions = code.iter().map(|instruction| {
            let mut sources = instruction.sources.iter().copied().take(3).collect::<Vec<_>>();
            let otherwise = if matches!(instruction.op, Op::Compute(..)) { Form::Lanewise } else { Form::Slow };
            let mut form = form(instruction, &mut sources).unwrap_or(otherwise);
            let guard = instruction.guard.and_then(|guard| Some((guard.register?.slot, guard.inverted)));
            if guard.is_some() != instruction.guard.is_some() || pooled.len() > MAX_CONSTANTS {
                form = Form::Slow;
            }
            let mut touches = [slots.len() as u32; 3];
            if !matches!(form, Form::Slow) {
                slots.extend(instruction.reads().flat_map(Register::slots));
                touches[1] = slots.len() as u32;
                slots.extend(instruction.results.iter().flat_map(|register| register.slots()));
                touches[2] = slots.len() as u32;
            }
            sources.resize(3, Source::immediate(0));
            Fast {
                form,
                guard,
                result: if let Op::Branch(target) = instruction.op {
                    target
                } else {
                    instruction.results.first().map_or(0, |it| it.slot)
                },
                sources: std::array::from_fn(|at| match (sources[at], form) {
                    (Source { register: Some(register), .. }, _) => register.slot,
                    (Source { constant, .. }, Form::Compute(_) | Form::Shuffle(_)) => {
                        *pooled.entry(constant).or_insert_with(|| {
                            constants.extend([constant, constant >> 32].map(|word| Row([word as u32; ROW])));
                            constants.len() as u32 - 2
                        })
                    }
                    _ => 0,
                }),
                immediate: std::array::from_fn(|at| sources[at].register.is_none()),
                weight: tally::weight(instruction, lines),
                touches,
            }
        });
        Self { instructions: instructions.collect(), constants, slots }
    }

    pub fn weight(&self, pc: u32) -> u64 {
        self.instructions[pc as usize].weight
    }

    #[inline(always)]
    pub(super) fn reads(&self, fast: &Fast) -> &[u32] {
        &self.slots[fast.touches[0] as usize..fast.touches[1] as usize]
    }

    #[inline(always)]
    pub(super) fn writes(&self, fast: &Fast) -> &[u32] {
        &self.slots[fast.touches[1] as usize..fast.touches[2] as usize]
    }
}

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

/// It may rewrite the sources, to share a form with another instruction.
fn form(instruction: &Instruction, sources: &mut Vec<Source>) -> Option<Form> {
    let results = &instruction.results[..];
    let compute = |function| Some(Form::Compute(function));
    match (&instruction.op, results) {
        (Op::Branch(_), _) => Some(Form::Branch),
        (Op::Special(Special::Clock(_) | Special::LaneMask(_)), _) => None,
        (Op::Special(_) | Op::FrameAddress, [result]) if result.bits >= 32 => Some(Form::Special),
        (Op::Load(access), _) if access.strength == Strength::Weak => {
            let holds = |register: &Register| {
                register.bits >= 8 * access.size as u32 && (access.size >= 4 || register.bits <= 32)
            };
            let is_plain = results.iter().all(|register| holds(register) && (access.size != 4 || register.bits == 32));
            (is_plain && !sources[0].inverted).then_some(Form::Load)
        }
        (Op::Store(access), _) if access.strength == Strength::Weak => {
            let is_plain = instruction.sources[1..].iter().all(|source| is_bare(source, 8 * access.size as u32));
            (is_plain && !sources[0].inverted).then_some(Form::Store)
        }
        (Op::Collective { kind: Collective::Shuffle(mode), masked: true }, [result, rest @ ..]) => {
            let is_plain = result.bits == 32
                && rest.iter().all(|it| it.bits == 1)
                && instruction.sources.iter().all(|it| fits(&mut it.clone(), 32));
            is_plain.then_some(Form::Shuffle(*mode))
        }
        (
            Op::Collective {
                kind: Collective::Sync | Collective::All | Collective::Any | Collective::Ballot,
                masked: true,
            },
            [] | [Register { bits: 1 | 32, .. }],
        ) => instruction.sources.last().is_some_and(|named| is_bare(named, 32)).then_some(Form::Vote),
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
        (Op::Compute(operation, _), [result]) if instruction.sources.len() <= 3 && !operation.reads_carry() => {
            let parts: Vec<_> = instruction.opcode.split('.').collect();
            if let Some(function) = resize(&parts, operation, *result, sources) {
                return compute(function);
            }
            let fit = sources.iter_mut().zip(operation.sources()).all(|(source, ty)| fits(source, ty.bits()));
            let ty = operation.sources()[0];
            compute(if ty.is_float() || operation.results()[0].is_float() {
                float(&parts, sources)
            } else {
                integer(&parts, ty, sources)
            }?)
            .filter(|_| fit && result.bits == operation.results()[0].bits())
        }
        _ => None,
    }
}

/// `cvt` between integers, whose registers may be wider than their types.
fn resize(parts: &[&str], operation: &Operation, result: Register, sources: &mut Vec<Source>) -> Option<Function> {
    let (["cvt", _, _], &[from], &[to]) = (parts, operation.sources(), operation.results()) else { return None };
    let is_plain = !from.is_float() && !to.is_float() && result.bits == to.bits() && is_bare(&sources[0], from.bits());
    if !is_plain || from.bits() == 64 && to.bits() == 64 {
        return None;
    }
    let spare = 32 - from.bits().min(32);
    sources.extend([spare.into(), low_bits(to.bits())].map(Source::immediate));
    Some(if to.bits() == 64 {
        Function::Widen { signed: from.is_signed() }
    } else {
        Function::Resize { signed: from.is_signed() }
    })
}

fn integer(parts: &[&str], ty: Type, sources: &mut Vec<Source>) -> Option<Function> {
    use Function::*;
    let (bits, signed) = (ty.bits(), ty.is_signed());
    let (_, name) = parts.split_last().filter(|_| ty.lanes() == 1)?;
    match name {
        ["not"] => sources.push(Source::immediate(low_bits(bits))),
        ["neg"] => sources.insert(0, Source::immediate(0)),
        _ => {}
    }
    Some(match (name, bits) {
        (["cvta", ..] | ["add"], 64) => Add64,
        (["sub" | "neg"], 64) => Subtract64,
        (["mul" | "mad", "lo"], 64) => MultiplyAdd64,
        (["and"], 64) => And64,
        (["or"], 64) => Or64,
        (["xor" | "not"], 64) => Xor64,
        (["shl"], 64) => ShiftLeft64,
        (["shr"], 64) => ShiftRight64 { signed },
        (["selp"], 64) => Select64,
        (["setp", relation], 64) => Compare64 { relation: Relation::named(relation)?, signed },
        (["and"], _) => And,
        (["or"], _) => Or,
        (["xor" | "not"], _) => Xor,
        (["selp"], _) => Select,
        (["setp", relation], _) => {
            Compare { relation: Relation::named(relation)?, flip: if signed { 1 << (bits - 1) } else { 0 } }
        }
        (["add"], 32) => Add,
        (["sub" | "neg"], 32) => Subtract,
        (["mul" | "mad", "lo"], 32) => MultiplyAdd,
        (["mul", "hi"], 32) => MultiplyHigh { signed },
        ([name @ ("mul" | "mad"), "wide"], 32) => MultiplyWide { signed, adds: *name == "mad" },
        (["div"], 32) => Divide { signed, remainder: false },
        (["rem"], 32) => Divide { signed, remainder: true },
        (["min"], 32) => Least { signed },
        (["max"], 32) => Greatest { signed },
        (["abs"], 32) => Magnitude,
        (["shl"], 32) => ShiftLeft,
        (["shr"], 32) => ShiftRight { signed },
        (["shf", side, "wrap"], 32) => Funnel { left: *side == "l" },
        (["popc"], 32) => CountOnes,
        _ => return None,
    })
}

fn float(parts: &[&str], sources: &mut Vec<Source>) -> Option<Function> {
    use Float::*;
    let flush = parts.contains(&"ftz");
    let parts: Vec<_> = parts.iter().copied().filter(|part| *part != "ftz").collect();
    let (&ty, name) = parts.split_last()?;
    let operation = match name {
        ["selp"] => return Some(if ty == "f64" { Function::Select64 } else { Function::Select }),
        ["cvt", "rn", "f32"] if ty == "s32" || ty == "u32" => {
            return Some(Function::FromInteger { signed: ty == "s32" });
        }
        ["cvt", "f64"] if ty == "f32" && !flush => return Some(Function::ToDouble),
        ["cvt", "rn", "f32"] if ty == "f64" && !flush => return Some(Function::ToSingle),
        ["cvt", "rn", "f64"] if ty == "s32" => return Some(Function::DoubleFromInteger),
        ["cvt", "rzi", "s32"] if ty == "f32" => ToInteger { nearest: false },
        ["cvt", "rni", "s32"] if ty == "f32" => ToInteger { nearest: true },
        ["cvt", "rni", to] if *to == ty => Round,
        ["cvt", "rzi", to] if *to == ty => Truncate,
        ["cvt", "rmi", to] if *to == ty => Floor,
        ["cvt", "sat", "f32"] if ty == "f32" => Saturate,
        ["setp", relation] => Compare(Relation::named(relation)?),
        ["add"] | ["add", "rn"] => Add,
        ["sub"] | ["sub", "rn"] => Subtract,
        ["mul"] | ["mul", "rn"] => Multiply,
        ["fma", "rn"] => MultiplyAdd,
        ["fma", "rm"] => MultiplyAddDown,
        ["div", "rn"] => Divide,
        ["rcp", "rn"] => {
            sources.insert(0, Source::immediate(if ty == "f64" { 1f64.to_bits() } else { 1f32.to_bits().into() }));
            return matches!(ty, "f32").then_some(Function::Single { operation: Divide, flush });
        }
        ["sqrt", "rn"] => SquareRoot,
        ["neg"] => Negate,
        ["abs"] => Magnitude,
        ["min"] if sources.len() == 2 => Least,
        ["max"] if sources.len() == 2 => Greatest,
        _ => return None,
    };
    match ty {
        "f32" => Some(Function::Single { operation, flush }),
        "f64" if !flush => Some(Function::Double(operation)),
        _ => None,
    }
}
