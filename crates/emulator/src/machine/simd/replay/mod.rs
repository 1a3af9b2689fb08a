//! Runs a block from the recording of another, so that what is the same in every block is done once.
//!
//! A block that follows the recording to its end has taken the same paths, waited at the same barriers and made the same
//! accesses to shared and local memory. The checkers found nothing there in the recorded block, and need not look again.
//! They do see its accesses to global memory.
//!
//! A block may leave the recording at any step, and is then interpreted from its start. So its stores to global memory
//! can be undone, and its atomics and what it has to tell the checkers wait for its end.

mod follow;
mod known;
mod record;
mod recording;
mod shift;

use std::ops::Range;

use self::follow::follow;
pub(crate) use self::record::Recorder;
pub(crate) use self::recording::Recording;
use crate::event::{AccessEvent, Flow, Gathered, SyncEvent};
use crate::machine::Machine;
use crate::memory::{Buffer, BufferId};
use crate::position::{Frame, Path};
use crate::program::ir::{Instruction, Op, Register};
use crate::row::{Row, ranges};

/// No other block is resident during a replay, so it has the first slot, as the recorded one had.
const SLOT: usize = 0;
/// After this many failures in a row, only one block in [`RETRY_EVERY`] is tried.
const PATIENCE: u64 = 4;
const RETRY_EVERY: u64 = 32;

#[derive(Default)]
pub(crate) struct Replay {
    is_on: bool,
    /// The last block was replayed, so the registers have no marks.
    is_warm: bool,
    /// The blocks since the last that was replayed.
    misses: u64,
    /// The warp that is out of its place.
    warp: Option<usize>,
    /// Each with its warp's index and live lanes, and its instruction.
    deferred: Vec<(u32, u32, u32, Deferred)>,
    /// The offsets of the deferred accesses, and the operands of the atomics.
    rows: Vec<Row>,
    /// The instructions of its conditionals that have run, each with the threads.
    counts: Vec<(Range<u32>, u32)>,
    /// Of the recording's shifts.
    amounts: Vec<i64>,
    overwritten: Vec<(BufferId, Range<usize>)>,
    /// What those held, with their marks.
    old_bytes: Vec<u8>,
}

enum Deferred {
    /// A store has the lanes that changed nothing.
    Access {
        buffer: BufferId,
        run: Option<u32>,
        lanes: u32,
        same: Option<[u32; 8]>,
    },
    Update {
        lanes: u32,
    },
    Sync(SyncEvent),
}

impl Replay {
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.is_on
    }
}

impl Machine<'_> {
    /// False if the next block is left to the interpreter.
    pub(in crate::machine) fn replay_next_block(&mut self) -> Flow<bool> {
        let recording = self.part.as_ref().and_then(|part| part.recording);
        let Some(recording) = recording.filter(|_| self.residents.running.is_empty()) else { return Ok(false) };
        let serial = self.shape.first_block + self.cluster_at(self.residents.started);
        let (id, misses) = (self.shape.block_id(serial), self.replay.misses);
        let distance = std::array::from_fn(|axis| i64::from(id[axis]) - i64::from(recording.block_id[axis]));
        let mut amounts = std::mem::take(&mut self.replay.amounts);
        amounts.clear();
        amounts.extend(recording.shifts.iter().map(|(shift, _)| shift.amount(distance)));
        let is_in_bounds = recording.shifts.iter().zip(&amounts).all(|((_, range), amount)| range.contains(amount));
        let is_due = misses < PATIENCE || misses.is_multiple_of(RETRY_EVERY);
        let is_replayed = is_in_bounds && is_due && self.replay_block(recording, serial, &amounts)?;
        (self.replay.amounts, self.replay.is_warm) = (amounts, is_replayed);
        self.replay.misses = if is_replayed { 0 } else { misses + u64::from(is_in_bounds) };
        Ok(is_replayed)
    }

    fn replay_block(&mut self, recording: &Recording, serial: u64, amounts: &[i64]) -> Flow<bool> {
        self.start_replay(serial)?;
        self.replay.is_on = true;
        let has_followed = follow(self, recording, amounts);
        self.replay.is_on = false;
        let ended = if has_followed {
            self.outcome.instructions += recording.instructions;
            for (ran, threads) in &self.replay.counts {
                self.outcome.instructions += ran.len() as u64;
                self.tally.count(ran.clone(), *threads);
            }
            self.outcome.used_approximate |= recording.used_approximate;
            self.outcome.replayed_blocks += 1;
            self.catch_up()
        } else {
            self.undo();
            Ok(())
        };
        self.put_warp_back();
        ended?;
        self.residents.started += u64::from(has_followed);
        self.residents.finished += u64::from(has_followed);
        self.postpone_probe();
        if self.fuel_used() > self.launch.fuel { self.out_of_fuel().map(|()| false) } else { Ok(has_followed) }
    }

    fn start_replay(&mut self, serial: u64) -> Flow {
        if self.blocks.is_empty() {
            let cluster = self.build_cluster()?;
            self.residents.vacant.push(cluster);
        }
        let (block, kernel) = (&mut self.blocks[SLOT], &self.program.functions[self.program.kernel]);
        (self.slot, block.serial, block.id) = (SLOT, serial, self.shape.block_id(serial));
        for registers in block.warps.iter_mut().map(|warp| &mut warp.registers) {
            if !self.replay.is_warm {
                registers.grow_to(kernel.slots);
                registers.clear();
            }
            registers.rows[..kernel.frame_slots].fill(Row::default());
        }
        for buffer in &mut self.memory.shared[..self.program.shared.len()] {
            buffer.fill_as_new();
            self.budget.surcharge += buffer.bytes.len() as u64 / 512;
        }
        let frame = Frame { pc: kernel.entry, function: self.program.kernel, top: kernel.slots, ..Frame::default() };
        self.path = Path { frame, ..Path::default() };
        let Replay { deferred, rows, counts, overwritten, old_bytes, .. } = &mut self.replay;
        deferred.clear();
        rows.clear();
        counts.clear();
        overwritten.clear();
        old_bytes.clear();
        self.emit(AccessEvent::BlockStarts { slot: SLOT, serial })
    }

    #[inline(always)]
    fn take_warp_out(&mut self, index: u32, live: u32) {
        self.put_warp_back();
        std::mem::swap(&mut self.warp, &mut self.blocks[SLOT].warps[index as usize]);
        (self.replay.warp, self.warp.index, self.warp.live) = (Some(index as usize), index as usize, live.into());
    }

    #[inline(always)]
    fn put_warp_back(&mut self) {
        if let Some(index) = self.replay.warp.take() {
            std::mem::swap(&mut self.warp, &mut self.blocks[SLOT].warps[index]);
        }
    }

    #[inline(always)]
    fn defer(&mut self, deferred: Deferred) {
        self.replay.deferred.push((self.warp.index as u32, self.warp.live as u32, self.path.frame.pc, deferred));
    }

    #[inline(never)]
    pub(super) fn defer_access(
        &mut self,
        Gathered { buffer, offsets, run, lanes, .. }: Gathered,
        same: Option<[u32; 8]>,
    ) {
        self.replay.rows.push(*offsets);
        self.defer(Deferred::Access { buffer, run, lanes: lanes as u32, same });
    }

    pub(in crate::machine) fn defer_sync(&mut self, event: SyncEvent) {
        // With no access since the last barrier there is nothing to order.
        let last = self.replay.deferred.last().map(|(.., deferred)| deferred);
        if !matches!(last, None | Some(Deferred::Sync(SyncEvent::BarrierCompletes { .. }))) {
            self.defer(Deferred::Sync(event));
        }
    }

    fn defer_update(&mut self, pc: u32, lanes: u32) {
        self.path.frame.pc = pc;
        let slots = sources(&self.program.code[pc as usize]).flat_map(Register::slots);
        self.replay.rows.extend(slots.map(|slot| self.warp.registers.rows[slot as usize]));
        self.defer(Deferred::Update { lanes });
    }

    #[inline(never)]
    pub(super) fn save_for_undo(&mut self, Gathered { buffer, offsets, access, lanes, .. }: Gathered) {
        let Buffer { bytes, unset, written, .. } = &self.memory[buffer];
        for range in ranges(offsets, lanes as u32, access.bytes()) {
            for old in [bytes, unset, written].into_iter().filter_map(|all| all.get(range.clone())) {
                self.replay.old_bytes.extend_from_slice(old);
            }
            self.replay.overwritten.push((buffer, range));
        }
    }

    fn undo(&mut self) {
        let mut rest = &self.replay.old_bytes[..];
        for (buffer, range) in self.replay.overwritten.iter().rev() {
            let Buffer { bytes, unset, written, .. } = &mut self.memory[*buffer];
            for now in [written, unset, bytes].into_iter().filter_map(|all| all.get_mut(range.clone())) {
                let (earlier, old) = rest.split_at(rest.len() - now.len());
                now.copy_from_slice(old);
                rest = earlier;
            }
        }
    }

    /// Does what has waited for the block's end.
    fn catch_up(&mut self) -> Flow {
        let (mut deferred, saved) = (std::mem::take(&mut self.replay.deferred), std::mem::take(&mut self.replay.rows));
        let mut rows = saved.iter();
        for (warp, live, pc, deferred) in deferred.drain(..) {
            self.take_warp_out(warp, live);
            self.path.frame.pc = pc;
            let instruction = &self.program.code[pc as usize];
            match deferred {
                Deferred::Access { buffer, run, lanes, same } => {
                    let (Op::Load(access) | Op::Store(access), Some(offsets)) = (&instruction.op, rows.next()) else {
                        continue;
                    };
                    let row = Gathered { buffer, offsets, run, access, lanes: lanes.into() };
                    self.emit(same.as_ref().map_or(AccessEvent::Loads(row), |same| AccessEvent::Stores { row, same }))?;
                }
                Deferred::Update { lanes } => {
                    for (slot, row) in sources(instruction).flat_map(Register::slots).zip(&mut rows) {
                        self.warp.registers.rows[slot as usize] = *row;
                    }
                    self.budget.surcharge += 2 * u64::from(lanes.count_ones());
                    self.perform(instruction, lanes.into())?;
                }
                Deferred::Sync(event) => self.sync(event),
            }
        }
        (self.replay.deferred, self.replay.rows) = (deferred, saved);
        Ok(())
    }
}

fn sources(instruction: &Instruction) -> impl Iterator<Item = Register> {
    instruction.sources.iter().filter_map(|source| source.register)
}
