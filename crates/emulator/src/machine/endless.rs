//! Proves that a loop never ends, as opposed to being long.
//!
//! When no thread has exited for a while, each warp is watched. If it comes back to the same place with the same
//! values in every register that steers it, it will do the same again, provided that what it reads stays the same.
//! That holds outright if nothing it reads steers it; otherwise it holds once every warp is in such a cycle, or
//! blocked, and none changes memory. Registers that steer nothing, such as a count of tries, may differ.

use super::trace::{Steering, Trace};
use super::warp::Warp;
use super::{Flow, Machine};
use crate::position::Path;
use crate::program::ir::{Instruction, Op};
use crate::row::{ROW, Row};
use crate::value::{Lanes, Mask, first};
use crate::{Stop, StopKind};

/// The most rounds of a loop that may pass before it is back where it was.
const MAX_PERIOD: u32 = 8;
/// Instructions before the first probe. The wait doubles after each that proves nothing, and so does its patience.
const FIRST_WAIT: u64 = 1 << 17;
/// A warp is watched for this fraction of the wait.
const WATCH_SHARE: u64 = 256;

#[derive(Default)]
pub(crate) struct Probe {
    on: bool,
    /// The instruction count when the wait began.
    since: u64,
    failures: u32,
    /// Numbers the probes, so that a watch from an earlier one is known for stale.
    serial: u64,
    /// The first loop found to repeat.
    culprit: Option<Box<Stop>>,
}

impl Probe {
    pub fn is_on(&self) -> bool {
        self.on
    }

    fn wait(&self) -> u64 {
        FIRST_WAIT << self.failures.min(30)
    }
}

#[derive(Default)]
pub(crate) struct Watch {
    serial: u64,
    steps: u64,
    /// `Machine::changes` when `repeating` was last true.
    changes: u64,
    repeating: Mask,
    start: Option<Start>,
}

/// A warp at a backward branch, and what it has done since.
struct Start {
    paths: Vec<Path>,
    rows: Vec<Row>,
    changes: u64,
    lanes: Mask,
    rounds: u32,
    trace: Trace,
}

impl Machine<'_> {
    pub(super) fn postpone_probe(&mut self) {
        self.probe = Probe { since: self.outcome.instructions, serial: self.probe.serial, ..Probe::default() };
    }

    /// Between rounds: starts a probe when one is due, and ends the kernel when it has its proof.
    pub(super) fn look_for_endless_loop(&mut self) -> Flow {
        if !self.probe.on {
            // A probe changes the turns, and a sample has too little fuel to need one.
            self.probe.on = self.recorder.is_none() && self.outcome.instructions - self.probe.since > self.probe.wait();
            self.probe.serial += 1;
            return Ok(());
        }
        let is_stuck = |warp: &Warp| match warp.watch.as_ref().filter(|watch| watch.serial == self.probe.serial) {
            None => warp.runnable().next().is_none(),
            Some(watch) if watch.changes != self.changes || watch.repeating == 0 => false,
            Some(watch) => self.module.is_lockstep() || warp.runnable().all(|path| path.mask & !watch.repeating == 0),
        };
        let mut blocks = self.residents.running.iter().flat_map(|&cluster| &self.blocks[self.shape.slots_of(cluster)]);
        if !blocks.all(|block| block.warps.iter().all(|warp| is_stuck(warp))) {
            return Ok(());
        }
        if !self.residents.has_room() {
            let Some(culprit) = self.probe.culprit.take() else { return Ok(()) };
            return Err(self
                .residents
                .running
                .clone()
                .into_iter()
                .find_map(|cluster| self.stall(cluster))
                .unwrap_or(culprit));
        }
        self.postpone_probe();
        self.admit(self.residents.running.len())
    }

    /// Notes an instruction that is about to run. A path that repeats itself gives way to others.
    pub(super) fn watch(&mut self, instruction: &Instruction) -> Flow {
        let serial = self.probe.serial;
        let kept = self.warp.watch.take().filter(|watch| watch.serial == serial);
        let mut watch = kept.unwrap_or_else(|| Box::new(Watch { serial, ..Watch::default() }));
        if watch.changes != self.changes {
            (watch.changes, watch.repeating) = (self.changes, 0);
        }
        watch.steps += u64::from(self.path.mask & !watch.repeating != 0);
        if watch.steps > self.probe.wait() / WATCH_SHARE {
            let failures = self.probe.failures + 1;
            self.postpone_probe();
            self.probe.failures = failures;
            return Ok(());
        }
        let frame = self.path.frame;
        let mut repeats = false;
        if matches!(instruction.op, Op::Branch(target) if target <= frame.pc) && self.path.mask & !watch.repeating != 0
        {
            repeats = self.at_back_edge(&mut watch)?;
        }
        if let Some(start) = &mut watch.start {
            start.lanes |= self.path.mask;
            if start.rounds < MAX_PERIOD {
                self.trace(instruction, &mut start.trace);
            }
        }
        self.warp.watch = Some(watch);
        self.spinning |= repeats;
        Ok(())
    }

    fn at_back_edge(&mut self, watch: &mut Watch) -> Flow<bool> {
        let paths = || std::iter::once(&self.path).chain(&self.warp.paths);
        // An outer loop's back edge comes after those of the loops within it.
        let is_current = |start: &&mut Start| {
            start.paths[0].position().ge(self.path.position()) || start.paths[0].mask & self.path.mask == 0
        };
        let Some(start) = watch.start.as_mut().filter(is_current) else {
            let (paths, rows) = (paths().cloned().collect(), self.warp.registers.rows.clone());
            self.budget.surcharge += rows.len() as u64 / 4;
            watch.start =
                Some(Start { paths, rows, changes: self.changes, lanes: 0, rounds: 0, trace: Trace::default() });
            return Ok(false);
        };
        let is_same =
            |a: &Path, b: &Path| (a.mask, a.frame, a.wait) == (b.mask, b.frame, b.wait) && a.callers == b.callers;
        let all_back = paths().count() == start.paths.len()
            && paths().all(|now| start.paths.iter().any(|then| is_same(now, then)));
        if start.rounds >= MAX_PERIOD || !all_back || !is_same(&self.path, &start.paths[0]) {
            return Ok(false);
        }
        start.rounds += 1;
        let [control, with_stores] = &[false, true].map(|stores| start.trace.steering(stores));
        let registers = &self.warp.registers;
        let is_unchanged = |steering: &Steering| {
            let mut words =
                steering.slots.iter().flat_map(|(&slot, &lanes)| Lanes(lanes).map(move |lane| (slot, lane)));
            let word = |rows: &[Row], slot, lane| {
                rows.get(registers.rows_of(slot).start + lane / ROW).map(|row: &Row| row.0[lane % ROW])
            };
            !steering.reads_clock
                && words.all(|(slot, lane)| word(&start.rows, slot, lane) == word(&registers.rows, slot, lane))
        };
        let who = || self.who(first(self.path.mask));
        if !control.reads_memory && is_unchanged(control) {
            return self.stop(
                StopKind::EndlessLoop,
                format!("{} is in a loop that never ends: nothing that it tests changes", who()),
            );
        }
        if start.changes != self.changes || !is_unchanged(with_stores) {
            return Ok(false);
        }
        if self.probe.culprit.is_none() {
            let starved = self.module.is_lockstep() && self.warp.runnable().next().is_some();
            let why = if starved {
                ": before sm_70 the other threads of its warp cannot run until it leaves the loop"
            } else {
                ""
            };
            let message = format!("{} waits for ever in a loop, for memory that no running thread changes{why}", who());
            self.probe.culprit = self.stop::<()>(StopKind::EndlessLoop, message).err();
        }
        watch.repeating |= start.lanes;
        watch.start = None;
        Ok(true)
    }
}
