//! What the server, its workers and its clients say to each other, as JSON over HTTP. Fields are only ever added,
//! each with a default, so that the two sides may be upgraded apart.

pub mod fleet;
mod kind;
pub mod outlines;
mod overview;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use warpdiff_repro::report::{Cell, Verdict};

pub use self::kind::Kind;
use self::outlines::{ReportOutline, ReproOutline};
pub use self::overview::{
    Card, Environments, Fleet, Found, History, Listing, MachineFacts, Offer, RunEntry, Summary, WorkerEntry,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    Done,
    /// A worker found the repro to be bad input.
    Rejected,
    Cancelled,
    /// A failure of ours, which says nothing about the repro.
    Failed,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// Why a request was refused, or why a run has no result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The field at fault, where there is one.
    pub field: Option<String>,
    pub message: String,
    /// The seconds after which a request that met a limit may succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub retry_after: Option<u32>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { field: None, message: message.into(), retry_after: None }
    }

    pub fn in_field(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: Some(field.into()).filter(|field| !field.is_empty()), ..Self::new(message) }
    }
}

impl From<warpdiff_repro::ReproError> for Problem {
    fn from(error: warpdiff_repro::ReproError) -> Self {
        Self::in_field(error.field, error.message)
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The body of every answer with a 4xx or 5xx status.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    pub error: Problem,
}

/// A new repro, or a new run.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Created {
    pub id: String,
    pub url: String,
    /// A new repro's lists and deletes it, and cancels its runs; a new run's cancels that run. It is never told again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub secret: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
    /// A sweep's cells so far.
    #[schema(value_type = Vec<Object>)]
    pub cells: Vec<Cell>,
    /// What it is doing now.
    pub message: Option<String>,
    /// `reproduced`, as soon as it is certain that a sweep's report will say so.
    #[schema(value_type = Option<String>)]
    pub verdict: Option<Verdict>,
    /// The failure that made it so.
    pub headline: Option<String>,
    /// The best result so far, which a cancelled run keeps as its result.
    #[schema(value_type = Option<Object>)]
    pub best: Option<Value>,
}

/// What a queued run is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    /// Queued jobs that come before it.
    pub ahead: u64,
    /// Connected workers that can take it.
    pub workers: u64,
}

/// Where a run stands, whatever its kind.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    pub state: State,
    /// How often a worker has taken it.
    pub attempts: u32,
    /// While it is queued.
    pub queue: Option<Queue>,
    /// Why no connected worker can take it, or a part of it.
    pub waiting: Option<String>,
    /// While it runs.
    pub progress: Option<Progress>,
    /// When it is rejected or failed.
    pub error: Option<Problem>,
    /// Why its result is not to be trusted after all.
    pub doubt: Option<String>,
}

/// A repro with its latest sweep.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReproStatus<R = Value> {
    pub id: String,
    pub url: String,
    #[schema(format = DateTime)]
    pub created_at: String,
    /// Told only if the original is listed.
    pub forked_from: Option<String>,
    #[serde(default)]
    pub listed: bool,
    /// The sweep's id.
    pub run: Option<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub standing: Standing,
    /// As it is stored.
    #[schema(value_type = Option<ReproOutline>)]
    pub repro: Option<Value>,
    /// The latest, even while another sweep runs. It is as the worker wrote it, with any fields that are newer.
    #[schema(value_type = Option<ReportOutline>)]
    pub report: Option<R>,
}

/// One run of any kind.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Run<R = Value> {
    pub id: String,
    pub kind: Kind,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[serde(flatten)]
    #[schema(inline)]
    pub standing: Standing,
    #[schema(value_type = Object)]
    pub request: Value,
    /// What the command of that kind prints with `--json`.
    #[schema(value_type = Option<Object>)]
    pub result: Option<R>,
}
