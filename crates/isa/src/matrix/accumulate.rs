//! The steps in which `mma.sync` and `wmma.mma` sum floats.

use super::fragment::Shape;
use super::fused::{Operands, Precision};
use crate::float::{Format, Rounding};

const NEAREST: Rounding = Rounding::NearestEven;

/// How one floating-point instruction sums a row times a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Accumulation {
    /// Of D, A, B and C.
    formats: [Format; 4],
    steps: Steps,
}

/// The card has no single instruction for some forms, so the assembler takes several, each of which rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Steps {
    /// This many products at a time.
    Of(usize),
    /// fp8 goes through f16: the lower two bytes of each register, then the upper two, and C last.
    AlternatePairs,
    /// Ordinary f32 arithmetic.
    Scalar,
}

impl Accumulation {
    pub(super) fn new(formats: [Format; 4], shape: Shape) -> Accumulation {
        let steps = match formats[1] {
            Format::E4M3 | Format::E5M2 => Steps::AlternatePairs,
            Format::F16 if shape.k == 4 => Steps::Scalar,
            Format::TF32 if shape.n == 16 => Steps::Of(4),
            _ => Steps::Of(16),
        };
        Accumulation { formats, steps }
    }

    /// `a` and `sums` are by rows and `b` by columns, each `k` long. `sums` holds C, and then D.
    pub(super) fn add_products(&self, a: &[u64], b: &[u64], Shape { m, n, k }: Shape, sums: &mut [u64]) {
        let [to, of_a, of_b, from] = self.formats;
        let add_c = |sum: u64, c: u64| to.pack(to.unpack(sum).add(from.unpack(c), NEAREST), NEAREST);
        let terms: Vec<usize> = (0..k).collect();
        match self.steps {
            Steps::Of(count) => {
                let (operands, wide) =
                    (Operands::new([of_a, of_b], [a, b], [k; 2]), if from == to { to } else { Format::F32 });
                convert_all(sums, wide, from);
                terms.chunks(count).for_each(|terms| operands.add_to(sums, wide, Precision::FULL, terms, &[]));
                convert_all(sums, to, wide);
            }
            Steps::AlternatePairs => {
                let (mut a, mut b, mut products) = (a.to_vec(), b.to_vec(), vec![0; sums.len()]);
                convert_all(&mut a, Format::F16, of_a);
                convert_all(&mut b, Format::F16, of_b);
                let operands = Operands::new([Format::F16; 2], [&a, &b], [k; 2]);
                let (lower, upper): (Vec<_>, Vec<_>) = terms.iter().partition(|&at| at / 2 % 2 == 0);
                [lower, upper].iter().for_each(|terms| operands.add_to(&mut products, to, Precision::FULL, terms, &[]));
                sums.iter_mut().zip(products).for_each(|(c, sum)| *c = add_c(sum, *c));
            }
            Steps::Scalar => {
                let single = |format, raw| f32::from_bits(Format::F32.convert(format, raw) as u32);
                let [a, b] = [a, b].map(|all| all.iter().map(|&raw| single(Format::F16, raw)).collect::<Vec<_>>());
                each_sum(Shape { m, n, k }, &a, &b, sums, |row, column, c| {
                    if to == Format::F32 {
                        return add_c(chain(row, column, 0.0).to_bits().into(), c);
                    }
                    let pairs = row.chunks(2).zip(column.chunks(2));
                    let sum = pairs.fold(single(from, c), |sum, (x, y)| sum + chain(x, y, -0.0));
                    to.convert(Format::F32, sum.to_bits().into())
                });
            }
        }
    }
}

fn convert_all(all: &mut [u64], to: Format, from: Format) {
    all.iter_mut().filter(|_| to != from).for_each(|raw| *raw = to.convert(from, *raw));
}

fn chain(row: &[f32], column: &[f32], start: f32) -> f32 {
    row.iter().zip(column).fold(start, |sum, (x, y)| x.mul_add(*y, sum))
}

/// Replaces each sum by what `dot` makes of its row, its column and itself. The matrices may be several, end to end.
pub(super) fn each_sum<T>(shape: Shape, a: &[T], b: &[T], sums: &mut [u64], dot: impl Fn(&[T], &[T], u64) -> u64) {
    let Shape { m, n, k } = shape;
    for (index, (row, sums)) in a.chunks(k).zip(sums.chunks_mut(n)).enumerate() {
        b[index / m * n * k..].chunks(k).zip(sums).for_each(|(column, sum)| *sum = dot(row, column, *sum));
    }
}
