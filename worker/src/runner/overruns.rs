//! Keeps one hang from being paid for in every cell. A trial that is like those which used their whole budget without
//! ending gets only a share of it.
//!
//! A trial is like them if it brings nothing new on any axis. A value is new until a trial has overrun at it; but once
//! trials have overrun at several values of an axis, only a value at which one has ended still is. So a hang that depends
//! on a block size or a target gets the whole budget wherever it first shows.
//!
//! The share is several times what the slowest trial that ended took, so those that pass still do. One that uses up its
//! share is skipped, since less than the whole budget proves no hang.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use warpdiff_repro::judge::{Ending, Observation, Point, Trial};
use warpdiff_repro::report::{Engine, Status};

use super::lock;

/// The baseline and the two ends of an axis, which run first.
const SEVERAL_VALUES: usize = 3;
const LEAST_SHARE: f64 = 0.05;
const MARGIN: f64 = 4.0;
const AXES: usize = 9;

pub(super) struct Overruns {
    /// The whole budget of a launch on the card.
    timeout: Duration,
    /// One for each kind of trial, by the first of that kind.
    histories: Mutex<Vec<(Trial, History)>>,
    /// Of the trials that are running.
    shares: Mutex<HashMap<Trial, f64>>,
    cut_any: AtomicBool,
}

#[derive(Default)]
struct History {
    overran: Runs,
    ended: Runs,
}

#[derive(Default)]
struct Runs {
    count: usize,
    longest_ms: f64,
    values: [HashSet<String>; AXES],
}

/// Trials that differ in more than their place on the axes, as in engine, build or a guess, say nothing of each other.
fn history_of<'a>(histories: &'a mut Vec<(Trial, History)>, trial: &Trial) -> &'a mut History {
    let is_alike = |(first, _): &(Trial, _)| {
        (&first.point.alternative, first.point.devices) == (&trial.point.alternative, trial.point.devices)
            && Trial { point: trial.point.clone(), interleaving: trial.interleaving, ..first.clone() } == *trial
    };
    let at = histories.iter().position(is_alike).unwrap_or_else(|| {
        histories.push((trial.clone(), History::default()));
        histories.len() - 1
    });
    &mut histories[at].1
}

fn values_of(trial: &Trial) -> [String; AXES] {
    let Point { toolkit, libraries, packages, arch, flags, block, params, warp_size, devices: _, alternative: _ } =
        &trial.point;
    let values: [&dyn std::fmt::Debug; AXES] =
        [toolkit, libraries, packages, arch, flags, block, params, warp_size, &trial.interleaving];
    values.map(|value| format!("{value:?}"))
}

/// The emulator's own timeouts are proofs, which cost little.
fn has_overrun(engine: Engine, seen: &Observation) -> bool {
    let is_unfinished = seen.executions.iter().any(|run| matches!(run.ending, Ending::Unfinished(_)));
    seen.too_heavy && seen.cell.run_ms.is_some() || is_unfinished || engine == Engine::Gpu && seen.ran_out_of_time()
}

impl Runs {
    fn add(&mut self, trial: &Trial, milliseconds: f64) {
        self.count += 1;
        self.longest_ms = self.longest_ms.max(milliseconds);
        self.values.iter_mut().zip(values_of(trial)).for_each(|(values, value)| values.extend([value]));
    }
}

impl History {
    fn share(&self, trial: &Trial) -> f64 {
        let is_like = values_of(trial).iter().enumerate().all(|(axis, value)| {
            let overran = &self.overran.values[axis];
            overran.contains(value) || overran.len() >= SEVERAL_VALUES && !self.ended.values[axis].contains(value)
        });
        if !is_like {
            return 1.0;
        }
        (MARGIN * self.ended.longest_ms / self.overran.longest_ms.max(1.0)).clamp(LEAST_SHARE, 1.0)
    }
}

impl Overruns {
    pub fn new(timeout: Duration) -> Self {
        let (histories, shares, cut_any) = Default::default();
        Self { timeout, histories, shares, cut_any }
    }

    /// Of the whole budget, for a trial that is running.
    pub fn share(&self, trial: &Trial) -> f64 {
        lock(&self.shares).get(trial).copied().unwrap_or(1.0)
    }

    pub fn cut_any(&self) -> bool {
        self.cut_any.load(Ordering::Relaxed)
    }

    /// `run` holds the trial to [`Self::share`].
    pub fn ration<E>(&self, trial: &Trial, run: impl FnOnce() -> Result<Observation, E>) -> Result<Observation, E> {
        let mut histories = lock(&self.histories);
        let history = history_of(&mut histories, trial);
        let (share, overruns) = (history.share(trial), history.overran.count);
        drop(histories);
        let seen = self.run_on(share, trial, run)?;
        if share == 1.0 || !has_overrun(trial.engine, &seen) {
            return Ok(seen);
        }
        self.cut_any.store(true, Ordering::Relaxed);
        Ok(cut_short(seen, share, overruns))
    }

    /// With the least share, and nothing if that is not enough.
    pub fn run_if_quick<E>(
        &self,
        trial: &Trial,
        run: impl FnOnce() -> Result<Observation, E>,
    ) -> Option<Result<Observation, E>> {
        let seen = self.run_on(LEAST_SHARE, trial, run);
        (!seen.as_ref().is_ok_and(|seen| has_overrun(trial.engine, seen))).then_some(seen)
    }

    fn run_on<E>(
        &self,
        share: f64,
        trial: &Trial,
        run: impl FnOnce() -> Result<Observation, E>,
    ) -> Result<Observation, E> {
        lock(&self.shares).insert(trial.clone(), share);
        let seen = run();
        lock(&self.shares).remove(trial);
        let (seen, mut histories) = (seen?, lock(&self.histories));
        let history = history_of(&mut histories, trial);
        match (has_overrun(trial.engine, &seen), seen.cell.run_ms) {
            (true, _) if share < 1.0 => {}
            (true, Some(took)) if trial.engine == Engine::Emulator => history.overran.add(trial, took),
            (true, _) => history.overran.add(trial, self.timeout.as_secs_f64() * 1e3),
            (false, Some(took)) => history.ended.add(trial, took),
            (false, None) => {}
        }
        Ok(seen)
    }
}

fn cut_short(mut seen: Observation, share: f64, overruns: usize) -> Observation {
    let ending = seen.executions.drain(..).find_map(|run| match run.ending {
        Ending::TimedOut(how) | Ending::Unfinished(how) => Some(how),
        _ => None,
    });
    let how = ending.or(seen.cell.error).unwrap_or_default();
    seen.cell.error = Some(format!(
        "{how}; it had only {:.0}% of its budget, as {overruns} like cells had used all of theirs without ending",
        share * 100.0
    ));
    seen.cell.status = Status::Skipped;
    Observation { too_heavy: true, results: Vec::new(), order: Vec::new(), ..seen }
}

#[cfg(test)]
mod tests {
    use warpdiff_repro::judge::Build;
    use warpdiff_repro::report::Cell;

    use super::*;

    const ARCHS: [u32; 5] = [75, 60, 80, 86, 90];
    const BLOCKS: [u32; 7] = [256, 32, 1024, 48, 64, 128, 512];
    const ENDLESS: f64 = f64::INFINITY;

    /// `needs` gives the seconds that a cell takes on a card, of 10. Gives each cell, and the seconds that all took.
    fn sweep(needs: impl Fn(u32, u32) -> f64) -> (Vec<(u32, u32, Cell)>, f64) {
        let (overruns, mut spent) = (Overruns::new(Duration::from_secs(10)), 0.0);
        let mut observe = |(arch, block): (u32, u32)| {
            let (toolkit, libraries, packages, flags, params, alternative) = Default::default();
            let point = Point {
                toolkit,
                libraries,
                packages,
                arch: format!("sm_{arch}"),
                flags,
                block: [block, 1, 1],
                params,
                warp_size: 32,
                devices: 1,
                alternative,
            };
            let trial = Trial { engine: Engine::Gpu, ..Trial::emulated(&point, Build::AsGiven) };
            let seen = overruns.ration(&trial, || {
                let (needed, allowed) = (needs(arch, block), 10.0 * overruns.share(&trial));
                spent += needed.min(allowed);
                let cell = Cell { status: Status::Match, run_ms: Some(needed * 1e3), ..Cell::default() };
                let hung = Observation::ended(Status::Timeout, "still running");
                Ok::<_, ()>(if needed > allowed { hung } else { Observation { cell, ..Observation::default() } })
            });
            (arch, block, seen.unwrap().cell)
        };
        let cells = ARCHS.iter().flat_map(|&arch| BLOCKS.map(|block| (arch, block))).map(&mut observe).collect();
        (cells, spent)
    }

    #[test]
    fn a_hang_everywhere_is_paid_for_in_a_few_cells_and_the_rest_say_so() {
        let (cells, spent) = sweep(|_, _| ENDLESS);
        assert_eq!(spent, 5.0 * 10.0 + 30.0 * 0.5);
        assert_eq!(cells.iter().filter(|(.., cell)| cell.status == Status::Timeout).count(), 5);
        let (.., last) = cells.last().unwrap();
        let why = "still running; it had only 5% of its budget, as 5 like cells had used all of theirs without ending";
        assert_eq!((last.status, last.error.as_deref()), (Status::Skipped, Some(why)));
    }

    #[test]
    fn a_hang_at_some_blocks_or_targets_is_told_from_cells_that_pass_though_slowly() {
        let hangs: [fn(u32, u32) -> bool; 6] = [
            |_, block| block == 256,
            |_, block| block == 48,
            |_, block| block != 1024,
            |arch, _| arch < 80,
            |arch, _| arch == 86,
            |arch, block| arch == 90 && block == 512,
        ];
        for (hang, seconds) in hangs.into_iter().flat_map(|hang| [(hang, 0.001), (hang, 6.0)]) {
            let (cells, _) = sweep(|arch, block| if hang(arch, block) { ENDLESS } else { seconds });
            assert!(cells.iter().all(|(arch, block, cell)| (cell.status == Status::Match) != hang(*arch, *block)));
            assert!(cells.iter().any(|(.., cell)| cell.status == Status::Timeout));
        }
    }

    /// The other shapes may be guesses of ours, whose hangs convict nobody.
    #[test]
    fn hangs_at_other_shapes_do_not_hide_one_at_the_baseline() {
        let (cells, _) = sweep(|arch, block| if block != 256 || arch == 90 { ENDLESS } else { 0.001 });
        assert!(cells.iter().any(|(arch, block, cell)| (*arch, *block, cell.status) == (90, 256, Status::Timeout)));
    }
}
