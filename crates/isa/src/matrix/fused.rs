//! How a tensor core sums: exact products, aligned to the largest and truncated, then added and rounded once.
//!
//! Eight neighbouring sums of a row go together, in loops that the compiler vectorises.

use std::hint::black_box;

use crate::float::{Format, Rounding};

const WIDTH: usize = 8;
/// The fraction bits of a factor from A, of one from B, and so of their product.
const A_BITS: u32 = 13;
const B_BITS: u32 = 12;
const TERM_BITS: u32 = A_BITS + B_BITS;
/// So many terms fit an `i32`, even of scaled factors.
const TERMS_PER_WORD: usize = 8;
/// Far enough down that a zero never decides the alignment.
const ZERO_EXPONENT: i32 = -900;

/// How many bits below the largest term's leading place take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Precision(u32);

impl Precision {
    pub(super) const FULL: Self = Self(TERM_BITS);
    /// The sum keeps no more than this either.
    pub(super) const HOPPER_FP8: Self = Self(13);
}

/// Eight numbers in fixed point. A subnormal is not normalised.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Numbers {
    size: [u32; WIDTH],
    /// All ones if it is negative.
    sign: [i32; WIDTH],
    exponent: [i32; WIDTH],
    /// Zero, one, an infinity or NaN, with the number's sign: enough to tell what a sum is that is not finite.
    class: [f32; WIDTH],
}

impl Numbers {
    #[inline(always)]
    fn new(format: Format, raw: [u32; WIDTH], fraction_bits: u32) -> Self {
        let (mut numbers, own_bits) = (Self::default(), format.fraction_bits());
        let [sign_bit, largest, infinity] =
            [format.sign_bit(), format.largest(), format.infinity()].map(|it| it as u32);
        let padding = if format == Format::TF32 { 13 } else { 0 };
        for (at, raw) in raw.into_iter().enumerate() {
            let (raw, bias) = (raw >> padding, format.bias() as i32);
            let size = raw & sign_bit.wrapping_sub(1);
            let binade = (size >> own_bits).max(1);
            numbers.size[at] = size.wrapping_sub(binade.wrapping_sub(1) << own_bits) << (fraction_bits - own_bits);
            numbers.sign[at] = i32::from(raw & sign_bit != 0).wrapping_neg();
            numbers.exponent[at] = if size == 0 { ZERO_EXPONENT } else { (binade as i32).wrapping_sub(bias) };
            let beyond = if size == infinity { f32::INFINITY } else { f32::NAN };
            let class = if size > largest { beyond } else { f32::from(size != 0) };
            numbers.class[at] = f32::from_bits(class.to_bits() | (numbers.sign[at] as u32) << 31);
        }
        numbers
    }

    #[inline(always)]
    fn is_finite(&self) -> bool {
        self.class.iter().fold(true, |all, class| all & class.is_finite())
    }

    /// Exact for factors of a few bits.
    fn scale(&mut self, at: usize, by: &Self, fraction_bits: u32) {
        self.size[at] = (self.size[at] * by.size[0]) >> fraction_bits;
        self.exponent[at] = if self.size[at] == 0 { ZERO_EXPONENT } else { self.exponent[at] + by.exponent[0] };
        self.class[at] *= by.class[0];
    }
}

/// One element of A, and where along K its partners in B lie.
#[derive(Clone, Copy, Default)]
struct Factor {
    size: u32,
    sign: i32,
    exponent: i32,
    class: f32,
    place: usize,
}

/// A and B, unpacked. Their rows and columns are multiples of eight in number.
pub(super) struct Operands {
    /// Row after row.
    a: Vec<Numbers>,
    /// For each eight columns, their elements along K.
    b: Vec<Numbers>,
    /// The elements in a row of A, and in a column of B. A sparse A has fewer.
    lengths: [usize; 2],
    is_finite: bool,
}

impl Operands {
    /// A by rows and B by columns.
    pub(super) fn new(formats: [Format; 2], raw: [&[u64]; 2], lengths: [usize; 2]) -> Self {
        unpack(formats, raw, lengths)
    }

    pub(super) fn negate(&mut self) {
        for numbers in &mut self.a {
            (numbers.sign, numbers.class) = (numbers.sign.map(|sign| !sign), numbers.class.map(|class| -class));
        }
    }

    /// The scales of A, then of B, are each for an equal run of its elements.
    pub(super) fn scale(&mut self, format: Format, scales: [Vec<u64>; 2]) {
        let k = self.lengths[1];
        for (is_b, (numbers, scales)) in
            [false, true].into_iter().zip([&mut self.a, &mut self.b].into_iter().zip(scales))
        {
            let (run, bits) = (numbers.len() * WIDTH / scales.len(), if is_b { B_BITS } else { A_BITS });
            for (first, raw) in (0..).step_by(run).zip(scales) {
                let by = Numbers::new(format, [raw as u32; WIDTH], bits);
                self.is_finite &= by.is_finite();
                for at in first..first + run {
                    let (group, at) = if is_b { (at / k / WIDTH * k + at % k, at / k) } else { (at / WIDTH, at) };
                    numbers[group].scale(at % WIDTH, &by, bits);
                }
            }
        }
    }

    /// Adds to `sums`, which is by rows, the products of the elements that `terms` picks from each row of A. A sparse A
    /// has `places`: where each of its elements lies along K.
    pub(super) fn add_to(&self, sums: &mut [u64], to: Format, precision: Precision, terms: &[usize], places: &[usize]) {
        add_products(self, sums, to, precision, terms, places);
    }
}

crate::vectorised! {
    fn unpack(formats: [Format; 2], raw: [&[u64]; 2], lengths: [usize; 2]) -> Operands {
        let (mut a, mut b) = (Vec::with_capacity(raw[0].len() / WIDTH), Vec::with_capacity(raw[1].len() / WIDTH));
        let (mut is_finite, k) = (true, lengths[1]);
        for raw in raw[0].as_chunks::<WIDTH>().0 {
            let numbers = Numbers::new(formats[0], narrowed(raw), A_BITS);
            is_finite &= numbers.is_finite();
            a.push(numbers);
        }
        let mut across = vec![[0; WIDTH]; k];
        for columns in raw[1].chunks_exact(WIDTH * k) {
            for (at, column) in columns.chunks_exact(k).enumerate() {
                across.iter_mut().zip(column).for_each(|(across, &raw)| across[at % WIDTH] = raw as u32);
            }
            for &raw in &across {
                let numbers = Numbers::new(formats[1], raw, B_BITS);
                is_finite &= numbers.is_finite();
                b.push(numbers);
            }
        }
        Operands { a, b, lengths, is_finite }
    }
}

#[inline(always)]
fn narrowed(raw: &[u64; WIDTH]) -> [u32; WIDTH] {
    each(|at| raw[at] as u32)
}

#[inline(always)]
fn each<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; WIDTH] {
    let mut values = [T::default(); WIDTH];
    for (at, slot) in values.iter_mut().enumerate() {
        *slot = value(at);
    }
    values
}

crate::vectorised! {
    fn add_products(operands: &Operands, sums: &mut [u64], to: Format, precision: Precision, terms: &[usize], places: &[usize]) {
        let Operands { a, b, lengths: [stored, k], is_finite } = operands;
        let mut factors = vec![Factor::default(); terms.len()];
        for (row, sums) in sums.chunks_exact_mut(b.len() / k * WIDTH).enumerate() {
            for (factor, &term) in factors.iter_mut().zip(terms) {
                let at = row * stored + term;
                let (x, own, place) = (&a[at / WIDTH], at % WIDTH, places.get(at).copied().unwrap_or(term));
                *factor = Factor { size: x.size[own], sign: x.sign[own], exponent: x.exponent[own], class: x.class[own], place };
            }
            for (group, sums) in sums.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
                let (columns, addend) = (&b[group * k..][..*k], Numbers::new(to, narrowed(sums), TERM_BITS));
                let mut top = addend.exponent;
                for x in &factors {
                    let y = &columns[x.place];
                    top = each(|at| top[at].max(x.exponent.wrapping_add(y.exponent[at])));
                }
                // Left in sight of the doubles below, these integers would go four at a time too.
                let top = black_box(top);
                let last = each(|at| top[at].wrapping_add((TERM_BITS - precision.0) as i32));
                let aligned = |at: usize, size: u32, exponent: i32, sign: i32| {
                    (size.unbounded_shr(last[at].wrapping_sub(exponent) as u32) as i32 ^ sign).wrapping_sub(sign)
                };
                let part = black_box(each(|at| aligned(at, addend.size[at], addend.exponent[at], addend.sign[at])));
                let mut total = each(|at| f64::from(part[at]));
                for factors in factors.chunks(TERMS_PER_WORD) {
                    let mut part = [0i32; WIDTH];
                    for x in factors {
                        let y = &columns[x.place];
                        part = each(|at| {
                            let (size, exponent) = (x.size.wrapping_mul(y.size[at]), x.exponent.wrapping_add(y.exponent[at]));
                            part[at].wrapping_add(aligned(at, size, exponent, x.sign ^ y.sign[at]))
                        });
                    }
                    let part = black_box(part);
                    total = each(|at| total[at] + f64::from(part[at]));
                }
                let unit = |at: usize| f64::from_bits(u64::from(top[at].wrapping_add(1023 - precision.0 as i32) as u32) << 52);
                *sums = rounded(each(|at| total[at] * unit(at)), to, precision);
                if !(*is_finite && addend.is_finite()) {
                    let mut rough = addend.class;
                    for x in &factors {
                        let y = &columns[x.place];
                        rough = each(|at| rough[at] + x.class * y.class[at]);
                    }
                    for (sum, rough) in sums.iter_mut().zip(rough).filter(|(_, rough)| !rough.is_finite()) {
                        *sum = to.convert(Format::F32, rough.to_bits().into());
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn rounded(exact: [f64; WIDTH], to: Format, precision: Precision) -> [u64; WIDTH] {
    let is_normal = |size: f64| (size == 0.0) | (size >= f32::MIN_POSITIVE.into()) & (size <= f32::MAX.into());
    if to != Format::F32 || !exact.iter().fold(true, |all, exact| all & is_normal(exact.abs())) {
        return exact.map(|exact| rounded_in_general(exact, to, precision));
    }
    let kept = u64::MAX << (52 - precision.0.min(23));
    each(|at| (f64::from_bits(exact[at].to_bits() & kept) as f32).to_bits().into())
}

/// An f32 is truncated unless it overflows, and no zero is negative.
fn rounded_in_general(exact: f64, to: Format, precision: Precision) -> u64 {
    let raw = if to == Format::F32 && exact.abs() < 2f64.powi(128) {
        let lost = 23u32.saturating_sub(precision.0);
        to.pack(Format::F64.unpack(exact.to_bits()), Rounding::TowardZero) >> lost << lost
    } else {
        to.convert(Format::F64, exact.to_bits())
    };
    if to.abs(raw) == 0 { 0 } else { raw }
}
