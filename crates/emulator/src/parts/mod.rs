//! Runs a large grid in parts, on several threads.
//!
//! A part is some clusters whose turns follow each other. Each sees global memory as it was before the launch, through
//! an overlay that keeps its writes, and has checkers of its own. If no part touches a byte that another writes, the
//! order among them cannot matter, and `merge` adds them up in their order. Otherwise all of it is thrown away, and the
//! grid runs as one. So every race between blocks is reported by the race checker, as in a small grid. A grid that
//! may be too heavy for its fuel runs as one too, since which of its faults show then depends on the order of its blocks.
//!
//! Where the grid is cut depends on the launch alone, so the outcome is the same with any number of threads.

mod merge;
mod threads;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::check::{Checkers, Found};
use crate::machine::{Code, Machine, Part, Recording};
use crate::memory::Memory;
use crate::memory::overlay::{Base, Claims, MAX_COPIED, Refusal};
use crate::position::Launched;
use crate::{Kernel, Launch, Outcome, Schedule, Split, volume};

/// Smaller grids are over before a split could pay. A kernel with a loop counts [`LOOP_WEIGHT`] times.
const LEAST_WARPS: u64 = 512;
const LOOP_WEIGHT: u64 = 8;
const LEAST_CLUSTERS: u64 = 4;
/// One cluster is run an extra time as a sample. It has this much fuel for each in the grid, within these bounds.
const SAMPLE_FUEL: u64 = 1 << 12;
const SAMPLE_FUEL_BOUNDS: [u64; 2] = [1 << 17, 1 << 22];
/// Recording a block takes about as long as interpreting five.
const LEAST_TO_RECORD: u64 = 32;
/// A part is made to take about this much, unless that gives too many.
const PART_FUEL: u64 = 1 << 19;
const MAX_PARTS: u64 = 256;
/// Each but the last finds one more allocation that is both read and written.
const SAMPLES: usize = 6;
const ATTEMPTS: usize = 3;

/// The first grid of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Grid<'a> {
    pub launched: &'a Launched<'a>,
    pub kernel: &'a Kernel,
    pub code: &'a Code,
}

pub(crate) struct Merged {
    pub outcome: Outcome,
    pub fuel_used: u64,
    pub found: Found,
}

struct Plan {
    clusters: u64,
    clusters_per_part: u64,
    fuel_per_part: u64,
    threads: usize,
    recording: Option<Recording>,
}

impl Plan {
    fn parts(&self) -> usize {
        self.clusters.div_ceil(self.clusters_per_part) as usize
    }
}

impl Grid<'_> {
    /// None if the grid is to run as one. Memory is then as it was.
    pub fn run_in_parts(self, memory: &mut Memory, checkers: &Checkers) -> Option<Merged> {
        if !self.may_be_split() {
            return None;
        }
        let mut written = BTreeSet::new();
        let (mut plan, mut attempts) = (self.plan(memory, checkers, &mut written)?, 0);
        while attempts < ATTEMPTS {
            match self.attempt(&plan, memory, checkers, &written) {
                Ok(merged) => return Some(merged),
                Err(Refusal::Writes(allocation)) => (_, attempts) = (written.insert(allocation), attempts + 1),
                // One thread needs less, and it alone decides.
                Err(Refusal::NoRoom) if plan.threads > 1 => plan.threads = 1,
                Err(Refusal::NoRoom | Refusal::NeedsWholeGrid) => break,
            }
        }
        None
    }

    fn may_be_split(self) -> bool {
        let Launched { launch, shape, program, .. } = self.launched;
        let (clusters, weight) = (volume(shape.clusters), if program.has_loop { LOOP_WEIGHT } else { 1 });
        let is_wanted = match launch.split {
            Split::WhenLarge => {
                let warps = clusters.saturating_mul((shape.ranks * shape.warps()) as u64);
                clusters >= LEAST_CLUSTERS && warps.saturating_mul(weight) >= LEAST_WARPS
            }
            Split::Never => false,
            Split::Always => true,
        };
        let interleaves = launch.cooperative || matches!(launch.schedule, Schedule::Seeded(_));
        is_wanted && !interleaves && !launch.overlaps_previous && launch.injection.is_none()
    }

    /// Lends the allocations to overlays. None of those may outlive `work`.
    fn with_base<T>(
        self,
        memory: &mut Memory,
        written: &BTreeSet<usize>,
        work: impl FnOnce(&Memory, &Arc<Base>) -> T,
    ) -> T {
        let allocations = std::mem::take(&mut memory.allocations);
        let base = Arc::new(Base { allocations, written: written.clone(), room: MAX_COPIED.into() });
        let done = work(memory, &base);
        memory.allocations = Arc::into_inner(base).expect("the overlays are gone").allocations;
        done
    }

    /// Adds the allocations that a sample writes to `written`.
    fn plan(self, memory: &mut Memory, checkers: &Checkers, written: &mut BTreeSet<usize>) -> Option<Plan> {
        let (launch, clusters) = (self.launched.launch, volume(self.launched.shape.clusters));
        let is_forced = launch.split == Split::Always;
        let [least, most] = SAMPLE_FUEL_BOUNDS;
        let (fuel, records) = (
            clusters.saturating_mul(SAMPLE_FUEL).clamp(least, most).min(launch.fuel),
            is_forced || clusters >= LEAST_TO_RECORD,
        );
        let (whole_fuel, threads) = (launch.fuel, launch.threads);
        let launch = Launch { fuel, ends_first: false, gives_up_early: false, footprint: false, ..launch.clone() };
        let launched = Launched { launch: &launch, ..*self.launched };
        for _ in 0..SAMPLES {
            let ((ran, recording), found, claims) = self.with_base(memory, written, |memory, base| {
                let (memory, checkers) = (&mut memory.overlaid(base), &mut checkers.fork());
                Grid { launched: &launched, ..self }.run(memory, checkers, None, |machine| machine.run_sample(records))
            });
            written.extend(claims.copied.into_keys());
            match claims.refusal {
                Some(Refusal::Writes(allocation)) => written.insert(allocation),
                Some(Refusal::NoRoom | Refusal::NeedsWholeGrid) => break,
                None => {
                    let for_fuel =
                        if is_forced || ran.fuel_used > fuel { 1 } else { PART_FUEL.div_ceil(ran.fuel_used.max(1)) };
                    let clusters_per_part = for_fuel.max(clusters.div_ceil(MAX_PARTS));
                    // A part that needs much more than its share shows that the grid may be too heavy.
                    let share = whole_fuel / clusters.div_ceil(clusters_per_part);
                    let (fuel_per_part, recording) =
                        (share.saturating_add(share / 2), recording.filter(|_| found.is_nothing()));
                    let plan = Plan { clusters, clusters_per_part, fuel_per_part, threads, recording };
                    return (is_forced || plan.parts() > 1 || plan.recording.is_some()).then_some(plan);
                }
            };
        }
        None
    }

    /// `memory` has an overlay.
    fn run<T>(
        self,
        memory: &mut Memory,
        checkers: &mut Checkers,
        part: Option<Part>,
        run: impl FnOnce(Machine) -> T,
    ) -> (T, Found, Claims) {
        let (ran, found) = checkers.watch_part(self.launched, |observer| {
            run(Machine::new(self.launched, self.kernel, self.code, memory, observer.map(|it| it as _))
                .confined_to(part))
        });
        (ran, found, memory.overlay.as_mut().map(|overlay| overlay.end_part()).unwrap_or_default())
    }

    fn attempt(
        self,
        plan: &Plan,
        memory: &mut Memory,
        checkers: &Checkers,
        written: &BTreeSet<usize>,
    ) -> Result<Merged, Refusal> {
        let (merged, writes) =
            self.with_base(memory, written, |memory, base| threads::run(self, plan, base, memory, checkers))?;
        for (allocation, copy, bytes) in writes {
            bytes.ranges().into_iter().for_each(|range| memory.allocations[allocation].copy_range(&copy, range));
        }
        Ok(merged)
    }
}
