//! Shuffles and votes in which the whole warp takes part.

use super::memory::half;
use super::select::Fast;
use super::{Operands, all_bits, each};
use crate::machine::registers::{ROW, Row};
use crate::machine::{Machine, shuffle_source};
use crate::program::ir::{Collective, Op, Shuffle};

#[inline(always)]
pub(super) fn shuffle(machine: &mut Machine, fast: &Fast, mask: u32, mode: Shuffle, pc: u32) -> bool {
    let instruction = &machine.program.code[pc as usize];
    let mut operands = Operands::of(machine, fast, mask);
    let named = half(operands.rows, &instruction.sources[3], false);
    if mask != u32::MAX || all_bits(|lane| !named.0[lane]) != 0 {
        return false;
    }
    let (values, selectors, bounds) = (operands.low(0), operands.low(1), operands.low(2));
    let source = |lane: usize| shuffle_source(mode, lane as u32, selectors.0[lane], bounds.0[lane], ROW as u32);
    let sources = each(|lane| source(lane).0);
    let in_range = instruction.results.get(1).map(|register| (register.slot, each(|lane| source(lane).1.into())));
    operands.put(lanewise!(sources => values.0[sources as usize % ROW]));
    in_range.into_iter().for_each(|(slot, row)| operands.write(slot, row));
    machine.synchronise_lanes(mask.into());
    true
}

#[inline(always)]
pub(super) fn vote(machine: &mut Machine, fast: &Fast, mask: u32, pc: u32) -> bool {
    let instruction = &machine.program.code[pc as usize];
    let (Op::Collective { kind, .. }, Some(named)) = (&instruction.op, instruction.sources.last()) else {
        return false;
    };
    let ayes = machine.warp.registers.truth(machine.path.frame.base, &instruction.sources[0]) as u32 & mask;
    let mut operands = Operands::of(machine, fast, mask);
    let named = half(operands.rows, named, false);
    if !operands.whole || all_bits(|lane| !named.0[lane]) != 0 {
        return false;
    }
    match (kind, &instruction.results[..]) {
        (Collective::Sync, []) => {}
        (Collective::All, [_]) => operands.put(Row([(ayes == mask).into(); ROW])),
        (Collective::Any, [_]) => operands.put(Row([(ayes != 0).into(); ROW])),
        (Collective::Ballot, [result]) if result.bits == 32 => operands.put(Row([ayes; ROW])),
        _ => return false,
    }
    machine.synchronise_lanes(mask.into());
    true
}
