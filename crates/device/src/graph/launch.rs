//! Launching an instance.

use super::instance::{AUTO_FREE_ON_LAUNCH, Instance, Plan, Step};
use super::{ConditionKind, Task};
use crate::error::{Result, refuse};
use crate::events::Time;
use crate::launch::LAUNCH_FUEL;
use crate::order::clock::{Clock, Lane};
use crate::order::timeline::LaneKind;
use crate::queue::Work;
use crate::{Code, Device, Halt, Host};

struct Lanes<'a> {
    /// The stream's.
    own: Lane,
    branches: &'a mut Vec<Lane>,
}

impl Device {
    pub(crate) fn launch_graph(&mut self, handle: u64, stream: u64, host: &mut dyn Host) -> Result {
        let mut instance = self.graphs.instance(handle)?.clone();
        let stream = self.find_stream(stream)?;
        self.captures.forbid_legacy(stream)?;
        self.captures.forbid_wait(stream)?;
        self.account_for_memory(&instance)?;
        self.streams[stream].clock.join(&instance.latest);
        self.submit(stream, Work::Marker, host)?;

        let start = self.streams[stream].clock.clone();
        for &(condition, value) in instance.plan.family().iter().flat_map(|plan| &plan.defaults) {
            self.run_pending(Some(&start), host)?;
            self.emulator.write(condition, &value.to_le_bytes());
        }
        let mut lanes = Lanes { own: self.streams[stream].lane, branches: &mut instance.branches };
        self.order.note_graph_launch(true);
        let end = self.issue_plan(&instance.plan, start, &mut lanes, host);
        self.order.note_graph_launch(false);
        instance.latest = end?;
        self.streams.advance(stream, instance.latest.clone(), &self.order);
        *self.graphs.instance(handle)? = instance;
        Ok(())
    }

    /// Answers the clock of its end.
    fn issue_plan(&mut self, plan: &Plan, start: Clock, lanes: &mut Lanes, host: &mut dyn Host) -> Result<Clock, Halt> {
        let (mut clocks, mut end): (Vec<Clock>, _) = (Vec::new(), start.clone());
        for step in &plan.steps {
            let mut clock = start.clone();
            step.after.iter().for_each(|&earlier| clock.join(&clocks[earlier]));
            let clock = if step.is_enabled { self.issue_step(step, clock, lanes, host)? } else { clock };
            end.join(&clock);
            clocks.push(clock);
        }
        Ok(end)
    }

    fn issue_step(
        &mut self,
        step: &Step,
        mut clock: Clock,
        lanes: &mut Lanes,
        host: &mut dyn Host,
    ) -> Result<Clock, Halt> {
        match step.task {
            Task::Work(ref work) => {
                let clock = self.issue_in_graph(step, work.clone(), clock, lanes, host)?;
                if let Work::Kernel(kernel) = work {
                    self.streams.note_work(kernel.device, &clock, &self.order);
                }
                Ok(clock)
            }
            Task::Child(_) => self.issue_plan(&step.inner[0], clock, lanes, host),
            Task::WaitForEvent(handle) => {
                let Some(event) = self.events.number(handle) else { return Ok(clock) };
                self.events.clock(handle).into_iter().for_each(|recorded| clock.join(recorded));
                self.issue_in_graph(step, Work::Wait { event }, clock, lanes, host)
            }
            Task::RecordEvent(handle) => {
                let (Some(event), time) = (self.events.number(handle), Time::default()) else { return Ok(clock) };
                let clock =
                    self.issue_in_graph(step, Work::Record { event, time: time.clone() }, clock, lanes, host)?;
                self.events.note_record(handle, clock.clone(), time);
                Ok(clock)
            }
            Task::Conditional { condition, kind, .. } => loop {
                clock = self.issue_in_graph(step, Work::Test(condition), clock, lanes, host)?;
                let body = match (kind, self.read_condition(condition, &clock, host)?) {
                    (_, None) | (ConditionKind::While, Some(0)) => None,
                    (ConditionKind::Switch, Some(value)) => step.inner.get(value as usize),
                    (_, Some(value)) => step.inner.get(usize::from(value == 0)),
                };
                let Some(body) = body else { return Ok(clock) };
                clock = self.issue_plan(body, clock, lanes, host)?;
                if kind != ConditionKind::While {
                    return Ok(clock);
                }
            },
        }
    }

    fn issue_in_graph(
        &mut self,
        step: &Step,
        work: Work,
        after: Clock,
        lanes: &mut Lanes,
        host: &mut dyn Host,
    ) -> Result<Clock, Halt> {
        let free = [lanes.own].iter().chain(&*lanes.branches).copied().find(|&lane| self.order.is_free(lane, &after));
        let lane = free.unwrap_or_else(|| {
            let lane = self.order.new_lane(LaneKind::Branch, None);
            lanes.branches.push(lane);
            lane
        });
        self.issue(lane, after, work, &step.caller, host)
    }

    /// The work before it has to run now, since it decides what is issued. None if that work has failed or hangs.
    fn read_condition(&mut self, condition: u64, clock: &Clock, host: &mut dyn Host) -> Result<Option<u32>, Halt> {
        self.run_pending(Some(clock), host)?;
        let left = self.settings.fuel.checked_sub(LAUNCH_FUEL).filter(|_| !self.is_spoiled(condition));
        self.settings.fuel =
            left.ok_or_else(|| Halt::TooHeavy("a conditional node is beyond the emulator's budget".into()))?;
        let value = self.emulator.read(condition, 4).and_then(|bytes| bytes.first_chunk().copied());
        Ok(value.filter(|_| !self.queue.has_stopped()).map(u32::from_le_bytes))
    }

    /// Later calls are checked against the allocations as this launch will leave them.
    fn account_for_memory(&mut self, instance: &Instance) -> Result {
        let steps = instance.plan.family().into_iter().flat_map(|plan| &plan.steps);
        let changes = steps.filter_map(|step| match &step.task {
            Task::Work(Work::Allocate(allocation)) => Some((allocation, true)),
            Task::Work(Work::Free(allocation)) => Some((allocation, false)),
            _ => None,
        });
        let is_live = |address: u64| self.allocations.at(address).is_some_and(|it| it.is_live);
        let is_still_there = changes.clone().any(|(it, allocates)| allocates && is_live(it.region.address));
        if instance.flags & AUTO_FREE_ON_LAUNCH == 0 && is_still_there {
            return refuse(Code::InvalidValue, "what the graph allocated in its last launch has not been freed");
        }
        for (allocation, is_live) in changes {
            self.allocations.set_live(allocation.region.address, is_live);
            self.reserve_for_graphs(allocation.home.device);
        }
        Ok(())
    }
}
