//! The barriers of a block and of a cluster.
//!
//! A warp arrives once all its live lanes wait at the same barrier. Threads that have exited are not waited for.

use super::step::GoesOn;
use super::warp::{Path, Wait};
use super::{Flow, Machine};
use crate::StopKind;
use crate::check::barriers::Arrival;
use crate::check::knowledge::Knowledge;
use crate::program::ir::{BarrierKind, Instruction, Op, Scope};
use crate::value::{Lanes, Mask, Value, first};

const BARRIERS: u64 = 16;

#[derive(Default)]
pub(crate) struct Barrier {
    arrived_warps: usize,
    /// How many threads it waits for; zero for the whole block.
    threads: u32,
    /// Of the threads that arrived to reduce a predicate, how many there are and how many of them said true.
    voters: u64,
    votes: Value,
    pub first_arrival: Option<Arrival>,
    gathered: Knowledge,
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

    fn barrier_kind(&self, path: &Path) -> BarrierKind {
        match self.program.code[path.frame.pc as usize].op {
            Op::Barrier { kind, .. } => kind,
            _ => BarrierKind::Sync,
        }
    }

    /// Counts the running warp at a barrier, if it has now arrived.
    pub(super) fn arrive_at_barrier(&mut self) {
        let Some(&Path { wait: Wait::Barrier { id, threads }, .. }) = self.warp.paths.first() else { return };
        if !self.warp.paths.iter().all(|path| matches!(path.wait, Wait::Barrier { id: other, .. } if other == id)) {
            return;
        }
        let barriers = &mut self.blocks[self.slot].barriers;
        barriers.resize_with(barriers.len().max(id + 1), Barrier::default);
        let mut barrier = std::mem::take(&mut barriers[id]);
        (barrier.arrived_warps, barrier.threads) = (barrier.arrived_warps + 1, threads);
        if self.launch.checks {
            self.check_arrival(&mut barrier.first_arrival, threads == 0);
            if threads != 0 {
                barrier.gathered = barrier.gathered.join(&self.knowledge_of(self.warp.live));
            }
        }
        for path in self
            .warp
            .paths
            .iter()
            .filter(|path| !matches!(self.barrier_kind(path), BarrierKind::Sync | BarrierKind::Arrive))
        {
            let predicate = &self.program.code[path.frame.pc as usize].sources[2];
            for vote in Lanes(path.mask).map(|lane| self.warp.registers.get(path.frame.base, predicate, lane)) {
                barrier.votes = Value::computed_from(barrier.votes.bits + (vote.bits & 1), [barrier.votes, vote]);
                barrier.voters += 1;
            }
        }
        self.blocks[self.slot].barriers[id] = barrier;
        self.warp.at_barrier = self.warp.paths.iter().any(|path| self.barrier_kind(path) != BarrierKind::Arrive);
        if !self.warp.at_barrier {
            self.warp.paths.iter_mut().for_each(Path::resume);
        }
    }

    /// Lets go the warps of each barrier of the running block that is complete. No warp is out for its turn.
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
            if self.launch.checks && barrier.threads == 0 {
                block.order.synchronise(&mut block.warps);
            }
            for warp in block.warps.iter_mut().filter(|warp| warp.at_barrier && waits_here(warp.paths[0].wait)) {
                warp.at_barrier = false;
                warp.order.acquire(warp.live, warp.live, &barrier.gathered);
                for path in &mut warp.paths {
                    let instruction = &self.program.code[path.frame.pc as usize];
                    if let (Op::Barrier { kind, .. }, &[result]) = (&instruction.op, &instruction.results[..]) {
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
            }
        }
    }

    pub(super) fn cluster_arrive(&mut self, mask: Mask, releases: bool) {
        self.warp.at_cluster_barrier |= mask;
        let known = if releases { self.knowledge_of(mask) } else { self.released_by(mask, Scope::Cluster) };
        let cluster = &mut self.clusters[self.slot / self.shape.ranks];
        cluster.has_arrivals = true;
        cluster.gathered = cluster.gathered.join(&known);
    }

    pub(super) fn cluster_wait(&mut self, mask: Mask) -> GoesOn {
        self.narrow_to(mask, self.path.frame.pc + 1);
        if self.warp.at_cluster_barrier & mask != 0 {
            self.path.wait = Wait::Cluster;
            return false;
        }
        self.warp.order.acquire(mask, self.warp.live, &self.clusters[self.slot / self.shape.ranks].completed);
        self.advance();
        false
    }

    pub(super) fn release_cluster_barrier(&mut self, index: usize) {
        let (slots, cluster) = (self.slots_of(index), &mut self.clusters[index]);
        let blocks = &mut self.blocks[slots];
        if !cluster.has_arrivals
            || blocks.iter().flat_map(|block| &block.warps).any(|warp| warp.live & !warp.at_cluster_barrier != 0)
        {
            return;
        }
        (cluster.has_arrivals, cluster.completed) = (false, std::mem::take(&mut cluster.gathered));
        // Even a relaxed barrier makes an mbarrier ready for use; CUB relies on it.
        for (variable, word) in blocks.iter_mut().flat_map(|block| std::mem::take(&mut block.new_mbarriers)) {
            self.memory.shared[variable].shadow.forget(word..word + 2);
        }
        for warp in blocks.iter_mut().flat_map(|block| &mut block.warps) {
            warp.at_cluster_barrier = 0;
            for path in warp.paths.iter_mut().filter(|path| path.wait == Wait::Cluster) {
                warp.order.acquire(path.mask, warp.live, &cluster.completed);
                path.resume();
            }
        }
    }
}
