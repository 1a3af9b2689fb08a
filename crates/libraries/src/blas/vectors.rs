//! Level 1. These routines refuse no size: they do nothing.

use warpdiff_device::{Command, Timing, Transfer, Workspace};

use super::{NOT_SUPPORTED, products};
use crate::arithmetic::Arithmetic;
use crate::array::{Array, Scalar};
use crate::call::{Call, Done, Ran, or_legacy, require};
use crate::functions::Row;
use crate::matrix::{Matrix, Op};
use crate::number::{Complex, Real, Type};

/// `cudaMemcpyDefault`.
const INFERRED: u32 = 4;

pub(super) const ROWS: &[Row] = &[
    ("I[sdcz]amax_v2+ I[sdcz]amin_v2+", "handle n x incx result", extreme),
    ("IamaxEx+ IaminEx+", "handle n x xtype incx result", extreme),
    ("[SD]asum_v2+ Scasum_v2+ Dzasum_v2+ [SD]nrm2_v2+ Scnrm2_v2+ Dznrm2_v2+", "handle n x incx result", norm),
    ("AsumEx+ Nrm2Ex+", "handle n x xtype incx result resulttype sumstype", norm),
    ("[SD]dot_v2+ [CZ]dotu_v2+ [CZ]dotc_v2+", "handle n x incx y incy result", dot),
    ("DotEx+ DotcEx+", "handle n x xtype incx y ytype incy result resulttype sumstype", dot),
    ("[SDCZ]axpy_v2+", "handle n alpha x incx y incy", scale),
    ("AxpyEx+", "handle n alpha alphatype x xtype incx y ytype incy sumstype", scale),
    ("[SDCZ]scal_v2+ Csscal_v2+ Zdscal_v2+", "handle n alpha x incx", scale),
    ("ScalEx+", "handle n alpha alphatype x xtype incx sumstype", scale),
    ("[SDCZ]copy_v2+ [SDCZ]swap_v2+", "handle n x incx y incy", copy),
    ("CopyEx+ SwapEx+", "handle n x xtype incx y ytype incy", copy),
    ("[SDCZ]rot_v2+ Csrot_v2+ Zdrot_v2+", "handle n x incx y incy c s", rotate),
    ("[SD]rotm_v2+", "handle n x incx y incy param", rotate),
    ("[SD]rotg_v2", "handle a b c s", find_rotation),
];

/// What x's type is summed in. An `Ex` routine must name that, and `others` lists the type that each further one must have.
fn sums(call: &mut Call, others: fn(Type, Type) -> Vec<(&'static str, Type)>) -> Done<Arithmetic> {
    call.handle()?;
    let x = call.kind_of("x");
    let wide = Type { part: if x.part == Real::F64 { Real::F64 } else { Real::F32 }, ..x };
    let is_float = x == wide || matches!(x.part, Real::F16 | Real::Bf16) && !x.is_complex;
    let is_right = |(name, kind): &(&str, Type)| !call.has(name) || Type::from_number(call.option(name)) == Some(*kind);
    let mut wanted = vec![("xtype", x), ("ytype", x), ("sumstype", wide)];
    for (name, kind) in others(x, wide) {
        wanted.retain(|(other, _)| *other != name);
        wanted.push((name, kind));
    }
    require(is_float && wanted.iter().all(is_right), NOT_SUPPORTED, "it takes no such combination of types")?;
    Ok(call.arithmetic(wide.part))
}

/// For the routines of one vector, to which an increment that is not positive means none.
fn lone(call: &Call) -> Array {
    call.vector("x", if call.int("incx") > 0 { call.size("n") } else { 0 })
}

/// A result for the host makes the call wait.
fn reduce(call: &mut Call, kind: Type, value: impl Fn(&mut Workspace) -> Ran<Matrix> + 'static) -> Done {
    let (place, rounding, handle) = (call.pointer("result")?, call.state.rounding, *call.handle()?);
    let is_on_device = call.points_to_device()?;
    let result = Array::packed("its result", if is_on_device { place } else { handle.result }, kind, 1);
    call.compute(move |memory, _| value(memory).and_then(|value| result.store(memory, value, rounding)))?;
    if !is_on_device {
        let transfer = Transfer { kind: INFERRED, stream: or_legacy(handle.stream), timing: Timing::Asynchronous };
        let (to, from, extent) = (place.into(), handle.result.into(), (kind.size() as u64).into());
        call.port.execute(Command::Copy { to, from, extent, transfer })?;
        call.port.execute(Command::SynchronizeStream(transfer.stream))?;
    }
    Ok(())
}

fn extreme(call: &mut Call) -> Done {
    sums(call, |_, _| Vec::new())?;
    let (x, sign) = (lone(call), if call.stem().contains("max") { -1.0 } else { 1.0 });
    reduce(call, if call.function.is_wide() { Real::I64 } else { Real::I32 }.into(), move |memory| {
        let x = x.load(memory)?;
        let best = x.elements().map(|it| sign * it.l1_norm()).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(Matrix::of_reals(vec![best.map_or(0.0, |(index, _)| index as f64 + 1.0)]))
    })
}

fn norm(call: &mut Call) -> Done {
    let is_sum = call.stem().contains("sum");
    let arithmetic = match is_sum {
        true => sums(call, |_, wide| vec![("resulttype", wide.real())])?,
        false => sums(call, |x, wide| vec![("resulttype", x.real()), ("sumstype", wide.real())])?,
    };
    let x = lone(call);
    reduce(call, call.kind_of("result").real(), move |memory| {
        let sizes = Matrix::of_reals(x.load(memory)?.parts().map(f64::abs).collect());
        if is_sum {
            let ones = Matrix::of_reals(vec![1.0; sizes.rows]).under(Op::Transposed);
            return arithmetic.multiply(memory, &ones, &sizes);
        }
        // The squares themselves may overflow.
        let largest = sizes.parts().filter(|it| it.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
        let root = sizes.parts().map(|it| (it / largest).powi(2)).sum::<f64>().sqrt();
        Ok(arithmetic.rounded(Matrix::of_reals(vec![largest * root]), sizes.rows))
    })
}

fn dot(call: &mut Call) -> Done {
    let arithmetic = sums(call, |x, _| vec![("resulttype", x)])?;
    let op = if call.stem().contains("otc") { Op::Adjoint } else { Op::Transposed };
    let (x, y) = (call.vector("x", call.size("n")).under(op), call.vector("y", call.size("n")));
    reduce(call, y.kind, move |memory| {
        let (x, y) = (x.load(memory)?, y.load(memory)?);
        arithmetic.multiply(memory, &x, &y)
    })
}

/// Many threads would write one element.
fn forbid_overlap(call: &Call, increments: &[&str]) -> Done {
    match call.size("n") > 1 && increments.iter().any(|name| call.int(name) == 0) {
        true => call.lacks("an increment of 0 for what it writes"),
        false => Ok(()),
    }
}

fn scale(call: &mut Call) -> Done {
    let arithmetic = sums(call, |_, wide| vec![("alphatype", wide)])?;
    let x = if call.has("y") { call.vector("x", call.size("n")) } else { lone(call) };
    if x.is_empty() {
        return Ok(());
    }
    let kind = call.kind_of("alpha");
    let alpha = call.scalar("alpha", if ["Csscal", "Zdscal"].contains(&call.stem()) { kind.real() } else { kind })?;
    if call.has("y") {
        forbid_overlap(call, &["incy"])?;
        let y = call.vector("y", x.shape.0);
        return products::add(call, arithmetic, [(alpha, x), (Scalar::ONE, y.clone())], y);
    }
    call.compute(move |memory, _| {
        let (alpha, old) = (alpha.value(memory)?, x.load(memory)?);
        x.store(memory, arithmetic.combine(x.shape, x.kind.is_complex, &[(alpha, &old)]), arithmetic.rounding)
    })
}

/// Bytes are moved as they are.
fn copy(call: &mut Call) -> Done {
    sums(call, |_, _| Vec::new())?;
    let swaps = call.stem().contains("wap");
    forbid_overlap(call, &["incy", "incx"][..1 + usize::from(swaps)])?;
    let [x, y] = ["x", "y"].map(|name| call.vector(name, call.size("n")).whole());
    call.compute(move |memory, _| {
        for (to, from) in [(&y, &x), (&x, &y)].into_iter().take(1 + usize::from(swaps)) {
            let Some((to, from)) = to.as_ref().zip(from.as_ref()) else { continue };
            let bytes = memory.read(from)?;
            memory.write(to, bytes)?;
        }
        Ok(())
    })
}

fn rotate(call: &mut Call) -> Done {
    let (arithmetic, kind) = (sums(call, |_, _| Vec::new())?, call.kind());
    if call.size("n") == 0 {
        return Ok(());
    }
    forbid_overlap(call, &["incx", "incy"])?;
    let mut given = Vec::new();
    if !call.has("param") {
        let sine = if ["Csrot", "Zdrot"].contains(&call.stem()) { kind.real() } else { kind };
        given = vec![call.scalar("c", kind.real())?, call.scalar("s", sine)?];
    } else if call.points_to_device()? {
        let param = Array::packed("its param", call.pointer("param")?, kind, 1);
        given.extend((0..5).map(|start| Scalar::OnDevice(Array { start, ..param.clone() })));
    } else {
        given.extend(kind.part.decode(&call.get("param", 5 * kind.size())?).iter().map(|it| Scalar::Known(it.into())));
    }
    let vectors = ["x", "y"].map(|name| call.vector(name, call.size("n")));
    call.compute(move |memory, _| {
        let one = Complex::ONE;
        let rows = match given.iter().map(|it| it.value(memory)).collect::<Ran<Vec<_>>>()?[..] {
            [c, s] => [[c, s], [-s.conj(), c]],
            [flag, a, c, b, d] if flag == -one => [[a, b], [c, d]],
            [flag, _, c, b, _] if flag == Complex::ZERO => [[one, b], [c, one]],
            [flag, a, _, _, d] if flag == one => [[a, one], [-one, d]],
            _ => return Ok(()),
        };
        let (x, y) = (vectors[0].load(memory)?, vectors[1].load(memory)?);
        vectors.iter().zip(rows).try_for_each(|(vector, [a, b])| {
            vector.store(
                memory,
                arithmetic.combine(x.shape(), kind.is_complex, &[(a, &x), (b, &y)]),
                arithmetic.rounding,
            )
        })
    })
}

/// Givens's, as the four numbers that replace a, b, c and s.
fn rotation(a: f64, b: f64) -> [f64; 4] {
    let r = a.hypot(b).copysign(if a.abs() > b.abs() { a } else { b });
    let (c, s) = (a / r, b / r);
    match r {
        0.0 => [0.0, 0.0, 1.0, 0.0],
        _ if a.abs() > b.abs() => [r, s, c, s],
        _ => [r, if c == 0.0 { 1.0 } else { 1.0 / c }, c, s],
    }
}

fn find_rotation(call: &mut Call) -> Done {
    const NAMES: [&str; 4] = ["a", "b", "c", "s"];
    let kind = call.kind();
    if let (Scalar::Known(a), Scalar::Known(b)) = (call.scalar("a", kind)?, call.scalar("b", kind)?) {
        let mut results = NAMES.iter().zip(rotation(a.re, b.re));
        return results.try_for_each(|(name, value)| call.put(name, &kind.part.encode(&[value])));
    }
    let places = NAMES.map(|name| Array::packed(&format!("its {name}"), call.word(name), kind, 1));
    let arithmetic = call.arithmetic(kind.part);
    call.compute(move |memory, _| {
        let results = rotation(places[0].load(memory)?.re[0], places[1].load(memory)?.re[0]);
        places.iter().zip(results).try_for_each(|(place, value)| {
            place.store(memory, arithmetic.rounded(Matrix::of_reals(vec![value]), 1), arithmetic.rounding)
        })
    })
}
