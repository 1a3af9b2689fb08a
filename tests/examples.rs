//! Each example, and each case in `tests/cases`, gives the outcome in its `case.json`. A key that is absent there is not checked.
//! The outcomes are model-labelled.

mod common;

use std::collections::BTreeSet;
use std::fs;

use common::{each, run};
use serde_json::Value;

/// These are right on every target, and the tests of whole programs run the same libraries on sm_90.
const SLOW_TO_BUILD: [&str; 2] = ["thrust-any-of", "cub-reduce-2d-block-fixed"];

fn words(list: &Value) -> BTreeSet<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// A field of those items of a list whose `key` has this value.
fn chosen<'a>(report: &'a Value, list: &str, field: &str, key: &str, value: &str) -> BTreeSet<&'a str> {
    each(report, list, field)
        .into_iter()
        .zip(each(report, list, key))
        .filter(|pair| pair.1 == value)
        .map(|pair| pair.0)
        .collect()
}

fn faults(want: &Value, report: &Value, engine: &str) -> Vec<String> {
    let mut statuses = chosen(report, "cells", "status", "engine", engine);
    if statuses.contains("flaky") {
        statuses.insert("mismatch");
    }
    let errors = chosen(report, "findings", "kind", "level", "error");
    let same = |key: &str| want.get(key).is_none_or(|value| *value == report[key]);
    let checks = [
        ("verdict", same("verdict") && !words(&want["verdict_not"]).contains(report["verdict"].as_str().unwrap())),
        (
            "cause",
            same("cause") && report["cause"].as_str().is_none_or(|cause| !words(&want["cause_not"]).contains(cause)),
        ),
        ("depends_on", want.get("depends_on").is_none_or(|axes| words(axes) == words(&report["depends_on"]))),
        ("statuses", words(&want["statuses"]).is_subset(&statuses)),
        ("findings", words(&want["findings"]).is_subset(&errors)),
        ("warnings", words(&want["warnings"]).is_subset(&each(report, "findings", "kind").into_iter().collect())),
        ("false alarm", errors.is_empty() || want["findings"].as_array().is_none_or(|kinds| !kinds.is_empty())),
        (
            "unsupported",
            want["may_be_unsupported"] == true || !each(report, "cells", "status").contains(&"unsupported"),
        ),
        ("nothing ran", statuses.iter().any(|&status| status != "skipped")),
    ];
    checks.into_iter().filter(|(_, holds)| !holds).map(|(name, _)| format!("{name}: {}", report["summary"])).collect()
}

fn check_all(cases: &str, engine: &str, options: &[&str]) {
    let (mut checked, mut wrong) = (0, Vec::new());
    for entry in fs::read_dir(cases).unwrap() {
        let folder = entry.unwrap().path();
        let Ok(case) = fs::read(folder.join("case.json")) else { continue };
        let want: Value = serde_json::from_slice(&case).unwrap();
        if engine == "gpu" || want["needs_gpu"] != true {
            let is_slow = engine == "emulator" && SLOW_TO_BUILD.iter().any(|name| folder.ends_with(name));
            let one_target = if is_slow { &["--arch", "sm_75"][..] } else { &[] };
            let found = faults(&want, &run(&folder, &[options, one_target].concat()), engine);
            wrong.extend(found.into_iter().map(|fault| format!("{}: {fault}", folder.display())));
            checked += 1;
        }
    }
    assert!(checked >= 25 && wrong.is_empty(), "of {checked} cases:\n{}", wrong.join("\n"));
}

#[test]
fn examples_hold_on_the_emulator() {
    check_all("examples", "emulator", &["--engine", "emulator"]);
}

#[test]
fn cases_hold_on_the_emulator() {
    check_all("tests/cases", "emulator", &["--engine", "emulator"]);
}

#[test]
#[ignore = "needs a GPU"]
fn examples_and_cases_hold_on_the_gpu() {
    ["examples", "tests/cases"].into_iter().for_each(|cases| check_all(cases, "gpu", &[]));
}
