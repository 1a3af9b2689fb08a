//! Where `wmma.load` and `wmma.store` find each register's contents.

use super::fragment::{Element, Fragment, Layout, Role, Shape, claim_row_major, claim_sync};
use crate::opcode::Opcode;

/// A `wmma.load` or `wmma.store`. A register moves as pieces, each of which is contiguous in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    fragment: Fragment,
    row_major: bool,
}

impl Transfer {
    /// Decodes the whole opcode. Its direction and state space are the caller's to act on.
    pub fn decode(opcode: &str) -> Option<Transfer> {
        let mut opcode = Opcode::untyped(opcode);
        let role = match (opcode.name, opcode.choice(&[("load", true), ("store", false)])?) {
            ("wmma", true) => opcode.choice(&[("a", Role::A), ("b", Role::B), ("c", Role::Sum)])?,
            ("wmma", false) => opcode.choice(&[("d", Role::Sum)])?,
            _ => return None,
        };
        claim_sync(&mut opcode)?;
        opcode.choice(&[("global", ()), ("shared", ()), ("shared::cta", ())]);
        let (shape, element) = (Shape::claim(&mut opcode)?, Element::claim(&mut opcode)?);
        let row_major = claim_row_major(&mut opcode)?;
        let exists = match role {
            Role::Sum => Element::all().any(|factor| factor.sums_in(element) && shape.suits(factor, true)),
            _ => shape.suits(element, true) && (element.bits() >= 8 || row_major == (role == Role::A)),
        };
        let fragment = Fragment { role, shape, element, layout: Layout::Wmma };
        (exists && opcode.is_understood()).then_some(Transfer { fragment, row_major })
    }

    pub fn registers(&self) -> usize {
        self.fragment.registers()
    }

    pub fn register_bits(&self) -> u32 {
        self.fragment.element.bits().max(32) as u32
    }

    /// The stride, in elements, of an instruction that gives none.
    pub fn default_stride(&self) -> u32 {
        let (rows, columns) = self.fragment.size();
        (if self.row_major { columns } else { rows }) as u32
    }

    pub fn piece_bytes(&self) -> usize {
        self.register_bits() as usize / 8 / self.pieces_per_register()
    }

    /// The first piece is a register's lowest bits.
    pub fn pieces_per_register(&self) -> usize {
        let element = self.fragment.element;
        if element.bits() < 8 { 1 } else { element.per_register() }
    }

    /// How many bytes after the matrix's address a piece lies.
    pub fn offset(&self, lane: usize, register: usize, piece: usize, stride: u32) -> u64 {
        let element = self.fragment.element;
        let index = register.wrapping_mul(element.per_register()).wrapping_add(piece);
        let (row, column) = self.fragment.position(lane % 32, index);
        let (line, along) = if self.row_major { (row, column) } else { (column, row) };
        (line as u64 * u64::from(stride) + along as u64) * element.bits() as u64 / 8
    }
}
