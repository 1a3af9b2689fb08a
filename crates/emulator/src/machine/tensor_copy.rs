//! `cp.async.bulk.tensor`: copies of a box through a tensor map.

use warpdiff_isa::Atomic;
use warpdiff_isa::Type::{B32, B64};
use warpdiff_isa::tensor_map::{BoxCopy, CopyError, Piece, TensorMap, round_to_tf32};

use super::bulk::Moved;
use super::{Flow, Machine};
use crate::StopKind;
use crate::event::SyncEvent;
use crate::memory::address::{in_rank, split_shared};
use crate::memory::extent::CHUNK;
use crate::memory::overlay::Use;
use crate::memory::{BufferId, Place};
use crate::program::ir::{Access, Instruction, Scope, Space};
use crate::program::units::TensorCopy;
use crate::value::{Lanes, Mask, Value, first, low_bits};

const BOX_ALIGNMENT: usize = 128;
const MAP_WORD: Access = Access::weak(Space::Generic, 8, 1);

impl Machine<'_> {
    pub(super) fn tensor_copy(&mut self, instruction: &Instruction, copy: &TensorCopy, lane: usize) -> Flow {
        let operands = self.operands(instruction, lane);
        let (start, rest) = operands[1..].split_at(copy.coordinates);
        let start: Vec<_> = start.iter().map(|&at| i64::from(at as i32)).collect();
        let offsets: Vec<_> = rest.iter().skip(2).take(copy.offsets).map(|&by| i64::from(by as u16)).collect();
        let plan = match self.read_map(operands[0], lane)?.copy(copy.traversal, &start, &offsets, copy.stores) {
            Ok(plan) => plan,
            Err(CopyError::Illegal(why)) => {
                return self
                    .stop(StopKind::IllegalInstruction, format!("{} starts a tensor copy, but {why}", self.who(lane)));
            }
            Err(CopyError::Unsupported(what)) => {
                return self.stop(
                    StopKind::Unsupported,
                    format!("the emulator cannot run `{}` for {what}", instruction.opcode),
                );
            }
        };
        if copy.stores {
            return self.store_box(&plan, copy.reduce, rest[0], lane);
        }
        let (shared, barrier, ranks) = (rest[0], rest[1], rest.get(2 + copy.offsets));
        let barriers_rank = split_shared(barrier).0.map_or(self.slot % self.shape.ranks, |rank| rank as usize);
        for rank in Lanes(ranks.unwrap_or(&1) & low_bits(16)) {
            let told = if copy.is_paired { rank & !1 | barriers_rank & 1 } else { rank };
            let (shared, barrier) =
                ranks.map_or((shared, barrier), |_| (in_rank(shared, rank), in_rank(barrier, told)));
            let moved = self.load_box(&plan, shared, lane)?;
            self.start_bulk(moved, Some((barrier, plan.pieces.len() * plan.piece_bytes)), lane)?;
        }
        Ok(())
    }

    fn read_map(&mut self, address: u64, lane: usize) -> Flow<TensorMap> {
        if !self.launch.has_handles && !self.has_published_map {
            return self
                .stop(StopKind::Unsupported, "a tensor map needs the host code that makes it; give the whole program");
        }
        let place = self.locate(Space::Generic, address, (TensorMap::BYTES, TensorMap::ALIGNMENT), lane, false)?;
        if !matches!(place.buffer, Some(BufferId::Allocation(_))) {
            let message = format!(
                "{} uses a tensor map in local or shared memory; pass it as a `const __grid_constant__` parameter",
                self.who(lane)
            );
            return self.stop(StopKind::IllegalAddress, message);
        }
        let mut map = TensorMap([0; TensorMap::BYTES]);
        for (at, word) in map.0.as_chunks_mut().0.iter_mut().enumerate() {
            let value = self.read(place.after(8 * at), &MAP_WORD, lane)?;
            *word = if at == 0 { self.use_value(value, lane, "an address") } else { value.bits }.to_le_bytes();
        }
        Ok(map)
    }

    fn in_box(&mut self, plan: &BoxCopy, shared: u64, piece: &Piece, lane: usize, writes: bool) -> Flow<Place> {
        if piece.offset == 0 {
            self.locate(Space::SharedCluster, shared, (CHUNK, BOX_ALIGNMENT), lane, writes)?;
        }
        let address = (shared as usize).wrapping_add(piece.offset);
        self.locate(Space::SharedCluster, (address ^ plan.swizzle.of(address)) as u64, (CHUNK, CHUNK), lane, writes)
    }

    fn load_box(&mut self, plan: &BoxCopy, shared: u64, lane: usize) -> Flow<Moved> {
        let mut moved = Moved::default();
        for piece in &plan.pieces {
            let (to, mut from) = (self.in_box(plan, shared, piece, lane, true)?, None);
            if piece.inside > 0 {
                from = Some(self.locate(Space::Global, piece.address, (piece.inside, 1), lane, false)?);
            }
            for offset in [0, 8] {
                let size = piece.inside.saturating_sub(offset).min(8);
                let mut value = match from.filter(|_| size > 0) {
                    Some(from) => self.unit_read(&mut moved.sources, from.after(offset), size, lane)?,
                    None => Value::default(),
                };
                if plan.is_tf32 {
                    let [low, high] = [0, 32].map(|shift| u64::from(round_to_tf32((value.bits >> shift) as u32)));
                    value.bits = low | high << 32;
                }
                value.bits |= plan.filler & !low_bits(8 * size as u32);
                self.add_write(&mut moved, to.after(offset), 8, value);
            }
        }
        Ok(moved)
    }

    fn store_box(&mut self, plan: &BoxCopy, reduce: Option<&str>, shared: u64, lane: usize) -> Flow {
        let (mut moved, size) = (Moved::default(), plan.element.map_or(1, |ty| ty.bits() as usize / 8));
        if let Some(name) = reduce {
            let as_bits = |ty| if matches!(name, "and" | "or" | "xor") { [B32, B64][size / 8] } else { ty };
            moved.update = plan.element.and_then(|ty| Atomic::decode(name, as_bits(ty), plan.flushes || size == 8));
            if moved.update.is_none() {
                return self.stop(StopKind::IllegalInstruction, format!("the type of a tensor map has no `{name}`"));
            }
        }
        for piece in plan.pieces.iter().filter(|piece| piece.inside > 0) {
            let from = self.in_box(plan, shared, piece, lane, false)?;
            let to = self.locate(Space::Global, piece.address, (piece.inside, 1), lane, true)?;
            // A card stores a whole chunk where a row ends inside one. Past an allocation's end that harms nothing.
            let room = to.buffer.map_or(0, |id| self.memory[id].bytes.len() - to.offset).min(CHUNK);
            self.claim(to, room, Use::Write)?;
            let size = if reduce.is_none() && room == CHUNK { 8 } else { size };
            for offset in (0..room / size).map(|element| element * size) {
                let value = self.unit_read(&mut moved.sources, from.after(offset), size, lane)?;
                self.add_write(&mut moved, to.after(offset), size, value);
            }
        }
        self.start_bulk(moved, None, lane)
    }

    /// `tensormap.cp_fenceproxy`
    pub(super) fn publish_map(&mut self, instruction: &Instruction, mask: Mask) -> Flow {
        let (lane, extent) = (first(mask), (TensorMap::BYTES, TensorMap::ALIGNMENT));
        self.need_whole_grid()?;
        self.has_published_map = true;
        let operands = self.operands(instruction, lane);
        let to = self.locate(Space::Global, operands[0], extent, lane, true)?;
        let from = self.locate(Space::Shared, operands[1], extent, lane, false)?;
        self.sync(SyncEvent::WarpSync { lanes: mask });
        for offset in (0..TensorMap::BYTES).step_by(8) {
            let value = self.read(from.after(offset), &MAP_WORD, lane)?;
            self.write(to.after(offset), &MAP_WORD, lane, value)?;
        }
        self.sync(SyncEvent::WarpSync { lanes: mask });
        self.sync(SyncEvent::Fence { lanes: mask, scope: Scope::Device, is_implied: true });
        Ok(())
    }
}
