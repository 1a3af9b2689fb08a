//! Trying a repro that fails with a toolkit that it has not met, and what that shows.

use std::collections::HashSet;

use warpdiff_repro::report::{Cell, Engine, Status};
use warpdiff_repro::{CellState, Grade, Report, Repro, ReproError, Selection};

use crate::draft::Draft;
use crate::points::{Coordinates, failures};
use crate::words::{first_line, numbers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It passes wherever it failed, and an older toolkit failed when it was last tried.
    Fixed,
    /// It passes wherever it failed, and so does a toolkit that failed there. So the toolkit need not be the reason.
    NoLongerReproduced,
    /// It passes wherever it failed, but is older than every toolkit that was tried.
    NotYetBroken,
    /// The toolkit before this one passed.
    BrokenAgain,
    NoLongerCompiles,
    StillFails,
    StillFixed,
    NotTested,
}

impl Outcome {
    pub const CHANGES: [Self; 5] =
        [Self::BrokenAgain, Self::NotYetBroken, Self::NoLongerCompiles, Self::Fixed, Self::NoLongerReproduced];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::NoLongerReproduced => "no_longer_reproduced",
            Self::NotYetBroken => "not_yet_broken",
            Self::BrokenAgain => "broken_again",
            Self::NoLongerCompiles => "no_longer_compiles",
            Self::StillFails => "still_fails",
            Self::StillFixed => "still_fixed",
            Self::NotTested => "not_tested",
        }
    }
}

/// The newest toolkit of these cells that is older than `toolkit`, or else the oldest.
fn neighbour<'a>(cells: impl Iterator<Item = &'a Cell>, toolkit: &str) -> Option<&'a str> {
    let mut others: Vec<&str> = cells.map(|cell| cell.toolkit.as_str()).filter(|other| *other != toolkit).collect();
    others.sort_by_key(|other| numbers(other));
    others.iter().rfind(|other| numbers(other) < numbers(toolkit)).or(others.first()).copied()
}

fn graded(report: &Report, grade: Grade) -> impl Iterator<Item = &Cell> {
    report.cells.iter().zip(CellState::all(report)).filter(move |(_, state)| state.grade == grade).map(|(cell, _)| cell)
}

fn tried(report: &Report) -> impl Iterator<Item = &Cell> {
    graded(report, Grade::Fails).chain(graded(report, Grade::Passes))
}

/// What to sweep: `toolkit` last, and before it the nearest that failed in the `last` report, and the nearest that was
/// tried. Or why this repro cannot be built with it.
pub fn toolkits(repro: &Repro, last: &Report, toolkit: &str) -> Result<Vec<String>, String> {
    let nearest = [neighbour(graded(last, Grade::Fails), toolkit), neighbour(tried(last), toolkit)];
    let major = |version: &str| numbers(version).first().copied();
    if let Some(own) = nearest[0].filter(|own| repro.is_script() && major(own) != major(toolkit)) {
        return Err(format!("Its Python packages are built for CUDA {}.", major(own).unwrap_or_default()));
    }
    let mut all: Vec<String> = nearest.into_iter().flatten().chain([toolkit]).map(str::to_owned).collect();
    all.dedup();
    Ok(all)
}

/// The repro with these toolkits after any that it names itself.
pub fn with_toolkits(repro: &Repro, toolkits: &[String]) -> Result<Repro, ReproError> {
    let own = match &repro.axes().toolkits {
        _ if toolkits.is_empty() => return Ok(repro.clone()),
        Selection::All => return Ok(repro.clone()),
        Selection::Listed(own) => own.as_slice(),
        Selection::Default => &[],
    };
    // `13.0` is any 13.0.x, but `13` only ever the newest.
    let names = |own: &String, version: &str| own.contains('.') && numbers(version).starts_with(&numbers(own));
    let added = toolkits.iter().filter(|version| !own.iter().any(|own| names(own, version)));
    let mut draft = Draft::of(repro);
    draft.set("toolkit", own.iter().chain(added).cloned().collect::<Vec<_>>());
    draft.finish()
}

/// A cell's place, whatever its toolkit.
fn spot(cell: &Cell) -> (Coordinates, Engine, Option<String>) {
    (Coordinates { toolkit: String::new(), ..Coordinates::of(cell) }, cell.engine, cell.device.clone())
}

/// Whether a toolkit that failed `before` now passes everywhere that it did.
fn has_cleared_itself(before: &Report, now: &Report) -> bool {
    let passed: HashSet<_> = graded(now, Grade::Passes).map(|cell| (&cell.toolkit, spot(cell))).collect();
    let failed_with = |toolkit| graded(before, Grade::Fails).filter(move |cell| cell.toolkit == toolkit);
    let toolkits: HashSet<&str> = graded(before, Grade::Fails).map(|cell| cell.toolkit.as_str()).collect();
    toolkits.into_iter().any(|toolkit| failed_with(toolkit).all(|cell| passed.contains(&(&cell.toolkit, spot(cell)))))
}

/// Whether `now` may stand in place of `before`: it is about the same fault, and leaves out no failure that it did not test.
pub fn may_replace(before: &Report, now: &Report, outcome: Outcome) -> bool {
    let engines: HashSet<_> = tried(now).map(|cell| (cell.engine, &cell.device)).collect();
    !matches!(outcome, Outcome::NotTested | Outcome::NoLongerCompiles)
        && graded(before, Grade::Fails).all(|cell| engines.contains(&(cell.engine, &cell.device)))
        && (failures(now).contains(&true) || has_cleared_itself(before, now))
}

/// What the report `now` says of `toolkit`, against the report `before`; and a sentence on it.
///
/// Only a pass at every place that failed clears it: with that target, shape and so on, and on that card.
pub fn judge(before: &Report, now: &Report, toolkit: &str) -> (Outcome, String) {
    let of_toolkit = |grade| graded(now, grade).filter(|cell| cell.toolkit == toolkit);
    let failed: Vec<&Cell> = graded(before, Grade::Fails).collect();
    let nearest = neighbour(tried(before), toolkit).unwrap_or(toolkit);
    let is_oldest = numbers(toolkit) < numbers(nearest);
    let was_failing = is_oldest || failed.iter().any(|cell| cell.toolkit == nearest);
    let is_uncompiled = |cell: &Cell| cell.status == Status::CompileError;
    let told = |outcome| (outcome, now.headline.clone());
    if let Some(first) = of_toolkit(Grade::Fails).next() {
        return match of_toolkit(Grade::Fails).all(is_uncompiled) && !failed.iter().copied().any(is_uncompiled) {
            true => (Outcome::NoLongerCompiles, first_line(&first.log).to_owned()),
            false => told(if was_failing { Outcome::StillFails } else { Outcome::BrokenAgain }),
        };
    }
    let passed: HashSet<_> = of_toolkit(Grade::Passes).map(spot).collect();
    let Some(untried) = failed.iter().find(|cell| !passed.contains(&spot(cell))) else {
        return told(match () {
            _ if !was_failing => Outcome::StillFixed,
            _ if !failures(now).contains(&true) && has_cleared_itself(before, now) => Outcome::NoLongerReproduced,
            _ if is_oldest => Outcome::NotYetBroken,
            _ => Outcome::Fixed,
        });
    };
    let mut same_place = now.cells.iter().filter(|cell| cell.toolkit == toolkit && spot(cell) == spot(untried));
    let reason = same_place.find_map(|cell| cell.error.as_deref()).map(|why| format!(" {}", first_line(why)));
    let place = crate::label(&Cell { toolkit: String::new(), ..Cell::clone(untried) });
    (Outcome::NotTested, format!("It gave no result at `{place}`, where it failed.{}", reason.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each cell is a toolkit, an engine and a status.
    fn report(cells: &str) -> Report {
        let cell = |cell: &str| {
            let [toolkit, engine, status] = cell.split(' ').collect::<Vec<_>>()[..] else { panic!("{cell}") };
            json!({ "toolkit": toolkit, "arch": "sm_90", "engine": engine, "status": status })
        };
        serde_json::from_value(json!({ "cells": cells.split(", ").map(cell).collect::<Vec<_>>() })).unwrap()
    }

    #[test]
    fn only_a_pass_where_it_failed_clears_a_toolkit() {
        let (broken, mended) = ("13.0 gpu mismatch, 13.0 emulator match", "12.4 gpu mismatch, 13.0 gpu match");
        for (before, now, outcome) in [
            (broken, "13.0 gpu mismatch, 13.5 gpu match", Outcome::Fixed),
            (broken, "13.0 gpu match, 13.5 gpu match", Outcome::NoLongerReproduced),
            (broken, "13.5 gpu fault", Outcome::StillFails),
            (broken, "13.5 gpu compile_error", Outcome::NoLongerCompiles),
            (broken, "13.5 emulator match", Outcome::NotTested),
            (broken, "13.5 gpu skipped, 13.5 emulator match", Outcome::NotTested),
            (broken, "13.0 gpu match", Outcome::NotTested),
            ("13.9 gpu mismatch", "13.9 gpu mismatch, 13.5 gpu match", Outcome::NotYetBroken),
            (mended, "12.4 gpu mismatch, 13.5 gpu match", Outcome::StillFixed),
            (mended, "13.5 gpu mismatch", Outcome::BrokenAgain),
        ] {
            assert_eq!(judge(&report(before), &report(now), "13.5").0, outcome, "{now}");
        }
    }

    #[test]
    fn a_report_replaces_another_only_if_it_tested_what_failed() {
        let (broken, on_both) = ("13.0 gpu mismatch", "13.0 gpu mismatch, 13.0 emulator fault");
        for (before, now, outcome, replaces) in [
            (broken, "13.0 gpu mismatch, 13.5 gpu match", Outcome::Fixed, true),
            (broken, "13.0 gpu match, 13.5 gpu match", Outcome::NoLongerReproduced, true),
            (broken, "13.5 gpu match", Outcome::Fixed, false),
            ("13.9 gpu mismatch", "13.5 gpu match", Outcome::NotYetBroken, false),
            ("12.4 gpu mismatch, 13.0 gpu match", "13.0 gpu match, 13.5 gpu match", Outcome::StillFixed, false),
            (on_both, "13.5 gpu mismatch, 13.5 emulator fault", Outcome::StillFails, true),
            (on_both, "13.5 emulator fault", Outcome::StillFails, false),
        ] {
            let (before, after) = (report(before), report(now));
            assert_eq!(
                (judge(&before, &after, "13.5").0, may_replace(&before, &after, outcome)),
                (outcome, replaces),
                "{now}"
            );
        }
    }

    #[test]
    fn the_new_toolkit_joins_those_that_tell_most() {
        let last = report("11.8.89 gpu mismatch, 12.4.127 gpu mismatch, 13.0.88 gpu match");
        for (own, new, swept) in [
            (json!(null), "13.5.79", json!(["12.4.127", "13.0.88", "13.5.79"])),
            (json!(null), "12.8.1", json!(["12.4.127", "12.8.1"])),
            (json!(["12.4", "11.8"]), "13.5.79", json!(["12.4", "11.8", "13.0.88", "13.5.79"])),
            (json!("all"), "13.5.79", json!("all")),
        ] {
            let files = json!({ "k.cu": "__global__ void k() {}" });
            let repro = Repro::from_json(json!({ "source": "k.cu", "toolkit": own, "files": files })).unwrap();
            let repro = with_toolkits(&repro, &toolkits(&repro, &last, new).unwrap()).unwrap();
            assert_eq!(repro.fields()["toolkit"], swept);
        }
    }
}
