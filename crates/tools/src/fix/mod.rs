//! Did the fix work? Holds a repro's report against that of its edited copy, or of a later run of the same repro.
//!
//! Cells are paired by their point, engine and card. A *problem* is a finding, or a way in which a cell fails; findings
//! are followed through the edit to their new lines. A problem has gone from a cell only if the cell's partner could
//! have shown it and did not.

mod absence;
mod comment;
mod lines;
mod pairs;
mod problems;
#[cfg(test)]
mod tests;
mod wording;

use serde::Serialize;
use utoipa::ToSchema;
use warpdiff_repro::report::Verdict;
use warpdiff_repro::{CellState, Report, Repro};

pub use comment::markdown;
pub use lines::{DiffLine, FileDiff};

/// A repro and one of its reports.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub repro: &'a Repro,
    pub report: &'a Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FixOutcome)]
pub enum Outcome {
    /// Every cell that failed was run again, and none fails.
    Fixed,
    /// Something went, and something stayed.
    PartlyFixed,
    NotFixed,
    /// The copy fails, and only in ways that the original did not.
    NewFault,
    /// The copy shows no fault that counts, but its run does not clear it.
    Undecided,
    /// Neither shows a fault that counts.
    NothingToFix,
}

impl Outcome {
    pub fn words(self) -> &'static str {
        match self {
            Self::Fixed => "Fixed",
            Self::PartlyFixed => "Partly fixed",
            Self::NotFixed => "Not fixed",
            Self::NewFault => "A new fault",
            Self::Undecided => "Undecided",
            Self::NothingToFix => "Nothing to fix",
        }
    }
}

/// What became of a problem. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    New,
    /// The copy has it, and the original could not have shown it there.
    FirstSeen,
    Stayed,
    /// The original had it, and the copy could not have shown it there.
    NotChecked,
    Gone,
}

impl Fate {
    pub fn words(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::FirstSeen => "first seen",
            Self::Stayed => "stayed",
            Self::NotChecked => "not checked again",
            Self::Gone => "gone",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = FixComparison)]
pub struct Comparison {
    pub outcome: Outcome,
    /// What went, stayed and is new, in a sentence or two that follow the outcome's words.
    pub summary: String,
    /// A verdict changed, or a fault that counts came or went in some cell.
    pub differs: bool,
    /// Those that count come first, and among them the worst.
    pub problems: Vec<Problem>,
    /// The original's cells in their order, and then those that only the copy has.
    pub cells: Vec<CellPair>,
    /// What changed beside the code and may explain the outcome, a sentence each.
    pub caveats: Vec<String>,
    /// The edit, without changes of spacing. Empty if the files are the same.
    pub files: Vec<FileDiff>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = FixProblem)]
pub struct Problem {
    /// A finding's kind, or a cell's status.
    pub kind: &'static str,
    /// Over all cells. It is `gone` only if it is gone from every cell that had it.
    pub fate: Fate,
    /// It fails a cell of the copy or, if the copy does not have it, of the original. Warnings and failures under a
    /// guess do not.
    pub counts: bool,
    pub before: Option<Sighting>,
    pub after: Option<Sighting>,
    pub cells: Vec<CellFate>,
}

/// A problem as one report has it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Sighting {
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// An index into that report's findings.
    pub finding: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct CellFate {
    /// An index into [`Comparison::cells`].
    pub cell: usize,
    pub fate: Fate,
    /// For `not_checked` and `first_seen`, why the other side says nothing: "the cell did not run".
    pub reason: Option<&'static str>,
}

/// One point on one engine and card, in both reports.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct CellPair {
    /// `13.0.88 sm_90 block=256 emulator`.
    pub label: String,
    pub before: Option<PairedCell>,
    pub after: Option<PairedCell>,
    /// The worst among the problems that fail it on either side. None if it fails on neither.
    pub fate: Option<Fate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
pub struct PairedCell {
    /// Into that report's cells.
    pub index: usize,
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub state: CellState,
}

fn as_text<S: serde::Serializer>(state: &CellState, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(state)
}

impl Problem {
    /// As the copy has it, or else as the original did.
    pub fn latest(&self) -> &Sighting {
        self.after.as_ref().or(self.before.as_ref()).expect("a problem is in one report at least")
    }

    /// `gone from 4 cells, stayed in 2`.
    pub fn tally(&self) -> String {
        wording::tally(&self.cells)
    }
}

impl Comparison {
    /// As that of `warpdiff run` on the copy, but a pass that does not show a fix is no success.
    pub fn exit_status(&self) -> u8 {
        match self.outcome {
            Outcome::Fixed => Verdict::NotReproduced,
            Outcome::PartlyFixed | Outcome::NotFixed | Outcome::NewFault => Verdict::Reproduced,
            Outcome::Undecided | Outcome::NothingToFix => Verdict::Inconclusive,
        }
        .exit_status()
    }
}

/// It reads both pastes and compares their files, so a server calls it off its event loop.
pub fn compare(before: Run, after: Run) -> Comparison {
    // Findings name the files as they were compiled: unpacked, and without a paste's prose.
    let prepared = |run: Run| warpdiff_paste::prepare(run.repro).map_or_else(|_| run.repro.clone(), |it| it.repro);
    let (old, new) = (prepared(before), prepared(after));
    let (before, after) = (Run { repro: &old, ..before }, Run { repro: &new, ..after });
    let edit = lines::Edit::between(&old, &new);
    let mut cells = pairs::pair(before, after);
    let (problems, failures) = problems::follow(before, after, &edit, &cells);
    for failure in &failures {
        let worst = &mut cells[failure.cell].fate;
        *worst = Some(worst.map_or(failure.fate, |known| known.min(failure.fate)));
    }
    let has = |fate: Fate| failures.iter().any(|failure| failure.fate == fate);
    let stays = problems.iter().any(|problem| problem.counts && problem.fate == Fate::Stayed);
    let outcome = match (before.report.verdict, after.report.verdict) {
        (Verdict::Reproduced, Verdict::Reproduced) if stays && has(Fate::Gone) => Outcome::PartlyFixed,
        (Verdict::Reproduced, Verdict::Reproduced) if stays || has(Fate::NotChecked) => Outcome::NotFixed,
        (_, Verdict::Reproduced) if stays => Outcome::NotFixed,
        (_, Verdict::Reproduced) => Outcome::NewFault,
        (Verdict::Reproduced, Verdict::NotReproduced) if has(Fate::Gone) && !has(Fate::NotChecked) => Outcome::Fixed,
        (Verdict::Reproduced, _) => Outcome::Undecided,
        _ => Outcome::NothingToFix,
    };
    let is_first_seen = problems.iter().any(|problem| problem.counts && problem.fate == Fate::FirstSeen);
    Comparison {
        outcome,
        summary: wording::summary(outcome, &problems, &failures, before.report, after.report),
        differs: before.report.verdict != after.report.verdict || has(Fate::Gone) || has(Fate::New) || is_first_seen,
        caveats: wording::caveats(before, after),
        files: edit.into_diffs(),
        problems,
        cells,
    }
}
