//! The arithmetic of the tensor cores of Hopper and Blackwell, on matrices of raw elements.

use super::fragment::Element;
use super::fused::{Operands, Precision};
use crate::float::Format;
use crate::types::{extend, saturate};

/// `D = A * B + D`, in one step for the whole of K.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    pub(super) d: Element,
    pub(super) a: Element,
    pub(super) b: Element,
    pub(super) is_negated: bool,
    pub(super) is_saturating: bool,
    pub(super) precision: Precision,
    /// The type of the scale factors, and how many there are to a row.
    pub(super) scaling: Option<(Scale, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Ue8m0,
    Ue4m3,
}

/// A by rows and B by columns.
#[derive(Clone, Copy, Default)]
pub struct Factors<'a> {
    pub columns: usize,
    pub a: &'a [u64],
    pub b: &'a [u64],
    /// For each element of a sparse A, its place along K.
    pub places: &'a [usize],
    pub scales: [&'a [u64]; 2],
}

impl Product {
    pub(super) fn new(d: Element, a: Element, b: Element) -> Self {
        Self { d, a, b, is_negated: false, is_saturating: false, precision: Precision::FULL, scaling: None }
    }

    /// Whether the PTX manual leaves the order and rounding of the sums to the card.
    pub fn is_approximate(&self) -> bool {
        self.d != Element::S32
    }

    /// `sums` is D, by rows.
    pub fn eval(&self, factors: &Factors, sums: &mut [u64]) {
        match (self.d, self.a, self.b) {
            (Element::Float(d), Element::Float(a), Element::Float(b)) => {
                let lengths = [factors.a.len() / (sums.len() / factors.columns), factors.b.len() / factors.columns];
                let mut operands = Operands::new([a, b], [factors.a, factors.b], lengths);
                let scales = |read: fn(u64) -> u64| factors.scales.map(|all| all.iter().copied().map(read).collect());
                match self.scaling {
                    Some((Scale::Ue4m3, _)) => operands.scale(Format::E4M3, scales(|raw| raw & 0x7f)),
                    Some((Scale::Ue8m0, _)) => operands.scale(Format::BF16, scales(crate::convert::scale_to_bf16)),
                    None => {}
                }
                if self.is_negated {
                    operands.negate();
                }
                operands.add_to(sums, d, self.precision, &(0..lengths[0]).collect::<Vec<_>>(), factors.places);
            }
            _ => each_sum(factors, &self.a.integers(factors.a), &self.b.integers(factors.b), sums, |row, column, c| {
                let dot: i32 = row.iter().zip(column).map(|(x, y)| x * y).sum();
                let sum = i128::from(dot) + extend(c, 32, true);
                (if self.is_saturating { saturate(sum, 32, true) } else { sum }) as u32 as u64
            }),
        }
    }
}

fn each_sum<T: Copy>(factors: &Factors, a: &[T], b: &[T], sums: &mut [u64], dot: impl Fn(&[T], &[T], u64) -> u64) {
    let (stored, k) = (a.len() / (sums.len() / factors.columns), b.len() / factors.columns);
    let mut picked = Vec::new();
    for (index, (row, sums)) in a.chunks(stored).zip(sums.chunks_mut(factors.columns)).enumerate() {
        let places = factors.places.get(index * stored..(index + 1) * stored);
        for (column, sum) in b.chunks(k).zip(sums) {
            picked.clear();
            picked.extend(places.into_iter().flatten().map(|&place| column[place]));
            *sum = dot(row, if places.is_some() { &picked } else { column }, *sum);
        }
    }
}
