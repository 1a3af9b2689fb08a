//! Takes the steps of a recording.

use warpdiff_isa::vectorised;

use super::recording::{Recording, Step};
use crate::event::SyncEvent;
use crate::machine::Machine;
use crate::machine::access::Target;
use crate::machine::simd::code::Form;
use crate::machine::simd::gather::Gather;
use crate::machine::simd::memory::{ACCESS_FUEL, Transfer};
use crate::memory::BufferId;
use crate::program::ir::{Access, Instruction, Op};
use crate::row::Active;

vectorised! {
    /// False at the first step at which the block differs from the recorded one, or needs the slow path. `amounts` are
    /// those of the shifts.
    pub(super) fn follow(machine: &mut Machine<'_>, recording: &Recording, amounts: &[i64]) -> bool {
        let (rows, masks) = (&recording.rows[..], &recording.lanes[..]);
        for step in &recording.steps {
            let holds = match *step {
                Step::Compute { pc, lanes } => compute(machine, pc, &masks[lanes as usize]),
                Step::Routine { pc, lanes } => run_routine(machine, pc, &masks[lanes as usize]),
                Step::Conditional { pc, end, lanes } => conditional(machine, pc, end, masks[lanes as usize].mask),
                Step::Set { slot, row, lanes } => {
                    masks[lanes as usize].write(&mut machine.warp.registers.rows[slot as usize], &rows[row as usize]);
                    true
                }
                Step::Shift { slot, is_wide, shift, lanes } => {
                    add(machine, slot as usize, is_wide, amounts[shift as usize], &masks[lanes as usize]);
                    true
                }
                Step::Expect { slot, row, lanes } => {
                    let (now, then) = (&machine.warp.registers.rows[slot as usize], &rows[row as usize]);
                    !in_any_lane!(masks[lanes as usize], now, then => now != then)
                }
                Step::Global { pc, lanes, gather, distance, shift } => {
                    let by = distance.wrapping_add(amounts[shift as usize] as i32);
                    transfer(machine, pc, &masks[lanes as usize], &recording.gathers[gather as usize], Some(by))
                }
                Step::Shared { pc, lanes, gather } => {
                    transfer(machine, pc, &masks[lanes as usize], &recording.gathers[gather as usize], None)
                }
                Step::Warp { index, live } => {
                    machine.take_warp_out(index, live);
                    true
                }
                Step::ExpectGlobal { pc, lane } => leads_to_global_memory(machine, pc, lane),
                Step::Update { pc, lanes } => {
                    machine.defer_update(pc, masks[lanes as usize].mask);
                    true
                }
                Step::Barrier { id } => {
                    machine.defer_sync(SyncEvent::BarrierCompletes { id: id as usize, is_whole_block: true });
                    true
                }
            };
            if !holds {
                return false;
            }
        }
        true
    }
}

#[inline(always)]
fn run_routine(machine: &mut Machine, pc: u32, active: &Active) -> bool {
    let fast = &machine.fast.instructions[pc as usize];
    matches!(fast.form, Form::Plain(routine) | Form::Guarded(routine) if routine(machine, fast, active))
}

#[inline(always)]
fn compute(machine: &mut Machine, pc: u32, active: &Active) -> bool {
    run_routine(machine, pc, active) || compute_slowly(machine, pc, active)
}

#[cold]
fn compute_slowly(machine: &mut Machine, pc: u32, active: &Active) -> bool {
    machine.path.frame.pc = pc;
    machine.budget.surcharge += 2 * u64::from(active.mask.count_ones());
    machine.perform(&machine.program.code[pc as usize], active.mask.into()).is_ok()
}

#[inline(always)]
fn conditional(machine: &mut Machine, pc: u32, end: u32, lanes: u32) -> bool {
    let guard = machine.program.code[pc as usize].guard.as_ref();
    let skipping = lanes & guard.map_or(u32::MAX, |guard| machine.warp.registers.truth(0, guard) as u32);
    machine.replay.counts.push((pc..pc + 1, skipping.count_ones()));
    if skipping == lanes {
        return true;
    }
    let active = Active::new(lanes & !skipping);
    machine.replay.counts.push((pc + 1..end, active.mask.count_ones()));
    (pc + 1..end).all(|pc| compute(machine, pc, &active))
}

#[inline(always)]
fn add(machine: &mut Machine, slot: usize, is_wide: bool, amount: i64, active: &Active) {
    let rows = &mut machine.warp.registers.rows[slot..];
    let (old, [low, high]) = (rows[0], [amount, amount >> 32].map(|half| half as u32));
    let new = lanewise!(old => old.wrapping_add(low));
    active.write(&mut rows[0], &new);
    if is_wide {
        let upper = rows[1];
        active.write(
            &mut rows[1],
            &lanewise!(old, new, upper => upper.wrapping_add(high).wrapping_add((new < old).into())),
        );
    }
}

fn leads_to_global_memory(machine: &Machine, pc: u32, lane: u32) -> bool {
    let instruction = &machine.program.code[pc as usize];
    let (Op::Load(access) | Op::Store(access)) = &instruction.op else { return false };
    let address = machine.get(&instruction.sources[0], lane as usize).bits;
    matches!(machine.target(access.space, address), Target::Buffer(BufferId::Allocation(_), _))
}

/// An access to global memory is `moved` from the recorded one.
#[inline(always)]
fn transfer(machine: &mut Machine, pc: u32, active: &Active, recorded: &Gather, moved: Option<i32>) -> bool {
    let instruction = &machine.program.code[pc as usize];
    let (Op::Load(access) | Op::Store(access)) = &instruction.op else { return false };
    machine.path.frame.pc = pc;
    match (access.size, access.count) {
        // As constants, these let the compiler leave the other cases out.
        (4, 1) => transfer_as(machine, instruction, Access { size: 4, count: 1, ..*access }, active, recorded, moved),
        _ => transfer_as(machine, instruction, *access, active, recorded, moved),
    }
}

#[inline(always)]
fn transfer_as(
    machine: &mut Machine,
    instruction: &Instruction,
    access: Access,
    active: &Active,
    recorded: &Gather,
    moved: Option<i32>,
) -> bool {
    let (Op::Load(original) | Op::Store(original), Some(id)) = (&instruction.op, recorded.buffer) else { return false };
    let stores = matches!(instruction.op, Op::Store(_));
    let Some(by) = moved else {
        let transfer = Transfer { instruction, access, lanes: recorded, active };
        if stores {
            transfer.store_bytes(machine, id);
        } else {
            transfer.load_bytes(machine, id);
        }
        return true;
    };
    let Some(lanes) = recorded.moved(machine, by, active.mask, &access, stores) else { return false };
    machine.budget.surcharge += ACCESS_FUEL * access.count as u64;
    let transfer = Transfer { instruction, access, lanes: &lanes, active };
    if stores { transfer.store(machine, id, original) } else { transfer.load(machine, id, original) }
}
