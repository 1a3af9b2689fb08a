//! The parent's handle on a child. Every wait has a deadline, and meanwhile drains its output and checks its usage.

use std::fmt;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::channel::write_frame;
use crate::{Policy, usage};

const USAGE_INTERVAL: Duration = Duration::from_millis(20);
const EXIT_INTERVAL: Duration = Duration::from_millis(1);
const PIPE_CAPACITY: usize = 64 << 10;

/// Why a conversation ended. After any of these the child is dead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("could not start {}: {source}", program.display())]
    Spawn { program: PathBuf, source: io::Error },
    #[error("ran past its time limit")]
    TimedOut,
    #[error("was stopped")]
    Stopped,
    #[error("used more than its {} MiB of memory", .0 >> 20)]
    OutOfMemory(u64),
    #[error("started more than its {0} threads and processes")]
    TooManyThreads(u32),
    #[error("wrote more than its {} MiB of files", .0 >> 20)]
    DiskFull(u64),
    #[error("printed more than its {} KiB of output", .0 >> 10)]
    TooMuchOutput(usize),
    #[error("sent {size} bytes at once, where the limit is {limit}")]
    FrameTooLarge { size: u64, limit: usize },
    #[error("sent a malformed message: {0}")]
    Malformed(String),
    #[error("{0}")]
    Exited(Exit),
    #[error("could not be reached: {0}")]
    Io(#[from] io::Error),
}

/// How a child ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit(pub ExitStatus);

impl Exit {
    /// Whether it ended by a fault of its own, rather than by returning or by being killed.
    pub fn is_crash(self) -> bool {
        matches!(
            self.0.signal(),
            Some(libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE | libc::SIGABRT | libc::SIGTRAP)
        )
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.code(), self.0.signal()) {
            (Some(code), _) => write!(f, "exited with status {code}"),
            (_, Some(libc::SIGKILL)) => write!(f, "was killed"),
            _ => write!(f, "crashed ({})", self.0),
        }
    }
}

/// A running child. Dropping it kills it and all its descendants.
pub struct Child {
    /// `None` once it has been killed.
    process: Option<std::process::Child>,
    /// Readable once it has ended. Some container runtimes refuse such a descriptor.
    ending: Option<OwnedFd>,
    channel: UnixStream,
    /// `None` once every writer has closed it.
    output_pipe: Option<PipeReader>,
    output: Vec<u8>,
    output_cut: bool,
    usage_checked: Instant,
    policy: Policy,
    _lifeline: [OwnedFd; 2],
}

impl Child {
    pub(crate) fn new(
        process: std::process::Child,
        channel: UnixStream,
        output_pipe: PipeReader,
        lifeline: [OwnedFd; 2],
        policy: Policy,
    ) -> io::Result<Self> {
        channel.set_nonblocking(true)?;
        rustix::io::ioctl_fionbio(&output_pipe, true)?;
        Ok(Self {
            ending: rustix::process::pidfd_open(Pid::from_child(&process), PidfdFlags::empty()).ok(),
            process: Some(process),
            channel,
            output_pipe: Some(output_pipe),
            output: Vec::new(),
            output_cut: false,
            usage_checked: Instant::now(),
            policy,
            _lifeline: lifeline,
        })
    }

    /// Sends one request and waits for one reply.
    pub fn call<R: DeserializeOwned>(&mut self, request: &impl Serialize, limit: Duration) -> Result<R, Error> {
        let start = Instant::now();
        self.send(request, limit)?;
        self.receive(limit.saturating_sub(start.elapsed()))
    }

    pub fn send(&mut self, message: &impl Serialize, limit: Duration) -> Result<(), Error> {
        self.send_bytes(&postcard::to_stdvec(message).map_err(io::Error::other)?, limit)
    }

    pub fn receive<T: DeserializeOwned>(&mut self, limit: Duration) -> Result<T, Error> {
        let frame = self.receive_bytes(limit)?;
        self.fatal(limit, |_, _| postcard::from_bytes(&frame).map_err(|error| Error::Malformed(error.to_string())))
    }

    /// Sends a frame as it is, for a child that does not speak postcard.
    pub fn send_bytes(&mut self, frame: &[u8], limit: Duration) -> Result<(), Error> {
        self.fatal(limit, |child, deadline| {
            write_frame(frame, |part| {
                child.transfer(part.len(), PollFlags::OUT, deadline, |mut channel, done| channel.write(&part[done..]))
            })
        })
    }

    pub fn receive_bytes(&mut self, limit: Duration) -> Result<Vec<u8>, Error> {
        self.fatal(limit, |child, deadline| {
            let mut length = [0; 8];
            child.read(&mut length, deadline)?;
            let (size, limit) = (u64::from_le_bytes(length), child.policy.frame);
            if size > limit as u64 {
                return Err(Error::FrameTooLarge { size, limit });
            }
            let mut frame = vec![0; size as usize];
            child.read(&mut frame, deadline)?;
            Ok(frame)
        })
    }

    /// Waits for the child to end by itself.
    pub fn wait(&mut self, limit: Duration) -> Result<Exit, Error> {
        self.fatal(limit, Self::wait_until)
    }

    /// As [`Child::wait`], but it gives up with `None` once `goes_on` is false.
    pub fn wait_while(&mut self, limit: Duration, goes_on: impl Fn() -> bool) -> Result<Option<Exit>, Error> {
        self.fatal(limit, |child, deadline| {
            while !child.has_ended()? && goes_on() {
                child.supervise(None, EXIT_INTERVAL, deadline)?;
            }
            child.has_ended()?.then(|| child.wait_until(deadline)).transpose()
        })
    }

    /// Our end of the channel, for another child to talk on in our place. A read or write there fails after `patience`.
    pub fn lend_channel(&mut self, patience: Duration) -> io::Result<OwnedFd> {
        self.channel.set_nonblocking(false)?;
        self.channel.set_read_timeout(Some(patience))?;
        self.channel.set_write_timeout(Some(patience))?;
        Ok(self.channel.try_clone()?.into())
    }

    pub fn is_running(&mut self) -> bool {
        self.has_ended().is_ok_and(|ended| !ended)
    }

    /// Replaces the policy's `stop`, for a child that was started before its job was known.
    pub fn stop_when(&mut self, stop: Arc<AtomicBool>) {
        self.policy.stop = stop;
    }

    /// What it has written to stdout and stderr since the last call, up to the policy's cap.
    pub fn take_output(&mut self) -> String {
        self.drain_output();
        let mut text = String::from_utf8_lossy(&std::mem::take(&mut self.output)).into_owned();
        if std::mem::take(&mut self.output_cut) {
            text.push_str("\n[further output was discarded]\n");
        }
        text
    }

    /// Runs a step whose failure is the end of the child.
    fn fatal<T>(
        &mut self,
        limit: Duration,
        step: impl FnOnce(&mut Self, Instant) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + limit.min(Duration::from_secs(u32::MAX.into()));
        step(self, deadline).inspect_err(|_| self.kill())
    }

    fn read(&mut self, into: &mut [u8], deadline: Instant) -> Result<(), Error> {
        self.transfer(into.len(), PollFlags::IN, deadline, |mut channel, done| channel.read(&mut into[done..]))
    }

    fn transfer(
        &mut self,
        total: usize,
        ready: PollFlags,
        deadline: Instant,
        mut step: impl FnMut(&UnixStream, usize) -> io::Result<usize>,
    ) -> Result<(), Error> {
        let mut done = 0;
        while done < total {
            match step(&self.channel, done) {
                Ok(count @ 1..) => {
                    done += count;
                    // A child that never keeps us waiting is held to its limits all the same.
                    if self.policy.disk.is_some() {
                        self.check_usage()?;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.supervise(Some(ready), USAGE_INTERVAL, deadline)?
                }
                _ => return Err(Error::Exited(self.wait_until(deadline)?)),
            }
        }
        Ok(())
    }

    /// It stays unreaped until its group is killed, so that its id cannot have passed to another process.
    fn has_ended(&mut self) -> io::Result<bool> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(rustix::process::waitid(WaitId::Pid(Pid::from_child(self.process()?)), peek)?.is_some())
    }

    fn wait_until(&mut self, deadline: Instant) -> Result<Exit, Error> {
        while !self.has_ended()? {
            self.supervise(None, if self.ending.is_some() { USAGE_INTERVAL } else { EXIT_INTERVAL }, deadline)?;
        }
        let process = self.process()?;
        kill_group(process);
        let status = process.wait()?;
        self.process = None;
        Ok(Exit(status))
    }

    /// Enforces the limits, then sleeps for a pause, or until the channel is ready or else the child has ended.
    fn supervise(&mut self, ready: Option<PollFlags>, pause: Duration, deadline: Instant) -> Result<(), Error> {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(Error::TimedOut)?;
        if self.policy.stop.load(Ordering::Relaxed) {
            return Err(Error::Stopped);
        }
        self.check_usage()?;
        let awaited = match ready {
            Some(ready) => Some(PollFd::new(&self.channel, ready)),
            None => self.ending.as_ref().map(|ending| PollFd::new(ending, PollFlags::IN)),
        };
        let output = self.output_pipe.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let pause = Timespec { tv_sec: 0, tv_nsec: left.min(pause).subsec_nanos().into() };
        match rustix::event::poll(&mut awaited.into_iter().chain(output).collect::<Vec<_>>(), Some(&pause)) {
            Ok(0) | Err(rustix::io::Errno::INTR) => {}
            Ok(_) => self.drain_output(),
            Err(error) => return Err(Error::Io(error.into())),
        }
        Ok(())
    }

    fn check_usage(&mut self) -> Result<(), Error> {
        if self.output_cut && self.policy.output_is_limit {
            return Err(Error::TooMuchOutput(self.policy.output));
        }
        if self.usage_checked.elapsed() < USAGE_INTERVAL {
            return Ok(());
        }
        let leader = self.process()?.id();
        let usage = usage::of_group(leader, self.policy.fork);
        self.usage_checked = Instant::now();
        if usage.threads > self.policy.threads.into() {
            return Err(Error::TooManyThreads(self.policy.threads));
        }
        if usage.memory > self.policy.memory {
            return Err(Error::OutOfMemory(self.policy.memory));
        }
        match self.policy.disk {
            Some(limit) if usage::on_disk(leader, &self.policy.write, limit) > limit => Err(Error::DiskFull(limit)),
            _ => Ok(()),
        }
    }

    /// Reads one pipeful: all that was written so far, and no endless loop when the child floods.
    fn drain_output(&mut self) {
        let Some(pipe) = &mut self.output_pipe else { return };
        let mut chunk = [0; PIPE_CAPACITY];
        match pipe.read(&mut chunk) {
            Ok(0) => self.output_pipe = None,
            Ok(count) => {
                let kept = count.min(self.policy.output - self.output.len());
                self.output.extend_from_slice(&chunk[..kept]);
                self.output_cut |= kept < count;
            }
            Err(_) => {}
        }
    }

    fn process(&mut self) -> io::Result<&mut std::process::Child> {
        self.process.as_mut().ok_or_else(|| io::Error::other("it has already ended"))
    }

    fn kill(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        kill_group(&process);
        // Tearing down a GPU context takes a while, and nobody needs to wait for it.
        let _ = std::thread::Builder::new().name("reaper".into()).spawn(move || process.wait());
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

fn kill_group(leader: &std::process::Child) {
    let _ = rustix::process::kill_process_group(Pid::from_child(leader), Signal::KILL);
}
