//! What a cell shows of a program's run.

use std::collections::HashSet;

use super::diff::Change;
use super::execution::{Ending, Execution, describe};
use super::reference::Reference;
use crate::Blob;
use crate::report::{Basis, Finding, FindingKind, MaskedLine, ProgramOutput};

const SHOWN_LINES: usize = 20;
const SHOWN_BYTES: usize = 16 << 10;

pub(super) fn output(run: &Execution, reference: Option<&Reference>, changes: &[Change]) -> ProgramOutput {
    let expected = reference.map(|reference| &reference.execution.stdout);
    let (wanted, stdout) = (expected.map(|blob| blob.bytes().text()).unwrap_or_default(), run.stdout.bytes().text());
    let (wanted, found): (Vec<&str>, Vec<&str>) = (wanted.lines().collect(), stdout.lines().collect());
    let wrong = || changes.iter().filter(|change| change.mask.is_none());
    let masked = changes
        .iter()
        .filter_map(|change| Some(MaskedLine { reason: change.mask?, difference: change.show(&wanted, &found) }));
    let start = |text: &str| text[..text.floor_char_boundary(SHOWN_BYTES)].to_owned();
    ProgramOutput {
        exit_status: match run.ending {
            Ending::Exited(status) => Some(status),
            Ending::Raised { .. } => Some(1),
            _ => None,
        },
        traceback: if let Ending::Raised { traceback, .. } = &run.ending { Some(start(traceback)) } else { None },
        stdout: start(&stdout),
        stdout_digest: run.stdout.digest(),
        stderr: start(&run.stderr),
        reference: reference.map_or(Basis::None, |reference| reference.basis),
        expected: expected.map(Blob::digest),
        mismatched_lines: wrong().count() as u64,
        differences: wrong().take(SHOWN_LINES).map(|change| change.show(&wanted, &found)).collect(),
        masked: masked.take(SHOWN_LINES).collect(),
        errors: run.errors.clone(),
        launches: run.launches.clone(),
    }
}

/// `ignored` is the index of an error that has a finding of its own.
pub(super) fn warnings(run: &Execution, ignored: Option<usize>, varies: bool) -> Vec<Finding> {
    // After a fault every call fails the same way, which is no news.
    let reported = run.failing_call().into_iter().chain(ignored.and_then(|index| run.errors.get(index)));
    let mut seen: HashSet<&str> = reported.map(|error| error.cuda_error.as_str()).collect();
    let calls = run.errors.iter().filter(|error| seen.insert(&error.cuda_error)).map(|error| {
        Finding::warning(
            FindingKind::FailedCall,
            Some(&error.call),
            describe(error),
            "check the result of each CUDA call, and act on it",
        )
    });
    let order = varies.then(|| {
        let message = "some lines of stdout change from run to run, so they are not compared".to_owned();
        Finding::warning(
            FindingKind::OrderDependent,
            Some("stdout"),
            message,
            "if they hold results, exit with a failure when those are wrong",
        )
    });
    calls.chain(order).collect()
}
