//! `wgmma.mma_async`, as one warp of the four sees it: sixteen rows of A and D, and all of B.

use super::fragment::{Element, Fragment, Layout, Role, Shape, claim_sync};
use super::fused::Precision;
use super::{CHUNK, Descriptor, Factors, Lanes, Product, Tile};
use crate::opcode::Opcode;

const ROWS: usize = 16;
/// Of each row of A.
const ROW_BITS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wgmma {
    pub product: Product,
    shape: Shape,
    transposed: [bool; 2],
    pub is_sparse: bool,
}

impl Wgmma {
    /// Decodes the whole opcode.
    pub fn decode(opcode: &str) -> Option<Self> {
        let mut opcode = Opcode::untyped(opcode);
        let is_sparse = opcode.flag("sp");
        claim_sync(&mut opcode)?;
        let shape = Shape::claim(&mut opcode)?;
        let [d, a, b] = [(); 3].map(|()| Element::claim(&mut opcode));
        let mut product = Product::new(d?, a?, b?);
        let Product { d, a, b, .. } = product;
        product.is_saturating = d == Element::S32 && a.bits() == 8 && opcode.flag("satfinite");
        if d != Element::S32 && a.bits() == 8 {
            product.precision = Precision::HOPPER_FP8;
        }
        let exists = (a == b || a.bits() == 8 && b.bits() == 8)
            && a.sums_in(d)
            && b.sums_in(d)
            && !matches!(a.bits(), 4 | 64)
            && (a.bits() > 1 || opcode.flag("and") && opcode.flag("popc") && !is_sparse)
            && (shape.m, shape.k * a.bits()) == (4 * ROWS, ROW_BITS << usize::from(is_sparse))
            && (8..=256).contains(&shape.n)
            && shape.n % if d == Element::S32 && shape.n > 32 { 16 } else { 8 } == 0;
        let wgmma = Self { product, shape, transposed: [false; 2], is_sparse };
        (exists && opcode.flag("mma_async") && opcode.is_understood()).then_some(wgmma)
    }

    /// Takes the operands after `scale-d`: the signs of A and B, then whether each tile is transposed.
    pub fn with_immediates(mut self, immediates: &[u64], a_is_tile: bool) -> Option<Self> {
        let (signs, transposed) = immediates.split_at_checked(if self.product.d == Element::S32 { 0 } else { 2 })?;
        self.product.is_negated = signs.iter().filter(|&&sign| sign as i32 == -1).count() == 1;
        self.transposed = match (self.product.a.bits(), a_is_tile, transposed) {
            (16, true, &[a, b]) => [a != 0, b != 0],
            (16, false, &[b]) => [false, b != 0],
            (1 | 8 | 32, _, []) => [false; 2],
            _ => return None,
        };
        Some(self)
    }

    fn fragment(&self, role: Role) -> Fragment {
        let element = if role == Role::A { self.product.a } else { self.product.d };
        let shape = Shape { m: ROWS, n: self.shape.n, k: ROW_BITS / self.product.a.bits() };
        Fragment { role, shape, element, layout: Layout::Tiled }
    }

    /// How many registers each of D and A takes in a thread.
    pub fn registers(&self) -> [usize; 2] {
        [Role::Sum, Role::A].map(|role| self.fragment(role).registers())
    }

    fn tile(&self, descriptor: u64, rows: std::ops::Range<usize>, k: usize, is_transposed: bool) -> Tile {
        let bits = self.product.a.bits();
        Tile { descriptor: Descriptor::of_wgmma(descriptor), rows, k, bits, per_chunk: 8 * CHUNK / bits, is_transposed }
    }

    /// `warp` counts within the warpgroup.
    pub fn tile_of_a(&self, descriptor: u64, warp: usize) -> Tile {
        self.tile(descriptor, warp * ROWS..(warp + 1) * ROWS, self.fragment(Role::A).shape.k, self.transposed[0])
    }

    pub fn tile_of_b(&self, descriptor: u64) -> Tile {
        self.tile(descriptor, 0..self.shape.n, self.shape.k, self.transposed[1])
    }

    /// A's elements, from its registers.
    pub fn gather_a(&self, registers: &[Lanes]) -> Vec<u64> {
        self.fragment(Role::A).places().gather(registers)
    }

    /// For each element of a sparse A, its place along K.
    pub fn places(&self, metadata: &Lanes, selector: usize) -> Vec<usize> {
        let (bits, stored) = (self.product.a.bits(), self.fragment(Role::A).shape.k);
        let place = |row: usize, at: usize| {
            // Four bits tell of each two stored elements. A tf32 counts as two halves.
            let half = if bits == 32 { 2 * at } else { at };
            let (member, shift) = match bits {
                8 => (row / 8 + half / 16 * 2, half % 16 * 2),
                _ => (selector % 2 * 2 + half / 8, row / 8 * 16 + half % 8 * 2),
            };
            let place = half / 2 * 4 + (metadata[row % 8 * 4 + member] >> shift & 3) as usize;
            if bits == 32 { place / 2 } else { place }
        };
        (0..ROWS * stored).map(|index| place(index / stored, index % stored)).collect()
    }

    /// Gives the registers of D. With no registers in `d`, it starts from zero.
    pub fn eval(&self, a: &[u64], b: &[u64], places: &[usize], d: &[Lanes]) -> Vec<Lanes> {
        let fragment = self.fragment(Role::Sum).places();
        let mut sums = fragment.gather(d);
        self.product.eval(&Factors { columns: self.shape.n, a, b, places, ..Factors::default() }, &mut sums);
        fragment.scatter(&sums)
    }
}
