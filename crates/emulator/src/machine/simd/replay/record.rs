//! Records one block, and leaves out the work that is the same in every block.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;

use super::known::Slot;
use super::recording::{Recording, Step};
use super::shift::{self, Bound, Shift};
use super::sources;
use crate::machine::Machine;
use crate::machine::schedule::TURN;
use crate::machine::simd::code::{Fast, Form};
use crate::machine::simd::gather::Gather;
use crate::machine::tally::Tally;
use crate::memory::BufferId;
use crate::memory::address::PARAMETERS;
use crate::program::ir::{Access, Collective, Instruction, Op, Register, Space, Special};
use crate::row::{Active, ROW, Row};

/// A larger recording would not stay in any cache.
const MAX_BYTES: usize = 16 << 20;
/// The most instructions in a conditional.
const MAX_SKIPPED: u32 = 16;

/// Numbers things in the order of their first use.
struct Numbered<K, V> {
    numbers: HashMap<K, u32>,
    items: Vec<V>,
}

impl<K: Eq + Hash, V> Numbered<K, V> {
    fn new() -> Self {
        Self { numbers: HashMap::default(), items: Vec::new() }
    }

    fn number(&mut self, key: K, item: impl FnOnce() -> V) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.items.push(item());
            self.items.len() as u32 - 1
        })
    }
}

pub(crate) struct Recorder {
    block_id: [u32; 3],
    steps: Vec<Step>,
    rows: Numbered<[u32; ROW], Row>,
    lanes: Numbered<u32, Active>,
    shifts: Numbered<Shift, Bound>,
    /// By instruction, lanes, buffer and offsets. Those in global memory count from the first lane's.
    gathers: Numbered<(u32, u32, Option<BufferId>, [u32; ROW]), Gather>,
    instructions: u64,
    tally: Tally,
    /// The most that the conditionals add to those.
    conditional_instructions: u64,
    /// By warp.
    pub(super) slots: Vec<Vec<Slot>>,
    /// By warp: the instructions of the conditional that it is in.
    skipped: Vec<Range<u32>>,
    /// These first slots are local memory, which a pointer may reach. They always vary.
    pub(super) frame_slots: u32,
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

    fn is_unset(&self, register: Register, lanes: u32) -> bool {
        let marked = &self.warp.registers.marked;
        register.slots().any(|slot| marked.get(slot as usize).is_some_and(|&marked| marked as u32 & lanes != 0))
    }
}

fn only_computes(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Compute(..) | Op::Move(_) | Op::Pack(_) | Op::Unpack(_))
}

impl Recorder {
    pub(in crate::machine) fn new(machine: &Machine) -> Option<Box<Self>> {
        let (kernel, shape) = (&machine.program.functions[machine.program.kernel], &machine.shape);
        let recorder = || Self {
            block_id: [0; 3],
            steps: Vec::new(),
            rows: Numbered::new(),
            lanes: Numbered::new(),
            shifts: Numbered::new(),
            gathers: Numbered::new(),
            instructions: 0,
            tally: Tally::new(machine.program.code.len()),
            conditional_instructions: 0,
            slots: vec![(0..kernel.slots).map(|at| Slot::new(at < kernel.frame_slots)).collect(); shape.warps()],
            skipped: vec![0..0; shape.warps()],
            frame_slots: kernel.frame_slots as u32,
            warp: None,
        };
        (shape.ranks == 1 && shape.width <= ROW).then(|| Box::new(recorder()))
    }

    pub(in crate::machine) fn finish(self, used_approximate: bool) -> Option<Recording> {
        // A conditional could then move the end of a warp's turn, and with it the order of the atomics.
        let may_reorder = self.conditional_instructions > 0
            && self.instructions + self.conditional_instructions >= TURN
            && self.steps.iter().any(|step| matches!(step, Step::Update { .. }));
        (!may_reorder).then_some(Recording {
            block_id: self.block_id,
            steps: self.steps,
            rows: self.rows.items,
            lanes: self.lanes.items,
            gathers: self.gathers.items,
            shifts: self.shifts.items,
            used_approximate,
            instructions: self.instructions,
            tally: self.tally,
        })
    }

    pub(in crate::machine) fn complete_barrier(&mut self, id: usize) {
        self.steps.push(Step::Barrier { id: id as u32 });
    }

    fn bytes(&self) -> usize {
        let Self { steps, rows, lanes, gathers, .. } = self;
        size_of_val(&steps[..])
            + size_of_val(&rows.items[..])
            + size_of_val(&lanes.items[..])
            + size_of_val(&gathers.items[..])
    }

    /// None if the block cannot be replayed.
    fn note(&mut self, machine: &mut Machine, instruction: &Instruction) -> Option<bool> {
        let (pc, path, mask) = (machine.path.frame.pc, machine.path.mask as u32, machine.guarded(instruction) as u32);
        let (fast, guard) = (&machine.fast.instructions[pc as usize], instruction.guard.and_then(|it| it.register));
        if self.skipped[machine.warp.index].contains(&pc) {
            return Some(false);
        }
        (self.block_id, self.skipped[machine.warp.index]) = (machine.blocks[machine.slot].id, 0..0);
        // Compilers move registers that have no value. Any other use of one is for the checkers to follow.
        let uses_unset = guard.is_some_and(|guard| machine.is_unset(guard, path))
            || !matches!(instruction.op, Op::Move(_)) && sources(instruction).any(|it| machine.is_unset(it, mask));
        // A path that gives way may do so inside a conditional, which its siblings then leave without it.
        if uses_unset || self.bytes() > MAX_BYTES || machine.warp.paths.iter().any(|path| path.yielded) {
            return None;
        }
        if self.conditional(machine, instruction).is_some() {
            return Some(false);
        }
        self.instructions += 1;
        self.tally.count(pc..pc + 1, mask.count_ones());
        self.expect(machine, guard, path);
        let lanes = self.lanes(mask);
        match &instruction.op {
            _ if mask == 0 => {}
            Op::Branch(_) | Op::Return | Op::Exit | Op::Nothing => {}
            Op::BranchIndexed(_) => self.expect(machine, instruction.sources[0].register, mask),
            Op::Barrier { .. } if matches!(fast.form, Form::Barrier(_)) => {}
            Op::Special(Special::Clock(_)) => return None,
            &Op::Special(Special::Block(axis)) if instruction.results[0].bits == 32 => {
                let shift = if machine.launch.grid[axis] > 1 { Shift::along(axis) } else { Shift::NONE };
                self.compute(machine, instruction, mask, Some(shift));
            }
            Op::Special(Special::Block(_) | Special::Cluster(_) | Special::Processor) => {
                self.compute(machine, instruction, mask, None);
            }
            op if only_computes(instruction) || matches!(op, Op::Special(_) | Op::FrameAddress | Op::ActiveMask) => {
                let shift = self.shift_of_result(machine, instruction, mask);
                self.compute(machine, instruction, mask, shift);
            }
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

    /// Makes one step of a branch that data decides, and of the few instructions that it skips.
    fn conditional(&mut self, machine: &Machine, branch: &Instruction) -> Option<()> {
        let (&Op::Branch(end), Some(guard)) = (&branch.op, branch.guard?.register) else { return None };
        let (pc, path) = (machine.path.frame.pc, machine.path.mask as u32);
        let body = machine.program.code.get(pc as usize + 1..end as usize).filter(|_| end - pc <= MAX_SKIPPED)?;
        let lasting_slots = machine.program.functions[machine.program.kernel].lasting_slots as u32;
        // What it reads from before, and what lanes that skip it keep.
        let (mut inputs, mut written) = (vec![guard], Vec::new());
        for instruction in body {
            inputs.extend(sources(instruction).filter(|source| !written.contains(source)));
            inputs.extend(instruction.results.iter().filter(|result| result.slot < lasting_slots));
            written.extend(&instruction.results);
        }
        let is_plain = body.iter().all(|it| only_computes(it) && it.guard.is_none())
            && !inputs.iter().any(|&input| machine.is_unset(input, path))
            && !machine.warp.paths.iter().any(|other| other.is_runnable() && other.frame.pc < end);
        if !is_plain || self.shift_of(machine, &guard.into(), path).is_some() {
            return None;
        }
        inputs.into_iter().for_each(|input| self.provide(machine, input));
        let step = Step::Conditional { pc, end, lanes: self.lanes(path) };
        self.push(machine, step);
        written.into_iter().for_each(|register| self.vary(machine, register, path));
        self.conditional_instructions += u64::from(end - pc);
        self.skipped[machine.warp.index] = pc + 1..end;
        Some(())
    }

    fn shift_of_result(&mut self, machine: &Machine, instruction: &Instruction, mask: u32) -> Option<Shift> {
        let shifts: Vec<_> =
            instruction.sources.iter().map(|it| self.shift_of(machine, it, mask)).collect::<Option<_>>()?;
        if shifts.iter().all(|&shift| shift == Shift::NONE) {
            return Some(Shift::NONE);
        }
        let (shift, bound) = shift::of_result(machine, instruction, mask, &shifts)?;
        bound.into_iter().for_each(|bound| _ = self.bound(bound));
        Some(shift)
    }

    /// `shift` is that of its results, if they are known.
    fn compute(&mut self, machine: &Machine, instruction: &Instruction, mask: u32, shift: Option<Shift>) {
        match shift.filter(|_| instruction.results.iter().all(|result| result.slot >= self.frame_slots)) {
            Some(shift) => instruction.results.iter().for_each(|&result| self.know(machine, result, mask, shift)),
            None => {
                let step = Step::Compute { pc: machine.path.frame.pc, lanes: self.lanes(mask) };
                self.keep(machine, instruction, mask, step);
            }
        }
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
        let (pc, lanes, buffer) = (fast.pc, self.lanes(mask), gather.buffer);
        let stays_aligned = |shift: &Shift| shift.kept_bits() >= access.bytes().trailing_zeros();
        let is_wide = address.register.is_none_or(|register| register.bits == 64);
        let step = match (buffer, self.shift_of(machine, address, mask).filter(stays_aligned).filter(|_| is_wide)) {
            (Some(BufferId::Allocation(PARAMETERS)), Some(Shift::NONE)) => {
                self.compute(machine, instruction, mask, Some(Shift::NONE));
                return Some(false);
            }
            (Some(id @ BufferId::Allocation(_)), Some(shift)) => {
                let (offsets, last) = (gather.offsets.0, (machine.memory[id].bytes.len() - access.bytes()) as i64);
                let [least, most] = [offsets.into_iter().min()?, offsets.into_iter().max()?].map(i64::from);
                let (shift, leader) = (self.bound((shift, -least..=last - most)), mask.trailing_zeros() as usize);
                let pattern = offsets.map(|offset| offset.wrapping_sub(offsets[leader]));
                let gather = self.gathers.number((pc, mask, buffer, pattern), || gather);
                let distance =
                    offsets[leader].wrapping_sub(self.gathers.items[gather as usize].offsets.0[leader]) as i32;
                Step::Global { pc, lanes, gather, distance, shift }
            }
            (Some(BufferId::Shared(_)), _) => {
                self.expect(machine, address.register, mask);
                Step::Shared { pc, lanes, gather: self.gathers.number((pc, mask, buffer, gather.offsets.0), || gather) }
            }
            (Some(BufferId::Allocation(_)), None) => {
                address.register.into_iter().for_each(|register| self.provide(machine, register));
                if !matches!(access.space, Space::Global | Space::Const) {
                    self.push(machine, Step::ExpectGlobal { pc, lane: mask.trailing_zeros() });
                }
                Step::Routine { pc, lanes }
            }
            (None, _) => {
                self.expect(machine, address.register, mask);
                address.register.into_iter().for_each(|register| self.provide(machine, register));
                Step::Routine { pc, lanes }
            }
        };
        instruction.sources[1..].iter().filter_map(|it| it.register).for_each(|stored| self.provide(machine, stored));
        self.push(machine, step);
        instruction.results.iter().for_each(|&result| self.vary(machine, result, mask));
        Some(true)
    }

    /// Makes the instruction a step.
    fn keep(&mut self, machine: &Machine, instruction: &Instruction, mask: u32, step: Step) {
        sources(instruction).for_each(|register| self.provide(machine, register));
        self.push(machine, step);
        instruction.results.iter().for_each(|&result| self.vary(machine, result, mask));
    }

    pub(super) fn push(&mut self, machine: &Machine, step: Step) {
        let (index, live) = (machine.warp.index as u32, machine.warp.live as u32);
        if self.warp.replace((index, live)) != Some((index, live)) {
            self.steps.push(Step::Warp { index, live });
        }
        self.steps.push(step);
    }

    /// Answers the shift's number.
    pub(super) fn bound(&mut self, (shift, range): Bound) -> u32 {
        let number = self.shifts.number(shift, || (shift, range.clone()));
        let (_, known) = &mut self.shifts.items[number as usize];
        *known = *known.start().max(range.start())..=*known.end().min(range.end());
        number
    }

    pub(super) fn row(&mut self, machine: &Machine, slot: u32) -> u32 {
        let row = machine.warp.registers.rows[slot as usize];
        self.rows.number(row.0, || row)
    }

    pub(super) fn lanes(&mut self, mask: u32) -> u32 {
        self.lanes.number(mask, || Active::new(mask))
    }
}
