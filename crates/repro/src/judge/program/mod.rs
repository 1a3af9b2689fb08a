//! Judges a cell of a whole program, by its CUDA errors, its exit status and its stdout.

mod diff;
mod mask;

use std::collections::HashSet;

use super::assess::Assessment;
use super::plan::{Build, Interleaving, Point, Trial, WARP};
use super::{Inquiry, Observation, Pending, all};
use crate::report::{
    Basis, CallError, CallKind, Engine, Finding, FindingKind, LaunchRecord, Level, LineDifference, Mask, MaskedLine,
    ProgramOutput, Status,
};
use crate::{Blob, arch_number};
use diff::{Change, Differ};
use mask::Context;

const SHOWN_LINES: usize = 20;
const SHOWN_BYTES: usize = 16 << 10;

/// One run of a program.
#[derive(Clone, Debug)]
pub struct Execution {
    pub ending: Ending,
    pub stdout: Blob,
    pub stderr: String,
    /// The part of stdout that kernels wrote. Only the emulator can tell.
    pub device_printed: String,
    pub errors: Vec<CallError>,
    pub launches: Vec<LaunchRecord>,
    pub device_names: Vec<String>,
    pub queried_device: bool,
    /// It uses several streams or host threads.
    pub concurrent: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    Crashed(String),
    /// It hangs on the device.
    TimedOut(String),
    /// Its time ran out while it was busy on the host, or making progress.
    Unfinished(String),
}

struct Failure {
    status: Status,
    cuda_error: Option<String>,
    error: String,
}

impl Execution {
    /// A program that fetches a refusal and still exits with 0 has dealt with it. None survives a fault, which takes
    /// its context and all its memory.
    fn failing_call(&self) -> Option<&CallError> {
        self.errors.iter().find(|error| match error.kind {
            CallKind::Fault => true,
            CallKind::Launch => !(error.fetched && self.ending == Ending::Exited(0)),
            CallKind::Other => false,
        })
    }

    /// Whatever it prints.
    fn failure(&self) -> Option<Failure> {
        let with_cause = |status, what: String| {
            let call =
                self.errors.first().map(|error| format!(", after {} failed with {}", error.call, error.cuda_error));
            Some(Failure { status, cuda_error: None, error: what + &call.unwrap_or_default() })
        };
        match (self.failing_call(), &self.ending) {
            (Some(error), _) => Some(Failure {
                status: if error.kind == CallKind::Launch { Status::LaunchError } else { Status::Fault },
                cuda_error: Some(error.cuda_error.clone()),
                error: describe(error),
            }),
            (_, Ending::Exited(0)) => None,
            (_, Ending::Exited(status)) => {
                with_cause(Status::Mismatch, format!("the program exited with status {status}"))
            }
            (_, Ending::Crashed(how)) => with_cause(Status::Fault, how.clone()),
            (_, Ending::TimedOut(how) | Ending::Unfinished(how)) => with_cause(Status::Timeout, how.clone()),
        }
    }
}

fn describe(error: &CallError) -> String {
    let unseen = if error.fetched { "" } else { "; the program never asks" };
    format!("{}: {}: {}{unseen}", error.cuda_error, error.call, error.message.trim_end_matches('.'))
}

/// The run whose stdout others are held against.
struct Reference<'a> {
    trial: Trial,
    execution: &'a Execution,
    basis: Basis,
    /// Further runs of it, which show the lines that are free to vary.
    others: Vec<&'a Execution>,
}

/// The first repeat, if the program got to its own end.
fn finished(observation: &Observation) -> Option<&Execution> {
    observation.executions.first().filter(|run| matches!(run.ending, Ending::Exited(_)) && run.failing_call().is_none())
}

impl<'a> Inquiry<'a> {
    /// The plain build of the first point, or of the first that ran; else the first cell, emulated if there is one.
    fn program_reference(&self, cell: &Point) -> Result<Option<Reference<'a>>, Pending> {
        let points = || {
            self.points
                .iter()
                .filter(|point| point.params == cell.params && point.warp_size == self.points[0].warp_size)
        };
        let plain = |point: &Point| Trial::emulated(&Point { warp_size: WARP, ..point.clone() }, Build::Plain);
        let Some(first) = points().next().map(plain) else { return Ok(None) };
        let mut candidates = vec![first.clone()];
        if finished(self.observe(&first)?).is_none() {
            let cells = all(points()
                .flat_map(|point| self.plan.cells_at(self.repro, point))
                .map(|cell| Ok((self.observe(&cell)?, cell))))?;
            let mut ran: Vec<Trial> =
                cells.into_iter().filter(|(seen, _)| finished(seen).is_some()).map(|(_, cell)| cell).collect();
            ran.sort_by_key(|cell| cell.engine == Engine::Gpu);
            let worth_a_build = |cell: &&Trial| {
                cell.engine == Engine::Emulator && self.observe(&first).is_ok_and(|seen| !seen.too_heavy)
            };
            candidates = ran
                .first()
                .filter(worth_a_build)
                .map(|cell| plain(&cell.point))
                .into_iter()
                .chain(ran.first().cloned())
                .collect();
        }
        for trial in candidates {
            let observation = self.observe(&trial)?;
            let Some(execution) = finished(observation) else { continue };
            let (basis, others) = match trial.engine {
                Engine::Emulator => (
                    Basis::Automatic,
                    &self.observe(&Trial { checks: false, ..trial.under(Interleaving::Reverse) })?.executions[..],
                ),
                Engine::Gpu => (Basis::Peer, &observation.executions[1..]),
            };
            let others = others.iter().filter(|other| other.ending == execution.ending).collect();
            return Ok(Some(Reference { trial, execution, basis, others }));
        }
        Ok(None)
    }

    pub(super) fn judge_program(
        &self,
        assessment: &mut Assessment,
        observation: &'a Observation,
    ) -> Result<(), Pending> {
        let runs = &observation.executions;
        let reference = self.program_reference(&assessment.trial.point)?;
        let ends_on_the_cpu = reference.as_ref().is_some_and(|reference| reference.basis == Basis::Automatic);
        if let Some(Ending::Unfinished(how)) =
            runs.last().filter(|run| run.failing_call().is_none()).map(|run| &run.ending)
            && !ends_on_the_cpu
        {
            assessment.cell.status = Status::Skipped;
            assessment.cell.error = Some(format!("{how}, and may only be slow; `timeout` raises that"));
            return Ok(());
        }
        let diffs = all(runs.iter().map(|run| match &reference {
            Some(reference) => self.diff(reference, &assessment.trial, run, runs),
            None => Ok(Vec::new()),
        }))?;
        let failure = |at: usize| {
            let wrong = diffs[at].iter().filter(|change| change.mask.is_none()).count();
            let error = || {
                format!("{wrong} of its lines {} from the reference's", if wrong == 1 { "differs" } else { "differ" })
            };
            runs[at]
                .failure()
                .or_else(|| (wrong > 0).then(|| Failure { status: Status::Mismatch, cuda_error: None, error: error() }))
        };
        let failures: Vec<(usize, Failure)> = (0..runs.len()).filter_map(|at| Some((at, failure(at)?))).collect();
        let shown = failures.first().map_or(0, |&(at, _)| at);
        let (run, changes) = (&runs[shown], &diffs[shown]);
        let cell = &mut assessment.cell;
        (cell.repeats, cell.failed_repeats) = (runs.len() as u32, failures.len() as u32);
        cell.failed_at = failures.iter().map(|&(at, _)| at as u32).take_while(|&at| at < 1000).collect();
        if let Some((_, failure)) = failures.first() {
            cell.status = if failures.len() == runs.len() { failure.status } else { Status::Flaky };
            (cell.error, cell.cuda_error) = (Some(failure.error.clone()), failure.cuda_error.clone());
        }
        let is_its_own = reference
            .as_ref()
            .is_some_and(|reference| reference.trial == assessment.trial && reference.trial.build != Build::Plain);
        let reference = reference.filter(|_| !is_its_own || !changes.is_empty());
        cell.program = Some(output(run, reference.as_ref(), changes));
        let varies = diffs.iter().flatten().any(|change| change.mask == Some(Mask::Varies));
        assessment.varies = varies || run.concurrent;
        assessment
            .blobs
            .extend(reference.iter().map(|reference| reference.execution.stdout.clone()).chain([run.stdout.clone()]));
        assessment.sources.extend(reference.as_ref().map(|reference| ("stdout".to_owned(), source(reference))));
        assessment.findings.extend(warnings(run, varies));
        match observation.deferred.as_ref().filter(|_| failures.is_empty()) {
            Some(late) => self.check_order(assessment, run, late),
            None => Ok(()),
        }
    }

    /// Two runs that differ only in when queued work ran must agree, but for the lines that are free to vary.
    fn check_order(&self, assessment: &mut Assessment, prompt: &Execution, late: &Execution) -> Result<(), Pending> {
        let trial = assessment.trial.clone();
        let Some(reference) = self.program_reference(&trial.point)? else { return Ok(()) };
        let changes = self.diff(&reference, &trial, late, &[])?;
        let shown = output(late, Some(&reference), &changes);
        let line = |difference: &LineDifference| {
            let quoted = |text: &Option<String>| text.as_ref().map_or("nothing".to_owned(), |text| format!("`{text}`"));
            format!("it prints {} in place of {}", quoted(&difference.actual), quoted(&difference.expected))
        };
        let symptom = late.failure().map(|failure| failure.error).or(shown.differences.first().map(line));
        let Some(symptom) = symptom.filter(|_| late.stdout != prompt.stdout || late.failure().is_some()) else {
            return Ok(());
        };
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

    fn diff(
        &self,
        reference: &Reference,
        trial: &Trial,
        run: &Execution,
        repeats: &[Execution],
    ) -> Result<Vec<Change>, Pending> {
        let names = [&reference.execution.device_names[..], &run.device_names].concat();
        let differ = Differ {
            context: Context {
                device_names: &names,
                queried_device: run.queried_device,
                targets: [&reference.trial, trial].map(|trial| arch_number(&trial.point.arch).unwrap_or_default()),
            },
            ignored: self.repro.program().map_or(&[], |program| &program.ignore_lines),
            device_printed: &reference.execution.device_printed,
        };
        let between = |expected: &Execution, actual: &Execution| {
            let (expected, actual) = (expected.stdout.bytes().text(), actual.stdout.bytes().text());
            differ.changes(&expected.lines().collect::<Vec<_>>(), &actual.lines().collect::<Vec<_>>())
        };
        let mut changes = between(reference.execution, run);
        if changes.iter().all(|change| change.mask.is_some()) {
            return Ok(changes);
        }
        if run.concurrent && sorted_lines(reference.execution) == sorted_lines(run) {
            changes.iter_mut().for_each(|change| change.mask = change.mask.or(Some(Mask::Order)));
            return Ok(changes);
        }
        // A line is free to vary if two runs that both pass differ in it, and no checker objects.
        let unsteady = |first: &Execution, others: &[&Execution]| -> HashSet<Option<usize>> {
            let distinct: Vec<&Execution> =
                others.iter().copied().filter(|other| other.stdout != first.stdout).take(8).collect();
            let changes = distinct.into_iter().flat_map(|other| between(first, other));
            changes.filter(|change| change.mask.is_none()).map(|change| change.expected).collect()
        };
        let passing: Vec<&Execution> =
            repeats.iter().filter(|other| run.failure().is_none() && other.failure().is_none()).collect();
        let (in_reference, in_repeats) = (unsteady(reference.execution, &reference.others), unsteady(run, &passing));
        if in_reference.is_empty() && in_repeats.is_empty() || self.checker_objects(reference)? {
            return Ok(changes);
        }
        for change in changes.iter_mut().filter(|change| change.mask.is_none()) {
            let free = |line: Option<usize>, unsteady: &HashSet<Option<usize>>| unsteady.contains(&line);
            change.mask =
                (free(change.expected, &in_reference) || free(change.actual, &in_repeats)).then_some(Mask::Varies);
        }
        Ok(changes)
    }

    fn checker_objects(&self, reference: &Reference) -> Result<bool, Pending> {
        if !self.plan.checks || reference.basis == Basis::Peer {
            return Ok(false);
        }
        Ok(self.observe(&reference.trial.checked())?.findings.iter().any(|finding| finding.level == Level::Error))
    }
}

fn sorted_lines(run: &Execution) -> Vec<&[u8]> {
    let mut lines: Vec<&[u8]> = run.stdout.bytes().split(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    lines
}

fn source(reference: &Reference) -> String {
    let build = reference.trial.point.describe_build();
    match (reference.basis, reference.trial.build) {
        (Basis::Peer, _) => {
            format!("other cells only, since the emulator gave no CPU reference: the GPU cell for {build}")
        }
        (_, Build::Plain) => format!("the program built with `-G --fmad=false`, on the CPU emulator: {build}"),
        _ => format!("the program on the CPU emulator (its `-G` build could not be run): {build}"),
    }
}

fn output(run: &Execution, reference: Option<&Reference>, changes: &[Change]) -> ProgramOutput {
    let expected = reference.map(|reference| &reference.execution.stdout);
    let (wanted, stdout) = (expected.map(|blob| blob.bytes().text()).unwrap_or_default(), run.stdout.bytes().text());
    let (wanted, found): (Vec<&str>, Vec<&str>) = (wanted.lines().collect(), stdout.lines().collect());
    let wrong = || changes.iter().filter(|change| change.mask.is_none());
    let masked = changes
        .iter()
        .filter_map(|change| Some(MaskedLine { reason: change.mask?, difference: change.show(&wanted, &found) }));
    let start = |text: &str| text[..text.floor_char_boundary(SHOWN_BYTES)].to_owned();
    ProgramOutput {
        exit_status: if let Ending::Exited(status) = run.ending { Some(status) } else { None },
        stdout: start(&stdout),
        stdout_digest: run.stdout.digest(),
        stderr: start(&run.stderr),
        reference: reference.map_or(Basis::None, |reference| reference.basis),
        expected: expected.map(Blob::digest),
        mismatched_lines: wrong().count() as u64,
        differences: wrong().take(SHOWN_LINES).map(|change| change.show(&wanted, &found)).collect(),
        masked: masked.take(SHOWN_LINES).collect(),
        errors: run.errors.clone(),
        launches: run.launches.clone(),
    }
}

fn warnings(run: &Execution, varies: bool) -> Vec<Finding> {
    // After a fault every call fails the same way, which is no news.
    let mut seen: HashSet<&str> = run.failing_call().map(|error| error.cuda_error.as_str()).into_iter().collect();
    let calls = run.errors.iter().filter(|error| seen.insert(&error.cuda_error)).map(|error| {
        Finding::warning(
            FindingKind::FailedCall,
            Some(&error.call),
            describe(error),
            "check the result of each CUDA call, and act on it",
        )
    });
    let order = varies.then(|| {
        let message =
            "some lines of stdout change from run to run or from card to card, so they are not compared".to_owned();
        Finding::warning(
            FindingKind::OrderDependent,
            Some("stdout"),
            message,
            "if they hold results, exit with a failure when those are wrong",
        )
    });
    calls.chain(order).collect()
}
