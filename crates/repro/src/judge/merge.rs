//! One report from the sweeps of several GPU models.

use std::collections::{BTreeMap, HashSet};

use super::axis::fewest_separating;
use super::verdict::{grouped, summarised};
use crate::Repro;
use crate::report::{Cause, Cell, Engine, Finding, Level, Report, Verdict, shape_label};

/// The first report has the emulator's cells; each other has those of one more card.
pub fn merge(repro: &Repro, reports: Vec<Report>) -> Report {
    let telling = |report: &&Report| (report.verdict.rank(), report.cause.map(Cause::rank));
    let Some(lead) = reports.iter().min_by_key(telling).filter(|_| reports.len() > 1) else {
        return reports.into_iter().next().unwrap_or_default();
    };
    let mut merged = Report {
        cells: Vec::new(),
        findings: Vec::new(),
        evidence: Vec::new(),
        environments: Vec::new(),
        ..lead.clone()
    };
    for report in &reports {
        let shift = |finding: &Finding| Finding {
            cells: finding.cells.iter().map(|cell| cell + merged.cells.len()).collect(),
            ..finding.clone()
        };
        for finding in report.findings.iter().map(shift).collect::<Vec<_>>() {
            match merged.findings.iter_mut().find(|known| known.message == finding.message) {
                Some(known) => known.cells.extend(finding.cells),
                None => merged.findings.push(finding),
            }
        }
        merged.cells.extend(report.cells.iter().cloned());
        merged.evidence.extend(report.evidence.iter().cloned());
        let others: Vec<_> = report.environments.iter().filter(|it| !merged.environments.contains(it)).collect();
        merged.environments.extend(others.into_iter().cloned());
        merged.partial |= report.partial;
    }
    merged.cells = grouped(merged.cells);
    merged.not_tested = still_untested(&reports, &merged.cells);
    if merged.verdict == Verdict::Reproduced {
        merged.depends_on = depends_on(repro, &merged);
    }
    let differs = merged.depends_on.iter().any(|axis| axis == "device") || merged.verdict != Verdict::Reproduced;
    if differs {
        let on_card = |report: &Report| {
            let card = report.cells.iter().find_map(|cell| cell.device.as_ref());
            card.map_or_else(|| report.headline.clone(), |card| format!("{card}: {}", report.headline))
        };
        merged.headline = reports.iter().map(on_card).collect::<Vec<_>>().join(" ");
    }
    summarised(merged)
}

/// What the first report says was not tested, with the targets that were only emulated worked out again.
fn still_untested(reports: &[Report], cells: &[Cell]) -> Vec<String> {
    let (before, after) =
        (super::wording::only_emulated(reports[0].cells.iter()), super::wording::only_emulated(cells.iter()));
    reports[0].not_tested.iter().filter(|phrase| Some(*phrase) != before.as_ref()).cloned().chain(after).collect()
}

/// An emulated cell's failure counts against its point on every card, so `device` separates only real ones.
fn depends_on(repro: &Repro, report: &Report) -> Vec<String> {
    let errors = report.findings.iter().filter(|finding| finding.level == Level::Error);
    let flagged: HashSet<usize> = errors.flat_map(|finding| finding.cells.iter().copied()).collect();
    let params = &repro.axes().params;
    let values = |cell: &Cell| -> Vec<String> {
        let own = [
            shape_label(cell.block),
            cell.arch.clone(),
            cell.toolkit.clone(),
            cell.flags.clone(),
            format!("{:?}", cell.warp_size),
        ];
        let libraries = crate::Library::ALL.map(|library| format!("{:?}", cell.libraries.get(&library)));
        let params = params.iter().map(|param| format!("{:?}", cell.params.get(&param.name)));
        let packages = repro.axes().packages.keys().map(|name| format!("{:?}", cell.packages.get(name)));
        own.into_iter().chain(libraries).chain(packages).chain(params).collect()
    };
    // For each point: whether it fails on the emulator, and on each card.
    let mut points: BTreeMap<Vec<String>, (bool, BTreeMap<&str, bool>)> = BTreeMap::new();
    for (index, cell) in report.cells.iter().enumerate().filter(|(_, cell)| cell.status.counts() && !cell.excused) {
        let (emulated, cards) = points.entry(values(cell)).or_default();
        let fails = cell.status.is_failure() || flagged.contains(&index);
        match cell.device.as_deref().filter(|_| cell.engine == Engine::Gpu) {
            Some(card) => *cards.entry(card).or_default() |= fails,
            None => *emulated |= fails,
        }
    }
    let every_card: HashSet<&str> = points.values().flat_map(|(_, cards)| cards.keys().copied()).collect();
    let mut rows = Vec::new();
    for (values, (emulated, cards)) in &points {
        let row = |card: &str, fails: bool| ([&values[..], &[card.to_owned()]].concat(), fails);
        rows.extend(cards.iter().map(|(card, &fails)| row(card, fails || *emulated)));
        if cards.is_empty() {
            rows.extend(
                every_card.iter().copied().chain(every_card.is_empty().then_some("")).map(|card| row(card, *emulated)),
            );
        }
    }
    let names: Vec<&str> = super::axis::Axis::all(repro).map(|axis| axis.name(repro)).chain(["device"]).collect();
    fewest_separating(&rows).into_iter().map(|at| names[at].to_owned()).collect()
}
