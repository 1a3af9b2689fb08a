//! Bounds the race checker's memory, which is three to thirteen times that of the data that it follows.
//!
//! Only pages that are touched have a shadow. Past [`Launch::checked_bytes`](crate::Launch::checked_bytes) of them the
//! oldest is dropped, and a mark says whether it was written. Most large kernels never come back to such a page, or only
//! read it again, and are checked in full. Any other access might race with what was dropped, so it ends the run as too
//! heavy.

use std::collections::VecDeque;

use super::Races;
use super::shadow::{Dropped, Shadow};
use crate::StopKind;
use crate::check::Context;
use crate::event::Flow;
use crate::memory::BufferId;
use crate::position::Position;

/// The pages of global memory that have a shadow, the oldest first.
#[derive(Default)]
pub(crate) struct Window {
    /// A word of each, and its bytes.
    pages: VecDeque<(BufferId, usize, usize)>,
    bytes: usize,
}

impl Races<'_> {
    /// Gives a shadow to the page of `word`.
    #[cold]
    pub(super) fn shadow_page(&mut self, cx: &mut Context, id: BufferId, word: usize) -> Flow {
        if self.shadows[id].dropped(word) == Some(Dropped::Written) {
            return outside(cx);
        }
        let words = cx.memory[id].bytes.len().div_ceil(4);
        let (bytes, taken) = self.shadows[id].allocate(word, words);
        cx.budget.hold(taken)?;
        // Small buffers are the counters and totals that every block comes back to.
        if matches!(id, BufferId::Allocation(_)) && 4 * words as u64 > cx.launch.checked_bytes / 16 {
            self.launch.window.pages.push_back((id, word, bytes));
            self.launch.window.bytes += bytes;
        }
        while self.launch.window.bytes as u64 > cx.launch.checked_bytes && self.launch.window.pages.len() > 1 {
            let Some((id, word, bytes)) = self.launch.window.pages.pop_front() else { break };
            self.launch.window.bytes -= bytes;
            if let (Some(collector), BufferId::Allocation(index)) = (&mut self.launch.touched.accesses, id) {
                collector.gather(index, &self.shadows[id], Shadow::page_of(word));
            }
            cx.budget.release(self.shadows[id].drop_page(word));
        }
        Ok(())
    }
}

#[cold]
pub(super) fn outside(cx: &Position) -> Flow {
    let kibibytes = cx.launch.checked_bytes >> 10;
    let most = if kibibytes < 1024 { format!("{kibibytes} KiB") } else { format!("{} MiB", kibibytes >> 10) };
    let message =
        format!("the kernel comes back to data after touching more than the {most} that the race checker follows");
    cx.stop(StopKind::OutOfFuel, message)
}
