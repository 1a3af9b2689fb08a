//! Triangular systems, and the batched LU factorisation with what builds on it.

use warpdiff_device::Workspace;

use super::arguments::Argument;
use super::{EXECUTION_FAILED, INVALID_VALUE};
use crate::arithmetic::{Arithmetic, PLAIN, Rounding};
use crate::array::{Array, Batching, Scalar};
use crate::call::{Call, Done, Ran, refuse, require};
use crate::functions::Row;
use crate::matrix::{Matrix, Op};
use crate::number::{Complex, Real};

const LARGEST_INVERSE: usize = 32;

pub(super) const ROWS: &[Row] = &[
    ("[SDCZ]trsv_v2+", "handle uplo trans diag n A lda x incx", trsm),
    ("[SDCZ]tbsv_v2+", "handle uplo trans diag n diagonals A lda x incx", trsm),
    ("[SDCZ]tpsv_v2+", "handle uplo trans diag n A x incx", trsm),
    ("[SDCZ]trsm_v2+", "handle side uplo trans diag m n alpha A lda B ldb", trsm),
    ("[SDCZ]trsmBatched+", "handle side uplo trans diag m n alpha A lda B ldb batch", trsm),
    ("[SDCZ]getrfBatched", "handle n A lda pivots info batch", getrf),
    ("[SDCZ]getriBatched", "handle n A lda pivots C ldc info batch", invert),
    ("[SDCZ]matinvBatched", "handle n A lda C ldc info batch", invert),
    ("[SDCZ]getrsBatched", "handle trans n nrhs A lda pivots B ldb info batch", getrs),
];

fn spend(memory: &mut Workspace, a: &Matrix, columns: usize) -> Ran {
    memory.spend((a.re.len() as u64 * PLAIN).saturating_mul(columns as u64))
}

/// Solves with one triangle of `a`, in place.
fn substitute(a: &Matrix, is_upper: bool, is_unit: bool, b: &mut Matrix) {
    let n = a.rows;
    for (column, step) in (0..b.columns).flat_map(|column| (0..n).map(move |step| (column, step))) {
        let (at, rest) = if is_upper { (n - 1 - step, 0..n - 1 - step) } else { (step, step + 1..n) };
        let x = if is_unit { b.at(at, column) } else { divide(b.at(at, column), a.at(at, at)) };
        b.set(at, column, x);
        rest.for_each(|row| b.set(row, column, b.at(row, column) - a.at(row, at) * x));
    }
}

/// A real divisor's square may overflow, and its zero gives an infinity.
fn divide(a: Complex, b: Complex) -> Complex {
    if a.im == 0.0 && b.im == 0.0 { (a.re / b.re).into() } else { a.fdiv(b) }
}

/// Rounding errors grow with a system's condition. So the system is solved again with each element moved by one rounding,
/// and the slack is how far that moves the solution.
fn solution(arithmetic: Arithmetic, a: &Matrix, solve: impl Fn(&Matrix) -> Matrix) -> Matrix {
    let moved = |it: Complex, row: usize, column: usize| {
        it * (1.0
            + arithmetic.factors.epsilon() * if (row * 7 + column * column).is_multiple_of(3) { 2.0 } else { -1.0 })
    };
    let (x, other) = (solve(a), solve(&a.map(moved)));
    let spread = x.map(|it, row, column| it - other.at(row, column)).typical();
    let x = arithmetic.rounded(x, a.rows);
    Matrix { slack: x.slack.map(|slack| slack + 2.0 * spread), ..x }
}

fn trsm(call: &mut Call) -> Done {
    let (shape, is_right) = ((call.size("m"), call.size("n")), call.is_right());
    let a = call.triangular(if call.has("m") && !is_right { shape.0 } else { shape.1 });
    let b = match call.has("B") {
        true => call.matrix("B", shape, Op::Plain),
        false => Argument { array: call.vector("x", shape.1), leading: None },
    };
    call.check(&[&a, &b])?;
    if b.array.is_empty() || call.batch() == 0 {
        return Ok(());
    }
    let alpha = if call.has("alpha") { call.scalar("alpha", call.kind())? } else { Scalar::ONE };
    // `x a = b` is solved as its transpose.
    let turn = if is_right { Op::Transposed } else { Op::Plain };
    let (is_upper, arithmetic) =
        (call.is_upper() ^ (a.array.op != Op::Plain) ^ is_right, call.arithmetic(call.kind().part));
    call.compute(move |memory, member| {
        let (alpha, place) = (alpha.value(memory)?, b.array.member(memory, member)?);
        if alpha == Complex::ZERO {
            return place.store_sum(memory, arithmetic, &[], 0);
        }
        let a = a.array.member(memory, member)?.load(memory)?.under(turn);
        let b = place.load(memory)?.map(|it, _, _| alpha * it).under(turn);
        spend(memory, &a, b.columns)?;
        let x = solution(arithmetic, &a, |a| {
            let mut x = b.clone();
            substitute(a, is_upper, false, &mut x);
            x
        });
        place.store(memory, x.under(turn), arithmetic.rounding)
    })
}

fn swap_rows(matrix: &mut Matrix, first: usize, second: usize) {
    for column in 0..matrix.columns {
        let (a, b) = (matrix.at(first, column), matrix.at(second, column));
        matrix.set(first, column, b);
        matrix.set(second, column, a);
    }
}

/// L and U in one matrix, with the row that each was swapped for. Of pivots that are as large, a card may take any.
fn factorise(mut a: Matrix, pivots: bool, arithmetic: Arithmetic) -> (Matrix, Vec<usize>) {
    let lean = if arithmetic.rounding == Rounding::Scattered { 4.0 * arithmetic.sums.epsilon() } else { 0.0 };
    let (n, mut swaps) = (a.rows, Vec::new());
    for at in 0..n {
        let size = |row: &usize| -a.at(*row, at).norm() * (1.0 + lean * *row as f64);
        let best = (at..if pivots { n } else { at }).min_by(|x, y| size(x).total_cmp(&size(y))).unwrap_or(at);
        swap_rows(&mut a, at, best);
        swaps.push(best);
        let pivot = a.at(at, at);
        if pivot == Complex::ZERO {
            continue;
        }
        (at + 1..n).for_each(|row| a.set(row, at, divide(a.at(row, at), pivot)));
        for column in at + 1..n {
            (at + 1..n).for_each(|row| a.set(row, column, a.at(row, column) - a.at(row, at) * a.at(at, column)));
        }
    }
    (a, swaps)
}

fn solve_factorised(lu: &Matrix, swaps: &[usize], op: Op, mut b: Matrix) -> Matrix {
    let (lu, is_plain) = (lu.clone().under(op), op == Op::Plain);
    swaps.iter().enumerate().filter(|_| is_plain).for_each(|(row, &other)| swap_rows(&mut b, row, other));
    substitute(&lu, false, is_plain, &mut b);
    substitute(&lu, true, !is_plain, &mut b);
    swaps.iter().enumerate().rev().filter(|_| !is_plain).for_each(|(row, &other)| swap_rows(&mut b, row, other));
    b
}

/// So many `int`s for each member of the batch.
fn integers(call: &Call, name: &str, count: usize) -> Array {
    let array = Array::packed(&format!("its {name}"), call.word(name), Real::I32.into(), count);
    Array { batching: Batching::Strided(count as i64), ..array }
}

fn load_swaps(memory: &mut Workspace, pivots: &Array, member: usize) -> Ran<Vec<usize>> {
    if pivots.address == 0 {
        return Ok(Vec::new());
    }
    let rows = pivots.member(memory, member)?.load(memory)?;
    Ok(rows.parts().map(|row| (row as usize).clamp(1, rows.rows) - 1).collect())
}

/// The number of the first zero on U's diagonal, or 0.
fn singularity(lu: &Matrix) -> Matrix {
    Matrix::of_reals(vec![(0..lu.rows).find(|&at| lu.at(at, at) == Complex::ZERO).map_or(0.0, |at| at as f64 + 1.0)])
}

/// These name the last wrong argument, with a minus. False if there is nothing to do.
fn check_batch(call: &mut Call, arguments: &[&Argument]) -> Done<bool> {
    call.handle()?;
    let is_empty = call.int("n") == 0 || call.int("batch") == 0;
    if let Some((at, reason)) = call.faults(arguments).pop().filter(|_| !is_empty) {
        let (letter, name) = call.stem().trim_end_matches("Batched").split_at(1);
        call.complain(&format!("{letter}BATCHED_{} ", name.to_uppercase()), -(at as i64), reason)?;
    }
    Ok(!is_empty)
}

fn getrf(call: &mut Call) -> Done {
    let n = call.size("n");
    let a = call.matrix("A", (n, n), Op::Plain);
    if !check_batch(call, &[&a])? {
        return Ok(());
    }
    let (pivots, info, arithmetic) =
        (integers(call, "pivots", n), integers(call, "info", 1), call.arithmetic(call.kind().part));
    call.compute(move |memory, member| {
        let (place, rounding) = (a.array.member(memory, member)?, arithmetic.rounding);
        let a = place.load(memory)?;
        spend(memory, &a, n)?;
        let (lu, swaps) = factorise(a, pivots.address != 0, arithmetic);
        if pivots.address != 0 {
            let rows = Matrix::of_reals(swaps.iter().map(|&row| row as f64 + 1.0).collect());
            pivots.member(memory, member)?.store(memory, rows, rounding)?;
        }
        if info.address != 0 {
            info.member(memory, member)?.store(memory, singularity(&lu), rounding)?;
        }
        place.store(memory, arithmetic.rounded(lu, n * n), rounding)
    })
}

fn invert(call: &mut Call) -> Done {
    let (n, is_factorised) = (call.size("n"), call.has("pivots"));
    let [a, c] = ["A", "C"].map(|name| call.matrix(name, (n, n), Op::Plain));
    if !check_batch(call, &[&a, &c])? {
        return Ok(());
    }
    require(is_factorised || n <= LARGEST_INVERSE, INVALID_VALUE, "n is more than 32")?;
    let (pivots, info, arithmetic) =
        (integers(call, "pivots", n), integers(call, "info", 1), call.arithmetic(call.kind().part));
    call.compute(move |memory, member| {
        let a = a.array.member(memory, member)?.load(memory)?;
        spend(memory, &a, 3 * n)?;
        let (lu, swaps) =
            if is_factorised { (a, load_swaps(memory, &pivots, member)?) } else { factorise(a, true, arithmetic) };
        let identity = Matrix::from_fn((n, n), lu.is_complex(), |row, column| f64::from(row == column).into());
        let inverse = solution(arithmetic, &lu, |lu| solve_factorised(lu, &swaps, Op::Plain, identity.clone()));
        info.member(memory, member)?.store(memory, singularity(&lu), arithmetic.rounding)?;
        c.array.member(memory, member)?.store(memory, inverse, arithmetic.rounding)
    })
}

/// Its `info` is on the host, and names the first wrong argument.
fn getrs(call: &mut Call) -> Done {
    call.handle()?;
    let (n, op) = (call.size("n"), call.op("trans"));
    let (a, b) = (call.matrix("A", (n, n), Op::Plain), call.matrix("B", (n, call.size("nrhs")), Op::Plain));
    let fault = call.faults(&[&a, &b]).into_iter().find(|(at, _)| call.position("batch") != Some(*at));
    call.put("info", &fault.as_ref().map_or(0, |(at, _)| -(*at as i32)).to_le_bytes())?;
    match fault {
        Some((_, reason)) => return refuse(INVALID_VALUE, reason),
        None if b.array.is_empty() => return Ok(()),
        None if call.int("batch") < 0 => return call.lacks("a negative size for the batch"),
        None => require(call.batch() > 0, EXECUTION_FAILED, "the batch is empty")?,
    }
    let (pivots, arithmetic) = (integers(call, "pivots", n), call.arithmetic(call.kind().part));
    call.compute(move |memory, member| {
        let (lu, place) = (a.array.member(memory, member)?.load(memory)?, b.array.member(memory, member)?);
        let (swaps, b) = (load_swaps(memory, &pivots, member)?, place.load(memory)?);
        spend(memory, &lu, 2 * b.columns)?;
        let x = solution(arithmetic, &lu, |lu| solve_factorised(lu, &swaps, op, b.clone()));
        place.store(memory, x, arithmetic.rounding)
    })
}
