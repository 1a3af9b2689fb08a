//! What can still be had of a program that is too heavy for the emulator: the checkers on part of it.

use warpdiff_device::{Coverage, Sample, Sampling};
use warpdiff_repro::judge::{Observation, Trial};
use warpdiff_runtime::End;

use super::Runner;
use super::program::Program;
use crate::program::Ran;

const MAX_KERNELS_NAMED: usize = 6;

impl Runner<'_> {
    /// Adds to what a run found before its budget was spent. The program's output stays unjudged.
    pub(super) fn add_sample(&self, trial: &Trial, program: &Program, seen: &mut Observation) {
        let run = |sampling| {
            let adjusted = self.run_adjusted(trial, program, None, |settings| {
                (settings.sampling, settings.fuel) = (Some(sampling), settings.fuel / 2);
            });
            adjusted.ok().and_then(|mut ran| Some((ran.observed.sample.take()?, ran)))
        };
        let Some((sample, mut ran)) = run(Sampling::First) else { return };
        let second = sample.needs_second_run().then(|| run(Sampling::Second)).flatten();
        (ran.observed.findings, ran.observed.races) = sample.confirmed(second.as_ref().map(|(sample, _)| sample));
        let mut found = self.findings(trial, &ran, program);
        found.retain(|new| seen.findings.iter().all(|old| (old.kind, &old.message) != (new.kind, &new.message)));
        seen.findings.extend(found);
        if !sample.coverage.is_empty() {
            (seen.cell.error, seen.cell.sampled) = (Some(account(&sample, &ran)), true);
        }
    }
}

fn account(sample: &Sample, ran: &Ran) -> String {
    let (whole, partly): (Vec<_>, Vec<_>) = sample.coverage.iter().partition(|it| it.checked_blocks >= it.blocks);
    let part = |Coverage { kernel, launches, blocks, checked_blocks }: &&Coverage| {
        let repeats = if *launches > 1 { format!(" in {launches} launches") } else { String::new() };
        match checked_blocks {
            0 => format!("none of `{kernel}` in full"),
            _ => format!("{checked_blocks} of the {blocks} blocks of `{kernel}`{repeats}"),
        }
    };
    let mut parts: Vec<String> = partly.iter().take(MAX_KERNELS_NAMED).map(part).collect();
    parts.extend(
        (partly.len() > MAX_KERNELS_NAMED)
            .then(|| format!("part of {} more kernels", partly.len() - MAX_KERNELS_NAMED)),
    );
    match whole[..] {
        [] => {}
        [only] => parts.push(format!("all of `{}`", only.kernel)),
        _ => parts.push(format!("all of {} more kernels", whole.len())),
    }
    let rest = match &ran.journal.end {
        Some(end @ (End::TooHeavy(_) | End::Unsupported(_))) => {
            format!(", and nothing after that, since {}", end.reason())
        }
        _ if sample.misled_host => ", and nothing that the host would do only with the true results".to_owned(),
        _ => String::new(),
    };
    format!(
        "it is too heavy for the emulator's budget, so its output is not judged; the checkers saw {}{rest}",
        parts.join(", ")
    )
}
