//! Stream capture, with the errors 900 to 908. The manual leaves open which error wins and which of them spoil the
//! capture, so those rules are a card's: `tests/calls.rs` holds them to its recorded answers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::error::{Result, refuse};
use crate::graph::Node;
use crate::queue::Work;
use crate::streams::StreamId;
use crate::{Caller, CaptureMode, Code, Device, Failure};

// The values of `cudaStreamCaptureStatus`.
const NONE: u64 = 0;
const ACTIVE: u64 = 1;
const INVALIDATED: u64 = 2;

/// A point in a capture: the nodes that whatever comes next must follow.
#[derive(Clone)]
pub(crate) struct Position {
    pub capture: u64,
    after: BTreeSet<usize>,
}

struct Capture {
    origin: StreamId,
    thread: u64,
    mode: CaptureMode,
    is_valid: bool,
    nodes: Vec<Node>,
}

struct Member {
    position: Position,
    is_blocking: bool,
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

    pub fn add(&mut self, stream: StreamId, work: Work, caller: &Caller) {
        let Some(Member { position, .. }) = self.members.get_mut(&stream) else { return };
        let Some(capture) = self.open.get_mut(&position.capture) else { return };
        let after = std::mem::replace(&mut position.after, [capture.nodes.len()].into());
        capture.nodes.push(Node { work, after: after.into_iter().collect(), caller: caller.clone() });
    }

    fn blocking(&self) -> Vec<u64> {
        self.members.values().filter(|member| member.is_blocking).map(|member| member.position.capture).collect()
    }

    /// Fails if there are any, and invalidates them.
    fn spoil(&mut self, captures: Vec<u64>, code: Code, reason: &str) -> Result {
        captures.iter().for_each(|&capture| self.invalidate(capture));
        if captures.is_empty() { Ok(()) } else { refuse(code, reason) }
    }

    pub fn forbid_legacy(&mut self, stream: StreamId) -> Result {
        let captures = if stream == StreamId::Legacy { self.blocking() } else { Vec::new() };
        self.spoil(captures, Code::StreamCaptureImplicit, LEGACY_REASON)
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
    pub fn join(&mut self, stream: StreamId, is_blocking: bool, position: &Position) -> Result {
        if !self.is_valid(position.capture) {
            self.invalidate_at(stream);
            return Err(self.refusal_of_event(position));
        }
        match self.id_at(stream) {
            _ if stream == StreamId::Legacy => {
                self.spoil(vec![position.capture], Code::StreamCaptureImplicit, "the legacy stream cannot be captured")
            }
            Some(own) if own != position.capture => {
                let reason = "the stream and the event belong to different captures";
                self.spoil(vec![own, position.capture], Code::StreamCaptureMerge, reason)
            }
            _ => {
                let member = self.members.entry(stream).or_insert(Member { position: position.clone(), is_blocking });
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

    fn close(&mut self, id: u64) -> Vec<Node> {
        self.members.retain(|_, member| member.position.capture != id);
        self.open.remove(&id).map(|capture| capture.nodes).unwrap_or_default()
    }
}

const LEGACY_REASON: &str = "the legacy stream would have to wait for a stream that is being captured";
const INVALID_REASON: &str = "an earlier error has invalidated the capture";

/// Whether the nodes of `last` come after all the others.
fn is_joined(nodes: &[Node], last: &BTreeSet<usize>) -> bool {
    let followed: BTreeSet<usize> = nodes.iter().flat_map(|node| &node.after).chain(last).copied().collect();
    followed.len() == nodes.len()
}

impl Device {
    pub(crate) fn begin_capture(&mut self, stream: u64, mode: CaptureMode) -> Result {
        self.captures.was_used = true;
        let stream = self.find_stream(stream)?;
        self.captures.forbid_legacy(stream)?;
        if stream == StreamId::Legacy {
            return refuse(Code::StreamCaptureUnsupported, "the legacy stream cannot be captured");
        }
        if self.captures.holds(stream) {
            return refuse(Code::IllegalState, "the stream is being captured already");
        }
        let (id, thread, is_blocking) = (self.new_handle(), self.caller.thread, self.streams[stream].is_blocking);
        self.captures.open.insert(id, Capture { origin: stream, thread, mode, is_valid: true, nodes: Vec::new() });
        let position = Position { capture: id, after: BTreeSet::new() };
        self.captures.members.insert(stream, Member { position, is_blocking });
        Ok(())
    }

    pub(crate) fn end_capture(&mut self, stream: u64) -> Result<u64> {
        let stream = self.find_stream(stream)?;
        self.captures.forbid_legacy(stream)?;
        let Some(Position { capture: id, after }) = self.captures.position(stream) else {
            return refuse(Code::IllegalState, "the stream is not being captured");
        };
        let Capture { origin, thread, mode, is_valid, .. } = self.captures.open[&id];
        if origin != stream {
            self.captures.invalidate(id);
            return refuse(Code::StreamCaptureUnmatched, "the capture began in another stream");
        }
        let nodes = self.captures.close(id);
        if !is_valid {
            refuse(Code::StreamCaptureInvalidated, INVALID_REASON)
        } else if thread != self.caller.thread && mode != CaptureMode::Relaxed {
            refuse(Code::StreamCaptureWrongThread, "the capture began in another thread")
        } else if !is_joined(&nodes, &after) {
            refuse(
                Code::StreamCaptureUnjoined,
                "the first stream does not wait for the work of one that forked from it",
            )
        } else {
            self.graphs.add(id, nodes);
            Ok(id)
        }
    }

    pub(crate) fn capture_status(&mut self, stream: u64) -> Result<u64> {
        let stream = self.find_stream(stream)?;
        if stream == StreamId::Legacy && !self.captures.blocking().is_empty() {
            return refuse(Code::StreamCaptureImplicit, LEGACY_REASON);
        }
        Ok(self.captures.id_at(stream).map_or(NONE, |id| if self.captures.is_valid(id) { ACTIVE } else { INVALIDATED }))
    }
}
