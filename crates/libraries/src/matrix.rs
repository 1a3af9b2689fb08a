//! A dense matrix of doubles, in which all arithmetic is done.

use crate::number::{Complex, Type};

/// A `cublasOperation_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Plain,
    Transposed,
    Adjoint,
}

impl Op {
    pub fn from_number(number: i32) -> Self {
        [Self::Plain, Self::Transposed].get(number as usize).copied().unwrap_or(Self::Adjoint)
    }

    pub fn turn<T>(self, (rows, columns): (T, T)) -> (T, T) {
        if self == Self::Plain { (rows, columns) } else { (columns, rows) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matrix {
    pub rows: usize,
    pub columns: usize,
    /// Column after column.
    pub re: Vec<f64>,
    /// None for a real one.
    pub im: Option<Vec<f64>>,
    /// About how far a card's elements may lie from these. None if they are the same however they are computed.
    pub slack: Option<f64>,
}

impl Matrix {
    pub fn zeros((rows, columns): (usize, usize), is_complex: bool) -> Self {
        let zeros = || vec![0.0; rows * columns];
        Self { rows, columns, re: zeros(), im: is_complex.then(zeros), slack: None }
    }

    pub fn from_fn(shape: (usize, usize), is_complex: bool, element: impl Fn(usize, usize) -> Complex) -> Self {
        let mut matrix = Self::zeros(shape, is_complex);
        (0..shape.1).for_each(|column| (0..shape.0).for_each(|row| matrix.set(row, column, element(row, column))));
        matrix
    }

    pub fn of_reals(values: Vec<f64>) -> Self {
        Self { rows: values.len(), columns: 1, re: values, im: None, slack: None }
    }

    pub fn decode(kind: Type, (rows, columns): (usize, usize), bytes: &[u8]) -> Self {
        let all = kind.part.decode(bytes);
        let half = |start| all.iter().skip(start).step_by(2).copied().collect();
        let (re, im) = if kind.is_complex { (half(0), Some(half(1))) } else { (all, None) };
        Self { rows, columns, re, im, slack: None }
    }

    pub fn encode(&self, kind: Type) -> Vec<u8> {
        if !kind.is_complex {
            return kind.part.encode(&self.re);
        }
        kind.part.encode(&self.elements().flat_map(|it| [it.re, it.im]).collect::<Vec<_>>())
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.columns)
    }

    pub fn is_complex(&self) -> bool {
        self.im.is_some()
    }

    #[inline]
    pub fn at(&self, row: usize, column: usize) -> Complex {
        let index = row + column * self.rows;
        Complex::new(self.re[index], self.im.as_ref().map_or(0.0, |im| im[index]))
    }

    #[inline]
    pub fn set(&mut self, row: usize, column: usize, value: Complex) {
        let index = row + column * self.rows;
        self.re[index] = value.re;
        self.im.iter_mut().for_each(|im| im[index] = value.im);
    }

    pub fn elements(&self) -> impl Iterator<Item = Complex> {
        (0..self.re.len()).map(|index| self.at(index, 0))
    }

    /// The real parts, and then any imaginary ones.
    pub fn parts(&self) -> impl Iterator<Item = f64> {
        self.re.iter().chain(self.im.iter().flatten()).copied()
    }

    /// The root of the mean square.
    pub fn typical(&self) -> f64 {
        let squares: f64 = self.parts().filter(|it| it.is_finite()).map(|it| it * it).sum();
        (squares / self.re.len().max(1) as f64).sqrt()
    }

    pub fn map(&self, element: impl Fn(Complex, usize, usize) -> Complex) -> Self {
        let mapped = |row, column| element(self.at(row, column), row, column);
        Self { slack: self.slack, ..Self::from_fn(self.shape(), self.is_complex(), mapped) }
    }

    pub fn under(self, op: Op) -> Self {
        let element = |row, column| if op == Op::Adjoint { self.at(column, row).conj() } else { self.at(column, row) };
        match op {
            Op::Plain => self,
            _ => Self { slack: self.slack, ..Self::from_fn(op.turn(self.shape()), self.is_complex(), element) },
        }
    }

    /// The product, in doubles.
    pub fn times(&self, other: &Self) -> Self {
        let (m, k, n) = (self.rows, self.columns, other.columns);
        let mut product = Self::zeros((m, n), self.is_complex() || other.is_complex());
        let add = |sign: f64, a: Option<&Vec<f64>>, b: Option<&Vec<f64>>, c: Option<&mut Vec<f64>>| {
            let Some(((a, b), c)) = a.zip(b).zip(c) else { return };
            assert!(a.len() == m * k && b.len() == k * n && c.len() == m * n);
            let [down_a, down_b] = [m, k].map(usize::cast_signed);
            // SAFETY: the three are packed column after column, with the lengths just checked, and `c` is borrowed alone.
            #[expect(unsafe_code)]
            unsafe {
                matrixmultiply::dgemm(
                    m,
                    k,
                    n,
                    sign,
                    a.as_ptr(),
                    1,
                    down_a,
                    b.as_ptr(),
                    1,
                    down_b,
                    1.0,
                    c.as_mut_ptr(),
                    1,
                    down_a,
                );
            }
        };
        add(1.0, Some(&self.re), Some(&other.re), Some(&mut product.re));
        add(-1.0, self.im.as_ref(), other.im.as_ref(), Some(&mut product.re));
        add(1.0, Some(&self.re), other.im.as_ref(), product.im.as_mut());
        add(1.0, self.im.as_ref(), Some(&other.re), product.im.as_mut());
        product
    }
}
