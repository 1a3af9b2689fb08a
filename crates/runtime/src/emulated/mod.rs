//! The device's end of an emulated program. It turns the shim's calls into commands, and keeps the log of them that the
//! judge reads, so the program has no hand in that.

mod capture;
mod cudart;
mod driver;
mod images;
mod libraries;
mod link;
mod log;
mod modules;
mod packages;
mod watches;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpdiff_device::{Caller, Code, Command, Device, Failure, Halt, Observed, Reply, Settings};
use warpdiff_libraries::{Function, Libraries};

use self::capture::Capture;
use self::driver::Driver;
pub(crate) use self::link::protocol_header;
use self::link::{Call, Link};
use self::log::Log;
use self::modules::{Modules, Symbol};
use crate::{CallLog, End};

/// Beyond these, a device address is not one that a process could have used.
const MAX_REPORTED_ALLOCATIONS: usize = 1000;

/// What a run changes in order to learn something, beside the device's own settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Experiment {
    #[default]
    None,
    /// The host's clocks leap by seconds at each reading, and the device's by microseconds.
    SlowHost,
    SlowDevice,
    /// The program is not told of the failure with this index among the log's.
    HideError(usize),
    /// The one device passes for several.
    MoreDevices,
    /// The libraries round in the other way of this index.
    Rounding(usize),
    /// The run ends at the launch of this number, from 1, and saves it.
    Capture(u64),
}

/// What is at the other end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Process {
    /// It is linked with the shim, and has this PTX.
    Program(String),
    /// It has loaded the shim, and brings its own modules.
    Script,
    /// The same, for a command of the user's own that began in this folder. Any file may be theirs, and a call that the
    /// emulator cannot answer only fails.
    Command(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub process: Process,
    /// The user's own files, to which findings are traced.
    pub sources: Vec<String>,
    pub settings: Settings,
    pub experiment: Experiment,
    /// As `CUDART_VERSION` has it.
    pub runtime_version: u32,
    /// How long the device waits for the program, in all.
    pub host_time: Duration,
}

/// What the device saw of a whole run.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    pub observed: Observed,
    pub calls: CallLog,
    /// Why the device ended the run, if it did.
    pub end: Option<End>,
    /// Zero if it ran out.
    pub host_time_left: Duration,
    /// What only kernels may touch.
    pub device_memory: Vec<Range<u64>>,
    /// The stack of the call that allocated each [`BUFFER`](crate::BUFFER).
    pub allocated_by: Vec<Vec<u64>>,
    /// For each of the findings, the stack of the call during which it was made.
    pub found_in: Vec<Vec<u64>>,
    pub snapshot: Vec<u8>,
    /// That of the captured launch's module.
    pub captured_ptx: String,
    /// What a [`Process::Command`] asked for in vain.
    pub gaps: BTreeSet<String>,
    /// And each fault of its kernels.
    pub faults: BTreeSet<String>,
}

struct Session {
    device: Device,
    link: Link,
    log: Log,
    modules: Modules,
    /// By the addresses of their stand-ins on the host, or by the driver's handles.
    kernels: HashMap<u64, Symbol>,
    variables: HashMap<u64, Symbol>,
    driver: Driver,
    /// None until one is called.
    libraries: Option<Libraries>,
    experiment: Experiment,
    /// Work waits until something needs it, so any call may have to run a copy or a function of the host's.
    is_deferred: bool,
    runtime_version: u32,
    capture: Capture,
    caller: Caller,
    device_flags: u32,
    elapsed_readings: u64,
    cudart: cudart::State,
    found_in: Vec<Vec<u64>>,
    gaps: BTreeSet<String>,
    faults: BTreeSet<String>,
}

/// Answers the program at the other end of `channel` until it ends, or the device ends the run. Each read of the channel
/// must time out now and then.
pub fn serve(channel: File, setup: Setup) -> Summary {
    let Setup { process, sources, settings, experiment, runtime_version, host_time } = setup;
    let mut session = Session {
        link: Link::new(channel, host_time, settings.deferred),
        is_deferred: settings.deferred,
        device: Device::new(settings),
        log: Log::default(),
        modules: Modules::new(process, sources),
        driver: Driver::default(),
        libraries: None,
        kernels: HashMap::new(),
        variables: HashMap::new(),
        experiment,
        runtime_version,
        capture: Capture::default(),
        caller: Caller::default(),
        device_flags: 0,
        elapsed_readings: 0,
        cudart: cudart::State::default(),
        found_in: Vec::new(),
        gaps: BTreeSet::new(),
        faults: BTreeSet::new(),
    };
    let Err(halt) = session.load_program().and_then(|()| session.answer_all());
    let Session { device, link, log, capture, found_in, gaps, faults, libraries, .. } = session;
    let mut calls = log.into_calls();
    let end = match halt {
        _ if capture.layout.launch.is_some() => Some(End::Stopped("the launch was captured".into())),
        Halt::Unsupported(why) => Some(End::Unsupported(why)),
        Halt::TooHeavy(why) => Some(End::TooHeavy(why)),
        Halt::Hangs(why) => Some(End::TimedOut(why)),
        Halt::HostLost if link.has_ended() => None,
        // The shim makes sense, so only a program that overwrote it or speaks for itself gets here.
        Halt::HostLost => Some(End::Stopped("the program sent the emulator a request that makes no sense".into())),
    };
    calls.layout = capture.layout;
    let device_memory = device.allocations().filter(|(_, space)| *space == warpdiff_device::Space::Device);
    let device_memory = device_memory.map(|(it, _)| it.address..it.address + it.size + 1);
    let device_memory = device_memory.take(MAX_REPORTED_ALLOCATIONS).collect();
    let allocated_by = device.allocated_by();
    let mut observed = device.into_observed();
    observed.library_rounded |= libraries.is_some_and(|it| it.has_rounded());
    observed.checked &= link.watched_everything();
    Summary {
        observed,
        calls,
        end,
        host_time_left: link.time_left(),
        device_memory,
        allocated_by,
        found_in,
        snapshot: capture.bytes,
        captured_ptx: capture.ptx,
        gaps,
        faults,
    }
}

impl Session {
    fn answer_all(&mut self) -> Result<std::convert::Infallible, Halt> {
        loop {
            let call = self.link.next_call()?;
            self.caller = Caller { thread: call.thread, function: call.function().into(), stack: call.stack.clone() };
            let code = match self.answer(&call) {
                Err(Halt::Unsupported(why) | Halt::TooHeavy(why)) if self.modules.is_for_a_command() => {
                    self.gaps.insert(why);
                    Code::NotSupported as u32
                }
                code => code?,
            };
            if !call.is_posted() {
                self.link.finish_call(code, self.log.launches())?;
            }
        }
    }

    fn answer(&mut self, call: &Call) -> Result<u32, Halt> {
        let result = match call.name.as_str() {
            link::ACCESS => match self.link.access(call) {
                Some(access) => self.run(Command::HostAccess(access)).map(|_| 0),
                None => Ok(0),
            },
            link::IDLE => self.run(Command::Idle).map(|_| 0),
            link::SETTLE => {
                self.caller.function = "the end of the program".into();
                self.run(Command::Settle).map(|_| 0)
            }
            own if own.starts_with("warpdiff") => self.package_call(call).map(|()| 0),
            _ => {
                self.log.trace(&self.caller.function);
                match Function::named(&call.name) {
                    Some(function) => return self.library_call(function, call),
                    None => self.driver_or_runtime_call(call),
                }
            }
        };
        let mut error = match result {
            Ok(code) => return Ok(code),
            Err(Failure::Halt(halt)) => return Err(halt),
            Err(Failure::Error(error)) => error,
        };
        // One test's fault is not to fail all the later ones.
        if error.code.is_fault() && self.modules.is_for_a_command() {
            self.device.forget_fault();
            self.faults.insert(format!("{}: {}", error.code.runtime_name(), error.reason));
            return Ok(error.code as u32);
        }
        error.code = self.as_this_release_has_it(error.code);
        let is_returned = !call.is_in_chevrons() && call.name != link::SETTLE;
        let index = self.log.fail(&self.caller, &error, is_returned);
        if index.is_some_and(|index| self.experiment == Experiment::HideError(index)) {
            self.hide(call)?;
            return Ok(0);
        }
        Ok(if driver::is_call(call) { driver::code_of(error.code) } else { error.code } as u32)
    }

    /// Since CUDA 13 a launch of an impossible shape is an invalid value like any other.
    fn as_this_release_has_it(&self, code: Code) -> Code {
        if code == Code::InvalidConfiguration && self.runtime_version >= 13_000 { Code::InvalidValue } else { code }
    }

    fn run(&mut self, command: Command) -> Result<Reply, Failure> {
        if matches!(self.experiment, Experiment::Capture(_)) {
            self.capture.note_uses(&command);
        }
        let is_work = self.log.begin(&command, self.caller.thread);
        let reply = self.device.execute(&self.caller, command, &mut self.link);
        self.found_in.resize_with(self.device.findings().len(), || self.caller.stack.to_vec());
        self.log.succeed(is_work && reply.is_ok());
        reply
    }
}
