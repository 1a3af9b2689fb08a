//! Any two cells side by side: how they were run, their outputs and their code.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use warpdiff_repro::report::{Cell, Output};
use warpdiff_repro::{CellState, Report};
use warpdiff_tools::code;

use super::Picked;
use super::buffer::BufferView;
use crate::App;
use crate::error::{Error, Result, blocking};
use crate::extract::At;
use crate::id::Id;
use crate::pages::labels::{self, Mark};
use crate::pages::query::Query;
use crate::pages::source::DiffView;
use crate::pages::subject::ShownRun;
use crate::pages::{render, text};

#[derive(Template)]
#[template(path = "cell/compare.html")]
struct ComparePage<'a> {
    subject: &'a ShownRun,
    /// Every cell's name, and what it is.
    choices: Vec<(String, String)>,
    a: Picked<'a>,
    b: Picked<'a>,
    /// The buffers that both have, and which of them is shown.
    pairs: Vec<(&'a Output, &'a Output)>,
    shown: usize,
    buffer: Option<BufferView>,
    diff: Option<DiffView>,
}

impl ComparePage<'_> {
    /// Each with the name of its input, and its letter.
    fn sides(&self) -> [(&str, &str, &Picked<'_>); 2] {
        [("a", "A", &self.a), ("b", "B", &self.b)]
    }

    fn environments(&self) -> impl Iterator<Item = (&'static str, String, String)> {
        let both = labels::environment(self.a.cell).into_iter().zip(labels::environment(self.b.cell));
        let known = both.filter(|((_, a), (_, b))| a.is_some() || b.is_some());
        known.map(|((name, a), (_, b))| (name, a.unwrap_or("none".into()), b.unwrap_or("none".into())))
    }
}

/// The cell most like this one that ended another way or, without one, the most like it.
fn counterpart(report: &Report, picked: &Picked) -> usize {
    let (cell, state, states) = (picked.cell, picked.state(), CellState::all(report));
    let distance = |&(index, other): &(usize, &Cell)| {
        let apart = [other.engine != cell.engine, other.toolkit != cell.toolkit, other.arch != cell.arch];
        let more = [other.flags != cell.flags, other.block != cell.block, other.params != cell.params];
        let axes = apart.into_iter().chain(more).filter(|&differs| differs).count();
        (std::ptr::eq(other, cell), !other.status.counts(), states[index].name() == state.name(), axes)
    };
    report.cells.iter().enumerate().min_by_key(distance).map_or(0, |(index, _)| index)
}

fn choices(report: &Report) -> Vec<(String, String)> {
    let cells = report.cells.iter().zip(CellState::all(report)).enumerate();
    let cells = cells.map(|(index, (cell, state))| (index.to_string(), "", cell, state));
    let evidence = report.evidence.iter().enumerate();
    let evidence =
        evidence.map(|(index, run)| (format!("e{index}"), "Evidence: ", &run.cell, CellState::of_evidence(run)));
    let describe = |(name, kind, cell, state): (_, _, _, CellState)| {
        (name, format!("{kind}{}: {}", labels::place(cell), Mark::of_cell(state).word))
    };
    cells.chain(evidence).map(describe).collect()
}

pub(in crate::pages) async fn show(
    State(app): State<Arc<App>>,
    At((id, run)): At<(Id, Id)>,
    query: Query,
) -> Result<Response> {
    let subject = &ShownRun::load(&app, id, &run).await?;
    let report = subject.report().ok_or_else(Error::not_found)?;
    let nearest = query.get("b").is_none().then(|| code::nearest(report)).flatten();
    let b_name = query.get("b").map_or_else(|| nearest.map_or(0, |(bad, _)| bad).to_string(), str::to_owned);
    let b = Picked::named(Some(report), &b_name)?;
    let other = || nearest.and_then(|(_, good)| good).unwrap_or_else(|| counterpart(report, &b)).to_string();
    let a_name = query.get("a").map_or_else(other, str::to_owned);
    let a = Picked::named(Some(report), &a_name)?;

    let twin = |first: &Output| b.cell.outputs.iter().find(|b| b.name == first.name && b.element == first.element);
    let pairs: Vec<_> = a.cell.outputs.iter().filter_map(|first| Some((first, twin(first)?))).collect();
    let asked_for = query.parsed("buffer").filter(|&index: &usize| index < pairs.len());
    let shown = asked_for.or(pairs.iter().position(|(a, b)| a.digest != b.digest)).unwrap_or(0);
    let buffer = match pairs.get(shown) {
        Some(&(first, second)) => BufferView::load(&app, subject, (b.cell, second), Some(first), &query).await?,
        None => None,
    };
    let diff = match a.ptx(&app, subject).await?.zip(b.ptx(&app, subject).await?) {
        Some((from, to)) => Some(blocking(move || Ok(DiffView::new(&code::diff(&from, &to), &from, &to))).await?),
        None => None,
    };
    render(StatusCode::OK, &ComparePage { subject, choices: choices(report), a, b, pairs, shown, buffer, diff })
}
