//! The child that is an emulated program's device.
//!
//! The program never shares a process with the emulator: it cannot spoil the findings, nor hide from them by crashing.
//! The two talk on the program's channel, and the worker only holds each to its limits.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use warpdiff_runtime::{End, Setup, Summary};
use warpdiff_sandbox::{Channel, Child, Error, Exit};

use crate::child::Children;

pub(crate) const KIND: &str = "device";
const FRAME: usize = 1 << 30;
const MEMORY: u64 = 8 << 30;
/// How often the device looks at the clock while it waits for the program.
const PATIENCE: Duration = Duration::from_millis(50);

/// Runs the device until the program ends or the device ends the run, and answers how the program ended. Fuel is what
/// bounds the emulator's work: `time_limit` only catches a child that is stuck, or millions of small calls.
pub(super) fn attend(
    children: &Children,
    program: &mut Child,
    setup: &Setup,
    time_limit: Duration,
) -> Result<(Result<Exit, Error>, Summary), End> {
    let peer = Some(Arc::new(program.lend_channel(PATIENCE).map_err(|why| lost(why.into()))?));
    let device = children.spawn(KIND, |policy| {
        (policy.frame, policy.memory, policy.peer) = (FRAME, MEMORY, peer);
        crate::capacity::allow_threads(policy);
    });
    let (mut device, limit) = (device.map_err(lost)?, time_limit + setup.host_time);
    let (exit, summary) = thread::scope(|scope| {
        let answer = scope.spawn(|| device.call::<Summary>(setup, limit));
        let exit = program.wait_while(Duration::MAX, || !answer.is_finished());
        (exit.transpose(), answer.join().unwrap_or(Err(Error::Stopped)))
    });
    let summary = summary.map_err(lost)?;
    let exit = exit.unwrap_or_else(|| match summary.end {
        Some(_) => Err(Error::Stopped),
        None => program.wait(summary.host_time_left),
    });
    Ok((exit, summary))
}

fn lost(error: Error) -> End {
    let why = format!("the emulator {error}");
    if matches!(error, Error::TimedOut | Error::OutOfMemory(_)) { End::TooHeavy(why) } else { End::NotRun(why) }
}

pub(crate) fn serve(mut channel: Channel) -> io::Result<()> {
    let Some(setup) = channel.receive()? else { return Ok(()) };
    channel.send(&warpdiff_runtime::serve(io::stdin().as_fd().try_clone_to_owned()?.into(), setup))
}
