//! Which clusters are resident. One at a time is kindest to the cache; more come in when those present are waiting.

use std::ops::Range;

use super::grid::{Block, Cluster};
use super::registers::Registers;
use super::warp::Warp;
use super::{Flow, Machine};
use crate::event::AccessEvent;
use crate::launch::volume;
use crate::memory::{Buffer, Kind};
use crate::position::{Frame, Path};
use crate::program::RESERVED_SHARED;
use crate::shape::Shape;
use crate::value::low_bits;
use crate::{Launch, Schedule, Stop, StopKind};

/// An H100's capacity, so that a kernel which needs its blocks to be resident together ends here if it ends there.
pub(super) const PROCESSORS: u64 = 132;
const THREADS_PER_PROCESSOR: u64 = 2048;
const BLOCKS_PER_PROCESSOR: u64 = 32;
/// Clusters are reordered only within runs of this many, so that one which waits for an earlier one can be served.
const WINDOW: u64 = 256;
/// A grid is given up once it has used one in this many of its fuel, if it seems to need this many times all of it.
const HOPELESS: u64 = 8;
/// The fuel that starting a warp costs.
const WARP_START_FUEL: u64 = 8;

pub(crate) struct Residents {
    pub total: u64,
    /// The turn at which this machine stops. It is the total, unless it runs a part.
    pub end: u64,
    pub started: u64,
    pub finished: u64,
    capacity: usize,
    /// Under a seeded schedule: the rest of the current window, next one last.
    upcoming: Vec<u64>,
    /// Indices of cluster slots.
    pub running: Vec<usize>,
    pub vacant: Vec<usize>,
}

impl Residents {
    pub fn new(shape: &Shape, launch: &Launch) -> Self {
        let per_processor = (THREADS_PER_PROCESSOR / shape.threads as u64).min(BLOCKS_PER_PROCESSOR);
        let capacity =
            if launch.cooperative { usize::MAX } else { (PROCESSORS * per_processor) as usize / shape.ranks };
        let (upcoming, running, vacant) = Default::default();
        let total = volume(shape.clusters);
        Self { total, end: total, started: 0, finished: 0, capacity, upcoming, running, vacant }
    }

    pub fn confine_to(&mut self, turns: Range<u64>) {
        (self.started, self.finished, self.end) = (turns.start, turns.start, turns.end);
    }

    pub fn has_room(&self) -> bool {
        self.started < self.end && self.running.len() < self.capacity
    }

    /// The window that a turn lies in.
    fn window_of(&self, turn: u64) -> Range<u64> {
        let size = WINDOW.min(self.capacity as u64);
        turn / size * size..self.total.min((turn / size * size).saturating_add(size))
    }
}

impl Machine<'_> {
    pub(super) fn finished_blocks(&self) -> u64 {
        self.residents.finished.saturating_mul(self.shape.ranks as u64)
    }

    pub fn progress(&self) -> String {
        let (done, all) = (self.finished_blocks(), self.residents.total.saturating_mul(self.shape.ranks as u64));
        format!("{done} of {all} blocks finished in {} warp instructions", self.outcome.instructions)
    }

    pub(super) fn out_of_fuel(&self) -> Flow {
        let location = (self.path.mask != 0).then(|| self.module.lines.location(self.line())).flatten();
        let message = format!("too heavy for the emulator's budget: {}", self.progress());
        Err(Box::new(Stop { location, ..Stop::new(StopKind::OutOfFuel, message) }))
    }

    fn is_hopeless(&self) -> bool {
        let (used, fuel, Residents { started, total, .. }) = (self.fuel_used(), self.launch.fuel, &self.residents);
        used > fuel / HOPELESS && (used / started.max(&1)).saturating_mul(*total) / HOPELESS > fuel
    }

    /// Starts up to `count` more clusters.
    pub fn admit(&mut self, count: usize) -> Flow {
        for _ in 0..count {
            if !self.residents.has_room() {
                break;
            }
            if self.launch.gives_up_early && self.is_hopeless() {
                return self
                    .stop(StopKind::OutOfFuel, format!("too heavy for the emulator's budget: {}", self.progress()));
            }
            let serial = self.next_cluster();
            let cluster = match self.residents.vacant.pop() {
                Some(vacant) => vacant,
                None => self.build_cluster()?,
            };
            self.clusters[cluster] = Cluster::default();
            self.residents.running.push(cluster);
            for (rank, slot) in self.shape.slots_of(cluster).enumerate() {
                self.start_block(slot, self.shape.first_block + serial * self.shape.ranks as u64 + rank as u64)?;
            }
        }
        Ok(())
    }

    pub(super) fn next_cluster(&mut self) -> u64 {
        let residents = &mut self.residents;
        let mut turn = residents.started;
        if let Schedule::Seeded(_) = self.launch.schedule {
            if residents.upcoming.is_empty() {
                residents.upcoming.extend(residents.window_of(turn));
                self.random.shuffle(&mut residents.upcoming);
            }
            turn = residents.upcoming.pop().unwrap_or_default();
        }
        residents.started += 1;
        self.cluster_at(turn)
    }

    pub(super) fn cluster_at(&self, mut turn: u64) -> u64 {
        if self.launch.schedule == Schedule::Reverse {
            let window = self.residents.window_of(turn);
            turn = window.end - 1 - (turn - window.start);
        }
        match turn {
            _ if !self.launch.ends_first || self.program.may_listen => turn,
            _ if turn.is_multiple_of(2) => turn / 2,
            _ => self.residents.total - 1 - turn / 2,
        }
    }

    pub(super) fn build_cluster(&mut self) -> Flow<usize> {
        for _ in 0..self.shape.ranks {
            let registers = || Registers::new(self.shape.width, self.launch.checks);
            let warps = (0..self.shape.warps()).map(|_| Box::new(Warp { registers: registers(), ..Warp::default() }));
            self.blocks.push(Block { warps: warps.collect(), ..Block::default() });
            let slots = self.program.functions[self.program.kernel].slots;
            self.budget.hold(self.shape.warps() * (size_of::<Warp>() + registers().cost_of(slots)))?;
            for variable in &self.program.shared {
                let size = variable.size.unwrap_or(self.launch.dynamic_shared) as usize;
                self.budget.hold(size_of::<Buffer>() + size * if self.launch.checks { 3 } else { 1 })?;
                let buffer = Buffer {
                    name: variable.name.clone(),
                    kind: if &*variable.name == RESERVED_SHARED { Kind::Reserved } else { Kind::Shared },
                    bytes: vec![0; size],
                    ..Buffer::default()
                };
                self.memory.shared.push(buffer);
            }
        }
        self.clusters.push(Cluster::default());
        Ok(self.clusters.len() - 1)
    }

    fn start_block(&mut self, slot: usize, serial: u64) -> Flow {
        self.emit(AccessEvent::BlockStarts { slot, serial })?;
        let (kernel, variables) = (&self.program.functions[self.program.kernel], self.program.shared.len());
        for buffer in &mut self.memory.shared[slot * variables..][..variables] {
            buffer.fill_as_new();
            self.budget.surcharge += buffer.bytes.len() as u64 / if self.launch.checks { 32 } else { 512 };
            if self.launch.checks && buffer.kind == Kind::Shared {
                buffer.mark_unset();
            }
        }
        let block = &mut self.blocks[slot];
        let warps = std::mem::take(&mut block.warps);
        *block = Block { serial, id: self.shape.block_id(serial), live_warps: warps.len(), warps, ..Block::default() };
        for (index, warp) in block.warps.iter_mut().enumerate() {
            let live = low_bits((self.shape.threads - index * self.shape.width).min(self.shape.width) as u32);
            let (mut registers, mut paths) = (std::mem::take(&mut warp.registers), std::mem::take(&mut warp.paths));
            registers.clear();
            registers.grow_to(kernel.slots);
            registers.mark_blank(0..kernel.blank_slots, live);
            self.budget.surcharge += WARP_START_FUEL + registers.slots() as u64 / 4;
            let frame =
                Frame { pc: kernel.entry, function: self.program.kernel, top: kernel.slots, ..Frame::default() };
            paths.push(Path { mask: live, frame, ..Path::default() });
            **warp = Warp { index, live, paths, registers, ..Warp::default() };
        }
        Ok(())
    }
}
