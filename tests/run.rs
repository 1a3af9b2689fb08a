//! `warpdiff run` and `warpdiff inject`, with real NVRTC and the emulator.

mod common;

use std::fs;

use common::*;
use serde_json::{Value, json};

const SCALE: &str = "__global__ void scale(float* v, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) v[i] *= 2;
}";
const SCALE_FIELDS: &str =
    "block = 32\nargs = [{ name = 'v', len = 8, fill = 'i', expect = '2 * i' }, { value = 8 }]\n";

fn rejection(source: &str, fields: &str) -> String {
    refusal(warpdiff().args(["run", "--engine", "emulator"]).arg(write_repro(source, fields).path()))
}

#[test]
fn a_cell_has_the_fields_of_the_contract() {
    let source = "__global__ void k(unsigned long long* big, float* odd) { *big = ~0ull; odd[0] = 1 / odd[0]; odd[1] /= odd[1]; }";
    let report =
        emulate(source, "block = 1\nargs = [{ name = 'big', len = 1 }, { name = 'odd', len = 100, fill = 0 }]");
    let cell = &report["cells"][0];
    let fields = ["arch", "flags", "block", "engine", "device", "binary", "status", "error"].map(|field| &cell[field]);
    assert_eq!(json!(fields), json!(["sm_90", "", [1, 1, 1], "emulator", null, "ptx", "match", null]));
    assert!(cell["toolkit"].as_str().unwrap().starts_with("13.0.") && cell["run_ms"].is_f64());
    assert_eq!(cell["outputs"][0]["head"], json!(["18446744073709551615"]));
    let head = cell["outputs"][1]["head"].as_array().unwrap();
    assert_eq!((head.len(), &head[..3]), (64, &[json!("inf"), json!("NaN"), json!(0.0)][..]));
    assert_eq!((&report["cause"], &report["depends_on"]), (&json!(null), &json!([])));
}

#[test]
fn structs_symbols_and_pointers_reach_the_kernel() {
    let source = "struct View { char tag; const double* data; short n; };
        __constant__ float weights[2];
        __device__ int calls = 40;
        template <class T> __global__ void k(View view, const double* rest, int* absent, float2 pair, T* out) {
          out[0] = view.tag + view.data[view.n] + *rest + pair.y * weights[1] + (absent ? 1e6 : 0);
          calls += 2;
        }";
    let report = emulate(
        source,
        "kernel = 'k<double>'\nblock = 1
        args = [
          { name = 'view', value = [{ type = 'char', value = 1 }, { name = 'data', type = 'double', data = [0, 20, 300] }, { type = 'short', value = 1 }] },
          { into = 'view.data', offset = 2 }, { null = true }, { value = [0, 2] }, { name = 'out', len = 1, expect = 4321 },
        ]
        symbols = [{ name = 'weights', type = 'f32', data = [0, 2000] }, { name = 'calls', type = 'i32', len = 1, expect = 42 }]",
    );
    assert_verdict(&report, "not_reproduced");
    assert_eq!(each(&report["cells"][0], "outputs", "name"), ["view.data", "out", "weights", "calls"]);
}

#[test]
fn params_and_flags_are_axes() {
    let source = "__global__ void k(REAL* out, int n) { __shared__ REAL s[TILE]; s[threadIdx.x] = 1; *out = n < 256 ? s[threadIdx.x] : 0; }";
    let report = emulate(
        source,
        "params = { n = [255, 256] }\nblock = 1\nflags = ['-DREAL=float -DTILE={block.x}', '-DREAL=double -DTILE={n} -O3']
        args = [{ name = 'out', len = 1, expect = 1 }, { value = 'n' }]",
    );
    assert_eq!((&report["depends_on"], &report["cause"]), (&json!(["n"]), &json!("source")));
    assert_eq!(report["cells"][3]["params"], json!({ "n": 256 }));
    assert_eq!([0, 1].map(|at| &report["cells"][at]["outputs"][0]["type"]), ["f32", "f64"]);
}

#[test]
fn bad_input_names_its_field() {
    for (fields, words) in [
        ("args = [{ len = 8, type = 'f64' }, { value = 8 }]".to_owned(), "args[0].type"),
        ("args = [{ len = 8 }]".to_owned(), "the kernel takes 2"),
        (format!("{SCALE_FIELDS}kernel = 'scael'"), "scale"),
        (format!("{SCALE_FIELDS}flags = ['', '--no-such-flag']"), "--no-such-flag"),
        (format!("{SCALE_FIELDS}symbols = [{{ name = 'absent', type = 'i32', value = 1 }}]"), "absent"),
        ("blok = 32".to_owned(), "did you mean `block`"),
    ] {
        let message = rejection(SCALE, &fields);
        assert!(message.contains(words), "{fields}: {message}");
    }
}

#[test]
fn a_compile_error_shows_the_users_own_line() {
    let report = emulate(&SCALE.replace("v[i] *= 2", "w[i] *= 2"), SCALE_FIELDS);
    assert_verdict(&report, "inconclusive");
    assert!(report["summary"].as_str().unwrap().contains("kernel.cu(3)"), "{}", report["summary"]);
}

#[test]
fn what_cannot_be_had_is_skipped_and_no_fault() {
    let report = emulate(SCALE, &format!("{SCALE_FIELDS}arch = ['sm_20', 'sm_90']\ntoolkit = ['10.2', '13.0']"));
    assert_verdict(&report, "not_reproduced");
    assert_eq!(each(&report, "cells", "status"), ["skipped", "skipped", "skipped", "match"]);
    assert!(
        each(&report, "cells", "error")[0].contains("toolkit add 10.2")
            && each(&report, "cells", "error")[2].contains("sm_20")
    );
}

#[test]
fn an_overwritten_input_shows() {
    let source = "__global__ void k(int* in, int* out) { *out = 1; if (blockDim.x == 2 && !threadIdx.x) in[1] = 9; }";
    let folder = write_repro(
        source,
        "reference = 'r.cpp'\nblock = [1, 2]\nargs = [{ name = 'in', len = 2, fill = 0 }, { len = 1 }]",
    );
    fs::write(folder.path().join("r.cpp"), "void reference(int* in, int* out) { *out = 1; }").unwrap();
    let report = run(folder.path(), &["--engine", "emulator"]);
    assert_eq!(report["cells"][1]["outputs"][0]["differences"], json!([{ "index": 1, "expected": 0, "actual": 9 }]));
    fs::write(folder.path().join("r.cpp"), "void reference(int* in, int* out) { *(volatile int*)0 = 1; }").unwrap();
    assert_verdict(&run(folder.path(), &["--engine", "emulator"]), "inconclusive");
}

#[test]
fn the_clock_and_addresses_raise_no_alarm() {
    for value in ["clock64()", "(long long)out", "atomicAdd((unsigned long long*)out + 1, blockIdx.x + 1)"] {
        let source = format!(
            "__global__ void k(long long* out) {{ long long seen = {value}; if (blockIdx.x == 1) *out = seen; }}"
        );
        let report = emulate(&source, "block = 1\ngrid = 3\nargs = [{ len = 2, fill = 0 }]");
        assert_verdict(&report, "not_reproduced");
        assert_eq!(each(&report, "findings", "kind"), ["order_dependent"], "{value}");
    }
}

#[test]
fn printf_and_assert_are_captured() {
    let source = "#include <cassert>\n#include <cstdio>\n__global__ void k(int* out) { if (!threadIdx.x) printf(\"hi\\33[2J %d\\n\", 7);\n__syncthreads(); assert(threadIdx.x < 32); out[threadIdx.x] = 1; }";
    let folder = write_repro(source, "block = [32, 64]\nargs = [{ len = 64 }]");
    let report = run(folder.path(), &["--engine", "emulator"]);
    assert_eq!(
        (&report["cells"][0]["printed"], &report["cells"][1]["cuda_error"]),
        (&json!("hi\u{1b}[2J 7\n"), &json!("CUDA_ERROR_ASSERT"))
    );
    assert!(each(&report, "cells", "error")[1].contains("threadIdx.x < 32"));
    let text = warpdiff()
        .args(["run", "--engine", "emulator"])
        .env("CLICOLOR_FORCE", "1")
        .arg(folder.path())
        .output()
        .unwrap()
        .stdout;
    assert!(String::from_utf8(text).unwrap().contains("hi\u{fffd}[2J 7"));
}

#[test]
fn findings_are_drawn_on_the_source_unless_checks_are_off() {
    let output = warpdiff().args(["run", "--engine", "emulator"]).arg(example("missing-barrier")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        ["error[race]", "--> reverse.cu:", "\n4 |", "\n5 |", "= help:"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    let unchecked = run(&example("one-past-the-end"), &["--engine", "emulator", "--no-checks"]);
    assert!(each(&unchecked, "cells", "status").contains(&"fault"));
    assert_eq!(run(&example("missing-barrier"), &["--engine", "emulator", "--no-checks"])["findings"], json!([]));
}

#[test]
fn warp_size_shows_code_that_assumes_32() {
    let kernel = |width: &str| {
        format!("__global__ void k(int* n) {{ if (threadIdx.x % {width} == 0) atomicAdd(n, warpSize); }}")
    };
    let fields = "block = 128\nwarp_size = [32, 16, 64]\nargs = [{ len = 1, fill = 0 }]";
    let report = emulate(&kernel("32"), fields);
    assert_eq!(
        (&report["depends_on"], &report["cells"][2]["outputs"][0]["head"]),
        (&json!(["warp_size"]), &json!([256]))
    );
    assert_verdict(&emulate(&kernel("warpSize"), fields), "not_reproduced");
}

#[test]
fn a_schedule_is_replayed_from_its_seed() {
    let source = "__global__ void k(int* order, int* next) { order[atomicAdd(next, 1)] = blockIdx.x; }";
    let heads = |schedules: &str| -> Vec<Value> {
        let report = emulate(
            source,
            &format!("block = 1\ngrid = 16\nschedules = {schedules}\nargs = [{{ len = 16 }}, {{ len = 1, fill = 0 }}]"),
        );
        report["cells"].as_array().unwrap().iter().map(|cell| cell["outputs"][0]["head"].clone()).collect()
    };
    let all = heads("3");
    assert!(all.len() == 4 && all[1] != all[2] && all[2] != all[3]);
    assert_eq!(heads("[2]")[1], all[2]);
}

#[test]
fn instructions_are_counted_by_group_and_line() {
    let counts = &emulate(SCALE, SCALE_FIELDS)["cells"][0]["instructions"];
    assert_eq!((&counts["by_group"]["fp32"], &counts["by_group"]["predicate"]), (&json!(8), &json!(32)));
    let by_line: u64 = counts["by_line"].as_array().unwrap().iter().map(|line| line["count"].as_u64().unwrap()).sum();
    assert_eq!(counts["total"], by_line);
}

#[test]
fn every_injection_lands_and_can_be_replayed() {
    let inject = |path: &std::path::Path, options: &[&str]| {
        json_of(
            &warpdiff()
                .arg("inject")
                .arg(path)
                .args(["--json", "--count", "120", "--seed", "5"])
                .args(options)
                .output()
                .unwrap(),
        )
    };
    let folder =
        write_repro(SCALE, "block = [32, 7, 48]\nthreads = 100\nargs = [{ len = 100, fill = 'i' }, { value = 100 }]");
    let campaign = inject(folder.path(), &[]);
    let count = |key: &str| campaign[key].as_u64().unwrap();
    assert_eq!((count("injected"), count("not_injected")), (120, 0));
    assert_eq!(count("masked") + count("corrupted") + count("crashed") + count("hung"), 120);
    assert!(count("masked") > 0 && count("corrupted") > 0 && count("crashed") > 0, "{}", campaign["summary"]);
    assert_eq!(campaign["by_block"].as_array().unwrap().len(), 3);
    assert_eq!(inject(folder.path(), &["--replay", "77"])["injections"], json!([campaign["injections"][77]]));
    assert_eq!(inject(&example("leader-lane"), &["--block", "8x8"])["not_injected"], 0);
}

#[test]
fn limits_can_be_changed_and_refuse_before_anything_is_allocated() {
    let sized =
        |len: &str| write_repro(SCALE, &format!("block = 32\nargs = [{{ len = '{len}', fill = 0 }}, {{ value = 8 }}]"));
    assert!(refusal(warpdiff().arg("run").arg(sized("1 << 40").path())).contains("past 16 GiB"));
    let limited = |limits: &str| run(sized("1024").path(), &["--engine", "emulator", "--limits", limits]);
    assert!(each(&limited("emulated_buffers=1KiB"), "cells", "error")[0].contains("at most 1 KiB"));
    assert_eq!(limited("checked_buffers=1KiB")["cells"][0]["checked"], true);
    for (limits, says) in [("source=10", "10 bytes"), ("buffers=1KiB", "1 KiB"), ("sorce=1", "`source`")] {
        assert!(refusal(warpdiff().arg("run").arg(sized("1024").path()).env("WARPDIFF_LIMITS", limits)).contains(says));
    }
}

#[test]
fn a_spent_budget_skips_the_rest_and_marks_the_report_partial() {
    let flags: Vec<String> = (0..1000).map(|build| format!("-DBUILD={build}")).collect();
    let folder = write_repro(SCALE, &format!("{SCALE_FIELDS}flags = {flags:?}"));
    let report = run(folder.path(), &["--engine", "emulator", "--limits", "cpu_seconds=1"]);
    assert_eq!(report["partial"], true);
    assert!(each(&report, "cells", "status").iter().all(|status| ["match", "skipped"].contains(status)));
    assert!(each(&report, "cells", "error").iter().any(|error| error.contains("budget of 1 CPU seconds")));
}

#[test]
fn an_empty_source_is_called_so() {
    assert!(rejection("\n", "block = 1").contains("kernel.cu is empty"));
}

#[test]
fn a_read_that_only_the_optimiser_makes_is_no_race() {
    let kernel = |reader: &str| {
        format!(
            "__global__ void k(const int* who, int* out) {{ __shared__ int totals[2]; int t = threadIdx.x;
            if (t == who[0]) totals[who[1]] = 5, totals[1 - who[1]] = 6;
            out[t] = t == {reader} ? totals[0] : 5; }}"
        )
    };
    let fields = "block = 64\nargs = [{ len = 3, fill = 0 }, { len = 64 }]";
    assert_verdict(&emulate(&kernel("who[2]"), fields), "not_reproduced");
    assert_eq!(each(&emulate(&kernel("who[2] + 40"), fields), "findings", "kind")[0], "race");
}

#[test]
fn each_launch_gets_its_own_reference_though_they_run_side_by_side() {
    let fields =
        "reference = 'r.cpp'\nblock = 1\nparams = { n = [1, 2, 3, 4, 5, 6] }\nargs = [{ len = 1 }, { value = 'n' }]";
    let folder = write_repro("__global__ void k(int* out, int n) { *out = n == 4 ? 0 : n; }", fields);
    // The earlier ones end later, and none sees what another left behind.
    let reference =
        "#include <unistd.h>\nint sum;\nvoid reference(int* out, int n) { usleep(60000 / n); *out = sum += n; }";
    fs::write(folder.path().join("r.cpp"), reference).unwrap();
    let report = run(folder.path(), &["--engine", "emulator"]);
    assert_eq!(each(&report, "cells", "status"), ["match", "match", "match", "mismatch", "match", "match"]);
}
