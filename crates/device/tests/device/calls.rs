//! Holds the device's return codes to a card's, over the random sequences of calls that `../card/calls.cu` recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpdiff_device::*;
use warpdiff_emulator::Module;

use crate::Blank;

const PTX: &str = ".version 8.0\n.target sm_90\n.address_size 64\n.global .b8 variable[256];\n.entry kernel() { ret; }";
const BYTES: u64 = 256;
const PAGEABLE: u64 = 0x10000;
const REGISTRABLE: u64 = 0x20000;

struct Sequence {
    device: Device,
    thread: u64,
    kernel: u64,
    variable: Region,
    buffers: Vec<u64>,
    streams: Vec<u64>,
    events: Vec<u64>,
    slots: [u64; 2],
    graph: u64,
    instance: u64,
}

fn allocate(space: Space) -> Command<'static> {
    Command::Allocate { space, size: BYTES, name: None }
}

fn new_stream(index: u64) -> Command<'static> {
    Command::CreateStream { flags: (index >= 4).into(), priority: 0 }
}

fn new_event(index: u64) -> Command<'static> {
    Command::CreateEvent { flags: if index < 2 { 0 } else { 2 } }
}

impl Sequence {
    fn new(module: &Arc<Module>, deferred: bool) -> Self {
        let workload = Workload::Process { has_threads: true };
        let mut device = Device::new(Settings { deferred, ..Settings::new(workload, 90) });
        let mut send = |command: Command| device.execute(&Caller::default(), command, &mut Blank).unwrap().value();
        let module = send(Command::LoadModule(module));
        let buffers = [Space::Device, Space::Managed, Space::Pinned].map(|space| send(allocate(space)));
        Self {
            kernel: send(Command::GetKernel { module, name: "kernel" }),
            variable: Region { address: send(Command::GetVariable { module, name: "variable" }), size: BYTES },
            buffers: [&buffers[..], &[PAGEABLE, 0]].concat(),
            streams: [LEGACY_STREAM, PER_THREAD_STREAM]
                .into_iter()
                .chain((2..6).map(|at| send(new_stream(at))))
                .collect(),
            events: (0..3).map(|at| send(new_event(at))).collect(),
            device,
            thread: 0,
            slots: [0; 2],
            graph: 0,
            instance: 0,
        }
    }

    fn send(&mut self, command: Command) -> Result<u64, Code> {
        match self.device.execute(&Caller { thread: self.thread, ..Caller::default() }, command, &mut Blank) {
            Ok(reply) => Ok(reply.value()),
            Err(Failure::Error(error)) => Err(error.code),
            Err(Failure::Halt(halt)) => panic!("{halt:?}"),
        }
    }

    /// The code, as the recorder writes it.
    fn call(&mut self, text: &str) -> i64 {
        let name = text.split(' ').find(|word| word.parse::<u64>().is_err()).unwrap();
        let numbers: Vec<u64> = text.split(' ').filter_map(|word| word.parse().ok()).collect();
        self.thread = numbers[0];
        let result = self.carry_out(name, &numbers[1..]);
        // The answers are CUDA 13's, and whether work has ended yet is chance.
        let number = |code: Code| match code {
            Code::InvalidConfiguration => Code::InvalidValue as i64,
            Code::NotReady => 0,
            code => code as i64,
        };
        match (name, result) {
            (_, Err(code)) => number(code),
            ("last_error" | "peek_error", Ok(code)) => Code::from_number(code as u32).map_or(0, number),
            ("is_capturing", Ok(status)) => -(status as i64),
            _ => 0,
        }
    }

    fn carry_out(&mut self, name: &str, numbers: &[u64]) -> Result<u64, Code> {
        let index = |at: usize| numbers[at] as usize;
        let (stream, event) = (|at| self.streams[index(at)], |at| self.events[index(at)]);
        let (buffer, slot) = (|at| self.buffers[index(at)], || self.slots[index(0)]);
        let timing = if name.ends_with("_async") { Timing::Asynchronous } else { Timing::Synchronous };
        let last_stream = || if name.ends_with("_async") { stream(numbers.len() - 1) } else { LEGACY_STREAM };
        let transfer = |at: usize| Transfer { kind: numbers[at] as u32, stream: last_stream(), timing };
        let mode = || CaptureMode::from_number(numbers[0] as u32).unwrap();
        let command = match name {
            "record" => Command::RecordEvent { event: event(0), stream: stream(1) },
            "wait" => Command::WaitForEvent { event: event(0), stream: stream(1) },
            "stream_sync" => Command::SynchronizeStream(stream(0)),
            "stream_query" => Command::QueryStream(stream(0)),
            "event_sync" => Command::SynchronizeEvent(event(0)),
            "event_query" => Command::QueryEvent(event(0)),
            "device_sync" => Command::Synchronize,
            "elapsed" => Command::ElapsedTime { start: event(0), end: event(1) },
            "last_error" => Command::TakeLastError,
            "peek_error" => Command::PeekLastError,
            "new_event" => Command::DestroyEvent(event(0)),
            "new_stream" => Command::DestroyStream(stream(0)),
            "launch" => {
                let configuration =
                    Configuration { grid: [1; 3], block: [numbers[0] as u32, 1, 1], ..Default::default() };
                Command::Launch { kernel: self.kernel, configuration, parameters: Vec::new(), stream: stream(1) }
            }
            "host_function" => Command::HostFunction { function: 1, arguments: [0; 3], stream: stream(0) },
            "copy" | "copy_async" => Command::Copy {
                to: buffer(0).into(),
                from: buffer(1).into(),
                extent: numbers[2].into(),
                transfer: transfer(3),
            },
            "fill" | "fill_async" => Command::Fill {
                to: buffer(0).into(),
                pattern: [0; 4],
                extent: numbers[1].into(),
                stream: last_stream(),
                timing,
            },
            "to_symbol" | "to_symbol_async" => {
                let from = Region { address: buffer(0), size: numbers[1] };
                Command::CopyToVariable { variable: self.variable, offset: 0, from, transfer: transfer(2) }
            }
            "register" => Command::Register(Region { address: REGISTRABLE, size: BYTES }),
            "unregister" => Command::Free { space: Space::Registered, address: REGISTRABLE },
            "allocate" => allocate(Space::Device),
            "allocate_managed" => allocate(Space::Managed),
            "allocate_pinned" => allocate(Space::Pinned),
            "allocate_async" => Command::AllocateAsync { size: BYTES, stream: stream(1) },
            "free" => Command::Free { space: Space::Device, address: slot() },
            "free_pinned" => Command::Free { space: Space::Pinned, address: slot() },
            "free_async" => Command::FreeAsync { address: slot(), stream: stream(1) },
            "begin" => Command::BeginCapture { mode: mode(), stream: stream(1) },
            "end" => Command::EndCapture(stream(0)),
            "is_capturing" => Command::CaptureStatus(stream(0)),
            "capture_mode" => Command::ExchangeCaptureMode(mode()),
            "instantiate" => Command::Instantiate { graph: self.graph, flags: 0 },
            "graph_launch" => Command::LaunchGraph { instance: self.instance, stream: stream(0) },
            _ => panic!("no such call: {name}"),
        };
        let value = self.send(command)?;
        match name {
            "new_event" => self.events[index(0)] = self.send(new_event(numbers[0]))?,
            "new_stream" => self.streams[index(0)] = self.send(new_stream(numbers[0]))?,
            "end" => self.graph = value,
            "instantiate" => self.instance = value,
            _ if name.starts_with("allocate") || name.starts_with("free") => self.slots[index(0)] = value,
            _ => {}
        }
        Ok(value)
    }
}

/// `CALLS` may name a fresh recording.
#[test]
fn every_call_returns_what_it_did_on_a_card() {
    let recording = std::fs::read_to_string(std::env::var("CALLS").unwrap_or("tests/card/calls.txt".into())).unwrap();
    let module = Arc::new(Module::parse(PTX).unwrap());
    let (mut apart, mut codes) = (Vec::new(), BTreeMap::<i64, usize>::new());
    for (line, deferred) in recording.lines().zip([false, true].into_iter().cycle()) {
        let (mut sequence, calls): (_, Vec<&str>) = (Sequence::new(&module, deferred), line.split(';').collect());
        for (at, (call, want)) in calls.iter().map(|call| call.split_once('=').unwrap()).enumerate() {
            let (got, want) = (sequence.call(call), want.parse().unwrap());
            *codes.entry(want).or_default() += 1;
            if got != want {
                apart.push(format!("{}, but ours is {got}", calls[..=at].join(";")));
                break;
            }
        }
    }
    apart.sort_by_key(String::len);
    assert!(apart.is_empty(), "{} sequences differ:\n{}", apart.len(), apart[..apart.len().min(20)].join("\n"));
    assert!((900..=908).all(|code| codes.contains_key(&code)), "{codes:?}");
}
