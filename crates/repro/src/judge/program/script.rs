//! What sets a script's cell apart from a compiled program's: its reference, and its exceptions.

use super::execution::{Ending, Execution, exception_name};
use super::reference::Reference;
use crate::judge::assess::Assessment;
use crate::judge::plan::Trial;
use crate::judge::{Inquiry, Pending};
use crate::report::{Engine, Finding, FindingKind, Level, Status};

/// What a compiler would have refused in C++: the script is damaged, or a part of it is missing.
const MALFORMED: [&str; 4] = ["SyntaxError", "IndentationError", "TabError", "NameError"];
const MAX_MESSAGE: usize = 400;

impl<'a> Inquiry<'a> {
    /// The first cell that ran to its end, emulated if there is one. A card is never held to output that no card prints.
    pub(super) fn script_reference(&self, trial: &Trial, run: &Execution) -> Result<Option<Reference<'a>>, Pending> {
        let is_alike = |point: &&crate::judge::Point| {
            point.params == trial.point.params && point.warp_size == self.points[0].warp_size
        };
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
}

/// Marks the line of the exception that ended the run.
pub(super) fn mark_exception(assessment: &mut Assessment, run: &Execution) {
    let Ending::Raised { message, file, line, .. } = &run.ending else { return };
    // After a fault or a refused launch, the exception only passes on the news.
    if run.failing_call().is_some() {
        return;
    }
    let name = exception_name(message);
    let is_malformed = MALFORMED.contains(&name);
    if is_malformed && assessment.error_finding().is_none() {
        assessment.cell.status = Status::CompileError;
    }
    let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
    let words = words[..words.floor_char_boundary(MAX_MESSAGE)].to_owned();
    let mend = if is_malformed { "give the whole script, as it was run" } else { "follow the cell's traceback" };
    let finding = Finding::warning(FindingKind::Exception, Some(name), words, mend);
    assessment.findings.push(Finding { level: Level::Error, file: file.clone(), line: *line, ..finding });
}
