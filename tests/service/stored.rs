//! What users stored opens whole: a backup, and the fixtures of every released version.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Service, assert_exit, example, up, warpdiff};

fn restored(dump: &Path, data: &Path) -> Service {
    let restore = || warpdiff(&["admin", "restore"]).arg(dump).arg("--data").arg(data).output().unwrap();
    assert_exit(&restore(), 0, "");
    assert_exit(&restore(), 2, "has a database already");
    Service::start(&mut up(data))
}

fn postgres_client(program: &str, data: &Path) -> Command {
    let mut client = Command::new(program);
    client.arg("--host").arg(data.join("postgres"));
    client.args(["--port", "5432", "--username", "warpdiff", "--dbname", "postgres"]);
    client
}

/// A later version may add fields, and nothing else.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then.iter().for_each(|(key, then)| {
            assert_holds(
                now.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone")),
                then,
                &format!("{place}.{key}"),
            )
        }),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place))
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn assert_opens(service: &Service, id: &str, report: &Value) {
    assert_holds(&service.json(id)["report"], report, "report");
    for digest in serde_json::from_value::<warpdiff_repro::Report>(report.clone()).unwrap().digests() {
        assert_eq!(warpdiff_repro::Digest::of(&service.bytes(&format!("/api/v1/repros/{id}/blobs/{digest}"))), digest);
    }
    for run in service.json(&format!("{id}/runs"))["runs"].as_array().unwrap() {
        assert!(service.page(&format!("{id}/runs/{}", run["id"].as_str().unwrap())).contains("class=\"lead\""));
    }
}

#[test]
fn a_backup_is_restored_as_the_manual_says() {
    let [old, new] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (service, dump) = (Service::start(&mut up(old.path())), old.path().join("warpdiff.dump"));
    let id = service.submit_example("one-past-the-end");
    let report = service.finished(&id)["report"].take();
    let mut pg_dump = postgres_client("pg_dump", old.path());
    assert_exit(&pg_dump.args(["--format", "custom", "--file"]).arg(&dump).output().unwrap(), 0, "");

    let not_a_dump = warpdiff(&["admin", "restore", "Cargo.toml", "--data"]).arg(new.path()).output().unwrap();
    assert_exit(&not_a_dump, 2, "nothing was restored");
    let restored = restored(&dump, new.path());
    assert_opens(&restored, &id, &report);
    assert_exit(&restored.submit(&example("one-past-the-end"), &["--wait"]), 1, "/r/");
}

#[test]
fn a_page_reads_the_same_from_the_outline_as_from_the_whole_report() {
    let data = tempfile::tempdir().unwrap();
    let mut service = Service::start(&mut up(data.path()));
    let ids = ["leader-lane", "missing-barrier", "too-many-registers", "swallowed-launch-error"].map(|name| {
        let id = service.submit_example(name);
        service.finished(&id);
        id
    });
    let pages = |service: &Service| ids.each_ref().map(|id| service.page(id).replace(&service.url, ""));
    let from_outlines = pages(&service);
    let forget = postgres_client("psql", data.path()).args(["--command", "UPDATE runs SET outline = NULL"]).output();
    assert_exit(&forget.unwrap(), 0, "UPDATE 4");
    service.process.stop(Signal::TERM);
    assert_eq!(pages(&Service::start(&mut up(data.path()))), from_outlines);
}

#[test]
fn the_fixtures_of_every_released_version_open() {
    let versions: Vec<_> = fs::read_dir("tests/fixtures").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!versions.is_empty());
    for version in versions {
        let folder = tempfile::tempdir().unwrap();
        let report: Value = serde_json::from_slice(&fs::read(version.join("report.json")).unwrap()).unwrap();
        let service = restored(&version.join("database.dump"), folder.path());
        assert_opens(&service, fs::read_to_string(version.join("id")).unwrap().trim(), &report);

        let rerun = warpdiff(&["run", "--json", "--engine", "emulator"]).arg(version.join("repro")).output().unwrap();
        let rerun: Value = serde_json::from_slice(&rerun.stdout).unwrap();
        for field in ["verdict", "cause", "depends_on"] {
            assert_eq!(rerun[field], report[field], "{field}");
        }
    }
}
