//! The `mma.sync` of sm_120 that has a `.kind`: floats of eight, six and four bits, perhaps scaled by blocks.

use super::fragment::{Element, Fragment, Layout, Role, Shape, claim_row_major, claim_sync};
use super::product::Scale;
use super::{Factors, Lanes, Product};
use crate::float::Format;
use crate::opcode::Opcode;
use crate::types::low_bits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NarrowMma {
    product: Product,
    shape: Shape,
}

impl NarrowMma {
    /// Decodes the whole opcode. Sparse forms give `None`.
    pub fn decode(opcode: &str) -> Option<Self> {
        let mut opcode = Opcode::untyped(opcode);
        claim_sync(&mut opcode)?;
        let shape = Shape::claim(&mut opcode)?;
        let kinds = [
            ("kind::f8f6f4", (32, 0)),
            ("kind::mxf8f6f4", (32, 1)),
            ("kind::mxf4", (64, 2)),
            ("kind::mxf4nvf4", (64, 4)),
        ];
        let (k, usual) = opcode.choice(&kinds)?;
        let count = opcode.choice(&[("scale_vec::1X", 1), ("scale_vec::2X", 2), ("scale_vec::4X", 4)]).unwrap_or(usual);
        let scale = opcode.choice(&[("ue8m0", Scale::Ue8m0), ("ue4m3", Scale::Ue4m3)]);
        let formats = [Format::E4M3, Format::E5M2, Format::E3M2, Format::E2M3, Format::E2M1];
        let names: Vec<_> =
            ["e4m3", "e5m2", "e3m2", "e2m3", "e2m1"].into_iter().zip(formats.map(Element::Float)).collect();
        let (a, b) = (opcode.choice(&names)?, opcode.choice(&names)?);
        let (d, c) = (Element::claim(&mut opcode)?, Element::claim(&mut opcode)?);
        let exists = shape == Shape { m: 16, n: 8, k }
            && (k == 32 || a.bits() == 4 && b.bits() == 4)
            && d == c
            && a.sums_in(d)
            && [claim_row_major(&mut opcode)?, claim_row_major(&mut opcode)?] == [true, false]
            && [opcode.flag("block_scale"), scale.is_some()] == [usual > 0; 2];
        let product = Product { scaling: scale.map(|scale| (scale, count)), ..Product::new(d, a, b) };
        (exists && opcode.is_understood()).then_some(Self { product, shape })
    }

    fn container(&self) -> usize {
        256 / self.shape.k
    }

    fn fragment(&self, role: Role) -> Fragment {
        let element =
            if role == Role::Sum { self.product.d } else { Element::Integer { bits: self.container(), signed: false } };
        Fragment { role, shape: self.shape, element, layout: Layout::Tiled }
    }

    /// The registers of D, then of each other operand: A, B and C, and for A and B the scales with their two selectors.
    pub fn registers(&self) -> Vec<usize> {
        let matrices = [Role::Sum, Role::A, Role::B, Role::Sum].map(|role| self.fragment(role).registers());
        matrices.into_iter().chain(self.product.scaling.into_iter().flat_map(|_| [1, 2, 1, 2])).collect()
    }

    /// Gives the registers of D, from those of all the other operands.
    pub fn eval(&self, registers: &[Lanes]) -> Vec<Lanes> {
        let counts = self.registers();
        let (a, rest) = registers.split_at(counts[1]);
        let (b, rest) = rest.split_at(counts[2]);
        let (c, scales) = rest.split_at(counts[3]);
        let elements = |role, element: Element, registers| -> Vec<u64> {
            let (shift, mask) = (element.shift_in(self.container()), low_bits(element.packed_bits() as u32));
            self.fragment(role).places().gather(registers).into_iter().map(|raw| raw >> shift & mask).collect()
        };
        let (a, b) = (elements(Role::A, self.product.a, a), elements(Role::B, self.product.b, b));
        let (mut of_a, mut of_b) = (Vec::new(), Vec::new());
        if let (Some((_, count)), [a, a_byte, a_thread, b, b_byte, b_thread]) = (self.product.scaling, scales) {
            let bytes =
                |word: u64, first: u64| (0..count).map(move |at| word >> (8 * ((first as usize % 4 + at) % 4)) & 0xff);
            of_a.extend(
                (0..16).flat_map(|row| bytes(a[row % 8 * 4 + a_thread[0] as usize % 2 * 2 + row / 8], a_byte[0])),
            );
            of_b.extend((0..8).flat_map(|column| bytes(b[column * 4 + b_thread[0] as usize % 4], b_byte[0])));
        }
        let mut sums = self.fragment(Role::Sum).places().gather(c);
        self.product
            .eval(&Factors { columns: self.shape.n, a: &a, b: &b, places: &[], scales: [&of_a, &of_b] }, &mut sums);
        self.fragment(Role::Sum).places().scatter(&sums)
    }
}
