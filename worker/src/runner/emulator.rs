//! Trials on the emulator. Those whose code, launch and scheduling rules are the same run once.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use warpdiff_device::{LaunchLimits, Resources, Settings, Workload};
use warpdiff_emulator::{Launch, Schedule};
use warpdiff_repro::judge::{Alternative, Build, Contents, Interleaving, Observation, Trial, Variation};
use warpdiff_repro::report::Status;
use warpdiff_repro::{Blob, Digest, ReproError, arch_number};
use warpdiff_sandbox::{Child, Error};

use super::once::OnceMap;
use super::{Halt, Ready, Runner, lock, translate};
use crate::capacity;
use crate::child::emulate::{Emulation, ModuleInfo, Refused, Request, Run, configuration};
use crate::turns::CORES;

/// The `timeout` for which a trial gets the emulator's default fuel. A longer one buys more.
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
/// Fuel is what ends a run, the same on every machine. The clock only catches a child that is stuck.
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// As many as the observer lets one card pass for.
const PRETENDED_DEVICES: u32 = 8;

/// Held, by whichever sweep, during a launch so large that two might not fit in memory.
static ALONE: Mutex<()> = Mutex::new(());

#[derive(Default)]
pub(super) struct Emulators {
    idle: Mutex<Vec<Child>>,
    modules: OnceMap<Digest, Result<Arc<ModuleInfo>, Halt>>,
    runs: OnceMap<RunKey, Result<Observation, Halt>>,
}

#[derive(PartialEq, Eq, Hash)]
struct RunKey {
    fingerprint: [u8; 32],
    entry: String,
    inputs: Digest,
    block: [u32; 3],
    params: Vec<i64>,
    alternative: Option<Arc<Alternative>>,
    warp_size: u32,
    interleaving: Interleaving,
    checks: bool,
    is_cell: bool,
}

impl Runner<'_> {
    pub(super) fn emulate_kernel(&self, trial: &Trial) -> Result<Observation, ReproError> {
        self.observe_launch(trial, |ready| {
            let module = self.describe(&ready.built.ptx)?;
            self.predict_refusal(trial, ready, &module)?;
            let key = RunKey {
                fingerprint: module.fingerprint,
                entry: ready.built.compiled.entry.clone(),
                inputs: ready.prepared.inputs_digest(),
                block: trial.point.block,
                params: trial.point.params.clone(),
                alternative: trial.point.alternative.clone(),
                warp_size: trial.point.warp_size,
                interleaving: trial.interleaving,
                checks: trial.checks,
                is_cell: trial.build == Build::AsGiven,
            };
            self.emulators.runs.get_or_make(key, || self.overruns.ration(trial, || self.run_kernel(trial, ready)))
        })
    }

    fn run_kernel(&self, trial: &Trial, ready: &Ready) -> Result<Observation, Halt> {
        let start = Instant::now();
        let emulated = self.emulate_within(ready, self.settings(trial), self.emulator_time_limit(trial));
        let run_ms = Some(start.elapsed().as_secs_f64() * 1e3);
        let Emulation { outcome, buffers, written } = match emulated {
            Err(Halt::Ended(mut stopped)) if stopped.too_heavy => {
                stopped.cell.run_ms = run_ms;
                return Ok(*stopped);
            }
            other => other?,
        };
        let mut observation = translate::outcome(&outcome, self.repro);
        (observation.cell.checked, observation.cell.run_ms) = (trial.checks, run_ms);
        if outcome.stop.is_none() {
            observation.results = vec![Contents { buffers: self.keep_all(&ready.prepared, buffers)?, repeats: 1 }];
            observation.written = written;
        }
        Ok(observation)
    }

    fn patience(&self) -> f64 {
        self.repro.timeout().div_duration_f64(USUAL_TIMEOUT).max(1.0)
    }

    pub(super) fn emulator_time_limit(&self, trial: &Trial) -> Duration {
        TIME_LIMIT.mul_f64(self.patience() * self.overruns.share(trial))
    }

    pub fn settings(&self, trial: &Trial) -> Settings {
        let as_given = trial.build == Build::AsGiven;
        let track_writes = !as_given && trial.interleaving == Interleaving::Forward;
        let workload = Workload::Launch { count: as_given, track_writes, injection: None };
        Settings {
            schedule: match trial.interleaving {
                Interleaving::Forward => Schedule::Forward,
                Interleaving::Reverse => Schedule::Reverse,
                Interleaving::Seeded(seed) => Schedule::Seeded(seed),
            },
            checks: trial.checks,
            checked_bytes: warpdiff_repro::Limits::current().checked_buffers,
            // Our own builds may need more stack than the user's does.
            ample_stack: !as_given,
            // Every address moves, so that an output which holds one shows as free to vary.
            moved: trial.interleaving != Interleaving::Forward,
            varied: trial.interleaving != Interleaving::Forward,
            warp_size: trial.point.warp_size,
            devices: if trial.variation == Variation::MoreDevices { PRETENDED_DEVICES } else { trial.point.devices },
            fuel: (Launch::DEFAULT_FUEL as f64 * self.patience() * self.overruns.share(trial)) as u64,
            threads: CORES.threads_for_one_turn(),
            ..Settings::new(workload, arch_number(&trial.point.arch).unwrap_or_default())
        }
    }

    /// Holds the launch against the limits of the cell's target.
    fn predict_refusal(&self, trial: &Trial, ready: &Ready, module: &ModuleInfo) -> Result<(), Halt> {
        let compiled = &ready.built.compiled;
        let kernel = module.kernels.iter().find(|kernel| kernel.name == compiled.entry);
        let kernel =
            kernel.ok_or_else(|| Halt::ended(Status::Unsupported, "the emulator finds no such kernel in the PTX"))?;
        // Our own builds may need more than the user's does, and a reference is wanted all the same.
        let as_given = trial.build == Build::AsGiven;
        let resources = Resources {
            registers: compiled.registers.filter(|_| as_given),
            static_shared: if as_given { compiled.static_shared.unwrap_or(kernel.resources.static_shared) } else { 0 },
            ..kernel.resources.clone()
        };
        let invocation = &ready.prepared.invocation;
        let mut launch = configuration(invocation);
        launch.cluster = launch.cluster.or(kernel.required_cluster);
        let limits = LaunchLimits::of_target(arch_number(&trial.point.arch).unwrap_or_default());
        resources.check(&limits, &launch, invocation.shared_opt_in).map_err(|refusal| {
            Halt::Ended(Box::new(translate::failure(
                Status::LaunchError,
                Some(refusal.code.driver_name()),
                &refusal.reason,
            )))
        })
    }

    pub fn describe(&self, ptx: &Blob) -> Result<Arc<ModuleInfo>, Halt> {
        self.emulators.modules.get_or_make(ptx.digest(), || self.ask(ptx, None, TIME_LIMIT).map(Arc::new))
    }

    pub fn emulate(&self, ready: &Ready, settings: Settings) -> Result<Emulation, Halt> {
        self.emulate_within(ready, settings, TIME_LIMIT.mul_f64(self.patience()))
    }

    fn emulate_within(&self, ready: &Ready, settings: Settings, limit: Duration) -> Result<Emulation, Halt> {
        let compiled = &ready.built.compiled;
        let invocation = ready.prepared.invocation.clone();
        let run = Run { entry: compiled.entry.clone(), symbols: compiled.symbols.clone(), invocation, settings };
        self.ask(&ready.built.ptx, Some(run), limit)
    }

    /// Borrows an idle child, or starts one. A child that fails is not given back.
    fn ask<T: DeserializeOwned>(&self, ptx: &Blob, run: Option<Run>, limit: Duration) -> Result<T, Halt> {
        let request = Request { ptx: ptx.bytes().clone(), sources: self.repro.files().keys().cloned().collect(), run };
        let size = request.run.as_ref().map_or(0, Run::footprint);
        let alone = capacity::is_large(size).then(|| lock(&ALONE));
        let idle = if alone.is_some() { None } else { lock(&self.emulators.idle).pop() };
        let mut child = idle
            .map_or_else(|| self.children.emulator(size), Ok)
            .map_err(|why| Halt::skipped(format!("the emulator {why}")))?;
        let answer: Result<T, Refused> = child.call(&request, limit).map_err(|why| {
            let said = translate::clipped(child.take_output().trim());
            let mut observation = Observation::ended(Status::Skipped, format!("the emulator {why} {said}").trim_end());
            observation.too_heavy = matches!(why, Error::TimedOut | Error::OutOfMemory(_));
            Halt::Ended(Box::new(observation))
        })?;
        lock(&self.emulators.idle).extend(alone.is_none().then_some(child));
        answer.map_err(|refused| match refused {
            Refused::Module(why) => Halt::ended(Status::Unsupported, why),
            Refused::Symbol(why) => Halt::Rejected(ReproError::new("symbols", why)),
        })
    }
}
