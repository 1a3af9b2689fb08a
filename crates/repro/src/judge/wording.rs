//! The sentences of a report.

use super::assess::Assessment;
use super::axis::Axis;
use super::list;
use super::points::{Judged, Standing};
use crate::Repro;
use crate::error::clip;
use crate::report::{Basis, Cell, Engine, Finding, FindingKind, Status};

const MAX_CLAUSES: usize = 3;

/// The line of a log or message that says what went wrong, ready to go inside a sentence.
pub(super) fn first_line(text: &str) -> String {
    let line = text.lines().find(|line| line.contains("error")).or(text.lines().next()).unwrap_or_default();
    line.trim().trim_end_matches('.').chars().take(300).collect()
}

pub(super) fn locate(finding: &Finding) -> String {
    finding.file.as_ref().zip(finding.line).map_or_else(String::new, |(file, line)| format!(" at {file}:{line}"))
}

/// It is not for a kernel to mend.
pub(super) fn is_on_host(finding: &Finding) -> bool {
    matches!(finding.kind, FindingKind::IgnoredError | FindingKind::LostOutput)
        || finding.sites.is_empty()
        || finding.timeline.is_some()
}

/// Our own words, with a script called a script.
pub(super) fn of_subject(repro: &Repro, words: &str) -> String {
    if repro.is_script() { words.replacen("he program", "he script", 1) } else { words.to_owned() }
}

pub(super) fn capitalised(sentence: &str) -> String {
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A subject and what is said of it. Without `detail`, many points share the same words.
fn symptom(judged: &Judged, detail: bool) -> (String, String) {
    let failing = judged.cells.iter().map(|cell| &cell.cell).find(|cell| cell.status.is_failure());
    let Some(cell) = failing else {
        let finding = judged.error_finding();
        let what = match finding.map(|finding| finding.kind) {
            Some(FindingKind::Race) => "has a data race",
            Some(FindingKind::Uninitialized) => "uses an unset value",
            Some(FindingKind::BarrierDivergence) => "has a divergent barrier",
            Some(FindingKind::Deadlock) => "waits for ever at an mbarrier",
            Some(FindingKind::BadMask) => "uses a value from an absent lane",
            Some(FindingKind::BadFormat) => "prints a wrong value",
            Some(FindingKind::IgnoredError) => "ignores a failed CUDA call",
            Some(FindingKind::LostOutput) => "ends before its kernels' output is flushed",
            _ => "makes a bad access",
        };
        let line = finding.and_then(|finding| finding.line).filter(|_| detail).map(|line| format!(" (line {line})"));
        return (
            if finding.is_some_and(is_on_host) { "the program" } else { "the kernel" }.to_owned(),
            format!("{what}{}", line.unwrap_or_default()),
        );
    };
    if let Some(raised) =
        judged.cells.iter().find_map(Assessment::exception).filter(|_| cell.status == Status::Mismatch)
    {
        let line = raised.line.filter(|_| detail).map(|line| format!(" (line {line})")).unwrap_or_default();
        return ("the program".to_owned(), format!("raises {}{line}", raised.variable.as_deref().unwrap_or_default()));
    }
    let name = cell.cuda_error.as_ref().filter(|_| detail).map_or_else(String::new, |name| format!(" ({name})"));
    let (subject, predicate) = match (cell.status, cell.outputs.iter().find(|output| output.mismatched > 0)) {
        (Status::CompileError, _) => ("it", "does not compile".to_owned()),
        (Status::LaunchError, _) => ("the launch", "is refused".to_owned()),
        (Status::Flaky, None) if detail => {
            ("the program", format!("fails in {} of {} runs", cell.failed_repeats, cell.repeats))
        }
        (Status::Flaky, None) => ("the program", "fails in some runs".to_owned()),
        (Status::Mismatch, None) => ("the program", program_symptom(cell, detail)),
        (Status::Timeout, _) if cell.program.is_some() => ("the program", "hangs".to_owned()),
        (Status::Timeout, _) => ("the kernel", "hangs".to_owned()),
        (_, None) if cell.program.is_some() && cell.cuda_error.is_none() => ("the program", "crashes".to_owned()),
        (_, None) => ("the kernel", format!("faults{name}")),
        (status, Some(output)) => {
            let how = match (status, output.pattern.as_ref().filter(|_| detail)) {
                (Status::Flaky, Some(_)) => format!("wrong in {} of {} launches", cell.failed_repeats, cell.repeats),
                (_, pattern) => pattern.map_or("wrong".to_owned(), String::clone),
            };
            return (format!("`{}` is", output.name), how);
        }
    };
    (subject.to_owned(), predicate)
}

fn program_symptom(cell: &Cell, detail: bool) -> String {
    let quoted =
        |text: &Option<String>| text.as_ref().map_or("nothing".to_owned(), |text| format!("`{}`", clip(text.trim())));
    match cell.program.as_ref().map(|program| (program.exit_status, program.differences.first())) {
        Some((Some(status), _)) if status != 0 => format!("exits with status {status}"),
        Some((_, Some(line))) if detail => {
            format!("prints {} instead of {}", quoted(&line.actual), quoted(&line.expected))
        }
        _ => "prints other results".to_owned(),
    }
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// " at block 48 and 96", " on sm_75 with `-G`".
fn places(repro: &Repro, axes: &[Axis], points: &[&Judged]) -> String {
    let lead = |axis: Axis| match axis {
        Axis::Block => "at block".to_owned(),
        Axis::Arch => "on".to_owned(),
        Axis::Toolkit => "with toolkit".to_owned(),
        Axis::Flags => "with".to_owned(),
        Axis::WarpSize => "at warp size".to_owned(),
        Axis::Library(library) => format!("with {library}"),
        Axis::Package(name) => format!("with {name}"),
        Axis::Param(_) => format!("for {} =", axis.name(repro)),
    };
    let Some((&last, others)) = axes.split_last() else { return String::new() };
    let prefix = |judged: &Judged| {
        others.iter().map(|&axis| format!(" {} {}", lead(axis), axis.value(&judged.point))).collect::<String>()
    };
    let phrase = |shared: String| {
        let values =
            distinct(points.iter().filter(|point| prefix(point) == shared).map(|point| last.value(&point.point)));
        format!("{shared} {} {}", lead(last), list(&values)).trim_start().to_owned()
    };
    let phrases: Vec<String> = distinct(points.iter().map(|point| prefix(point))).into_iter().map(phrase).collect();
    format!(" {}", list(&phrases))
}

/// What fails where, and where it does not.
pub(super) fn failure_headline(repro: &Repro, axes: &[Axis], failing: &[&Judged], passing: &[&Judged]) -> String {
    // Points that the axes do not tell apart must be described alike.
    let place = |judged: &Judged| axes.iter().map(|axis| axis.value(&judged.point)).collect::<Vec<_>>();
    let symptoms = |detail: bool| distinct(failing.iter().map(|point| symptom(point, detail)));
    let ambiguous =
        |a: &&Judged| failing.iter().take(64).any(|b| place(a) == place(b) && symptom(a, true) != symptom(b, true));
    let detail = symptoms(true).len() <= MAX_CLAUSES && !failing.iter().take(64).any(ambiguous);
    let mut clauses: Vec<String> = Vec::new();
    let mut last_subject = String::new();
    for words in symptoms(detail).into_iter().take(MAX_CLAUSES + 1) {
        let points: Vec<&Judged> = failing.iter().copied().filter(|point| symptom(point, detail) == words).collect();
        let (subject, predicate) = words;
        let lead = if subject == last_subject { String::new() } else { of_subject(repro, &format!("{subject} ")) };
        clauses.push(format!("{lead}{predicate}{}", places(repro, axes, &points)));
        last_subject = subject;
    }
    let everywhere =
        [(Axis::Block, "at every block shape"), (Axis::Arch, "on every target"), (Axis::Toolkit, "with every toolkit")];
    let unmoved = everywhere
        .into_iter()
        .filter(|(axis, _)| !axes.contains(axis) && axis.varies_over(failing.iter().map(|point| &point.point)));
    let mut scope: Vec<String> = unmoved.map(|(_, words)| words.to_owned()).collect();
    let some = |engine: Engine, holds: fn(&Assessment) -> bool| {
        failing.iter().flat_map(|point| &point.cells).any(|cell| cell.trial.engine == engine && holds(cell))
    };
    if !some(Engine::Gpu, |cell| cell.fails()) && !failing.iter().all(|point| point.has(Status::CompileError)) {
        let card_ran = some(Engine::Gpu, |cell| cell.passes());
        scope.push(if card_ran { "though the card's results look right" } else { "as emulated" }.to_owned());
    } else if some(Engine::Emulator, |cell| cell.passes()) && !some(Engine::Emulator, |cell| cell.fails()) {
        scope.push("on the card only".to_owned());
    }
    let scope: String = scope.iter().map(|words| format!(", {words}")).collect();
    let right = if passing.is_empty() { String::new() } else { format!("; right{}", places(repro, axes, passing)) };
    capitalised(&format!("{}{scope}{right}.", clauses.join(", ")))
}

pub(super) fn unended_headline(repro: &Repro, axes: &[Axis], unended: &[&Judged], passing: &[&Judged]) -> String {
    let (stuck, right) = (places(repro, axes, unended), places(repro, axes, passing));
    format!("It did not end within the emulator's budget{stuck}; right{right}.")
}

pub(super) fn success_headline(points: &[Judged]) -> String {
    let passing: Vec<&Judged> = points.iter().filter(|point| point.standing == Standing::Passes).collect();
    let cells = || passing.iter().flat_map(|point| &point.cells).filter(|cell| cell.passes());
    let on_card = cells().filter(|cell| cell.trial.engine == Engine::Gpu).count();
    let card = cells().find_map(|cell| cell.cell.device.clone().filter(|_| cell.trial.engine == Engine::Gpu));
    let engines = match (card, cells().count() - on_card) {
        (None, emulated) => counted(emulated, "emulated cell"),
        (Some(card), 0) => format!("{} on the {card}", counted(on_card, "cell")),
        (Some(card), emulated) => format!("{} on the {card} and {emulated} emulated", counted(on_card, "cell")),
    };
    let bases = |cell: &Cell| -> Vec<Basis> {
        cell.outputs
            .iter()
            .map(|output| output.reference)
            .chain(cell.program.as_ref().map(|program| program.reference))
            .collect()
    };
    let by_peers = cells().any(|cell| bases(&cell.cell).contains(&Basis::Peer));
    let caveat = if by_peers { "; with no CPU reference, the cells were compared with each other" } else { "" };
    let values = |axis: Axis| list(&distinct(passing.iter().map(|point| axis.value(&point.point))));
    let is_program = cells().any(|cell| cell.cell.program.is_some());
    let shapes = if is_program { String::new() } else { format!(" at block {},", values(Axis::Block)) };
    let unchecked =
        if cells().any(|cell| cell.cell.checked) { "" } else { "; no checker ran, so a race may be unseen" };
    format!("No fault in {engines}: right{shapes} on {}{caveat}{unchecked}.", values(Axis::Arch))
}

/// "1 cell", "2 cells".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn references(points: &[Judged]) -> Vec<String> {
    let sources = points.iter().flat_map(|point| &point.cells).flat_map(|cell| &cell.sources);
    let sources = distinct(sources.filter(|(_, source)| !source.is_empty()));
    let sentence = |source: &String| {
        let names: Vec<String> =
            sources.iter().filter(|(_, other)| other == source).map(|(name, _)| format!("`{name}`")).collect();
        format!("{} {} compared with {source}.", list(&names), if names.len() == 1 { "is" } else { "are" })
    };
    distinct(sources.iter().map(|(_, source)| source)).into_iter().map(sentence).collect()
}

pub(super) fn only_emulated<'a>(cells: impl Iterator<Item = &'a Cell>) -> Option<String> {
    let (on_card, emulated): (Vec<&Cell>, Vec<&Cell>) =
        cells.filter(|cell| cell.status.counts()).partition(|cell| cell.engine == Engine::Gpu);
    let real = distinct(on_card.iter().map(|cell| &cell.arch));
    match &distinct(emulated.iter().map(|cell| cell.arch.clone()).filter(|arch| !real.contains(&arch)))[..] {
        _ if real.is_empty() => Some("any real GPU".to_owned()),
        [] => None,
        archs => Some(format!("{} on a real card (only emulated)", list(archs))),
    }
}

pub(super) fn not_tested(repro: &Repro, points: &[Judged]) -> Vec<String> {
    let cells = || points.iter().flat_map(|point| &point.cells).map(|cell| &cell.cell);
    let mut phrases = Vec::new();
    phrases.extend(repro.reported_on().map(|environment| format!("the reporter's own environment ({environment})")));
    phrases.extend((!repro.is_program()).then(|| "the reporter's host code".to_owned()));
    phrases.extend(only_emulated(cells()));
    if !cells().any(|cell| cell.checked && cell.status.counts()) {
        phrases.push("races and unset values (no checker ran to the end)".to_owned());
    }
    let ran = points.iter().filter(|point| point.standing != Standing::Silent).flat_map(|point| &point.cells);
    let sampled = ran.filter(|it| it.cell.sampled).find_map(|it| it.cell.error.as_deref());
    phrases.extend(sampled.map(|account| format!("the whole program under the checkers ({account})")));
    if cells().any(|cell| cell.unverified) {
        phrases.push(
            "the emulation of Blackwell's tensor cores against a card (it follows the manual and CUTLASS)".to_owned(),
        );
    }
    let suppressed = distinct(cells().flat_map(|cell| &cell.suppressed).map(|it| it.describe().to_owned()));
    if !suppressed.is_empty() {
        phrases.push(format!("what libraries do on purpose ({})", list(&suppressed)));
    }
    let never_ran =
        points.iter().filter(|point| point.standing == Standing::Silent).flat_map(|point| point.cells.first());
    let reasons = distinct(never_ran.filter_map(|cell| cell.cell.error.as_deref().map(first_line)));
    phrases.extend(reasons.into_iter().take(3).map(|reason| format!("cells that could not run ({reason})")));
    let outputs = || cells().flat_map(|cell| &cell.outputs);
    let stated = outputs().any(|output| matches!(output.reference, Basis::Expect | Basis::Check | Basis::Function));
    if repro.is_program() {
        phrases.push(of_subject(repro, "the program's own logic (it is its own reference, beyond its exit status)"));
    } else if !stated && outputs().next().is_some() {
        phrases.push("the kernel's own logic (it is its own reference; add `expect` or a `reference`)".to_owned());
    }
    phrases
}
