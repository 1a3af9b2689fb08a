//! The fast path: the common instructions, a whole row of lanes at a time.
//!
//! Anything unusual (an unset operand, a bad address, a NaN whose payload matters) is declined before it has any effect,
//! and left to `Machine::step`.

#[macro_use]
mod rows;

mod arithmetic;
mod float;
mod lanewise;
mod memory;
mod select;
mod warp;

use multiversion::multiversion;

use self::rows::{all_bits, each, lanes_where};
pub(crate) use self::rows::{blend, odd_lanes};
pub(crate) use self::select::FastCode;
use self::select::{Fast, Form};
use crate::machine::Machine;
use crate::machine::registers::{ROW, Row};
use crate::memory::address::STACK_START;
use crate::program::ir::{Op, Special};

/// A frame's rows, as one instruction sees them.
struct Operands<'a> {
    rows: &'a mut [Row],
    constants: &'a [Row],
    fast: &'a Fast,
    mask: u32,
    /// No live lane is left out, so the others may be overwritten.
    whole: bool,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    fn of(machine: &'a mut Machine, fast: &'a Fast, mask: u32) -> Self {
        let whole = u64::from(mask) == machine.warp.live;
        let rows = &mut machine.warp.registers.rows[machine.path.frame.base..];
        Self { rows, constants: &machine.program.fast.constants, fast, mask, whole }
    }

    #[inline(always)]
    fn low(&self, at: usize) -> &Row {
        &(if self.fast.immediate[at] { self.constants } else { &*self.rows })[self.fast.sources[at] as usize]
    }

    #[inline(always)]
    fn high(&self, at: usize) -> &Row {
        &(if self.fast.immediate[at] { self.constants } else { &*self.rows })[self.fast.sources[at] as usize + 1]
    }

    #[inline(always)]
    fn write(&mut self, slot: u32, row: Row) {
        let into = &mut self.rows[slot as usize];
        if self.whole { *into = row } else { blend(into, &row, self.mask) }
    }

    #[inline(always)]
    fn put(&mut self, row: Row) {
        self.write(self.fast.result, row);
    }

    #[inline(always)]
    fn put_wide(&mut self, low: Row, high: Row) {
        self.write(self.fast.result, low);
        self.write(self.fast.result + 1, high);
    }
}

/// Runs the current path until it reaches `limit`, has run `budget` instructions, or meets one that it declines.
#[multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"))]
pub(crate) fn run(machine: &mut Machine<'_>, limit: u32, budget: u64) {
    if machine.shape.width > ROW {
        return;
    }
    let code = &machine.program.fast;
    let reachable = &code.instructions[..code.instructions.len().min(limit as usize)];
    let (lanes, base, checks) = (machine.path.mask as u32, machine.path.frame.base, machine.launch.checks);
    let (mut pc, mut left) = (machine.path.frame.pc, budget);
    let (caller, mut weights) = (machine.path.frame.caller, 0);
    while let Some(fast) = reachable.get(pc as usize).filter(|_| left > 0) {
        let marked = &machine.warp.registers.marked;
        if checks && code.reads(fast).iter().any(|&slot| marked[base + slot as usize] as u32 & lanes != 0) {
            break;
        }
        let mut mask = lanes;
        if let Some((slot, inverted)) = fast.guard {
            mask &= odd_lanes(&machine.warp.registers.rows[base + slot as usize]) ^ if inverted { u32::MAX } else { 0 };
        }
        let mut next = pc + 1;
        let done = match fast.form {
            Form::Slow => false,
            _ if mask == 0 => true,
            Form::Branch => {
                next = fast.result;
                mask == lanes
            }
            Form::Special => special(machine, fast, mask, pc),
            Form::Load | Form::Store => {
                machine.path.frame.pc = pc;
                memory::access(machine, fast, mask)
            }
            Form::Shuffle(mode) => warp::shuffle(machine, fast, mask, mode, pc),
            Form::Vote => warp::vote(machine, fast, mask, pc),
            Form::Compute(function) => arithmetic::compute(function, &mut Operands::of(machine, fast, mask)),
            Form::Lanewise => lanewise::compute(machine, mask, pc),
        };
        if !done {
            break;
        }
        if checks {
            let marked = &mut machine.warp.registers.marked;
            code.writes(fast).iter().for_each(|&slot| marked[base + slot as usize] &= !u64::from(mask));
        }
        machine.tally.count(pc, caller, mask.count_ones());
        weights += fast.weight * u64::from(mask.count_ones());
        (pc, left) = (next, left - 1);
    }
    machine.path.frame.pc = pc;
    machine.outcome.instructions += budget - left;
    machine.tally.add_weights(caller, weights);
}

#[inline(always)]
fn special(machine: &mut Machine, fast: &Fast, mask: u32, pc: u32) -> bool {
    let instruction = &machine.program.code[pc as usize];
    let row = match instruction.op {
        Op::Special(Special::Thread(axis)) => {
            let Some(ids) = machine.thread_ids[axis][machine.thread(0)..].first_chunk() else { return false };
            Row(*ids)
        }
        Op::Special(Special::Lane) => each(|lane| lane as u32),
        Op::Special(special) => Row([machine.special_value(special, 0) as u32; ROW]),
        _ => Row([(STACK_START + 4 * machine.path.frame.base as u64 + instruction.sources[0].constant) as u32; ROW]),
    };
    let mut operands = Operands::of(machine, fast, mask);
    if instruction.results[0].bits > 32 {
        operands.put_wide(row, Row::default())
    } else {
        operands.put(row)
    }
    true
}
