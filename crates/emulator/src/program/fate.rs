//! Finds the atomics whose results are thrown away. Such a thread learns nothing of who went before it, so the race
//! checker must not order it after them.

use super::ir::{Fate, Instruction, Op, Register};
use super::slots::Virtual;

/// Marks each atomic, and each call, since a debug build reaches an atomic through functions that only return its result.
pub(super) fn mark(code: &mut [Instruction], registers: &Virtual, return_slots: &[u32]) {
    let reads = registers.count_reads(code);
    for at in 0..code.len() {
        let is_relaxed_atomic =
            matches!(code[at].op, Op::Atomic(..) | Op::WideAtomic(_)) && !code[at].opcode.contains(".acq");
        if is_relaxed_atomic || matches!(code[at].op, Op::Call(_)) {
            code[at].fate = follow(&code[at].results, &code[at + 1..], &reads, return_slots);
        }
    }
}

/// Follows a value through the moves that come straight after it. Anything else counts as a use.
fn follow<'a>(
    mut holders: &'a [Register],
    after: &'a [Instruction],
    reads: impl Fn(Register) -> Option<u32>,
    return_slots: &[u32],
) -> Fate {
    let slots = |registers: &'a [Register]| registers.iter().flat_map(|register| register.slots());
    for next in after {
        if holders.iter().all(|&register| reads(register) == Some(0)) {
            return Fate::Dropped;
        }
        if matches!(next.op, Op::Return) && slots(holders).eq(return_slots.iter().copied()) {
            return Fate::Returned;
        }
        let moves_it = matches!(next.op, Op::Move(_)) && next.reads().flat_map(Register::slots).eq(slots(holders));
        if !moves_it || holders.iter().any(|&register| reads(register) > Some(1)) {
            break;
        }
        holders = &next.results;
    }
    Fate::Used
}
