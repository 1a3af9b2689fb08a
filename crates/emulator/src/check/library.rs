//! What the kernels of Thrust and CUB do on purpose, and no caller can mend.
//!
//! Only their own kernels are meant. What a user's kernel calls in those headers counts as the user's line.

use super::shadow::{Record, Touch};
use crate::machine::Machine;
use crate::memory::BufferId;
use crate::program::ir::Strength;
use crate::value::Origin;

impl Machine<'_> {
    fn is_in_library_kernel(&self) -> bool {
        self.module.lines.is_librarys(self.program.functions[self.program.kernel].line)
    }

    /// Thrust's set operations branch on the slots past the end of a tile, and drop what comes of it.
    pub(super) fn may_use_unset(&self, id: BufferId) -> bool {
        matches!(id, BufferId::Shared(_)) && self.is_in_library_kernel()
    }

    /// A scan by key combines unset variables for the first item of a tile, and drops what comes of it.
    pub(super) fn may_use_unset_variable(&self, origin: Origin) -> bool {
        origin.index().is_none() && self.is_in_library_kernel() && self.module.lines.is_librarys(self.line())
    }

    /// A strong read, whose value is used.
    pub(super) fn note_look_back(&mut self, id: Option<BufferId>) {
        let looks_back = matches!(id, Some(BufferId::Allocation(_))) && self.module.lines.is_librarys(self.line());
        self.blocks[self.slot].order.has_looked_back |= looks_back;
    }

    /// An algorithm that works in place overwrites what earlier tiles have read, once it has their status. Nothing fences
    /// that: the store's address depends on the status, which orders them on a card but not in the memory model.
    pub(super) fn overwrites_after_look_back(&self, old: Record, new: Record) -> bool {
        let has_looked_back = self.blocks[self.slot].order.has_looked_back;
        has_looked_back && old.is_plain_read() && new.writes() && old.block() != new.block()
    }

    /// In place, `unique` stores a tile's last item over itself while the next tile reads it.
    #[inline(always)]
    pub(super) fn rewrites_in_place(&self, id: BufferId, new: Record, touch: Touch) -> bool {
        touch == Touch::Write { same_value: true }
            && matches!(id, BufferId::Allocation(_))
            && new.strength() == Strength::Weak
            && self.module.lines.is_librarys(new.line())
    }
}
