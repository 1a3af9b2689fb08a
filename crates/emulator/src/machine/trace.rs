//! How values flowed through one round of a loop, to tell which of them steer it.

use std::collections::BTreeMap;

use super::Machine;
use super::access::Target;
use crate::program::ir::{Callee, Instruction, Op, Register, Source, Special};
use crate::value::{Lanes, Mask};

/// Passes over a trace, after which its steering values are taken to be unknown.
const MAX_PASSES: usize = 16;

#[derive(Default)]
pub(super) struct Trace(Vec<Link>);

/// In some lanes, the slots `to` were set from the slots `from`.
struct Link {
    lanes: Mask,
    to: Vec<usize>,
    from: Vec<usize>,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Flows,
    /// Decides a branch, an address, or anything else that is not followed.
    Steers,
    Stored,
    Loaded,
    Clock,
}

#[derive(Default)]
pub(super) struct Steering {
    /// The lanes of each slot whose values, at the start of the round, decide its course.
    pub slots: BTreeMap<usize, Mask>,
    pub reads_memory: bool,
    pub reads_clock: bool,
}

impl Trace {
    /// A backward slice. `with_stores` adds what decides the values that are stored.
    pub fn steering(&self, with_stores: bool) -> Steering {
        let mut steering = Steering::default();
        for _ in 0..MAX_PASSES {
            let mut live = steering.slots.clone();
            for link in self.0.iter().rev() {
                let mut needed =
                    if link.role == Role::Steers || with_stores && link.role == Role::Stored { link.lanes } else { 0 };
                for slot in &link.to {
                    let lanes = live.entry(*slot).or_default();
                    needed |= *lanes & link.lanes;
                    *lanes &= !link.lanes;
                }
                steering.reads_memory |= needed != 0 && link.role == Role::Loaded;
                steering.reads_clock |= needed != 0 && link.role == Role::Clock;
                link.from.iter().for_each(|&slot| *live.entry(slot).or_default() |= needed);
            }
            let mut grew = false;
            for (slot, lanes) in live {
                let known = steering.slots.entry(slot).or_default();
                grew |= lanes & !*known != 0;
                *known |= lanes;
            }
            if !grew {
                return steering;
            }
        }
        Steering { reads_clock: true, ..steering }
    }
}

fn slots(base: usize, registers: impl IntoIterator<Item = Register>) -> Vec<usize> {
    registers.into_iter().flat_map(Register::slots).map(|slot| base + slot as usize).collect()
}

impl Machine<'_> {
    /// Notes an instruction that is about to run.
    pub(super) fn trace(&self, instruction: &Instruction, trace: &mut Trace) {
        let (frame, lanes) = (self.path.frame, self.guarded(instruction));
        let read = |sources: &[Source]| slots(frame.base, sources.iter().filter_map(|source| source.register));
        let (results, sources) = (slots(frame.base, instruction.results.iter().copied()), &instruction.sources[..]);
        let mut link = |lanes, to, from, role| trace.0.push(Link { lanes, to, from, role });
        link(self.path.mask, vec![], read(instruction.guard.as_slice()), Role::Steers);
        match (&instruction.op, self.path.callers.last()) {
            (Op::Special(Special::Clock(_)), _) => link(lanes, results, vec![], Role::Clock),
            (Op::Compute(..) | Op::Move(_) | Op::Pack(_) | Op::Unpack(_) | Op::Special(_) | Op::FrameAddress, _) => {
                link(lanes, results, read(sources), Role::Flows);
            }
            (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _), _) => {
                link(lanes, vec![], read(&sources[..1]), Role::Steers);
                let (values, mut elsewhere) = (read(&sources[1..]), 0);
                for lane in Lanes(lanes) {
                    let Target::Stack(byte @ 0..) = self.target(access.space, self.get(&sources[0], lane).bits) else {
                        elsewhere |= 1 << lane;
                        continue;
                    };
                    let words: Vec<_> = (byte as usize / 4..(byte as usize + access.bytes()).div_ceil(4)).collect();
                    match instruction.op {
                        Op::Load(_) => link(1 << lane, results.clone(), words, Role::Flows),
                        Op::Store(_) if access.bytes() >= 4 => link(1 << lane, words, values.clone(), Role::Flows),
                        _ => link(
                            1 << lane,
                            [&words[..], &results].concat(),
                            [words, values.clone()].concat(),
                            Role::Flows,
                        ),
                    }
                }
                link(elsewhere, vec![], values, Role::Stored);
                link(elsewhere, results, vec![], Role::Loaded);
            }
            (Op::Call(Callee::Direct(index)), _) if let Some(callee) = self.program.callee(*index) => {
                let base = frame.top.next_multiple_of(callee.align_slots);
                link(
                    lanes,
                    callee.param_slots.iter().map(|&slot| base + slot as usize).collect(),
                    read(sources),
                    Role::Flows,
                );
            }
            (Op::Return, Some(caller)) => {
                let to = slots(caller.base, self.program.code[caller.pc as usize].results.iter().copied());
                let from =
                    self.program.functions[frame.function].return_slots.iter().map(|&slot| frame.base + slot as usize);
                link(lanes, to, from.collect(), Role::Flows);
            }
            _ => {
                link(lanes, vec![], read(sources), Role::Steers);
                link(lanes, results, vec![], Role::Loaded);
            }
        }
    }
}
