//! Fault injection: runs the kernel on the emulator many times, each with one PTX instruction's result corrupted.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use warpdiff_device::{Settings, Workload};
use warpdiff_emulator::{Injection, Model, StopKind};
use warpdiff_repro::inject::{Campaign, CampaignReport, Effect, FaultModel, InjectionRecord, InjectionTarget};
use warpdiff_repro::judge::{Build, Point, Trial};
use warpdiff_repro::report::{Engine, Status, shape_label};
use warpdiff_repro::{Bytes, Repro, ReproError, mix};

use crate::child::emulate::Emulation;
use crate::runner::{Halt, Ready, Runner, source_line};
use crate::setup::Setup;
use crate::sweep::{StopOnDrop, cores};
use crate::turns::CORES;
use crate::{Machine, SweepError, SweepOptions};

const MODELS: [FaultModel; 4] = [FaultModel::OneBit, FaultModel::TwoBits, FaultModel::Random, FaultModel::Zero];
/// A run that takes this many times the instructions of the clean one has hung.
const HANG_FACTOR: u64 = 50;

/// The clean run at one shape.
struct Golden {
    point: Point,
    ready: Ready,
    settings: Settings,
    injectable: u64,
    buffers: Vec<Bytes>,
}

impl Machine {
    /// At the repro's first toolkit, target, flags and params. `progress` gets the injections done and their total.
    pub fn inject(
        &self,
        repro: &Repro,
        campaign: &Campaign,
        progress: &mut dyn FnMut(u64, u64) -> ControlFlow<()>,
    ) -> Result<CampaignReport, SweepError> {
        self.inject_with(repro, campaign, &SweepOptions::default(), progress)
    }

    pub fn inject_with(
        &self,
        repro: &Repro,
        campaign: &Campaign,
        options: &SweepOptions,
        progress: &mut dyn FnMut(u64, u64) -> ControlFlow<()>,
    ) -> Result<CampaignReport, SweepError> {
        campaign.validate()?;
        let repro = &warpdiff_paste::prepare(repro)?.repro;
        Campaign::check_subject(repro)?;
        let setup = Setup::new(self, repro, &SweepOptions { engine: Some(Engine::Emulator), ..options.clone() })?;
        let stop = Arc::new(AtomicBool::new(false));
        let runner = &Runner::new(repro, &setup, self.children.interruptible(stop.clone()));
        let points = chosen_points(repro, setup.plan.points(repro), campaign)?;
        let indices: Vec<u64> = campaign.replay.map_or_else(|| (0..campaign.count).collect(), |index| vec![index]);
        let (sender, results) = mpsc::channel();
        let work = || -> Result<(Vec<Golden>, Vec<String>), SweepError> {
            let (account, running) = (CORES.account(), || !stop.load(Ordering::Relaxed));
            let in_turn = |point| account.take(&running).map(|_turn| golden_run(runner, point));
            let (goldens, left_out) = golden_runs(runner, points, in_turn)?;
            let next = AtomicUsize::new(0);
            let take = || indices.get(next.fetch_add(1, Ordering::Relaxed)).filter(|_| running());
            thread::scope(|scope| {
                for _ in 0..cores() {
                    scope.spawn(|| {
                        std::iter::from_fn(take).try_for_each(|&index| {
                            let _turn = account.take(&running)?;
                            sender.send(inject_one(runner, repro, campaign, &goldens, index)).ok()
                        })
                    });
                }
            });
            Ok((goldens, left_out))
        };
        thread::scope(|scope| {
            let _stop = StopOnDrop(stop.clone());
            let (worker, mut records) = (scope.spawn(work), Vec::new());
            while !worker.is_finished() && records.len() < indices.len() {
                records.extend(results.recv_timeout(Duration::from_millis(100)));
                if progress(records.len() as u64, indices.len() as u64).is_break() {
                    return Err(SweepError::Cancelled);
                }
            }
            let (goldens, left_out) = worker.join().or(Err(anyhow::anyhow!("a thread of the campaign panicked")))??;
            records.extend(results.try_iter());
            Ok(CampaignReport::new(campaign, &goldens[0].point, records, &left_out))
        })
    }
}

/// The first row of the matrix: each shape that the repro asks for, or the one that the campaign names.
fn chosen_points(repro: &Repro, mut points: Vec<Point>, campaign: &Campaign) -> Result<Vec<Point>, ReproError> {
    let axes = repro.axes();
    points.truncate(if axes.blocks_guessed && campaign.block.is_none() { 1 } else { axes.blocks.len() });
    points.retain(|point| campaign.block.as_ref().is_none_or(|block| block.trim() == shape_label(point.block)));
    let shapes: Vec<String> = axes.blocks.iter().copied().map(shape_label).collect();
    if points.is_empty() {
        Err(ReproError::new("block", format!("name one of the repro's shapes: {}", shapes.join(", "))))
    } else {
        Ok(points)
    }
}

/// With the shapes at which the kernel fails by itself, and why. `run` gives nothing once the campaign is stopped.
fn golden_runs(
    runner: &Runner,
    points: Vec<Point>,
    run: impl Fn(Point) -> Option<Result<Golden, Halt>>,
) -> Result<(Vec<Golden>, Vec<String>), SweepError> {
    let (mut goldens, mut left_out) = (Vec::new(), Vec::new());
    for point in points {
        let shape = shape_label(point.block);
        match run(point).ok_or(SweepError::Cancelled)? {
            Ok(golden) => goldens.push(golden),
            Err(Halt::Rejected(error)) => return Err(error.into()),
            Err(Halt::Ended(observation)) => {
                left_out.push(format!("block {shape} ({})", observation.cell.error.unwrap_or_default()))
            }
        }
    }
    match runner.slip() {
        _ if !goldens.is_empty() => Ok((goldens, left_out)),
        Some(slip) => Err(slip.into()),
        None => Err(ReproError::new(
            "source",
            format!("faults are injected into a kernel that runs, and this one does not: {}", left_out.join("; ")),
        )
        .into()),
    }
}

fn golden_run(runner: &Runner, point: Point) -> Result<Golden, Halt> {
    let trial = Trial::emulated(&point, Build::AsGiven);
    let (ready, settings) = (runner.ready(&trial)?, runner.settings(&trial));
    let observation = runner.on_emulator(&trial).map_err(Halt::Rejected)?;
    if observation.cell.status != Status::Match {
        return Err(Halt::Ended(Box::new(observation)));
    }
    let Emulation { outcome, buffers, .. } = runner.emulate(&ready, settings.clone())?;
    let injectable = outcome.counts.map_or(0, |counts| counts.injectable);
    if injectable == 0 {
        return Err(Halt::skipped("no instruction has a destination"));
    }
    let fuel =
        outcome.instructions.saturating_mul(HANG_FACTOR).saturating_add(1_000_000).min(settings.fuel.saturating_mul(2));
    Ok(Golden {
        point,
        buffers: filled_in(&ready, buffers),
        ready,
        settings: Settings { fuel, ..settings },
        injectable,
    })
}

fn filled_in(ready: &Ready, buffers: Vec<Option<Bytes>>) -> Vec<Bytes> {
    buffers
        .into_iter()
        .zip(ready.prepared.initial())
        .map(|(after, before)| after.unwrap_or_else(|| before.bytes().clone()))
        .collect()
}

/// Everything about it follows from the seed and the index, which is what makes it replayable.
fn inject_one(runner: &Runner, repro: &Repro, campaign: &Campaign, goldens: &[Golden], index: u64) -> InjectionRecord {
    let shapes = goldens.len() as u64;
    let golden = &goldens[(index % shapes) as usize];
    let model = campaign.model.unwrap_or(MODELS[(index / shapes % 4) as usize]);
    let seed = mix(campaign.seed, index);
    let injection = Injection {
        site: ((u128::from(mix(seed, 0)) * u128::from(golden.injectable)) >> 64) as u64,
        seed: mix(seed, 1),
        model: match model {
            FaultModel::OneBit => Model::OneBit,
            FaultModel::TwoBits => Model::TwoBits,
            FaultModel::Random => Model::Random,
            FaultModel::Zero => Model::Zero,
        },
    };
    let record =
        |effect, target, detail| InjectionRecord { index, model, block: golden.point.block, effect, target, detail };
    let workload = Workload::Launch { count: false, track_writes: false, injection: Some(injection) };
    let Emulation { outcome, buffers, .. } =
        match runner.emulate(&golden.ready, Settings { workload, ..golden.settings.clone() }) {
            Ok(emulation) => emulation,
            Err(Halt::Ended(observation)) if observation.too_heavy => {
                return record(Effect::Hung, None, observation.cell.error);
            }
            Err(Halt::Ended(observation)) => return record(Effect::NotInjected, None, observation.cell.error),
            Err(Halt::Rejected(error)) => return record(Effect::NotInjected, None, Some(error.to_string())),
        };
    let Some(hit) = outcome.injected else { return record(Effect::NotInjected, None, None) };
    let (file, line) = source_line(hit.location.as_ref(), repro).unzip();
    let (before, after) = (format!("{:#x}", hit.before), format!("{:#x}", hit.after));
    let target = Some(InjectionTarget {
        file,
        line,
        opcode: hit.opcode,
        block_index: hit.block,
        thread: hit.thread,
        before,
        after,
    });
    match outcome.stop {
        Some(stop) if matches!(stop.kind, StopKind::Deadlock | StopKind::EndlessLoop | StopKind::OutOfFuel) => {
            record(Effect::Hung, target, Some(stop.message))
        }
        Some(stop) => record(Effect::Crashed, target, Some(stop.message)),
        None => {
            let damage = golden.ready.prepared.damage(&golden.buffers, &filled_in(&golden.ready, buffers));
            record(if damage.is_some() { Effect::Corrupted } else { Effect::Masked }, target, damage)
        }
    }
}
