//! From judged points to the report.

use std::collections::HashMap;

use super::assess::Assessment;
use super::axis::separating;
use super::guesses::{self, Conclusion};
use super::points::{Judged, Standing, excuse_guesses, warn_of_assumed_block};
use super::wording::{self, capitalised, first_line};
use super::{Inquiry, Pending};
use crate::report::{Basis, Cell, Evidence, Finding, Report, Status, Verdict};
use crate::{Blob, Digest};

impl Inquiry<'_> {
    /// With all that the report's digests name.
    pub(super) fn report(&self, mut points: Vec<Judged>) -> Result<(Report, Vec<Blob>), Pending> {
        let compiles = points.iter().any(Judged::compiles);
        let mut on_guesses = Conclusion::default();
        if compiles {
            excuse_guesses(self.repro, &mut points);
            warn_of_assumed_block(self.repro, &mut points);
            on_guesses = self.examine_guesses(&mut points)?;
        }
        let standing = |wanted: Standing| points.iter().filter(|point| point.standing == wanted).collect::<Vec<_>>();
        let (failing, passing) = (standing(Standing::Fails), standing(Standing::Passes));
        let cells = || points.iter().flat_map(|point| &point.cells);
        if cells().any(|cell| cell.cell.status.counts() && cell.cell.status != Status::CompileError) && compiles {
            self.convict(failing.iter().flat_map(|point| &point.cells));
        }
        let mut blobs: Vec<Blob> = cells().flat_map(|cell| cell.blobs.clone()).collect();
        let mut report = Report {
            cells: grouped(cells().map(|cell| cell.cell.clone()).collect()),
            findings: folded(cells()),
            references: wording::references(&points),
            not_tested: wording::not_tested(self.repro, &points),
            ..Report::default()
        };
        let broken_function = self.observations.functions.values().filter_map(|result| result.as_ref().err()).min();
        report
            .references
            .extend(broken_function.map(|why| format!("The repro's `reference` could not be used: {why}")));
        let (guessed, mut extra_runs) = (guesses::in_words(self.repro), std::mem::take(&mut on_guesses.evidence));
        if compiles && let Some(diagnosis) = self.diagnose(&failing, &passing)? {
            let axes = self.axes_between(&failing, &passing);
            report.verdict = Verdict::Reproduced;
            report.depends_on = axes.iter().map(|axis| axis.name(self.repro).to_owned()).collect();
            report.headline = wording::failure_headline(self.repro, &axes, &failing, &passing);
            let despite = match on_guesses.outlasted {
                0 => String::new(),
                1 => " The launch rests on guesses, but the fault stays under another choice of them.".to_owned(),
                tried => {
                    format!(" The launch rests on guesses, but the fault stays under {tried} other choices of them.")
                }
            };
            (report.cause, report.explanation) = (Some(diagnosis.cause), Some(diagnosis.explanation + &despite));
            extra_runs.extend(diagnosis.evidence.into_iter().map(|(purpose, run)| (purpose.to_owned(), run)));
        } else if let Some((headline, explanation)) = self.doubt(&points, &passing, broken_function, on_guesses.doubt) {
            (report.headline, report.explanation) = (headline, Some(explanation));
        } else {
            report.verdict = Verdict::NotReproduced;
            report.headline = wording::success_headline(&points);
            report.explanation = guessed.map(|guessed| format!("That rests on guesses: {guessed}."));
        }
        for (purpose, run) in extra_runs {
            let evidence = Evidence { purpose, cell: run.cell.clone(), findings: run.findings.clone() };
            if !cells().any(|cell| cell.trial == run.trial) && !report.evidence.contains(&evidence) {
                blobs.extend(run.blobs.iter().cloned());
                report.evidence.push(evidence);
            }
        }
        blobs.sort_unstable_by_key(Blob::digest);
        blobs.dedup();
        Ok((summarised(report), blobs))
    }

    pub(super) fn axes_between(&self, failing: &[&Judged], passing: &[&Judged]) -> Vec<super::axis::Axis<'_>> {
        let marked = failing
            .iter()
            .map(|judged| (&judged.point, true))
            .chain(passing.iter().map(|judged| (&judged.point, false)));
        separating(self.repro, &marked.collect::<Vec<_>>())
    }

    /// The cell of a point that says nothing because it used up the emulator's budget, as an unproven hang does.
    fn unended<'p>(&self, judged: &'p Judged) -> Option<&'p Cell> {
        let used_it_up = |cell: &&Assessment| {
            cell.cell.run_ms.is_some() && self.observations.trials.get(&cell.trial).is_some_and(|seen| seen.too_heavy)
        };
        judged.cells.iter().filter(|_| judged.standing == Standing::Silent).find(used_it_up).map(|cell| &cell.cell)
    }

    /// Why a sweep that convicts nobody does not clear the kernel either: a headline, and what to do.
    fn doubt(
        &self,
        points: &[Judged],
        passing: &[&Judged],
        broken_function: Option<&String>,
        on_a_guess: Option<String>,
    ) -> Option<(String, String)> {
        let cells = || points.iter().flat_map(|point| &point.cells).map(|cell| &cell.cell);
        let reason = |cell: &Cell| format!("{}.", first_line(cell.error.as_deref().unwrap_or_default()));
        let doubtful: Vec<&Judged> = points.iter().filter(|point| point.standing == Standing::Doubtful).collect();
        if !doubtful.is_empty() {
            let headline =
                wording::failure_headline(self.repro, &self.axes_between(&doubtful, passing), &doubtful, passing);
            let advice = match guesses::in_words(self.repro) {
                None => "The block shapes are guesses, and the kernel may be written for another. Set `block` to the \
                    shape that it is launched with."
                    .to_owned(),
                Some(guessed) => format!(
                    "That may be the fault of a guess: {}. The guesses are that {guessed}. Correct these, or confirm \
                    them by removing `guessed`.",
                    on_a_guess.as_deref().unwrap_or("the kernel may be written for another block shape")
                ),
            };
            return Some((headline, advice));
        }
        if passing.is_empty() {
            return Some(match cells().find(|cell| cell.status == Status::CompileError) {
                Some(cell) => ("It does not compile for any target.".to_owned(), reason(cell)),
                None => {
                    let ran = cells().find(|cell| cell.status == Status::Skipped && cell.program.is_some());
                    let lacking = cells().find(|cell| cell.status == Status::Unsupported && self.repro.is_program());
                    let unended = points.iter().find_map(|point| self.unended(point));
                    let (headline, cell) = match (ran.and_then(|cell| cell.program.as_ref()), lacking) {
                        (Some(run), _) if run.exit_status.is_none() => {
                            ("The program ran, but did not end in time.", ran)
                        }
                        (Some(_), _) => ("The program ran, but could not be judged.", ran),
                        (None, Some(_)) => ("The program needs something that is not available here.", lacking),
                        _ if unended.is_some_and(|cell| cell.sampled) => (
                            "The program is too heavy for the emulator, and no fault shows in the part that was checked.",
                            unended,
                        ),
                        _ if unended.is_some() => {
                            ("The kernel ran, but did not end within the emulator's budget.", unended)
                        }
                        _ => ("Nothing could be run.", cells().next_back()),
                    };
                    let why = cell.map_or("The repro leaves no cell for this engine.".to_owned(), reason);
                    (wording::of_subject(self.repro, headline), capitalised(&why))
                }
            });
        }
        if let Some(doubt) = self.repro.is_script().then(|| super::script::untested(passing)).flatten() {
            return Some(doubt);
        }
        let axes = self.repro.axes();
        let asked_for = |judged: &&Judged| !axes.blocks_guessed || judged.point.block == axes.blocks[0];
        let unended: Vec<&Judged> =
            points.iter().filter(asked_for).filter(|point| self.unended(point).is_some()).collect();
        if let Some(cell) = unended.first().and_then(|point| self.unended(point)) {
            let headline =
                wording::unended_headline(self.repro, &self.axes_between(&unended, passing), &unended, passing);
            return Some((headline, format!("It may hang there, or only be slow. {}", capitalised(&reason(cell)))));
        }
        if let Some(why) = broken_function {
            let headline =
                "No fault shows, but the repro's `reference` could not be used, so the results are unproven.";
            return Some((headline.to_owned(), format!("{}.", first_line(why))));
        }
        let compared = cells().flat_map(|cell| &cell.outputs).any(|output| output.reference != Basis::None);
        (!compared && !self.repro.is_program()).then(|| {
            let advice = "Give the kernel an output buffer with an `expect`, a `check` or a `reference`.";
            ("It ran without a fault, but nothing could be compared.".to_owned(), advice.to_owned())
        })
    }
}

pub(super) fn summarised(report: Report) -> Report {
    let caveats =
        (report.verdict == Verdict::NotReproduced).then(|| format!("Not tested: {}.", report.not_tested.join("; ")));
    let sentences = [Some(report.headline.clone()), report.explanation.clone(), caveats];
    Report { summary: sentences.into_iter().flatten().collect::<Vec<_>>().join(" "), ..report }
}

/// Numbers the cells by their outputs.
pub(super) fn grouped(mut cells: Vec<Cell>) -> Vec<Cell> {
    let mut groups: HashMap<Vec<Digest>, u32> = HashMap::new();
    for cell in cells.iter_mut().filter(|cell| !cell.outputs.is_empty()) {
        let next = groups.len() as u32 + 1;
        cell.group = Some(*groups.entry(cell.outputs.iter().map(|output| output.digest).collect()).or_insert(next));
    }
    cells
}

/// One finding for each kind and set of lines, errors first.
fn folded<'a>(cells: impl Iterator<Item = &'a Assessment>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut positions = HashMap::new();
    for (index, finding) in
        cells.enumerate().flat_map(|(index, cell)| cell.findings.iter().map(move |finding| (index, finding)))
    {
        let mut lines: Vec<_> = finding.sites.iter().map(|site| (&site.file, site.line)).collect();
        lines.sort_unstable();
        let variable = finding.variable.as_ref().filter(|_| lines.is_empty());
        lines.extend(lines.is_empty().then_some((&finding.file, finding.line)));
        let position = *positions.entry((finding.kind, lines, variable)).or_insert(findings.len());
        if position == findings.len() {
            findings.push(Finding { count: 0, cells: Vec::new(), ..finding.clone() });
        }
        let kept = &mut findings[position];
        if finding.level < kept.level {
            *kept = Finding { count: kept.count, cells: std::mem::take(&mut kept.cells), ..finding.clone() };
        }
        kept.count = kept.count.saturating_add(finding.count);
        if kept.cells.last() != Some(&index) {
            kept.cells.push(index);
        }
    }
    findings.sort_by_key(|finding| finding.level);
    findings
}
