//! Says what a buffer's mismatches have in common: how they are wrong, and where.

use crate::Number;
use crate::report::Difference;

pub(super) struct Mismatch {
    pub index: u64,
    pub expected: Option<Number>,
    pub actual: Number,
    pub unwritten: bool,
    pub unchanged: bool,
    /// Written, where the reference writes nothing.
    pub stray: bool,
}

pub(super) struct Pattern {
    len: u64,
    count: u64,
    first: u64,
    last: u64,
    /// The greatest common divisor of the gaps between them.
    stride: u64,
    /// A bit for each index modulo 32.
    lanes: u32,
    unwritten: bool,
    unchanged: bool,
    stray: bool,
    nan: bool,
    zero: bool,
    ratio: Option<f64>,
    offset: Option<f64>,
}

impl Pattern {
    pub fn new(len: u64) -> Self {
        Self {
            len,
            count: 0,
            first: 0,
            last: 0,
            stride: 0,
            lanes: 0,
            unwritten: true,
            unchanged: true,
            stray: true,
            nan: true,
            zero: true,
            ratio: None,
            offset: None,
        }
    }

    /// In the order of their indices.
    pub fn add(&mut self, mismatch: &Mismatch) {
        let actual = mismatch.actual.as_f64();
        let ratio = mismatch.expected.map(|expected| actual / expected.as_f64());
        let offset = mismatch.expected.map(|expected| match (mismatch.actual, expected) {
            (Number::Int(actual), Number::Int(expected)) => (actual - expected) as f64,
            _ => actual - expected.as_f64(),
        });
        if self.count == 0 {
            (self.first, self.ratio, self.offset) = (mismatch.index, ratio, offset);
        }
        let is_float = matches!(mismatch.actual, Number::Float(_));
        let same = |kept: Option<f64>, new: Option<f64>| {
            kept.filter(|&kept| new.is_some_and(|new| if is_float { close(kept, new) } else { kept == new }))
        };
        (self.ratio, self.offset) = (same(self.ratio, ratio), same(self.offset, offset));
        self.stride = gcd(self.stride, mismatch.index - self.first);
        self.count += 1;
        self.last = mismatch.index;
        self.lanes |= 1 << (mismatch.index % 32);
        self.unwritten &= mismatch.unwritten;
        self.unchanged &= mismatch.unchanged;
        self.stray &= mismatch.stray;
        self.nan &= actual.is_nan();
        self.zero &= actual == 0.0;
    }

    /// Completes "`out` is ...". `float_error` is the worst relative error, for a buffer of floats.
    pub fn describe(&self, first: &Difference, float_error: Option<f64>) -> Option<String> {
        (self.count > 0).then(|| format!("{}{}", self.how(first, float_error), self.place()))
    }

    fn how(&self, first: &Difference, float_error: Option<f64>) -> String {
        let plain = |value: &serde_json::Value| value.to_string().replace('"', "");
        let flags = [
            (self.unwritten, "never written"),
            (self.stray, "written, unlike the reference,"),
            (self.nan, "NaN"),
            (self.zero, "zero"),
            (self.unchanged, "left unchanged"),
        ];
        if let Some((_, words)) = flags.into_iter().find(|&(holds, _)| holds) {
            return if self.count == self.len { words.trim_end_matches(',') } else { words }.to_owned();
        }
        if let Some(words) = self.ratio.and_then(|ratio| multiple(ratio, float_error.is_some())) {
            return words;
        }
        match (self.count, self.offset, float_error) {
            (1, ..) if first.expected.is_null() => format!("{}, which fails its check", plain(&first.actual)),
            (1, ..) => format!("{} instead of {}", plain(&first.actual), plain(&first.expected)),
            _ if first.expected.is_null() => "failing its check".to_owned(),
            (.., Some(error)) if error < 1e-3 => format!("off by up to {error:.0e} of its size"),
            (_, Some(offset), _) => format!("too {} by {}", if offset > 0.0 { "high" } else { "low" }, offset.abs()),
            _ => "wrong".to_owned(),
        }
    }

    fn place(&self) -> String {
        let Self { len, count, first, last, stride, lanes, .. } = *self;
        let (low, high) = (lanes.trailing_zeros(), 31 - lanes.leading_zeros());
        let width = u64::from(high - low + 1);
        // An index need not be a lane, as in a 2-D launch, so a band counts only if most of it is wrong.
        let is_band = u64::from(lanes.count_ones()) == width && width < 32 && 2 * 32 * count >= len * width;
        if count == len {
            String::new()
        } else if count == 1 {
            format!(" at index {first}")
        } else if last - first + 1 == count {
            match (first, last + 1 == len) {
                (0, _) => format!(" in its first {count} elements"),
                (_, true) => format!(" in its tail, from index {first}"),
                _ => format!(" from index {first} to {last}"),
            }
        } else if stride > 1 && count >= 4 && count * stride * 2 >= len {
            format!(" only where the index is {} modulo {stride}", first % stride)
        } else if is_band && count >= 2 * width {
            let upper = if high == 31 { "up".to_owned() } else { format!("to {high}") };
            format!(" only in lanes from {low} {upper}")
        } else {
            format!(" in {count} of {len} elements")
        }
    }
}

fn close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-6 * a.abs()
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn multiple(ratio: f64, is_float: bool) -> Option<String> {
    const SMALL: [&str; 7] =
        ["twice", "three times", "four times", "five times", "six times", "seven times", "eight times"];
    let close = |a: f64, b: f64| (a - b).abs() <= if is_float { 1e-6 } else { 1e-14 } * a.abs();
    if close(ratio, -1.0) {
        return Some("of the wrong sign".to_owned());
    }
    let (factor, direction) = if ratio > 1.0 { (ratio, "high") } else { (1.0 / ratio, "low") };
    let whole = factor.round();
    if !(2.0..=1024.0).contains(&whole) || !close(whole, factor) {
        return None;
    }
    let times = SMALL.get(whole as usize - 2).map_or_else(|| format!("{whole} times"), |&words| words.to_owned());
    Some(format!("{times} too {direction}"))
}
