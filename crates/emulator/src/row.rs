//! A word for each lane of a warp, and loops over those: plain Rust, which the compiler vectorises for the function that it is inlined into.

use std::ops::Range;

use warpdiff_isa::vectorised;

use crate::value::Lanes;

pub(crate) const ROW: usize = 32;

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(align(64))]
pub(crate) struct Row(pub [u32; ROW]);

/// Evaluates an expression in each lane of some rows, which it knows by their own names.
macro_rules! lanewise {
    ($($row:ident),* => $value:expr) => {
        $crate::row::each(#[inline(always)] |lane| { $(let $row = $row.0[lane];)* $value })
    };
}

/// As `lanewise`, for a 64-bit value.
macro_rules! widely {
    ($($row:ident),* => $value:expr) => {
        $crate::row::Wide::new(#[inline(always)] |lane| { $(let $row = $row.0[lane];)* $value })
    };
}

/// Whether a condition holds in any active lane.
macro_rules! in_any_lane {
    ($active:expr, $($row:ident),* => $test:expr) => {
        $active.any(#[inline(always)] |lane| { $(let $row = $row.0[lane];)* $test })
    };
}

#[inline(always)]
pub(crate) fn filled<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; ROW] {
    let mut lanes = [T::default(); ROW];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

#[inline(always)]
pub(crate) fn each(value: impl Fn(usize) -> u32) -> Row {
    Row(filled(value))
}

/// A 64-bit value in each lane.
pub(crate) struct Wide(pub [u64; ROW]);

impl Wide {
    #[inline(always)]
    pub fn new(value: impl Fn(usize) -> u64) -> Self {
        Self(filled(value))
    }
}

/// The bits that are set in any lane.
#[inline(always)]
pub(crate) fn all_bits(value: impl Fn(usize) -> u32) -> u32 {
    let mut all = 0;
    for lane in 0..ROW {
        all |= value(lane);
    }
    all
}

#[inline(always)]
fn spread(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

pub(crate) static LANE_NUMBERS: Row = numbered(false);
static LANE_BITS: Row = numbered(true);

const fn numbered(as_bits: bool) -> Row {
    let (mut row, mut lane) = (Row([0; ROW]), 0);
    while lane < ROW {
        row.0[lane] = if as_bits { 1 << lane } else { lane as u32 };
        lane += 1;
    }
    row
}

/// Each lane's bit of a mask, from memory, where the compiler cannot tell the lanes apart.
#[inline(always)]
fn lane_bits() -> &'static Row {
    std::hint::black_box(&LANE_BITS)
}

/// The lanes for which `test` holds.
#[inline(always)]
pub(crate) fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    let bits = lane_bits();
    all_bits(
        #[inline(always)]
        move |lane| spread(test(lane)) & bits.0[lane],
    )
}

/// The lanes that run an instruction.
pub(crate) struct Active {
    pub mask: u32,
    /// All ones in each of them.
    pub row: Row,
}

impl Active {
    #[inline(always)]
    pub fn new(mask: u32) -> Self {
        let bits = lane_bits();
        Self { mask, row: lanewise!(bits => spread(mask & bits != 0)) }
    }

    #[inline(always)]
    pub fn any(&self, test: impl Fn(usize) -> bool) -> bool {
        0 != all_bits(
            #[inline(always)]
            move |lane| spread(test(lane)) & self.row.0[lane],
        )
    }

    /// Leaves the other lanes as they are. A short cut for a whole warp would send every result through the stack.
    #[inline(always)]
    pub fn write(&self, into: &mut Row, new: &Row) {
        let (old, taken) = (&*into, &self.row);
        *into = lanewise!(old, new, taken => old ^ (old ^ new) & taken);
    }
}

vectorised! {
    /// The lanes in which a predicate holds.
    pub(crate) fn odd_lanes(row: &Row) -> u32 {
        lanes_where(|lane| row.0[lane] & 1 != 0)
    }
}

vectorised! {
    pub(crate) fn blend(into: &mut Row, from: &Row, mask: u32) {
        Active::new(mask).write(into, from);
    }
}

/// The bytes that some lanes access, `bytes` each. Lanes that repeat or continue the one before share its range.
#[inline(always)]
pub(crate) fn ranges(offsets: &Row, lanes: u32, bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let joined = continuing(offsets, bytes as u32) & lanes & lanes << 1;
    let (firsts, lasts) = (Lanes((lanes & !joined).into()), Lanes((lanes & !(joined >> 1)).into()));
    firsts.zip(lasts).map(move |(first, last)| offsets.0[first % ROW] as usize..offsets.0[last % ROW] as usize + bytes)
}

vectorised! {
    /// The lanes whose offset is at most `bytes` past that of the lane before. It says nothing of lane 0.
    pub(crate) fn continuing(offsets: &Row, bytes: u32) -> u32 {
        let mut before = Row::default();
        before.0[1..].copy_from_slice(&offsets.0[..ROW - 1]);
        lanes_where(|lane| offsets.0[lane].wrapping_sub(before.0[lane]) <= bytes)
    }
}
