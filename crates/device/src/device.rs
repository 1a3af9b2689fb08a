//! The device's state, and the way from a command to the file that carries it out.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use warpdiff_emulator::{Emulator, Finding, Injection, Launch, Outcome, Schedule, Suppression};

use crate::advice::Advices;
use crate::allocations::Allocations;
use crate::capture::Captures;
use crate::error::Result;
use crate::events::Events;
use crate::graph::{Graphs, Task};
use crate::kernels::Kernels;
use crate::order::Order;
use crate::peers::Contexts;
use crate::pools::Pools;
use crate::queue::{Flush, Queue, Work};
use crate::sampling::Sampler;
use crate::streams::Streams;
use crate::textures::Arrays;
use crate::virtual_memory::VirtualMemory;
use crate::{Caller, Card, Code, Command, Error, Failure, Host, Race, Region, Reply, Sample, Sampling, Space};

const MAX_FINDINGS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub workload: Workload,
    pub sm: u32,
    pub devices: u32,
    pub warp_size: u32,
    pub schedule: Schedule,
    pub checks: bool,
    /// How much of the memory that a launch touches the race checker follows at once.
    pub checked_bytes: u64,
    /// For all the launches together.
    pub fuel: u64,
    /// The most threads that one launch may run on.
    pub threads: usize,
    /// The card's make-up differs from the usual run's.
    pub varied: bool,
    /// Allocations have other addresses than in the usual run.
    pub moved: bool,
    /// The device's clocks leap at each reading.
    pub uneven_clock: bool,
    /// The host gets other values for the unset bytes of this one among [`Observed::unset_given`].
    pub changed_unset: Option<usize>,
    /// The stack limit does not bind. It was chosen for another build, whose frames are not this one's.
    pub ample_stack: bool,
    /// Queued work waits until something needs it. Order is checked only when work runs as it is issued.
    pub deferred: bool,
    /// Only part of each heavy kernel is run, and nothing but the [`Sample`] counts.
    pub sampling: Option<Sampling>,
    /// What the assembler said of each kernel, by its name in the PTX.
    pub usage: HashMap<String, Usage>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Workload {
    /// One launch whose every buffer is an output. It stands for several targets, so its caller checks their limits.
    Launch { count: bool, track_writes: bool, injection: Option<Injection> },
    /// A process, which sees only what it copies back.
    Process { has_threads: bool },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub registers: u32,
    /// The bytes of its own stack frame.
    pub frame: u32,
}

impl Settings {
    pub fn new(workload: Workload, sm: u32) -> Self {
        let usual = Launch::new([1; 3], [1; 3], Vec::new());
        Self {
            workload,
            sm,
            warp_size: usual.warp_size,
            schedule: usual.schedule,
            checks: true,
            checked_bytes: usual.checked_bytes,
            fuel: usual.fuel,
            threads: usual.threads,
            varied: false,
            moved: false,
            uneven_clock: false,
            changed_unset: None,
            ample_stack: false,
            deferred: false,
            devices: 1,
            sampling: None,
            usage: HashMap::new(),
        }
    }

    pub(crate) fn is_process(&self) -> bool {
        matches!(self.workload, Workload::Process { .. })
    }

    pub(crate) fn checks_order(&self) -> bool {
        self.checks && self.is_process() && !self.deferred
    }
}

/// What the device saw of all its work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observed {
    /// Faults inside kernels.
    pub findings: Vec<Finding>,
    /// Faults between operations.
    pub races: Vec<Race>,
    /// Unset bytes that the host was given, by where they came from. Each is a fault only if the host uses them.
    pub unset_given: Vec<Finding>,
    /// The start of what kernels printed.
    pub printed: String,
    /// What they printed after the host's last wait.
    pub undelivered: String,
    pub suppressed: BTreeSet<Suppression>,
    pub used_approximate: bool,
    pub used_unverified: bool,
    /// A library's result was rounded, which a card may do otherwise.
    pub library_rounded: bool,
    /// The checkers watched every launch.
    pub checked: bool,
    /// The highest ordinal of a device that was given a kernel or memory.
    pub last_device_used: u32,
    /// The program chose a device, and it asked for one that is not there.
    pub selected_device: bool,
    pub lacked_device: bool,
    pub sample: Option<Sample>,
}

pub struct Device {
    pub(crate) settings: Settings,
    pub(crate) emulator: Emulator,
    pub(crate) kernels: Kernels,
    pub(crate) allocations: Allocations,
    pub(crate) arrays: Arrays,
    pub(crate) contexts: Contexts,
    pub(crate) pools: Pools,
    pub(crate) advices: Advices,
    pub(crate) virtual_memory: VirtualMemory,
    pub(crate) sampler: Sampler,
    pub(crate) streams: Streams,
    pub(crate) events: Events,
    pub(crate) captures: Captures,
    pub(crate) graphs: Graphs,
    pub(crate) queue: Queue,
    pub(crate) order: Order,
    pub(crate) observed: Observed,
    /// Of the command in hand.
    pub(crate) caller: Caller,
    pub(crate) last_outcome: Option<Outcome>,
    /// A kernel's fault that the host has learnt of.
    pub(crate) sticky: Option<Error>,
    last_errors: HashMap<u64, Code>,
    last_handle: u64,
}

impl Device {
    pub fn new(settings: Settings) -> Self {
        let (mut emulator, order) = (Emulator::new(), Order::default());
        let card = Card { sm: settings.sm, warp_size: settings.warp_size, varied: settings.varied, ordinal: 0 };
        Self {
            allocations: Allocations::new(&mut emulator, &settings),
            contexts: Contexts::new(card, settings.devices),
            streams: Streams::new(settings.devices.max(1)),
            pools: Pools::default(),
            advices: Advices::default(),
            virtual_memory: VirtualMemory::default(),
            sampler: Sampler::default(),
            observed: Observed { checked: settings.checks, ..Observed::default() },
            kernels: Kernels::default(),
            arrays: Arrays::default(),
            events: Events::default(),
            captures: Captures::default(),
            graphs: Graphs::default(),
            queue: Queue::default(),
            caller: Caller::default(),
            last_outcome: None,
            sticky: None,
            last_errors: HashMap::new(),
            last_handle: 0x1000,
            settings,
            emulator,
            order,
        }
    }

    pub fn card(&self) -> Card {
        self.card_of(self.ordinal())
    }

    pub fn card_of(&self, ordinal: u32) -> Card {
        Card { sm: self.settings.sm, warp_size: self.settings.warp_size, varied: self.settings.varied, ordinal }
    }

    pub fn execute(&mut self, caller: &Caller, command: Command, host: &mut dyn Host) -> Result<Reply> {
        self.caller = caller.clone();
        if !is_chance(&command) {
            self.sampler.trace(&caller.function);
        }
        let result = match &self.sticky {
            Some(fault) if !survives_faults(&command) => Err(fault.clone().into()),
            _ => self.dispatch(command, host),
        };
        self.observed.lacked_device |= matches!(&result, Err(Failure::Error(it)) if it.code == Code::InvalidDevice);
        match &result {
            Err(Failure::Error(error)) if error.code != Code::NotReady && !caller.uses_driver() => {
                self.last_errors.insert(caller.thread, error.code);
            }
            _ => {}
        }
        self.renew_watches(host);
        if self.settings.sampling.is_some() {
            self.collect_sample();
        }
        result
    }

    pub fn into_observed(self) -> Observed {
        match self.settings.sampling {
            Some(_) => Observed { sample: Some(self.sampler.into_sample()), ..Observed::default() },
            None => Observed { races: self.order.into_races(), ..self.observed },
        }
    }

    /// The stack of the place that allocated each [`BUFFER`](crate::BUFFER).
    pub fn allocated_by(&self) -> Vec<Vec<u64>> {
        self.allocations.places()
    }

    pub(crate) fn note_use(&mut self, device: u32) {
        self.observed.last_device_used = self.observed.last_device_used.max(device);
    }

    /// Goes on as if no kernel had faulted, which no card does.
    pub fn forget_fault(&mut self) {
        self.sticky = None;
        self.queue.forget_fault();
    }

    /// Those of kernels, so far.
    pub fn findings(&self) -> &[Finding] {
        &self.observed.findings
    }

    /// What the assembler said of a kernel that has yet to be asked for.
    pub fn note_usage(&mut self, kernel: &str, usage: Option<Usage>) {
        match usage {
            Some(usage) => self.settings.usage.insert(kernel.to_owned(), usage),
            None => self.settings.usage.remove(kernel),
        };
    }

    /// All that the emulator said of the latest launch.
    pub fn take_outcome(&mut self) -> Option<Outcome> {
        self.last_outcome.take()
    }

    /// The live ones, and the modules' variables.
    pub fn allocations(&self) -> impl Iterator<Item = (Region, Space)> {
        self.allocations.iter().filter(|it| it.is_live).map(|it| (it.region, it.space))
    }

    /// The bytes of device memory as they are now.
    pub fn contents(&self, region: Region) -> Option<&[u8]> {
        self.emulator.read(region.address, usize::try_from(region.size).ok()?)
    }

    /// For each byte of an allocation, whether a kernel wrote it. Only a workload that tracks writes can tell.
    pub fn written(&self, address: u64) -> Option<Vec<bool>> {
        self.emulator.written(address)
    }

    /// Handles are never used again, so a stale one is always told from a live one.
    pub(crate) fn new_handle(&mut self) -> u64 {
        self.last_handle += self.card().vary(16, 32);
        self.last_handle
    }

    /// Launches that go wrong on the same lines give one finding.
    pub(crate) fn note(&mut self, finding: Finding) {
        let findings = &mut self.observed.findings;
        match findings.iter().position(|known| known.is_like(&finding)) {
            Some(at) => findings[at].count = findings[at].count.saturating_add(finding.count),
            None if findings.len() < MAX_FINDINGS => findings.push(finding),
            None => {}
        }
    }

    fn dispatch(&mut self, command: Command, host: &mut dyn Host) -> Result<Reply> {
        let last_error = |code: Option<Code>| Reply::Value(code.map_or(0, |code| code as u64));
        Ok(match command {
            Command::Hint => Reply::Done,
            Command::StreamHint(stream) => {
                let stream = self.stream_for_work(stream)?;
                self.submit(stream, Work::Marker, host)?.into()
            }
            Command::SelectDevice(device) => self.select(device)?.into(),
            Command::CurrentDevice => u64::from(self.ordinal()).into(),
            Command::RequireDevice(device) => u64::from(self.existing(device)?).into(),
            Command::SetPeerAccess { peer, is_enabled } => self.set_peer_access(peer, is_enabled)?.into(),
            Command::Refuse(error) => return Err(error.into()),
            Command::TakeLastError => last_error(self.last_errors.remove(&self.caller.thread)),
            Command::PeekLastError => last_error(self.last_errors.get(&self.caller.thread).copied()),
            Command::GetLimit(limit) => self.contexts.of(self.ordinal()).limits.get(limit)?.into(),
            Command::SetLimit(limit, value) => {
                self.wait_for_device(Flush::Printed, host)?;
                self.contexts.of(self.ordinal()).limits.set(limit, value)?.into()
            }
            Command::Synchronize => self.synchronize_device(host)?.into(),
            Command::Settle => self.wait_for_device(Flush::Nothing, host)?.into(),
            Command::Idle => self.run_pending(None, host)?.into(),
            Command::Reset => self.reset(host)?.into(),

            Command::LoadModule(module) => self.load_module(module)?.into(),
            Command::GetKernel { module, name } => self.kernels.find(module, name, &self.settings)?.into(),
            Command::GetVariable { module, name } => Reply::Region(self.variable(module, name)?),
            Command::ShareVariable { module, name } => Reply::Region(self.share_variable(module, name, host)?),
            Command::DescribeKernel(kernel) => Reply::Kernel(self.kernels.get(kernel)?.facts(self.card())),
            Command::SetKernelAttribute { kernel, attribute, value } => {
                let card = self.card();
                self.kernels.get_mut(kernel)?.set_attribute(card, attribute, value)?.into()
            }
            Command::Occupancy { kernel, threads, dynamic_shared } => {
                self.kernels.get(kernel)?.reported_occupancy(self.card(), threads, dynamic_shared)?.into()
            }
            Command::SharedForOccupancy { kernel, threads, blocks } => {
                self.kernels.get(kernel)?.shared_for_occupancy(self.card(), threads, blocks)?.into()
            }
            Command::ClusterOccupancy { kernel, configuration } => {
                self.kernels.get(kernel)?.resident_clusters(self.card(), &configuration).into()
            }
            Command::Launch { kernel, configuration, parameters, stream } => {
                self.launch(kernel, configuration, parameters, stream, host)?.into()
            }
            Command::Compute { routine, stream } => self.submit_routine(routine, stream, host)?.into(),

            Command::Allocate { space, size, name } => self.allocate(space, size, name, host)?.into(),
            Command::Free { space, address } => self.free(space, address, host)?.into(),
            Command::AllocateAsync { size, stream } => self.allocate_async(size, None, stream, host)?.into(),
            Command::AllocateFromPool { size, pool, stream } => {
                self.allocate_async(size, Some(pool), stream, host)?.into()
            }
            Command::FreeAsync { address, stream } => self.free_async(address, stream, host)?.into(),
            Command::Register(region) => self.register(region, host)?.into(),
            Command::DescribePointer(address) => Reply::Pointer(self.allocations.around(address).map(|it| it.space)),
            Command::DeviceOfPointer(address) => u64::from(self.allocation_around(address)?.home.device).into(),
            Command::RegionOfPointer(address) => Reply::Region(self.allocation_around(address)?.region),
            Command::Pool(command) => self.pool_command(command)?,
            Command::Virtual(command) => self.virtual_command(command, host)?,
            Command::Advise { region, advice, location } => self.advise(region, advice, location)?.into(),
            Command::GetAdvice(region, advice) => Reply::Location(self.advice(region, advice)?),
            Command::Prefetch { region, to, stream } => self.prefetch(region, to, stream, host)?.into(),
            Command::FreeMemory => (self.card().memory() - self.allocations.held()).into(),
            Command::Preset { address, bytes, unset } => self.preset(address, bytes, unset)?.into(),
            Command::Copy { to, from, extent, transfer } => self.copy(to, from, extent, transfer, host)?.into(),
            Command::CopyToVariable { variable, offset, from, transfer } => {
                self.copy_variable(variable, offset, from, true, transfer, host)?.into()
            }
            Command::CopyFromVariable { variable, offset, to, transfer } => {
                self.copy_variable(variable, offset, to, false, transfer, host)?.into()
            }
            Command::Fill { to, pattern, extent, stream, timing } => {
                self.fill(to, pattern, extent, stream, timing, host)?.into()
            }
            Command::Fetch { from, to } => self.fetch(from, to, host)?.into(),
            Command::Release(address) => self.take_back(address, host)?.into(),
            Command::HostAccess(access) => {
                self.check_host_access(&access, None);
                Reply::Done
            }

            Command::CreateArray(shape) => self.create_array(shape, host)?.into(),
            Command::FreeArray(array) => self.free_array(array, host)?.into(),
            Command::DescribeArray(array) => Reply::Array(self.arrays.get(array)?.0),
            Command::LocateInArray { array, at, extent } => Reply::Pitched(self.arrays.locate(array, at, extent)?),
            Command::CreateTexture { resource, sampler } => self.create_texture(resource, sampler)?.into(),
            Command::DestroyTexture(texture) => self.destroy_texture(texture, host)?.into(),
            Command::EncodeTensorMap(request) => Reply::TensorMap(Box::new(request.encode(self.card())?)),

            Command::CreateStream { flags, priority } => self.create_stream(flags, priority)?.into(),
            Command::DestroyStream(stream) => self.destroy_stream(stream)?.into(),
            Command::StreamFlags(stream) => {
                let stream = self.find_stream(stream)?;
                u64::from(!self.streams[stream].is_blocking).into()
            }
            Command::StreamPriority(stream) => {
                let stream = self.find_stream(stream)?;
                i64::from(self.streams[stream].priority).cast_unsigned().into()
            }
            Command::StreamDevice(stream) => {
                let stream = self.find_stream(stream)?;
                u64::from(self.streams[stream].device).into()
            }
            Command::StreamId(stream) => {
                let stream = self.find_stream(stream)?;
                (self.streams[stream].lane as u64 + self.card().vary(1, 100)).into()
            }
            Command::GetStreamAttribute { stream, attribute } => {
                Reply::Attribute(self.stream_attribute(stream, attribute)?)
            }
            Command::SetStreamAttribute { stream, attribute, value } => {
                self.set_stream_attribute(stream, attribute, value)?.into()
            }
            Command::CopyStreamAttributes { to, from } => self.copy_stream_attributes(to, from)?.into(),
            Command::SynchronizeStream(stream) => self.synchronize_stream(stream, Flush::Printed, host)?.into(),
            Command::QueryStream(stream) => self.synchronize_stream(stream, Flush::Query, host)?.into(),
            Command::HostFunction { function, arguments, stream } => {
                self.host_function(function, arguments, stream, host)?.into()
            }
            Command::CreateEvent { flags } => self.create_event(flags)?.into(),
            Command::DestroyEvent(event) => self.events.destroy(event)?.into(),
            Command::RecordEvent { event, stream } => self.record_event(event, stream, host)?.into(),
            Command::WaitForEvent { event, stream } => self.wait_for_event(event, stream, host)?.into(),
            Command::RecordExternal { event, stream } => {
                self.capture_external(event, stream, Task::RecordEvent(event))?.into()
            }
            Command::WaitForExternal { event, stream } => {
                self.capture_external(event, stream, Task::WaitForEvent(event))?.into()
            }
            Command::SynchronizeEvent(event) => self.synchronize_event(event, Flush::Printed, host)?.into(),
            Command::QueryEvent(event) => self.synchronize_event(event, Flush::Query, host)?.into(),
            Command::ElapsedTime { start, end } => Reply::Milliseconds(self.elapsed_time(start, end)?),

            Command::BeginCapture { stream, mode } => self.begin_capture(stream, mode, None)?.into(),
            Command::BeginCaptureInto { stream, mode, graph, after } => {
                self.begin_capture(stream, mode, Some((graph, after)))?.into()
            }
            Command::DescribeCapture(stream) => Reply::Capture(self.describe_capture(stream)?),
            Command::MoveCapture { stream, after, replaces } => self.move_capture(stream, after, replaces)?.into(),
            Command::EndCapture(stream) => self.end_capture(stream)?.into(),
            Command::CaptureStatus(stream) => self.describe_capture(stream)?.status.into(),
            Command::ExchangeCaptureMode(mode) => (self.captures.exchange_mode(self.caller.thread, mode) as u64).into(),
            Command::Instantiate { graph, flags } => self.instantiate(graph, flags)?.into(),
            Command::LaunchGraph { instance, stream } => self.launch_graph(instance, stream, host)?.into(),
            Command::Graph(command) => self.graph_command(command)?,
            Command::DestroyGraph(graph) => self.destroy_graph(graph)?.into(),
            Command::DestroyInstance(instance) => self.graphs.destroy_instance(instance)?.into(),
        })
    }

    /// Of the current device. A fault outlives this, as it does on a card.
    fn reset(&mut self, host: &mut dyn Host) -> Result {
        if let Err(Failure::Halt(halt)) = self.wait_for_device(Flush::Printed, host) {
            return Err(halt.into());
        }
        let card = self.card();
        self.free_all(card.ordinal, host)?;
        self.contexts.reset(card);
        self.streams.reset(card.ordinal).into_iter().for_each(|stream| self.captures.leave(stream));
        self.events.reset(card.ordinal);
        self.arrays.retain(|address| self.allocations.at(address).is_some());
        Ok(())
    }
}

fn survives_faults(command: &Command) -> bool {
    matches!(
        command,
        Command::TakeLastError
            | Command::PeekLastError
            | Command::SelectDevice(_)
            | Command::CurrentDevice
            | Command::RequireDevice(_)
            | Command::Reset
            | Command::Idle
            | Command::Release(_)
            | Command::HostAccess(_)
    )
}

/// How often it comes depends on timing.
fn is_chance(command: &Command) -> bool {
    matches!(command, Command::Idle | Command::HostAccess(_) | Command::QueryStream(_) | Command::QueryEvent(_))
}
