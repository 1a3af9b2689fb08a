//! Loops over the lanes of a row: plain Rust, compiled with and without AVX2 and chosen at run time.

use multiversion::multiversion;

use crate::machine::registers::{ROW, Row};

/// Evaluates an expression in each lane of some rows, which it knows by their own names.
macro_rules! lanewise {
    ($($row:ident),* => $value:expr) => {
        $crate::simd::rows::each(#[inline(always)] |lane| { $(let $row = $row.0[lane];)* $value })
    };
}

/// As `lanewise`, for a 64-bit value.
macro_rules! widely {
    ($($row:ident),* => $value:expr) => {
        $crate::simd::rows::Wide::new(#[inline(always)] |lane| { $(let $row = $row.0[lane];)* $value })
    };
}

/// Keeps each loop in a function of its own. Inlined into the interpreter, rows are split into 32 scalars and never
/// vectorised again.
#[inline(never)]
pub(super) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"))]
    fn dispatch<T, F: FnOnce() -> T>(work: F) -> T {
        work()
    }
    dispatch(work)
}

#[inline(always)]
fn filled<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; ROW] {
    let mut lanes = [T::default(); ROW];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

#[inline(always)]
pub(super) fn each(value: impl Fn(usize) -> u32) -> Row {
    vectorised(
        #[inline(always)]
        move || Row(filled(value)),
    )
}

/// A 64-bit value in each lane.
pub(super) struct Wide(pub [u64; ROW]);

impl Wide {
    #[inline(always)]
    pub fn new(value: impl Fn(usize) -> u64) -> Self {
        vectorised(
            #[inline(always)]
            move || Self(filled(value)),
        )
    }
}

/// The bits that are set in any lane.
#[inline(always)]
pub(super) fn all_bits(value: impl Fn(usize) -> u32) -> u32 {
    vectorised(
        #[inline(always)]
        move || {
            let mut all = 0;
            for lane in 0..ROW {
                all |= value(lane);
            }
            all
        },
    )
}

#[inline(always)]
fn spread(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

/// Each lane's bit of a mask, from memory, where the compiler cannot tell the lanes apart.
pub(super) static LANE_BITS: Row = {
    let (mut row, mut lane) = (Row([0; ROW]), 0);
    while lane < ROW {
        row.0[lane] = 1 << lane;
        lane += 1;
    }
    row
};

/// The lanes for which `test` holds.
#[inline(always)]
pub(super) fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    let bits = std::hint::black_box(&LANE_BITS);
    all_bits(
        #[inline(always)]
        move |lane| spread(test(lane)) & bits.0[lane],
    )
}

/// The lanes in which a predicate holds.
#[inline(always)]
pub(crate) fn odd_lanes(row: &Row) -> u32 {
    lanes_where(|lane| row.0[lane] & 1 != 0)
}

#[inline(always)]
pub(crate) fn blend(into: &mut Row, from: &Row, mask: u32) {
    let (bits, old) = (std::hint::black_box(&LANE_BITS), &*into);
    *into = each(move |lane| old.0[lane] ^ (old.0[lane] ^ from.0[lane]) & spread(mask & bits.0[lane] != 0));
}
