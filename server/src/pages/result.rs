//! The page behind a repro's link.

use std::collections::HashSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use warpdiff_protocol::{Standing, State as RunState, kind};
use warpdiff_repro::Report;
use warpdiff_repro::report::{Cause, Cell, Engine, Finding, Level, Verdict};

use super::files::File;
use super::matrix::{Matrix, cell_facts, cell_label, gist, mark};
use super::outcome::{Outcomes, comparison, first_values, origins, shapes, value, wrong_first};
use super::{clip, count, render, words};
use crate::App;
use crate::error::{Result, blocking};
use crate::extract::At;
use crate::id::Id;
use crate::store::{Run, StoredRepro};

#[derive(Template)]
#[template(path = "result.html")]
struct ResultPage<'a> {
    id: &'a Id,
    repro: &'a StoredRepro,
    files: Vec<File<'a>>,
    standing: &'a Standing,
    report: Option<&'a Report>,
    /// The report's, or those so far.
    cells: &'a [Cell],
    matrix: Matrix,
    outcomes: Outcomes<'a>,
    /// Cells in which a checker found an error, which their outputs need not show.
    flagged: HashSet<usize>,
}

/// A line of one of the repro's files, or of a header that is not among them.
struct Place<'a> {
    label: String,
    anchor: Option<String>,
    text: Option<&'a str>,
}

impl ResultPage<'_> {
    fn field(&self, name: &str) -> Option<&str> {
        self.repro.document[name].as_str().filter(|text| !text.trim().is_empty())
    }

    fn title(&self) -> &str {
        self.field("title").or(self.field("source")).unwrap_or("Repro")
    }

    /// Any other scheme, `javascript:` above all, is shown as text.
    fn is_web_link(&self, link: &str) -> bool {
        link.starts_with("https://") || link.starts_with("http://")
    }

    fn ran_on_a_gpu(&self) -> bool {
        self.cells.iter().any(|cell| cell.engine == Engine::Gpu && cell.status.counts())
    }

    fn cell(&self, index: &usize) -> &Cell {
        &self.cells[*index]
    }

    fn is_flagged(&self, index: &usize) -> bool {
        self.flagged.contains(index)
    }

    fn place(&self, file: &Option<String>, line: &Option<u32>) -> Option<Place<'_>> {
        let (name, line) = (file.as_deref()?, (*line)?);
        let index = self.files.iter().position(|file| file.name == name);
        Some(Place {
            label: format!("{name}:{line}"),
            anchor: index.map(|index| format!("f{index}-{line}")),
            text: index.and_then(|index| self.files[index].line(line)).map(str::trim),
        })
    }

    fn seen_in(&self, finding: &Finding) -> Option<String> {
        let cells: Vec<&Cell> = finding.cells.iter().filter_map(|&index| self.cells.get(index)).collect();
        (!cells.is_empty()).then(|| format!("Seen in {}, at block {}.", count(cells.len(), "cell"), shapes(&cells)))
    }
}

fn verdict_words(verdict: &Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Reproduced => ("bad", "Reproduced"),
        Verdict::NotReproduced => ("good", "Not reproduced"),
        Verdict::Inconclusive => ("unsure", "Inconclusive"),
    }
}

fn cause_words(cause: &Cause) -> &'static str {
    match cause {
        Cause::Compile => "it does not compile",
        Cause::Launch => "the launch parameters",
        Cause::Source => "the kernel's source",
        Cause::FloatMode => "the floating-point mode",
        Cause::Optimizer => "the optimiser, or undefined behaviour",
        Cause::Assembler => "the assembler: ptxas or the driver's JIT",
        Cause::Unknown => "unknown",
    }
}

fn page(id: &Id, repro: &StoredRepro, run: &Run<Report>) -> Result<Response> {
    let (standing, report) = (&run.standing, run.result.as_ref());
    let so_far = standing.progress.as_ref().map(|progress| progress.cells.as_slice());
    let cells = report.map(|report| report.cells.as_slice()).or(so_far).unwrap_or_default();
    let errors = report.iter().flat_map(|report| &report.findings).filter(|finding| finding.level == Level::Error);
    let page = ResultPage {
        id,
        repro,
        files: File::all_in(&repro.document),
        standing,
        report,
        cells,
        matrix: Matrix::of(cells),
        outcomes: Outcomes::of(cells),
        flagged: errors.flat_map(|finding| finding.cells.iter().copied()).collect(),
    };
    let mut response = render(StatusCode::OK, &page)?;
    response.headers_mut().insert("x-robots-tag", HeaderValue::from_static("noindex"));
    if !standing.state.is_final() {
        let deserted = standing.queue.is_some_and(|queue| queue.workers == 0);
        response.headers_mut().insert(header::REFRESH, HeaderValue::from(if deserted { 5 } else { 1 }));
    }
    Ok(response)
}

pub(crate) async fn show(State(app): State<Arc<App>>, At(id): At<Id>) -> Result<Response> {
    let repro = app.store.repro(&id, true).await?;
    let run = app.store.run(&id, kind::SWEEP, None).await?;
    blocking(move || page(&id, &repro, &run)).await
}
