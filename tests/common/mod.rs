//! Runs the real binary on repros that a test writes.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// `WARPDIFF_BIN` lets a built test run on a GPU host that has no cargo.
pub fn binary() -> Command {
    Command::new(std::env::var_os("WARPDIFF_BIN").unwrap_or(env!("CARGO_BIN_EXE_warpdiff").into()))
}

pub fn warpdiff() -> Command {
    let mut command = binary();
    command.env("WARPDIFF_NO_FETCH", "1");
    command
}

/// Tests run in the package's root.
pub fn example(name: &str) -> PathBuf {
    Path::new("examples").join(name)
}

/// A folder with `kernel.cu` and a `repro.toml` of these fields, for toolkit 13.0 and sm_90 unless they name others.
pub fn write_repro(source: &str, fields: &str) -> TempDir {
    let mut toml = String::new();
    for (key, value) in [("source", "kernel.cu"), ("toolkit", "13.0"), ("arch", "sm_90")] {
        if !fields.lines().any(|line| line.trim_start().starts_with(&format!("{key} ="))) {
            toml += &format!("{key} = '{value}'\n");
        }
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("kernel.cu"), source).unwrap();
    fs::write(folder.path().join("repro.toml"), toml + fields).unwrap();
    folder
}

/// For pip to find in `folder`. `metadata` is further lines of it.
pub fn write_wheel(folder: &Path, name: &str, version: &str, metadata: &str, files: &[(String, String)]) {
    let (stem, tree) = (format!("{}-{version}", name.replace('-', "_")), tempfile::tempdir().unwrap());
    let records = [
        ("METADATA", format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}")),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n".to_owned()),
        ("RECORD", String::new()),
    ];
    for (name, text) in records.map(|(name, text)| (format!("{stem}.dist-info/{name}"), text)).iter().chain(files) {
        fs::create_dir_all(tree.path().join(name).parent().unwrap()).unwrap();
        fs::write(tree.path().join(name), text).unwrap();
    }
    let mut zip = Command::new("python3");
    zip.args(["-m", "zipfile", "-c"]).arg(folder.join(format!("{stem}-py3-none-any.whl")));
    zip.args(fs::read_dir(&tree).unwrap().map(|entry| entry.unwrap().file_name()));
    assert!(zip.current_dir(&tree).status().unwrap().success());
}

pub fn json_of(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("no JSON: {}", String::from_utf8_lossy(&output.stderr)))
}

/// The report of `warpdiff run`, whose exit status must be its verdict's.
pub fn run(path: &Path, options: &[&str]) -> Value {
    let output = warpdiff().arg("run").arg(path).arg("--json").args(options).output().unwrap();
    let report = json_of(&output);
    let status = match report["verdict"].as_str().unwrap() {
        "not_reproduced" => 0,
        "reproduced" => 1,
        _ => 125,
    };
    assert_eq!(output.status.code(), Some(status));
    report
}

pub fn emulate(source: &str, fields: &str) -> Value {
    run(write_repro(source, fields).path(), &["--engine", "emulator"])
}

/// One text field of each item in a list of the report.
pub fn each<'a>(report: &'a Value, list: &str, field: &str) -> Vec<&'a str> {
    report[list].as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default()).collect()
}

#[track_caller]
pub fn assert_verdict(report: &Value, verdict: &str) {
    assert_eq!(report["verdict"], verdict, "{}", report["summary"]);
}

/// What a command says when it refuses its input.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(2), "{said}");
    said
}

/// Makes each check a test on the emulator, with the options in `EMULATED`, and one on the card.
#[macro_export]
macro_rules! on_both_engines {
    ($($check:ident),+) => {
        mod emulated {
            $(#[test] fn $check() { super::$check(super::EMULATED) })+
        }
        mod on_the_card {
            $(#[test] #[ignore = "needs a GPU"] fn $check() { super::$check(&[]) })+
        }
    };
}
