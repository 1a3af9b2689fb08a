//! Instances of graphs, and the changes that can be made to them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::{Graphs, NodeParams, Task, deeper, missing};
use crate::error::{Result, refuse};
use crate::order::clock::{Clock, Lane};
use crate::queue::Work;
use crate::{Caller, Code, Device, Halt};

// The values of `cudaGraphInstantiateFlags`.
pub(super) const AUTO_FREE_ON_LAUNCH: u64 = 1;
const DEVICE_LAUNCH: u64 = 4;
const NODE_PRIORITY: u64 = 8;

/// The values of `cudaGraphInstantiateResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstantiateResult {
    Success = 0,
    InvalidStructure = 2,
    NodeNotSupported = 3,
    ConditionUnused = 5,
}

/// The values of `cudaGraphExecUpdateResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateResult {
    Success = 0,
    TopologyChanged = 2,
    NodeTypeChanged = 3,
    ParametersChanged = 5,
}

/// Why an update is refused, and at which node of the new graph, or 0.
type Refusal = (UpdateResult, u64);

/// A node, as it was when its graph was instantiated.
#[derive(Clone)]
pub(super) struct Step {
    node: u64,
    pub task: Task,
    /// Indices of earlier steps.
    pub after: Vec<usize>,
    pub caller: Caller,
    pub is_enabled: bool,
    /// Its child, or its bodies.
    pub inner: Vec<Plan>,
}

#[derive(Clone, Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    /// The address and the value of each condition that has a default.
    pub defaults: Vec<(u64, u32)>,
}

#[derive(Clone)]
pub(super) struct Instance {
    graph: u64,
    pub plan: Rc<Plan>,
    pub flags: u64,
    /// For the nodes that run beside those in the stream's own lane.
    pub branches: Vec<Lane>,
    /// Its latest launch, which the next one follows in whichever stream.
    pub latest: Clock,
}

impl Plan {
    /// It, and every plan inside it.
    pub fn family(&self) -> Vec<&Self> {
        let inner = self.steps.iter().flat_map(|step| &step.inner).flat_map(Self::family);
        [self].into_iter().chain(inner).collect()
    }

    fn step_mut(&mut self, node: u64) -> Option<&mut Step> {
        self.steps.iter_mut().find_map(|step| match step.node == node {
            true => Some(step),
            false => step.inner.iter_mut().find_map(|plan| plan.step_mut(node)),
        })
    }

    /// In the order of their making.
    fn sinks(&self) -> Vec<usize> {
        let followed: BTreeSet<usize> = self.steps.iter().flat_map(|step| &step.after).copied().collect();
        let mut sinks: Vec<usize> = (0..self.steps.len()).filter(|at| !followed.contains(at)).collect();
        sinks.sort_by_key(|&at| self.steps[at].node);
        sinks
    }

    /// Takes the other's tasks. Nodes are paired from the sinks back, along their edges in the order of those.
    fn update(&mut self, new: Self) -> Result<(), Refusal> {
        if self.steps.len() != new.steps.len() {
            return Err((UpdateResult::TopologyChanged, 0));
        }
        let (sinks, new_sinks) = (self.sinks(), new.sinks());
        let changed = |theirs: usize| (UpdateResult::TopologyChanged, new.steps[theirs].node);
        if sinks.len() != new_sinks.len() {
            return Err(changed(new_sinks[0]));
        }
        let (mut open, mut partners): (Vec<_>, _) = (sinks.into_iter().zip(new_sinks).collect(), HashMap::new());
        while let Some((ours, theirs)) = open.pop() {
            let (after, new_after) = (&self.steps[ours].after, &new.steps[theirs].after);
            match partners.insert(theirs, ours) {
                Some(known) if known == ours => {}
                None if after.len() == new_after.len() => {
                    open.extend(after.iter().copied().zip(new_after.iter().copied()))
                }
                _ => return Err(changed(theirs)),
            }
        }
        for (theirs, Step { node, task, inner, caller, .. }) in new.steps.into_iter().enumerate() {
            let step = &mut self.steps[partners[&theirs]];
            step.update(task, inner).map_err(|(result, inner)| (result, if inner == 0 { node } else { inner }))?;
            step.caller = caller;
        }
        self.defaults = new.defaults;
        Ok(())
    }
}

impl Step {
    fn update(&mut self, task: Task, inner: Vec<Plan>) -> Result<(), Refusal> {
        let fits = match (&self.task, &task) {
            (old, new) if old.node_type() != new.node_type() => return Err((UpdateResult::NodeTypeChanged, 0)),
            (Task::Work(Work::Copy(old)), Task::Work(Work::Copy(new))) => old.can_become(new),
            (Task::Work(Work::Fill(old)), Task::Work(Work::Fill(new))) => old.can_become(new),
            (Task::Conditional { kind, .. }, Task::Conditional { kind: new, .. }) => kind == new,
            _ => true,
        };
        if !fits || self.inner.len() != inner.len() {
            return Err((UpdateResult::ParametersChanged, 0));
        }
        self.inner.iter_mut().zip(inner).try_for_each(|(old, new)| old.update(new))?;
        self.task = task;
        Ok(())
    }
}

impl Graphs {
    pub(super) fn instance(&mut self, handle: u64) -> Result<&mut Instance> {
        self.instances.get_mut(&handle).ok_or_else(|| missing("graph's instance"))
    }

    pub fn destroy_instance(&mut self, handle: u64) -> Result {
        self.instances.remove(&handle).map(drop).ok_or_else(|| missing("graph's instance"))
    }

    /// Each node after those that it follows, and else in the order of their making. It leaves out those on a cycle.
    fn sorted(&self, graph: u64) -> Vec<u64> {
        let mut waiting: HashMap<u64, usize> =
            self.nodes_of(graph).map(|(handle, it)| (handle, it.after.len())).collect();
        let mut ready: BTreeSet<u64> =
            waiting.iter().filter(|(_, count)| **count == 0).map(|(node, _)| *node).collect();
        let mut sorted = Vec::new();
        while let Some(next) = ready.pop_first() {
            sorted.push(next);
            for &later in &self.nodes[&next].before {
                let count = waiting.entry(later).and_modify(|count| *count -= 1).or_default();
                ready.extend((*count == 0).then_some(later));
            }
        }
        sorted
    }

    pub(super) fn examine(&self, graph: u64) -> Result<InstantiateResult> {
        let fits_a_body = |task: &Task| {
            !task.is_memory()
                && !matches!(task, Task::Work(Work::HostFunction { .. }) | Task::RecordEvent(_) | Task::WaitForEvent(_))
        };
        for member in self.family(graph) {
            let it = self.graph(member)?;
            let conditionals = self.nodes_of(member).filter(|(_, node)| matches!(node.task, Task::Conditional { .. }));
            if self.sorted(member).len() < it.nodes.len() {
                return Ok(InstantiateResult::InvalidStructure);
            } else if it.conditions.iter().any(|handle| self.conditions.get(handle).is_some_and(|it| !it.is_used)) {
                return Ok(InstantiateResult::ConditionUnused);
            } else if !conditionals
                .flat_map(|(_, node)| node.task.graphs())
                .flat_map(|body| self.tasks(body))
                .all(fits_a_body)
            {
                return Ok(InstantiateResult::NodeNotSupported);
            }
        }
        Ok(InstantiateResult::Success)
    }

    fn plan(&self, graph: u64) -> Result<Plan> {
        let why = match self.examine(graph)? {
            InstantiateResult::Success => return self.plan_at(graph, 0),
            InstantiateResult::InvalidStructure => "the graph's edges form a cycle",
            InstantiateResult::NodeNotSupported => "a conditional node's body has a host, event or memory node",
            InstantiateResult::ConditionUnused => "no node has one of the graph's conditional handles",
        };
        refuse(Code::InvalidValue, why)
    }

    fn plan_at(&self, graph: u64, depth: usize) -> Result<Plan> {
        let sorted = self.sorted(graph);
        let indices: HashMap<u64, usize> = sorted.iter().copied().zip(0..).collect();
        let step = |handle: u64| {
            let node = self.node(handle)?;
            if let Task::Work(Work::Invalid(error)) = &node.task {
                return Err(error.clone().into());
            }
            let inner = node.task.graphs().into_iter().map(|inner| self.plan_at(inner, deeper(depth)?));
            Ok(Step {
                node: handle,
                task: node.task.clone(),
                after: node.after.iter().map(|(earlier, _)| indices[earlier]).collect(),
                caller: node.caller.clone(),
                is_enabled: true,
                inner: inner.collect::<Result<_>>()?,
            })
        };
        let defaults =
            self.graph(graph)?.conditions.iter().filter_map(|it| Some((*it, self.conditions.get(it)?.default?)));
        Ok(Plan { steps: sorted.into_iter().map(step).collect::<Result<_>>()?, defaults: defaults.collect() })
    }

    fn step(&mut self, instance: u64, node: u64) -> Result<&mut Step> {
        let step = Rc::make_mut(&mut self.instance(instance)?.plan).step_mut(node);
        Ok(step.ok_or_else(|| Code::InvalidValue.because("the node was not in the graph that was instantiated"))?)
    }

    /// Whether the node is enabled.
    pub(super) fn switch(&mut self, instance: u64, node: u64) -> Result<&mut bool> {
        match self.step(instance, node)? {
            Step {
                task: Task::Work(Work::Kernel(_) | Work::Routine(..) | Work::Copy(_) | Work::Fill(_)),
                is_enabled,
                ..
            } => Ok(is_enabled),
            _ => refuse(Code::InvalidValue, "only a kernel, a copy or a fill can be disabled"),
        }
    }

    pub(super) fn update(&mut self, instance: u64, graph: u64) -> Result<Refusal> {
        let (new, instance) = (self.plan(graph)?, self.instance(instance)?);
        let mut plan = Plan::clone(&instance.plan);
        if let Err(refusal) = plan.update(new) {
            return Ok(refusal);
        }
        instance.plan = Rc::new(plan);
        Ok((UpdateResult::Success, 0))
    }
}

impl Device {
    pub(crate) fn instantiate(&mut self, graph: u64, flags: u64) -> Result<u64> {
        self.captures.forbid_unsafe(&self.caller)?;
        if flags & DEVICE_LAUNCH != 0 {
            return Err(Halt::Unsupported(
                "the program launches a graph from a kernel, which the emulator cannot".into(),
            )
            .into());
        } else if flags & !(AUTO_FREE_ON_LAUNCH | NODE_PRIORITY) != 0 {
            return refuse(Code::InvalidValue, format!("{flags} is no set of flags for this call"));
        }
        let plan = Rc::new(self.graphs.plan(graph)?);
        if self.graphs.is_unique(graph) && self.graphs.instances.values().any(|instance| instance.graph == graph) {
            let why = "a graph that allocates, frees or has a conditional node can have only one instance at a time";
            return refuse(Code::NotSupported, why);
        }
        let (handle, flags) = (self.new_handle(), flags & AUTO_FREE_ON_LAUNCH);
        self.graphs
            .instances
            .insert(handle, Instance { graph, plan, flags, branches: Vec::new(), latest: Clock::default() });
        Ok(handle)
    }

    pub(super) fn set_step(&mut self, instance: u64, node: u64, params: NodeParams) -> Result {
        let mut step = self.graphs.step(instance, node)?.clone();
        let (task, inner) = match params {
            NodeParams::Child { graph, .. } => (Task::Child(graph), vec![self.graphs.plan(graph)?]),
            params => (self.task(0, params, Some(&step.task))?, Vec::new()),
        };
        let is_child = matches!((&step.task, &task), (Task::Child(_), Task::Child(_)));
        if step.update(task, inner).is_err() {
            return refuse(
                if is_child { Code::GraphExecUpdateFailure } else { Code::InvalidValue },
                "an instance's node cannot change its type or its shape",
            );
        }
        *self.graphs.step(instance, node)? = step;
        Ok(())
    }
}
