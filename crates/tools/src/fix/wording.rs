//! A comparison in sentences.

use std::collections::BTreeSet;

use warpdiff_repro::Report;
use warpdiff_repro::report::{Engine, Verdict};

use super::{CellFate, Fate, Outcome, Problem, Run};
use crate::words::{capitalised, counted, list};

const MAX_NAMED: usize = 3;
/// Fields that say nothing of what is run, or whose change shows in the cells and the files.
const IDLE_FIELDS: [&str; 14] = [
    "title",
    "notes",
    "link",
    "reported_on",
    "guessed",
    "source",
    "sources",
    "arch",
    "toolkit",
    "block",
    "block_found",
    "flags",
    "packages",
    "libraries",
];

pub(super) fn tally(cells: &[CellFate]) -> String {
    let fates = [Fate::Gone, Fate::Stayed, Fate::New, Fate::FirstSeen, Fate::NotChecked];
    let phrase = |fate: Fate| {
        let own: Vec<&CellFate> = cells.iter().filter(|cell| cell.fate == fate).collect();
        let reasons: Vec<&str> = own.iter().filter_map(|it| it.reason).collect::<BTreeSet<_>>().into_iter().collect();
        let why = match fate {
            Fate::NotChecked => format!(" (in the copy, {})", reasons.join("; ")),
            Fate::FirstSeen => format!(" (in the original, {})", reasons.join("; ")),
            _ => String::new(),
        };
        let within = if fate == Fate::Gone { "from" } else { "in" };
        (!own.is_empty()).then(|| format!("{} {within} {}{why}", fate.words(), counted(own.len(), "cell")))
    };
    fates.into_iter().filter_map(phrase).collect::<Vec<_>>().join(", ")
}

/// "The `race` at line 5 and the `mismatch` are gone."
fn sentence<'a>(problems: impl Iterator<Item = &'a Problem>, one: &str, several: &str) -> Option<String> {
    let name = |problem: &Problem| {
        let line = problem.latest().line.map(|line| format!(" at line {line}"));
        format!("the `{}`{}", problem.kind, line.unwrap_or_default())
    };
    let mut names: Vec<String> = problems.map(name).collect();
    names.dedup();
    let verb = if names.len() == 1 { one } else { several };
    if names.len() > MAX_NAMED {
        let more = names.split_off(MAX_NAMED).len();
        names.push(format!("{more} more"));
    }
    (!names.is_empty()).then(|| format!("{} {verb}.", capitalised(&list(&names))))
}

pub(super) fn summary(
    outcome: Outcome,
    problems: &[Problem],
    failures: &[CellFate],
    before: &Report,
    after: &Report,
) -> String {
    let counting = |fate: Fate| problems.iter().filter(move |problem| problem.counts && problem.fate == fate);
    let cells = |fate: Fate| failures.iter().filter(move |it| it.fate == fate);
    let count = |fate: Fate| cells(fate).map(|it| it.cell).collect::<BTreeSet<_>>().len();
    let is_excused = |problem: &&Problem| {
        !problem.counts && problem.fate == Fate::Stayed && problem.cells.iter().any(|it| failures.contains(it))
    };
    let reasons: Vec<&str> =
        cells(Fate::NotChecked).filter_map(|it| it.reason).collect::<BTreeSet<_>>().into_iter().collect();
    let sentences = [
        (before.verdict == Verdict::NotReproduced).then(|| "The original showed no fault.".to_owned()),
        (before.verdict == Verdict::Inconclusive).then(|| "The original's run was inconclusive.".to_owned()),
        sentence(counting(Fate::Gone), "is gone", "are gone"),
        sentence(counting(Fate::Stayed), "is still there", "are still there"),
        (outcome == Outcome::PartlyFixed && counting(Fate::Gone).next().is_none())
            .then(|| format!("It went from {}.", counted(count(Fate::Gone), "cell"))),
        sentence(counting(Fate::New), "is new", "are new"),
        sentence(counting(Fate::FirstSeen), "shows for the first time", "show for the first time"),
        (outcome == Outcome::Fixed)
            .then(|| {
                let rest = "only under guesses of ours, which do not count";
                let failed = problems.iter().filter(is_excused).filter(|it| it.kind != "assumes_block");
                sentence(failed, &format!("remains {rest}"), &format!("remain {rest}"))
            })
            .flatten(),
        (!reasons.is_empty()).then(|| {
            let cells = counted(count(Fate::NotChecked), "cell");
            format!("What failed in {cells} could not be checked again: in the copy, {}.", reasons.join("; "))
        }),
        match after.verdict {
            Verdict::Inconclusive => Some(format!("The copy's run is inconclusive. {}", after.headline)),
            Verdict::NotReproduced if outcome != Outcome::Fixed => Some("The copy shows no fault.".to_owned()),
            _ => None,
        },
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub(super) fn caveats(before: Run, after: Run) -> Vec<String> {
    let (old, new) = (before.repro.fields(), after.repro.fields());
    let differs = |key: &&String| !IDLE_FIELDS.contains(&key.as_str()) && old.get(*key) != new.get(*key);
    let changed: BTreeSet<String> = old.keys().chain(new.keys()).filter(differs).map(|it| format!("`{it}`")).collect();
    let launched = |report: &Report| -> BTreeSet<String> {
        let launches = report.cells.iter().filter_map(|cell| cell.program.as_ref()).flat_map(|it| &it.launches);
        launches.map(|launch| format!("`{}`", launch.kernel.split('(').next().unwrap_or_default())).collect()
    };
    let still = launched(after.report);
    let dropped: Vec<String> = launched(before.report).difference(&still).take(MAX_NAMED).cloned().collect();
    let ran = || after.report.cells.iter().filter(|cell| cell.status.counts());
    let is_emulated = ran().next().is_some() && ran().all(|cell| cell.engine == Engine::Emulator);
    let caveats = [
        (!changed.is_empty()).then(|| format!("The two also differ in {}.", list(&Vec::from_iter(changed)))),
        (!dropped.is_empty() && !still.is_empty()).then(|| format!("The copy does not launch {}.", list(&dropped))),
        is_emulated.then(|| "The copy ran only on the emulator, and on no GPU.".to_owned()),
    ];
    caveats.into_iter().flatten().collect()
}
