//! The calls for graphs, their edges and their instances. Those for a node's parameters are in `nodes`.

use warpdiff_device::{Code, Command, Edge, Failure, GraphCommand, Halt, InstantiateResult, Reply, UpdateResult};

use super::Done;
use super::scratch::Subject;
use crate::emulated::Session;
use crate::emulated::link::Call;

const UPLOAD: u64 = 2;
const ASSIGN_DEFAULT: u32 = 1;
/// The value of `cudaGraphInstantiateError`.
const OTHER_ERROR: u64 = 1;

impl Session {
    pub(super) fn graph_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, ..] = call.words;
        // The data of edges came as one more argument, before the count.
        let has_data = self.is_since_13(call);
        let split = |data: u64, count: u64| if has_data { (data, count) } else { (0, data) };
        let of = Command::Graph;
        Some(match call.function() {
            "cudaGraphCreate" if b as u32 != 0 => self.refuse(Code::InvalidValue, "the flags must be 0"),
            "cudaGraphCreate" => self.give(a, of(GraphCommand::Create)),
            "cudaGraphClone" => self.give(a, of(GraphCommand::Clone(b))),
            "cudaGraphNodeFindInClone" => self.give(a, of(GraphCommand::FindInClone { original: b, clone: c })),
            "cudaGraphDestroy" => self.just(Command::DestroyGraph(a)),
            "cudaGraphDestroyNode" => self.just(of(GraphCommand::DestroyNode(a))),
            "cudaGraphAddDependencies" => {
                self.edges(b, c, split(d, e)).and_then(|edges| self.just(of(GraphCommand::AddEdges(a, edges))))
            }
            "cudaGraphRemoveDependencies" => {
                self.edges(b, c, split(d, e)).and_then(|edges| self.just(of(GraphCommand::RemoveEdges(a, edges))))
            }
            "cudaGraphGetNodes" => self.list_nodes(GraphCommand::Nodes(a), b, c),
            "cudaGraphGetRootNodes" => self.list_nodes(GraphCommand::Roots(a), b, c),
            "cudaGraphGetEdges" if (b == 0) != (c == 0) => self.refuse(Code::InvalidValue, "only one list is given"),
            "cudaGraphGetEdges" => self.list_edges(GraphCommand::Edges(a), [b, c], split(d, e)),
            "cudaGraphNodeGetDependencies" => self.list_edges(GraphCommand::EdgesTo(a), [b, 0], split(c, d)),
            "cudaGraphNodeGetDependentNodes" => self.list_edges(GraphCommand::EdgesFrom(a), [0, b], split(c, d)),
            "cudaGraphNodeGetType" => self.give_int(b, of(GraphCommand::NodeType(a))),
            "cudaGraphConditionalHandleCreate" if d as u32 > ASSIGN_DEFAULT => {
                self.refuse(Code::InvalidValue, "no such flags")
            }
            "cudaGraphConditionalHandleCreate" => {
                let default = (d as u32 == ASSIGN_DEFAULT).then_some(c as u32);
                self.give(a, of(GraphCommand::CreateCondition { graph: b, default }))
            }
            // The shim writes the file.
            "cudaGraphDebugDotPrint" => self.run(of(GraphCommand::Draw(a))).and_then(|reply| match reply {
                Reply::Text(text) => self.lend_text(b, Subject::Drawing, &text),
                _ => Err(Halt::HostLost.into()),
            }),

            "cudaGraphInstantiate" if self.runtime_version < 12_000 => {
                self.give(a, Command::Instantiate { graph: b, flags: 0 })
            }
            "cudaGraphInstantiate" | "cudaGraphInstantiateWithFlags" => {
                self.give(a, Command::Instantiate { graph: b, flags: c })
            }
            "cudaGraphInstantiateWithParams" => self.instantiate_with(a, b, c),
            "cudaGraphExecGetFlags" => self.give(b, of(GraphCommand::InstanceFlags(a))),
            "cudaGraphUpload" => self.just(Command::StreamHint(call.stream(b))),
            "cudaGraphLaunch" => self.just(Command::LaunchGraph { instance: a, stream: call.stream(b) }),
            "cudaGraphExecDestroy" => self.just(Command::DestroyInstance(a)),
            "cudaGraphExecUpdate" if self.runtime_version < 12_000 => self.update(a, b, d, c),
            "cudaGraphExecUpdate" => self.put_words(c, &[0; 3]).and_then(|()| self.update(a, b, c, c.wrapping_add(8))),
            "cudaGraphNodeGetEnabled" => self.give_int(c, of(GraphCommand::IsEnabled { instance: a, node: b })),
            "cudaGraphNodeSetEnabled" => {
                self.just(of(GraphCommand::SetEnabled { instance: a, node: b, is_enabled: c as u32 != 0 }))
            }
            _ => return None,
        })
    }

    /// Nodes, each with the data of its edge.
    pub(super) fn dependencies(&mut self, nodes: u64, (data, count): (u64, u64)) -> Result<Vec<(u64, u64)>, Failure> {
        let data = if data == 0 { Vec::new() } else { self.words(data, count)? };
        Ok(self.words(nodes, count)?.into_iter().zip(data.into_iter().chain(std::iter::repeat(0))).collect())
    }

    fn edges(&mut self, from: u64, to: u64, (data, count): (u64, u64)) -> Result<Vec<Edge>, Failure> {
        let ends = self.dependencies(from, (data, count))?.into_iter().zip(self.words(to, count)?);
        Ok(ends.map(|((from, data), to)| Edge { from, to, data }).collect())
    }

    /// Fills each list that is given, up to the length at `count`, and stores there how many there are or how many fit.
    fn list(&mut self, lists: &[(u64, Vec<u64>)], count: u64) -> Done {
        let len = lists[0].1.len() as u64;
        if lists.iter().all(|&(place, _)| place == 0) {
            return self.put_words(count, &[len]);
        }
        let room = self.words(count, 1)?[0];
        if room == 0 {
            return self.refuse(Code::InvalidValue, "a list is given with a length of 0");
        }
        for (place, list) in lists.iter().filter(|&&(place, _)| place != 0) {
            let padded = list.iter().copied().chain(std::iter::repeat(0));
            self.put_words(*place, &padded.take(room.min(super::MAX_LIST) as usize).collect::<Vec<_>>())?;
        }
        self.put_words(count, &[len.min(room)])
    }

    fn list_nodes(&mut self, command: GraphCommand, place: u64, count: u64) -> Done {
        let Reply::Handles(nodes) = self.run(Command::Graph(command))? else { return Err(Halt::HostLost.into()) };
        self.list(&[(place, nodes)], count)
    }

    fn list_edges(&mut self, command: GraphCommand, [from, to]: [u64; 2], (data, count): (u64, u64)) -> Done {
        let Reply::Edges(edges) = self.run(Command::Graph(command))? else { return Err(Halt::HostLost.into()) };
        if data == 0 && from | to != 0 && edges.iter().any(|edge| edge.data != 0) {
            return self.refuse(Code::LossyQuery, "an edge has data, and there is no list for that");
        }
        let each = |part: fn(&Edge) -> u64| edges.iter().map(part).collect();
        self.list(&[(from, each(|it| it.from)), (to, each(|it| it.to)), (data, each(|it| it.data))], count)
    }

    fn instantiate_with(&mut self, place: u64, graph: u64, parameters: u64) -> Done {
        let flags = self.words(parameters, 1)?[0] & !UPLOAD;
        let outcome = parameters.wrapping_add(16);
        let foreseen = self.run(Command::Graph(GraphCommand::Examine(graph)))?.value();
        let done = self.give(place, Command::Instantiate { graph, flags });
        let is_unforeseen = done.is_err() && foreseen == InstantiateResult::Success as u64;
        self.put_words(outcome, &[0, if is_unforeseen { OTHER_ERROR } else { foreseen }])?;
        done
    }

    fn update(&mut self, instance: u64, graph: u64, result_place: u64, node_place: u64) -> Done {
        let Reply::Update(result, node) = self.run(Command::Graph(GraphCommand::Update { instance, graph }))? else {
            return Err(Halt::HostLost.into());
        };
        self.put_int(result_place, result as u32)?;
        self.put_words(node_place, &[node])?;
        let why = match result {
            UpdateResult::Success => return Ok(()),
            UpdateResult::TopologyChanged => "the graph has other nodes or edges than the instance",
            UpdateResult::NodeTypeChanged => "a node has another type than in the instance",
            UpdateResult::ParametersChanged => "a node has another shape than in the instance",
        };
        self.refuse(Code::GraphExecUpdateFailure, why)
    }
}
