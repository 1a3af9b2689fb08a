//! The host's side of a fault, by name.

use crate::common::*;

const FILL: &str = "#include <cstdlib>\n__global__ void fill(float *v) { v[threadIdx.x] = 1; }\n";

#[test]
fn a_buffer_sized_in_elements_is_named_with_its_line() {
    let main = "int main() { const int n = 32; float *other, *d_v, host[n];\n\
        cudaMalloc(&other, n * sizeof(float));\n\
        cudaMalloc((void **)&d_v, n);\n\
        cudaMemcpy(host, d_v, sizeof host, cudaMemcpyDeviceToHost);\n\
        fill<<<1, n>>>(d_v); return cudaDeviceSynchronize(); }";
    let report = emulate(&format!("{FILL}{main}"), "");
    let overrun = report["findings"].as_array().unwrap().iter().find(|it| it["kind"] == "out_of_bounds").unwrap();
    assert_eq!(overrun["variable"], "d_v");
    assert!(overrun["message"].as_str().unwrap().contains("`d_v` (allocated at kernel.cu:5)"), "{overrun}");
    assert!(overrun["mend"].as_str().unwrap().contains("`n`, which counts elements"), "{overrun}");
    let copy = &report["cells"][0]["program"]["errors"][0];
    assert!(copy["call"] == "cudaMemcpy" && copy["file"] == "kernel.cu" && copy["line"] == 6, "{copy}");
    assert!(!report.to_string().contains("`buffer "), "{report}");
}

#[test]
fn a_helper_s_buffer_is_named_where_the_helper_is_called() {
    let main = "float *make(int n) { float *p; cudaMalloc(&p, n * sizeof(float)); return p; }\nint main() {\n\
        float *roomy = make(64);\n\
        float *tight = make(31);\n\
        fill<<<1, 32>>>(roomy); fill<<<1, 32>>>(tight); return cudaDeviceSynchronize(); }";
    let report = emulate(&format!("{FILL}{main}"), "");
    assert!(
        each(&report, "findings", "message")[0].contains("`tight` (allocated at kernel.cu:6)"),
        "{}",
        report["findings"]
    );
    assert!(!each(&report, "findings", "mend")[0].contains("counts elements"));
}

#[test]
fn a_crash_has_its_line() {
    let main = "int main(int count, char **) { float *v; cudaMalloc(&v, 128); fill<<<1, 32>>>(v);\n\
        if (count > 1) abort();\n\
        return v[0]; }";
    let said = |fields| emulate(&format!("{FILL}{main}"), fields)["cells"][0]["error"].as_str().unwrap().to_owned();
    let (touched, aborted) = (said(""), said("argv = 'now'"));
    assert!(touched.contains("at kernel.cu:5: it used a pointer to device memory"), "{touched}");
    assert!(aborted.contains("at kernel.cu:4"), "{aborted}");
}

#[test]
fn targets_share_a_run_only_if_the_program_cannot_tell_them_apart() {
    let cells = |main: &str| {
        let source = format!("{FILL}int main() {{ float *v; cudaMalloc(&v, 128); fill<<<1, 32>>>(v); {main} }}");
        let report = emulate(&source, "arch = ['sm_75', 'sm_90']");
        [0, 1].map(|at| report["cells"][at].clone())
    };
    let [old, new] = cells("");
    assert!(old["run_ms"] == new["run_ms"] && old["ptx"] != new["ptx"] && new["status"] == "match", "{old} {new}");
    let [old, new] =
        cells("int major; cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0); exit(major);");
    assert_eq!([&old["program"]["exit_status"], &new["program"]["exit_status"]], [7, 9]);
    let [old, new] = cells("fill<<<1, 32, 60000>>>(v);").map(|cell| cell["error"].to_string());
    assert!(old.contains("(65536 for") && new.contains("(232448 for"), "{old} {new}");
}

#[test]
fn a_header_of_the_repro_s_own_is_found_before_the_precompiled_one() {
    let source = "#if 0\n#include <cmath>\n#endif\n#ifndef MINE\n#define MINE 1\n#endif\nint main() { return MINE; }";
    let folder = write_repro(&format!("{FILL}{source}"), "flags = '-Imine'");
    std::fs::create_dir(folder.path().join("mine")).unwrap();
    std::fs::write(folder.path().join("mine/cmath"), "#define MINE 0\n#include_next <cmath>\n").unwrap();
    assert_eq!(run(folder.path(), crate::EMULATED)["cells"][0]["program"]["exit_status"], 0);
}

#[test]
fn a_macro_that_breaks_the_toolkit_s_header_does_so_as_with_nvcc() {
    let report = emulate("int main() {}", "flags = '-DnumThreads=256'");
    assert_eq!(each(&report, "cells", "status"), ["compile_error"]);
}

#[test]
fn launches_that_the_host_does_not_wait_for_keep_their_arguments_their_order_and_their_errors() {
    let source = "#include <cstdio>\nstruct Odd { char a; double b; };\n\
        __global__ void step(long *x, char c, Odd odd) { *x = *x * 3 % 1000003 + c + odd.a + (long)odd.b; }\n\
        int main() { long *x, got, want = 0; cudaMalloc(&x, 8); cudaMemset(x, 0, 8);\n\
        for (int i = 0; i < 3000; i++) { step<<<1, 1>>>(x, i % 7, {1, i + 0.5}); want = want * 3 % 1000003 + i % 7 + 1 + i; }\n\
        cudaMemcpy(&got, x, 8, cudaMemcpyDeviceToHost);\n\
        step<<<1, 2000>>>(x, 0, {});\n\
        printf(\"%ld %s\\n\", got - want, cudaGetErrorName(cudaGetLastError()));\n\
        step<<<1, 1>>>(x + 1, 0, {}); abort(); }";
    let report = emulate(source, "");
    let program = &report["cells"][0]["program"];
    assert!(program["launches"][0]["count"] == 3000 && program["errors"][0]["line"] == 7, "{program}");
    assert_eq!(program["stdout"], "0 cudaErrorInvalidValue\n");
    assert!(each(&report, "findings", "kind").contains(&"out_of_bounds"), "{}", report["summary"]);
}

#[test]
fn a_slow_run_says_what_it_is_doing_and_gives_its_verdict_before_the_report() {
    let source = "#include <unistd.h>\n#include <sys/syscall.h>\n\
        int main(int, char **words) { float *v; cudaMalloc(&v, 64); fill<<<1, 32>>>(v);\n\
        long pause[] = {atoi(words[1]), 0}; syscall(SYS_nanosleep, pause, 0); }";
    let folder = write_repro(&format!("{FILL}{source}"), "params = { s = [0, 3] }\nargv = '{s}'");
    let output = warpdiff().arg("run").arg(folder.path()).args(["--json", "--engine", "emulator"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_verdict(&json_of(&output), "reproduced");
    assert!(
        said.contains("Reproduced. It fails on the emulator (sm_90, toolkit 13.0") && said.contains("kernel.cu:2"),
        "{said}"
    );
    assert!(said.contains("/2 cells: compiling ") || said.contains("/2 cells: emulating sm_90"), "{said}");
}
