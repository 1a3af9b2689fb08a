//! Holds the libraries to an H100's recorded answers. `card/record.py` made those, and explains their form.

use std::collections::HashMap;
use std::ops::Range;

use half::{bf16, f16};
use warpdiff_device::*;
use warpdiff_libraries::{Answer, Function, Libraries, Port, Rounding};

/// Plain memory, at the addresses from `START` on.
#[derive(Default)]
struct Process {
    memory: Vec<u8>,
    printed: String,
}

const START: u64 = 0x10_0000;

impl Process {
    fn at(&mut self, address: u64, len: usize) -> Result<&mut [u8], Halt> {
        let rest = self.memory.get_mut(address.wrapping_sub(START) as usize..);
        rest.and_then(|rest| rest.get_mut(..len)).ok_or(Halt::HostLost)
    }
}

impl Host for Process {
    fn read(&mut self, region: Region) -> Result<Vec<u8>, Halt> {
        self.at(region.address, region.size as usize).map(|bytes| bytes.to_vec())
    }
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Halt> {
        self.at(address, bytes.len()).map(|place| place.copy_from_slice(bytes))
    }
    fn print(&mut self, text: &str) -> Result<(), Halt> {
        self.printed += &text.replace('\n', "\\n");
        Ok(())
    }
    fn mirror(&mut self, _: Region, _: bool) -> Result<(), Halt> {
        unreachable!()
    }
    fn unmirror(&mut self, _: u64) -> Result<(), Halt> {
        unreachable!()
    }
    fn changes(&mut self, _: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>, Halt> {
        unreachable!()
    }
    fn update(&mut self, _: u64, _: &[u8]) -> Result<(), Halt> {
        unreachable!()
    }
    fn watch(&mut self, _: u64, _: Watch) {}
    fn call(&mut self, _: u64, _: [u64; 3]) -> Result<Vec<HostAccess>, Halt> {
        unreachable!()
    }
}

#[derive(Clone)]
struct Buffer {
    label: String,
    kind: String,
    address: u64,
    bytes: Vec<u8>,
}

struct Bench {
    device: Device,
    process: Process,
    handles: HashMap<String, u64>,
    /// Those of the call in hand, and those that are kept.
    buffers: Vec<Buffer>,
}

impl Port for Bench {
    fn execute(&mut self, command: Command) -> Result<Reply, Failure> {
        self.device.execute(&Caller::default(), command, &mut self.process)
    }
    fn host(&mut self) -> &mut dyn Host {
        &mut self.process
    }
}

fn encode(kind: &str, value: f64) -> Vec<u8> {
    match kind {
        "f16" => f16::from_f64(value).to_le_bytes().into(),
        "bf16" => bf16::from_f64(value).to_le_bytes().into(),
        "f32" => (value as f32).to_le_bytes().into(),
        "f64" => value.to_le_bytes().into(),
        _ => (value as i64).to_le_bytes()[..kind[1..].parse().map_or(1, |bits: usize| bits / 8)].into(),
    }
}

fn decode(kind: &str, bytes: &[u8]) -> f64 {
    let bits = bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte));
    let unused = 64 - 8 * bytes.len();
    match kind {
        "f16" => f16::from_bits(bits as u16).into(),
        "bf16" => bf16::from_bits(bits as u16).into(),
        "f32" => f32::from_bits(bits as u32).into(),
        "f64" => f64::from_bits(bits),
        _ if kind.starts_with('i') => ((bits << unused).cast_signed() >> unused) as f64,
        _ => bits as f64,
    }
}

impl Bench {
    fn new(fuel: u64) -> (Self, Libraries) {
        let device = Device::new(Settings { fuel, ..Settings::new(Workload::Process { has_threads: false }, 90) });
        let libraries = Libraries::new(device.card(), 13_000, Rounding::Nearest);
        (Self { device, process: Process::default(), handles: HashMap::new(), buffers: Vec::new() }, libraries)
    }

    fn prepare(&mut self, call: &str) -> (&'static Function, Vec<u64>) {
        let (mut parts, mut words) = (call.split(' '), Vec::new());
        let function = Function::named(parts.next().unwrap()).unwrap_or_else(|| panic!("{call}"));
        parts.for_each(|word| words.push(self.argument(word, &words)));
        assert_eq!(words.len(), function.parameters().count(), "{call}");
        (function, words)
    }

    /// Device memory has exactly this size, so a read that a card does not make is a fault.
    fn place(&mut self, bytes: &[u8], on_device: bool) -> u64 {
        if !on_device {
            self.process.memory.extend(bytes.iter().chain(&[0; 16]));
            return START + (self.process.memory.len() - bytes.len() - 16) as u64;
        }
        let allocate = Command::Allocate { space: Space::Device, size: bytes.len() as u64, name: None };
        let address = self.execute(allocate).unwrap().value();
        self.execute(Command::Preset { address, bytes, unset: false }).unwrap();
        address
    }

    fn buffer(&mut self, word: &str, salt: usize, label: String) -> u64 {
        let (kind, rest) = word.trim_start_matches('@').split_once([':', '*']).unwrap();
        let pattern = |index: u64| {
            let pick = ((((index + 31 * salt as u64 + 1) * 2_654_435_761) % (1 << 32)).pow(2) >> 29 & 15) as f64;
            if kind.contains('f') { (pick - 7.5) / 2.0 } else { pick + if kind.starts_with('i') { -8.0 } else { 48.0 } }
        };
        let values: Vec<f64> = match word.contains('*') {
            true => (0..rest.parse().unwrap()).map(pattern).collect(),
            false => rest.split(',').map(|it| it.parse().unwrap()).collect(),
        };
        let bytes: Vec<u8> = values.into_iter().flat_map(|value| encode(kind, value)).collect();
        let address = self.place(&bytes, word.starts_with('@'));
        self.buffers.push(Buffer { label, kind: kind.into(), address, bytes });
        address
    }

    fn argument(&mut self, word: &str, earlier: &[u64]) -> u64 {
        let at = earlier.len();
        match word.split_at(1) {
            ("$", name) => {
                decode("u64", &self.process.read(Region { address: self.handles[name], size: 8 }).unwrap()) as u64
            }
            (">", name) => {
                let place = self.place(&[0; 8], false);
                *self.handles.entry(name.into()).or_insert(place)
            }
            ("=", index) => earlier[index.parse::<usize>().unwrap()],
            ("&", word) => {
                let address = self.buffer(word, at, "kept".into());
                self.place(&address.to_le_bytes(), false)
            }
            ("[", word) => {
                let (count, word) = word.split_once(']').unwrap();
                let members =
                    (0..count.parse().unwrap()).map(|it: usize| self.buffer(word, at + 32 * it, at.to_string()));
                let table: Vec<u8> = members.flat_map(u64::to_le_bytes).collect();
                self.place(&table, true)
            }
            ("f", value) if value.starts_with('=') => value[1..].parse::<f32>().unwrap().to_bits().into(),
            ("d", value) => value[1..].parse::<f64>().unwrap().to_bits(),
            _ if word.contains([':', '*']) => self.buffer(word, at, at.to_string()),
            _ => word.parse::<i64>().unwrap().cast_unsigned(),
        }
    }

    /// For each buffer that has changed: its label, its sum, and how far a card's may be from that.
    fn changes(&mut self) -> Vec<(String, f64, f64)> {
        let mut changes = Vec::new();
        self.buffers.sort_by_key(|it| it.label == "kept");
        for Buffer { label, kind, address, bytes } in self.buffers.iter_mut().filter(|it| it.kind != "raw") {
            let region = Region { address: *address, size: bytes.len() as u64 };
            let now = self.device.contents(region).map_or_else(|| self.process.read(region).unwrap(), Vec::from);
            if std::mem::replace(bytes, now) != *bytes {
                let values = bytes.chunks(encode(kind, 0.0).len()).map(|it| decode(kind, it));
                let terms: Vec<f64> = values.enumerate().map(|(at, it)| (1 + at * 37 % 101) as f64 * it).collect();
                let tolerance =
                    [("f16", 1e-4), ("bf16", 1e-4), ("f32", 1e-6), ("f64", 1e-14)].into_iter().find(|it| it.0 == kind);
                let size: f64 = terms.iter().map(|it| it.abs()).sum();
                changes.push((label.clone(), terms.iter().sum(), size * tolerance.map_or(0.0, |it| it.1)));
            }
        }
        self.buffers.retain(|it| it.label == "kept");
        changes
    }
}

/// `declined` calls are answered with "unsupported", and every other as the card answered it.
fn replay(record: &str, declined: usize) {
    let (mut wrong, mut lacking) = (Vec::new(), Vec::new());
    for group in record.split("\n\n") {
        let (mut bench, mut libraries) = Bench::new(u64::MAX);
        for line in group.lines() {
            let (call, answer) = line.split_once(" -> ").unwrap();
            let (answer, printed) = answer.split_once(" |").unwrap_or((answer, ""));
            let ((function, words), mut answer) = (bench.prepare(call), answer.split(' '));
            let status = libraries.call(function, &words, &mut bench);
            let fault = bench.execute(Command::Synchronize).err();
            assert_eq!(fault, None, "{line}");
            let (changes, said) = (bench.changes(), std::mem::take(&mut bench.process.printed));
            let status = match status {
                Ok(Answer::Failed { status, .. }) => status,
                Ok(_) => 0,
                Err(_) => {
                    lacking.push(line);
                    continue;
                }
            };
            let is_near = |((label, sum, slack), theirs): (&(String, f64, f64), &str)| {
                theirs
                    .split_once(':')
                    .is_some_and(|(at, it)| at == label && (it.parse::<f64>().unwrap() - sum).abs() <= *slack)
            };
            let agrees = answer.next() == Some(&status.to_string()) && answer.clone().count() == changes.len();
            if !(agrees && changes.iter().zip(answer).all(is_near) && said == printed) {
                wrong.push(format!("{line}\n    but here {status} {changes:?} {said}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
    assert_eq!(lacking.len(), declined, "{}", lacking.join("\n"));
}

#[test]
fn cublas_answers_as_on_a_card() {
    replay(include_str!("card/blas.txt"), 23);
}

#[test]
fn cublas_lt_answers_as_on_a_card() {
    replay(include_str!("card/lt.txt"), 6);
}

#[test]
fn cufft_answers_as_on_a_card() {
    replay(include_str!("card/fft.txt"), 4);
}

#[test]
fn curand_gives_a_cards_numbers() {
    replay(include_str!("card/rand.txt"), 0);
}

/// The program is hostile, and the device's process must outlive it.
#[test]
fn an_absurd_number_is_refused_or_found_and_never_panics() {
    let mut faults = 0;
    for group in [include_str!("card/blas.txt"), include_str!("card/lt.txt"), include_str!("card/fft.txt")]
        .join("")
        .split("\n\n")
    {
        let (mut bench, mut libraries) = Bench::new(1 << 28);
        for (call, _) in group.lines().filter_map(|line| line.split_once(" -> 0")) {
            let (function, words) = bench.prepare(call);
            let wide = Function::named(&format!("{}_64", function.name())).unwrap_or(function);
            let numbers =
                call.split(' ').skip(1).enumerate().filter(|(_, word)| word.parse::<u64>().is_ok_and(|it| it > 0));
            for (at, _) in numbers.filter(|_| function.does_work()) {
                for absurd in [i32::MAX as u64, i64::MAX as u64, 1 << 63] {
                    let mut words = words.clone();
                    words[at] = absurd;
                    drop(libraries.call(wide, &words, &mut bench));
                    faults += usize::from(bench.execute(Command::Synchronize).is_err());
                    bench.device.forget_fault();
                }
            }
            drop(libraries.call(function, &words, &mut bench));
        }
    }
    assert!(faults > 1000, "{faults}");
}
