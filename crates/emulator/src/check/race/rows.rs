//! A warp's plain access, a row of 32 neighbouring words at a time.
//!
//! Neighbouring words mostly have the same past, but for the thread. What a cell does with an access depends on a thread
//! only through how near it is and whether it is ordered. So the rules of `cell` are run for one word, and if they find
//! nothing, their change is made to every word that is like it.

use std::hint::black_box;

use warpdiff_isa::vectorised;

use super::record::{CELL, Cell, Record};
use super::{FUEL, Races};
use crate::check::Context;
use crate::event::{Flow, Gathered, Touch};
use crate::memory::{BufferId, Place};
use crate::row::{LANE_NUMBERS, ROW, Row, continuing, ranges};
use crate::value::{Lanes, Mask, first};

/// Fewer words than this are quicker one by one.
const FEW: u32 = 3;
/// After so many words that have few like them, the rest of the row goes one by one.
const MAX_MISSES: u32 = 3;

/// The bytes between the first lane and the last from which an access is taken to be all over its buffer.
const SCATTERED: usize = 1 << 16;

/// One access to some of the words from `first` on, which is a multiple of 32.
#[derive(Clone, Copy)]
struct Words<'a> {
    buffer: BufferId,
    first: usize,
    mask: u32,
    /// The lane that makes it, for each word.
    lanes: &'a Row,
    /// With its bytes, as lane 0 would make it.
    record: Record,
    touch: Touch,
}

impl Words<'_> {
    /// Each word with its lane.
    #[inline(always)]
    fn each(self) -> impl Iterator<Item = (usize, usize)> {
        Lanes(self.mask.into()).map(move |at| (self.first + at, self.lanes.0[at % ROW] as usize))
    }
}

impl Races<'_> {
    pub(super) fn observe_loads(&mut self, cx: &mut Context, row: Gathered) -> Flow {
        let (mut lanes, access) = (row.lanes as u32, row.access);
        if cx.memory.is_read_in_place(row.buffer) {
            // A vector load with no unused element is read as one.
            let (count, size) = if access.unused == 0 { (1, access.bytes()) } else { (access.count, access.size) };
            for skip in (0..count).filter(|&at| access.uses(at)).map(|at| at * size) {
                let bytes = ranges(row.offsets, lanes, size).map(|range| range.start + skip..range.end + skip);
                self.note_reads(cx, row.buffer, access, first(row.lanes), bytes);
            }
            return Ok(());
        }
        // Two lanes stand for all that read one address.
        if row.run.is_none() && self.order.is_uniform(cx) {
            let repeats = continuing(row.offsets, 0) & lanes & lanes << 1;
            lanes &= !(repeats & repeats << 1);
        }
        let elements = std::array::from_fn(|at| if row.access.uses(at) { lanes } else { 0 });
        observe_lanes(self, cx, &row, &elements, Touch::Read)?;
        if cx.program.has_compare_and_swap {
            let last = (0..row.access.count).rfind(|&at| row.access.uses(at)).unwrap_or(0);
            let offset = row.offsets.0[lanes.ilog2() as usize] as usize + last * row.access.size;
            self.remember_read(cx, cx.line(), row.buffer, offset / 4);
        }
        Ok(())
    }

    pub(super) fn observe_stores(&mut self, cx: &mut Context, row: Gathered, same: &[u32; 8]) -> Flow {
        for same_value in [false, true] {
            let elements = same.map(|same| row.lanes as u32 & if same_value { same } else { !same });
            if elements.iter().take(row.access.count).any(|&lanes| lanes != 0) {
                observe_lanes(self, cx, &row, &elements, Touch::Write { same_value })?;
            }
        }
        Ok(())
    }

    pub(super) fn observe_landings(&mut self, cx: &mut Context, row: Gathered) -> Flow {
        observe_lanes(self, cx, &row, &[row.lanes as u32; 8], Touch::Landing)
    }

    /// The words of `among` whose cells stand to their lanes as `cell` does to `lane`.
    #[inline(always)]
    fn alike(&self, cx: &Context, words: &Words, among: u32, cell: &Cell, lane: usize) -> u32 {
        let mut alike = among;
        for (records, slot) in self.shadows[words.buffer].planes(words.first).zip((0..CELL).rev()) {
            let old = cell[slot];
            alike &= records.like(old, lane, words.record, words.lanes, cx.shape.width);
            if old.bytes() != 0 && self.order.may_differ_by_thread(cx, old, lane) {
                let ordered = self.order.is_ordered(cx, old, lane);
                let agrees =
                    |at: usize| self.order.is_ordered(cx, records.get(at), words.lanes.0[at % ROW] as usize) == ordered;
                alike = Lanes(alike.into()).such_that(agrees) as u32;
            }
        }
        alike
    }
}

/// `elements` has the lanes that access each element of a vector.
fn observe_lanes(races: &mut Races, cx: &mut Context, row: &Gathered, elements: &[u32; 8], touch: Touch) -> Flow {
    let (&Gathered { buffer, access, .. }, offset) = (row, |lane: usize| row.offsets.0[lane % ROW] as usize);
    races.shadows.open(buffer);
    let record = races.record(cx, access, touch != Touch::Read);
    let words = Words { buffer, first: 0, mask: 0, lanes: &LANE_NUMBERS, record: record.by(0, 15), touch };
    if let (Some(start), 4, 1) = (row.run, access.size, access.count) {
        let (first, shift) = (start as usize / 4 / ROW * ROW, start / 4 % ROW as u32);
        let (lanes, mask) = (&rotated(shift), u64::from(elements[0]) << shift);
        observe_words(races, cx, Words { first, mask: mask as u32, lanes, ..words })?;
        return observe_words(races, cx, Words { first: first + ROW, mask: (mask >> ROW) as u32, lanes, ..words });
    }
    if offset(first(row.lanes)).abs_diff(offset((row.lanes | 1).ilog2() as usize)) > SCATTERED {
        // Read together first, the cells miss the cache at the same time and not in turn.
        for word in Lanes(row.lanes).map(|lane| offset(lane) / 4) {
            races.shadows[buffer].planes(word).for_each(|records| _ = black_box(records.get(word)));
        }
    }
    let mut packer = Packer { words, lanes: Row::default() };
    if access.size >= 4 {
        let (pieces, wide) = (access.bytes() / 4, access.size / 8);
        let all = elements.iter().take(access.count).fold(0, |all, lanes| all | lanes);
        let is_whole = elements.iter().take(access.count).all(|&lanes| lanes == all);
        for lane in Lanes(all.into()) {
            let taken = |piece: usize| elements[piece >> wide] >> lane & 1;
            let mask = if is_whole { (1 << pieces) - 1 } else { (0..pieces).map(|at| taken(at) << at).sum() };
            packer.add(races, cx, offset(lane) / 4, mask, lane)?;
        }
        return packer.flush(races, cx);
    }
    for (&lanes, skip) in elements.iter().zip((0..access.bytes()).step_by(access.size)) {
        for byte in (0..4).step_by(access.size) {
            packer.words.record = record.by(0, ((1 << access.size) - 1) << byte);
            for lane in Lanes(lanes.into()).filter(|&lane| (offset(lane) + skip) % 4 == byte) {
                packer.add(races, cx, (offset(lane) + skip) / 4, 1, lane)?;
            }
            packer.flush(races, cx)?;
        }
    }
    Ok(())
}

vectorised! {
    /// Each word's lane, when lane 0 has the word at `shift`.
    fn rotated(shift: u32) -> Row {
        let numbers = &LANE_NUMBERS;
        lanewise!(numbers => numbers.wrapping_sub(shift) % ROW as u32)
    }
}

/// Collects the words of lane after lane for as long as they are different words of one row.
struct Packer<'a> {
    words: Words<'a>,
    lanes: Row,
}

impl Packer<'_> {
    /// `mask` counts from `word`. An access is aligned to its size, so it stays within a row.
    #[inline(always)]
    fn add(&mut self, races: &mut Races, cx: &mut Context, word: usize, mask: u32, lane: usize) -> Flow {
        let (first, mask) = (word / ROW * ROW, mask << (word % ROW));
        if first != self.words.first || mask & self.words.mask != 0 {
            self.flush(races, cx)?;
        }
        (self.words.first, self.words.mask) = (first, self.words.mask | mask);
        Lanes(mask.into()).for_each(|at| self.lanes.0[at % ROW] = lane as u32);
        Ok(())
    }

    #[inline(always)]
    fn flush(&mut self, races: &mut Races, cx: &mut Context) -> Flow {
        let mask = std::mem::take(&mut self.words.mask);
        observe_words(races, cx, Words { mask, lanes: &self.lanes, ..self.words })
    }
}

#[inline(always)]
fn observe_words(races: &mut Races, cx: &mut Context, words: Words) -> Flow {
    if words.mask == 0 { Ok(()) } else { observe_row(races, cx, &words) }
}

vectorised! {
    fn observe_row(races: &mut Races<'_>, cx: &mut Context<'_>, words: &Words<'_>) -> Flow {
        let &Words { buffer: id, record, touch, .. } = words;
        let is_visit = cx.shape.ranks > 1
            && cx.program.slot_of(Place { buffer: Some(id), offset: 0 }).is_some_and(|owner| owner != cx.slot);
        for (word, lane) in words.each().take(if is_visit || races.may_be_early { ROW } else { 0 }) {
            let start = 4 * word + record.bytes().trailing_zeros() as usize;
            races.note_reach(cx, id, start..start + record.bytes().count_ones() as usize, record.by(lane, 0), lane)?;
        }
        races.open_page(cx, id, words.first, touch)?;
        if races.is_excused_rewrite(cx, id, record, touch) {
            return Ok(());
        }
        if races.shadows[id].may_be_in_flight(words.first, words.mask) {
            words.each().for_each(|(word, lane)| races.check_in_flight(cx, (id, word), record.by(lane, 0), touch));
        }
        let (mut pending, mut misses) = (words.mask, 0);
        while pending != 0 {
            let at = first(Mask::from(pending)) % ROW;
            let (word, lane) = (words.first + at, words.lanes.0[at] as usize);
            let cell = races.shadows[id].cell(word);
            pending &= pending - 1;
            cx.budget.surcharge += FUEL;
            let Some(change) = races.change_of(cx, cell, (id, word), record.by(lane, 0), lane, touch) else { continue };
            let is_worth_it = change.is_quiet && pending.count_ones() >= FEW && misses < MAX_MISSES;
            let alike = if is_worth_it { races.alike(cx, words, pending, &cell, lane) } else { 0 };
            let grown = if alike == 0 {
                races.shadows[id].put(word, &change)
            } else {
                cx.budget.surcharge += FUEL;
                races.shadows[id].put_row(words.first, alike | 1 << at, &cell, &change, record, words.lanes)
            };
            cx.budget.hold(grown)?;
            (pending, misses) = (pending & !alike, misses + u32::from(alike.count_ones() < FEW));
        }
        Ok(())
    }
}
