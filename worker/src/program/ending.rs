//! From what a process left behind to what the judge takes, or to why the run says nothing about the program.

use std::os::unix::process::ExitStatusExt;

use warpdiff_cuda::demangle;
use warpdiff_device::{Configuration, Resources};
use warpdiff_repro::Blob;
use warpdiff_repro::judge::{Activity, Ending, Execution, Suspect};
use warpdiff_repro::report::{CallError, CallKind, LaunchRecord};
use warpdiff_runtime::{End, FailedCall, Journal, KernelResources, Shape};
use warpdiff_sandbox::{Error, Exit};

use super::obstacles::{lack, obstacles};
use super::process::{DISK, most_printed};
use super::{HostLines, Ran};
use crate::child::{Card, limit_broken};

const SIGABRT: i32 = 6;
const SIGXFSZ: i32 = 25;
const MAX_NAME: usize = 300;
const MAX_LOST: usize = 16 << 10;

/// The words in the names of the calls that copy, fill or allocate.
const DATA_CALLS: [&str; 5] = ["Memcpy", "Memset", "Malloc", "Alloc", "HostRegister"];
const CAPTURE_ERRORS: std::ops::RangeInclusive<u32> = 900..=908;
/// Each costs a run.
const MAX_SUSPECTS: usize = 4;

/// `card` is none for an emulated run.
pub(crate) fn execution(
    ran: &Ran,
    has_threads: bool,
    card: Option<&Card>,
    lines: &HostLines,
) -> Result<Execution, End> {
    let (journal, progress) = (&ran.journal, ran.journal.calls.progress);
    // The emulator flushes only at a wait, but a card also does so when it is given the time.
    let is_delivered = card.is_none() && journal.slept_after == Some(progress.launches);
    let (delivered, lost) = if is_delivered { (&*ran.unflushed, "") } else { ("", &*ran.unflushed) };
    let loses_work = |error: &FailedCall| {
        error.loses_work
            || DATA_CALLS.iter().any(|word| error.call.contains(word))
            || CAPTURE_ERRORS.contains(&error.code)
    };
    let suspects = journal.calls.errors.iter().enumerate().filter(|(_, error)| {
        loses_work(error) && error.refused.is_none() && !error.is_fault() && lack(error).is_none()
    });
    let suspect = |(index, error): (usize, &FailedCall)| Suspect {
        index,
        place: lines.locate(&error.callers).map(|it| (it.file, it.line)),
    };
    Ok(Execution {
        ending: ending(ran, card.is_some(), lines)?,
        stdout: Blob::new(format!("{}{delivered}", ran.stdout)),
        stderr: ran.stderr.clone(),
        device_printed: ran.observed.printed.clone(),
        lost: lost[..lost.floor_char_boundary(MAX_LOST)].to_owned(),
        errors: journal.calls.errors.iter().map(|error| call_error(error, card, lines)).collect(),
        suspects: suspects.take(MAX_SUSPECTS).map(suspect).collect(),
        obstacles: obstacles(journal),
        unset_given: Vec::new(),
        comparable: true,
        launches: launches(journal),
        activity: Activity {
            calls: progress.calls,
            launches: progress.launches,
            work: progress.work,
            asked_after: progress.asked_after,
            counted_devices: journal.calls.counted_devices,
            selected_device: ran.observed.selected_device,
            lacked_device: ran.observed.lacked_device,
            used_other_device: ran.observed.last_device_used > 0,
        },
        device_names: journal.calls.device_names.clone(),
        rounded: ran.observed.library_rounded,
        concurrent: journal.calls.several_streams || has_threads,
    })
}

pub(crate) fn launches(journal: &Journal) -> Vec<LaunchRecord> {
    let record = |shape: &Shape| LaunchRecord {
        kernel: kernel_name(shape),
        grid: shape.grid,
        block: shape.block,
        dynamic_shared: u32::try_from(shape.dynamic_shared).unwrap_or(u32::MAX),
        count: shape.count,
    };
    journal.calls.launches.iter().map(record).collect()
}

/// A library's kernel can have a name of thousands of letters.
fn kernel_name(shape: &Shape) -> String {
    let name = demangle(&shape.kernel);
    if name.len() <= MAX_NAME { name } else { format!("{}…", &name[..name.floor_char_boundary(MAX_NAME)]) }
}

fn ending(ran: &Ran, on_card: bool, lines: &HostLines) -> Result<Ending, End> {
    let stopped = |error: &Error| End::Stopped(format!("the program {error}"));
    Ok(match (&ran.journal.end, &ran.exit) {
        (Some(End::TimedOut(why)), _) => Ending::TimedOut(why.clone()),
        (Some(end), _) => return Err(end.clone()),
        (_, Err(Error::TimedOut)) => out_of_time(ran, on_card),
        (_, Err(error)) => return Err(stopped(error)),
        _ if ran.stdout.len() > most_printed() => return Err(stopped(&Error::TooMuchOutput(most_printed()))),
        (_, Ok(exit)) if !ran.journal.started => {
            return Err(End::NotRun(format!("the program {exit} before it began: {}", ran.stderr.trim())));
        }
        (_, Ok(exit)) => match exit.0.code() {
            Some(status) => Ending::Exited(status),
            None if exit.0.signal() == Some(SIGXFSZ) => return Err(stopped(&Error::DiskFull(DISK))),
            None if !exit.is_crash() => return Err(stopped(&Error::Exited(*exit))),
            None if ran.stderr.contains("'std::bad_alloc'") => {
                return Err(End::Unsupported("the program asks for more host memory than the sandbox allows".into()));
            }
            None => Ending::Crashed(crash(ran, *exit, lines)),
        },
    })
}

/// Slow host code is no hang, and only a card can be caught in one: the emulator proves its own.
fn out_of_time(ran: &Ran, on_card: bool) -> Ending {
    let seconds = ran.time_limit.as_secs_f64().ceil();
    let stuck = ran
        .journal
        .waiting
        .as_ref()
        .filter(|(_, since)| ran.ended_at.duration_since(*since).is_ok_and(|waited| waited > ran.time_limit / 2));
    match (on_card, stuck) {
        (true, Some((call, _))) => {
            Ending::TimedOut(format!("after {seconds} s it was still waiting for the card, in {call}"))
        }
        (true, None) => Ending::Unfinished(format!("the program was still running after {seconds} s")),
        (false, _) => Ending::Unfinished(format!("the program's host code was still running after {seconds} s")),
    }
}

fn crash(ran: &Ran, exit: Exit, lines: &HostLines) -> String {
    let last_words = ran.stderr.lines().next_back().filter(|_| exit.0.signal() == Some(SIGABRT));
    let why = match last_words {
        _ if ran.journal.touched_device_memory => ": it used a pointer to device memory".to_owned(),
        Some(line) => format!(": {}", line.trim()),
        None => String::new(),
    };
    let place = lines.locate(&ran.journal.crashed_in).map(|it| format!(" at {}:{}", it.file, it.line));
    format!("the host code {exit}{}{why}", place.unwrap_or_default())
}

fn call_error(error: &FailedCall, card: Option<&Card>, lines: &HostLines) -> CallError {
    let (kind, call) = match &error.refused {
        Some((shape, _)) => {
            let name = kernel_name(shape);
            (CallKind::Launch, format!("{}({})", error.call, name.split('(').next().unwrap_or_default()))
        }
        None if error.is_fault() => (CallKind::Fault, error.call.clone()),
        None => (CallKind::Other, error.call.clone()),
    };
    let limit = card.zip(error.refused.as_ref()).and_then(|(card, (shape, needs))| limit(card, shape, (*needs)?));
    let message = limit.unwrap_or_else(|| error.text.clone());
    let (file, line) = lines.locate(&error.callers).filter(|_| !error.is_fault()).map(|it| (it.file, it.line)).unzip();
    CallError { call, cuda_error: error.name.clone(), message, kind, fetched: error.always_fetched(), file, line }
}

/// NVIDIA's runtime says only that the launch is invalid.
fn limit(card: &Card, shape: &Shape, kernel: KernelResources) -> Option<String> {
    let &Shape { grid, block, dynamic_shared, .. } = shape;
    let launch = Configuration { grid, block, dynamic_shared, ..Configuration::default() };
    let needs = Resources {
        registers: Some(kernel.registers),
        static_shared: kernel.static_shared,
        max_threads: Some(kernel.max_threads),
        required_threads: None,
    };
    let opted_in = kernel.static_shared.saturating_add(kernel.max_dynamic_shared) > card.limits.shared_per_block;
    limit_broken(card, &needs, &launch, opted_in)
}
