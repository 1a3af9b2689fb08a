//! The fast path: the common instructions, a whole row of lanes at a time.
//!
//! The loops over lanes are plain Rust, compiled once for each level of vector instructions and chosen at run time.
//! Anything unusual (an unset operand, a bad address, a NaN whose payload matters) is declined before it has any effect,
//! and left to `Machine::step`.

mod arithmetic;
mod memory;
mod select;

use multiversion::multiversion;

pub(crate) use self::select::FastCode;
use self::select::{Fast, Form};
use crate::machine::Machine;
use crate::machine::registers::{ROW, Row};
use crate::memory::address::STACK_START;
use crate::program::ir::{Op, Special};

#[inline(always)]
fn each(value: impl Fn(usize) -> u32) -> Row {
    let mut row = Row::default();
    for lane in 0..ROW {
        row.0[lane] = value(lane);
    }
    row
}

/// The lanes for which `test` holds.
#[inline(always)]
fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    let mut lanes = 0;
    for lane in 0..ROW {
        lanes |= if test(lane) { 1 << lane } else { 0 };
    }
    lanes
}

#[inline(always)]
pub(crate) fn blend(into: &mut Row, from: &Row, mask: u32) {
    let old = *into;
    *into = each(
        #[inline(always)]
        |lane| if mask & 1 << lane != 0 { from.0[lane] } else { old.0[lane] },
    );
}

/// A frame's rows, as one instruction sees them.
struct Operands<'a> {
    rows: &'a mut [Row],
    fast: &'a Fast,
    mask: u32,
    /// No live lane is left out, so the others may be overwritten.
    whole: bool,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    fn of(machine: &'a mut Machine, fast: &'a Fast, mask: u32) -> Self {
        let whole = u64::from(mask) == machine.warp.live;
        Self { rows: &mut machine.warp.registers.rows[machine.path.frame.base..], fast, mask, whole }
    }

    #[inline(always)]
    fn low(&self, at: usize) -> Row {
        let source = self.fast.sources[at];
        if self.fast.immediate[at] { Row([source as u32; ROW]) } else { self.rows[source as usize] }
    }

    #[inline(always)]
    fn high(&self, at: usize) -> Row {
        let source = self.fast.sources[at];
        if self.fast.immediate[at] { Row([(source >> 32) as u32; ROW]) } else { self.rows[source as usize + 1] }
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
#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"
))]
pub(crate) fn run(machine: &mut Machine<'_>, limit: u32, budget: u64) {
    if machine.shape.width > ROW {
        return;
    }
    let code = &machine.program.fast;
    let reachable = &code.instructions[..code.instructions.len().min(limit as usize)];
    let (lanes, base, checks) = (machine.path.mask as u32, machine.path.frame.base, machine.launch.checks);
    let (mut pc, mut left) = (machine.path.frame.pc, budget);
    while let Some(fast) = reachable.get(pc as usize).filter(|_| left > 0) {
        if checks
            && code
                .reads(fast)
                .iter()
                .any(|&slot| machine.warp.registers.marked[base + slot as usize] as u32 & lanes != 0)
        {
            break;
        }
        let mut mask = lanes;
        if let Some((slot, inverted)) = fast.guard {
            let guard = &machine.warp.registers.rows[base + slot as usize];
            mask &= lanes_where(
                #[inline(always)]
                |lane| guard.0[lane] & 1 != 0,
            ) ^ if inverted { u32::MAX } else { 0 };
        }
        let done = match fast.form {
            Form::Slow => false,
            _ if mask == 0 => true,
            Form::Branch if mask == lanes => {
                (pc, left) = (fast.result, left - 1);
                continue;
            }
            Form::Branch => false,
            Form::Special => special(machine, fast, mask, pc),
            Form::Load | Form::Store => {
                machine.path.frame.pc = pc;
                memory::access(machine, fast, mask)
            }
            Form::Shuffle(mode) => memory::shuffle(machine, fast, mask, mode, pc),
            Form::Compute(function) => arithmetic::compute(function, &mut Operands::of(machine, fast, mask)),
        };
        if !done {
            break;
        }
        if checks {
            code.writes(fast)
                .iter()
                .for_each(|&slot| machine.warp.registers.marked[base + slot as usize] &= !u64::from(mask));
        }
        (pc, left) = (pc + 1, left - 1);
    }
    machine.path.frame.pc = pc;
    machine.outcome.instructions += budget - left;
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
