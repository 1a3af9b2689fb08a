//! Asynchronous copies into shared memory that have started and not been waited for.
//!
//! Such a copy may land at any time, so no barrier orders it: every access to its destination races with it, even one by
//! the thread that started it.

use super::Races;
use super::record::{Record, Standing};
use super::shadow::InFlight;
use crate::check::Context;
use crate::event::{Element, Flow, Gathered, Touch};
use crate::memory::{BufferId, Place};
use crate::row::Row;
use crate::value::Lanes;

impl Races<'_> {
    fn open_for_copies(&mut self, cx: &mut Context, id: BufferId) -> Flow {
        if self.shadows.open(id).in_flight.is_empty() {
            let words = cx.memory[id].bytes.len().div_ceil(4);
            cx.budget.hold(words * size_of::<InFlight>())?;
            self.shadows[id].in_flight = vec![InFlight::default(); words];
        }
        Ok(())
    }

    pub(super) fn start_copy(&mut self, cx: &mut Context, to: Element, bits: u64) -> Flow {
        let (Some(id), word) = (to.place.buffer, to.place.offset / 4) else { return Ok(()) };
        self.open_for_copies(cx, id)?;
        let latest = self.shadows[id].in_flight[word].latest(&cx.memory[id].bytes, word);
        self.observe(cx, to, Touch::Write { same_value: latest == bits as u32 })?;
        let start = self.record(cx, to.access, true).by(to.lane, 15).now(Standing::InFlight);
        self.shadows[id].in_flight[word].add(start, bits as u32);
        Ok(())
    }

    pub(super) fn start_copies(&mut self, cx: &mut Context, to: Gathered, bits: &[Row]) -> Flow {
        self.open_for_copies(cx, to.buffer)?;
        let (mut same, bytes, in_flight) = ([0; 8], &cx.memory[to.buffer].bytes, &self.shadows[to.buffer].in_flight);
        each_word(&to, |lane, at, word| {
            same[at] |= u32::from(in_flight[word].latest(bytes, word) == bits[at].0[lane]) << lane
        });
        self.observe_stores(cx, to, &same)?;
        let start = self.record(cx, to.access, true).now(Standing::InFlight);
        let in_flight = &mut self.shadows[to.buffer].in_flight;
        each_word(&to, |lane, at, word| in_flight[word].add(start.by(lane, 15), bits[at].0[lane]));
        Ok(())
    }

    pub(super) fn land_copies(&mut self, cx: &mut Context, to: Gathered) -> Flow {
        each_word(&to, |_, _, word| self.land_copy(Place { buffer: Some(to.buffer), offset: 4 * word }));
        self.observe_landings(cx, to)
    }

    #[inline]
    pub(super) fn land_copy(&mut self, to: Place) {
        if let Some(word) = to.buffer.and_then(|id| self.shadows.open(id).in_flight.get_mut(to.offset / 4)) {
            word.copies = word.copies.saturating_sub(1);
        }
    }
}

impl InFlight {
    /// What the word will hold once its copies have landed.
    #[inline]
    fn latest(&self, bytes: &[u8], word: usize) -> u32 {
        if self.copies > 0 { self.bits } else { u32::from_le_bytes(bytes.as_chunks().0[word]) }
    }

    #[inline]
    fn add(&mut self, start: Record, bits: u32) {
        *self = Self { start, bits, copies: self.copies + 1 };
    }
}

/// `visit` is given a lane, which of its words it is, and the word.
#[inline(always)]
fn each_word(row: &Gathered, mut visit: impl FnMut(usize, usize, usize)) {
    for lane in Lanes(row.lanes) {
        (0..row.access.count).for_each(|at| visit(lane, at, row.offsets.0[lane] as usize / 4 + at));
    }
}
