//! `warpdiff toolkit` and `warpdiff doctor`, and each installed toolkit in its sandboxed child.

mod children;

use std::fs;
use std::path::Path;
use std::process::Command;

use children::{binary, confined, toolkits};
use warpdiff_worker::child::CompileRequest;

/// Runs with a store of its own, and with pip kept off the network. Answers with success, stdout and stderr.
fn warpdiff(home: &Path, args: &[&str]) -> (bool, String, String) {
    let mut command = Command::new(binary());
    command.args(args).env("WARPDIFF_HOME", home).env_remove("WARPDIFF_TOOLKITS");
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
    let (added, _, complaint) = warpdiff(home, &["toolkit", "add", "12.1"]);
    assert!(!added && complaint.contains("nvidia-cuda-runtime-cu12"), "{complaint}");
    assert!(stored().is_empty());

    publish(home, "runtime", "12.1.8", &["include/cuda_fp16.h"]);
    publish(home, "nvcc", "12.1.9", &["include/crt/mma.h"]);
    publish(home, "cccl", "12.3.1.post1", &["include/cub/version.cuh", "include/cuda/std/cstdint"]);
    fs::create_dir_all(store.join(".unfinished-interrupted/tree")).unwrap();
    let outputs = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| warpdiff(home, &["toolkit", "add", "12.1"]))).map(|add| add.join().unwrap())
    });
    assert!(outputs.iter().all(|(added, line, _)| *added && line.starts_with("12.1.7 ")), "{outputs:?}");
    assert_eq!(outputs.iter().filter(|(_, _, progress)| progress.contains("Fetching NVRTC")).count(), 1);
    assert_eq!(stored(), ["12.1.7"]);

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
