//! One launch, reduced to bytes: all that an engine needs to know of a repro.

use serde::{Deserialize, Serialize};

use crate::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
    pub shared_opt_in: bool,
    pub cooperative: bool,
    pub cluster: Option<[u32; 3]>,
    /// In the kernel's order.
    pub arguments: Vec<Argument>,
    /// Engines answer with the final contents of each, in this order.
    pub buffers: Vec<Buffer>,
}

/// The bytes of one kernel parameter, with holes for addresses that only the engine knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Argument {
    pub bytes: Vec<u8>,
    pub pointers: Vec<Pointer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pointer {
    /// Where in the argument's bytes the address goes.
    pub at: usize,
    /// An index into [`Invocation::buffers`].
    pub buffer: usize,
    /// Bytes from the start of that buffer.
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    /// What it holds before each launch. May be empty.
    pub contents: Bytes,
    pub role: BufferRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BufferRole {
    /// An allocation with contents that the repro gives.
    Input,
    /// An allocation whose contents are poison.
    Output,
    /// The start of the module variable of this name, overwritten with the contents.
    Symbol,
    /// The same, but it keeps the source's initial value: the contents give only the length to read back.
    SymbolAsDeclared,
}

impl BufferRole {
    pub fn is_symbol(self) -> bool {
        matches!(self, Self::Symbol | Self::SymbolAsDeclared)
    }
}

impl Invocation {
    /// The bytes of all the buffers.
    pub fn size(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.contents.len() as u64).sum()
    }

    /// Each argument's bytes, given the address of each buffer.
    pub fn relocated(&self, addresses: &[u64]) -> Vec<Vec<u8>> {
        let relocate = |argument: &Argument| {
            let mut bytes = argument.bytes.clone();
            for pointer in &argument.pointers {
                let hole = bytes.get_mut(pointer.at..).and_then(|rest| rest.first_chunk_mut());
                if let (Some(hole), Some(base)) = (hole, addresses.get(pointer.buffer)) {
                    *hole = base.wrapping_add(pointer.offset).to_le_bytes();
                }
            }
            bytes
        };
        self.arguments.iter().map(relocate).collect()
    }
}
