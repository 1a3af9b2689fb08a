//! Running a repro again, and what its runs say together.

use std::collections::{BTreeMap, HashSet};

use warpdiff_repro::report::{Cell, Status, Verdict};
use warpdiff_repro::{Report, Repro, Selection};

use crate::draft::Draft;
use crate::points::{Coordinates, failures};
use crate::words::{capitalised, list, numbers};

/// The repro to run today: its own toolkits, and the newest of `toolkits` if that is newer than them all.
pub fn with_newest_toolkit(repro: &Repro, toolkits: &[String]) -> Repro {
    let extended = || {
        let Selection::Listed(own) = &repro.axes().toolkits else { return None };
        // A script's packages are built for one major version.
        let suits = |version: &&String| {
            !repro.is_script() || own.iter().any(|it| numbers(it).first() == numbers(version).first())
        };
        let newest = toolkits.iter().filter(suits).max_by_key(|version| numbers(version))?;
        let is_older =
            |version: &String| numbers(version) < numbers(newest) && !numbers(newest).starts_with(&numbers(version));
        let mut draft = Draft::of(repro);
        draft.set("toolkit", [own, std::slice::from_ref(newest)].concat());
        draft.finish().ok().filter(|_| own.iter().all(is_older))
    };
    extended().unwrap_or_else(|| repro.clone())
}

#[derive(Default)]
struct Record {
    broken: bool,
    was_broken: bool,
}

/// "Still broken in 13.0, fixed in 13.5", from a repro's reports, oldest first. None if none has a verdict.
///
/// A toolkit is cleared only by a pass where some toolkit failed: on that target, shape, card and so on.
pub fn sentence(reports: &[Report]) -> Option<String> {
    let reports: Vec<&Report> = reports.iter().filter(|report| report.verdict != Verdict::Inconclusive).collect();
    let spot = |cell: &Cell| {
        (Coordinates { toolkit: String::new(), ..Coordinates::of(cell) }, cell.engine, cell.device.clone())
    };
    let cells = || reports.iter().flat_map(|report| report.cells.iter().zip(failures(report)));
    let telling: HashSet<_> = cells().filter(|(_, fails)| *fails).map(|(cell, _)| spot(cell)).collect();
    let counts = |cell: &Cell| {
        cell.status == Status::Match && !cell.excused && (telling.is_empty() || telling.contains(&spot(cell)))
    };
    let mut latest = std::collections::HashMap::new();
    let mut records: BTreeMap<(Vec<i64>, &str), Record> = BTreeMap::new();
    for (run, report) in reports.iter().enumerate() {
        for (cell, fails) in report.cells.iter().zip(failures(report)).filter(|&(cell, fails)| fails || counts(cell)) {
            records.entry((numbers(&cell.toolkit), &cell.toolkit)).or_default().was_broken |= fails;
            let seen = latest.entry((cell.toolkit.as_str(), spot(cell))).or_insert((run, fails));
            *seen = (run, fails || *seen == (run, true));
        }
    }
    for ((toolkit, _), (_, fails)) in latest {
        records.entry((numbers(toolkit), toolkit)).or_default().broken |= fails;
    }
    let versions: Vec<&str> = records.keys().map(|(_, version)| *version).collect();
    let named: Vec<(String, Record)> =
        records.into_iter().map(|((_, version), record)| (short(version, &versions), record)).collect();
    let mut clauses = Vec::new();
    for (at, stretch) in named.chunk_by(|(_, a), (_, b)| a.broken == b.broken).enumerate() {
        let broken = stretch[0].1.broken;
        let word = match (broken, at) {
            (true, 0 | 1) if reports.len() > 1 => "still broken",
            (true, 0 | 1) => "broken",
            (true, _) => "broken again",
            (false, 0) if stretch.iter().any(|(_, record)| record.was_broken) => "no longer reproduced",
            (false, 0) if stretch.len() == named.len() => "not reproduced",
            (false, 0) => "right",
            (false, _) => "fixed",
        };
        let names = list(&stretch.iter().map(|(name, _)| name).collect::<Vec<_>>());
        clauses.push(if names.is_empty() { word.to_owned() } else { format!("{word} in {names}") });
    }
    (!clauses.is_empty()).then(|| capitalised(&clauses.join(", ")) + ".")
}

/// Without the patch number, unless that is what tells it from another.
fn short(version: &str, all: &[&str]) -> String {
    let release = |version: &str| version.split('.').take(2).collect::<Vec<_>>().join(".");
    let is_alone = all.iter().filter(|other| release(other) == release(version)).count() == 1;
    if is_alone { release(version) } else { version.to_owned() }
}
