//! Runs a block from the recording of another; see `record`.
//!
//! A block may leave the recorded paths at any step, and is then interpreted from its start. So its stores to global
//! memory can be undone, and its atomics and what it has to tell the checkers wait for its end.

use std::ops::Range;

use warpdiff_isa::vectorised;

use super::code::Form;
use super::memory::Transfer;
use super::record::{Recording, Step, sources};
use crate::event::{AccessEvent, Flow, Gathered, SyncEvent};
use crate::machine::Machine;
use crate::machine::access::Target;
use crate::memory::{Buffer, BufferId};
use crate::position::{Frame, Path};
use crate::program::ir::{Access, Op, Register};
use crate::row::{Active, Row, ranges};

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
        let misses = self.replay.misses;
        let is_replayed = (misses < PATIENCE || misses.is_multiple_of(RETRY_EVERY)) && self.replay_block(recording)?;
        (self.replay.is_warm, self.replay.misses) = (is_replayed, if is_replayed { 0 } else { misses + 1 });
        Ok(is_replayed)
    }

    fn replay_block(&mut self, recording: &Recording) -> Flow<bool> {
        self.check_hope()?;
        self.start_replay()?;
        self.replay.is_on = true;
        let has_followed = follow(self, recording);
        self.replay.is_on = false;
        let ended = if has_followed {
            self.outcome.instructions += recording.instructions;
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

    fn start_replay(&mut self) -> Flow {
        if self.blocks.is_empty() {
            let cluster = self.build_cluster()?;
            self.residents.vacant.push(cluster);
        }
        let serial = self.shape.first_block + self.cluster_at(self.residents.started);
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
        let Replay { deferred, rows, overwritten, old_bytes, .. } = &mut self.replay;
        deferred.clear();
        rows.clear();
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

    fn defer_update(&mut self, lanes: u32) {
        let slots = sources(&self.program.code[self.path.frame.pc as usize]).flat_map(Register::slots);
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

    #[inline(always)]
    fn run_routine(&mut self, pc: u32, active: &Active) -> bool {
        let fast = &self.fast.instructions[pc as usize];
        matches!(fast.form, Form::Plain(routine) | Form::Guarded(routine) if routine(self, fast, active))
    }

    #[cold]
    fn compute_slowly(&mut self, pc: u32, active: &Active) -> bool {
        self.path.frame.pc = pc;
        self.budget.surcharge += 2 * u64::from(active.mask.count_ones());
        self.perform(&self.program.code[pc as usize], active.mask.into()).is_ok()
    }

    fn leads_to_global_memory(&self, pc: u32, lane: u32) -> bool {
        let instruction = &self.program.code[pc as usize];
        let (Op::Load(access) | Op::Store(access)) = &instruction.op else { return false };
        let address = self.get(&instruction.sources[0], lane as usize).bits;
        matches!(self.target(access.space, address), Target::Buffer(BufferId::Allocation(_), _))
    }
}

vectorised! {
    /// False at the first step at which the block differs from the recorded one, or needs the slow path.
    fn follow(machine: &mut Machine<'_>, recording: &Recording) -> bool {
        let (rows, masks) = (&recording.rows[..], &recording.lanes[..]);
        for step in &recording.steps {
            let holds = match *step {
                Step::Compute { pc, lanes } => {
                    let active = &masks[lanes as usize];
                    machine.run_routine(pc, active) || machine.compute_slowly(pc, active)
                }
                Step::Routine { pc, lanes } => machine.run_routine(pc, &masks[lanes as usize]),
                Step::Set { slot, row, lanes } => {
                    masks[lanes as usize].write(&mut machine.warp.registers.rows[slot as usize], &rows[row as usize]);
                    true
                }
                Step::Expect { slot, row, lanes } => {
                    let (now, then) = (&machine.warp.registers.rows[slot as usize], &rows[row as usize]);
                    !in_any_lane!(masks[lanes as usize], now, then => now != then)
                }
                Step::Shared { pc, lanes, gather } => {
                    let (instruction, active) = (&machine.program.code[pc as usize], &masks[lanes as usize]);
                    let lanes = &recording.gathers[gather as usize];
                    let (&(Op::Load(access) | Op::Store(access)), Some(id)) = (&instruction.op, lanes.buffer) else {
                        return false;
                    };
                    let transfer = Transfer { instruction, access, lanes, active };
                    match (access.size, access.count) {
                        // As constants, these let the compiler leave the other cases out.
                        (4, 1) => move_shared(machine, id, &Transfer { access: Access { size: 4, count: 1, ..access }, ..transfer }),
                        _ => move_shared(machine, id, &transfer),
                    }
                    true
                }
                Step::Warp { index, live } => {
                    machine.take_warp_out(index, live);
                    true
                }
                Step::ExpectGlobal { pc, lane } => machine.leads_to_global_memory(pc, lane),
                Step::Update { pc, lanes } => {
                    machine.path.frame.pc = pc;
                    machine.defer_update(masks[lanes as usize].mask);
                    true
                }
                Step::Barrier { id } => {
                    machine.defer_sync(SyncEvent::BarrierCompletes { id: id as usize, is_whole_block: true });
                    true
                }
            };
            if !holds {
                return false;
            }
        }
        true
    }
}

#[inline(always)]
fn move_shared(machine: &mut Machine, id: BufferId, transfer: &Transfer) {
    match transfer.instruction.op {
        Op::Load(_) => transfer.load_bytes(machine, id),
        _ => transfer.store_bytes(machine, id),
    }
}
