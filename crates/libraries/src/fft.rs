//! cuFFT: plans, their layouts, and the transforms.

use rustfft::{FftDirection, FftPlanner};
use warpdiff_device::{Command, Operand, Workspace};

use crate::arithmetic::{Arithmetic, PLAIN, Rounding};
use crate::array::{afford, settle};
use crate::call::{Call, Done, Ran, Stop, refuse, require};
use crate::functions::{Library, Row};
use crate::matrix::Matrix;
use crate::number::{Complex, Real, Type};

const INVALID_PLAN: u32 = 1;
const INVALID_TYPE: u32 = 3;
const INVALID_VALUE: u32 = 4;
const EXEC_FAILED: u32 = 6;
const INVALID_SIZE: u32 = 8;
const NOT_SUPPORTED: u32 = 16;

const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

pub(crate) const LIBRARY: Library = Library {
    prefix: "cufft",
    rows: &[ROWS],
    statuses: &[
        (INVALID_PLAN, "CUFFT_INVALID_PLAN"),
        (INVALID_TYPE, "CUFFT_INVALID_TYPE"),
        (INVALID_VALUE, "CUFFT_INVALID_VALUE"),
        (EXEC_FAILED, "CUFFT_EXEC_FAILED"),
        (INVALID_SIZE, "CUFFT_INVALID_SIZE"),
        (NOT_SUPPORTED, "CUFFT_NOT_SUPPORTED"),
    ],
    device_failed: EXEC_FAILED,
    invalid_value: INVALID_VALUE,
};

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("Create", "out", |call| create(call).map(drop)),
    ("Plan1d", "out nx type batch", make),
    ("Plan2d", "out nx ny type", make),
    ("Plan3d", "out nx ny nz type", make),
    ("PlanMany", "out rank n inembed istride idist onembed ostride odist type batch", make),
    ("MakePlan1d GetSize1d", "plan nx type batch size", make),
    ("MakePlan2d GetSize2d", "plan nx ny type size", make),
    ("MakePlan3d GetSize3d", "plan nx ny nz type size", make),
    ("MakePlanMany MakePlanMany64 GetSizeMany GetSizeMany64",
        "plan rank n inembed istride idist onembed ostride odist type batch size", make),
    ("XtMakePlanMany XtGetSizeMany",
        "plan rank n inembed istride idist itype onembed ostride odist otype batch size type", make),
    ("Estimate1d", "nx type batch size", make),
    ("Estimate2d", "nx ny type size", make),
    ("Estimate3d", "nx ny nz type size", make),
    ("EstimateMany", "rank n inembed istride idist onembed ostride odist type batch size", make),
    ("GetSize", "plan size", |call| made(call).and_then(|transform| put_size(call, &transform))),
    ("SetWorkArea SetAutoAllocation", "plan value", |call| plan(call).map(drop)),
    ("SetStream", "plan stream", |call| {
        plan(call)?.stream = call.word("stream");
        Ok(())
    }),
    ("ExecC2C ExecZ2Z XtExec", "plan input output direction", execute),
    ("ExecR2C ExecC2R ExecD2Z ExecZ2D", "plan input output", execute),
    ("Destroy", "plan", |call| {
        plan(call)?;
        call.state.plans.remove(&key(call));
        call.release(Command::Synchronize)
    }),
    ("GetVersion", "out", |call| call.put_version()),
    ("GetProperty", "property out", |call| call.put_property()),
];

#[derive(Default)]
pub(crate) struct Plan {
    stream: u64,
    transform: Option<Transform>,
}

#[derive(Clone)]
struct Transform {
    /// The one whose elements lie closest comes first, which is the last in the call.
    sides: Vec<usize>,
    batch: usize,
    /// Of the input and the output.
    types: [Type; 2],
    /// For each of them the stride along each side, and then that between batches. None for the basic layout.
    strides: Option<[Vec<i64>; 2]>,
}

fn key(call: &Call) -> u64 {
    call.option("plan") as u64
}

fn plan<'a>(call: &'a mut Call) -> Done<&'a mut Plan> {
    let key = key(call);
    call.state
        .plans
        .get_mut(&key)
        .ok_or_else(|| Stop::Status(INVALID_PLAN, "the plan was destroyed, or never made".into()))
}

fn made(call: &mut Call) -> Done<Transform> {
    plan(call)?.transform.clone().map_or_else(|| refuse(INVALID_PLAN, "the handle has no plan yet"), Ok)
}

fn create(call: &mut Call) -> Done<u64> {
    let handle = call.new_handle()?;
    call.put("out", &(handle as u32).to_le_bytes())?;
    call.state.plans.insert(handle, Plan::default());
    Ok(handle)
}

/// A card's depends on the card. Another card's differs here too, so that what a program prints of it does not count.
fn put_size(call: &mut Call, it: &Transform) -> Done {
    let bytes = it.sides.iter().fold(it.batch, |all, &side| all.saturating_mul(side)).min(1 << 16);
    call.put("size", &(bytes << (3 + usize::from(call.state.card.varied))).to_le_bytes())
}

/// It makes a handle too if it has an `out`, and only tells the size unless it is a `Plan` or a `MakePlan`.
fn make(call: &mut Call) -> Done {
    let makes = call.stem().contains("Plan");
    let handle = if call.has("out") { create(call)? } else { key(call) };
    let was_made = call.has("plan") && plan(call)?.transform.is_some();
    let outcome = require(!(makes && was_made), INVALID_PLAN, "the handle has a plan already").and_then(|()| {
        let transform = describe(call)?;
        call.has("size").then(|| put_size(call, &transform)).transpose()?;
        Ok(transform)
    });
    match outcome {
        _ if !makes => {}
        Ok(ref transform) => {
            call.state.plans.entry(handle).and_modify(|it| it.transform = Some(transform.clone()));
        }
        Err(_) if call.has("out") => drop(call.state.plans.remove(&handle)),
        Err(_) => {}
    }
    outcome.map(drop)
}

/// From the last to the first.
fn list(call: &mut Call, name: &str, rank: usize) -> Done<Vec<i64>> {
    let kind = if call.function.is_wide() { Real::I64 } else { Real::I32 };
    Ok(kind.decode(&call.get(name, rank * kind.size())?).iter().rev().map(|&it| it as i64).collect())
}

fn types(call: &Call) -> Option<[Type; 2]> {
    let numbers = match call.option("type") {
        _ if call.has("itype") => [call.option("itype"), call.option("otype")],
        0x29 => [4, 4],
        0x2a => [0, 4],
        0x2c => [4, 0],
        0x69 => [5, 5],
        0x6a => [1, 5],
        0x6c => [5, 1],
        _ => return None,
    };
    let [input, output] = [Type::from_number(numbers[0])?, Type::from_number(numbers[1])?];
    let is_float = matches!(input.part, Real::F16 | Real::Bf16 | Real::F32 | Real::F64);
    (is_float && input.part == output.part && (input.is_complex || output.is_complex)).then_some([input, output])
}

fn describe(call: &mut Call) -> Done<Transform> {
    let rank = call.option("rank") as usize;
    let sides = if call.has("rank") {
        require((1..=3).contains(&rank), INVALID_VALUE, "the rank is not 1, 2 or 3")?;
        list(call, "n", rank)?
    } else {
        ["nz", "ny", "nx"].iter().filter(|name| call.has(name)).map(|name| call.int(name)).collect()
    };
    let batch = if call.has("batch") { call.int("batch") } else { 1 };
    require(batch > 0 && sides.iter().all(|&side| side > 0), INVALID_SIZE, "a size or the batch is not positive")?;
    let Some(types) = types(call) else { return refuse(INVALID_TYPE, "there is no such type of transform") };
    let sides: Vec<usize> = sides.into_iter().map(|side| side as usize).collect();
    let is_narrow = types[0].part.size() == 2 && !sides.iter().all(|side| side.is_power_of_two());
    require(!is_narrow, NOT_SUPPORTED, "with 16 bits each size must be a power of two")?;
    let is_advanced = call.word("inembed") != 0 || call.word("onembed") != 0;
    let mut strides_of = |[embed, stride, distance]: [&str; 3]| {
        let (stride, distance) = (call.int(stride), call.int(distance));
        require(stride > 0 && distance > 0, INVALID_VALUE, "a stride or a distance is not positive")?;
        let mut strides = running_products(stride, list(call, embed, rank)?.into_iter());
        strides[rank] = distance;
        Done::Ok(strides)
    };
    let names = [["inembed", "istride", "idist"], ["onembed", "ostride", "odist"]];
    let strides = if is_advanced { Some([strides_of(names[0])?, strides_of(names[1])?]) } else { None };
    Ok(Transform { sides, batch: batch as usize, types, strides })
}

/// `first`, and then it times more and more of the factors.
fn running_products(first: i64, factors: impl Iterator<Item = i64>) -> Vec<i64> {
    factors.fold(vec![first], |mut all, factor| {
        all.push(all[all.len() - 1].saturating_mul(factor));
        all
    })
}

impl Transform {
    /// 0 for the input and 1 for the output. A real transform's complex side has only the first half of each row.
    fn operand(&self, side: usize, address: u64, is_in_place: bool) -> Operand {
        let (kind, half, mut counts) = (self.types[side], self.sides[0] / 2 + 1, self.sides.clone());
        if !self.types[1 - side].is_complex {
            counts[0] = half;
        }
        let row = if is_in_place && !kind.is_complex { half.saturating_mul(2) } else { counts[0] };
        let basic =
            || running_products(1, [row].iter().chain(&counts[1..]).map(|&it| it.min(i64::MAX as usize) as i64));
        let strides = self.strides.as_ref().map_or_else(basic, |both| both[side].clone());
        let shape = counts.iter().rev().map(usize::to_string).collect::<Vec<_>>().join(" by ");
        let (name, numbers) = (["input", "output"][side], if kind.is_complex { "complex" } else { "real" });
        let role = format!("its {name} ({shape} {numbers} numbers, in a batch of {})", self.batch).into();
        let axes = counts.iter().chain([&self.batch]).map(|&count| count as u64).zip(strides).collect();
        Operand { role, address, start: 0, element: kind.size() as u64, alignment: kind.size() as u64, axes }
    }

    fn run(
        &self,
        memory: &mut Workspace,
        [input, output]: &[Operand; 2],
        direction: FftDirection,
        rounding: Rounding,
    ) -> Ran {
        let ([from, to], bytes) = (self.types, memory.read(input)?);
        memory.expect_write(output)?;
        let (n, count) = (self.sides[0], input.count().max(output.count()) as usize);
        let steps = (count / self.batch).ilog2() as usize + 1;
        afford(memory, 2 * count)?;
        memory.spend((count * steps) as u64 * 2 * PLAIN)?;
        let mut values: Vec<Complex> = Matrix::decode(from, (input.count() as usize, 1), &bytes).elements().collect();
        let (half, mut planner, mut lost) = (n / 2 + 1, FftPlanner::new(), 0f64);
        let along_rows = planner.plan_fft(n, direction);
        let mut store = |place: &Operand, kind: Type, values: &[Complex], lost: f64| {
            let result = Matrix::from_fn((values.len(), 1), kind.is_complex, |at, _| values[at]);
            let mut result = Arithmetic::new(rounding, kind.part).rounded(result, steps);
            result.slack = result.slack.map(|slack| slack + lost);
            settle(memory, &mut result, rounding, kind);
            memory.write(place, result.encode(kind))
        };
        if to.is_complex {
            along_rows.process(&mut values);
            values =
                if from.is_complex { values } else { values.chunks(n).flat_map(|row| &row[..half]).copied().collect() };
        }
        let mut stride = if from.is_complex && to.is_complex { n } else { half };
        for &side in &self.sides[1..] {
            let (fft, mut lines) = (planner.plan_fft(side, direction), Vec::new());
            for block in values.chunks_mut(stride * side) {
                lines.clear();
                lines.extend((0..block.len()).map(|at| block[at % side * stride + at / side]));
                fft.process(&mut lines);
                lines.iter().enumerate().for_each(|(at, value)| block[at % side * stride + at / side] = *value);
            }
            stride *= side;
        }
        if !to.is_complex {
            // A card works in the input, and leaves this there.
            if stride > half {
                store(input, from, &values, 0.0)?;
            }
            // The spectrum of real numbers has no such parts, and what a card makes of them is not defined.
            let unreal = |row: &[Complex]| row[0].im.abs() + if n % 2 == 0 { row[half - 1].im.abs() } else { 0.0 };
            lost = values.chunks(half).map(unreal).fold(0.0, f64::max);
            let element = |row: &[Complex], at: usize| if at < half { row[at] } else { row[n - at].conj() };
            values = values.chunks(half).flat_map(|row| (0..n).map(move |at| element(row, at))).collect();
            along_rows.process(&mut values);
        }
        store(output, to, &values, lost)
    }
}

/// The plan alone says what the types are, whichever function runs it.
fn execute(call: &mut Call) -> Done {
    let (it, stream, rounding) = (made(call)?, plan(call)?.stream, call.state.rounding);
    let direction = match call.stem() {
        "ExecR2C" | "ExecD2Z" => FORWARD,
        "ExecC2R" | "ExecZ2D" => INVERSE,
        _ => call.option("direction"),
    };
    let direction = match direction {
        FORWARD if it.types[1].is_complex => FftDirection::Forward,
        INVERSE if it.types[0].is_complex => FftDirection::Inverse,
        _ => return refuse(INVALID_VALUE, "the direction does not suit the plan"),
    };
    let (input, output) = (call.word("input"), call.word("output"));
    require(output != 0, EXEC_FAILED, "the output is a null pointer")?;
    let operands = [it.operand(0, input, input == output), it.operand(1, output, input == output)];
    if let [(count, step), (2.., next), _, ..] = operands[1].axes[..]
        && next / step < count as i64
    {
        return call.lacks("rows of the output that overlap");
    }
    call.submit(stream, move |memory| it.run(memory, &operands, direction, rounding))
}
