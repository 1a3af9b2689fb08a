//! Hands out the parts of a grid, in their order, to whichever thread is free.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use super::merge::{Finished, Merger, Writes};
use super::{Grid, Merged, Plan};
use crate::Launch;
use crate::check::Checkers;
use crate::machine::Part;
use crate::memory::overlay::{Base, Overlay, Refusal};
use crate::memory::{Buffer, Memory};
use crate::position::Launched;

const STACK_BYTES: usize = 8 << 20;

struct Shared<'a> {
    next_part: AtomicUsize,
    /// The merger wants no more.
    has_ended: AtomicBool,
    merger: Mutex<Merger<'a>>,
}

pub(super) fn run(
    grid: Grid,
    plan: &Plan,
    base: &Arc<Base>,
    memory: &Memory,
    checkers: &Checkers,
) -> Result<(Merged, Writes), Refusal> {
    let shared = Shared {
        next_part: AtomicUsize::new(0),
        has_ended: AtomicBool::new(false),
        merger: Mutex::new(Merger::new(grid.launched, base)),
    };
    let launch = Launch { fuel: plan.fuel_per_part, gives_up_early: false, ..grid.launched.launch.clone() };
    let grid = Grid { launched: &Launched { launch: &launch, ..*grid.launched }, ..grid };
    let work = |thread: usize| (thread, shared.work(thread, grid, plan, memory.overlaid(base), checkers.fork()));
    let copies = thread::scope(|scope| {
        // Fewer threads than were asked for only take longer.
        let start =
            |thread| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work(thread)).ok();
        let others: Vec<_> = (1..plan.threads.min(plan.parts())).map_while(start).collect();
        let own = work(0);
        let joined =
            others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.chain([own]).collect()
    });
    shared.merger.into_inner().unwrap_or_else(PoisonError::into_inner).finish(copies)
}

impl Shared<'_> {
    /// Answers the thread's copies of the allocations.
    fn work(
        &self,
        thread: usize,
        grid: Grid,
        plan: &Plan,
        mut memory: Memory,
        mut checkers: Checkers,
    ) -> BTreeMap<usize, Buffer> {
        let indices = std::iter::repeat_with(|| self.next_part.fetch_add(1, Relaxed));
        for index in indices.take_while(|&index| index < plan.parts() && !self.has_ended.load(Relaxed)) {
            let start = index as u64 * plan.clusters_per_part;
            let turns = start..plan.clusters.min(start.saturating_add(plan.clusters_per_part));
            let part = Part { turns: turns.clone(), recording: plan.recording.as_ref(), is_cancelled: &self.has_ended };
            let (ran, found, claims) = grid.run(&mut memory, &mut checkers, Some(part), |machine| machine.run_part());
            // No part after one that has stopped counts.
            let has_stopped = ran.outcome.stop.is_some();
            self.next_part.fetch_max(if has_stopped { plan.parts() } else { 0 }, Relaxed);
            let mut merger = self.merger.lock().unwrap_or_else(PoisonError::into_inner);
            if !merger.add(Finished { turns, thread, ran, found, claims }) {
                self.has_ended.store(true, Relaxed);
            }
        }
        memory.overlay.map(Overlay::into_copies).unwrap_or_default()
    }
}
