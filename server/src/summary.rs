//! Reports in brief, and what several sweeps of one repro say together.

use std::collections::{BTreeMap, HashSet};

use warpdiff_protocol::{Summary, ToolkitResult};
use warpdiff_repro::Report;
use warpdiff_repro::report::{Engine, Level, Verdict};

/// Sorts 9.2 before 12.4.
pub(crate) fn version_order(version: &str) -> Vec<u64> {
    version.split('.').map(|part| part.parse().unwrap_or(0)).collect()
}

/// `12`, `12.4` and `12.4.131` for the last of them.
pub(crate) fn version_names(version: &str) -> impl Iterator<Item = &str> {
    version.match_indices('.').map(|(at, _)| &version[..at]).chain([version])
}

pub(crate) fn summarise(report: &Report) -> Summary {
    let errors = report.findings.iter().filter(|finding| finding.level == Level::Error);
    let flagged: HashSet<usize> = errors.flat_map(|finding| finding.cells.iter().copied()).collect();
    let mut toolkits: BTreeMap<Vec<u64>, ToolkitResult> = BTreeMap::new();
    for (index, cell) in report.cells.iter().enumerate().filter(|(_, cell)| cell.status.counts() && !cell.excused) {
        let result = toolkits.entry(version_order(&cell.toolkit)).or_default();
        result.version.clone_from(&cell.toolkit);
        let place = cell.device.as_deref().filter(|_| cell.engine == Engine::Gpu).unwrap_or(cell.engine.name());
        result.ran.entry(place.to_owned()).or_default().insert(cell.arch.clone());
        if report.verdict == Verdict::Reproduced && (cell.status.is_failure() || flagged.contains(&index)) {
            result.fails.entry(place.to_owned()).or_default().insert(cell.arch.clone());
        }
    }
    Summary {
        verdict: report.verdict,
        cause: report.cause,
        headline: report.headline.clone(),
        toolkits: toolkits.into_values().collect(),
    }
}

/// Whether `later` ran everywhere that `failure` failed. A pass on the emulator mends nothing that failed on a card.
fn covers(later: &ToolkitResult, failure: &ToolkitResult) -> bool {
    failure.fails.iter().all(|(place, targets)| later.ran.get(place).is_some_and(|ran| ran.is_superset(targets)))
}

/// `sweeps` are newest first. Each toolkit is told by the latest sweep that could have shown its failure.
pub(crate) fn history_sentence(sweeps: &[&Summary]) -> Option<String> {
    let sweeps: Vec<_> = sweeps.iter().filter(|sweep| sweep.verdict != Verdict::Inconclusive).collect();
    let mut by_toolkit: BTreeMap<Vec<u64>, Vec<&ToolkitResult>> = BTreeMap::new();
    for result in sweeps.iter().flat_map(|sweep| &sweep.toolkits) {
        by_toolkit.entry(version_order(&result.version)).or_default().push(result);
    }
    let mut failures: Vec<&ToolkitResult> = Vec::new();
    let mut phrases: Vec<(&str, Vec<&str>)> = Vec::new();
    for results in by_toolkit.values() {
        let own: Vec<&ToolkitResult> = results.iter().copied().filter(|result| !result.fails.is_empty()).collect();
        let since = || results.iter().take_while(|result| result.fails.is_empty());
        let passed_where = |failure: &&ToolkitResult| since().any(|result| covers(result, failure));
        let state = match own.first() {
            Some(last) if passed_where(last) => "no longer seen",
            Some(_) if own.len() > 1 || !failures.is_empty() => "still broken",
            Some(_) => "broken",
            None if failures.is_empty() => "not seen",
            None if failures.last().is_some_and(passed_where) => "fixed",
            None => "not tried again where it failed",
        };
        failures.extend(own.first());
        let version = Some(results[0].version.as_str()).filter(|version| !version.is_empty()).unwrap_or("this PTX");
        match phrases.last_mut() {
            Some((last, versions)) if *last == state => versions.push(version),
            _ => phrases.push((state, vec![version])),
        }
    }
    let phrases: Vec<String> =
        phrases.iter().map(|(state, versions)| format!("{state} in {}", versions.join(" and "))).collect();
    let sentence = phrases.join(", ");
    let (first, rest) = sentence.split_at_checked(1).filter(|_| sweeps.len() > 1)?;
    Some(format!("{}{rest}.", first.to_uppercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sweep(cells: &[(&str, &str, &str)]) -> Summary {
        let fails = cells.iter().any(|(.., status)| *status == "mismatch");
        let cell = |(toolkit, engine, status): &(&str, &str, &str)| json!({ "toolkit": toolkit, "arch": "sm_90", "engine": engine, "device": "H100", "status": status });
        let verdict = if fails { "reproduced" } else { "not_reproduced" };
        let report = json!({ "verdict": verdict, "cells": cells.iter().map(cell).collect::<Vec<_>>() });
        summarise(&serde_json::from_value(report).unwrap())
    }

    #[test]
    fn fixed_is_said_only_of_a_pass_where_it_had_failed() {
        let first = sweep(&[("9.2", "gpu", "match"), ("13.0", "gpu", "mismatch")]);
        let then = |cells| history_sentence(&[&sweep(cells), &first]).unwrap();
        assert_eq!(history_sentence(&[&first]), None);
        assert_eq!(
            then(&[("13.0", "gpu", "mismatch"), ("13.5", "gpu", "match")]),
            "Not seen in 9.2, still broken in 13.0, fixed in 13.5."
        );
        assert_eq!(
            then(&[("13.0", "emulator", "match"), ("13.5", "emulator", "match"), ("13.5", "gpu", "skipped")]),
            "Not seen in 9.2, broken in 13.0, not tried again where it failed in 13.5."
        );
        assert_eq!(then(&[("13.0", "gpu", "match")]), "Not seen in 9.2, no longer seen in 13.0.");
    }
}
