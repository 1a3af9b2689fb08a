//! Special registers, and shuffles and votes in which the whole warp takes part.

use warpdiff_isa::vectorised;

use super::Routine;
use super::code::Fast;
use super::memory::half;
use super::operands::Operands;
use crate::event::SyncEvent;
use crate::machine::{Machine, shuffle_source};
use crate::memory::address::STACK_START;
use crate::program::ir::{Collective, Instruction, Op, Shuffle, Special};
use crate::row::{Active, LANE_NUMBERS, ROW, Row, all_bits, each};

vectorised! {
    pub(super) fn routine(op: &Op) -> Routine {
        match op {
            Op::Collective { kind: Collective::Shuffle(mode), .. } => match mode {
                Shuffle::Up => |machine, fast, active| shuffle(machine, fast, active, Shuffle::Up),
                Shuffle::Down => |machine, fast, active| shuffle(machine, fast, active, Shuffle::Down),
                Shuffle::Butterfly => |machine, fast, active| shuffle(machine, fast, active, Shuffle::Butterfly),
                Shuffle::Index => |machine, fast, active| shuffle(machine, fast, active, Shuffle::Index),
            },
            Op::Collective { .. } => |machine, fast, active| vote(machine, fast, active),
            _ => |machine, fast, active| special(machine, fast, active),
        }
    }
}

#[inline(always)]
fn special(machine: &mut Machine, fast: &Fast, active: &Active) -> bool {
    let instruction = &machine.program.code[fast.pc as usize];
    let (mut uniform, first) = (0, machine.thread(0));
    let varying = match instruction.op {
        Op::Special(Special::Thread(axis)) => &machine.thread_ids[axis][first..],
        Op::Special(Special::Lane) => &LANE_NUMBERS.0,
        _ => {
            uniform = match instruction.op {
                Op::Special(special) => machine.special_value(special, 0),
                _ => STACK_START + 4 * machine.path.frame.base as u64 + instruction.sources[0].constant,
            };
            &[0; ROW]
        }
    };
    let Some(varying) = varying.first_chunk::<ROW>() else { return false };
    let row = each(|lane| varying[lane] | uniform as u32);
    let mut operands = Operands::of(machine, fast, active);
    operands.put(row) && (instruction.results[0].bits <= 32 || operands.put_in(fast.result + 1, Row::default()))
}

/// Whether each lane's member mask is the full one.
#[inline(always)]
fn names_all(machine: &Machine, instruction: &Instruction) -> bool {
    let Some(named) = instruction.sources.last() else { return false };
    let named = half(&machine.warp.registers.rows[machine.path.frame.base..], named, false);
    all_bits(|lane| !named.0[lane]) == 0
}

#[inline(always)]
fn shuffle(machine: &mut Machine, fast: &Fast, active: &Active, mode: Shuffle) -> bool {
    let instruction = &machine.program.code[fast.pc as usize];
    if active.mask != u32::MAX || !names_all(machine, instruction) {
        return false;
    }
    let mut operands = Operands::of(machine, fast, active);
    let [values, selectors, bounds] = operands.lows();
    let source = |lane: usize| shuffle_source(mode, lane as u32, selectors.0[lane], bounds.0[lane], ROW as u32);
    let (sources, in_range) = (each(|lane| source(lane).0), each(|lane| source(lane).1.into()));
    operands.put(lanewise!(sources => values.0[sources as usize % ROW]));
    if let Some(register) = instruction.results.get(1) {
        operands.put_in(register.slot, in_range);
    }
    machine.sync(SyncEvent::WarpSync { lanes: active.mask.into() });
    true
}

#[inline(always)]
fn vote(machine: &mut Machine, fast: &Fast, active: &Active) -> bool {
    let (instruction, mask) = (&machine.program.code[fast.pc as usize], active.mask);
    let Op::Collective { kind, .. } = &instruction.op else { return false };
    if u64::from(mask) != machine.warp.live || !names_all(machine, instruction) {
        return false;
    }
    let ayes = machine.warp.registers.truth(machine.path.frame.base, &instruction.sources[0]) as u32 & mask;
    let outcome = match (kind, &instruction.results[..]) {
        (Collective::Sync, []) => None,
        (Collective::All, [_]) => Some((ayes == mask).into()),
        (Collective::Any, [_]) => Some((ayes != 0).into()),
        (Collective::Ballot, [result]) if result.bits == 32 => Some(ayes),
        _ => return false,
    };
    if let Some(outcome) = outcome {
        Operands::of(machine, fast, active).put(Row([outcome; ROW]));
    }
    machine.sync(SyncEvent::WarpSync { lanes: mask.into() });
    true
}
