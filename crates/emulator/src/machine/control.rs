//! Branches, calls, returns and the stack.

use super::step::GoesOn;
use super::{Flow, Machine};
use crate::StopKind;
use crate::event::AccessEvent;
use crate::memory::address::{self, STACK_START};
use crate::position::Frame;
use crate::program::ir::{Callee, Instruction, Op, Source};
use crate::value::{Lanes, Mask, Value, first};

/// A card saves at least this for a call, beside the registers that ptxas spills.
const RETURN_ADDRESS: u64 = 8;
const MAX_CALL_DEPTH: usize = 2048;
/// Twice CUDA's limit on a thread's local memory, since registers are on this stack too.
const MAX_STACK_SLOTS: usize = 1 << 18;

impl Machine<'_> {
    /// Leaves the lanes outside `mask` behind, at `pc`.
    pub(super) fn narrow_to(&mut self, mask: Mask, pc: u32) {
        if mask != self.path.mask {
            let mut rest = self.path.split_off(self.path.mask & !mask);
            rest.frame.pc = pc;
            self.warp.paths.push(rest);
        }
    }

    /// Keeps only the lanes that agree with the first on `source`. The others will run the instruction again.
    fn agree_on(&mut self, source: &Source, purpose: &str) -> u64 {
        let wanted = self.used(source, first(self.path.mask), purpose);
        let alike = Lanes(self.path.mask).such_that(|lane| self.get(source, lane).bits == wanted);
        self.narrow_to(alike, self.path.frame.pc);
        wanted
    }

    pub(super) fn control(&mut self, instruction: &Instruction, mask: Mask) -> Flow<GoesOn> {
        self.narrow_to(mask, self.path.frame.pc + 1);
        match &instruction.op {
            Op::Branch(target) => self.path.frame.pc = *target,
            Op::BranchIndexed(targets) => {
                let index = self.agree_on(&instruction.sources[0], "a branch");
                let Some(&target) = targets.get(index as usize) else {
                    return self
                        .stop(StopKind::IllegalInstruction, format!("a jump to entry {index} of {}", targets.len()));
                };
                self.path.frame.pc = target;
            }
            Op::Call(Callee::Direct(function)) => self.call(*function, &instruction.sources)?,
            Op::Call(Callee::Indirect) => {
                let Some((pointer, arguments)) = instruction.sources.split_last() else { return Ok(self.advance()) };
                let target = self.agree_on(pointer, "an address");
                self.call(address::to_function(target).unwrap_or(usize::MAX), arguments)?;
            }
            Op::Call(builtin) => {
                self.builtin(*builtin, instruction)?;
                self.advance();
            }
            Op::Return if !self.path.callers.is_empty() => self.return_to_caller(),
            _ => {
                let is_last_of_block = mask == self.warp.live && self.blocks[self.slot].live_warps == 1;
                self.emit(AccessEvent::Exit { lanes: mask, is_last_of_block })?;
                if is_last_of_block {
                    self.check_tensor_memory_is_free()?;
                }
                self.warp.live &= !mask;
                self.path.mask = 0;
                self.blocks[self.slot].live_warps -= usize::from(self.warp.live == 0);
                self.postpone_probe();
                return Ok(false);
            }
        }
        Ok(self.warp.paths.is_empty())
    }

    /// What the running path takes of a card's stack at the least, if its frame ends at the slot `top`.
    fn stack_bytes(&self, top: usize) -> u64 {
        let frame = &self.path.frame;
        u64::from(frame.stack_bytes) + 4 * (top - frame.base - self.program.functions[frame.function].slots) as u64
    }

    fn grow_stack(&mut self, top: usize, stack_bytes: u64) -> Flow {
        let (who, depth) = (|| self.who(first(self.path.mask)), self.path.callers.len());
        if stack_bytes > self.launch.stack_limit {
            return Err(self.stack_overflow(first(self.path.mask), depth));
        }
        if top > MAX_STACK_SLOTS || depth >= MAX_CALL_DEPTH {
            return self.stop(
                StopKind::OutOfFuel,
                format!("{} needs more stack than the emulator has, {depth} calls deep", who()),
            );
        }
        self.budget.hold(self.warp.registers.cost_of(top))?;
        self.warp.registers.grow_to(top);
        Ok(())
    }

    fn call(&mut self, index: usize, arguments: &[Source]) -> Flow {
        let Some(function) = self.program.callee(index) else {
            let who = self.who(first(self.path.mask));
            return self.stop(StopKind::IllegalAddress, format!("{who} calls through a pointer to no function"));
        };
        let (caller, mask) = (self.path.frame, self.path.mask);
        let base = caller.top.next_multiple_of(function.align_slots);
        let recurs = caller.function == index || self.path.callers.iter().rev().any(|it| it.function == index);
        let stack_bytes = self.stack_bytes(caller.top) + u64::from(recurs) * (function.local_bytes + RETURN_ADDRESS);
        self.grow_stack(base + function.slots, stack_bytes)?;
        let registers = &mut self.warp.registers;
        registers.mark_blank(base..base + function.blank_slots, mask);
        registers.unmark(base + function.blank_slots..base + function.slots, mask);
        let mut params = function.param_slots.iter().map(|&slot| base + slot as usize);
        for argument in arguments {
            match argument.register {
                Some(register) => register
                    .slots()
                    .zip(&mut params)
                    .for_each(|(from, to)| registers.copy(caller.base + from as usize, to, mask)),
                None => params
                    .next()
                    .into_iter()
                    .for_each(|to| Lanes(mask).for_each(|lane| registers.set_word(to, lane, argument.constant.into()))),
            }
        }
        self.budget.surcharge += (function.lasting_slots / 16 + self.path.callers.len() / 4) as u64;
        self.path.frame = Frame {
            pc: function.entry,
            function: index,
            base,
            top: base + function.slots,
            caller: self.line(),
            stack_bytes: stack_bytes as u32,
        };
        self.path.callers.push(caller);
        Ok(())
    }

    fn return_to_caller(&mut self) {
        let Some(caller) = self.path.callers.pop() else { return };
        let callee = std::mem::replace(&mut self.path.frame, caller);
        let results = self.program.code[caller.pc as usize].results.iter().flat_map(|register| register.slots());
        for (to, &from) in results.zip(&self.program.functions[callee.function].return_slots) {
            self.warp.registers.copy(callee.base + from as usize, caller.base + to as usize, self.path.mask);
        }
        self.advance();
    }

    /// The lanes of a path share one top of stack, the highest that any needs.
    pub(super) fn move_stack(&mut self, instruction: &Instruction, mask: Mask) -> Flow {
        let frame = self.path.frame;
        let largest =
            |machine: &Self, source| Lanes(mask).map(|lane| machine.get(source, lane).bits).max().unwrap_or(0);
        let slots = |bytes: u64| bytes.div_ceil(4).min(MAX_STACK_SLOTS as u64 + 1) as usize;
        match (&instruction.op, &instruction.sources[..]) {
            (Op::Alloca, [size, alignment @ ..]) => {
                let start = frame.top.next_multiple_of(alignment.first().map_or(0, |it| slots(it.constant)).max(4));
                let top = start + slots(largest(self, size));
                self.grow_stack(top, self.stack_bytes(top))?;
                self.budget.surcharge += (top - start) as u64 / 16;
                self.warp.registers.mark_blank(start..top, mask);
                self.path.frame.top = top;
                self.fill(instruction, mask, STACK_START + 4 * start as u64);
            }
            (Op::StackRestore, [saved]) if mask == self.path.mask => {
                let floor = frame.base + self.program.functions[frame.function].slots;
                self.path.frame.top = slots(largest(self, saved).saturating_sub(STACK_START)).min(frame.top).max(floor);
            }
            (Op::StackSave, _) => self.fill(instruction, mask, STACK_START + 4 * frame.top as u64),
            _ => {}
        }
        Ok(())
    }

    /// The 32-bit words that a call passes.
    pub(super) fn argument_words(&self, instruction: &Instruction, lane: usize) -> Vec<Value> {
        let words = instruction.sources.iter().flat_map(|source| {
            let (value, count) = (self.get(source, lane), source.register.map_or(1, |register| register.slots().len()));
            (0..count).map(move |half| value.rearranged(|all| all >> (32 * half)).extended(32, false))
        });
        words.collect()
    }
}
