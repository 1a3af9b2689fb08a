//! A BLAS routine's arguments, which go by the same names in all of them, and its checks of those.

use warpdiff_device::Workspace;

use super::INVALID_VALUE;
use crate::arithmetic::Arithmetic;
use crate::array::{Array, Batching, Layout, Packing, Rest, Scalar};
use crate::call::{Call, Done, Ran, refuse};
use crate::matrix::{Matrix, Op};
use crate::number::{Real, Type};

const UPPER: i32 = 1;
const RIGHT: i32 = 1;
const DEVICE_POINTERS: i32 = 1;

/// An array, with the parameter that is its leading dimension and the least that that may be.
pub(super) struct Argument {
    pub array: Array,
    pub leading: Option<(String, usize)>,
}

impl Call<'_> {
    /// Of its elements, as its name tells: `Isamax`, `Scnrm2` and `Csscal` have them in the lower-case letter or not.
    pub(super) fn kind(&self) -> Type {
        let stem = self.stem();
        let is_second = stem.starts_with('I') || ["Scnrm2", "Scasum", "Dznrm2", "Dzasum"].contains(&stem);
        Type::from_letter(stem.as_bytes()[usize::from(is_second)])
    }

    /// That of a parameter: as a further one names it, or else the routine's own.
    pub(super) fn kind_of(&self, name: &str) -> Type {
        let parameter = format!("{name}type");
        self.has(&parameter).then(|| Type::from_number(self.option(&parameter))).flatten().unwrap_or(self.kind())
    }

    pub(super) fn op(&self, name: &str) -> Op {
        Op::from_number(self.option(name))
    }

    pub(super) fn is_right(&self) -> bool {
        self.option("side") == RIGHT
    }

    pub(super) fn is_upper(&self) -> bool {
        self.option("uplo") == UPPER
    }

    pub(super) fn is_hermitian(&self) -> bool {
        self.stem()[1..].starts_with('h')
    }

    pub(super) fn batch(&self) -> usize {
        if self.has("batch") { self.size("batch") } else { 1 }
    }

    pub(super) fn arithmetic(&self, sums: Real) -> Arithmetic {
        Arithmetic::new(self.state.rounding, sums)
    }

    fn array(&self, name: &str, detail: String, shape: (usize, usize), layout: Layout) -> Array {
        let stride = format!("stride{name}");
        let batching = match self.has("batch") && !self.has(&stride) {
            true => Batching::Pointers,
            false => Batching::Strided(self.word(&stride).cast_signed()),
        };
        let role = format!("its {name} ({detail})");
        Array { shape, layout, batching, ..Array::packed(&role, self.word(name), self.kind_of(name), 0) }
    }

    /// With a negative increment it runs backwards, and ends at its address.
    pub(super) fn vector(&self, name: &str, count: usize) -> Array {
        let step = self.int(&format!("inc{name}"));
        let layout = Layout::Strided { down: step, across: 0 };
        let array = self.array(name, format!("{count} elements, inc{name} = {step}"), (count, 1), layout);
        Array { start: step.min(0).saturating_mul(1 - count as i64), ..array }
    }

    fn with_leading(
        &self,
        name: &str,
        shape: (usize, usize),
        least: usize,
        layout: impl Fn(i64) -> Layout,
    ) -> Argument {
        let parameter = format!("ld{}", name.to_lowercase());
        let (ld, sides) = (self.int(&parameter), format!("{} by {}", shape.0, shape.1));
        let detail =
            if self.has(&parameter) { format!("{sides}, {parameter} = {ld}") } else { format!("{sides}, packed") };
        let array = self.array(name, detail, shape, layout(ld));
        Argument { array, leading: self.has(&parameter).then_some((parameter, least)) }
    }

    /// `shape` is what it has under `op`.
    pub(super) fn matrix(&self, name: &str, shape: (usize, usize), op: Op) -> Argument {
        let shape = op.turn(shape);
        let plain = self.with_leading(name, shape, shape.0, |ld| Layout::Strided { down: 1, across: ld });
        Argument { array: plain.array.under(op), ..plain }
    }

    pub(super) fn band(&self, name: &str, shape: (usize, usize), below: usize, above: usize, rest: Rest) -> Argument {
        let least = below.saturating_add(above).saturating_add(1);
        self.with_leading(name, shape, least, |ld| Layout::Part { below, above, packing: Packing::Band(ld), rest })
    }

    /// The half that `uplo` names: of a band if there is a `diagonals`, and packed if there is no leading dimension.
    pub(super) fn triangle(&self, name: &str, order: usize, rest: Rest) -> Argument {
        let width = if self.has("diagonals") { self.size("diagonals") } else { order };
        let (below, above) = if self.is_upper() { (0, width) } else { (width, 0) };
        if self.has("diagonals") {
            return self.band(name, (order, order), below, above, rest);
        }
        let is_full = self.has(&format!("ld{}", name.to_lowercase()));
        let packing = |ld| if is_full { Packing::Full(ld) } else { Packing::Packed };
        self.with_leading(name, (order, order), order, |ld| Layout::Part { below, above, packing: packing(ld), rest })
    }

    pub(super) fn symmetric(&self, name: &str, order: usize) -> Argument {
        self.triangle(name, order, if self.is_hermitian() { Rest::Hermitian } else { Rest::Symmetric })
    }

    /// A, under `trans`.
    pub(super) fn triangular(&self, order: usize) -> Argument {
        let plain = self.triangle("A", order, if self.option("diag") == 1 { Rest::Unit } else { Rest::Zeros });
        Argument { array: plain.array.under(self.op("trans")), ..plain }
    }

    pub(super) fn points_to_device(&mut self) -> Done<bool> {
        Ok(self.handle()?.pointer_mode == DEVICE_POINTERS)
    }

    pub(super) fn scalar(&mut self, name: &str, kind: Type) -> Done<Scalar> {
        let is_on_device = self.points_to_device()?;
        self.scalar_at(name, kind, is_on_device)
    }

    pub(crate) fn scalar_at(&mut self, name: &str, kind: Type, is_on_device: bool) -> Done<Scalar> {
        Ok(match is_on_device {
            true => Scalar::OnDevice(Array::packed(&format!("its {name}"), self.pointer(name)?, kind, 1)),
            false => Scalar::Known(Matrix::decode(kind, (1, 1), &self.get(name, kind.size())?).at(0, 0)),
        })
    }

    /// Runs it in the handle's stream, for each member of the batch.
    pub(super) fn compute(&mut self, body: impl Fn(&mut Workspace, usize) -> Ran + 'static) -> Done {
        let (stream, batch) = (self.handle()?.stream, self.batch());
        self.submit(stream, move |memory| {
            (0..batch).try_for_each(|member| memory.spend(1000).and_then(|()| body(memory, member)))
        })
    }

    /// The wrong arguments, each with its place after the handle.
    pub(super) fn faults(&self, arguments: &[&Argument]) -> Vec<(usize, String)> {
        let fault = |name: &str| {
            let (value, option) = (self.int(name), self.option(name));
            let leading = arguments.iter().filter_map(|it| it.leading.as_ref()).find(|(it, _)| it == name);
            let is_wrong = match (name, leading) {
                (_, Some(&(_, least))) if value < least.clamp(1, i64::MAX as usize) as i64 => {
                    return Some(format!("{name} is {value}, and must be at least {}", least.max(1)));
                }
                ("trans" | "transa" | "transb", _) => !(0..=2).contains(&option),
                ("uplo" | "diag" | "side", _) => !(0..=1).contains(&option),
                ("m" | "n" | "k" | "kl" | "ku" | "diagonals" | "nrhs" | "batch", _) => value < 0,
                ("incx" | "incy", _) => value == 0 && !self.stem().ends_with("dgmm"),
                ("algo", _) => !matches!(option, -1..=23 | 99..=115 | 999),
                _ => false,
            };
            is_wrong.then(|| format!("{name} is {option}"))
        };
        self.function.parameters.iter().enumerate().filter_map(|(at, name)| Some((at, fault(name)?))).collect()
    }

    /// Refuses the first wrong argument, as the reference BLAS does.
    pub(super) fn check(&mut self, arguments: &[&Argument]) -> Done {
        self.handle()?;
        let Some((at, reason)) = self.faults(arguments).into_iter().next() else { return Ok(()) };
        // The padding is cuBLAS's own.
        let label = match self.stem().split_at(1) {
            (_, "symv" | "hemv") if self.int("n") == 0 => return Ok(()),
            (_, "symv" | "hemv") => return refuse(INVALID_VALUE, reason),
            (letter, "syrkx") => format!("{letter}SYRK "),
            (letter, "trsmBatched") => format!("{letter}BATCHED TRSM "),
            (letter, "gemmEx") => format!("{letter}GEMM_EX "),
            ("G", _) => "GEMM_EX ".to_owned(),
            (_, rest) if rest.ends_with("Batched") => self.stem().to_owned(),
            (_, "trmm") => self.stem().to_uppercase(),
            (_, "syr2" | "her2" | "spr2" | "hpr2" | "tpttr" | "trttp") => format!("{:<7}", self.stem().to_uppercase()),
            _ => format!("{:<6}", self.stem().to_uppercase()),
        };
        // These two do not count their types.
        let types = self.function.parameters[..at].iter().filter(|it| it.ends_with("type") && !self.has("compute"));
        self.complain(&label, (at - types.count()) as i64, reason)
    }

    /// cuBLAS says this on stdout, where it counts as the program's own.
    pub(super) fn complain(&mut self, label: &str, number: i64, reason: String) -> Done {
        self.port.host().print(&format!(" ** On entry to {label} parameter number {number} had an illegal value\n"))?;
        refuse(INVALID_VALUE, reason)
    }
}
