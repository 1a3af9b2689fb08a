//! The barriers of a block and of a cluster.
//!
//! A warp arrives once all its live lanes wait at the same barrier. Threads that have exited are not waited for.

use super::grid::Block;
use super::step::GoesOn;
use super::{Flow, Machine};
use crate::StopKind;
use crate::event::SyncEvent;
use crate::position::{Path, Wait};
use crate::program::ir::{BarrierKind, Instruction, Op};
use crate::value::{Lanes, Mask, Value, first};

pub(super) const BARRIERS: u64 = 16;

#[derive(Default)]
pub(crate) struct Barrier {
    arrived_warps: usize,
    /// How many threads it waits for; zero for the whole block.
    threads: u32,
    /// Of the threads that arrived to reduce a predicate, how many there are and how many of them said true.
    voters: u64,
    votes: Value,
}

impl Barrier {
    #[inline]
    pub(super) fn may_be_complete(&self, block: &Block) -> bool {
        self.arrived_warps >= block.live_warps || self.threads != 0
    }
}

impl Machine<'_> {
    pub(super) fn barrier(&mut self, instruction: &Instruction, mask: Mask) -> Flow<GoesOn> {
        self.narrow_to(mask, self.path.frame.pc + 1);
        let [id, threads] = [0, 1].map(|at| self.used(&instruction.sources[at], first(mask), "a barrier") as u32);
        if u64::from(id) >= BARRIERS || threads % 32 != 0 {
            let message =
                format!("barrier {id} for {threads} threads: there are {BARRIERS}, each for a multiple of 32");
            return self.stop(StopKind::IllegalInstruction, message);
        }
        self.path.wait = Wait::Barrier { id: id as usize, threads };
        Ok(false)
    }

    /// Counts the running warp at a barrier, if it has now arrived.
    pub(super) fn arrive_at_barrier(&mut self) {
        let Some(&Path { wait: Wait::Barrier { id, threads }, .. }) = self.warp.paths.first() else { return };
        if !self.warp.paths.iter().all(|path| matches!(path.wait, Wait::Barrier { id: other, .. } if other == id)) {
            return;
        }
        let barriers = &mut self.blocks[self.slot].barriers;
        if id >= barriers.len() {
            barriers.resize_with(id + 1, Barrier::default);
        }
        let barrier = &mut barriers[id];
        (barrier.arrived_warps, barrier.threads) = (barrier.arrived_warps + 1, threads);
        self.warp.at_barrier = false;
        for path in &self.warp.paths {
            let instruction = &self.program.code[path.frame.pc as usize];
            let kind = if let Op::Barrier { kind, .. } = instruction.op { kind } else { BarrierKind::Sync };
            self.warp.at_barrier |= kind != BarrierKind::Arrive;
            if matches!(kind, BarrierKind::Sync | BarrierKind::Arrive) {
                continue;
            }
            for vote in
                Lanes(path.mask).map(|lane| self.warp.registers.get(path.frame.base, &instruction.sources[2], lane))
            {
                barrier.votes = Value::computed_from(barrier.votes.bits + (vote.bits & 1), [barrier.votes, vote]);
                barrier.voters += 1;
            }
        }
        self.sync(SyncEvent::BarrierArrival { id, is_whole_block: threads == 0 });
        if !self.warp.at_barrier {
            self.warp.paths.iter_mut().for_each(Path::resume);
        }
    }

    /// Lets go the warps of each barrier of the running block that is complete. No warp is out for its turn.
    #[inline(never)]
    pub(super) fn release_barriers(&mut self) {
        for id in 0..self.blocks[self.slot].barriers.len() {
            let block = &mut self.blocks[self.slot];
            let barrier = &block.barriers[id];
            let wanted = (barrier.threads as usize).div_ceil(self.shape.width);
            let waits_here = |wait: Wait| matches!(wait, Wait::Barrier { id: other, .. } if other == id);
            let only_exited_are_missing = || {
                let mut live = block.warps.iter().filter(|warp| warp.live != 0);
                wanted <= block.warps.len() && live.all(|warp| warp.at_barrier && waits_here(warp.paths[0].wait))
            };
            let complete = match barrier.arrived_warps {
                0 => false,
                arrived if wanted == 0 => arrived >= block.live_warps,
                arrived => arrived >= wanted || arrived >= block.live_warps && only_exited_are_missing(),
            };
            if !complete {
                continue;
            }
            let barrier = std::mem::take(&mut block.barriers[id]);
            for index in 0..self.shape.warps() {
                let warp = &mut self.blocks[self.slot].warps[index];
                if !(warp.at_barrier && waits_here(warp.paths[0].wait)) {
                    continue;
                }
                warp.at_barrier = false;
                for path in &mut warp.paths {
                    if barrier.voters > 0
                        && let Instruction { op: Op::Barrier { kind, .. }, results, .. } =
                            &self.program.code[path.frame.pc as usize]
                        && let [result] = results[..]
                    {
                        let bits = match kind {
                            BarrierKind::All => (barrier.votes.bits == barrier.voters).into(),
                            BarrierKind::Any => (barrier.votes.bits != 0).into(),
                            _ => barrier.votes.bits,
                        };
                        Lanes(path.mask).for_each(|lane| {
                            warp.registers.set(path.frame.base, result, lane, Value { bits, ..barrier.votes })
                        });
                    }
                    path.resume();
                }
                if barrier.threads != 0 {
                    self.sync(SyncEvent::BarrierReleases { id, warp: index });
                }
            }
            self.recorder.iter_mut().for_each(|recorder| recorder.complete_barrier(id));
            self.sync(SyncEvent::BarrierCompletes { id, is_whole_block: barrier.threads == 0 });
        }
    }

    pub(super) fn cluster_arrive(&mut self, mask: Mask, releases: bool) {
        self.warp.at_cluster_barrier |= mask;
        self.clusters[self.slot / self.shape.ranks].has_arrivals = true;
        self.sync(SyncEvent::ClusterArrival { lanes: mask, releases });
    }

    pub(super) fn cluster_wait(&mut self, mask: Mask) -> GoesOn {
        self.narrow_to(mask, self.path.frame.pc + 1);
        if self.warp.at_cluster_barrier & mask != 0 {
            self.path.wait = Wait::Cluster;
            return false;
        }
        let (slot, warp, is_whole_warp) = (self.slot, self.warp.index, mask == self.warp.live);
        self.sync(SyncEvent::ClusterReleases { slot, warp, lanes: mask, is_whole_warp });
        self.advance();
        false
    }

    /// For the running block's cluster.
    pub(super) fn release_cluster_barrier(&mut self, index: usize) {
        let slots = self.shape.slots_of(index);
        let mut warps = self.blocks[slots.clone()].iter().flat_map(|block| &block.warps);
        if warps.any(|warp| warp.live & !warp.at_cluster_barrier != 0) {
            return;
        }
        self.clusters[index].has_arrivals = false;
        self.sync(SyncEvent::ClusterCompletes);
        let warps = self.shape.warps();
        for (slot, index) in slots.flat_map(|slot| (0..warps).map(move |index| (slot, index))) {
            let (warp, mut lanes) = (&mut self.blocks[slot].warps[index], 0);
            warp.at_cluster_barrier = 0;
            for path in warp.paths.iter_mut().filter(|path| path.wait == Wait::Cluster) {
                lanes |= path.mask;
                path.resume();
            }
            let is_whole_warp = lanes == warp.live;
            self.sync(SyncEvent::ClusterReleases { slot, warp: index, lanes, is_whole_warp });
        }
    }
}
