//! Sums and products, and how far a card's may lie from them.
//!
//! The libraries promise no order of summation, so no result of ours is *the* result. Each is computed in doubles and
//! rounded once. Unless every order gives the same, it also gets a *slack*, and a further run can move it by that much to
//! see whether the program cares.

use std::cell::Cell;
use std::ops::RangeInclusive;

use half::f16;
use warpdiff_device::Workspace;

use crate::call::Ran;
use crate::matrix::Matrix;
use crate::number::{Complex, Real};

/// What a multiplication and an addition cost the budget, in a fast product and in a plain loop.
const BLOCKED: u64 = 2;
pub(crate) const PLAIN: u64 = 32;
/// A smaller product is not worth keeping, and a larger one takes too much memory.
const KEPT_SIDES: RangeInclusive<usize> = 128..=2048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    #[default]
    Nearest,
    /// Real products are summed term by term in their own type, as a simple kernel sums them.
    Sequential,
    /// Each result that has slack is moved away from zero.
    Outward,
    /// Each is moved one way or the other.
    Scattered,
}

impl Rounding {
    /// What is stored of a result that has this slack.
    pub(crate) fn disturb(self, matrix: &mut Matrix, slack: f64, stored: Real) {
        let Matrix { re, im, .. } = matrix;
        for (index, value) in re.iter_mut().chain(im.iter_mut().flatten()).enumerate() {
            let is_odd = || (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).count_ones() % 2 == 1;
            let way = match self {
                Self::Nearest | Self::Sequential => return,
                Self::Outward => *value,
                Self::Scattered if is_odd() => *value,
                Self::Scattered => -*value,
            };
            if value.is_finite() {
                *value += (slack + value.abs() * stored.epsilon()).copysign(way);
            }
        }
    }
}

/// Numbers that are all multiples of `unit`, and no larger than `largest`.
#[derive(Clone, Copy)]
struct Grid {
    unit: f64,
    largest: f64,
}

impl Grid {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut grid = Self { unit: f64::INFINITY, largest: 0.0 };
        for value in values.map(f64::abs).filter(|it| *it != 0.0 && it.is_finite()) {
            let bits = value.to_bits();
            let lowest = if bits << 12 == 0 { value } else { value - f64::from_bits(bits & (bits - 1)) };
            grid = Self { unit: grid.unit.min(lowest), largest: grid.largest.max(value) };
        }
        grid
    }

    fn times(self, other: Self, terms: usize) -> Self {
        Self { unit: self.unit * other.unit, largest: self.largest * other.largest * terms as f64 }
    }

    fn plus(self, other: Self) -> Self {
        Self { unit: self.unit.min(other.unit), largest: self.largest + other.largest }
    }

    fn fits(self, kind: Real) -> bool {
        self.largest <= self.unit * 2f64.powi(kind.digits())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Arithmetic {
    pub rounding: Rounding,
    /// What a card sums in.
    pub sums: Real,
    /// What it may cut the factors down to. TF32 has the digits of a half.
    pub factors: Real,
}

impl Arithmetic {
    pub fn new(rounding: Rounding, sums: Real) -> Self {
        Self { rounding, sums, factors: sums }
    }

    /// A benchmark repeats one product, which is then computed once.
    pub fn multiply(self, memory: &mut Workspace, a: &Matrix, b: &Matrix) -> Ran<Matrix> {
        thread_local!(static LATEST: Cell<Option<(Arithmetic, [Matrix; 3])>> = const { Cell::new(None) });
        if [a.rows, a.columns, b.columns].iter().any(|side| !KEPT_SIDES.contains(side)) {
            return self.multiply_anew(memory, a, b);
        }
        let latest = match LATEST.take().filter(|(how, [x, y, _])| *how == self && x == a && y == b) {
            Some(latest) => latest,
            None => (self, [a.clone(), b.clone(), self.multiply_anew(memory, a, b)?]),
        };
        let product = latest.1[2].clone();
        LATEST.set(Some(latest));
        Ok(product)
    }

    fn multiply_anew(self, memory: &mut Workspace, a: &Matrix, b: &Matrix) -> Ran<Matrix> {
        let (k, parts) = (a.columns, if a.is_complex() { 2 } else { 1 });
        let is_sequential = self.rounding == Rounding::Sequential && parts == 1;
        let terms = (a.re.len() as u64).saturating_mul((b.columns * parts * parts) as u64);
        memory.spend(terms.saturating_mul(if is_sequential { PLAIN } else { BLOCKED }))?;
        let mut product = if is_sequential { self.term_by_term(a, b) } else { a.times(b) };
        let [of_a, of_b] = [a, b].map(|it| Grid::of(it.parts()));
        if !(of_a.fits(self.factors) && of_b.fits(self.factors) && of_a.times(of_b, k * parts).fits(self.sums)) {
            let root = (k as f64).sqrt();
            let size = root * a.typical() * b.typical();
            product.slack =
                Some(self.sums.epsilon() * root * (size + product.typical()) + self.factors.epsilon() * size);
        }
        Ok(product)
    }

    fn term_by_term(self, a: &Matrix, b: &Matrix) -> Matrix {
        let step = |sum: f64, x: f64, y: f64| match self.sums {
            Real::F16 => f16::from_f64(x * y + sum).into(),
            Real::F32 => ((x * y + sum) as f32).into(),
            _ => x.mul_add(y, sum),
        };
        let mut product = Matrix::zeros((a.rows, b.columns), false);
        for (column, sums) in product.re.chunks_mut(a.rows.max(1)).enumerate() {
            for (factors, &y) in a.re.chunks(a.rows).zip(&b.re[column * b.rows..]) {
                sums.iter_mut().zip(factors).for_each(|(sum, &x)| *sum = step(*sum, x, y));
            }
        }
        product
    }

    /// Each matrix times its factor, and all of them added.
    pub fn combine(self, shape: (usize, usize), is_complex: bool, terms: &[(Complex, &Matrix)]) -> Matrix {
        let mut sum = Matrix::from_fn(shape, is_complex, |row, column| {
            terms.iter().map(|(factor, it)| factor * it.at(row, column)).reduce(|a, b| a + b).unwrap_or_default()
        });
        let grid = |(factor, it): &(Complex, &Matrix)| {
            Grid::of([factor.re, factor.im].into_iter()).times(Grid::of(it.parts()), 1 + usize::from(is_complex))
        };
        // One real multiplication has only one way to round.
        let is_sure = || {
            terms.len() == 1 && !is_complex
                || terms.iter().map(grid).reduce(Grid::plus).is_none_or(|it| it.fits(self.sums))
        };
        if terms.iter().any(|(_, it)| it.slack.is_some()) || !is_sure() {
            let slack = |(factor, it): &(Complex, &Matrix)| {
                factor.norm() * (it.slack.unwrap_or(0.0) + self.sums.epsilon() * it.typical())
            };
            sum.slack = Some(terms.iter().map(slack).sum());
        }
        sum
    }

    /// For any other result, which took about so many roundings.
    pub fn rounded(self, matrix: Matrix, steps: usize) -> Matrix {
        Matrix { slack: Some(2.0 * self.sums.epsilon() * (steps as f64).sqrt() * matrix.typical()), ..matrix }
    }
}
