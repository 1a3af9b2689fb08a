//! The line diff of two outputs.

use std::collections::{HashMap, HashSet};

use regex_lite::Regex;
use similar::{Algorithm, DiffTag};

use super::mask::{Context, Line};
use crate::report::{LineDifference, Mask};

/// Myers' diff is quadratic at worst. Past this many lines that differ, lines are paired by position.
const MAX_ALIGNED: usize = 3000;

pub(super) struct Differ<'a> {
    pub context: Context<'a>,
    pub ignored: &'a [Regex],
    /// What device `printf` wrote in the reference. Those lines may come in any order.
    pub device_printed: &'a str,
}

/// Two lines that are not the same text, or one with no partner. Indices count from 0.
#[derive(Debug)]
pub(super) struct Change {
    pub expected: Option<usize>,
    pub actual: Option<usize>,
    pub mask: Option<Mask>,
}

impl Change {
    pub fn show(&self, expected: &[&str], actual: &[&str]) -> LineDifference {
        let text =
            |lines: &[&str], at: Option<usize>| at.map(|at| lines[at][..lines[at].floor_char_boundary(500)].to_owned());
        let line = self.actual.or(self.expected).unwrap_or_default() as u64 + 1;
        LineDifference { line, expected: text(expected, self.expected), actual: text(actual, self.actual) }
    }
}

struct Sides<'a> {
    expected: Vec<Line<'a>>,
    actual: Vec<Line<'a>>,
    /// The sum of squares and the count of the reference's floats, by the text around them.
    squares: HashMap<Vec<&'a str>, (f64, f64)>,
}

impl Differ<'_> {
    pub fn changes(&self, expected: &[&str], actual: &[&str]) -> Vec<Change> {
        if expected == actual {
            return Vec::new();
        }
        let mut sides = Sides {
            expected: expected.iter().map(|text| Line::new(text)).collect(),
            actual: actual.iter().map(|text| Line::new(text)).collect(),
            squares: HashMap::new(),
        };
        for line in &sides.expected {
            let (sum, count) = sides.squares.entry(line.between.clone()).or_default();
            for value in line.floats().filter(|value| value.is_finite()) {
                (*sum, *count) = (*sum + value * value, *count + 1.0);
            }
        }
        let is_ignored = |text: &str| self.ignored.iter().any(|pattern| pattern.is_match(text));
        let (_, wanted): (Vec<usize>, Vec<usize>) = (0..expected.len()).partition(|&at| is_ignored(expected[at]));
        let (ignored, found): (Vec<usize>, Vec<usize>) = (0..actual.len()).partition(|&at| is_ignored(actual[at]));
        let mut changes = self.in_order(&sides, &wanted, &found);
        if !self.device_printed.is_empty() && changes.iter().any(|change| change.mask.is_none()) {
            changes = self.with_device_lines_floating(&sides, wanted, found);
        }
        changes.extend(ignored.into_iter().map(|at| Change {
            expected: None,
            actual: Some(at),
            mask: Some(Mask::Ignored),
        }));
        changes.sort_by_key(|change| change.actual.or(change.expected));
        changes
    }

    fn pair(&self, sides: &Sides, expected: Option<usize>, actual: Option<usize>) -> Option<Change> {
        let Some((want, got)) = expected.zip(actual).map(|(want, got)| (&sides.expected[want], &sides.actual[got]))
        else {
            return Some(Change { expected, actual, mask: None });
        };
        let rms = sides.squares.get(&want.between).map_or(0.0, |(sum, count)| (sum / count.max(1.0)).sqrt());
        let rms = if rms.is_finite() { rms } else { 0.0 };
        (want.text != got.text).then(|| Change { expected, actual, mask: self.context.excuse(want, got, rms) })
    }

    fn by_position(&self, sides: &Sides, wanted: &[usize], found: &[usize]) -> Vec<Change> {
        (0..wanted.len().max(found.len()))
            .filter_map(|at| self.pair(sides, wanted.get(at).copied(), found.get(at).copied()))
            .collect()
    }

    fn in_order(&self, sides: &Sides, wanted: &[usize], found: &[usize]) -> Vec<Change> {
        let texts = |lines: &[Line], kept: &[usize]| -> Vec<String> {
            kept.iter().map(|&at| lines[at].text.to_owned()).collect()
        };
        let (old, new) = (texts(&sides.expected, wanted), texts(&sides.actual, found));
        let prefix = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let suffix = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        if old.len() == new.len() || old.len().max(new.len()).saturating_sub(prefix + suffix) > MAX_ALIGNED {
            return self.by_position(sides, wanted, found);
        }
        let hunks =
            similar::capture_diff_slices(Algorithm::Myers, &old, &new).into_iter().map(|hunk| hunk.as_tag_tuple());
        hunks
            .filter(|(tag, ..)| *tag != DiffTag::Equal)
            .flat_map(|(_, old, new)| self.by_position(sides, &wanted[old], &found[new]))
            .collect()
    }

    /// The host's lines keep their order; the device's are paired off like two multisets.
    fn with_device_lines_floating(&self, sides: &Sides, wanted: Vec<usize>, found: Vec<usize>) -> Vec<Change> {
        let whole: HashSet<&str> = self.device_printed.lines().filter(|line| !line.trim().is_empty()).collect();
        // Without a newline, threads share a line, and even the words within it are in no order.
        let unended = self.device_printed.rsplit('\n').next().unwrap_or_default().trim();
        let shares_line = |text: &str| {
            !unended.is_empty() && (text.contains(unended) || !text.trim().is_empty() && unended.contains(text.trim()))
        };
        let is_devices = |&at: &usize| whole.contains(sides.expected[at].text) || shares_line(sides.expected[at].text);
        let (floating, fixed): (Vec<usize>, Vec<usize>) = wanted.into_iter().partition(is_devices);
        let mut kinds: HashMap<&[&str], [Vec<usize>; 2]> = HashMap::new();
        for &at in &floating {
            kinds.entry(&sides.expected[at].between).or_default()[0].push(at);
        }
        // A line that the host prints too stays in place for as many times as the host prints it.
        let mut hosts: HashMap<&str, usize> = HashMap::new();
        fixed.iter().for_each(|&at| *hosts.entry(sides.expected[at].text).or_default() += 1);
        let mut rest = Vec::new();
        for at in found {
            let line = &sides.actual[at];
            let is_hosts = hosts.get_mut(line.text).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
            match kinds.get_mut(&line.between[..]).filter(|_| !is_hosts) {
                Some([_, partners]) => partners.push(at),
                None => rest.push(at),
            }
        }
        let mut changes = self.in_order(sides, &fixed, &rest);
        for [mut wanted, mut found] in kinds.into_values() {
            let moved: Vec<Change> = self.by_position(sides, &wanted, &found);
            sort_by_numbers(&mut wanted, &sides.expected);
            sort_by_numbers(&mut found, &sides.actual);
            let mut sorted = self.by_position(sides, &wanted, &found);
            for change in sorted.iter_mut().filter(|change| change.mask.is_none()) {
                let pair =
                    change.expected.zip(change.actual).map(|(want, got)| (&sides.expected[want], &sides.actual[got]));
                change.mask = pair
                    .filter(|(want, got)| shares_line(want.text) && sorted_words(want) == sorted_words(got))
                    .map(|_| Mask::Order);
            }
            let reordered =
                moved.into_iter().map(|change| Change { mask: change.mask.or(Some(Mask::Order)), ..change });
            if sorted.iter().all(|change| change.mask.is_some()) {
                changes.extend(reordered)
            } else {
                changes.extend(sorted)
            }
        }
        changes
    }
}

/// Integers lead, since they name the thread, and floats that differ by rounding must not change the order.
fn sort_by_numbers(indices: &mut [usize], lines: &[Line]) {
    indices.sort_by_cached_key(|&at| {
        let integers: Vec<i128> = lines[at].numbers.iter().filter_map(|number| number.parse().ok()).collect();
        let ordinal = |value: f64| (value.to_bits() as i64) ^ (((value.to_bits() as i64) >> 63) as u64 >> 1) as i64;
        (integers, lines[at].floats().map(ordinal).collect::<Vec<_>>(), lines[at].text)
    });
}

fn sorted_words<'a>(line: &Line<'a>) -> Vec<&'a str> {
    let mut words = line.numbers.clone();
    words.sort_unstable();
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mask of each change, with None for one that counts.
    fn masks(expected: &str, actual: &str, device_printed: &str) -> Vec<Option<Mask>> {
        let names = ["Emulated sm_75".to_owned(), "NVIDIA H100 80GB".to_owned()];
        let context = Context { device_names: &names, queried_device: true, targets: [75, 90] };
        let differ = Differ { context, ignored: &[Regex::new("^seed").unwrap()], device_printed };
        let changes = differ.changes(&expected.lines().collect::<Vec<_>>(), &actual.lines().collect::<Vec<_>>());
        changes.into_iter().map(|change| change.mask).collect()
    }

    #[test]
    fn what_says_nothing_of_the_result_is_masked() {
        for (expected, actual, mask) in [
            ("kernel took 12.5 ms", "kernel took 0.031 ms", Mask::Timing),
            ("sum 42 in 900us", "sum 42 in 31us", Mask::Timing),
            ("Elapsed:    3", "Elapsed: 1200", Mask::Timing),
            ("copy: 0.2 GB/s", "copy: 2100.9 GB/s", Mask::Timing),
            ("d_a = 0x700000000", "d_a = 0x7f3a5c600000", Mask::Address),
            ("Using Emulated sm_75", "Using NVIDIA H100 80GB", Mask::Device),
            ("Compute capability 7.5", "Compute capability 9.0", Mask::Device),
            ("built for 750", "built for 900", Mask::Device),
            ("x = 1000.001", "x = 1000.002", Mask::Rounding),
            ("x = 3", "x = 3.00001", Mask::Rounding),
            ("x = 0.1234", "x = 0.1235", Mask::Rounding),
            ("x = -0.000000 nan", "x = 0.000000 -nan", Mask::Rounding),
            ("Max error: 0", "Max error: 1.19e-07", Mask::Rounding),
            ("seed 1", "seed 2", Mask::Ignored),
        ] {
            assert_eq!(masks(expected, actual, ""), [Some(mask)], "{expected} / {actual}");
        }
    }

    #[test]
    fn a_wrong_result_is_not() {
        for (expected, actual) in [
            ("sum 42 in 900us", "sum 41 in 31us"),
            ("time step 3: 1.5", "time step 3: 2.5"),
            ("GPU result: 1000000", "GPU result: 1000001"),
            ("i = 1 s = 5", "i = 2 s = 5"),
            ("x = 0.5", "x = 0.6"),
            ("x = 1.00", "x = 1.01"),
            ("x = 1.0", "x = nan"),
            ("x = 1e-9", "x = 2e-9"),
            ("errors: 0", "errors: 3"),
            ("Max error: 0.000000", "Max error: 0.500000"),
            ("hash 0x1234567890abcdef", "hash 0x1234567890abcdee"),
            ("bits 0x3f800000", "bits 0x3f800001"),
            ("PASS é", "FAIL é"),
        ] {
            assert_eq!(masks(expected, actual, ""), [None], "{expected} / {actual}");
        }
    }

    #[test]
    fn a_lost_line_does_not_shift_the_rest() {
        assert_eq!(masks("a\nb\nc\nd\n1 ms", "a\nc\nd\n2 ms", ""), [None, Some(Mask::Timing)]);
    }

    #[test]
    fn only_the_devices_lines_may_move() {
        let all_masked = |expected, actual, device| masks(expected, actual, device).iter().all(Option::is_some);
        let device = "t 0: 0.50000\nt 1: 1.50000\n";
        let expected = "start\nt 0: 0.50000\nt 1: 1.50000\nr 1\nr 2";
        assert!(all_masked(expected, "t 1: 1.50001\nstart\nt 0: 0.50000\nr 1\nr 2", device));
        assert!(!all_masked(expected, "start\nt 1: 0.50000\nt 0: 1.50000\nr 1\nr 2", device));
        assert!(!all_masked(expected, "start\nt 0: 0.50000\nt 1: 1.50000\nr 2\nr 1", device));
        assert!(!all_masked(expected, "start\nt 0: 0.50000\nr 1\nr 2", device));
        assert!(all_masked("0 1 2 \ndone", "2 0 1 \ndone", "0 1 2 "));
        assert!(!all_masked("0 1 2 \ndone", "2 0 0 \ndone", "0 1 2 "));
        assert!(!all_masked("0 1 2 \ndone", "2 0 1 \ndone", ""));
    }
}
