//! The report: what `--json` prints and what the server stores. Fields are only ever added, each with a default,
//! so that every stored report still opens.

mod enums;
mod program;
mod timeline;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Digest, Element, Libraries, Packages, PinnedEnvironment};
pub(crate) use enums::named_enum;
pub use enums::{Basis, Binary, Cause, Engine, FindingKind, Level, Status, Suppression, Verdict};
pub use program::{CallError, CallKind, LaunchRecord, LineDifference, Mask, MaskedLine, ProgramOutput};
pub use timeline::{Step, Timeline};

/// How reports store the `block` of a whole program's cells, whose launches have shapes of their own.
pub(crate) const NO_BLOCK: [u32; 3] = [0; 3];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub verdict: Verdict,
    /// The headline, the explanation and, unless something is reproduced, what was not tested.
    pub summary: String,
    /// What fails and where it does not, in one sentence.
    pub headline: String,
    pub depends_on: Vec<String>,
    pub cause: Option<Cause>,
    /// Why that is the cause, and what to do next.
    pub explanation: Option<String>,
    pub cells: Vec<Cell>,
    pub findings: Vec<Finding>,
    /// Extra runs behind the cause. They have no part in the verdict.
    pub evidence: Vec<Evidence>,
    /// What the buffers were compared with, a sentence each.
    pub references: Vec<String>,
    /// What this run says nothing about, a phrase each.
    pub not_tested: Vec<String>,
    /// What was changed in the source as it was pasted, to make it run.
    pub mends: Vec<Mend>,
    /// The run's budget ended before every cell had run.
    pub partial: bool,
    /// What a script ran with: one for each set of package versions that is swept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<PinnedEnvironment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mend {
    pub file: String,
    pub line: Option<u32>,
    pub message: String,
}

/// One point of the sweep, on one engine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cell {
    /// The exact version, unless it could not be had.
    pub toolkit: String,
    /// Likewise, of each header library that is not the toolkit's own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: Libraries,
    /// Likewise, of each Python package that the repro lists.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: Packages,
    pub arch: String,
    /// As the repro writes them.
    pub flags: String,
    pub block: [u32; 3],
    /// The params that are swept.
    pub params: BTreeMap<String, i64>,
    /// Only where the repro sweeps it.
    pub warp_size: Option<u32>,
    /// The seed of the emulator's interleaving, where it is not the usual one.
    pub schedule: Option<u64>,
    pub grid: Option<[u32; 3]>,
    pub engine: Engine,
    /// How many the emulator gave the program, if more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<u32>,
    pub device: Option<String>,
    pub driver: Option<String>,
    pub binary: Binary,
    pub status: Status,
    /// What went wrong or why it was skipped, starting with CUDA's name for the error if there is one.
    pub error: Option<String>,
    /// That name alone.
    pub cuda_error: Option<String>,
    /// It failed, but under a guess of ours, such as a block shape that the repro never asked for, so it does not count.
    pub excused: bool,
    /// The kind of the first error that a checker found in it, which `status` need not show.
    pub error_finding: Option<FindingKind>,
    pub run_ms: Option<f64>,
    pub repeats: u32,
    pub failed_repeats: u32,
    /// Which of the first thousand repeats they were, from 0.
    pub failed_at: Vec<u32>,
    /// Cells with the same number gave the same bytes.
    pub group: Option<u32>,
    pub outputs: Vec<Output>,
    /// A whole program has this instead of outputs.
    pub program: Option<ProgramOutput>,
    /// What a reader must know of how it ran, a sentence each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// From `printf` and `assert`.
    pub printed: String,
    /// The compiler's.
    pub log: String,
    pub ptx: Option<Digest>,
    /// The kernel's [`Signature`](crate::Signature), as JSON.
    pub signature: Option<Digest>,
    pub registers: Option<u32>,
    pub static_shared: Option<u32>,
    /// The checkers watched it.
    pub checked: bool,
    /// The program was too heavy, and they watched only the part of it that `error` names.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sampled: bool,
    /// The liberties of a library's own kernels that they passed over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suppressed: Vec<Suppression>,
    /// The emulator ran an instruction whose last bits may differ from a card's.
    pub approximate: bool,
    /// The emulator ran instructions of Blackwell's tensor cores, which have not been held to a card.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    pub instructions: Option<InstructionCounts>,
}

/// One buffer after one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    #[serde(rename = "type")]
    pub element: Element,
    pub len: u64,
    pub mismatched: u64,
    /// The first 64 values.
    pub head: Vec<serde_json::Value>,
    /// Of the whole contents.
    pub digest: Digest,
    pub reference: Basis,
    /// Of the contents it was compared with.
    pub expected: Option<Digest>,
    /// How, in words: `exact`, `unordered`, `rtol 1e-5`.
    pub compare: String,
    /// The same in numbers, unless it is a `check` or not compared.
    pub tolerance: Option<Tolerance>,
    /// Of a bitmap of the mismatches: element `i` is bit `i % 8` of byte `i / 8`.
    pub wrong: Option<Digest>,
    /// Elements that still hold poison.
    pub unwritten: u64,
    /// Elements that differ, but by no more than is allowed.
    pub within_tolerance: u64,
    /// The first mismatches or, without any, the first differences within the tolerance.
    pub differences: Vec<Difference>,
    /// What the mismatches have in common: "twice too high", "never written".
    pub pattern: Option<String>,
}

/// An element passes if `|got - ref| <= atol + rtol * |ref|`, or if it is within `ulp` steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub rtol: f64,
    pub atol: f64,
    pub ulp: u64,
    pub unordered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub index: u64,
    /// Null under a `check`, and `"unwritten"` for poison.
    pub expected: serde_json::Value,
    pub actual: serde_json::Value,
}

/// Executed PTX instructions, counted once a thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InstructionCounts {
    pub total: u64,
    pub by_group: BTreeMap<String, u64>,
    pub by_line: Vec<LineCount>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineCount {
    pub file: String,
    pub line: u32,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub level: Level,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub message: String,
    pub mend: String,
    /// The variable or argument, and the byte offset into it.
    pub variable: Option<String>,
    pub offset: Option<i64>,
    /// Who did what where: both sides of a race.
    pub sites: Vec<Site>,
    /// For a race between operations, the calls around the two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
    /// Occurrences over all its cells.
    pub count: u64,
    /// Indices into [`Report::cells`].
    pub cells: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub action: Action,
    /// It is a line of the host's code, so `block` and `thread` mean nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_host: bool,
}

named_enum! {
    #[derive(PartialOrd, Ord)]
    Action {
        Reads = "reads",
        /// A volatile or relaxed read, which no optimiser moves.
        Loads = "loads",
        Writes = "writes",
        Updates = "atomically updates",
        ReadsAsynchronously = "asynchronously reads",
        WritesAsynchronously = "asynchronously writes",
        Waits = "waits",
        Uses = "uses",
        Prints = "prints",
        Calls = "calls",
        Exits = "exits",
        Launches = "launches",
        Allocates = "allocates",
        Frees = "frees",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// What sets this run apart from the failing cell.
    pub purpose: String,
    #[serde(flatten)]
    pub cell: Cell,
    pub findings: Vec<Finding>,
}

impl Site {
    pub fn writes(&self) -> bool {
        matches!(self.action, Action::Writes | Action::WritesAsynchronously)
    }

    /// `thread 5 of block 0 writes`.
    pub fn describe(&self) -> String {
        match self.on_host {
            true => format!("the host {}", self.action),
            false => {
                format!("thread {} of block {} {}", coordinates(self.thread), coordinates(self.block), self.action)
            }
        }
    }
}

/// Of a thread or a block, without the dimensions that are not used.
pub fn coordinates(index: [u32; 3]) -> String {
    match index {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    }
}

impl Finding {
    /// One that is about a buffer or the sweep, and not about a line.
    pub(crate) fn warning(kind: FindingKind, variable: Option<&str>, message: String, mend: &str) -> Self {
        Self {
            kind,
            level: Level::Warning,
            file: None,
            line: None,
            message,
            mend: mend.to_owned(),
            variable: variable.map(str::to_owned),
            offset: None,
            sites: Vec::new(),
            timeline: None,
            count: 1,
            cells: Vec::new(),
        }
    }
}

impl Report {
    /// Each of the cells' notes, once.
    pub fn notes(&self) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        self.cells.iter().flat_map(|cell| &cell.notes).filter(|note| seen.insert(*note)).cloned().collect()
    }

    /// Each environment in a line: `default: Python 3.11.7, torch 2.16.0`.
    pub fn environment_outlines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.environments.iter().map(|it| format!("{}: {}", it.name, it.outline())).collect();
        lines.dedup();
        lines
    }

    /// Every stored output, expected output and PTX that the report points at.
    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        self.cells.iter().chain(self.evidence.iter().map(|evidence| &evidence.cell)).flat_map(Cell::digests)
    }
}

impl Cell {
    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        let outputs = self.outputs.iter().flat_map(|output| [Some(output.digest), output.expected, output.wrong]);
        let stdout = self.program.iter().flat_map(|program| [Some(program.stdout_digest), program.expected]);
        outputs.chain(stdout).chain([self.ptx, self.signature]).flatten()
    }

    /// None for a whole program.
    pub fn block_shape(&self) -> Option<[u32; 3]> {
        Some(self.block).filter(|&block| block != NO_BLOCK)
    }

    /// The build and params, which with the block shape place the cell in a matrix: `13.0.88 sm_90 -G n=255`.
    pub fn row_label(&self) -> String {
        let mut words = vec![self.toolkit.clone(), self.arch.clone(), self.flags.clone()];
        words.extend(self.libraries.iter().map(|(name, version)| format!("{name}={version}")));
        words.extend(self.packages.iter().map(|(name, version)| format!("{name}={version}")));
        words.extend(self.params.iter().map(|(name, value)| format!("{name}={value}")));
        words.extend(self.warp_size.map(|size| format!("warp_size={size}")));
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }
}

/// `256`, `16x16` or `8x8x4`.
pub fn shape_label(shape: [u32; 3]) -> String {
    match shape {
        NO_BLOCK => "program".to_owned(),
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x}x{y}"),
        [x, y, z] => format!("{x}x{y}x{z}"),
    }
}
