//! What a launch leaves for the checks between launches: which bytes of global and constant memory it touched, how,
//! and on which line. It is read off the race checker's shadow when a page of that is given up.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::readers::Readers;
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

/// A footprint in the making.
#[derive(Default)]
pub(in crate::check) struct Touched {
    /// None unless the launch asks for a footprint.
    pub(super) accesses: Option<Collector>,
    /// The parts of it that are no accesses.
    pub(super) conduct: Footprint,
}

impl Touched {
    /// Adds that of later blocks.
    pub fn absorb(&mut self, Self { accesses, conduct }: Self) {
        if let Some(later) = accesses {
            self.accesses.get_or_insert_default().absorb(later);
        }
        self.conduct.listens |= conduct.listens;
        self.conduct.releases |= conduct.releases;
        self.conduct.signals_host |= conduct.signals_host;
        self.conduct.launches_dependents |= conduct.launches_dependents;
    }
}

#[derive(Default)]
pub(crate) struct Collector {
    /// By allocation and kind.
    runs: BTreeMap<usize, [Runs; KINDS.len()]>,
    firsts: Vec<Record>,
    by_line: HashMap<Line, usize>,
    /// Their reads are all plain, and their lines have sites.
    pub(super) readers: Readers,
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

/// The index of the first access on a record's line.
fn site_of(firsts: &mut Vec<Record>, by_line: &mut HashMap<Line, usize>, record: Record) -> usize {
    *by_line.entry(record.line()).or_insert_with(|| {
        firsts.push(record);
        firsts.len() - 1
    })
}

impl Collector {
    pub fn add(&mut self, allocation: usize, record: Record, bytes: Range<usize>) {
        self.adder(allocation)(record, bytes);
    }

    fn adder(&mut self, allocation: usize) -> impl FnMut(Record, Range<usize>) {
        let Self { runs, firsts, by_line, .. } = self;
        let runs = runs.entry(allocation).or_default();
        move |record, bytes| {
            let runs = &mut runs[kind_of(record) as usize];
            match runs.last_mut() {
                Some((last, _)) if last.contains(&bytes.start) => {}
                Some((last, site)) if last.end == bytes.start && firsts[*site].line() == record.line() => {
                    last.end = bytes.end;
                }
                _ => runs.push((bytes, site_of(firsts, by_line, record))),
            }
        }
    }

    fn absorb(&mut self, later: Self) {
        let sites: Vec<_> = later.firsts.into_iter().map(|first| self.site(first)).collect();
        for (allocation, by_kind) in later.runs {
            for (own, theirs) in self.runs.entry(allocation).or_default().iter_mut().zip(by_kind) {
                own.extend(theirs.into_iter().map(|(bytes, site)| (bytes, sites[site])));
            }
        }
        self.readers.absorb(later.readers);
    }

    pub(super) fn site(&mut self, record: Record) -> usize {
        site_of(&mut self.firsts, &mut self.by_line, record)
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
    pub fn finish(mut self, site: impl Fn(u64, usize, Line) -> Site) -> Footprint {
        for (allocation, bytes, line) in self.readers.runs() {
            let (runs, site) =
                (&mut self.runs.entry(allocation).or_default()[AccessKind::Read as usize], self.by_line[&line]);
            match runs.last_mut() {
                Some((last, last_site)) if (last.end, *last_site) == (bytes.start, site) => last.end = bytes.end,
                _ => runs.push((bytes, site)),
            }
        }
        let mut areas = Vec::new();
        for (allocation, by_kind) in self.runs {
            for (kind, mut runs) in KINDS.into_iter().zip(by_kind).filter(|(_, runs)| !runs.is_empty()) {
                // Bytes may be there twice: from two parts, or from a page that was given up and read again.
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
