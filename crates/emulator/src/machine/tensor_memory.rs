//! Blackwell's tensor memory, and the `tcgen05` instructions that allocate it and move its data. Each is done as it is
//! issued, and only the checkers know that it is in flight.

use std::ops::Range;

use warpdiff_isa::matrix::{CHUNK, Cell, Descriptor, MoveShape, Tile};

use super::matrix::LANES;
use super::mbarrier::Update;
use super::step::GoesOn;
use super::{Flow, Machine};
use crate::event::{Operation, Queue, Spans, SyncEvent, UnitEvent};
use crate::memory::address::in_rank;
use crate::memory::{BufferId, Place, TENSOR_COLUMNS, TENSOR_LANES};
use crate::program::ir::{Access, Instruction, Space};
use crate::program::units::Tcgen05;
use crate::value::{Lanes, Mask, Value, low_bits};
use crate::{Action, Finding, FindingKind, Site, Stop, StopKind};

const LEAST_COLUMNS: usize = 32;

/// A block's share.
#[derive(Default)]
pub(crate) struct TensorMemory {
    /// Columns, each with where it was asked for.
    allocations: Vec<(Range<usize>, Site)>,
    is_relinquished: bool,
}

impl Machine<'_> {
    pub(super) fn tcgen05(&mut self, instruction: &Instruction, op: &Tcgen05, mask: Mask) -> Flow<GoesOn> {
        self.outcome.used_unverified = true;
        let is_by_one = matches!(op, Tcgen05::Commit | Tcgen05::Multiply { .. } | Tcgen05::Copy { .. });
        if !is_by_one && !self.gather_warp(instruction, mask)? {
            return Ok(false);
        }
        for lane in Lanes(if is_by_one { mask } else { 1 }) {
            let addresses = instruction.sources.iter().take(if let Tcgen05::Move { .. } = op { 2 } else { usize::MAX });
            let operands: Vec<_> = addresses.map(|source| self.used(source, lane, "an address")).collect();
            match *op {
                Tcgen05::Allocate => self.allocate_columns(operands[0], operands[1] as u32 as usize)?,
                Tcgen05::Free => self.free_columns(operands[0] as u16 as usize, operands[1] as u32 as usize)?,
                Tcgen05::Relinquish => self.blocks[self.slot].tensor_memory.is_relinquished = true,
                Tcgen05::Move { shape, stores, packs } => {
                    self.move_cells(instruction, &operands, shape, stores, packs)?
                }
                Tcgen05::Wait { stores } => {
                    self.unit(UnitEvent::Waits { queue: self.move_queue(stores), before: self.tickets, lanes: mask })?;
                }
                Tcgen05::Commit => self.commit_to_barriers(operands[0], operands.get(1).copied(), lane)?,
                Tcgen05::Multiply { kind, blocks, a_is_tile } => {
                    self.multiply_in_tensor_memory(&operands, kind, blocks, a_is_tile, lane)?;
                }
                Tcgen05::Copy { blocks, chunks, parts } => {
                    self.copy_to_cells(&operands, blocks, chunks, parts, lane)?
                }
            }
        }
        Ok(self.advance())
    }

    fn allocate_columns(&mut self, to: u64, columns: usize) -> Flow {
        let (site, memory) = (self.site(0, Action::Uses), &mut self.blocks[self.slot].tensor_memory);
        let is_free =
            |&start: &usize| memory.allocations.iter().all(|(it, _)| it.end <= start || start + columns <= it.start);
        let why = match () {
            () if !columns.is_power_of_two() || !(LEAST_COLUMNS..=TENSOR_COLUMNS).contains(&columns) => {
                Some("which is no power of two from 32 to 512")
            }
            () => memory.is_relinquished.then_some("after its block has relinquished the right to"),
        };
        if let Some(why) = why {
            return self.stop(
                StopKind::IllegalInstruction,
                format!("{} allocates {columns} columns of tensor memory, {why}", site.who()),
            );
        }
        let Some(start) = (0..TENSOR_COLUMNS).step_by(columns).find(is_free) else {
            return self.stop(StopKind::Unsupported, "the emulator cannot wait for tensor memory to become free");
        };
        memory.allocations.push((start..start + columns, site));
        let place = self.locate(Space::Shared, to, (4, 4), 0, true)?;
        self.write(place, &Access::weak(Space::Shared, 4, 1), 0, (start as u64).into())?;
        self.sync(SyncEvent::WarpSync { lanes: self.path.mask });
        Ok(())
    }

    fn free_columns(&mut self, start: usize, columns: usize) -> Flow {
        let allocations = &mut self.blocks[self.slot].tensor_memory.allocations;
        if allocations.extract_if(.., |(it, _)| *it == (start..start + columns)).count() > 0 {
            return Ok(());
        }
        let message =
            format!("{} frees {columns} columns of tensor memory from {start}, which are no allocation", self.who(0));
        self.stop(StopKind::IllegalInstruction, message)
    }

    /// For a block whose last thread exits.
    pub(super) fn check_tensor_memory_is_free(&self) -> Flow {
        let Some((columns, site)) = self.blocks[self.slot].tensor_memory.allocations.first() else { return Ok(()) };
        let message = format!(
            "{} allocates {} columns of tensor memory, and its block exits without tcgen05.dealloc",
            site.who(),
            columns.len()
        );
        Err(Box::new(Stop { kind: StopKind::TensorMemoryLeak, message, location: site.location.clone() }))
    }

    /// The cell that lies so far from an address, in the block of this rank.
    pub(super) fn locate_cell(&mut self, rank: usize, address: u64, (down, across): Cell, lane: usize) -> Flow<Place> {
        // CuTe keeps the byte of a scale factor in the top two bits.
        let (row, column) = ((address >> 16 & 0x3fff) as usize + down, (address & 0xffff) as usize + across);
        let slot = self.slot / self.shape.ranks * self.shape.ranks + rank;
        let mut allocations = self.blocks[slot].tensor_memory.allocations.iter();
        if row < TENSOR_LANES && allocations.any(|(columns, _)| columns.contains(&column)) {
            let buffer = Some(BufferId::Shared((slot + 1) * self.program.shared.len() - 1));
            return Ok(Place { buffer, offset: 4 * (row * TENSOR_COLUMNS + column) });
        }
        let site = self.site(lane, Action::Uses);
        let message =
            format!("{} uses lane {row} of column {column} of tensor memory, which is not allocated", site.who());
        let mend = "allocate as many columns as the matrices take, and free them only after their last use";
        self.outcome.findings.push(Finding::new(FindingKind::OutOfBounds, message.clone(), mend, vec![site]));
        self.stop(StopKind::IllegalAddress, message)
    }

    pub(super) fn write_cell(&mut self, spans: &mut Spans, place: Place, value: Value) {
        spans.add_write(place, 4, true);
        place.buffer.into_iter().for_each(|id| self.memory[id].store(place.offset, 4, value.extended(32, false)));
    }

    fn move_queue(&self, stores: bool) -> Queue {
        if stores { Queue::TensorStores(self.warp.index) } else { Queue::TensorLoads(self.warp.index) }
    }

    fn move_cells(
        &mut self,
        instruction: &Instruction,
        operands: &[u64],
        shape: MoveShape,
        stores: bool,
        packs: bool,
    ) -> Flow {
        // A warp reaches only its own quarter of the lanes, and kernels rely on the address's quarter being ignored.
        let address = operands[0] & 0x1f_ffff | ((self.warp.index % 4 * LANES) as u64) << 16;
        let (mut spans, rank, parts) = (Spans::default(), self.slot % self.shape.ranks, 1 + usize::from(packs));
        let (count, bits) = (instruction.results.len() + instruction.sources.len() - 2, 32 / parts as u32);
        for (lane, register) in (0..LANES).flat_map(|lane| (0..count).map(move |register| (lane, register))) {
            let (row, column) = shape.cell(lane, register);
            let (column, mut loaded) = (column * parts + lane / 16 * operands[1] as u16 as usize, Value::default());
            for part in 0..parts {
                let (place, shift) = (self.locate_cell(rank, address, (row, column + part), lane)?, part as u32 * bits);
                if stores {
                    let value = self.get(&instruction.sources[2 + register], lane);
                    self.write_cell(&mut spans, place, value.rearranged(|all| all >> shift & low_bits(bits)));
                } else {
                    loaded = loaded.with(self.unit_read(&mut spans, place, 4, lane)?.extended(bits, false), shift);
                }
            }
            instruction.results.get(register).into_iter().for_each(|&register| self.set(register, lane, loaded));
        }
        let operation =
            Operation { queue: self.move_queue(stores), ticket: self.next_ticket(), lane: 0, reduces: false };
        self.unit(UnitEvent::Issues(operation, &spans))
    }

    /// The ranks of the running block, or of its pair.
    pub(super) fn ranks_of_group(&self, blocks: usize) -> Flow<Range<usize>> {
        let first = self.slot % self.shape.ranks / blocks * blocks;
        if first + blocks > self.shape.ranks {
            return self
                .stop(StopKind::IllegalInstruction, "`.cta_group::2` needs a cluster with an even number of blocks");
        }
        Ok(first..first + blocks)
    }

    pub(super) fn tile_descriptor(&self, bits: u64) -> Flow<Descriptor> {
        let unknown =
            || self.stop(StopKind::Unsupported, format!("the emulator does not know the matrix descriptor {bits:#x}"));
        Descriptor::of_tcgen05(bits).map_or_else(unknown, Ok)
    }

    pub(super) fn tensor_core_operation(&mut self, lane: usize) -> Operation {
        Operation { queue: Queue::TensorCore(self.thread(lane)), ticket: self.next_ticket(), lane, reduces: false }
    }

    fn copy_to_cells(
        &mut self,
        operands: &[u64],
        blocks: usize,
        chunks: usize,
        parts: [usize; 4],
        lane: usize,
    ) -> Flow {
        let (rows, k, mut spans) = (0..(parts[3] + 1) * LANES, chunks * CHUNK / 4, Spans::default());
        let tile = Tile {
            descriptor: self.tile_descriptor(operands[1])?,
            rows,
            k,
            bits: 32,
            per_chunk: CHUNK / 4,
            is_transposed: false,
        };
        for rank in self.ranks_of_group(blocks)? {
            let words = self.read_tile(&mut spans, &tile, rank, lane)?;
            for (row, column) in (0..TENSOR_LANES).flat_map(|row| (0..k).map(move |column| (row, column))) {
                let place = self.locate_cell(rank, operands[0], (row, column), lane)?;
                self.write_cell(&mut spans, place, words.get((parts[row / LANES] * LANES + row % LANES) * k + column));
            }
        }
        self.budget.surcharge += (blocks * TENSOR_LANES * k) as u64;
        let operation = self.tensor_core_operation(lane);
        self.unit(UnitEvent::Issues(operation, &spans))
    }

    fn commit_to_barriers(&mut self, barrier: u64, ranks: Option<u64>, lane: usize) -> Flow {
        for rank in Lanes(ranks.unwrap_or(1) & low_bits(16)) {
            let barrier = self.locate(
                Space::SharedCluster,
                ranks.map_or(barrier, |_| in_rank(barrier, rank)),
                (8, 8),
                lane,
                true,
            )?;
            self.barrier_word(barrier, lane)?;
            let operation = self.tensor_core_operation(lane);
            self.unit(UnitEvent::WillArrive(operation))?;
            self.arrive_from_unit(barrier, operation.ticket, Update { arrivals: 1, ..Update::default() }, lane)?;
        }
        Ok(())
    }
}
