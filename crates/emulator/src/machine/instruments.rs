//! Counts instructions and injects faults. Both need to see each instruction, so they run the machine step by step.

use std::collections::{BTreeMap, HashMap};

use super::step::GoesOn;
use super::{Flow, Machine};
use crate::lines::Line;
use crate::program::ir::{Instruction, Op, Register};
use crate::random::Random;
use crate::value::{Lanes, Mask, has, low_bits};
use crate::{Counts, Injected, Injection, Launch, Model, simd};

pub(crate) struct Instruments {
    /// Thread instructions, by instruction and the user's line that called its function.
    executed: Option<HashMap<(u32, Line), u64>>,
    injectable: u64,
    injection: Option<Injection>,
    victim: Option<Victim>,
}

/// A destination to corrupt before its thread's next instruction. A shuffle or barrier writes it only after a wait.
struct Victim {
    slot: usize,
    warp: usize,
    lane: usize,
    register: Register,
    record: Injected,
}

impl Instruments {
    pub fn new(launch: &Launch) -> Self {
        Self { executed: launch.count.then(HashMap::new), injectable: 0, injection: launch.injection, victim: None }
    }

    pub fn is_watching(&self) -> bool {
        self.executed.is_some() || self.injection.is_some()
    }
}

fn corrupt(before: u64, bits: u32, injection: Injection) -> u64 {
    let mut random = Random(injection.seed);
    let after = match injection.model {
        Model::OneBit => before ^ 1 << random.below(bits.into()),
        Model::TwoBits => before ^ 3 << random.below((bits - 1).into()),
        Model::Random => random.next(),
        Model::Zero => 0,
    };
    after & low_bits(bits)
}

impl Machine<'_> {
    pub(super) fn watched_step(&mut self) -> Flow<GoesOn> {
        let instruction = &self.program.code[self.path.frame.pc as usize];
        self.strike();
        if self.instruments.is_watching() && !instruction.opcode.is_empty() {
            self.tally(instruction, self.guarded(instruction));
        }
        if self.probe.is_on() {
            self.watch(instruction)?;
        }
        // Only the slow path notices whether a store changes memory.
        let before = self.outcome.instructions;
        if !(self.probe.is_on() && matches!(instruction.op, Op::Store(_))) {
            simd::run(self, u32::MAX, 1);
        }
        if self.outcome.instructions > before { Ok(true) } else { self.step() }
    }

    fn tally(&mut self, instruction: &Instruction, mask: Mask) {
        let threads = u64::from(mask.count_ones());
        if let Some(executed) = &mut self.instruments.executed {
            *executed.entry((self.path.frame.pc, self.path.frame.caller)).or_default() += threads;
        }
        let destinations = instruction.destinations();
        if destinations.is_empty() {
            return;
        }
        let earlier = self.instruments.injectable;
        self.instruments.injectable += threads;
        let Some(injection) = self.instruments.injection else { return };
        let Some(lane) =
            injection.site.checked_sub(earlier).filter(|&at| at < threads).and_then(|at| Lanes(mask).nth(at as usize))
        else {
            return;
        };
        let register = destinations[Random(!injection.seed).below(destinations.len() as u64) as usize];
        let site = self.site(lane, "");
        let record = Injected {
            location: site.location,
            opcode: instruction.opcode.to_string(),
            block: site.block,
            thread: site.thread,
            before: 0,
            after: 0,
        };
        self.instruments.victim = Some(Victim { slot: self.slot, warp: self.warp.index, lane, register, record });
    }

    fn strike(&mut self) {
        let is_due = |victim: &mut Victim| {
            (victim.slot, victim.warp) == (self.slot, self.warp.index) && has(self.path.mask, victim.lane)
        };
        let Some(Victim { lane, register, record, .. }) = self.instruments.victim.take_if(is_due) else { return };
        let Some(injection) = self.instruments.injection.take() else { return };
        let before = self.get(&register.into(), lane).bits;
        let after = corrupt(before, register.bits, injection);
        self.set(register, lane, after);
        self.outcome.injected = Some(Injected { before, after, ..record });
    }

    pub(super) fn counts(&self) -> Option<Counts> {
        let (mut by_group, mut by_line) = (BTreeMap::new(), BTreeMap::new());
        for (&(pc, caller), &threads) in self.instruments.executed.as_ref()?.iter().filter(|(_, threads)| **threads > 0)
        {
            let instruction = &self.program.code[pc as usize];
            *by_group.entry(instruction.group()).or_default() += threads;
            if let Some(location) = self.module.lines.location(self.module.lines.seen_from(instruction.line, caller)) {
                *by_line.entry(location).or_default() += threads;
            }
        }
        let injectable = self.instruments.injectable;
        Some(Counts { by_group: by_group.into_iter().collect(), by_line: by_line.into_iter().collect(), injectable })
    }
}
