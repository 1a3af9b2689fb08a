//! A program as the fast path sees it.

use std::collections::HashMap;

use super::{Routine, select};
use crate::machine::barrier::BARRIERS;
use crate::program::Program;
use crate::program::ir::{BarrierKind, Instruction, Op, Register, Source};
use crate::row::{ROW, Row};

/// Bounds their memory. The instructions after that are slow.
const MAX_CONSTANTS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Form {
    Slow,
    Plain(Routine),
    Guarded(Routine),
    Branch(u32),
    /// `__syncthreads()`
    Barrier(u8),
}

pub(super) struct Fast {
    pub form: Form,
    pub pc: u32,
    /// The slot, and whether it is inverted.
    pub guard: Option<(u32, bool)>,
    /// A slot.
    pub result: u32,
    /// Each a slot, or an index among the constants.
    pub sources: [u32; 3],
    pub immediate: [bool; 3],
    /// It reads or writes a register that may not have been written yet.
    pub touches_blank: bool,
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
    pub fn new(program: &Program) -> Self {
        let mut fast = Self { instructions: Vec::new(), constants: vec![Row::default(); 2], slots: Vec::new() };
        let mut pooled = HashMap::from([(0, 0)]);
        let mut functions = (0..program.functions.len()).filter_map(|index| program.callee(index)).peekable();
        let mut blank_slots = 0;
        for (pc, instruction) in (0..).zip(&program.code) {
            if let Some(function) = functions.next_if(|function| function.entry == pc) {
                blank_slots = function.blank_slots as u32;
            }
            fast.push(instruction, blank_slots, &mut pooled);
        }
        fast
    }

    fn push(&mut self, instruction: &Instruction, blank_slots: u32, pooled: &mut HashMap<u64, u32>) {
        let mut sources: Vec<_> = instruction.sources.iter().copied().take(3).collect();
        let guard = instruction.guard.and_then(|guard| Some((guard.register?.slot, guard.inverted)));
        let form = match (&instruction.op, select::routine(instruction, &mut sources)) {
            _ if guard.is_some() != instruction.guard.is_some() || pooled.len() > MAX_CONSTANTS => Form::Slow,
            (&Op::Branch(target), _) => Form::Branch(target),
            (Op::Barrier { kind: BarrierKind::Sync, .. }, _)
                if let [id @ Source { register: None, constant: ..BARRIERS, .. }, threads, ..] = sources[..]
                    && threads == Source::immediate(0) =>
            {
                Form::Barrier(id.constant as u8)
            }
            (_, Some(routine)) if guard.is_some() => Form::Guarded(routine),
            (_, Some(routine)) => Form::Plain(routine),
            (_, None) => Form::Slow,
        };
        let mut touches = [self.slots.len() as u32; 3];
        if let Form::Slow = form {
            sources.clear();
        } else {
            self.slots.extend(instruction.reads().flat_map(Register::slots));
            touches[1] = self.slots.len() as u32;
            self.slots.extend(instruction.results.iter().flat_map(|register| register.slots()));
            touches[2] = self.slots.len() as u32;
        }
        sources.resize(3, Source::immediate(0));
        let mut place = |Source { register, constant, .. }: Source| match register {
            Some(register) => register.slot,
            None => *pooled.entry(constant).or_insert_with(|| {
                self.constants.extend([constant, constant >> 32].map(|word| Row([word as u32; ROW])));
                self.constants.len() as u32 - 2
            }),
        };
        self.instructions.push(Fast {
            form,
            pc: self.instructions.len() as u32,
            guard,
            result: instruction.results.first().map_or(0, |register| register.slot),
            sources: std::array::from_fn(|at| place(sources[at])),
            immediate: std::array::from_fn(|at| sources[at].register.is_none()),
            touches_blank: self.slots[touches[0] as usize..].iter().any(|&slot| slot < blank_slots),
            touches,
        });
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
