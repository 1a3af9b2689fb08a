//! A set of offsets in a buffer: a bit for each byte, on the pages that have any.

use std::ops::Range;

use foldhash::HashMap;

use crate::value::low_bits;

pub(crate) const PAGE: usize = 4096;
const BITS: usize = u64::BITS as usize;

#[derive(Default)]
pub(crate) struct ByteSet(HashMap<usize, Box<[u64; PAGE / BITS]>>);

impl ByteSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of the pages on which it has any.
    pub fn extent(&self) -> usize {
        self.0.len() * PAGE
    }

    #[inline]
    pub fn insert(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let page = self.0.entry(start / PAGE).or_insert_with(|| Box::new([0; _]));
            let page_end = end.min((start / PAGE + 1) * PAGE);
            while start < page_end {
                let count = (page_end - start).min(BITS - start % BITS);
                page[start % PAGE / BITS] |= low_bits(count as u32) << (start % BITS);
                start += count;
            }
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
        for (first, mut bits) in
            pages.into_iter().flat_map(|(number, page)| (number * PAGE..).step_by(BITS).zip(**page))
        {
            while bits != 0 {
                let (skipped, count) = (bits.trailing_zeros(), (bits >> bits.trailing_zeros()).trailing_ones());
                let start = first + skipped as usize;
                match ranges.last_mut() {
                    Some(last) if last.end == start => last.end += count as usize,
                    _ => ranges.push(start..start + count as usize),
                }
                bits &= !low_bits(skipped + count);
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
            prop_assert_eq!(one.overlaps(&other), !plain.is_disjoint(&plain_other));
            one.absorb(&other);
            prop_assert!(one.ranges().is_sorted_by(|a, b| a.end < b.start));
            prop_assert!(one.ranges().into_iter().flatten().eq(plain.union(&plain_other).copied()));
        }
    }
}
