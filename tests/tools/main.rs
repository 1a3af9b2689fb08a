//! The maintainers' commands: compare, bisect, reduce, code and export.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::*;
use serde_json::{Value, json};

const EMULATED: [&str; 2] = ["--engine", "emulator"];

fn tool(name: &str, path: &Path, options: &[&str]) -> Command {
    let mut command = warpdiff();
    command.arg(name).arg(path).args(EMULATED).args(options);
    command
}

fn answer(name: &str, path: &Path, options: &[&str]) -> Value {
    json_of(&tool(name, path, options).arg("--json").output().unwrap())
}

fn boundaries(bisection: &Value) -> Vec<String> {
    let [from, to, change] = ["from", "to", "change"].map(|field| each(bisection, "boundaries", field));
    (0..from.len()).map(|at| format!("{} {} to {}", change[at], from[at], to[at])).collect()
}

fn one_thread(body: &str, fields: &str) -> tempfile::TempDir {
    let args = "args = [{ name = 'out', len = 1, expect = 1 }, { value = 'n' }]";
    let params = if fields.contains("params") { "" } else { "params = { n = 0 }" };
    write_repro(
        &format!("__global__ void k(int* out, int n) {{\n{body}\n}}"),
        &format!("block = 1\n{args}\n{params}\n{fields}"),
    )
}

#[test]
fn an_edited_copy_is_told_which_of_its_faults_went() {
    let kernel = |first: &str, second: &str| {
        let body = format!("__shared__ int s[64], t[64];\nint i = threadIdx.x;\ns[i] = i;\n{first}out[i] = s[63 - i];");
        let source = format!("__global__ void k(int* out) {{\n{body}\nt[i] = i;\n{second}out[i] += t[i ^ 32];\n}}");
        write_repro(&source, "block = 64\nargs = [{ name = 'out', len = 64 }]")
    };
    let (original, sync) = (kernel("", ""), "__syncthreads();\n");
    let compared = |edited: tempfile::TempDir, form: &str| {
        let output = tool("compare", original.path(), &[form]).arg(edited.path()).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let (status, comment) = compared(kernel(sync, ""), "--markdown");
    let parts =
        ["**Partly fixed.**", "**gone** `race` at kernel.cu:", "**stayed** `race`", ", was line ", "+__syncthreads();"];
    assert!(status == Some(1) && parts.iter().all(|part| comment.contains(part)), "{comment}");
    let (status, json) = compared(kernel(sync, sync), "--json");
    let fixed: Value = serde_json::from_str(&json).unwrap();
    assert_eq!((status, &fixed["outcome"], &fixed["cells"][0]["fate"]), (Some(0), &json!("fixed"), &json!("gone")));
}

#[test]
fn bisection_finds_the_target_and_the_toolkit_that_mended_a_bug() {
    let by_target = answer("bisect", &example("any-of-by-target"), &["--axis", "arch"]);
    assert_eq!(boundaries(&by_target), ["fixed sm_75 to sm_80"]);

    let values = ["11.8", "12.4", "13.0", "13.5"].map(|version| ["--value", version]).concat();
    let options = [&["--axis", "toolkit"], &values[..]].concat();
    let by_toolkit = answer("bisect", &example("shared-vector-lane-duplicated"), &options);
    assert_eq!(boundaries(&by_toolkit), ["fixed 13.0 to 13.5"]);
}

#[test]
fn bisection_finds_a_bug_that_comes_and_goes() {
    let folder = one_thread("*out = n < 300 || n > 700;", "params = { n = [1, 500, 1000] }");
    assert_eq!(
        boundaries(&answer("bisect", folder.path(), &["--axis", "n"])),
        ["broke 299 to 300", "fixed 700 to 701"]
    );
}

#[test]
fn bisection_gives_the_smallest_set_of_flags() {
    let body = "#if defined(B) && defined(D)\n*out = 0;\n#else\n*out = 1;\n#endif";
    let folder = one_thread(body, "flags = ['', '-DA -DB -DC -DD -DE']");
    assert_eq!(answer("bisect", folder.path(), &["--axis", "flags"])["boundaries"][0]["flags"], json!(["-DB", "-DD"]));
}

#[test]
fn a_bisection_with_no_boundary_is_a_result() {
    for (body, says) in [("*out = 0;", "it fails at every value"), ("*out = 1;", "it passes at every value")] {
        let found = answer("bisect", one_thread(body, "params = { n = [1, 2] }").path(), &["--axis", "n"]);
        assert!(found["summary"].as_str().unwrap().contains(says) && found["boundaries"] == json!([]), "{found}");
    }
}

#[test]
fn what_cannot_be_bisected_or_reduced_is_refused_and_nothing_is_written() {
    let folder = one_thread("*out = 1;", "params = { n = [1, 4] }");
    let out = folder.path().join("out");
    assert!(refusal(&mut tool("bisect", folder.path(), &["--axis", "m"])).contains("no axis `m`"));
    assert!(refusal(tool("reduce", folder.path(), &["--out"]).arg(&out)).contains("nothing to reduce"));
    assert!(!out.exists());
}

#[test]
fn a_buried_miscompile_is_reduced_to_the_same_fault() {
    let out = tempfile::tempdir().unwrap();
    // The fault is NVVM's, so no candidate need be assembled.
    let options = ["--seconds", "3600", "--arch", "compute_90", "--out", out.path().to_str().unwrap()];
    let reduction = answer("reduce", Path::new("tests/tools/buried"), &options);
    let lines = ["before", "after"].map(|when| reduction[when]["lines"].as_u64().unwrap());
    assert!(lines[0] >= 200 && lines[1] < 25 && reduction["refused_by_checkers"] != 0, "{reduction}");
    let report = run(out.path(), &EMULATED);
    assert_eq!((&report["cause"], &report["findings"]), (&json!("optimizer"), &json!([])));
}

#[test]
fn a_reduced_overrun_keeps_the_guard_that_is_off_by_one() {
    let out = tempfile::tempdir().unwrap();
    let options = ["--seconds", "3600", "--block", "256", "--out", out.path().to_str().unwrap()];
    let reduction = answer("reduce", &example("one-past-the-end"), &options);
    assert_eq!(["before", "after"].map(|when| reduction[when]["elements"].clone()), [1000, 1]);
    let source = fs::read_to_string(out.path().join("scale.cu")).unwrap();
    fs::write(out.path().join("scale.cu"), source.replace("i <= n", "i < n")).unwrap();
    assert_eq!(run(out.path(), &EMULATED)["findings"], json!([]), "{source}");
}

#[test]
fn code_is_compared_without_its_renaming() {
    let options = ["--toolkit", "13.0,13.5"];
    let comparison = answer("code", &example("shared-vector-lane-duplicated"), &options);
    let (bad, good) = (&comparison["cell"], &comparison["against"]);
    assert!(bad["label"].as_str().unwrap().contains("13.0") && good["label"].as_str().unwrap().contains("13.5"));
    assert_eq!(bad["usage"]["static_shared"], 2048);
    let swap = bad["sass"].as_array().unwrap().iter().find(|line| line["text"].as_str().unwrap().contains("PRMT"));
    assert_eq!(swap.unwrap()["file"], "kernel.cu");
    let kinds = each(&comparison["ptx"], "rows", "kind");
    let same = kinds.iter().filter(|kind| **kind == "same").count();
    assert!(same > kinds.len() / 2 && same < kinds.len(), "{kinds:?}");
}

fn export(path: &Path, options: &[&str]) -> Vec<u8> {
    let output = tool("export", path, options).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn exports_hold_the_result_and_keep_text_as_text() {
    let folder = one_thread("*out = 5 + n;", "title = '<b>[x](y)|@someone'");
    let text = |options: &[&str]| String::from_utf8(export(folder.path(), options)).unwrap();
    let markdown = text(&["--link", "https://warpdiff.invalid/r/1"]);
    assert!(["Reproduced", "sm_90", "https://warpdiff.invalid/r/1"].iter().all(|part| markdown.contains(part)));
    assert!(markdown.starts_with(r"### &lt;b&gt;\[x\](y)\|\@&#8288;someone"), "{markdown}");
    let junit = text(&["--format", "junit"]);
    assert!(junit.contains("<failure") && !junit.contains("<b>"), "{junit}");
    assert_eq!(text(&["--format", "csv"]).lines().collect::<Vec<_>>(), ["index,value,expected", "0,5,1"]);
    let npy = export(folder.path(), &["--format", "npy"]);
    assert!(npy.starts_with(b"\x93NUMPY") && npy.ends_with(&5i32.to_le_bytes()));

    let archive = folder.path().join("a.tar.gz");
    fs::write(&archive, export(folder.path(), &["--format", "archive"])).unwrap();
    assert_eq!(run(&archive, &EMULATED)["cells"][0]["outputs"][0]["head"], json!([5]));
}

fn standalone(name: &str, options: &[&str]) -> tempfile::TempDir {
    let options = [&["--format", "standalone", "--toolkit", "13.0", "--arch", "sm_90"], options].concat();
    write_repro(str::from_utf8(&export(&example(name), &options)).unwrap(), "")
}

/// nvcc builds it, as its header says; with no card, it then runs on our own runtime.
#[test]
fn a_standalone_export_shows_the_failure() {
    for (cell, status, word) in [("block=768", 1, "FAIL"), ("block=256", 0, "PASS")] {
        let report = run(standalone("tree-sum-odd-block", &["--cell", cell]).path(), &EMULATED);
        let program = &report["cells"][0]["program"];
        assert!(program["exit_status"] == status && program["stdout"].as_str().unwrap().contains(word), "{report}");
    }
}

#[test]
fn the_export_of_a_race_neither_expects_its_values_nor_passes() {
    let source = fs::read_to_string(example("missing-barrier").join("reverse.cu")).unwrap();
    let folder = write_repro(&source, "block = 64\nshared = 256\nargs = [{ len = 64, fill = 'i' }]");
    let text = String::from_utf8(export(folder.path(), &["--format", "standalone", "--arch", "sm_90"])).unwrap();
    assert!(!text.contains(".expect(") && !text.contains("PASS"), "{text}");
    assert!([".repeats(", "UNDECIDED", "--tool racecheck"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
#[ignore = "needs a GPU, and nvcc on the PATH"]
fn a_standalone_export_shows_the_failure_with_nvcc_alone() {
    let folder = standalone("tree-sum-odd-block", &[]);
    fs::rename(folder.path().join("kernel.cu"), folder.path().join("repro.cu")).unwrap();
    let source = fs::read_to_string(folder.path().join("repro.cu")).unwrap();
    let command = source.lines().find_map(|line| line.strip_prefix("//   ")).unwrap();
    let output = Command::new("sh").args(["-c", command]).current_dir(folder.path()).output().unwrap();
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stdout).contains("FAIL"), "{output:?}");
}

#[test]
fn git_bisect_finds_the_commit_of_a_header_that_broke_a_kernel() {
    let library = tempfile::tempdir().unwrap();
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@warpdiff.invalid", "-c", "commit.gpgsign=false"]);
        let output = git.args(args).env("WARPDIFF_NO_FETCH", "1").current_dir(library.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    git(&["init"]);
    fs::create_dir_all(library.path().join("include/lib")).unwrap();
    for (version, value) in ["1", "2 - 1", "does not compile", "3 - 2", "3 - 1", "4 - 2"].into_iter().enumerate() {
        fs::write(library.path().join("include/lib/one.h"), format!("__device__ int one() {{ return {value}; }}"))
            .unwrap();
        git(&["add", "."]);
        git(&["commit", "-m", &format!("version {version}")]);
    }
    let source = "#include <lib/one.h>\n__global__ void k(int* out) { *out = one(); }";
    let repro = write_repro(source, "args = [{ len = 1, expect = 1 }]");
    let program = std::path::absolute(warpdiff().get_program()).unwrap();
    let command = ["bisect", "run", program.to_str().unwrap(), "run", repro.path().to_str().unwrap()];
    git(&["bisect", "start", "HEAD", "HEAD~5"]);
    git(&[&command[..], &EMULATED, &["-I", "include", "--block", "1"]].concat());
    assert_eq!(git(&["log", "-1", "--format=%s", "refs/bisect/bad"]), "version 4\n");
}

#[test]
fn the_tools_take_a_kernel_of_a_script_and_refuse_the_whole() {
    let (script, out) = (Path::new("tests/pastes/samples/cupy_reverse.py"), tempfile::tempdir().unwrap());
    assert!(refusal(&mut tool("code", script, &[])).contains("Capture one of its launches"));
    let options = ["--toolkit", "13.0", "--arch", "sm_90", "--block", "128", "--kernel", "reverse_blocks"];
    let with = |more: &[&'static str]| [&options, more].concat();
    assert!(each(&answer("code", script, &with(&["--alone"]))["cell"], "sass", "text").concat().contains("LDS"));
    let standalone = String::from_utf8(export(script, &with(&["--format", "standalone"]))).unwrap();
    assert!(standalone.contains("void reverse_blocks") && !standalone.contains("import cupy"), "{standalone}");
    let reduced = json_of(
        &tool("reduce", script, &with(&["--json", "--seconds", "2", "--out"])).arg(out.path()).output().unwrap(),
    );
    assert_eq!(reduced["cause"], "source");
}

#[test]
fn sarif_names_the_repositorys_lines_and_keeps_its_fingerprints_when_they_move() {
    let checkout = tempfile::tempdir().unwrap();
    let folder = checkout.path().join("gpu code");
    fs::create_dir(checkout.path().join(".git")).and_then(|()| fs::create_dir(&folder)).unwrap();
    let sarif = |body: &str| {
        let repro = write_repro(&format!("{body}\n}}"), "block = 64\nargs = [{ name = 'out', len = 64, expect = 1 }]");
        for name in ["kernel.cu", "repro.toml"] {
            fs::copy(repro.path().join(name), folder.join(name)).unwrap();
        }
        tool("run", Path::new("."), &["--sarif", "out.sarif"]).current_dir(&folder).output().unwrap();
        serde_json::from_slice::<Value>(&fs::read(folder.join("out.sarif")).unwrap()).unwrap()["runs"][0].take()
    };
    let line = |location: &Value| location["physicalLocation"]["region"]["startLine"].as_u64().unwrap();
    let race = "__global__ void k(int* out) {\n__shared__ int s[64];\ns[threadIdx.x] = 1;\nout[threadIdx.x] = s[63 - threadIdx.x];";
    let [before, moved] = [race, &format!("// moved\n{race}")].map(|body| sarif(body)["results"][0].take());
    assert_eq!(before["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "gpu%20code/kernel.cu");
    let mut lines: Vec<u64> = moved["relatedLocations"].as_array().unwrap().iter().map(line).collect();
    lines.sort_unstable();
    assert_eq!((&moved["ruleId"], lines), (&json!("race"), vec![4, 5]));
    assert!(before["partialFingerprints"].is_object() && before["partialFingerprints"] == moved["partialFingerprints"]);

    let wrong = &sarif("\n__global__ void k(int* out) {\nout[threadIdx.x] = 2;")["results"][0];
    assert_eq!((&wrong["ruleId"], line(&wrong["locations"][0])), (&json!("mismatch"), 2));
    let broken = sarif("__global__ void k(int* out) {\nout[0] = unknown;");
    assert_eq!(broken["invocations"][0]["executionSuccessful"], false);
    assert_eq!(line(&broken["results"][0]["locations"][0]), 2);
}
