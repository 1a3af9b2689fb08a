//! Explicit graphs, pools, virtual memory, several devices, and programs that are too heavy.

use std::collections::BTreeSet;

use super::*;

pub fn graphs_are_built_changed_and_refused_as_on_a_card(options: &[&str]) {
    assert_prints_as_a_card_does("graphs", "arch = 'sm_90'\nrepeat = 1", options);
}

pub fn attributes_pools_advice_and_mappings_answer_as_on_a_card(options: &[&str]) {
    assert_prints_as_a_card_does("runtime", "arch = 'sm_90'\nrepeat = 1", options);
}

#[test]
fn faults_in_graphs_and_between_devices_are_named_and_their_twins_pass() {
    let cases = [
        (None, "race", "no path of edges"),
        (None, "race", "the graph's condition"),
        (Some(2), "race", "each device has a default stream of its own"),
        (Some(2), "race", "with device 1 current"),
        (Some(2), "race", "`second` (allocated at kernel.cu:69)"),
        (Some(2), "out_of_bounds", "`first` (allocated at kernel.cu:30), which is on device 0"),
        (Some(2), "out_of_bounds", "`pooled` (allocated at kernel.cu:84)"),
        (None, "out_of_bounds", "`physical` (allocated at kernel.cu:95)"),
        (None, "out_of_bounds", "`own` (allocated at kernel.cu:104), which has 4 bytes"),
    ];
    let source = fs::read_to_string("tests/programs/sources/devices.cu").unwrap();
    let report = run_each(&program("devices", "arch = 'sm_90'"), 0..25, EMULATED);
    let cell = |argument: u64| cells_at(&report, argument)[0].1;
    let found = |argument: u64| order::findings_at(&report, argument);
    for (case, (devices, kind, says)) in (0..).zip(cases) {
        let finding = found(2 * case).into_iter().find(|it| it["kind"] == kind);
        let finding = finding.unwrap_or_else(|| panic!("{case}: {:?} in {}", found(2 * case), cell(2 * case)));
        assert!(format!("{finding}{}", cell(2 * case)["error"]).contains(says), "{case}: {finding}");
        let marked = (1..).zip(source.lines()).filter(|(_, text)| text.ends_with(&format!("// {case}")));
        let on_host = finding["sites"].as_array().unwrap().iter().filter(|site| site["on_host"] == true);
        let lines: BTreeSet<u64> = on_host.filter_map(|site| site["line"].as_u64()).collect();
        assert_eq!(
            (lines, &cell(2 * case)["devices"]),
            (marked.map(|(line, _)| line).collect(), &json!(devices)),
            "{case}"
        );
    }
    let mended = (0..11).map(|case| (2 * case + 1, "7\n"));
    let others = [(18, "1\n"), (22, "device 1\ndevice 0\n7\n"), (23, "device 0\n7\n")];
    for (argument, printed) in mended.chain(others) {
        let it = cell(argument);
        assert!(
            it["status"] == "match" && it["program"]["stdout"] == printed && found(argument).is_empty(),
            "{argument}: {it}"
        );
    }
    assert_eq!([18, 22, 23, 24].map(|argument| cell(argument)["devices"].as_u64()), [Some(4), Some(2), None, Some(2)]);
    assert!(cell(24)["error"].as_str().unwrap().contains("cudaIpcCloseMemHandle"), "{}", cell(24));
    assert!(cell(20)["error"].as_str().unwrap().contains("cudaErrorInvalidResourceHandle"), "{}", cell(20));
}

#[test]
fn a_heavy_program_is_checked_in_part_and_its_spoiled_output_is_not_judged() {
    let report = run(program("heavy", "arch = 'sm_90'").path(), EMULATED);
    assert_eq!(
        (each(&report, "cells", "status"), each(&report, "findings", "variable")),
        (vec!["skipped"], vec!["single"])
    );
    assert_eq!(report["findings"][0]["line"], 15);
    assert!(each(&report, "cells", "error")[0].contains("of the 4096 blocks of `settle`"), "{}", first(&report));
}
