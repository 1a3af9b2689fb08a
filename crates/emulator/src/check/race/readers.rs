//! For memory that a part reads in place, and that so has no shadow: the line that first read each byte.

use std::ops::Range;

use foldhash::HashMap;

use crate::lines::Line;
use crate::memory::byte_set::{BITS, PAGE, masks, runs};

/// By allocation and page.
#[derive(Default)]
pub(super) struct Readers(HashMap<(usize, usize), Box<Page>>);

struct Page {
    is_read: [u64; PAGE / BITS],
    lines: Vec<Line>,
    /// An index into those for each byte. None while there is only one.
    by_byte: Option<Box<[u8; PAGE]>>,
}

impl Page {
    fn add(&mut self, at: usize, bits: u64, line: Line) {
        let new = bits & !self.is_read[at];
        if new == 0 {
            return;
        }
        self.is_read[at] |= new;
        let index = self.lines.iter().position(|&known| known == line).unwrap_or(self.lines.len());
        // The bytes of any further lines go under the last one's name.
        let index = u8::try_from(index).unwrap_or(u8::MAX);
        self.lines.extend((usize::from(index) == self.lines.len()).then_some(line));
        if index > 0 {
            let by_byte = self.by_byte.get_or_insert_with(|| Box::new([0; PAGE]));
            runs(at, new).for_each(|run| by_byte[run].fill(index));
        }
    }

    /// Each within one word of `is_read`.
    fn runs(&self) -> impl Iterator<Item = (Range<usize>, Line)> {
        let mut read = self.is_read.iter().enumerate().flat_map(|(at, &bits)| runs(at, bits));
        let mut rest = 0..0;
        std::iter::from_fn(move || {
            let Range { start, end } = if rest.is_empty() { read.next()? } else { rest.clone() };
            let indices = self.by_byte.as_ref().map_or(&[][..], |by_byte| &by_byte[start..end]);
            let index = indices.first().copied().unwrap_or(0);
            rest = indices.iter().position(|&other| other != index).map_or(end, |len| start + len)..end;
            Some((start..rest.start, self.lines[usize::from(index)]))
        })
    }
}

impl Readers {
    /// `at` and `bits` are as in a bitmap of the whole allocation.
    pub fn add(&mut self, allocation: usize, at: usize, bits: u64, line: Line) {
        let blank = || Box::new(Page { is_read: [0; _], lines: Vec::new(), by_byte: None });
        self.0.entry((allocation, at * BITS / PAGE)).or_insert_with(blank).add(at % (PAGE / BITS), bits, line);
    }

    pub fn absorb(&mut self, later: Self) {
        for (key, theirs) in later.0 {
            let Some(own) = self.0.get_mut(&key) else {
                self.0.insert(key, theirs);
                continue;
            };
            for (run, line) in theirs.runs() {
                masks(run).for_each(|(at, bits)| own.add(at, bits, line));
            }
        }
    }

    /// In order, each with its allocation. Neighbours may be of one line.
    pub fn runs(&self) -> impl Iterator<Item = (usize, Range<usize>, Line)> {
        let mut pages: Vec<_> = self.0.iter().collect();
        pages.sort_unstable_by_key(|&(key, _)| key);
        pages.into_iter().flat_map(|(&(allocation, number), page)| {
            page.runs().map(move |(run, line)| (allocation, number * PAGE + run.start..number * PAGE + run.end, line))
        })
    }
}
