//! One cell of a sweep: its outputs, its code and its counts.

mod buffer;
pub(super) mod compare;
mod layout;
mod pictures;
mod scan;

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use warpdiff_repro::report::{Cell, Finding, LaunchRecord, Output, Status};
use warpdiff_repro::{CellState, Report, Repro};
use warpdiff_tools::code::{Line, ptx_lines};

use self::buffer::BufferView;
use super::labels::{self, Mark};
use super::query::Query;
use super::source::{CodeView, Sources};
use super::subject::ShownRun;
use super::{render, text};
use crate::App;
use crate::error::{Error, Result, blocking};
use crate::extract::At;
use crate::id::Id;

const MAX_PTX_BYTES: u64 = 4 << 20;

/// A cell by the name in its address: `3`, or `e3` among the evidence.
struct Picked<'a> {
    name: &'a str,
    cell: &'a Cell,
    /// Of evidence.
    purpose: Option<&'a str>,
    findings: Vec<&'a Finding>,
}

impl<'a> Picked<'a> {
    fn named(report: Option<&'a Report>, name: &'a str) -> Result<Self> {
        let found = || {
            if let Some(index) = name.strip_prefix('e') {
                let evidence = report?.evidence.get(index.parse::<usize>().ok()?)?;
                let findings = evidence.findings.iter().collect();
                return Some(Self { name, cell: &evidence.cell, purpose: Some(&evidence.purpose), findings });
            }
            let index: usize = name.parse().ok()?;
            let findings = report?.findings.iter().filter(|finding| finding.cells.contains(&index)).collect();
            Some(Self { name, cell: report?.cells.get(index)?, purpose: None, findings })
        };
        found().ok_or_else(Error::not_found)
    }

    fn state(&self) -> CellState {
        CellState::of(self.cell, self.findings.iter().copied())
    }

    /// The words by which a job finds it.
    fn selector(&self) -> String {
        warpdiff_tools::label(self.cell)
    }

    /// None if it has no PTX, or that was not kept.
    async fn ptx(&self, app: &App, subject: &ShownRun) -> Result<Option<Vec<Line>>> {
        let Some(stored) = subject.stored(app, self.cell.ptx).await? else { return Ok(None) };
        let (document, _turn) = (subject.repro.document.clone(), app.validations.acquire().await?);
        blocking(move || {
            let (ptx, repro) = (stored.bytes(MAX_PTX_BYTES)?, Repro::from_stored(document).ok());
            Ok(repro.map(|repro| ptx_lines(&String::from_utf8_lossy(&ptx), &repro)))
        })
        .await
    }
}

#[derive(Template)]
#[template(path = "cell/page.html")]
struct CellPage<'a> {
    subject: &'a ShownRun,
    sources: &'a Sources<'a>,
    cell: &'a Cell,
    picked: Picked<'a>,
    /// `results`, `code` or `counts`.
    view: &'a str,
    output: Option<&'a Output>,
    buffer: Option<BufferView>,
    code: Option<CodeView<'a>>,
}

fn views(cell: &Cell) -> Vec<(&'static str, &'static str)> {
    let (code, counts) = (cell.ptx.and(Some("PTX and SASS")), cell.instructions.as_ref().and(Some("Instructions")));
    let all = [("results", Some("Results")), ("code", code), ("counts", counts)];
    all.into_iter().filter_map(|(name, label)| Some((name, label?))).collect()
}

impl CellPage<'_> {
    fn neighbour(&self, distance: isize) -> Option<usize> {
        self.picked
            .name
            .parse::<usize>()
            .ok()?
            .checked_add_signed(distance)
            .filter(|&at| at < self.subject.cells().len())
    }

    fn head(&self) -> String {
        self.output.iter().flat_map(|output| &output.head).map(text::plain).collect::<Vec<_>>().join(", ")
    }

    fn export(&self, format: &str, contents: &str) -> String {
        let buffer = self.output.map(|output| output.name.as_str()).unwrap_or_default();
        let choices =
            Query::default().with("cell", self.picked.selector()).with("buffer", buffer).with("contents", contents);
        format!("{}&{}", self.subject.export(format), choices.encoded())
    }

    /// Each run of equal launches, with the number of its first.
    fn launches(&self) -> Vec<(u64, &LaunchRecord)> {
        let (mut numbered, mut number) = (Vec::new(), 1);
        for launch in self.cell.program.iter().flat_map(|program| &program.launches).take(200) {
            numbered.push((number, launch));
            number += u64::from(launch.count);
        }
        numbered
    }
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    At((id, run, name)): At<(Id, Id, String)>,
    query: Query,
) -> Result<Response> {
    let subject = &ShownRun::load(&app, id, &run).await?;
    let picked = Picked::named(subject.report(), &name)?;
    let (cell, path) = (picked.cell, subject.path());
    let view =
        views(cell).into_iter().map(|(name, _)| name).find(|name| query.text("view") == *name).unwrap_or("results");

    let interest = |output: &&Output| (output.mismatched > 0, output.within_tolerance > 0);
    let asked_for = query.parsed::<usize>("buffer").and_then(|index| cell.outputs.get(index));
    let output = asked_for.or(cell.outputs.iter().max_by_key(interest)).filter(|_| view == "results");
    let buffer = match output {
        Some(output) => BufferView::load(&app, subject, (cell, output), None, &query).await?,
        None => None,
    };
    let ptx = if view == "code" { picked.ptx(&app, subject).await? } else { None };
    let sources = &Sources::of(&subject.repro.document);
    let code = ptx.as_ref().map(|lines| CodeView::new("P", lines, sources, &path));
    render(StatusCode::OK, &CellPage { subject, sources, cell, picked, view, output, buffer, code })
}
