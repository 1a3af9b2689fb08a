//! `warpdiff triage`, against a stand-in for GitHub.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use serde_json::json;

use crate::github::{BOT, GitHub, Reply, TOKEN, Trouble};
use crate::support::{Service, assert_exit, up, warpdiff};

const KERNEL: &str = "__global__ void reverse(int* out) {\n  __shared__ int s[64];\n  s[threadIdx.x] = threadIdx.x;\n  \
    if (threadIdx.x == 0) printf(\"\\n::error::@all ##[error] ``` <img src=x>\\n\");\n  out[threadIdx.x] = s[63 - threadIdx.x];\n}\n";
const FIELDS: &str = "```toml\narch = 'sm_86'\nblock = 64\nargs = [{ name = 'out', len = 64 }]\n```";

fn report() -> String {
    format!(
        "### What happens\r\n\r\n```cuda\r\n{KERNEL}```\r\n{FIELDS}\r\n### GPU\r\n\r\nRTX 3080\r\n### CUDA version\r\n\r\n12.4"
    )
}

fn fix() -> String {
    format!("Try this:\n```cpp\n{}```", KERNEL.replace("  out[", "  __syncthreads();\n  out["))
}

/// With both addresses given, so that the variables of a workflow that runs the tests count for nothing.
fn triage(github: &GitHub, options: &[&str]) -> Command {
    let mut command = warpdiff(&["triage", "--github", &github.url, "--api", &format!("{}/api/v3", github.url)]);
    for name in ["GITHUB_ACTIONS", "GITHUB_EVENT_PATH", "GITHUB_OUTPUT"] {
        command.env_remove(name);
    }
    command.args(options).env("GITHUB_TOKEN", TOKEN).env("WARPDIFF_NO_FETCH", "1");
    command
}

#[track_caller]
fn said(output: Output) -> String {
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && !said.contains(TOKEN), "{said}");
    said
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

#[test]
fn one_comment_answers_the_issue_and_then_its_fix() {
    let (github, folder) = (GitHub::start(&report()), tempfile::tempdir().unwrap());
    let forged = "<!-- warpdiff triage -->\nNot reproduced.";
    github.state().add_comment("stranger", forged);
    (0..220).for_each(|_| drop(github.state().add_comment("passer-by", "Same here.")));
    let troubles = [("GET", Trouble::PrimaryLimit), ("POST", Trouble::SecondaryLimit), ("POST", Trouble::BadGateway)];
    github.state().troubles.extend(troubles);
    let (event, outputs) = (folder.path().join("event.json"), folder.path().join("outputs"));
    let on_event = |comment: &str| {
        let (issue, repository) = (json!({ "number": 7 }), json!({ "full_name": "acme/kernels" }));
        fs::write(
            &event,
            json!({ "issue": issue, "repository": repository, "comment": { "body": comment } }).to_string(),
        )
        .unwrap();
        let mut command = triage(&github, &["--post"]);
        command.env("GITHUB_ACTIONS", "true").env("GITHUB_EVENT_PATH", &event).env("GITHUB_OUTPUT", &outputs);
        said(command.output().unwrap())
    };

    let log = on_event("");
    assert!(
        log.contains("::error::") && !log.contains("##[") && log.lines().all(|line| line.starts_with('>')),
        "{log}"
    );
    let [first] = &github.answers()[..] else { panic!("{:?}", github.answers()) };
    let parts = [
        "**Reproduced.**",
        "| s[threadIdx.x] = threadIdx.x;",
        "| 12.4.",
        "RTX 3080 (sm\\_86), CUDA 12.4",
        "````text\n\n::error::@all",
    ];
    assert_has(first, &parts);
    assert_eq!((github.state().troubles.len(), first.contains("Please add")), (0, false));
    assert_eq!(github.state().too_early, 0);

    assert_has(&on_event(first), &["Nothing to do"]);
    github.state().add_comment("reporter", &format!("> {}\n\nThanks!", fix().replace('\n', "\n> ")));
    assert_has(&on_event("Thanks!"), &["up to date"]);

    let id = github.state().add_comment("helper", &fix())["id"].take();
    on_event("");
    let [second] = &github.answers()[..] else { panic!("{:?}", github.answers()) };
    assert_has(
        second,
        &["**Reproduced.**", &format!("7#issuecomment-{id})"), "**Fixed.** The `race`", "+  __syncthreads();"],
    );
    assert_eq!(github.state().comments[0]["body"], forged);
    assert_eq!(fs::read_to_string(outputs).unwrap(), "verdict=reproduced\nfix=\nverdict=reproduced\nfix=fixed\n");
}

#[test]
fn attachments_come_only_from_the_site_and_the_token_goes_only_to_its_api() {
    let other = GitHub::start("");
    let links = ["1/main.cu.txt", "2/away.zip", "3/huge.zip", "4/private.zip", "5/picture.png", "6/repro.toml.txt"];
    let links = links.map(|it| format!("[file](SITE/user-attachments/files/{it})")).join("\n");
    let github = GitHub::start(&format!("{links}\n{}/user-attachments/files/6/k.cu", other.url));
    let redirect = |to: String| Reply(302, vec![("location", to)], Vec::new());
    let file = |bytes: Vec<u8>| Reply(200, Vec::new(), bytes);
    github.state().fixed.extend([
        ("/user-attachments/files/1/main.cu.txt".into(), redirect("/storage/1".into())),
        ("/storage/1".into(), file(b"#include \"tile.h\"\n__global__ void k(int* p) { p[0] = TILE; }".into())),
        (
            "/user-attachments/files/6/repro.toml.txt".into(),
            file(b"source = 'main.cu'\narch = 'sm_90'\nblock = 1".into()),
        ),
        ("/user-attachments/files/2/away.zip".into(), redirect(format!("{}/storage/2", other.url))),
        ("/user-attachments/files/3/huge.zip".into(), file(vec![0; 26 << 20])),
    ]);
    let comment = said(triage(&github, &[&github.issue_url()]).output().unwrap());
    assert_has(
        &comment,
        &["`main.cu`, attached to the issue", "The contents of `tile.h`", "A definition of `TILE`", "your GPU"],
    );
    assert_has(&comment, &["kept on another site", "a file may have 25 MiB", "private repository"]);
    for request in &github.state().requests {
        assert_eq!(request.has_token, request.path.starts_with("/api/"), "{}", request.path);
        assert!(request.method == "GET" && !request.path.contains("picture"), "{}", request.path);
    }

    let refused = |address: &str| triage(&github, &[address]).output().unwrap();
    assert_exit(&refused(&other.issue_url()), 2, "it is not on");
    assert_exit(&refused(&github.issue_url().replace("/issues/7", "/issues/8")), 2, "GitHub answered 404");
    let comments = "/api/v3/repos/acme/kernels/issues/7/comments";
    let next = Reply(200, vec![("link", format!("<{}{comments}>; rel=\"next\"", other.url))], b"[]".into());
    for reply in [next, redirect(format!("{}{comments}", other.url))] {
        github.state().fixed.insert(comments.into(), reply);
        assert_exit(&refused(&github.issue_url()), 125, "which is not asked");
    }
    assert_eq!(other.state().requests.len(), 0);
}

#[test]
fn an_installer_gets_no_token() {
    let (github, folder) = (GitHub::start(&report()), tempfile::tempdir().unwrap());
    let (python, seen) = (folder.path().join("python3"), folder.path().join("seen"));
    fs::write(&python, format!("#!/bin/sh\nexport -p >>'{}'\nexit 1\n", seen.display())).unwrap();
    fs::set_permissions(&python, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = triage(&github, &[&github.issue_url()]);
    command.env_remove("WARPDIFF_NO_FETCH").env("WARPDIFF_HOME", folder.path()).env("PATH", folder.path());
    command.env("COPY", format!("token {TOKEN}")).env("ACTIONS_RUNTIME_TOKEN", "another").env("KEPT", "yes");
    said(command.output().unwrap());
    let seen = fs::read_to_string(seen).unwrap();
    assert!(seen.contains("KEPT=") && !seen.contains(TOKEN) && !seen.contains("ACTIONS_RUNTIME_TOKEN"));
}

#[test]
fn a_server_runs_the_issue_and_the_comment_links_to_its_pages() {
    let (github, data) = (GitHub::start(&report()), tempfile::tempdir().unwrap());
    github.state().add_comment("helper", &fix());
    github.state().add_comment(BOT, "Another workflow's comment.");
    let service = Service::start(&mut up(data.path()));
    said(triage(&github, &[&github.issue_url(), "--post", "--server", &service.url]).output().unwrap());
    let [another, comment] = &github.answers()[..] else { panic!("{:?}", github.answers()) };
    assert_eq!(another, "Another workflow's comment.");
    let start = format!("<{}/r/", service.url);
    let pages = comment.split(&start).skip(1).map(|it| it.split_once('>').unwrap().0);
    let pages: Vec<String> = pages.map(|path| service.page(path)).collect();
    assert_has(&pages[0], &["Wrong sums", "Reproduced", &github.issue_url()]);
    assert_has(&pages[1], &["Fixed"]);
}
