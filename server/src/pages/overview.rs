//! Things at a glance: the listed repros, the fleet, and a repro's badge.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use warpdiff_protocol::{Fleet, Found, Kind, Problem};
use warpdiff_repro::report::{Cause, Verdict};

use super::labels::Mark;
use super::query::Query;
use super::{render, text};
use crate::App;
use crate::error::{Error, Result};
use crate::extract::At;
use crate::id::Id;
use crate::search::Search;

const VERDICTS: [Verdict; 3] = [Verdict::Reproduced, Verdict::NotReproduced, Verdict::Inconclusive];
const CAUSES: [Cause; 7] = {
    use Cause::{Assembler, Compile, FloatMode, Launch, Optimizer, Source, Unknown};
    [Source, Launch, Compile, FloatMode, Optimizer, Assembler, Unknown]
};

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    query: Query,
    found: Found,
    /// A filter that cannot be read.
    problem: Option<Problem>,
}

impl SearchPage {
    fn is_wrong(&self, input: &str) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.field.as_deref() == Some(input))
    }
}

pub(super) async fn search(State(app): State<Arc<App>>, query: Query) -> Result<Response> {
    let (status, found, problem) = match Search::from_query(&query.encoded()) {
        Ok(search) => (StatusCode::OK, app.store.search(&search).await?, None),
        Err(error) => (error.status, Found { repros: Vec::new(), next: None }, Some(error.problem)),
    };
    render(status, &SearchPage { query, found, problem })
}

#[derive(Template)]
#[template(path = "fleet.html")]
struct FleetPage {
    fleet: Fleet,
}

impl FleetPage {
    fn figures(&self) -> [(&str, u64); 4] {
        let Fleet { workers, queued, running, .. } = &self.fleet;
        let cards = workers.iter().filter(|worker| worker.card.is_some() && worker.set_aside.is_none()).count();
        [
            ("Workers", workers.len() as u64),
            ("Cards", cards as u64),
            ("Jobs running", *running),
            ("Jobs queued", *queued),
        ]
    }
}

pub(super) async fn fleet(State(app): State<Arc<App>>) -> Result<Response> {
    render(StatusCode::OK, &FleetPage { fleet: app.store.fleet().await? })
}

/// It holds only words of ours.
#[derive(Template)]
#[template(path = "badge.svg", escape = "html")]
struct Badge {
    words: String,
    colour: &'static str,
    width: usize,
}

pub(super) async fn badge(State(app): State<Arc<App>>, At(id): At<Id>) -> Result<Response> {
    let history = app.store.history(&id).await?;
    let sweeps = || history.runs.iter().filter(|run| run.kind == Kind::Sweep && !run.provisional);
    let run = sweeps().find(|run| run.summary.is_some()).or(sweeps().next()).ok_or_else(Error::not_found)?;
    let mark = match run.doubt {
        Some(_) => Mark::new("unsure", "in doubt"),
        None => Mark::of_summary(run.state, &run.summary),
    };
    let colour = match mark.tone {
        "good" => "#1a7f4b",
        "bad" => "#c62f2f",
        "unsure" => "#946200",
        _ => "#667080",
    };
    let badge = Badge { width: 14 + mark.word.len() * 13 / 2, words: mark.word.to_lowercase(), colour };
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], badge.render()?).into_response())
}
