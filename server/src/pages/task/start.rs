//! Asking for a further run of a repro.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::Value;
use warpdiff_protocol::Kind;
use warpdiff_repro::inject::FaultModel;
use warpdiff_repro::report::{Cell, Verdict};

use crate::App;
use crate::error::Result;
use crate::extract::At;
use crate::id::Id;
use crate::pages::query::Posted;
use crate::pages::subject::ShownRun;
use crate::pages::{owner, render, text};
use crate::submitter::Submitter;

const MODELS: [FaultModel; 4] = [FaultModel::OneBit, FaultModel::TwoBits, FaultModel::Random, FaultModel::Zero];

#[derive(Template)]
#[template(path = "task/start.html")]
struct ToolsPage {
    subject: ShownRun,
    /// Those along which it can be bisected.
    axes: Vec<String>,
}

impl ToolsPage {
    fn is_suspect(&self, axis: &String) -> bool {
        self.subject.report().is_some_and(|report| report.depends_on.first() == Some(axis))
    }

    fn is_reproduced(&self) -> bool {
        self.subject.report().is_some_and(|report| report.verdict == Verdict::Reproduced)
    }

    /// Of a whole program's cells.
    fn first_with_launches(&self) -> Option<usize> {
        let has_launches = |cell: &Cell| cell.program.as_ref().is_some_and(|program| !program.launches.is_empty());
        self.subject.cells().iter().position(has_launches)
    }
}

pub(in crate::pages) async fn show(State(app): State<Arc<App>>, At((id, run)): At<(Id, Id)>) -> Result<Response> {
    let subject = ShownRun::load_outline(&app, id, Some(&run)).await?;
    let repro = app.stored_repro(&subject.id).await?;
    let mut axes = warpdiff_tools::bisect::axes(&repro);
    if let Some(script) = repro.script() {
        let offered = app.store.fleet().await?.offer.environments.remove(&script.environment).unwrap_or_default();
        let others = offered.into_iter().filter(|(name, versions)| versions.len() > 1 && !axes.contains(name));
        axes.extend(others.map(|(name, _)| name).collect::<Vec<_>>());
    }
    render(StatusCode::OK, &ToolsPage { subject, axes })
}

/// An input as the request's JSON has it. What is no number stays text, for the request's own check to refuse.
fn typed(name: &str, text: &str) -> Value {
    match name {
        "count" | "seed" | "replay" | "seconds" | "launch" => {
            text.trim().parse::<u64>().map_or(text.into(), Value::from)
        }
        "every" | "alone" => true.into(),
        _ => text.trim().into(),
    }
}

pub(in crate::pages) async fn post(
    State(app): State<Arc<App>>,
    At(id): At<Id>,
    by: Submitter,
    Posted(form): Posted,
) -> Result<Response> {
    let inputs = form.pairs().iter().filter(|(name, _)| name != "kind");
    let request = inputs.map(|(name, text)| (name.clone(), typed(name, text))).collect();
    let kind = Kind::from(form.text("kind").to_owned());
    let run = app.start_run(&id, &kind, Value::Object(request), &by).await?;
    Ok(owner::redirect_with_run(&app, &id, run))
}
