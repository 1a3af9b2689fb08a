//! What a node does: from its parameters to its task, and back.

use std::rc::Rc;

use super::Graphs;
use crate::allocations::Owner;
use crate::error::{Result, refuse};
use crate::launch::KernelWork;
use crate::queue::Work;
use crate::{AttributeValue, Code, Configuration, Device, Extent, Halt, Pitched, launch_attribute};

const MAX_BODIES: u32 = 1 << 16;
/// Those that a kernel's node has.
const ATTRIBUTES: [u32; 9] = {
    use launch_attribute::*;
    [ACCESS_WINDOW, COOPERATIVE, CLUSTER, CLUSTER_POLICY, PRIORITY, DOMAIN_MAP, DOMAIN, PREFERRED_CLUSTER, CARVEOUT]
};

/// The values of `cudaGraphConditionalNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionKind {
    If,
    While,
    Switch,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeParams {
    Kernel {
        kernel: u64,
        configuration: Configuration,
        parameters: Vec<Vec<u8>>,
    },
    /// `kind` is a `cudaMemcpyKind`.
    Copy {
        to: Pitched,
        from: Pitched,
        extent: Extent,
        kind: u32,
    },
    /// The width counts elements.
    Fill {
        to: Pitched,
        value: u32,
        element: u32,
        width: u64,
        height: u64,
    },
    HostFunction {
        function: u64,
        argument: u64,
    },
    /// Unless it is moved, the node gets a clone.
    Child {
        graph: u64,
        is_moved: bool,
    },
    Empty,
    WaitForEvent(u64),
    RecordEvent(u64),
    /// `peers` are the other devices that may use it. The address is only ever answered.
    Allocate {
        size: u64,
        device: u32,
        peers: Vec<u32>,
        address: u64,
    },
    Free(u64),
    /// The bodies are only ever answered.
    Conditional {
        condition: u64,
        kind: ConditionKind,
        size: u32,
        bodies: Vec<u64>,
    },
}

#[derive(Clone)]
pub(crate) enum Task {
    Work(Work),
    Child(u64),
    WaitForEvent(u64),
    RecordEvent(u64),
    Conditional { condition: u64, kind: ConditionKind, bodies: Vec<u64> },
}

impl NodeParams {
    /// A `cudaGraphNodeType`.
    pub fn node_type(&self) -> u32 {
        match self {
            Self::Kernel { .. } => 0,
            Self::Copy { .. } => 1,
            Self::Fill { .. } => 2,
            Self::HostFunction { .. } => 3,
            Self::Child { .. } => 4,
            Self::Empty => 5,
            Self::WaitForEvent(_) => 6,
            Self::RecordEvent(_) => 7,
            Self::Allocate { .. } => 10,
            Self::Free(_) => 11,
            Self::Conditional { .. } => 13,
        }
    }
}

impl Task {
    pub(super) fn params(&self) -> Result<NodeParams> {
        Ok(match self {
            Self::Work(Work::Kernel(work)) => work.params(),
            Self::Work(Work::Copy(work)) => work.params(),
            Self::Work(Work::Fill(work)) => work.params(),
            &Self::Work(Work::HostFunction { function, arguments: [argument, ..] }) => {
                NodeParams::HostFunction { function, argument }
            }
            Self::Work(Work::Allocate(it)) => {
                let (size, address) = (it.region.size, it.region.address);
                NodeParams::Allocate { size, device: it.home.device, peers: Vec::new(), address }
            }
            Self::Work(Work::Free(it)) => NodeParams::Free(it.region.address),
            Self::Work(Work::Marker | Work::Record { .. } | Work::Wait { .. } | Work::Test(_)) => NodeParams::Empty,
            Self::Work(Work::Invalid(error)) => return Err(error.clone().into()),
            Self::Work(Work::Routine(..)) => {
                let why = "the program reads the node of a library's kernel, and the emulator has no such kernel";
                return Err(Halt::Unsupported(why.into()).into());
            }
            &Self::Child(graph) => NodeParams::Child { graph, is_moved: false },
            &Self::WaitForEvent(event) => NodeParams::WaitForEvent(event),
            &Self::RecordEvent(event) => NodeParams::RecordEvent(event),
            &Self::Conditional { condition, kind, ref bodies } => {
                NodeParams::Conditional { condition, kind, size: bodies.len() as u32, bodies: bodies.clone() }
            }
        })
    }

    pub(super) fn node_type(&self) -> u32 {
        match self {
            Self::Work(Work::Kernel(_) | Work::Routine(..)) => 0,
            // Only a fill is captured though it is wrong.
            _ => self.params().map_or(2, |params| params.node_type()),
        }
    }

    pub(super) fn label(&self) -> &str {
        match self {
            Self::Work(Work::Kernel(kernel)) => &kernel.name,
            Self::Work(Work::Routine(_, caller)) => &caller.function,
            Self::Work(Work::Copy(_)) => "copy",
            Self::Work(Work::Fill(_) | Work::Invalid(_)) => "fill",
            Self::Work(Work::HostFunction { .. }) => "host function",
            Self::Work(Work::Allocate(_)) => "allocate",
            Self::Work(Work::Free(_)) => "free",
            Self::Work(_) => "empty",
            Self::Child(_) => "child graph",
            Self::WaitForEvent(_) => "wait for event",
            Self::RecordEvent(_) => "record event",
            Self::Conditional { .. } => "conditional",
        }
    }

    /// Those that it holds.
    pub(super) fn graphs(&self) -> Vec<u64> {
        match self {
            Self::Child(graph) => vec![*graph],
            Self::Conditional { bodies, .. } => bodies.clone(),
            _ => Vec::new(),
        }
    }

    pub(super) fn is_memory(&self) -> bool {
        matches!(self, Self::Work(Work::Allocate(_) | Work::Free(_)))
    }
}

impl Graphs {
    fn kernel(&self, node: u64, attribute: u32) -> Result<Rc<KernelWork>> {
        match &self.node(node)?.task {
            Task::Work(Work::Kernel(work)) if ATTRIBUTES.contains(&attribute) => Ok(work.clone()),
            _ => refuse(Code::InvalidValue, format!("the node is no kernel's, or {attribute} is no attribute of one")),
        }
    }

    pub(super) fn attribute(&self, node: u64, attribute: u32) -> Result<AttributeValue> {
        let Configuration { cooperative, cluster, .. } = self.kernel(node, attribute)?.configuration;
        Ok(match attribute {
            launch_attribute::COOPERATIVE => AttributeValue::of(&[cooperative.into()]),
            launch_attribute::CLUSTER => AttributeValue::of(&cluster.unwrap_or_default()),
            _ => self.node(node)?.attributes.get(&attribute).copied().unwrap_or_default(),
        })
    }
}

impl Device {
    /// For a node of `graph`. `former` is what the node did so far.
    pub(super) fn task(&mut self, graph: u64, params: NodeParams, former: Option<&Task>) -> Result<Task> {
        if former.is_some_and(|former| former.node_type() != params.node_type()) {
            return refuse(Code::InvalidValue, "the node is of another type");
        }
        Ok(Task::Work(match params {
            NodeParams::Kernel { kernel, mut configuration, parameters } => {
                let mut device = self.ordinal();
                // These are attributes, which the parameters leave alone.
                if let Some(Task::Work(Work::Kernel(former))) = former {
                    let Configuration { grid, block, dynamic_shared, .. } = configuration;
                    configuration = Configuration { grid, block, dynamic_shared, ..former.configuration };
                    device = former.device;
                }
                self.kernel_work(kernel, configuration, parameters, device)?
            }
            NodeParams::Copy { to, from, extent, kind } => Work::Copy(self.copy_of_node(to, from, extent, kind)?),
            NodeParams::Fill { to, value, element, width, height } => {
                Work::Fill(self.fill_of_node(to, value, element, [width, height])?)
            }
            NodeParams::HostFunction { function: 0, .. } => {
                return refuse(Code::InvalidValue, "the function is a null pointer");
            }
            NodeParams::HostFunction { function, argument } => {
                Work::HostFunction { function, arguments: [argument, 0, 0] }
            }
            NodeParams::Empty => Work::Marker,
            NodeParams::WaitForEvent(event) => return self.require_event(event).map(|()| Task::WaitForEvent(event)),
            NodeParams::RecordEvent(event) => return self.require_event(event).map(|()| Task::RecordEvent(event)),
            NodeParams::Child { graph: child, is_moved } => return self.adopt(graph, child, is_moved).map(Task::Child),
            _ if former.is_some() => return refuse(Code::NotSupported, "such a node cannot be changed"),
            NodeParams::Allocate { size: 0, .. } => return refuse(Code::InvalidValue, "the allocation is empty"),
            NodeParams::Allocate { size, device, peers, .. } => {
                Work::Allocate(self.allocate_in_graph(size, device, &peers)?)
            }
            NodeParams::Free(address) => {
                let frees = |task: &Task| matches!(task, Task::Work(Work::Free(it)) if it.region.address == address);
                let allocation = self.allocations.at(address).filter(|it| it.owner == Owner::Graph);
                let Some(allocation) = allocation.filter(|_| !self.graphs.tasks(graph).any(frees)) else {
                    return refuse(Code::InvalidValue, "a graph can free only what a graph allocated, and only once");
                };
                Work::Free(allocation.clone())
            }
            NodeParams::Conditional { condition, kind, size, .. } => return self.conditional(condition, kind, size),
        }))
    }

    fn require_event(&self, event: u64) -> Result {
        self.events.number(event).map(drop).ok_or_else(|| super::missing("event"))
    }

    fn conditional(&mut self, condition: u64, kind: ConditionKind, size: u32) -> Result<Task> {
        let most = match kind {
            ConditionKind::If => 2,
            ConditionKind::While => 1,
            ConditionKind::Switch => MAX_BODIES,
        };
        if !(1..=most).contains(&size) {
            return refuse(Code::InvalidValue, format!("such a node has 1 to {most} bodies, and not {size}"));
        }
        let Some(it) = self.graphs.conditions.get_mut(&condition).filter(|it| !it.is_used) else {
            return refuse(Code::InvalidValue, "the handle was never made, or another node has it");
        };
        it.is_used = true;
        Ok(Task::Conditional { condition, kind, bodies: (0..size).map(|_| self.create_nested_graph()).collect() })
    }

    pub(super) fn set_node_attribute(&mut self, node: u64, attribute: u32, value: AttributeValue) -> Result {
        let former = self.graphs.kernel(node, attribute)?;
        let mut configuration = former.configuration;
        configuration.apply(attribute, &value);
        let work = self.kernel_work(former.kernel, configuration, former.parameters().to_vec(), former.device)?;
        let node = self.graphs.node_mut(node)?;
        node.task = Task::Work(work);
        node.attributes.insert(attribute, value);
        Ok(())
    }

    pub(super) fn copy_node_attributes(&mut self, to: u64, from: u64) -> Result {
        ATTRIBUTES.into_iter().try_for_each(|it| self.set_node_attribute(to, it, self.graphs.attribute(from, it)?))
    }
}
