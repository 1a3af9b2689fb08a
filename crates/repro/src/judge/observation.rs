//! What engines saw, before anything is judged.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Ending, Execution, Trial};
use crate::report::{Cell, Finding, Status};
use crate::{Blob, Digest, Prepared};

#[derive(Debug, Default)]
pub struct Observations {
    pub trials: HashMap<Trial, Observation>,
    /// The buffers after the repro's `reference` function, or why there are none, by [`Prepared::inputs_digest`].
    pub functions: HashMap<Digest, Result<Vec<Blob>, String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// All that the engine knows of the cell. Its status is `Match` whenever the kernel ran to its end.
    pub cell: Cell,
    /// None if it never got as far as a launch.
    pub prepared: Option<Arc<Prepared>>,
    pub results: Vec<Contents>,
    /// For each of the first repeats, an index into `results`.
    pub order: Vec<u32>,
    /// For a whole program, each repeat.
    pub executions: Vec<Execution>,
    /// The same program on the emulator, with queued work put off for as long as CUDA allows.
    pub deferred: Option<Execution>,
    /// For each buffer, a hash of which bytes the kernel wrote. Empty where that was not tracked.
    pub written: Vec<Digest>,
    pub findings: Vec<Finding>,
    pub ptx: Option<Blob>,
    /// It was skipped because the emulator's budget ran out.
    pub too_heavy: bool,
    /// The program asked the emulator for a device that was not there.
    pub lacked_device: bool,
}

/// Every buffer after a launch, and how many repeats ended so.
#[derive(Clone, Debug)]
pub struct Contents {
    pub buffers: Vec<Blob>,
    pub repeats: u32,
}

impl Observation {
    pub fn ended(status: Status, error: impl Into<String>) -> Self {
        Self { cell: Cell { status, error: Some(error.into()), ..Cell::default() }, ..Self::default() }
    }

    pub fn ran_out_of_time(&self) -> bool {
        self.cell.status == Status::Timeout
            || self.executions.iter().any(|run| matches!(run.ending, Ending::TimedOut(_) | Ending::Unfinished(_)))
    }

    /// The launch and its first result, if the kernel ran to its end.
    pub(crate) fn completed(&self) -> Option<(&Prepared, &[Blob])> {
        let (prepared, first) = (self.prepared.as_deref()?, self.results.first()?);
        (self.cell.status == Status::Match).then_some((prepared, &first.buffers))
    }
}
