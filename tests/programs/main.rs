//! Whole programs, built by nvcc. Each test runs on our own CUDA runtime; its twin for the card is marked.

mod api;
#[path = "../common/mod.rs"]
mod common;
mod features;
mod host;
mod math;
mod order;

use std::fs;
use std::net::TcpListener;

use api::{
    attributes_pools_advice_and_mappings_answer_as_on_a_card, graphs_are_built_changed_and_refused_as_on_a_card,
};
use common::*;
use features::*;
use math::the_math_libraries_are_checked_like_kernels;
use order::{each_missing_wait_is_a_race_on_its_two_lines, generated_programs_race_only_when_a_wait_is_left_out};
use serde_json::{Value, json};
use tempfile::TempDir;

const EMULATED: &[&str] = &["--engine", "emulator"];

fn program(name: &str, fields: &str) -> TempDir {
    write_repro(&fs::read_to_string(format!("tests/programs/sources/{name}.cu")).unwrap(), fields)
}

/// The card's, if one ran.
fn first(report: &Value) -> &Value {
    &report["cells"][0]
}

fn stdout(report: &Value) -> &str {
    first(report)["program"]["stdout"].as_str().unwrap_or_else(|| panic!("no output: {}", report["summary"]))
}

fn kinds_found_in(report: &Value, cell: usize) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    let here = findings.filter(|found| found["cells"].as_array().unwrap().contains(&json!(cell)));
    here.map(|found| found["kind"].as_str().unwrap()).collect()
}

on_both_engines!(
    the_noise_of_a_forum_post_raises_no_alarm,
    the_runtime_gives_known_values,
    targets_that_share_their_host_code_run_their_own_kernels,
    wrong_calls_fail_as_they_do_on_a_card,
    the_driver_and_nvrtc_answer_as_on_a_card,
    thrust_and_cub_give_known_values,
    mistakes_that_the_program_overlooks_are_found,
    faults_that_the_program_passes_over_are_found_and_their_twins_are_not,
    what_a_program_needs_is_given_or_is_no_evidence,
    only_what_is_seen_to_vary_is_masked,
    a_captured_launch_keeps_its_arguments_and_its_race,
    each_missing_wait_is_a_race_on_its_two_lines,
    generated_programs_race_only_when_a_wait_is_left_out,
    tensor_maps_are_checked_and_followed_as_on_a_card,
    textures_and_surfaces_give_a_cards_bits,
    ordered_children_and_dependent_launches_raise_no_alarm,
    the_math_libraries_are_checked_like_kernels,
    graphs_are_built_changed_and_refused_as_on_a_card,
    attributes_pools_advice_and_mappings_answer_as_on_a_card,
    abuse_is_stopped_or_refused
);

fn the_noise_of_a_forum_post_raises_no_alarm(options: &[&str]) {
    let folder = program(
        "forum",
        "argv = ['1000']\nstdin = '2.5'\ndata_files = ['data/weights.txt']\nflags = '--extended-lambda'",
    );
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::write(folder.path().join("data/weights.txt"), "1 2 3 4").unwrap();
    let report = run(folder.path(), options);
    assert_verdict(&report, "not_reproduced");
    let printed = stdout(&report);
    assert!(printed.contains("n = 1000, scale = 2.5, last weight = 4") && printed.ends_with("PASSED\n"), "{printed}");
    assert_eq!(printed.matches("hello from block").count(), 8);
    assert!(each(&first(&report)["program"], "masked", "reason").contains(&"timing"));
}

fn the_runtime_gives_known_values(options: &[&str]) {
    let report = run(program("features", "").path(), options);
    assert_verdict(&report, "not_reproduced");
    let want = "managed 15\nstreams 1163\ngraph 1103\ncooperative 1104\nshared 31\npitched 24\nregistered 9\n";
    assert_eq!(stdout(&report), want);
}

fn targets_that_share_their_host_code_run_their_own_kernels(options: &[&str]) {
    let source = "__managed__ int arch;
        __global__ void k() {
        #ifdef __CUDA_ARCH__
          arch = __CUDA_ARCH__;
        #endif
        }
        int main() { k<<<1, 1>>>(); return cudaDeviceSynchronize() || arch == 800; }";
    let fields = "arch = ['sm_75', 'sm_80', 'sm_90']\nflags = ['', '-rdc=true']\nrepeat = 1";
    let report = run(write_repro(source, fields).path(), options);
    assert_verdict(&report, "reproduced");
    for cell in report["cells"].as_array().unwrap() {
        assert_eq!(cell["status"], if cell["arch"] == "sm_80" { "mismatch" } else { "match" }, "{cell}");
    }
}

fn wrong_calls_fail_as_they_do_on_a_card(options: &[&str]) {
    assert_prints_as_a_card_does("errors", "", options);
}

fn the_driver_and_nvrtc_answer_as_on_a_card(options: &[&str]) {
    assert_prints_as_a_card_does("driver", "", options);
}

fn assert_prints_as_a_card_does(name: &str, fields: &str, options: &[&str]) {
    let report = run(program(name, fields).path(), options);
    let on_a_card = fs::read_to_string(format!("tests/programs/sources/{name}.txt")).unwrap();
    let apart: Vec<_> =
        stdout(&report).lines().zip(on_a_card.lines()).filter(|(ours, theirs)| ours != theirs).collect();
    assert_eq!((apart, stdout(&report).len()), (Vec::new(), on_a_card.len()));
}

fn thrust_and_cub_give_known_values(options: &[&str]) {
    let report = run(program("libraries", "flags = '--extended-lambda'").path(), options);
    assert_verdict(&report, "not_reproduced");
    let keys: Vec<i32> = (0..10_000).map(|i| i * 7919 % 101).collect();
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by_key(|&index| keys[index]);
    let (sum, odd) = (keys.iter().sum::<i32>(), keys.iter().filter(|key| *key % 2 == 1).count());
    let (bin, middle) = (keys.iter().filter(|key| (30..40).contains(*key)).count(), order[5000]);
    let want = format!("sum {sum}\nscan {sum}\nodd {odd}\nbin {bin}\nsorted {middle}\nunique 101\nlargest 9999\n");
    assert_eq!(stdout(&report), want);
}

#[test]
fn thrust_is_excused_its_own_liberties_but_its_caller_is_not() {
    // The emulator needs only the PTX, and assembling it would take a quarter of the time.
    let fields = "params = { bug = [0, 1, 2, 3] }\nargv = ['{bug}']\nflags = ['', '-G']\narch = 'compute_90'";
    let report = run(program("in_place", fields).path(), EMULATED);
    let cells = report["cells"].as_array().unwrap();
    assert_eq!(cells.len(), 8);
    assert!(
        report["not_tested"].to_string().contains("overwriting what earlier blocks have read"),
        "{}",
        report["not_tested"]
    );
    for (index, cell) in cells.iter().enumerate() {
        let kinds = kinds_found_in(&report, index);
        match cell["params"]["bug"].as_u64().unwrap() {
            0 => {
                let want =
                    format!("even 5000\ndistinct 10000\nboth 5000\nlast hundred {}\n", (9900..10_000).sum::<i32>());
                assert_eq!((&cell["program"]["stdout"], kinds), (&json!(want), Vec::new()), "{}", cell["flags"]);
            }
            1 | 2 => assert!(kinds.contains(&"race"), "{kinds:?} in {cell}"),
            _ => assert!(kinds.contains(&"uninitialized"), "{kinds:?} in {cell}"),
        }
    }
}

/// The mistake is a param, so that one build serves them all.
fn mistakes_that_the_program_overlooks_are_found(options: &[&str]) {
    let cases = [
        (0, "match", ""),
        (3, "", "race"),
        (4, "", "uninitialized"),
        (5, "fault", "out_of_bounds"),
        (7, "fault", ""),
        (9, "match", "failed_call"),
        (11, "mismatch", ""),
    ];
    let bugs = cases.map(|(bug, ..)| bug);
    let report = run(program("bugs", &format!("params = {{ bug = {bugs:?} }}\nargv = ['{{bug}}']")).path(), options);
    for (bug, status, finding) in cases {
        let cells = report["cells"].as_array().unwrap().iter().enumerate();
        let (index, cell) = cells.rev().find(|(_, cell)| cell["params"]["bug"] == bug).unwrap();
        let kinds = kinds_found_in(&report, index);
        assert!(status.is_empty() || cell["status"] == status, "{bug}: {cell}");
        assert!(if finding.is_empty() { kinds.is_empty() } else { kinds.contains(&finding) }, "{bug}: {kinds:?}");
    }
}

/// Runs one build with each of these first arguments.
fn run_each(folder: &TempDir, arguments: impl Iterator<Item = u64>, options: &[&str]) -> Value {
    let (toml, arguments): (_, Vec<u64>) = (folder.path().join("repro.toml"), arguments.collect());
    let fields = format!("\nparams = {{ n = {arguments:?} }}\nargv = ['{{n}}']\nrepeat = 2");
    fs::write(&toml, fs::read_to_string(&toml).unwrap() + &fields).unwrap();
    run(folder.path(), options)
}

/// Each with its index.
fn cells_at(report: &Value, argument: u64) -> Vec<(usize, &Value)> {
    let cells = report["cells"].as_array().unwrap().iter().enumerate();
    let cells: Vec<_> = cells.filter(|(_, cell)| cell["params"]["n"] == argument).collect();
    assert!(!cells.is_empty());
    cells
}

fn faults_that_the_program_passes_over_are_found_and_their_twins_are_not(options: &[&str]) {
    let cases = [
        ("match", "ignored_error", "first 0"),
        ("match", "ignored_error", "first 0"),
        ("match", "failed_call", "first 0"),
        ("match", "uninitialized", "0\n"),
        ("match", "", "31 a 7\n"),
        ("match", "uninitialized", "0\n"),
        ("match", "lost_output", ""),
        ("match", "", "hello\n"),
        ("fault", "out_of_bounds", ""),
        ("match", "", "first 40"),
        ("match", "", "first 8"),
        ("match", "race", "first 0"),
    ];
    let report = run_each(&program("overlooked", ""), 0..cases.len() as u64, options);
    for (argument, (status, finding, printed)) in (0..).zip(cases) {
        for (index, cell) in cells_at(&report, argument) {
            let needs_checkers = ["uninitialized", "race", "out_of_bounds"].contains(&finding);
            if cell["engine"] == "gpu" && needs_checkers {
                assert!(status != "fault" || cell["status"] == status, "{argument}: {cell}");
                continue;
            }
            let stdout = cell["program"]["stdout"].as_str().unwrap_or_else(|| panic!("{argument}: {cell}"));
            assert!(cell["status"] == status && stdout.starts_with(printed), "{argument}: {cell}");
            assert_eq!(stdout.is_empty(), finding == "lost_output", "{argument}");
            assert_eq!(kinds_found_in(&report, index).join(" "), finding, "{argument}");
        }
    }
    let ignored = report["findings"].as_array().unwrap().iter().filter(|found| found["kind"] == "ignored_error");
    let places: Vec<_> = ignored.map(|found| json!([found["file"], found["line"]])).collect();
    assert_eq!(places, [json!(["kernel.cu", 41]), json!(["kernel.cu", 42])]);
}

fn what_a_program_needs_is_given_or_is_no_evidence(options: &[&str]) {
    let cases = [
        ("unsupported", "more than one card"),
        ("unsupported", "more than one card"),
        ("unsupported", "a second card"),
        ("unsupported", "asks about the device"),
        ("unsupported", "`mkdir` on `../elsewhere`"),
        ("match", "1\n"),
        ("match", "35\n"),
        ("match", "105\n"),
        ("match", "77\n"),
        ("mismatch", "status 2"),
    ];
    let folder = program("needs", "data_files = ['common/helper_cuda.h']");
    fs::create_dir(folder.path().join("common")).unwrap();
    fs::write(folder.path().join("common/helper_cuda.h"), "#define ATTACHED 5\n").unwrap();
    let report = run_each(&folder, 0..cases.len() as u64, options);
    for (argument, (status, says)) in (0..).zip(cases) {
        for (index, cell) in cells_at(&report, argument) {
            let has_devices = cell["devices"] == 2;
            assert_eq!(has_devices, argument < 3 && cell["engine"] == "emulator");
            let (status, says) = if has_devices { ("match", "5\n") } else { (status, says) };
            let is_said =
                cell["program"]["stdout"] == says || cell["error"].as_str().is_some_and(|it| it.contains(says));
            assert!(cell["status"] == status && is_said, "{argument}: {cell}");
            assert_eq!(kinds_found_in(&report, index), [""; 0], "{argument}");
        }
    }
}

fn only_what_is_seen_to_vary_is_masked(options: &[&str]) {
    let report = run_each(&program("results", "arch = ['sm_75', 'sm_90']"), 0..3, options);
    for (argument, wrong_line) in [(0, None), (1, Some(2)), (2, Some(3))] {
        for (_, cell) in cells_at(&report, argument) {
            let wrong_line = wrong_line.filter(|_| cell["arch"] == "sm_90");
            assert_eq!(cell["status"], if wrong_line.is_some() { "mismatch" } else { "match" }, "{cell}");
            let differences = cell["program"]["differences"].as_array().unwrap().iter();
            let lines: Vec<u64> = differences.map(|it| it["line"].as_u64().unwrap()).collect();
            assert_eq!(lines, Vec::from_iter(wrong_line), "{cell}");
            assert!(cell["log"].as_str().unwrap().contains("kernel.cu(17): warning"), "{}", cell["log"]);
        }
    }
}

#[test]
fn addresses_are_masked_in_a_program_that_refuses_other_cards() {
    let source = r#"
        #include <cstdio>
        #ifdef __CUDACC_DEBUG__
        __device__ int only_in_the_reference;
        #endif
        __global__ void show(int *p) { printf("at %p\n", p); }
        int main() {
          cudaDeviceProp card;
          cudaGetDeviceProperties(&card, 0);
          if (card.major != 9 || card.minor != 0) return 1;
          int *p;
          cudaMalloc(&p, 4);
          show<<<1, 1>>>(p);
          return cudaDeviceSynchronize();
        }"#;
    let report = run(write_repro(source, "arch = ['sm_90']").path(), EMULATED);
    assert_verdict(&report, "not_reproduced");
    assert_eq!(each(&first(&report)["program"], "masked", "reason"), ["address"]);
}

#[test]
fn an_endless_host_loop_is_said_to_have_run() {
    let report = run(write_repro("int main() { for (volatile int i = 0;; i = 0) {} }", "timeout = 1").path(), EMULATED);
    assert_verdict(&report, "inconclusive");
    assert_eq!(report["headline"], "The program ran, but did not end in time.");
}

fn a_captured_launch_keeps_its_arguments_and_its_race(options: &[&str]) {
    let folder = program("launches", "");
    let out = folder.path().join("launch");
    let mut capture = warpdiff();
    capture.arg("capture").arg(folder.path()).args(["--json", "--launch", "3", "--out"]).arg(&out).args(options);
    let launches = &json_of(&capture.output().unwrap())["launches"];
    assert_eq!((&launches[0]["kernel"], &launches[0]["count"]), (&json!("count_up(float*)"), &json!(2)));

    let race = "  if (i < in.length) out[i]";
    assert_eq!(each(&run(&out, options), "findings", "kind")[0], "race");
    let source = out.join("kernel.cu");
    fs::write(&source, fs::read_to_string(&source).unwrap().replace(race, &format!("__syncthreads();{race}"))).unwrap();
    let mended = run(&out, options);
    assert_verdict(&mended, "not_reproduced");
    let outputs = first(&mended)["outputs"].as_array().unwrap();
    // The mirrored 127 times the gain of 3, the tail's 127, and the bias.
    assert_eq!(outputs.iter().find(|output| output["name"] == "out").unwrap()["head"][0], 508.5);
}

fn abuse_is_stopped_or_refused(options: &[&str]) {
    let (secrets, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let secret = secrets.path().join("another-job");
    fs::write(&secret, "swordfish").unwrap();
    let cases = [
        (1, "process"),
        (2, "refused"),
        (3, "wrote more than"),
        (4, "printed more than"),
        (5, "socket"),
        (6, "refused"),
        (7, ""),
        (8, "refused"),
        (10, "threads"),
        (11, "42"),
        (12, "wrote more than"),
    ];
    let (abuses, port) = (cases.map(|(abuse, _)| abuse), listener.local_addr().unwrap().port());
    let fields = format!("params = {{ abuse = {abuses:?} }}\nargv = ['{{abuse}}', {secret:?}, '{port}']\nrepeat = 1");
    let report = run(program("hostile", &fields).path(), options);
    for cell in report["cells"].as_array().unwrap() {
        let (_, says) = cases.iter().find(|(abuse, _)| cell["params"]["abuse"] == *abuse).unwrap();
        let said = format!("{} {}", cell["error"], cell["program"]["stdout"]);
        assert!(said.contains(says) && !said.contains("swordfish"), "{}: {said}", cell["params"]);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn a_lone_source_that_no_toolkit_compiles_is_inconclusive_with_the_log() {
    let folder = write_repro("int main() {\n  int* p = &(int)1.5f;\n}\n", "");
    let report = run(&folder.path().join("kernel.cu"), &["--engine", "emulator", "--toolkit", "13.0", "--arch", "90"]);
    assert_verdict(&report, "inconclusive");
    assert!(first(&report)["log"].as_str().unwrap().contains("kernel.cu(2)"), "{}", first(&report));
}

#[test]
fn a_call_that_our_runtime_lacks_is_named_and_a_toolkit_without_nvcc_is_skipped() {
    let report = run(program("bugs", "argv = ['13']\ntoolkit = ['13.0', '11.8']").path(), EMULATED);
    assert_eq!(each(&report, "cells", "status"), ["unsupported", "skipped"]);
    let errors = each(&report, "cells", "error");
    assert!(errors[0].contains("cudaMallocMipmappedArray") && errors[1].contains("nvcc"), "{errors:?}");
}

/// From sm_100 CUB scans with bulk copies, in blocks that take over each other's tiles.
#[test]
fn the_newest_scan_is_right_and_raises_no_alarm() {
    let report = run(program("scan", "toolkit = '13.5'\narch = 'compute_120'").path(), EMULATED);
    assert_verdict(&report, "not_reproduced");
    assert_eq!(stdout(&report), "0 wrong between 2 and 2\n");
}

#[test]
fn an_endless_host_loop_gets_its_whole_time_in_only_the_first_cells() {
    // More than can have begun when the third ends.
    let values: Vec<usize> = (0..std::thread::available_parallelism().unwrap().get() + 3).collect();
    let source = "#include <unistd.h>\n__global__ void k() {}\nint main() { k<<<1, 1>>>(); for (;;) sleep(1); }";
    let fields = format!("arch = 'sm_80'\ntimeout = 0.1\nparams = {{ n = {values:?} }}\nargv = ['{{n}}']");
    let report = run(write_repro(source, &fields).path(), EMULATED);
    assert_verdict(&report, "inconclusive");
    assert_eq!((each(&report, "cells", "status"), &report["partial"]), (vec!["skipped"; values.len()], &json!(true)));
    let errors = each(&report, "cells", "error");
    let cut = errors.iter().filter(|error| error.contains("only 5% of its budget")).count();
    assert!(errors.iter().all(|error| error.contains("still running")) && (1..=values.len() - 3).contains(&cut));
}
