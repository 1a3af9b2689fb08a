//! When a cell that does not show a problem is evidence that it does not have it.

use std::collections::BTreeSet;

use warpdiff_repro::report::{Basis, Cell, Finding, FindingKind, ProgramOutput, Status};
use warpdiff_repro::{Report, Repro};

/// A failure that comes and goes has gone once its staying away by chance is this unlikely.
const CHANCE: f64 = 0.01;
/// The checkers keep no more findings of one kind.
const MOST_OF_A_KIND: usize = 32;
const INPUTS: [&str; 7] = ["kernel", "args", "symbols", "threads", "grid", "argv", "stdin"];
/// The keys of a buffer that say what is right.
const RULES: [&str; 3] = ["expect", "check", "compare"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symptom<'a> {
    Finding(&'a Finding),
    /// Wrong values in the kernel's buffer number `at`.
    Buffer {
        at: usize,
        name: &'a str,
    },
    /// A program's wrong output or exit status.
    Output,
    /// It does not compile, launch or end, or it faults.
    Stop {
        status: Status,
        error: Option<&'a str>,
    },
}

impl Symptom<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Finding(finding) => finding.kind.name(),
            Self::Buffer { .. } | Self::Output => Status::Mismatch.name(),
            Self::Stop { status, .. } => status.name(),
        }
    }
}

/// Why the copy's fields would hide a symptom of the original's, mended or not.
pub(super) fn why_asked_less(symptom: Symptom, old: &Repro, new: &Repro) -> Option<&'static str> {
    let differs = |field: &str| old.fields().get(field) != new.fields().get(field);
    let is_of_launch = matches!(symptom, Symptom::Stop { status: Status::LaunchError | Status::CompileError, .. });
    if old.files() == new.files() && !is_of_launch && INPUTS.into_iter().any(differs) {
        return Some("the code is the same, and only what it is run on differs");
    }
    let Symptom::Buffer { name, .. } = symptom else { return None };
    let rules = |repro: &Repro| {
        let mut buffers = ["args", "symbols"].into_iter().filter_map(|it| repro.fields().get(it)?.as_array()).flatten();
        buffers.find(|buffer| buffer["name"] == name).map(|buffer| RULES.map(|rule| buffer.get(rule).cloned()))
    };
    rules(old).zip(rules(new)).filter(|(was, is)| was != is).map(|_| "the values are held to another rule")
}

/// A report, and one of its cells.
type CellOf<'a> = (&'a Report, usize);

/// Why `partner` says nothing of a symptom that `shown` has. None if it would have shown it too.
pub(super) fn why_silent(symptom: Symptom, shown: CellOf, partner: CellOf) -> Option<&'static str> {
    let (own, other) = (&shown.0.cells[shown.1], &partner.0.cells[partner.1]);
    let stop = if let Symptom::Stop { status, .. } = symptom { Some(status) } else { None };
    match (other.status, stop) {
        (Status::Skipped | Status::Unsupported, _) => return Some("the cell did not run"),
        (Status::CompileError, _) => return Some("the cell does not compile"),
        (_, Some(Status::CompileError)) => return None,
        (Status::LaunchError, _) => return Some("the launch is refused"),
        (_, Some(Status::LaunchError)) if other.program.is_none() => return None,
        (Status::Fault | Status::Timeout, _) => return Some("another fault stops the cell"),
        _ => {}
    }
    let is_of_checker = matches!(symptom, Symptom::Finding(finding) if needs_checkers(finding.kind));
    if let Some((own, other)) = own.program.as_ref().zip(other.program.as_ref()) {
        let launches = |it: &ProgramOutput| -> u64 { it.launches.iter().map(|launch| u64::from(launch.count)).sum() };
        if launches(other) == 0 && launches(own) > 0 {
            return Some("the cell launches no kernel");
        }
        // One that takes its place under another name may be the mended kernel.
        if kernels(other).is_subset(&kernels(own)) && kernels(other) != kernels(own) {
            return Some("one of the kernels is no longer launched");
        }
        let says_the_same = (own.stdout_digest, &own.stderr) == (other.stdout_digest, &other.stderr);
        if symptom == Symptom::Output && own.exit_status != other.exit_status && says_the_same && !own.stdout.is_empty()
        {
            return Some("the output is the same, and only the exit status differs");
        }
        // A program that makes all its launches, and then says that their results are wrong, was checked whole.
        let failed = partner.0.cells[partner.1].status != Status::Match && other.exit_status != Some(0);
        if failed && !(is_of_checker && launches(other) >= launches(own)) {
            return Some("another failure ends the program");
        }
    }
    if other.sampled {
        return Some("only part of the cell was run");
    }
    let reason = match symptom {
        Symptom::Finding(_) if is_of_checker && own.checked && !other.checked => Some("the checkers did not watch"),
        Symptom::Finding(finding) => {
            let alike = partner.0.findings.iter().filter(|it| it.kind == finding.kind && it.cells.contains(&partner.1));
            (alike.count() >= MOST_OF_A_KIND).then_some("the checkers' list of findings is full")
        }
        Symptom::Buffer { at, name } => buffer_silence(at, name, shown, partner),
        Symptom::Output => {
            let (own, other) = own.program.as_ref().zip(other.program.as_ref()).unzip();
            let basis = |it: Option<&ProgramOutput>| it.map_or(Basis::None, |it| it.reference);
            // A failing exit status needs no reference.
            let was_compared = own.is_some_and(|it| it.exit_status == Some(0));
            let is_same = own.map(|it| it.stdout_digest) == other.map(|it| it.stdout_digest);
            was_compared.then(|| weaker_reference(basis(own), basis(other), is_same, shown.0, partner.0)).flatten()
        }
        Symptom::Stop { .. } => None,
    };
    reason
        .or((!is_of_checker && may_be_luck(own, other)).then_some("too few repeats for a failure that comes and goes"))
}

fn kernels(program: &ProgramOutput) -> BTreeSet<&str> {
    program.launches.iter().map(|launch| launch.kernel.as_str()).collect()
}

fn needs_checkers(kind: FindingKind) -> bool {
    use FindingKind::{AssumesBlock, Exception, FailedCall, IgnoredError, OrderDependent, VariesWithBlock};
    ![AssumesBlock, Exception, FailedCall, IgnoredError, OrderDependent, VariesWithBlock].contains(&kind)
}

fn buffer_silence(at: usize, name: &str, shown: CellOf, partner: CellOf) -> Option<&'static str> {
    let (own, others) = (&shown.0.cells[shown.1].outputs, &partner.0.cells[partner.1].outputs);
    let renamed = || others.get(at).filter(|other| own.iter().all(|it| it.name != other.name));
    let Some(other) = others.iter().find(|it| it.name == name).or_else(renamed) else {
        return Some("there is no such buffer");
    };
    weaker_reference(own[at].reference, other.reference, own[at].digest == other.digest, shown.0, partner.0)
}

/// Values may match because they are right, or because less is asked of them.
fn weaker_reference(was: Basis, is: Basis, same_values: bool, own: &Report, other: &Report) -> Option<&'static str> {
    let is_stated = |basis| matches!(basis, Basis::Expect | Basis::Check | Basis::Function);
    // An automatic reference is made at the first cell's target and shape.
    let baseline = |report: &Report| report.cells.first().map(|cell| (cell.arch.clone(), cell.block));
    match is {
        Basis::None => Some("the values are compared with nothing"),
        _ if is_stated(was) && !is_stated(is) => Some("the values are not held to a stated answer"),
        _ if same_values && (is_stated(was) || was != is || baseline(own) != baseline(other)) => {
            Some("the values are the same, and only what they are held to differs")
        }
        _ => None,
    }
}

fn may_be_luck(own: &Cell, other: &Cell) -> bool {
    let passes = 1.0 - f64::from(own.failed_repeats) / f64::from(own.repeats.max(1));
    own.failed_repeats > 0 && passes.powf(f64::from(other.repeats.max(1))) > CHANCE
}
