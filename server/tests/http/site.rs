//! A server with a database of its own.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sqlx::{ConnectOptions as _, Row as _};
use tokio::runtime::Runtime;
use ureq::http::{HeaderMap, Request};
use warpdiff_server::postgres::{Installation, PrivatePostgres};
use warpdiff_server::{DatabaseAddress, Role, Server, Settings};

pub struct Site {
    pub url: String,
    pub token: String,
    pub server: Server,
    pub runtime: Runtime,
    postgres: Option<PrivatePostgres>,
    _folder: tempfile::TempDir,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("{}: {}", self.status, self.text()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn assert_shows(&self, texts: &[&str]) {
        for text in texts {
            assert!(self.text().contains(text), "no `{text}` in:\n{}", self.text());
        }
    }
}

pub fn repro() -> Value {
    json!({
        "source": "k.cu",
        "block": [32, 48],
        "args": [{ "name": "out", "type": "i32", "len": 1 }],
        "files": { "k.cu": "__global__ void k(int *out) {\n    *out = 1;\n}\n" },
    })
}

pub fn id_of(answer: &Value) -> String {
    answer["id"].as_str().unwrap_or_else(|| panic!("no id in {answer}")).to_owned()
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// `initdb` takes longer than most tests, so its work is done once and copied. The lock is for runners that give each
/// test a process.
fn copy_empty_database(runtime: &Runtime, folder: &Path) {
    let version = Installation::find().unwrap().major_version;
    let template = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("postgres-{version}"));
    let lock = File::create(template.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !template.join("data").exists() {
        runtime.block_on(async { PrivatePostgres::start(&template).await.unwrap().stop().await });
    }
    drop(lock);
    assert!(Command::new("cp").arg("-a").arg(template.join("data")).arg(folder).status().unwrap().success());
}

impl Site {
    pub fn start() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        Self::through(|_, address| address, adjust)
    }

    /// `way` is given the folder with Postgres's socket, and gives the address that the server is to use.
    pub fn through(
        way: impl FnOnce(&Path, DatabaseAddress) -> DatabaseAddress,
        adjust: impl FnOnce(&mut Settings),
    ) -> Self {
        let (runtime, folder) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        copy_empty_database(&runtime, folder.path());
        let postgres = runtime.block_on(PrivatePostgres::start(folder.path())).unwrap();
        // So long that a lease ends only when a test backdates it.
        let mut settings = Settings::default();
        settings.lease = Duration::from_secs(3600);
        adjust(&mut settings);
        let server = runtime.block_on(Server::open(way(folder.path(), postgres.address()), settings)).unwrap();
        let token = runtime.block_on(server.issue_token(Role::Worker, "test")).unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(server.clone().serve(listener, std::future::pending()));
        Self { url, token, server, runtime, postgres: Some(postgres), _folder: folder }
    }

    /// A second server on the same database, which does its chores and is asked nothing.
    pub fn start_another(&self) {
        let server = self.runtime.block_on(Server::open(self.database(), Settings::default())).unwrap();
        let listener = self.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        self.runtime.spawn(server.serve(listener, std::future::pending()));
    }

    pub fn database(&self) -> DatabaseAddress {
        self.postgres.as_ref().unwrap().address()
    }

    /// The first column of the first row, which must be text.
    pub fn try_sql(&self, sql: &'static str) -> sqlx::Result<Option<String>> {
        self.runtime.block_on(async {
            let mut connection = self.database().connect().await?;
            Ok(sqlx::query(sql).fetch_all(&mut connection).await?.first().map(|row| row.get(0)))
        })
    }

    pub fn sql(&self, sql: &'static str) -> String {
        self.try_sql(sql).unwrap().unwrap_or_default()
    }

    pub fn stop_database(&mut self) {
        if let Some(postgres) = self.postgres.take() {
            self.runtime.block_on(postgres.stop());
        }
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, mut body) = config.build().new_agent().run(request.body(body).unwrap()).unwrap().into_parts();
        Answer { status: head.status.as_u16(), headers: head.headers, bytes: body.read_to_vec().unwrap() }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], &[])
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[], body.to_string().as_bytes())
    }

    pub fn submit(&self, repro: &Value) -> String {
        id_of(&self.post("/api/v1/repros", repro).json())
    }

    /// Gives the path of the run, which [`Self::status`] takes.
    pub fn start_run(&self, id: &str, request: Value) -> String {
        format!("{id}/runs/{}", id_of(&self.post(&format!("/api/v1/repros/{id}/runs"), &request).json()))
    }

    pub fn status(&self, id: &str) -> Value {
        self.get(&format!("/api/v1/repros/{id}")).json()
    }

    pub fn as_worker(&self, token: &str, method: &str, path: &str, body: &[u8]) -> Answer {
        self.send(method, &format!("/api/v1/fleet/{path}"), &[("authorization", &format!("Bearer {token}"))], body)
    }

    pub fn fleet(&self, path: &str, body: &Value) -> Answer {
        self.as_worker(&self.token, "POST", path, body.to_string().as_bytes())
    }

    pub fn join(&self, kind: &str) -> String {
        id_of(&self.fleet("workers", &json!({ "name": "w", "version": "0", "kinds": [kind], "machine": {} })).json())
    }

    pub fn lease(&self, worker: &str) -> Value {
        self.fleet(&format!("workers/{worker}/lease"), &Value::Null).json()
    }

    /// A new worker's lease on the next sweep.
    pub fn take_sweep(&self) -> String {
        id_of(&self.lease(&self.join("sweep")))
    }

    pub fn write(&self, lease: &str, action: &str, body: Value) -> u16 {
        self.fleet(&format!("leases/{lease}/{action}"), &body).status
    }

    pub fn upload(&self, lease: &str, blobs: &[&[u8]]) -> u16 {
        let frames: Vec<u8> = blobs.iter().flat_map(|blob| zstd::bulk::compress(blob, 1).unwrap()).collect();
        self.as_worker(&self.token, "POST", &format!("leases/{lease}/blobs"), &frames).status
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.stop_database();
    }
}
