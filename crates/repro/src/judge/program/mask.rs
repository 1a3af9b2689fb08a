//! Whether two lines of a program's output differ in anything that counts.

use crate::report::Mask;

const TIME_UNITS: [&str; 24] = [
    "s",
    "ms",
    "us",
    "µs",
    "μs",
    "ns",
    "sec",
    "secs",
    "msec",
    "usec",
    "second",
    "seconds",
    "milliseconds",
    "microseconds",
    "nanoseconds",
    "cycles",
    "clocks",
    "ticks",
    "flops",
    "gflops",
    "tflops",
    "gflop",
    "tflop",
    "fps",
];
const TIME_WORDS: [&str; 10] =
    ["time", "timing", "elapsed", "took", "duration", "speedup", "bandwidth", "throughput", "latency", "runtime"];
const DEVICE_WORDS: [&str; 9] =
    ["capability", "compute", "sm", "cc", "arch", "architecture", "version", "driver", "multiprocessors"];
const RESIDUE_WORDS: [&str; 8] = ["error", "err", "errors", "diff", "difference", "residual", "deviation", "rmse"];
/// A "max error" below this is the program's own measure of rounding, which differs by engine.
const RESIDUE_LIMIT: f64 = 1e-3;
const TOLERANCE: f64 = 1e-5;

/// A line as the numbers in it, and the text before each and after the last.
#[derive(Debug)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    pub between: Vec<&'a str>,
    pub numbers: Vec<&'a str>,
}

/// What is known of the two runs that are compared.
pub(super) struct Context<'a> {
    pub device_names: &'a [String],
    /// The program asked what it runs on.
    pub queried_device: bool,
    /// The reference's target and the cell's, such as 75 and 90.
    pub targets: [u32; 2],
}

impl<'a> Line<'a> {
    pub fn new(text: &'a str) -> Self {
        let (mut between, mut numbers) = (Vec::new(), Vec::new());
        let (mut start, mut at) = (0, 0);
        while at < text.len() {
            let in_word = at > 0 && text.as_bytes()[at - 1].is_ascii_alphanumeric();
            match number_length(&text.as_bytes()[at..], in_word) {
                0 => at += 1,
                length => {
                    between.push(text[start..at].trim());
                    numbers.push(&text[at..at + length]);
                    at += length;
                    start = at;
                }
            }
        }
        between.push(text[start..].trim());
        Self { text, between, numbers }
    }

    pub fn floats(&self) -> impl Iterator<Item = f64> {
        self.numbers.iter().filter(|number| is_float(number)).filter_map(|number| number.parse().ok())
    }

    fn says(&self, at: usize, known: &[&str]) -> bool {
        words(self.between[at]).any(|word| known.contains(&word.as_str()))
    }

    fn is_timing(&self, at: usize) -> bool {
        let after = self.between[at + 1];
        let is_unit = |word: String| TIME_UNITS.contains(&word.as_str());
        let unit = after.split([' ', ',', ')', '|']).next().unwrap_or_default().trim_end_matches('.').to_lowercase();
        // In "1 s = 5" the `s` names the next number.
        let names_next = after.ends_with(['=', '[', ':']) && words(after).count() == 1;
        self.says(at, &TIME_WORDS) && !self.says(at, &["step", "steps"])
            || unit.ends_with("/s")
            || (is_unit(unit) && !names_next)
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// Of the number that `text` starts with, or 0. A sign or a name such as `nan` cannot start inside a word.
fn number_length(text: &[u8], in_word: bool) -> usize {
    let run = |from: usize, accepts: fn(&u8) -> bool| {
        text.get(from..).map_or(0, |rest| rest.iter().take_while(|byte| accepts(byte)).count())
    };
    let sign = usize::from(!in_word && matches!(text[0], b'-' | b'+'));
    if !in_word && text[sign..].starts_with(b"0x") && run(sign + 2, u8::is_ascii_hexdigit) > 0 {
        return sign + 2 + run(sign + 2, u8::is_ascii_hexdigit);
    }
    let mut end = sign + run(sign, u8::is_ascii_digit);
    if end == sign {
        let name = text.get(sign..sign + 3).filter(|_| !in_word && run(sign, u8::is_ascii_alphanumeric) == 3);
        return if name.is_some_and(|name| name.eq_ignore_ascii_case(b"nan") || name.eq_ignore_ascii_case(b"inf")) {
            sign + 3
        } else {
            0
        };
    }
    if text.get(end) == Some(&b'.') && run(end + 1, u8::is_ascii_digit) > 0 {
        end += 1 + run(end + 1, u8::is_ascii_digit);
    }
    let exponent = end + 1 + usize::from(matches!(text.get(end + 1), Some(b'-' | b'+')));
    if matches!(text.get(end), Some(b'e' | b'E')) && exponent > end + 1 && run(exponent, u8::is_ascii_digit) > 0 {
        end = exponent + run(exponent, u8::is_ascii_digit);
    }
    end
}

fn is_float(number: &str) -> bool {
    !number.contains('x') && number.contains(|letter: char| letter == '.' || letter.is_alphabetic())
}

/// User-space and device addresses have 9 to 12 hex digits; a 32-bit or a 64-bit value seldom does.
fn is_address(number: &str) -> bool {
    number.strip_prefix("0x").is_some_and(|digits| (9..=12).contains(&digits.trim_start_matches('0').len()))
}

/// What one in the last printed digit is worth. Zeros that `%g` dropped would make it seem more, so it is capped.
fn last_digit(number: &str) -> f64 {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let decimals = mantissa.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    libm::pow(10.0, exponent.parse::<f64>().unwrap_or(0.0) - decimals as f64)
}

/// Two values that are within the tolerance may still be rounded apart when printed, if both have the same digits.
fn rounds_alike(expected: &str, actual: &str, rms: f64) -> bool {
    let (Ok(want), Ok(got)) = (expected.parse::<f64>(), actual.parse::<f64>()) else { return false };
    if !want.is_finite() || !got.is_finite() {
        return want.is_nan() && got.is_nan();
    }
    let digit = last_digit(expected).min(last_digit(actual)) * 1.000_001;
    // With few digits printed, one in the last is a real difference: 0.5 against 0.6.
    let floor = if expected.contains(['e', 'E']) { 0.0 } else { 1e-2 };
    let printing = if digit <= 1.1e-3 * (want.abs() + rms).max(floor) { digit } else { 0.0 };
    (want - got).abs() <= TOLERANCE * (want.abs() + rms) + printing
}

impl Context<'_> {
    /// Why the difference between two lines does not count, if it does not. `rms` is that of the reference's
    /// floats in lines like this one.
    pub fn excuse(&self, expected: &Line, actual: &Line, rms: f64) -> Option<Mask> {
        let names_device =
            |line: &Line| self.device_names.iter().any(|name| !name.is_empty() && line.text.contains(name));
        if expected.between != actual.between {
            return (names_device(expected) && names_device(actual)).then_some(Mask::Device);
        }
        let differing = (0..expected.numbers.len()).filter(|&at| expected.numbers[at] != actual.numbers[at]);
        let masks: Option<Vec<Mask>> = differing.map(|at| self.excuse_number(expected, actual, at, rms)).collect();
        // With equal numbers, only the padding around them differs.
        masks.map(|masks| masks.into_iter().min().unwrap_or(Mask::Rounding))
    }

    fn excuse_number(&self, expected: &Line, actual: &Line, at: usize, rms: f64) -> Option<Mask> {
        let (want, got) = (expected.numbers[at], actual.numbers[at]);
        let floats = is_float(want) || is_float(got);
        let is_small = |number: &str| number.parse::<f64>().is_ok_and(|value| value.abs() < RESIDUE_LIMIT);
        let is_target = |number: &str, target: u32| number == (target * 10).to_string();
        if floats
            && (rounds_alike(want, got, rms) || expected.says(at, &RESIDUE_WORDS) && is_small(want) && is_small(got))
        {
            Some(Mask::Rounding)
        } else if expected.is_timing(at) {
            Some(Mask::Timing)
        } else if is_address(want) && is_address(got) {
            Some(Mask::Address)
        } else if is_target(want, self.targets[0]) && is_target(got, self.targets[1])
            || self.queried_device && (at.saturating_sub(1)..=at).any(|at| expected.says(at, &DEVICE_WORDS))
        {
            Some(Mask::Device)
        } else {
            None
        }
    }
}
