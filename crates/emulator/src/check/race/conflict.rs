//! What two unordered accesses amount to, and the finding that says so.
//!
//! Strong accesses (atomic, relaxed, a volatile flag's) do not race while each is within the other's scope; `flags` tells
//! which volatile ones are data. One race is excused, since the CUDA programming guide teaches it: a plain read among
//! atomics that only gives a compare-and-swap its first guess. The swap checks what was read.

use super::Races;
use super::cell::{Distance, distance};
use super::flags::{Proof, word_of};
use super::record::{Record, Standing};
use crate::check::Context;
use crate::check::findings::{Excuse, Key};
use crate::event::{Element, Touch};
use crate::memory::{BufferId, Kind};
use crate::position::Position;
use crate::program::ir::{Scope, Strength};
use crate::{Action, Finding, FindingKind, Suppression};

struct Fault {
    kind: FindingKind,
    /// What makes it one.
    why: &'static str,
    mend: &'static str,
    excuse: Option<Excuse>,
}

impl Fault {
    fn new(kind: FindingKind, why: &'static str, mend: &'static str) -> Option<Self> {
        Some(Self { kind, why, mend, excuse: None })
    }
}

impl Races<'_> {
    fn classify(&self, cx: &mut Context, id: BufferId, old: Record, new: Record, touch: Touch) -> Option<Fault> {
        use Strength::{Atomic, Volatile, Weak};
        let is_overwrite = old.is_plain_read() && new.writes() && old.block() != new.block();
        let has_looked_back = is_overwrite && self.blocks[cx.slot].has_looked_back;
        if touch == Touch::Landing || cx.findings.suppresses(Suppression::OverwriteAfterLookBack, has_looked_back) {
            return None;
        }
        let distance = distance(cx, old, new);
        let strengths = [old.strength(), new.strength()];
        let (both_write, lockstep) = (old.writes() && new.writes(), cx.module.is_lockstep());
        let is_volatile =
            strengths == [Volatile; 2] || lockstep && strengths.contains(&Volatile) && strengths.contains(&Weak);
        if distance == Distance::Warp && is_volatile && !both_write {
            let mend = "put __syncwarp() between the write and the read, or use a shuffle";
            return Fault::new(
                FindingKind::WarpSynchronous,
                "which is right only while the warp runs in lockstep",
                mend,
            );
        }
        let agree = touch == (Touch::Write { same_value: true })
            && matches!(old.standing(), Standing::Current | Standing::InFlight);
        if !strengths.contains(&Weak) {
            return Self::between_strong(cx, id, old, new)
                .or_else(|| self.on_volatile_data(cx, old, new).filter(|_| !agree));
        }
        if both_write && agree && !strengths.contains(&Atomic) {
            return Fault::new(FindingKind::SameValueWrite, "both with the same value", "let one thread write it");
        }
        if old.is_in_flight() {
            let mend = if matches!(id, BufferId::Allocation(_)) {
                "wait for the copy's group first, without `.read`, and sync after that if the threads differ"
            } else {
                "wait for the copy's group or barrier first, and sync after that if the threads differ"
            };
            return Fault::new(FindingKind::Race, "before the copy has been waited for", mend);
        }
        let mend = match distance {
            Distance::Warp => "put __syncwarp() or __syncthreads() between them, or use atomics",
            Distance::Block => "put __syncthreads() between them, or use atomics",
            Distance::Grid => "use atomics, give each block its own part, or publish with __threadfence() and a flag",
        };
        let is_guess = |(read, other): &(Record, Record)| read.is_plain_read() && other.strength() == Atomic;
        let guess = [(old, new), (new, old)].into_iter().find(is_guess).filter(|_| cx.program.has_compare_and_swap);
        // A thread that has seen a volatile flag set may use it as plain data.
        let is_seen = old.is_volatile_data() && self.order.has_seen_release(cx, old, new.thread() % cx.shape.width);
        let excuse =
            guess.map(|(read, _)| Excuse::Guess(read.line())).or(is_seen.then_some(Excuse::Flag(Proof::Tested)));
        Some(Fault { kind: FindingKind::Race, why: "with nothing to order them", mend, excuse })
    }

    fn between_strong(cx: &Position, id: BufferId, old: Record, new: Record) -> Option<Fault> {
        let in_cluster = old.block() / cx.shape.ranks as u64 == new.block() / cx.shape.ranks as u64;
        let needed = match distance(cx, old, new) {
            Distance::Warp | Distance::Block => Scope::Block,
            Distance::Grid if in_cluster => Scope::Cluster,
            Distance::Grid => Scope::Device,
        };
        if old.scope().min(new.scope()) < needed && matches!(id, BufferId::Allocation(_)) {
            let why = "and the scope of one does not include the other";
            return Fault::new(FindingKind::Race, why, "use atomics of device scope");
        }
        let one_is_atomic = (old.strength() == Strength::Atomic) != (new.strength() == Strength::Atomic);
        let store_among_atomics = old.writes() && new.writes() && one_is_atomic;
        Fault::new(
            FindingKind::Race,
            "and before sm_70 a shared atomic is not atomic against a store",
            "store with atomicExch",
        )
        .filter(|_| cx.module.is_lockstep() && store_among_atomics && matches!(id, BufferId::Shared(_)))
    }

    fn on_volatile_data(&self, cx: &Position, old: Record, new: Record) -> Option<Fault> {
        let (distance, is_data) = (distance(cx, old, new), old.is_volatile_data() && new.is_volatile_data());
        let proof = match (old.writes(), new.writes()) {
            // In lockstep, only the stores of one instruction collide.
            (true, true) if is_data && (distance != Distance::Warp || old.line() == new.line()) => Proof::Tested,
            (true, true) => return None,
            _ if is_data || !new.writes() && self.flags.is_behind_signal(cx, old, new, &self.order) => Proof::Polled,
            _ => return None,
        };
        let mend = match distance {
            Distance::Warp | Distance::Block => {
                "put __syncthreads() between them or use atomics; with a flag or a lock, put __threadfence_block() before \
                it is set or released, and take the lock for every access"
            }
            Distance::Grid => {
                "put __threadfence() before the flag is set or the lock released and after the wait, take the lock for \
                every access, or use atomics"
            }
        };
        let why = "with nothing to order them: the data is volatile, which orders nothing";
        Some(Fault { kind: FindingKind::Race, why, mend, excuse: Some(Excuse::Flag(proof)) })
    }

    /// The cache of a texture unit is not told of writes, so nothing orders a write of the same grid before its read.
    pub(super) fn check_sample(&mut self, cx: &mut Context, Element { place, access, lane }: Element) {
        let Some((id, shadow)) = place.buffer.and_then(|id| Some((id, self.shadows.get(id)?))) else { return };
        let is_stale = |old: &Record| {
            old.writes()
                && old.bytes() >> (place.offset % 4) & ((1 << access.size) - 1) != 0
                && old.block() >= cx.shape.first_block
        };
        let Some(old) = shadow.recorded_for_byte(place.offset / 4, place.offset % 4).into_iter().find(is_stale) else {
            return;
        };
        let key = Key::new(FindingKind::Race, old.line(), cx.line());
        if !cx.findings.repeats(key) {
            let sites =
                [cx.site_of(old.block(), old.thread(), old.line(), Action::Writes), cx.site(lane, Action::Loads)];
            let (variable, [writer, reader]) = (cx.variable_at(id, place.offset as i64), &sites);
            let message = format!(
                "{} writes byte {} of `{}` and {} reads it through a texture, which does not see the writes of its own kernel",
                writer.who(),
                variable.1,
                variable.0,
                reader.who()
            );
            let mend = "write to other memory than the texture's, or read it in a later kernel";
            cx.findings
                .add(key, Finding::new(FindingKind::Race, message, mend, sites.into()).in_variable(Some(variable)));
        }
    }

    /// Reports two unordered accesses to the same bytes, if they are a fault. True if it is a race.
    #[inline(never)]
    pub(super) fn conflict(
        &mut self,
        cx: &mut Context,
        (id, word): (BufferId, usize),
        old: Record,
        new: Record,
        touch: Touch,
    ) -> bool {
        let Some(Fault { kind, why, mend, excuse }) = self.classify(cx, id, old, new, touch) else { return false };
        let key = Key::new(kind, old.line(), new.line()).unless(excuse);
        if let Some(Excuse::Flag(proof)) = excuse {
            let word = word_of(cx, id, word);
            if self.flags.excuses(word, proof) {
                return false;
            }
            cx.findings.note_word(key, word);
        }
        if cx.memory[id].kind == Kind::Reserved || cx.findings.repeats(key) {
            return kind == FindingKind::Race;
        }
        let mut pair = [new, old];
        pair.sort_by_key(|record| (!record.is_in_flight(), !record.writes()));
        let sites = pair.map(|record| {
            let action = Some(record.action())
                .filter(|&it| it != Action::Loads || kind == FindingKind::Race)
                .unwrap_or(Action::Reads);
            cx.site_of(record.block(), record.thread(), record.line(), action)
        });
        let variable = cx.variable_at(id, 4 * word as i64 + i64::from((old.bytes() & new.bytes()).trailing_zeros()));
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
        cx.findings.add(key, Finding::new(kind, message, mend, sites.into()).in_variable(Some(variable)));
        kind == FindingKind::Race
    }
}
