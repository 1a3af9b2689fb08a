//! Launches: whether a card would refuse one, and running it.

use std::rc::Rc;
use std::sync::Arc;

use warpdiff_emulator::{Footprint, Launch, LoadedModule, Stop, StopKind};

use crate::error::{Result, refuse};
use crate::kernels::Kernel;
use crate::mirror::EVERYWHERE;
use crate::order::clock::Stamp;
use crate::queue::Work;
use crate::{Card, Code, Configuration, Device, Halt, Host, Resources, Workload};

/// Where the emulator cuts a launch's output short.
const MAX_PRINTED_AT_ONCE: usize = 1 << 20;
const MAX_PRINTED: usize = 8 << 20;
/// What a launch costs beside its instructions, so that endless empty launches run out of fuel too.
const LAUNCH_FUEL: u64 = 5000;
const LARGE_CLUSTER: u32 = 16;
/// More than any card has.
const MOST_MULTIPROCESSORS: u64 = 256;

pub(crate) struct KernelWork {
    module: Arc<LoadedModule>,
    entry: String,
    pub name: Arc<str>,
    frame: u32,
    launch: Launch,
}

impl Configuration {
    pub fn launch(&self, parameters: Vec<Vec<u8>>) -> Launch {
        let mut launch = Launch::new(self.grid, self.block, parameters);
        launch.dynamic_shared = u32::try_from(self.dynamic_shared).unwrap_or(u32::MAX);
        (launch.cooperative, launch.cluster) = (self.cooperative, self.cluster);
        launch.overlaps_previous = self.overlaps_previous;
        launch
    }
}

impl Code {
    /// What a card answers to a kernel that stops so, if it fails there too.
    pub fn of_stop(kind: StopKind) -> Option<Self> {
        match kind {
            StopKind::IllegalAddress | StopKind::StackOverflow => Some(Self::IllegalAddress),
            StopKind::Misaligned => Some(Self::MisalignedAddress),
            StopKind::Trap => Some(Self::LaunchFailure),
            StopKind::Assert => Some(Self::Assert),
            StopKind::IllegalInstruction => Some(Self::IllegalInstruction),
            StopKind::TensorMemoryLeak => Some(Self::TensorMemoryLeak),
            StopKind::InvalidLaunch => Some(Self::InvalidValue),
            StopKind::Deadlock | StopKind::EndlessLoop | StopKind::OutOfFuel | StopKind::Unsupported => None,
        }
    }
}

fn check(card: Card, kernel: &Kernel, configuration: &Configuration) -> Result {
    let mut limits = card.limits();
    if let Some(raised) = kernel.max_dynamic_shared {
        limits.shared_per_block_opt_in = raised.saturating_add(kernel.code.static_shared);
    }
    if kernel.large_clusters && limits.blocks_per_cluster > 0 {
        limits.blocks_per_cluster = LARGE_CLUSTER;
    }
    let resources = Resources { registers: kernel.usage.map(|usage| usage.registers), ..Resources::of(&kernel.code) };
    resources.check(&limits, configuration, kernel.max_dynamic_shared.is_some())?;
    let [threads, blocks] = [configuration.block, configuration.grid].map(warpdiff_emulator::volume);
    let resident = kernel.occupancy(card, threads, configuration.dynamic_shared) * MOST_MULTIPROCESSORS;
    if configuration.cooperative && blocks > resident {
        let why = format!("{blocks} blocks, and no card holds more than {resident} at once");
        return refuse(Code::CooperativeLaunchTooLarge, why);
    }
    Ok(())
}

impl Device {
    pub(crate) fn launch(
        &mut self,
        kernel: u64,
        mut configuration: Configuration,
        parameters: Vec<Vec<u8>>,
        stream: u64,
        host: &mut dyn Host,
    ) -> Result {
        let stream = self.stream_for_work(stream)?;
        let kernel = self.kernels.get(kernel)?;
        configuration.cluster = configuration.cluster.or(kernel.code.required_cluster);
        if self.settings.is_process() {
            check(self.card(), kernel, &configuration).inspect_err(|_| self.captures.invalidate_at(stream))?;
        }
        let work = KernelWork {
            module: kernel.module.clone(),
            entry: kernel.code.name.clone(),
            name: kernel.name.clone(),
            frame: kernel.usage.unwrap_or_default().frame,
            launch: configuration.launch(parameters),
        };
        self.submit(stream, Work::Kernel(Rc::new(work)), host)
    }

    fn prepare(&mut self, work: &KernelWork) -> Launch {
        let (mut launch, settings) = (work.launch.clone(), &self.settings);
        (launch.schedule, launch.warp_size, launch.fuel) = (settings.schedule, settings.warp_size, settings.fuel);
        (launch.checks, launch.checked_bytes) = (settings.checks, settings.checked_bytes);
        (launch.defer_unset, launch.footprint) = (settings.is_process(), settings.checks_order());
        (launch.uneven_clock, launch.heap_limit) = (settings.uneven_clock, self.limits.heap());
        launch.has_handles = settings.is_process();
        launch.memory_limit = launch.memory_limit.max(16 * settings.checked_bytes);
        let stack = self.limits.stack_for(work.frame.into());
        launch.stack_limit = if settings.ample_stack { Launch::MAX_STACK_LIMIT } else { stack };
        if let Workload::Launch { count, injection, .. } = settings.workload {
            (launch.count, launch.injection) = (count, injection);
        }
        launch
    }

    pub(crate) fn run_kernel(
        &mut self,
        work: &KernelWork,
        stamp: Stamp,
        host: &mut dyn Host,
    ) -> Result<Footprint, Halt> {
        self.pull(EVERYWHERE, host)?;
        let launch = self.prepare(work);
        let mut outcome = self.emulator.launch(&work.module, &work.entry, &launch);
        let footprint = outcome.footprint.take().unwrap_or_default();
        if !self.settings.is_process() {
            self.last_outcome = Some(outcome);
            return Ok(footprint);
        }
        self.settings.fuel = self.settings.fuel.saturating_sub(outcome.instructions + LAUNCH_FUEL);
        self.observed.suppressed.append(&mut outcome.suppressed);
        self.observed.used_approximate |= outcome.used_approximate;
        self.observed.used_unverified |= outcome.used_unverified;
        for printed in [&mut self.observed.printed, &mut self.observed.undelivered] {
            *printed += if printed.len() < MAX_PRINTED { &outcome.printed } else { "" };
        }
        outcome.findings.into_iter().for_each(|finding| self.note(finding));
        if outcome.printed.len() >= MAX_PRINTED_AT_ONCE || self.observed.undelivered.len() >= MAX_PRINTED {
            return Err(Halt::TooHeavy("the kernels print more than the emulator keeps".into()));
        }
        self.push_all(host)?;
        outcome.stop.map_or(Ok(()), |stop| self.stopped(&stop, stamp))?;
        Ok(footprint)
    }

    fn stopped(&mut self, stop: &Stop, stamp: Stamp) -> Result<(), Halt> {
        match (stop.kind, Code::of_stop(stop.kind)) {
            (StopKind::OutOfFuel, _) => return Err(Halt::TooHeavy(stop.to_string())),
            (StopKind::Unsupported | StopKind::InvalidLaunch, _) => return Err(Halt::Unsupported(stop.to_string())),
            (_, Some(code)) => self.queue.fail(code.because(stop.to_string())),
            (_, None) => self.queue.hang(stamp, stop.to_string()),
        }
        Ok(())
    }
}
