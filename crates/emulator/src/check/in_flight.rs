//! Asynchronous copies into shared memory that have started and not been waited for.
//!
//! Such a copy may land at any time, so no barrier orders it: every access to its destination races with it, even one by
//! the thread that started it.

use super::shadow::{InFlight, Record, Standing, Touch};
use crate::machine::access::Place;
use crate::machine::{Flow, Machine};
use crate::memory::BufferId;
use crate::program::ir::Access;

impl Machine<'_> {
    /// The start of a copy of one word, `bits`, to shared memory.
    pub fn observe_copy(&mut self, to: Place, access: &Access, lane: usize, bits: u64) -> Flow {
        let Some(id) = to.buffer else { return Ok(()) };
        let (word, words) = (to.offset / 4, self.memory[id].bytes.len().div_ceil(4));
        if self.memory[id].shadow.in_flight.is_empty() {
            self.hold(words * size_of::<InFlight>())?;
            self.memory[id].shadow.in_flight = vec![InFlight::default(); words];
        }
        let earlier = self.memory[id].shadow.in_flight[word];
        let latest = if earlier.copies > 0 { earlier.bits.into() } else { self.peek(to, 4, lane).bits };
        self.observe(to, access, lane, Touch::Write { same_value: latest == bits })?;
        let start = self.record(access, true).by(lane, 15).now(Standing::InFlight);
        self.memory[id].shadow.in_flight[word] = InFlight { start, bits: bits as u32, copies: earlier.copies + 1 };
        Ok(())
    }

    pub fn note_landed(&mut self, to: Place) {
        if let Some(word) = to.buffer.and_then(|id| self.memory[id].shadow.in_flight.get_mut(to.offset / 4)) {
            word.copies = word.copies.saturating_sub(1);
        }
    }

    #[inline(always)]
    pub(super) fn copy_in_flight(&self, id: BufferId, word: usize) -> Option<Record> {
        self.memory[id].shadow.in_flight.get(word).filter(|word| word.copies > 0).map(|word| word.start)
    }
}
