//! The workers' side of the API, under `/api/v1/fleet`. Every request carries a worker token as its bearer token.
//!
//! ```text
//! POST   workers                  Hello -> Welcome, once for each card
//! POST   workers/{id}/lease       Wish -> Lease, or 204 after a long poll, or 410 when it must say hello again
//! POST   workers/{id}/drain       gets no more jobs, and its polls end
//! POST   workers/{id}/set-aside   CardFailure: its jobs go back to the queue, and its recent sweeps are run again
//! DELETE workers/{id}             leaves the fleet, and hands back its jobs without using up an attempt
//! POST   leases/{id}/heartbeat    Heartbeat
//! POST   leases/{id}/blobs        zstd frames, one for each output or PTX
//! POST   leases/{id}/outcome      Outcome
//! ```
//!
//! A lease's id is its fencing token. Once the job has ended or gone to another worker, it gets only 409.
//!
//! A body for a lease that is too large for a proxy goes to the same address in parts, in order, each with
//! `?start=OFFSET&length=WHOLE`. The last part gets the request's own answer.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Environments, Kind, MachineFacts, Problem, Progress};

/// How long the server holds a request for a lease while the queue is empty.
pub const LONG_POLL: Duration = Duration::from_secs(20);

/// The largest body that a worker may send, and so the largest stored output, once compressed.
pub const MAX_BODY_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub name: String,
    pub version: String,
    /// The kinds of job that it can do.
    pub kinds: Vec<Kind>,
    pub machine: MachineFacts,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub id: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Wish {
    /// Narrows the kinds of its hello, for this lease.
    pub kinds: Option<Vec<Kind>>,
    /// The most jobs that it holds at once. The server shares these places out among submitters.
    pub places: Option<u32>,
    /// Replaces those of its hello, once one has been added or removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environments: Option<Environments>,
    /// Likewise its toolkits, each with the `sm` numbers that it knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolkits: Option<BTreeMap<String, Vec<u32>>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CardFailure {
    pub reason: String,
    /// How long ago the card last passed its check.
    pub seconds_in_doubt: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Lease {
    pub id: String,
    /// The job's number, for logs.
    pub job: i64,
    /// How long the lease lasts from each write.
    pub seconds: u64,
    pub kind: Kind,
    pub request: Value,
    pub repro: Value,
    /// Another job of this sweep has the emulator's cells.
    #[serde(default)]
    pub card_only: bool,
    /// Whoever asked for it holds a token, so toolkits may be fetched.
    #[serde(default)]
    pub may_fetch: bool,
}

/// The `request` of a sweep.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SweepRequest {
    /// Swept beside the repro's own, when it is run again on a fleet that has a newer one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest_toolkit: Option<String>,
    /// Swept after any that the repro names, when an operator has it tried with the last of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub toolkits: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Replaces the progress that the server has.
    pub progress: Option<Progress>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The result. The blobs that it names were sent first.
    Done(Box<RawValue>),
    Rejected(Problem),
    /// What went wrong on the worker, for the operator. The job is tried again.
    Failed(String),
}
