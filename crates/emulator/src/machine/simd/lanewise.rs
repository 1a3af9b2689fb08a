//! Arithmetic that has no vector form. It goes lane by lane, but need not follow unset marks.

use super::code::Fast;
use super::operands::Operands;
use crate::machine::Machine;
use crate::program::ir::Op;
use crate::row::{Active, ROW, Row};
use crate::value::{Lanes, Value, low_bits};

const APPROXIMATION_FUEL: u64 = 8;

/// Of f32.
pub(super) fn approximate(machine: &mut Machine, fast: &Fast, active: &Active) -> bool {
    let Op::Compute(operation, _) = &machine.program.code[fast.pc as usize].op else { return false };
    machine.outcome.used_approximate = true;
    machine.budget.surcharge += APPROXIMATION_FUEL;
    let mut operands = Operands::of(machine, fast, active);
    let [a, b] = operands.lows();
    operation.eval_singles(&a.0, &b.0).is_some_and(|results| operands.put(Row(results)))
}

pub(super) fn compute(machine: &mut Machine, fast: &Fast, active: &Active) -> bool {
    let (instruction, mask) = (&machine.program.code[fast.pc as usize], active.mask);
    let Op::Compute(operation, _) = &instruction.op else { return false };
    if operation.reads_carry() || operation.writes_carry() {
        return false;
    }
    machine.outcome.used_approximate |= operation.is_approximate();
    machine.budget.surcharge += u64::from(mask.count_ones());
    let rows = &mut machine.warp.registers.rows[machine.path.frame.base..];
    let mut inputs = [[0; 4]; ROW];
    for (at, source) in instruction.sources.iter().enumerate().take(4) {
        let (slots, kept) = source.register.map_or((0..0, 0), |register| (register.slots(), low_bits(register.bits)));
        for (half, slot) in slots.enumerate() {
            inputs
                .iter_mut()
                .zip(&rows[slot as usize].0)
                .for_each(|(input, &word)| input[at] |= u64::from(word) << (32 * half));
        }
        for input in &mut inputs {
            input[at] = (input[at] & kept).wrapping_add(source.constant) ^ u64::from(source.inverted);
        }
    }
    let mut outputs = [[0; 2]; ROW];
    Lanes(mask.into()).for_each(|lane| outputs[lane % ROW] = operation.eval(inputs[lane % ROW], false).results);
    let (bits, signed) = (operation.results()[0].bits(), operation.results()[0].is_signed());
    for (at, register) in instruction.results.iter().enumerate().take(2) {
        for (half, slot) in register.slots().enumerate() {
            let row = &mut rows[slot as usize].0;
            for lane in Lanes(mask.into()) {
                let value = Value::from(outputs[lane % ROW][at]).extended(bits, signed).bits & low_bits(register.bits);
                row[lane % ROW] = (value >> (32 * half)) as u32;
            }
        }
    }
    true
}
