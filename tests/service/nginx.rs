//! A real nginx with TLS in front, set up as `docs/deploying.md` says. The visitor is curl, which keeps cookies by a
//! browser's rules.

use std::fs;
use std::io::{BufRead as _, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};
use warpdiff_repro::{Digest, Report};
use warpdiff_server::postgres::PrivatePostgres;

use crate::support::{Process, Service, TOKEN, assert_exit, eventually, server_command, warpdiff};

/// The manual's `server` block, for this machine.
fn server_block(folder: &Path, port: u16, upstream: &str) -> String {
    let manual = fs::read_to_string("docs/deploying.md").unwrap();
    let mut block = manual.split_once("```nginx").unwrap().1.split_once("```").unwrap().0.to_owned();
    for (theirs, ours) in [
        ("listen 443", format!("listen 127.0.0.1:{port}")),
        ("/etc/ssl/warpdiff", folder.display().to_string()),
        ("http://127.0.0.1:8080", upstream.to_owned()),
    ] {
        assert!(block.contains(theirs), "{block}");
        block = block.replace(theirs, &ours);
    }
    block
}

fn start_nginx(folder: &Path, servers: &str) -> Process {
    let mut openssl = Command::new("openssl");
    openssl
        .current_dir(folder)
        .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test".split(' '));
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]);
    assert_exit(&openssl.args(["-keyout", "privkey.pem", "-out", "fullchain.pem"]).output().unwrap(), 0, "");
    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let scratch = kinds.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    // As one process it stays the user who started it, and so can write to this folder.
    let whole = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log access.log; {scratch} {servers} }}"
    );
    fs::write(folder.join("nginx.conf"), whole).unwrap();
    let mut nginx = Command::new("nginx");
    nginx.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    Process::start(nginx.args(["-g", "error_log stderr crit;", "-c", "nginx.conf", "-p"]).arg(folder))
}

#[test]
fn cookies_live_updates_and_large_results_pass_through_nginx_with_tls() {
    let (runtime, data) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let postgres = runtime.block_on(PrivatePostgres::start(data.path())).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let reserved = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, stock_port] = reserved.each_ref().map(|listener| listener.local_addr().unwrap().port());
    let site = format!("https://127.0.0.1:{port}");
    let mut serve = server_command(data.path(), "127.0.0.1:0");
    let mut service = Service::start(serve.args(["--public-url", &site, "--proxies", "1", "--runs-per-hour", "2"]));
    // The worker comes in by a second server, which has nginx's own limit of 1 MB.
    let stock = server_block(folder, stock_port, &service.url).replace("client_max_body_size 64m;", "");
    drop(reserved);
    let _nginx = start_nginx(folder, &(server_block(folder, port, &service.url) + &stock));
    eventually("nginx listens", || TcpStream::connect(("127.0.0.1", stock_port)).ok());

    let curl = |path: &str, options: &[&str]| {
        let mut curl = Command::new("curl");
        curl.current_dir(folder)
            .args("-q -sSN --noproxy * --max-time 180 --cacert fullchain.pem -b jar -c jar".split(' '));
        curl.args(["--compressed", "-H", &format!("Origin: {site}")]).args(options).arg(format!("{site}{path}"));
        curl
    };
    let ask = |path: &str, options: &[&str]| String::from_utf8(curl(path, options).output().unwrap().stdout).unwrap();

    // A paste and an output that are each well over a megabyte.
    let source = "__global__ void k(float *out) { if (threadIdx.x == 0) *out = 1; }";
    let manifest = r#"arch = "sm_80"
        block = 1
        grid = 1
        args = [{ name = "out", type = "f32", len = 600000, fill = "random(0, 1)" }]"#;
    let inputs = [("source", source), ("manifest", manifest), ("file_name", "unused.txt")];
    let encoded = inputs.map(|(name, text)| format!("{name}={text}"));
    let mut form: Vec<&str> = encoded.iter().flat_map(|input| ["--data-urlencode", input]).collect();
    fs::write(folder.join("unused.txt"), "0123456789".repeat(150_000)).unwrap();
    form.extend(["--data-urlencode", "file_text@unused.txt", "-w", "%{redirect_url}"]);
    let link = ask("/new", &form);
    let id = link.strip_prefix(&format!("{site}/r/")).expect(&link);

    let jar = fs::read_to_string(folder.join("jar")).unwrap();
    assert!(jar.contains(&format!("#HttpOnly_127.0.0.1\tFALSE\t/r/{id}\tTRUE\t")), "no secure cookie in {jar}");
    let share = ask(&format!("/r/{id}/share"), &[]);
    assert!(share.contains("Your secret") && share.contains(&link), "{share}");

    // The first event must come while the run still waits, and so before the answer is whole.
    let run = service.json(id)["run"].take();
    let mut viewer =
        curl(&format!("/r/{id}/runs/{}/live", run.as_str().unwrap()), &[]).stdout(Stdio::piped()).spawn().unwrap();
    let mut events = BufReader::new(viewer.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(events.any(|line| line.contains("No worker is connected")));
    let mut worker = warpdiff(&["worker", "--server", &format!("https://127.0.0.1:{stock_port}")]);
    worker.env("WARPDIFF_WORKER_TOKEN", TOKEN).env("WARPDIFF_CA_FILE", folder.join("nginx.conf"));
    assert_exit(&worker.output().unwrap(), 2, "holds no certificate");
    let mut worker = Process::start(worker.env("WARPDIFF_CA_FILE", folder.join("fullchain.pem")));
    assert!(events.any(|line| line == "event: end") && viewer.wait().unwrap().success());

    let mut status: Value = serde_json::from_str(&ask(&format!("/api/v1/repros/{id}"), &[])).unwrap();
    assert_eq!(json!([status["state"], status["attempts"], status["url"]]), json!(["done", 1, link]));
    let report: Report = serde_json::from_value(status["report"].take()).unwrap();
    let digest = report.cells[0].outputs[0].digest;
    let output = curl(&format!("/api/v1/repros/{id}/blobs/{digest}"), &[]).output().unwrap().stdout;
    assert_eq!((output.len(), Digest::of(&output)), (2_400_000, digest));
    assert!(fs::read_to_string(folder.join("access.log")).unwrap().contains("/blobs?start="));
    assert!(worker.stop(Signal::TERM).success());

    // A run's cookie cancels it. A visitor cannot get round the hourly limit by naming another address.
    let again = ask(&format!("/r/{id}/runs"), &["-d", "kind=sweep", "-w", "%{redirect_url}"]);
    let status_of =
        |path: &str, header| ask(path, &["-d", "kind=sweep", "-H", header, "-o", "page", "-w", "%{http_code}"]);
    assert_eq!(status_of(&format!("{}/cancel", again.strip_prefix(&site).expect(&again)), "Accept: */*"), "303");
    assert_eq!(status_of(&format!("/r/{id}/runs"), "X-Forwarded-For: 192.0.2.1"), "429");
    assert!(service.process.stop(Signal::TERM).success());
    runtime.block_on(postgres.stop());
}
