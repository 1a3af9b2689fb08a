//! A race between two operations, and its words.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpdiff_emulator::{Location, Site};

use super::timeline::{LaneKind, Timeline};
use crate::Stack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Use {
    Reads,
    Writes,
    /// A volatile or relaxed read.
    Polls,
    /// A volatile or relaxed write.
    Signals,
    /// An atomic.
    Updates,
    Allocates,
    Frees,
}

impl Use {
    pub(super) fn writes(self) -> bool {
        !matches!(self, Self::Reads | Self::Polls)
    }

    pub(super) fn is_flag(self) -> bool {
        matches!(self, Self::Signals | Self::Updates)
    }

    pub(super) fn is_strong(self) -> bool {
        self.is_flag() || self == Self::Polls
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Reads | Self::Polls => "reads",
            Self::Writes | Self::Signals => "writes",
            Self::Updates => "atomically updates",
            Self::Allocates => "allocates",
            Self::Frees => "frees",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Actor {
    Kernel(Arc<str>),
    /// A call that records or waits for the event of this number.
    Event(usize),
    /// A call in which the host waits.
    Wait,
    /// Any other call.
    Call,
    HostFunction,
    /// The program's own code.
    Host,
}

impl Actor {
    pub(super) fn label(&self, function: &str) -> String {
        match self {
            Self::Kernel(name) => format!("{name}<<<>>>"),
            Self::Event(number) => format!("{function} (event {number})"),
            Self::Wait => format!("waits in {function}"),
            Self::Call => function.to_owned(),
            Self::HostFunction => "a host function's access".to_owned(),
            Self::Host => "the host's access".to_owned(),
        }
    }
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Certainty {
    Certain,
    /// A programmatic dependent launch has not yet waited for the kernel in front of it.
    BeforeDependencyWait,
    /// They are in order if the host waits for a host function that comes between them.
    UnlessSignalled,
    /// Both write, and the same values.
    SameValue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    pub actor: Actor,
    /// The API function that issued it.
    pub function: Arc<str>,
    pub stack: Stack,
    /// None for the host.
    pub(super) lane: Option<(LaneKind, Arc<str>)>,
    /// The same for the nodes of one launch of a graph.
    pub(super) graph_launch: Option<u64>,
    pub kind: Use,
    /// In a kernel, the first thread that was found to do it.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    pub certainty: Certainty,
    pub variable: String,
    pub offset: u64,
    /// In the order of their calls.
    pub earlier: Party,
    pub later: Party,
    pub timeline: Timeline,
    pub count: u64,
}

type Locate<'a> = &'a dyn Fn(&Stack) -> Option<Location>;

impl Party {
    fn kind_of_lane(&self) -> Option<LaneKind> {
        self.lane.as_ref().map(|(kind, _)| *kind)
    }

    fn lane_name(&self) -> &str {
        self.lane.as_ref().map_or("the host", |(_, name)| name)
    }

    /// It is a node that was not captured.
    fn is_added(&self) -> bool {
        self.function.contains("GraphAdd")
    }

    fn at(&self, locate: Locate) -> String {
        locate(&self.stack).map(|place| format!(" at {place}")).unwrap_or_default()
    }

    fn subject(&self, locate: Locate) -> String {
        let (at, lane) =
            (self.at(locate), self.lane.as_ref().map(|(_, name)| format!(" in {name}")).unwrap_or_default());
        match &self.actor {
            Actor::Kernel(name) if self.is_added() => format!("`{name}`, added to its graph{at},"),
            Actor::Call if self.is_added() => format!("the node of {}{at}", self.function),
            Actor::Kernel(name) => format!("`{name}`, launched{at}{lane},"),
            Actor::Call | Actor::Wait | Actor::Event(_) => format!("{}{at}{lane}", self.function),
            Actor::HostFunction => format!("a host function{at}"),
            Actor::Host => format!("the host{at}"),
        }
    }

    /// For "after …" and "before …".
    fn moment(&self, locate: Locate) -> String {
        match &self.actor {
            _ if self.is_added() => format!("the launch of the graph with the node{}", self.at(locate)),
            Actor::Kernel(name) => format!("the launch of `{name}`{}", self.at(locate)),
            Actor::Call | Actor::Wait | Actor::Event(_) => format!("the {}{}", self.function, self.at(locate)),
            Actor::HostFunction => "the host function is queued".to_owned(),
            Actor::Host => format!("the host's access{}", self.at(locate)),
        }
    }
}

impl Race {
    /// `locate` finds the host's line of a stack.
    pub fn message(&self, locate: Locate) -> String {
        let Self { earlier, later, variable, offset, .. } = self;
        let object = match earlier.kind {
            Use::Allocates | Use::Frees => format!("`{variable}`"),
            _ => format!("byte {offset} of `{variable}`"),
        };
        let how = match self.certainty {
            Certainty::SameValue => "with the same value, but with nothing to order them",
            Certainty::UnlessSignalled => "in no order, unless the host first waits for a host function",
            Certainty::BeforeDependencyWait => "before griddepcontrol.wait, though its launch lets the two overlap",
            Certainty::Certain if later.actor == Actor::Host => "without waiting for that",
            Certainty::Certain => "with nothing to order them",
        };
        let (first, second) = (earlier.subject(locate), later.subject(locate));
        format!(
            "{first} {} {object}, and {second} {} it {how}{}",
            earlier.kind.verb(),
            later.kind.verb(),
            self.surprise()
        )
    }

    fn lacks_edge(&self) -> bool {
        let Self { earlier, later, .. } = self;
        earlier.graph_launch.is_some()
            && earlier.graph_launch == later.graph_launch
            && (earlier.is_added() || later.is_added())
    }

    /// The rule that authors most often take the other way.
    fn surprise(&self) -> String {
        let lanes = [self.earlier.kind_of_lane(), self.later.kind_of_lane()];
        let function = &self.earlier.function;
        if self.lacks_edge() {
            ": no path of edges leads from one node to the other".to_owned()
        } else if lanes == [Some(LaneKind::Legacy); 2] && self.earlier.lane != self.later.lane {
            ": each device has a default stream of its own".to_owned()
        } else if self.earlier.actor == Actor::Call && !function.contains("Async") && !self.earlier.is_added() {
            format!(": {function} may return before its work is done")
        } else if lanes.contains(&Some(LaneKind::Legacy)) && lanes.contains(&Some(LaneKind::NonBlocking)) {
            ": a non-blocking stream and the default stream do not wait for each other".to_owned()
        } else {
            String::new()
        }
    }

    pub fn mend(&self, locate: Locate) -> String {
        let Self { earlier, later, .. } = self;
        let (after, before) = (earlier.moment(locate), later.moment(locate));
        match (earlier.kind_of_lane(), later.kind_of_lane()) {
            _ if self.certainty == Certainty::BeforeDependencyWait => {
                "call cudaGridDependencySynchronize() (griddepcontrol.wait) in the later kernel, before that access"
                    .into()
            }
            _ if self.lacks_edge() => format!(
                "call cudaGraphAddDependencies for the node{} and the node{}, or name one among the other's dependencies",
                earlier.at(locate),
                later.at(locate)
            ),
            (Some(LaneKind::Legacy | LaneKind::Branch), None) if later.actor != Actor::HostFunction => {
                let device = earlier.lane_name().split_once(" of ").map(|(_, it)| format!(", with {it} current,"));
                format!("call cudaDeviceSynchronize{} before {before}", device.unwrap_or_default())
            }
            (_, None) if later.actor != Actor::HostFunction => {
                format!("call cudaStreamSynchronize on {} before {before}", earlier.lane_name())
            }
            (Some(LaneKind::Branch), _) | (_, Some(LaneKind::Branch) | None) => {
                format!("call cudaEventRecord after {after}, and cudaStreamWaitEvent before {before}")
            }
            _ => format!(
                "call cudaEventRecord on {} after {after}, and cudaStreamWaitEvent on {} before {before}",
                earlier.lane_name(),
                later.lane_name()
            ),
        }
    }
}
