//! The special registers.

use super::residents::PROCESSORS;
use super::{Flow, Machine};
use crate::program::ir::{Register, Special};
use crate::shape::coordinates;
use crate::value::{Lanes, Mask, low_bits};

const WARP_SLOTS: u64 = 64;
/// A warp that reads the clock this often is passing time, and its clock speeds up so that a delay loop ends.
const PATIENT_CLOCK_READS: u64 = 2048;

impl Machine<'_> {
    pub(super) fn special(&mut self, special: Special, register: Register, mask: Mask) -> Flow {
        if let Special::LaneMask(_) = special {
            self.need_mask_bits("%lanemask")?;
        }
        if let Special::Clock(_) = special {
            self.need_whole_grid()?;
            self.outcome.used_clock = true;
            self.warp.clock_reads += 1;
            self.slept += self.warp.clock_reads.saturating_sub(PATIENT_CLOCK_READS).min(1 << 16);
            self.slept += u64::from(self.launch.uneven_clock) * (1_000_003 + self.warp.clock_reads % 7 * 131_313);
        }
        Lanes(mask).for_each(|lane| self.set(register, lane, self.special_value(special, lane)));
        Ok(())
    }

    #[inline]
    pub fn special_value(&self, special: Special, lane: usize) -> u64 {
        let (block, shape) = (&self.blocks[self.slot], &self.shape);
        let rank = || (self.slot % shape.ranks) as u64;
        match special {
            Special::Thread(axis) => self.thread_ids[axis][self.thread(lane)].into(),
            Special::BlockShape(axis) => shape.block[axis].into(),
            Special::Block(axis) => block.id[axis].into(),
            Special::GridShape(axis) => self.launch.grid[axis].into(),
            Special::Cluster(axis) => (block.id[axis] / shape.cluster[axis]).into(),
            Special::ClusterCount(axis) => shape.clusters[axis].into(),
            Special::BlockInCluster(axis) => coordinates(rank(), shape.cluster)[axis].into(),
            Special::ClusterShape(axis) => shape.cluster[axis].into(),
            Special::Rank => rank(),
            Special::Ranks => shape.ranks as u64,
            Special::IsExplicitCluster => self.launch.cluster.or(self.kernel.required_cluster).is_some().into(),
            Special::Lane => lane as u64,
            Special::LaneMask([below, at, above]) => {
                let (lower, own) = (low_bits(lane as u32 % 32), 1 << (lane % 32));
                let part = |wanted: bool, lanes: u64| if wanted { lanes } else { 0 };
                part(below, lower) | part(at, own) | part(above, low_bits(32) & !(lower | own))
            }
            Special::Warp => (self.warp.index as u64 + self.salt % 29) % WARP_SLOTS,
            Special::WarpSlots => WARP_SLOTS,
            Special::WarpSize => shape.width as u64,
            Special::Processor => (block.serial % PROCESSORS + self.salt % 127) % PROCESSORS,
            Special::Processors => PROCESSORS,
            Special::Grid => 1 + self.salt % 61,
            Special::Clock(shift) => {
                let rate = 1 + self.salt % 4;
                (self.salt % (1 << 30) + self.outcome.instructions * rate + self.slept) >> shift
            }
            Special::Environment(1) => self.grid_workspace >> 32,
            Special::Environment(2) => self.grid_workspace & low_bits(32),
            Special::Environment(_) => 0,
            Special::SharedBase => crate::memory::address::in_rank(0, rank() as usize),
            Special::DynamicShared => self.launch.dynamic_shared.into(),
            Special::TotalShared => u64::from(self.kernel.static_shared) + u64::from(self.launch.dynamic_shared),
        }
    }
}
