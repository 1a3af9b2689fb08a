//! Levels 2 and 3, but for the solvers. Nearly all are `C = alpha A B + beta C`, and differ in how their arrays are stored.

use super::arguments::Argument;
use super::{EXECUTION_FAILED, INVALID_VALUE, NOT_SUPPORTED, compute};
use crate::arithmetic::Arithmetic;
use crate::array::{Array, Rest, Scalar};
use crate::call::{Call, Done, refuse, require};
use crate::functions::Row;
use crate::matrix::Op;
use crate::number::{Complex, Real, Type};

/// The `cublasMath_t` with which floats may be cut down to ten bits.
const REDUCED_MODES: [i32; 2] = [1, 3];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    ("[SDCZ]gemv_v2+", "handle trans m n alpha A lda x incx beta y incy", gemv),
    ("[SDCZ]gemvBatched+ HS[HS]gemvBatched+ TS[TS]gemvBatched+", "handle trans m n alpha A lda x incx beta y incy batch", gemv),
    ("[SDCZ]gemvStridedBatched+ HS[HS]gemvStridedBatched+ TS[TS]gemvStridedBatched+",
        "handle trans m n alpha A lda strideA x incx stridex beta y incy stridey batch", gemv),
    ("[SDCZ]gbmv_v2+", "handle trans m n kl ku alpha A lda x incx beta y incy", gbmv),
    ("[SDCZ]symv_v2+ [CZ]hemv_v2+", "handle uplo n alpha A lda x incx beta y incy", symv),
    ("[SD]sbmv_v2+ [CZ]hbmv_v2+", "handle uplo n diagonals alpha A lda x incx beta y incy", symv),
    ("[SD]spmv_v2+ [CZ]hpmv_v2+", "handle uplo n alpha A x incx beta y incy", symv),
    ("[SDCZ]trmv_v2+", "handle uplo trans diag n A lda x incx", trmv),
    ("[SDCZ]tbmv_v2+", "handle uplo trans diag n diagonals A lda x incx", trmv),
    ("[SDCZ]tpmv_v2+", "handle uplo trans diag n A x incx", trmv),
    ("[SD]ger_v2+ [CZ]geru_v2+ [CZ]gerc_v2+", "handle m n alpha x incx y incy A lda", ger),
    ("[SDCZ]syr_v2+ [CZ]her_v2+", "handle uplo n alpha x incx A lda", syr),
    ("[SD]spr_v2+ [CZ]hpr_v2+", "handle uplo n alpha x incx A", syr),
    ("[SDCZ]syr2_v2+ [CZ]her2_v2+", "handle uplo n alpha x incx y incy A lda", syr),
    ("[SD]spr2_v2+ [CZ]hpr2_v2+", "handle uplo n alpha x incx y incy A", syr),
    ("[SDCZ]gemm_v2+ Hgemm+ [CZ]gemm3m+", "handle transa transb m n k alpha A lda B ldb beta C ldc", gemm),
    ("[SDCZH]gemmBatched+ Cgemm3mBatched+", "handle transa transb m n k alpha A lda B ldb beta C ldc batch", gemm),
    ("[SDCZH]gemmStridedBatched+ Cgemm3mStridedBatched+",
        "handle transa transb m n k alpha A lda strideA B ldb strideB beta C ldc strideC batch", gemm),
    ("[SC]gemmEx+", "handle transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc", gemm),
    ("GemmEx+", "handle transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc compute algo", gemm),
    ("GemmBatchedEx+", "handle transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc batch compute algo", gemm),
    ("GemmStridedBatchedEx+",
        "handle transa transb m n k alpha A Atype lda strideA B Btype ldb strideB beta C Ctype ldc strideC batch compute algo",
        gemm),
    ("[SDCZ]symm_v2+ [CZ]hemm_v2+", "handle side uplo m n alpha A lda B ldb beta C ldc", symm),
    ("[SDCZ]trmm_v2+", "handle side uplo trans diag m n alpha A lda B ldb C ldc", symm),
    ("[SDCZ]syrk_v2+ [CZ]herk_v2+", "handle uplo trans n k alpha A lda beta C ldc", syrk),
    ("[SDCZ]syr2k_v2+ [CZ]her2k_v2+ [SDCZ]syrkx+ [CZ]herkx+", "handle uplo trans n k alpha A lda B ldb beta C ldc", syrk),
    ("[SDCZ]geam+", "handle transa transb m n alpha A lda beta B ldb C ldc", geam),
    ("[SDCZ]dgmm+", "handle side m n A lda x incx C ldc", dgmm),
    ("[SDCZ]tpttr", "handle uplo n AP A lda", repack),
    ("[SDCZ]trttp", "handle uplo n A lda AP", repack),
];

/// `result = alpha a b + beta result`.
struct Product {
    arithmetic: Arithmetic,
    alpha: Scalar,
    a: Array,
    b: Array,
    /// The product is added once more under this, which makes the sum symmetric.
    mirrored: Option<Op>,
    beta: Scalar,
    result: Array,
}

impl Product {
    /// None if there is nothing to do. Without an alpha that is 1, and without a beta 0. `scalars` has their types.
    fn new(call: &mut Call, [a, b, result]: [Array; 3], scalars: [Type; 2]) -> Done<Option<Self>> {
        if result.is_empty() || call.batch() == 0 {
            return Ok(None);
        }
        let alpha = if call.has("alpha") { call.scalar("alpha", scalars[0])? } else { Scalar::ONE };
        let beta = if call.has("beta") { call.scalar("beta", scalars[1])? } else { Scalar::ZERO };
        let mut arithmetic = call.arithmetic(scalars[0].part);
        if arithmetic.sums == Real::F32 && REDUCED_MODES.contains(&(call.handle()?.math_mode % 16)) {
            arithmetic.factors = Real::F16;
        }
        Ok(Some(Self { arithmetic, alpha, a, b, mirrored: None, beta, result }))
    }

    /// As in the reference BLAS, what a zero multiplies is not read.
    fn submit(self, call: &mut Call) -> Done {
        call.compute(move |memory, member| {
            let (alpha, beta, arithmetic) = (self.alpha.value(memory)?, self.beta.value(memory)?, self.arithmetic);
            let multiplies = alpha != Complex::ZERO && !self.a.is_empty();
            if !multiplies && beta == Complex::ONE {
                return Ok(());
            }
            let (result, mut terms) = (self.result.member(memory, member)?, Vec::new());
            result.prepare(memory)?;
            if multiplies {
                let a = self.a.member(memory, member)?.load(memory)?;
                let b = self.b.member(memory, member)?.load(memory)?;
                let product = arithmetic.multiply(memory, &a, &b)?;
                let mirror = |op| (if op == Op::Adjoint { alpha.conj() } else { alpha }, product.clone().under(op));
                terms.extend(self.mirrored.map(mirror));
                terms.push((alpha, product));
            }
            if beta != Complex::ZERO {
                terms.push((beta, result.load(memory)?));
            }
            let terms: Vec<_> = terms.iter().map(|(factor, matrix)| (*factor, matrix)).collect();
            result.store(memory, arithmetic.combine(result.shape, result.kind.is_complex, &terms), arithmetic.rounding)
        })
    }
}

fn multiply(call: &mut Call, arrays: [Array; 3]) -> Done {
    Product::new(call, arrays, [call.kind(); 2])?.map_or(Ok(()), |product| product.submit(call))
}

/// What the second factor of a symmetric product is taken under.
fn mirror(call: &Call) -> Op {
    if call.is_hermitian() { Op::Adjoint } else { Op::Transposed }
}

/// x and y, for a matrix of this shape under `trans`.
fn vectors(call: &Call, shape: (usize, usize)) -> [Array; 2] {
    let (rows, columns) = call.op("trans").turn(shape);
    [call.vector("x", columns), call.vector("y", rows)]
}

/// It looks at little, and says nothing.
fn gemv(call: &mut Call) -> Done {
    call.handle()?;
    let (shape, op) = ((call.size("m"), call.size("n")), call.op("trans"));
    let (mut a, [mut x, mut y]) = (call.matrix("A", op.turn(shape), op).array, vectors(call, shape));
    if a.is_empty() {
        return Ok(());
    }
    if call.size("lda") < shape.0 {
        return refuse(INVALID_VALUE, format!("lda is {}, and must be at least {}", call.int("lda"), shape.0));
    }
    require(call.int("batch") >= 0, EXECUTION_FAILED, "the batch's size is negative")?;
    if !(0..=2).contains(&call.option("trans")) || call.int("incy") == 0 {
        return call.lacks("an unknown operation or an incy of 0");
    }
    // `HSS` and the like are the types of A and x, of the sums, and of y.
    let letters = call.stem().split("gemv").next().unwrap_or_default().bytes();
    let letters: Vec<Type> = letters.cycle().take(3).map(Type::from_letter).collect();
    (a.kind, x.kind, y.kind) = (letters[0], letters[0], letters[2]);
    Product::new(call, [a, x, y], [letters[1]; 2])?.map_or(Ok(()), |product| product.submit(call))
}

fn gbmv(call: &mut Call) -> Done {
    let shape = (call.size("m"), call.size("n"));
    let (a, [x, y]) = (call.band("A", shape, call.size("kl"), call.size("ku"), Rest::Zeros), vectors(call, shape));
    call.check(&[&a])?;
    if a.array.is_empty() { Ok(()) } else { multiply(call, [a.array.under(call.op("trans")), x, y]) }
}

fn symv(call: &mut Call) -> Done {
    let n = call.size("n");
    let (a, [x, y]) = (call.symmetric("A", n), vectors(call, (n, n)));
    call.check(&[&a])?;
    multiply(call, [a.array, x, y])
}

fn trmv(call: &mut Call) -> Done {
    let (a, x) = (call.triangular(call.size("n")), call.vector("x", call.size("n")));
    call.check(&[&a])?;
    multiply(call, [a.array, x.clone(), x])
}

fn ger(call: &mut Call) -> Done {
    let (m, n, op) =
        (call.size("m"), call.size("n"), if call.stem().ends_with('c') { Op::Adjoint } else { Op::Transposed });
    let a = call.matrix("A", (m, n), Op::Plain);
    call.check(&[&a])?;
    let product = Product::new(call, [call.vector("x", m), call.vector("y", n).under(op), a.array], [call.kind(); 2])?;
    product.map_or(Ok(()), |product| Product { beta: Scalar::ONE, ..product }.submit(call))
}

fn syr(call: &mut Call) -> Done {
    let (n, op, has_two) = (call.size("n"), mirror(call), call.has("y"));
    let a = call.symmetric("A", n);
    call.check(&[&a])?;
    let alpha = if call.is_hermitian() && !has_two { call.kind().real() } else { call.kind() };
    let arrays = [call.vector("x", n), call.vector(if has_two { "y" } else { "x" }, n).under(op), a.array];
    let Some(product) = Product::new(call, arrays, [alpha; 2])? else { return Ok(()) };
    Product { beta: Scalar::ONE, mirrored: has_two.then_some(op), ..product }.submit(call)
}

fn gemm(call: &mut Call) -> Done {
    let [m, n, k] = ["m", "n", "k"].map(|name| call.size(name));
    let (a, b) = (call.matrix("A", (m, k), call.op("transa")), call.matrix("B", (k, n), call.op("transb")));
    let c = call.matrix("C", (m, n), Op::Plain);
    call.check(&[&a, &b, &c])?;
    let named =
        call.has("compute").then(|| compute::arithmetic(call.state.rounding, call.option("compute"))).transpose()?;
    let scalar = Type { part: named.map_or(call.kind().part, |it| it.sums), ..c.array.kind };
    if call.has("Atype") {
        let [of_a, of_b, of_c] = ["Atype", "Btype", "Ctype"].map(|name| Type::from_number(call.option(name)));
        let is_known = of_a == of_b && of_a.zip(of_c).is_some_and(|(a, c)| compute::multiplies(scalar.part, a, c));
        require(is_known, NOT_SUPPORTED, "it takes no such combination of types")?;
        let is_aligned = ["lda", "ldb", "A", "B"].iter().all(|name| call.word(name).is_multiple_of(4));
        require(is_aligned || scalar.part != Real::I32, NOT_SUPPORTED, "the columns of bytes are not aligned to 4")?;
    }
    let Some(product) = Product::new(call, [a.array, b.array, c.array], [scalar; 2])? else { return Ok(()) };
    let reduced = named.filter(|it| it.factors != it.sums);
    Product { arithmetic: reduced.unwrap_or(product.arithmetic), ..product }.submit(call)
}

/// And `trmm`.
fn symm(call: &mut Call) -> Done {
    let shape = (call.size("m"), call.size("n"));
    let order = if call.is_right() { shape.1 } else { shape.0 };
    let a = if call.has("diag") { call.triangular(order) } else { call.symmetric("A", order) };
    let (b, c) = (call.matrix("B", shape, Op::Plain), call.matrix("C", shape, Op::Plain));
    call.check(&[&a, &b, &c])?;
    multiply(call, if call.is_right() { [b.array, a.array, c.array] } else { [a.array, b.array, c.array] })
}

fn syrk(call: &mut Call) -> Done {
    let (n, k, op) = (call.size("n"), call.size("k"), mirror(call));
    let (left, right) = if call.op("trans") == Op::Plain { (Op::Plain, op) } else { (op, Op::Plain) };
    let (a, b) = (call.matrix("A", (n, k), left), call.matrix(if call.has("B") { "B" } else { "A" }, (k, n), right));
    let c = call.symmetric("C", n);
    call.check(&[&a, &b, &c])?;
    let beta = if call.is_hermitian() { call.kind().real() } else { call.kind() };
    let alpha = if call.has("B") { call.kind() } else { beta };
    let Some(product) = Product::new(call, [a.array, b.array, c.array], [alpha, beta])? else { return Ok(()) };
    Product { mirrored: call.stem().ends_with("2k").then_some(op), ..product }.submit(call)
}

/// `result = alpha a + beta b`. What a zero multiplies is not read.
pub(super) fn add(call: &mut Call, arithmetic: Arithmetic, terms: [(Scalar, Array); 2], result: Array) -> Done {
    call.compute(move |memory, _| result.store_sum(memory, arithmetic, &terms, 0))
}

fn geam(call: &mut Call) -> Done {
    let (shape, kind) = ((call.size("m"), call.size("n")), call.kind());
    let (a, b) = (call.matrix("A", shape, call.op("transa")), call.matrix("B", shape, call.op("transb")));
    let c = call.matrix("C", shape, Op::Plain);
    call.check(&[&a, &b, &c])?;
    if c.array.is_empty() {
        return Ok(());
    }
    let clashes = |Argument { array, .. }: &Argument| {
        array.address == c.array.address && (array.op != Op::Plain || array.layout != c.array.layout)
    };
    require(
        !clashes(&a) && !clashes(&b),
        INVALID_VALUE,
        "in place it cannot transpose, or change the leading dimension",
    )?;
    let terms = [(call.scalar("alpha", kind)?, a.array), (call.scalar("beta", kind)?, b.array)];
    add(call, call.arithmetic(kind.part), terms, c.array)
}

fn dgmm(call: &mut Call) -> Done {
    let (shape, is_right) = ((call.size("m"), call.size("n")), call.is_right());
    let (a, c) = (call.matrix("A", shape, Op::Plain), call.matrix("C", shape, Op::Plain));
    call.check(&[&a, &c])?;
    let (x, arithmetic) =
        (call.vector("x", if is_right { shape.1 } else { shape.0 }), call.arithmetic(call.kind().part));
    if c.array.is_empty() {
        return Ok(());
    }
    call.compute(move |memory, _| {
        let x = x.load(memory)?;
        let scaled = a.array.load(memory)?.map(|it, row, column| it * x.at(if is_right { column } else { row }, 0));
        let scaled = if x.is_complex() { arithmetic.rounded(scaled, 1) } else { scaled };
        c.array.store(memory, scaled, arithmetic.rounding)
    })
}

fn repack(call: &mut Call) -> Done {
    let [full, packed] = ["A", "AP"].map(|name| call.triangle(name, call.size("n"), Rest::Zeros));
    call.check(&[&full])?;
    let (to, from) = if call.stem().ends_with("tr") { (full.array, packed.array) } else { (packed.array, full.array) };
    let rounding = call.state.rounding;
    call.compute(move |memory, _| from.load(memory).and_then(|matrix| to.store(memory, matrix, rounding)))
}
