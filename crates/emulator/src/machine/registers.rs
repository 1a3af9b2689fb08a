//! A warp's stack of frames: registers, call arguments and local memory alike, one row of lanes for each 32-bit slot.

use std::ops::Range;

use crate::program::ir::{Register, Source};
use crate::row::{ROW, Row, blend, odd_lanes};
use crate::value::{Mask, Origin, Value, has, low_bits};

#[derive(Default)]
pub(crate) struct Registers {
    pub rows: Vec<Row>,
    /// Two for a warp of more than 32 lanes.
    rows_per_slot: usize,
    /// For each slot, the lanes with unset bits. Empty with the checkers off.
    pub marked: Vec<Mask>,
    /// Of those, the lanes that were never written, and so have no entry in `marks`.
    blank: Vec<Mask>,
    marks: Vec<(u32, Origin)>,
    /// Since the warp started, unset bits have been put in a slot. Until then only blank slots are marked.
    pub has_marks: bool,
    checks: bool,
}

impl Registers {
    pub fn new(width: usize, checks: bool) -> Self {
        Self { rows_per_slot: width.div_ceil(ROW), checks, ..Self::default() }
    }

    pub fn slots(&self) -> usize {
        self.rows.len() / self.rows_per_slot
    }

    /// The most bytes that growing to `slots` can take.
    pub fn cost_of(&self, slots: usize) -> usize {
        slots.saturating_sub(self.slots()) * self.rows_per_slot * size_of::<Row>() * if self.checks { 3 } else { 1 }
    }

    pub fn grow_to(&mut self, slots: usize) {
        if slots > self.slots() {
            self.rows.resize(slots * self.rows_per_slot, Row::default());
            if self.checks {
                self.marked.resize(slots, 0);
                self.blank.resize(slots, 0);
            }
        }
    }

    /// Forgets the last block, so that no result depends on which one that was.
    pub fn clear(&mut self) {
        self.rows.fill(Row::default());
        self.marked.fill(0);
        self.has_marks = false;
    }

    pub fn mark_blank(&mut self, slots: Range<usize>, lanes: Mask) {
        for masks in [&mut self.marked, &mut self.blank] {
            masks.get_mut(slots.clone()).unwrap_or_default().iter_mut().for_each(|mask| *mask |= lanes);
        }
    }

    pub fn unmark(&mut self, slots: Range<usize>, lanes: Mask) {
        self.marked.get_mut(slots).unwrap_or_default().iter_mut().for_each(|mask| *mask &= !lanes);
    }

    pub fn rows_of(&self, slot: usize) -> Range<usize> {
        slot * self.rows_per_slot..(slot + 1) * self.rows_per_slot
    }

    #[inline(always)]
    pub fn word(&self, slot: usize, lane: usize) -> Value {
        let row = slot * self.rows_per_slot + lane / ROW;
        let bits = self.rows[row].0[lane % ROW].into();
        if !self.marked.get(slot).is_some_and(|&marked| has(marked, lane)) {
            return Value::from(bits);
        }
        let mark = self.marks.get(row * ROW + lane % ROW).filter(|_| !has(self.blank[slot], lane));
        let (unset, origin) = mark.copied().unwrap_or_else(|| (u32::MAX, Origin::blank(!(row * ROW + lane) as u64)));
        Value { bits, unset: unset.into(), origin }
    }

    #[inline(always)]
    pub fn set_word(&mut self, slot: usize, lane: usize, value: Value) {
        let row = slot * self.rows_per_slot + lane / ROW;
        self.rows[row].0[lane % ROW] = value.bits as u32;
        let Some(marked) = self.marked.get_mut(slot) else { return };
        *marked &= !(1 << lane);
        if value.unset as u32 != 0 {
            *marked |= 1 << lane;
            self.has_marks = true;
            self.blank[slot] &= !(1 << lane);
            self.marks.resize(self.rows.len() * ROW, Default::default());
            self.marks[row * ROW + lane % ROW] = (value.unset as u32, value.origin);
        }
    }

    #[inline(always)]
    pub fn get(&self, base: usize, source: &Source, lane: usize) -> Value {
        let Some(Register { slot, bits }) = source.register else { return source.constant.into() };
        let mut value = self.word(base + slot as usize, lane);
        if bits > 32 {
            value = value.with(self.word(base + slot as usize + 1, lane), 32);
        }
        value = value.rearranged(|all| all & low_bits(bits));
        value.bits = value.bits.wrapping_add(source.constant) ^ u64::from(source.inverted);
        value
    }

    #[inline(always)]
    pub fn set(&mut self, base: usize, register: Register, lane: usize, value: Value) {
        let value = value.rearranged(|all| all & low_bits(register.bits));
        self.set_word(base + register.slot as usize, lane, value);
        if register.bits > 32 {
            self.set_word(base + register.slot as usize + 1, lane, value.rearranged(|all| all >> 32));
        }
    }

    /// The lanes, live or not, in which a predicate holds.
    #[inline]
    pub fn truth(&self, base: usize, predicate: &Source) -> Mask {
        let rows =
            predicate.register.map_or(&[][..], |register| &self.rows[self.rows_of(base + register.slot as usize)]);
        let odd = rows.iter().rev().fold(0, |odd, row| odd << ROW | Mask::from(odd_lanes(row)));
        if (predicate.constant & 1 != 0) != predicate.inverted { !odd } else { odd }
    }

    /// The lanes in which the first word of a source has unset bits.
    #[inline]
    pub fn marked_in(&self, base: usize, source: &Source) -> Mask {
        source.register.and_then(|register| self.marked.get(base + register.slot as usize).copied()).unwrap_or(0)
    }

    /// Copies a slot for some lanes.
    pub fn copy(&mut self, from: usize, to: usize, lanes: Mask) {
        if self.marked.get(from).is_some_and(|marked| marked & lanes != 0) {
            return crate::value::Lanes(lanes).for_each(|lane| self.set_word(to, lane, self.word(from, lane)));
        }
        for (half, (from, to)) in self.rows_of(from).zip(self.rows_of(to)).enumerate() {
            let row = self.rows[from];
            blend(&mut self.rows[to], &row, (lanes >> (half * ROW)) as u32);
        }
        if let Some(marked) = self.marked.get_mut(to) {
            *marked &= !lanes;
        }
    }

    /// An aligned piece of local memory, of up to eight bytes.
    pub fn load(&self, byte: usize, size: usize, lane: usize) -> Value {
        let low = self.word(byte / 4, lane);
        match size {
            8 => low.with(self.word(byte / 4 + 1, lane), 32),
            _ => low.rearranged(|word| word >> (byte % 4 * 8) & low_bits(8 * size as u32)),
        }
    }

    pub fn store(&mut self, byte: usize, size: usize, lane: usize, value: Value) {
        if size == 8 {
            return self.set(byte / 4, Register { slot: 0, bits: 64 }, lane, value);
        }
        let field = low_bits(8 * size as u32) << (byte % 4 * 8);
        let kept = self.word(byte / 4, lane).rearranged(|word| word & !field);
        self.set_word(byte / 4, lane, value.rearranged(|new| new << (byte % 4 * 8) & field).with(kept, 0));
    }
}
