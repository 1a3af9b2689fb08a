//! The interpreter: runs one launch, a warp at a time.
//!
//! `schedule` picks the warp, `simd` runs its common instructions over whole rows, and `step` runs every other
//! one lane by lane. The slow way is complete by itself, and defines what the fast one must do.

mod access;
mod barrier;
mod builtins;
mod bulk;
mod cancel;
mod collective;
mod control;
mod copies;
mod device_runtime;
mod elements;
mod endless;
mod faults;
mod grid;
mod inject;
mod matrix;
mod mbarrier;
mod observe;
mod part;
mod printf;
mod registers;
mod residents;
mod schedule;
mod simd;
mod special;
mod stall;
mod step;
mod tally;
mod tensor_copy;
mod tensor_memory;
mod tensor_multiply;
mod texture;
mod trace;
mod units;
mod warp;
mod warpgroup;

use self::collective::shuffle_source;
use self::device_runtime::DeviceRuntime;
use self::endless::Probe;
use self::grid::{Block, Cluster};
use self::inject::Injector;
pub(crate) use self::part::{Part, Ran};
use self::residents::Residents;
pub(crate) use self::simd::Recording;
use self::simd::{FastCode, Patterns, Recorder, Replay};
use self::tally::Before;
pub(crate) use self::tally::Tally;
use self::warp::Warp;
use crate::event::{Budget, Flow, Observer};
use crate::lines::Line;
use crate::memory::{Memory, address};
use crate::nested::Queued;
use crate::position::{Launched, Path};
use crate::program::Program;
use crate::program::ir::{Register, Source};
use crate::random::Random;
use crate::shape::{Shape, coordinates};
use crate::value::{Lanes, Mask, Value};
use crate::{Action, Kernel, Launch, Module, Outcome, Schedule, Site, StopKind};

/// A program, with what the machine works out from it once.
pub(crate) struct Code {
    pub program: Program,
    fast: FastCode,
    before: Vec<Before>,
}

impl Code {
    pub fn new(program: Program, module: &Module) -> Self {
        Self { fast: FastCode::new(&program), before: Before::each(&program.code, &module.lines), program }
    }
}

pub(crate) struct Machine<'a> {
    launched: &'a Launched<'a>,
    /// The parts of that, one step nearer.
    module: &'a Module,
    program: &'a Program,
    launch: &'a Launch,
    shape: Shape,
    kernel: &'a Kernel,
    fast: &'a FastCode,
    before: &'a [Before],
    observer: Option<&'a mut dyn Observer>,
    memory: &'a mut Memory,
    blocks: Vec<Block>,
    clusters: Vec<Cluster>,
    residents: Residents,
    /// The running warp's block, the warp and its path, taken out of their places for the turn.
    slot: usize,
    warp: Box<Warp>,
    path: Path,
    /// The running path waits for another thread.
    spinning: bool,
    /// `threadIdx` of each thread, by axis.
    thread_ids: [Vec<u32>; 3],
    grid_workspace: u64,
    outcome: Outcome,
    budget: Budget,
    /// Added to the clock by sleeping.
    slept: u64,
    /// Counts the stores on the slow path that changed global or shared memory.
    changes: u64,
    /// Counts the atomic and volatile instructions that changed memory.
    strong_writes: u64,
    /// The next one for an asynchronous operation.
    tickets: u32,
    has_published_map: bool,
    runtime: DeviceRuntime,
    random: Random,
    /// Zero under the forward schedule. Varies all that a program may not rely on.
    salt: u64,
    probe: Probe,
    patterns: Patterns,
    tally: Tally,
    injector: Option<Injector>,
    /// None if it runs the whole grid.
    part: Option<Part<'a>>,
    recorder: Option<Box<Recorder>>,
    replay: Replay,
}

/// Sets memory up for a grid.
pub(crate) fn prepare(memory: &mut Memory, kernel: &Kernel, launch: &Launch) {
    let parameters = &mut memory.allocations[address::PARAMETERS].bytes;
    parameters.clear();
    for (param, bytes) in kernel.params.iter().zip(&launch.params) {
        parameters.resize(param.offset, 0);
        parameters.extend(bytes);
    }
    if !launch.checks {
        // Nothing will keep the marks true, and a stale one would be a false alarm.
        memory.allocations.iter_mut().for_each(|buffer| (buffer.unset, buffer.origins) = Default::default());
    }
}

impl<'a> Machine<'a> {
    /// It has an observer if, and only if, the launch is checked.
    pub fn new(
        launched: &'a Launched<'a>,
        kernel: &'a Kernel,
        code: &'a Code,
        memory: &'a mut Memory,
        observer: Option<&'a mut dyn Observer>,
    ) -> Self {
        let &Launched { module, program, launch, shape, .. } = launched;
        let salt = match launch.schedule {
            Schedule::Forward => 0,
            Schedule::Reverse => 0x5EED_0F4E_7E45_E3A7,
            Schedule::Seeded(seed) => Random(seed).next() | 1,
        };
        // Padded, so that a whole row can be read at any warp.
        let padded = 0..(shape.threads + crate::row::ROW) as u64;
        Self {
            thread_ids: [0, 1, 2].map(|axis| padded.clone().map(|at| coordinates(at, shape.block)[axis]).collect()),
            grid_workspace: if launch.cooperative { builtins::grid_workspace(memory) } else { 0 },
            residents: Residents::new(&shape, launch),
            tally: Tally::new(program.code.len()),
            injector: launch.injection.map(Injector::from),
            part: None,
            recorder: None,
            replay: Replay::default(),
            random: Random(salt),
            blocks: Vec::new(),
            clusters: Vec::new(),
            slot: 0,
            warp: Box::default(),
            path: Path::default(),
            spinning: false,
            outcome: Outcome::default(),
            budget: Budget { surcharge: 0, held_bytes: 0, memory_limit: launch.memory_limit },
            slept: 0,
            changes: 0,
            strong_writes: 0,
            tickets: 0,
            has_published_map: false,
            runtime: DeviceRuntime::default(),
            probe: Probe::default(),
            patterns: Patterns::default(),
            fast: &code.fast,
            before: &code.before,
            launched,
            observer,
            module,
            kernel,
            program,
            launch,
            shape,
            memory,
            salt,
        }
    }

    /// Answers the fuel that it used too, and the work that its threads have put in streams.
    pub fn run(mut self) -> (Outcome, u64, Vec<Queued>) {
        self.run_to_end();
        self.outcome.counts = self.launch.count.then(|| self.tally.counts(self.launched));
        let fuel_used = self.fuel_used();
        (self.outcome, fuel_used, self.runtime.queued)
    }

    fn run_to_end(&mut self) {
        let mut stop = self.run_grid().err().map(|stop| *stop);
        self.memory.shared.clear();
        self.outcome.finished_blocks = self.finished_blocks();
        self.outcome.memory_held = self.budget.held_bytes as u64;
        if let Some(stop) = stop.as_mut().filter(|_| self.outcome.memory_held > self.launch.memory_limit) {
            stop.message = format!("{}; {}", stop.message, self.progress());
        }
        self.outcome.stop = stop;
    }

    #[inline(always)]
    pub fn get(&self, source: &Source, lane: usize) -> Value {
        self.warp.registers.get(self.path.frame.base, source, lane)
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, lane: usize, value: impl Into<Value>) {
        self.warp.registers.set(self.path.frame.base, register, lane, value.into());
    }

    /// The lanes of `mask` in the order in which their accesses to one address take effect.
    pub fn in_turn(&self, mask: Mask) -> impl Iterator<Item = usize> + use<> {
        let flip = match self.launch.schedule {
            Schedule::Forward => 0,
            Schedule::Reverse => 63,
            Schedule::Seeded(_) => Random(self.salt ^ self.outcome.instructions).below(64) as usize,
        };
        let flipped = if flip == 0 { mask } else { Lanes(mask).fold(0, |all, lane| all | 1 << (lane ^ flip)) };
        Lanes(flipped).map(move |lane| lane ^ flip)
    }

    /// A lane's index within its block.
    #[inline(always)]
    pub fn thread(&self, lane: usize) -> usize {
        self.warp.index * self.shape.width + lane
    }

    pub fn fuel_used(&self) -> u64 {
        self.outcome.instructions + self.budget.surcharge
    }

    #[inline]
    pub fn line(&self) -> Line {
        self.launched.line_of(&self.path.frame)
    }

    pub fn site(&self, lane: usize, action: Action) -> Site {
        self.position().site(lane, action)
    }

    pub fn who(&self, lane: usize) -> String {
        self.site(lane, Action::Uses).who()
    }

    pub fn stop<T>(&self, kind: StopKind, message: impl Into<String>) -> Flow<T> {
        self.position().stop(kind, message)
    }
}
