//! From the engines' own words to the report's.

use std::collections::BTreeSet;

use warpdiff_device::{Actor, Certainty, Code, Party, Race, Stack, Use};
use warpdiff_emulator::{Counts, Group, Location, Outcome, StopKind};
use warpdiff_repro::Repro;
use warpdiff_repro::judge::Observation;
use warpdiff_repro::report::{
    Action, Cell, Finding, FindingKind, InstructionCounts, LineCount, Site, Status, Step, Suppression, Timeline,
};

use crate::program::HostLines;

/// Of each log and each cell's `printf` output, since a report holds thousands of them.
const MAX_TEXT: usize = 16 << 10;
const MAX_FINDINGS: usize = 100;

pub(super) fn clipped(text: &str) -> String {
    let kept = text.floor_char_boundary(MAX_TEXT);
    if kept == text.len() {
        text.to_owned()
    } else {
        format!("{}\n[{} more bytes]\n", &text[..kept], text.len() - kept)
    }
}

pub(super) fn failure(status: Status, cuda_error: Option<&str>, message: &str) -> Observation {
    let error = match cuda_error {
        Some(name) if !message.starts_with(name) => format!("{name}: {message}"),
        _ => message.to_owned(),
    };
    let mut observation = Observation::ended(status, clipped(&error));
    observation.cell.cuda_error = cuda_error.map(str::to_owned);
    observation
}

pub(super) fn completed() -> Observation {
    Observation { cell: Cell { status: Status::Match, ..Cell::default() }, ..Observation::default() }
}

/// All but the buffers.
pub(super) fn outcome(outcome: &Outcome, repro: &Repro) -> Observation {
    let mut observation = outcome.stop.as_ref().map_or_else(completed, |stop| {
        let status = match stop.kind {
            StopKind::Deadlock | StopKind::EndlessLoop => Status::Timeout,
            StopKind::OutOfFuel => Status::Skipped,
            StopKind::Unsupported => Status::Unsupported,
            StopKind::InvalidLaunch => Status::LaunchError,
            _ => Status::Fault,
        };
        let failure = failure(status, Code::of_stop(stop.kind).map(Code::driver_name), &stop.to_string());
        Observation { too_heavy: stop.kind == StopKind::OutOfFuel, ..failure }
    });
    observation.cell.printed = clipped(&outcome.printed);
    observation.cell.approximate = outcome.used_approximate;
    observation.cell.unverified = outcome.used_unverified;
    observation.cell.suppressed = suppressions(&outcome.suppressed);
    observation.cell.instructions = outcome.counts.as_ref().map(|counts| instruction_counts(counts, repro));
    observation.findings = outcome.findings.iter().take(MAX_FINDINGS).map(|each| finding(each, repro)).collect();
    observation
}

/// A line of PTX is a line of the source only when the source is PTX.
pub(crate) fn source_line(location: Option<&Location>, repro: &Repro) -> Option<(String, u32)> {
    match location? {
        Location { file, line } if !file.is_empty() => Some((as_included(file).to_owned(), *line)),
        Location { line, .. } => repro.is_ptx().then(|| (repro.source_name().to_owned(), *line)),
    }
}

/// A toolkit's header by the name that `#include` gives it, and not by where this machine keeps it.
fn as_included(file: &str) -> &str {
    let inside = file.strip_prefix('/').and_then(|path| path.rsplit_once("/include/"));
    inside.map_or(file, |(_, name)| name.trim_start_matches("cccl/"))
}

pub(crate) fn finding(finding: &warpdiff_emulator::Finding, repro: &Repro) -> Finding {
    use warpdiff_emulator::FindingKind as Theirs;
    let kind = match finding.kind {
        Theirs::Race => FindingKind::Race,
        Theirs::OutOfBounds => FindingKind::OutOfBounds,
        Theirs::Misaligned => FindingKind::Misaligned,
        Theirs::Uninitialized => FindingKind::Uninitialized,
        Theirs::BarrierDivergence => FindingKind::BarrierDivergence,
        Theirs::Deadlock => FindingKind::Deadlock,
        Theirs::BadMask => FindingKind::BadMask,
        Theirs::BadFormat => FindingKind::BadFormat,
        Theirs::WarpSynchronous => FindingKind::WarpSynchronous,
        Theirs::SameValueWrite => FindingKind::SameValueWrite,
    };
    let sites: Vec<Site> = finding.sites.iter().map(|it| site(it, action(it.action), repro)).collect();
    Finding {
        kind,
        level: kind.level(),
        file: sites.first().and_then(|site| site.file.clone()),
        line: sites.first().and_then(|site| site.line),
        message: finding.message.clone(),
        mend: finding.mend.clone(),
        variable: finding.variable.clone(),
        offset: finding.offset,
        sites,
        timeline: None,
        count: finding.count,
        cells: Vec::new(),
    }
}

pub(super) fn suppressions(all: &BTreeSet<warpdiff_emulator::Suppression>) -> Vec<Suppression> {
    use warpdiff_emulator::Suppression as Theirs;
    let ours = all.iter().map(|theirs| match theirs {
        Theirs::OverwriteAfterLookBack => Suppression::OverwriteAfterLookBack,
        Theirs::RewriteInPlace => Suppression::RewriteInPlace,
        Theirs::UnsetSharedMemory => Suppression::UnsetSharedMemory,
        Theirs::CopyWithoutProxyFence => Suppression::CopyWithoutProxyFence,
        Theirs::CutlassWithoutProxyFence => Suppression::CutlassWithoutProxyFence,
        Theirs::MissedPhase => Suppression::MissedPhase,
        Theirs::UnsetVariable => Suppression::UnsetVariable,
    });
    ours.collect()
}

fn action(action: warpdiff_emulator::Action) -> Action {
    use warpdiff_emulator::Action as Theirs;
    match action {
        Theirs::Reads => Action::Reads,
        Theirs::Writes => Action::Writes,
        Theirs::Loads => Action::Loads,
        Theirs::Waits => Action::Waits,
        Theirs::Uses => Action::Uses,
        Theirs::Prints => Action::Prints,
        Theirs::Exits => Action::Exits,
        Theirs::Calls => Action::Calls,
        Theirs::Updates => Action::Updates,
        Theirs::WritesAsynchronously => Action::WritesAsynchronously,
        Theirs::ReadsAsynchronously => Action::ReadsAsynchronously,
    }
}

fn site(site: &warpdiff_emulator::Site, action: Action, repro: &Repro) -> Site {
    let (file, line) = source_line(site.location.as_ref(), repro).unzip();
    Site { file, line, block: site.block, thread: site.thread, action, on_host: false }
}

/// It is placed on the host's line of the later call, where the wait is missing.
pub(crate) fn race(race: &Race, lines: &HostLines, repro: &Repro) -> Finding {
    let kind = match race.certainty {
        Certainty::Certain | Certainty::BeforeDependencyWait => FindingKind::Race,
        Certainty::UnlessSignalled => FindingKind::OrderDependent,
        Certainty::SameValue => FindingKind::SameValueWrite,
    };
    let locate = |stack: &Stack| lines.locate(stack);
    let place = |stack: &Stack| locate(stack).map(|it| (it.file, it.line)).unzip();
    let sites = |party: &Party| {
        let action = match party.kind {
            Use::Reads => Action::Reads,
            Use::Polls => Action::Loads,
            Use::Writes | Use::Signals => Action::Writes,
            Use::Updates => Action::Updates,
            Use::Allocates => Action::Allocates,
            Use::Frees => Action::Frees,
        };
        let in_kernel = party.site.as_ref().map(|it| site(it, action, repro));
        let action = if matches!(party.actor, Actor::Kernel(_)) { Action::Launches } else { action };
        let (file, line) = place(&party.stack);
        [Site { file, line, block: [0; 3], thread: [0; 3], action, on_host: true }].into_iter().chain(in_kernel)
    };
    let steps = race.timeline.steps.iter().map(|step| {
        let (file, line) = place(&step.stack);
        Step { lane: step.lane, label: clipped(&step.label), file, line, marked: step.is_marked, skipped: step.skipped }
    });
    let (file, line) = place(&race.later.stack);
    Finding {
        kind,
        level: kind.level(),
        file,
        line,
        message: race.message(&locate),
        mend: race.mend(&locate),
        variable: Some(race.variable.clone()),
        offset: race.offset.try_into().ok(),
        sites: sites(&race.later).chain(sites(&race.earlier)).collect(),
        timeline: Some(Timeline { lanes: race.timeline.lanes.clone(), steps: steps.collect() }),
        count: race.count,
        cells: Vec::new(),
    }
}

fn instruction_counts(counts: &Counts, repro: &Repro) -> InstructionCounts {
    let name = |group: Group| match group {
        Group::Fp32 => "fp32",
        Group::Fp64 => "fp64",
        Group::Load => "load",
        Group::Predicate => "predicate",
        Group::NoDestination => "no_destination",
        Group::Other => "other",
    };
    let line = |(location, count): &(Location, u64)| {
        source_line(Some(location), repro).map(|(file, line)| LineCount { file, line, count: *count })
    };
    InstructionCounts {
        total: counts.by_group.iter().fold(0, |total, &(_, count)| total.saturating_add(count)),
        by_group: counts.by_group.iter().map(|&(group, count)| (name(group).to_owned(), count)).collect(),
        by_line: counts.by_line.iter().filter_map(line).collect(),
    }
}
