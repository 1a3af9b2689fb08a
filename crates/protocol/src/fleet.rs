//! The workers' side of the API, under `/api/v1/fleet`. Every request carries a worker token as its bearer token.
//!
//! ```text
//! POST   workers                 Hello -> Welcome
//! POST   workers/{id}/lease      Lease, or 204 after a long poll, or 410 when the worker must say hello again
//! DELETE workers/{id}            leaves the fleet, and hands back its job without using up an attempt
//! POST   leases/{id}/heartbeat   Heartbeat
//! POST   leases/{id}/blobs       zstd frames, one for each output or PTX
//! POST   leases/{id}/outcome     Outcome
//! ```
//!
//! A lease's id is its fencing token. Once the job has ended or gone to another worker, it gets only 409.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Problem, Progress};

/// How long the server holds a request for a lease while the queue is empty.
pub const LONG_POLL: Duration = Duration::from_secs(20);

/// The largest body that a worker may send, and so the largest stored output, once compressed.
pub const MAX_BODY_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub name: String,
    pub version: String,
    /// The kinds of job that it can do.
    pub kinds: Vec<String>,
    /// Its cards and toolkits.
    pub machine: Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Lease {
    pub id: String,
    /// The job's number, for logs.
    pub job: i64,
    /// How long the lease lasts from each write.
    pub seconds: u64,
    pub kind: String,
    pub request: Value,
    pub repro: Value,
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
    Done(Value),
    Rejected(Problem),
    /// What went wrong on the worker, for the operator. The job is tried again.
    Failed(String),
}
