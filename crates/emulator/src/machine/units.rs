//! What the asynchronous units have in common: tickets, and accesses that are no thread's.

use warpdiff_isa::matrix::{CHUNK, Tile};

use super::elements::Elements;
use super::{Flow, Machine};
use crate::event::{Spans, UnitEvent};
use crate::memory::address::in_rank;
use crate::memory::{Buffer, Place};
use crate::program::ir::{Access, Instruction, Space};
use crate::value::{Value, low_bits};

impl Machine<'_> {
    pub(super) fn unit(&mut self, event: UnitEvent) -> Flow {
        self.observed(|observer, at, budget| observer.unit(at, budget, event)).unwrap_or(Ok(()))
    }

    /// Operations are numbered in the order of their issue.
    pub(super) fn next_ticket(&mut self) -> u32 {
        self.tickets = self.tickets.saturating_add(1);
        self.tickets - 1
    }

    pub(super) fn operands(&mut self, instruction: &Instruction, lane: usize) -> Vec<u64> {
        instruction.sources.iter().map(|source| self.used(source, lane, "an address")).collect()
    }

    pub(super) fn unit_read(&mut self, spans: &mut Spans, place: Place, size: usize, lane: usize) -> Flow<Value> {
        spans.add_read(place, size);
        let value = self.peek(place, size, lane);
        if value.unset == 0 { Ok(value) } else { self.read(place, &Access::by_unit(size), lane) }
    }

    /// The tile's elements, row after row, from the block of this rank.
    pub(super) fn read_tile(&mut self, spans: &mut Spans, tile: &Tile, rank: usize, lane: usize) -> Flow<Elements> {
        let mut elements = Elements::from(vec![0; tile.rows.len() * tile.k]);
        for (address, first) in tile.chunks() {
            let place =
                self.locate(Space::SharedCluster, in_rank(address as u64, rank), (CHUNK, CHUNK), lane, false)?;
            if let Some(Buffer { bytes, unset, .. }) = place.buffer.map(|id| &self.memory[id])
                && let Some(chunk) = bytes[place.offset..].first_chunk()
                && unset.get(place.offset..).and_then(<[u8]>::first_chunk).is_none_or(|unset| *unset == [0; CHUNK])
            {
                spans.add_read(place, CHUNK);
                unpack(chunk, tile, &mut elements.bits[first..]);
                continue;
            }
            let (low, high) = (self.unit_read(spans, place, 8, lane)?, self.unit_read(spans, place.after(8), 8, lane)?);
            let whole = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
            let (mut bits, mut unset, origin) =
                (whole(low.bits, high.bits), whole(low.unset, high.unset), low.with(high, 0).origin);
            for at in (first..).step_by(tile.step()).take(tile.per_chunk) {
                let mask = low_bits(tile.bits as u32);
                elements.set(at, Value { bits: bits as u64 & mask, unset: unset as u64 & mask, origin });
                (bits, unset) = (bits >> tile.bits, unset >> tile.bits);
            }
        }
        Ok(elements)
    }
}

#[inline]
fn unpack(chunk: &[u8; CHUNK], tile: &Tile, elements: &mut [u64]) {
    let step = tile.step();
    if tile.bits == 16 {
        for (at, &half) in chunk.as_chunks().0.iter().enumerate() {
            elements[at * step] = u16::from_le_bytes(half).into();
        }
        return;
    }
    let all = u128::from_le_bytes(*chunk);
    (0..tile.per_chunk)
        .for_each(|at| elements[at * step] = (all >> (at * tile.bits)) as u64 & low_bits(tile.bits as u32));
}
