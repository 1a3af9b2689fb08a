//! The latest operations and waits in the order of their calls, from which a race gets its picture.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpdiff_emulator::Site;

use super::clock::Lane;
use super::race::{Actor, Party, Use};
use crate::{Caller, Stack};

const KEPT: usize = 1024;
/// How many steps a timeline shows before the first of its two operations, and after it and before the second.
const BEFORE: u64 = 3;
const BETWEEN: u64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaneKind {
    Legacy,
    PerThread,
    Blocking,
    NonBlocking,
    Branch,
}

#[derive(Clone)]
pub(crate) struct Entry {
    serial: u64,
    /// None for the host.
    lane: Option<Lane>,
    pub actor: Actor,
    caller: Caller,
    graph_launch: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The host's comes first.
    pub lanes: Vec<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// An index into the timeline's lanes.
    pub lane: usize,
    pub label: String,
    pub stack: Stack,
    /// It is one of the two that race.
    pub is_marked: bool,
    /// How many steps before it are left out.
    pub skipped: u64,
}

#[derive(Default)]
pub(super) struct Log {
    lanes: Vec<(LaneKind, Arc<str>)>,
    /// Of threads' streams, of created ones, and of branches.
    counts: [usize; 3],
    entries: VecDeque<Entry>,
    made: u64,
    /// The one whose nodes are being issued, by the serial of its first.
    graph_launch: Option<u64>,
}

impl Log {
    pub fn add_lane(&mut self, kind: LaneKind, device: Option<u32>) {
        let mut next = |index: usize| {
            self.counts[index] += 1;
            self.counts[index]
        };
        let name = match kind {
            LaneKind::Legacy => "the default stream".to_owned(),
            LaneKind::PerThread => format!("per-thread stream {}", next(0)),
            LaneKind::Blocking | LaneKind::NonBlocking => format!("stream {}", next(1)),
            LaneKind::Branch => format!("graph branch {}", next(2)),
        };
        let device = device.map(|device| format!(" of device {device}")).unwrap_or_default();
        self.lanes.push((kind, (name + &device).into()));
    }

    pub fn note_graph_launch(&mut self, begins: bool) {
        self.graph_launch = begins.then_some(self.made);
    }

    /// An entry for the host that is not kept.
    pub fn peek(&self, actor: Actor, caller: &Caller) -> Entry {
        Entry { serial: self.made, lane: None, actor, caller: caller.clone(), graph_launch: None }
    }

    pub fn add(&mut self, lane: Option<Lane>, actor: Actor, caller: &Caller) -> Entry {
        let entry = Entry { lane, graph_launch: self.graph_launch, ..self.peek(actor, caller) };
        self.made += 1;
        if self.entries.len() == KEPT {
            self.entries.pop_front();
        }
        self.entries.push_back(entry.clone());
        entry
    }

    pub fn party(&self, entry: &Entry, kind: Use, site: Option<Site>) -> Party {
        let (actor, Caller { function, stack, .. }) = (entry.actor.clone(), entry.caller.clone());
        let lane = entry.lane.map(|lane| self.lanes[lane].clone());
        Party { actor, function, stack, lane, graph_launch: entry.graph_launch, kind, site }
    }

    pub fn timeline(&self, earlier: &Entry, later: &Entry) -> Timeline {
        let is_near = |entry: &&Entry| {
            (earlier.serial.saturating_sub(BEFORE)..=earlier.serial + BETWEEN).contains(&entry.serial)
                || entry.serial + BETWEEN >= later.serial
        };
        let others =
            self.entries.iter().filter(is_near).filter(|it| it.serial != earlier.serial && it.serial < later.serial);
        let mut entries: Vec<&Entry> = others.chain([earlier, later]).collect();
        entries.sort_by_key(|entry| entry.serial);
        let mut lanes: Vec<Option<Lane>> = entries.iter().map(|entry| entry.lane).chain([None]).collect();
        let rank = |lane: &Option<Lane>| lane.map(|lane| (self.lanes[lane].0 != LaneKind::Legacy, lane));
        lanes.sort_by_key(rank);
        lanes.dedup();
        let mut next = 0;
        let steps = entries.into_iter().map(|entry| Step {
            lane: lanes.partition_point(|lane| rank(lane) < rank(&entry.lane)),
            label: entry.actor.label(&entry.caller.function),
            stack: entry.caller.stack.clone(),
            is_marked: [earlier.serial, later.serial].contains(&entry.serial),
            skipped: entry.serial - std::mem::replace(&mut next, entry.serial + 1),
        });
        let name = |lane: &Option<Lane>| match lane.map(|lane| &self.lanes[lane]) {
            None => "the host".to_owned(),
            Some((LaneKind::NonBlocking, name)) => format!("{name} (non-blocking)"),
            Some((_, name)) => name.to_string(),
        };
        Timeline { steps: steps.collect(), lanes: lanes.iter().map(name).collect() }
    }
}
