//! Global and shared memory: buffers with exact bounds, and the marks of their unset bits.

pub(crate) mod address;
pub(crate) mod byte_set;
pub(crate) mod extent;
pub(crate) mod overlay;
pub(crate) mod sparse;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use warpdiff_isa::texture::{Image, Sampler};

use self::overlay::{Base, Overlay, Use};
use crate::value::{Origin, Value};

/// What shared memory and the heap hold before they are written.
pub(crate) const POISON: u8 = 0xCD;
const HOST_PAGE: u64 = 4096;
/// Tensor memory is one more shared variable, lane after lane, which no shared address reaches.
pub(crate) const TENSOR_LANES: usize = 128;
pub(crate) const TENSOR_COLUMNS: usize = 512;

/// A texture, or without a sampler a surface.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TextureObject {
    pub image: Image,
    pub sampler: Option<Sampler>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Global,
    Constant,
    Shared,
    /// The shared memory that the driver clears and keeps for cooperative groups.
    Reserved,
    Heap,
    Freed,
    /// An address that has been set aside and holds nothing.
    Vacant,
    /// It stands in for an allocation that this launch may not reach.
    Barred,
}

/// One allocation, or one shared variable of one block.
#[derive(Default)]
pub(crate) struct Buffer {
    pub name: Arc<str>,
    pub kind: Kind,
    pub bytes: Vec<u8>,
    /// The unset bits of each byte; empty when there are none.
    pub unset: Vec<u8>,
    /// For each word, the [`Origin`] of its unset bits; empty until one is stored. As zeros, untouched pages take no memory.
    pub origins: Vec<u64>,
    /// Not zero for each byte that a kernel wrote; empty unless the caller asked.
    pub written: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum BufferId {
    Allocation(usize),
    Shared(usize),
}

/// Where an address leads, once it is known to be valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    /// `None` for the thread's stack.
    pub buffer: Option<BufferId>,
    pub offset: usize,
}

impl Place {
    pub fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    /// Empty while there is an overlay.
    pub allocations: Vec<Buffer>,
    /// For a part of a grid.
    pub overlay: Option<Overlay>,
    /// The variables of each resident block in turn.
    pub shared: Vec<Buffer>,
    /// Taken by `malloc` and not yet freed.
    pub heap_bytes: usize,
    /// Host addresses that lead to allocations: the first of each range, and the allocation's index.
    pub aliases: BTreeMap<u64, usize>,
    /// By handle.
    pub textures: BTreeMap<u64, TextureObject>,
}

impl Memory {
    /// A copy of the allocations, with nothing marked as unset.
    pub fn contents(&self) -> Self {
        let copy = |Buffer { name, kind, bytes, .. }: &Buffer| Buffer {
            name: name.clone(),
            kind: *kind,
            bytes: bytes.clone(),
            ..Buffer::default()
        };
        Self { allocations: self.allocations.iter().map(copy).collect(), ..self.addresses() }
    }

    /// For the parts of a grid that one thread runs. `base` has taken the allocations.
    pub fn overlaid(&self, base: &Arc<Base>) -> Self {
        Self { overlay: Some(Overlay::new(base)), ..self.addresses() }
    }

    fn addresses(&self) -> Self {
        let (aliases, textures) = (self.aliases.clone(), self.textures.clone());
        Self { heap_bytes: self.heap_bytes, aliases, textures, ..Self::default() }
    }

    #[inline(always)]
    pub fn has_allocation(&self, index: usize) -> bool {
        index < self.allocations.len() || self.overlay.as_ref().is_some_and(|it| index < it.allocation_count())
    }

    /// Whether the running part reads it in place, in the belief that the grid never writes it.
    #[inline(always)]
    pub fn is_read_in_place(&self, id: BufferId) -> bool {
        matches!((id, &self.overlay), (BufferId::Allocation(index), Some(overlay)) if overlay.is_read_in_place(index))
    }

    /// It must come before each access. False if the running part cannot go on.
    #[inline(always)]
    pub fn claim<R: Iterator<Item = Range<usize>>>(
        &mut self,
        id: Option<BufferId>,
        purpose: Use,
        ranges: impl FnOnce() -> R,
    ) -> bool {
        let (Some(BufferId::Allocation(index)), Some(overlay)) = (id, &mut self.overlay) else { return true };
        purpose == Use::Read && overlay.is_read_in_place(index) || overlay.claim(index, purpose, ranges())
    }

    /// The allocation that a host address leads to or lies just past, and the offset in it.
    #[cold]
    pub fn aliased(&self, address: u64) -> Option<(usize, i64)> {
        let (&start, &index) = self.aliases.range(..=address).next_back()?;
        let offset = address - start;
        (offset < self[BufferId::Allocation(index)].bytes.len() as u64 + HOST_PAGE).then_some((index, offset as i64))
    }

    pub fn allocate(&mut self, name: &str, kind: Kind, bytes: Vec<u8>) -> u64 {
        self.allocations.push(Buffer { name: name.into(), kind, bytes, ..Buffer::default() });
        address::of_allocation(self.allocations.len() - 1)
    }
}

impl std::ops::Index<BufferId> for Memory {
    type Output = Buffer;

    #[inline(always)]
    fn index(&self, id: BufferId) -> &Buffer {
        match id {
            BufferId::Allocation(index) => match &self.overlay {
                Some(overlay) => overlay.get(index),
                None => &self.allocations[index],
            },
            BufferId::Shared(index) => &self.shared[index],
        }
    }
}

impl std::ops::IndexMut<BufferId> for Memory {
    #[inline(always)]
    fn index_mut(&mut self, id: BufferId) -> &mut Buffer {
        match id {
            BufferId::Allocation(index) => match &mut self.overlay {
                Some(overlay) => overlay.get_mut(index),
                None => &mut self.allocations[index],
            },
            BufferId::Shared(index) => &mut self.shared[index],
        }
    }
}

#[inline]
fn little_endian(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

#[inline]
fn put(bytes: &mut [u8], value: u64) {
    match bytes.first_chunk_mut() {
        Some(whole) => *whole = value.to_le_bytes(),
        None => bytes.iter_mut().zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new),
    }
}

impl Buffer {
    /// Keeps only the name, for the report of a later access.
    pub fn free(&mut self) {
        *self = Self { name: self.name.clone(), kind: Kind::Freed, ..Self::default() };
    }

    /// Shared memory, as a block finds it.
    pub fn fill_as_new(&mut self) {
        self.bytes.fill(if self.kind == Kind::Reserved { 0 } else { POISON });
    }

    pub fn mark_unset(&mut self) {
        self.unset.clear();
        self.unset.resize(self.bytes.len(), u8::MAX);
        self.origins.clear();
    }

    /// What each of its bytes takes, with its marks.
    pub fn bytes_per_byte(&self) -> usize {
        let has = |len: usize| usize::from(len > 0);
        1 + has(self.unset.len()) + has(self.written.len()) + 2 * has(self.origins.len())
    }

    pub fn size_with_marks(&self) -> usize {
        self.bytes.len() * self.bytes_per_byte()
    }

    /// Takes some bytes, with their marks, from a buffer of the same length.
    pub fn copy_range(&mut self, from: &Self, range: Range<usize>) {
        fn copy<T: Copy + Default>(to: &mut Vec<T>, from: &[T], range: Range<usize>) {
            if to.is_empty() {
                *to = vec![T::default(); from.len()];
            }
            match from.get(range.clone()) {
                Some(from) => to[range].copy_from_slice(from),
                None => to.get_mut(range).unwrap_or_default().fill(T::default()),
            }
        }
        copy(&mut self.bytes, &from.bytes, range.clone());
        copy(&mut self.unset, &from.unset, range.clone());
        copy(&mut self.written, &from.written, range.clone());
        // A word has one origin, which its other bytes may need.
        if !from.origins.is_empty() && from.unset[range.clone()].iter().any(|&bits| bits != 0) {
            copy(&mut self.origins, &from.origins, range.start / 4..range.end.div_ceil(4));
        }
    }

    /// Up to eight bytes that the caller has found to be in bounds.
    #[inline]
    pub fn load(&self, offset: usize, size: usize) -> Value {
        let mut value = Value::from(little_endian(&self.bytes[offset..offset + size]));
        value.unset = self.unset.get(offset..offset + size).map_or(0, little_endian);
        if value.unset != 0 {
            let first = offset + value.unset.trailing_zeros() as usize / 8;
            let stored =
                self.origins.get(first / 4).map(|&bits| Origin::from(bits)).filter(|origin| origin.symbol != 0);
            value.origin = stored.unwrap_or_else(|| Origin::blank(offset as u64));
        }
        value
    }

    #[inline]
    pub fn store(&mut self, offset: usize, size: usize, value: Value) {
        let range = offset..offset + size;
        put(&mut self.bytes[range.clone()], value.bits);
        if value.unset != 0 {
            if self.unset.is_empty() {
                self.unset = vec![0; self.bytes.len()];
            }
            if self.origins.is_empty() {
                self.origins = vec![0; self.bytes.len().div_ceil(4)];
            }
            self.origins[offset / 4..range.end.div_ceil(4)].fill(value.origin.into());
        }
        if let Some(unset) = self.unset.get_mut(range.clone()) {
            put(unset, value.unset);
        }
        if let Some(written) = self.written.get_mut(range) {
            put(written, u64::MAX);
        }
    }
}
