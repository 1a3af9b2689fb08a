//! Holds an access against the few that a cell keeps, and decides which to go on keeping.
//!
//! A new access replaces those that it makes redundant; failing that, the one most like itself, so that accesses from other
//! warps and blocks survive. Forgetting can only hide a race, never invent one.

use super::Races;
use super::record::{CELL, Cell, Record, Standing};
use crate::check::Context;
use crate::event::Touch;
use crate::memory::BufferId;
use crate::position::Position;
use crate::program::ir::Strength;

const COVERED_WORTH: u32 = 4;

/// How far apart two threads are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Distance {
    Warp,
    Block,
    Grid,
}

/// What came of entering an access in a cell.
pub(super) struct Entry {
    pub slot: usize,
    /// The same plain read by a third thread would add nothing.
    pub is_settled: bool,
    /// It is not ordered after an access that it conflicts with, whether or not that is a fault.
    pub has_met_rival: bool,
}

/// What a new access does with an old one.
enum Succession {
    Keeps,
    Covers,
    Drops,
}

impl Succession {
    #[inline(always)]
    fn of(old: Record, new: Record, touch: Touch, ordered: bool) -> Self {
        let is_weak = new.strength() == Strength::Weak;
        let as_exposed = is_weak
            || old.strength() == new.strength()
                && new.scope() <= old.scope()
                && new.is_volatile_data() >= old.is_volatile_data();
        let changes = touch == Touch::Write { same_value: false };
        if old.standing() == Standing::Covered {
            Self::Covers
        } else if !old.is_within(new) {
            Self::Keeps
        } else if ordered && as_exposed && (new.writes() || !old.writes()) {
            // Whatever would race with the old access meets the new one too, but may store the same value as it.
            if new.is_current_store() && (changes || !old.is_current_store()) { Self::Covers } else { Self::Drops }
        } else if is_weak && changes && old.writes() {
            Self::Drops
        } else {
            Self::Keeps
        }
    }
}

/// `new` is by the running warp.
#[inline(always)]
pub(super) fn distance(at: &Position, old: Record, new: Record) -> Distance {
    if old.block() != new.block() {
        Distance::Grid
    } else if old.thread().wrapping_sub(at.thread(0)) < at.shape.width {
        Distance::Warp
    } else {
        Distance::Block
    }
}

impl Races<'_> {
    /// What came before the block's last barrier matters only to other blocks, and to them one of each kind will do.
    #[inline(always)]
    fn is_spent(&self, at: &Position, old: Record, others: &[Record], id: BufferId) -> bool {
        let is_past = |old: Record| old.time < self.order.last_barrier(at.slot) && old.block() == at.serial;
        let is_twin = |&other: &Record| is_past(other) && other.is_like(old) && other.standing() == old.standing();
        // A unit needs a proxy fence after it, which no barrier gives.
        is_past(old)
            && (!at.program.has_units && matches!(id, BufferId::Shared(_)) && at.shape.ranks == 1
                || others.iter().any(is_twin))
    }

    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        cx: &mut Context,
        cell: &mut Cell,
        (id, word): (BufferId, usize),
        new: Record,
        lane: usize,
        touch: Touch,
    ) -> Entry {
        let repeats = new.is_current_store() && touch == Touch::Write { same_value: true };
        let far = if let BufferId::Allocation(_) = id { Distance::Grid } else { Distance::Block };
        let [mut has_far_reader, mut has_write, mut has_raced, mut has_met_rival] = [false; 4];
        let (mut worths, mut covered, mut hidden_rival) = ([0; CELL], None::<(usize, Record)>, None);
        for at in 0..CELL {
            if cell[at].bytes() == 0 {
                continue;
            }
            let old = std::mem::take(&mut cell[at]);
            if old.standing() == Standing::Covered && !repeats || self.is_spent(cx, old, &cell[at + 1..], id) {
                continue;
            }
            let ordered = self.order.is_ordered(cx, old, lane);
            if !ordered && old.bytes() & new.bytes() != 0 && (old.writes() || new.writes()) {
                has_met_rival = true;
                match old.standing() {
                    Standing::Covered => hidden_rival = Some(old),
                    // By far the commonest pair, which `conflict` would take long to clear.
                    _ if old.is_device_atomic() && new.is_device_atomic() => {}
                    _ => has_raced |= self.conflict(cx, (id, word), old, new, touch),
                }
            }
            match Succession::of(old, new, touch, ordered) {
                Succession::Keeps => {
                    let is_overwritten =
                        touch == Touch::Write { same_value: false } && old.writes() && old.is_within(new);
                    let distance = distance(cx, old, new);
                    cell[at] = if is_overwritten { old.now(Standing::Overwritten) } else { old };
                    worths[at] = worth(old, new, distance);
                    has_far_reader |= distance == far && !ordered && old.is_plain_read() && old.bytes() == 15;
                    has_write |= old.writes();
                }
                // The latest is the least likely to be ordered before a rival.
                Succession::Covers if covered.is_none_or(|(_, kept)| kept.time <= old.time) => {
                    covered = Some((at, old))
                }
                Succession::Covers | Succession::Drops => {}
            }
        }
        if let Some(rival) = hidden_rival.filter(|_| !has_raced) {
            self.conflict(cx, (id, word), rival, new, touch);
        }
        if let Some((at, old)) = covered {
            (cell[at], worths[at]) = (old.now(Standing::Covered), COVERED_WORTH);
        }
        let slot = (0..CELL).fold(0, |victim, at| if worths[at] <= worths[victim] { at } else { victim });
        cell[slot] = new;
        Entry { slot, is_settled: has_far_reader && !has_write && !new.writes() && new.bytes() == 15, has_met_rival }
    }
}

/// Whether the word's accesses are to different bytes of it, and so many that one cell might lose some.
#[inline(always)]
pub(super) fn is_crowded(cell: &Cell, new: Record) -> bool {
    let is_mixed = cell.iter().any(|old| old.bytes() != 0 && old.bytes() != new.bytes());
    let needs_room =
        |old: &Record| old.standing() == Standing::Covered || new.writes() && old.bytes() & new.bytes() != 0;
    is_mixed && (cell.iter().all(|old| old.bytes() != 0) || cell.iter().any(needs_room))
}

/// How much is lost if a new access pushes an old one out. Those like it are worth least, and the nearest least of all.
#[inline(always)]
fn worth(old: Record, new: Record, distance: Distance) -> u32 {
    let unlike = if old.writes() { 2 * COVERED_WORTH } else { COVERED_WORTH };
    1 + distance as u32 + if old.is_like(new) { 0 } else { unlike }
}
