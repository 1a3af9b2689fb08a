//! How the addresses of a warp's lanes lie relative to each other. An instruction mostly has the same pattern in every warp
//! and every round of a loop, so what follows from it is worked out once.

use std::hint::black_box;

use warpdiff_isa::vectorised;

use crate::row::{Active, LANE_NUMBERS, ROW, Row, all_bits, lanes_where};
use crate::value::Lanes;

/// Lanes that are gathered together. In a 2-D block so many often read one address, or a run, where the warp does not.
pub(super) const GROUP: usize = 8;
const REMEMBERED: usize = 32;

/// What a pattern is of, beside its distances.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Key {
    pub mask: u32,
    /// Of each lane's access.
    pub bytes: u32,
    pub minds_collisions: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Pattern {
    /// From the first lane that takes part. Zero for those that take none.
    pub distances: Row,
    pub key: Key,
    pub least: i32,
    pub greatest: i32,
    pub is_aligned: bool,
    /// Each lane's access follows that of the lane before.
    pub is_run: bool,
    /// Two lanes have one address, and that is minded.
    pub collides: bool,
    /// From each lane of a group to the next, or `u32::MAX` if that varies.
    pub steps: [u32; ROW / GROUP],
}

/// The latest of each instruction, as far as there is room.
pub(crate) struct Patterns(Vec<Pattern>);

impl Default for Patterns {
    fn default() -> Self {
        Self(vec![Pattern::default(); REMEMBERED])
    }
}

impl Patterns {
    #[inline(always)]
    pub(super) fn of(&mut self, pc: u32, loads: bool) -> &mut Pattern {
        &mut self.0[(pc as usize + usize::from(loads)) % REMEMBERED]
    }
}

vectorised! {
    pub(super) fn differs(row: &Row, word: u32, active: &Active) -> bool {
        active.any(|lane| row.0[lane] != word)
    }
}

vectorised! {
    /// `addresses` has their low words.
    pub(super) fn learn(pattern: &mut Pattern, key: Key, addresses: &Row, active: &Active) {
        let (numbers, leader, taken) = (black_box(&LANE_NUMBERS), key.mask.trailing_zeros(), &active.row);
        let leading = addresses.0[leader as usize % ROW];
        pattern.distances = lanewise!(addresses, taken => addresses.wrapping_sub(leading) & taken);
        let distances = black_box(&pattern.distances);
        let (mut least, mut greatest) = (0, 0);
        for &distance in &distances.0 {
            (least, greatest) = (least.min(distance as i32), greatest.max(distance as i32));
        }
        let strays = lanewise!(distances, numbers => distances ^ numbers.wrapping_sub(leader).wrapping_mul(key.bytes));
        let is_run = !active.any(|lane| strays.0[lane] != 0);
        let gaps = lanewise!(numbers, distances => distances.wrapping_sub(key.bytes.wrapping_mul(numbers)));
        for (group, step) in pattern.steps.iter_mut().enumerate() {
            let is_even = |row: &Row| row.0[group * GROUP..][..GROUP] == [row.0[group * GROUP]; GROUP];
            *step = if is_even(&gaps) { key.bytes } else if is_even(distances) { 0 } else { u32::MAX };
        }
        pattern.is_aligned = all_bits(|lane| distances.0[lane]) & (key.bytes - 1) == 0;
        pattern.collides = key.minds_collisions && !is_run && collides(distances, key.mask);
        (pattern.key, pattern.least, pattern.greatest, pattern.is_run) = (key, least, greatest, is_run);
    }
}

#[inline(always)]
pub(super) fn has_gap(mask: u32) -> bool {
    (mask >> mask.trailing_zeros()).wrapping_add(1).count_ones() > 1
}

#[inline(always)]
fn collides(Row(distances): &Row, mask: u32) -> bool {
    let falls = lanes_where(|lane| distances[lane] <= distances[lane.saturating_sub(1)]) & mask & (mask - 1) != 0;
    if falls || has_gap(mask) {
        for lane in Lanes(mask.into()) {
            if lanes_where(|other| distances[other] == distances[lane % ROW]) & mask != 1 << lane {
                return true;
            }
        }
    }
    false
}
