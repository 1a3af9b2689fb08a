//! Records one block, so that the work that is the same in every block is done once.
//!
//! A lane of a register *varies* if it depends on the block's index or on memory. The recording is a straight list of
//! the instructions that read such a lane or touch memory, in the order in which the warps ran them. What the others
//! computed is in it as constants. Where a varying value decides a branch, or an address in shared or local memory, a
//! step expects the recorded value.
//!
//! So a block that meets every expectation takes the same paths, waits at the same barriers and makes the same accesses to
//! shared and local memory. The checkers found nothing there in the recorded block, and need not look again.

use foldhash::HashMap;

use super::code::{Fast, Form};
use super::gather::Gather;
use crate::machine::tally::Tally;
use crate::machine::{Machine, Ran};
use crate::memory::BufferId;
use crate::memory::address::PARAMETERS;
use crate::program::ir::{Access, Collective, Instruction, Op, Register, Space, Special};
use crate::row::{Active, ROW, Row};

/// A longer block is not recorded. It is below the count at which the probe for endless loops begins.
const MAX_INSTRUCTIONS: u64 = 1 << 16;

/// `row`, `lanes` and `gather` are indices into the lists of a [`Recording`].
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The steps that follow are this warp's.
    Warp {
        index: u32,
        live: u32,
    },
    Set {
        slot: u32,
        row: u32,
        lanes: u32,
    },
    Expect {
        slot: u32,
        row: u32,
        lanes: u32,
    },
    /// It only computes from registers.
    Compute {
        pc: u32,
        lanes: u32,
    },
    /// A shuffle, a vote, or an access to local or global memory. The replay ends if the routine declines.
    Routine {
        pc: u32,
        lanes: u32,
    },
    /// The generic address of the next access must lead to global memory again.
    ExpectGlobal {
        pc: u32,
        lane: u32,
    },
    Shared {
        pc: u32,
        lanes: u32,
        gather: u32,
    },
    /// An atomic on global memory whose result is thrown away.
    Update {
        pc: u32,
        lanes: u32,
    },
    Barrier {
        id: u32,
    },
}

pub(crate) struct Recording {
    pub(super) steps: Vec<Step>,
    pub(super) rows: Vec<Row>,
    pub(super) lanes: Vec<Active>,
    pub(super) gathers: Vec<Gather>,
    pub(super) instructions: u64,
    pub(super) used_approximate: bool,
    pub(in crate::machine) tally: Tally,
}

/// Of one slot of one warp. The other lanes have the recorded value in a replay too.
#[derive(Clone, Copy)]
struct Slot {
    varying: u32,
    /// They do not vary, and no step has given them their value yet.
    pending: u32,
}

#[derive(Default)]
pub(crate) struct Recorder {
    steps: Vec<Step>,
    rows: Vec<Row>,
    row_indices: HashMap<[u32; ROW], u32>,
    masks: Vec<u32>,
    mask_indices: HashMap<u32, u32>,
    gathers: Vec<Gather>,
    /// By warp.
    slots: Vec<Vec<Slot>>,
    /// These first slots are local memory, which a pointer may reach. They always count as varying.
    frame_slots: u32,
    /// The index and the live lanes of the last [`Step::Warp`].
    warp: Option<(u32, u32)>,
}

impl Machine<'_> {
    /// Shows the recorder an instruction that is about to run. True if the recording is void should its routine decline.
    pub(in crate::machine) fn record(&mut self, instruction: &Instruction) -> bool {
        let Some(mut recorder) = self.recorder.take() else { return false };
        let needs_routine = recorder.note(self, instruction);
        self.recorder = needs_routine.map(|_| recorder);
        needs_routine.unwrap_or(false)
    }
}

impl Recorder {
    pub(in crate::machine) fn new(machine: &Machine) -> Option<Box<Self>> {
        let kernel = &machine.program.functions[machine.program.kernel];
        let (local, register) = (Slot { varying: u32::MAX, pending: 0 }, Slot { varying: 0, pending: u32::MAX });
        let slots: Vec<_> =
            (0..kernel.slots).map(|at| if at < kernel.frame_slots { local } else { register }).collect();
        let (slots, frame_slots) = (vec![slots; machine.shape.warps()], kernel.frame_slots as u32);
        let is_plain = machine.shape.ranks == 1 && machine.shape.width <= ROW;
        is_plain.then(|| Box::new(Self { slots, frame_slots, ..Self::default() }))
    }

    pub(in crate::machine) fn finish(self, Ran { outcome, tally, .. }: &Ran) -> Recording {
        Recording {
            steps: self.steps,
            rows: self.rows,
            lanes: self.masks.into_iter().map(Active::new).collect(),
            gathers: self.gathers,
            instructions: outcome.instructions,
            used_approximate: outcome.used_approximate,
            tally: tally.clone(),
        }
    }

    pub(in crate::machine) fn complete_barrier(&mut self, id: usize) {
        self.steps.push(Step::Barrier { id: id as u32 });
    }

    /// None if the block cannot be replayed.
    fn note(&mut self, machine: &mut Machine, instruction: &Instruction) -> Option<bool> {
        let (pc, path, mask) = (machine.path.frame.pc, machine.path.mask as u32, machine.guarded(instruction) as u32);
        let (fast, guard) = (&machine.fast.instructions[pc as usize], instruction.guard.and_then(|it| it.register));
        let is_unset = |register: Register, lanes: u32| {
            let marked = &machine.warp.registers.marked;
            register.slots().any(|slot| marked.get(slot as usize).is_some_and(|&marked| marked as u32 & lanes != 0))
        };
        // Compilers move registers that have no value. Any other use of one is for the checkers to follow.
        let uses_unset = guard.is_some_and(|guard| is_unset(guard, path))
            || !matches!(instruction.op, Op::Move(_)) && sources(instruction).any(|source| is_unset(source, mask));
        if uses_unset || machine.outcome.instructions >= MAX_INSTRUCTIONS {
            return None;
        }
        self.expect(machine, guard, path);
        let lanes = self.lanes(mask);
        match &instruction.op {
            _ if mask == 0 => {}
            Op::Branch(_) | Op::Return | Op::Exit | Op::Nothing => {}
            Op::BranchIndexed(_) => self.expect(machine, instruction.sources[0].register, mask),
            Op::Barrier { .. } if matches!(fast.form, Form::Barrier(_)) => {}
            Op::Special(Special::Clock(_)) => return None,
            Op::Special(Special::Block(_) | Special::Cluster(_) | Special::Processor) => {
                self.keep(machine, instruction, mask, Step::Compute { pc, lanes });
            }
            Op::Compute(..) | Op::Move(_) | Op::Pack(_) | Op::Unpack(_) => self.compute(machine, instruction, mask),
            Op::Special(_) | Op::FrameAddress | Op::ActiveMask => self.compute(machine, instruction, mask),
            Op::Load(access) | Op::Store(access) => return self.access(machine, instruction, fast, access, mask),
            Op::Atomic(Access { space: Space::Global, releases: false, .. }, _)
                if !instruction.is_compare_and_swap() =>
            {
                self.keep(machine, instruction, mask, Step::Update { pc, lanes });
            }
            Op::Collective { kind, .. } if !matches!(kind, Collective::Matrix(_)) => {
                self.keep(machine, instruction, mask, Step::Routine { pc, lanes });
                return Some(true);
            }
            _ => return None,
        }
        Some(false)
    }

    fn compute(&mut self, machine: &Machine, instruction: &Instruction, mask: u32) {
        if self.varies(machine, instruction, mask) {
            let step = Step::Compute { pc: machine.path.frame.pc, lanes: self.lanes(mask) };
            self.keep(machine, instruction, mask, step);
        } else {
            self.set_results(machine, instruction, mask, false);
        }
    }

    fn varies(&self, machine: &Machine, instruction: &Instruction, mask: u32) -> bool {
        let slots = &self.slots[machine.warp.index];
        sources(instruction).flat_map(Register::slots).any(|slot| slots[slot as usize].varying & mask != 0)
            || instruction.results.iter().any(|result| result.slot < self.frame_slots)
    }

    fn access(
        &mut self,
        machine: &mut Machine,
        instruction: &Instruction,
        fast: &Fast,
        access: &Access,
        mask: u32,
    ) -> Option<bool> {
        let (address, stores) = (&instruction.sources[0], matches!(instruction.op, Op::Store(_)));
        let gather = Gather::locate(machine, fast, access, address, &Active::new(mask), stores)?;
        let (pc, lanes) = (fast.pc, self.lanes(mask));
        let step = match gather.buffer {
            Some(BufferId::Allocation(PARAMETERS)) if !self.varies(machine, instruction, mask) => {
                self.set_results(machine, instruction, mask, false);
                return Some(false);
            }
            Some(BufferId::Allocation(_)) => {
                if !matches!(access.space, Space::Global | Space::Const) {
                    self.provide(machine, instruction);
                    self.push(machine, Step::ExpectGlobal { pc, lane: mask.trailing_zeros() });
                }
                Step::Routine { pc, lanes }
            }
            Some(BufferId::Shared(_)) => {
                self.expect(machine, address.register, mask);
                self.gathers.push(gather);
                // Its address is in the recording, so only what it stores need be in a register.
                instruction.sources[1..]
                    .iter()
                    .filter_map(|it| it.register)
                    .for_each(|it| self.provide_register(machine, it));
                self.push(machine, Step::Shared { pc, lanes, gather: self.gathers.len() as u32 - 1 });
                self.set_results(machine, instruction, mask, true);
                return Some(true);
            }
            None => {
                self.expect(machine, address.register, mask);
                Step::Routine { pc, lanes }
            }
        };
        self.keep(machine, instruction, mask, step);
        Some(true)
    }

    /// Makes the instruction a step.
    fn keep(&mut self, machine: &Machine, instruction: &Instruction, mask: u32, step: Step) {
        self.provide(machine, instruction);
        self.push(machine, step);
        self.set_results(machine, instruction, mask, true);
    }

    fn set_results(&mut self, machine: &Machine, instruction: &Instruction, mask: u32, vary: bool) {
        let (varying, pending) = if vary { (mask, 0) } else { (0, mask) };
        for slot in instruction.results.iter().flat_map(|register| register.slots()) {
            let slot = &mut self.slots[machine.warp.index][slot as usize];
            *slot = Slot { varying: slot.varying & !mask | varying, pending: slot.pending & !mask | pending };
        }
    }

    /// Puts the constants that an instruction reads in their registers.
    fn provide(&mut self, machine: &Machine, instruction: &Instruction) {
        sources(instruction).for_each(|register| self.provide_register(machine, register));
    }

    fn provide_register(&mut self, machine: &Machine, register: Register) {
        for slot in register.slots() {
            if let mask @ 1.. = std::mem::take(&mut self.slots[machine.warp.index][slot as usize].pending) {
                let step = Step::Set { slot, row: self.row(machine, slot), lanes: self.lanes(mask) };
                self.push(machine, step);
            }
        }
    }

    /// After this, the register does not vary in these lanes.
    fn expect(&mut self, machine: &Machine, register: Option<Register>, mask: u32) {
        for slot in register.into_iter().flat_map(Register::slots) {
            let varying = &mut self.slots[machine.warp.index][slot as usize].varying;
            if let doubtful @ 1.. = *varying & mask {
                *varying &= if slot < self.frame_slots { u32::MAX } else { !mask };
                let step = Step::Expect { slot, row: self.row(machine, slot), lanes: self.lanes(doubtful) };
                self.push(machine, step);
            }
        }
    }

    fn push(&mut self, machine: &Machine, step: Step) {
        let (index, live) = (machine.warp.index as u32, machine.warp.live as u32);
        if self.warp.replace((index, live)) != Some((index, live)) {
            self.steps.push(Step::Warp { index, live });
        }
        self.steps.push(step);
    }

    fn row(&mut self, machine: &Machine, slot: u32) -> u32 {
        let row = machine.warp.registers.rows[slot as usize];
        *self.row_indices.entry(row.0).or_insert_with(|| {
            self.rows.push(row);
            self.rows.len() as u32 - 1
        })
    }

    fn lanes(&mut self, mask: u32) -> u32 {
        *self.mask_indices.entry(mask).or_insert_with(|| {
            self.masks.push(mask);
            self.masks.len() as u32 - 1
        })
    }
}

pub(super) fn sources(instruction: &Instruction) -> impl Iterator<Item = Register> {
    instruction.sources.iter().filter_map(|source| source.register)
}
