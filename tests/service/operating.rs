//! What an operator does to a running service, and the settings that reach it.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::{Service, assert_exit, eventually, up, warpdiff};

#[test]
fn the_own_worker_outlasts_its_token_and_rechecks_with_a_toolkit_that_was_added() {
    let (data, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let installed = warpdiff_cuda::Toolkits::discover();
    let add_toolkit = |name: &str| {
        let toolkit = installed.find(name).expect("scripts/test fetches the toolkits");
        std::fs::create_dir_all(home.path().join("toolkits")).unwrap();
        symlink(toolkit.root(), home.path().join("toolkits").join(toolkit.version().to_string())).unwrap();
    };
    add_toolkit("13.0");
    let service = Service::start(up(data.path()).env("WARPDIFF_HOME", home.path()).env("CUDA_VISIBLE_DEVICES", ""));
    let admin = |args: &[&str]| warpdiff(&["admin", "--data"]).arg(data.path()).args(args).output().unwrap();
    let submit = |title: &str, expression: &str| {
        let source = format!("__global__ void k(int *out) {{ *out = {expression}; }}");
        let repro = serde_json::json!({
            "title": title, "source": "k.cu", "arch": "sm_80", "block": 1, "args": [{ "len": 1, "expect": 1 }],
            "files": { "k.cu": source },
        });
        let id = service.post("repros", &repro);
        service.finished(&id);
        id
    };
    for (name, says) in [("", "needs a name"), (" ", "needs a name"), ("a\nb", "one line"), ("up", "uses that name")] {
        assert_exit(&admin(&["add-token", name, "--role", "submit"]), 2, says);
    }
    let fixed = submit("Wrong before \u{1b}[31m13.5", "__CUDACC_VER_MINOR__ >= 5");
    assert_exit(&admin(&["revoke-token", "up"]), 0, "gets a new one");
    submit("Always wrong", "2");
    assert_exit(&admin(&["changes"]), 2, "no such recheck");

    add_toolkit("13.5");
    // This one is not open. It also ends the worker's poll, after which that tells of the toolkit.
    submit("Right", "1");
    assert_exit(&admin(&["recheck", "13.5"]), 0, ": 2.");
    let changes = eventually("both are tried", || {
        Some(admin(&["changes"])).filter(|changes| !String::from_utf8_lossy(&changes.stdout).contains("waiting"))
    });
    assert_exit(&changes, 0, "fixed 1, still fails 1\n\nfixed:\n  Wrong before  [31m13.5\n");
    assert_exit(&changes, 0, &format!("/r/{fixed}/runs/"));
    assert_exit(&admin(&["changes", "13.5", "--all"]), 0, "still fails:\n  Always wrong");
    let all: Value = serde_json::from_slice(&admin(&["changes", "--json"]).stdout).unwrap();
    assert_eq!(all["repros"][1]["id"], fixed);
    assert_eq!(service.json(&format!("{fixed}/runs"))["sentence"], "Still broken in 13.0, fixed in 13.5.");
}

#[test]
fn compose_passes_on_every_setting() {
    let compose = std::fs::read_to_string("docker-compose.yml").unwrap();
    let help = ["serve", "worker"].map(|command| warpdiff(&[command, "--help"]).output().unwrap().stdout).concat();
    let variables: Vec<&str> = str::from_utf8(&help).unwrap().split("[env: ").skip(1).collect();
    let names = variables.iter().map(|rest| rest.split_once('=').unwrap().0);
    // The image sets where it listens.
    let lacking: Vec<&str> =
        names.filter(|name| *name != "WARPDIFF_LISTEN" && !compose.contains(&format!(" {name}:"))).collect();
    assert!(variables.len() > 10 && lacking.is_empty(), "{lacking:?}");
}
