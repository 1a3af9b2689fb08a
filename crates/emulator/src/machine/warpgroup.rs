//! `wgmma`. The four warps come to a product together, as they do on a card. Each then multiplies its own rows at once, and
//! only the checkers know that the work is in flight. A group is complete when all four have committed it.

use std::ops::Range;

use warpdiff_isa::matrix::{Lanes, Wgmma};

use super::elements::{Elements, with_unset};
use super::matrix::LANES;
use super::step::GoesOn;
use super::{Flow, Machine};
use crate::event::{Operation, Queue, Spans, UnitEvent};
use crate::position::Wait;
use crate::program::ir::{Instruction, Register, Source};
use crate::program::units::Warpgroup;
use crate::value::Mask;

const WARPS: usize = 4;
/// For this many multiplications.
const PRODUCTS_PER_FUEL: usize = 32;

/// What one warp has issued and committed.
#[derive(Default)]
pub(crate) struct Progress {
    reached: u32,
    issued: u32,
    committed: u32,
}

impl Machine<'_> {
    fn warpgroup_of(&self, warp: usize) -> Range<usize> {
        warp / WARPS * WARPS..self.shape.warps().min((warp / WARPS + 1) * WARPS)
    }

    pub(super) fn warpgroup(&mut self, instruction: &Instruction, op: &Warpgroup, mask: Mask) -> Flow<GoesOn> {
        if !self.gather_warp(instruction, mask)? {
            return Ok(false);
        }
        let Progress { issued, committed, .. } = self.warp.wgmma;
        let (products, groups) = match op {
            Warpgroup::Multiply { .. } => (issued + 1, 0),
            Warpgroup::Wait(pending) => (0, committed.saturating_sub(*pending)),
            Warpgroup::Fence | Warpgroup::Commit => (0, 0),
        };
        self.warp.wgmma.reached = self.warp.wgmma.reached.max(products);
        if !self.have_come(self.warp.index, products, groups) {
            self.path.wait = Wait::Warpgroup { products, groups };
            return Ok(false);
        }
        if !self.warp.is_traced {
            self.trace_registers(mask);
        }
        let queue = Queue::Warpgroup(self.warp.index / WARPS);
        match op {
            Warpgroup::Fence => {}
            Warpgroup::Multiply { wgmma, a_is_tile } => self.multiply_rows(instruction, wgmma, *a_is_tile, queue)?,
            Warpgroup::Commit => {
                self.warp.wgmma.committed += 1;
                self.unit(UnitEvent::Commits { queue, group: committed + 1, before: issued })?;
            }
            Warpgroup::Wait(_) => self.unit(UnitEvent::WaitsForGroup { queue, group: groups })?,
        }
        Ok(self.advance())
    }

    /// Whether the other warps of its warpgroup have come this far.
    fn have_come(&self, warp: usize, products: u32, groups: u32) -> bool {
        let mut others = self
            .warpgroup_of(warp)
            .filter(|&other| other != warp)
            .map(|other| &self.blocks[self.slot].warps[other].wgmma);
        others.all(|other| other.reached >= products && other.committed >= groups)
    }

    /// Lets each warp of the running block that waited for the others try again. No warp is out for its turn.
    pub(super) fn release_warpgroups(&mut self, index: usize) {
        for warp in self.warpgroup_of(index) {
            let wait = self.blocks[self.slot].warps[warp].paths.first().map(|path| path.wait);
            if matches!(wait, Some(Wait::Warpgroup { products, groups }) if self.have_come(warp, products, groups)) {
                self.blocks[self.slot].warps[warp].paths[0].wait = Wait::Nothing;
            }
        }
    }

    /// The row of a register of 32 bits, unless it has unset ones.
    fn plain_row(&self, source: &Source) -> Option<usize> {
        let register = source.register.filter(|it| it.bits == 32 && *source == Source::from(*it))?;
        let is_set = self.warp.registers.marked_in(self.path.frame.base, source) == 0;
        is_set.then_some(self.path.frame.base + register.slot as usize)
    }

    /// Register after register.
    fn elements_of(&self, sources: &[Source]) -> Elements {
        let mut elements = Elements::from(Vec::with_capacity(sources.len() * LANES));
        for source in sources {
            match self.plain_row(source) {
                Some(row) => elements.bits.extend(self.warp.registers.rows[row].0.iter().copied().map(u64::from)),
                None => elements.extend((0..LANES).map(|lane| self.get(source, lane))),
            }
        }
        elements
    }

    fn deliver_elements(&mut self, registers: &[Register], elements: &Elements) {
        for (index, (&register, bits)) in registers.iter().zip(elements.bits.as_chunks::<LANES>().0).enumerate() {
            match self.plain_row(&register.into()).filter(|_| elements.is_set()) {
                Some(row) => self.warp.registers.rows[row].0 = bits.map(|bits| bits as u32),
                None => (0..LANES).for_each(|lane| self.set(register, lane, elements.get(index * LANES + lane))),
            }
        }
    }

    fn multiply_rows(&mut self, instruction: &Instruction, wgmma: &Wgmma, a_is_tile: bool, queue: Queue) -> Flow {
        let (d, rest) = instruction.sources.split_at(instruction.results.len());
        let (a, rest) = rest.split_at(if a_is_tile { 1 } else { wgmma.registers()[1] });
        let (mut spans, rank) = (Spans::default(), self.slot % self.shape.ranks);
        let a = if a_is_tile {
            let tile = wgmma.tile_of_a(self.used(&a[0], 0, "an address"), self.warp.index % WARPS);
            self.read_tile(&mut spans, &tile, rank, 0)?
        } else {
            self.elements_of(a)
        };
        let tile = wgmma.tile_of_b(self.used(&rest[0], 0, "an address"));
        let b = self.read_tile(&mut spans, &tile, rank, 0)?;
        let adds = self.used(&rest[rest.len() - 1], 0, "a branch") & 1 != 0;
        let d = self.elements_of(if adds { d } else { &[] });
        let metadata = self.elements_of(if wgmma.is_sparse { &rest[1..2] } else { &[] });
        let results = with_unset([&a, &b, &d, &metadata], |[a, b, d, metadata]| {
            let gathered = (!a_is_tile).then(|| wgmma.gather_a(a.as_chunks().0));
            let places = metadata.first_chunk().map(|it: &Lanes| wgmma.places(it, rest[2].constant as usize));
            wgmma.eval(gathered.as_deref().unwrap_or(a), b, &places.unwrap_or_default(), d.as_chunks().0).concat()
        });
        self.deliver_elements(&instruction.results, &results);
        self.outcome.used_approximate |= wgmma.product.is_approximate();
        self.budget.surcharge += (16 * b.bits.len() / PRODUCTS_PER_FUEL) as u64;
        self.warp.wgmma.issued += 1;
        self.unit(UnitEvent::Issues(
            Operation { queue, ticket: self.warp.wgmma.issued - 1, lane: 0, reduces: false },
            &spans,
        ))
    }
}
