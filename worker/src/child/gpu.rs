//! The worker's side of the GPU children. This process never loads the driver.

use std::env;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use warpdiff_cuda::{Card, DriverFiles, GpuFailure, GpuFailureKind, GpuRequest, Image, KernelResources};
use warpdiff_device::{Configuration, Resources};
use warpdiff_repro::{Bytes, Invocation};
use warpdiff_sandbox::{Child, Error, Policy};

use super::gpu_server::{CARDS_KIND, Collected, KIND, Step};
use super::pool::Purpose;
use super::{Children, obituary};
use crate::capacity;

const MEMORY: u64 = 8 << 30;
const THREADS: u32 = 256;
const FRAME: usize = 2 << 30;
/// Once a request's distinct results are this large, no further repeat starts.
const RESULT_BYTES: usize = 256 << 20;
const ORDERED_REPEATS: usize = 1000;
/// The operator's choice of cards, which the driver reads.
const PASSED_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"];

#[derive(Clone, Debug, Default)]
pub struct GpuOutcome {
    /// Each distinct set of final buffer contents, with how many repeats gave it. The counts fall short of `repeat`
    /// after a failure, and when the time or the room for results is spent.
    pub results: Vec<(Vec<Bytes>, u32)>,
    /// For each of the first repeats, an index into `results`.
    pub order: Vec<u32>,
    pub failure: Option<GpuFailure>,
    /// What `printf` and `assert` wrote in the repeat that failed, or else in the first.
    pub printed: String,
    /// The median time of one launch alone; 0 if none finished.
    pub run_ms: f64,
    /// Per thread, in the code that the card ran.
    pub registers: Option<u32>,
}

/// Runs one repro's cells on one card. A child that faults or hangs is replaced.
pub struct GpuSession {
    children: Children,
    card: Card,
    child: Result<Child, String>,
    /// The buffer contents that the child has from the last request.
    sent: Vec<Bytes>,
}

impl Children {
    /// The cards in this machine, or why there is none.
    pub fn cards(&self) -> Result<Vec<Card>, String> {
        let mut child = spawn_with_driver(self, CARDS_KIND)?;
        match child.receive::<Result<Vec<Card>, GpuFailure>>(self.time_limit) {
            Ok(Ok(cards)) if cards.is_empty() => Err("the NVIDIA driver sees no card".into()),
            Ok(Ok(cards)) => Ok(cards),
            Ok(Err(failure)) => Err(format!("the NVIDIA driver does not start: {failure}")),
            Err(error) => Err(obituary("the NVIDIA driver", &error, &mut child)),
        }
    }

    /// Returns at once, while the child makes its context.
    pub fn gpu(&self, card: &Card) -> GpuSession {
        self.session(card, fresh(self, card))
    }

    /// A context that is warm already, and not the last such.
    pub(crate) fn spare_gpu(&self, card: &Card) -> Option<GpuSession> {
        Some(self.session(card, Ok(self.waiting(&Purpose::Gpu(card.ordinal), 1)?.child)))
    }

    fn session(&self, card: &Card, child: Result<Child, String>) -> GpuSession {
        GpuSession { children: self.clone(), card: card.clone(), child, sent: Vec::new() }
    }
}

fn fresh(children: &Children, card: &Card) -> Result<Child, String> {
    children.fresh(&Purpose::Gpu(card.ordinal)).map(|fresh| fresh.child)
}

/// A child that is started `ahead` of need is waited for, so that one with no context never joins the pool.
pub(super) fn start(children: &Children, ordinal: u32, ahead: bool) -> Result<Child, String> {
    let (mut child, limit) = (spawn_with_driver(children, KIND)?, children.time_limit);
    let started =
        child.send(&ordinal, limit).and_then(|()| if ahead { child.call(&Step::WarmUp, limit) } else { Ok(Ok(())) });
    started
        .map_err(|error| obituary("the GPU process", &error, &mut child))?
        .map_err(|failure: GpuFailure| failure.message)?;
    Ok(child)
}

fn spawn_with_driver(children: &Children, kind: &str) -> Result<Child, String> {
    let driver = DriverFiles::find()?;
    let grant = |policy: &mut Policy| {
        grant_driver(policy, driver);
        capacity::widen(policy, capacity::largest_launch());
    };
    children.spawn(kind, grant).map_err(|error| error.to_string())
}

pub(crate) fn grant_driver(policy: &mut Policy, driver: DriverFiles) {
    policy.env.push(("LD_LIBRARY_PATH".into(), driver.libraries.into()));
    // A cache would carry one stranger's code to the next.
    policy.env.push(("CUDA_CACHE_DISABLE".into(), "1".into()));
    policy.env.extend(PASSED_VARIABLES.iter().filter_map(|&name| Some((name.into(), env::var_os(name)?))));
    (policy.read, policy.devices) = (driver.read, driver.devices);
    (policy.memory, policy.threads, policy.frame) = (MEMORY, THREADS, FRAME);
}

impl GpuSession {
    pub fn run(&mut self, request: &GpuRequest) -> GpuOutcome {
        self.run_within(request, request.timeout)
    }

    /// Each launch is held to `limit`, and the repeats still go on until the request's own timeout.
    pub(crate) fn run_within(&mut self, request: &GpuRequest, limit: Duration) -> GpuOutcome {
        let (mut outcome, mut times) = (GpuOutcome::default(), Vec::new());
        outcome.failure = self.repeat(request, limit, &mut outcome, &mut times).err();
        times.sort_by(f64::total_cmp);
        outcome.run_ms = times.get(times.len() / 2).copied().unwrap_or_default();
        self.recover_from(outcome.failure.as_ref());
        outcome
    }

    /// Loads code ahead of the request that needs it, which meets any failure again.
    pub(crate) fn load(&mut self, image: Image, limit: Duration) {
        let failure = self.step_within::<()>(&Step::Load(image), limit).err();
        self.recover_from(failure.as_ref());
    }

    fn recover_from(&mut self, failure: Option<&GpuFailure>) {
        use GpuFailureKind::{Fault, Internal, Timeout};
        if failure.is_some_and(|failure| matches!(failure.kind, Fault | Timeout | Internal)) {
            self.child = fresh(&self.children, &self.card);
            self.sent.clear();
        }
    }

    fn repeat(
        &mut self,
        request: &GpuRequest,
        limit: Duration,
        outcome: &mut GpuOutcome,
        times: &mut Vec<f64>,
    ) -> Result<(), GpuFailure> {
        self.begin(request)?;
        let (mut time_spent, mut bytes_kept) = (Duration::ZERO, 0);
        while times.len() < request.repeat.max(1) as usize && bytes_kept < RESULT_BYTES {
            let kernel: KernelResources = self.step(&Step::Repeat)?;
            outcome.registers = Some(kernel.registers);

            let started = Instant::now();
            let (launched, printed) = self.await_launch(limit)?;
            time_spent += started.elapsed();
            let collected = launched.and_then(|milliseconds| {
                times.push(milliseconds);
                self.answer()
            });
            if outcome.results.is_empty() || collected.is_err() {
                outcome.printed = printed;
            }
            let collected =
                collected.map_err(|failure| name_the_limit(failure, &self.card, kernel, &request.invocation))?;
            let index = if let Collected::Again(index) = collected { index } else { outcome.results.len() };
            outcome.order.extend((outcome.order.len() < ORDERED_REPEATS).then_some(index as u32));
            bytes_kept += record(collected, &request.invocation, &mut outcome.results)
                .ok_or_else(|| internal("the GPU process sent buffers that were not asked for".into()))?;
            if time_spent >= request.timeout {
                break;
            }
        }
        Ok(())
    }

    fn begin(&mut self, request: &GpuRequest) -> Result<(), GpuFailure> {
        let (mut request, mut unchanged) = (Box::new(request.clone()), Vec::new());
        let contents = request.invocation.buffers.iter().map(|buffer| buffer.contents.clone()).collect();
        let before = std::mem::replace(&mut self.sent, contents);
        for (index, (buffer, before)) in request.invocation.buffers.iter_mut().zip(before).enumerate() {
            if buffer.contents == before {
                buffer.contents = Bytes::default();
                unchanged.push(index);
            }
        }
        self.step(&Step::Begin { request, unchanged })
    }

    /// The launch's own result, and what it printed.
    fn await_launch(&mut self, timeout: Duration) -> Result<(Result<f64, GpuFailure>, String), GpuFailure> {
        let child = self.child()?;
        let launched = child.receive(timeout).unwrap_or_else(|error| match error {
            Error::TimedOut => {
                let message = format!("the kernel was still running after {} s", timeout.as_secs_f64());
                Err(GpuFailure::new(GpuFailureKind::Timeout, message))
            }
            _ => Err(internal(obituary("the GPU process", &error, child))),
        });
        Ok((launched, child.take_output()))
    }

    fn step<T: DeserializeOwned>(&mut self, step: &Step) -> Result<T, GpuFailure> {
        self.step_within(step, self.children.time_limit)
    }

    fn step_within<T: DeserializeOwned>(&mut self, step: &Step, limit: Duration) -> Result<T, GpuFailure> {
        let child = self.child()?;
        child.call(step, limit).unwrap_or_else(|error| Err(internal(obituary("the GPU process", &error, child))))
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T, GpuFailure> {
        let limit = self.children.time_limit;
        let child = self.child()?;
        child.receive(limit).unwrap_or_else(|error| Err(internal(obituary("the GPU process", &error, child))))
    }

    fn child(&mut self) -> Result<&mut Child, GpuFailure> {
        self.child.as_mut().map_err(|why| internal(why.clone()))
    }
}

/// Counts one repeat's result. Answers with the bytes that it adds, or `None` if it does not fit the invocation.
fn record(collected: Collected, invocation: &Invocation, results: &mut Vec<(Vec<Bytes>, u32)>) -> Option<usize> {
    let changed = match collected {
        Collected::Again(index) => {
            results.get_mut(index)?.1 += 1;
            return Some(0);
        }
        Collected::New(changed) => changed,
    };
    let added = changed.iter().flatten().map(|bytes| bytes.len()).sum();
    let buffers = invocation.buffers.iter().enumerate().map(|(index, buffer)| {
        let contents = changed.get(index)?.as_ref().unwrap_or(&buffer.contents);
        (contents.len() == buffer.contents.len()).then(|| contents.clone())
    });
    results.push((buffers.collect::<Option<_>>()?, 1));
    Some(added)
}

/// The driver says only that a launch is invalid. The emulator's check says which limit, in the words it uses itself.
fn name_the_limit(
    mut failure: GpuFailure,
    card: &Card,
    kernel: KernelResources,
    invocation: &Invocation,
) -> GpuFailure {
    if failure.kind != GpuFailureKind::Refused {
        return failure;
    }
    let launch = super::emulate::configuration(invocation);
    let needs = Resources {
        registers: Some(kernel.registers),
        static_shared: kernel.static_shared,
        max_threads: Some(kernel.max_threads),
        required_threads: None,
    };
    if let Some(limit) = limit_broken(card, &needs, &launch, invocation.shared_opt_in) {
        failure.message = limit;
    }
    failure
}

/// `kernel` is as the driver describes it.
pub(crate) fn limit_broken(
    card: &Card,
    kernel: &Resources,
    launch: &Configuration,
    shared_opt_in: bool,
) -> Option<String> {
    // The driver's largest block also reflects registers, so it means launch bounds only when those are not the cause.
    let unbounded = Resources { max_threads: None, ..kernel.clone() };
    let checked =
        [&unbounded, kernel].into_iter().try_for_each(|kernel| kernel.check(&card.limits, launch, shared_opt_in));
    checked.err().map(|error| error.reason)
}

fn internal(message: String) -> GpuFailure {
    GpuFailure::new(GpuFailureKind::Internal, message)
}
