//! How a script is planned and judged, on runs that each test writes out.

use serde_json::{Value, json};
use warpdiff_repro::judge::*;
use warpdiff_repro::report::*;
use warpdiff_repro::*;

fn script(mut fields: Value) -> Result<Repro, ReproError> {
    (fields["source"], fields["files"]) = ("bug.py".into(), json!({ "bug.py": "", "lib/util.py": "", "k.cu": "" }));
    Repro::from_json(fields)
}

fn prints(stdout: &str) -> Execution {
    let launch = LaunchRecord { kernel: "k".into(), grid: [1; 3], block: [1; 3], dynamic_shared: 0, count: 1 };
    Execution {
        ending: Ending::Exited(0),
        stdout: Blob::new(stdout),
        stderr: String::new(),
        device_printed: String::new(),
        lost: String::new(),
        errors: Vec::new(),
        suspects: Vec::new(),
        obstacles: Vec::new(),
        unset_given: Vec::new(),
        launches: vec![launch],
        activity: Activity { launches: 1, work: 1, ..Activity::default() },
        device_names: Vec::new(),
        concurrent: false,
        comparable: true,
        rounded: false,
    }
}

fn raises(message: &str) -> Execution {
    let (traceback, file) = (format!("Traceback:\n{message}"), Some("bug.py".to_owned()));
    Execution { ending: Ending::Raised { message: message.into(), traceback, file, line: Some(7) }, ..prints("") }
}

/// With the number of runs that it took.
fn judge(fields: Value, engines: &[Engine], run: impl Fn(&Trial) -> Execution) -> (Report, usize) {
    let repro = script(fields).unwrap();
    let plan = Plan {
        toolkits: vec!["13.0.88".into()],
        packages: repro.axes().packages.clone(),
        archs: vec!["sm_90".into()],
        engines: engines.into(),
        checks: true,
        ..Plan::default()
    };
    let (judge, mut seen) = (Judge::new(&repro, &plan), Observations::default());
    loop {
        match judge.judge(&seen) {
            Judgement::Final(report, _) => return (*report, seen.trials.len()),
            Judgement::Wanting(wanted) => seen.trials.extend(wanted.trials.into_iter().map(|trial| {
                assert_eq!((trial.build, trial.through_jit), (Build::AsGiven, false));
                let cell = Cell { status: Status::Match, ..Cell::default() };
                (trial.clone(), Observation { cell, executions: vec![run(&trial)], ..Observation::default() })
            })),
        }
    }
}

const BOTH: &[Engine] = &[Engine::Gpu, Engine::Emulator];
const EMULATOR: &[Engine] = &[Engine::Emulator];

#[test]
fn a_script_has_its_files_and_packages_but_no_flags_or_shapes() {
    let repro = script(json!({ "flags": ["-G", ""], "block": [32, 64], "packages": { "Numba_CUDA": "0.3" } })).unwrap();
    assert!(repro.program().unwrap().files.keys().eq(["k.cu", "lib/util.py"]));
    assert_eq!((repro.axes().flags.len(), repro.axes().blocks.len()), (1, 1));
    assert_eq!(repro.axes().packages["numba-cuda"], ["0.3"]);
    let request: capture::CaptureRequest = serde_json::from_value(json!({ "packages": "numba-cuda==0.4 " })).unwrap();
    assert_eq!(request.narrow(&repro).unwrap().axes().packages["numba-cuda"], ["0.4"]);
    assert!(!script(json!({ "kernel": "k" })).unwrap().is_program());
    for (fields, field) in [
        (json!({ "packages": { "torch": 2.10 } }), "packages.torch"),
        (json!({ "packages": { "torch": "../2" } }), "packages.torch"),
        (json!({ "packages": { "a/b": "1" } }), "packages.a/b"),
        (json!({ "environment": "../x" }), "environment"),
    ] {
        assert_eq!(script(fields).unwrap_err().field, field);
    }
}

#[test]
fn an_exception_is_marked_on_its_line_and_takes_no_further_run() {
    let (report, runs) = judge(json!({}), BOTH, |trial| raises(&format!("AssertionError: at {:?}", trial.engine)));
    assert_eq!((report.verdict, report.cause, runs), (Verdict::Reproduced, Some(Cause::Source), 2));
    assert_eq!(report.headline, "The script raises AssertionError (line 7).");
    let finding = &report.findings[0];
    assert_eq!((finding.kind, finding.line, &finding.cells[..]), (FindingKind::Exception, Some(7), &[0, 1][..]));
    assert!(report.cells[0].program.as_ref().unwrap().traceback.as_ref().unwrap().starts_with("Traceback"));
}

#[test]
fn only_a_script_that_launches_something_is_cleared() {
    let idle = Execution { launches: Vec::new(), ..prints("") };
    assert_eq!(judge(json!({}), EMULATOR, |_| idle.clone()).0.verdict, Verdict::Inconclusive);
    let (report, runs) = judge(json!({}), EMULATOR, |_| prints("1"));
    assert_eq!((report.verdict, runs), (Verdict::NotReproduced, 1));
}

#[test]
fn a_package_is_blamed_for_results_but_not_for_printing_its_version() {
    let fields = json!({ "packages": { "triton": ["3.6.0", "3.9.0"] } });
    let version = |trial: &Trial| trial.point.packages["triton"].clone();
    let (report, _) = judge(fields.clone(), EMULATOR, |trial| prints(&format!("v {}+cu130\n4", version(trial))));
    assert_eq!(report.verdict, Verdict::NotReproduced, "{}", report.summary);
    let (report, _) = judge(fields, EMULATOR, |trial| prints(if version(trial) == "3.6.0" { "4" } else { "5" }));
    assert_eq!((report.cause, &report.depends_on[..]), (Some(Cause::Package), &["triton".to_owned()][..]));
    assert!(report.headline.ends_with("right with triton 3.6.0."), "{}", report.headline);
}

#[test]
fn what_the_cpu_does_in_a_cards_place_convicts_nobody() {
    let verdict = |comparable, emulated: Execution| {
        let run = |trial: &Trial| match trial.engine {
            Engine::Gpu => prints("17"),
            Engine::Emulator => Execution { comparable, ..emulated.clone() },
        };
        judge(json!({}), BOTH, run).0.verdict
    };
    for emulated in [prints("42"), raises("AssertionError")] {
        assert_eq!(verdict(false, emulated.clone()), Verdict::NotReproduced);
        assert_eq!(verdict(true, emulated), Verdict::Reproduced);
    }
}
