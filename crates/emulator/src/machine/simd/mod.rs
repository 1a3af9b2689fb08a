//! The fast path: the common instructions, a whole row of lanes at a time.
//!
//! Each is given a routine when its kernel is linked: a small function for just that operation, which the compiler
//! vectorises. Anything unusual (an unset operand, a bad address, a NaN whose payload matters) is declined before it has
//! any effect, and left to `Machine::step`.

#[macro_use]
mod operands;

mod arithmetic;
mod code;
mod copies;
mod float;
mod gather;
mod lanewise;
mod local;
mod matrix;
mod memory;
mod pattern;
mod replay;
mod select;
mod warp;

use warpdiff_isa::vectorised;

pub(crate) use self::code::FastCode;
use self::code::{Fast, Form};
pub(crate) use self::pattern::Patterns;
pub(crate) use self::replay::{Recorder, Recording, Replay};
use crate::machine::Machine;
use crate::position::Wait;
use crate::row::{Active, ROW, lanes_where};

const BARRIER_FUEL: u64 = 4;

/// Runs one instruction. False if it declines.
type Routine = fn(&mut Machine<'_>, &Fast, &Active) -> bool;

vectorised! {
    /// Runs the current path until it reaches `limit`, has run `budget` instructions, waits at a barrier, or meets an
    /// instruction that it declines.
    pub(crate) fn run(machine: &mut Machine<'_>, limit: u32, budget: u64) {
        match machine.launch.checks {
            _ if machine.shape.width > ROW => {}
            true => run_stretches(machine, limit, budget, true),
            false => run_stretches(machine, limit, budget, false),
        }
    }
}

/// A stretch is the instructions up to the next guard or branch, and is counted as one.
#[inline(always)]
fn run_stretches(machine: &mut Machine, limit: u32, budget: u64, checks: bool) {
    let code = &machine.fast.instructions;
    let reachable = &code[..code.len().min(limit as usize)];
    let (active, mut pc, mut left) = (Active::new(machine.path.mask as u32), machine.path.frame.pc, budget);
    while let Some(ahead) = reachable.get(pc as usize..) {
        let (start, mut ending) = (pc, None);
        let has_marks = machine.warp.registers.has_marks;
        for fast in &ahead[..ahead.len().min(left as usize)] {
            let follows_marks = checks && has_marks | fast.touches_blank;
            match fast.form {
                _ if follows_marks && reads_unset(machine, fast, active.mask) => break,
                Form::Plain(routine) if runs(machine, routine, fast, &active, follows_marks) => pc += 1,
                Form::Plain(_) | Form::Slow => break,
                Form::Guarded(_) | Form::Branch(_) | Form::Barrier(_) => {
                    ending = Some(fast);
                    break;
                }
            }
        }
        if pc > start {
            machine.count(start..pc, active.mask.count_ones());
        }
        left -= u64::from(pc - start);
        let Some(fast) = ending else { break };
        let Some(next) = end_stretch(machine, fast, active.mask, checks) else { break };
        (pc, left) = (next, left - 1);
        if !machine.path.is_runnable() {
            break;
        }
    }
    machine.path.frame.pc = pc;
    machine.outcome.instructions += budget - left;
}

/// Runs a branch, a barrier or a guarded instruction, and gives the next one.
#[inline(always)]
fn end_stretch(machine: &mut Machine, fast: &Fast, lanes: u32, checks: bool) -> Option<u32> {
    let mut mask = lanes;
    if let Some((slot, inverted)) = fast.guard {
        let guard = &machine.warp.registers.rows[machine.path.frame.base + slot as usize];
        mask &= lanes_where(|lane| guard.0[lane] & 1 != 0) ^ if inverted { u32::MAX } else { 0 };
    }
    let next = match fast.form {
        _ if mask == 0 => return Some(fast.pc + 1),
        Form::Branch(target) if mask == lanes => target,
        Form::Barrier(id) if mask == lanes => {
            machine.path.wait = Wait::Barrier { id: id.into(), threads: 0 };
            machine.budget.surcharge += BARRIER_FUEL;
            fast.pc
        }
        Form::Guarded(routine) if runs(machine, routine, fast, &Active::new(mask), checks) => fast.pc + 1,
        _ => return None,
    };
    machine.count(fast.pc..fast.pc + 1, mask.count_ones());
    Some(next)
}

#[inline(always)]
fn reads_unset(machine: &Machine, fast: &Fast, lanes: u32) -> bool {
    let (marked, base) = (&machine.warp.registers.marked, machine.path.frame.base);
    machine.fast.reads(fast).iter().any(|&slot| marked[base + slot as usize] as u32 & lanes != 0)
}

#[inline(always)]
fn runs(machine: &mut Machine, routine: Routine, fast: &Fast, active: &Active, checks: bool) -> bool {
    let done = routine(machine, fast, active);
    if checks && done {
        let (marked, base) = (&mut machine.warp.registers.marked, machine.path.frame.base);
        for &slot in machine.fast.writes(fast) {
            marked[base + slot as usize] &= !u64::from(active.mask);
        }
    }
    done
}
