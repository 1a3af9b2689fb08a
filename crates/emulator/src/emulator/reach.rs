//! What a launch may reach, where several devices or mappings share one emulator.

use super::Emulator;
use crate::memory::{Buffer, Kind, address};

/// What a kernel may do with an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    None,
    Read,
    ReadWrite,
}

impl Emulator {
    /// Runs `launch` with less than full access to the allocations at these addresses.
    pub fn restricted<T>(&mut self, restrictions: &[(u64, Permission)], launch: impl FnOnce(&mut Self) -> T) -> T {
        let mut originals = Vec::new();
        for &(start, permission) in restrictions {
            let Some((index, _)) = address::to_allocation(start) else { continue };
            let Some(buffer) = self.memory.allocations.get_mut(index) else { continue };
            let kind = buffer.kind;
            match (permission, kind) {
                (Permission::None, Kind::Global | Kind::Constant) => {
                    let barred = Buffer { name: buffer.name.clone(), kind: Kind::Barred, ..Buffer::default() };
                    originals.push((index, Some(std::mem::replace(buffer, barred))));
                }
                (Permission::Read, Kind::Global) => {
                    buffer.kind = Kind::Constant;
                    originals.push((index, None));
                }
                _ => {}
            }
        }
        let result = launch(self);
        for (index, original) in originals.into_iter().rev() {
            let buffer = &mut self.memory.allocations[index];
            match original {
                Some(original) => *buffer = original,
                None => buffer.kind = Kind::Global,
            }
        }
        result
    }

    /// Undoes one [`Emulator::alias`].
    pub fn unalias(&mut self, host_address: u64) {
        self.memory.aliases.remove(&host_address);
    }

    /// The start of the allocation that an address leads to, though it may lie outside the bounds.
    pub fn allocation_near(&self, pointer: u64) -> Option<u64> {
        let (index, _) = self.memory.aliased(pointer).or(address::to_allocation(pointer))?;
        self.memory.allocations.get(index).filter(|it| !it.bytes.is_empty()).map(|_| address::of_allocation(index))
    }

    pub fn is_constant(&self, address: u64) -> bool {
        self.find(address, 0).is_some_and(|(buffer, _)| buffer.kind == Kind::Constant)
    }
}
