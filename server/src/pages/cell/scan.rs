//! One pass over a stored buffer and its counterpart, which yields a page of values and all that the pictures need.
//! Blobs are decompressed as they are read, so a huge buffer costs time and no memory.

use std::io::{self, Read};

use warpdiff_repro::{Element, Number};

use super::layout::Layout;
use crate::store::StoredBlob;

pub(super) const PAGE_ROWS: u64 = 32;
/// A multiple of 8, so that a chunk's part of a bitmap is whole bytes.
const CHUNK: u64 = 1 << 14;

/// In rising order of interest: a tile shows the most interesting of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Equal,
    /// It differs, and the judge allows it.
    Near,
    /// It differs, with no judgement on that.
    Differs,
    Wrong,
    Unwritten,
}

pub(super) enum Judged {
    /// As between two cells.
    Not,
    AllRight,
    /// A bit for each element, set where it is wrong.
    Bitmap(StoredBlob),
}

pub(super) struct Buffers {
    pub(super) element: Element,
    pub(super) len: u64,
    pub(super) actual: StoredBlob,
    pub(super) expected: Option<StoredBlob>,
    pub(super) judged: Judged,
}

/// Which rows are wanted.
pub(super) struct Paging {
    /// Only elements at least this interesting are listed.
    pub(super) least: Finding,
    pub(super) page: u64,
}

pub(super) struct Row {
    pub(super) index: u64,
    pub(super) expected: Option<u64>,
    pub(super) actual: u64,
    pub(super) finding: Finding,
}

pub(super) struct Scan {
    pub(super) rows: Vec<Row>,
    /// On all the pages together.
    pub(super) listed: u64,
    /// None past the buffer's end.
    pub(super) tiles: Vec<Option<Finding>>,
    /// Differences by the number of bits in their distance.
    pub(super) by_distance: [u64; 65],
    /// Those that have no distance: NaN, infinite or never written.
    pub(super) beyond_measure: u64,
}

/// Whether the bits are poison. In a narrow integer, that is too likely to be a real value.
pub(super) fn is_unwritten(element: Element, bits: u64) -> bool {
    bits == element.poison() && (element.size() >= 4 || element.is_float())
}

/// In ULP for floats, and in ones for integers.
pub(super) fn distance(element: Element, expected: u64, actual: u64) -> Option<u64> {
    match (element.decode(expected), element.decode(actual)) {
        _ if is_unwritten(element, expected) || is_unwritten(element, actual) => None,
        (Number::Int(expected), Number::Int(actual)) => u64::try_from(expected.abs_diff(actual)).ok(),
        (a, b) => (a.as_f64().is_finite() && b.as_f64().is_finite()).then(|| element.ulp_distance(expected, actual)),
    }
}

struct Stream(Option<Box<dyn Read>>);

impl Stream {
    fn of(blob: Option<StoredBlob>) -> io::Result<Self> {
        Ok(Self(blob.map(StoredBlob::reader).transpose()?.map(|reader| Box::new(reader) as _)))
    }

    /// Fewer bytes at the end, and none without a blob.
    fn next(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.as_mut().map(|decoder| decoder.take(length).read_to_end(&mut bytes)).transpose()?;
        Ok(bytes)
    }
}

impl Buffers {
    pub(super) fn scan(self, layout: &Layout, paging: &Paging) -> io::Result<Scan> {
        let element = self.element;
        let len = self.len.min(self.actual.size / element.size() as u64);
        let unequal = if matches!(self.judged, Judged::Not) { Finding::Differs } else { Finding::Near };
        let mut bitmap = Stream::of(if let Judged::Bitmap(bitmap) = self.judged { Some(bitmap) } else { None })?;
        let (mut actual, mut expected) = (Stream::of(Some(self.actual))?, Stream::of(self.expected)?);
        let tiles = vec![None; layout.tiles().iter().product()];
        let mut scan = Scan { rows: Vec::new(), listed: 0, tiles, by_distance: [0; 65], beyond_measure: 0 };
        for start in (0..len).step_by(CHUNK as usize) {
            let length = CHUNK.min(len - start) * element.size() as u64;
            let (actual, expected, wrong) = (actual.next(length)?, expected.next(length)?, bitmap.next(CHUNK / 8)?);
            let mut expected = element.bits_in(&expected);
            for (offset, actual) in element.bits_in(&actual).enumerate() {
                let expected = expected.next();
                let is_wrong = wrong.get(offset / 8).is_some_and(|byte| byte >> (offset % 8) & 1 == 1);
                let finding = match expected {
                    _ if is_wrong && is_unwritten(element, actual) => Finding::Unwritten,
                    _ if is_wrong => Finding::Wrong,
                    Some(expected) if expected != actual => unequal,
                    _ => Finding::Equal,
                };
                scan.add(element, Row { index: start + offset as u64, expected, actual, finding }, layout, paging);
            }
        }
        Ok(scan)
    }
}

impl Scan {
    fn add(&mut self, element: Element, row: Row, layout: &Layout, paging: &Paging) {
        let tile = &mut self.tiles[layout.tile_of(row.index)];
        *tile = Some(row.finding).max(*tile);
        if let Some(expected) = row.expected.filter(|&expected| expected != row.actual) {
            match distance(element, expected, row.actual) {
                Some(distance) => self.by_distance[(u64::BITS - distance.leading_zeros()) as usize] += 1,
                None => self.beyond_measure += 1,
            }
        }
        if row.finding >= paging.least {
            if self.listed / PAGE_ROWS == paging.page {
                self.rows.push(row);
            }
            self.listed += 1;
        }
    }
}

impl Finding {
    pub(super) fn class(self) -> &'static str {
        ["equal", "near", "differs", "wrong", "unwritten"][self as usize]
    }
}
