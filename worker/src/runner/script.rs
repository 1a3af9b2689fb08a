//! Trials of a Python script, on either engine.

use std::time::Duration;

use warpdiff_device::Workload;
use warpdiff_repro::judge::{Execution, Observation, Trial, Variation};
use warpdiff_repro::report::Engine;
use warpdiff_repro::{Digest, ReproError};
use warpdiff_runtime::{Experiment, Process};

use super::process::{describe, observation};
use super::program::{experiment, halt};
use super::{Halt, Runner, translate};
use crate::child::Card;
use crate::program::{Backend, Ran, Run, Start};
use crate::script::{Places, Script, Shim, execution};

/// What importing its packages and compiling its kernels may add to each run, beyond the repro's `timeout`.
const START_UP: Duration = Duration::from_mins(2);
/// And what PyTorch's compilers may, for a script that has one of these words.
const BUILDING: (Duration, [&str; 2]) = (Duration::from_mins(10), ["cpp_extension", "torch.compile"]);
const MAX_NOTES: usize = 10;

impl Runner<'_> {
    pub(super) fn observe_script(&self, trial: &Trial) -> Result<Observation, ReproError> {
        if let Err(skipped) = self.setup.admit_script(trial) {
            return Ok(*skipped);
        }
        let Some(card) = self.setup.card.clone().ok().filter(|_| trial.engine == Engine::Gpu) else {
            return self.emulate_script(trial).or_else(Halt::settle);
        };
        let mut seen = self.repeat_script(trial, card).or_else(Halt::settle)?;
        (seen.cell.device, seen.cell.driver) = (Some(card.name.clone()), Some(card.driver.clone()));
        Ok(seen)
    }

    fn script<'s>(&'s self, trial: &'s Trial) -> Result<Script<'s>, String> {
        let (point, name) = (&trial.point, self.repro.source_name());
        let (environment, toolkit) = (self.setup.environment(point)?, self.setup.toolkit(&point.toolkit)?);
        let sites: Vec<_> = environment.overlays.iter().chain(&environment.path).cloned().collect();
        let shim = self.shims.get_or_make((toolkit.version(), sites.clone()), || Shim::of(toolkit, &sites))?;
        let key = Digest::of(format!("{:?}", (&point.toolkit, &point.packages, &point.arch)).as_bytes());
        let cache = self.builder.lasting_folder(&format!("{:.16}", key.to_string())).map_err(|why| why.to_string())?;
        Ok(Script { name, text: &self.repro.files()[name], environment, toolkit, arch: &point.arch, shim, cache })
    }

    /// One run, on the trial's engine. Only the emulator can capture a launch.
    pub fn run_script(&self, trial: &Trial, capture: Option<u64>) -> Result<Ran, Halt> {
        let script = self.script(trial).map_err(Halt::skipped)?;
        let experiment = capture.map_or_else(|| experiment(trial.variation), Experiment::Capture);
        let builds = self.repro.files().values().any(|file| BUILDING.1.iter().any(|word| file.text().contains(word)));
        let time_limit = self.timeout(trial) + if builds { BUILDING.0 } else { START_UP };
        let backend = match self.setup.card.clone().ok().filter(|_| trial.engine == Engine::Gpu) {
            Some(card) => Backend::Card { card, through_jit: false },
            None => self.device_for(trial, Process::Script, experiment, time_limit, |settings| {
                settings.workload = Workload::Process { has_threads: true };
                // PTX may come with no word from an assembler on its frames.
                settings.ample_stack = true;
            })?,
        };
        let (start, argv) = (Start::Script(&script), self.repro.argv_at(&trial.point.params));
        self.builder.run(&Run { start, argv, backend, time_limit, experiment, capture_plan: None }).map_err(halt)
    }

    fn with_places<T>(&self, ran: &Ran, work: impl FnOnce(&Places) -> T) -> T {
        let read = |file: &str| self.repro.files().get(file).map(|bytes| bytes.text().into_owned());
        work(&Places { files: &ran.journal.script.files, read: &read, allocated_by: &ran.allocated_by })
    }

    fn script_execution(&self, ran: &Ran, card: Option<&Card>) -> Result<Execution, Halt> {
        self.with_places(ran, |places| {
            let lines = places.lines(ran.journal.calls.errors.iter().map(|it| &it.callers[..]));
            let mut run =
                execution(ran, &self.repro.files()[self.repro.source_name()].text(), card, &lines).map_err(halt)?;
            run.stdout = self.keep(run.stdout.bytes().clone()).map_err(Halt::skipped)?;
            run.errors.iter_mut().for_each(|error| places.rename(&mut error.message));
            let given = ran.observed.unset_given.iter();
            run.unset_given = given.map(|it| places.placed(translate::finding(it, self.repro))).collect();
            Ok(run)
        })
    }

    /// A script takes seconds to start, so it is repeated only within the repro's `timeout`, or a second time.
    fn repeat_script(&self, trial: &Trial, card: &Card) -> Result<Observation, Halt> {
        let (mut seen, mut times) = (translate::completed(), Vec::new());
        let repeats = if trial.variation == Variation::None { self.repro.repeat() as usize } else { 1 };
        while times.len() < repeats && (times.len() < 2 || times.iter().sum::<Duration>() < self.repro.timeout()) {
            let ran = self.run_script(trial, None)?;
            times.push(ran.took);
            seen.executions.push(self.script_execution(&ran, Some(card))?);
            if seen.ran_out_of_time() {
                break;
            }
        }
        seen.cell.run_ms = times.iter().min().map(|time| time.as_secs_f64() * 1e3);
        Ok(seen)
    }

    /// What the checkers found stands, however the run ended.
    fn emulate_script(&self, trial: &Trial) -> Result<Observation, Halt> {
        let ran = self.run_script(trial, None)?;
        let mut seen = observation(self.script_execution(&ran, None))?;
        seen.findings = self.with_places(&ran, |places| places.findings(&ran.observed, &ran.found_in, self.repro));
        seen.cell.notes = ran.journal.script.notes.iter().take(MAX_NOTES).map(|it| translate::clipped(it)).collect();
        describe(&mut seen.cell, &ran);
        seen.cell.checked &= ran.journal.script.gaps.is_empty();
        Ok(seen)
    }
}
