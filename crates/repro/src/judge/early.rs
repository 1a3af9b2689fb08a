//! The verdict before the report.
//!
//! Only `reproduced` can be known early, since any cell that is still to come may fail. It is known once a cell fails and
//! no later one can excuse that. What the failure depends on, and its cause, have to wait.

use super::Inquiry;
use super::assess::Assessment;
use super::plan::Point;
use super::wording::{first_line, locate};
use crate::report::{Engine, Status};

/// A failure that makes the report's verdict `reproduced`, whatever else is seen.
#[derive(Clone, Debug)]
pub struct Conviction {
    /// Where it fails, and how.
    pub headline: String,
    /// The emulator saw it. A card may not fail again, and may itself be at fault.
    pub is_emulated: bool,
}

impl Inquiry<'_> {
    /// Looks among the cells so far. Any cell may put a guess in doubt, so a repro with guesses has to wait for all.
    pub(super) fn look_for_conviction(&self) {
        let (axes, known) = (self.repro.axes(), self.memory.assessments.borrow());
        let has_guesses = !self.repro.guessed().is_empty() || axes.blocks_guessed && axes.baseline_guessed;
        // Another build may lack a symbol, and the paste is then read anew.
        if has_guesses || !self.repro.symbol_names().is_empty() || !known.values().any(|cell| cell.fails()) {
            return;
        }
        let asked_for = |point: &&Point| !axes.blocks_guessed || point.block == axes.blocks[0];
        for point in self.points.iter().filter(asked_for) {
            let trials = self.plan.cells_at(self.repro, point);
            let cells: Vec<&Assessment> = trials.iter().filter_map(|trial| known.get(trial)).map(|it| &**it).collect();
            // A point that does not compile may turn out to be only too old a target.
            let is_built = cells.len() == trials.len() || cells.iter().any(|cell| cell.cell.ptx.is_some());
            if is_built && cells.iter().all(|cell| cell.cell.status != Status::CompileError) {
                self.convict(cells.into_iter().filter(|cell| cell.cell.status.counts()));
            }
        }
    }

    /// Notes the first of these cells that fails. One that is emulated takes the place of one that is not.
    pub(super) fn convict<'c>(&self, cells: impl Iterator<Item = &'c Assessment>) {
        let mut conviction = self.memory.conviction.borrow_mut();
        for cell in cells.filter(|cell| cell.fails()) {
            let is_emulated = cell.trial.engine == Engine::Emulator;
            if conviction.as_ref().is_none_or(|known| is_emulated && !known.is_emulated) {
                *conviction = Some(Conviction { headline: self.failure_in_words(cell), is_emulated });
            }
        }
    }

    fn failure_in_words(&self, failed: &Assessment) -> String {
        let (cell, point) = (&failed.cell, &failed.trial.point);
        let wrong = cell.outputs.iter().find(|output| output.mismatched > 0);
        let how = match (failed.error_finding(), &cell.error, wrong) {
            (Some(finding), ..) => format!("{}: {}", locate(finding), first_line(&finding.message)),
            (_, Some(error), _) => format!(": {}", first_line(error)),
            (.., Some(it)) => format!(": `{}` is wrong in {} of its {} values", it.name, it.mismatched, it.len),
            _ => String::new(),
        };
        let place = if self.repro.is_program() { point.describe_build() } else { point.describe() };
        let engine = if failed.trial.engine == Engine::Gpu { "the card" } else { "the emulator" };
        format!("It fails on {engine} ({place}){how}.")
    }
}
