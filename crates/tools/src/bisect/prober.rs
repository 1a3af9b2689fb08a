//! Runs the repro at one value of the axis, with the others held where it fails.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use warpdiff_repro::report::{Binary, Cell, Engine, Status};
use warpdiff_repro::{Repro, ReproError, arch_number};

use super::{Outcome, Request, Step, Toolchain};
use crate::Progress;
use crate::draft::Draft;
use crate::points::{Coordinates, Point, baseline, nearest_pair, points, symptom};
use crate::words::first_line;

const MAX_PROBES: usize = 400;
const MAX_REPEATS: u32 = 100_000;

pub(super) struct Prober<'a, B> {
    pub sweeper: &'a mut B,
    pub repro: &'a Repro,
    pub request: &'a Request,
    /// The repro's own sweep.
    pub survey: Vec<Point>,
    /// Where the other axes are held.
    pub home: Point,
    /// The failure that is being followed, once one has been seen.
    failure: Option<Point>,
    /// The source of the automatic reference, if the repro uses one.
    baseline: Option<Coordinates>,
    /// With the launches that were asked for.
    seen: HashMap<String, (Result<Point, String>, u32)>,
    deadline: Instant,
}

impl<'a, B: Toolchain> Prober<'a, B> {
    pub fn start(sweeper: &'a mut B, repro: &'a Repro, request: &'a Request) -> Result<Self, B::Error> {
        let limit = Duration::from_secs(request.seconds);
        let deadline = Instant::now() + limit;
        sweeper.announce(Progress::new(0, 3, "running the repro as it is"))?;
        let report = sweeper.sweep(repro, None, limit)??;
        let survey = points(&report);
        let rank = |bad: &Point, good: Option<&Point>| {
            let differs_here = good.is_some_and(|good| bad.place.apart(&good.place) == [request.axis.as_str()]);
            // The driver's JIT stays the same from toolkit to toolkit, and few know the oldest or newest targets.
            let by_driver = bad.failing.iter().all(|cell| cell.binary == Binary::Jit);
            let is_common = arch_number(&bad.place.arch).is_some_and(|number| (75..=90).contains(&number));
            (!differs_here, by_driver, !is_common)
        };
        let ran =
            |point: &&Point| point.cells.iter().any(|cell| cell.status.counts() && cell.status != Status::CompileError);
        let failure = nearest_pair(&survey, rank).map(|(bad, _)| bad.clone());
        let home = failure.as_ref().or(survey.iter().find(ran)).or(survey.first()).cloned();
        let home = home.ok_or_else(|| ReproError::new("axis", format!("nothing to bisect: {}", report.summary)))?;
        let mut baseline = (repro.is_program() || survey.iter().filter(ran).any(|point| point.is_relative()))
            .then(|| baseline(&survey, &home));
        // A repro that does not list the package ran with its environment's own.
        if super::is_package(repro, &request.axis) && !home.place.packages.contains_key(&request.axis) {
            let own = report.environments.first().and_then(|pinned| pinned.packages.get(&request.axis));
            match own.zip(baseline.as_mut()) {
                Some((own, baseline)) => drop(baseline.packages.insert(request.axis.clone(), own.clone())),
                None => baseline = None,
            }
        }
        Ok(Self { sweeper, repro, request, survey, home, failure, baseline, seen: HashMap::new(), deadline })
    }

    pub fn is_spent(&self) -> bool {
        self.seen.len() >= MAX_PROBES || Instant::now() >= self.deadline
    }

    fn place(&self, value: &str) -> Coordinates {
        let mut place = self.home.place.clone();
        match self.request.axis.as_str() {
            "toolkit" => place.toolkit = value.to_owned(),
            "arch" => place.arch = value.to_owned(),
            "flags" => place.flags = value.to_owned(),
            "block" => place.block = value.to_owned(),
            name if super::is_package(self.repro, name) => {
                drop(place.packages.insert(name.to_owned(), value.to_owned()))
            }
            other => match super::library_of(self.repro, other) {
                Some(library) => drop(place.libraries.insert(library, value.to_owned())),
                None => drop(place.params.insert(other.to_owned(), value.parse().unwrap_or_default())),
            },
        }
        place
    }

    /// Runs the value, unless what is known of it is enough. `left` estimates the probes still to come.
    pub fn probe(&mut self, value: &str, left: u64) -> Result<Step, B::Error> {
        if let Some(step) = self.settled(value) {
            return Ok(step);
        }
        let done = self.seen.len() as u64 + 1;
        self.sweeper.announce(Progress::new(done, done + left + 1, format!("trying {} {value}", self.request.axis)))?;
        let (place, repeats) = (self.place(value), self.repeats_needed());
        let seen = self.run(&place, repeats)?;
        if self.failure.is_none() {
            self.failure = seen.clone().ok().filter(|point| point.failing.iter().any(|cell| !never_started(cell)));
        }
        let step = self.step(value, &seen);
        self.seen.insert(value.to_owned(), (seen, repeats));
        Ok(step)
    }

    fn run(&mut self, place: &Coordinates, repeats: u32) -> Result<Result<Point, String>, B::Error> {
        let baseline = self.baseline.clone().map(|baseline| Coordinates { params: place.params.clone(), ..baseline });
        let mut draft = Draft::of(self.repro);
        draft.pin(&baseline.iter().chain([place]).collect::<Vec<_>>());
        if repeats > self.repro.repeat() {
            let longer = self.repro.timeout().as_secs_f64() * f64::from(repeats) / f64::from(self.repro.repeat());
            draft.set("repeat", repeats);
            draft.set("timeout", longer.min(600.0));
        }
        let report = match draft.finish() {
            Ok(repro) => self.sweeper.sweep(&repro, None, self.deadline.saturating_duration_since(Instant::now()))?,
            Err(error) => Err(error),
        };
        // The place comes last on every axis, whichever exact version its toolkit turns out to be.
        Ok(report.map_err(|error| error.message).and_then(|report| points(&report).pop().ok_or(report.summary)))
    }

    /// As it stands now: a later failure can raise what a pass has to show.
    pub fn known(&self, value: &str) -> Option<Step> {
        self.seen.get(value).map(|(seen, _)| self.step(value, seen))
    }

    /// Known, and if it passed, then often enough.
    pub fn settled(&self, value: &str) -> Option<Step> {
        let (_, repeats) = self.seen.get(value)?;
        self.known(value).filter(|step| step.outcome != Outcome::Good || *repeats >= self.repeats_needed())
    }

    fn step(&self, value: &str, seen: &Result<Point, String>) -> Step {
        let step = |outcome, cell: &Cell, detail: Option<String>| Step {
            value: value.to_owned(),
            outcome,
            status: cell.status,
            engine: cell.engine,
            device: cell.device.clone(),
            binary: cell.binary,
            repeats: cell.repeats,
            failed_repeats: cell.failed_repeats,
            detail: detail.map(|detail| first_line(&detail).to_owned()),
        };
        let point = match seen {
            Ok(point) => point,
            Err(why) => return step(Outcome::Skipped, &Cell::default(), Some(why.clone())),
        };
        let followed = self.failure.as_ref().unwrap_or(&self.home);
        // Code that does not build or launch is the failure being followed, or else it hides that failure.
        let is_the_failure = |cell: &&Cell| {
            (!never_started(cell) && !followed.failing.first().is_some_and(never_started))
                || followed.failing.iter().any(|known| known.status == cell.status)
        };
        if let Some(cell) = point.failing.iter().find(is_the_failure) {
            return step(Outcome::Bad, cell, Some(symptom(cell)));
        }
        if let Some(cell) = point.cells.iter().find(|cell| cell.excused) {
            let why = "it fails, but under a guess that nobody has confirmed";
            return step(Outcome::Skipped, cell, Some(why.to_owned()));
        }
        let got_further = |cell: &&Cell| {
            followed.failing.iter().any(|known| known.status == Status::CompileError) && cell.status.counts()
                || followed.failing.first().is_some_and(never_started) && !never_started(cell)
        };
        if let Some(cell) = point.pass_against(followed).or(point.failing.iter().find(got_further)) {
            return step(Outcome::Good, cell, None);
        }
        let obstacle = point.cells.iter().find(|cell| cell.status != Status::Match).cloned().unwrap_or_default();
        let why = obstacle.error.clone().unwrap_or_else(|| "it did not run where the failure shows".to_owned());
        step(Outcome::Skipped, &obstacle, Some(why))
    }

    /// The failing and passing launches of the value at which the failure is rarest. None if it never depends on luck.
    fn rarest(&self) -> Option<(u32, u32)> {
        let probed = self.seen.values().filter_map(|(seen, _)| seen.as_ref().ok());
        let by_card_alone = probed.chain(&self.failure).filter(|point| !point.fails_on(Engine::Emulator));
        let cells = by_card_alone.flat_map(|point| &point.failing).filter(|cell| cell.failed_repeats > 0);
        let tallies = cells.map(|cell| (cell.failed_repeats, cell.repeats.saturating_sub(cell.failed_repeats)));
        tallies.max_by_key(|&tally| passes_needed(tally, self.request.confidence))
    }

    fn repeats_needed(&self) -> u32 {
        self.rarest().map_or(0, |tally| passes_needed(tally, self.request.confidence)).max(self.repro.repeat())
    }

    pub fn confidence(&self, steps: &[Step]) -> Option<f64> {
        let passes = steps.iter().filter(|step| step.outcome == Outcome::Good && step.engine == Engine::Gpu);
        let fewest = passes.map(|step| step.repeats).min()?;
        luck(self.rarest()?).nth(fewest as usize).map(|chance| 1.0 - chance)
    }
}

fn never_started(cell: &Cell) -> bool {
    matches!(cell.status, Status::CompileError | Status::LaunchError)
}

/// The chance that the failure hides through 0, 1, 2... launches. Its rate is known only from a few launches, so this
/// averages over Beta(failed, passed + 1), the posterior that leans towards a rare failure.
fn luck((failed, passed): (u32, u32)) -> impl Iterator<Item = f64> {
    (0..=MAX_REPEATS).scan(1.0, move |chance, launches| {
        let passes = f64::from(passed) + 1.0 + f64::from(launches);
        Some(std::mem::replace(chance, *chance * passes / (passes + f64::from(failed))))
    })
}

fn passes_needed(tally: (u32, u32), confidence: f64) -> u32 {
    luck(tally).position(|chance| chance <= 1.0 - confidence).map_or(MAX_REPEATS, |launches| launches as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rarer_failure_needs_more_passes() {
        // For one failure the chance of n passes is (passed + 1) / (passed + 1 + n).
        assert!((495..=496).contains(&passes_needed((1, 4), 0.99)));
        assert_eq!(passes_needed((5, 0), 0.99), 4);
        // With many launches the rate is as good as known: 0.9^44 < 0.01 < 0.9^43.
        assert_eq!(passes_needed((10_000, 90_000), 0.99), 44);
    }
}
