//! What a cell of a whole program reports.

use serde::{Deserialize, Serialize};

use super::{Basis, named_enum};
use crate::Digest;

/// Of the first repeat that failed, or else the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramOutput {
    /// None if it was killed.
    pub exit_status: Option<i32>,
    /// The start of it; `stdout_digest` names the whole.
    pub stdout: String,
    pub stdout_digest: Digest,
    pub stderr: String,
    /// Of the exception that ended a script.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceback: Option<String>,
    /// What stdout was compared with.
    pub reference: Basis,
    pub expected: Option<Digest>,
    pub mismatched_lines: u64,
    /// The first of them.
    pub differences: Vec<LineDifference>,
    /// The first lines that differ and are let through.
    pub masked: Vec<MaskedLine>,
    /// Every CUDA call that failed, whether or not the program looked.
    pub errors: Vec<CallError>,
    pub launches: Vec<LaunchRecord>,
}

impl ProgramOutput {
    /// For showing the two side by side.
    pub fn stderr_without_traceback(&self) -> String {
        match self.traceback.as_deref().map(str::trim).filter(|traceback| !traceback.is_empty()) {
            Some(traceback) => self.stderr.replacen(traceback, "", 1).trim_end().to_owned(),
            None => self.stderr.clone(),
        }
    }
}

/// One side is missing where a line was added or lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineDifference {
    /// From 1: in the cell's output or, for a lost line, in the reference's.
    pub line: u64,
    pub expected: Option<String>,
    pub actual: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaskedLine {
    #[serde(flatten)]
    pub difference: LineDifference,
    pub reason: Mask,
}

named_enum! {
    /// Why a difference does not count.
    #[non_exhaustive]
    #[derive(PartialOrd, Ord)]
    Mask {
        /// It matches one of the repro's `ignore_lines`.
        Ignored = "ignored",
        Timing = "timing",
        Address = "address",
        /// The card's name, properties or target.
        Device = "device",
        /// The version of a Python package that is swept.
        Version = "version",
        /// Floats within the tolerance.
        Rounding = "rounding",
        /// Device `printf` in another order.
        Order = "order",
        /// It changes from run to run.
        Varies = "varies",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallError {
    /// Such as `cudaLaunchKernel(tune)`.
    pub call: String,
    pub cuda_error: String,
    pub message: String,
    pub kind: CallKind,
    /// The program asked for the error, or got it back from a call.
    pub fetched: bool,
    /// The host's line that made the call. A fault has none, since a later call only learns of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl CallError {
    /// ` at main.cu:12`, or nothing.
    pub fn place(&self) -> String {
        self.file.as_ref().zip(self.line).map(|(file, line)| format!(" at {file}:{line}")).unwrap_or_default()
    }
}

named_enum! {
    CallKind {
        /// A launch was refused.
        Launch = "launch",
        /// A kernel faulted.
        Fault = "fault",
        Other = "other",
    }
}

/// A run of equal launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    /// Demangled.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
    pub count: u32,
}
