//! What a caller asks for.

use serde::{Deserialize, Serialize};

/// One launch of one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The bytes of each parameter, in the kernel's order.
    pub params: Vec<Vec<u8>>,
    pub dynamic_shared: u32,
    /// Keeps every block resident and provides the workspace that `grid.sync()` needs.
    pub cooperative: bool,
    pub cluster: Option<[u32; 3]>,
    pub schedule: Schedule,
    /// Blocks start from both ends of the grid in turn, so that a run which is cut short has seen its edges. Those of a
    /// kernel that may wait for earlier blocks keep their order.
    pub ends_first: bool,
    /// The budget, in warp instructions. Slow instructions cost more than one.
    pub fuel: u64,
    /// It runs out of fuel early if the blocks so far show that the grid needs many times the budget.
    pub gives_up_early: bool,
    /// The most bytes that resident blocks and the checkers may take, beside the buffers.
    pub memory_limit: u64,
    /// How much of the global memory that it touches the race checker follows at once.
    pub checked_bytes: u64,
    /// `cudaLimitStackSize`. It binds only recursion and `alloca`, since the driver makes room for all other frames.
    pub stack_limit: u64,
    /// `cudaLimitMallocHeapSize`.
    pub heap_limit: u64,
    /// Runs the checkers. Accesses outside any allocation, and misaligned ones, stop the kernel even without them.
    pub checks: bool,
    /// Leaves outputs computed from unset values to [`Emulator::check_copy_to_host`](crate::Emulator::check_copy_to_host),
    /// for a program whose kernels also write buffers that the host never sees.
    pub defer_unset: bool,
    /// Each read of a clock first moves it on by an odd amount, which shows what a program prints of its own timing.
    pub uneven_clock: bool,
    /// Fills [`Outcome::footprint`](crate::Outcome::footprint), if the checkers run.
    pub footprint: bool,
    /// It may start before the kernel in front of it has ended, and waits for that with `griddepcontrol.wait`.
    pub overlaps_previous: bool,
    /// A host has made the tensor maps, textures and surfaces that the kernel is given. Without one they mean nothing.
    pub has_handles: bool,
    /// Threads in a warp, 1 to 64.
    pub warp_size: u32,
    /// Fills [`Outcome::counts`](crate::Outcome::counts).
    pub count: bool,
    pub injection: Option<Injection>,
    /// The most threads of this machine that it may use. The outcome does not depend on it.
    pub threads: usize,
    pub split: Split,
}

/// Whether a grid is cut into parts, which can run side by side and replay a recorded block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    #[default]
    WhenLarge,
    /// Each block is interpreted in its turn. The other ways are held to this one.
    Never,
    /// Into single clusters, however few and light they are.
    Always,
}

impl Launch {
    /// About ten seconds of one core.
    pub const DEFAULT_FUEL: u64 = 600_000_000;
    /// These two are CUDA's.
    pub const DEFAULT_STACK_LIMIT: u64 = 1 << 10;
    pub const DEFAULT_HEAP_LIMIT: u64 = 8 << 20;
    /// The most stack that a card gives a thread.
    pub const MAX_STACK_LIMIT: u64 = 512 << 10;

    pub fn new(grid: [u32; 3], block: [u32; 3], params: Vec<Vec<u8>>) -> Self {
        Self {
            grid,
            block,
            params,
            dynamic_shared: 0,
            cooperative: false,
            cluster: None,
            schedule: Schedule::Forward,
            ends_first: false,
            fuel: Self::DEFAULT_FUEL,
            gives_up_early: false,
            memory_limit: 2 << 30,
            checked_bytes: 128 << 20,
            stack_limit: Self::DEFAULT_STACK_LIMIT,
            heap_limit: Self::DEFAULT_HEAP_LIMIT,
            checks: false,
            defer_unset: false,
            uneven_clock: false,
            footprint: false,
            has_handles: false,
            overlaps_previous: false,
            warp_size: 32,
            count: false,
            injection: None,
            threads: 1,
            split: Split::WhenLarge,
        }
    }
}

/// The count of threads in a block, or of blocks in a grid.
pub fn volume(shape: [u32; 3]) -> u64 {
    shape.iter().fold(1, |product, &side| product.saturating_mul(side.into()))
}

/// The order in which blocks, warps and the lanes of an atomic take their turns. Each is deterministic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Schedule {
    #[default]
    Forward,
    /// As opposed to `Forward` as is legal.
    Reverse,
    Seeded(u64),
}

/// Corrupts the destination of one dynamic thread instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Injection {
    /// An index below [`Counts::injectable`](crate::Counts::injectable) of the same launch.
    pub site: u64,
    pub model: Model,
    pub seed: u64,
}

/// How an injected value is corrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Model {
    OneBit,
    /// Two adjacent bits; a predicate has only one.
    TwoBits,
    Random,
    Zero,
}
