//! The child that is an emulated program's device, and the worker's relay between the two.
//!
//! The program never shares a process with the emulator: it cannot spoil the findings, nor hide from them by crashing.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warpdiff_repro::Bytes;
use warpdiff_runtime::{End, Server, Settings, Summary};
use warpdiff_sandbox::{Channel, Child, Error, Exit};

use crate::child::Children;

pub(crate) const KIND: &str = "device";
pub(super) const FRAME: usize = (1 << 30) + (64 << 20);
const MEMORY: u64 = 8 << 30;
/// How often the program is held to its limits while the emulator works.
const SUPERVISION: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub ptx: Bytes,
    /// The user's own files, to which findings are traced.
    pub sources: Vec<String>,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
enum Step {
    Answer(Bytes),
    Summarise,
}

pub(super) struct Device {
    child: Child,
    /// Fuel is what ends a run. This only catches a child that is stuck, or millions of small calls.
    deadline: Instant,
}

impl Device {
    pub fn start(children: &Children, setup: &Setup, time_limit: Duration) -> Result<Self, End> {
        let child = children.spawn(KIND, |policy| (policy.frame, policy.memory) = (FRAME, MEMORY));
        let mut device = Self { child: child.map_err(lost)?, deadline: Instant::now() + time_limit };
        device.child.call::<Result<(), End>>(setup, time_limit).map_err(lost)??;
        Ok(device)
    }

    fn answer(&mut self, frame: Bytes) -> Result<Bytes, End> {
        let left = self.deadline.checked_duration_since(Instant::now()).ok_or(Error::TimedOut).map_err(lost)?;
        self.child.call(&Step::Answer(frame), left).map_err(lost)?
    }

    /// Nothing is known once the child is lost.
    pub fn summary(mut self) -> Summary {
        self.child.call(&Step::Summarise, Duration::from_secs(60)).unwrap_or_default()
    }

    /// Answers the program until it ends, or the emulator ends the run. `host_time` leaves the emulator's time out.
    pub fn serve(&mut self, program: &mut Child, mut host_time: Duration) -> Result<Result<Exit, Error>, End> {
        let ((ask, asked), (tell, told)) = (mpsc::channel(), mpsc::channel());
        thread::scope(|scope| {
            scope.spawn(move || asked.into_iter().try_for_each(|frame| tell.send(self.answer(frame))));
            let ask = ask;
            let mut relay = || -> Result<End, Error> {
                loop {
                    let began = Instant::now();
                    let frame = program.receive_bytes(host_time)?;
                    host_time = host_time.checked_sub(began.elapsed()).ok_or(Error::TimedOut)?;
                    drop(ask.send(frame.into()));
                    let answer = loop {
                        match told.recv_timeout(SUPERVISION) {
                            Ok(answer) => break answer,
                            Err(RecvTimeoutError::Timeout) => program.enforce_limits()?,
                            Err(RecvTimeoutError::Disconnected) => return Err(Error::Stopped),
                        }
                    };
                    match answer {
                        Ok(answer) => program.send_bytes(&answer, host_time)?,
                        Err(end) => return Ok(end),
                    }
                }
            };
            match relay() {
                Ok(end) => Err(end),
                Err(Error::Exited(exit)) => Ok(Ok(exit)),
                Err(error) => Ok(Err(error)),
            }
        })
    }
}

fn lost(error: Error) -> End {
    let why = format!("the emulator {error}");
    if matches!(error, Error::TimedOut | Error::OutOfMemory(_)) { End::TooHeavy(why) } else { End::NotRun(why) }
}

pub(crate) fn serve(mut channel: Channel) -> io::Result<()> {
    let Some(Setup { ptx, sources, settings }) = channel.receive()? else { return Ok(()) };
    let sources: Vec<&str> = sources.iter().map(String::as_str).collect();
    let server = Server::new(&ptx.text(), &sources, settings);
    channel.send(&server.as_ref().map(drop))?;
    let Ok(mut server) = server else { return Ok(()) };
    while let Some(step) = channel.receive()? {
        match step {
            Step::Answer(frame) => channel.send(&server.answer(&frame).map(Bytes::from))?,
            Step::Summarise => channel.send(server.summary())?,
        }
    }
    Ok(())
}
