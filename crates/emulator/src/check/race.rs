//! The race checker: two accesses to a byte, one a write, that happens-before does not order.
//!
//! A word's cell keeps four past accesses. A new one replaces those that it makes redundant; failing that, the one most
//! like itself, so that accesses from other warps and blocks survive. Forgetting can only hide a race, never invent one.
//! Strong accesses (atomic, volatile, relaxed) do not race while each is within the other's scope.
//!
//! One race is excused, since the CUDA programming guide teaches it: a plain read among atomics that only gives a
//! compare-and-swap its first guess. The swap checks what was read.

use super::findings::Key;
use super::shadow::{MAX_BLOCKS, Record, Touch};
use crate::lines::Line;
use crate::machine::access::Place;
use crate::machine::registers::Row;
use crate::machine::{Flow, Machine};
use crate::memory::{BufferId, Kind};
use crate::program::ir::{Access, Scope, Strength};
use crate::value::{Lanes, Mask, has};
use crate::{Finding, FindingKind, Stop, StopKind};

/// How far apart two threads are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    Warp,
    Block,
    Grid,
}

/// Stamps a word of global memory that two blocks have read and none has written.
const READ_BY_BLOCKS: u32 = u32::MAX;
const FUEL: u64 = 2;
const RECENT_READS: usize = 4;

impl Machine<'_> {
    pub fn check_serial(&self, serial: u64) -> Flow {
        if self.launch.checks && serial >= MAX_BLOCKS {
            return Err(Box::new(Stop::new(
                StopKind::OutOfFuel,
                format!("the checkers follow at most {MAX_BLOCKS} blocks"),
            )));
        }
        Ok(())
    }

    /// The running instruction's access, as lane 0 would make it.
    #[inline]
    pub(super) fn record(&self, access: &Access, writes: bool) -> Record {
        let block = &self.blocks[self.slot];
        Record::new(block.serial, self.thread(0), block.order.now, self.line(), access, writes)
    }

    /// The stamp of words to which a plain read by the running warp can add nothing: two threads that no writer could
    /// both be ordered after have read them already, and every write to them is ordered before this warp.
    #[inline(always)]
    pub fn settled_stamp(&self, id: BufferId) -> Option<u32> {
        match id {
            _ if self.any_release || self.program.has_compare_and_swap => None,
            BufferId::Allocation(_) => Some(READ_BY_BLOCKS),
            BufferId::Shared(_) if self.shape.ranks == 1 => {
                Some(self.blocks[self.slot].order.last_barrier.wrapping_add(1))
            }
            BufferId::Shared(_) => None,
        }
    }

    /// One element of one lane's access.
    pub fn observe(&mut self, place: Place, access: &Access, lane: usize, touch: Touch) -> Flow {
        let Some(id) = place.buffer.filter(|&id| self.memory[id].kind != Kind::Constant) else { return Ok(()) };
        let record = self.record(access, touch != Touch::Read);
        self.observe_bytes(id, place.offset, access.size, record, lane, touch)
    }

    /// Notes the plain reads that a compare-and-swap at `place` is about to check.
    pub fn note_guesses(&mut self, place: Place, access: &Access) {
        let Some(id) = place.buffer else { return };
        let (swap, since) = (self.record(access, true), self.blocks[self.slot].order.last_barrier);
        for old in self.memory[id].shadow.recorded(place.offset / 4) {
            if old.is_plain_read() && old.time >= since && self.distance(old, swap) == Distance::Warp {
                self.findings.excuse_reads_at(old.line());
            }
        }
        // Other warps' reads may have pushed this one's out of the word's cell.
        for &(line, ..) in self.warp.order.recent_reads.iter().filter(|read| (read.1, read.2) == (id, place.offset / 4))
        {
            self.findings.excuse_reads_at(line);
        }
    }

    fn remember_read(&mut self, line: Line, id: BufferId, word: usize) {
        let recent = &mut self.warp.order.recent_reads;
        recent.retain(|read| read.0 != line);
        recent.drain(..recent.len().saturating_sub(RECENT_READS - 1));
        recent.push((line, id, word));
    }

    /// A plain load by several lanes.
    pub fn observe_loads(&mut self, id: BufferId, offsets: &Row, access: &Access, lanes: Mask) -> Flow {
        let (record, uniform) = (self.record(access, false), self.warp.order.is_uniform());
        let mut earlier = [u32::MAX; 2];
        for lane in Lanes(lanes) {
            let offset = offsets.0[lane % 32];
            // Two lanes stand for all that read one address.
            let elements = if uniform && earlier == [offset; 2] { 0 } else { access.count };
            for at in (0..elements).filter(|&at| access.uses(at)) {
                self.observe_bytes(id, offset as usize + at * access.size, access.size, record, lane, Touch::Read)?;
            }
            earlier = [earlier[1], offset];
        }
        Ok(())
    }

    /// One element, at `skip` past each offset, of a plain store by lanes that do not collide.
    pub fn observe_stores(
        &mut self,
        id: BufferId,
        (offsets, skip): (&Row, usize),
        access: &Access,
        lanes: Mask,
        same: Mask,
    ) -> Flow {
        let record = self.record(access, true);
        Lanes(lanes).try_for_each(|lane| {
            let touch = Touch::Write { same_value: has(same, lane) };
            self.observe_bytes(id, offsets.0[lane % 32] as usize + skip, access.size, record, lane, touch)
        })
    }

    /// `size` is a power of two that divides `offset`, or less than a word.
    #[inline(always)]
    fn observe_bytes(
        &mut self,
        id: BufferId,
        offset: usize,
        size: usize,
        record: Record,
        lane: usize,
        touch: Touch,
    ) -> Flow {
        let record = record.by(lane, ((1 << size.min(4)) - 1) << (offset % 4) & 15);
        if self.program.has_compare_and_swap && record.is_plain_read() {
            self.remember_read(record.line(), id, offset / 4);
        }
        let words = self.memory[id].bytes.len().div_ceil(4);
        for word in offset / 4..(offset + size).div_ceil(4) {
            let cost = self.memory[id].shadow.cost_of(word, words);
            if cost != 0 {
                self.hold(cost)?;
                self.memory[id].shadow.allocate(word, words);
            }
            self.observe_word(id, word, record, lane, touch);
        }
        Ok(())
    }

    #[inline(always)]
    fn distance(&self, old: Record, new: Record) -> Distance {
        if old.block() != new.block() {
            Distance::Grid
        } else if old.thread().wrapping_sub(self.thread(0)) < self.shape.width {
            Distance::Warp
        } else {
            Distance::Block
        }
    }

    #[inline(always)]
    fn observe_word(&mut self, id: BufferId, word: usize, new: Record, lane: usize, touch: Touch) {
        self.surcharge += FUEL;
        if let Some(copy) = self.copy_in_flight(id, word) {
            self.conflict(id, word, copy, new, touch);
        }
        let mut cell = *self.memory[id].shadow.cell(word);
        let (mut victim, mut least_worth) = (0, u32::MAX);
        let last_barrier = self.blocks[self.slot].order.last_barrier;
        let (mut has_far_reader, mut writes_are_past) = (false, true);
        for (at, old) in cell.iter_mut().enumerate() {
            let mut worth = 0;
            if old.bytes() != 0 {
                let distance = self.distance(*old, new);
                let ordered = self.is_ordered(*old, lane);
                if !ordered && old.bytes() & new.bytes() != 0 && (old.writes() || new.writes()) {
                    self.conflict(id, word, *old, new, touch);
                }
                // Whatever would race with the old access races with the new one too.
                let is_weak = new.strength() == Strength::Weak;
                let as_exposed = is_weak || old.strength() == new.strength() && new.scope() <= old.scope();
                let overwritten = is_weak && old.writes() && touch == Touch::Write { same_value: false };
                if (ordered || overwritten)
                    && as_exposed
                    && old.bytes() & !new.bytes() == 0
                    && (new.writes() || !old.writes())
                {
                    *old = Record::default();
                } else {
                    let is_alike = old.writes() == new.writes() && old.strength() == new.strength();
                    worth = 1
                        + distance as u32
                        + if is_alike {
                            0
                        } else if old.writes() {
                            8
                        } else {
                            4
                        };
                    let (far, past) = match id {
                        BufferId::Allocation(_) => (distance == Distance::Grid, false),
                        BufferId::Shared(_) => (distance == Distance::Block && !ordered, old.time < last_barrier),
                    };
                    has_far_reader |= far && !old.writes() && old.strength() == Strength::Weak && old.bytes() == 15;
                    writes_are_past &= past || !old.writes();
                }
            }
            if worth <= least_worth {
                (victim, least_worth) = (at, worth);
            }
        }
        cell[victim] = new;
        let is_settled = has_far_reader && writes_are_past && !new.writes() && new.bytes() == 15;
        let stamp = self.settled_stamp(id).filter(|_| is_settled).unwrap_or(0);
        let shadow = &mut self.memory[id].shadow;
        (*shadow.cell(word), shadow.settled[word]) = (cell, stamp);
    }

    /// What two unordered accesses to the same bytes amount to, and how to mend it.
    fn classify(
        &self,
        id: BufferId,
        old: Record,
        new: Record,
        touch: Touch,
    ) -> Option<(FindingKind, &'static str, &'static str)> {
        use Strength::{Atomic, Volatile, Weak};
        if touch == Touch::Landing {
            return None;
        }
        let distance = self.distance(old, new);
        let strengths = [old.strength(), new.strength()];
        let (both_write, lockstep) = (old.writes() && new.writes(), self.module.is_lockstep());
        let is_volatile =
            strengths == [Volatile; 2] || lockstep && strengths.contains(&Volatile) && strengths.contains(&Weak);
        if distance == Distance::Warp && is_volatile && !both_write {
            let mend = "put __syncwarp() between the write and the read, or use a shuffle";
            return Some((FindingKind::WarpSynchronous, "which is right only while the warp runs in lockstep", mend));
        }
        if !strengths.contains(&Weak) {
            let in_cluster = old.block() / self.shape.ranks as u64 == new.block() / self.shape.ranks as u64;
            let needed = if distance < Distance::Grid {
                Scope::Block
            } else if in_cluster {
                Scope::Cluster
            } else {
                Scope::Device
            };
            if old.scope().min(new.scope()) < needed && matches!(id, BufferId::Allocation(_)) {
                return Some((
                    FindingKind::Race,
                    "and the scope of one does not include the other",
                    "use atomics of device scope",
                ));
            }
            let store_among_atomics = both_write && strengths.contains(&Atomic) && strengths != [Atomic; 2];
            let why = "and before sm_70 a shared atomic is not atomic against a store";
            return (lockstep && store_among_atomics && matches!(id, BufferId::Shared(_))).then_some((
                FindingKind::Race,
                why,
                "store with atomicExch",
            ));
        }
        if both_write && !strengths.contains(&Atomic) && touch == (Touch::Write { same_value: true }) {
            return Some((FindingKind::SameValueWrite, "both with the same value", "let one thread write it"));
        }
        if old.is_in_flight() {
            let mend = "wait for the copy's group or barrier first, and sync after that if the threads differ";
            return Some((FindingKind::Race, "before the copy has been waited for", mend));
        }
        let mend = match distance {
            Distance::Warp => "put __syncwarp() or __syncthreads() between them, or use atomics",
            Distance::Block => "put __syncthreads() between them, or use atomics",
            Distance::Grid => "use atomics, give each block its own part, or publish with __threadfence() and a flag",
        };
        Some((FindingKind::Race, "with nothing to order them", mend))
    }

    #[inline(never)]
    fn conflict(&mut self, id: BufferId, word: usize, old: Record, new: Record, touch: Touch) {
        let Some((kind, why, mend)) = self.classify(id, old, new, touch) else { return };
        let is_guess = |(read, other): &(Record, Record)| read.is_plain_read() && other.strength() == Strength::Atomic;
        let guess = [(old, new), (new, old)].into_iter().find(is_guess).filter(|_| self.program.has_compare_and_swap);
        let key = Key::new(kind, old.line(), new.line()).unless_excused(guess.map(|(read, _)| read.line()));
        if self.memory[id].kind == Kind::Reserved || self.findings.repeats(key) {
            return;
        }
        let mut pair = [new, old];
        pair.sort_by_key(|record| (!record.is_in_flight(), !record.writes()));
        let sites = pair.map(|record| {
            let action = match record.strength() {
                Strength::Atomic => "atomically updates",
                _ if record.is_in_flight() => "asynchronously writes",
                _ if record.writes() => "writes",
                _ => "reads",
            };
            self.site_of(record.block(), record.thread(), record.line(), action)
        });
        let variable = self.variable_at(id, 4 * word as i64 + i64::from((old.bytes() & new.bytes()).trailing_zeros()));
        let [one, other] = &sites;
        let message = format!(
            "{} {} byte {} of `{}` and {} {} it, {why}",
            one.who(),
            one.action,
            variable.1,
            variable.0,
            other.who(),
            other.action
        );
        self.findings.add(key, Finding::new(kind, message, mend, sites.into()).in_variable(Some(variable)));
    }
}
