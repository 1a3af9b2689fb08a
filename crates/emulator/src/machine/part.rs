//! The machine's side of running only a part of a grid.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::simd::{Recorder, Recording};
use super::tally::Tally;
use super::{Flow, Machine};
use crate::memory::Place;
use crate::memory::overlay::{Refusal, Use};
use crate::{Outcome, Stop, StopKind};

pub(crate) struct Part<'a> {
    /// Which clusters, by their turns in the launch's order.
    pub turns: Range<u64>,
    pub recording: Option<&'a Recording>,
    pub is_cancelled: &'a AtomicBool,
}

pub(crate) struct Ran {
    /// Its finished blocks include those of the earlier parts.
    pub outcome: Outcome,
    pub fuel_used: u64,
    pub tally: Tally,
}

impl<'a> Machine<'a> {
    pub fn confined_to(mut self, part: Option<Part<'a>>) -> Self {
        part.iter().for_each(|part| self.residents.confine_to(part.turns.clone()));
        Self { part, ..self }
    }

    pub fn run_part(mut self) -> Ran {
        self.run_to_end();
        if let Some(recording) = self.part.as_ref().and_then(|part| part.recording) {
            self.tally.add(&recording.tally, self.outcome.replayed_blocks);
        }
        self.ran()
    }

    /// Runs one cluster from the inside of the grid, where no edge makes it special, and perhaps records it.
    pub fn run_sample(mut self, records: bool) -> (Ran, Option<Recording>) {
        let [x, y, z] = self.shape.clusters.map(u64::from);
        // The order of the turns is its own inverse.
        let turn = self.cluster_at(x / 3 + x * (y / 3 + y * (z / 3)));
        self.residents.confine_to(turn..turn + 1);
        self.recorder = records.then(|| Recorder::new(&self)).flatten();
        self.run_to_end();
        let recorder = self.recorder.take().filter(|_| self.outcome.stop.is_none());
        let recording = recorder.and_then(|recorder| recorder.finish(self.outcome.used_approximate));
        (self.ran(), recording)
    }

    fn ran(self) -> Ran {
        Ran { fuel_used: self.fuel_used(), outcome: self.outcome, tally: self.tally }
    }

    pub(super) fn check_part_is_wanted(&self) -> Flow {
        match &self.part {
            Some(part) if part.is_cancelled.load(Ordering::Relaxed) => Self::refused(),
            _ => Ok(()),
        }
    }

    /// Before something that depends on what the blocks of other parts do.
    pub(super) fn need_whole_grid(&mut self) -> Flow {
        let Some(overlay) = &mut self.memory.overlay else { return Ok(()) };
        overlay.refuse(Refusal::NeedsWholeGrid);
        Self::refused()
    }

    #[inline]
    pub(super) fn claim(&mut self, place: Place, bytes: usize, purpose: Use) -> Flow {
        let range = || std::iter::once(place.offset..place.offset + bytes);
        if self.memory.claim(place.buffer, purpose, range) { Ok(()) } else { Self::refused() }
    }

    /// What the part did is then thrown away, so no caller sees this.
    #[cold]
    pub(super) fn refused() -> Flow {
        Err(Box::new(Stop::new(StopKind::Unsupported, "the grid cannot be run in parts")))
    }
}
