//! When queued work runs, and what the host learns when it waits.
//!
//! There are two orders. Both are legal on a card, and they are as far apart as can be: either everything runs as it is
//! issued, or nothing runs until the host waits for it, and then the newest work whose turn has come goes first.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use crate::allocations::{Allocation, Owner};
use crate::copy::{CopyWork, FillWork};
use crate::error::{Result, refuse};
use crate::events::Time;
use crate::graph::Task;
use crate::launch::KernelWork;
use crate::order::clock::{Clock, Lane, Stamp};
use crate::order::history::Touch;
use crate::order::{Effects, Issued};
use crate::streams::StreamId;
use crate::{Actor, Caller, Code, Device, Error, Failure, Halt, Host, Routine, Use, Workload};

const MAX_PENDING: usize = 256;
/// A host that asks this often about a kernel that hangs is waiting for it.
const MAX_QUERIES: u32 = 10_000;

#[derive(Clone)]
pub(crate) enum Work {
    Kernel(Rc<KernelWork>),
    Routine(Routine, Caller),
    Copy(CopyWork),
    Fill(FillWork),
    HostFunction {
        function: u64,
        arguments: [u64; 3],
    },
    Allocate(Allocation),
    Free(Allocation),
    Record {
        event: usize,
        time: Time,
    },
    Wait {
        event: usize,
    },
    /// A conditional node reads the condition at this address.
    Test(u64),
    /// It only takes its turn.
    Marker,
    /// A captured call that will keep its graph from being instantiated.
    Invalid(Error),
}

impl Work {
    fn actor(&self) -> Actor {
        match self {
            Self::Kernel(kernel) => Actor::Kernel(kernel.name.clone()),
            Self::Record { event, .. } | Self::Wait { event } => Actor::Event(*event),
            _ => Actor::Call,
        }
    }
}

/// What a wait does about the lines that kernels have printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flush {
    Printed,
    Nothing,
    /// Nothing, and it may answer that the work is not done.
    Query,
}

/// A kernel that cannot end by itself. On a card, the host or another stream might yet release it.
struct Hang {
    stamp: Stamp,
    reason: String,
    host_has_written: bool,
    queries: u32,
}

#[derive(Default)]
pub(crate) struct Queue {
    pending: Vec<(Issued, Work)>,
    /// Memory that is freed in stream order is kept for work that does not follow the free, so that this shows as a race.
    freed: Vec<(Stamp, u64)>,
    /// A kernel's fault. It becomes sticky when the host next waits, as on a card the launch has long returned by then.
    fault: Option<Error>,
    hang: Option<Hang>,
}

impl Queue {
    pub fn fail(&mut self, fault: Error) {
        self.fault.get_or_insert(fault);
    }

    pub fn forget_fault(&mut self) {
        self.fault = None;
    }

    pub fn hang(&mut self, stamp: Stamp, reason: String) {
        self.hang = Some(Hang { stamp, reason, host_has_written: false, queries: 0 });
    }

    pub fn has_stopped(&self) -> bool {
        self.fault.is_some() || self.hang.is_some()
    }

    pub fn note_host_write(&mut self) {
        self.hang.iter_mut().for_each(|hang| hang.host_has_written = true);
    }

    /// The newest work that `wanted` covers and that follows nothing else which is pending.
    fn take_next(&mut self, wanted: Option<&Clock>) -> Option<(Issued, Work)> {
        let heads: BTreeMap<Lane, usize> =
            self.pending.iter().enumerate().rev().map(|(at, (issued, _))| (issued.stamp.lane, at)).collect();
        let is_ready = |&at: &usize| {
            let issued = &self.pending[at].0;
            wanted.is_none_or(|wanted| wanted.covers(issued.stamp))
                && heads.values().all(|&other| other == at || !issued.clock.covers(self.pending[other].0.stamp))
        };
        let next = heads.values().copied().filter(is_ready).max()?;
        Some(self.pending.remove(next))
    }
}

fn cannot_overlap() -> Halt {
    Halt::Unsupported(
        "a kernel waits for the host or for another stream, and the emulator runs one thing at a time".into(),
    )
}

impl Device {
    /// Adds work to a stream, or to the graph that it is being captured into.
    pub(crate) fn submit(&mut self, stream: StreamId, work: Work, host: &mut dyn Host) -> Result {
        if self.captures.holds(stream) {
            return self.capture(stream, Task::Work(work));
        }
        let caller = self.caller.clone();
        let clock = self.issue(self.streams[stream].lane, self.streams.predecessors(stream), work, &caller, host)?;
        self.streams.advance(stream, clock, &self.order);
        Ok(())
    }

    /// Answers the clock of the work itself.
    pub(crate) fn issue(
        &mut self,
        lane: Lane,
        after: Clock,
        work: Work,
        caller: &Caller,
        host: &mut dyn Host,
    ) -> Result<Clock, Halt> {
        let issued = self.order.issue(lane, after, work.actor(), caller);
        if !self.settings.deferred {
            return self.run(issued, &work, host);
        }
        let clock = issued.clock.clone();
        self.queue.pending.push((issued, work));
        if self.queue.pending.len() > MAX_PENDING {
            self.run_pending(None, host)?;
        }
        Ok(clock)
    }

    pub(crate) fn run_pending(&mut self, wanted: Option<&Clock>, host: &mut dyn Host) -> Result<(), Halt> {
        while let Some((issued, work)) = self.queue.take_next(wanted) {
            self.run(issued, &work, host)?;
        }
        Ok(())
    }

    fn run(&mut self, issued: Issued, work: &Work, host: &mut dyn Host) -> Result<Clock, Halt> {
        let is_marker = matches!(work, Work::Record { .. } | Work::Wait { .. } | Work::Marker);
        match &self.queue.hang {
            Some(hang) if issued.clock.covers(hang.stamp) => return Ok(issued.clock),
            Some(_) if !is_marker => return Err(cannot_overlap()),
            _ if self.queue.fault.is_some() && !is_marker => return Ok(issued.clock),
            _ => {}
        }
        self.release_freed(&issued.clock);
        let effects = match self.perform(&issued, work, host) {
            Ok(effects) => effects,
            Err(Failure::Halt(halt)) => return Err(halt),
            Err(Failure::Error(fault)) => {
                self.queue.fail(fault);
                Effects::default()
            }
        };
        if !self.settings.checks_order() {
            return Ok(issued.clock);
        }
        let (emulator, allocations) = (&self.emulator, &self.allocations);
        let contents = |address: u64| {
            let found =
                allocations.at(address).and_then(|it| emulator.read(it.device_address, it.region.size as usize));
            found.unwrap_or_default()
        };
        Ok(self.order.check(issued, effects, &contents))
    }

    fn perform(&mut self, issued: &Issued, work: &Work, host: &mut dyn Host) -> Result<Effects> {
        let touches = match work {
            Work::Kernel(kernel) => {
                let footprint = self.run_kernel(kernel, issued.stamp, host)?;
                return Ok(Effects::of_kernel(footprint, &self.allocations));
            }
            Work::Routine(routine, caller) if self.settings.sampling.is_some() => {
                self.sample_routine(routine, caller, host)?
            }
            Work::Routine(routine, caller) => self.run_routine(routine, caller, host)?,
            Work::Copy(copy) => self.run_copy(copy, host)?,
            Work::Fill(fill) => self.run_fill(fill, host)?,
            &Work::HostFunction { function, arguments } => {
                self.call_host(function, arguments, &issued.clock, host)?;
                self.order.note_host_function(&issued.clock);
                Vec::new()
            }
            Work::Allocate(allocation) => {
                if allocation.owner == Owner::Graph {
                    self.queue.freed.retain(|&(_, address)| address != allocation.region.address);
                    self.allocations.release(&mut self.emulator, allocation.region.address);
                    self.place(allocation)?;
                }
                vec![Touch::whole(allocation, Use::Allocates)]
            }
            Work::Free(allocation) => {
                self.queue.freed.push((issued.stamp, allocation.region.address));
                vec![Touch::whole(allocation, Use::Frees)]
            }
            Work::Record { time, .. } => {
                time.set(Some(Instant::now()));
                Vec::new()
            }
            &Work::Test(condition) => {
                self.allocations.at(condition).map(|it| Touch::whole(it, Use::Reads)).into_iter().collect()
            }
            Work::Wait { .. } | Work::Marker | Work::Invalid(_) => Vec::new(),
        };
        if touches.iter().any(|touch| touch.kind == Use::Writes) {
            self.sampler.note_write();
        }
        Ok(Effects::of_touches(touches))
    }

    /// Releases the memory whose free comes before this clock, or has been waited for.
    fn release_freed(&mut self, clock: &Clock) {
        let order = &self.order;
        let due: Vec<_> = self.queue.freed.extract_if(.., |&mut (free, _)| order.follows(clock, free)).collect();
        for (_, address) in due {
            self.allocations.release(&mut self.emulator, address);
            self.order.history.forget(address);
        }
    }

    /// For the work of every device.
    pub(crate) fn wait_for_device(&mut self, flush: Flush, host: &mut dyn Host) -> Result {
        self.wait_for(&self.order.outstanding(), flush, host)
    }

    pub(crate) fn wait_for(&mut self, clock: &Clock, flush: Flush, host: &mut dyn Host) -> Result {
        self.run_pending(Some(clock), host)?;
        if let Some(hang) = self.queue.hang.as_mut().filter(|hang| clock.covers(hang.stamp)) {
            hang.queries += 1;
            if flush == Flush::Query && hang.queries < MAX_QUERIES {
                return refuse(Code::NotReady, "a kernel is still running");
            }
            return Err(self.hung(host).unwrap_or_else(|halt| halt).into());
        }
        self.pull_unwatched(host)?;
        self.order.wait(clock, &self.caller);
        self.release_freed(clock);
        self.pools.release_surplus();
        if flush == Flush::Printed {
            self.deliver_printed(host)?;
        }
        self.sticky.clone_from(&self.queue.fault);
        self.sticky.clone().map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// It hangs on a card too only if nothing else could have released it.
    fn hung(&mut self, host: &mut dyn Host) -> Result<Halt, Halt> {
        self.run_pending(None, host)?;
        self.take_changes(crate::mirror::EVERYWHERE, host)?;
        let has_threads = matches!(self.settings.workload, Workload::Process { has_threads: true });
        let may_be_released = has_threads && !self.allocations.agreed.is_empty();
        let hang = self.queue.hang.as_ref().filter(|hang| !hang.host_has_written && !may_be_released);
        Ok(hang.map_or_else(cannot_overlap, |hang| Halt::Hangs(hang.reason.clone())))
    }

    pub(crate) fn deliver_printed(&mut self, host: &mut dyn Host) -> Result<(), Halt> {
        match std::mem::take(&mut self.observed.undelivered) {
            text if text.is_empty() => Ok(()),
            text => host.print(&text),
        }
    }
}
