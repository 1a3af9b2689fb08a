//! Graphs. Capture and the explicit calls build the same nodes and edges, an instance is a copy of them in an order in
//! which they can run, and a launch issues each node as an operation that only its edges put in order.
//!
//! Which call fails with what is held to a card by `tests/programs/sources/graphs.cu`.

mod edit;
mod instance;
mod launch;
mod node;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use self::instance::Instance;
pub use self::instance::{InstantiateResult, UpdateResult};
pub(crate) use self::node::Task;
pub use self::node::{ConditionKind, NodeParams};
use crate::error::{Result, refuse};
use crate::queue::Work;
use crate::{AttributeValue, Caller, Code, Device, Failure, Halt, Reply};

const MAX_NODES: usize = 1 << 20;
const MAX_NESTING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: u64,
    pub to: u64,
    /// A `cudaGraphEdgeData`. An edge that lets two kernels overlap is taken for a plain one.
    pub data: u64,
}

#[derive(Debug)]
pub enum GraphCommand {
    Create,
    Clone(u64),
    FindInClone {
        original: u64,
        clone: u64,
    },
    /// `after` has nodes, each with the data of its edge.
    AddNode {
        graph: u64,
        after: Vec<(u64, u64)>,
        params: NodeParams,
    },
    DestroyNode(u64),
    AddEdges(u64, Vec<Edge>),
    RemoveEdges(u64, Vec<Edge>),
    Nodes(u64),
    Roots(u64),
    Edges(u64),
    EdgesTo(u64),
    EdgesFrom(u64),
    /// Answers a `cudaGraphNodeType`.
    NodeType(u64),
    GetParams(u64),
    /// With an instance, only that changes.
    SetParams {
        instance: Option<u64>,
        node: u64,
        params: NodeParams,
    },
    GetAttribute {
        node: u64,
        attribute: u32,
    },
    SetAttribute {
        node: u64,
        attribute: u32,
        value: AttributeValue,
    },
    CopyAttributes {
        to: u64,
        from: u64,
    },
    /// With a value, each launch starts from that.
    CreateCondition {
        graph: u64,
        default: Option<u32>,
    },
    /// Answers it in Graphviz's language.
    Draw(u64),
    /// Answers the [`InstantiateResult`] that it would have.
    Examine(u64),
    InstanceFlags(u64),
    IsEnabled {
        instance: u64,
        node: u64,
    },
    SetEnabled {
        instance: u64,
        node: u64,
        is_enabled: bool,
    },
    /// A refusal is its answer, and no failure.
    Update {
        instance: u64,
        graph: u64,
    },
}

struct Node {
    graph: u64,
    task: Task,
    /// The call that made it.
    caller: Caller,
    /// Both in the order of their edges' making. The first has each edge's data.
    after: Vec<(u64, u64)>,
    before: Vec<u64>,
    attributes: BTreeMap<u32, AttributeValue>,
}

#[derive(Default)]
struct Graph {
    /// Handles ascend, so this is the order of their making.
    nodes: BTreeSet<u64>,
    /// It is a child or a body, and goes with its node.
    is_nested: bool,
    /// Of a clone: its node for each of the original's.
    copies: HashMap<u64, u64>,
    conditions: Vec<u64>,
}

struct Condition {
    default: Option<u32>,
    is_used: bool,
}

#[derive(Default)]
pub(crate) struct Graphs {
    graphs: HashMap<u64, Graph>,
    nodes: HashMap<u64, Node>,
    /// By handle, which is the address of its value.
    conditions: HashMap<u64, Condition>,
    instances: HashMap<u64, Instance>,
}

fn missing(what: &str) -> Failure {
    Code::InvalidValue.because(format!("the {what} was destroyed, or never made")).into()
}

fn deeper(depth: usize) -> Result<usize, Halt> {
    let too_deep = || Halt::TooHeavy(format!("the program nests graphs more than {MAX_NESTING} deep"));
    Some(depth + 1).filter(|&depth| depth <= MAX_NESTING).ok_or_else(too_deep)
}

impl Graphs {
    fn graph(&self, handle: u64) -> Result<&Graph> {
        self.graphs.get(&handle).ok_or_else(|| missing("graph"))
    }

    fn graph_mut(&mut self, handle: u64) -> Result<&mut Graph> {
        self.graphs.get_mut(&handle).ok_or_else(|| missing("graph"))
    }

    fn node(&self, handle: u64) -> Result<&Node> {
        self.nodes.get(&handle).ok_or_else(|| missing("node"))
    }

    fn node_mut(&mut self, handle: u64) -> Result<&mut Node> {
        self.nodes.get_mut(&handle).ok_or_else(|| missing("node"))
    }

    pub fn require_nodes(&self, graph: u64, nodes: impl IntoIterator<Item = u64>) -> Result {
        let own = &self.graph(graph)?.nodes;
        match nodes.into_iter().all(|node| own.contains(&node)) {
            true => Ok(()),
            false => refuse(Code::InvalidValue, "a node is not in this graph"),
        }
    }

    pub fn is_followed(&self, node: u64) -> bool {
        self.nodes.get(&node).is_none_or(|node| !node.before.is_empty())
    }

    pub fn is_kernel(&self, node: u64) -> bool {
        self.nodes.get(&node).is_some_and(|node| matches!(node.task, Task::Work(Work::Kernel(_))))
    }

    fn nodes_of(&self, graph: u64) -> impl Iterator<Item = (u64, &Node)> {
        let handles = self.graphs.get(&graph).into_iter().flat_map(|graph| &graph.nodes);
        handles.filter_map(|handle| Some((*handle, self.nodes.get(handle)?)))
    }

    /// It, and every graph inside it.
    fn family(&self, graph: u64) -> Vec<u64> {
        let (mut family, mut at) = (vec![graph], 0);
        while let Some(&next) = family.get(at) {
            family.extend(self.nodes_of(next).flat_map(|(_, node)| node.task.graphs()));
            at += 1;
        }
        family
    }

    fn tasks(&self, graph: u64) -> impl Iterator<Item = &Task> {
        self.family(graph).into_iter().flat_map(|graph| self.nodes_of(graph)).map(|(_, node)| &node.task)
    }

    /// Such a graph has addresses of its own, so there can be only one of it.
    fn is_unique(&self, graph: u64) -> bool {
        self.tasks(graph).any(|task| task.is_memory() || matches!(task, Task::Conditional { .. }))
    }

    fn edges_to(&self, to: u64) -> Result<Vec<Edge>> {
        Ok(self.node(to)?.after.iter().map(|&(from, data)| Edge { from, to, data }).collect())
    }

    fn edges_from(&self, from: u64) -> Result<Vec<Edge>> {
        let edge = |&to: &u64| {
            let &(_, data) = self.nodes.get(&to)?.after.iter().find(|(earlier, _)| *earlier == from)?;
            Some(Edge { from, to, data })
        };
        Ok(self.node(from)?.before.iter().filter_map(edge).collect())
    }

    fn edges(&self, graph: u64) -> Result<Vec<Edge>> {
        let each: Result<Vec<_>> = self.graph(graph)?.nodes.iter().map(|&node| self.edges_from(node)).collect();
        Ok(each?.concat())
    }

    fn draw(&self, graph: u64) -> Result<String> {
        let mut text = String::from("digraph dot {\n");
        for (at, graph) in self.family(graph).into_iter().enumerate() {
            text += &format!("subgraph cluster_{at} {{\n");
            text.extend(self.nodes_of(graph).map(|(handle, it)| format!("{handle} [label={:?}];\n", it.task.label())));
            text.extend(self.edges(graph)?.iter().map(|edge| format!("{} -> {};\n", edge.from, edge.to)));
            text += "}\n";
        }
        Ok(text + "}\n")
    }
}

impl Device {
    pub(crate) fn graph_command(&mut self, command: GraphCommand) -> Result<Reply> {
        let graphs = &mut self.graphs;
        Ok(match command {
            GraphCommand::Create => self.create_graph().into(),
            GraphCommand::Clone(graph) => self.clone_graph(graph)?.into(),
            GraphCommand::FindInClone { original, clone } => {
                let copy = graphs.graph(clone)?.copies.get(&original).filter(|copy| graphs.nodes.contains_key(copy));
                copy.copied().ok_or_else(|| Code::InvalidValue.because("the graph has no copy of the node"))?.into()
            }
            GraphCommand::AddNode { graph, after, params } => self.add_node(graph, &after, params)?.into(),
            GraphCommand::DestroyNode(node) => graphs.destroy_node(node)?.into(),
            GraphCommand::AddEdges(graph, edges) => graphs.add_edges(graph, &edges)?.into(),
            GraphCommand::RemoveEdges(graph, edges) => graphs.remove_edges(graph, &edges)?.into(),
            GraphCommand::Nodes(graph) => Reply::Handles(graphs.graph(graph)?.nodes.iter().copied().collect()),
            GraphCommand::Roots(graph) => {
                graphs.graph(graph)?;
                let roots = graphs.nodes_of(graph).filter(|(_, node)| node.after.is_empty());
                Reply::Handles(roots.map(|(handle, _)| handle).collect())
            }
            GraphCommand::Edges(graph) => Reply::Edges(graphs.edges(graph)?),
            GraphCommand::EdgesTo(node) => Reply::Edges(graphs.edges_to(node)?),
            GraphCommand::EdgesFrom(node) => Reply::Edges(graphs.edges_from(node)?),
            GraphCommand::NodeType(node) => u64::from(graphs.node(node)?.task.node_type()).into(),
            GraphCommand::GetParams(node) => Reply::Node(graphs.node(node)?.task.params()?),
            GraphCommand::SetParams { instance: None, node, params } => self.set_node(node, params)?.into(),
            GraphCommand::SetParams { instance: Some(instance), node, params } => {
                self.set_step(instance, node, params)?.into()
            }
            GraphCommand::GetAttribute { node, attribute } => Reply::Attribute(graphs.attribute(node, attribute)?),
            GraphCommand::SetAttribute { node, attribute, value } => {
                self.set_node_attribute(node, attribute, value)?.into()
            }
            GraphCommand::CopyAttributes { to, from } => self.copy_node_attributes(to, from)?.into(),
            GraphCommand::CreateCondition { graph, default } => self.create_condition(graph, default)?.into(),
            GraphCommand::Draw(graph) => Reply::Text(graphs.draw(graph)?),
            GraphCommand::Examine(graph) => (graphs.examine(graph)? as u64).into(),
            GraphCommand::InstanceFlags(instance) => graphs.instance(instance)?.flags.into(),
            GraphCommand::IsEnabled { instance, node } => u64::from(*graphs.switch(instance, node)?).into(),
            GraphCommand::SetEnabled { instance, node, is_enabled } => {
                *graphs.switch(instance, node)? = is_enabled;
                Reply::Done
            }
            GraphCommand::Update { instance, graph } => {
                let (result, node) = graphs.update(instance, graph)?;
                Reply::Update(result, node)
            }
        })
    }
}
