//! Orders a function's blocks so that "the lanes furthest behind run first" makes a warp reconverge.
//!
//! The order is Bourdoncle's weak topological one: a block comes after all that lead to it, each loop is contiguous,
//! and a loop's back edges all leave from its end. Lanes that skip ahead then wait where the others will arrive.
//! Unlike a stack of post-dominators, this is not defeated by an early `return` inside a branch.

use super::ir::{Instruction, Op};

/// Loops nested deeper than this keep their order, which bounds the work.
const MAX_LOOP_DEPTH: usize = 48;
const UNSEEN: usize = usize::MAX;

#[derive(Default)]
struct Block {
    code: Vec<Instruction>,
    /// Where it continues when no branch is taken.
    falls_to: Option<usize>,
}

impl Block {
    fn successors(&mut self) -> Vec<usize> {
        let targets = self.code.last_mut().map(Instruction::targets_mut).unwrap_or_default();
        targets.iter().map(|&target| target as usize).chain(self.falls_to).collect()
    }

    fn redirect(&mut self, from: usize, to: usize) {
        let targets = self.code.last_mut().map(Instruction::targets_mut).unwrap_or_default();
        targets.iter_mut().filter(|target| **target as usize == from).for_each(|target| *target = to as u32);
        self.falls_to = self.falls_to.map(|next| if next == from { to } else { next });
    }
}

/// Whether a basic block starts at each instruction.
pub(super) fn block_starts(code: &mut [Instruction]) -> Vec<bool> {
    let mut starts = vec![false; code.len() + 1];
    starts[0] = true;
    for (at, instruction) in code.iter_mut().enumerate() {
        starts[at + 1] |= instruction.ends_block();
        instruction.targets_mut().iter().for_each(|&target| starts[target as usize] = true);
    }
    starts
}

/// `code` ends with a return. Unreachable blocks are dropped.
pub(super) fn arrange(code: Vec<Instruction>) -> Vec<Instruction> {
    let mut blocks = split(code);
    let successors = blocks.iter_mut().map(Block::successors).collect();
    let count = blocks.len();
    let mut sorter = Sorter { blocks, successors, number: vec![UNSEEN; count], order: Vec::new() };
    sorter.place(vec![0], 0);
    join(sorter.blocks, &sorter.order)
}

fn split(mut code: Vec<Instruction>) -> Vec<Block> {
    let starts = block_starts(&mut code);
    let mut count = 0;
    let block_of: Vec<u32> = starts
        .iter()
        .map(|&starts| {
            count += u32::from(starts);
            count - 1
        })
        .collect();
    let mut blocks = Vec::new();
    for (mut instruction, starts) in code.into_iter().zip(starts) {
        blocks.extend(starts.then(Block::default));
        instruction.targets_mut().iter_mut().for_each(|target| *target = block_of[*target as usize]);
        let next = blocks.len();
        blocks[next - 1].falls_to = (!instruction.ends_block() || instruction.guard.is_some()).then_some(next);
        blocks[next - 1].code.push(instruction);
    }
    blocks
}

fn join(mut blocks: Vec<Block>, order: &[usize]) -> Vec<Instruction> {
    let (mut code, mut start) = (Vec::<Instruction>::new(), vec![0; blocks.len()]);
    for (at, &block) in order.iter().enumerate() {
        start[block] = code.len() as u32;
        code.append(&mut blocks[block].code);
        if let Some(next) = blocks[block].falls_to.filter(|next| order.get(at + 1) != Some(next)) {
            let line = code.last().map(|last| last.line).unwrap_or_default();
            code.push(Instruction { line, ..Instruction::new(Op::Branch(next as u32), vec![], vec![]) });
        }
    }
    code.iter_mut().flat_map(Instruction::targets_mut).for_each(|target| *target = start[*target as usize]);
    code
}

struct Sorter {
    blocks: Vec<Block>,
    successors: Vec<Vec<usize>>,
    /// For the search of components: `UNSEEN`, a place on its stack, or `DONE`.
    number: Vec<usize>,
    order: Vec<usize>,
}

const DONE: usize = UNSEEN - 1;

impl Sorter {
    /// Places the unseen blocks that can be reached from `roots`.
    fn place(&mut self, roots: Vec<usize>, depth: usize) {
        for component in self.components(roots).into_iter().rev() {
            let header = component[0];
            if component.len() == 1 || depth == MAX_LOOP_DEPTH {
                self.order.extend(component);
                continue;
            }
            self.order.push(header);
            component[1..].iter().for_each(|&block| self.number[block] = UNSEEN);
            self.place(self.successors[header].clone(), depth + 1);
            self.close_loop(header, &component);
        }
    }

    /// Sends the back edges through a block at the loop's end, so that no lane starts the next round early.
    fn close_loop(&mut self, header: usize, members: &[usize]) {
        let last = self.order.last().copied();
        let latches: Vec<_> = members.iter().filter(|&&block| self.successors[block].contains(&header)).collect();
        if latches.iter().any(|&&block| Some(block) != last) {
            let end = self.blocks.len();
            latches.into_iter().for_each(|&block| self.blocks[block].redirect(header, end));
            self.blocks.push(Block { code: Vec::new(), falls_to: Some(header) });
            self.order.push(end);
        }
    }

    /// Strongly connected components, last first, each with its entry first (Gabow's path-based search).
    fn components(&mut self, mut roots: Vec<usize>) -> Vec<Vec<usize>> {
        let (mut found, mut stack, mut bounds) = (Vec::new(), Vec::new(), Vec::new());
        // The latest block is tried first, so it finishes first and ends up last: ties keep the order of the text.
        roots.sort_unstable();
        let mut walk = vec![(None, roots)];
        while let Some((block, untried)) = walk.last_mut() {
            match untried.pop() {
                Some(next) if self.number[next] == UNSEEN => {
                    self.number[next] = stack.len();
                    bounds.push(stack.len());
                    stack.push(next);
                    let mut successors = self.successors[next].clone();
                    successors.sort_unstable();
                    walk.push((Some(next), successors));
                }
                Some(next) => while bounds.pop_if(|bound| *bound > self.number[next]).is_some() {},
                None => {
                    if let Some(start) = block.and_then(|block| bounds.pop_if(|bound| *bound == self.number[block])) {
                        let component = stack.split_off(start);
                        component.iter().for_each(|&member| self.number[member] = DONE);
                        found.push(component);
                    }
                    walk.pop();
                }
            }
        }
        found
    }
}
