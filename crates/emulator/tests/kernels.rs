//! Compiles the CUDA in `tests/kernels` with every toolkit on this machine, optimised and `-G`, and holds each kernel to
//! its comments under several schedules. `harness.h` there describes the comments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpdiff_cuda::{CompileRequest, Toolkits};
use warpdiff_emulator::{Device, FindingKind, Launch, Module, Outcome, Schedule};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/kernels");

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
    /// The outcome, how many CHECKs passed, and the final `data`.
    fn run(&self, module: &Arc<Module>, schedule: Schedule, checks: bool) -> (Outcome, bool, Vec<u8>) {
        let number = |key| self.settings.get(key).map(|value| value.parse::<u32>().unwrap());
        let mut device = Device::new();
        let loaded = device.load(module).unwrap();
        let (data, fresh) = (device.alloc("data", &[0; 4 << 16]), device.alloc("fresh", &[0xAB; 4 << 12]));
        device.mark_unset(fresh);
        let params = [data, fresh].map(|address| address.to_le_bytes().to_vec()).into();
        let mut launch =
            Launch::new([number("grid").unwrap_or(1), 1, 1], [number("block").unwrap_or(32), 1, 1], params);
        (launch.schedule, launch.checks) = (schedule, checks);
        launch.dynamic_shared = number("shared").unwrap_or(0);
        launch.cooperative = number("cooperative").is_some();
        launch.cluster = number("cluster").map(|blocks| [blocks, 1, 1]);
        launch.fuel = number("fuel").map_or(100_000_000, u64::from);
        let outcome = device.launch(&loaded, self.name, &launch);
        let passed = device.symbol(&loaded, "checks_passed").and_then(|(address, size)| device.read(address, size));
        (outcome, passed.is_some_and(|count| count != [0; 4]), device.read(data, 4 << 16).unwrap().to_vec())
    }

    fn complaint(&self, module: &Arc<Module>, schedule: Schedule) -> Option<String> {
        let (outcome, passed, data) = self.run(module, schedule, true);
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
        let stop = outcome.stop.as_ref().map(|stop| format!("{:?}", stop.kind));
        let problem = if stop.as_deref() != self.settings.get("stop").copied() {
            "stopped otherwise"
        } else if named != self.marks {
            "found otherwise"
        } else if self.marks.is_empty() && stop.is_none() && !passed {
            "passed no CHECK"
        } else if outcome.printed.replace(' ', "_") != self.settings.get("prints").copied().unwrap_or_default() {
            "printed otherwise"
        } else if stop.is_none() && self.run(module, schedule, false).2 != data {
            "gave other bytes without the checkers"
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

fn check_file(name: &str) {
    let read = |name| std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap();
    let source = read(name);
    let targets = source.lines().next().unwrap().split(' ').filter_map(|word| word.parse::<u32>().ok());
    let (toolkits, mut complaints, mut ran) = (Toolkits::discover(), Vec::new(), 0);
    for toolkit in toolkits.all() {
        let known = toolkit.targets().unwrap();
        for (target, debug) in
            targets.clone().filter(|target| known.contains(target)).flat_map(|target| [(target, false), (target, true)])
        {
            let cases = cases(&source, target < 70);
            let mut request = CompileRequest::of_text(&source, &format!("compute_{target}"));
            Arc::make_mut(&mut request.files).insert("harness.h".into(), read("harness.h").as_str().into());
            request.kernel = Some(cases[0].name.into());
            request.flags = vec![if debug { "-G" } else { "-lineinfo" }.into()];
            let build = format!("{} sm_{target} {}", toolkit.version(), request.flags[0]);
            let ptx = toolkit.compile(&request).unwrap_or_else(|failure| panic!("{build}: {failure}")).ptx;
            let module = Arc::new(Module::parse_with_sources(&ptx, &["kernel.cu"]).unwrap());
            for case in cases.iter().filter(|case| module.kernel(case.name).is_some()) {
                let mut schedules = [Schedule::Forward, Schedule::Reverse, Schedule::Seeded(ran)].into_iter();
                complaints.extend(
                    schedules.find_map(|schedule| case.complaint(&module, schedule)).map(|it| format!("{build}: {it}")),
                );
                ran += 1;
            }
        }
    }
    assert!(ran > 0, "these tests need a toolkit: run `warpdiff toolkit add 13.0`");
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

files!(races, lock_free, unset, faults, language, libraries, groups, hardware);
