//! The machine's side of its events, and of the marks on unset values.

use super::Machine;
use crate::event::{AccessEvent, Budget, Flow, Observer, SyncEvent, ValueEvent};
use crate::position::Position;
use crate::program::ir::{Instruction, Op, Source};
use crate::value::{Lanes, Mask, Origin, Value};

/// A macro, so that the machine's other fields stay free to borrow.
macro_rules! position {
    ($machine:ident) => {
        Position {
            launched: $machine.launched,
            memory: $machine.memory,
            slot: $machine.slot,
            serial: $machine.blocks[$machine.slot].serial,
            warp: $machine.warp.index,
            resident_warp: $machine.shape.warps_of($machine.slot).start + $machine.warp.index,
            live: $machine.warp.live,
            path: &$machine.path,
            paths: &$machine.warp.paths,
        }
    };
}

impl Machine<'_> {
    pub(super) fn position(&self) -> Position<'_> {
        position!(self)
    }

    /// None if nobody observes.
    #[inline(always)]
    pub(super) fn observed<T>(
        &mut self,
        tell: impl FnOnce(&mut dyn Observer, &Position, &mut Budget) -> T,
    ) -> Option<T> {
        let observer = self.observer.as_deref_mut()?;
        Some(tell(observer, &position!(self), &mut self.budget))
    }

    #[inline(always)]
    pub(super) fn emit(&mut self, event: AccessEvent) -> Flow {
        self.observed(|observer, at, budget| observer.access(at, budget, event)).unwrap_or(Ok(()))
    }

    #[inline(always)]
    pub(super) fn sync(&mut self, event: SyncEvent) {
        if self.replay.is_on() {
            return self.defer_sync(event);
        }
        self.observed(|observer, at, budget| observer.sync(at, budget, event));
    }

    pub(super) fn trace_registers(&mut self, lanes: Mask) {
        self.warp.is_traced = self.observed(|observer, at, _| observer.instruction(at, lanes)).unwrap_or(false);
    }

    /// The bits of an operand that must be set, since `purpose` depends on them.
    #[inline(always)]
    pub(super) fn used(&mut self, source: &Source, lane: usize, purpose: &str) -> u64 {
        self.use_value(self.get(source, lane), lane, purpose)
    }

    #[inline(always)]
    pub(super) fn use_value(&mut self, value: Value, lane: usize, purpose: &str) -> u64 {
        if value.unset != 0 {
            self.use_unset(value.origin, lane, purpose);
        }
        value.bits
    }

    #[cold]
    fn use_unset(&mut self, origin: Origin, lane: usize, purpose: &str) {
        self.observed(|observer, at, _| observer.value(at, ValueEvent::UnsetUse { origin, lane, purpose }));
    }

    /// An unset guard is a use, unless it only decides a register's value. Gives the lanes where that is so.
    pub(super) fn check_guard(&mut self, instruction: &Instruction) -> Vec<(usize, Origin)> {
        let Some(guard) = instruction.guard.as_ref().filter(|_| self.launch.checks) else { return Vec::new() };
        let marked = self.path.mask & self.warp.registers.marked_in(self.path.frame.base, guard);
        if marked == 0 {
            return Vec::new();
        }
        let unset = Lanes(marked).map(|lane| (lane, self.get(guard, lane))).filter(|(_, value)| value.unset != 0);
        let doubtful: Vec<_> = unset.map(|(lane, value)| (lane, value.origin.computed())).collect();
        if matches!(instruction.op, Op::Compute(..) | Op::Move(_) | Op::Pack(_) | Op::Unpack(_)) {
            return doubtful;
        }
        doubtful.into_iter().for_each(|(lane, origin)| self.use_unset(origin, lane, "a branch"));
        Vec::new()
    }

    /// What a shuffle gives for a lane that takes no part. Cards have been seen to give zero.
    #[cold]
    pub(super) fn absent_lane(&mut self, lane: usize, source: usize) -> Value {
        self.undefined(lane, &|| {
            format!("was shuffled from lane {source}, which is not in the mask, has exited or does not exist")
        })
    }

    #[cold]
    pub(super) fn outside_own_mask(&mut self, lane: usize, instruction: &Instruction) -> Value {
        let account = || format!("comes from `{}` with a mask that leaves out the lane itself", instruction.opcode);
        let value = self.undefined(lane, &account);
        if instruction.results.is_empty() {
            self.use_value(value, lane, "its order with the warp");
        }
        value
    }

    fn undefined(&mut self, lane: usize, account: &dyn Fn() -> String) -> Value {
        let origin = Origin::blank(self.outcome.instructions << 6 | lane as u64).computed();
        let origin = self.observed(|observer, at, _| observer.undefined(at, lane, origin, account));
        origin.map_or_else(Value::default, |origin| Value { bits: 0, unset: u64::MAX, origin })
    }
}
