//! The judge: a pure function from what engines observed to a report. `docs/judging.md` has its rules.
//!
//! It is also the planner. Whenever a rule needs a run that has not been observed, the judge notes it as wanted and
//! sets that cell aside. The caller runs what is wanted and asks again, until nothing is.

mod assess;
mod axis;
mod cause;
mod compare;
mod disorder;
mod early;
mod guesses;
mod merge;
mod observation;
mod pattern;
mod plan;
mod points;
mod program;
mod reference;
mod scale;
mod script;
mod standard;
mod unordered;
mod verdict;
mod wording;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::report::{Cell, Report};
use crate::{Blob, Digest, Prepared, Repro};
use assess::Assessment;
pub use early::Conviction;
pub use merge::merge;
pub use observation::{Contents, Observation, Observations};
pub use plan::{Alternative, Build, Interleaving, Plan, Point, Trial, Variation};
use points::Judged;
pub use program::{Activity, Ending, Execution, Obstacle, ObstacleKind, Suspect};
pub use wording::counted;

pub struct Judge<'a> {
    repro: &'a Repro,
    plan: &'a Plan,
    points: Vec<Point>,
    memory: Memory,
}

pub enum Judgement {
    /// With every blob that the report names.
    Final(Box<Report>, Vec<Blob>),
    Wanting(Wanted),
}

/// Runs to make next, the most urgent first. It may repeat what an earlier answer asked for.
#[derive(Default)]
pub struct Wanted {
    pub trials: Vec<Trial>,
    /// Launches for which the repro's `reference` function is to run.
    pub functions: Vec<Arc<Prepared>>,
}

/// Work already done. Observations are only ever added, so none of it goes stale.
#[derive(Default)]
struct Memory {
    assessments: RefCell<HashMap<Trial, Rc<Assessment>>>,
    comparisons: RefCell<HashMap<ComparisonKey, Rc<compare::Comparison>>>,
    disorders: RefCell<HashMap<(Trial, usize, bool), disorder::Disorder>>,
    conviction: RefCell<Option<Conviction>>,
}

/// The buffer and rule, then the initial, expected and actual contents.
type ComparisonKey = (String, Digest, Option<Digest>, Digest);

/// A run that is needed has not been observed yet.
struct Pending;

/// One pass over the observations.
struct Inquiry<'a> {
    repro: &'a Repro,
    plan: &'a Plan,
    points: &'a [Point],
    observations: &'a Observations,
    memory: &'a Memory,
    wanted: RefCell<Wanted>,
}

impl<'a> Judge<'a> {
    pub fn new(repro: &'a Repro, plan: &'a Plan) -> Self {
        Self { repro, plan, points: plan.points(repro), memory: Memory::default() }
    }

    fn cell_trials(&self) -> impl Iterator<Item = Trial> {
        self.points.iter().flat_map(|point| self.plan.cells_at(self.repro, point))
    }

    pub fn cell_count(&self) -> usize {
        self.cell_trials().count()
    }

    /// Each call must see all the observations that the last one saw.
    pub fn judge(&self, observations: &Observations) -> Judgement {
        let Self { repro, plan, ref points, ref memory } = *self;
        let inquiry = Inquiry { repro, plan, points, observations, memory, wanted: RefCell::default() };
        inquiry.want_usual_references();
        let assessed =
            all(points.iter().map(|point| all(plan.cells_at(repro, point).iter().map(|cell| inquiry.assess(cell)))));
        let report = assessed.and_then(|assessed| {
            let judged = |(point, cells): (&Point, Vec<Rc<Assessment>>)| {
                Judged::new(point.clone(), cells.into_iter().map(Rc::unwrap_or_clone).collect())
            };
            inquiry.report(points.iter().zip(assessed).map(judged).collect())
        });
        match report {
            Ok((report, blobs)) => Judgement::Final(Box::new(report), blobs),
            Err(Pending) => {
                if self.conviction().is_none_or(|known| !known.is_emulated) {
                    inquiry.look_for_conviction();
                }
                let mut wanted = inquiry.wanted.into_inner();
                wanted.trials.sort_by_cached_key(|trial| plan.urgency(repro, trial));
                Judgement::Wanting(wanted)
            }
        }
    }

    /// Once it is certain that the report will say `reproduced`.
    pub fn conviction(&self) -> Option<Conviction> {
        self.memory.conviction.borrow().clone()
    }

    /// The cells that have a status so far, in the report's order, with the blobs that they name.
    pub fn settled(&self) -> (Vec<Cell>, Vec<Blob>) {
        let assessments = self.memory.assessments.borrow();
        let settled: Vec<_> = self.cell_trials().filter_map(|trial| assessments.get(&trial)).collect();
        (
            settled.iter().map(|each| each.cell.clone()).collect(),
            settled.iter().flat_map(|each| each.blobs.clone()).collect(),
        )
    }
}

impl<'a> Inquiry<'a> {
    fn observe(&self, trial: &Trial) -> Result<&'a Observation, Pending> {
        self.observations.trials.get(trial).ok_or_else(|| {
            self.wanted.borrow_mut().trials.push(trial.clone());
            Pending
        })
    }

    fn want(&self, trials: impl Iterator<Item = Trial>) {
        self.wanted.borrow_mut().trials.extend(trials.filter(|trial| !self.observations.trials.contains_key(trial)));
    }

    fn function(&self, launch: &Arc<Prepared>) -> Result<&'a Result<Vec<Blob>, String>, Pending> {
        self.observations.functions.get(&launch.inputs_digest()).ok_or_else(|| {
            self.wanted.borrow_mut().functions.push(launch.clone());
            Pending
        })
    }
}

/// Like `collect`, but it goes on past one that is pending, so that all their runs are asked for at once.
fn all<T>(results: impl Iterator<Item = Result<T, Pending>>) -> Result<Vec<T>, Pending> {
    results.collect::<Vec<_>>().into_iter().collect()
}

/// "a, b and c"; a long one is cut short.
fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        _ if items.len() > 8 => format!("{} and {} more", items[..6].join(", "), items.len() - 6),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}
