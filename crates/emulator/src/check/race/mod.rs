//! The race checker: two accesses to a byte, one a write, that happens-before does not order.
//!
//! As in ThreadSanitizer, each word has a cell of four past accesses, and a new access is held against those. `order`
//! says which are ordered, `cell` which to keep, and `conflict` what an unordered pair amounts to. A word whose bytes
//! are used apart is split: each byte then has a cell.
//!
//! It sees only the paths that these inputs take, and misses a race with an access that its cell had no room to keep.

mod cell;
mod conflict;
pub(super) mod flags;
mod footprint;
mod in_flight;
mod knowledge;
mod order;
mod readers;
mod record;
mod rows;
mod shadow;
mod units;
mod visits;
mod window;

use std::collections::BTreeSet;
use std::ops::Range;

use self::cell::{Distance, Entry, distance, is_crowded};
use self::flags::Flags;
use self::footprint::Collector;
pub(super) use self::footprint::Touched;
pub(crate) use self::knowledge::Knowledge;
use self::knowledge::Who;
use self::order::Order;
use self::record::{CELL, Cell, MAX_BLOCKS, Record};
use self::shadow::{Change, Shadow, Shadows};
use self::units::Units;
use self::visits::Visits;
use self::window::Window;
use super::Context;
use crate::event::{AccessEvent, Budget, Element, Flow, Settled, SyncEvent, Touch};
use crate::lines::Line;
use crate::memory::address::PARAMETERS;
use crate::memory::byte_set::{BITS, masks};
use crate::memory::sparse::sparse_zeros;
use crate::memory::{BufferId, Kind};
use crate::position::{Launched, Position};
use crate::program::ir::{Access, Strength};
use crate::shape::Shape;
use crate::value::Lanes;
use crate::{Action, Footprint, Module, Stop, StopKind, Suppression};

/// Stamps a word of global memory that two blocks have read and none has written.
const READ_BY_BLOCKS: u32 = u32::MAX;
const FUEL: u64 = 2;
/// In global memory, and again in shared memory.
const MAX_SPLIT_WORDS: usize = 1 << 15;
const RECENT_READS: usize = 4;

/// What is kept of a resident warp beside its order.
#[derive(Default)]
struct Warp {
    /// Where the program has a compare-and-swap: the word that each of the last few lines read, the latest last.
    recent_reads: Vec<(Line, BufferId, usize)>,
}

#[derive(Default)]
struct Block {
    /// The shared variable and the word of each mbarrier initialised since the cluster's last barrier.
    new_mbarriers: BTreeSet<(BufferId, usize)>,
    /// A library's line has read the status of other tiles.
    has_looked_back: bool,
    visits: Visits,
}

/// What the grids of one launch from the host share.
#[derive(Default)]
struct Launch {
    window: Window,
    touched: Touched,
    /// What was touched before `griddepcontrol.wait`.
    early: Option<Collector>,
}

/// What outlives a grid.
#[derive(Default)]
pub(super) struct Lasting {
    shadows: Shadows,
    launch: Launch,
}

impl Lasting {
    /// Gives up the shadows.
    pub fn end(&mut self, module: &Module, grids: &[Shape]) -> Option<Footprint> {
        let early = self.launch.early.take();
        let Touched { accesses, conduct } = self.end_with(|shadow| *shadow = Shadow::default());
        let finish = |collector: Collector| {
            collector.finish(|block, thread, line| module.site(grids, block, thread, line, Action::Uses))
        };
        let Footprint { areas, sites, .. } = finish(accesses?);
        Some(Footprint { areas, sites, early: early.map(finish).map(Box::new), ..conduct })
    }

    /// Empties the shadows for the next part.
    pub fn end_part(&mut self) -> Touched {
        self.end_with(Shadow::reset)
    }

    fn end_with(&mut self, empty: fn(&mut Shadow)) -> Touched {
        let Launch { mut touched, .. } = std::mem::take(&mut self.launch);
        self.shadows.close_all(|index, shadow| {
            if let Some(collector) = &mut touched.accesses {
                shadow.touched().for_each(|words| collector.gather(index, shadow, words));
            }
            empty(shadow);
        });
        touched
    }

    /// From the parts of the launch's only grid.
    pub fn take_over(&mut self, touched: Touched) {
        self.launch.touched = touched;
    }
}

pub(super) struct Races<'a> {
    launched: &'a Launched<'a>,
    shadows: &'a mut Shadows,
    order: Order,
    pub flags: Flags,
    launch: &'a mut Launch,
    units: Units,
    /// Accesses before `griddepcontrol.wait` are noted.
    may_be_early: bool,
    /// By slot, and by [`Position::resident_warp`].
    blocks: Vec<Block>,
    warps: Vec<Warp>,
    pub has_listened: bool,
    /// How many there is room for, in global and in shared memory.
    split_words: [usize; 2],
}

impl<'a> Races<'a> {
    pub fn new(launched: &'a Launched<'a>, Lasting { shadows, launch }: &'a mut Lasting, past: Knowledge) -> Self {
        if launched.launch.footprint {
            launch.touched.accesses.get_or_insert_default();
        }
        Self {
            launched,
            shadows,
            launch,
            order: Order::after(past),
            flags: Flags::default(),
            units: Units::new(launched),
            may_be_early: launched.launch.footprint && launched.launch.overlaps_previous,
            blocks: Vec::new(),
            warps: Vec::new(),
            has_listened: false,
            split_words: [0; 2],
        }
    }

    /// Answers what each thread knew as it put work in a stream.
    pub fn finish(self) -> Vec<Knowledge> {
        self.shadows.end_grid(self.launched.program.has_units);
        self.launch.touched.conduct.listens |= self.has_listened;
        self.launch.touched.conduct.releases |= self.order.any_release;
        self.launch.touched.conduct.signals_host |= self.launched.program.has_system_scope;
        self.order.queued
    }

    #[inline]
    pub fn read(&mut self, cx: &mut Context, element: Element) -> Flow {
        if element.access.strength != Strength::Atomic {
            self.observe(cx, element, Touch::Read)?;
        }
        if element.access.strength == Strength::Weak || cx.is_dropped() {
            return Ok(());
        }
        self.flags.note_read(cx, element, &self.order)?;
        let is_global = matches!(element.place.buffer, Some(BufferId::Allocation(_)));
        self.blocks[cx.slot].has_looked_back |= is_global && cx.is_on_library_line();
        // The toolkit's own kernels are spared a second look.
        self.has_listened |= cx.line() == Line::default() || cx.module.lines.is_users(cx.line());
        self.order.acquire_from(cx, element);
        Ok(())
    }

    #[inline]
    pub fn write(&mut self, cx: &mut Context, element: Element, touch: Touch) -> Flow {
        self.observe(cx, element, touch)?;
        if element.access.strength != Strength::Weak {
            if touch != (Touch::Write { same_value: true }) {
                self.flags.note_signal(cx, element, &mut self.order)?;
            }
            self.order.release_to(cx.at, cx.budget, element);
        }
        Ok(())
    }

    pub fn access(&mut self, cx: &mut Context, event: AccessEvent) -> Flow {
        match event {
            AccessEvent::Loads(row) => return self.observe_loads(cx, row),
            AccessEvent::Stores { row, same } => return self.observe_stores(cx, row, same),
            AccessEvent::BlockStarts { slot, serial } => return self.start_block(slot, serial),
            AccessEvent::Swaps(element) => self.note_guesses(cx, element),
            AccessEvent::CopyStarts { to, bits } => return self.start_copy(cx, to, bits),
            AccessEvent::CopiesStart { to, bits } => return self.start_copies(cx, to, bits),
            AccessEvent::CopiesLand(to) => return self.land_copies(cx, to),
            AccessEvent::CopyLands(to) => self.land_copy(to),
            AccessEvent::Samples(element) => self.check_sample(cx, element),
            AccessEvent::Exit { lanes, is_last_of_block } => self.check_exit(cx, lanes, is_last_of_block),
            AccessEvent::Free(id) => cx.budget.release(std::mem::take(self.shadows.open(id)).held_bytes()),
        }
        Ok(())
    }

    pub fn sync(&mut self, at: &Position, budget: &mut Budget, event: SyncEvent) {
        match event {
            SyncEvent::LaunchDependents => self.launch.touched.conduct.launches_dependents = true,
            SyncEvent::MbarrierInit(place) => {
                self.blocks[at.slot].new_mbarriers.extend(place.buffer.map(|id| (id, place.offset / 4)));
            }
            SyncEvent::MbarrierPassed { place, .. } if at.program.has_units => {
                self.units.waits.insert((at.resident_warp, place), at.line());
            }
            // Even a relaxed barrier makes an mbarrier ready for use; CUB relies on it.
            SyncEvent::ClusterCompletes => {
                for block in &mut self.blocks[at.shape.slots_of(at.cluster())] {
                    for (id, word) in std::mem::take(&mut block.new_mbarriers) {
                        self.shadows.open(id).forget(word..word + 2);
                    }
                }
            }
            SyncEvent::BarrierCompletes { is_whole_block: true, .. } if at.program.has_compare_and_swap => {
                self.warps[at.shape.warps_of(at.slot)].iter_mut().for_each(|warp| warp.recent_reads.clear());
            }
            _ => {}
        }
        self.order.sync(at, budget, event);
    }

    fn start_block(&mut self, slot: usize, serial: u64) -> Flow {
        if serial >= MAX_BLOCKS {
            let message = format!("the checkers follow at most {MAX_BLOCKS} blocks");
            return Err(Box::new(Stop::new(StopKind::OutOfFuel, message)));
        }
        let Launched { shape, program, .. } = self.launched;
        let variables = slot * program.shared.len()..(slot + 1) * program.shared.len();
        variables.clone().for_each(|index| self.shadows.open(BufferId::Shared(index)).clear());
        renew(&mut self.blocks, slot..slot + 1);
        renew(&mut self.warps, shape.warps_of(slot));
        self.units.waits.retain(|(warp, _), _| !shape.warps_of(slot).contains(warp));
        self.flags.start_block(slot);
        self.order.start_block(shape, slot, variables);
        Ok(())
    }

    /// The running instruction's access, as lane 0 would make it.
    #[inline]
    fn record(&self, at: &Position, access: &Access, writes: bool) -> Record {
        Record::new(at.serial, at.thread(0), self.order.now(at.slot), at.line(), access, writes)
    }

    /// The stamp of words to which a plain read from this block can add nothing: two threads that no writer could
    /// both be ordered after have read them already, and every write to them is ordered before this warp.
    #[inline(always)]
    fn settled_stamp(&self, slot: usize, id: BufferId) -> Option<u32> {
        match id {
            _ if self.order.any_release
                || self.launched.program.has_compare_and_swap
                || self.launched.program.has_units =>
            {
                None
            }
            BufferId::Allocation(_) => Some(READ_BY_BLOCKS),
            BufferId::Shared(_) if self.launched.shape.ranks == 1 => {
                Some(self.order.last_barrier(slot).wrapping_add(1))
            }
            BufferId::Shared(_) => None,
        }
    }

    /// Reads of memory that no thread writes matter only to the checks between launches.
    #[inline(always)]
    fn is_followed(&self, id: BufferId, is_read_only: bool) -> bool {
        !is_read_only || self.launch.touched.accesses.is_some() && id != BufferId::Allocation(PARAMETERS)
    }

    #[inline]
    pub fn settled(&self, slot: usize, id: BufferId, is_read_only: bool) -> Settled<'_> {
        match (self.shadows.get(id), self.settled_stamp(slot, id)) {
            _ if !self.is_followed(id, is_read_only) => Settled::Everything,
            (Some(shadow), Some(stamp)) if !shadow.settled.is_empty() => Settled::Stamped(&shadow.settled, stamp),
            _ => Settled::Nothing,
        }
    }

    fn observe(&mut self, cx: &mut Context, Element { place, access, lane }: Element, touch: Touch) -> Flow {
        let Some(id) = place.buffer.filter(|&id| self.is_followed(id, cx.memory[id].kind == Kind::Constant)) else {
            return Ok(());
        };
        if cx.memory.is_read_in_place(id) {
            self.note_reads(cx, id, access, lane, std::iter::once(place.offset..place.offset + access.size));
            return Ok(());
        }
        self.shadows.open(id);
        let mut record = self.record(cx, access, touch != Touch::Read);
        if access.may_be_data && flags::is_volatile_data(cx, record.writes()) {
            record = record.as_volatile_data();
        }
        self.observe_bytes(cx, (id, place.offset, access.size), record, lane, touch)
    }

    /// Of an allocation that the grid does not write, and that so needs no cells. `lane` is the first to read.
    #[inline]
    fn note_reads(
        &mut self,
        cx: &mut Context,
        id: BufferId,
        access: &Access,
        lane: usize,
        ranges: impl Iterator<Item = Range<usize>>,
    ) {
        let record = self.record(cx, access, false).by(lane, 0);
        let (BufferId::Allocation(index), Some(collector)) = (id, &mut self.launch.touched.accesses) else { return };
        collector.site(record);
        let was_read = &mut self.shadows.open(id).was_read;
        if was_read.is_empty() {
            *was_read = sparse_zeros(cx.memory[id].bytes.len().div_ceil(BITS));
        }
        for range in ranges {
            for (at, bits) in masks(range) {
                if bits & !was_read[at] != 0 {
                    was_read[at] |= bits;
                    collector.readers.add(index, at, bits, record.line());
                }
            }
        }
    }

    /// Notes the plain reads that a compare-and-swap is about to check.
    fn note_guesses(&mut self, cx: &mut Context, Element { place, access, .. }: Element) {
        let Some(id) = place.buffer else { return };
        let (swap, since, word) = (self.record(cx, access, true), self.order.last_barrier(cx.slot), place.offset / 4);
        for old in self.shadows.open(id).recorded(word) {
            if old.is_plain_read() && old.time >= since && distance(cx, old, swap) == Distance::Warp {
                cx.findings.excuse_reads_at(old.line());
            }
        }
        // Other warps' reads may have pushed this one's out of the word's cell.
        let recent = self.warps[cx.resident_warp].recent_reads.iter();
        recent.filter(|read| (read.1, read.2) == (id, word)).for_each(|read| cx.findings.excuse_reads_at(read.0));
    }

    fn remember_read(&mut self, at: &Position, line: Line, id: BufferId, word: usize) {
        let recent = &mut self.warps[at.resident_warp].recent_reads;
        recent.retain(|read| read.0 != line);
        recent.drain(..recent.len().saturating_sub(RECENT_READS - 1));
        recent.push((line, id, word));
    }

    /// The buffer's shadow is open. `size` is a power of two that divides `offset`, or less than a word.
    #[inline(always)]
    fn observe_bytes(
        &mut self,
        cx: &mut Context,
        (id, offset, size): (BufferId, usize, usize),
        record: Record,
        lane: usize,
        touch: Touch,
    ) -> Flow {
        let record = record.by(lane, ((1 << size.min(4)) - 1) << (offset % 4) & 15);
        if cx.program.has_compare_and_swap && record.is_plain_read() {
            self.remember_read(cx, record.line(), id, offset / 4);
        }
        self.note_reach(cx, id, offset..offset + size, record, lane)?;
        for word in offset / 4..(offset + size).div_ceil(4) {
            self.open_page(cx, id, word, touch)?;
            cx.budget.surcharge += FUEL;
            if self.is_excused_rewrite(cx, id, record, touch) {
                continue;
            }
            self.check_in_flight(cx, (id, word), record, touch);
            if let Some(change) = self.change_of(cx, self.shadows[id].cell(word), (id, word), record, lane, touch) {
                cx.budget.hold(self.shadows[id].put(word, &change))?;
            }
        }
        Ok(())
    }

    /// Notes an access to another block's shared memory, and one that may come before the previous kernel has ended.
    #[inline(always)]
    fn note_reach(&mut self, cx: &mut Context, id: BufferId, bytes: Range<usize>, record: Record, lane: usize) -> Flow {
        if cx.shape.ranks > 1 {
            self.note_visit(cx, id, bytes.start / 4, record, None);
        }
        if self.may_be_early { self.note_if_early(cx, id, bytes, record, lane) } else { Ok(()) }
    }

    #[cold]
    fn note_if_early(
        &mut self,
        cx: &mut Context,
        id: BufferId,
        bytes: Range<usize>,
        record: Record,
        lane: usize,
    ) -> Flow {
        let BufferId::Allocation(index) = id else { return Ok(()) };
        if !self.order.knows(cx, lane, 0, Who::Prerequisite, 0) {
            cx.budget.hold(bytes.len())?;
            self.launch.early.get_or_insert_default().add(index, record, bytes);
        }
        Ok(())
    }

    #[inline(always)]
    fn open_page(&mut self, cx: &mut Context, id: BufferId, word: usize, touch: Touch) -> Flow {
        if touch != Touch::Read && self.shadows[id].dropped(word).is_some() {
            return window::outside(cx);
        }
        if self.shadows[id].has_page(word) { Ok(()) } else { self.shadow_page(cx, id, word) }
    }

    #[inline(always)]
    fn is_excused_rewrite(&self, cx: &mut Context, id: BufferId, new: Record, touch: Touch) -> bool {
        let is_rewrite = touch == Touch::Write { same_value: true }
            && matches!(id, BufferId::Allocation(_))
            && new.strength() == Strength::Weak
            && cx.module.lines.is_librarys(new.line());
        cx.findings.suppresses(Suppression::RewriteInPlace, is_rewrite)
    }

    /// Holds an access against the asynchronous operations on its word.
    #[inline(always)]
    fn check_in_flight(&mut self, cx: &mut Context, (id, word): (BufferId, usize), new: Record, touch: Touch) {
        if let Some(copy) = self.shadows[id].copy_in_flight(word) {
            self.conflict(cx, (id, word), copy, new, touch);
        }
        if !self.shadows[id].units.is_empty() && touch != Touch::Landing {
            self.check_units(cx, (id, word), new);
        }
    }

    /// Holds an access against its word's cell. None if the word is split, and its bytes have taken the access.
    #[inline(always)]
    fn change_of(
        &mut self,
        cx: &mut Context,
        mut cell: Cell,
        (id, word): (BufferId, usize),
        new: Record,
        lane: usize,
        touch: Touch,
    ) -> Option<Change> {
        let wants_split = cell[CELL - 1].is_split() || is_crowded(&cell, new);
        if wants_split && self.observe_each_byte(cx, (id, word), new, lane, touch) {
            return None;
        }
        let Entry { slot, is_settled, has_met_rival } = self.enter(cx, &mut cell, (id, word), new, lane, touch);
        let stamp = self.settled_stamp(cx.slot, id).filter(|_| is_settled).unwrap_or(0);
        Some(Change { cell, slot, stamp, is_quiet: !has_met_rival })
    }

    /// False if there is no room to give each byte of the word a cell.
    #[inline(never)]
    fn observe_each_byte(
        &mut self,
        cx: &mut Context,
        (id, word): (BufferId, usize),
        new: Record,
        lane: usize,
        touch: Touch,
    ) -> bool {
        let made = &mut self.split_words[usize::from(matches!(id, BufferId::Shared(_)))];
        let Some((at, grown)) = self.shadows[id].split(word, *made < MAX_SPLIT_WORDS) else { return false };
        *made += usize::from(grown > 0);
        cx.budget.held_bytes += grown;
        for byte in Lanes(new.bytes().into()) {
            let mut cell = self.shadows[id].by_byte[at][byte];
            self.enter(cx, &mut cell, (id, word), new.of_byte(byte), lane, touch);
            self.shadows[id].by_byte[at][byte] = cell;
        }
        true
    }
}

/// Gives these items their defaults, and makes room for them first.
fn renew<T: Default>(items: &mut Vec<T>, range: Range<usize>) {
    items.resize_with(items.len().max(range.end), T::default);
    items[range].fill_with(T::default);
}
