//! What the recorder knows of the registers.
//!
//! A lane of a register is *known* if it is the recorded value in every block, or that plus a [`Shift`]. Instructions with
//! known results become no steps: a step sets such a register only when another needs it. All other lanes *vary*, as
//! whatever is read from memory does. Where a value that is not the same in every block decides a branch, or an address in
//! shared or local memory, a step expects the recorded one.

use std::ops::Range;

use super::record::Recorder;
use super::recording::Step;
use super::shift::Shift;
use crate::machine::Machine;
use crate::program::ir::{Register, Source};

/// Of one warp.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    varying: u32,
    /// They are known, and no step has given them their value yet.
    pending: u32,
    /// Of all the known lanes. That of a 64-bit register is with its low word.
    shift: Shift,
}

impl Slot {
    pub fn new(is_local_memory: bool) -> Self {
        let varying = if is_local_memory { u32::MAX } else { 0 };
        Self { varying, pending: !varying, shift: Shift::NONE }
    }
}

impl Recorder {
    /// None if it varies in any of these lanes.
    pub(super) fn shift_of(&self, machine: &Machine, source: &Source, mask: u32) -> Option<Shift> {
        let Some(register) = source.register else { return Some(Shift::NONE) };
        let slots = &self.slots[machine.warp.index];
        register
            .slots()
            .all(|slot| slots[slot as usize].varying & mask == 0)
            .then(|| slots[register.slot as usize].shift)
    }

    fn slots_of(&mut self, machine: &Machine, register: Register) -> &mut [Slot] {
        let Range { start, end } = register.slots();
        &mut self.slots[machine.warp.index][start as usize..end as usize]
    }

    pub(super) fn vary(&mut self, machine: &Machine, register: Register, mask: u32) {
        for slot in self.slots_of(machine, register) {
            (slot.varying, slot.pending) = (slot.varying | mask, slot.pending & !mask);
        }
    }

    pub(super) fn know(&mut self, machine: &Machine, register: Register, mask: u32, shift: Shift) {
        // These lanes' old values are of no more use.
        self.vary(machine, register, mask);
        self.change_shift(machine, register, shift);
        for slot in self.slots_of(machine, register) {
            (slot.varying, slot.pending) = (slot.varying & !mask, slot.pending | mask);
        }
    }

    /// The lanes that had another are no longer known.
    fn change_shift(&mut self, machine: &Machine, register: Register, shift: Shift) {
        if self.slots_of(machine, register)[0].shift != shift {
            self.provide(machine, register);
            self.vary(machine, register, u32::MAX);
            self.slots_of(machine, register)[0].shift = shift;
        }
    }

    /// Gives the known lanes of a register their values.
    pub(super) fn provide(&mut self, machine: &Machine, register: Register) {
        let Slot { pending, shift, .. } = self.slots_of(machine, register)[0];
        let mask = pending & machine.warp.live as u32;
        if mask == 0 {
            return;
        }
        let lanes = self.lanes(pending);
        self.slots_of(machine, register).iter_mut().for_each(|slot| slot.pending = 0);
        for slot in register.slots() {
            let step = Step::Set { slot, row: self.row(machine, slot), lanes };
            self.push(machine, step);
        }
        if shift != Shift::NONE {
            let shift = self.bound((shift, i64::MIN..=i64::MAX));
            self.push(machine, Step::Shift { slot: register.slot, is_wide: register.bits > 32, shift, lanes });
        }
    }

    /// After this, the register is the same in every block, in these lanes.
    pub(super) fn expect(&mut self, machine: &Machine, register: Option<Register>, mask: u32) {
        let Some(register) = register else { return };
        self.change_shift(machine, register, Shift::NONE);
        for slot in register.slots() {
            let varying = &mut self.slots[machine.warp.index][slot as usize].varying;
            if let doubtful @ 1.. = *varying & mask {
                *varying &= if slot < self.frame_slots { u32::MAX } else { !mask };
                let step = Step::Expect { slot, row: self.row(machine, slot), lanes: self.lanes(doubtful) };
                self.push(machine, step);
            }
        }
    }
}
