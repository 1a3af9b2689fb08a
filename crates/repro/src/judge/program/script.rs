//! What sets a script's cell apart from a compiled program's: its reference, and its exceptions.

use super::diff::Change;
use super::execution::{Ending, Execution, exception_name};
use super::reference::Reference;
use crate::judge::assess::Assessment;
use crate::judge::plan::{Interleaving, Point, Trial};
use crate::judge::{Inquiry, Pending};
use crate::report::{Engine, Finding, FindingKind, Level, LineDifference, Mask};
use crate::{Packages, version_matches};

const MAX_MESSAGE: usize = 400;

impl<'a> Inquiry<'a> {
    /// The first cell that ran to its end, emulated if there is one. A card is never held to output that no card prints.
    pub(super) fn script_reference(&self, trial: &Trial, run: &Execution) -> Result<Option<Reference<'a>>, Pending> {
        let is_alike =
            |point: &&Point| point.params == trial.point.params && point.warp_size == self.points[0].warp_size;
        let cells = || self.points.iter().filter(is_alike).flat_map(|point| self.plan.cells_at(self.repro, point));
        for engine in [Engine::Emulator, Engine::Gpu] {
            for cell in cells().filter(|cell| cell.engine == engine) {
                let fits = |it: &Reference| engine == trial.engine || it.execution.comparable && run.comparable;
                if let Some(reference) = self.finished(&cell)?.filter(fits) {
                    return Ok(Some(reference));
                }
            }
        }
        Ok(None)
    }

    /// Whether a failed run that is not a card's in every part has a twin on the card that passes. Other roundings and
    /// random numbers may then be all that is wrong with it.
    pub(super) fn only_fails_off_the_card(&self, trial: &Trial, run: &Execution) -> Result<bool, Pending> {
        let is_usual = trial.engine == Engine::Emulator && trial.interleaving == Interleaving::Forward;
        let twin = Trial::on_gpu(&trial.point);
        if run.comparable
            || !is_usual
            || run.failing_call().is_some()
            || !self.plan.cells_at(self.repro, &trial.point).contains(&twin)
        {
            return Ok(false);
        }
        let on_card = &self.observe(&twin)?.executions;
        Ok(run.failure().is_some() && !on_card.is_empty() && on_card.iter().all(|run| run.failure().is_none()))
    }
}

/// Marks the line of the exception that ended the run.
pub(super) fn mark_exception(assessment: &mut Assessment, run: &Execution) {
    let Ending::Raised { message, file, line, .. } = &run.ending else { return };
    // After a fault or a refused launch, the exception only passes on the news.
    if run.failing_call().is_some() {
        return;
    }
    let name = exception_name(message);
    let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
    let words = words[..words.floor_char_boundary(MAX_MESSAGE)].to_owned();
    let finding = Finding::warning(FindingKind::Exception, Some(name), words, "follow the cell's traceback");
    assessment.findings.push(Finding { level: Level::Error, file: file.clone(), line: *line, ..finding });
}

/// Lets through the lines that differ only by naming their own cells' versions of the packages that are swept.
pub(super) fn mask_versions(changes: &mut [Change], stdout: [&str; 2], versions: [&Packages; 2]) {
    if versions[0] == versions[1] {
        return;
    }
    let lines = stdout.map(|text| text.lines().collect::<Vec<_>>());
    // A package may add its build to the version that it was installed under.
    let without = |line: &str, versions: &Packages| {
        let is_version =
            |word: &&str| versions.values().any(|it| version_matches(it.split('+').next().unwrap_or(it), word));
        let words = line.split(|letter: char| !letter.is_alphanumeric() && !".+".contains(letter));
        words.filter(is_version).fold(line.to_owned(), |line, version| line.replacen(version, "", 1))
    };
    for change in changes.iter_mut().filter(|change| change.mask.is_none()) {
        let LineDifference { expected, actual, .. } = change.show(&lines[0], &lines[1]);
        if expected.zip(actual).is_some_and(|(a, b)| a != b && without(&a, versions[0]) == without(&b, versions[1])) {
            change.mask = Some(Mask::Version);
        }
    }
}
