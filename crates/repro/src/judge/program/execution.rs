//! One run of a program, and whether it failed.

use crate::Blob;
use crate::report::{CallError, CallKind, Finding, LaunchRecord, Status};

#[derive(Clone, Debug)]
pub struct Execution {
    pub ending: Ending,
    pub stdout: Blob,
    pub stderr: String,
    /// What kernels wrote. Only the emulator can tell.
    pub device_printed: String,
    /// The start of what kernels printed that never reached stdout, because the program exited first.
    pub lost: String,
    pub errors: Vec<CallError>,
    pub suspects: Vec<Suspect>,
    pub obstacles: Vec<Obstacle>,
    /// Unset bytes that the host was given. Each is a fault only if the host uses them.
    pub unset_given: Vec<Finding>,
    pub launches: Vec<LaunchRecord>,
    pub activity: Activity,
    pub device_names: Vec<String>,
    /// It uses several streams or host threads.
    pub concurrent: bool,
    /// One of the emulator's libraries gave a result that a card's may round otherwise.
    pub rounded: bool,
    /// False where its stdout is not what a card would print, as when PyTorch's operators run on the CPU.
    pub comparable: bool,
}

/// A copy, fill or allocation that failed, which the program may have ignored.
#[derive(Clone, Debug)]
pub struct Suspect {
    /// Among the run's errors.
    pub index: usize,
    /// The file and line of the call.
    pub place: Option<(String, u32)>,
}

/// Something that the program wanted and did not get here.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub reason: String,
    pub launches_before: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObstacleKind {
    /// By the sandbox, or for what this machine lacks.
    Refusal,
    MissingFile,
    MissingVariable,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// A hash of the names of all its CUDA calls.
    pub calls: u64,
    pub launches: u64,
    /// The launches, copies, fills and allocations that succeeded.
    pub work: u64,
    /// The count of launches when it last asked about the device.
    pub asked_after: Option<u64>,
    pub counted_devices: bool,
    /// These three are known only on the emulator.
    pub selected_device: bool,
    /// It asked for one that is not there.
    pub lacked_device: bool,
    /// It gave a kernel or memory to a device other than the first.
    pub used_other_device: bool,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Exited(i32),
    Crashed(String),
    /// It hangs on the device.
    TimedOut(String),
    /// Its time ran out while it was busy on the host, or making progress.
    Unfinished(String),
    /// A script's uncaught exception or failed `assert`. The message is as Python prints it, `ValueError: why`, and
    /// the place is the innermost frame that is in the repro's own files.
    Raised {
        message: String,
        traceback: String,
        file: Option<String>,
        line: Option<u32>,
    },
}

/// `ValueError`, of `ValueError: why`.
pub(super) fn exception_name(message: &str) -> &str {
    message.split([':', '\n']).next().unwrap_or_default().trim()
}

/// An exception's own words may hold addresses and random numbers, so only its name and place count.
impl PartialEq for Ending {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Exited(a), Self::Exited(b)) => a == b,
            (Self::Crashed(a), Self::Crashed(b))
            | (Self::TimedOut(a), Self::TimedOut(b))
            | (Self::Unfinished(a), Self::Unfinished(b)) => a == b,
            (Self::Raised { message: a, file, line, .. }, Self::Raised { message: b, file: other, line: at, .. }) => {
                (exception_name(a), file, line) == (exception_name(b), other, at)
            }
            _ => false,
        }
    }
}

pub(super) struct Failure {
    pub status: Status,
    pub cuda_error: Option<String>,
    pub error: String,
}

impl Execution {
    pub(super) fn printed(&self) -> String {
        self.stdout.bytes().text().into_owned()
    }

    /// A program that fetches a refusal and still exits with 0 has dealt with it. None survives a fault, which takes
    /// its context and all its memory.
    pub(super) fn failing_call(&self) -> Option<&CallError> {
        self.errors.iter().find(|error| match error.kind {
            CallKind::Fault => true,
            CallKind::Launch => !(error.fetched && self.ending == Ending::Exited(0)),
            CallKind::Other => false,
        })
    }

    /// Whatever it prints.
    pub(super) fn failure(&self) -> Option<Failure> {
        let with_cause = |status, what: String| {
            let call = self
                .errors
                .first()
                .map(|error| format!(", after {} failed with {}{}", error.call, error.cuda_error, error.place()));
            Some(Failure { status, cuda_error: None, error: what + &call.unwrap_or_default() })
        };
        match (self.failing_call(), &self.ending) {
            (Some(error), _) => Some(Failure {
                status: if error.kind == CallKind::Launch { Status::LaunchError } else { Status::Fault },
                cuda_error: Some(error.cuda_error.clone()),
                error: describe(error),
            }),
            (_, Ending::Exited(0)) => None,
            (_, Ending::Exited(status)) => {
                with_cause(Status::Mismatch, format!("the program exited with status {status}"))
            }
            (_, Ending::Raised { message, .. }) => {
                Some(Failure { status: Status::Mismatch, cuda_error: None, error: message.clone() })
            }
            (_, Ending::Crashed(how)) => with_cause(Status::Fault, how.clone()),
            (_, Ending::TimedOut(how) | Ending::Unfinished(how)) => with_cause(Status::Timeout, how.clone()),
        }
    }
}

pub(super) fn describe(error: &CallError) -> String {
    let unseen = if error.fetched { "" } else { "; the program never asks" };
    format!("{}: {}{}: {}{unseen}", error.cuda_error, error.call, error.place(), error.message.trim_end_matches('.'))
}
