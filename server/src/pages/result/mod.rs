//! The page behind a repro's link.

pub(super) mod again;
mod matrix;
mod outcome;

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::de::IgnoredAny;
use warpdiff_protocol::{History, Kind};
use warpdiff_repro::report::{Cell, Engine, FindingKind, Status, Verdict, shape_label};
use warpdiff_repro::{CellState, Diagnostic, Grade};

use self::again::Again;
use self::matrix::Matrix;
use self::outcome::Outcomes;
use super::cache::Page;
use super::labels::{self, Mark};
use super::query::Query;
use super::source::{Note, Sources};
use super::subject::ShownRun;
use super::{html, task, text};
use crate::App;
use crate::error::{Result, blocking};
use crate::extract::{At, BaseUrl};
use crate::id::Id;
use crate::live::{self, Frame};
use crate::store::Revision;

const SHOWN_FINDINGS: usize = 20;
const NO_HISTORY: History = History { sentence: None, runs: Vec::new() };

#[derive(Template)]
#[template(path = "result/page.html")]
struct ResultPage<'a> {
    subject: &'a ShownRun,
    history: History,
    base: &'a str,
    query: &'a Query,
    /// Only what changes while the run goes on is wanted.
    is_frame: bool,
    /// A later sweep that has not ended, on the page behind the repro's own link.
    again: Option<Again>,
    matrix: Option<Matrix>,
    sources: Sources<'a>,
    notes: Vec<Note>,
    /// One for each cell.
    states: Vec<CellState>,
}

impl<'a> ResultPage<'a> {
    fn new(subject: &'a ShownRun, history: Option<History>, base: &'a str, query: &'a Query) -> Self {
        let report = subject.report();
        let notes = |report| [Note::all_in(report), Note::at_end_of_source(report, &subject.repro.document)].concat();
        let so_far = || subject.cells().iter().map(|cell| CellState::of(cell, [])).collect();
        Self {
            matrix: Matrix::of(
                subject.cells(),
                subject.is_script(),
                report.map_or(&[], |report| &report.depends_on),
                query,
            ),
            sources: Sources::of(&subject.repro.document),
            notes: report.map(notes).unwrap_or_default(),
            states: report.map_or_else(so_far, CellState::all),
            is_frame: history.is_none(),
            again: None,
            history: history.unwrap_or(NO_HISTORY),
            subject,
            base,
            query,
        }
    }

    /// For a link's preview.
    fn description(&self) -> String {
        let headline = self.subject.report().map_or("A GPU bug report, with no result yet.", |report| &report.headline);
        text::shorten(headline, 280).replace('`', "")
    }

    /// Any other scheme, `javascript:` above all, is not made a link.
    fn is_web_link(&self, link: &str) -> bool {
        link.starts_with("https://") || link.starts_with("http://")
    }

    fn has_newer_run(&self) -> bool {
        let mut newer = self.history.runs.iter().take_while(|run| run.id != self.subject.run.id);
        newer.any(|run| run.summary.is_some() && !run.provisional)
    }

    /// Whether this sweep has no report, and an earlier one has.
    fn has_earlier_verdict(&self) -> bool {
        let mut earlier = self.history.runs.iter().skip_while(|run| run.id != self.subject.run.id);
        self.subject.report().is_none() && earlier.any(|run| run.summary.is_some())
    }

    fn is_only_emulated(&self) -> bool {
        let ran =
            || self.subject.cells().iter().filter(|cell| cell.status.counts() && cell.status != Status::CompileError);
        ran().next().is_some() && ran().all(|cell| cell.engine == Engine::Emulator)
    }

    fn depends_on(&self) -> String {
        let axes = self.subject.report().into_iter().flat_map(|report| &report.depends_on);
        axes.map(|axis| text::axis_title(axis)).collect::<Vec<_>>().join(", ")
    }

    /// Such as `x.len = n`, where these are all that stands between a failure and a verdict.
    fn guesses_to_confirm(&self) -> Option<Vec<String>> {
        let report = self.subject.report().filter(|report| report.verdict == Verdict::Inconclusive)?;
        report.cells.iter().find(|cell| cell.excused)?;
        let document = &self.subject.repro.document;
        let describe = |path: &str| {
            let pointer = format!("/{}", path.replace(['.', '['], "/").replace(']', ""));
            let (owner, key) = pointer.rsplit_once('/')?;
            let owner = document.pointer(owner)?["name"].as_str().map(|name| format!("{name}.")).unwrap_or_default();
            Some(format!("{owner}{key} = {}", text::shorten(&text::plain(document.pointer(&pointer)?), 60)))
        };
        let paths = document["guessed"].as_array().into_iter().flatten().filter_map(|path| path.as_str());
        let baseline = report.cells.first().filter(|cell| document["block"].is_null() && cell.program.is_none());
        let baseline = baseline.map(|cell| format!("block = {}", shape_label(cell.block)));
        Some(paths.take(60).filter_map(describe).chain(baseline).collect::<Vec<_>>()).filter(|all| !all.is_empty())
    }

    /// What the matrix says of a cell.
    fn tile(&self, index: &usize) -> (Mark, Option<String>) {
        let state = self.states[*index];
        let remark = match state.finding {
            _ if state.grade == Grade::Excused => Some("not counted".to_owned()),
            Some(FindingKind::Exception) => labels::gist(&self.subject.cells()[*index]),
            Some(kind) if state.status.is_failure() => Some(text::words(kind.name())),
            Some(_) if state.status == Status::Match => Some("outputs match".to_owned()),
            _ => labels::gist(&self.subject.cells()[*index]),
        };
        (Mark::new(Mark::of_cell(state).tone, state.name()), remark)
    }

    fn first_of(&self, group: &[usize]) -> (&Cell, Mark) {
        (&self.subject.cells()[group[0]], Mark::of_cell(self.states[group[0]]))
    }

    fn mends(&self) -> Vec<String> {
        let mends = self.subject.report().into_iter().flat_map(|report| &report.mends).take(50);
        let place = |line: Option<u32>| line.map(|line| format!("Line {line}: ")).unwrap_or_default();
        mends.map(|mend| place(mend.line) + &mend.message).collect()
    }
}

async fn is_sweep(app: &App, id: &Id, run: &Id) -> Result<bool> {
    Ok(app.store.run_by_id::<IgnoredAny>(id, run).await?.kind == Kind::Sweep)
}

async fn show(app: &App, id: Id, run: Option<Id>, base: String, query: Query, headers: &HeaderMap) -> Result<Response> {
    let query = query.only(&Matrix::CHOICES);
    let key = format!("{base}/r/{id}/{}{query}", run.as_ref().map(Id::as_str).unwrap_or_default());
    let Revision { tag, has_history, sole_sweep } = app.store.revision(&id).await?;
    let make = async {
        let sole_sweep = sole_sweep.filter(|sole| run.as_ref().is_none_or(|run| run.as_str() == sole));
        let subject = match (sole_sweep, &run) {
            (Some(sole), _) => {
                let (run, repro) = app.store.ended_sweep(&sole).await?;
                ShownRun { id: id.clone(), repro, run }
            }
            (None, Some(run)) if !is_sweep(app, &id, run).await? => {
                let frame = task::frame(app, &id, run).await?;
                return blocking(move || Page::new(&frame.data)).await;
            }
            (None, run) => ShownRun::load_outline(app, id.clone(), run.as_ref()).await?,
        };
        let history = if has_history { app.store.history(&id).await? } else { NO_HISTORY };
        let may_be_rerun = has_history && run.is_none() && subject.report().is_some();
        let again = if may_be_rerun { Again::load(app, &id).await? } else { None };
        let is_small = subject.is_small();
        let render =
            move || Page::new(&html(&ResultPage { again, ..ResultPage::new(&subject, Some(history), &base, &query) })?);
        if is_small { render() } else { blocking(render).await }
    };
    app.pages.get(key, tag, make).await?.answer(headers)
}

pub(super) async fn latest(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(id): At<Id>,
    query: Query,
    headers: HeaderMap,
) -> Result<Response> {
    show(&app, id, None, base, query, &headers).await
}

pub(super) async fn of_run(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At((id, run)): At<(Id, Id)>,
    query: Query,
    headers: HeaderMap,
) -> Result<Response> {
    show(&app, id, Some(run), base, query, &headers).await
}

async fn frame(app: &App, id: Id, run: Id, query: Query) -> Result<Frame> {
    let subject = ShownRun::load_outline(app, id, Some(&run)).await?;
    let last = subject.run.standing.state.is_final();
    blocking(move || Ok(Frame { data: html(&ResultPage::new(&subject, None, "", &query))?, last })).await
}

/// The parts of a run's page that change, as server-sent events.
pub(super) async fn live(State(app): State<Arc<App>>, At((id, run)): At<(Id, Id)>, query: Query) -> Result<Response> {
    let (query, is_sweep) = (query.only(&Matrix::CHOICES), is_sweep(&app, &id, &run).await?);
    Ok(live::stream(&app, &id.clone(), &format!("page/{run}{query}"), move |app| {
        let (id, run, query) = (id.clone(), run.clone(), query.clone());
        async move {
            let frame = if is_sweep { frame(&app, id, run, query).await } else { task::frame(&app, &id, &run).await }?;
            // The viewer fetches the finished page, which is cached and compressed.
            Ok(if frame.last { Frame { data: String::new(), last: true } } else { frame })
        }
    }))
}
