//! Header libraries by version, fetched from wheels that have the name and layout of NVIDIA's and a header of their own.

mod common;

use std::fs;
use std::path::Path;

use common::*;
use serde_json::{Value, json};
use warpdiff_cuda::Toolkits;

const KERNEL: &str = "#include <cute/answer.hpp>\n__global__ void k(int* out) { *out = cute::answer; }";
const LAUNCH: &str = "block = 1\nargs = [{ len = 1, expect = 42 }]\n";

fn publish(home: &Path, version: &str, answer: &str) {
    let source = |name: &str| format!("cutlass_library/source/{name}");
    let files = [
        (source("include/cute/answer.hpp"), format!("namespace cute {{ constexpr int answer = {answer}; }}")),
        (source("tools/util/include/cutlass/util/none.h"), String::new()),
        (source("examples/common/helper.h"), "#define FORMAT \"%d\\n\"".to_owned()),
    ];
    write_wheel(home, "nvidia-cutlass", version, "", &files);
}

/// With a store of its own, and with pip kept off the network.
fn command(home: &Path, words: &[&str], source: &str, fields: &str) -> Value {
    let (mut command, repro) = (binary(), write_repro(source, fields));
    command.env("WARPDIFF_HOME", home).env("WARPDIFF_TOOLKITS", Toolkits::discover().find("13.0").unwrap().root());
    command.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", home).env_remove("WARPDIFF_NO_FETCH");
    json_of(&command.args(words).arg(repro.path()).args(["--json", "--engine", "emulator"]).output().unwrap())
}

#[test]
fn a_library_is_fetched_pinned_swept_and_bisected() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    for (version, answer) in [("3.7.0.0", "not C++"), ("3.8.0.0", "42"), ("4.2.0.0", "41")] {
        publish(home, version, answer);
    }
    let lacking = command(home, &["run", "--no-fetch"], KERNEL, LAUNCH);
    assert_verdict(&lacking, "inconclusive");
    assert!(each(&lacking, "cells", "error")[0].contains("`warpdiff library add cutlass 4.2`"), "{lacking}");

    let by_default = command(home, &["run"], KERNEL, LAUNCH);
    assert_verdict(&by_default, "reproduced");
    assert_eq!(by_default["cells"][0]["libraries"], json!({ "cutlass": "4.2.0" }));

    let bisected = command(home, &["bisect", "--axis", "cutlass"], KERNEL, LAUNCH);
    let boundary = &bisected["boundaries"][0];
    assert_eq!([&boundary["from"], &boundary["to"], &boundary["change"]], ["3.8.0", "4.2.0", "broke"], "{bisected}");

    let swept = command(home, &["run"], KERNEL, &format!("{LAUNCH}libraries = {{ cutlass = ['3.8', '4'] }}"));
    assert_eq!(each(&swept, "cells", "status"), ["match", "mismatch"]);
    assert_eq!(swept["depends_on"], json!(["cutlass"]));

    let program = "#include <cstdio>\n#include \"cute/answer.hpp\"\n#include \"helper.h\"\n\
        __global__ void k() { printf(FORMAT, cute::answer); }\n\
        int main() { k<<<1, 1>>>(); return cudaDeviceSynchronize(); }";
    let report = command(home, &["run"], program, "libraries = { cutlass = ['3.8', '3.7'] }");
    assert_eq!(each(&report, "cells", "status"), ["match", "skipped"], "{}", report["summary"]);
    assert_eq!(report["cells"][0]["program"]["stdout"], "42\n");
}

#[test]
fn an_instruction_of_one_target_chooses_that_target() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("k.cu");
    fs::write(&path, "__global__ void k() { asm volatile(\"wgmma.fence.sync.aligned;\"); }").unwrap();
    let report = run(&path, &["--engine", "emulator", "--block", "128", "--toolkit", "13.0"]);
    assert_eq!(each(&report, "cells", "arch"), ["sm_90a"]);
    assert!(report["cells"][0]["ptx"].is_string(), "{}", report["summary"]);
}

#[test]
fn an_unknown_library_is_refused() {
    let repro = write_repro(KERNEL, "libraries = { thrust = '2.8' }");
    assert!(refusal(warpdiff().arg("run").arg(repro.path())).contains("Thrust and CUB are in cccl"));
}
