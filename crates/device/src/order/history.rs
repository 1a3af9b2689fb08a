//! Who last used each byte, for the operations that the host has not waited for.
//!
//! Each allocation has a track for each lane and kind of use. A new use replaces an older one of its track: whatever
//! follows the new one follows the old one too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::Operation;
use super::clock::Stamp;
use crate::Use;
use crate::allocations::Allocation;

/// One operation's uses of one kind in one allocation.
pub(crate) struct Touch {
    /// As the host knows it.
    pub allocation: u64,
    pub name: Arc<str>,
    pub kind: Use,
    /// Ascending and apart, each with an index into the operation's sites.
    pub runs: Vec<(Range<usize>, usize)>,
}

impl Touch {
    pub fn plain(allocation: &Allocation, kind: Use, mut rows: Vec<Range<usize>>) -> Self {
        rows.sort_by_key(|row| row.start);
        let runs = merged(rows).into_iter().map(|bytes| (bytes, 0)).collect();
        Self { allocation: allocation.key(), name: allocation.name.clone(), kind, runs }
    }

    pub fn whole(allocation: &Allocation, kind: Use) -> Self {
        Self::plain(allocation, kind, std::iter::once(0..allocation.region.size as usize).collect())
    }
}

/// The union of ranges that are sorted by their starts.
pub(super) fn merged<T: Ord + Copy>(mut ranges: Vec<Range<T>>) -> Vec<Range<T>> {
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}

#[derive(Clone)]
pub(super) struct Run {
    pub bytes: Range<usize>,
    pub by: Rc<Operation>,
    pub site: usize,
    /// Of what a write left there. A run that was cut has none.
    pub hash: Option<u64>,
}

pub(super) struct Track {
    pub kind: Use,
    pub newest: Stamp,
    pub runs: Vec<Run>,
}

impl Track {
    pub fn overlapping(&self, bytes: &Range<usize>) -> &[Run] {
        &self.runs[self.window(bytes)]
    }

    fn window(&self, bytes: &Range<usize>) -> Range<usize> {
        let first = self.runs.partition_point(|run| run.bytes.end <= bytes.start);
        first..first + self.runs[first..].partition_point(|run| run.bytes.start < bytes.end)
    }

    fn overlay(&mut self, new: Vec<Run>) {
        let (Some(first), Some(last)) = (new.first(), new.last()) else { return };
        let window = self.window(&(first.bytes.start..last.bytes.end));
        let mut runs = Vec::with_capacity(new.len());
        for old in &self.runs[window.clone()] {
            let mut start = old.bytes.start;
            let covering = new[new.partition_point(|run| run.bytes.end <= start)..].iter().map(|run| &run.bytes);
            let end = old.bytes.end..old.bytes.end;
            for cover in covering.take_while(|bytes| bytes.start < old.bytes.end).chain([&end]) {
                let bytes = start..cover.start;
                if !bytes.is_empty() {
                    runs.push(Run { hash: old.hash.filter(|_| bytes == old.bytes), bytes, ..old.clone() });
                }
                start = cover.end;
            }
        }
        runs.extend(new);
        runs.sort_by_key(|run| run.bytes.start);
        self.runs.splice(window, runs);
    }
}

#[derive(Default)]
pub(crate) struct History {
    tracks: BTreeMap<u64, Vec<Track>>,
    /// The allocations whose tracks differ from when the host was last told what to watch.
    changed: BTreeSet<u64>,
}

impl History {
    pub fn allocations(&self) -> impl Iterator<Item = u64> {
        self.tracks.keys().copied()
    }

    /// The most recently used last.
    pub(super) fn tracks(&self, allocation: u64) -> &[Track] {
        self.tracks.get(&allocation).map_or(&[], Vec::as_slice)
    }

    pub(super) fn add(&mut self, allocation: u64, kind: Use, stamp: Stamp, runs: Vec<Run>) {
        let tracks = self.tracks.entry(allocation).or_default();
        let known = tracks.iter().position(|track| (track.kind, track.newest.lane) == (kind, stamp.lane));
        let mut track = Track { kind, newest: stamp, runs: known.map(|at| tracks.remove(at).runs).unwrap_or_default() };
        track.overlay(runs);
        tracks.push(track);
        self.changed.insert(allocation);
    }

    pub fn forget(&mut self, allocation: u64) {
        self.tracks.remove(&allocation);
    }

    /// Drops the tracks whose every use is done.
    pub(super) fn retire(&mut self, is_done: impl Fn(Stamp) -> bool) {
        self.change_all();
        self.tracks.retain(|_, tracks| {
            tracks.retain(|track| !is_done(track.newest));
            !tracks.is_empty()
        });
    }

    pub fn change_all(&mut self) {
        self.changed.extend(self.tracks.keys());
    }

    pub fn take_changed(&mut self) -> BTreeSet<u64> {
        std::mem::take(&mut self.changed)
    }
}
