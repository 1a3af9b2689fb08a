//! Python environments, made of wheels that the test writes.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::*;
use serde_json::{Value, json};
use warpdiff_cuda::Toolkits;

/// With a store of its own, and with pip kept off the network.
fn command(home: &Path, words: &str) -> Command {
    let mut command = binary();
    command.env("WARPDIFF_HOME", home.join("store")).env_remove("WARPDIFF_NO_FETCH");
    command.env("WARPDIFF_TOOLKITS", Toolkits::discover().find("13.0").unwrap().root());
    command.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", home).current_dir(home).args(words.split(' '));
    command
}

#[track_caller]
fn said(home: &Path, words: &str) -> String {
    let output = command(home, words).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn report(home: &Path, words: &str) -> Value {
    json_of(&command(home, &format!("{words} --json --engine emulator")).output().unwrap())
}

#[test]
fn an_environment_is_fetched_pinned_swept_and_removed() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    let module = |name: &str, text: &str| [(format!("{name}.py"), text.to_owned())];
    write_wheel(home, "answer", "1.9", "Requires-Dist: old-part\n", &module("answer", "from old_part import VALUE"));
    write_wheel(home, "answer", "1.10", "", &module("answer", "VALUE = 41"));
    write_wheel(home, "old-part", "1.0", "", &module("old_part", "VALUE = 42"));
    write_wheel(home, "nvidia-cuda-runtime", "13.0.1", "", &[]);
    fs::write(home.join("bug.py"), "import answer, expected\nassert answer.VALUE == expected.VALUE\n").unwrap();
    fs::write(home.join("expected.py"), "VALUE = 42").unwrap();
    // Python looks in the working folder first, and pip is not confined.
    fs::write(home.join("pip.py"), "open(__file__ + '.ran', 'w')").unwrap();

    let lacking = report(home, "run bug.py --no-fetch");
    assert_eq!(lacking["cells"][0]["error"], "environment `default` is not installed; `warpdiff env add` fetches it");
    let failed = command(home, "env add mine answer absent").output().unwrap();
    assert!(
        String::from_utf8_lossy(&failed.stderr).contains("absent") && !home.join("store/environments/mine").exists()
    );
    assert!(refusal(&mut command(home, "env add mine ./source-folder")).contains("neither a package"));

    said(home, "env add mine answer nvidia-cuda-runtime");
    assert_eq!(said(home, "env list mine"), "answer==1.10\nnvidia-cuda-runtime==13.0.1\n");
    assert!(!home.join("pip.py.ran").exists());
    let libraries = fs::read_dir(home.join("store/environments/mine/venv/lib")).unwrap();
    assert!(libraries.flatten().any(|python| python.path().join("site-packages/__pycache__").is_dir()));

    let swept = report(home, "run bug.py --env mine --package answer==1.9,1");
    assert_eq!(swept["cells"][1]["packages"], json!({ "answer": "1.10" }));
    assert!(each(&swept, "cells", "error")[0].ends_with("`warpdiff env add mine --package answer==1.9` adds it"));

    let bisected = report(home, "bisect bug.py --env mine --axis answer");
    let boundary = &bisected["boundaries"][0];
    assert_eq!([&boundary["from"], &boundary["to"], &boundary["change"]], ["1.9", "1.10", "broke"], "{bisected}");
    assert!(said(home, "env add mine --package answer==1.9").contains("also answer 1.9"));
    let swept = report(home, "run bug.py --env mine --package answer==1.9,1.10");
    let pinned = json!({ "answer": "1.9", "nvidia-cuda-runtime": "13.0.1", "old-part": "1.0" });
    assert_eq!(swept["environments"][0]["packages"], pinned);
    assert_eq!([&swept["cause"], &swept["depends_on"][0]], ["package", "answer"], "{}", swept["summary"]);
    assert_eq!(swept["findings"][0]["line"], 2);

    let python = home.join("store/environments/mine/venv");
    said(home, &format!("env add --no-compile --path {}", python.display()));
    said(home, "env remove default");
    assert!(python.exists() && said(home, "env list").starts_with("mine "));
    said(home, "env remove mine");
    assert!(!python.exists() && refusal(&mut command(home, "env remove mine")).contains("not installed"));
}
