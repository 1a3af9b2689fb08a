//! A matrix or a vector in the device's memory: which of its elements are there, and where.

use std::ops::Range;
use std::rc::Rc;

use warpdiff_device::{Halt, Operand, Workspace};

use crate::arithmetic::{Arithmetic, Rounding};
use crate::call::Ran;
use crate::matrix::{Matrix, Op};
use crate::number::{Complex, Real, Type};

/// Each is held as a double or two, and a call holds several arrays.
const MAX_ELEMENTS: usize = 1 << 26;
/// What it costs the budget to convert an element, and to begin on an array.
const PER_ELEMENT: u64 = 128;
const PER_ARRAY: u64 = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// All elements, so far apart in a column and in a row.
    Strided { down: i64, across: i64 },
    /// Those within so many diagonals of the main one.
    Part { below: usize, above: usize, packing: Packing, rest: Rest },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Packing {
    /// Each with its leading dimension.
    Full(i64),
    Band(i64),
    Packed,
}

/// What the elements are that a part leaves out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rest {
    Zeros,
    /// The diagonal is left out too, and holds ones.
    Unit,
    Symmetric,
    Hermitian,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Batching {
    Strided(i64),
    /// The address is that of a table of pointers.
    Pointers,
}

#[derive(Clone)]
pub(crate) struct Array {
    pub role: Rc<str>,
    pub address: u64,
    /// From the address to its first element.
    pub start: i64,
    pub kind: Type,
    /// As it is stored.
    pub shape: (usize, usize),
    pub layout: Layout,
    /// What it is taken under.
    pub op: Op,
    pub batching: Batching,
}

/// Takes the work on an array of this many elements from the budget.
pub(crate) fn afford(memory: &mut Workspace, elements: usize) -> Ran {
    if elements > MAX_ELEMENTS {
        let why = format!("a library is given an array of more than the emulator's {MAX_ELEMENTS} elements");
        return Err(Halt::TooHeavy(why).into());
    }
    memory.spend(PER_ARRAY + elements as u64 * PER_ELEMENT)
}

impl Array {
    pub fn packed(role: &str, address: u64, kind: Type, count: usize) -> Self {
        let (layout, batching) = (Layout::Strided { down: 1, across: 0 }, Batching::Strided(0));
        Self { role: role.into(), address, start: 0, kind, shape: (count, 1), layout, op: Op::Plain, batching }
    }

    pub fn under(self, op: Op) -> Self {
        Self { op, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.shape.0 == 0 || self.shape.1 == 0
    }

    pub fn member(&self, memory: &mut Workspace, index: usize) -> Ran<Self> {
        Ok(match self.batching {
            Batching::Strided(stride) => {
                Self { start: self.start.saturating_add(stride.saturating_mul(index as i64)), ..self.clone() }
            }
            Batching::Pointers => {
                let table = Self::packed(&format!("the pointers to {}", self.role), self.address, Real::I64.into(), 1);
                let bytes = memory.read(&table.operand(index as i64, Vec::new()))?;
                Self { address: bytes.try_into().map_or(0, u64::from_le_bytes), ..self.clone() }
            }
        })
    }

    pub fn operand(&self, offset: i64, axes: Vec<(u64, i64)>) -> Operand {
        let (element, start) = (self.kind.size() as u64, self.start.saturating_add(offset));
        Operand { role: self.role.clone(), address: self.address, start, element, alignment: element, axes }
    }

    /// None for a part.
    pub fn whole(&self) -> Option<Operand> {
        let Layout::Strided { down, across } = self.layout else { return None };
        Some(self.operand(0, vec![(self.shape.0 as u64, down), (self.shape.1 as u64, across)]))
    }

    /// The rows of a column that a part has, and where they are.
    fn column(&self, column: usize) -> Option<(Range<usize>, Operand)> {
        let Layout::Part { below, above, packing, rest } = self.layout else { return None };
        let mut rows = column.saturating_sub(above)..column.saturating_add(below).saturating_add(1).min(self.shape.0);
        if rest == Rest::Unit {
            rows = if below == 0 { rows.start..column } else { column + 1..rows.end };
        }
        let (i, j, n) = (rows.start as i64, column as i64, self.shape.0 as i64);
        let offset = match packing {
            Packing::Full(ld) => j.saturating_mul(ld).saturating_add(i),
            Packing::Band(ld) => j.saturating_mul(ld).saturating_add(i - j).saturating_add(above as i64),
            Packing::Packed if below == 0 => j * (j + 1) / 2 + i,
            Packing::Packed => j * n - j * (j + 1) / 2 + i,
        };
        Some((rows.clone(), self.operand(offset, vec![(rows.len() as u64, 1)])))
    }

    fn afford(&self, memory: &mut Workspace) -> Ran {
        afford(memory, self.shape.0.max(1).saturating_mul(self.shape.1.max(1)))
    }

    pub fn load(&self, memory: &mut Workspace) -> Ran<Matrix> {
        if let Some(whole) = self.whole() {
            let bytes = memory.read(&whole)?;
            self.afford(memory)?;
            return Ok(Matrix::decode(self.kind, self.shape, &bytes).under(self.op));
        }
        self.afford(memory)?;
        let mut matrix = Matrix::zeros(self.shape, self.kind.is_complex);
        let rest = if let Layout::Part { rest, .. } = self.layout { rest } else { Rest::Zeros };
        for (column, (rows, operand)) in (0..self.shape.1).filter_map(|it| Some((it, self.column(it)?))) {
            let piece = Matrix::decode(self.kind, (rows.len(), 1), &memory.read(&operand)?);
            for (row, value) in rows.zip(piece.elements()) {
                matrix.set(row, column, value);
                match rest {
                    Rest::Hermitian if row == column => matrix.set(row, row, value.re.into()),
                    Rest::Hermitian => matrix.set(column, row, value.conj()),
                    Rest::Symmetric => matrix.set(column, row, value),
                    Rest::Zeros | Rest::Unit => {}
                }
            }
            if rest == Rest::Unit {
                matrix.set(column, column, Complex::ONE);
            }
        }
        Ok(matrix.under(self.op))
    }

    /// Before a result of its size is computed.
    pub fn prepare(&self, memory: &mut Workspace) -> Ran {
        self.whole().map_or(Ok(()), |whole| memory.expect_write(&whole))?;
        self.afford(memory)
    }

    /// Stores each array's member times its factor, all added. What a zero multiplies is not read.
    pub fn store_sum(
        &self,
        memory: &mut Workspace,
        arithmetic: Arithmetic,
        terms: &[(Scalar, Self)],
        member: usize,
    ) -> Ran {
        self.prepare(memory)?;
        let mut loaded = Vec::new();
        for (factor, array) in terms {
            let factor = factor.value(memory)?;
            if factor != Complex::ZERO {
                loaded.push((factor, array.member(memory, member)?.load(memory)?));
            }
        }
        let terms: Vec<_> = loaded.iter().map(|(factor, matrix)| (*factor, matrix)).collect();
        self.store(memory, arithmetic.combine(self.shape, self.kind.is_complex, &terms), arithmetic.rounding)
    }

    pub fn store(&self, memory: &mut Workspace, mut matrix: Matrix, rounding: Rounding) -> Ran {
        settle(memory, &mut matrix, rounding, self.kind);
        if let Some(whole) = self.whole() {
            return memory.write(&whole, matrix.encode(self.kind));
        }
        if matches!(self.layout, Layout::Part { rest: Rest::Hermitian, .. }) {
            (0..matrix.rows).for_each(|at| matrix.set(at, at, matrix.at(at, at).re.into()));
        }
        for (column, (rows, operand)) in (0..self.shape.1).filter_map(|it| Some((it, self.column(it)?))) {
            let piece =
                Matrix::from_fn((rows.len(), 1), matrix.is_complex(), |at, _| matrix.at(rows.start + at, column));
            memory.write(&operand, piece.encode(self.kind))?;
        }
        Ok(())
    }
}

/// Makes a result ready to be stored.
pub(crate) fn settle(memory: &mut Workspace, matrix: &mut Matrix, rounding: Rounding, stored: Type) {
    if let Some(slack) = matrix.slack {
        memory.note_rounding();
        rounding.disturb(matrix, slack, stored.part);
    }
}

/// A factor such as alpha.
#[derive(Clone)]
pub(crate) enum Scalar {
    Known(Complex),
    /// It is read when the work runs.
    OnDevice(Array),
}

impl Scalar {
    pub const ZERO: Self = Self::Known(Complex::ZERO);
    pub const ONE: Self = Self::Known(Complex::ONE);

    pub fn value(&self, memory: &mut Workspace) -> Ran<Complex> {
        match self {
            Self::Known(value) => Ok(*value),
            Self::OnDevice(array) => Ok(array.load(memory)?.at(0, 0)),
        }
    }
}
