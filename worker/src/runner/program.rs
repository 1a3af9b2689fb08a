//! Trials of a whole program, on either engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use warpdiff_cuda::CompileFailure;
use warpdiff_device::{LaunchLimits, Race, Settings, Usage, Workload};
use warpdiff_repro::judge::{Build, Ending, Execution, Observation, Trial, Variation};
use warpdiff_repro::report::{Binary, Engine, Finding, Level, Status};
use warpdiff_repro::{Digest, ReproError, arch_number};
use warpdiff_runtime::{End, Experiment, Process, Runtime};

use super::buffers::{Buffers, mentioned};
use super::gpu::binary_for;
use super::process::{describe, observation};
use super::{Halt, Runner, translate};
use crate::child::Card;
use crate::program::{Backend, DeviceCode, Executable, Host, HostLines, Ran, Recipe, Run, Start, execution};

/// What starting a process and a context may add to each run, beyond the repro's `timeout`.
const START_UP: Duration = Duration::from_secs(2);
const MAX_REPEATING: Duration = Duration::from_mins(4);

/// A trial that is ready to run.
pub(crate) struct Program {
    pub host: Arc<Host>,
    pub code: Arc<DeviceCode>,
    executable: Arc<Executable>,
}

/// Equal for trials whose emulated runs cannot differ, unless a launch is refused.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct RunKey {
    /// Without its target and its flags.
    trial: Trial,
    executable: Digest,
    fingerprint: [u8; 32],
    /// Each kernel's frame, and its registers if they are enough to limit a block.
    usage: BTreeMap<String, (u32, u32)>,
    registers_per_block: u32,
    fuel: u64,
}

/// What was seen, and whether a launch was refused.
pub(super) type Emulated = Result<(Observation, bool), Halt>;

pub(super) fn halt(end: End) -> Halt {
    let status = if matches!(end, End::Unsupported(_)) { Status::Unsupported } else { Status::Skipped };
    let seen = Observation::ended(status, translate::clipped(end.reason()));
    Halt::Ended(Box::new(Observation { too_heavy: matches!(end, End::TooHeavy(_)), ..seen }))
}

pub(super) fn experiment(variation: Variation) -> Experiment {
    match variation {
        Variation::SlowHost => Experiment::SlowHost,
        Variation::SlowDevice => Experiment::SlowDevice,
        Variation::HiddenError(index) => Experiment::HideError(index),
        Variation::Rounded(index) => Experiment::Rounding(index),
        Variation::MoreDevices => Experiment::MoreDevices,
        Variation::None | Variation::AnotherCard | Variation::ChangedUnset(_) => Experiment::None,
    }
}

fn binary_on(card: &Card, trial: &Trial) -> Result<Binary, Halt> {
    let arch = &trial.point.arch;
    let binary = binary_for(arch, card.sm);
    let binary = binary.ok_or_else(|| Halt::skipped(format!("this card, sm_{}, cannot run {arch}", card.sm)))?;
    Ok(if trial.through_jit || arch.starts_with("compute") { Binary::Jit } else { binary })
}

impl Runner<'_> {
    fn recipe<'a>(&'a self, trial: &'a Trial, build: Build) -> Result<Recipe<'a>, Halt> {
        let point = &trial.point;
        let flags = self.repro.flags_at(&point.flags, point.block, &point.params).map_err(Halt::Rejected)?;
        let toolkit = self.setup.compiler(point).map_err(Halt::skipped)?;
        Ok(Recipe { toolkit, arch: &point.arch, flags: build.apply(flags) })
    }

    /// Only the steps that wait for no other build, so that every core has work.
    pub(super) fn compile_program_ahead(&self, trial: &Trial) {
        match self.recipe(trial, trial.build) {
            Ok(recipe) if trial.engine == Engine::Emulator && trial.build != Build::AsGiven => {
                self.builder.link_ahead(recipe.toolkit);
                if !self.repro.is_project() {
                    drop(self.builder.device_code(&recipe, None));
                }
            }
            Ok(_) => drop(self.program(trial)),
            Err(_) => {}
        }
    }

    /// The emulator takes its PTX apart from the executable, so our own builds borrow the host code of the point's.
    pub fn program(&self, trial: &Trial) -> Result<Program, Halt> {
        let on_card = trial.engine == Engine::Gpu;
        let own = self.recipe(trial, trial.build)?;
        let whole = if on_card { own.clone() } else { self.recipe(trial, Build::AsGiven)? };
        let build = || -> Result<Program, CompileFailure> {
            let host = self.builder.host(&whole)?;
            let code = if own.flags == whole.flags {
                host.code.clone()
            } else {
                self.builder.device_code(&own, Some(&host))?
            };
            let executable =
                self.builder.executable(&whole, if on_card { Runtime::Nvidia } else { Runtime::Emulated })?;
            Ok(Program { host, code, executable })
        };
        self.settle_build(trial, build())
    }

    pub(super) fn observe_program(&self, trial: &Trial) -> Result<Observation, ReproError> {
        let card = (trial.engine == Engine::Gpu).then(|| self.card()).transpose();
        let binary = card.clone().and_then(|card| card.map(|card| binary_on(card, trial)).transpose());
        let mut seen = match binary.clone().and_then(|_| self.program(trial)) {
            Ok(program) => {
                let mut seen = match card {
                    Ok(Some(card)) => self.repeat_on_card(trial, &program, card),
                    _ => self.emulate_once(trial, &program),
                }
                .or_else(Halt::settle)?;
                (seen.ptx, seen.cell.log) = (Some(program.code.ptx.clone()), translate::clipped(&program.code.log));
                seen
            }
            Err(halt) => halt.settle()?,
        };
        if let (Engine::Gpu, Ok(card)) = (trial.engine, self.card()) {
            (seen.cell.device, seen.cell.driver) = (Some(card.name.clone()), Some(card.driver.clone()));
            seen.cell.binary = binary.ok().flatten().unwrap_or(Binary::Jit);
        }
        Ok(seen)
    }

    fn card(&self) -> Result<&Card, Halt> {
        self.setup.card.clone().map_err(|why| Halt::skipped(format!("there is no GPU: {why}")))
    }

    /// One run, on the trial's engine. A capture is a launch's number and its plan.
    pub fn run_program(&self, trial: &Trial, program: &Program, capture: Option<(u64, String)>) -> Result<Ran, Halt> {
        self.run_adjusted(trial, program, capture, |_| ())
    }

    /// `adjust` has the last word on the emulator's settings.
    pub(super) fn run_adjusted(
        &self,
        trial: &Trial,
        program: &Program,
        capture: Option<(u64, String)>,
        adjust: impl FnOnce(&mut Settings),
    ) -> Result<Ran, Halt> {
        let (launch, capture_plan) = capture.unzip();
        let experiment = launch.map_or_else(|| experiment(trial.variation), Experiment::Capture);
        let mut time_limit = self.timeout(trial) + START_UP;
        let backend = if trial.engine == Engine::Gpu {
            let card = self.card()?;
            // The driver assembles the PTX anew in every run, which takes no longer than nvcc did.
            if binary_on(card, trial)? == Binary::Jit {
                time_limit += program.host.took;
            }
            Backend::Card { card, through_jit: trial.through_jit }
        } else {
            let usage = program.host.usage.iter();
            let usage = usage.map(|(kernel, it)| (kernel.clone(), Usage { registers: it.registers, frame: it.stack }));
            let process = Process::Program(program.code.ptx.bytes().text().into_owned());
            self.device_for(trial, process, experiment, time_limit, |settings| {
                settings.workload = Workload::Process { has_threads: program.host.imports.starts_threads() };
                settings.usage = usage.collect();
                adjust(settings);
            })?
        };
        let argv = self.repro.argv_at(&trial.point.params);
        let start = Start::Executable(&program.executable);
        self.builder.run(&Run { start, argv, backend, time_limit, experiment, capture_plan }).map_err(halt)
    }

    /// Of the run's failed calls, races and crash.
    fn host_lines(&self, trial: &Trial, ran: &Ran, program: &Program) -> HostLines {
        let steps = ran.observed.races.iter().flat_map(|race: &Race| &race.timeline.steps);
        let stacks = steps.map(|step| &step.stack[..]).chain(ran.journal.calls.errors.iter().map(|it| &it.callers[..]));
        let in_libraries = ran.observed.findings.iter().chain(&ran.observed.unset_given).map(|it| &it.stack[..]);
        self.lines_of(trial, program, stacks.chain(in_libraries).chain([&ran.journal.crashed_in[..]]))
    }

    /// A fault in a library's work is on the line of the call.
    fn placed(&self, finding: &warpdiff_emulator::Finding, lines: &HostLines) -> Finding {
        let translated = translate::finding(finding, self.repro);
        match lines.locate(&finding.stack) {
            Some(place) => Finding { file: Some(place.file), line: Some(place.line), ..translated },
            None => translated,
        }
    }

    /// Those that are spoken of in what the run found.
    fn buffers(&self, trial: &Trial, ran: &Ran, program: &Program) -> Buffers {
        let found = ran.observed.findings.iter().chain(&ran.observed.unset_given).map(|finding| &finding.message);
        let texts = found.chain(ran.journal.calls.errors.iter().map(|error| &error.text));
        let raced = ran.observed.races.iter().map(|race| format!("`{}`", race.variable));
        let mut wanted: Vec<usize> = texts.flat_map(|text| mentioned(text)).collect();
        raced.for_each(|name| wanted.extend(mentioned(&name)));
        let stacks = ran.allocated_by.iter().filter(|_| !wanted.is_empty()).map(Vec::as_slice);
        Buffers::new(wanted.iter().copied(), &ran.allocated_by, &self.lines_of(trial, program, stacks), self.repro)
    }

    fn lines_of<'s>(&self, trial: &Trial, program: &Program, stacks: impl Iterator<Item = &'s [u64]>) -> HostLines {
        let toolkit = self.setup.toolkit(&trial.point.toolkit);
        let addresses = stacks.flatten().copied().collect();
        toolkit.map(|toolkit| self.builder.host_lines(toolkit, &program.executable, addresses)).unwrap_or_default()
    }

    fn execution(&self, trial: &Trial, ran: &Ran, program: &Program, card: Option<&Card>) -> Result<Execution, Halt> {
        let lines = self.host_lines(trial, ran, program);
        let execution = execution(ran, program.host.imports.starts_threads(), card, &lines).map_err(halt)?;
        let mut execution = Execution {
            stdout: self.keep(execution.stdout.bytes().clone()).map_err(Halt::skipped)?,
            unset_given: ran.observed.unset_given.iter().map(|it| self.placed(it, &lines)).collect(),
            ..execution
        };
        let buffers = self.buffers(trial, ran, program);
        execution.errors.iter_mut().for_each(|error| buffers.rename(&mut error.message));
        execution.unset_given.iter_mut().for_each(|finding| buffers.rename_in(finding));
        Ok(execution)
    }

    fn repeat_on_card(&self, trial: &Trial, program: &Program, card: &Card) -> Result<Observation, Halt> {
        let allowed = self.repro.timeout() + (START_UP * self.repro.repeat()).min(MAX_REPEATING);
        let (mut seen, mut times) = (translate::completed(), Vec::new());
        let repeats = if trial.variation == Variation::None { self.repro.repeat() as usize } else { 1 };
        while times.len() < repeats && times.iter().sum::<Duration>() < allowed {
            let ran = self.run_program(trial, program, None)?;
            times.push(ran.took);
            seen.executions.push(self.execution(trial, &ran, program, Some(card))?);
            if seen.ran_out_of_time() {
                break;
            }
        }
        times.sort();
        seen.cell.run_ms = Some(times[times.len() / 2].as_secs_f64() * 1e3);
        Ok(seen)
    }

    pub(super) fn findings(&self, trial: &Trial, ran: &Ran, program: &Program) -> Vec<Finding> {
        let lines = self.host_lines(trial, ran, program);
        let mut findings: Vec<_> = ran.observed.findings.iter().map(|finding| self.placed(finding, &lines)).collect();
        findings.extend(ran.observed.races.iter().map(|race| translate::race(race, &lines, self.repro)));
        let buffers = self.buffers(trial, ran, program);
        findings.iter_mut().for_each(|finding| buffers.rename_in(finding));
        findings
    }

    fn run_key(&self, trial: &Trial, program: &Program) -> Option<RunKey> {
        let is_alone = self.setup.plan.archs.len() == 1 && self.repro.axes().flags.len() == 1;
        if is_alone || trial.build != Build::AsGiven || program.host.imports.may_see_target() {
            return None;
        }
        let limits = LaunchLimits::of_target(arch_number(&trial.point.arch)?);
        let always_fit = limits.registers_per_block / limits.threads_per_block;
        let usage =
            program.host.usage.iter().map(|(name, it)| (name.clone(), (it.stack, it.registers.max(always_fit))));
        let mut anywhere = trial.clone();
        (anywhere.point.arch, anywhere.point.flags) = Default::default();
        Some(RunKey {
            trial: anywhere,
            executable: program.executable.inputs,
            fingerprint: self.describe(&program.code.ptx).ok()?.fingerprint,
            usage: usage.collect(),
            registers_per_block: limits.registers_per_block,
            fuel: self.settings(trial).fuel,
        })
    }

    /// Cells share a run where they can. A refusal speaks of its target's limits, so each cell has its own.
    fn emulate_once(&self, trial: &Trial, program: &Program) -> Result<Observation, Halt> {
        let (mut is_own, emulate) = (false, || self.emulate_program(trial, program));
        let Some(key) = self.run_key(trial, program) else { return Ok(emulate()?.0) };
        let (seen, was_refused) = self.program_runs.get_or_make(key, || {
            is_own = true;
            emulate()
        })?;
        Ok(if was_refused && !is_own { emulate()?.0 } else { seen })
    }

    /// What the checkers found stands, however the run ended.
    fn emulate_program(&self, trial: &Trial, program: &Program) -> Emulated {
        let ran = self.run_program(trial, program, None)?;
        let mut seen = observation(self.execution(trial, &ran, program, None))?;
        seen.findings = self.findings(trial, &ran, program);
        let is_convicted = seen.findings.iter().any(|finding| finding.level == Level::Error);
        if trial.checks
            && trial.variation == Variation::None
            && !is_convicted
            && matches!(ran.journal.end, Some(End::TooHeavy(_)))
        {
            self.add_sample(trial, program, &mut seen);
        }
        describe(&mut seen.cell, &ran);
        seen.lacked_device = ran.observed.lacked_device;
        let passed = seen.executions.first().is_some_and(|run| run.ending == Ending::Exited(0));
        if trial.checks && trial.variation == Variation::None && passed && program.host.imports.may_see_order() {
            let late = self.run_adjusted(trial, program, None, |it| (it.deferred, it.checks) = (true, false));
            seen.deferred = late.and_then(|ran| self.execution(trial, &ran, program, None)).ok();
        }
        Ok((seen, ran.journal.calls.errors.iter().any(|error| error.refused.is_some())))
    }
}
