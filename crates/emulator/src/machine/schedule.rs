//! Gives each resident warp its turns.

use super::simd;
use super::{Flow, Machine};
use crate::Schedule;
use crate::position::Wait;

/// Instructions in one turn.
pub(super) const TURN: u64 = 4096;
/// Clusters that a seeded schedule interleaves even when none waits.
const SEEDED_RESIDENTS: usize = 4;
/// Rounds in which warps only wait on global memory before more clusters are let in.
const PATIENCE: u32 = 4;
/// Instructions, for each resident cluster, after which more are let in though none is seen to wait.
const LONG_RUN: u64 = 1 << 22;
/// From sm_70, the turns after which a path gives way to its siblings though it is not seen to wait.
const UNFAIR_TURNS: u32 = 64;

/// What happened in one round of turns.
#[derive(Default)]
struct Round {
    waited: bool,
    worked: bool,
}

impl Machine<'_> {
    pub(super) fn run_grid(&mut self) -> Flow {
        let at_least = if matches!(self.launch.schedule, Schedule::Seeded(_)) { SEEDED_RESIDENTS } else { 1 };
        let (mut idle_rounds, mut last_turnover, mut running) = (0, 0, Vec::new());
        let warps = self.shape.warps();
        let mut order: Vec<_> =
            (0..self.shape.ranks).flat_map(|rank| (0..warps).map(move |warp| (rank, warp))).collect();
        if self.launch.schedule == Schedule::Reverse {
            order.reverse();
        }
        while self.residents.finished < self.residents.end {
            self.check_part_is_wanted()?;
            if self.replay_next_block()? {
                last_turnover = self.outcome.instructions;
                continue;
            }
            self.admit(at_least.saturating_sub(self.residents.running.len()))?;
            let (mut round, finished) = (Round::default(), self.residents.finished);
            std::mem::swap(&mut running, &mut self.residents.running);
            for cluster in running.drain(..) {
                if at_least > 1 {
                    self.random.shuffle(&mut order);
                }
                self.run_cluster(cluster, &order, &mut round)?;
            }
            let resident = self.residents.running.len();
            idle_rounds = if round.waited && !round.worked { idle_rounds + 1 } else { 0 };
            let stalled =
                idle_rounds >= PATIENCE || self.outcome.instructions - last_turnover > LONG_RUN * resident as u64;
            if self.residents.finished > finished || stalled && self.residents.has_room() {
                self.admit(if self.residents.finished > finished { 0 } else { resident })?;
                (idle_rounds, last_turnover) = (0, self.outcome.instructions);
                self.postpone_probe();
            }
            idle_rounds = idle_rounds.min(PATIENCE);
            self.look_for_endless_loop()?;
        }
        Ok(())
    }

    fn run_cluster(&mut self, cluster: usize, order: &[(usize, usize)], round: &mut Round) -> Flow {
        let (slots, mut any_ran) = (self.shape.slots_of(cluster), false);
        for &(rank, index) in order {
            let slot = slots.start + rank;
            if self.blocks[slot].warps[index].runnable().next().is_none() {
                continue;
            }
            any_ran = true;
            self.slot = slot;
            let (live, changes) = (self.blocks[slot].warps[index].live, self.strong_writes);
            std::mem::swap(&mut self.warp, &mut self.blocks[slot].warps[index]);
            let turn = self.turn();
            self.arrive_at_barrier();
            let worked = self.warp.live != live || self.strong_writes != changes || !self.spinning;
            std::mem::swap(&mut self.warp, &mut self.blocks[slot].warps[index]);
            turn?;
            round.waited |= self.spinning;
            round.worked |= worked;
            if self.blocks[slot].barriers.iter().any(|barrier| barrier.may_be_complete(&self.blocks[slot])) {
                self.release_barriers();
            }
            if self.program.has_units {
                self.release_warpgroups(index);
            }
            if self.clusters[cluster].has_arrivals {
                self.release_cluster_barrier(cluster);
            }
        }
        if self.blocks[slots].iter().all(|block| block.live_warps == 0) {
            self.residents.finished += 1;
            self.residents.vacant.push(cluster);
        } else if any_ran {
            if round.waited {
                self.look_for_stall(cluster)?;
            }
            self.residents.running.push(cluster);
        } else {
            return Err(self.deadlock(cluster));
        }
        Ok(())
    }

    fn turn(&mut self) -> Flow {
        let length = match self.launch.schedule {
            Schedule::Seeded(_) => 1 << self.random.below(9),
            _ => TURN,
        };
        let end = self.outcome.instructions + length;
        let independent = !self.module.is_lockstep();
        self.spinning = false;
        if self.run_whole_warp(length - 1) {
            return Ok(());
        }
        while let Some((path, limit)) = self.warp.choose() {
            self.path = path;
            self.spinning = false;
            self.run_path(limit, end)?;
            if self.fuel_used() > self.launch.fuel {
                return self.out_of_fuel();
            }
            let used_up = self.outcome.instructions >= end;
            if used_up && self.warp.runnable().next().is_some() {
                self.warp.unfair_run += length as u32;
            }
            let overdue = self.warp.unfair_run >= UNFAIR_TURNS * TURN as u32;
            if overdue {
                self.warp.unfair_run = 0;
            }
            self.path.yielded |= independent && (self.spinning || overdue);
            if self.path.mask != 0 {
                self.warp.paths.push(std::mem::take(&mut self.path));
            }
            if self.warp.paths.iter().any(|path| matches!(path.wait, Wait::Collective | Wait::Warp)) {
                self.resume_collectives()?;
                self.resume_gathered();
            }
            let all_yielded = self.warp.runnable().all(|path| path.yielded);
            if all_yielded {
                self.warp.paths.iter_mut().for_each(|path| path.yielded = false);
            }
            if used_up || self.spinning && (all_yielded || !independent) {
                break;
            }
        }
        Ok(())
    }

    /// A warp that has not diverged mostly runs from one barrier to the next, and has nothing to choose on the way. True if it
    /// has come to one.
    #[inline(always)]
    fn run_whole_warp(&mut self, budget: u64) -> bool {
        let is_watched = self.injector.is_some() || self.goes_step_by_step();
        let [only] = &self.warp.paths[..] else { return false };
        if is_watched || !only.callers.is_empty() || self.fuel_used() > self.launch.fuel {
            return false;
        }
        (self.path.mask, self.path.frame, self.path.wait) = (only.mask, only.frame, Wait::Nothing);
        self.path.callers.clear();
        simd::run(self, u32::MAX, budget);
        let only = &mut self.warp.paths[0];
        only.frame.pc = self.path.frame.pc;
        let Wait::Barrier { id, threads } = self.path.wait else { return false };
        only.wait = Wait::Barrier { id, threads };
        true
    }

    /// Until the path reaches `limit`, the turn ends, or the warp must choose again.
    fn run_path(&mut self, limit: u32, end: u64) -> Flow {
        loop {
            if !self.goes_step_by_step() {
                simd::run(self, limit, self.clear_of_injection().min(end - self.outcome.instructions));
            }
            if !self.path.is_runnable() || self.path.frame.pc >= limit || self.outcome.instructions >= end {
                return Ok(());
            }
            let watched = self.injector.is_some() || self.goes_step_by_step();
            let goes_on = if watched { self.watched_step()? } else { self.step()? };
            if !goes_on || self.spinning || self.outcome.instructions >= end || self.fuel_used() > self.launch.fuel {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn goes_step_by_step(&self) -> bool {
        self.probe.is_on() || self.warp.is_traced || self.recorder.is_some()
    }
}
