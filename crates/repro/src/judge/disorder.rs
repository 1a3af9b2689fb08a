//! Legal disorder: how far a buffer may vary from run to run with nothing wrong.

use super::compare::{self, Rule, default_tolerance, root_mean_square};
use super::plan::{Interleaving, Trial};
use super::{Inquiry, Pending, all};
use crate::format::argument::Compare;
use crate::inputs::BufferPlan;
use crate::report::{Finding, FindingKind};
use crate::{Blob, Element};

/// A card's order is one more draw from the spread that a few schedules only sample.
const SPREAD_MULTIPLE: f64 = 8.0;
const FURTHER_SEEDS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Disorder {
    None,
    /// Floats that move by rounding, at most this far.
    Rounding(f64),
    /// The same values in another order.
    Permuted,
    /// Floats that move by more than rounding explains.
    Spread(f64),
    Arbitrary,
}

/// The largest error, relative to a buffer's size, that is still put down to rounding.
pub(super) fn rounding_limit(element: Element) -> f64 {
    if element.size() == 2 { 0.25 } else { 1000.0 * default_tolerance(element) }
}

impl Disorder {
    /// From one buffer's contents after several runs of the same launch.
    pub fn among(plan: &BufferPlan, samples: &[&Blob]) -> Self {
        let Some((&first, others)) = samples.split_first() else { return Self::None };
        let others: Vec<&Blob> = others.iter().copied().filter(|&other| other != first).collect();
        if others.is_empty() {
            return Self::None;
        }
        let element = plan.element;
        let in_any_order = Rule { compare: Compare::Default, unordered: true, slack: 0.0, zero_is_unsigned: false };
        let permuted = || {
            others
                .iter()
                .all(|other| compare::against(plan, in_any_order, first.bytes(), other.bytes()).mismatched == 0)
        };
        let spread = element.is_float().then(|| spread(element, first, &others)).filter(|spread| spread.is_finite());
        match spread {
            Some(spread) if spread <= rounding_limit(element) * root_mean_square(element, first.bytes()) => {
                Self::Rounding(spread)
            }
            _ if permuted() => Self::Permuted,
            Some(spread) => Self::Spread(spread),
            None => Self::Arbitrary,
        }
    }

    pub fn relax(self, rule: Rule) -> Rule {
        match self {
            Self::None => rule,
            Self::Permuted => Rule { unordered: true, ..rule },
            Self::Rounding(spread) | Self::Spread(spread) => {
                Rule { slack: rule.slack.max(SPREAD_MULTIPLE * spread), ..rule }
            }
            Self::Arbitrary => Rule { compare: Compare::Ignore, ..rule },
        }
    }

    pub fn warning(self, name: &str) -> Option<Finding> {
        let (consequence, mend) = match self {
            Self::None => return None,
            Self::Permuted => ("its values are compared in any order", "if that is meant, say compare = \"unordered\""),
            Self::Arbitrary => ("it is not compared", "give a `check` that every right result satisfies"),
            _ => (
                "its tolerance is widened by a multiple of the spread",
                "sum in a fixed order if every run must give the same bits",
            ),
        };
        let message = format!("`{name}` depends on the order or the time in which threads run, so {consequence}");
        Some(Finding::warning(FindingKind::OrderDependent, Some(name), message, mend))
    }
}

/// Infinite if a value is finite in one sample only.
fn spread(element: Element, first: &Blob, others: &[&Blob]) -> f64 {
    let gap = |(a, b): (u64, u64)| {
        let (x, y) = (element.decode(a).as_f64(), element.decode(b).as_f64());
        match (x - y).abs() {
            _ if a == b => 0.0,
            gap if gap.is_nan() => f64::INFINITY,
            gap => gap,
        }
    };
    others
        .iter()
        .flat_map(|other| element.bits_in(first.bytes()).zip(element.bits_in(other.bytes())))
        .map(gap)
        .fold(0.0, f64::max)
}

impl Inquiry<'_> {
    /// How a buffer of a reference run varies with the schedule, unless a checker objects to the run.
    /// Two opposed schedules can agree, or differ little, by luck: `thorough` adds seeded ones.
    pub(super) fn disorder(&self, reference: &Trial, buffer: usize, thorough: bool) -> Result<Disorder, Pending> {
        let key = (reference.clone(), buffer, thorough);
        if let Some(&known) = self.memory.disorders.borrow().get(&key) {
            return Ok(known);
        }
        let seeds = (1..=FURTHER_SEEDS).filter(|_| thorough).map(Interleaving::Seeded);
        let schedules = [Interleaving::Forward, Interleaving::Reverse].into_iter().chain(seeds);
        let runs = all(schedules.map(|schedule| self.observe(&reference.under(schedule))))?;
        let completed: Vec<_> = runs.iter().filter_map(|run| run.completed()).collect();
        let samples: Vec<&Blob> = completed.iter().map(|(_, buffers)| &buffers[buffer]).collect();
        let mut disorder = completed
            .first()
            .map_or(Disorder::None, |(prepared, _)| Disorder::among(&prepared.buffers[buffer], &samples));
        if disorder != Disorder::None && self.plan.checks {
            let findings = &self.observe(&reference.checked())?.findings;
            if findings.iter().any(|finding| finding.kind != FindingKind::SameValueWrite) {
                disorder = Disorder::None;
            }
        }
        self.memory.disorders.borrow_mut().insert(key, disorder);
        Ok(disorder)
    }
}
