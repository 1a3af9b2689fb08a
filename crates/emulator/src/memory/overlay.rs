//! Global memory as one part of a grid sees it: as it was before the launch, but for the part's own writes.
//!
//! Each access claims its bytes first. An allocation that the part only reads is read in place, and nothing is noted but
//! that. One that it writes is copied a page at a time, and the claims on it are kept to the byte.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::byte_set::{ByteSet, PAGE};
use super::sparse::{mapped_for, sparse_zeros};
use super::{Buffer, Kind};

/// The memory that the copies of all the threads may take, and the address space that those of one may.
pub(crate) const MAX_COPIED: usize = 1 << 30;
const MAX_MAPPED: usize = 3 << 30;

/// What the parts share.
pub(crate) struct Base {
    pub allocations: Vec<Buffer>,
    /// The allocations that some part is known to write, so that no part may read them in place.
    pub written: BTreeSet<usize>,
    /// The bytes that the copies may still take.
    pub room: AtomicUsize,
}

impl Base {
    fn take(&self, bytes: usize) -> Result<(), Refusal> {
        let taken = self.room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |room| room.checked_sub(bytes));
        taken.map(drop).map_err(|_| Refusal::NoRoom)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Read,
    Write,
    /// By an atomic whose result is thrown away.
    Update,
}

/// The bytes of one allocation, by [`Use`].
pub(crate) type Uses = [ByteSet; 3];

/// One element of one lane's atomic, to be made again in the order of the blocks.
pub(crate) struct Update {
    pub allocation: u32,
    pub pc: u32,
    pub offset: usize,
    pub operands: [u64; 2],
}

/// Why the parts' results cannot be put together.
pub(crate) enum Refusal {
    /// This allocation was read in place, and is written too.
    Writes(usize),
    NoRoom,
    NeedsWholeGrid,
}

/// What one part did with global memory.
#[derive(Default)]
pub(crate) struct Claims {
    pub read_in_place: Vec<usize>,
    pub copied: BTreeMap<usize, Uses>,
    pub updates: Vec<Update>,
    pub refusal: Option<Refusal>,
}

impl Claims {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.updates[..]) + self.copied.values().flatten().map(|set| set.extent() / 8).sum::<usize>()
    }
}

/// Of an allocation, at its full length.
struct PrivateCopy {
    allocation: usize,
    buffer: Buffer,
    has_page: Vec<bool>,
    uses: Uses,
}

const UNTOUCHED: u32 = 0;
const IN_PLACE: u32 = 1;
const FIRST_COPY: u32 = 2;

/// A thread keeps one for all its parts. Where a part would see an earlier one's writes, their claims overlap.
pub(crate) struct Overlay {
    base: Arc<Base>,
    /// For each allocation: how the running part has it, or from [`FIRST_COPY`] on, in which copy.
    states: Vec<u32>,
    copies: Vec<PrivateCopy>,
    claims: Claims,
}

impl Overlay {
    pub fn new(base: &Arc<Base>) -> Self {
        let states = vec![UNTOUCHED; base.allocations.len()];
        Self { base: Arc::clone(base), states, copies: Vec::new(), claims: Claims::default() }
    }

    #[inline(always)]
    pub fn allocation_count(&self) -> usize {
        self.states.len()
    }

    /// Its bytes are right only where they have been claimed.
    #[inline(always)]
    pub fn get(&self, allocation: usize) -> &Buffer {
        match self.states[allocation].checked_sub(FIRST_COPY) {
            Some(copy) => &self.copies[copy as usize].buffer,
            None => &self.base.allocations[allocation],
        }
    }

    /// After a claim to write it.
    #[inline(always)]
    pub fn get_mut(&mut self, allocation: usize) -> &mut Buffer {
        &mut self.copies[(self.states[allocation] - FIRST_COPY) as usize].buffer
    }

    #[inline(always)]
    pub fn is_read_in_place(&self, allocation: usize) -> bool {
        self.states[allocation] == IN_PLACE
    }

    pub fn refuse(&mut self, refusal: Refusal) {
        self.claims.refusal.get_or_insert(refusal);
    }

    /// False if the part cannot go on.
    #[inline(never)]
    pub fn claim(&mut self, allocation: usize, purpose: Use, ranges: impl Iterator<Item = Range<usize>>) -> bool {
        let claimed = self.open(allocation, purpose).and_then(|copy| {
            let Some(copy) = copy.map(|copy| &mut self.copies[copy]) else { return Ok(()) };
            for range in ranges.filter(|range| !range.is_empty()) {
                for page in range.start / PAGE..range.end.div_ceil(PAGE) {
                    if !copy.has_page[page] {
                        copy.fetch(&self.base, page)?;
                    }
                }
                copy.uses[purpose as usize].insert(range);
            }
            Ok(())
        });
        claimed.map_err(|refusal| self.refuse(refusal)).is_ok()
    }

    /// The index of its copy, unless it is read in place.
    #[inline]
    fn open(&mut self, allocation: usize, purpose: Use) -> Result<Option<usize>, Refusal> {
        let (state, original) = (&mut self.states[allocation], &self.base.allocations[allocation]);
        // A store to a constant is a fault, and has no effect.
        let writes = || purpose != Use::Read && original.kind != Kind::Constant;
        match *state {
            IN_PLACE if writes() => return Err(Refusal::Writes(allocation)),
            UNTOUCHED if writes() || self.base.written.contains(&allocation) => {
                let known = self.copies.iter().position(|copy| copy.allocation == allocation);
                let buffers = self.copies.iter().map(|copy| &self.base.allocations[copy.allocation]).chain([original]);
                let mapped = buffers.map(|buffer| mapped_for(buffer.bytes.len()) * buffer.bytes_per_byte());
                if known.is_none() && (mapped.sum::<usize>() > MAX_MAPPED || original.size_with_marks() > MAX_COPIED) {
                    return Err(Refusal::NoRoom);
                }
                *state = FIRST_COPY + known.unwrap_or(self.copies.len()) as u32;
                self.copies.extend(known.is_none().then(|| PrivateCopy::new(allocation, original)));
            }
            UNTOUCHED => {
                *state = IN_PLACE;
                self.claims.read_in_place.push(allocation);
            }
            _ => {}
        }
        Ok(state.checked_sub(FIRST_COPY).map(|copy| copy as usize))
    }

    /// False if the part cannot go on.
    pub fn log(&mut self, update: Update) -> bool {
        const MAX_UPDATES: usize = 1 << 21;
        self.claims.updates.push(update);
        if self.claims.updates.len() > MAX_UPDATES {
            self.refuse(Refusal::NeedsWholeGrid);
        }
        self.claims.refusal.is_none()
    }

    pub fn end_part(&mut self) -> Claims {
        let mut claims = std::mem::take(&mut self.claims);
        claims.read_in_place.iter().for_each(|&allocation| self.states[allocation] = UNTOUCHED);
        for copy in &mut self.copies {
            if std::mem::replace(&mut self.states[copy.allocation], UNTOUCHED) >= FIRST_COPY {
                claims.copied.insert(copy.allocation, std::mem::take(&mut copy.uses));
            }
        }
        claims
    }

    /// Lets go of the base.
    pub fn into_copies(self) -> BTreeMap<usize, Buffer> {
        self.copies.into_iter().map(|copy| (copy.allocation, copy.buffer)).collect()
    }
}

impl PrivateCopy {
    fn new(allocation: usize, Buffer { name, kind, bytes, unset, origins, written }: &Buffer) -> Self {
        let buffer = Buffer {
            name: name.clone(),
            kind: *kind,
            bytes: sparse_zeros(bytes.len()),
            unset: sparse_zeros(unset.len()),
            origins: sparse_zeros(origins.len()),
            written: sparse_zeros(written.len()),
        };
        Self { allocation, buffer, has_page: vec![false; bytes.len().div_ceil(PAGE)], uses: Uses::default() }
    }

    #[cold]
    fn fetch(&mut self, base: &Base, page: usize) -> Result<(), Refusal> {
        let original = &base.allocations[self.allocation];
        base.take(PAGE * original.bytes_per_byte())?;
        self.buffer.copy_range(original, page * PAGE..original.bytes.len().min((page + 1) * PAGE));
        self.has_page[page] = true;
        Ok(())
    }
}
