//! The form that makes a repro.

use std::sync::Arc;

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use warpdiff_protocol::Problem;

use super::draft::{Draft, ExtraFile};
use super::render;
use crate::App;
use crate::error::{Error, Result, blocking};
use crate::extract::{At, read_body};
use crate::id::Id;
use crate::store::Submission;
use crate::submitter::Submitter;

#[derive(Template)]
#[template(path = "form.html")]
struct FormPage<'a> {
    draft: &'a Draft,
    problem: Option<Problem>,
}

impl FormPage<'_> {
    fn input_at_fault(&self) -> Option<&str> {
        Some(self.draft.input_of(self.problem.as_ref()?.field.as_deref()?))
    }

    fn problem_in(&self, input: &str) -> Option<&Problem> {
        self.problem.as_ref().filter(|_| self.input_at_fault() == Some(input))
    }

    /// Whether a folded part of the form has anything to show.
    fn in_use(&self, input: &str) -> bool {
        self.draft.filled(input).is_some() || self.problem_in(input).is_some()
    }
}

fn show(draft: &Draft) -> Result<Response> {
    render(StatusCode::OK, &FormPage { draft, problem: None })
}

pub(crate) async fn example() -> Result<Response> {
    show(&Draft::example())
}

pub(crate) async fn blank() -> Result<Response> {
    show(&Draft::default())
}

pub(crate) async fn fork(State(app): State<Arc<App>>, At(id): At<Id>) -> Result<Response> {
    let stored = app.store.repro(&id, true).await?;
    blocking(move || show(&Draft::fork(id.to_string(), stored))).await
}

pub(crate) async fn submit(State(app): State<Arc<App>>, submitter: Submitter, body: Body) -> Result<Response> {
    let body = read_body(body, app.settings.max_upload_bytes).await?;
    let mut draft = blocking(move || Ok(Draft::from_body(&body))).await?;
    if draft.filled("add_file").is_some() {
        draft.files.push(ExtraFile::default());
        return blocking(move || show(&draft)).await;
    }
    let draft = Arc::new(draft);
    match accept(&app, draft.clone(), &submitter).await {
        Ok(id) => Ok(Redirect::to(&format!("/r/{id}")).into_response()),
        // Also when the failure is ours: what was typed is kept.
        Err(Error { status, problem }) => {
            blocking(move || render(status, &FormPage { draft: &draft, problem: Some(problem) })).await
        }
    }
}

async fn accept(app: &App, draft: Arc<Draft>, submitter: &Submitter) -> Result<Id> {
    let forked_from = Id::try_from(draft.typed("forked_from").to_owned()).ok();
    let repro = app.validate(move || draft.to_json().map_err(Error::invalid)).await?;
    Ok(app.store.submit(repro, &Submission { forked_from, listed: false }, submitter).await?.id)
}
