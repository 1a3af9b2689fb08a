//! The form that makes a repro. Every button but Run is a `step`, which gives the form back changed.

mod arguments;
pub(super) mod comments;
mod draft;
mod fields;
mod guesses;
mod kernel_name;
mod lists;
mod merge;
mod offers;
mod pairing;
mod steps;

use std::sync::Arc;

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use warpdiff_paste::{Inspection, Kind};
use warpdiff_protocol::Problem;
use warpdiff_repro::{DEFAULT_ENVIRONMENT, Report, Repro};

use self::draft::{Draft, ExtraFile};
use self::offers::Offers;
use self::steps::PRESETS;
use super::query::Query;
use super::source::Note;
use super::subject::ShownRun;
use super::{gallery, owner, render, text};
use crate::App;
use crate::body::read_body;
use crate::error::{Error, Result, blocking};
use crate::extract::At;
use crate::id::Id;
use crate::store::Submission;
use crate::submitter::Submitter;

#[derive(Template)]
#[template(path = "form/page.html")]
struct FormPage {
    draft: Draft,
    inspection: Inspection,
    offers: Offers,
    /// Why it was not submitted.
    problem: Option<Problem>,
    /// The number of cells, or what is wrong. Nothing is wrong with a form that is still empty.
    estimate: std::result::Result<usize, Option<Problem>>,
    /// What the run of the original said about its lines.
    notes: Vec<Note>,
    /// What is wrong in its lines as they are now. It may still be run, since the compiler has the last word.
    slips: Vec<Note>,
}

impl FormPage {
    fn new(draft: Draft, offers: Offers, problem: Option<Problem>) -> Self {
        let inspection = warpdiff_paste::inspect(draft.typed("source"), None);
        let estimate = match (&problem, draft.to_repro()) {
            (Some(problem), _) => Err(Some(problem.clone())),
            (None, Ok(repro)) => match kernel_name::check(&repro, &inspection.kernels) {
                Some(missing) => Err(Some(missing.problem)),
                None => Ok(offers.cell_count(&repro)),
            },
            (None, Err(problem)) => Err(draft.filled("source").and(Some(problem))),
        };
        // Until a paste has been read, its name may not tell that it is Markdown or Python.
        let source = (inspection.source_name == "kernel.cu").then(|| (draft.name_of("source"), draft.typed("source")));
        let others = draft.files.iter().filter(|file| !file.base64).map(|file| (file.name.trim(), file.text.as_str()));
        let files = source.into_iter().chain([(draft.name_of("reference"), draft.typed("reference"))]).chain(others);
        let slips = files.filter_map(|(name, text)| Note::of_braces(name, text)).collect();
        Self { inspection, draft, offers, problem, estimate, notes: Vec::new(), slips }
    }

    fn problem_in(&self, input: &str) -> Option<&Problem> {
        let problem = self.estimate.as_ref().err()?.as_ref()?;
        (self.draft.input_of(problem.field.as_deref()?) == input).then_some(problem)
    }

    /// Whether a part of the form has anything to show. An input that is left out loses what was typed in it.
    fn any_in_use<const N: usize>(&self, inputs: &[&str; N]) -> bool {
        inputs.iter().any(|input| self.draft.filled(input).is_some() || self.problem_in(input).is_some())
    }

    fn has_main(&self) -> bool {
        matches!(self.inspection.kind, Kind::Program | Kind::Script)
    }

    fn is_script(&self) -> bool {
        self.is_program() && self.inspection.kind == Kind::Script
    }

    fn is_program(&self) -> bool {
        self.has_main() && self.draft.rows.is_empty() && self.draft.filled("kernel").is_none()
    }

    fn has_launch(&self) -> bool {
        !self.draft.rows.is_empty()
            || self.draft.has_guesses()
            || self.any_in_use(&["kernel", "threads", "grid", "shared"])
            || !self.is_program() && self.any_in_use(&["source", "params"])
    }

    fn runs(&self, kernel: &str) -> bool {
        merge::without_template(self.draft.typed("kernel")) == merge::without_template(kernel)
    }

    fn kind(&self) -> &'static str {
        match self.inspection.kind {
            _ if self.draft.filled("source").is_none() => "Paste and run",
            _ if self.is_script() => "A Python script",
            _ if self.is_program() => "A whole program",
            Kind::Ptx => "A kernel in PTX",
            Kind::Kernel | Kind::Program | Kind::Script => "A CUDA kernel",
            _ => "No kernel found yet",
        }
    }

    /// What a repro gets that chooses no target, and no toolkit.
    fn defaults(&self) -> (&'static str, &'static str) {
        match self.is_script() {
            true => ("With none, the card's own or sm_90.", "With none, the newest that suits its packages."),
            false => ("With none, a spread.", "With none, the newest."),
        }
    }

    fn environments_offered(&self) -> String {
        let others = self.offers.environments.keys().map(String::as_str).filter(|name| *name != DEFAULT_ENVIRONMENT);
        [DEFAULT_ENVIRONMENT].into_iter().chain(others).collect::<Vec<_>>().join(", or ")
    }

    /// Whether an argument has more to show than its columns hold.
    fn has_long_argument(&self) -> bool {
        let is_long = |row: &arguments::Row| {
            let widths = [(&row.name, 9), (&row.element, 5), (&row.len, 9), (&row.contents, 15), (&row.expect, 9)];
            widths.iter().any(|(text, width)| text.chars().count() > *width)
        };
        self.draft.rows.iter().any(is_long)
    }
}

fn as_json(notes: &[Note]) -> String {
    serde_json::to_string(notes).unwrap_or_default()
}

/// The repro to submit.
fn checked(draft: &Draft) -> std::result::Result<Repro, Problem> {
    let repro = draft.to_repro()?;
    match kernel_name::check(&repro, &warpdiff_paste::inspect(draft.typed("source"), None).kernels) {
        Some(missing) if missing.is_certain => Err(missing.problem),
        _ => Ok(repro),
    }
}

/// Reading a draft costs as much as reading a repro, so it takes a turn among those.
async fn answer(
    app: &App,
    status: StatusCode,
    page: impl FnOnce(Offers) -> Result<FormPage> + Send + 'static,
) -> Result<Response> {
    // What was typed is given back even while the database is away.
    let offers = Offers::load(app).await.unwrap_or_default();
    let _turn = app.validations.acquire().await?;
    blocking(move || render(status, &page(offers)?)).await
}

/// Opens a finished repro, whose settings are then the user's own.
pub(super) async fn open(
    app: &App,
    document: serde_json::Value,
    manifest: String,
    original: Option<&Id>,
    report: Option<Report>,
) -> Result<Response> {
    let original = original.map(Id::to_string).unwrap_or_default();
    answer(app, StatusCode::OK, move |offers| {
        let mut draft = Draft::from_json(document, manifest);
        draft.set("forked_from", original);
        draft.take_source_as_read();
        Ok(FormPage { notes: report.iter().flat_map(Note::all_in).collect(), ..FormPage::new(draft, offers, None) })
    })
    .await
}

pub(super) async fn blank(State(app): State<Arc<App>>) -> Result<Response> {
    answer(&app, StatusCode::OK, |offers| Ok(FormPage::new(Draft::default(), offers, None))).await
}

pub(super) async fn fork(State(app): State<Arc<App>>, At(id): At<Id>) -> Result<Response> {
    let ShownRun { repro, run, .. } = ShownRun::load_outline(&app, id.clone(), None).await?;
    open(&app, repro.document, repro.manifest, Some(&id), run.result).await
}

/// The body is an archive, or another file that holds a whole repro.
pub(super) async fn import(State(app): State<Arc<App>>, query: Query, body: Body) -> Result<Response> {
    let bytes = read_body(body, app.settings.max_upload_bytes).await?;
    let read = move || Ok(warpdiff_paste::import(query.text("name"), &bytes).map_err(Error::invalid)?.to_json());
    open(&app, app.validate(read).await?.to_json(), String::new(), None, None).await
}

pub(super) async fn post(State(app): State<Arc<App>>, by: Result<Submitter>, body: Body) -> Result<Response> {
    let body = read_body(body, app.settings.max_upload_bytes).await?;
    let turn = app.validations.acquire().await?;
    let (draft, outcome) = blocking(move || {
        let mut draft = Draft::from_body(&body);
        let outcome = draft.take_steps().and_then(|is_run| is_run.then(|| checked(&draft)).transpose());
        let outcome = outcome.map(|repro| repro.map(|repro| (draft.text_of(repro.fields()), repro)));
        Ok((draft, outcome))
    })
    .await?;
    drop(turn);
    let refusal = match outcome {
        Ok(Some((manifest, repro))) => match accept(&app, &draft, repro, manifest, by).await {
            Ok(redirect) => return Ok(redirect),
            Err(error) => Some(error),
        },
        Ok(None) => None,
        Err(problem) => Some(Error::invalid(problem)),
    };
    let (status, problem) = refusal.map_or((StatusCode::OK, None), |error| (error.status, Some(error.problem)));
    answer(&app, status, move |offers| Ok(FormPage::new(draft, offers, problem))).await
}

async fn accept(app: &App, draft: &Draft, repro: Repro, manifest: String, by: Result<Submitter>) -> Result<Response> {
    let forked_from = Id::try_from(draft.typed("forked_from").to_owned()).ok();
    let submission = Submission { forked_from, listed: draft.filled("listed").is_some(), manifest: Some(manifest) };
    owner::submit(app, repro, &submission, &by?).await
}
