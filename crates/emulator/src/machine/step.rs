//! Runs one instruction, lane by lane.

use warpdiff_isa::Operation;

use super::simd;
use super::{Flow, Machine};
use crate::StopKind;
use crate::event::SyncEvent;
use crate::memory::address::STACK_START;
use crate::program::ir::{Instruction, Op};
use crate::program::spread::Spread;
use crate::value::{Lanes, Mask, Value, first, low_bits};

/// Whether the running path can go on without the warp choosing again.
pub(super) type GoesOn = bool;

impl Machine<'_> {
    pub(super) fn guarded(&self, instruction: &Instruction) -> Mask {
        let Some(guard) = &instruction.guard else { return self.path.mask };
        self.path.mask & self.warp.registers.truth(self.path.frame.base, guard)
    }

    /// One instruction, shown first to the injector, the probe for endless loops, the observer and the recorder.
    pub(super) fn watched_step(&mut self) -> Flow<GoesOn> {
        let instruction = &self.program.code[self.path.frame.pc as usize];
        self.strike();
        self.aim(instruction);
        if self.probe.is_on() {
            self.watch(instruction)?;
        }
        if self.warp.is_traced {
            self.trace_registers(self.guarded(instruction));
        }
        let needs_routine = self.record(instruction);
        // Only the slow path notices whether a store changes memory.
        let before = self.outcome.instructions;
        if !(self.probe.is_on() && matches!(instruction.op, Op::Store(_))) {
            simd::run(self, u32::MAX, 1);
        }
        if self.outcome.instructions > before {
            return Ok(self.path.is_runnable());
        }
        self.recorder.take_if(|_| needs_routine);
        self.step()
    }

    pub(super) fn step(&mut self) -> Flow<GoesOn> {
        let instruction = &self.program.code[self.path.frame.pc as usize];
        let mask = self.guarded(instruction);
        self.outcome.instructions += 1;
        let (pc, threads) = (self.path.frame.pc, mask.count_ones());
        self.count(pc..pc + 1, threads);
        self.budget.surcharge +=
            u64::from(threads) * (instruction.sources.len() + instruction.results.len()) as u64 / 2;
        let doubtful = self.check_guard(instruction);
        let goes_on = if mask == 0 { self.advance() } else { self.perform(instruction, mask)? };
        for (lane, origin) in doubtful {
            for &register in &instruction.results {
                let bits = self.get(&register.into(), lane).bits;
                self.set(register, lane, Value { bits, unset: u64::MAX, origin });
            }
        }
        Ok(goes_on)
    }

    pub(super) fn advance(&mut self) -> GoesOn {
        self.path.frame.pc += 1;
        true
    }

    pub(super) fn perform(&mut self, instruction: &Instruction, mask: Mask) -> Flow<GoesOn> {
        let Instruction { op, results, sources, .. } = instruction;
        match op {
            Op::Compute(operation, spread) => self.compute(instruction, operation, *spread, mask),
            Op::Move(_) | Op::Pack(_) | Op::Unpack(_) => self.rearrange(instruction, mask),
            Op::Special(special) => self.special(*special, results[0], mask)?,
            Op::FrameAddress => {
                self.fill(instruction, mask, STACK_START + 4 * self.path.frame.base as u64 + sources[0].constant)
            }
            Op::ActiveMask => self.need_mask_bits("activemask").map(|()| self.fill(instruction, mask, mask))?,
            Op::Load(access) => self.load_lanes(instruction, access, mask)?,
            Op::Store(access) => self.store_lanes(instruction, access, mask)?,
            Op::Atomic(access, _) | Op::WideAtomic(access) => self.atomic_lanes(instruction, access, mask)?,
            &Op::Fence(scope) => self.sync(SyncEvent::Fence { lanes: mask, scope, is_implied: false }),
            &Op::ProxyFence(spaces) => self.sync(SyncEvent::ProxyFence { lanes: mask, spaces }),
            Op::LaunchDependents => self.sync(SyncEvent::LaunchDependents),
            Op::DependencyWait => self.sync(SyncEvent::DependencyWait { lanes: mask }),
            Op::Texture(op) => self.texture(instruction, *op, mask)?,
            Op::Warpgroup(op) => return self.warpgroup(instruction, op, mask),
            Op::Tcgen05(op) => return self.tcgen05(instruction, op, mask),
            Op::IsSpace(_) | Op::MapToRank | Op::RankOf => self.inspect_pointer(instruction, mask),
            Op::Alloca | Op::StackSave | Op::StackRestore => self.move_stack(instruction, mask)?,
            Op::ClusterArrive { releases } => self.cluster_arrive(mask, *releases),
            Op::Mbarrier(kind, space) => self.mbarrier(instruction, *kind, *space, mask)?,
            Op::Copy(copy) => self.copy(instruction, copy, mask)?,
            Op::TryCancel { tells_all } => self.try_cancel(instruction, *tells_all, mask)?,
            Op::Sleep => self.slept += self.get(&sources[0], first(mask)).bits & low_bits(20),
            Op::Trap => return self.stop(StopKind::Trap, format!("{} traps", self.who(first(mask)))),
            Op::Unsupported(message) => return self.stop(StopKind::Unsupported, &**message),
            Op::Branch(_) | Op::BranchIndexed(_) | Op::Call(_) | Op::Return | Op::Exit => {
                return self.control(instruction, mask);
            }
            Op::Barrier { .. } => return self.barrier(instruction, mask),
            Op::ClusterWait => return Ok(self.cluster_wait(mask)),
            Op::Collective { .. } => return self.collective(instruction, mask),
            Op::Nothing => {}
        }
        Ok(self.advance())
    }

    pub(super) fn fill(&mut self, instruction: &Instruction, mask: Mask, bits: u64) {
        Lanes(mask).for_each(|lane| self.set(instruction.results[0], lane, bits));
    }

    fn compute(&mut self, instruction: &Instruction, operation: &Operation, spread: Spread, mask: Mask) {
        self.outcome.used_approximate |= operation.is_approximate();
        let (types, result_type) = (operation.sources(), operation.results()[0]);
        let (results, carry_out) =
            instruction.results.split_at(instruction.results.len() - usize::from(operation.writes_carry()));
        for lane in Lanes(mask) {
            let mut inputs = [Value::default(); 4];
            for ((input, source), ty) in inputs.iter_mut().zip(&instruction.sources).zip(types) {
                *input = self.get(source, lane).rearranged(|all| all & low_bits(ty.bits()));
            }
            let carry = instruction.sources.get(types.len()).map_or(Value::default(), |carry| self.get(carry, lane));
            let evaluated = operation.eval(inputs.map(|input| input.bits), carry.bits != 0);
            let mut mark = Value::computed_from(0, [carry]);
            if mark.unset == 0 && inputs.iter().any(|input| input.unset != 0) {
                mark = spread.apply(operation, inputs);
            }
            for (&register, bits) in results.iter().zip(evaluated.results) {
                self.set(register, lane, Value { bits, ..mark }.extended(result_type.bits(), result_type.is_signed()));
            }
            if let Some(&register) = carry_out.first() {
                self.set(register, lane, Value::computed_from(evaluated.carry.into(), [mark]));
            }
        }
    }

    fn rearrange(&mut self, instruction: &Instruction, mask: Mask) {
        let Instruction { op, results, sources, .. } = instruction;
        let mut values = Vec::with_capacity(sources.len());
        for lane in Lanes(mask) {
            values.clear();
            values.extend(sources.iter().map(|source| self.get(source, lane)));
            for (at, &register) in (0..).zip(results) {
                let value = match *op {
                    Op::Move(ty) => values[at as usize].extended(ty.bits(), ty.is_signed()),
                    Op::Unpack(width) => values[0].rearranged(|all| all >> (at * width) & low_bits(width)),
                    Op::Pack(width) => {
                        let parts = (0..).zip(&values);
                        parts
                            .fold(Value::default(), |all, (at, part)| all.with(part.extended(width, false), at * width))
                    }
                    _ => Value::default(),
                };
                self.set(register, lane, value);
            }
        }
    }
}
