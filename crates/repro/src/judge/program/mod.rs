//! Judges a cell of a whole program, by its CUDA errors, its exit status and its stdout.

mod compare;
mod devices;
mod diff;
mod execution;
mod hindrance;
mod line;
mod mask;
mod output;
mod overlooked;
mod reference;
mod rounding;
mod script;
mod varying;

use std::slice;

use super::assess::Assessment;
use super::{Build, Inquiry, Observation, Pending};
use crate::report::{Basis, Engine, Finding, FindingKind, Level, LineDifference, Mask, Status};
use compare::Diffs;
use diff::Change;
use execution::Failure;
pub use execution::{Activity, Ending, Execution, Obstacle, ObstacleKind, Suspect};
use output::{output, warnings};
use overlooked::lost_output;
use reference::Reference;

fn failure(run: &Execution, changes: &[Change]) -> Option<Failure> {
    let wrong = changes.iter().filter(|change| change.mask.is_none()).count();
    let error =
        || format!("{wrong} of its lines {} from the reference's", if wrong == 1 { "differs" } else { "differ" });
    run.failure()
        .or_else(|| (wrong > 0).then(|| Failure { status: Status::Mismatch, cuda_error: None, error: error() }))
}

/// The run says nothing for or against the program, but is shown.
fn set_aside(assessment: &mut Assessment, run: &Execution, status: Status, reason: String) {
    let cell = &mut assessment.cell;
    (cell.status, cell.error, cell.program) = (status, Some(reason), Some(output(run, None, &[])));
    assessment.blobs.push(run.stdout.clone());
}

impl<'a> Inquiry<'a> {
    pub(super) fn judge_program(
        &self,
        assessment: &mut Assessment,
        observation: &'a Observation,
    ) -> Result<(), Pending> {
        let (runs, trial) = (&observation.executions, &assessment.trial.clone());
        if let Some(several) = self.on_more_devices(trial, &runs[0])? {
            *assessment = Assessment::clone(&*self.assess(&several)?);
            return Ok(());
        }
        let reference = match self.repro.is_script() {
            true => self.script_reference(trial, &runs[0])?,
            false => self.program_reference(&trial.point)?,
        };
        // Host code that is slow beside the emulator may only have had a busy machine.
        let should_end =
            trial.engine == Engine::Gpu && reference.as_ref().is_some_and(|it| it.basis == Basis::Automatic);
        if let Some(run) = runs.last().filter(|run| run.failing_call().is_none() && !should_end)
            && let Ending::Unfinished(how) = &run.ending
        {
            set_aside(assessment, run, Status::Skipped, format!("{how}, and may only be slow; `timeout` raises that"));
            return Ok(());
        }
        let Diffs { of_runs: diffs, doubt } = match &reference {
            Some(reference) => self.diffs(reference, trial, runs)?,
            None => Diffs { of_runs: runs.iter().map(|_| Vec::new()).collect(), doubt: None },
        };
        let failures: Vec<(usize, Failure)> =
            (0..runs.len()).filter_map(|at| Some((at, failure(&runs[at], &diffs[at])?))).collect();
        let shown = failures.first().map_or(0, |&(at, _)| at);
        let (run, changes) = (&runs[shown], &diffs[shown]);
        if let Some(reason) = self.hindrance(trial, run, assessment.error_finding().is_some(), !failures.is_empty())? {
            assessment.findings.clear();
            set_aside(assessment, run, Status::Unsupported, reason);
            return Ok(());
        }
        if !failures.is_empty() && assessment.error_finding().is_none() && self.only_fails_off_the_card(trial, run)? {
            let reason = "it passes on the card, and fails here, where some of its work is done on the CPU instead";
            set_aside(assessment, run, Status::Unsupported, reason.to_owned());
            return Ok(());
        }
        if assessment.error_finding().is_none()
            && let Some(reason) = self.blame_rounding(trial, run)?
            && self.ignored_error(trial, run)?.is_none()
            && self.unset_used(trial, run)?.is_none()
        {
            set_aside(assessment, run, Status::Unsupported, reason);
            return Ok(());
        }
        if let Some(why) = doubt.filter(|_| runs.iter().all(|run| run.failure().is_none())) {
            let reason = format!("its output differs, and the run that shows which numbers are timings failed: {why}");
            set_aside(assessment, run, Status::Skipped, reason);
            return Ok(());
        }
        let cell = &mut assessment.cell;
        (cell.repeats, cell.failed_repeats) = (runs.len() as u32, failures.len() as u32);
        cell.failed_at = failures.iter().map(|&(at, _)| at as u32).take_while(|&at| at < 1000).collect();
        if let Some((_, failure)) = failures.first() {
            cell.status = if failures.len() == runs.len() { failure.status } else { Status::Flaky };
            (cell.error, cell.cuda_error) = (Some(failure.error.clone()), failure.cuda_error.clone());
            if reference.as_ref().map(|it| self.is_sensitive(trial, run, it)).transpose()? == Some(true) {
                cell.error =
                    Some(format!("{}, as it does on the emulator if the libraries round otherwise", failure.error));
            }
        }
        let is_its_own = |reference: &Reference| reference.trial == *trial && trial.build != Build::Plain;
        let compared = reference.as_ref().filter(|reference| !is_its_own(reference) || !changes.is_empty());
        cell.program = Some(output(run, compared, changes));
        let varies = diffs.iter().flatten().any(|change| change.mask == Some(Mask::Varies));
        assessment.varies = varies || run.concurrent;
        assessment.blobs.extend(compared.map(|it| it.execution).into_iter().chain([run]).map(|it| it.stdout.clone()));
        assessment
            .sources
            .extend(compared.map(|reference| ("stdout".to_owned(), reference.describe(self.repro.is_script()))));

        // An ignored error comes first, since what follows it may be its consequence.
        let (index, ignored) = self.ignored_error(trial, run)?.unzip();
        assessment.findings.splice(..0, ignored);
        if assessment.error_finding().is_none() && run.failing_call().is_none() {
            assessment.findings.extend(self.unset_used(trial, run)?);
        }
        let passing = runs.iter().chain(&observation.deferred).filter(|run| run.failure().is_none());
        assessment.findings.extend(passing.filter_map(lost_output).next());
        assessment.findings.extend(warnings(run, index, varies));
        script::mark_exception(assessment, run);
        let is_unexplained = failures.is_empty() && assessment.error_finding().is_none();
        let late = observation.deferred.as_ref().filter(|late| is_unexplained && late.lost == run.lost);
        match late.zip(reference.as_ref()) {
            Some((late, reference)) => self.check_order(assessment, reference, run, late),
            None => Ok(()),
        }
    }

    /// Two runs that differ only in when queued work ran must agree, but for the lines that are free to vary.
    fn check_order(
        &self,
        assessment: &mut Assessment,
        reference: &Reference<'a>,
        prompt: &Execution,
        late: &Execution,
    ) -> Result<(), Pending> {
        if matches!(late.ending, Ending::Unfinished(_)) || late.stdout == prompt.stdout && late.failure().is_none() {
            return Ok(());
        }
        let Diffs { of_runs, doubt } = self.diffs(reference, &assessment.trial, slice::from_ref(late))?;
        let shown = output(late, Some(reference), &of_runs[0]);
        let line = |difference: &LineDifference| {
            let quoted = |text: &Option<String>| text.as_ref().map_or("nothing".to_owned(), |text| format!("`{text}`"));
            format!("it prints {} in place of {}", quoted(&difference.actual), quoted(&difference.expected))
        };
        let differs = shown.differences.first().filter(|_| doubt.is_none()).map(line);
        let Some(symptom) = late.failure().map(|failure| failure.error).or(differs) else { return Ok(()) };
        let message = format!(
            "the host or another stream uses memory without waiting for the work that is queued on it: when that \
             work runs as late as CUDA allows, {symptom}"
        );
        let mend = "wait first, with cudaDeviceSynchronize, cudaStreamSynchronize or cudaStreamWaitEvent";
        let finding = Finding::warning(FindingKind::Race, Some("stream order"), message.clone(), mend);
        assessment.findings.push(Finding { level: Level::Error, ..finding });
        assessment.blobs.extend([late.stdout.clone(), reference.execution.stdout.clone()]);
        let cell = &mut assessment.cell;
        (cell.status, cell.error, cell.failed_repeats, cell.program) =
            (Status::Mismatch, Some(message), 1, Some(shown));
        Ok(())
    }
}
