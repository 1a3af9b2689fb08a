//! Which element of a matrix each thread's registers hold.

use super::Lanes;
use crate::float::Format;
use crate::opcode::Opcode;
use crate::types::{extend, low_bits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Float(Format),
    Integer { bits: usize, signed: bool },
}

impl Element {
    pub(super) const F16: Element = Element::Float(Format::F16);
    pub(super) const F32: Element = Element::Float(Format::F32);
    pub(super) const F64: Element = Element::Float(Format::F64);
    pub(super) const S32: Element = Element::Integer { bits: 32, signed: true };

    const NAMES: [(&str, Element); 13] = [
        ("f16", Element::F16),
        ("bf16", Element::Float(Format::BF16)),
        ("tf32", Element::Float(Format::TF32)),
        ("f32", Element::F32),
        ("f64", Element::F64),
        ("e4m3", Element::Float(Format::E4M3)),
        ("e5m2", Element::Float(Format::E5M2)),
        ("s32", Element::S32),
        ("s8", Element::Integer { bits: 8, signed: true }),
        ("u8", Element::Integer { bits: 8, signed: false }),
        ("s4", Element::Integer { bits: 4, signed: true }),
        ("u4", Element::Integer { bits: 4, signed: false }),
        ("b1", Element::Integer { bits: 1, signed: false }),
    ];

    pub(super) fn all() -> impl Iterator<Item = Element> {
        Self::NAMES.into_iter().map(|(_, element)| element)
    }

    /// Claims the next element type.
    pub(super) fn claim(opcode: &mut Opcode) -> Option<Element> {
        opcode.choice(&Self::NAMES)
    }

    pub(super) fn bits(self) -> usize {
        match self {
            Element::Float(format) => (format.sign_bit().ilog2() as usize + 1).next_power_of_two(),
            Element::Integer { bits, .. } => bits,
        }
    }

    /// Without the padding that brings six bits to eight.
    pub(super) fn packed_bits(self) -> usize {
        if let Element::Float(Format::E2M3 | Format::E3M2) = self { 6 } else { self.bits() }
    }

    /// Four bits sit in the middle of a byte's lower six.
    pub(super) fn shift_in(self, container_bits: usize) -> usize {
        if (self.bits(), container_bits) == (4, 8) { 2 } else { 0 }
    }

    pub(super) fn integers(self, raw: &[u64]) -> Vec<i32> {
        let signed = matches!(self, Element::Integer { signed: true, .. });
        raw.iter().map(|&raw| extend(raw, self.bits() as u32, signed) as i32).collect()
    }

    pub(super) fn per_register(self) -> usize {
        (32 / self.bits()).max(1)
    }

    /// Whether products of this type may be summed in `sum`.
    pub(super) fn sums_in(self, sum: Element) -> bool {
        match self {
            Element::F64 => sum == Element::F64,
            Element::Float(Format::BF16 | Format::TF32) => sum == Element::F32,
            Element::F32 | Element::S32 => false,
            Element::Float(_) => matches!(sum, Element::F16 | Element::F32),
            Element::Integer { .. } => sum == Element::S32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
}

impl Shape {
    pub(super) fn claim(opcode: &mut Opcode) -> Option<Shape> {
        opcode.parsed(|word| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            let size = |digits: &str| digits.parse::<u16>().ok().map(usize::from);
            Some(Shape { m: size(m)?, n: size(n)?, k: size(k)? })
        })
    }

    /// Whether the instruction exists in this shape for factors of type `factor`.
    pub(super) fn suits(self, factor: Element, wmma: bool) -> bool {
        let Shape { m, n, k } = self;
        // The length of row that one register of each of four threads covers.
        let span = 4 * factor.per_register();
        match factor {
            Element::F32 | Element::S32 => false,
            Element::F64 if (m, n, k) == (8, 8, 4) => true,
            Element::F64 => !wmma && (m, n) == (16, 8) && matches!(k, 4 | 8 | 16),
            Element::F16 if (m, n, k) == (8, 8, 4) => !wmma,
            Element::Integer { bits, .. } if (m, n) == (8, 8) => k == span && (!wmma || bits < 8),
            _ if !wmma => (m, n) == (16, 8) && (k == span || k == 2 * span),
            Element::Float(Format::TF32) => (m, n, k) == (16, 16, 8),
            Element::Float(Format::F16 | Format::BF16) | Element::Integer { bits: 8, .. } => {
                matches!((m, n, k), (16, 16, 16) | (32, 8, 16) | (8, 32, 16))
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    A,
    B,
    Sum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// Tiles of eight rows, each row spread over four neighbouring threads.
    Tiled,
    /// As `Tiled`, but f16 factors always take eight registers, repeating themselves as needed.
    Wmma,
    /// f16 `m8n8k4`, where each eight threads compute a product of their own.
    QuadPairs { row_major: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fragment {
    pub(super) role: Role,
    pub(super) shape: Shape,
    pub(super) element: Element,
    pub(super) layout: Layout,
}

impl Fragment {
    /// Rows and columns.
    pub(super) fn size(&self) -> (usize, usize) {
        let Shape { m, n, k } = self.shape;
        match self.role {
            Role::A => (m, k),
            Role::B => (k, n),
            Role::Sum => (m, n),
        }
    }

    /// How many separate matrices the warp holds.
    pub(super) fn matrices(&self) -> usize {
        if matches!(self.layout, Layout::QuadPairs { .. }) { 4 } else { 1 }
    }

    /// How many different elements a thread holds.
    fn distinct(&self) -> usize {
        let (rows, columns) = self.size();
        rows * columns * self.matrices() / 32
    }

    pub(super) fn registers(&self) -> usize {
        if self.layout == Layout::Wmma && self.element == Element::F16 && self.role != Role::Sum {
            return 8;
        }
        self.distinct() / self.element.per_register()
    }

    /// The row and column of a thread's element number `index`.
    pub(super) fn position(&self, lane: usize, index: usize) -> (usize, usize) {
        let index = index % self.distinct();
        if let Layout::QuadPairs { row_major } = self.layout {
            return self.quad_pair_position(row_major, lane, index);
        }
        let Shape { m, n, k } = self.shape;
        let (group, member) = (lane / 4, lane % 4);
        let packed = self.element.per_register();
        let (register, spans) = (index / packed, k / (4 * packed));
        let along_k = |span: usize| (span * 4 + member) * packed + index % packed;
        // Sixteen rows at a time: the upper eight and the lower eight alternate.
        let tall = || (register / (2 * spans) * 16 + register % 2 * 8 + group, along_k(register / 2 % spans));
        let narrow = || (register / spans * 8 + group, along_k(register % spans));
        let flip = |(row, column)| (column, row);
        // The card computes a wide, flat product as its transpose.
        let transposed = (m, n) == (8, 32);
        match self.role {
            Role::A if m == 8 => narrow(),
            Role::A => tall(),
            Role::B if transposed => flip(tall()),
            Role::B => flip(narrow()),
            Role::Sum => {
                let (tile, tiles_down) = (index / 2, if transposed { 4 } else { m / 8 });
                let position = (tile % tiles_down * 8 + group, tile / tiles_down * 8 + member * 2 + index % 2);
                if transposed { flip(position) } else { position }
            }
        }
    }

    fn quad_pair_position(&self, row_major: bool, lane: usize, index: usize) -> (usize, usize) {
        let (member, upper) = (lane % 4, lane / 16 * 4);
        match (self.role, row_major) {
            (Role::Sum, _) if self.element == Element::F32 => {
                ((lane & 1) + (index & 2) + upper, (index & 4) + (lane & 2) + (index & 1))
            }
            (Role::A, true) | (Role::Sum, _) => (member + upper, index),
            (Role::A, false) => (index + upper, member),
            (Role::B, true) => (member, index + upper),
            (Role::B, false) => (index, member + upper),
        }
    }

    pub(super) fn places(self) -> Places {
        let (rows, columns) = self.size();
        let place = |lane: usize, index: usize| {
            let (row, column) = self.position(lane, index);
            let first = lane / 4 % self.matrices() * rows * columns;
            first + if self.role == Role::B { column * rows + row } else { row * columns + column }
        };
        let of_index = (0..self.distinct()).map(|index| place(0, index)).collect();
        Places { fragment: self, of_lane: std::array::from_fn(|lane| place(lane, 0)), of_index }
    }
}

/// Where a fragment's elements lie among its matrices, laid end to end: at the sum of a part for the lane and a part for
/// the index. B is laid out by columns and the others by rows, so that a dot product reads two slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Places {
    pub(super) fragment: Fragment,
    of_lane: [usize; 32],
    of_index: Vec<usize>,
}

impl Places {
    /// A register that is missing reads as zero.
    pub(super) fn gather(&self, registers: &[Lanes]) -> Vec<u64> {
        let (mut elements, element) = (vec![0; self.of_index.len() * 32], self.fragment.element);
        let mask = low_bits(element.bits() as u32);
        for (lanes, firsts) in registers.iter().zip(self.of_index.chunks(element.per_register())) {
            for (&first, shift) in firsts.iter().zip((0..).step_by(element.bits())) {
                let elements = &mut elements[first..];
                lanes.iter().zip(&self.of_lane).for_each(|(word, &place)| elements[place] = word >> shift & mask);
            }
        }
        elements
    }

    pub(super) fn scatter(&self, elements: &[u64]) -> Vec<Lanes> {
        let (mut registers, element) = (vec![[0; 32]; self.fragment.registers()], self.fragment.element);
        for (lanes, firsts) in registers.iter_mut().zip(self.of_index.chunks(element.per_register())) {
            for (&first, shift) in firsts.iter().zip((0..).step_by(element.bits())) {
                let elements = &elements[first..];
                lanes.iter_mut().zip(&self.of_lane).for_each(|(word, &place)| *word |= elements[place] << shift);
            }
        }
        registers
    }
}

/// Claims the next `.row` or `.col`, and says whether it is `.row`.
pub(super) fn claim_row_major(opcode: &mut Opcode) -> Option<bool> {
    opcode.choice(&[("row", true), ("col", false)])
}

/// Claims `.sync`, and `.aligned`, which old PTX leaves out.
pub(super) fn claim_sync(opcode: &mut Opcode) -> Option<()> {
    opcode.flag("aligned");
    opcode.flag("sync").then_some(())
}
