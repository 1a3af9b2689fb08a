//! The matrix instructions, which a whole warp executes as one.

use warpdiff_isa::matrix::{self, Lanes, Mma, Transfer};

use super::collective::Party;
use super::elements::{Elements, with_unset};
use super::{Flow, Machine};
use crate::StopKind;
use crate::event::SyncEvent;
use crate::memory::Place;
use crate::position::Wait;
use crate::program::ir::{Access, Instruction, Matrix, Space};
use crate::value::{Mask, Value, low_bits};

pub(super) const LANES: usize = 32;
/// `ldmatrix` moves 8x8 matrices of 16-bit elements; one lane gives the address of each row.
pub(super) const SIDE: usize = 8;
pub(super) const ROW_BYTES: usize = 16;
/// For a product that goes lane by lane.
const MULTIPLY_FUEL: u64 = 500;

pub(super) fn multiply_fuel(mma: &Mma) -> u64 {
    let (products, is_scalar) = mma.work();
    (if is_scalar { products } else { products / 16 }) as u64
}

impl Machine<'_> {
    /// Whether all 32 lanes are at the instruction. If not, those that are wait for the rest.
    pub(super) fn gather_warp(&mut self, instruction: &Instruction, mask: Mask) -> Flow<bool> {
        self.need_whole_warp(instruction, self.warp.live)?;
        if mask != self.warp.live {
            self.narrow_to(mask, self.path.frame.pc + 1);
            self.path.wait = Wait::Warp;
        } else {
            self.sync(SyncEvent::WarpSync { lanes: mask });
        }
        Ok(mask == self.warp.live)
    }

    pub(super) fn resume_gathered(&mut self) {
        let paths = &mut self.warp.paths;
        if paths.iter().all(|path| path.wait == Wait::Warp && path.can_join(&paths[0])) {
            paths.iter_mut().for_each(|path| path.wait = Wait::Nothing);
        }
    }

    fn need_whole_warp(&self, instruction: &Instruction, lanes: Mask) -> Flow {
        if self.shape.width != LANES {
            return self.stop(
                StopKind::Unsupported,
                format!("`{}` has no meaning unless a warp has 32 threads", instruction.opcode),
            );
        }
        if lanes != low_bits(32) {
            let message =
                format!("`{}` needs all 32 threads of a warp, and has {}", instruction.opcode, lanes.count_ones());
            return self.stop(StopKind::Unsupported, message);
        }
        Ok(())
    }

    pub(super) fn matrix(&mut self, party: &Party, instruction: &Instruction, matrix: &Matrix) -> Flow {
        self.need_whole_warp(instruction, party.lanes)?;
        self.sync(SyncEvent::WarpSync { lanes: party.lanes });
        // The last source is the member mask.
        let sources = instruction.sources.len() - 1;
        match matrix {
            Matrix::Rows { space, stores, transposed } => {
                let count = if *stores { sources - 1 } else { instruction.results.len() };
                self.move_rows(party, *space, count, *stores, *transposed)?;
            }
            Matrix::Fragment { space, stores, transfer } => self.move_fragment(party, *space, transfer, *stores)?,
            Matrix::PackedRows { space, bits } => self.unpack_rows(party, *space, instruction.results.len(), *bits)?,
            Matrix::Multiply(mma) => {
                let [_, a, b, _] = mma.registers();
                self.outcome.used_approximate |= mma.is_approximate();
                self.budget.surcharge += multiply_fuel(mma);
                self.multiply(party, sources, |all| mma.eval(&all[..a], &all[a..a + b], &all[a + b..]));
            }
            Matrix::MultiplyNarrow(mma) => {
                (self.outcome.used_approximate, self.outcome.used_unverified) = (true, true);
                self.multiply(party, sources, |all| mma.eval(all));
            }
            Matrix::Transpose => {
                let values = self.across(party, 0);
                let [bits, unset] =
                    [values.map(|it| it.bits), values.map(|it| it.unset)].map(|it| matrix::transpose(&it));
                let origin = Value::computed_from(0, values).origin;
                (0..LANES).for_each(|lane| {
                    self.deliver(party, lane, 0, Value { bits: bits[lane], unset: unset[lane], origin })
                });
            }
        }
        self.sync(SyncEvent::WarpSync { lanes: party.lanes });
        Ok(())
    }

    fn across(&self, party: &Party, source: usize) -> [Value; LANES] {
        std::array::from_fn(|lane| self.operand(party, lane, source))
    }

    fn multiply(&mut self, party: &Party, sources: usize, product: impl Fn(&[Lanes]) -> Vec<Lanes>) {
        self.budget.surcharge += MULTIPLY_FUEL;
        let operands: Elements = (0..sources).flat_map(|source| self.across(party, source)).collect();
        for (at, value) in with_unset([&operands], |[raw]| product(raw.as_chunks().0).concat()).values().enumerate() {
            self.deliver(party, at % LANES, at / LANES, value);
        }
    }

    fn locate_rows(&mut self, party: &Party, space: Space, count: usize, stores: bool) -> Flow<Vec<Place>> {
        let locate = |lane| {
            let address = self.use_value(self.operand(party, lane, 0), lane, "an address");
            self.locate(space, address, (ROW_BYTES, ROW_BYTES), lane, stores)
        };
        (0..count * SIDE).map(locate).collect()
    }

    fn unpack_rows(&mut self, party: &Party, space: Space, count: usize, bits: usize) -> Flow {
        self.outcome.used_unverified = true;
        let rows = self.locate_rows(party, space, count, false)?;
        for (index, lane) in (0..count).flat_map(|index| (0..LANES).map(move |lane| (index, lane))) {
            let (start, mut packed) = (rows[index * SIDE + lane / 4].after(lane % 4 * bits / 2), Value::default());
            for byte in 0..bits / 2 {
                packed = packed.with(self.read(start.after(byte), &Access::weak(space, 1, 1), lane)?, 8 * byte as u32);
            }
            let spread = |all: u64| (0..4).map(|at| (all >> (at * bits) & low_bits(bits as u32)) << (8 * at)).sum();
            self.deliver(party, lane, index, packed.rearranged(spread));
        }
        Ok(())
    }

    fn move_rows(&mut self, party: &Party, space: Space, count: usize, stores: bool, transposed: bool) -> Flow {
        let rows = self.locate_rows(party, space, count, stores)?;
        let access = Access::weak(space, 2, 1);
        for (index, lane) in (0..count).flat_map(|index| (0..LANES).map(move |lane| (index, lane))) {
            let mut loaded = Value::default();
            for half in 0..2 {
                let (major, minor) = (lane / 4, lane % 4 * 2 + half);
                let (row, column) = if transposed { (minor, major) } else { (major, minor) };
                let place = rows[index * SIDE + row].after(2 * column);
                if stores {
                    self.write(
                        place,
                        &access,
                        lane,
                        self.operand(party, lane, 1 + index).rearranged(|all| all >> (16 * half)),
                    )?;
                } else {
                    loaded = loaded.with(self.read(place, &access, lane)?, 16 * half as u32);
                }
            }
            self.deliver(party, lane, index, loaded);
        }
        Ok(())
    }

    fn move_fragment(&mut self, party: &Party, space: Space, transfer: &Transfer, stores: bool) -> Flow {
        let size = transfer.piece_bytes();
        let access = Access::weak(space, size, 1);
        for lane in 0..LANES {
            let [start, stride] =
                [0, 1].map(|index| self.use_value(self.operand(party, lane, index), lane, "an address"));
            for index in 0..transfer.registers() {
                let mut loaded = Value::default();
                for piece in 0..transfer.pieces_per_register() {
                    let address = start.wrapping_add(transfer.offset(lane, index, piece, stride as u32));
                    let (place, shift) =
                        (self.locate(space, address, (size, size), lane, stores)?, (8 * size * piece) as u32);
                    if stores {
                        self.write(
                            place,
                            &access,
                            lane,
                            self.operand(party, lane, 2 + index).rearranged(|all| all >> shift),
                        )?;
                    } else {
                        loaded = loaded.with(self.read(place, &access, lane)?, shift);
                    }
                }
                self.deliver(party, lane, index, loaded);
            }
        }
        Ok(())
    }
}
