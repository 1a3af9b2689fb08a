//! Holds one buffer against what it should be.

use super::pattern::{Mismatch, Pattern};
use super::scale::{floats, scale};
use super::unordered::pair_off;
use crate::expression::{Expression, Scope};
use crate::format::argument::Compare;
use crate::inputs::BufferPlan;
use crate::report::{Difference, Tolerance};
use crate::{Blob, BufferRole, Bytes, Element, Number, Prepared};

const HEAD: usize = 64;
const SHOWN_DIFFERENCES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rule {
    pub compare: Compare,
    pub unordered: bool,
    /// Added to the tolerance, for sums whose order is free.
    pub slack: Slack,
    /// `expect = 0` is met by either zero.
    pub zero_is_unsigned: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct Slack {
    pub absolute: f64,
    /// For outliers, so that the rounding of one huge sum does not widen the tolerance of small values.
    pub relative: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Comparison {
    /// The first values, as a report shows them.
    pub head: Vec<serde_json::Value>,
    pub mismatched: u64,
    pub within_tolerance: u64,
    pub unwritten: u64,
    pub differences: Vec<Difference>,
    pub pattern: Option<String>,
    /// The largest mismatch, as a share of the expected value plus the buffer's root mean square.
    pub worst_error: f64,
    /// Of the expected floats, without their outliers.
    pub rms: f64,
    /// A bit for each element, set where it mismatches.
    pub wrong: Option<Blob>,
}

/// `r` in `|got - ref| <= r * (|ref| + rms)`. For the 16-bit types it is two to four ULP.
pub(super) fn default_tolerance(element: Element) -> f64 {
    match element {
        Element::F16 => 2f64.powi(-9),
        Element::Bf16 => 2f64.powi(-6),
        Element::F32 => 1e-5,
        Element::F64 => 1e-12,
        _ => 0.0,
    }
}

impl Rule {
    pub fn of(plan: &BufferPlan) -> Self {
        let unordered = plan.compare == Compare::Unordered;
        let compare = if unordered { Compare::Default } else { plan.compare };
        Self { compare, unordered, slack: Slack::default(), zero_is_unsigned: plan.expect.is_some() }
    }

    /// The rule in one form, whatever the repro wrote. None if the buffer is not compared.
    pub fn bounds(&self, element: Element, rms: f64) -> Option<Tolerance> {
        let (rtol, atol, ulp) = match self.compare {
            Compare::Ignore => return None,
            Compare::Within { rtol, atol, ulp } => (rtol, atol, ulp),
            Compare::Exact => (0.0, 0.0, 0),
            // Among subnormals a single rounding is already more than any relative bound.
            _ => (default_tolerance(element), default_tolerance(element) * rms, element.is_float().into()),
        };
        let (rtol, atol) = ((rtol + self.slack.relative).min(f64::MAX), (atol + self.slack.absolute).min(f64::MAX));
        Some(Tolerance { rtol, atol, ulp, unordered: self.unordered })
    }

    pub fn describe(&self, element: Element) -> String {
        let bound = match self.compare {
            Compare::Ignore => return "not compared".to_owned(),
            Compare::Within { rtol, atol, ulp } => format!("rtol {rtol:?}, atol {atol:?}, ulp {ulp}"),
            Compare::Default if element.is_float() => {
                format!("within {:?} x (|ref| + rms)", default_tolerance(element))
            }
            _ if self.unordered => return "unordered".to_owned(),
            _ => "exact".to_owned(),
        };
        let terms =
            [(self.slack.absolute, ""), (self.slack.relative, " x |ref|")].into_iter().filter(|term| term.0 > 0.0);
        let slack: String = terms.map(|(size, factor)| format!(" + {size:.1e}{factor}")).collect();
        format!("{}{bound}{slack}", if self.unordered { "unordered, " } else { "" })
    }
}

impl BufferPlan {
    pub(super) fn is_unwritten(&self, bits: u64) -> bool {
        self.role == BufferRole::Output && bits == self.element.poison()
    }

    /// In a narrow integer, poison is too likely to be a real value for anything to rest on it.
    fn is_surely_unwritten(&self, bits: u64) -> bool {
        self.is_unwritten(bits)
            && (self.element.size() >= 4 || self.element.is_float() || self.element == Element::Bool)
    }

    fn show(&self, bits: u64) -> serde_json::Value {
        if self.is_surely_unwritten(bits) { "unwritten".into() } else { self.element.json(bits) }
    }
}

/// Decides whether two elements with different bits are near enough.
struct Gauge<'a> {
    plan: &'a BufferPlan,
    rule: Rule,
    bounds: Tolerance,
}

impl Gauge<'_> {
    fn allows(&self, expected: u64, actual: u64) -> bool {
        let element = self.plan.element;
        if self.plan.is_surely_unwritten(expected) || self.plan.is_surely_unwritten(actual) {
            return false;
        }
        let (want, got) = (element.decode(expected), element.decode(actual));
        let (gap, steps) = match (want, got) {
            (Number::Int(want), Number::Int(got)) => (want.abs_diff(got) as f64, want.abs_diff(got) as u64),
            _ if want.as_f64().is_nan() && got.as_f64().is_nan() => return true,
            _ if !want.as_f64().is_finite() || !got.as_f64().is_finite() => return false,
            _ => ((want.as_f64() - got.as_f64()).abs(), element.ulp_distance(expected, actual)),
        };
        let Tolerance { rtol, atol, ulp, .. } = self.bounds;
        if self.rule.compare == Compare::Exact && gap == 0.0 {
            return atol + rtol > 0.0 || (self.rule.zero_is_unsigned && expected == 0);
        }
        gap <= atol + rtol * want.as_f64().abs() || steps <= ulp
    }
}

struct Collector<'a> {
    plan: &'a BufferPlan,
    comparison: Comparison,
    pattern: Pattern,
    wrong: Vec<u8>,
}

impl<'a> Collector<'a> {
    fn new(plan: &'a BufferPlan, actual: &[u8]) -> Self {
        let unwritten = plan.element.bits_in(actual).filter(|&bits| plan.is_unwritten(bits)).count() as u64;
        let pattern = Pattern::new((actual.len() / plan.element.size()) as u64);
        let head = plan.element.bits_in(actual).take(HEAD).map(|bits| plan.element.json(bits)).collect();
        Self { plan, comparison: Comparison { head, unwritten, ..Comparison::default() }, pattern, wrong: Vec::new() }
    }

    fn show(&mut self, index: usize, expected: Option<u64>, actual: u64) {
        if self.comparison.differences.len() < SHOWN_DIFFERENCES {
            let expected = expected.map_or(serde_json::Value::Null, |bits| self.plan.show(bits));
            self.comparison.differences.push(Difference {
                index: index as u64,
                expected,
                actual: self.plan.show(actual),
            });
        }
    }

    fn near(&mut self, index: usize, expected: u64, actual: u64) {
        self.comparison.within_tolerance += 1;
        if self.comparison.mismatched == 0 {
            self.show(index, Some(expected), actual);
        }
    }

    fn wrong(&mut self, index: usize, expected: Option<u64>, actual: u64) {
        if self.comparison.mismatched == 0 {
            self.comparison.differences.clear();
            self.wrong = vec![0; (self.plan.initial.bytes().len() / self.plan.element.size()).div_ceil(8)];
        }
        if let Some(byte) = self.wrong.get_mut(index / 8) {
            *byte |= 1 << (index % 8);
        }
        let rms = self.comparison.rms;
        self.comparison.mismatched += 1;
        self.show(index, expected, actual);
        let (plan, element) = (self.plan, self.plan.element);
        let number = |bits: u64| (!plan.is_surely_unwritten(bits)).then(|| element.decode(bits));
        let initial = plan.initial.bytes().get(index * element.size()..).and_then(|rest| element.bits_in(rest).next());
        let mismatch = Mismatch {
            index: index as u64,
            expected: expected.and_then(number),
            actual: element.decode(actual),
            unwritten: plan.is_unwritten(actual),
            unchanged: plan.role != BufferRole::SymbolAsDeclared && initial == Some(actual),
            stray: expected.is_some_and(|bits| plan.is_surely_unwritten(bits)),
        };
        let error = mismatch
            .expected
            .map_or(f64::NAN, |want| (want.as_f64() - mismatch.actual.as_f64()).abs() / (want.as_f64().abs() + rms));
        self.comparison.worst_error =
            self.comparison.worst_error.max(if error.is_nan() { f64::INFINITY } else { error });
        self.pattern.add(&mismatch);
    }

    fn finish(mut self) -> Comparison {
        self.comparison.wrong = (self.comparison.mismatched > 0).then(|| Blob::new(std::mem::take(&mut self.wrong)));
        let rounding = Some(self.comparison.worst_error).filter(|_| self.plan.element.is_float());
        self.comparison.pattern =
            self.comparison.differences.first().and_then(|first| self.pattern.describe(first, rounding));
        self.comparison
    }
}

/// Both have the same length.
pub(super) fn against(plan: &BufferPlan, rule: Rule, expected: &[u8], actual: &[u8]) -> Comparison {
    let mut collector = Collector::new(plan, actual);
    let element = plan.element;
    collector.comparison.rms = if element.is_float() { scale(floats(element, expected)) } else { 0.0 };
    let Some(bounds) = rule.bounds(element, collector.comparison.rms).filter(|_| expected != actual) else {
        return collector.finish();
    };
    let gauge = Gauge { plan, rule, bounds };
    if rule.unordered {
        return unordered(collector, &gauge, expected, actual);
    }
    for (index, (expected, actual)) in element.bits_in(expected).zip(element.bits_in(actual)).enumerate() {
        if expected == actual {
        } else if !gauge.allows(expected, actual) {
            collector.wrong(index, Some(expected), actual);
        } else if !element.decode(expected).as_f64().is_nan() {
            collector.near(index, expected, actual);
        }
    }
    collector.finish()
}

/// What is left of one buffer is shown beside what is left of the other.
fn unordered(mut collector: Collector, gauge: &Gauge, expected: &[u8], actual: &[u8]) -> Comparison {
    let is_near = |want, found| gauge.allows(want, found);
    pair_off(gauge.plan, [expected, actual], is_near, |index, bits, want| collector.wrong(index, Some(want), bits));
    let mut comparison = collector.finish();
    // Positions and pairings are accidents of the order, so no pattern is read from them.
    let count = comparison.mismatched;
    comparison.pattern = (count > 0).then(|| format!("missing {count} of its values, in any order"));
    comparison
}

/// An element on which the expression cannot be worked out does not satisfy it.
pub(super) fn check(plan: &BufferPlan, invariant: &Expression, mut scope: Scope, actual: &[u8]) -> Comparison {
    let mut collector = Collector::new(plan, actual);
    for (index, bits) in plan.element.bits_in(actual).enumerate() {
        (scope.index, scope.value) = (index as u64, plan.element.decode(bits));
        if plan.is_surely_unwritten(bits) || !invariant.evaluate(&scope).is_ok_and(Number::is_true) {
            collector.wrong(index, None, bits);
        }
    }
    collector.finish()
}

impl Prepared {
    /// What is wrong with the buffers, by the repro's own tolerances, given those of a run that counts as right.
    pub fn damage(&self, clean: &[Bytes], actual: &[Bytes]) -> Option<String> {
        self.buffers.iter().zip(clean.iter().zip(actual)).find_map(|(plan, (clean, actual))| {
            let holds = |invariant: &&Expression| check(plan, invariant, self.scope(), clean).mismatched == 0;
            let comparison = match plan.check.as_ref().filter(holds) {
                Some(invariant) if plan.compare != Compare::Ignore => check(plan, invariant, self.scope(), actual),
                _ => against(plan, Rule::of(plan), clean, actual),
            };
            comparison.pattern.map(|pattern| format!("`{}` is {pattern}", plan.name))
        })
    }
}
