//! Launches: whether a card would refuse one, and running it.

use std::rc::Rc;
use std::sync::Arc;

use warpdiff_emulator::{Footprint, Launch, LoadedModule, Outcome, Stop, StopKind};

use crate::error::{Result, refuse};
use crate::kernels::Kernel;
use crate::mirror::EVERYWHERE;
use crate::order::clock::Stamp;
use crate::queue::Work;
use crate::{Card, Code, Configuration, Device, Halt, Host, NodeParams, Resources, Workload};

/// Where the emulator cuts a launch's output short.
const MAX_PRINTED_AT_ONCE: usize = 1 << 20;
const MAX_PRINTED: usize = 8 << 20;
/// What a launch costs beside its instructions, so that endless empty launches run out of fuel too.
pub(crate) const LAUNCH_FUEL: u64 = 5000;
/// More than any card has.
const MOST_MULTIPROCESSORS: u64 = 256;

pub(crate) struct KernelWork {
    pub kernel: u64,
    pub device: u32,
    /// As it was asked for.
    pub configuration: Configuration,
    pub uses_handles: bool,
    module: Arc<LoadedModule>,
    entry: String,
    pub name: Arc<str>,
    frame: u32,
    launch: Launch,
}

impl KernelWork {
    pub fn parameters(&self) -> &[Vec<u8>] {
        &self.launch.params
    }

    pub fn params(&self) -> NodeParams {
        NodeParams::Kernel {
            kernel: self.kernel,
            configuration: self.configuration,
            parameters: self.parameters().to_vec(),
        }
    }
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
    let (mut limits, raised) = (card.limits(), kernel.attributes(card).max_dynamic_shared);
    if let Some(raised) = raised {
        limits.shared_per_block_opt_in = raised.saturating_add(kernel.code.static_shared);
    }
    limits.blocks_per_cluster = kernel.largest_cluster(card);
    let resources = Resources { registers: kernel.usage.map(|usage| usage.registers), ..Resources::of(&kernel.code) };
    resources.check(&limits, configuration, raised.is_some())?;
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
        configuration: Configuration,
        parameters: Vec<Vec<u8>>,
        stream: u64,
        host: &mut dyn Host,
    ) -> Result {
        let stream = self.stream_for_work(stream)?;
        self.kernels.get(kernel)?;
        let work = self.kernel_work(kernel, configuration, parameters, self.streams[stream].device);
        let work = work.inspect_err(|_| self.captures.invalidate_at(stream))?;
        self.submit(stream, work, host)
    }

    pub(crate) fn kernel_work(
        &mut self,
        handle: u64,
        configuration: Configuration,
        parameters: Vec<Vec<u8>>,
        device: u32,
    ) -> Result<Work> {
        self.note_use(device);
        let (module, card) = (self.loaded(self.kernels.get(handle)?.module, device)?, self.card_of(device));
        let kernel = self.kernels.get(handle)?;
        let whole = Configuration { cluster: configuration.cluster.or(kernel.required_cluster(card)), ..configuration };
        if self.settings.is_process() {
            check(card, kernel, &whole)?;
        }
        Ok(Work::Kernel(Rc::new(KernelWork {
            kernel: handle,
            device,
            configuration,
            uses_handles: kernel.uses_handles,
            module,
            entry: kernel.code.name.clone(),
            name: kernel.name.clone(),
            frame: kernel.usage.unwrap_or_default().frame,
            launch: whole.launch(parameters),
        })))
    }

    fn prepare(&mut self, work: &KernelWork) -> Launch {
        let (mut launch, settings) = (work.launch.clone(), &self.settings);
        let limits = &mut self.contexts.of(work.device).limits;
        (launch.schedule, launch.warp_size, launch.fuel) = (settings.schedule, settings.warp_size, settings.fuel);
        (launch.checks, launch.checked_bytes) = (settings.checks, settings.checked_bytes);
        (launch.defer_unset, launch.footprint) = (settings.is_process(), settings.checks_order());
        (launch.uneven_clock, launch.heap_limit) = (settings.uneven_clock, limits.heap());
        (launch.has_handles, launch.threads) = (settings.is_process(), settings.threads);
        launch.gives_up_early = settings.is_process() && settings.sampling.is_none();
        launch.memory_limit = launch.memory_limit.max(16 * settings.checked_bytes);
        let stack = limits.stack_for(work.frame.into());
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
        if !self.settings.is_process() {
            let mut outcome = self.emulator.launch(&work.module, &work.entry, &launch);
            let footprint = outcome.footprint.take().unwrap_or_default();
            self.last_outcome = Some(outcome);
            return Ok(footprint);
        }
        let mut outcome = match self.settings.sampling {
            Some(_) => self.sample(work, launch)?,
            None => self.emulate(work, &launch).0,
        };
        self.settings.fuel = self.settings.fuel.saturating_sub(LAUNCH_FUEL);
        let footprint = outcome.footprint.take().unwrap_or_default();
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

    /// Takes its cost from the fuel, and answers that too.
    pub(crate) fn emulate(&mut self, work: &KernelWork, launch: &Launch) -> (Outcome, u64) {
        let restrictions = self.restrictions(work.device);
        let (mut outcome, cost) =
            self.emulator.restricted(&restrictions, |it| it.launch_or_replay(&work.module, &work.entry, launch));
        self.explain_barred(work.device, &mut outcome);
        self.settings.fuel = self.settings.fuel.saturating_sub(cost);
        (outcome, cost)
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
