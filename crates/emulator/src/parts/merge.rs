//! Adds up the parts of a grid in their order, for as long as that gives what running them in turn would.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::Merged;
use crate::check::Found;
use crate::machine::{Ran, Tally};
use crate::memory::Buffer;
use crate::memory::byte_set::ByteSet;
use crate::memory::overlay::{Base, Claims, Overlay, Refusal, Update, Use, Uses};
use crate::position::Launched;
use crate::program::ir::Op;
use crate::{Outcome, Stop, StopKind, volume};

/// The fuel of the whole grid is foretold once one in so many of its clusters have run.
const TELLING_FRACTION: u128 = 8;
/// For the claims of the parts that wait for an earlier one.
const MAX_WAITING_BYTES: usize = 256 << 20;

pub(super) struct Finished {
    pub turns: Range<u64>,
    pub thread: usize,
    pub ran: Ran,
    pub found: Found,
    pub claims: Claims,
}

/// Each an allocation, a copy of it, and the bytes to take from that.
pub(super) type Writes = Vec<(usize, Buffer, ByteSet)>;

pub(super) struct Merger<'a> {
    launched: &'a Launched<'a>,
    base: Arc<Base>,
    /// Those that have ended before an earlier one, by their first turn.
    waiting: BTreeMap<u64, Finished>,
    next_turn: u64,
    refusal: Option<Refusal>,
    merged: Merged,
    tally: Tally,
    read_in_place: BTreeSet<usize>,
    /// By allocation.
    used: BTreeMap<usize, Uses>,
    /// By thread and allocation.
    written: BTreeMap<(usize, usize), ByteSet>,
    /// The atomics of all the parts are made again in this.
    updated: Overlay,
}

impl<'a> Merger<'a> {
    pub fn new(launched: &'a Launched<'a>, base: &Arc<Base>) -> Self {
        Self {
            launched,
            base: Arc::clone(base),
            waiting: BTreeMap::new(),
            next_turn: 0,
            refusal: None,
            merged: Merged { outcome: Outcome::default(), fuel_used: 0, found: Found::default() },
            tally: Tally::new(launched.program.code.len()),
            read_in_place: BTreeSet::new(),
            used: BTreeMap::new(),
            written: BTreeMap::new(),
            updated: Overlay::new(base),
        }
    }

    /// False once no more parts are wanted.
    pub fn add(&mut self, part: Finished) -> bool {
        self.waiting.insert(part.turns.start, part);
        while self.refusal.is_none() && self.merged.outcome.stop.is_none() {
            let Some(next) = self.waiting.remove(&self.next_turn) else {
                let waiting_bytes: usize = self.waiting.values().map(|part| part.claims.bytes()).sum();
                self.refusal = (waiting_bytes > MAX_WAITING_BYTES).then_some(Refusal::NoRoom);
                return self.refusal.is_none();
            };
            self.refusal = self.merge(next).err();
        }
        false
    }

    fn merge(&mut self, Finished { turns, thread, ran, found, mut claims }: Finished) -> Result<(), Refusal> {
        claims.refusal.take().map_or_else(|| self.check_claims(&claims), Err)?;
        let Launched { launch, shape, .. } = self.launched;
        let fuel_used = self.merged.fuel_used.saturating_add(ran.fuel_used);
        let (done, all) = (u128::from(turns.end), u128::from(volume(shape.clusters)));
        let expected_fuel = u128::from(fuel_used) * if done * TELLING_FRACTION >= all { all } else { done } / done;
        // Another part's block might end a wait, or show a fault before the fuel runs out.
        let is_unended =
            |stop: &Stop| matches!(stop.kind, StopKind::Deadlock | StopKind::EndlessLoop | StopKind::OutOfFuel);
        if ran.outcome.stop.as_ref().is_some_and(is_unended)
            || turns.start == 0 && launch.checks && self.is_mostly_read_again(&claims, all / done)
            || expected_fuel > launch.fuel.into()
            || !self.merged.found.absorb(found)
        {
            return Err(Refusal::NeedsWholeGrid);
        }
        for (allocation, uses) in claims.copied {
            self.written.entry((thread, allocation)).or_default().absorb(&uses[Use::Write as usize]);
            self.used.entry(allocation).or_default().iter_mut().zip(&uses).for_each(|(all, own)| all.absorb(own));
        }
        self.read_in_place.extend(claims.read_in_place);
        claims.updates.iter().try_for_each(|update| self.update(update))?;
        self.tally.add(&ran.tally, 1);
        let (outcome, mut part) = (&mut self.merged.outcome, ran.outcome);
        let (stop, finished_blocks) = (part.stop.take(), part.finished_blocks);
        let (parts, replayed_blocks) = (outcome.parts + 1, outcome.replayed_blocks + part.replayed_blocks);
        outcome.absorb(part);
        *outcome = Outcome { stop, finished_blocks, parts, replayed_blocks, ..std::mem::take(outcome) };
        (self.next_turn, self.merged.fuel_used) = (turns.end, fuel_used);
        Ok(())
    }

    /// Whether so many parts like this one would each check the same reads of an allocation that is also written, as in a
    /// product of matrices that share one. One race checker for the whole grid soon skips such reads.
    fn is_mostly_read_again(&self, claims: &Claims, parts: u128) -> bool {
        claims.copied.iter().any(|(&allocation, [read, written, _])| {
            let (read, size) = (read.len(), self.base.allocations[allocation].bytes.len());
            read > 8 * written.len() && read as u128 * parts > 4 * size as u128
        })
    }

    /// Holds a part's use of global memory against that of the earlier ones.
    fn check_claims(&self, claims: &Claims) -> Result<(), Refusal> {
        let is_changed = |[_, written, updated]: &Uses| !written.is_empty() || !updated.is_empty();
        if let Some(&read) = claims.read_in_place.iter().find(|read| self.used.get(read).is_some_and(is_changed)) {
            return Err(Refusal::Writes(read));
        }
        for (allocation, own @ [read, written, updated]) in &claims.copied {
            if is_changed(own) && self.read_in_place.contains(allocation) {
                return Err(Refusal::Writes(*allocation));
            }
            let clashes = |[others_read, others_written, others_updated]: &Uses| {
                own.iter().any(|own| own.overlaps(others_written))
                    || [written, updated].iter().any(|own| own.overlaps(others_read))
                    || [read, written].iter().any(|own| own.overlaps(others_updated))
            };
            // Even by its own part, an updated byte is right only once all the updates have been made again.
            if updated.overlaps(read) || updated.overlaps(written) || self.used.get(allocation).is_some_and(clashes) {
                return Err(Refusal::NeedsWholeGrid);
            }
        }
        Ok(())
    }

    fn update(&mut self, &Update { allocation, pc, offset, operands: [a, b] }: &Update) -> Result<(), Refusal> {
        let Op::Atomic(access, updates) = &self.launched.program.code[pc as usize].op else { return Ok(()) };
        let ([_, in_global], allocation) = (&**updates, allocation as usize);
        if !self.updated.claim(allocation, Use::Update, std::iter::once(offset..offset + access.size)) {
            return Err(self.updated.end_part().refusal.unwrap_or(Refusal::NeedsWholeGrid));
        }
        let buffer = self.updated.get_mut(allocation);
        buffer.store(offset, access.size, in_global.apply(buffer.load(offset, access.size).bits, a, b).into());
        Ok(())
    }

    /// `copies` are each thread's, by allocation.
    pub fn finish(mut self, mut copies: BTreeMap<usize, BTreeMap<usize, Buffer>>) -> Result<(Merged, Writes), Refusal> {
        self.refusal.map_or(Ok(()), Err)?;
        let outcome = &mut self.merged.outcome;
        outcome.counts = self.launched.launch.count.then(|| self.tally.counts(self.launched));
        let mut writes = Writes::new();
        for ((thread, allocation), bytes) in self.written {
            let copy = copies.get_mut(&thread).and_then(|own| own.remove(&allocation));
            writes.extend(copy.map(|copy| (allocation, copy, bytes)));
        }
        let mut updated_copies = self.updated.into_copies();
        for (allocation, [read, written, updated]) in self.used {
            let copied = read.extent().max(written.extent()) + 2 * updated.extent();
            outcome.memory_held += (copied * self.base.allocations[allocation].bytes_per_byte()) as u64;
            writes.extend(updated_copies.remove(&allocation).map(|copy| (allocation, copy, updated)));
        }
        Ok((self.merged, writes))
    }
}
