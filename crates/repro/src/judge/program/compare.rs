//! Holds a program's stdout against the reference's.
//!
//! A difference is let through only if that very number, or those very words, are seen to vary between two runs of one
//! build. The further runs that can show it are made one by one, and only while a difference is left.

use super::diff::{Change, Differ};
use super::execution::Execution;
use super::mask::Context;
use super::reference::Reference;
use super::rounding::OTHER_ROUNDINGS;
use super::varying::Varying;
use crate::arch_number;
use crate::judge::plan::{Build, Interleaving, Trial, Variation};
use crate::judge::{Inquiry, Pending, all};
use crate::report::{Basis, Engine, Level, Mask};

/// A way to learn what varies, in the order in which they are tried.
#[derive(Clone, Copy)]
enum Probe {
    Reference(Variation, Mask),
    /// Repeats on the card, and the opposite schedule on the emulator.
    Repeats,
    /// One more repeat on the card, in case the cell has only one.
    RetimedCard,
    /// Only a card has other libraries than the reference.
    Libraries,
}

const PROBES: [Probe; 6] = [
    Probe::Reference(Variation::SlowHost, Mask::Timing),
    Probe::Reference(Variation::AnotherCard, Mask::Device),
    Probe::Reference(Variation::SlowDevice, Mask::Timing),
    Probe::Repeats,
    Probe::RetimedCard,
    Probe::Libraries,
];

/// The lines that differ from the reference's, for each of some runs.
pub(super) struct Diffs {
    pub of_runs: Vec<Vec<Change>>,
    /// Why it is not known whether they are only timings.
    pub doubt: Option<String>,
}

fn is_settled(changes: &[Change]) -> bool {
    changes.iter().all(|change| change.mask.is_some())
}

fn wrong_lines(diffs: &[Vec<Change>]) -> usize {
    diffs.iter().flatten().filter(|change| change.mask.is_none()).count()
}

struct Comparison<'a, 'b> {
    inquiry: &'b Inquiry<'a>,
    reference: &'b Reference<'a>,
    trial: &'b Trial,
    device_names: Vec<String>,
    varying: Varying,
}

impl<'a> Inquiry<'a> {
    fn differ<'b>(&'b self, device_names: &'b [String], varying: &'b Varying, device_printed: &'b str) -> Differ<'b> {
        Differ {
            context: Context { device_names, varying, targets: None, residues: false },
            ignored: self.repro.program().map_or(&[], |program| &program.ignore_lines),
            device_printed,
        }
    }

    pub(super) fn diffs(&self, reference: &Reference<'a>, trial: &Trial, runs: &[Execution]) -> Result<Diffs, Pending> {
        let named = runs.iter().take(1).chain([reference.execution]).flat_map(|run| run.device_names.iter().cloned());
        let mut comparison =
            Comparison { inquiry: self, reference, trial, device_names: named.collect(), varying: Varying::default() };
        // A run that ends in another way has failed in any case, and is worth only the runs that all cells share.
        let is_open = |diffs: &[Vec<Change>]| {
            runs.iter()
                .zip(diffs)
                .any(|(run, changes)| run.ending == reference.execution.ending && !is_settled(changes))
        };
        let mut of_runs = comparison.changes_of(runs, false);
        for probe in PROBES {
            let is_shared = matches!(probe, Probe::Reference(..)) && reference.basis == Basis::Automatic;
            let is_wanted = is_open(&of_runs) || is_shared && !of_runs.iter().all(|changes| is_settled(changes));
            if is_wanted && comparison.probe(probe, runs)? {
                of_runs = comparison.changes_of(runs, false);
            }
        }
        if !is_open(&of_runs) {
            return Ok(Diffs { of_runs, doubt: None });
        }
        let lenient = comparison.changes_of(runs, true);
        if wrong_lines(&lenient) < wrong_lines(&of_runs) && comparison.rounding_moves_residues()? {
            of_runs = lenient;
        }
        let retimed = self.observe(&reference.trial.varied(Variation::SlowHost))?;
        let doubt = retimed.cell.error.clone().filter(|_| retimed.executions.is_empty() && is_open(&of_runs));
        Ok(Diffs { of_runs, doubt })
    }

    /// Whether a rerun of `run` writes the same `text`, but for what varies in any case.
    pub(super) fn prints_alike(
        &self,
        trial: &Trial,
        run: &Execution,
        rerun: &Execution,
        text: fn(&Execution) -> String,
    ) -> Result<bool, Pending> {
        let (first, second, mut varying) = (text(run), text(rerun), Varying::default());
        for variation in [None, Some(Variation::SlowHost), Some(Variation::SlowDevice)] {
            if let Some(retimed) = variation.map(|variation| self.rerun(trial, variation)).transpose()?.flatten() {
                let seen = self.differ(&[], &varying, "").varying(&first, &text(retimed), Mask::Timing, true);
                varying.extend(seen);
            }
            let changes = self.differ(&[], &varying, &run.device_printed).changes(&first, &second);
            // Threads on a card print in another order each time.
            let may_move = run.concurrent || trial.engine == Engine::Gpu;
            if is_settled(&changes) || may_move && sorted_lines(&first) == sorted_lines(&second) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Comparison<'_, '_> {
    fn differ(&self) -> Differ<'_> {
        self.inquiry.differ(&self.device_names, &self.varying, &self.reference.execution.device_printed)
    }

    fn changes_of(&self, runs: &[Execution], residues: bool) -> Vec<Vec<Change>> {
        let targets = [&self.reference.trial, self.trial].map(|it| arch_number(&it.point.arch).unwrap_or_default());
        let differ = self.differ();
        let differ = Differ { context: Context { targets: Some(targets), residues, ..differ.context }, ..differ };
        let expected = self.reference.execution.printed();
        let of_run = |run: &Execution| {
            let actual = run.printed();
            let mut changes = differ.changes(&expected, &actual);
            let versions = [&self.reference.trial, self.trial].map(|trial| &trial.point.packages);
            super::script::mask_versions(&mut changes, [&expected, &actual], versions);
            if run.concurrent && !is_settled(&changes) && sorted_lines(&expected) == sorted_lines(&actual) {
                changes.iter_mut().for_each(|change| change.mask = change.mask.or(Some(Mask::Order)));
            }
            changes
        };
        runs.iter().map(of_run).collect()
    }

    /// Notes what differs between two runs of one build, and answers whether anything does.
    fn learn(&mut self, usual: &Execution, other: &Execution, mask: Mask) -> bool {
        if usual.stdout == other.stdout {
            return false;
        }
        let unknown = other.device_names.iter().filter(|name| !self.device_names.contains(name)).cloned();
        self.device_names.extend(unknown.collect::<Vec<_>>());
        // Under one schedule the device's lines keep their order.
        let differ = self.differ();
        let differ = Differ { device_printed: if mask == Mask::Timing { "" } else { differ.device_printed }, ..differ };
        let seen = differ.varying(&usual.printed(), &other.printed(), mask, usual.ending == other.ending);
        self.varying.extend(seen);
        true
    }

    /// Answers whether it may have learnt something.
    fn probe(&mut self, probe: Probe, runs: &[Execution]) -> Result<bool, Pending> {
        let (inquiry, reference, trial) = (self.inquiry, self.reference, self.trial);
        let is_emulated = reference.basis == Basis::Automatic;
        match probe {
            Probe::Reference(Variation::AnotherCard, _) if !is_emulated => Ok(false),
            Probe::Reference(variation, mask) => {
                // Two runs on a card may differ for any reason.
                let (other, mask) =
                    (inquiry.rerun(&reference.trial, variation)?, if is_emulated { mask } else { Mask::Varies });
                Ok(other.is_some_and(|other| self.learn(reference.execution, other, mask)))
            }
            Probe::Repeats => {
                let repeated = if is_emulated {
                    Trial { checks: false, ..reference.trial.under(Interleaving::Reverse) }
                } else {
                    reference.trial.clone()
                };
                let others = inquiry.observe(&repeated)?.executions.iter().map(|other| (reference.execution, other));
                let passing = || runs.iter().filter(|run| run.failure().is_none());
                self.learn_from_repeats(others.chain(passing().next().into_iter().cycle().zip(passing())))
            }
            Probe::RetimedCard if trial.engine == Engine::Gpu => {
                self.learn_from_repeats(runs.first().zip(inquiry.rerun(trial, Variation::SlowHost)?).into_iter())
            }
            Probe::Libraries if trial.engine == Engine::Gpu && reference.execution.rounded => {
                let others =
                    (0..OTHER_ROUNDINGS).map(|index| inquiry.rerun(&reference.trial, Variation::Rounded(index)));
                let learn = |learnt, other| self.learn(reference.execution, other, Mask::Rounding) || learnt;
                Ok(all(others)?.into_iter().flatten().fold(false, learn))
            }
            Probe::RetimedCard | Probe::Libraries => Ok(false),
        }
    }

    /// What varies by itself is a race's doing if a checker objects.
    fn learn_from_repeats<'r>(
        &mut self,
        pairs: impl Iterator<Item = (&'r Execution, &'r Execution)>,
    ) -> Result<bool, Pending> {
        let pairs: Vec<_> =
            pairs.filter(|(usual, other)| usual.ending == other.ending && usual.stdout != other.stdout).collect();
        if pairs.is_empty() || self.checker_objects()? {
            return Ok(false);
        }
        for (usual, other) in pairs {
            self.learn(usual, other, Mask::Varies);
        }
        Ok(true)
    }

    fn checker_objects(&self) -> Result<bool, Pending> {
        if !self.inquiry.plan.checks || self.reference.basis == Basis::Peer {
            return Ok(false);
        }
        let checked = self.inquiry.observe(&self.reference.trial.checked())?;
        Ok(checked.findings.iter().any(|finding| finding.level == Level::Error))
    }

    /// Whether the residues are the reference's again without the roundings that CUDA leaves free: fused multiplies
    /// and adds, and a card's approximate instructions. Fast math is the repro's own choice, so what it moves counts.
    fn rounding_moves_residues(&self) -> Result<bool, Pending> {
        let (inquiry, trial) = (self.inquiry, self.trial);
        // A script has no such builds to tell by.
        if inquiry.repro.is_script() {
            return Ok(true);
        }
        let agrees = |trial: Trial| -> Result<bool, Pending> {
            let runs = inquiry.observe(&Trial { checks: false, ..trial })?.executions.get(..1).unwrap_or_default();
            Ok(!runs.is_empty()
                && wrong_lines(&self.changes_of(runs, false)) == wrong_lines(&self.changes_of(runs, true)))
        };
        let built = |build: Build| Trial { build, ..trial.clone() };
        let approximates = trial.engine == Engine::Gpu && inquiry.observe(&self.reference.trial)?.cell.approximate;
        let strict = if approximates { Trial::emulated(&trial.point, Build::Strict) } else { built(Build::Strict) };
        let is_fast_math = || {
            Ok(trial.build == Build::AsGiven
                && !inquiry.fast_math(&trial.point).is_empty()
                && agrees(built(Build::WithoutFastMath))?)
        };
        Ok(agrees(strict)? && !is_fast_math()?)
    }
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}
