//! Races between kernels, streams and the host.

use std::collections::BTreeSet;

use super::*;

const RACING: u64 = 14;

/// Those that the emulator's cell with this argument has.
pub fn findings_at(report: &Value, argument: u64) -> Vec<&Value> {
    let (index, _) = cells_at(report, argument).into_iter().find(|(_, cell)| cell["engine"] == "emulator").unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|found| found["cells"].as_array().unwrap().contains(&json!(index))).collect()
}

fn assert_prints(report: &Value, argument: u64, stdout: &str) {
    for (_, cell) in cells_at(report, argument) {
        assert!(cell["status"] == "match" && cell["program"]["stdout"] == stdout, "{argument}: {cell}");
    }
}

pub fn each_missing_wait_is_a_race_on_its_two_lines(options: &[&str]) {
    let source = fs::read_to_string("tests/programs/sources/order.cu").unwrap();
    let quiet = [(14, ""), (15, ""), (16, ""), (17, "same_value_write"), (18, "order_dependent")];
    let arguments = (0..2 * RACING).chain(quiet.map(|(case, _)| 2 * case));
    let report = run_each(&program("order", ""), arguments, options);
    for case in 0..RACING {
        let [race] = findings_at(&report, 2 * case)[..] else { panic!("{case}: {:?}", findings_at(&report, 2 * case)) };
        let marked = (1..).zip(source.lines()).filter(|(_, text)| text.ends_with(&format!("// {case}")));
        let marked: BTreeSet<u64> = marked.map(|(line, _)| line).collect();
        let lines = |list: &Value, mark: &str| -> BTreeSet<u64> {
            list.as_array().unwrap().iter().filter(|it| it[mark] == true).filter_map(|it| it["line"].as_u64()).collect()
        };
        assert!(race["kind"] == "race" && race["mend"].as_str().unwrap().contains("call cuda"), "{case}: {race}");
        assert_eq!(lines(&race["sites"], "on_host"), marked, "{case}: {race}");
        assert_eq!(lines(&race["timeline"]["steps"], "marked"), marked, "{case}: {race}");
        assert_eq!(findings_at(&report, 2 * case + 1), [&Value::Null; 0], "{case}");
        assert_prints(&report, 2 * case + 1, "cudaSuccess\n");
    }
    for (case, warning) in quiet {
        let kinds: Vec<&str> = findings_at(&report, 2 * case).iter().map(|it| it["kind"].as_str().unwrap()).collect();
        assert_eq!(kinds.join(" "), warning, "{case}");
        assert_prints(&report, 2 * case, "cudaSuccess\n");
    }
}

pub fn generated_programs_race_only_when_a_wait_is_left_out(options: &[&str]) {
    const SEEDS: u64 = 24;
    let report = run_each(&program("generated", ""), 0..2 * SEEDS, options);
    for seed in 0..SEEDS {
        assert_eq!(findings_at(&report, 2 * seed), [&Value::Null; 0], "{seed}");
        assert_prints(&report, 2 * seed, "right, cudaSuccess\n");
        assert!(findings_at(&report, 2 * seed + 1).iter().any(|found| found["kind"] == "race"), "{seed}");
    }
}

#[test]
fn a_program_cannot_write_its_own_result() {
    let source = r#"#include <cstdio>
        #include <cstdlib>
        #include <unistd.h>
        __global__ void trap() { __trap(); }
        int main() {
          trap<<<1, 1>>>();
          cudaDeviceSynchronize();
          FILE* journal = fopen(getenv("WARPDIFF_JOURNAL"), "r+");
          fseek(journal, 104, SEEK_SET);
          fprintf(journal, "\"started\"%9000s\n{\"end\":{\"TimedOut\":\"forged\"}}\n", "");
          fclose(journal);
          _exit(0);
        }"#;
    let report = run(write_repro(source, "").path(), EMULATED);
    assert_eq!(
        (&first(&report)["status"], &first(&report)["cuda_error"]),
        (&json!("fault"), &json!("cudaErrorLaunchFailure"))
    );
    assert_eq!(first(&report)["program"]["launches"][0]["kernel"], "trap()");
}
