//! Lists each report's problems, matches them through the edit, and gives each its fate in each cell.

use std::collections::{BTreeMap, BTreeSet};

use warpdiff_repro::report::{Cell, Finding, FindingKind, Level, Status};
use warpdiff_repro::{Grade, Report};

use super::absence::{Symptom, why_asked_less, why_silent};
use super::lines::{Edit, Place};
use super::{CellFate, CellPair, Fate, PairedCell, Problem, Run, Sighting};
use crate::words::first_line;

/// Findings are compared in pairs. Those beyond this many are matched only if their lines are unchanged.
const MAX_SEARCHED: usize = 256;

/// A problem of one report.
struct Seen<'a> {
    symptom: Symptom<'a>,
    sighting: Sighting,
    cells: BTreeSet<usize>,
}

impl Seen<'_> {
    fn finding(&self) -> Option<&Finding> {
        if let Symptom::Finding(finding) = self.symptom { Some(finding) } else { None }
    }

    fn fails(&self, cell: Option<PairedCell>) -> bool {
        let is_error = self.finding().is_none_or(|finding| finding.level == Level::Error);
        is_error && cell.is_some_and(|cell| cell.state.grade == Grade::Fails && self.cells.contains(&cell.index))
    }
}

/// How a cell fails, unless one of its findings says the same with a line.
fn symptoms<'a>(cell: &'a Cell, findings: &[FindingKind]) -> Vec<(Symptom<'a>, String)> {
    use FindingKind::{BarrierDivergence, Deadlock, Exception, Misaligned, OutOfBounds};
    let has = |kinds: &[FindingKind]| kinds.iter().any(|kind| findings.contains(kind));
    let error = |otherwise: &str| cell.error.as_deref().map_or(otherwise, first_line).to_owned();
    let wrong: Vec<_> = (cell.outputs.iter().enumerate().filter(|(_, output)| output.mismatched > 0))
        .map(|(at, output)| {
            let pattern = output.pattern.as_deref().unwrap_or("wrong");
            (Symptom::Buffer { at, name: &output.name }, format!("`{}` is {pattern}", output.name))
        })
        .collect();
    match cell.status {
        Status::Mismatch | Status::Flaky if !wrong.is_empty() => wrong,
        Status::Mismatch | Status::Flaky if has(&[Exception]) => Vec::new(),
        Status::Mismatch | Status::Flaky => vec![(Symptom::Output, error("the output is wrong"))],
        Status::Fault | Status::Timeout if has(&[OutOfBounds, Misaligned, BarrierDivergence, Deadlock]) => Vec::new(),
        status if status.is_failure() => {
            vec![(Symptom::Stop { status, error: cell.cuda_error.as_deref() }, error(status.name()))]
        }
        _ => Vec::new(),
    }
}

fn seen_in(report: &Report) -> Vec<Seen<'_>> {
    let mut kinds: BTreeMap<usize, Vec<FindingKind>> = BTreeMap::new();
    let mut seen = Vec::new();
    for (at, finding) in report.findings.iter().enumerate() {
        let (message, file, line) = (finding.message.clone(), finding.file.clone(), finding.line);
        let cells: BTreeSet<usize> = finding.cells.iter().copied().filter(|&it| it < report.cells.len()).collect();
        cells.iter().for_each(|&cell| kinds.entry(cell).or_default().push(finding.kind));
        let sighting = Sighting { message, file, line, finding: Some(at) };
        seen.push(Seen { symptom: Symptom::Finding(finding), sighting, cells });
    }
    for (at, cell) in report.cells.iter().enumerate() {
        for (symptom, message) in symptoms(cell, kinds.get(&at).map_or(&[], Vec::as_slice)) {
            match seen[report.findings.len()..].iter_mut().find(|known| known.symptom == symptom) {
                Some(known) => drop(known.cells.insert(at)),
                None => {
                    let sighting = Sighting { message, file: None, line: None, finding: None };
                    seen.push(Seen { symptom, sighting, cells: [at].into() });
                }
            }
        }
    }
    seen
}

fn places(finding: &Finding) -> Vec<Place<'_>> {
    let of_sites = finding.sites.iter().filter_map(|site| site.file.as_deref().zip(site.line));
    let places: BTreeSet<Place> = of_sites.chain(finding.file.as_deref().zip(finding.line)).collect();
    places.into_iter().collect()
}

/// How surely two findings are one. An edit may move one side of a race, so with the same variable one line is enough.
fn likeness(old: &Finding, new: &Finding, edit: &Edit) -> Option<f32> {
    if old.kind != new.kind {
        return None;
    }
    let (from, to, same_variable) = (places(old), places(new), old.variable == new.variable);
    if from.is_empty() || to.is_empty() {
        return same_variable.then_some(0.1);
    }
    let best = |&from: &Place| to.iter().filter_map(|&to| edit.likeness(from, to)).reduce(f32::max);
    let followed: Vec<f32> = from.iter().filter_map(best).collect();
    let is_whole = followed.len() == from.len().max(to.len());
    let score = followed.iter().sum::<f32>() / from.len().max(to.len()) as f32;
    (is_whole || same_variable && !followed.is_empty())
        .then_some(score + if is_whole { 1.0 } else { 0.0 } + if same_variable { 0.05 } else { 0.0 })
}

/// For each of the original's problems, the copy's that it became. The likeliest pairs are taken first.
fn matches(old: &[Seen], new: &[Seen], edit: &Edit, renamed: &dyn Fn(&str, &str) -> bool) -> Vec<Option<usize>> {
    let mut candidates = Vec::new();
    for (from, own) in old.iter().enumerate() {
        for (to, other) in new.iter().enumerate() {
            let score = match (own.symptom, other.symptom) {
                (Symptom::Finding(a), Symptom::Finding(b)) if from.max(to) < MAX_SEARCHED => likeness(a, b, edit),
                (Symptom::Finding(a), Symptom::Finding(b)) => {
                    (a.kind == b.kind && a.line == b.line && places(a) == places(b)).then_some(1.0)
                }
                (Symptom::Buffer { at, name }, Symptom::Buffer { at: now, name: new_name }) => {
                    (name == new_name || at == now && renamed(name, new_name)).then_some(1.0)
                }
                (a, b) => (a == b).then_some(1.0),
            };
            candidates.extend(score.map(|score| (score, from, to)));
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut found, mut taken) = (vec![None; old.len()], BTreeSet::new());
    for (_, from, to) in candidates {
        if found[from].is_none() && taken.insert(to) {
            found[from] = Some(to);
        }
    }
    found
}

/// The problems, and apart from them the fates in those cells that they fail on either side.
pub(super) fn follow(
    Run { repro: original, report: before }: Run,
    Run { repro: copy, report: after }: Run,
    edit: &Edit,
    pairs: &[CellPair],
) -> (Vec<Problem>, Vec<CellFate>) {
    let (old, new) = (seen_in(before), seen_in(after));
    let has = |report: &Report, name: &str| report.cells.iter().flat_map(|it| &it.outputs).any(|it| it.name == name);
    let became = matches(&old, &new, edit, &|from, to| !has(after, from) && !has(before, to));
    let kept = old.iter().zip(&became).map(|(own, to)| (Some(own), to.map(|to| &new[to])));
    let fresh = new.iter().enumerate().filter(|(at, _)| !became.contains(&Some(*at))).map(|(_, it)| (None, Some(it)));
    let (mut problems, mut failures) = (Vec::new(), Vec::new());
    for (old, new) in kept.chain(fresh) {
        let (mut cells, mut failed, mut fails) = (Vec::new(), false, false);
        let asked_less = old.and_then(|old| why_asked_less(old.symptom, original, copy));
        for (at, pair) in pairs.iter().enumerate() {
            let (fate, reason) = match fate_in(pair, (before, old), (after, new)) {
                Some((Fate::Gone, _)) if asked_less.is_some() => (Fate::NotChecked, asked_less),
                Some(found) => found,
                None => continue,
            };
            let (was, is) = (old.is_some_and(|it| it.fails(pair.before)), new.is_some_and(|it| it.fails(pair.after)));
            cells.push(CellFate { cell: at, fate, reason });
            failures.extend(cells.last().filter(|_| was || is).cloned());
            (failed, fails) = (failed || was, fails || is);
        }
        let anywhere = |fate: Fate| cells.iter().any(|cell| cell.fate == fate);
        let (fate, seen) = match (old, new) {
            (Some(_), Some(seen)) => (Fate::Stayed, seen),
            (Some(seen), None) if anywhere(Fate::Gone) && !anywhere(Fate::NotChecked) => (Fate::Gone, seen),
            (Some(seen), None) => (Fate::NotChecked, seen),
            (None, Some(seen)) => (if anywhere(Fate::New) { Fate::New } else { Fate::FirstSeen }, seen),
            (None, None) => continue,
        };
        let (before, after) = (old.map(|it| it.sighting.clone()), new.map(|it| it.sighting.clone()));
        let counts = if new.is_some() { fails } else { failed };
        problems.push(Problem { kind: seen.symptom.name(), fate, counts, before, after, cells });
    }
    problems.sort_by_key(|problem| (!problem.counts, problem.fate));
    (problems, failures)
}

type Side<'a> = (&'a Report, Option<&'a Seen<'a>>);

fn fate_in<'a>(pair: &CellPair, before: Side<'a>, after: Side<'a>) -> Option<(Fate, Option<&'static str>)> {
    let shown = |(_, seen): Side<'a>, cell: Option<PairedCell>| {
        seen.zip(cell)
            .filter(|(seen, cell)| seen.cells.contains(&cell.index))
            .map(|(seen, it)| (seen.symptom, it.index))
    };
    let silence = |(symptom, at), own: &Report, other: &Report, partner: Option<PairedCell>| match partner {
        Some(partner) => why_silent(symptom, (own, at), (other, partner.index)),
        None => Some("there is no such cell"),
    };
    Some(match (shown(before, pair.before), shown(after, pair.after)) {
        (None, None) => return None,
        (Some(_), Some(_)) => (Fate::Stayed, None),
        (Some(shown), None) => {
            let reason = silence(shown, before.0, after.0, pair.after);
            (if reason.is_some() { Fate::NotChecked } else { Fate::Gone }, reason)
        }
        (None, Some(shown)) => {
            let reason = silence(shown, after.0, before.0, pair.before);
            (if reason.is_some() { Fate::FirstSeen } else { Fate::New }, reason)
        }
    })
}
