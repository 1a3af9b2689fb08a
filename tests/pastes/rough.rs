//! Code as it is copied from a thread or a page.

use std::fs;

use serde_json::Value;

use crate::common::*;
use crate::mends;

const MARK: &str = "__global__ void mark(int *seen) { seen[threadIdx.x + 1] = 1; }";
const MAIN: &str = "int main() {\n  int *seen;\n  cudaMalloc(&seen, 64);\n  mark<<<1, 16>>>(seen);\n  \
    printf(\"%d\\n\", cudaDeviceSynchronize());\n}";

fn posted(text: &str, options: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("post.txt"), text).unwrap();
    run(&folder.path().join("post.txt"), &[&["--engine", "emulator"], options].concat())
}

fn on_one_build(text: &str) -> Value {
    posted(text, &["--arch", "sm_90", "--toolkit", "13.0"])
}

#[test]
fn a_thread_gives_its_first_program_with_its_includes_and_its_lines() {
    let report = on_one_build(&format!("Minimal example\ncpp\n{MARK}\n{MAIN}\n2 Likes\n{MARK}\n{MAIN}\nReply"));
    assert_verdict(&report, "reproduced");
    assert_eq!(report["findings"][0]["line"], 3);
    assert_eq!(report["findings"][0]["variable"], "seen");
    for words in ["`Minimal example`", "from line 11 on", "`stdio.h`"] {
        assert!(mends(&report).contains(words), "{}", mends(&report));
    }
}

#[test]
fn the_compiler_asks_for_includes_and_for_the_next_program() {
    let fragment = "int main() {\n  set_up();\n}";
    let whole = format!("{MARK}\n{MAIN}");
    let report = on_one_build(&format!("I have\n```\n{fragment}\n```\nIn full:\n```\n{whole}\n```"));
    assert_verdict(&report, "reproduced");
    assert!(mends(&report).contains("never declares `set_up`"), "{}", mends(&report));

    let report =
        on_one_build(&format!("#include <cstdio>\n{}", whole.replace("int *seen;", "int *seen; std::vector<int> v;")));
    assert_verdict(&report, "reproduced");
    assert_eq!(report["findings"][0]["line"], 2);
}

#[test]
fn a_sketched_main_leaves_the_kernel_to_run_alone_and_a_broken_one_does_not() {
    let kernel = "__global__ void halve(float *v, int n) { if (threadIdx.x < n) v[threadIdx.x] /= 2; }";
    for body in ["...\nhalve<<<1, 64>>>(v, 64);\n...", "// allocate\nhalve<<<1, 64>>>(v, 64);"] {
        let report = on_one_build(&format!("{kernel}\nint main() {{\n{body}\n}}"));
        assert_verdict(&report, "not_reproduced");
        assert_eq!(report["cells"][0]["block"][0], 64);
        assert!(mends(&report).contains("the kernel is run alone"), "{}", mends(&report));
    }
    let broken = on_one_build(&format!("{kernel}\nint main() {{ halve<<<1, 64>>>(1.5, 64); }}"));
    assert_eq!(each(&broken, "cells", "status"), ["compile_error"]);
}

#[test]
fn what_cuda_13_has_dropped_is_built_with_12() {
    let source = "#include <cuda_runtime.h>\n__global__ void k() {}\n\
        int main() { cudaDeviceProp p; p.clockRate = 0; k<<<1, 1>>>(); return cudaDeviceSynchronize(); }";
    let report = posted(source, &["--arch", "sm_90"]);
    assert_verdict(&report, "not_reproduced");
    assert!(each(&report, "cells", "toolkit")[0].starts_with("12.") && mends(&report).contains("clockRate"));
}

#[test]
fn the_target_that_a_report_names_is_run() {
    let report = posted("It hangs on my RTX 4090.\n```\n__global__ void k() {}\n```", &["--block", "32"]);
    assert!(each(&report, "cells", "arch").contains(&"sm_89"), "{}", report["summary"]);
    let report = posted("It hangs with sm_61.\n```\n__global__ void k() {}\n```", &["--block", "32"]);
    let mut cells = report["cells"].as_array().unwrap().iter();
    assert!(cells.any(|cell| cell["arch"] == "sm_61" && cell["status"] == "match"), "{}", report["summary"]);
}

#[test]
fn a_text_with_no_kernel_is_told_so() {
    for text in ["My program is slow, and I do not know why.", "help", "#include \"a.h\"\nvoid f() { cudaFree(0); }"] {
        let said = refusal(warpdiff().arg("run").arg(write_repro(text, "").path()));
        assert!(said.contains("no `__global__` function"), "{said}");
    }
}

#[test]
fn a_script_that_is_not_whole_leaves_its_kernel_to_run_alone() {
    let script =
        format!("import numpy\nsource = \"\"\"\n{MARK}\"\"\"\nRawKernel(source, 'mark')((1,), (16,), (seen,))");
    let report = on_one_build(&format!("It crashes:\n```\n{script}\n```"));
    assert!(mends(&report).contains("so its kernel `mark` was run alone"), "{}", report["summary"]);
    assert_eq!(report["cells"][0]["block"][0], 16);
}
