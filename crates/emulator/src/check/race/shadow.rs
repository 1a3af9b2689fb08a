//! What the race checker remembers of a buffer: a few past accesses to each word, as ThreadSanitizer does.

use std::ops::{Index, IndexMut, Range};

use super::record::{CELL, Cell, Record, Records};
use super::units::UnitShadow;
use crate::memory::BufferId;
use crate::row::{Active, ROW, Row};
use crate::value::Lanes;

const PAGE_ROWS: usize = 8;
const PAGE_WORDS: usize = PAGE_ROWS * ROW;

/// What an access does to a word's cell.
pub(super) struct Change {
    pub cell: Cell,
    /// Where the access now is.
    pub slot: usize,
    pub stamp: u32,
    /// It has met no rival, so the change is all that came of it.
    pub is_quiet: bool,
}

/// Cells fill from their last slot, and most words need only that. So a page has a plane for each slot that any of its
/// words has used.
#[derive(Clone, Default)]
struct Page {
    /// Plane after plane.
    records: Vec<Records>,
    /// In a plane. Zero until the page is touched.
    rows: usize,
    has_stamps: bool,
}

impl Page {
    fn held_bytes(&self) -> usize {
        self.records.capacity() * size_of::<Records>() + usize::from(self.has_stamps) * self.rows * size_of::<Row>()
    }

    /// Makes room for a cell. Gives the bytes that it took.
    #[inline(always)]
    fn make_room(&mut self, slot: usize) -> usize {
        let (wanted, capacity) = ((CELL - slot) * self.rows, self.records.capacity());
        if wanted <= self.records.len() {
            return 0;
        }
        self.records.reserve_exact(wanted - self.records.len());
        self.records.resize(wanted, Records::default());
        (self.records.capacity() - capacity) * size_of::<Records>()
    }

    #[inline(always)]
    fn planes_mut(&mut self, word: usize) -> impl Iterator<Item = (&mut Records, usize)> {
        let (rows, mut rest) = (self.rows, self.records.get_mut(word / ROW % PAGE_ROWS..).unwrap_or_default());
        (0..CELL).rev().map_while(move |slot| {
            let (records, after) = std::mem::take(&mut rest).split_first_mut()?;
            rest = after.get_mut(rows - 1..).unwrap_or_default();
            Some((records, slot))
        })
    }
}

/// How many asynchronous copies to a word have yet to land, and the latest of them.
#[derive(Clone, Copy, Default)]
pub(super) struct InFlight {
    pub copies: u32,
    pub start: Record,
    pub bits: u32,
}

/// What is known of a page whose cells were given up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dropped {
    Read,
    Written,
}

#[derive(Default)]
pub(crate) struct Shadow {
    pages: Vec<Page>,
    /// Those that have been touched, some perhaps twice.
    used_pages: Vec<usize>,
    /// Of the buffer.
    words: usize,
    /// By page; empty until one is dropped.
    dropped: Vec<Option<Dropped>>,
    /// The cells of the split words. Those from `split_words` on are spare.
    pub(super) by_byte: Vec<[Cell; 4]>,
    split_words: usize,
    /// For each word, a stamp under which further plain reads can add nothing to its cell; else zero. It is empty
    /// until there is one, and like all zeroed memory takes room only where it is written.
    pub(crate) settled: Vec<u32>,
    /// A bit for each byte that a part of this thread has read in place. The footprint needs only the first such read.
    pub(super) was_read: Vec<u64>,
    /// By word; empty until a copy to this buffer starts.
    pub(super) in_flight: Vec<InFlight>,
    pub(super) units: UnitShadow,
    is_open: bool,
}

impl Shadow {
    #[inline(always)]
    pub(super) fn has_page(&self, word: usize) -> bool {
        self.pages.get(word / PAGE_WORDS).is_some_and(|page| page.rows != 0)
    }

    /// In a buffer of `words`. Gives the bytes of data that the new page is for, and those that the shadow took.
    pub(super) fn allocate(&mut self, word: usize, words: usize) -> (usize, usize) {
        let is_first = self.used_pages.is_empty();
        self.used_pages.push(word / PAGE_WORDS);
        if self.pages.is_empty() {
            (self.pages, self.words) = (vec![Page::default(); words.div_ceil(PAGE_WORDS)], words);
        }
        let own = (words - Self::page_of(word).start).min(PAGE_WORDS);
        self.pages[word / PAGE_WORDS].rows = own.div_ceil(ROW);
        (4 * own, usize::from(is_first) * size_of_val(&self.pages[..]))
    }

    /// Gives the bytes that it frees.
    pub(super) fn drop_page(&mut self, word: usize) -> usize {
        let at = word / PAGE_WORDS;
        let Some(page) = (at < self.pages.len()).then(|| self.take_page(at)) else { return 0 };
        // A split word's mark counts as a write.
        let is_written = page.records.iter().any(Records::has_write);
        self.dropped.resize(self.pages.len(), None);
        self.dropped[at] = Some(if is_written { Dropped::Written } else { Dropped::Read });
        page.held_bytes()
    }

    #[inline(always)]
    pub(super) fn dropped(&self, word: usize) -> Option<Dropped> {
        *self.dropped.get(word / PAGE_WORDS)?
    }

    /// The slots in use for the row that `word` is in, the last first.
    #[inline(always)]
    pub(super) fn planes(&self, word: usize) -> impl Iterator<Item = &Records> {
        let (records, rows) =
            self.pages.get(word / PAGE_WORDS).map_or((&[][..], 0), |page| (&page.records[..], page.rows));
        let row = word / ROW % PAGE_ROWS;
        (0..CELL).map_while(move |plane| records.get(plane * rows + row).filter(|_| row < rows))
    }

    #[inline(always)]
    pub(super) fn cell(&self, word: usize) -> Cell {
        let mut cell = Cell::default();
        cell.iter_mut().rev().zip(self.planes(word)).for_each(|(record, records)| *record = records.get(word));
        cell
    }

    /// Gives the bytes that it took.
    #[inline(always)]
    pub(super) fn put(&mut self, word: usize, change: &Change) -> usize {
        let page = &mut self.pages[word / PAGE_WORDS];
        let grown = page.make_room(change.slot);
        page.planes_mut(word).for_each(|(records, slot)| records.set(word, change.cell[slot]));
        grown + self.stamp(word / ROW * ROW, 1 << (word % ROW), change.stamp)
    }

    /// Changes some words from `first` on as a cell like theirs was changed from `old`, by `new` as their lanes make it.
    #[inline(always)]
    pub(super) fn put_row(
        &mut self,
        first: usize,
        mask: u32,
        old: &Cell,
        change: &Change,
        new: Record,
        lanes: &Row,
    ) -> usize {
        let (page, words) = (&mut self.pages[first / PAGE_WORDS], Active::new(mask));
        let grown = page.make_room(change.slot);
        for (records, slot) in page.planes_mut(first) {
            if slot == change.slot {
                records.set_each(&words, new, lanes);
            } else {
                records.change_each(&words, old[slot], change.cell[slot]);
            }
        }
        grown + self.stamp(first, mask, change.stamp)
    }

    #[inline(always)]
    fn stamp(&mut self, first: usize, mask: u32, stamp: u32) -> usize {
        let page = &mut self.pages[first / PAGE_WORDS];
        if stamp == 0 && !page.has_stamps {
            return 0;
        }
        if self.settled.is_empty() {
            self.settled = vec![0; self.words.next_multiple_of(ROW)];
        }
        let stamps = &mut self.settled[first..first + ROW];
        match mask {
            u32::MAX => stamps.fill(stamp),
            _ => Lanes(mask.into()).for_each(|at| stamps[at % ROW] = stamp),
        }
        usize::from(!std::mem::replace(&mut page.has_stamps, true)) * page.rows * size_of::<Row>()
    }

    /// The index of a word's cells in `by_byte`, and the bytes by which that had to grow.
    pub(super) fn split(&mut self, word: usize, may_grow: bool) -> Option<(usize, usize)> {
        let (cell, at) = (self.cell(word), self.split_words);
        if cell[CELL - 1].is_split() {
            return Some((cell[CELL - 1].time as usize, 0));
        }
        let grows = at == self.by_byte.len();
        self.by_byte.extend((grows && may_grow).then(<[Cell; 4]>::default));
        *self.by_byte.get_mut(at)? = std::array::from_fn(|byte| cell.map(|record| record.of_byte(byte)));
        self.put(word, &Change { cell: [Record::split(at); CELL], slot: CELL - 1, stamp: 0, is_quiet: false });
        self.split_words = at + 1;
        Some((at, usize::from(grows) * size_of::<[Cell; 4]>()))
    }

    #[inline(always)]
    pub(super) fn is_split(&self, word: usize) -> bool {
        self.planes(word).next().is_some_and(|records| records.get(word).is_split())
    }

    /// The accesses to a word, or to its first byte if it is split.
    pub(super) fn recorded(&self, word: usize) -> Cell {
        self.recorded_for_byte(word, 0)
    }

    #[inline(always)]
    pub(super) fn recorded_for_byte(&self, word: usize, byte: usize) -> Cell {
        match self.cell(word) {
            [.., last] if last.is_split() => self.by_byte[last.time as usize][byte],
            cell => cell,
        }
    }

    /// The words of the page that `word` is in.
    pub(super) fn page_of(word: usize) -> Range<usize> {
        word / PAGE_WORDS * PAGE_WORDS..(word / PAGE_WORDS + 1) * PAGE_WORDS
    }

    /// The words of each page that has cells, in order.
    pub(crate) fn touched(&self) -> impl Iterator<Item = Range<usize>> {
        let mut used = self.used_pages.clone();
        used.sort_unstable();
        used.dedup();
        let words = used.into_iter().map(|at| at * PAGE_WORDS..at * PAGE_WORDS + self.pages[at].rows * ROW);
        words.filter(|words| !words.is_empty())
    }

    /// For the next part. It keeps the tables that are as long as the buffer.
    pub(super) fn reset(&mut self) {
        std::mem::take(&mut self.used_pages).into_iter().for_each(|at| _ = self.take_page(at));
        let Self { pages, words, settled, was_read, .. } = std::mem::take(self);
        *self = Self { pages, words, settled, was_read, ..Self::default() };
    }

    fn take_page(&mut self, at: usize) -> Page {
        let page = std::mem::take(&mut self.pages[at]);
        if page.has_stamps {
            self.settled.iter_mut().skip(at * PAGE_WORDS).take(PAGE_WORDS).for_each(|stamp| *stamp = 0);
        }
        page
    }

    pub fn held_bytes(&self) -> usize {
        size_of_val(&self.by_byte[..])
            + self.units.held_bytes()
            + self.pages.iter().map(Page::held_bytes).sum::<usize>()
    }

    pub fn forget(&mut self, words: Range<usize>) {
        for word in words {
            if let Some(page) = self.pages.get_mut(word / PAGE_WORDS).filter(|page| word % PAGE_WORDS < page.rows * ROW)
            {
                page.planes_mut(word).for_each(|(records, _)| records.set(word, Record::default()));
            }
        }
    }

    /// Forgets everything, but keeps the room.
    pub fn clear(&mut self) {
        self.pages.iter_mut().for_each(|page| page.records.clear());
        self.settled.fill(0);
        self.split_words = 0;
        self.in_flight.fill(InFlight::default());
        self.units.forget();
    }

    /// False if no asynchronous operation concerns these words from `first` on.
    #[inline(always)]
    pub(super) fn may_be_in_flight(&self, first: usize, mask: u32) -> bool {
        let is_copied = || Lanes(mask.into()).any(|at| self.copy_in_flight(first + at).is_some());
        !self.units.is_empty() || !self.in_flight.is_empty() && is_copied()
    }

    #[inline(always)]
    pub(super) fn copy_in_flight(&self, word: usize) -> Option<Record> {
        self.in_flight.get(word).filter(|word| word.copies > 0).map(|word| word.start)
    }
}

/// The shadow of each buffer. The table outlives a launch, so that one which touches few allocations pays for few.
#[derive(Default)]
pub(crate) struct Shadows {
    allocations: Vec<Shadow>,
    shared: Vec<Shadow>,
    /// The allocations that this launch has touched.
    opened: Vec<usize>,
}

impl Shadows {
    #[inline(always)]
    pub(super) fn get(&self, id: BufferId) -> Option<&Shadow> {
        match id {
            BufferId::Allocation(index) => self.allocations.get(index),
            BufferId::Shared(index) => self.shared.get(index),
        }
    }

    /// After this it can be indexed.
    #[inline(always)]
    pub(super) fn open(&mut self, id: BufferId) -> &mut Shadow {
        if self.get(id).is_none_or(|shadow| !shadow.is_open) {
            let (BufferId::Allocation(index) | BufferId::Shared(index)) = id;
            let all = if let BufferId::Shared(_) = id { &mut self.shared } else { &mut self.allocations };
            all.resize_with(all.len().max(index + 1), Shadow::default);
            all[index].is_open = true;
            self.opened.extend(matches!(id, BufferId::Allocation(_)).then_some(index));
        }
        &mut self[id]
    }

    /// Drops what means nothing to a later grid.
    pub(super) fn end_grid(&mut self, has_units: bool) {
        self.shared.clear();
        self.opened
            .iter()
            .filter(|_| has_units)
            .for_each(|&index| self.allocations[index].units = UnitShadow::default());
    }

    /// `close` is given each of global memory, with its allocation's index, and must leave it empty.
    pub(super) fn close_all(&mut self, mut close: impl FnMut(usize, &mut Shadow)) {
        self.opened.drain(..).for_each(|index| close(index, &mut self.allocations[index]));
    }
}

impl Index<BufferId> for Shadows {
    type Output = Shadow;

    #[inline(always)]
    fn index(&self, id: BufferId) -> &Shadow {
        match id {
            BufferId::Allocation(index) => &self.allocations[index],
            BufferId::Shared(index) => &self.shared[index],
        }
    }
}

impl IndexMut<BufferId> for Shadows {
    #[inline(always)]
    fn index_mut(&mut self, id: BufferId) -> &mut Shadow {
        match id {
            BufferId::Allocation(index) => &mut self.allocations[index],
            BufferId::Shared(index) => &mut self.shared[index],
        }
    }
}
