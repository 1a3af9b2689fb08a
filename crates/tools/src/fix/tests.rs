use serde_json::{Value, json};
use warpdiff_repro::Digest;

use super::*;

const KERNEL: &str = "__global__ void k(int* a, int* b) {\n  a[0] = 1;\n  b[9] = 2;\n  b[8] = a[1];\n}";

fn repro(name: &str, source: &str) -> Repro {
    let args = json!([{ "name": "a", "len": 4 }, { "name": "b", "len": 4 }]);
    Repro::from_json(json!({ "source": name, "block": 32, "args": args, "files": { name: source } })).unwrap()
}

/// An emulated cell that passes under the checkers, but for `changes`.
fn cell(changes: Value) -> Value {
    let mut cell = json!({ "arch": "sm_90", "block": [32, 1, 1], "status": "match", "checked": true, "repeats": 1 });
    cell.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    cell
}

fn finding(kind: &str, file: &str, lines: &[u32], cells: &[usize]) -> Value {
    let site =
        |line| json!({ "file": file, "line": line, "block": [0, 0, 0], "thread": [0, 0, 0], "action": "writes" });
    json!({
        "kind": kind, "level": "error", "file": file, "line": lines[0], "message": "<b>@all</b>", "mend": "",
        "variable": "b", "sites": lines.iter().map(site).collect::<Vec<_>>(), "count": 1, "cells": cells,
    })
}

fn report(cells: &[Value], findings: &[Value]) -> Report {
    let mut report: Report = serde_json::from_value(json!({ "cells": cells, "findings": findings })).unwrap();
    let fails = crate::points::failures(&report).contains(&true);
    report.verdict = if fails { Verdict::Reproduced } else { Verdict::NotReproduced };
    report
}

fn unedited(before: &Report, after: &Report) -> Comparison {
    let repro = &repro("k.cu", KERNEL);
    compare(Run { repro, report: before }, Run { repro, report: after })
}

fn fates(comparison: &Comparison) -> Vec<(Fate, Option<u32>, Option<u32>)> {
    let line = |seen: &Option<Sighting>| seen.as_ref().and_then(|it| it.line);
    comparison.problems.iter().map(|it| (it.fate, line(&it.before), line(&it.after))).collect()
}

#[test]
fn a_finding_is_followed_through_the_edit() {
    use Fate::{Gone, New, Stayed};
    let at =
        |file, lines: &[u32]| -> Vec<Value> { lines.iter().map(|&it| finding("race", file, &[it], &[0])).collect() };
    let (original, before) = (repro("k.cu", KERNEL), report(&[cell(json!({}))], &at("k.cu", &[3, 4])));
    let helper = "__device__ void f(int* a, int* b) {\nb[8] = a[1];\n}\n".to_owned();
    for (edited, lines, outcome, expected) in [
        // Line 4 is now where line 3 was, and must not be taken for it.
        (
            KERNEL.replace("  b[9] = 2;\n", ""),
            &[3][..],
            Outcome::PartlyFixed,
            vec![(Stayed, Some(4), Some(3)), (Gone, Some(3), None)],
        ),
        (
            format!("// note\n\n{}", KERNEL.replace(" = ", "=")),
            &[5, 6],
            Outcome::NotFixed,
            vec![(Stayed, Some(3), Some(5)), (Stayed, Some(4), Some(6))],
        ),
        (
            KERNEL.replace("b[9]", "b[0]").replace("b[8]", "b[7]"),
            &[4],
            Outcome::PartlyFixed,
            vec![(Stayed, Some(4), Some(4)), (Gone, Some(3), None)],
        ),
        (
            helper + &KERNEL.replace("b[8] = a[1]", "f(a, b)"),
            &[2, 6],
            Outcome::NotFixed,
            vec![(Stayed, Some(3), Some(6)), (Stayed, Some(4), Some(2))],
        ),
        (
            KERNEL.to_owned(),
            &[2],
            Outcome::NewFault,
            vec![(New, None, Some(2)), (Gone, Some(3), None), (Gone, Some(4), None)],
        ),
    ] {
        let after = report(&[cell(json!({}))], &at("new.cu", lines));
        let found = compare(
            Run { repro: &original, report: &before },
            Run { repro: &repro("new.cu", &edited), report: &after },
        );
        assert_eq!((found.outcome, fates(&found)), (outcome, expected), "{edited}");
        let comment = markdown(&found, &before, &after, None);
        assert!(
            comment.contains("--- k.cu\n+++ new.cu") && !comment.contains("<b>") && !comment.contains("@all"),
            "{comment}"
        );
    }
}

#[test]
fn nothing_is_gone_from_a_cell_that_could_not_have_shown_it() {
    let before =
        report(&[cell(json!({})), cell(json!({ "arch": "sm_75" }))], &[finding("race", "k.cu", &[3, 4], &[0, 1])]);
    let with = |changes: Value| unedited(&before, &report(&[cell(changes), cell(json!({ "arch": "sm_75" }))], &[]));
    assert_eq!(
        (with(json!({})).outcome, with(json!({})).summary.as_str()),
        (Outcome::Fixed, "The `race` at line 3 is gone.")
    );
    for (changes, reason) in [
        (json!({ "status": "skipped" }), "the cell did not run"),
        (json!({ "status": "compile_error" }), "the cell does not compile"),
        (json!({ "status": "fault" }), "another fault stops the cell"),
        (json!({ "checked": false }), "the checkers did not watch"),
        (json!({ "sampled": true }), "only part of the cell was run"),
        (json!({ "engine": "gpu", "device": "H100" }), "there is no such cell"),
        (json!({ "block": [64, 1, 1] }), "there is no such cell"),
    ] {
        let found = with(changes);
        let race = found.problems.iter().find(|problem| problem.kind == "race").unwrap();
        assert_eq!((race.fate, race.cells[0].reason, race.cells[1].fate), (Fate::NotChecked, Some(reason), Fate::Gone));
        assert!(found.exit_status() != 0 && found.summary.contains(reason), "{}", found.summary);
    }
}

#[test]
fn wrong_values_are_gone_only_if_as_much_is_asked_of_the_new_ones() {
    let with_values = |status: &str, values: &str, reference: &str, repeats: [u32; 2]| {
        let output = json!({
            "name": "b", "type": "i32", "len": 4, "mismatched": u8::from(status != "match"), "head": [], "compare": "",
            "digest": Digest::of(values.as_bytes()), "reference": reference, "unwritten": 0, "within_tolerance": 0,
            "differences": [],
        });
        let [failed_repeats, repeats] = repeats;
        report(
            &[cell(
                json!({ "status": status, "outputs": [output], "repeats": repeats, "failed_repeats": failed_repeats }),
            )],
            &[],
        )
    };
    let (wrong, flaky) =
        (with_values("mismatch", "old", "expect", [1, 1]), with_values("flaky", "old", "expect", [1, 20]));
    for (before, after, outcome) in [
        (&wrong, with_values("match", "new", "expect", [0, 1]), Outcome::Fixed),
        (&wrong, with_values("match", "old", "expect", [0, 1]), Outcome::Undecided),
        (&wrong, with_values("match", "new", "automatic", [0, 1]), Outcome::Undecided),
        (&wrong, with_values("mismatch", "new", "expect", [1, 1]), Outcome::NotFixed),
        (&flaky, with_values("match", "new", "expect", [0, 20]), Outcome::Undecided),
        (&flaky, with_values("match", "new", "expect", [0, 100]), Outcome::Fixed),
    ] {
        assert_eq!(unedited(before, &after).outcome, outcome, "{:?}", after.cells[0]);
    }
}

#[test]
fn a_program_that_stops_launching_is_not_fixed() {
    let program = |launches: u32, exit_status: i32| {
        let launch =
            json!({ "kernel": "k", "grid": [1, 1, 1], "block": [1, 1, 1], "dynamic_shared": 0, "count": launches });
        let program = json!({
            "exit_status": exit_status, "stdout": "", "stdout_digest": Digest::of(b""), "stderr": "", "masked": [],
            "reference": "automatic", "mismatched_lines": 0, "differences": [], "errors": [], "launches": [launch],
        });
        [cell(json!({ "program": program, "status": if exit_status == 0 { "match" } else { "mismatch" } }))]
    };
    let before = report(&program(2, 0), &[finding("race", "k.cu", &[3], &[0])]);
    let race = |after: [Value; 1]| unedited(&before, &report(&after, &[])).problems.pop().unwrap().fate;
    assert_eq!([program(2, 0), program(2, 1)].map(race), [Fate::Gone; 2]);
    assert_eq!([program(0, 0), program(1, 1)].map(race), [Fate::NotChecked; 2]);
}

#[test]
fn a_copy_that_asks_less_is_not_fixed() {
    let output = |values: &str, mismatched: u8| {
        json!([{
            "name": "b", "type": "i32", "len": 4, "mismatched": mismatched, "head": [], "compare": "", "unwritten": 0,
            "digest": Digest::of(values.as_bytes()), "reference": "expect", "within_tolerance": 0, "differences": [],
        }])
    };
    let before = &report(&[cell(json!({ "status": "mismatch", "outputs": output("old", 1) }))], &[]);
    let after = &report(&[cell(json!({ "outputs": output("new", 0) }))], &[]);
    let with = |source: &str, len: u32, compare: Value| {
        let args = json!([{ "name": "a", "len": len }, { "name": "b", "len": 4, "expect": "i", "compare": compare }]);
        Repro::from_json(json!({ "source": "k.cu", "block": 32, "args": args, "files": { "k.cu": source } })).unwrap()
    };
    let (original, edited) = (&with(KERNEL, 4, json!("exact")), KERNEL.replace('9', "0"));
    for (repro, outcome) in [
        (with(&edited, 8, json!("exact")), Outcome::Fixed),
        (with(KERNEL, 8, json!("exact")), Outcome::Undecided),
        (with(&edited, 4, json!({ "atol": 1000 })), Outcome::Undecided),
    ] {
        let found = compare(Run { repro: original, report: before }, Run { repro: &repro, report: after });
        assert_eq!(found.outcome, outcome, "{:?}", repro.fields());
    }
}

#[test]
fn a_program_is_not_fixed_by_dropping_a_kernel_or_its_exit_status() {
    let program = |kernels: &[&str], stdout: &str, exit_status: i32| {
        let launch =
            |it| json!({ "kernel": it, "grid": [1, 1, 1], "block": [1, 1, 1], "dynamic_shared": 0, "count": 1 });
        let program = json!({
            "exit_status": exit_status, "stdout": stdout, "stdout_digest": Digest::of(stdout.as_bytes()), "stderr": "",
            "masked": [], "reference": "automatic", "mismatched_lines": 0, "differences": [], "errors": [],
            "launches": kernels.iter().map(launch).collect::<Vec<_>>(),
        });
        report(
            &[cell(json!({ "program": program, "status": if exit_status == 0 { "match" } else { "mismatch" } }))],
            &[],
        )
    };
    for (after, outcome) in [
        (program(&["init", "sum"], "right", 0), Outcome::Fixed),
        (program(&["init", "mended_sum"], "right", 0), Outcome::Fixed),
        (program(&["init"], "right", 0), Outcome::Undecided),
        (program(&["init", "sum"], "wrong", 0), Outcome::Undecided),
    ] {
        assert_eq!(unedited(&program(&["init", "sum"], "wrong", 1), &after).outcome, outcome, "{:?}", after.cells[0]);
    }
}

#[test]
fn a_new_toolkit_changes_a_repro_only_if_it_shows_another_fault() {
    let cells = [cell(json!({ "toolkit": "13.0" })), cell(json!({ "toolkit": "13.5" }))];
    let before = report(&cells[..1], &[finding("race", "k.cu", &[3], &[0])]);
    let same = unedited(&before, &report(&cells, &[finding("race", "k.cu", &[3], &[0, 1])]));
    assert_eq!((same.outcome, same.differs, same.files.len()), (Outcome::NotFixed, false, 0));
    let findings = [finding("race", "k.cu", &[3], &[0]), finding("misaligned", "k.cu", &[3], &[1])];
    let other = unedited(&before, &report(&cells, &findings));
    assert_eq!((other.differs, other.problems[0].fate), (true, Fate::FirstSeen));
}
