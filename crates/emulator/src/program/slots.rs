//! Gives registers their slots. Most live within one basic block, and those share slots, which keeps a frame in cache.

use super::ir::{Instruction, Op, Register};
use super::layout::block_starts;
use super::liveness::read_before_written;

/// Slot numbers from here up are registers not yet placed.
const FIRST_VIRTUAL: u32 = 1 << 30;

#[derive(Default)]
pub(super) struct Virtual {
    count: u32,
}

impl Virtual {
    pub fn add(&mut self, bits: u32) -> Register {
        self.count += 1;
        Register { slot: FIRST_VIRTUAL + self.count - 1, bits }
    }

    /// Tells how many operands of `code` read a register, unless it is a part of the frame.
    pub fn count_reads(&self, code: &[Instruction]) -> impl Fn(Register) -> Option<u32> + use<> {
        let mut reads = vec![0; self.count as usize];
        code.iter().flat_map(Instruction::reads).filter_map(index).for_each(|index| reads[index] += 1);
        move |register| Some(reads[index(register)?])
    }
}

fn index(register: Register) -> Option<usize> {
    register.slot.checked_sub(FIRST_VIRTUAL).map(|index| index as usize)
}

#[derive(Clone, Copy, Default)]
struct Life {
    /// The basic block, counted from one, in which it first appears.
    block: usize,
    last_use: usize,
    /// It holds a value from one block to another, or may be read before it is written.
    lasting: bool,
    /// Among the lasting ones.
    number: Option<usize>,
    slot: Option<u32>,
}

fn lives(code: &mut [Instruction], count: u32) -> Vec<Life> {
    let (mut lives, mut block) = (vec![Life::default(); count as usize], 0);
    for (at, starts) in block_starts(code).into_iter().take(code.len()).enumerate() {
        block += usize::from(starts);
        let reads = code[at].reads().map(|register| (register, false));
        let writes = code[at].results.iter().map(|&register| (register, code[at].guard.is_none()));
        for (register, defines) in reads.chain(writes) {
            let Some(life) = index(register).map(|index| &mut lives[index]) else { continue };
            // A `wgmma` holds its registers after it has been issued.
            life.lasting |= matches!(code[at].op, Op::Warpgroup(_));
            life.lasting |= if life.block == 0 { !defines } else { life.block != block };
            (life.block, life.last_use) = (block, at);
        }
    }
    lives
}

fn registers_mut(instruction: &mut Instruction) -> impl Iterator<Item = &mut Register> {
    let sources = instruction.guard.iter_mut().chain(&mut instruction.sources);
    sources.filter_map(|source| source.register.as_mut()).chain(&mut instruction.results)
}

/// Tells each vector load which of its results no instruction reads.
pub(super) fn mark_unused(code: &mut [Instruction], registers: &Virtual) {
    let reads = registers.count_reads(code);
    for instruction in code {
        if let (Op::Load(access), results @ [_, _, ..]) = (&mut instruction.op, &instruction.results[..]) {
            let is_unused = |&register: &Register| reads(register) == Some(0);
            access.unused =
                results.iter().rev().fold(0, |unused, register| unused << 1 | u8::from(is_unused(register)));
        }
    }
}

/// Places registers from slot `first` on. Gives the end of those that may be read before they are written, of the
/// lasting ones, and of all.
pub(super) fn assign(code: &mut [Instruction], registers: &Virtual, first: u32) -> [usize; 3] {
    let mut lives = lives(code, registers.count);
    let mut end = first;
    let mut fresh = |register: Register| {
        end += register.slots().len() as u32;
        end - register.slots().len() as u32
    };
    let mut count = 0;
    for life in lives.iter_mut().filter(|life| life.lasting) {
        (life.number, count) = (Some(count), count + 1);
    }
    let is_blank = read_before_written(code, count, |register| lives[index(register)?].number);
    let mut placed_end = first;
    let [blank_end, lasting_end] = [true, false].map(|blank| {
        for &mut register in code.iter_mut().flat_map(registers_mut) {
            let is_due = |life: &&mut Life| life.slot.is_none() && life.number.is_some_and(|at| is_blank[at] == blank);
            if let Some(life) = index(register).map(|index| &mut lives[index]).filter(is_due) {
                let slot = fresh(register);
                (life.slot, placed_end) = (Some(slot), Register { slot, ..register }.slots().end);
            }
        }
        placed_end as usize
    });
    // Free slots, single and double.
    let mut free: [Vec<u32>; 2] = Default::default();
    for (at, instruction) in code.iter_mut().enumerate() {
        let mut ended = Vec::new();
        for register in registers_mut(instruction) {
            let Some(life) = index(*register).map(|index| &mut lives[index]) else { continue };
            let width = usize::from(register.bits > 32);
            register.slot = *life.slot.get_or_insert_with(|| free[width].pop().unwrap_or_else(|| fresh(*register)));
            if !life.lasting && life.last_use == at {
                life.lasting = true;
                ended.push((width, register.slot));
            }
        }
        ended.into_iter().for_each(|(width, slot)| free[width].push(slot));
    }
    [blank_end, lasting_end, end as usize]
}
