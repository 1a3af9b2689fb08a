//! `warpdiff toolkit` and `warpdiff doctor`, and each installed toolkit in its sandboxed child.

mod children;

use std::fs;
use std::path::Path;
use std::process::Command;

use children::{binary, confined, toolkits};
use warpdiff_worker::child::{CompileFailure, CompileRequest};

/// Runs with a store of its own, and with pip and conda kept off the network. Answers with success, stdout and stderr.
fn warpdiff(home: &Path, args: &[&str]) -> (bool, String, String) {
    let mut command = Command::new(binary());
    command.args(args).env("WARPDIFF_HOME", home).env_remove("WARPDIFF_TOOLKITS");
    command.env("CONDA_OFFLINE", "true").env("MAMBA_OFFLINE", "true").env("CONDA_PKGS_DIRS", home.join("conda"));
    let output = command.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", home.join("wheels")).output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// Wheels with the names and layout of NVIDIA's, but empty files.
fn publish(home: &Path, package: &str, version: &str, files: &[&str]) {
    let stem = format!("nvidia_cuda_{package}_cu12-{version}");
    let tree = tempfile::tempdir().unwrap();
    let metadata = format!("Metadata-Version: 2.1\nName: nvidia-cuda-{package}-cu12\nVersion: {version}\n");
    let records = [("METADATA", &*metadata), ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"), ("RECORD", "")];
    let records = records.map(|(name, text)| (format!("{stem}.dist-info/{name}"), text));
    for (name, text) in files.iter().map(|file| (format!("nvidia/cuda_{package}/{file}"), "")).chain(records) {
        let path = tree.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    fs::create_dir_all(home.join("wheels")).unwrap();
    let mut zip = Command::new("python3");
    zip.args(["-m", "zipfile", "-c"]).arg(home.join(format!("wheels/{stem}-py3-none-any.whl")));
    assert!(zip.args(["nvidia", &format!("{stem}.dist-info")]).current_dir(&tree).status().unwrap().success());
}

#[test]
fn a_fetch_is_all_or_nothing_even_twice_at_once() {
    let home = tempfile::tempdir().unwrap();
    let (home, store) = (home.path(), home.path().join("toolkits"));
    let stored = || {
        let names = fs::read_dir(&store).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name != ".lock").collect::<Vec<_>>()
    };
    publish(home, "nvrtc", "12.1.7", &["lib/libnvrtc.so.12", "lib/libnvrtc-builtins.so.12.1"]);
    let (added, _, complaint) = warpdiff(home, &["toolkit", "add", "--no-nvcc", "12.1"]);
    assert!(!added && complaint.contains("nvidia-cuda-runtime-cu12"), "{complaint}");
    assert!(stored().is_empty());

    publish(home, "runtime", "12.1.8", &["include/cuda_fp16.h"]);
    publish(home, "nvcc", "12.1.9", &["include/crt/mma.h"]);
    publish(home, "cccl", "12.3.1.post1", &["include/cub/version.cuh", "include/cuda/std/cstdint"]);
    fs::create_dir_all(store.join(".unfinished-interrupted/tree")).unwrap();
    let outputs = std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| warpdiff(home, &["toolkit", "add", "--no-nvcc", "12.1"])))
            .map(|add| add.join().unwrap())
    });
    assert!(outputs.iter().all(|(added, line, _)| *added && line.starts_with("12.1.7 ")), "{outputs:?}");
    assert_eq!(outputs.iter().filter(|(_, _, progress)| progress.contains("Fetching NVRTC")).count(), 1);
    assert_eq!(stored(), ["12.1.7"]);

    let (added, line, progress) = warpdiff(home, &["toolkit", "add", "12.1"]);
    assert!(added && line.contains("(no nvcc)") && progress.contains("12.1.7 has no nvcc"), "{progress}");

    let (_, diagnosis, _) = warpdiff(home, &["doctor"]);
    assert!(diagnosis.lines().any(|line| line.starts_with("lacking") && line.contains("12.1.7")), "{diagnosis}");
}

#[test]
fn a_registered_folder_is_listed_and_works() {
    let home = tempfile::tempdir().unwrap();
    let toolkit = toolkits().remove(0);
    let version = toolkit.version().to_string();
    for _ in 0..2 {
        assert!(warpdiff(home.path(), &["toolkit", "add", "--path", toolkit.root().to_str().unwrap()]).0);
    }
    let (_, list, _) = warpdiff(home.path(), &["toolkit", "list"]);
    assert_eq!(list.lines().filter(|line| line.starts_with(&version)).count(), 1, "{list}");
    let (_, diagnosis, _) = warpdiff(home.path(), &["doctor"]);
    for part in ["sandbox", &version, "g++"] {
        assert!(diagnosis.lines().any(|line| line.starts_with("ok") && line.contains(part)), "{diagnosis}");
    }
}

#[test]
fn a_bad_request_says_what_is_wrong() {
    let home = tempfile::tempdir().unwrap();
    let empty = format!("--path={}", home.path().display());
    for (argument, words) in [("twelve", "not a toolkit version"), ("10.2", "older than 11.7"), (&empty, "no NVRTC")] {
        let (added, _, complaint) = warpdiff(home.path(), &["toolkit", "add", argument]);
        assert!(!added && complaint.contains(words), "{complaint}");
    }
}

#[test]
fn each_toolkit_compiles_confined_as_itself() {
    let children = confined();
    let source = "#include <cstdint>\n#include <cuda_fp16.h>\n\
        __global__ void k(uint32_t* out, __half) { *out = __CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__; }";
    for toolkit in toolkits() {
        let (version, targets) = (toolkit.version(), children.targets(&toolkit).unwrap());
        assert_eq!(targets[0], [35, 50, 75][version.major.min(13) as usize - 11]);
        for (target, flag) in [(targets[0], "-G"), (targets[targets.len() - 1], "-O3")] {
            let request = CompileRequest::of_text(source, &format!("sm_{target}"));
            let request = CompileRequest { flags: vec![flag.into()], signature: true, ..request };
            let compiled = children.compile(&toolkit, &request).unwrap();
            assert!(compiled.ptx.contains(&format!(", {};", version.major * 1000 + version.minor)));
            assert!(compiled.ptx.contains("\"kernel.cu\"") && compiled.cubin.is_some() && compiled.registers.is_some());
            assert_eq!(compiled.signature.unwrap().parameters[0].spelling, "unsigned int*");
        }
    }
}

/// Hand-written for sm_90 and a PTX version that no toolkit reads yet.
fn future_ptx(body: &str) -> String {
    let start = ".version 9.9\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p) {\n";
    format!(
        "{start}.shared .u32 s[10]; .reg .u64 a; .reg .u32 r; ld.param.u64 a, [p]; ld.volatile.shared.u32 r, [s];\n{body} st.u32 [a], r; }}"
    )
}

#[test]
fn ptx_is_amended_for_each_assembler_or_skipped() {
    let children = confined();
    let with_ptxas: Vec<_> = toolkits().into_iter().filter(|toolkit| toolkit.program("ptxas").is_some()).collect();
    assert!(!with_ptxas.is_empty());
    for toolkit in with_ptxas {
        let assemble = |ptx: &str, arch, flags: &str| {
            children.assemble(&toolkit, ptx, arch, &flags.split_whitespace().map(String::from).collect::<Vec<_>>())
        };
        let assembled = assemble(&future_ptx(""), "sm_75", "-O3").unwrap();
        assert!(assembled.amendments[0].starts_with(".target sm_90 was changed to sm_75"));
        assert!(assembled.amendments[1].starts_with(".version 9.9 was changed to"));
        assert_eq!(assembled.usage("k").unwrap().static_shared, 40);

        let native = assembled.ptx;
        let unoptimised =
            ["-O0", "-Xptxas -O0", "-O3 -G --fmad=false"].map(|flags| assemble(&native, "sm_75", flags).unwrap());
        assert!(unoptimised.iter().all(|it| it.amendments.is_empty() && it.cubin.len() > assembled.cubin.len()));

        let failure = |ptx: &str, arch, flags| assemble(ptx, arch, flags).unwrap_err();
        let too_new = failure(&future_ptx("redux.sync.add.u32 r, r, -1;"), "sm_75", "");
        assert!(matches!(&too_new, CompileFailure::UnknownTarget(why) if why.contains("sm_80")), "{too_new:?}");
        assert!(matches!(failure(&native, "sm_20", ""), CompileFailure::UnknownTarget(_)));
        assert!(matches!(failure(&native, "sm_80", "--use_fast_math"), CompileFailure::BadFlag(_)));
        let broken = failure(&native.replace("st.u32", "frobnicate"), "sm_80", "");
        assert!(matches!(&broken, CompileFailure::Source { log } if log.contains("line 6")), "{broken:?}");
    }
}

#[test]
fn sass_maps_to_source_lines() {
    let children = confined();
    let source = "__global__ void other() {}\n__global__ void k(float* p, int n) {\n\
        volatile float stack[400]; for (int i = 0; i < n; i++) stack[i] = p[i];\n *p = __sinf(stack[n / 2]); }";
    for toolkit in toolkits() {
        let request = CompileRequest { kernel: Some("k".into()), ..CompileRequest::of_text(source, "sm_80") };
        let compiled = children.compile(&toolkit, &request).unwrap();
        assert_eq!(compiled.usage.map(|usage| (usage.stack, usage.spill_stores)), Some((1600, 0)));
        let sass = children.disassemble(&toolkit, &compiled.cubin.unwrap(), &compiled.entry).unwrap();
        let sine = sass.lines.iter().find(|line| line.text.starts_with("MUFU.SIN")).unwrap();
        assert_eq!(sine.source, Some(("kernel.cu".into(), 4)));
        assert_eq!(sass.lines.iter().filter(|line| line.offset == Some(0)).count(), 1);
    }
}

#[test]
fn a_warm_compiler_gives_what_a_cold_one_does_and_serves_once() {
    let (children, toolkit) = (confined(), toolkits().remove(0));
    let source = "#include <cstdio>\n__global__ void k(int n) { for (int i = 0; i < n; i++) printf(\"%d\", i); }";
    let request = CompileRequest::of_text(source, "sm_75");
    let cold = children.compile(&toolkit, &request).unwrap();
    children.keep_warm(std::slice::from_ref(&toolkit), 1, &[]);
    for _ in 0..2 {
        children::wait_until_warm(&children, 1);
        assert_eq!(children.compile(&toolkit, &request).unwrap().ptx, cold.ptx);
    }
    children::wait_until_warm(&children, 1);
    children.keep_warm(std::slice::from_ref(&toolkit), 0, &[]);
    children.compile(&toolkit, &request).unwrap();
    assert_eq!(children.warm(), 0);
}

#[test]
fn nvcc_builds_and_links_a_program() {
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <cuda/std/cstdint>\n__global__ void k() {}\n\
        int main(int n, char**) { if (n > 1) k<<<1, 1>>>(); return __CUDACC_VER_MAJOR__; }";
    fs::write(folder.path().join("main.cu"), source).unwrap();
    let mut with_nvcc: Vec<_> = toolkits().into_iter().filter(|toolkit| toolkit.nvcc().is_some()).collect();
    with_nvcc.dedup_by_key(|toolkit| toolkit.version().major);
    assert!(!with_nvcc.is_empty());
    for toolkit in with_nvcc {
        let nvcc = toolkit.nvcc().unwrap();
        let mut build = Command::new(nvcc.path);
        assert!(
            build.args(nvcc.args).args(nvcc.link_args).arg("main.cu").current_dir(&folder).status().unwrap().success()
        );
        let status = Command::new(folder.path().join("a.out")).status().unwrap();
        assert_eq!(status.code(), Some(toolkit.version().major as i32));
    }
}
