//! Happens-before, without a vector clock for each thread.
//!
//! Each block has one clock, which ticks at every synchronisation in it, and an access is stamped with it. Most order
//! comes from barriers, and is two numbers: the times of the block's last barrier and of the warp's last full sync.
//! Partial warp syncs add a small matrix. Only fences, releases and acquires need [`Knowledge`], which a thread
//! publishes at an address by a strong write and another picks up by a strong read.

use std::collections::BTreeMap;
use std::ops::Range;

use super::knowledge::{Knowledge, Who};
use super::record::Record;
use super::renew;
use crate::event::{Budget, Element, SyncEvent};
use crate::memory::{BufferId, Place};
use crate::position::Position;
use crate::program::ir::{Acquire, Scope, Strength};
use crate::shape::{Shape, grid_of};
use crate::value::{Lanes, Mask};

const SCOPES: [Scope; 3] = [Scope::Block, Scope::Cluster, Scope::Device];
/// What handing knowledge on costs, for each thread.
const FUEL: u64 = 64;

/// What a thread knows, or all the threads of a warp or block.
#[derive(Clone, Default)]
struct View {
    acquired: Knowledge,
    /// Seen by relaxed loads; the next fence of that scope or a wider one acquires it.
    pending: [Knowledge; 3],
    /// `acquired` before and after the latest reads that are only presumed to acquire.
    presumed: Option<[Knowledge; 2]>,
    /// As of the last fence of each scope; the next strong write publishes it.
    released: [Knowledge; 3],
}

impl View {
    fn absorb(&mut self, other: &Self) {
        self.acquired.learn(&other.acquired);
        self.pending.iter_mut().zip(&other.pending).for_each(|(own, theirs)| own.learn(theirs));
        self.released.iter_mut().zip(&other.released).for_each(|(own, theirs)| own.learn(theirs));
    }

    fn acquire_pending(&mut self, scope: Scope) {
        self.pending[..=scope as usize].iter_mut().for_each(|known| self.acquired.learn(&std::mem::take(known)));
    }

    /// Acquires `known` in such a way that a fence can take it back.
    fn presume(&mut self, scope: Scope, known: &Knowledge) {
        let earlier = self.presumed.take().filter(|[_, after]| after.is_same(&self.acquired));
        let before = earlier.map_or_else(|| self.acquired.clone(), |[before, _]| before);
        self.pending[scope as usize].learn(known);
        self.acquired.learn(known);
        self.presumed = Some([before, self.acquired.clone()]);
    }
}

#[derive(Default)]
struct Block {
    now: u32,
    last_barrier: u32,
    view: View,
    has_fenced: bool,
    /// What those who have come to each barrier with a thread count know.
    gathered: BTreeMap<usize, Knowledge>,
}

#[derive(Default)]
struct Warp {
    last_sync: u32,
    /// At `width * a + b`, the time before which lane `a` knows lane `b`. Empty until part of the warp syncs.
    pairs: Vec<u32>,
    view: View,
    /// Empty until one lane knows more than the others.
    lanes: Vec<View>,
}

impl Warp {
    fn lane(&mut self, lane: usize) -> &mut View {
        self.lanes.resize_with(self.lanes.len().max(lane + 1), View::default);
        &mut self.lanes[lane]
    }
}

/// What a cluster's barrier has gathered in this phase, and what it had when the last one completed.
#[derive(Default)]
struct Cluster {
    gathered: Knowledge,
    completed: Knowledge,
}

/// A scope, and which instance of it.
type Audience = (Scope, u64);
const FIRST_AUDIENCE: Audience = (Scope::Block, 0);
const EVERYONE: Audience = (Scope::Device, 0);

/// What strong writes have released, by their place and by who may acquire it.
#[derive(Default)]
struct Published(BTreeMap<(BufferId, usize, Audience), Knowledge>);

impl Published {
    fn add(&mut self, key: (BufferId, usize, Audience), known: &Knowledge) {
        if !known.is_empty() {
            let held = self.0.entry(key).or_default();
            *held = known.join(held);
        }
    }

    fn withdraw(&mut self, (id, offset): (BufferId, usize), (end_id, end): (BufferId, usize)) {
        self.0.extract_if((id, offset, FIRST_AUDIENCE)..(end_id, end, FIRST_AUDIENCE), |_, _| true).for_each(drop);
    }
}

#[derive(Default)]
pub(super) struct Order {
    /// By slot, by [`Position::resident_warp`], and by [`Position::cluster`].
    blocks: Vec<Block>,
    warps: Vec<Warp>,
    clusters: Vec<Cluster>,
    published: Published,
    /// Some thread has released its accesses, so blocks may be ordered with each other.
    pub any_release: bool,
    /// What every thread starts with.
    past: Knowledge,
    /// What each thread knew as it put work in a stream.
    pub queued: Vec<Knowledge>,
}

impl Order {
    pub fn after(past: Knowledge) -> Self {
        Self { any_release: !past.is_empty(), past, ..Self::default() }
    }

    /// `variables` are the block's in shared memory.
    pub fn start_block(&mut self, shape: &Shape, slot: usize, variables: Range<usize>) {
        renew(&mut self.blocks, slot..slot + 1);
        self.blocks[slot].view.acquired = self.past.clone();
        renew(&mut self.warps, shape.warps_of(slot));
        renew(&mut self.clusters, slot / shape.ranks..slot / shape.ranks + 1);
        self.published.withdraw((BufferId::Shared(variables.start), 0), (BufferId::Shared(variables.end), 0));
    }

    #[inline(always)]
    pub fn now(&self, slot: usize) -> u32 {
        self.blocks[slot].now
    }

    #[inline(always)]
    pub fn last_barrier(&self, slot: usize) -> u32 {
        self.blocks[slot].last_barrier
    }

    pub fn tick(&mut self, slot: usize) -> u32 {
        self.blocks[slot].now = self.now(slot).saturating_add(1);
        self.now(slot)
    }

    /// Whether each lane of the running warp is ordered after the same accesses of other threads.
    pub fn is_uniform(&self, at: &Position) -> bool {
        let warp = &self.warps[at.resident_warp];
        warp.pairs.is_empty() && warp.lanes.is_empty()
    }

    fn views(&self, at: &Position, lane: usize) -> impl Iterator<Item = &View> + use<'_> {
        let warp = &self.warps[at.resident_warp];
        [&self.blocks[at.slot].view, &warp.view].into_iter().chain(warp.lanes.get(lane))
    }

    /// Whether an access happens before what `lane` does now.
    #[inline(always)]
    pub fn is_ordered(&self, at: &Position, access: Record, lane: usize) -> bool {
        let (time, width) = (access.time, at.shape.width);
        if access.block() == at.serial {
            let other = access.thread().wrapping_sub(at.thread(0));
            let in_step = |warp: &Warp| {
                time < warp.last_sync || warp.pairs.get(lane * width + other).is_some_and(|&sync| time < sync)
            };
            if other == lane
                || time < self.last_barrier(at.slot)
                || other < width && in_step(&self.warps[at.resident_warp])
            {
                return true;
            }
        }
        self.any_release && self.has_acquired(at, access, lane)
    }

    /// False if [`Order::is_ordered`] says the same for any two threads that are as near each other as these.
    #[inline(always)]
    pub fn may_differ_by_thread(&self, at: &Position, access: Record, lane: usize) -> bool {
        let (warp, other) = (&self.warps[at.resident_warp], access.thread().wrapping_sub(at.thread(0)));
        let is_in_step = || {
            other == lane
                || access.time < self.last_barrier(at.slot)
                || other < at.shape.width && access.time < warp.last_sync
        };
        (self.any_release || !warp.pairs.is_empty()) && !(access.block() == at.serial && is_in_step())
    }

    #[inline(never)]
    fn has_acquired(&self, at: &Position, access: Record, lane: usize) -> bool {
        let mut views = self.views(at, lane).filter(|view| !view.acquired.is_empty());
        views.any(|view| authors(at, access).iter().any(|&who| view.acquired.knows(access.block(), who, access.time)))
            || !access.is_volatile_data() && self.has_seen_release(at, access, lane)
            || access.block() < at.shape.first_block
                && self.knows(at, lane, grid_of(at.grids, access.block()).first_block, Who::Grid, 0)
    }

    pub fn knows(&self, at: &Position, lane: usize, block: u64, who: Who, time: u32) -> bool {
        self.views(at, lane).any(|view| view.acquired.knows(block, who, time))
    }

    /// Whether a proxy fence lies between an access and what `lane` does now. The start of a grid is one.
    pub fn is_fenced(&self, at: &Position, access: Record, lane: usize, is_shared: bool) -> bool {
        let has_fenced = |view: &View| {
            authors(at, access).iter().any(|&who| view.acquired.has_fenced(is_shared, access.block(), who, access.time))
        };
        access.block() < at.shape.first_block || self.views(at, lane).any(has_fenced)
    }

    pub fn learn(&mut self, at: &Position, lanes: Mask, known: &Knowledge) {
        let warp = &mut self.warps[at.resident_warp];
        if at.live & !lanes == 0 {
            warp.view.acquired.learn(known);
        } else {
            Lanes(lanes).for_each(|lane| warp.lane(lane).acquired.learn(known));
        }
    }

    /// Whether `lane` has read this strong write, or a later one of the same thread, as a release.
    pub fn has_seen_release(&self, at: &Position, write: Record, lane: usize) -> bool {
        let knows = |view: &View| view.acquired.knows(write.block(), Who::Releaser(write.thread()), write.time);
        write.writes() && write.strength() != Strength::Weak && self.views(at, lane).any(knows)
    }

    pub fn sync(&mut self, at: &Position, budget: &mut Budget, event: SyncEvent) {
        match event {
            SyncEvent::WarpSync { lanes } => self.synchronise_lanes(at, lanes),
            SyncEvent::Fence { lanes, scope, is_implied } => {
                if !is_implied {
                    self.limit_presumptions(at, lanes, scope);
                }
                self.fence(at, budget, lanes, scope);
            }
            SyncEvent::ProxyFence { lanes, spaces } => {
                let known = self.knowledge_of(at, budget, lanes).fenced(spaces);
                self.learn(at, lanes, &known);
            }
            SyncEvent::LaunchDependents => {}
            SyncEvent::DependencyWait { lanes } => {
                self.any_release = true;
                self.learn(at, lanes, &Knowledge::default().with(0, Who::Prerequisite, 1));
            }
            SyncEvent::Queues { lane } => {
                let known = self.knowledge_of(at, budget, 1 << lane);
                self.queued.push(known);
            }
            SyncEvent::BarrierArrival { is_whole_block: true, .. } | SyncEvent::MbarrierInit(_) => {}
            SyncEvent::BarrierArrival { id, is_whole_block: false } => {
                let known = self.knowledge_of(at, budget, at.live);
                self.blocks[at.slot].gathered.entry(id).or_default().learn(&known);
            }
            SyncEvent::BarrierReleases { id, warp } => {
                let view = &mut self.warps[at.shape.warps_of(at.slot).start + warp].view;
                self.blocks[at.slot].gathered.get(&id).into_iter().for_each(|known| view.acquired.learn(known));
            }
            SyncEvent::BarrierCompletes { id, is_whole_block: false } => {
                drop(self.blocks[at.slot].gathered.remove(&id))
            }
            SyncEvent::BarrierCompletes { is_whole_block: true, .. } => {
                self.blocks[at.slot].last_barrier = self.tick(at.slot);
                for warp in &mut self.warps[at.shape.warps_of(at.slot)] {
                    // Only then can a view hold anything.
                    if !self.any_release && !at.program.has_units {
                        warp.pairs.clear();
                        continue;
                    }
                    let Warp { view, lanes, .. } = std::mem::take(warp);
                    lanes.iter().chain([&view]).for_each(|view| self.blocks[at.slot].view.absorb(view));
                }
            }
            SyncEvent::ClusterArrival { lanes, releases } => {
                let known = self.handed_on(at, budget, lanes, releases, Scope::Cluster);
                self.clusters[at.cluster()].gathered.learn(&known);
            }
            SyncEvent::ClusterCompletes => {
                let cluster = &mut self.clusters[at.cluster()];
                cluster.completed = std::mem::take(&mut cluster.gathered);
            }
            SyncEvent::ClusterReleases { slot, warp, lanes, is_whole_warp } => {
                let (warp, known) =
                    (&mut self.warps[at.shape.warps_of(slot).start + warp], &self.clusters[at.cluster()].completed);
                if is_whole_warp {
                    warp.view.acquired.learn(known);
                } else if !known.is_empty() {
                    Lanes(lanes).for_each(|lane| warp.lane(lane).acquired.learn(known));
                }
            }
            SyncEvent::MbarrierUpdate { place, lane, releases, completes } => {
                let known = self.handed_on(at, budget, 1 << lane, releases, Scope::Block);
                self.release_phase(place, &known, completes);
            }
            SyncEvent::MbarrierPassed { place, lane } => {
                if let Some(known) = place.buffer.and_then(|id| self.published.0.get(&(id, place.offset + 2, EVERYONE)))
                {
                    self.warps[at.resident_warp].lane(lane).acquired.learn(known);
                }
            }
        }
    }

    fn synchronise_lanes(&mut self, at: &Position, lanes: Mask) {
        let (now, width) = (self.tick(at.slot), at.shape.width);
        let warp = &mut self.warps[at.resident_warp];
        if at.live & !lanes == 0 {
            warp.last_sync = now;
            warp.pairs.clear();
            return warp.lanes.drain(..).for_each(|view| warp.view.absorb(&view));
        }
        warp.pairs.resize(width * width, 0);
        let mut joined = [0; 64];
        for lane in Lanes(lanes) {
            joined.iter_mut().zip(&warp.pairs[lane * width..][..width]).for_each(|(all, &own)| *all = own.max(*all));
            joined[lane] = now;
        }
        Lanes(lanes).for_each(|lane| warp.pairs[lane * width..][..width].copy_from_slice(&joined[..width]));
        if !warp.lanes.is_empty() {
            let mut view = View::default();
            Lanes(lanes).for_each(|lane| view.absorb(warp.lane(lane)));
            Lanes(lanes).for_each(|lane| *warp.lane(lane) = view.clone());
        }
    }

    /// What the whole running warp knows.
    fn common_knowledge(&self, at: &Position) -> Knowledge {
        let (block, warp) = (&self.blocks[at.slot], &self.warps[at.resident_warp]);
        let acquired = warp.view.acquired.join(&block.view.acquired);
        acquired.with(at.serial, Who::Block, block.last_barrier).with(at.serial, Who::Warp(at.warp), warp.last_sync)
    }

    /// Adds what `lane` has done and learnt by itself.
    fn with_own(&self, at: &Position, known: Knowledge, lane: usize) -> Knowledge {
        let (warp, width) = (&self.warps[at.resident_warp], at.shape.width);
        let known = warp.lanes.get(lane).map_or(known.clone(), |view| known.join(&view.acquired));
        let synced = warp.pairs.get(lane * width..(lane + 1) * width).unwrap_or_default().iter().enumerate();
        let facts = synced.chain([(lane, &self.blocks[at.slot].now)]);
        facts.fold(known, |known, (other, &time)| known.with(at.serial, Who::Thread(at.thread(other)), time))
    }

    /// All that happens before some lanes' present.
    pub fn knowledge_of(&mut self, at: &Position, budget: &mut Budget, lanes: Mask) -> Knowledge {
        self.any_release = true;
        budget.surcharge += FUEL;
        let (now, common) = (self.tick(at.slot), self.common_knowledge(at));
        if at.live & !lanes != 0 {
            return Lanes(lanes).fold(common, |known, lane| self.with_own(at, known, lane));
        }
        let acquired = self.warps[at.resident_warp].lanes.iter().fold(common, |known, view| known.join(&view.acquired));
        acquired.with(at.serial, Who::Warp(at.warp), now)
    }

    /// What these lanes' fences of this scope have released.
    fn released_by(&self, at: &Position, lanes: Mask, scope: Scope) -> Knowledge {
        let views = Lanes(lanes).flat_map(|lane| self.views(at, lane));
        views.fold(Knowledge::default(), |known, view| known.join(&view.released[scope as usize]))
    }

    /// By an arrival, which either releases by itself or is relaxed.
    fn handed_on(
        &mut self,
        at: &Position,
        budget: &mut Budget,
        lanes: Mask,
        releases: bool,
        scope: Scope,
    ) -> Knowledge {
        if releases { self.knowledge_of(at, budget, lanes) } else { self.released_by(at, lanes, scope) }
    }

    /// A thread whose own fence follows its read has said how far it means to acquire, so no more is presumed.
    fn limit_presumptions(&mut self, at: &Position, lanes: Mask, scope: Scope) {
        let is_narrow = scope < Scope::Device && !at.is_on_library_line();
        for lane in Lanes(lanes) {
            if let Some(view) = self.warps[at.resident_warp].lanes.get_mut(lane)
                && let Some([before, after]) = view.presumed.take()
                && is_narrow
                && after.is_same(&view.acquired)
            {
                view.acquired = before;
            }
        }
    }

    fn fence(&mut self, at: &Position, budget: &mut Budget, lanes: Mask, scope: Scope) {
        // Lanes in lockstep need only keep the compiler from reordering, and before `__syncwarp` a fence did that.
        if at.module.is_lockstep() {
            self.synchronise_lanes(at, lanes);
        }
        self.tick(at.slot);
        (self.blocks[at.slot].has_fenced, self.any_release) = (true, true);
        self.blocks[at.slot].view.acquire_pending(scope);
        self.warps[at.resident_warp].view.acquire_pending(scope);
        let common = self.common_knowledge(at);
        for lane in Lanes(lanes) {
            self.warps[at.resident_warp].lane(lane).acquire_pending(scope);
            let known = self.with_own(at, common.clone(), lane);
            self.warps[at.resident_warp].lane(lane).released[..=scope as usize].fill(known);
            budget.surcharge += FUEL;
        }
    }

    /// A strong write. An atomic adds to what is published there, and a store replaces it.
    pub fn release_to(&mut self, at: &Position, budget: &mut Budget, Element { place, access, lane }: Element) {
        let Some(id) = place.buffer.filter(|_| self.any_release) else { return };
        if access.strength != Strength::Atomic {
            self.published.withdraw((id, place.offset), (id, place.offset + 1));
        }
        if !self.blocks[at.slot].has_fenced {
            return;
        }
        let mut wider: Option<Scope> = None;
        for scope in SCOPES.into_iter().rev().filter(|&scope| scope <= access.scope) {
            let adds_nothing = |wider| {
                self.views(at, lane).all(|view| view.released[scope as usize].is_same(&view.released[wider as usize]))
            };
            // A narrow fence acquires only what was published for its own scope.
            if wider.replace(scope).is_some_and(adds_nothing) && !at.program.has_narrow_fence {
                continue;
            }
            let known = self.released_by(at, 1 << lane, scope);
            if !known.is_empty() {
                let known = known.with(at.serial, Who::Releaser(at.thread(lane)), self.tick(at.slot));
                self.published.add((id, place.offset, audience(at, scope)), &known);
                budget.surcharge += FUEL;
            }
        }
    }

    /// A strong read.
    pub fn acquire_from(&mut self, at: &Position, Element { place, access, lane }: Element) {
        let Some(id) = place.buffer.filter(|_| !self.published.0.is_empty()) else { return };
        for scope in SCOPES {
            if let Some(known) = self.published.0.get(&(id, place.offset, audience(at, scope))) {
                let view = self.warps[at.resident_warp].lane(lane);
                match access.acquires {
                    Acquire::Never => view.pending[scope as usize].learn(known),
                    Acquire::Presumed if at.program.has_narrow_fence => view.presume(scope, known),
                    Acquire::Presumed | Acquire::Always => view.acquired.learn(known),
                }
            }
        }
    }

    /// An mbarrier gathers knowledge at its second byte, and moves it to its third when a phase completes.
    pub fn release_phase(&mut self, place: Place, known: &Knowledge, completes: bool) {
        let Some(id) = place.buffer else { return };
        self.published.add((id, place.offset + 1, EVERYONE), known);
        if let Some(gathered) = self.published.0.get(&(id, place.offset + 1, EVERYONE)).filter(|_| completes) {
            self.published.0.insert((id, place.offset + 2, EVERYONE), gathered.clone());
        }
    }
}

/// The running block's instance of a scope.
fn audience(at: &Position, scope: Scope) -> Audience {
    (scope, [at.serial, at.serial / at.shape.ranks as u64, 0][scope as usize])
}

/// The names under which an access may be known.
fn authors(at: &Position, access: Record) -> [Who; 3] {
    [Who::Block, Who::Warp(access.thread() / at.shape.width), Who::Thread(access.thread())]
}
