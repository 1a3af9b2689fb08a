//! A report in brief: for lists and filters, and for its own page.

use std::collections::{BTreeSet, HashSet};

use warpdiff_protocol::Summary;
use warpdiff_repro::Report;
use warpdiff_repro::report::{Cell, Level, Verdict};

/// Sorts 9.2 before 12.4.
pub(crate) fn version_order(version: &str) -> Vec<u64> {
    version.split('.').map(|part| part.parse().unwrap_or(0)).collect()
}

/// `12`, `12.4` and `12.4.131` for the last of them.
pub(crate) fn version_names(version: &str) -> impl Iterator<Item = &str> {
    version.match_indices('.').map(|(at, _)| &version[..at]).chain([version])
}

/// Without what only a cell's own page shows. That is most of a report, and reading it would be most of a page's cost.
pub(crate) fn outline(report: &Report) -> Report {
    let mut outline = report.clone();
    for cell in outline.cells.iter_mut().chain(outline.evidence.iter_mut().map(|evidence| &mut evidence.cell)) {
        cell.instructions = None;
        cell.outputs.retain(|output| output.mismatched > 0);
        cell.outputs.iter_mut().for_each(|output| output.head.clear());
    }
    outline
}

pub(crate) fn summarise(report: &Report) -> Summary {
    let errors = report.findings.iter().filter(|finding| finding.level == Level::Error);
    let flagged: HashSet<usize> = errors.flat_map(|finding| finding.cells.iter().copied()).collect();
    let is_telling = |(index, cell): &(usize, &Cell)| {
        let fails = cell.status.is_failure() || flagged.contains(index);
        cell.status.counts() && !cell.excused && (fails || report.verdict != Verdict::Reproduced)
    };
    let values = |of: fn(&Cell) -> &String| -> BTreeSet<String> {
        let cells = report.cells.iter().enumerate().filter(is_telling);
        cells.map(|(_, cell)| of(cell).clone()).filter(|value| !value.is_empty()).collect()
    };
    Summary {
        verdict: report.verdict,
        cause: report.cause,
        headline: report.headline.clone(),
        targets: values(|cell| &cell.arch),
        toolkits: values(|cell| &cell.toolkit),
    }
}
