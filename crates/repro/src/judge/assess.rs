//! Turns the observation of one trial into a cell with a status.

use std::rc::Rc;

use super::compare::Comparison;
use super::disorder::rounding_limit;
use super::standard::{JudgedBuffer, Standard};
use super::{Build, Inquiry, Observation, Pending, Trial, all};
use crate::report::{Action, Basis, Cell, Finding, FindingKind, Level, Output, Status};
use crate::{Blob, Prepared};

#[derive(Clone, Debug)]
pub(super) struct Assessment {
    pub trial: Trial,
    pub cell: Cell,
    /// The checkers' and the judge's own.
    pub findings: Vec<Finding>,
    /// Each buffer's name, and what it was compared with.
    pub sources: Vec<(String, String)>,
    /// All that the cell's digests name.
    pub blobs: Vec<Blob>,
    /// Its repeats gave different results or, for a program that overlaps streams, could have.
    pub varies: bool,
    /// It mismatches, but only in floats and by little.
    pub rounding_only: bool,
}

impl Assessment {
    /// An exception is none: it only marks the line at which the cell failed.
    pub fn error_finding(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.level == Level::Error && finding.kind != FindingKind::Exception)
    }

    pub fn exception(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.kind == FindingKind::Exception)
    }

    pub fn fails(&self) -> bool {
        self.cell.status.is_failure() || self.error_finding().is_some()
    }

    pub fn passes(&self) -> bool {
        self.cell.status == Status::Match && !self.fails()
    }
}

impl<'a> Inquiry<'a> {
    pub(super) fn assess(&self, trial: &Trial) -> Result<Rc<Assessment>, Pending> {
        if let Some(known) = self.memory.assessments.borrow().get(trial) {
            return Ok(known.clone());
        }
        let assessment = Rc::new(self.assess_observation(trial, self.observe(trial)?)?);
        self.memory.assessments.borrow_mut().insert(trial.clone(), assessment.clone());
        Ok(assessment)
    }

    fn assess_observation(&self, trial: &Trial, observation: &'a Observation) -> Result<Assessment, Pending> {
        if let Some(larger) = trial.after_lacking_device(observation) {
            return self.assess(&larger).map(Rc::unwrap_or_clone);
        }
        let mut cell = trial.label(self.repro, observation.cell.clone());
        cell.grid = observation.prepared.as_ref().map(|prepared| prepared.invocation.grid);
        cell.ptx = observation.ptx.as_ref().map(Blob::digest);
        cell.failed_repeats = u32::from(matches!(cell.status, Status::Fault | Status::Timeout));
        cell.repeats = observation.results.iter().map(|result| result.repeats).sum::<u32>() + cell.failed_repeats;
        let signature = observation.prepared.as_ref().and_then(|prepared| serde_json::to_vec(&prepared.signature).ok());
        let signature = signature.map(Blob::new);
        cell.signature = signature.as_ref().map(Blob::digest);
        let mut assessment = Assessment {
            trial: trial.clone(),
            cell,
            findings: self.without_speculation(trial, &observation.findings)?,
            sources: Vec::new(),
            blobs: observation.ptx.iter().cloned().chain(signature).collect(),
            varies: observation.results.len() > 1,
            rounding_only: false,
        };
        if let Some((prepared, _)) = observation.completed() {
            self.judge_outputs(&mut assessment, observation, prepared)?;
        } else if !observation.executions.is_empty() {
            self.judge_program(&mut assessment, observation)?;
        }
        assessment.cell.error_finding = assessment.error_finding().map(|finding| finding.kind);
        Ok(assessment)
    }

    /// An optimiser may hoist a read out of its condition and throw the value away. That races in the PTX and not in the
    /// source, so a race with a read stands only if the plain build has one too, or cannot be checked.
    fn without_speculation(&self, trial: &Trial, findings: &[Finding]) -> Result<Vec<Finding>, Pending> {
        let races_a_read = |finding: &Finding| {
            finding.kind == FindingKind::Race
                && finding.sites.iter().any(|it| it.action == Action::Reads && !it.on_host)
        };
        let mut findings = findings.to_vec();
        let has_plain_build = !self.repro.is_ptx() && !self.repro.is_script();
        if trial.build != Build::Plain && has_plain_build && findings.iter().any(races_a_read) {
            let plain = self.observe(&Trial { build: Build::Plain, ..trial.clone() })?;
            let is_clear = !plain.findings.iter().any(|finding| finding.kind == FindingKind::Race);
            findings.retain(|finding| {
                !(races_a_read(finding) && is_clear && plain.cell.checked && plain.cell.status == Status::Match)
            });
        }
        Ok(findings)
    }

    fn judge_outputs(
        &self,
        assessment: &mut Assessment,
        observation: &Observation,
        prepared: &Prepared,
    ) -> Result<(), Pending> {
        let trial = &assessment.trial.clone();
        let subjects: Vec<JudgedBuffer> =
            (0..prepared.buffers.len()).map(|index| JudgedBuffer { trial, observation, prepared, index }).collect();
        let standards = all(subjects.iter().map(|subject| self.standard(subject)))?;
        let compare = |buffers: &[Blob]| -> Vec<Rc<Comparison>> {
            subjects
                .iter()
                .zip(&standards)
                .map(|(subject, standard)| self.compare(subject, standard, &buffers[subject.index]))
                .collect()
        };
        let is_wrong = |buffers: &[Blob]| compare(buffers).iter().any(|comparison| comparison.mismatched > 0);
        let wrong: Vec<_> = observation.results.iter().filter(|result| is_wrong(&result.buffers)).collect();
        let cell = &mut assessment.cell;
        cell.failed_repeats = wrong.iter().map(|result| result.repeats).sum();
        let failed: Vec<bool> = observation.results.iter().map(|result| is_wrong(&result.buffers)).collect();
        let repeats = (0..).zip(&observation.order);
        cell.failed_at =
            repeats.filter(|&(_, &result)| failed.get(result as usize) == Some(&true)).map(|(at, _)| at).collect();
        cell.status = match wrong.len() {
            0 => Status::Match,
            count if count == observation.results.len() => Status::Mismatch,
            _ => Status::Flaky,
        };
        let shown = &wrong.first().copied().unwrap_or(&observation.results[0]).buffers;
        assessment.rounding_only = !wrong.is_empty();
        for ((subject, standard), comparison) in subjects.iter().zip(&standards).zip(compare(shown)) {
            let (plan, actual) = (subject.plan(), &shown[subject.index]);
            assessment.rounding_only &= comparison.mismatched == 0
                || (plan.element.is_float() && comparison.worst_error <= rounding_limit(plan.element).max(1e-4));
            cell.outputs.push(output(subject, standard, &comparison, actual));
            assessment.blobs.extend(standard.expected.iter().chain([actual]).chain(&comparison.wrong).cloned());
            assessment.findings.extend(standard.warnings.iter().cloned());
            assessment.sources.push((plan.name.clone(), standard.source.clone()));
        }
        Ok(())
    }
}

fn output(subject: &JudgedBuffer, standard: &Standard, comparison: &Comparison, actual: &Blob) -> Output {
    let plan = subject.plan();
    Output {
        name: plan.name.clone(),
        element: plan.element,
        len: plan.element.bits_in(actual.bytes()).len() as u64,
        mismatched: comparison.mismatched,
        head: comparison.head.clone(),
        digest: actual.digest(),
        reference: standard.basis,
        expected: standard.expected.as_ref().map(Blob::digest),
        compare: if standard.basis == Basis::Check { "check".to_owned() } else { standard.rule.describe(plan.element) },
        tolerance: standard.expected.as_ref().and_then(|_| standard.rule.bounds(plan.element, comparison.rms)),
        wrong: comparison.wrong.as_ref().map(Blob::digest),
        unwritten: comparison.unwritten,
        within_tolerance: comparison.within_tolerance,
        differences: comparison.differences.clone(),
        pattern: comparison.pattern.clone(),
    }
}
