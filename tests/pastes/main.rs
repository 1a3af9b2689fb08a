//! Reports as people post them: project files, scripts, prose, PTX and archives.

#[path = "../common/mod.rs"]
mod common;
mod rough;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::*;
use serde_json::{Value, json};

const ONE_BUILD: [&str; 6] = ["--engine", "emulator", "--arch", "sm_80", "--toolkit", "13.0"];

fn sample(name: &str) -> PathBuf {
    Path::new("tests/pastes/samples").join(name)
}

fn import(path: &Path) -> Value {
    json_of(&warpdiff().args(["import", "--json"]).arg(path).output().unwrap())
}

fn run_kernel(name: &str, kernel: &str) -> Value {
    let out = tempfile::tempdir().unwrap();
    let imported = warpdiff().args(["import", "--kernel", kernel, "--out"]).arg(out.path()).arg(sample(name)).output();
    assert!(imported.unwrap().status.success());
    run(out.path(), &ONE_BUILD)
}

fn mends(report: &Value) -> String {
    each(report, "mends", "message").join("\n")
}

#[test]
fn correct_kernels_pass_with_nothing_but_guesses() {
    let source = fs::read_to_string(sample("correct_kernels.cu")).unwrap();
    let kernels = warpdiff_paste::inspect(&source, None).kernels;
    assert_eq!(kernels.len(), 19);
    assert_verdict(&run(&sample("grid_group.cu"), &ONE_BUILD), "not_reproduced");
    for kernel in kernels {
        let report = run_kernel("correct_kernels.cu", &kernel.name);
        assert_eq!(report["verdict"], "not_reproduced", "{}: {}", kernel.name, report["summary"]);
    }
}

#[test]
fn a_pytorch_extension_runs_with_its_own_line_numbers() {
    let report = run(&sample("torch_extension.cu"), &ONE_BUILD);
    assert!(mends(&report).contains("torch/extension.h"), "{}", mends(&report));
    assert_eq!(report["cells"][0]["block"], json!([128, 1, 1]));
    let race = &report["findings"][0];
    assert_eq!((&race["kind"], &race["line"]), (&json!("race"), &json!(30)));
    for kernel in ["gate_kernel", "scale_half_kernel"] {
        assert_verdict(&run_kernel("torch_extension.cu", kernel), "not_reproduced");
    }
}

#[test]
fn a_ggml_file_runs_without_its_headers() {
    for (kernel, block) in [("rms_f32", 1024), ("scale_f16", 256)] {
        let report = run_kernel("ggml_norm.cu", kernel);
        assert_verdict(&report, "not_reproduced");
        assert_eq!(report["cells"][0]["block"][0], block);
        assert!(mends(&report).contains("common.cuh"), "{}", mends(&report));
    }
}

#[test]
fn a_kernel_that_is_named_is_taken_from_its_script_with_its_launch() {
    assert_eq!(import(&sample("cupy_reverse.py"))["kernel"], Value::Null);
    let cupy = run_kernel("cupy_reverse.py", "reverse_blocks");
    assert_verdict(&cupy, "reproduced");
    assert_eq!((&cupy["cells"][0]["grid"], &cupy["cells"][0]["block"]), (&json!([4, 1, 1]), &json!([128, 1, 1])));
    let lines: Vec<_> = cupy["findings"][0]["sites"].as_array().unwrap().iter().map(|site| &site["line"]).collect();
    assert!(lines.contains(&&json!(11)) && lines.contains(&&json!(12)), "{lines:?}");

    let pycuda = run_kernel("pycuda_matmul.py", "multiply");
    assert_verdict(&pycuda, "not_reproduced");
    assert_eq!(pycuda["cells"][0]["printed"], "first 48\n");

    let inline = run_kernel("load_inline.py", "transpose_kernel");
    assert_verdict(&inline, "not_reproduced");
    assert_eq!(inline["cells"][0]["block"], json!([16, 16, 1]));
    assert!(inline["cells"][0]["flags"].as_str().unwrap().contains("-DFACTOR=2"));
}

#[test]
fn the_damage_of_markdown_is_mended_and_named() {
    let report = run(&sample("forum.txt"), &ONE_BUILD);
    assert_verdict(&report, "not_reproduced");
    assert_eq!(report["cells"][0]["printed"], "pass 2\npass 1\n");
    for named in ["__global__", "*", "&lt;"] {
        assert!(mends(&report).contains(named), "{named}: {}", mends(&report));
    }
}

#[test]
fn an_issue_gives_its_title_flags_and_sizes() {
    let repro = import(&sample("issue.md"));
    assert_eq!(
        (&repro["title"], &repro["reported_on"]),
        (&json!("Last element is garbage on my RTX 3080"), &json!("sm_86"))
    );
    let report = run(&sample("issue.md"), &ONE_BUILD);
    // The issue does not say what the input holds, but that reaches no address.
    assert_verdict(&report, "reproduced");
    assert_eq!((&report["findings"][0]["kind"], &report["findings"][0]["line"]), (&json!("out_of_bounds"), &json!(12)));
}

#[test]
fn a_guess_is_blamed_only_if_another_value_clears_the_fault() {
    let source = fs::read_to_string(sample("faulty_kernels.cu")).unwrap();
    let kernels = warpdiff_paste::inspect(&source, None).kernels;
    assert_eq!(kernels.len(), 11);
    for kernel in kernels {
        let report = run_kernel("faulty_kernels.cu", &kernel.name);
        let (verdict, says) = match kernel.name.as_str() {
            "unsure_scatter" => ("inconclusive", "it goes away with `to` holding 0, 1, 2 and so on"),
            "unsure_letters" => ("inconclusive", "the address follows data that was made up"),
            "unsure_one_warp" => ("inconclusive", "block"),
            "unsure_precondition" => ("inconclusive", "the kernel may expect other values"),
            "right_halo" => ("not_reproduced", "That rests on guesses: `in` has"),
            _ => ("reproduced", "the fault stays under"),
        };
        let summary = report["summary"].as_str().unwrap();
        assert!(report["verdict"] == verdict && summary.contains(says), "{}: {summary}", kernel.name);
    }
}

#[test]
fn only_a_kernel_that_syncs_its_grid_is_launched_cooperatively() {
    let report = run_kernel("grid_group.cu", "mirror");
    assert_verdict(&report, "not_reproduced");
    assert_eq!(import(&sample("grid_group.cu"))["cooperative"], Value::Null);
}

#[test]
fn a_fault_under_a_guessed_length_convicts_nobody() {
    let source = "__global__ void k(const int* at, int* out) { out[threadIdx.x] = out[at[threadIdx.x] + 100000000]; }";
    let folder = write_repro(source, "");
    assert_verdict(&run(&folder.path().join("kernel.cu"), &ONE_BUILD), "inconclusive");
    assert_verdict(&run(&folder.path().join("kernel.cu"), &[&ONE_BUILD[..], &["--confirm"]].concat()), "reproduced");
}

#[test]
fn sources_and_manifests_read_alike_however_they_were_saved() {
    let source = "// caf\u{e9}\n__global__ void k(int* out) {\n  *out = 'a' + 1;\n}\n";
    let manifest = "source = \"k.cu\"\nblock = 1\nargs = [{ len = 1, expect = 98 }]\n";
    type Save = fn(&str) -> Vec<u8>;
    let ways: [Save; 5] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.chars().map(|letter| letter as u8).collect(),
        |text| text.replace(' ', "\u{a0}").replace("'a'", "‘a’").replace("\"k.cu\"", "“k.cu”").into(),
        |text| text.replace("void", "\x1b[1;36mvoid\x1b[m\x1b[K").replace("'a'", "\x1b[33m'a'\x1b[0m").into(),
    ];
    for save in ways {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("k.cu"), save(source)).unwrap();
        fs::write(folder.path().join("repro.toml"), save(manifest)).unwrap();
        assert_verdict(&run(folder.path(), &ONE_BUILD), "not_reproduced");
    }
}

fn ptx_repro(change: impl Fn(String) -> String, fields: &str) -> tempfile::TempDir {
    let args =
        "args = [{ type = 'i32', value = 4 }, { type = 'f32', value = 3 }, { type = 'f32', len = 4, fill = 'i' },
        { type = 'f32', len = 4, expect = '3 * i' }]";
    let folder = write_repro("", &format!("source = 'k.ptx'\nblock = 32\n{args}\n{fields}"));
    fs::write(folder.path().join("k.ptx"), change(fs::read_to_string(sample("saxpy.ptx")).unwrap())).unwrap();
    folder
}

#[test]
fn ptx_is_amended_for_each_assembler_and_says_so() {
    let axes = "toolkit = ['12.4', '13.0']\narch = ['sm_75', 'sm_120']\nflags = '-O1'";
    let report = run(ptx_repro(|ptx| ptx.replace(".version 7.8", ".version 9.0"), axes).path(), &ONE_BUILD[..2]);
    assert_eq!(each(&report, "cells", "status"), ["match", "skipped", "match", "match"]);
    assert!(report["cells"][0]["registers"].is_u64());
    for said in [".version 9.0 was changed to 8.4", ".target sm_80 was changed to sm_75"] {
        assert!(mends(&report).contains(said), "{}", mends(&report));
    }
}

#[test]
fn a_ptx_kernel_is_found_by_its_whole_name_and_one_of_several_overloads_is_a_guess() {
    let verdict = |entries: [&str; 2]| {
        let folder = write_repro(
            "",
            "source = 'k.ptx'\nkernel = 'sum'\nblock = 1\nargs = [{ type = 'i32', len = 1, expect = 1 }]",
        );
        let mut ptx = ".version 7.0\n.target sm_75\n.address_size 64\n".to_owned();
        for (value, name) in entries.iter().enumerate() {
            let body = format!(".reg .b64 %rd; ld.param.u64 %rd, [p]; st.global.u32 [%rd], {value}; ret;");
            ptx += &format!(".visible .entry {name}(.param .u64 p) {{ {body} }}\n");
        }
        fs::write(folder.path().join("k.ptx"), ptx).unwrap();
        run(folder.path(), &ONE_BUILD[..2])["verdict"].clone()
    };
    assert_eq!(verdict(["_Z13sum_of_powersPi", "_Z3sumPi"]), "not_reproduced");
    assert_eq!(verdict(["_Z3sumPi", "_Z13sum_of_powersPi"]), "reproduced");
    assert_eq!(verdict(["_Z3sumPf", "_Z3sumPi"]), "inconclusive");
}

#[test]
fn bare_ptx_runs_and_malformed_ptx_gets_the_assemblers_log() {
    let bare = run(&sample("saxpy.ptx"), &ONE_BUILD[..2]);
    assert_verdict(&bare, "not_reproduced");
    assert_eq!(bare["cells"][0]["arch"], "sm_80");
    for slip in ["mul.f32 \t%f9,", "mul.f32 \t%f4 ]"] {
        let report = run(ptx_repro(|ptx| ptx.replace("mul.f32 \t%f4,", slip), "").path(), &ONE_BUILD[..2]);
        assert_verdict(&report, "inconclusive");
        assert!(report["cells"][0]["log"].as_str().unwrap().contains("line 33"), "{}", report["cells"][0]);
    }
}

#[test]
fn a_compiler_explorer_state_is_read_from_its_json_or_its_link() {
    let source = fs::read_to_string(sample("saxpy.cu")).unwrap();
    let compiler = json!({ "id": "nvcc124", "options": "-O3 -arch=sm_86 --use_fast_math" });
    let state = json!({ "sessions": [{ "id": 1, "language": "cuda", "source": source, "compilers": [compiler] }] });
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("state.json"), state.to_string()).unwrap();
    let repro = import(&folder.path().join("state.json"));
    let axes = json!([repro["toolkit"], repro["arch"], repro["flags"]]);
    assert_eq!(axes, json!([["12.4"], ["sm_86"], ["--use_fast_math"]]));
    let encoded = serde_json::to_value(warpdiff_repro::Bytes::from(state.to_string())).unwrap();
    let link = format!("https://explorer.invalid/clientstate/{}", encoded.as_str().unwrap());
    assert_eq!(import(Path::new(&link)), repro);
    assert!(refusal(warpdiff().args(["import", "https://explorer.invalid/z/short"])).contains("link"));
}

#[test]
fn archives_are_read_unless_they_climb_out_or_are_too_large() {
    let folder = tempfile::tempdir().unwrap();
    let pack = |name: &str, script: &str| {
        let path = folder.path().join(name);
        let mut python = Command::new("python3");
        python.arg("-c").arg(format!("import shutil, sys, zipfile\nout = sys.argv[1]\n{script}")).arg(&path);
        assert!(python.status().unwrap().success());
        path
    };
    let whole = import(&example("matmul"));
    for (name, format) in [("a.zip", "zip"), ("a.tar.gz", "gztar")] {
        let script = format!("shutil.make_archive(out[:out.rindex('/a.') + 2], '{format}', 'examples', 'matmul')");
        let packed = import(&pack(name, &script));
        assert_eq!((&packed["args"], &packed["files"]["matmul.cu"]), (&whole["args"], &whole["files"]["matmul.cu"]));
    }
    let out = folder.path().join("out");
    for (entry, says) in [("'../k.cu', ''", "climbs out"), ("'k.cu', bytes(257 << 20)", "too large")] {
        let archive = pack("bad.zip", &format!("zipfile.ZipFile(out, 'w', 8, True, 1).writestr({entry})"));
        assert!(refusal(warpdiff().arg("import").arg(archive).arg("--out").arg(&out)).contains(says));
        assert!(!out.exists());
    }
}

#[test]
fn a_program_is_built_with_every_flag_of_its_nvcc_line() {
    let issue = "Built with\n\n\
        nvcc -t 4 -MD -DA=3,B=2 '-DP={4,5}' --default-stream per-thread -Xcompiler -fopenmp,-Wall -o a a.cu\n\n\
        ```cpp\n#include <cstdio>\n#include <omp.h>\n__global__ void k(int* out) { *out = A * B; }\n\
        int main() {\n  int *out, pair[] = P, threads = 0;\n  cudaMallocManaged(&out, 4);\n\
        #pragma omp parallel num_threads(2) reduction(+ : threads)\n  threads += omp_in_parallel();\n\
        k<<<1, 1>>>(out);\n  cudaDeviceSynchronize();\n\
        printf(\"%d %d %d %d\", *out, pair[1], threads, CUDA_API_PER_THREAD_DEFAULT_STREAM);\n}\n```\n";
    let report = emulate(issue, "");
    assert_eq!(report["cells"][0]["program"]["stdout"], "6 5 2 1", "{}", report["summary"]);
}
