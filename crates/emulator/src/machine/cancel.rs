//! `clusterlaunchcontrol.try_cancel`: a running cluster takes over the work of one that has not started.
//!
//! A card may refuse at any time. The forward schedule grants while any cluster is left, and the others always refuse:
//! they start clusters out of order, and a kernel that is handed an earlier one than its own may wait for itself.

use super::copies::WORD;
use super::{Flow, Machine};
use crate::Schedule;
use crate::memory::address::in_rank;
use crate::program::ir::{Instruction, Space};
use crate::value::{Lanes, Mask};

/// Four words: the first block's x, y and z, and whether the cluster was cancelled.
const RESPONSE_BYTES: usize = 16;

impl Machine<'_> {
    pub(super) fn try_cancel(&mut self, instruction: &Instruction, tells_all: bool, mask: Mask) -> Flow {
        self.need_whole_grid()?;
        for lane in Lanes(mask) {
            let [to, barrier] = [0, 1].map(|at| self.used(&instruction.sources[at], lane, "an address"));
            let response = self.cancel_cluster().map_or([0; 4], |[x, y, z]| [x, y, z, 1]);
            for rank in 0..if tells_all { self.shape.ranks } else { 1 } {
                let sent = |address: u64| if tells_all { in_rank(address, rank) } else { address };
                let to = self.locate(Space::SharedCluster, sent(to), (RESPONSE_BYTES, RESPONSE_BYTES), lane, true)?;
                for (at, word) in response.into_iter().enumerate() {
                    self.land(to.after(4 * at), WORD, lane, u64::from(word).into(), None)?;
                }
                self.complete_bytes(sent(barrier), lane, RESPONSE_BYTES)?;
            }
        }
        Ok(())
    }

    fn cancel_cluster(&mut self) -> Option<[u32; 3]> {
        if self.launch.schedule != Schedule::Forward || self.residents.started == self.residents.total {
            return None;
        }
        let cluster = self.next_cluster();
        self.residents.finished += 1;
        Some(self.shape.block_id(self.shape.first_block + cluster * self.shape.ranks as u64))
    }
}
