//! cuRAND's host API: generators, their settings, and the order in which their numbers come.

mod distributions;
mod engines;

use std::cell::RefCell;
use std::rc::Rc;

use sobol::Sobol;
use sobol::params::JoeKuoD6;
use warpdiff_device::{Command, Halt, Space};

use self::distributions::Distribution;
use self::engines::{Engine, Lane};
use crate::arithmetic::{PLAIN, Rounding};
use crate::array::{Array, afford};
use crate::call::{Call, Done, Stop, or_legacy, refuse, require};
use crate::functions::{Library, Row};
use crate::matrix::Matrix;
use crate::number::Real;

const NOT_INITIALIZED: u32 = 101;
const TYPE_ERROR: u32 = 103;
const OUT_OF_RANGE: u32 = 104;
const LENGTH_NOT_MULTIPLE: u32 = 105;
const LAUNCH_FAILURE: u32 = 201;

const MAX_DIMENSIONS: usize = 20_000;
const MAX_FOR_HOST: usize = 1 << 26;
const DEFAULT_ORDER: i32 = 101;
const LEGACY_ORDER: i32 = 103;
/// How far a card's fast sine and cosine may be off, times the largest usual radius.
const NORMAL_SLACK: f64 = 2e-6;

pub(crate) const LIBRARY: Library = Library {
    prefix: "curand",
    rows: &[ROWS],
    statuses: &[
        (NOT_INITIALIZED, "CURAND_STATUS_NOT_INITIALIZED"),
        (TYPE_ERROR, "CURAND_STATUS_TYPE_ERROR"),
        (OUT_OF_RANGE, "CURAND_STATUS_OUT_OF_RANGE"),
        (LENGTH_NOT_MULTIPLE, "CURAND_STATUS_LENGTH_NOT_MULTIPLE"),
        (LAUNCH_FAILURE, "CURAND_STATUS_LAUNCH_FAILURE"),
    ],
    device_failed: LAUNCH_FAILURE,
    invalid_value: OUT_OF_RANGE,
};

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("CreateGenerator CreateGeneratorHost", "out type", create),
    ("DestroyGenerator", "generator", destroy),
    ("SetStream", "generator stream", |call| {
        generator(call)?.stream = call.word("stream");
        Ok(())
    }),
    ("SetPseudoRandomGeneratorSeed", "generator seed", set_seed),
    ("SetGeneratorOffset", "generator offset", |call| {
        let offset = call.word("offset");
        generator(call).map(|it| it.restart(offset))
    }),
    ("SetGeneratorOrdering", "generator order", set_order),
    ("SetQuasiRandomGeneratorDimensions", "generator dimensions", set_dimensions),
    ("GenerateSeeds", "generator", |call| generator(call).map(Generator::renew)),
    ("Generate GenerateLongLong GenerateUniform GenerateUniformDouble", "generator output count", generate),
    ("GenerateNormal GenerateNormalDouble GenerateLogNormal GenerateLogNormalDouble",
        "generator output count mean deviation", generate),
    ("GetDirectionVectors32 GetDirectionVectors64", "out set", give_directions),
    ("GetVersion", "out", |call| call.put_version()),
    ("GetProperty", "property out", |call| call.put_property()),
];

#[derive(Clone, Copy)]
enum Kind {
    Pseudo(Engine),
    /// With so many bits.
    Sobol(u32),
}

#[derive(Clone)]
pub(crate) struct Generator {
    kind: Kind,
    is_on_host: bool,
    stream: u64,
    seed: u64,
    offset: u64,
    order: i32,
    dimensions: usize,
    /// How many turns, or points, it has given since its offset. As on a card, the host keeps this.
    given: u64,
    /// The device keeps these, so a graph that is launched again gives new numbers. They are made at their first use.
    lanes: Rc<RefCell<Vec<Lane>>>,
    directions: Rc<RefCell<Vec<Vec<u64>>>>,
}

/// What one call asks for.
#[derive(Clone, Copy)]
struct Request {
    distribution: Distribution,
    is_wide: bool,
    count: usize,
    /// With the mean and the deviation.
    normal: Option<[f64; 2]>,
    is_logarithmic: bool,
    rounding: Rounding,
}

fn generator<'a>(call: &'a mut Call) -> Done<&'a mut Generator> {
    let handle = call.word("generator");
    let missing = || Stop::Status(NOT_INITIALIZED, "the generator was destroyed, or never made".into());
    call.state.generators.get_mut(&handle).ok_or_else(missing)
}

fn create(call: &mut Call) -> Done {
    require(call.word("out") != 0, NOT_INITIALIZED, "there is no place for the generator")?;
    let kind = match call.option("type") {
        100 | 101 => Kind::Pseudo(Engine::Xorwow),
        121 => Kind::Pseudo(Engine::Mrg),
        161 => Kind::Pseudo(Engine::Philox),
        200 | 201 => Kind::Sobol(32),
        203 => Kind::Sobol(64),
        141 => return call.lacks("the generator MTGP32"),
        142 => return call.lacks("the generator MT19937"),
        202 | 204 => return call.lacks("a scrambled Sobol generator"),
        other => return refuse(TYPE_ERROR, format!("{other} is no type of generator")),
    };
    let (handle, is_on_host, (lanes, directions)) =
        (call.new_pointer()?, call.stem().ends_with("Host"), Default::default());
    let made = Generator {
        kind,
        is_on_host,
        stream: 0,
        seed: 0,
        offset: 0,
        order: DEFAULT_ORDER,
        dimensions: 1,
        given: 0,
        lanes,
        directions,
    };
    call.state.generators.insert(handle, made);
    call.put("out", &handle.to_le_bytes())
}

fn destroy(call: &mut Call) -> Done {
    let is_on_host = generator(call)?.is_on_host;
    call.state.generators.remove(&call.word("generator"));
    if is_on_host { Ok(()) } else { call.release(Command::Synchronize) }
}

fn set_seed(call: &mut Call) -> Done {
    let (seed, it) = (call.word("seed"), generator(call)?);
    require(matches!(it.kind, Kind::Pseudo(_)), TYPE_ERROR, "a quasirandom generator has no seed")?;
    if std::mem::replace(&mut it.seed, seed) != seed {
        it.renew();
    }
    Ok(())
}

fn set_order(call: &mut Call) -> Done {
    let (order, it) = (call.option("order"), generator(call)?);
    match (it.kind, order) {
        (Kind::Sobol(_), 201) => {}
        (Kind::Pseudo(_), 100 | DEFAULT_ORDER | LEGACY_ORDER) => {
            if std::mem::replace(&mut it.order, order) != order {
                it.renew();
            }
        }
        (Kind::Pseudo(_), 102 | 104) => return call.lacks("a seeded or a dynamic ordering"),
        _ => return refuse(OUT_OF_RANGE, format!("this generator has no ordering {order}")),
    }
    Ok(())
}

fn set_dimensions(call: &mut Call) -> Done {
    let (dimensions, it) = (call.size("dimensions"), generator(call)?);
    require(matches!(it.kind, Kind::Sobol(_)), TYPE_ERROR, "a pseudorandom generator has no dimensions")?;
    require((1..=MAX_DIMENSIONS).contains(&dimensions), OUT_OF_RANGE, "there are from 1 to 20000 dimensions")?;
    (it.dimensions, it.directions) = (dimensions, Rc::default());
    it.renew();
    Ok(())
}

/// Joe and Kuo's, with 64 bits.
fn directions(dimensions: usize) -> Vec<Vec<u64>> {
    let table = if dimensions <= 1000 { JoeKuoD6::standard() } else { JoeKuoD6::extended() };
    Sobol::<u64>::init_direction_vals::<u32>(dimensions, 64, &table)
}

/// The table lives in pinned memory, since that is the only kind that the device can make in the host.
fn give_directions(call: &mut Call) -> Done {
    let (set, width) = (call.option("set"), if call.stem().ends_with("32") { 32 } else { 64 });
    match (width, set) {
        (32, 101) | (64, 103) => {}
        (32, 102) | (64, 104) => return call.lacks("scrambled direction vectors"),
        _ => return refuse(OUT_OF_RANGE, format!("there is no set {set}")),
    }
    if !call.state.tables.contains_key(&set) {
        let all = directions(MAX_DIMENSIONS);
        let words = all.iter().flat_map(|vectors| &vectors[..width]);
        let bytes: Vec<u8> = words.flat_map(|word| word.to_le_bytes().into_iter().skip(8 - width / 8)).collect();
        let table = Command::Allocate {
            space: Space::Pinned,
            size: bytes.len() as u64,
            name: Some("cuRAND's direction vectors"),
        };
        let address = call.port.execute(table)?.value();
        call.port.host().write(address, &bytes)?;
        call.state.tables.insert(set, address);
    }
    call.put("out", &call.state.tables[&set].to_le_bytes())
}

impl Generator {
    fn restart(&mut self, offset: u64) {
        (self.offset, self.given, self.lanes) = (offset, 0, Rc::default());
    }

    /// A new setting does not take it back to its start: its offset has grown by one for each lane that it has finished.
    fn renew(&mut self) {
        let (_, width) = self.turns();
        let finished = (self.offset % width).wrapping_add(self.given) / width;
        let given = if finished == 0 { self.given } else { 0 };
        self.restart(self.offset.wrapping_add(finished));
        self.given = given;
    }

    /// The number of its lanes, and how many turns in a row each has.
    fn turns(&self) -> (u64, u64) {
        match self.kind {
            Kind::Pseudo(Engine::Philox) => (65_536, 4),
            Kind::Pseudo(Engine::Mrg) if self.order != LEGACY_ORDER => (81_920, 1),
            _ => (4096, 1),
        }
    }

    /// A turn gives one number, or two normal ones. Philox makes four at once, and its lane moves on only with the last.
    fn draw(&self, engine: Engine, request: Request) -> Vec<f64> {
        let ((count, width), mut lanes) = (self.turns(), self.lanes.borrow_mut());
        if lanes.is_empty() {
            *lanes = engine.lanes(self.seed, count as usize, self.offset / (count * width) * width);
            let ahead = lanes.iter_mut().take((self.offset / width % count) as usize);
            ahead.for_each(|lane| (0..width).for_each(|_| _ = lane.next()));
        }
        let (mut turn, mut numbers, mut made) = (self.offset.wrapping_add(self.given), Vec::new(), Vec::new());
        while numbers.len() < request.count {
            let at = (turn / width % count) as usize;
            let (mut lane, skipped) = (lanes[at], (turn % width) as usize);
            made.clear();
            while made.len() < width as usize {
                request.distribution.draw(engine, &mut lane, request.is_wide, &mut made);
            }
            let taken = (made.len() - skipped).min(request.count - numbers.len());
            numbers.extend(&made[skipped..skipped + taken]);
            lanes[at] = if skipped + taken == made.len() { lane } else { lanes[at] };
            turn = turn.wrapping_add(width - skipped as u64);
        }
        numbers
    }

    /// One dimension after the other, each number at the top of 64 bits.
    fn points(&self, width: u32, count: usize) -> Vec<u64> {
        let mut all = self.directions.borrow_mut();
        if all.is_empty() {
            *all = directions(self.dimensions);
        }
        let mask = u64::MAX >> (64 - width);
        let point = |vectors: &[u64], step: usize| {
            let index = self.offset.wrapping_add(self.given).wrapping_add(step as u64) & mask;
            let gray = index ^ index >> 1;
            (0..64 - gray.leading_zeros() as usize)
                .filter(|bit| gray >> bit & 1 == 1)
                .fold(0, |sum, bit| sum ^ vectors[bit])
        };
        all.iter().flat_map(|vectors| (0..count / all.len()).map(|step| point(vectors, step))).collect()
    }

    fn bytes(&self, request: Request) -> Vec<u8> {
        let Request { distribution, is_wide, count, .. } = request;
        let numbers = match self.kind {
            Kind::Pseudo(engine) => self.draw(engine, request),
            Kind::Sobol(width) => {
                let points = self.points(width, count).into_iter();
                if distribution == Distribution::Bits {
                    return points.flat_map(|it| it.to_le_bytes().into_iter().skip(8 - width as usize / 8)).collect();
                }
                points.map(|it| distribution.of_point(it, width, is_wide)).collect()
            }
        };
        let (mut numbers, kind) = (Matrix::of_reals(numbers), request.kind());
        if let Some([mean, deviation]) = request.normal {
            request.rounding.disturb(&mut numbers, if is_wide { 4.0 * f64::EPSILON } else { NORMAL_SLACK }, kind);
            let moved = numbers.re.iter().map(|it| mean + deviation * it);
            numbers.re = if request.is_logarithmic { moved.map(f64::exp).collect() } else { moved.collect() };
        }
        numbers.encode(kind.into())
    }
}

impl Request {
    fn kind(self) -> Real {
        let kinds =
            if self.distribution == Distribution::Bits { [Real::I32, Real::I64] } else { [Real::F32, Real::F64] };
        kinds[usize::from(self.is_wide)]
    }
}

fn generate(call: &mut Call) -> Done {
    let (it, name, count) = (generator(call)?.clone(), call.stem(), call.word("count") as usize);
    let is_wide = name.ends_with("Double") || name.ends_with("LongLong");
    let float =
        |name| if is_wide { f64::from_bits(call.word(name)) } else { f32::from_bits(call.word(name) as u32).into() };
    let normal = call.has("mean").then(|| ["mean", "deviation"].map(float));
    let distribution = match normal {
        Some(_) => Distribution::Normal,
        None if name.contains("Uniform") => Distribution::Uniform,
        None => Distribution::Bits,
    };
    let has_width = distribution != Distribution::Bits || is_wide == matches!(it.kind, Kind::Sobol(64));
    require(has_width || count == 0, TYPE_ERROR, "the generator's integers have another width")?;
    let per_turn = match it.kind {
        Kind::Sobol(_) => it.dimensions,
        Kind::Pseudo(engine) => 1 + usize::from(normal.is_some() && engine != Engine::Philox),
    };
    if !count.is_multiple_of(per_turn) {
        return refuse(LENGTH_NOT_MULTIPLE, format!("{count} is no multiple of {per_turn}"));
    }
    let request = Request {
        distribution,
        is_wide,
        count,
        normal,
        is_logarithmic: name.contains("Log"),
        rounding: call.state.rounding,
    };
    let stream = or_legacy(it.stream);
    if it.is_on_host {
        if count > MAX_FOR_HOST {
            return Err(
                Halt::TooHeavy(format!("cuRAND is asked for more than the emulator's {MAX_FOR_HOST} numbers")).into()
            );
        }
        let (address, bytes) = (call.word("output"), it.bytes(request));
        call.port.host().write(address, &bytes)?;
        call.state.rounded_on_host |= normal.is_some();
    } else {
        // On a card the graph would also set the generator up, at each launch.
        if it.given == 0 && call.port.execute(Command::CaptureStatus(stream))?.value() != 0 {
            return call.lacks("a generator whose first use is in a graph");
        }
        let output =
            Array::packed(&format!("its output ({count} numbers)"), call.word("output"), request.kind().into(), 0);
        let output = output.operand(0, vec![(count as u64, 1)]);
        call.submit(stream, move |memory| {
            memory.expect_write(&output)?;
            afford(memory, count)?;
            memory.spend(count as u64 * 16 * PLAIN)?;
            normal.inspect(|_| memory.note_rounding());
            memory.write(&output, it.bytes(request))
        })?;
    }
    generator(call).map(|it| it.given = it.given.wrapping_add((count / per_turn) as u64))
}
