//! Counts thread instructions. It costs so little that it is always on.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Machine;
use crate::Counts;
use crate::lines::{Line, Lines};
use crate::position::Launched;
use crate::program::ir::Instruction;

pub(crate) struct Tally {
    /// For each instruction, how many more threads ran it than the one before: with no caller's line, then with one.
    steps: Vec<[i64; 2]>,
    /// What headers' functions ran, by the line that called them.
    by_caller: Vec<u64>,
    /// It is right only while there is an injection to make.
    pub injectable: u64,
}

/// Of the instructions before some place, how many can be injected into, and how many come from no line of the user's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Before {
    injectable: u32,
    foreign: u32,
}

impl Before {
    /// For each instruction, and for the end.
    pub fn each(code: &[Instruction], lines: &Lines) -> Vec<Self> {
        let after = code.iter().scan(Self::default(), |before, instruction| {
            if !instruction.opcode.is_empty() {
                before.injectable += u32::from(!instruction.destinations().is_empty());
                before.foreign += u32::from(!lines.is_users(instruction.line));
            }
            Some(*before)
        });
        std::iter::once(Self::default()).chain(after).collect()
    }
}

impl Tally {
    pub fn new(instructions: usize) -> Self {
        Self { steps: vec![[0; 2]; instructions + 1], by_caller: Vec::new(), injectable: 0 }
    }

    /// So many threads have run these instructions of the kernel itself.
    pub fn count(&mut self, ran: Range<u32>, threads: u32) {
        self.step(&ran, threads, false);
    }

    #[inline(always)]
    fn step(&mut self, ran: &Range<u32>, threads: u32, is_called: bool) {
        self.steps[ran.start as usize][usize::from(is_called)] += i64::from(threads);
        self.steps[ran.end as usize][usize::from(is_called)] -= i64::from(threads);
    }

    /// Adds another of the same program, so many times.
    pub fn add(&mut self, other: &Self, times: u64) {
        for (own, theirs) in self.steps.as_flattened_mut().iter_mut().zip(other.steps.as_flattened()) {
            *own += theirs * times.cast_signed();
        }
        self.by_caller.resize(self.by_caller.len().max(other.by_caller.len()), 0);
        self.by_caller.iter_mut().zip(&other.by_caller).for_each(|(own, theirs)| *own += theirs * times);
    }

    pub fn counts(&self, Launched { module, program, .. }: &Launched) -> Counts {
        let lines = &module.lines;
        let (mut by_group, mut by_line, mut injectable) = (BTreeMap::new(), BTreeMap::new(), 0);
        let mut add_to_line = |line: Line, threads: u64| {
            if let Some(location) = (threads > 0).then(|| lines.location(line)).flatten() {
                *by_line.entry(location).or_default() += threads;
            }
        };
        for (instruction, [uncalled, called]) in program.code.iter().zip(self.by_instruction()) {
            if uncalled + called > 0 && !instruction.opcode.is_empty() {
                *by_group.entry(instruction.group()).or_default() += uncalled + called;
                injectable += if instruction.destinations().is_empty() { 0 } else { uncalled + called };
                add_to_line(instruction.line, uncalled + if lines.is_users(instruction.line) { called } else { 0 });
            }
        }
        (0..).zip(&self.by_caller).for_each(|(line, &threads)| add_to_line(Line(line), threads));
        Counts { by_group: by_group.into_iter().collect(), by_line: by_line.into_iter().collect(), injectable }
    }

    fn by_instruction(&self) -> impl Iterator<Item = [u64; 2]> {
        self.steps.iter().scan([0; 2], |threads, step| {
            *threads = [threads[0] + step[0], threads[1] + step[1]];
            Some(threads.map(i64::cast_unsigned))
        })
    }
}

impl Machine<'_> {
    /// So many threads of the running path have run these instructions.
    #[inline(always)]
    pub fn count(&mut self, ran: Range<u32>, threads: u32) {
        let is_called = self.path.frame.caller != Line::default();
        self.tally.step(&ran, threads, is_called);
        if is_called || self.injector.is_some() {
            self.count_apart(ran, threads.into());
        }
    }

    fn count_apart(&mut self, ran: Range<u32>, threads: u64) {
        let (first, last, tally) = (self.before[ran.start as usize], self.before[ran.end as usize], &mut self.tally);
        tally.injectable += threads * u64::from(last.injectable - first.injectable);
        if let at @ 1.. = self.path.frame.caller.0 as usize {
            tally.by_caller.resize(tally.by_caller.len().max(at + 1), 0);
            tally.by_caller[at] += threads * u64::from(last.foreign - first.foreign);
        }
    }
}
