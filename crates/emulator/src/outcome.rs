//! What a launch did.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) const MAX_PRINTED: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Why the kernel did not run to its end.
    pub stop: Option<Stop>,
    /// The first MiB of what `printf` wrote.
    pub printed: String,
    /// An instruction ran whose result the PTX manual only bounds, so a card may differ in the last bits.
    pub used_approximate: bool,
    /// An instruction ran that has not been held to a card.
    pub used_unverified: bool,
    pub used_clock: bool,
    /// Warp instructions executed.
    pub instructions: u64,
    /// Of the first grid.
    pub finished_blocks: u64,
    /// Bytes taken beside the buffers, on one thread: for resident blocks, the race checker and the copies of the parts.
    pub memory_held: u64,
    pub findings: Vec<Finding>,
    /// The rules that kept something from being a finding.
    pub suppressed: BTreeSet<Suppression>,
    pub counts: Option<Counts>,
    pub injected: Option<Injected>,
    #[serde(skip)]
    pub footprint: Option<Footprint>,
    /// Of the first grid: the parts that it ran in, if it was split, and the blocks that were replayed.
    pub parts: u64,
    pub replayed_blocks: u64,
}

impl Outcome {
    /// Adds what one more grid of the launch did. The counts and the injection are the first grid's.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        self.printed +=
            &other.printed[..other.printed.floor_char_boundary(MAX_PRINTED.saturating_sub(self.printed.len()))];
        self.used_approximate |= other.used_approximate;
        self.used_unverified |= other.used_unverified;
        self.used_clock |= other.used_clock;
        if self.instructions == 0 {
            (self.finished_blocks, self.parts) = (other.finished_blocks, other.parts);
            self.replayed_blocks = other.replayed_blocks;
        }
        self.instructions += other.instructions;
        self.memory_held = self.memory_held.max(other.memory_held);
        self.suppressed.append(&mut other.suppressed);
        self.counts = self.counts.take().or(other.counts);
        self.injected = self.injected.take().or(other.injected);
        let earlier = self.findings.len();
        for finding in other.findings {
            match self.findings[..earlier].iter_mut().find(|known| known.is_like(&finding)) {
                Some(known) => known.count += finding.count,
                None => self.findings.push(finding),
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub kind: StopKind,
    pub message: String,
    pub location: Option<Location>,
}

impl Stop {
    pub(crate) fn new(kind: StopKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), location: None }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location.as_ref().map(Location::to_string).filter(|place| !self.message.contains(place)) {
            Some(place) => write!(f, "{} ({place})", self.message),
            None => f.write_str(&self.message),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StopKind {
    IllegalAddress,
    Misaligned,
    Trap,
    Assert,
    StackOverflow,
    IllegalInstruction,
    TensorMemoryLeak,
    Deadlock,
    EndlessLoop,
    /// The kernel is too heavy for the emulator's budget of time or memory. It says nothing against the kernel.
    OutOfFuel,
    Unsupported,
    InvalidLaunch,
}

/// A line of the user's source. PTX without line information gives an empty `file` and the line of the PTX.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file.as_str() {
            "" => write!(f, "PTX line {}", self.line),
            file => write!(f, "{file}:{}", self.line),
        }
    }
}

/// One fault, with its repeats on the same lines folded in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    pub mend: String,
    /// The demangled variable, or the name of the allocation.
    pub variable: Option<String>,
    /// Bytes from the start of `variable`.
    pub offset: Option<i64>,
    /// Where it shows first; then the other access of a race, or where an unset value came from.
    pub sites: Vec<Site>,
    /// For a fault in a library's work, which has no site: the host's calls that led to it.
    #[serde(default)]
    pub stack: Vec<u64>,
    pub count: u64,
}

impl Finding {
    pub(crate) const SAME_BARRIER: &str =
        "move the barrier out of the branch, so that every thread of the block reaches the same one";

    pub fn new(kind: FindingKind, message: String, mend: &str, sites: Vec<Site>) -> Self {
        Self { kind, message, mend: mend.into(), variable: None, offset: None, sites, stack: Vec::new(), count: 1 }
    }

    /// Whether the two are of one kind, on the same lines.
    pub fn is_like(&self, other: &Self) -> bool {
        let lines = |finding: &Self| finding.sites.iter().map(|site| site.location.clone()).collect::<BTreeSet<_>>();
        self.kind == other.kind && self.stack == other.stack && lines(self) == lines(other)
    }

    pub(crate) fn in_variable(self, variable: Option<(String, i64)>) -> Self {
        let (variable, offset) = variable.unzip();
        Self { variable, offset, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FindingKind {
    Race,
    OutOfBounds,
    Misaligned,
    Uninitialized,
    BarrierDivergence,
    Deadlock,
    BadMask,
    BadFormat,
    WarpSynchronous,
    SameValueWrite,
}

/// A liberty that libraries take on purpose, and that no caller can mend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Suppression {
    /// An algorithm that works in place overwrites what earlier tiles have read, once it has their status. Nothing fences
    /// that: the store's address depends on the status, which orders them on a card but not in the memory model.
    OverwriteAfterLookBack,
    /// In place, `unique` stores a tile's last item over itself while the next tile reads it.
    RewriteInPlace,
    /// The set operations branch on the slots past the end of a tile, and drop what comes of it.
    UnsetSharedMemory,
    /// A scan by key combines unset variables for the first item of a tile, and drops what comes of it.
    UnsetVariable,
    /// Triton and CuTe hand what `cp.async` has brought to a tensor core with no proxy fence, and `cuda::memcpy_async`
    /// asks for none.
    CopyWithoutProxyFence,
    /// CUTLASS lets a copy overwrite what it has read, and CuTe lets `tcgen05` read what it has stored, with no proxy fence.
    CutlassWithoutProxyFence,
    /// CuTe's tutorials let one warp complete two phases of an mbarrier while others have yet to see the first. A card's
    /// units are too slow for that, and the emulator's are not.
    MissedPhase,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub location: Option<Location>,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub action: Action,
}

/// What a thread does at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Reads,
    /// A volatile or relaxed read, which no optimiser moves.
    Loads,
    Writes,
    Updates,
    ReadsAsynchronously,
    WritesAsynchronously,
    Waits,
    Uses,
    Prints,
    Calls,
    Exits,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reads => "reads",
            Self::Writes => "writes",
            Self::Loads => "loads",
            Self::Waits => "waits",
            Self::Uses => "uses",
            Self::Prints => "prints",
            Self::Calls => "calls",
            Self::Exits => "exits",
            Self::Updates => "atomically updates",
            Self::WritesAsynchronously => "asynchronously writes",
            Self::ReadsAsynchronously => "asynchronously reads",
        })
    }
}

impl Site {
    pub(crate) fn who(&self) -> String {
        let place = |[x, y, z]: [u32; 3]| match (y, z) {
            (0, 0) => x.to_string(),
            (_, 0) => format!("({x}, {y})"),
            _ => format!("({x}, {y}, {z})"),
        };
        format!("thread {} of block {}", place(self.thread), place(self.block))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AccessKind {
    Read,
    Write,
    /// Volatile, relaxed or acquiring.
    StrongRead,
    StrongWrite,
    Atomic,
}

/// Which bytes of global and constant memory a launch touched, how, and on which line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    pub areas: Vec<Area>,
    /// The first thread that was found on each line.
    pub sites: Vec<Site>,
    /// The user's code acts on what a strong read gives, so it may have waited for another kernel.
    pub listens: bool,
    /// It has made a fence or a releasing store, so another kernel may wait for it.
    pub releases: bool,
    /// It has a fence or an access of system scope, so the host may wait for it by polling memory.
    pub signals_host: bool,
    /// It lets a programmatic dependent launch start before it has ended.
    pub launches_dependents: bool,
    /// Of a launch that overlaps the one before: what it touched before `griddepcontrol.wait`.
    pub early: Option<Box<Footprint>>,
}

/// The accesses of one kind to one allocation.
#[derive(Clone, Debug, PartialEq)]
pub struct Area {
    pub allocation: u64,
    pub kind: AccessKind,
    /// Ascending and apart, each with an index into [`Footprint::sites`].
    pub runs: Runs,
}

pub(crate) type Runs = Vec<(Range<usize>, usize)>;

/// Thread instructions executed. A thread whose guard predicate is false does not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub by_group: Vec<(Group, u64)>,
    pub by_line: Vec<(Location, u64)>,
    /// Those with a destination register.
    pub injectable: u64,
}

/// The instruction groups of NVBitFI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Group {
    Fp32,
    Fp64,
    Load,
    Predicate,
    NoDestination,
    Other,
}

/// The corruption that an [`Injection`](crate::Injection) made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Injected {
    pub location: Option<Location>,
    pub opcode: String,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub before: u64,
    pub after: u64,
}
