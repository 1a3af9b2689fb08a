//! Reads what our code in the program's process wrote. The program can write there too, so none of it is more than a claim.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::calls::{MAX_ERRORS, MAX_LAUNCHES};
use crate::snapshot::RegionNote;
use crate::{CallLog, FailedCall, KernelResources, Progress, Shape};

/// The start of the current call in milliseconds, and its name. The words of a [`Progress`] follow.
const CALL_BYTES: usize = 64;
const HEADER_BYTES: usize = CALL_BYTES + 5 * 8;
const MAX_CALLERS: usize = 32;

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Journal {
    /// The program was loaded and reached its first instruction.
    pub started: bool,
    /// Empty for an emulated run, whose device keeps its own.
    pub calls: CallLog,
    /// The count of launches when it last slept.
    pub slept_after: Option<u64>,
    /// What the sandbox did not let it do.
    pub denied: Vec<SystemCall>,
    /// The files that it looked for in vain.
    pub missing: Vec<SystemCall>,
    /// The first environment variable that it looked for in vain.
    pub missing_variable: Option<String>,
    /// The host crashed on an address in device memory.
    pub touched_device_memory: bool,
    /// Where an emulated program crashed. Only its device knows whose address that is.
    pub crashed_at: Option<u64>,
    /// The calls on the stack when it crashed, innermost first.
    pub crashed_in: Vec<u64>,
    /// The call that it was in when it ended, and since when.
    pub waiting: Option<(String, SystemTime)>,
    pub end: Option<End>,
    pub script: ScriptClaims,
}

/// What our Python in a script's process wrote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ScriptClaims {
    /// The user's files, by the upper halves of the words of a stack. The lower halves are lines.
    pub files: HashMap<u32, String>,
    /// How the run differed from one on a card, as sentences.
    pub notes: BTreeSet<String>,
    /// Differences for which it may have failed.
    pub obstacles: BTreeSet<String>,
    /// What could not be checked and, under `warpdiff exec`, what it asked for in vain.
    pub gaps: BTreeSet<String>,
    /// Its stdout is not what a card would print.
    pub is_incomparable: bool,
    /// A package's work was done on the CPU, which rounds it otherwise than a card.
    pub was_rounded: bool,
    /// The two sides of its last comparison lay further apart than rounding could put them.
    pub is_beyond_rounding: bool,
    pub raised: Option<Raised>,
    /// The driver's code for the last wait, if it used a card.
    pub left_card_with: Option<u32>,
    /// For a capture: each CUDA source that it compiled, with its flags.
    pub compiled: Vec<(String, Vec<String>)>,
}

/// An exception that nothing caught.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Raised {
    pub message: String,
    pub traceback: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// It is a failed assertion, or the script raised it itself.
    pub is_check: bool,
}

/// A call of the C library that failed.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct SystemCall {
    pub call: String,
    /// A path or a command; empty if it takes none.
    pub subject: String,
    /// How many came before it.
    pub launches: u64,
}

/// Why a run ended before the program did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    /// The emulator or its runtime lacks something.
    Unsupported(String),
    /// This machine cannot run this build.
    NotRun(String),
    /// The program met a limit of the sandbox.
    Stopped(String),
    /// It is too much for the emulator.
    TooHeavy(String),
    /// A kernel was shown never to end.
    TimedOut(String),
}

impl End {
    pub fn reason(&self) -> &str {
        let (Self::Unsupported(why)
        | Self::NotRun(why)
        | Self::Stopped(why)
        | Self::TooHeavy(why)
        | Self::TimedOut(why)) = self;
        why
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Started,
    Streams,
    Counted,
    Device(String),
    Denied(SystemCall),
    Missing(SystemCall),
    Variable(String),
    Caller(u64),
    TouchedDeviceMemory,
    CrashedAt(u64),
    CrashedIn(u64),
    Launch(Shape),
    Refused(Shape),
    Resources(KernelResources),
    Error(FailedCall),
    End(End),
    Parameter(usize),
    Region(RegionNote),
    Cooperative,
    Cluster([u32; 3]),
    Captured(Shape),
    File(u32, String),
    Note(String),
    Obstacle(String),
    Lacks(String),
    Incomparable,
    Rounded,
    BeyondRounding,
    Raised(Raised),
    LeftCardWith(u32),
    Compiled(String, Vec<String>),
}

impl Journal {
    /// The most that the observer writes.
    pub const MAX_BYTES: u64 = 2 << 20;
    /// What a journal starts as, for those who only append to it.
    pub const EMPTY: [u8; HEADER_BYTES] = [0; HEADER_BYTES];

    /// Lines that make no sense are passed over: a thread may have been killed halfway through one.
    pub fn read(bytes: &[u8]) -> Self {
        let Some((header, lines)) = bytes.split_first_chunk::<HEADER_BYTES>() else { return Self::default() };
        let word = |at: usize| u64::from_le_bytes(header[CALL_BYTES..].as_chunks().0[at]);
        let (waiting, slept_after) = (waiting(&header[..CALL_BYTES]), word(4).checked_sub(1));
        let mut journal = Self { waiting, slept_after, ..Self::default() };
        journal.calls.progress =
            Progress { calls: word(0), launches: word(1), work: word(2), asked_after: word(3).checked_sub(1) };
        let mut callers = Vec::new();
        let mut refused: Option<(Shape, Option<KernelResources>)> = None;
        let lines = &lines[..lines.iter().rposition(|&byte| byte == b'\n').unwrap_or(0)];
        for line in lines.split(|&byte| byte == b'\n' || byte == 0).filter(|line| !line.is_empty()) {
            let Ok(line) = serde_json::from_str(&String::from_utf8_lossy(line)) else { continue };
            match line {
                Line::Started => journal.started = true,
                Line::Streams => journal.calls.several_streams = true,
                Line::Counted => journal.calls.counted_devices = true,
                Line::Device(name) => journal.calls.device_names = vec![name],
                Line::Denied(call) => journal.denied.push(call),
                Line::Missing(call) => journal.missing.push(call),
                Line::Variable(name) => journal.missing_variable = Some(name),
                Line::Caller(address) => callers.extend((callers.len() < MAX_CALLERS).then_some(address)),
                Line::TouchedDeviceMemory => journal.touched_device_memory = true,
                Line::CrashedAt(address) => journal.crashed_at = Some(address),
                Line::CrashedIn(address) => {
                    journal.crashed_in.extend((journal.crashed_in.len() < MAX_CALLERS).then_some(address))
                }
                Line::Launch(shape) => journal.calls.launches.push(shape),
                Line::Refused(shape) => refused = Some((shape, None)),
                Line::Resources(resources) => refused = refused.map(|(shape, _)| (shape, Some(resources))),
                Line::Error(error) => journal.calls.errors.push(FailedCall {
                    refused: refused.take(),
                    callers: std::mem::take(&mut callers),
                    ..error
                }),
                Line::End(end) => journal.end = journal.end.or(Some(end)),
                Line::Parameter(size) => journal.calls.layout.parameters.push(size),
                Line::Region(region) => journal.calls.layout.regions.push(region),
                Line::Cooperative => journal.calls.layout.cooperative = true,
                Line::Cluster(shape) => journal.calls.layout.cluster = Some(shape),
                Line::Captured(shape) => journal.calls.layout.launch = Some(shape),
                Line::File(number, name) => drop(journal.script.files.insert(number, name)),
                Line::Note(sentence) => drop(journal.script.notes.insert(sentence)),
                Line::Obstacle(reason) => drop(journal.script.obstacles.insert(reason)),
                Line::Lacks(reason) => drop(journal.script.gaps.insert(reason)),
                Line::Incomparable => journal.script.is_incomparable = true,
                Line::Rounded => journal.script.was_rounded = true,
                Line::BeyondRounding => journal.script.is_beyond_rounding = true,
                Line::Raised(raised) => journal.script.raised = Some(raised),
                Line::LeftCardWith(code) => journal.script.left_card_with = Some(code),
                Line::Compiled(source, flags) => journal.script.compiled.push((source, flags)),
            }
        }
        journal.calls.launches.truncate(MAX_LAUNCHES);
        journal.calls.errors.truncate(MAX_ERRORS);
        journal
    }

    /// Takes the emulated device's word over the program's. All that the program can still claim is that it was hindered.
    pub fn correct(&mut self, calls: CallLog, end: Option<End>, device_memory: &[Range<u64>]) {
        self.calls = calls;
        self.end = end.or(self.end.take().filter(|end| !matches!(end, End::TimedOut(_))));
        self.touched_device_memory = self.crashed_at.is_some_and(|at| device_memory.iter().any(|it| it.contains(&at)));
    }
}

fn waiting(header: &[u8]) -> Option<(String, SystemTime)> {
    let (since, call) = header.split_first_chunk()?;
    let since = Some(u64::from_le_bytes(*since)).filter(|&since| since != 0)?;
    let call = String::from_utf8_lossy(call.split(|&byte| byte == 0).next()?).into_owned();
    Some((call, SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(since))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: &str = "\"started\"\n\
        {\"refused\":{\"count\":\t    0,\"kernel\":\"k\",\"grid\":[1,1,1],\"block\":[2048,1,1],\"dynamic_shared\":0}}\n\
        {\"error\":{\"count\":\t    2,\"fetched\":\t    1,\"call\":\"c\",\"name\":\"n\",\"text\":\"t\",\"fault\":0,\
        \"code\":1,\"argument\":0,\"launches\":1}}\n\
        {\"launch\":{\"cou\0\0\0{\"end\":{\"Stopped\":\"why\"}}\n";

    #[test]
    fn a_torn_line_costs_only_itself() {
        let journal = Journal::read(&[&[0; HEADER_BYTES], LINES.as_bytes(), &[0; 100]].concat());
        assert!(journal.started && journal.calls.launches.is_empty() && !journal.calls.errors[0].always_fetched());
        assert_eq!(journal.calls.errors[0].refused.as_ref().unwrap().0.block, [2048, 1, 1]);
        assert_eq!(journal.end, Some(End::Stopped("why".into())));
    }

    #[test]
    fn one_that_is_cut_short_keeps_its_whole_lines() {
        let bytes = [&[0xFF; HEADER_BYTES], LINES.as_bytes()].concat();
        for end in 0..bytes.len() {
            assert_eq!(Journal::read(&bytes[..end]).started, end >= HEADER_BYTES + "\"started\"\n".len());
        }
    }
}
