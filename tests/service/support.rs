//! Runs the real binary, and watches it over HTTP.

use std::io::{BufRead as _, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;

pub use crate::common::example;

/// Only so that a broken test ends.
const PATIENCE: Duration = Duration::from_secs(180);

/// With none of the settings of whoever runs the tests, but for where their toolkits are.
pub fn warpdiff(args: &[&str]) -> Command {
    let mut command = crate::common::binary();
    for name in ["DATABASE_URL", "WARPDIFF_WORKER_TOKEN", "WARPDIFF_PUBLIC_URL", "WARPDIFF_LISTEN", "WARPDIFF_SERVER"] {
        command.env_remove(name);
    }
    command.env("WARPDIFF_LOG", "error").args(args).stdin(Stdio::null());
    command
}

pub fn up(data: &Path) -> Command {
    let mut command = warpdiff(&["up", "--listen", "127.0.0.1:0", "--data"]);
    command.arg(data);
    command
}

pub const TOKEN: &str = "a-token-for-this-test-alone";

/// On the private Postgres in that folder.
pub fn server_command(postgres: &Path, address: &str) -> Command {
    let database = format!("postgres:///postgres?host={}&port=5432&user=warpdiff", postgres.display());
    let mut serve = warpdiff(&["serve", "--listen", address]);
    serve.env("DATABASE_URL", database).env("WARPDIFF_WORKER_TOKEN", TOKEN);
    serve
}

pub fn serve(postgres: &Path, address: &str) -> Service {
    Service::start(server_command(postgres, address).args(["--lease-seconds", "3"]))
}

#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_exit(output: &Output, code: i32, says: &str) {
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    assert!(
        output.status.code() == Some(code) && text.contains(says),
        "{}, and no `{says}` in:\n{text}",
        output.status
    );
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

/// The name and the parent of a process that is alive.
fn process(pid: u32) -> Option<(String, u32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    Some((name.to_owned(), fields.next()?.parse().ok()?))
}

pub fn is_alive(pid: u32) -> bool {
    process(pid).is_some()
}

pub fn children_of(id: u32) -> Vec<u32> {
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| process(pid).is_some_and(|(_, parent)| parent == id)).collect()
}

/// Is stopped when dropped.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn child_named(&self, name: &str) -> u32 {
        let is_named = |pid: &u32| process(*pid).is_some_and(|(its, _)| its == name);
        eventually(name, || self.children().into_iter().find(is_named))
    }

    pub fn children(&self) -> Vec<u32> {
        children_of(self.id())
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.0.try_wait().unwrap())
    }

    pub fn stop(&mut self, how: Signal) -> ExitStatus {
        signal(self.id(), how);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            signal(self.id(), Signal::CONT);
            self.stop(Signal::TERM);
        }
    }
}

pub struct Service {
    pub process: Process,
    pub url: String,
    agent: ureq::Agent,
}

impl Service {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::start(command);
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let url = line.trim().strip_prefix("warpdiff is listening on ").expect("the service did not start").to_owned();
        Self { process, url, agent: ureq::Agent::config_builder().proxy(None).build().into() }
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        self.agent.get(format!("{}{path}", self.url)).call().unwrap().body_mut().read_to_vec().unwrap()
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_slice(&self.bytes(&format!("/api/v1/repros/{path}"))).unwrap()
    }

    pub fn page(&self, id: &str) -> String {
        String::from_utf8(self.bytes(&format!("/r/{id}"))).unwrap()
    }

    /// Gives the id of the page that the form leads to.
    pub fn submit_form(&self, inputs: &[(&str, &str)]) -> String {
        let response = self.agent.post(format!("{}/new", self.url)).send_form(inputs.iter().copied()).unwrap();
        ureq::ResponseExt::get_uri(&response).path().strip_prefix("/r/").unwrap().to_owned()
    }

    /// Gives the id of what was made.
    pub fn post(&self, path: &str, body: &Value) -> String {
        let mut response = self.agent.post(format!("{}/api/v1/{path}", self.url)).send(body.to_string()).unwrap();
        let created: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        created["id"].as_str().unwrap().to_owned()
    }

    /// The first status of the repro, or of the campaign under it, that passes the test.
    #[track_caller]
    pub fn status_when(&self, id: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually("the awaited status", || {
            let status = self.json(id);
            let passes = test(&status);
            assert!(passes || status["state"] == "queued" || status["state"] == "running", "it ended as {status:#}");
            passes.then_some(status)
        })
    }

    #[track_caller]
    pub fn finished(&self, id: &str) -> Value {
        self.status_when(id, |status| status["state"] == "done")
    }

    pub fn submit(&self, repro: &Path, options: &[&str]) -> Output {
        warpdiff(&["submit", "--server", &self.url]).args(options).arg(repro).output().unwrap()
    }

    /// Gives its id.
    pub fn submit_example(&self, name: &str) -> String {
        crate::common::json_of(&self.submit(&example(name), &["--json"]))["id"].as_str().unwrap().to_owned()
    }
}
