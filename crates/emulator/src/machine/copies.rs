//! `cp.async`, `st.async` and `red.async`.
//!
//! A `cp.async` lands only when it is waited for, the latest that is legal, so a missing wait shows as stale data.

use std::collections::VecDeque;

use warpdiff_isa::Atomic;

use super::mbarrier::Update;
use super::{Flow, Machine};
use crate::event::{AccessEvent, Element, Gathered, Touch};
use crate::memory::{Buffer, BufferId, Place};
use crate::program::ir::{Access, AsyncCopy, Instruction, Space, Strength};
use crate::row::Row;
use crate::value::{Lanes, Mask, Value, first, has};

/// Words that one thread may have in flight; older ones land early.
const MAX_IN_FLIGHT: usize = 2048;
pub(super) const WORD: Access = Access::weak(Space::Generic, 4, 1);

/// What the fast path may have in flight for a warp.
const MAX_ROWS: usize = 64;

#[derive(Default)]
pub(crate) struct Copies {
    /// Empty until the warp starts a copy.
    lanes: Vec<Queue>,
    /// Those that the fast path has started. They are all later than those of `lanes`.
    rows: VecDeque<RowCopy>,
}

/// One `cp.async` by lanes that do not collide, of values that are set.
pub(super) struct RowCopy {
    pub buffer: BufferId,
    pub offsets: Row,
    pub lanes: Mask,
    /// A row for each of a lane's `words`.
    pub bits: [Row; 4],
    pub words: usize,
    pub group: u64,
}

#[derive(Default)]
struct Queue {
    committed: u64,
    /// Each word with its destination and its group.
    in_flight: VecDeque<(Place, Value, u64)>,
}

impl Copies {
    fn of(&mut self, lane: usize) -> &mut Queue {
        if lane >= self.lanes.len() {
            self.lanes.resize_with(lane + 1, Queue::default);
        }
        &mut self.lanes[lane]
    }

    fn has_only_rows(&self) -> bool {
        self.lanes.iter().all(|queue| queue.in_flight.is_empty())
    }

    /// The group that a copy by these lanes would be in, if they are all at the same one.
    fn common_group(&self, lanes: Mask) -> Option<u64> {
        let group = |lane: usize| self.lanes.get(lane).map_or(0, |queue| queue.committed);
        Some(group(first(lanes))).filter(|&common| Lanes(lanes).all(|lane| group(lane) == common))
    }

    /// The group of a new [`RowCopy`], if there may be one.
    pub(super) fn group_of_row(&self, lanes: Mask) -> Option<u64> {
        self.common_group(lanes).filter(|_| self.rows.len() < MAX_ROWS && self.has_only_rows())
    }

    pub(super) fn add_row(&mut self, copy: RowCopy) {
        self.rows.push_back(copy);
    }

    /// Hands each lane its part of the rows.
    fn take_rows_apart(&mut self) {
        while let Some(RowCopy { buffer, offsets, lanes, bits, words, group }) = self.rows.pop_front() {
            for (lane, at) in Lanes(lanes).flat_map(|lane| (0..words).map(move |at| (lane, at))) {
                let place = Place { buffer: Some(buffer), offset: offsets.0[lane] as usize + 4 * at };
                self.of(lane).in_flight.push_back((place, u64::from(bits[at].0[lane]).into(), group));
            }
        }
    }
}

impl Machine<'_> {
    pub(super) fn copy(&mut self, instruction: &Instruction, copy: &AsyncCopy, mask: Mask) -> Flow {
        if let AsyncCopy::PublishMap = copy {
            return self.publish_map(instruction, mask);
        }
        match *copy {
            AsyncCopy::Start { .. } => self.warp.copies.take_rows_apart(),
            AsyncCopy::Wait(pending) if let Some(group) = self.warp.copies.common_group(mask) => {
                self.finish_rows(mask, group.saturating_sub(pending as u64))?;
            }
            AsyncCopy::WaitAll => self.finish_rows(mask, u64::MAX)?,
            _ => {}
        }
        for lane in Lanes(mask) {
            let operand = |machine: &mut Self, at: usize| {
                instruction.sources.get(at).map(|it| machine.used(it, lane, "an address"))
            };
            match *copy {
                AsyncCopy::Start { size, ignorable } => {
                    let [to, from, read] = [0, 1, 2].map(|at| operand(self, at).unwrap_or(0));
                    let read = if !ignorable {
                        size.min(read as usize)
                    } else if read == 0 {
                        size
                    } else {
                        0
                    };
                    self.start_copy(lane, to, from, size, read)?;
                }
                AsyncCopy::Commit => self.warp.copies.of(lane).committed += 1,
                AsyncCopy::Wait(pending) => {
                    let due = self.warp.copies.of(lane).committed.saturating_sub(pending as u64);
                    self.finish_copies(lane, due)?;
                }
                AsyncCopy::WaitAll => self.finish_copies(lane, u64::MAX)?,
                AsyncCopy::Bulk(ref copy) => self.bulk_copy(instruction, copy, lane)?,
                AsyncCopy::Tensor(ref copy) => self.tensor_copy(instruction, copy, lane)?,
                AsyncCopy::PublishMap => {}
                AsyncCopy::BulkCommit => self.commit_bulk_group(lane),
                AsyncCopy::BulkWait { pending, only_reads } => self.wait_for_bulk_groups(lane, pending, only_reads)?,
                AsyncCopy::Remote { ref access, ref reduce } => {
                    let to = self.place_of(&instruction.sources[0], access, lane, true)?;
                    for (at, source) in instruction.sources[1..=access.count].iter().enumerate() {
                        self.land(
                            to.after(at * access.size),
                            Access { size: access.size, ..WORD },
                            lane,
                            self.get(source, lane),
                            reduce.as_deref(),
                        )?;
                    }
                    let barrier = operand(self, access.count + 1).unwrap_or(0);
                    self.complete_bytes(barrier, lane, access.bytes())?;
                }
            }
        }
        Ok(())
    }

    /// Reads `read` of `size` bytes; the rest are zero.
    fn start_copy(&mut self, lane: usize, to: u64, from: u64, size: usize, read: usize) -> Flow {
        let to = self.locate(Space::Shared, to, (size, size), lane, true)?;
        let from = if read == 0 { to } else { self.locate(Space::Global, from, (read, size), lane, false)? };
        for offset in (0..size).step_by(4) {
            let value = match read.saturating_sub(offset).min(4) {
                0 => Value::default(),
                size => self.read(from.after(offset), &Access { size, ..WORD }, lane)?,
            };
            let element = Element { place: to.after(offset), access: &WORD, lane };
            self.emit(AccessEvent::CopyStarts { to: element, bits: value.bits })?;
            let queue = self.warp.copies.of(lane);
            queue.in_flight.push_back((to.after(offset), value, queue.committed));
            if let Some((place, value, _)) =
                (queue.in_flight.len() > MAX_IN_FLIGHT).then(|| queue.in_flight.pop_front()).flatten()
            {
                self.finish_copy(place, lane, value)?;
            }
        }
        self.budget.surcharge += size as u64;
        Ok(())
    }

    /// Lands the oldest rows that are all of these lanes, and of groups before `due`.
    fn finish_rows(&mut self, mask: Mask, due: u64) -> Flow {
        let is_first = self.warp.copies.has_only_rows();
        while let Some(RowCopy { buffer, offsets, lanes, bits, words, .. }) =
            self.warp.copies.rows.pop_front_if(|copy| is_first && copy.group < due && copy.lanes & !mask == 0)
        {
            let access = &Access { count: words, ..WORD };
            self.emit(AccessEvent::CopiesLand(Gathered { buffer, offsets: &offsets, run: None, access, lanes }))?;
            let Buffer { bytes, unset, .. } = &mut self.memory[buffer];
            for lane in Lanes(lanes) {
                let range = offsets.0[lane] as usize..offsets.0[lane] as usize + 4 * words;
                for (word, row) in bytes[range.clone()].as_chunks_mut().0.iter_mut().zip(&bits) {
                    self.changes += u64::from(*word != row.0[lane].to_le_bytes());
                    *word = row.0[lane].to_le_bytes();
                }
                unset.get_mut(range).unwrap_or_default().fill(0);
            }
        }
        Ok(())
    }

    /// Lands a lane's copies of the groups before `due`.
    pub(super) fn finish_copies(&mut self, lane: usize, due: u64) -> Flow {
        if self.warp.copies.rows.iter().any(|copy| copy.group < due && has(copy.lanes, lane)) {
            self.warp.copies.take_rows_apart();
        }
        while let Some((place, value, _)) =
            self.warp.copies.of(lane).in_flight.pop_front_if(|(_, _, group)| *group < due)
        {
            self.finish_copy(place, lane, value)?;
        }
        Ok(())
    }

    fn finish_copy(&mut self, place: Place, lane: usize, value: Value) -> Flow {
        self.emit(AccessEvent::CopyLands(place))?;
        self.write_as(place, &WORD, lane, value, |_| Touch::Landing)
    }

    pub(super) fn land(
        &mut self,
        place: Place,
        access: Access,
        lane: usize,
        value: Value,
        update: Option<&Atomic>,
    ) -> Flow {
        let Some(update) = update else { return self.write(place, &access, lane, value) };
        let access = Access { strength: Strength::Atomic, ..access };
        let old = self.read(place, &access, lane)?;
        self.write(place, &access, lane, Value::computed_from(update.apply(old.bits, value.bits, 0), [old, value]))
    }

    pub(super) fn complete_bytes(&mut self, barrier: u64, lane: usize, bytes: usize) -> Flow {
        let place = self.locate(Space::SharedCluster, barrier, (8, 8), lane, true)?;
        self.update_mbarrier(place, lane, Update { completed_bytes: bytes as u64, releases: true, ..Update::default() })
            .map(drop)
    }
}
