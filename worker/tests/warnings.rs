//! Lints the C++ that warpdiff ships. Users' builds of it have warnings off, so nothing else would show them.
//! The headers that stand in for the standard library under NVRTC are linted by `ordinary_includes_work`.

use std::fs;
use std::path::Path;
use std::process::Command;

use warpdiff_cuda::{CompileRequest, DEFAULT_TOOLKIT, Toolkit, Toolkits};
use warpdiff_runtime::{LIBRARY_UNITS, Runtime, SOURCES, STAND_INS};

fn toolkit() -> Toolkit {
    let found = Toolkits::discover().find(DEFAULT_TOOLKIT).cloned();
    found.unwrap_or_else(|| panic!("these tests need a toolkit: run `warpdiff toolkit add {DEFAULT_TOOLKIT}`"))
}

/// Each file is among [`SOURCES`], or has a path from this package.
fn including(files: &[&str]) -> String {
    files.iter().map(|name| format!("#include \"{name}\"\n")).collect()
}

#[track_caller]
fn assert_no_warnings(standard: &str, unit: String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in SOURCES.iter().chain([&("unit.cpp", unit)]) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, text)).unwrap();
    }
    let mut compiler = Command::new("g++");
    compiler.arg(format!("-std={standard}")).args(["-fsyntax-only", "-iquote.", "-Wall", "-Wextra", "-Werror"]);
    // The runtime leaves a struct's last members out to make them zero.
    compiler.arg("-Wno-missing-field-initializers");
    for headers in toolkit().files().filter(|path| Path::is_dir(path)) {
        compiler.arg("-isystem").arg(headers);
    }
    let output = compiler.arg(folder.path().join("unit.cpp")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_observer_has_no_warnings() {
    assert_no_warnings("c++17", including(&Runtime::Nvidia.units()));
}

#[test]
fn the_emulated_runtime_has_no_warnings() {
    assert_no_warnings("c++17", including(&Runtime::Emulated.units()));
}

#[test]
fn the_emulated_driver_has_no_warnings() {
    assert_no_warnings("c++17", including(&LIBRARY_UNITS[..1]));
}

#[test]
fn the_host_headers_have_no_warnings() {
    for (name, _) in SOURCES.iter().filter(|(name, _)| name.starts_with(STAND_INS)) {
        assert_no_warnings("c++17", including(&[name]));
    }
    assert_no_warnings("gnu++20", including(&["src/child/reference_caller.h"]));
    // An export closes the harness's namespace.
    assert_no_warnings("c++17", including(&["cuda_runtime.h", "../crates/tools/src/export/harness.cuh"]) + "}");
}

/// They are device code, which g++ cannot read.
#[test]
fn the_stand_ins_for_pastes_have_no_warnings() {
    let source = concat!(include_str!("../../crates/paste/src/extract/stand_ins.h"), "__global__ void k() {}\n");
    let log = toolkit().compile(&CompileRequest::of_text(source, "sm_90")).unwrap().log;
    assert!(!log.contains("warning"), "{log}");
}
