//! Postgres behind a real PgBouncer, with none of its settings changed to suit us.

use std::fs::{self, Permissions};
use std::io::{BufRead as _, BufReader};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::{Child, Command};

use serde_json::{Value, json};
use warpdiff_server::{DatabaseAddress, Server, Settings};

use crate::sharing::done;
use crate::site::{Site, eventually, id_of, repro};

struct PgBouncer {
    process: Child,
    folder: tempfile::TempDir,
}

impl PgBouncer {
    fn start(postgres: &Path, settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let (own, postgres_path) = (folder.path().display(), postgres.display());
        let ini = format!(
            "[databases]\npostgres = host={postgres_path} port=5432 user=warpdiff\n\
             [pgbouncer]\nunix_socket_dir = {own}\nlisten_port = 6432\nauth_type = any\nlogfile = {own}/log\n{settings}\n"
        );
        fs::write(folder.path().join("pgbouncer.ini"), ini).unwrap();
        let mut command = Command::new("pgbouncer");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        // It refuses to run as root, and must be the user who can reach the socket.
        let owner = postgres.join(".s.PGSQL.5432").metadata().unwrap();
        command.uid(owner.uid()).gid(owner.gid()).arg("--quiet").arg(folder.path().join("pgbouncer.ini"));
        let started =
            Self { process: command.spawn().expect("scripts/system-packages --test installs pgbouncer"), folder };
        eventually("PgBouncer listens", || started.log().contains("process up"));
        started
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn works_behind_pgbouncer(settings: &str) {
    const AT_ONCE: usize = 6;
    let mut pooler = None;
    let way = |postgres: &Path, direct: DatabaseAddress| {
        let address = direct.socket(pooler.insert(PgBouncer::start(postgres, settings)).folder.path()).port(6432);
        // Servers that start together must not all make the schema.
        let opening = (0..3).map(|_| Server::open(address.clone(), Settings::default()));
        let opened = tokio::runtime::Runtime::new().unwrap().block_on(futures_util::future::join_all(opening));
        assert_eq!(opened.into_iter().filter_map(|it| Some(it.err()?.to_string())).collect::<Vec<_>>(), [""; 0]);
        address
    };
    let site = Site::through(way, |_| {});

    // Many different statements at once, each of which must get its own answer.
    std::thread::scope(|scope| {
        for number in 0..AT_ONCE {
            let site = &site;
            scope.spawn(move || {
                let (worker, mut repro) = (site.join("sweep"), repro());
                repro["title"] = format!("number{number}").into();
                let id = id_of(&site.post("/api/v1/repros?listed=true", &repro).json());
                let lease = id_of(&site.lease(&worker));
                assert_eq!(site.upload(&lease, &[b"output"]), 204);
                assert_eq!(site.write(&lease, "outcome", done(&[("13.0.88", "sm_90", "mismatch")])), 204);
                assert_eq!(site.status(&format!("{id}?wait=true"))["repro"]["title"], repro["title"]);
                assert_eq!(
                    site.get(&format!("/api/v1/repros?q=number{number}&target=90")).json()["repros"][0]["id"],
                    id
                );
                site.get(&format!("/r/{id}")).assert_shows(&["Lanes are duplicated."]);
            });
        }
    });

    let id = site.submit(&repro());
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let body = agent.get(format!("{}/api/v1/repros/{id}/events", site.url)).call().unwrap().into_body();
    let lines = BufReader::new(body.into_reader()).lines().map(Result::unwrap);
    let mut statuses = lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    assert_eq!(statuses.next().unwrap()["state"], "queued");
    site.write(&site.take_sweep(), "outcome", json!({ "done": { "verdict": "not_reproduced" } }));
    assert_eq!(statuses.last().unwrap()["state"], "done");

    // Nothing is left in a session that another client would then be given.
    assert_eq!(site.sql("SELECT count(*)::text FROM pg_locks WHERE locktype = 'advisory'"), "0");
    let log = pooler.unwrap().log();
    assert!(!log.contains("WARNING") && !log.contains("ERROR"), "{log}");
}

#[test]
fn in_transaction_mode() {
    // So few sessions, taken in turn, that nearly every transaction gets another.
    works_behind_pgbouncer("pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1");
}

#[test]
fn in_session_mode() {
    works_behind_pgbouncer("pool_mode = session");
}

#[test]
fn a_direct_connection_listens_for_changes() {
    let site = Site::start();
    eventually("it listens", || {
        site.sql("SELECT count(*)::text FROM pg_stat_activity WHERE query LIKE 'LISTEN%'") == "1"
    });
}
