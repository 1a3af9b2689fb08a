//! Runs the trials of one repro in sandboxed children, and says what it saw. It judges nothing.

mod buffers;
mod build;
mod early_jit;
mod emulator;
mod gpu;
mod once;
mod overruns;
mod process;
mod program;
mod ptx;
mod sampling;
mod script;
pub(crate) mod translate;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use warpdiff_cuda::Version;
use warpdiff_repro::judge::{Build, Observation, Trial};
use warpdiff_repro::report::{Cell, Engine, Status};
use warpdiff_repro::{Blob, Bytes, Digest, Inputs, Prepared, Repro, ReproError, Size, Subject};

use crate::capacity;
use crate::child::{Children, HostReference};
use crate::program::Builder;
use crate::script::Shim;
use crate::setup::Setup;
pub(crate) use buffers::mentioned;
pub(crate) use build::BuildKey;
use build::{Builds, Built};
use emulator::Emulators;
pub(crate) use gpu::{Gpu, binary_for};
pub(crate) use once::OnceMap;
use overruns::Overruns;
pub(crate) use translate::source_line;

/// A `reference` function that has run out of time this often is not run again.
const MAX_FUNCTION_TIMEOUTS: u32 = 2;

pub(crate) struct Runner<'a> {
    repro: &'a Repro,
    setup: &'a Setup<'a>,
    children: Children,
    inputs: Inputs<'a>,
    builds: Builds,
    emulators: Emulators,
    builder: Builder<'a>,
    program_runs: OnceMap<program::RunKey, program::Emulated>,
    shims: OnceMap<(Version, Vec<PathBuf>), Result<Shim, String>>,
    function: OnceLock<Result<HostReference, String>>,
    function_timeouts: AtomicU32,
    /// Held during a call of it so large that two might not fit in memory.
    large_function: Mutex<()>,
    outputs: Mutex<Outputs>,
    overruns: Overruns,
}

#[derive(Default)]
struct Outputs {
    distinct: HashMap<Digest, Blob>,
    size: u64,
}

/// A trial that is ready to launch.
pub(crate) struct Ready {
    built: Arc<Built>,
    pub prepared: Arc<Prepared>,
}

/// Why a trial gave no result.
#[derive(Clone)]
pub(crate) enum Halt {
    /// This trial ends so; the others go on.
    Ended(Box<Observation>),
    /// The repro itself is wrong.
    Rejected(ReproError),
}

impl Halt {
    fn ended(status: Status, error: impl Into<String>) -> Self {
        Self::Ended(Box::new(Observation::ended(status, error)))
    }

    pub fn settle(self) -> Result<Observation, ReproError> {
        match self {
            Self::Ended(observation) => Ok(*observation),
            Self::Rejected(error) => Err(error),
        }
    }

    fn too_heavy(why: String) -> Self {
        Self::Ended(Box::new(Observation { too_heavy: true, ..Observation::ended(Status::Skipped, why) }))
    }

    pub fn skipped(why: impl Into<String>) -> Self {
        Self::ended(Status::Skipped, why)
    }
}

impl<'a> Runner<'a> {
    pub fn new(repro: &'a Repro, setup: &'a Setup<'a>, children: Children) -> Self {
        Self {
            repro,
            setup,
            builder: Builder::new(repro, children.clone()),
            children,
            inputs: Inputs::new(repro, capacity::for_a_sweep()),
            builds: Builds::default(),
            emulators: Emulators::default(),
            program_runs: OnceMap::default(),
            shims: OnceMap::default(),
            function: OnceLock::new(),
            function_timeouts: AtomicU32::new(0),
            large_function: Mutex::default(),
            outputs: Mutex::default(),
            overruns: Overruns::new(repro.timeout()),
        }
    }

    /// The repro's `timeout`, or the share of it that a running trial has after like ones have hung.
    fn timeout(&self, trial: &Trial) -> Duration {
        Duration::from_millis((self.repro.timeout().as_secs_f64() * 1e3 * self.overruns.share(trial)).ceil() as u64)
    }

    /// Whether a trial was stopped at such a share.
    pub fn cut_any_short(&self) -> bool {
        self.overruns.cut_any()
    }

    /// Compiles and makes the inputs, each once however many trials share them.
    pub fn ready(&self, trial: &Trial) -> Result<Ready, Halt> {
        let point = &trial.point;
        let other = point.alternative.as_ref().map(|other| Inputs::new(&other.repro, capacity::for_a_sweep()));
        let inputs = other.as_ref().unwrap_or(&self.inputs);
        let ready = self.build(trial).and_then(|built| {
            let size = inputs.size(&built.signature, point.block, &point.params).map_err(Halt::Rejected)?;
            let card = self.setup.card.as_ref().ok().copied().filter(|_| trial.engine == Engine::Gpu);
            capacity::check(size, card).map_err(Halt::too_heavy)?;
            let prepared = inputs.prepare(&built.signature, point.block, &point.params).map_err(Halt::Rejected)?;
            Ok(Ready { built, prepared })
        });
        let axes = self.repro.axes();
        let asked_for = trial.build == Build::AsGiven && !(axes.blocks_guessed && point.block != axes.blocks[0]);
        match ready {
            // Such a value does not fit the kernel, so it is not one that the author could have meant.
            Err(Halt::Rejected(error)) if other.is_some() => Err(Halt::ended(Status::LaunchError, error.to_string())),
            Err(Halt::Rejected(error)) if !asked_for => Err(Halt::skipped(error.to_string())),
            other => other,
        }
    }

    /// The bytes of a trial's buffers, which it compiles to learn but does not make.
    pub fn launch_size(&self, trial: &Trial) -> Option<u64> {
        self.inputs.size(&self.build(trial).ok()?.signature, trial.point.block, &trial.point.params).ok()
    }

    /// Does a trial's slow preparation ahead of it. A failure shows when the trial itself runs.
    pub fn compile_ahead(&self, trial: &Trial) {
        match self.repro.subject() {
            Subject::Kernel(_) | Subject::Ptx(_) => drop(self.ready(trial)),
            Subject::Program(_) => self.compile_program_ahead(trial),
            Subject::Script(_) => {}
        }
    }

    /// Builds and runs any trial of any subject. One on the card needs a context there.
    fn run(&self, trial: &Trial, gpu: Option<&mut Gpu>) -> Result<Observation, ReproError> {
        match (self.repro.subject(), gpu) {
            (Subject::Kernel(_) | Subject::Ptx(_), Some(gpu)) => gpu.launch_kernel(trial),
            (Subject::Kernel(_) | Subject::Ptx(_), None) => self.emulate_kernel(trial),
            (Subject::Program(_), _) => self.observe_program(trial),
            (Subject::Script(_), _) => self.observe_script(trial),
        }
    }

    pub fn on_emulator(&self, trial: &Trial) -> Result<Observation, ReproError> {
        match self.repro.subject() {
            // Equal launches share a run, and only that one is rationed.
            Subject::Kernel(_) | Subject::Ptx(_) => self.run(trial, None),
            Subject::Program(_) | Subject::Script(_) => self.overruns.ration(trial, || self.run(trial, None)),
        }
    }

    /// Readies a trial, launches it, and adds what is known of its build.
    fn observe_launch(
        &self,
        trial: &Trial,
        launch: impl FnOnce(&Ready) -> Result<Observation, Halt>,
    ) -> Result<Observation, ReproError> {
        let ready = match self.ready(trial) {
            Ok(ready) => ready,
            Err(halt) => return halt.settle(),
        };
        let seen = launch(&ready).or_else(Halt::settle)?;
        let Built { compiled, ptx, .. } = &*ready.built;
        let registers =
            if trial.engine == Engine::Gpu { seen.cell.registers.or(compiled.registers) } else { compiled.registers };
        let cell = Cell {
            registers,
            static_shared: compiled.static_shared,
            log: translate::clipped(&compiled.log),
            ..seen.cell
        };
        Ok(Observation { cell, ptx: Some(ptx.clone()), prepared: Some(ready.prepared), ..seen })
    }

    pub fn build_function(&self) -> Result<&HostReference, String> {
        let name = self.repro.reference_name().ok_or("the repro has no reference")?;
        let function = self.function.get_or_init(|| {
            let built = self.children.host_reference(self.repro.files(), name);
            tracing::debug!("the reference is built");
            built
        });
        function.as_ref().map_err(|log| translate::clipped(log))
    }

    /// The buffers after the repro's `reference` function.
    pub fn run_function(&self, launch: &Prepared) -> Result<Vec<Blob>, String> {
        let function = self.build_function()?;
        if self.function_timeouts.load(Ordering::Relaxed) >= MAX_FUNCTION_TIMEOUTS {
            return Err(format!("the reference ran past its time limit for {MAX_FUNCTION_TIMEOUTS} other launches"));
        }
        let _alone = capacity::is_large(launch.invocation.size()).then(|| lock(&self.large_function));
        let began = Instant::now();
        let buffers = function.run(&launch.invocation, &launch.signature).map_err(|why| {
            self.function_timeouts.fetch_add((began.elapsed() >= self.children.time_limit()).into(), Ordering::Relaxed);
            translate::clipped(&why)
        })?;
        buffers.into_iter().map(|bytes| self.keep(bytes)).collect()
    }

    /// Checks a child's answer against the launch, since a child may be subverted. None means unchanged.
    fn keep_all(&self, launch: &Prepared, buffers: Vec<Option<Bytes>>) -> Result<Vec<Blob>, Halt> {
        let fits = |(after, before): (&Option<Bytes>, &Blob)| {
            after.as_ref().is_none_or(|after| after.len() == before.bytes().len())
        };
        if buffers.len() != launch.initial().count() || !buffers.iter().zip(launch.initial()).all(fits) {
            return Err(Halt::skipped("the engine answered with buffers of the wrong size"));
        }
        let keep = |(after, before): (Option<Bytes>, &Blob)| match after {
            Some(after) if after != *before.bytes() => self.keep(after).map_err(Halt::skipped),
            _ => Ok(before.clone()),
        };
        buffers.into_iter().zip(launch.initial()).map(keep).collect()
    }

    /// Most cells of a sweep give the same bytes, which are then held once.
    fn keep(&self, bytes: Bytes) -> Result<Blob, String> {
        let blob = Blob::new(bytes);
        let mut outputs = lock(&self.outputs);
        if let Some(known) = outputs.distinct.get(&blob.digest()) {
            return Ok(known.clone());
        }
        let size = outputs.size + blob.bytes().len() as u64;
        if size > capacity::for_a_sweep() {
            return Err(format!(
                "the sweep's distinct outputs passed {}; use smaller buffers",
                Size(capacity::for_a_sweep())
            ));
        }
        outputs.size = size;
        outputs.distinct.insert(blob.digest(), blob.clone());
        Ok(blob)
    }
}

/// What these locks guard is whole after every statement, so a panic elsewhere leaves it usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
