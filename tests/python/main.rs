//! Python scripts, in the default environment. Each test runs on the emulator; its twin for the card is marked.

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;

use common::*;
use serde_json::{Value, json};
use tempfile::TempDir;

const EMULATED: &[&str] = &["--engine", "emulator"];

fn source(name: &str) -> String {
    fs::read_to_string(format!("tests/python/sources/{name}.py")).unwrap()
}

/// It runs once with each of these first arguments, before the `others`.
fn script(name: &str, cases: impl Iterator<Item = usize>, others: &str, arch: &str) -> TempDir {
    let cases: Vec<usize> = cases.collect();
    let fields = format!(
        "source = 'bug.py'\narch = {arch}\nrepeat = 2\nparams = {{ n = {cases:?} }}\nargv = ['{{n}}', {others}]"
    );
    let folder = write_repro("", &fields);
    fs::remove_file(folder.path().join("kernel.cu")).unwrap();
    fs::write(folder.path().join("bug.py"), source(name)).unwrap();
    folder
}

/// Each with the findings that it has.
fn cells_at(report: &Value, case: usize) -> Vec<(&Value, Vec<&Value>)> {
    let findings = |index: usize| {
        let all = report["findings"].as_array().unwrap().iter();
        all.filter(|it| it["cells"].as_array().unwrap().contains(&json!(index))).collect()
    };
    let cells = report["cells"].as_array().unwrap().iter().enumerate();
    let cells: Vec<_> =
        cells.filter(|(_, cell)| cell["params"]["n"] == case).map(|(at, it)| (it, findings(at))).collect();
    assert!(!cells.is_empty());
    cells
}

fn line_ending_in(text: &str, mark: &str) -> usize {
    1 + text.lines().position(|line| line.ends_with(mark)).unwrap()
}

on_both_engines!(
    each_fault_is_on_its_python_line,
    what_differs_between_targets_and_runs_raises_no_alarm,
    what_a_script_lacks_here_is_no_verdict,
    rounding_on_the_cpu_does_not_convict
);

fn each_fault_is_on_its_python_line(options: &[&str]) {
    let kinds = ["out_of_bounds", "race", "out_of_bounds", "race", "exception", "exception"];
    let report = run(script("kernels", 1..=kinds.len(), "", "'sm_90'").path(), options);
    assert_verdict(&report, "reproduced");
    for (case, kind) in (1..).zip(kinds) {
        let (_, findings) = cells_at(&report, case).into_iter().find(|(cell, _)| cell["engine"] == "emulator").unwrap();
        let (found, line) = (findings.first().expect(kind), line_ending_in(&source("kernels"), &format!(" {case}")));
        let is_on_line = |place: &Value| place["file"] == "bug.py" && place["line"] == line;
        let mut places = found["sites"].as_array().unwrap().iter().chain([*found]);
        assert!(found["kind"] == kind && places.any(is_on_line), "{case}: {found}");
    }
    let overrun = cells_at(&report, 1).pop().unwrap().1[0]["message"].as_str().unwrap();
    assert!(overrun.contains("`x` (made at bug.py:31), which has 400 bytes"), "{overrun}");
    for (cell, _) in cells_at(&report, 5) {
        assert!(cell["program"]["traceback"].as_str().unwrap().contains("File \"bug.py\", line 45"), "{cell}");
    }
}

fn what_differs_between_targets_and_runs_raises_no_alarm(options: &[&str]) {
    let report = run(script("kernels", 0..1, "", "['sm_80', 'sm_90']").path(), options);
    assert_verdict(&report, "not_reproduced");
    for (cell, findings) in
        cells_at(&report, 0).into_iter().filter(|(cell, _)| cell["arch"] == "sm_90" || cell["engine"] != "gpu")
    {
        let printed = format!("9900 [126.0, 124.0] 198.0 {} 0.", &cell["arch"].as_str().unwrap()[3..]);
        assert!(cell["status"] == "match" && findings.is_empty(), "{cell}");
        assert!(cell["program"]["stdout"].as_str().unwrap().starts_with(&printed), "{cell}");
    }
}

fn what_a_script_lacks_here_is_no_verdict(options: &[&str]) {
    let (secrets, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let secret = secrets.path().join("another-job");
    fs::write(&secret, "swordfish").unwrap();
    let reasons =
        ["`no_such_package`", "`weights.bin`", "sandbox refused", "sandbox", "runs `cat`", "$RANK", "need another"];
    let of_the_emulator = ["cuGraphicsUnregisterResource", "a second process"];
    let others = format!("{secret:?}, '{}'", listener.local_addr().unwrap().port());
    let report = run(script("needs", 0..11, &others, "'sm_90'").path(), options);
    for (case, reason) in reasons.into_iter().chain(of_the_emulator).enumerate() {
        for (cell, _) in
            cells_at(&report, case).into_iter().filter(|(it, _)| case < reasons.len() || it["engine"] != "gpu")
        {
            assert!(cell["status"] == "unsupported" && cell["error"].as_str().unwrap().contains(reason), "{cell}");
        }
    }
    assert!(cells_at(&report, 9).iter().all(|(cell, _)| cell["program"]["stdout"] == "42\n"));
    for (cell, _) in cells_at(&report, 10) {
        assert!(cell["status"] == "skipped" && cell["error"].as_str().unwrap().contains("'length' is not"), "{cell}");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && !report.to_string().contains("swordfish"));
}

fn rounding_on_the_cpu_does_not_convict(options: &[&str]) {
    let report = run(script("rounding", 0..2, "", "'sm_90'").path(), options);
    for (case, status) in ["unsupported", "mismatch"].into_iter().enumerate() {
        let (cell, _) = cells_at(&report, case).into_iter().find(|(cell, _)| cell["engine"] == "emulator").unwrap();
        assert!(cell["status"] == status && cell["notes"].to_string().contains("ran on the CPU"), "{cell}");
    }
}

#[test]
fn a_captured_launch_has_the_kernels_source_and_flags_and_is_swept() {
    let folder = script("kernels", 2..3, "", "'sm_90'");
    let capture = |launch: &str| {
        let out = folder.path().join(launch);
        let mut command = warpdiff();
        command.arg("capture").arg(folder.path()).args(["--json", "--launch", launch, "--out"]).arg(&out);
        assert_eq!(json_of(&command.output().unwrap())["repro"]["source"], "kernel.cu");
        run(&out, EMULATED)
    };
    let report = capture("2");
    let blocks: BTreeSet<String> =
        report["cells"].as_array().unwrap().iter().map(|it| it["block"].to_string()).collect();
    assert!(each(&report, "findings", "kind").contains(&"race") && blocks.len() > 1, "{}", report["summary"]);
}

#[test]
fn exec_finds_each_fault_of_a_test_suite_and_lets_the_other_tests_pass() {
    let (folder, suite) = (tempfile::tempdir().unwrap(), source("suite"));
    fs::write(folder.path().join("test_suite.py"), &suite).unwrap();
    let python = warpdiff_cuda::Environment::find("default").unwrap().python;
    let path = format!("{}:{}", python.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = warpdiff();
    command.current_dir(&folder).env("PATH", path).env("XDG_CACHE_HOME", folder.path().join("cache"));
    let output = command
        .args(["exec", "--json", "out.json", "--sarif", "out.sarif", "--", "python", "-m", "pytest", "-q"])
        .output()
        .unwrap();
    let (printed, said) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.code() == Some(1) && printed.contains("\n9 passed"), "{printed}{said}");
    let result: Value = serde_json::from_slice(&fs::read(folder.path().join("out.json")).unwrap()).unwrap();
    let found = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["line"].as_u64().unwrap(), it["kind"].as_str().unwrap()));
    let marked = (1..).zip(suite.lines()).filter_map(|(line, text)| {
        Some((line, ["race", "out_of_bounds"].into_iter().find(|kind| text.ends_with(&format!(" {kind}")))?))
    });
    let marked: BTreeSet<_> = marked.collect();
    assert_eq!(found.collect::<BTreeSet<_>>(), marked, "{said}");
    let sarif: Value = serde_json::from_slice(&fs::read(folder.path().join("out.sarif")).unwrap()).unwrap();
    let placed = sarif["runs"][0]["results"].as_array().unwrap().iter().map(|result| {
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "test_suite.py");
        (place["region"]["startLine"].as_u64().unwrap(), result["ruleId"].as_str().unwrap())
    });
    assert_eq!(placed.collect::<BTreeSet<_>>(), marked);
    assert!(result["unsupported"] == json!([]) && said.contains("test_suite.py:18"), "{said}");
}

#[test]
fn exec_passes_on_a_commands_status_unless_the_emulator_lacked_something() {
    let status = |words: &[&str]| warpdiff().args(["exec", "--"]).args(words).output().unwrap().status.code();
    let lacking = "import ctypes; it = ctypes.CDLL('libcuda.so.1'); it.cuInit(0); it.cuGraphicsUnregisterResource(0)";
    assert_eq!(
        [status(&["true"]), status(&["sh", "-c", "exit 7"]), status(&["python3", "-c", lacking])],
        [0, 7, 125].map(Some)
    );
}
