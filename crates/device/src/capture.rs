//! Stream capture, with the errors 900 to 908. The manual leaves open which error wins and which of them spoil the
//! capture, so those rules are a card's: `tests/device/calls.rs` holds them to its recorded answers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::error::{Result, refuse};
use crate::graph::Task;
use crate::queue::Work;
use crate::streams::StreamId;
use crate::{Caller, CaptureMode, Code, Device, Failure};

// The values of `cudaStreamCaptureStatus`.
const NONE: u64 = 0;
const ACTIVE: u64 = 1;
const INVALIDATED: u64 = 2;
/// The `cudaGraphEdgeData` from a kernel's trigger to a programmatic dependent launch.
const PROGRAMMATIC_EDGE: u64 = 1 << 16 | 1;

/// What `cudaStreamGetCaptureInfo` tells. Only an active capture has more than its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaptureInfo {
    pub status: u64,
    pub id: u64,
    pub graph: u64,
    /// The nodes that the stream's next work follows.
    pub after: Vec<u64>,
}

/// A point in a capture: the nodes that whatever comes next must follow.
#[derive(Clone)]
pub(crate) struct Position {
    pub capture: u64,
    after: BTreeSet<u64>,
}

struct Capture {
    origin: StreamId,
    thread: u64,
    mode: CaptureMode,
    is_valid: bool,
    graph: u64,
    /// The captured nodes that nothing is known to follow. The first stream must wait for each.
    loose: BTreeSet<u64>,
}

struct Member {
    position: Position,
    /// The device with whose legacy stream it keeps order.
    blocks_on: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Captures {
    open: BTreeMap<u64, Capture>,
    members: HashMap<StreamId, Member>,
    thread_modes: HashMap<u64, CaptureMode>,
    was_used: bool,
}

impl Captures {
    pub fn holds(&self, stream: StreamId) -> bool {
        self.members.contains_key(&stream)
    }

    /// Whether a capture has ever begun.
    pub fn was_used(&self) -> bool {
        self.was_used
    }

    pub fn position(&self, stream: StreamId) -> Option<Position> {
        self.members.get(&stream).map(|member| member.position.clone())
    }

    fn id_at(&self, stream: StreamId) -> Option<u64> {
        self.members.get(&stream).map(|member| member.position.capture)
    }

    fn is_valid(&self, capture: u64) -> bool {
        self.open.get(&capture).is_some_and(|capture| capture.is_valid)
    }

    pub fn invalidate(&mut self, capture: u64) {
        self.open.entry(capture).and_modify(|capture| capture.is_valid = false);
    }

    pub fn invalidate_at(&mut self, stream: StreamId) {
        self.id_at(stream).into_iter().for_each(|capture| self.invalidate(capture));
    }

    pub fn exchange_mode(&mut self, thread: u64, mode: CaptureMode) -> CaptureMode {
        self.thread_modes.insert(thread, mode).unwrap_or_default()
    }

    pub fn builds(&self, graph: u64) -> bool {
        self.open.values().any(|capture| capture.graph == graph)
    }

    /// Those that this stream would have to wait for, if it is a legacy one.
    fn blocking(&self, stream: StreamId) -> Vec<u64> {
        let StreamId::Legacy(device) = stream else { return Vec::new() };
        let members = self.members.values().filter(|member| member.blocks_on == Some(device));
        members.map(|member| member.position.capture).collect()
    }

    /// The stream's capture, and the nodes that its next work follows.
    fn of(&mut self, stream: StreamId) -> Result<(&mut Capture, &mut BTreeSet<u64>)> {
        let member = self.members.get_mut(&stream).map(|member| &mut member.position);
        let found = member.and_then(|position| Some((self.open.get_mut(&position.capture)?, &mut position.after)));
        Ok(found.ok_or_else(|| Code::IllegalState.because("the stream is not being captured"))?)
    }

    /// Fails if there are any, and invalidates them.
    fn spoil(&mut self, captures: Vec<u64>, code: Code, reason: &str) -> Result {
        captures.iter().for_each(|&capture| self.invalidate(capture));
        if captures.is_empty() { Ok(()) } else { refuse(code, reason) }
    }

    pub fn forbid_legacy(&mut self, stream: StreamId) -> Result {
        self.spoil(self.blocking(stream), Code::StreamCaptureImplicit, LEGACY_REASON)
    }

    pub fn forbid_invalid(&self, stream: StreamId) -> Result {
        match self.id_at(stream) {
            Some(capture) if !self.is_valid(capture) => refuse(Code::StreamCaptureInvalidated, INVALID_REASON),
            _ => Ok(()),
        }
    }

    /// For a call that needs the stream's work to run.
    pub fn forbid_wait(&mut self, stream: StreamId) -> Result {
        let reason = "the stream is being captured, so its work does not run";
        self.spoil(self.id_at(stream).into_iter().collect(), Code::StreamCaptureUnsupported, reason)
    }

    pub fn forbid_any(&mut self) -> Result {
        let reason = "a stream is being captured, so its work does not run";
        self.spoil(self.open.keys().copied().collect(), Code::StreamCaptureUnsupported, reason)
    }

    /// For the calls that the manual terms "potentially unsafe", which a graph would not repeat.
    pub fn forbid_unsafe(&mut self, caller: &Caller) -> Result {
        let mode = self.thread_modes.get(&caller.thread).copied().unwrap_or_default();
        let objects = |capture: &Capture| match (mode, capture.mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => capture.thread == caller.thread,
        };
        let captures = self.open.iter().filter(|(_, capture)| objects(capture)).map(|(&id, _)| id).collect();
        let reason = "a stream is being captured, and only cudaStreamCaptureModeRelaxed allows this call then";
        self.spoil(captures, Code::StreamCaptureUnsupported, reason)
    }

    /// For the host's use of an event that was recorded in a capture.
    pub fn refusal_of_event(&self, position: &Position) -> Failure {
        match self.is_valid(position.capture) {
            true => {
                Code::CapturedEvent.because("the event was last recorded in a stream that is being captured").into()
            }
            false => Code::InvalidValue.because("the event was last recorded in a capture that is over").into(),
        }
    }

    /// The stream waits for an event that was recorded in a capture, and so becomes part of that.
    pub fn join(&mut self, stream: StreamId, blocks_on: Option<u32>, position: &Position) -> Result {
        if !self.is_valid(position.capture) {
            self.invalidate_at(stream);
            return Err(self.refusal_of_event(position));
        }
        match self.id_at(stream) {
            _ if stream.is_legacy() => {
                self.spoil(vec![position.capture], Code::StreamCaptureImplicit, "the legacy stream cannot be captured")
            }
            Some(own) if own != position.capture => {
                let reason = "the stream and the event belong to different captures";
                self.spoil(vec![own, position.capture], Code::StreamCaptureMerge, reason)
            }
            _ => {
                let member = self.members.entry(stream).or_insert(Member { position: position.clone(), blocks_on });
                member.position.after.extend(&position.after);
                Ok(())
            }
        }
    }

    /// For a stream that is destroyed.
    pub fn leave(&mut self, stream: StreamId) {
        match self.id_at(stream) {
            Some(id) if self.open[&id].origin == stream => drop(self.close(id)),
            _ => drop(self.members.remove(&stream)),
        }
    }

    fn close(&mut self, id: u64) -> Option<Capture> {
        self.members.retain(|_, member| member.position.capture != id);
        self.open.remove(&id)
    }
}

const LEGACY_REASON: &str = "the legacy stream would have to wait for a stream that is being captured";
const INVALID_REASON: &str = "an earlier error has invalidated the capture";

impl Device {
    /// `into` is a graph, and the nodes in it that the first work follows.
    pub(crate) fn begin_capture(&mut self, stream: u64, mode: CaptureMode, into: Option<(u64, Vec<u64>)>) -> Result {
        self.captures.was_used = true;
        let stream = self.find_stream(stream)?;
        self.captures.forbid_legacy(stream)?;
        if stream.is_legacy() {
            return refuse(Code::StreamCaptureUnsupported, "the legacy stream cannot be captured");
        }
        if self.captures.holds(stream) {
            return refuse(Code::IllegalState, "the stream is being captured already");
        }
        let (graph, after) = into.unwrap_or_else(|| (self.create_graph(), Vec::new()));
        self.graphs.require_nodes(graph, after.iter().copied())?;
        let (id, thread, blocks_on) = (self.new_handle(), self.caller.thread, self.streams[stream].blocks_on());
        let capture = Capture { origin: stream, thread, mode, is_valid: true, graph, loose: BTreeSet::new() };
        self.captures.open.insert(id, capture);
        let position = Position { capture: id, after: after.into_iter().collect() };
        self.captures.members.insert(stream, Member { position, blocks_on });
        Ok(())
    }

    /// Adds a node for a stream that is being captured.
    pub(crate) fn capture(&mut self, stream: StreamId, task: Task) -> Result {
        let (capture, after) = self.captures.of(stream)?;
        let overlaps = matches!(&task, Task::Work(Work::Kernel(it)) if it.configuration.overlaps_previous);
        let data = |node: u64| if overlaps && self.graphs.is_kernel(node) { PROGRAMMATIC_EDGE } else { 0 };
        let (graph, edges): (_, Vec<_>) = (capture.graph, after.iter().map(|&node| (node, data(node))).collect());
        let node = self.insert_node(graph, &edges, task, self.caller.clone())?;
        let (capture, after) = self.captures.of(stream)?;
        capture.loose.retain(|earlier| !after.contains(earlier));
        *after = [node].into();
        capture.loose.insert(node);
        Ok(())
    }

    pub(crate) fn move_capture(&mut self, stream: u64, nodes: Vec<u64>, replaces: bool) -> Result {
        let stream = self.stream_for_work(stream)?;
        let (capture, after) = self.captures.of(stream)?;
        self.graphs.require_nodes(capture.graph, nodes.iter().copied())?;
        if replaces {
            capture.loose.retain(|left| !after.contains(left));
            after.clear();
        }
        after.extend(nodes);
        Ok(())
    }

    pub(crate) fn end_capture(&mut self, stream: u64) -> Result<u64> {
        let stream = self.find_stream(stream)?;
        self.captures.forbid_legacy(stream)?;
        let Some(Position { capture: id, after }) = self.captures.position(stream) else {
            return refuse(Code::IllegalState, "the stream is not being captured");
        };
        let Capture { origin, thread, mode, is_valid, graph, .. } = self.captures.open[&id];
        if origin != stream {
            self.captures.invalidate(id);
            return refuse(Code::StreamCaptureUnmatched, "the capture began in another stream");
        }
        let loose = self.captures.close(id).map(|capture| capture.loose).unwrap_or_default();
        if !is_valid {
            refuse(Code::StreamCaptureInvalidated, INVALID_REASON)
        } else if thread != self.caller.thread && mode != CaptureMode::Relaxed {
            refuse(Code::StreamCaptureWrongThread, "the capture began in another thread")
        } else if !loose.difference(&after).all(|&node| self.graphs.is_followed(node)) {
            refuse(
                Code::StreamCaptureUnjoined,
                "the first stream does not wait for the work of one that forked from it",
            )
        } else {
            Ok(graph)
        }
    }

    pub(crate) fn describe_capture(&mut self, stream: u64) -> Result<CaptureInfo> {
        let stream = self.find_stream(stream)?;
        if !self.captures.blocking(stream).is_empty() {
            return refuse(Code::StreamCaptureImplicit, LEGACY_REASON);
        }
        Ok(match self.captures.position(stream) {
            None => CaptureInfo { status: NONE, ..CaptureInfo::default() },
            Some(Position { capture: id, after }) if self.captures.is_valid(id) => CaptureInfo {
                status: ACTIVE,
                id,
                graph: self.captures.open[&id].graph,
                after: after.into_iter().collect(),
            },
            Some(_) => CaptureInfo { status: INVALIDATED, ..CaptureInfo::default() },
        })
    }
}
