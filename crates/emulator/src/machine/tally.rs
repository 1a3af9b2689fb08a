//! Counts thread instructions. It costs so little that it is always on.

use std::collections::BTreeMap;

use super::Machine;
use crate::Counts;
use crate::lines::{Line, Lines};
use crate::program::ir::Instruction;

pub(crate) struct Tally {
    /// For each instruction, the threads that ran it with no caller's line, then those with one.
    by_instruction: Vec<[u64; 2]>,
    /// What headers' functions ran, by the line that called them.
    by_caller: Vec<u64>,
    pub injectable: u64,
}

/// What one thread's run of an instruction adds: to `injectable` in the upper half, and to its caller's line in the lower.
pub(crate) fn weight(instruction: &Instruction, lines: &Lines) -> u64 {
    let (injectable, is_foreign) = (!instruction.destinations().is_empty(), !lines.is_users(instruction.line));
    if instruction.opcode.is_empty() { 0 } else { u64::from(injectable) << 32 | u64::from(is_foreign) }
}

impl Tally {
    pub fn new(instructions: usize) -> Self {
        Self { by_instruction: vec![[0; 2]; instructions], by_caller: Vec::new(), injectable: 0 }
    }

    #[inline(always)]
    pub fn count(&mut self, pc: u32, caller: Line, threads: u32) {
        self.by_instruction[pc as usize][usize::from(caller != Line::default())] += u64::from(threads);
    }

    /// `sum` adds up the [`weight`] of each thread instruction counted in one frame.
    #[inline(always)]
    pub fn add_weights(&mut self, caller: Line, sum: u64) {
        self.injectable += sum >> 32;
        if caller != Line::default() {
            let at = caller.0 as usize;
            self.by_caller.resize(self.by_caller.len().max(at + 1), 0);
            self.by_caller[at] += u64::from(sum as u32);
        }
    }
}

impl Machine<'_> {
    pub(super) fn counts(&self) -> Counts {
        let lines = &self.module.lines;
        let (mut by_group, mut by_line) = (BTreeMap::new(), BTreeMap::new());
        let mut add_to_line = |line: Line, threads: u64| {
            if let Some(location) = (threads > 0).then(|| lines.location(line)).flatten() {
                *by_line.entry(location).or_default() += threads;
            }
        };
        for (instruction, &[uncalled, called]) in self.program.code.iter().zip(&self.tally.by_instruction) {
            if uncalled + called > 0 && !instruction.opcode.is_empty() {
                *by_group.entry(instruction.group()).or_default() += uncalled + called;
                add_to_line(instruction.line, uncalled + if lines.is_users(instruction.line) { called } else { 0 });
            }
        }
        (0..).zip(&self.tally.by_caller).for_each(|(line, &threads)| add_to_line(Line(line), threads));
        let injectable = self.tally.injectable;
        Counts { by_group: by_group.into_iter().collect(), by_line: by_line.into_iter().collect(), injectable }
    }
}
