//! The kinds of job that a [`Machine`] does.

use anyhow::anyhow;
use serde_json::Value;
use warpdiff_protocol::fleet::Outcome;
use warpdiff_protocol::{Progress, kind};
use warpdiff_repro::inject::Campaign;
use warpdiff_repro::{Blob, Repro};

use super::{Runner, Watcher};
use crate::{Machine, SweepError, SweepOptions};

impl Runner for Machine {
    const KINDS: &'static [&'static str] = &[kind::SWEEP, kind::INJECTION];

    fn description(&self) -> Value {
        serde_json::to_value(self.describe()).unwrap_or_default()
    }

    fn run_job(&self, kind: &str, repro: &Repro, request: Value, watcher: Watcher) -> (Outcome, Vec<Blob>) {
        let done = match kind {
            kind::SWEEP => sweep(self, repro, watcher),
            kind::INJECTION => inject(self, repro, request, watcher).map(|result| (result, Vec::new())),
            _ => Err(SweepError::Internal(anyhow!("this worker does no `{kind}` jobs"))),
        };
        match done {
            Ok((result, blobs)) => (Outcome::Done(result), blobs),
            Err(SweepError::Rejected(error)) => (Outcome::Rejected(error.into()), Vec::new()),
            Err(SweepError::Cancelled) => (Outcome::Failed("it was stopped".into()), Vec::new()),
            Err(SweepError::Internal(error)) => (Outcome::Failed(format!("{error:#}")), Vec::new()),
        }
    }
}

fn sweep(machine: &Machine, repro: &Repro, watcher: Watcher) -> Result<(Value, Vec<Blob>), SweepError> {
    let finished = machine.sweep(repro, &SweepOptions::default(), &mut |progress| {
        let cells = progress.cells.clone();
        watcher(Progress { done: cells.len() as u64, total: progress.total as u64, cells }, &progress.blobs)
    })?;
    Ok((to_json(&finished.report)?, finished.blobs))
}

fn inject(machine: &Machine, repro: &Repro, request: Value, watcher: Watcher) -> Result<Value, SweepError> {
    let campaign: Campaign = serde_json::from_value(request).map_err(|error| SweepError::Internal(error.into()))?;
    let mut watch = |done, total| watcher(Progress { done, total, cells: Vec::new() }, &[]);
    to_json(&machine.inject(repro, &campaign, &mut watch)?)
}

fn to_json(result: &impl serde::Serialize) -> Result<Value, SweepError> {
    serde_json::to_value(result).map_err(|error| SweepError::Internal(error.into()))
}
