//! Tells volatile flags from volatile data.
//!
//! `volatile` orders nothing, so volatile data races as plain data does. But code from before `cuda::atomic` also makes its
//! flags volatile, and a flag is meant to be read while another thread writes it. A word is a flag if any thread polls it
//! during the launch. A read that is only tested is taken for a flag's too, unless it is behind a signal: its thread has
//! waited for a word that the writer changed afterwards, so only a fence is missing.
//!
//! It cannot see data that a loop's condition depends on, or a volatile read of a word that only atomics write, when
//! that is behind no signal.

use std::collections::HashMap;

use super::order::Order;
use super::record::Record;
use crate::check::Context;
use crate::event::{Element, Flow};
use crate::memory::BufferId;
use crate::position::Position;
use crate::program::ir::{Op, Strength};
use crate::program::usage::Usage;

/// A block remembers the latest signal for this many of its threads.
const MAX_RECEIVED: usize = 32;

/// A word of global memory, or of a shared variable in any block.
pub(crate) type Word = (BufferId, usize);

/// What shows that a word is a flag. A poll shows more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Proof {
    /// Any number of threads may set it.
    Tested,
    /// It may also be read as a value, once it has been seen to be set.
    Polled,
}

#[derive(Default)]
pub(crate) struct Flags {
    proofs: HashMap<Word, Proof>,
    /// The strong write that last changed each word.
    signals: HashMap<(BufferId, usize), Signal>,
    /// By slot.
    received: Vec<Vec<Received>>,
}

#[derive(Clone, Copy)]
struct Signal {
    write: Record,
    /// Of the writer's block.
    last_barrier: u32,
}

/// A signal that a thread has waited for.
#[derive(Clone, Copy)]
struct Received {
    signal: Signal,
    thread: usize,
    time: u32,
}

/// Of the running instruction, together with that of each call that its result is returned from.
fn usage(at: &Position) -> Usage {
    let mut usage = Usage { returned: true, ..Usage::default() };
    for instruction in at.outward() {
        if !std::mem::take(&mut usage.returned) {
            break;
        }
        usage = usage.and(instruction.usage);
    }
    usage
}

pub(super) fn word_of(at: &Position, id: BufferId, word: usize) -> Word {
    match id {
        BufferId::Shared(index) => (BufferId::Shared(index % at.program.shared.len()), word),
        BufferId::Allocation(_) => (id, word),
    }
}

/// Whether the running access is to volatile data, as far as its own code tells.
#[cold]
pub(super) fn is_volatile_data(at: &Position, writes: bool) -> bool {
    let usage = usage(at);
    writes || usage.data && !usage.polled && !usage.matched
}

impl Flags {
    pub fn excuses(&self, word: Word, needed: Proof) -> bool {
        self.proofs.get(&word).is_some_and(|&proof| proof >= needed)
    }

    pub(super) fn start_block(&mut self, slot: usize) {
        super::renew(&mut self.received, slot..slot + 1);
    }

    /// Notes what a strong read shows of its words, and the signal that it may have waited for.
    pub(super) fn note_read(
        &mut self,
        cx: &mut Context,
        Element { place, access, lane }: Element,
        order: &Order,
    ) -> Flow {
        let Some(id) = place.buffer.filter(|_| cx.program.has_volatile_data) else { return Ok(()) };
        let (usage, is_atomic) = (usage(cx), access.strength == Strength::Atomic);
        let polls = if is_atomic { usage.awaited || usage.matched } else { usage.polled };
        if !(polls || usage.matched || usage.tested) {
            return Ok(());
        }
        let proof = if polls { Proof::Polled } else { Proof::Tested };
        for word in place.offset / 4..(place.offset + access.size).div_ceil(4) {
            let word = word_of(cx, id, word);
            if !self.proofs.contains_key(&word) {
                cx.budget.hold(2 * size_of::<(Word, Proof)>())?;
            }
            self.proofs.entry(word).and_modify(|known| *known = proof.max(*known)).or_insert(proof);
        }
        if let Some(&signal) = self.signals.get(&(id, place.offset / 4)).filter(|_| polls) {
            let (thread, received) = (cx.thread(lane), &mut self.received[cx.slot]);
            received.retain(|earlier| earlier.thread != thread);
            received.drain(..received.len().saturating_sub(MAX_RECEIVED - 1));
            received.push(Received { signal, thread, time: order.now(cx.slot) });
        }
        Ok(())
    }

    /// Notes a strong write that changes its word.
    pub(super) fn note_signal(
        &mut self,
        cx: &mut Context,
        Element { place, access, lane }: Element,
        order: &mut Order,
    ) -> Flow {
        let Some(id) = place.buffer.filter(|_| cx.program.has_volatile_data) else { return Ok(()) };
        let write = Record::new(cx.serial, cx.thread(0), order.tick(cx.slot), cx.line(), access, true).by(lane, 15);
        match self.signals.insert((id, place.offset / 4), Signal { write, last_barrier: order.last_barrier(cx.slot) }) {
            Some(_) => Ok(()),
            None => cx.budget.hold(2 * size_of::<(Word, Signal)>()),
        }
    }

    /// Whether the running instruction is a volatile read that fences would have ordered after `write`.
    pub(super) fn is_behind_signal(&self, at: &Position, write: Record, read: Record, order: &Order) -> bool {
        let covers = |&Received { signal, thread, time }: &Received| {
            let since = if signal.write.thread() == write.thread() { signal.write.time } else { signal.last_barrier };
            (thread == read.thread() || time < order.last_barrier(at.slot))
                && signal.write.block() == write.block()
                && write.time < since
        };
        matches!(&at.program.code[at.path.frame.pc as usize].op, Op::Load(access) if access.may_be_data)
            && !usage(at).polled
            && self.received[at.slot].iter().any(covers)
    }
}
