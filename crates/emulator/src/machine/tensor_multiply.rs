//! `tcgen05.mma`: one thread has the tensor cores of its block, or of a pair, multiply into tensor memory.

use warpdiff_isa::matrix::{Cell, Factors, MmaKind, TensorMma};

use super::elements::{Elements, with_unset};
use super::{Flow, Machine};
use crate::StopKind;
use crate::event::{Spans, UnitEvent};
use crate::memory::TENSOR_LANES;
use crate::value::low_bits;

/// Most of it is for the cells of tensor memory.
const PRODUCTS_PER_FUEL: usize = 8;

/// One block's part in a product.
struct Part<'a> {
    spans: &'a mut Spans,
    rank: usize,
    lane: usize,
}

impl Machine<'_> {
    pub(super) fn multiply_in_tensor_memory(
        &mut self,
        operands: &[u64],
        kind: MmaKind,
        blocks: usize,
        a_is_tile: bool,
        lane: usize,
    ) -> Flow {
        let mma = match TensorMma::decode(kind, blocks, operands[3] as u32) {
            Ok(mma) if operands[5] == 0 || mma.sums_in_f32() => mma,
            Ok(_) => return self.stop(StopKind::Unsupported, "the emulator cannot scale a sum of f16"),
            Err(what) => {
                return self.stop(StopKind::Unsupported, format!("the emulator cannot run `tcgen05.mma` with {what}"));
            }
        };
        let (mut spans, mut b) = (Spans::default(), Elements::default());
        for rank in self.ranks_of_group(blocks)? {
            b.extend(
                self.read_tile(&mut spans, &mma.tile_of_b(self.tile_descriptor(operands[2])?), rank, lane)?.values(),
            );
        }
        for rank in self.ranks_of_group(blocks)? {
            self.multiply_part(&mma, operands, a_is_tile, &b, &mut Part { spans: &mut spans, rank, lane })?;
        }
        self.outcome.used_approximate |= mma.product.is_approximate();
        self.budget.surcharge += (blocks * mma.rows * b.bits.len() / PRODUCTS_PER_FUEL) as u64;
        let operation = self.tensor_core_operation(lane);
        self.unit(UnitEvent::Issues(operation, &spans))
    }

    /// Each element is a cell, a first bit and a count of bits.
    fn read_cells(
        &mut self,
        part: &mut Part,
        address: u64,
        elements: impl Iterator<Item = (Cell, usize, usize)>,
    ) -> Flow<Elements> {
        let read = |(cell, first, bits): (Cell, usize, usize)| {
            let place = self.locate_cell(part.rank, address, cell, part.lane)?;
            Ok(self.unit_read(part.spans, place, 4, part.lane)?.rearranged(|all| all >> first & low_bits(bits as u32)))
        };
        elements.map(read).collect()
    }

    fn multiply_part(
        &mut self,
        mma: &TensorMma,
        operands: &[u64],
        a_is_tile: bool,
        b: &Elements,
        part: &mut Part,
    ) -> Flow {
        let each =
            |rows: usize, columns: usize| (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)));
        let [d, a, _, _, adds, shift, ref last @ ..] = operands[..] else { return Ok(()) };
        let a = match a_is_tile {
            true => self.read_tile(part.spans, &mma.tile_of_a(self.tile_descriptor(a)?), part.rank, part.lane)?,
            false => self.read_cells(part, a, each(mma.rows, mma.k).map(|(row, k)| mma.cell_of_a(row, k)))?,
        };
        let (count, mut scales, mut masks) = (mma.scales_per_row(), <[Elements; 2]>::default(), last);
        if let (1.., &[of_a, of_b]) = (count, last) {
            let byte = |(cell, first): (Cell, usize), at: usize| (cell, 8 * (first + at), 8);
            scales[0] = self.read_cells(
                part,
                of_a,
                each(mma.rows, count).map(|(row, at)| byte(mma.cell_of_a_scales(row), at)),
            )?;
            scales[1] = self.read_cells(
                part,
                of_b,
                each(mma.columns, count).map(|(column, at)| byte(mma.cell_of_b_scales(column), at)),
            )?;
            masks = &[];
        }
        let cells = || each(mma.rows, mma.columns).map(|(row, column)| mma.cell_of_d(row, column));
        let sums = match adds & 1 {
            0 => vec![0; mma.rows * mma.columns].into(),
            _ => self.read_cells(part, d, cells().map(|cell| (cell, 0, 32)))?,
        };
        let results = with_unset([&a, b, &sums, &scales[0], &scales[1]], |[a, b, sums, of_a, of_b]| {
            let divided = |&raw: &u64| (f32::from_bits(raw as u32) / f32::from(1u16 << (shift % 16))).to_bits().into();
            let mut sums: Vec<u64> = if shift == 0 { sums.to_vec() } else { sums.iter().map(divided).collect() };
            mma.product.eval(&Factors { columns: mma.columns, a, b, places: &[], scales: [of_a, of_b] }, &mut sums);
            sums
        });
        let first_lane = if masks.len() > 4 { part.rank % 2 * TENSOR_LANES } else { 0 } + (d >> 16 & 0xffff) as usize;
        for (cell, value) in cells().zip(results.values()) {
            let (place, at) = (self.locate_cell(part.rank, d, cell, part.lane)?, first_lane + cell.0);
            if masks.get(at / 32).is_none_or(|mask| mask >> (at % 32) & 1 == 0) {
                self.write_cell(part.spans, place, value);
            }
        }
        Ok(())
    }
}
