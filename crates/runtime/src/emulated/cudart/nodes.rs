//! The calls that add a node to a graph, and get or set its parameters.

use warpdiff_device::{
    Code, Command, ConditionKind, Configuration, Extent, Failure, GraphCommand, Halt, Location, NodeParams, Pitched,
    Reply,
};

use super::copies::rows;
use super::kernels::dimensions;
use super::scratch::Subject;
use super::{Done, bytes_of, lacking};
use crate::emulated::Session;
use crate::emulated::link::Call;

// The values of `cudaGraphNodeType`.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST: u32 = 3;
const CHILD: u32 = 4;
const EMPTY: u32 = 5;
const WAIT: u32 = 6;
const RECORD: u32 = 7;
const SEMAPHORES: std::ops::RangeInclusive<u32> = 8..=9;
const ALLOCATE: u32 = 10;
const FREE: u32 = 11;
const CONDITIONAL: u32 = 13;
// The values of `cudaMemcpyKind` that have the device on this side.
const TO_DEVICE: [u64; 3] = [1, 3, 4];
const FROM_DEVICE: [u64; 3] = [2, 3, 4];
/// Where `cudaGraphNodeParams` has its union, and where `cudaMemcpyNodeParams` has its copy.
const HEADER_BYTES: u64 = 16;
/// Where `cudaMemAllocNodeParams` has what follows the pool's properties, in words.
const AFTER_POOL: usize = 11;

/// How a call gives a node's parameters, from its first argument for them on.
#[derive(Clone, Copy)]
enum Form {
    /// A pointer to the structure of this type of node.
    Structure(u32),
    /// The one word that this type of node has.
    Word(u32),
    /// A pointer to a `cudaGraphNodeParams`.
    Tagged,
    Copy1D,
    ToSymbol,
    FromSymbol,
}

enum Verb {
    Add,
    Get,
    Set,
    SetInInstance,
}

/// The names of these calls are regular, such as `cudaGraphExecMemcpyNodeSetParams1D`.
fn parse(function: &str) -> Option<(Verb, Form)> {
    let name = function.strip_prefix("cudaGraph")?;
    let (subject, ending) = name.split_once("Node")?;
    let (verb, subject, variant) = match (subject.strip_prefix("Add"), subject.strip_prefix("Exec")) {
        (Some(subject), _) => (Verb::Add, subject, ending),
        _ if ["GetParams", "GetEvent", "GetGraph"].contains(&ending) && !subject.is_empty() => (Verb::Get, subject, ""),
        (_, in_instance) => {
            let variant = ending.strip_prefix("SetParams").or(ending.strip_prefix("SetEvent"))?;
            (
                if in_instance.is_some() { Verb::SetInInstance } else { Verb::Set },
                in_instance.unwrap_or(subject),
                variant,
            )
        }
    };
    let form = match (subject, variant) {
        ("", "") => Form::Tagged,
        ("Kernel", "") => Form::Structure(KERNEL),
        ("Memcpy", "") => Form::Structure(COPY),
        ("Memcpy", "1D") => Form::Copy1D,
        ("Memcpy", "ToSymbol") => Form::ToSymbol,
        ("Memcpy", "FromSymbol") => Form::FromSymbol,
        ("Memset", "") => Form::Structure(FILL),
        ("Host", "") => Form::Structure(HOST),
        ("MemAlloc", "") => Form::Structure(ALLOCATE),
        ("MemFree", "") => Form::Word(FREE),
        ("ChildGraph", "") => Form::Word(CHILD),
        ("Empty", "") => Form::Word(EMPTY),
        ("EventRecord", "") => Form::Word(RECORD),
        ("EventWait", "") => Form::Word(WAIT),
        _ => return None,
    };
    Some((verb, form))
}

impl Session {
    pub(super) fn node_call(&mut self, call: &Call) -> Option<Done> {
        let (words @ [a, b, c, d, e, ..], of) = (call.words, Command::Graph);
        let mut set = |instance, node, form, arguments: &[u64]| {
            let params = self.node_params(form, arguments, false)?;
            self.just(of(GraphCommand::SetParams { instance, node, params }))
        };
        Some(match (call.function(), parse(call.function())) {
            (_, Some((Verb::Set, form))) => set(None, a, form, &words[1..]),
            (_, Some((Verb::SetInInstance, form))) => set(Some(a), b, form, &words[2..]),
            (_, Some((Verb::Add, form @ Form::Tagged))) if self.is_since_13(call) => {
                self.add_node([a, b, c], (d, e), form, &words[5..])
            }
            (_, Some((Verb::Add, form))) => self.add_node([a, b, c], (0, d), form, &words[4..]),
            (_, Some((Verb::Get, Form::Structure(kind) | Form::Word(kind)))) => self.tell_params(a, kind, b),
            ("cudaGraphKernelNodeGetAttribute", _) => {
                self.give_attribute(c, b as u32, of(GraphCommand::GetAttribute { node: a, attribute: b as u32 }))
            }
            ("cudaGraphKernelNodeSetAttribute", _) => self
                .attribute_value(c)
                .and_then(|value| self.just(of(GraphCommand::SetAttribute { node: a, attribute: b as u32, value }))),
            ("cudaGraphKernelNodeCopyAttributes", _) => self.just(of(GraphCommand::CopyAttributes { to: a, from: b })),
            _ => return None,
        })
    }

    fn add_node(&mut self, [place, graph, after]: [u64; 3], edges: (u64, u64), form: Form, arguments: &[u64]) -> Done {
        self.require(place)?;
        let (after, params) = (self.dependencies(after, edges)?, self.node_params(form, arguments, true)?);
        let has_answer = matches!(params, NodeParams::Allocate { .. } | NodeParams::Conditional { .. });
        let node = self.run(Command::Graph(GraphCommand::AddNode { graph, after, params }))?.value();
        let structure = arguments[0].wrapping_add(if matches!(form, Form::Tagged) { HEADER_BYTES } else { 0 });
        match has_answer.then(|| self.params_of(node)).transpose()? {
            Some(NodeParams::Allocate { address, .. }) => {
                self.put_words(structure.wrapping_add(8 * (AFTER_POOL as u64 + 3)), &[address])?
            }
            Some(NodeParams::Conditional { bodies, .. }) => {
                let list = self.lend(Subject::Bodies(node), &bytes_of(&bodies))?;
                self.put_words(structure.wrapping_add(16), &[list])?;
            }
            _ => {}
        }
        self.put_words(place, &[node])
    }

    /// A kernel's node counts as a launch when it is new, as a captured launch does.
    fn node_params(&mut self, form: Form, arguments: &[u64], is_new: bool) -> Result<NodeParams, Failure> {
        let &[a, b, c, d, e, ..] = arguments else { return Err(Halt::HostLost.into()) };
        let copy = |to: u64, from: u64, kind: u64| NodeParams::Copy {
            to: to.into(),
            from: from.into(),
            extent: c.into(),
            kind: kind as u32,
        };
        Ok(match form {
            Form::Structure(kind) => self.structure(kind, a, is_new)?,
            Form::Word(CHILD) => NodeParams::Child { graph: a, is_moved: false },
            Form::Word(WAIT) => NodeParams::WaitForEvent(a),
            Form::Word(RECORD) => NodeParams::RecordEvent(a),
            Form::Word(FREE) => NodeParams::Free(a),
            Form::Word(_) => NodeParams::Empty,
            Form::Tagged => {
                let kind = self.ints(a, 1)?[0];
                self.structure(kind, a.wrapping_add(HEADER_BYTES * if kind == COPY { 2 } else { 1 }), is_new)?
            }
            Form::Copy1D => copy(a, b, d),
            Form::ToSymbol => copy(self.in_symbol(a, c, d, TO_DEVICE.contains(&(e as u32).into()))?, b, e),
            Form::FromSymbol => copy(a, self.in_symbol(b, c, d, FROM_DEVICE.contains(&(e as u32).into()))?, e),
        })
    }

    fn in_symbol(&mut self, symbol: u64, len: u64, offset: u64, is_right_kind: bool) -> Result<u64, Failure> {
        let variable = self.variable(symbol)?;
        if offset.saturating_add(len) > variable.size {
            self.refuse(
                Code::InvalidValue,
                &format!("{len} bytes from offset {offset} of a variable of {}", variable.size),
            )
        } else if !is_right_kind {
            self.refuse(Code::InvalidMemcpyDirection, "the kind of copy takes the variable for host memory")
        } else {
            Ok(variable.address + offset)
        }
    }

    fn structure(&mut self, kind: u32, address: u64, is_new: bool) -> Result<NodeParams, Failure> {
        Ok(match kind {
            KERNEL => {
                let [function, xy, z_and_x, yz, shared, arguments, extra] = self.fields(address)?;
                let (grid, block) = (dimensions(xy, z_and_x), [(z_and_x >> 32) as u32, yz as u32, (yz >> 32) as u32]);
                let configuration =
                    Configuration { grid, block, dynamic_shared: (shared as u32).into(), ..Configuration::default() };
                let arguments = self.arguments(arguments, extra)?;
                let (kernel, parameters) = match is_new {
                    true => self.note_launch(function, configuration, arguments)?,
                    false => self.kernel_arguments(function, arguments)?,
                };
                NodeParams::Kernel { kernel, configuration, parameters }
            }
            COPY => {
                let words = self.fields(address)?;
                let (to, from, extent) = self.boxes(&words)?;
                NodeParams::Copy { to, from, extent, kind: words[19] as u32 }
            }
            FILL => {
                let [to, pitch, value, width, height] = self.fields(address)?;
                NodeParams::Fill {
                    to: rows(to, pitch),
                    value: value as u32,
                    element: (value >> 32) as u32,
                    width,
                    height,
                }
            }
            HOST => self.fields(address).map(|[function, argument]| NodeParams::HostFunction { function, argument })?,
            CHILD => {
                self.fields(address).map(|[graph, owner]| NodeParams::Child { graph, is_moved: owner as u32 == 1 })?
            }
            EMPTY | WAIT | RECORD | FREE => {
                let [word] = self.fields(address)?;
                self.node_params(Form::Word(kind), &[word; 5], is_new)?
            }
            ALLOCATE => {
                let (device, _) = self.pool_properties(address)?;
                let [.., accesses, count, size] = self.fields::<{ AFTER_POOL + 3 }>(address)?;
                let granted = self.accesses(accesses, count)?.into_iter().filter(|&(_, flags)| flags != 0);
                let peers = granted.map(|(peer, _)| peer.cast_unsigned()).collect();
                NodeParams::Allocate { size, device: device.cast_unsigned(), peers, address: 0 }
            }
            CONDITIONAL => {
                let [condition, kind_and_size] = self.fields(address)?;
                let kinds = [ConditionKind::If, ConditionKind::While, ConditionKind::Switch];
                let Some(&kind) = kinds.get(kind_and_size as u32 as usize) else {
                    return self.refuse(Code::InvalidValue, "there is no such type of conditional node");
                };
                NodeParams::Conditional { condition, kind, size: (kind_and_size >> 32) as u32, bodies: Vec::new() }
            }
            _ if SEMAPHORES.contains(&kind) => return Err(lacking("a node for external semaphores")),
            _ => return self.refuse(Code::InvalidValue, "there is no such type of node"),
        })
    }

    fn params_of(&mut self, node: u64) -> Result<NodeParams, Failure> {
        let Reply::Node(params) = self.run(Command::Graph(GraphCommand::GetParams(node)))? else {
            return Err(Halt::HostLost.into());
        };
        Ok(params)
    }

    fn tell_params(&mut self, node: u64, kind: u32, place: u64) -> Done {
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let words = match self.params_of(node)? {
            params if params.node_type() != kind => {
                return self.refuse(Code::InvalidValue, "the node is of another type");
            }
            NodeParams::Kernel {
                kernel,
                configuration: Configuration { grid, block, dynamic_shared, .. },
                parameters,
            } => {
                let (mut values, mut offsets) = (Vec::new(), Vec::new());
                for parameter in parameters {
                    values.resize(values.len().next_multiple_of(if parameter.len() < 64 { 16 } else { 64 }), 0);
                    offsets.push(values.len() as u64);
                    values.extend(parameter);
                }
                let start = self.lend(Subject::Arguments(node), &values)?;
                let pointers: Vec<u64> = offsets.into_iter().map(|offset| start + offset).collect();
                let list = self.lend(Subject::ArgumentList(node), &bytes_of(&pointers))?;
                let function = self.cudart.functions.get(&kernel).copied().unwrap_or(kernel);
                vec![
                    function,
                    pair(grid[0], grid[1]),
                    pair(grid[2], block[0]),
                    pair(block[1], block[2]),
                    dynamic_shared,
                    list,
                    0,
                ]
            }
            NodeParams::Copy { to, from, extent: Extent(width, height, depth), kind } => {
                let side = |it: Pitched| {
                    [0, 0, 0, 0, it.address, it.pitch, width, it.slice.checked_div(it.pitch).unwrap_or(0).max(height)]
                };
                [&side(from)[..], &side(to), &[width, height, depth, kind.into()]].concat()
            }
            NodeParams::Fill { to, value, element, width, height } => {
                vec![to.address, to.pitch, pair(value, element), width, height]
            }
            NodeParams::HostFunction { function, argument } => vec![function, argument],
            NodeParams::Child { graph: word, .. }
            | NodeParams::WaitForEvent(word)
            | NodeParams::RecordEvent(word)
            | NodeParams::Free(word) => vec![word],
            NodeParams::Allocate { size, device, address, .. } => {
                let location = super::advice::word_of(Location::Device(device.cast_signed()));
                let access =
                    self.lend(Subject::Accesses(node), &bytes_of(&[location, super::pools::READ_WRITE.into()]))?;
                [&[super::pools::PINNED.into(), location][..], &[0; AFTER_POOL - 2], &[access, 1, size, address]]
                    .concat()
            }
            NodeParams::Empty | NodeParams::Conditional { .. } => Vec::new(),
        };
        self.put_words(place, &words)
    }
}
