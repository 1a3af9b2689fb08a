//! What a launch leaves for the checks between launches: which bytes of global and constant memory it touched, how,
//! and on which line. It is read off the race checker's shadow when a page of that is given up.

use std::collections::HashMap;
use std::ops::Range;

use super::record::{Record, Records};
use super::shadow::Shadow;
use crate::lines::Line;
use crate::memory::address;
use crate::outcome::Runs;
use crate::program::ir::Strength;
use crate::row::ROW;
use crate::{AccessKind, Area, Footprint, Site};

const KINDS: [AccessKind; 5] =
    [AccessKind::Read, AccessKind::Write, AccessKind::StrongRead, AccessKind::StrongWrite, AccessKind::Atomic];

#[derive(Default)]
pub(crate) struct Collector {
    /// By allocation and kind.
    runs: HashMap<usize, [Runs; KINDS.len()]>,
    firsts: Vec<Record>,
    by_line: HashMap<Line, usize>,
}

fn kind_of(record: Record) -> AccessKind {
    match (record.strength(), record.writes()) {
        (Strength::Atomic, _) => AccessKind::Atomic,
        (Strength::Weak, false) => AccessKind::Read,
        (Strength::Weak, true) => AccessKind::Write,
        (_, false) => AccessKind::StrongRead,
        (_, true) => AccessKind::StrongWrite,
    }
}

impl Collector {
    pub fn add(&mut self, allocation: usize, record: Record, bytes: Range<usize>) {
        self.adder(allocation)(record, bytes);
    }

    fn adder(&mut self, allocation: usize) -> impl FnMut(Record, Range<usize>) {
        let Self { runs, firsts, by_line } = self;
        let runs = runs.entry(allocation).or_default();
        move |record, bytes| {
            let runs = &mut runs[kind_of(record) as usize];
            match runs.last_mut() {
                Some((last, _)) if last.contains(&bytes.start) => {}
                Some((last, site)) if last.end == bytes.start && firsts[*site].line() == record.line() => {
                    last.end = bytes.end;
                }
                _ => {
                    let site = *by_line.entry(record.line()).or_insert(firsts.len());
                    firsts.extend((site == firsts.len()).then_some(record));
                    runs.push((bytes, site));
                }
            }
        }
    }

    /// Takes the accesses to some words of the allocation with this index.
    pub fn gather(&mut self, allocation: usize, shadow: &Shadow, words: Range<usize>) {
        let mut add = self.adder(allocation);
        // A row whose words were all used alike goes as one.
        let words = words.step_by(ROW).flat_map(|first| {
            let is_even = !shadow.is_split(first) && shadow.planes(first).all(Records::is_even);
            let is_whole = is_even && shadow.cell(first).iter().all(|record| matches!(record.bytes(), 0 | 15));
            let step = if is_whole { ROW } else { 1 };
            (first..first + ROW).step_by(step).map(move |word| word..word + step)
        });
        for Range { start: word, end } in words {
            let cell = shadow.recorded(word);
            if !shadow.is_split(word) && cell.iter().all(|record| matches!(record.bytes(), 0 | 15)) {
                cell.into_iter().filter(|record| record.bytes() != 0).for_each(|it| add(it, 4 * word..4 * end));
                continue;
            }
            for (byte, at) in (0..4).zip(4 * word..) {
                let touches = |record: &Record| record.bytes() >> byte & 1 != 0;
                shadow.recorded_for_byte(word, byte).into_iter().filter(touches).for_each(|it| add(it, at..at + 1));
            }
        }
    }

    /// `site` is given a block's serial number, a thread and a line.
    pub fn finish(self, site: impl Fn(u64, usize, Line) -> Site) -> Footprint {
        let mut areas = Vec::new();
        for (allocation, by_kind) in self.runs {
            for (kind, mut runs) in KINDS.into_iter().zip(by_kind).filter(|(_, runs)| !runs.is_empty()) {
                // A page that was given up and read again is there twice.
                runs.sort_by_key(|(bytes, _)| bytes.start);
                let mut end = 0;
                runs.retain_mut(|(bytes, _)| {
                    bytes.start = bytes.start.max(end);
                    end = end.max(bytes.end);
                    bytes.start < bytes.end
                });
                areas.push(Area { allocation: address::of_allocation(allocation), kind, runs });
            }
        }
        areas.sort_by_key(|area| (area.allocation, area.kind));
        let sites = self.firsts.iter().map(|first| site(first.block(), first.thread(), first.line())).collect();
        Footprint { areas, sites, ..Footprint::default() }
    }
}
