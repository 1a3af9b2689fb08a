//! The functions that the driver provides: `printf`, `assert`, `malloc` and `free`.

use super::access::Target;
use super::{Flow, Machine};
use crate::event::AccessEvent;
use crate::memory::{Buffer, Kind, Memory, POISON};
use crate::program::ir::{Access, Callee, Instruction, Space};
use crate::value::Value;
use crate::{Action, StopKind};

/// About what CUDA's heap spends on each block's header and rounding.
const HEAP_OVERHEAD: usize = 16;
const MAX_HEAP_BYTES: u64 = 512 << 20;
const MAX_STRING: usize = 1 << 16;

/// What the driver hands a cooperative launch through `%envreg1` and `%envreg2`: a size, then the barrier's counter.
pub(super) fn grid_workspace(memory: &mut Memory) -> u64 {
    memory.allocate("the grid's barrier", Kind::Global, [8u32, 0].map(u32::to_le_bytes).concat())
}

impl Machine<'_> {
    pub(super) fn builtin(&mut self, callee: Callee, instruction: &Instruction) -> Flow {
        if !matches!(callee, Callee::Printf | Callee::AssertFail) {
            self.need_whole_grid()?;
        }
        for lane in self.in_turn(self.path.mask) {
            let words = self.argument_words(instruction, lane);
            let word = |at: usize| words.get(at).copied().unwrap_or_default();
            let mut wide = |at: usize| self.use_value(word(at).with(word(at + 1), 32), lane, "an argument");
            let result = match (callee, wide(0)) {
                (Callee::Printf, format) => {
                    let arguments = wide(2);
                    self.printf(format, arguments, lane)?
                }
                (Callee::AssertFail, condition) => {
                    let (file, line, function) = (wide(2), word(4).bits, wide(5));
                    let [condition, file, function] = [condition, file, function].map(|text| self.string(text, lane));
                    let (site, file) = (self.site(lane, Action::Uses), file?);
                    let file = file.trim_start_matches('/');
                    let message =
                        format!("{file}:{line}: {}: assertion `{}` failed in {}", function?, condition?, site.who());
                    return self.stop(StopKind::Assert, message);
                }
                (Callee::Runtime(call), _) => self.runtime_call(call, &words, lane)?,
                (Callee::Malloc, size) => self.malloc(size)?,
                (_, pointer) => self.free(pointer, lane).map(|()| 0)?,
            };
            let slots = instruction.results.iter().flat_map(|register| register.slots());
            for (slot, half) in slots.zip([result, result >> 32]) {
                self.warp.registers.set_word(self.path.frame.base + slot as usize, lane, half.into());
            }
            self.budget.surcharge += 50;
        }
        Ok(())
    }

    pub(super) fn read_generic(&mut self, address: u64, size: usize, lane: usize) -> Flow<Value> {
        let place = self.locate(Space::Generic, address, (size, size), lane, false)?;
        self.read(place, &Access::weak(Space::Generic, size, 1), lane)
    }

    pub(super) fn string(&mut self, address: u64, lane: usize) -> Flow<String> {
        self.string_up_to(address, MAX_STRING, lane)
    }

    pub(super) fn string_up_to(&mut self, address: u64, most: usize, lane: usize) -> Flow<String> {
        let mut bytes = Vec::new();
        while bytes.len() < most.min(MAX_STRING) {
            match self.read_generic(address.wrapping_add(bytes.len() as u64), 1, lane)?.bits {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        self.budget.surcharge += 2 * bytes.len() as u64;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    pub(super) fn malloc(&mut self, size: u64) -> Flow<u64> {
        if size.saturating_add((self.memory.heap_bytes + HEAP_OVERHEAD) as u64) > self.launch.heap_limit {
            return Ok(0);
        }
        if size.saturating_add(self.memory.heap_bytes as u64) > MAX_HEAP_BYTES {
            let message = format!("the kernel mallocs more than the emulator's {} MiB", MAX_HEAP_BYTES >> 20);
            return self.stop(StopKind::OutOfFuel, message);
        }
        let size = size as usize;
        if self.salt != 0 && self.memory.heap_bytes == 0 {
            // Shifts the addresses that follow.
            self.memory.allocate("", Kind::Vacant, Vec::new());
        }
        // An address is never given out twice, so each call keeps a record for good.
        self.budget.hold(4 * size_of::<Buffer>())?;
        self.memory.heap_bytes += size + HEAP_OVERHEAD;
        self.budget.surcharge += size as u64 / 64;
        self.changes += 1;
        let name = self.module.lines.location(self.line()).map_or("malloc".into(), |at| format!("malloc at {at}"));
        let address = self.memory.allocate(&name, Kind::Heap, vec![POISON; size]);
        self.memory.allocations.last_mut().filter(|_| self.launch.checks).into_iter().for_each(Buffer::mark_unset);
        Ok(address)
    }

    pub(super) fn free(&mut self, pointer: u64, lane: usize) -> Flow {
        match self.target(Space::Generic, pointer) {
            _ if pointer == 0 => Ok(()),
            Target::Buffer(id, 0) if self.memory[id].kind == Kind::Heap => {
                self.memory.heap_bytes -= self.memory[id].bytes.len() + HEAP_OVERHEAD;
                self.emit(AccessEvent::Free(id))?;
                self.memory[id].free();
                Ok(())
            }
            _ => {
                let who = self.who(lane);
                self.stop(
                    StopKind::IllegalAddress,
                    format!("{who} frees {pointer:#x}, which `malloc` did not give or was freed before"),
                )
            }
        }
    }
}
