//! What two unordered accesses amount to, and the finding that says so.
//!
//! Strong accesses (atomic, volatile, relaxed) do not race while each is within the other's scope. One race is excused,
//! since the CUDA programming guide teaches it: a plain read among atomics that only gives a compare-and-swap its first
//! guess. The swap checks what was read.

use super::cell::Distance;
use super::findings::Key;
use super::shadow::{Record, Standing, Touch};
use crate::machine::Machine;
use crate::memory::{BufferId, Kind};
use crate::program::ir::{Scope, Strength};
use crate::{Finding, FindingKind};

impl Machine<'_> {
    /// The kind of fault, what makes it one, and how to mend it.
    fn classify(
        &self,
        id: BufferId,
        old: Record,
        new: Record,
        touch: Touch,
    ) -> Option<(FindingKind, &'static str, &'static str)> {
        use Strength::{Atomic, Volatile, Weak};
        if touch == Touch::Landing || self.overwrites_after_look_back(old, new) {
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
        let agree = touch == (Touch::Write { same_value: true })
            && matches!(old.standing(), Standing::Current | Standing::InFlight);
        if both_write && agree && !strengths.contains(&Atomic) {
            return Some((FindingKind::SameValueWrite, "both with the same value", "let one thread write it"));
        }
        if old.is_in_flight() {
            let mend = if matches!(id, BufferId::Allocation(_)) {
                "wait for the copy's group first, without `.read`, and sync after that if the threads differ"
            } else {
                "wait for the copy's group or barrier first, and sync after that if the threads differ"
            };
            return Some((FindingKind::Race, "before the copy has been waited for", mend));
        }
        let mend = match distance {
            Distance::Warp => "put __syncwarp() or __syncthreads() between them, or use atomics",
            Distance::Block => "put __syncthreads() between them, or use atomics",
            Distance::Grid => "use atomics, give each block its own part, or publish with __threadfence() and a flag",
        };
        Some((FindingKind::Race, "with nothing to order them", mend))
    }

    /// Reports two unordered accesses to the same bytes, if they are a fault. True if it is a race.
    #[inline(never)]
    pub(super) fn conflict(&mut self, id: BufferId, word: usize, old: Record, new: Record, touch: Touch) -> bool {
        let Some((kind, why, mend)) = self.classify(id, old, new, touch) else { return false };
        let is_guess = |(read, other): &(Record, Record)| read.is_plain_read() && other.strength() == Strength::Atomic;
        let guess = [(old, new), (new, old)].into_iter().find(is_guess).filter(|_| self.program.has_compare_and_swap);
        let key = Key::new(kind, old.line(), new.line()).unless_excused(guess.map(|(read, _)| read.line()));
        if self.memory[id].kind == Kind::Reserved || self.findings.repeats(key) {
            return kind == FindingKind::Race;
        }
        let mut pair = [new, old];
        pair.sort_by_key(|record| (!record.is_in_flight(), !record.writes()));
        let sites = pair.map(|record| {
            let action = match record.strength() {
                Strength::Atomic => "atomically updates",
                _ if record.is_in_flight() && record.writes() => "asynchronously writes",
                _ if record.is_in_flight() => "asynchronously reads",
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
        kind == FindingKind::Race
    }
}
