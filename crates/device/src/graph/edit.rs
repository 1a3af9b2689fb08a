//! Making, changing, cloning and destroying graphs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Condition, Edge, Graph, Graphs, MAX_NODES, Node, NodeParams, Task, deeper};
use crate::allocations::Owner;
use crate::error::{Result, refuse};
use crate::{Caller, Code, Device, Halt, Space};

/// A kernel stores a condition as one word.
const CONDITION_BYTES: u64 = 8;

impl Graphs {
    fn link(&mut self, Edge { from, to, data }: Edge) -> Result {
        self.node_mut(to)?.after.push((from, data));
        self.node_mut(from)?.before.push(to);
        Ok(())
    }

    fn unlink(&mut self, Edge { from, to, .. }: Edge) -> Result {
        self.node_mut(to)?.after.retain(|&(earlier, _)| earlier != from);
        self.node_mut(from)?.before.retain(|&later| later != to);
        Ok(())
    }

    /// All of them must be there already, or none.
    fn check_edges(&self, graph: u64, edges: &[Edge], exist: bool) -> Result {
        self.require_nodes(graph, edges.iter().flat_map(|edge| [edge.from, edge.to]))?;
        let mut seen = BTreeSet::new();
        for &Edge { from, to, .. } in edges {
            let is_there = self.node(to)?.after.iter().any(|&(earlier, _)| earlier == from);
            if from == to || is_there != exist || !seen.insert((from, to)) {
                let why =
                    if exist { "there is no such edge" } else { "an edge is there already, or ends at its start" };
                return refuse(Code::InvalidValue, why);
            }
        }
        Ok(())
    }

    fn forbid_removal(&self, graph: u64) -> Result {
        match self.tasks(graph).any(Task::is_memory) {
            true => refuse(Code::NotSupported, "nothing can be removed from a graph that allocates or frees"),
            false => Ok(()),
        }
    }

    pub(super) fn add_edges(&mut self, graph: u64, edges: &[Edge]) -> Result {
        self.check_edges(graph, edges, false)?;
        edges.iter().try_for_each(|&edge| self.link(edge))
    }

    pub(super) fn remove_edges(&mut self, graph: u64, edges: &[Edge]) -> Result {
        self.check_edges(graph, edges, true)?;
        self.forbid_removal(graph)?;
        edges.iter().try_for_each(|&edge| self.unlink(edge))
    }

    pub(super) fn destroy_node(&mut self, handle: u64) -> Result {
        let graph = self.node(handle)?.graph;
        self.forbid_removal(graph)?;
        [self.edges_to(handle)?, self.edges_from(handle)?]
            .concat()
            .into_iter()
            .try_for_each(|edge| self.unlink(edge))?;
        self.graph_mut(graph)?.nodes.remove(&handle);
        self.nodes.remove(&handle).into_iter().for_each(|node| self.discard_graphs_of(&node.task));
        Ok(())
    }

    pub(super) fn discard_graphs_of(&mut self, task: &Task) {
        task.graphs().into_iter().for_each(|graph| self.discard(graph));
    }

    pub fn discard(&mut self, graph: u64) {
        for member in self.family(graph) {
            let Graph { nodes, conditions, .. } = self.graphs.remove(&member).unwrap_or_default();
            nodes.iter().for_each(|node| drop(self.nodes.remove(node)));
            for condition in conditions {
                self.conditions.remove(&condition);
            }
        }
    }
}

impl Device {
    pub(crate) fn create_graph(&mut self) -> u64 {
        let handle = self.new_handle();
        self.graphs.graphs.insert(handle, Graph::default());
        handle
    }

    pub(super) fn create_nested_graph(&mut self) -> u64 {
        let handle = self.new_handle();
        self.graphs.graphs.insert(handle, Graph { is_nested: true, ..Graph::default() });
        handle
    }

    pub(crate) fn destroy_graph(&mut self, graph: u64) -> Result {
        if self.captures.builds(graph) {
            return refuse(Code::IllegalState, "a stream is being captured into the graph");
        }
        if self.graphs.graph(graph)?.is_nested {
            return refuse(Code::InvalidValue, "the graph belongs to a node of another");
        }
        self.graphs.discard(graph);
        Ok(())
    }

    pub(super) fn add_node(&mut self, graph: u64, after: &[(u64, u64)], params: NodeParams) -> Result<u64> {
        let earlier: BTreeSet<u64> = after.iter().map(|&(node, _)| node).collect();
        if earlier.len() < after.len() {
            return refuse(Code::InvalidValue, "a dependency is named twice");
        }
        self.graphs.require_nodes(graph, earlier)?;
        let task = self.task(graph, params, None)?;
        self.insert_node(graph, after, task, self.caller.clone())
    }

    /// Those of `after` that have been destroyed are passed over.
    pub(crate) fn insert_node(&mut self, graph: u64, after: &[(u64, u64)], task: Task, caller: Caller) -> Result<u64> {
        if self.graphs.nodes.len() + self.graphs.graphs.len() >= MAX_NODES {
            return Err(Halt::TooHeavy(format!("the program's graphs have more than {MAX_NODES} nodes")).into());
        }
        let (to, graphs) = (self.new_handle(), &mut self.graphs);
        graphs.graph_mut(graph)?.nodes.insert(to);
        let node = Node { graph, task, caller, after: Vec::new(), before: Vec::new(), attributes: BTreeMap::new() };
        graphs.nodes.insert(to, node);
        for &(from, data) in after {
            if graphs.nodes.contains_key(&from) {
                graphs.link(Edge { from, to, data })?;
            }
        }
        Ok(to)
    }

    pub(super) fn set_node(&mut self, handle: u64, params: NodeParams) -> Result {
        let Node { graph, task: former, .. } = self.graphs.node(handle)?;
        let (graph, former) = (*graph, former.clone());
        self.graphs.node_mut(handle)?.task = self.task(graph, params, Some(&former))?;
        self.graphs.discard_graphs_of(&former);
        Ok(())
    }

    pub(super) fn clone_graph(&mut self, graph: u64) -> Result<u64> {
        if self.graphs.is_unique(graph) {
            return refuse(
                Code::NotSupported,
                "a graph that allocates, frees or has a conditional node cannot be cloned",
            );
        }
        self.copy_graph(graph, 0)
    }

    fn copy_graph(&mut self, original: u64, depth: usize) -> Result<u64> {
        let nodes = self.graphs.graph(original)?.nodes.clone();
        let (graph, mut copies) = (self.create_graph(), HashMap::new());
        for &handle in &nodes {
            let node = self.graphs.node(handle)?;
            let (mut task, caller, attributes) = (node.task.clone(), node.caller.clone(), node.attributes.clone());
            if let Task::Child(child) = &mut task {
                *child = self.copy_graph(*child, deeper(depth)?)?;
            }
            let copy = self.insert_node(graph, &[], task, caller)?;
            self.graphs.node_mut(copy)?.attributes = attributes;
            copies.insert(handle, copy);
        }
        for node in nodes {
            for Edge { from, to, data } in self.graphs.edges_to(node)? {
                self.graphs.link(Edge { from: copies[&from], to: copies[&to], data })?;
            }
        }
        let graph_itself = self.graphs.graph_mut(graph)?;
        (graph_itself.copies, graph_itself.is_nested) = (copies, depth > 0);
        Ok(graph)
    }

    /// Answers the graph that a child's node holds.
    pub(super) fn adopt(&mut self, parent: u64, child: u64, is_moved: bool) -> Result<u64> {
        let is_taken = self.graphs.graph(child)?.is_nested || self.captures.builds(child);
        if is_moved && (is_taken || self.graphs.family(child).contains(&parent)) {
            return refuse(Code::InvalidValue, "the graph belongs to another, or holds this one");
        }
        let child = if is_moved { child } else { self.clone_graph(child)? };
        self.graphs.graph_mut(child)?.is_nested = true;
        Ok(child)
    }

    pub(super) fn create_condition(&mut self, graph: u64, default: Option<u32>) -> Result<u64> {
        self.graphs.graph(graph)?;
        let allocation = self.plan(Space::Device, Owner::Driver, CONDITION_BYTES, Some("the graph's condition"))?;
        self.allocations.place(&mut self.emulator, &allocation)?;
        let handle = allocation.region.address;
        self.allocations.insert(allocation);
        self.graphs.conditions.insert(handle, Condition { default, is_used: false });
        self.graphs.graph_mut(graph)?.conditions.push(handle);
        Ok(handle)
    }
}
