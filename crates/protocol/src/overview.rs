//! Lists: a repro's history, the public repros, and the fleet.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use warpdiff_repro::report::{Cause, Verdict};

use crate::{Kind, Problem, State};

/// A report in brief.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Summary {
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    pub headline: String,
    /// Those on which it fails or, if it is not reproduced, those that were tried.
    pub targets: BTreeSet<String>,
    pub toolkits: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// What its sweeps say together: "Still broken in 13.0, fixed in 13.5."
    pub sentence: Option<String>,
    /// Newest first.
    pub runs: Vec<RunEntry>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunEntry {
    pub id: String,
    pub kind: Kind,
    pub state: State,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[schema(value_type = Object)]
    pub request: Value,
    /// A finished sweep's.
    pub summary: Option<Summary>,
    pub doubt: Option<String>,
    /// A sweep that the operator asked for, to try a toolkit, whose result does not stand as the repro's.
    #[serde(default)]
    pub provisional: bool,
}

/// A page of listed repros, the last to be listed first.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Found {
    pub repros: Vec<Listing>,
    /// The `before` that gives the next page.
    pub next: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Listing {
    pub id: String,
    pub title: String,
    #[schema(format = DateTime)]
    pub created_at: String,
    pub summary: Option<Summary>,
    /// Where it has no summary: that of its latest sweep.
    #[serde(default)]
    pub state: Option<State>,
    /// Where it has no summary: why that sweep was rejected or failed.
    #[serde(default)]
    pub error: Option<Problem>,
}

/// What a worker announces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineFacts {
    pub card: Option<Card>,
    pub toolkits: Vec<String>,
    /// The `sm` numbers that each toolkit knows.
    pub targets: BTreeMap<String, Vec<u32>>,
    /// Those of a repro that names none.
    pub default_targets: Vec<u32>,
    pub environments: Environments,
}

/// By the name of each Python environment: its packages, and the versions of each that can be run.
pub type Environments = BTreeMap<String, BTreeMap<String, Vec<String>>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Card {
    pub name: String,
    pub sm: u32,
    pub driver: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Fleet {
    pub workers: Vec<WorkerEntry>,
    /// Jobs.
    pub queued: u64,
    pub running: u64,
    pub offer: Offer,
}

/// One card, or one worker that has none.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerEntry {
    pub name: String,
    pub version: String,
    pub card: Option<Card>,
    pub toolkits: Vec<String>,
    /// The names of its Python environments.
    #[serde(default)]
    pub environments: Vec<String>,
    /// The kind of each job in hand.
    pub running: Vec<Kind>,
    pub draining: bool,
    /// Why its card is no longer used.
    pub set_aside: Option<String>,
}

/// What a repro can be run on just now.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    /// One of each model.
    pub cards: Vec<Card>,
    /// Oldest first.
    pub toolkits: Vec<String>,
    /// The `sm` numbers that each toolkit knows.
    pub targets: BTreeMap<String, Vec<u32>>,
    pub default_targets: Vec<u32>,
    /// By the name of each Python environment: its packages, and the versions of each that can be run.
    #[serde(default)]
    pub environments: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}
