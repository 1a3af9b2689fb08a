//! The checker of order: two operations, or an operation and the host, use the same bytes, one of them writes, and
//! nothing that CUDA promises puts one before the other.
//!
//! It keeps happens-before with vector clocks (Fidge, Mattern), one entry for each lane. An operation's clock holds what
//! it follows, and the host's what it has waited for. So a race shows whatever order the work really ran in.
//!
//! What it cannot see, it takes to be in order:
//! - The host's threads may wait for each other by means that CUDA never sees, so they share one clock.
//! - A kernel that acts on an atomic or volatile read of what a fenced kernel wrote is taken to follow that kernel.
//! - The host follows a kernel once it reads a flag that the kernel set with a fence or an atomic of system scope.
//! - A host function may wake the host, so a race that this would mend is only doubtful.

pub(crate) mod clock;
pub(crate) mod history;
pub(crate) mod race;
pub(crate) mod timeline;

use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use warpdiff_emulator::{AccessKind, Footprint, Site};

use self::clock::{Clock, Lane, Stamp};
use self::history::{History, Run, Touch, merged};
use self::race::{Actor, Certainty, Party, Race, Use};
use self::timeline::{Entry, LaneKind, Log};
use crate::allocations::Allocations;
use crate::{Caller, Watch};

const MAX_RACES: usize = 32;

/// An operation that has its place in the order.
pub(crate) struct Issued {
    pub stamp: Stamp,
    /// Itself and all that it follows, less what the host had waited for by then.
    pub clock: Clock,
    entry: Entry,
}

/// What an operation did to memory.
#[derive(Default)]
pub(crate) struct Effects {
    pub touches: Vec<Touch>,
    pub footprint: Footprint,
    /// Of a programmatic dependent launch: what it did before it waited for the kernel in front.
    early: Option<Box<Effects>>,
}

impl Effects {
    pub fn of_touches(touches: Vec<Touch>) -> Self {
        Self { touches, ..Self::default() }
    }

    pub fn of_kernel(mut footprint: Footprint, allocations: &Allocations) -> Self {
        let early = footprint.early.take().map(|early| Box::new(Self::of_kernel(*early, allocations)));
        let touches = footprint.areas.drain(..).filter_map(|area| {
            let allocation = allocations.by_device_address(area.allocation)?;
            let kind = match area.kind {
                AccessKind::Read => Use::Reads,
                AccessKind::Write => Use::Writes,
                AccessKind::StrongRead => Use::Polls,
                AccessKind::StrongWrite => Use::Signals,
                AccessKind::Atomic => Use::Updates,
            };
            Some(Touch { allocation: allocation.region.address, name: allocation.name.clone(), kind, runs: area.runs })
        });
        Self { touches: touches.collect(), footprint, early }
    }
}

/// An operation that has run.
pub(crate) struct Operation {
    stamp: Stamp,
    clock: Clock,
    entry: Entry,
    sites: Vec<Site>,
    releases: bool,
    listens: bool,
    signals_host: bool,
    launches_dependents: bool,
    /// It wrote something with an atomic or a volatile store, which is then how it signals.
    has_flag: bool,
}

impl Operation {
    /// Whether the host, on reading what this wrote so, has waited for it.
    fn wakes_host(&self, kind: Use) -> bool {
        self.signals_host && (kind.is_flag() || kind == Use::Writes && !self.has_flag)
    }

    /// Whether a plain use by the host or by a copy is the other end of this kernel's flag.
    fn converses(&self, own: Use, other: Use) -> bool {
        match (own, other) {
            (Use::Signals, Use::Reads) => true,
            (Use::Polls, Use::Writes) => self.listens,
            (Use::Updates, Use::Reads | Use::Writes) => self.signals_host,
            _ => false,
        }
    }

    fn is_kernel(&self) -> bool {
        matches!(self.entry.actor, Actor::Kernel(_))
    }
}

/// A use that an earlier one conflicts with.
struct Conflict {
    earlier: Run,
    earlier_kind: Use,
    site: usize,
    offset: usize,
    certainty: Certainty,
}

#[derive(Default)]
pub(crate) struct Order {
    pub history: History,
    log: Log,
    /// The latest tick of each lane.
    ticks: Vec<u64>,
    outstanding: Clock,
    host: Clock,
    /// What comes before any host function.
    before_host_function: Clock,
    races: Vec<Race>,
}

fn hash(bytes: &[u8], range: &Range<usize>) -> Option<u64> {
    bytes.get(range.clone()).map(|bytes| foldhash::quality::FixedState::default().hash_one(bytes))
}

impl Order {
    /// The device is given if there are several.
    pub fn new_lane(&mut self, kind: LaneKind, device: Option<u32>) -> Lane {
        self.log.add_lane(kind, device);
        self.ticks.push(0);
        self.ticks.len() - 1
    }

    /// Whether something with this clock, issued now, comes after that operation.
    pub fn follows(&self, clock: &Clock, stamp: Stamp) -> bool {
        clock.covers(stamp) || self.host.covers(stamp)
    }

    /// Whether something with this clock can be the lane's next.
    pub fn is_free(&self, lane: Lane, clock: &Clock) -> bool {
        self.follows(clock, Stamp { lane, tick: self.ticks[lane] })
    }

    /// Keeps a clock short.
    pub fn trim(&self, clock: &mut Clock) {
        clock.remove(&self.host);
    }

    pub fn outstanding(&self) -> Clock {
        self.outstanding.clone()
    }

    pub fn issue(&mut self, lane: Lane, mut clock: Clock, actor: Actor, caller: &Caller) -> Issued {
        self.ticks[lane] += 1;
        let stamp = Stamp { lane, tick: self.ticks[lane] };
        self.trim(&mut clock);
        clock.add(stamp);
        self.outstanding.add(stamp);
        Issued { stamp, clock, entry: self.log.add(Some(lane), actor, caller) }
    }

    pub fn wait(&mut self, clock: &Clock, caller: &Caller) {
        self.log.add(None, Actor::Wait, caller);
        self.acquire(clock);
    }

    fn acquire(&mut self, clock: &Clock) {
        self.host.join(clock);
        self.outstanding.remove(clock);
        self.before_host_function.remove(clock);
        self.history.retire(|stamp| self.host.covers(stamp));
    }

    pub fn note_host_function(&mut self, clock: &Clock) {
        self.before_host_function.join(clock);
    }

    /// At its start and at its end.
    pub fn note_graph_launch(&mut self, begins: bool) {
        self.log.note_graph_launch(begins);
    }

    pub fn races(&self) -> &[Race] {
        &self.races
    }

    pub fn into_races(self) -> Vec<Race> {
        self.races
    }

    /// The earlier uses of these bytes that the clock does not follow, each with its kind and the new use's run.
    fn unordered<'a>(
        &'a self,
        touch: &'a Touch,
        clock: &'a Clock,
    ) -> impl Iterator<Item = (Use, &'a Run, &'a (Range<usize>, usize))> {
        // The latest use first, since a wait for an earlier one would not be enough.
        let tracks = self.history.tracks(touch.allocation).iter().rev();
        let open =
            tracks.filter(|track| !self.follows(clock, track.newest) && (track.kind.writes() || touch.kind.writes()));
        let pairs = open.flat_map(|track| {
            touch
                .runs
                .iter()
                .flat_map(move |new| track.overlapping(&new.0).iter().map(move |old| (track.kind, old, new)))
        });
        pairs.filter(|(_, old, _)| !self.follows(clock, old.by.stamp))
    }

    /// The worst one. `by` is none for the host, and `now` is the allocation's contents after the use.
    fn conflict(&self, touch: &Touch, clock: &Clock, by: Option<&Operation>, now: &[u8]) -> Option<Conflict> {
        let (mut worst, mut kept): (Option<Conflict>, Option<&Run>) = (None, None);
        for (kind, old, (bytes, site)) in self.unordered(touch, clock) {
            let is_signal = match by.filter(|by| by.is_kernel()) {
                Some(by) if !old.by.is_kernel() => by.converses(touch.kind, kind),
                Some(_) => kind.is_strong() && touch.kind.is_strong(),
                None => old.by.converses(kind, touch.kind),
            };
            let is_kept = || {
                let both_store = [kind, touch.kind].iter().all(|it| matches!(it, Use::Writes | Use::Signals));
                both_store && old.hash.is_some() && old.hash == hash(now, &old.bytes)
            };
            let certainty = if is_signal {
                continue;
            } else if kept.is_some_and(|run| std::ptr::eq(run, old)) || is_kept() {
                kept = Some(old);
                Certainty::SameValue
            } else if self.before_host_function.covers(old.by.stamp) {
                Certainty::UnlessSignalled
            } else {
                Certainty::Certain
            };
            if worst.as_ref().is_none_or(|worst| certainty < worst.certainty) {
                let offset = bytes.start.max(old.bytes.start);
                worst = Some(Conflict { earlier: old.clone(), earlier_kind: kind, site: *site, offset, certainty });
            }
            if certainty == Certainty::Certain {
                break;
            }
        }
        worst
    }

    /// Checks and records an operation that has just run, and answers its clock. `contents` gives an allocation's bytes.
    pub fn check<'a>(&mut self, issued: Issued, effects: Effects, contents: &dyn Fn(u64) -> &'a [u8]) -> Clock {
        let (Issued { stamp, mut clock, entry }, Effects { touches, footprint, early }) = (issued, effects);
        early.into_iter().for_each(|early| self.check_early(&early, stamp, &entry));
        let Footprint { sites, listens, releases, signals_host, launches_dependents, .. } = footprint;
        for touch in touches.iter().filter(|touch| listens && matches!(touch.kind, Use::Polls | Use::Updates)) {
            let known = clock.clone();
            let heard = self.unordered(touch, &known).filter(|(kind, old, _)| kind.is_flag() && old.by.releases);
            heard.for_each(|(_, old, _)| clock.join(&old.by.clock));
        }
        let has_flag = touches.iter().any(|touch| touch.kind.is_flag());
        let operation =
            Operation { stamp, clock, entry, sites, releases, listens, signals_host, launches_dependents, has_flag };
        let by = Rc::new(operation);
        for touch in touches {
            let now = contents(touch.allocation);
            if let Some(conflict) = self.conflict(&touch, &by.clock, Some(&by), now) {
                let site = by.sites.get(conflict.site).cloned();
                self.report(&touch, conflict, &by.entry, site);
            }
            let stores = matches!(touch.kind, Use::Writes | Use::Signals);
            let runs = touch.runs.into_iter().map(|(bytes, site)| Run {
                hash: stores.then(|| hash(now, &bytes)).flatten(),
                bytes,
                by: by.clone(),
                site,
            });
            self.history.add(touch.allocation, touch.kind, stamp, runs.collect());
        }
        by.clock.clone()
    }

    /// Nothing that the kernel in front has written is sure to be there before `griddepcontrol.wait`. One with no
    /// trigger has ended by then, and CUB's merge sort relies on that.
    fn check_early(&mut self, early: &Effects, stamp: Stamp, entry: &Entry) {
        let is_in_front =
            |by: &Operation| by.launches_dependents && (by.stamp.lane, by.stamp.tick + 1) == (stamp.lane, stamp.tick);
        for touch in &early.touches {
            let found = self.unordered(touch, &Clock::default()).find_map(|(kind, old, (bytes, site))| {
                let (offset, certainty) = (bytes.start.max(old.bytes.start), Certainty::BeforeDependencyWait);
                let races = kind.writes() && is_in_front(&old.by) && !(kind.is_strong() && touch.kind.is_strong());
                races.then(|| Conflict { earlier: old.clone(), earlier_kind: kind, site: *site, offset, certainty })
            });
            if let Some(conflict) = found {
                let site = early.footprint.sites.get(conflict.site).cloned();
                self.report(touch, conflict, entry, site);
            }
        }
    }

    /// `function` is the clock of the host function that makes the use, if one does.
    pub fn check_host(&mut self, touch: &Touch, caller: &Caller, function: Option<&Clock>) {
        let clock = function.cloned().unwrap_or_default();
        let heard =
            self.unordered(touch, &clock).find(|(kind, old, _)| touch.kind == Use::Reads && old.by.wakes_host(*kind));
        if let Some(waker) = heard.map(|(_, old, _)| old.by.clone()) {
            self.acquire(&waker.clock);
        }
        if let Some(conflict) = self.conflict(touch, &clock, None, &[]) {
            let actor = match function {
                Some(_) => Actor::HostFunction,
                None if caller.function.is_empty() => Actor::Host,
                None => Actor::Call,
            };
            let entry = self.log.peek(actor, caller);
            self.report(touch, conflict, &entry, None);
        }
    }

    /// The bytes of a mirror whose use by the host, or by a host function with this clock, would need a look.
    pub fn watch(&self, allocation: u64, function: Option<&Clock>) -> Watch {
        let clock = function.cloned().unwrap_or_default();
        let ranges = |host_use: Use| {
            let tracks = self.history.tracks(allocation).iter().filter(|it| it.kind.writes() || host_use.writes());
            let runs = tracks.flat_map(|track| track.runs.iter().map(|run| (track.kind, run)));
            let open = runs.filter(|&(kind, Run { by, .. })| {
                let matters = !by.converses(kind, host_use) || host_use == Use::Reads && by.wakes_host(kind);
                matters && !self.follows(&clock, by.stamp)
            });
            let mut ranges: Vec<Range<u64>> =
                open.map(|(_, run)| allocation + run.bytes.start as u64..allocation + run.bytes.end as u64).collect();
            ranges.sort_by_key(|range| range.start);
            merged(ranges)
        };
        Watch { for_reads: ranges(Use::Reads), for_writes: ranges(Use::Writes) }
    }

    /// One pair of calls gives one race, however often and in however many ways they conflict.
    fn report(&mut self, touch: &Touch, conflict: Conflict, entry: &Entry, site: Option<Site>) {
        let Conflict { earlier: old, earlier_kind, offset, certainty, .. } = conflict;
        let earlier = self.log.party(&old.by.entry, earlier_kind, old.by.sites.get(old.site).cloned());
        let later = self.log.party(entry, touch.kind, site);
        let is_alike = |one: &Party, other: &Party| (&one.actor, &one.stack) == (&other.actor, &other.stack);
        let known = self.races.iter().position(|race| {
            is_alike(&race.earlier, &earlier) && is_alike(&race.later, &later)
                || is_alike(&race.earlier, &later) && is_alike(&race.later, &earlier)
        });
        match known {
            Some(at) if self.races[at].certainty <= certainty => return self.races[at].count += 1,
            Some(at) => drop(self.races.remove(at)),
            // Doubtful ones leave room for the certain.
            None if self.races.iter().filter(|race| race.certainty <= certainty).count() >= MAX_RACES => return,
            None => {}
        }
        let (variable, timeline) = (touch.name.to_string(), self.log.timeline(&old.by.entry, entry));
        self.races.push(Race { certainty, variable, offset: offset as u64, earlier, later, timeline, count: 1 });
    }
}
