//! Holds each kernel in `tests/kernels` to its comments, under several schedules; `harness.h` there describes them.
//!
//! A file's builds are its targets with every toolkit on this machine, optimised and `-G`. Unless
//! `WARPDIFF_EVERY_BUILD` is set, each toolkit makes at most one of them, and only the newest repeats an older one's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpdiff_cuda::Toolkit;
use warpdiff_emulator::{FindingKind, Module, Schedule, Split};

use crate::support::{Run, compile, parse, read, run, toolkits};

#[derive(Default)]
struct Case<'a> {
    name: &'a str,
    settings: BTreeMap<&'a str, &'a str>,
    /// Kinds of finding, each with a line.
    marks: BTreeSet<(String, u32)>,
}

fn cases(source: &str, lockstep: bool) -> Vec<Case<'_>> {
    let words = |text| {
        let own = if lockstep { "lockstep:" } else { "independent:" };
        str::split_whitespace(text).map(move |word| word.trim_start_matches(own)).filter(|word| !word.contains(':'))
    };
    let mut cases = Vec::new();
    for (line, text) in (1..).zip(source.lines()) {
        if let Some((name, rest)) = text.strip_prefix("KERNEL(").and_then(|rest| rest.split_once(')')) {
            cases.push(Case {
                name,
                settings: words(rest).filter_map(|word| word.split_once('=')).collect(),
                ..Case::default()
            });
        } else if let (Some((_, kinds)), Some(case)) = (text.split_once("//~"), cases.last_mut()) {
            case.marks.extend(words(kinds).map(|kind| (kind.to_owned(), line)));
        }
    }
    cases
}

impl Case<'_> {
    fn run(&self, module: &Arc<Module>, schedule: Schedule, checks: bool, split: Split) -> Run {
        let number = |key| self.settings.get(key).map(|value| value.parse::<u32>().unwrap());
        run(module, self.name, |launch| {
            (launch.grid[0], launch.block[0]) = (number("grid").unwrap_or(1), number("block").unwrap_or(32));
            (launch.schedule, launch.checks, launch.count) = (schedule, checks, true);
            (launch.split, launch.threads) = (split, 2);
            launch.dynamic_shared = number("shared").unwrap_or(0);
            launch.cooperative = number("cooperative").is_some();
            launch.cluster = number("cluster").map(|blocks| [blocks, 1, 1]);
            launch.warp_size = number("warp").unwrap_or(32);
            launch.stack_limit = number("stack").map_or(launch.stack_limit, u64::from);
            launch.heap_limit = number("heap").map_or(launch.heap_limit, u64::from);
            launch.checked_bytes = number("window").map_or(launch.checked_bytes, u64::from);
            launch.fuel = number("fuel").map_or(100_000_000, u64::from);
        })
    }

    fn complaint(&self, module: &Arc<Module>, schedule: Schedule) -> Option<String> {
        let whole = self.run(module, schedule, true, Split::Never);
        // A split grid costs less fuel and memory.
        let is_near_a_limit = ["fuel", "window"].iter().any(|limit| self.settings.contains_key(limit));
        if !is_near_a_limit
            && !matches!(schedule, Schedule::Seeded(_))
            && let Some(difference) = self.run(module, schedule, true, Split::Always).difference_from(&whole)
        {
            return Some(format!("{} differs in parts under {schedule:?}: {difference}", self.name));
        }
        let Run { outcome, passed_a_check, data, .. } = whole;
        let is_the_same = |other: Run| other.data == data && other.outcome.counts == outcome.counts;
        let mut named = BTreeSet::new();
        for finding in &outcome.findings {
            let has_origin = matches!(finding.kind, FindingKind::Uninitialized | FindingKind::BadMask);
            let sites = finding.sites.iter().take(if has_origin { 1 } else { 2 });
            let lines =
                sites.map(|site| site.location.as_ref().filter(|at| at.file == "kernel.cu").map_or(0, |at| at.line));
            named.extend(lines.map(|line| (format!("{:?}", finding.kind), line)));
        }
        // A read that loses its race finds nothing written yet, under some schedules.
        if self.marks.iter().any(|(kind, _)| kind == "Race" || kind == "WarpSynchronous") {
            named.retain(|(kind, _)| kind != "Uninitialized");
        }
        // And racing writes may agree, under some.
        if self.marks.iter().any(|(kind, _)| kind == "Race") {
            named.retain(|(kind, _)| kind != "SameValueWrite");
        }
        let stop = outcome.stop.as_ref().map(|stop| format!("{:?}", stop.kind));
        let problem = if stop.as_deref() != self.settings.get("stop").copied() {
            "stopped otherwise"
        } else if named != self.marks {
            "found otherwise"
        } else if self.marks.is_empty() && stop.is_none() && !passed_a_check {
            "passed no CHECK"
        } else if outcome.printed.replace(' ', "_") != self.settings.get("prints").copied().unwrap_or_default() {
            "printed otherwise"
        } else if stop.is_none() && !is_the_same(self.run(module, schedule, false, Split::WhenLarge)) {
            "gave other bytes or counts without the checkers"
        } else {
            return None;
        };
        let messages: Vec<_> = outcome.findings.iter().map(|finding| &finding.message).collect();
        Some(format!(
            "{} {problem} under {schedule:?}: {:?} {named:?} {messages:?} {}",
            self.name, outcome.stop, outcome.printed
        ))
    }
}

fn number(target: &str) -> u32 {
    target.trim_end_matches('a').parse().unwrap()
}

/// The targets with a letter came with CUDA 12.
fn knows(toolkit: &Toolkit, target: &str) -> bool {
    toolkit.targets().unwrap().contains(&number(target)) && (!target.ends_with('a') || toolkit.version().major >= 12)
}

fn check_file(name: &str) {
    let source = read(name);
    let targets = source.lines().next().unwrap().split(' ').skip(2);
    let (every_build, mut complaints, mut ran) = (std::env::var_os("WARPDIFF_EVERY_BUILD").is_some(), Vec::new(), 0);
    let (toolkits, mut made) = (toolkits(), BTreeSet::new());
    for (turn, toolkit) in toolkits.iter().enumerate() {
        let targets: Vec<_> = targets.clone().filter(|target| knows(toolkit, target)).collect();
        for (at, (&target, flag)) in targets.iter().flat_map(|it| [(it, "-lineinfo"), (it, "-G")]).enumerate() {
            let is_repeat = made.contains(&(target, flag));
            let is_due = (at / 2, at % 2) == (turn % targets.len(), (turn + turn / 2) % 2);
            if !every_build && (!is_due || is_repeat && turn + 1 < toolkits.len()) {
                continue;
            }
            let build = format!("{} sm_{target} {flag}", toolkit.version());
            let module = match compile(toolkit, &source, target, flag) {
                // Some of CUDA 12's NVRTC fail by themselves, as on libcu++'s atomics; see docs/toolkits.md.
                Err(why) if build.starts_with("12.") && flag == "-G" && why.contains("Broken module") => continue,
                // And 12.2 leaves out the lines of a debug build for sm_90a.
                Ok(ptx) if build.starts_with("12.2") && !ptx.contains(".loc\t") => continue,
                compiled => parse(&compiled.unwrap_or_else(|why| panic!("{build}: {why}"))),
            };
            made.insert((target, flag));
            for case in cases(&source, number(target) < 70).iter().filter(|case| module.kernel(case.name).is_some()) {
                let count = if case.settings.contains_key("forward") { 1 } else { 3 };
                let mut schedules =
                    [Schedule::Forward, Schedule::Reverse, Schedule::Seeded(ran)].into_iter().take(count);
                let complaint = schedules.find_map(|schedule| case.complaint(&module, schedule));
                complaints.extend(complaint.map(|it| format!("{build}: {it}")));
                ran += 1;
            }
        }
    }
    assert!(ran > 0, "no toolkit here knows a target of {name}");
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

macro_rules! files {
    ($($name:ident),*) => {
        $(#[test]
        fn $name() {
            check_file(concat!(stringify!($name), ".cu"));
        })*
    };
}

files!(races, lock_free, flags, bulk_stores, unset, faults, idioms, warp_sizes);
files!(language, numbers, libraries, collectives, groups, objects, hardware, random, blackwell, hopper, tensor_memory);
