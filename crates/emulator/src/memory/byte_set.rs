//! A set of offsets in a buffer: a bit for each byte, on the pages that have any.

use std::ops::Range;

use foldhash::HashMap;

use crate::value::low_bits;

pub(crate) const PAGE: usize = 4096;
pub(crate) const BITS: usize = u64::BITS as usize;

/// For a bitmap with a bit for each byte: the index of each of its words that a range meets, and the bits there.
#[inline(always)]
pub(crate) fn masks(Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (start / BITS..end.div_ceil(BITS)).map(move |at| {
        let first = at * BITS;
        (at, low_bits((end - first).min(BITS) as u32) & !low_bits(start.saturating_sub(first) as u32))
    })
}

/// The other way round.
#[inline]
pub(crate) fn runs(at: usize, mut bits: u64) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let skipped = (bits != 0).then(|| bits.trailing_zeros())?;
        let end = skipped + (bits >> skipped).trailing_ones();
        bits &= !low_bits(end);
        Some(at * BITS + skipped as usize..at * BITS + end as usize)
    })
}

#[derive(Default)]
pub(crate) struct ByteSet(HashMap<usize, Box<[u64; PAGE / BITS]>>);

impl ByteSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.values().flat_map(|page| page.iter()).map(|bits| bits.count_ones() as usize).sum()
    }

    /// The bytes of the pages on which it has any.
    pub fn extent(&self) -> usize {
        self.0.len() * PAGE
    }

    #[inline]
    pub fn insert(&mut self, range: Range<usize>) {
        for number in range.start / PAGE..range.end.div_ceil(PAGE) {
            let (page, first) = (self.0.entry(number).or_insert_with(|| Box::new([0; _])), number * PAGE);
            masks(range.start.saturating_sub(first)..PAGE.min(range.end - first))
                .for_each(|(at, bits)| page[at] |= bits);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        for (&number, theirs) in &other.0 {
            let own = self.0.entry(number).or_insert_with(|| Box::new([0; _]));
            own.iter_mut().zip(theirs.iter()).for_each(|(own, theirs)| *own |= theirs);
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (fewer, more) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        let mut pairs = fewer.0.iter().filter_map(|(number, one)| Some((one, more.0.get(number)?)));
        pairs.any(|(one, other)| one.iter().zip(other.iter()).fold(0, |both, (one, other)| both | one & other) != 0)
    }

    /// Ascending and apart.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        let mut pages: Vec<_> = self.0.iter().collect();
        pages.sort_unstable_by_key(|&(number, _)| number);
        let mut ranges = Vec::<Range<usize>>::new();
        let words = pages.into_iter().flat_map(|(number, page)| (number * PAGE / BITS..).zip(page.iter()));
        for run in words.flat_map(|(at, &bits)| runs(at, bits)) {
            match ranges.last_mut() {
                Some(last) if last.end == run.start => last.end = run.end,
                _ => ranges.push(run),
            }
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn sets(ranges: Vec<(usize, usize)>) -> (ByteSet, BTreeSet<usize>) {
        let mut set = ByteSet::default();
        ranges.iter().for_each(|&(start, len)| set.insert(start..start + len));
        (set, ranges.into_iter().flat_map(|(start, len)| start..start + len).collect())
    }

    proptest! {
        #[test]
        fn it_is_a_set(lists in prop::array::uniform2(prop::collection::vec((PAGE - 400..PAGE + 400, 0..150usize), 0..4))) {
            let [(mut one, plain), (other, plain_other)] = lists.map(sets);
            prop_assert_eq!(one.len(), plain.len());
            prop_assert_eq!(one.overlaps(&other), !plain.is_disjoint(&plain_other));
            one.absorb(&other);
            prop_assert!(one.ranges().is_sorted_by(|a, b| a.end < b.start));
            prop_assert!(one.ranges().into_iter().flatten().eq(plain.union(&plain_other).copied()));
        }
    }
}
