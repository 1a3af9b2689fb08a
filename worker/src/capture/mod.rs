//! Lists a program's launches, and turns one into a kernel repro with its real arguments and buffers.

mod arguments;
mod kernel;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use anyhow::anyhow;
use serde_json::{Map, Value, json};
use warpdiff_repro::capture::{CaptureRequest, Captured};
use warpdiff_repro::judge::{Build, Point, Trial};
use warpdiff_repro::report::{Engine, shape_label};
use warpdiff_repro::{Blob, Repro, ReproError};
use warpdiff_runtime::{Snapshot, capture_plan};

use crate::child::Children;
use crate::program::{Ran, launches};
use crate::runner::{Halt, Runner, binary_for};
use crate::setup::Setup;
use crate::sweep::StopOnDrop;
use crate::{Machine, SweepError, SweepOptions};
use arguments::Described;
use kernel::{CapturedKernel, Source};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A kernel must opt in to more shared memory than this.
const USUAL_SHARED: u64 = 48 << 10;

impl Machine {
    /// Runs the program once: on the card, if there is one that runs the build. `Break` from `watch` cancels it.
    pub fn capture(
        &self,
        repro: &Repro,
        request: &CaptureRequest,
        options: &SweepOptions,
        watch: &mut dyn FnMut() -> ControlFlow<()>,
    ) -> Result<Captured, SweepError> {
        request.validate(repro)?;
        let prepared = &warpdiff_paste::prepare(repro)?.repro;
        let setup = &Setup::new(self, prepared, options)?;
        let trial = &choose(prepared, setup, request, options)?;
        let stop = Arc::new(AtomicBool::new(false));
        let children = &self.children.interruptible(stop.clone());
        let runner = &Runner::new(prepared, setup, children.clone());
        let capture = Capture { machine: self, children, runner, setup, repro, trial };
        thread::scope(|scope| {
            let _stop = StopOnDrop(stop);
            let work = scope.spawn(|| request.launch.map_or_else(|| capture.list(), |launch| capture.take(launch)));
            while !work.is_finished() {
                thread::sleep(POLL_INTERVAL);
                if watch().is_break() {
                    return Err(SweepError::Cancelled);
                }
            }
            work.join().or(Err(anyhow!("the capture's thread panicked")))?
        })
    }
}

fn choose(repro: &Repro, setup: &Setup, request: &CaptureRequest, options: &SweepOptions) -> Result<Trial, ReproError> {
    let fits = |point: &Point| {
        request.toolkit.as_ref().is_none_or(|wanted| format!("{}.", point.toolkit).starts_with(&format!("{wanted}.")))
            && request.arch.as_ref().is_none_or(|wanted| *wanted == point.arch)
            && request.flags.as_ref().is_none_or(|wanted| wanted.trim() == point.flags)
    };
    let mut points: Vec<Point> = setup.plan.points(repro).into_iter().filter(fits).collect();
    points.sort_by_cached_key(|point| setup.toolkit(&point.toolkit).ok().and_then(|toolkit| toolkit.nvcc()).is_none());
    let point = points
        .first()
        .ok_or_else(|| ReproError::new("", "the repro has no build with that toolkit, arch and flags"))?;
    let runs_on_card = setup.card.as_ref().is_ok_and(|card| binary_for(&point.arch, card.sm).is_some());
    let engine = match options.engine {
        // Only the emulator sees a script's launches.
        _ if repro.is_script() => Engine::Emulator,
        chosen => chosen.unwrap_or(if runs_on_card { Engine::Gpu } else { Engine::Emulator }),
    };
    Ok(Trial { engine, ..Trial::emulated(point, Build::AsGiven) })
}

fn failed(halt: Halt) -> SweepError {
    match halt.settle() {
        Ok(seen) => anyhow!(seen.cell.error.unwrap_or_default()).into(),
        Err(slip) => slip.into(),
    }
}

/// Why the run ended early, if it did.
fn interruption(ran: &Ran) -> Option<String> {
    match (&ran.journal.end, &ran.exit) {
        (Some(end), _) => Some(end.reason().to_owned()),
        (_, Err(error)) => Some(format!("the program {error}")),
        (_, Ok(exit)) => (!exit.0.success()).then(|| format!("the program {exit}")),
    }
}

struct Capture<'a> {
    machine: &'a Machine,
    children: &'a Children,
    runner: &'a Runner<'a>,
    setup: &'a Setup<'a>,
    /// As it was given.
    repro: &'a Repro,
    trial: &'a Trial,
}

impl Capture<'_> {
    fn run(&self, capture: Option<(u64, String)>) -> Result<Ran, SweepError> {
        if self.repro.is_script() {
            return self.runner.run_script(self.trial, capture.map(|(launch, _)| launch)).map_err(failed);
        }
        let program = self.runner.program(self.trial).map_err(failed)?;
        let _turn = (self.trial.engine == Engine::Gpu).then(|| self.machine.turns.take());
        self.runner.run_program(self.trial, &program, capture).map_err(failed)
    }

    fn origin(&self) -> String {
        let Point { toolkit, arch, .. } = &self.trial.point;
        let place = match &self.setup.card {
            Ok(card) if self.trial.engine == Engine::Gpu => card.name.as_str(),
            _ => "the CPU emulator",
        };
        match self.repro.is_script() {
            true => format!("The script ran on {place}, as {arch} and with toolkit {toolkit}."),
            false => format!("The program was built for {arch} with toolkit {toolkit}, and ran on {place}."),
        }
    }

    fn list(&self) -> Result<Captured, SweepError> {
        let ran = self.run(None)?;
        let early = interruption(&ran).map(|why| format!("The list may be incomplete: {why}."));
        Ok(Captured {
            launches: launches(&ran.journal),
            repro: None,
            notes: [self.origin()].into_iter().chain(early).collect(),
        })
    }

    /// What the observer must know to capture on a card.
    fn plan(&self, launch: u64) -> Result<(Blob, String), SweepError> {
        let ptx = self.runner.program(self.trial).map_err(failed)?.code.ptx.clone();
        let module = self.runner.describe(&ptx).map_err(failed)?;
        let kernels = module.kernels.iter().map(|kernel| (kernel.name.as_str(), &kernel.parameter_sizes[..]));
        Ok((ptx, capture_plan(launch, kernels)))
    }

    fn take(&self, launch: u64) -> Result<Captured, SweepError> {
        let (own, plan) = (!self.repro.is_script()).then(|| self.plan(launch)).transpose()?.unzip();
        let ran = self.run(Some((launch, plan.unwrap_or_default())))?;
        let launches = launches(&ran.journal);
        let Some(snapshot) = Snapshot::read(&ran.journal.calls, &ran.snapshot) else {
            let made: u64 = launches.iter().map(|record| u64::from(record.count)).sum();
            return Err(match interruption(&ran).filter(|_| ran.journal.end.is_some() || ran.exit.is_err()) {
                Some(why) => anyhow!("launch {launch} could not be captured: {why}").into(),
                None => {
                    ReproError::new("launch", format!("there is no launch {launch}: the program makes {made}")).into()
                }
            });
        };
        let point = &self.trial.point;
        let is_loaded = !ran.captured_ptx.is_empty();
        let ptx = own.filter(|_| !is_loaded).unwrap_or_else(|| Blob::new(ran.captured_ptx.clone()));
        let module = self.runner.describe(&ptx).map_err(failed)?;
        let toolkit = self.setup.toolkit(&point.toolkit).map_err(anyhow::Error::msg)?;
        let source = match self.repro.is_script() {
            true => Source::of_script(&ran.journal.script.compiled, &snapshot.launch.kernel),
            false => Some(Source::of_program(self.repro, point)?),
        };
        let subject = CapturedKernel::find(self.children, toolkit, source, point, &snapshot, &ptx.bytes().text());
        let described = Described::new(&snapshot, &subject).map_err(|why| ReproError::new("launch", why))?;
        let resources =
            module.kernels.iter().find(|kernel| kernel.name == snapshot.launch.kernel).map(|it| &it.resources);
        let static_shared = resources.map_or(0, |it| it.static_shared);
        // A program's flags may hold its block size. A package compiles for any, unless the PTX says otherwise.
        let is_bound = resources.is_some_and(|it| it.required_threads.is_some());
        let is_fixed = subject.is_ptx() && (is_bound || !self.repro.is_script());

        let mut notes = vec![self.origin()];
        notes.extend(subject.notes.iter().chain(&described.notes).cloned());
        let mut document = Map::new();
        let title = format!("Launch {launch} of {}", self.repro.title().unwrap_or(self.repro.source_name()));
        document.extend([("title".into(), title.into()), ("notes".into(), notes.join(" ").into())]);
        let given = self.repro.to_json();
        let inherited = ["link", "reported_on", "toolkit", "libraries", "arch", "timeout"];
        document.extend(inherited.into_iter().filter_map(|key| Some((key.to_owned(), given.get(key)?.clone()))));
        document.extend(subject.fields.clone());
        // Its PTX has their lines.
        if subject.is_ptx() && self.repro.is_script() {
            let scripts = given["files"].as_object().into_iter().flatten().filter(|(name, _)| name.ends_with(".py"));
            scripts.for_each(|(name, text)| document["files"][name] = text.clone());
        }
        add_geometry(&mut document, &snapshot, static_shared, is_fixed)?;
        described.add_to(&mut document);
        let repro = Repro::from_json(document.into())?;
        Ok(Captured { launches, repro: Some(repro.to_json()), notes })
    }
}

/// The launch's own shape is the baseline. Other block shapes cover the same threads, and are marked as our guesses.
fn add_geometry(
    document: &mut Map<String, Value>,
    snapshot: &Snapshot,
    static_shared: u32,
    is_fixed: bool,
) -> Result<(), ReproError> {
    let (grid, block, shared) = (snapshot.launch.grid, snapshot.launch.block, snapshot.launch.dynamic_shared);
    let dimensions = (1..3).rfind(|&at| grid[at] != 1 || block[at] != 1).map_or(1, |last| last + 1);
    let volume: u64 = block.iter().map(|&side| u64::from(side)).fold(1, u64::saturating_mul);
    let fixed = is_fixed || snapshot.cooperative || snapshot.cluster.is_some() || volume == 0 || grid.contains(&0);
    let mut set = |key: &str, value: Value| drop(document.insert(key.to_owned(), value));
    let label = |shape: [u32; 3]| if let [x, 1, 1] = shape { json!(x) } else { json!(shape_label(shape)) };
    if fixed {
        set("block", json!([label(block)]));
        set("grid", json!(grid[..dimensions]));
    } else {
        let threads: Vec<u64> = (0..dimensions).map(|at| u64::from(grid[at]) * u64::from(block[at])).collect();
        let usual = Repro::from_json(json!({ "source": "k.cu", "files": { "k.cu": "" }, "threads": threads }))?;
        let others = usual.axes().blocks.iter().copied().filter(|&other| other != block);
        set("block", [block].into_iter().chain(others).map(label).collect());
        set("block_found", true.into());
        set("threads", json!(threads));
    }
    if shared > 0 && !fixed && shared.is_multiple_of(volume) {
        set(
            "shared",
            format!("{} * {}", ["block.x", "block.y", "block.z"][..dimensions].join(" * "), shared / volume).into(),
        );
    } else if shared > 0 {
        set("shared", shared.into());
    }
    let switches = [
        ("shared_opt_in", shared.saturating_add(static_shared.into()) > USUAL_SHARED),
        ("cooperative", snapshot.cooperative),
    ];
    switches.into_iter().filter(|(_, on)| *on).for_each(|(key, _)| set(key, true.into()));
    snapshot.cluster.into_iter().for_each(|cluster| set("cluster", label(cluster)));
    Ok(())
}
