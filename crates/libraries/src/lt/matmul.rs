//! `D = epilogue(alpha A B + beta C)`, the search for an algorithm, and the sum of two matrices.

use super::epilogue::Epilogue;
use super::{Described, MATMUL, PREFERENCE, TRANSFORM, check_handle, described, descriptor};
use crate::arithmetic::Arithmetic;
use crate::array::{Array, Scalar};
use crate::blas::{INVALID_VALUE, NOT_SUPPORTED, compute};
use crate::call::{Call, Done, require};
use crate::functions::Row;
use crate::matrix::{Matrix, Op};
use crate::number::{Complex, Real, Type};

pub(super) const ROWS: &[Row] = &[
    ("Matmul", "handle operation alpha A Adesc B Bdesc beta C Cdesc D Ddesc algo workspace size stream", matmul),
    ("MatmulAlgoGetHeuristic", "handle operation Adesc Bdesc Cdesc Ddesc preference wanted results found", search),
    ("MatrixTransform", "handle operation alpha A Adesc beta B Bdesc C Cdesc stream", transform),
];

// The attributes of a product.
const COMPUTE_TYPE: u8 = 0;
const SCALE_TYPE: u8 = 1;
const POINTER_MODE: u8 = 2;
const OPERATIONS: [u8; 3] = [3, 4, 5];
const FILL_MODE: u8 = 6;
/// Of A, B, C and D.
const SCALES: [u8; 4] = [17, 18, 19, 20];
const LARGEST_OF_D: u8 = 21;
/// Of the auxiliary output, and by blocks.
const OTHER_SCALING: [u8; 9] = [23, 24, 31, 32, 33, 34, 35, 36, 37];

const FULL: i32 = 2;
const FIRST_WITH_FLOAT8: u32 = 89;
/// Of a `cublasLtMatmulHeuristicResult_t`. All zeros say that it needs no workspace, and succeeded.
const RESULT_BYTES: usize = 96;

/// A product whose descriptors agree.
struct Problem {
    arithmetic: Arithmetic,
    scalar: Type,
    on_device: bool,
    arrays: [Array; 4],
    batch: i32,
    scales: [Scalar; 4],
    largest: Option<Array>,
    epilogue: Epilogue,
    /// No algorithm fits it, and why.
    unserved: Option<&'static str>,
}

fn problem(call: &Call) -> Done<Problem> {
    check_handle(call)?;
    let it = descriptor(call, "operation", &MATMUL)?;
    let c = described(call, "C", if call.word("Cdesc") == 0 { "Ddesc" } else { "Cdesc" })?;
    let (a, b, d) = (described(call, "A", "Adesc")?, described(call, "B", "Bdesc")?, described(call, "D", "Ddesc")?);
    let [op_a, op_b, op_c] = OPERATIONS.map(|attribute| Op::from_number(it.option(attribute)));
    let ((m, k), (inner, n)) = (op_a.turn(a.array.shape), op_b.turn(b.array.shape));
    let fit = k == inner && c.array.shape == (m, n) && d.array.shape == (m, n);
    require(fit, INVALID_VALUE, "the shapes of the four layouts do not fit each other")?;
    require(c.is_row_major == d.is_row_major, INVALID_VALUE, "C and D have different orders")?;
    require(
        [&a, &b, &c].iter().all(|it| it.batch == d.batch),
        INVALID_VALUE,
        "the layouts have different batch counts",
    )?;
    require(op_c == Op::Plain, NOT_SUPPORTED, "C cannot be transposed")?;
    if it.option(FILL_MODE) != FULL || OTHER_SCALING.iter().any(|&attribute| it.word(attribute) != 0) {
        return call.lacks("a fill mode, or scales by blocks or for the auxiliary output");
    }

    let mut arithmetic = compute::arithmetic(call.state.rounding, it.option(COMPUTE_TYPE))?;
    let ([of_a, of_b, of_c, of_d], sums) = ([&a, &b, &c, &d].map(|it| it.array.kind), arithmetic.sums);
    let (is_float8, gives_bytes) = (of_a.part.is_float8(), [of_a, of_b, of_d] == [Real::I8.into(); 3]);
    let is_known = if is_float8 {
        let is_wide = |kind: Type| [Real::F16, Real::Bf16, Real::F32].map(Type::from).contains(&kind);
        let gives = of_c == of_d || of_d.part.is_float8() && of_c.size() == 2;
        let takes = of_b.part.is_float8() && [of_a.part, of_b.part] != [Real::E5m2; 2];
        takes && is_wide(of_c) && gives && sums == Real::F32 && call.state.card.sm >= FIRST_WITH_FLOAT8
    } else {
        require(of_c == of_d, INVALID_VALUE, "C and D have different types")?;
        gives_bytes || of_a == of_b && compute::multiplies(sums, of_a, of_d)
    };
    require(is_known, NOT_SUPPORTED, "it takes no such combination of types")?;
    // Later cards than these take any.
    let is_turned = (op_a, op_b) == (Op::Transposed, Op::Plain) || call.state.card.sm >= 100 || a.is_row_major;
    require(!is_float8 || is_turned, NOT_SUPPORTED, "with 8-bit floats A must be transposed, and B not")?;
    let scalar = Type { part: if gives_bytes { Real::F32 } else { sums }, ..of_d };
    require(it.kind(SCALE_TYPE) == Some(scalar), INVALID_VALUE, "the scale type does not suit the compute type")?;
    let has_scales = SCALES.iter().any(|&attribute| it.word(attribute) != 0);
    require(is_float8 || !has_scales, INVALID_VALUE, "only 8-bit floats have scales")?;
    if it.option(POINTER_MODE) > 1 && sums == Real::I32 {
        return call.lacks("a vector for alpha");
    }
    // Their tensor cores keep fewer digits of a sum.
    arithmetic.factors = if is_float8 { Real::F16 } else { arithmetic.factors };

    let is_aligned = |to: i64, all: &[&Described]| {
        all.iter().all(|it| it.leading.wrapping_mul(it.array.kind.size() as i64) % to == 0)
    };
    let unserved = match () {
        () if it.option(POINTER_MODE) > 1 => Some("only integers can have a vector for alpha"),
        () if gives_bytes && sums != Real::I32 => Some("bytes are summed as integers"),
        () if is_float8 && !is_aligned(16, &[&a, &b, &c, &d]) => Some("a leading dimension is no multiple of 16 bytes"),
        () if sums == Real::I32 && !is_aligned(4, &[&a, &b]) => Some("a leading dimension is no multiple of 4"),
        () => None,
    };
    let float = |attribute, role| {
        Some(it.word(attribute)).filter(|&it| it != 0).map(|at| Array::packed(role, at, Real::F32.into(), 1))
    };
    Ok(Problem {
        epilogue: Epilogue::new(call, &it, &d, is_float8.then_some(of_c))?,
        scales: SCALES.map(|attribute| float(attribute, "a scale").map_or(Scalar::ONE, Scalar::OnDevice)),
        largest: float(LARGEST_OF_D, "the largest of D"),
        on_device: it.option(POINTER_MODE) == 1,
        batch: d.batch,
        arrays: [a.array.under(op_a), b.array.under(op_b), c.array, d.array],
        arithmetic,
        scalar,
        unserved,
    })
}

/// There is one algorithm. Another card has more, so that what a program prints of their number does not count.
fn search(call: &mut Call) -> Done {
    descriptor(call, "preference", &PREFERENCE)?;
    require(call.int("wanted") > 0, INVALID_VALUE, "no algorithm is asked for")?;
    let unserved = problem(call)?.unserved;
    let count = if unserved.is_some() { 0 } else { call.size("wanted").min(1 + usize::from(call.state.card.varied)) };
    call.put("results", &vec![0; count * RESULT_BYTES])?;
    call.put("found", &(count as i32).to_le_bytes())?;
    require(unserved.is_none(), NOT_SUPPORTED, unserved.unwrap_or_default())
}

fn matmul(call: &mut Call) -> Done {
    let it = problem(call)?;
    require(it.unserved.is_none(), NOT_SUPPORTED, it.unserved.unwrap_or_default())?;
    it.epilogue.check_pointers()?;
    let [alpha, beta] =
        [call.scalar_at("alpha", it.scalar, it.on_device)?, call.scalar_at("beta", it.scalar, it.on_device)?];
    if it.arrays[3].is_empty() {
        return Ok(());
    }
    call.submit(call.stream(), move |memory| {
        let ([a, b, c, d], arithmetic, mut largest) = (&it.arrays, it.arithmetic, 0f64);
        let alpha = alpha.value(memory)? * it.scales[0].value(memory)? * it.scales[1].value(memory)?;
        let beta = beta.value(memory)? * it.scales[2].value(memory)?;
        let scale = if d.kind.part.is_float8() { it.scales[3].value(memory)? } else { Complex::ONE };
        for member in 0..it.batch as usize {
            let d = d.member(memory, member)?;
            d.prepare(memory)?;
            let (a, b) = (a.member(memory, member)?.load(memory)?, b.member(memory, member)?.load(memory)?);
            let product = arithmetic.multiply(memory, &a, &b)?;
            let old = (beta != Complex::ZERO).then(|| c.member(memory, member)?.load(memory)).transpose()?;
            let terms: Vec<_> = [(alpha, &product)].into_iter().chain(old.iter().map(|old| (beta, old))).collect();
            let sum = arithmetic.combine(d.shape, d.kind.is_complex, &terms);
            let result = it.epilogue.apply(memory, arithmetic, member, [&a, &b], sum)?;
            largest = result.parts().map(f64::abs).fold(largest, f64::max);
            let result =
                if scale == Complex::ONE { result } else { arithmetic.combine(d.shape, false, &[(scale, &result)]) };
            d.store(memory, result, arithmetic.rounding)?;
        }
        let largest = arithmetic.rounded(Matrix::of_reals(vec![largest]), a.shape.0);
        it.largest.as_ref().map_or(Ok(()), |place| place.store(memory, largest, arithmetic.rounding))
    })
}

fn transform(call: &mut Call) -> Done {
    check_handle(call)?;
    let (it, c) = (descriptor(call, "operation", &TRANSFORM)?, described(call, "C", "Cdesc")?);
    let Some(scalar) = it.kind(0) else { return call.lacks("an unknown scale type") };
    let mut terms = Vec::new();
    for (factor, name, layout, op) in [("alpha", "A", "Adesc", 2), ("beta", "B", "Bdesc", 3)] {
        if call.word(layout) != 0 && call.word(factor) != 0 {
            let array = described(call, name, layout)?.array.under(Op::from_number(it.option(op)));
            require(array.op.turn(array.shape) == c.array.shape, INVALID_VALUE, "the layouts have different shapes")?;
            terms.push((call.scalar_at(factor, scalar, it.option(1) == 1)?, array));
        }
    }
    let arithmetic = Arithmetic::new(call.state.rounding, scalar.part);
    call.submit(call.stream(), move |memory| {
        (0..c.batch as usize)
            .try_for_each(|member| c.array.member(memory, member)?.store_sum(memory, arithmetic, &terms, member))
    })
}
