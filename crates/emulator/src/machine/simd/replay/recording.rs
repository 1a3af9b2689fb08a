//! One block's work, as a straight list of steps in the order in which its warps took them.

use std::ops::RangeInclusive;

use super::shift::Shift;
use crate::machine::simd::gather::Gather;
use crate::machine::tally::Tally;
use crate::row::{Active, Row};

/// `row`, `lanes`, `shift` and `gather` are indices into the lists of a [`Recording`].
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The steps that follow are this warp's.
    Warp {
        index: u32,
        live: u32,
    },
    Set {
        slot: u32,
        row: u32,
        lanes: u32,
    },
    /// Adds a shift to a register of 32 or 64 bits.
    Shift {
        slot: u32,
        is_wide: bool,
        shift: u32,
        lanes: u32,
    },
    Expect {
        slot: u32,
        row: u32,
        lanes: u32,
    },
    /// It only computes from registers.
    Compute {
        pc: u32,
        lanes: u32,
    },
    /// A branch at `pc`, over instructions that only compute. It may go either way in each lane.
    Conditional {
        pc: u32,
        end: u32,
        lanes: u32,
    },
    /// A shuffle, a vote, or an access to local or global memory. The replay ends if the routine declines.
    Routine {
        pc: u32,
        lanes: u32,
    },
    /// The generic address of the next access must lead to global memory again.
    ExpectGlobal {
        pc: u32,
        lane: u32,
    },
    /// An access to global memory that is `distance` bytes and a shift past a known one.
    Global {
        pc: u32,
        lanes: u32,
        gather: u32,
        distance: i32,
        shift: u32,
    },
    Shared {
        pc: u32,
        lanes: u32,
        gather: u32,
    },
    /// An atomic on global memory whose result is thrown away.
    Update {
        pc: u32,
        lanes: u32,
    },
    Barrier {
        id: u32,
    },
}

pub(crate) struct Recording {
    pub(super) block_id: [u32; 3],
    pub(super) steps: Vec<Step>,
    pub(super) rows: Vec<Row>,
    pub(super) lanes: Vec<Active>,
    pub(super) gathers: Vec<Gather>,
    /// Each with the amounts at which no widened value wraps and no access leaves its allocation.
    pub(super) shifts: Vec<(Shift, RangeInclusive<i64>)>,
    pub(super) used_approximate: bool,
    /// These two leave out the conditionals.
    pub(super) instructions: u64,
    pub(in crate::machine) tally: Tally,
}
