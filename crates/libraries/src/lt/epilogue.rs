//! What follows a product: a bias, an activation or its derivative, and what is kept for the backward pass.

use warpdiff_device::Workspace;

use super::{Described, Descriptor};
use crate::arithmetic::Arithmetic;
use crate::array::{Array, Batching, Layout};
use crate::blas::{INVALID_VALUE, NOT_SUPPORTED};
use crate::call::{Call, Done, Ran, require};
use crate::matrix::{Matrix, Op};
use crate::number::{Complex, Real, Type};

// The attributes of a product.
const EPILOGUE: u8 = 7;
const BIAS_POINTER: u8 = 8;
const BIAS_STRIDE: u8 = 10;
const AUX_POINTER: u8 = 11;
const AUX_LEADING: u8 = 12;
const AUX_STRIDE: u8 = 13;
const AUX_TYPE: u8 = 22;
const BIAS_TYPE: u8 = 26;

// The bits of a `cublasLtEpilogue_t`.
const RELU: i32 = 2;
const BIAS: i32 = 4;
const DRELU: i32 = 8;
const GELU: i32 = 32;
const DGELU: i32 = 64;
const AUX: i32 = 128;
const BGRADA: i32 = 256;
const BGRADB: i32 = 512;

const KNOWN: [i32; 14] = [
    1,
    RELU,
    BIAS,
    RELU | BIAS,
    RELU | AUX,
    RELU | AUX | BIAS,
    DRELU | AUX,
    GELU,
    GELU | BIAS,
    GELU | AUX,
    GELU | AUX | BIAS,
    DGELU | AUX,
    BGRADA,
    BGRADB,
];

/// How far a card's `tanh` may be off.
const GELU_SLACK: f64 = 1e-3;

pub(super) struct Epilogue {
    bits: i32,
    bias: Array,
    /// For ReLU, a bit for each element.
    aux: Array,
}

/// The approximation by `tanh`, and its derivative.
fn gelu(x: f64) -> (f64, f64) {
    let (scale, cubic) = (std::f64::consts::FRAC_2_PI.sqrt(), 0.044715);
    let tanh = (scale * (x + cubic * x.powi(3))).tanh();
    let slope = (1.0 - tanh * tanh) * scale * (1.0 + 3.0 * cubic * x * x);
    (0.5 * x * (1.0 + tanh), 0.5 * (1.0 + tanh + x * slope))
}

impl Epilogue {
    /// `with_float8` is the type of C, if A and B have 8 bits.
    pub fn new(call: &Call, it: &Descriptor, d: &Described, with_float8: Option<Type>) -> Done<Self> {
        let (bits, (m, n), own) = (it.option(EPILOGUE), d.array.shape, d.array.kind);
        if !KNOWN.contains(&bits) {
            return call.lacks(&format!("the epilogue {bits}"));
        }
        require(bits == 1 || !d.is_row_major, NOT_SUPPORTED, "an epilogue needs a D in the order of columns")?;
        let usual = match with_float8 {
            Some(of_c) if of_c.part == Real::F16 => of_c,
            Some(_) => Real::Bf16.into(),
            None if own.part == Real::I8 => Real::F32.into(),
            None => own,
        };
        let kind = it.kind(BIAS_TYPE).unwrap_or(usual);
        require(
            kind == usual || with_float8.is_some() || bits & BIAS == 0,
            INVALID_VALUE,
            "the bias must have the type of D",
        )?;
        let bias = Array::packed("its bias", it.word(BIAS_POINTER), kind, if bits == BGRADB { n } else { m });
        let (per_element, kind) =
            if bits & (RELU | DRELU) != 0 { (8, Real::U8.into()) } else { (1, it.kind(AUX_TYPE).unwrap_or(own)) };
        let step = |attribute| it.word(attribute).cast_signed() / per_element;
        let aux = Array {
            shape: (m.div_ceil(per_element as usize), n),
            layout: Layout::Strided { down: 1, across: step(AUX_LEADING) },
            batching: Batching::Strided(step(AUX_STRIDE)),
            ..Array::packed("its auxiliary matrix", it.word(AUX_POINTER), kind, 0)
        };
        Ok(Self { bits, bias: Array { batching: Batching::Strided(it.word(BIAS_STRIDE).cast_signed()), ..bias }, aux })
    }

    fn has(&self, bits: i32) -> bool {
        self.bits & bits != 0
    }

    /// A search for an algorithm does not need them yet.
    pub fn check_pointers(&self) -> Done {
        let has_bias = self.bias.address != 0;
        require(
            has_bias == self.has(BIAS | BGRADA | BGRADB),
            INVALID_VALUE,
            "the bias pointer does not suit the epilogue",
        )?;
        require(self.aux.address != 0 || !self.has(AUX), NOT_SUPPORTED, "the epilogue needs an auxiliary matrix")
    }

    pub fn apply(
        &self,
        memory: &mut Workspace,
        arithmetic: Arithmetic,
        member: usize,
        [a, b]: [&Matrix; 2],
        mut d: Matrix,
    ) -> Ran<Matrix> {
        let (bias, aux, rounding) =
            (self.bias.member(memory, member)?, self.aux.member(memory, member)?, arithmetic.rounding);
        if self.has(BGRADA | BGRADB) {
            let summed = if self.has(BGRADA) { a.clone() } else { b.clone().under(Op::Transposed) };
            let sums = arithmetic.multiply(memory, &summed, &Matrix::of_reals(vec![1.0; summed.columns]))?;
            bias.store(memory, sums, rounding)?;
        }
        if self.has(BIAS) {
            let bias = bias.load(memory)?;
            let spread = Matrix::from_fn(d.shape(), bias.is_complex(), |row, _| bias.at(row, 0));
            d = arithmetic.combine(d.shape(), d.is_complex(), &[(Complex::ONE, &d), (Complex::ONE, &spread)]);
        }
        if self.has(AUX) && self.has(GELU) {
            aux.store(memory, d.clone(), rounding)?;
        } else if self.has(AUX) && self.has(RELU) {
            let is_set = |row: usize, column| row < d.rows && d.at(row, column).re >= 0.0;
            let byte = |at, column| {
                (0..8).map(|bit| f64::from(u8::from(is_set(8 * at + bit, column)) << bit)).sum::<f64>().into()
            };
            aux.store(memory, Matrix::from_fn(aux.shape, false, byte), rounding)?;
        }
        let mut d = match self.has(DRELU | DGELU).then(|| aux.load(memory)).transpose()? {
            Some(kept) if self.has(DGELU) => d.map(|it, row, column| it * gelu(kept.at(row, column).re).1),
            Some(kept) => d.map(|it, row, column| it * f64::from(kept.at(row / 8, column).re as u8 >> (row % 8) & 1)),
            None if self.has(GELU) => d.map(|it, _, _| gelu(it.re).0.into()),
            None if self.has(RELU) => d.map(|it, _, _| if it.re < 0.0 { Complex::ZERO } else { it }),
            None => d,
        };
        if self.has(GELU | DGELU) {
            d.slack = Some(d.slack.unwrap_or(0.0) + GELU_SLACK * d.typical());
        }
        Ok(d)
    }
}
