//! Finds the registers that some path through a function reads before it has written them.

use super::ir::{Instruction, Register};
use super::layout::block_starts;

/// Past either, every register is taken to be such a one, which only makes the checked run slower.
const MAX_WORDS: usize = 1 << 20;
const MAX_PASSES: usize = 16;

/// `number` counts the registers of interest from zero up to `count`. Answers for each of those.
pub(super) fn read_before_written(
    code: &mut [Instruction],
    count: usize,
    number: impl Fn(Register) -> Option<usize>,
) -> Vec<bool> {
    let is_start = block_starts(code);
    let starts: Vec<usize> = (0..code.len()).filter(|&at| is_start[at]).collect();
    let (words, jumps) = (count.div_ceil(64), code.iter_mut().map(|it| it.targets_mut().len()).sum::<usize>());
    if (starts.len() + jumps) * words > MAX_WORDS {
        return vec![true; count];
    }
    // A set of registers for the start of each block, and an empty one for the end.
    let (mut live_in, mut live) = (vec![0u64; (starts.len() + 1) * words], vec![0; words]);
    for _ in 0..MAX_PASSES {
        let (mut has_changed, mut end) = (false, code.len());
        for (block, &start) in starts.iter().enumerate().rev() {
            let last = &mut code[end - 1];
            let next = (!last.ends_block() || last.guard.is_some()).then_some(block + 1);
            let targets = last.targets_mut().iter().map(|&target| starts.partition_point(|&at| at < target as usize));
            live.fill(0);
            for successor in targets.chain(next) {
                live.iter_mut().zip(&live_in[successor * words..]).for_each(|(own, theirs)| *own |= theirs);
            }
            for instruction in code[start..end].iter().rev() {
                let written = instruction.results.iter().copied().filter(|_| instruction.guard.is_none());
                written.filter_map(&number).for_each(|at| live[at / 64] &= !(1 << (at % 64)));
                instruction.reads().filter_map(&number).for_each(|at| live[at / 64] |= 1 << (at % 64));
            }
            let known = &mut live_in[block * words..][..words];
            has_changed |= *known != live;
            known.copy_from_slice(&live);
            end = start;
        }
        if !has_changed {
            return (0..count).map(|at| live_in[at / 64] >> (at % 64) & 1 != 0).collect();
        }
    }
    vec![true; count]
}
