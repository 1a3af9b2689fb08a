//! `up` and its private Postgres, however they are started and stopped.

use std::os::unix::fs::PermissionsExt as _;

use rustix::process::Signal;

use crate::support::{Service, assert_exit, eventually, is_alive, signal, up, warpdiff};

const KERNEL: [(&str, &str); 3] = [("source", "__global__ void k() {}"), ("block", "32"), ("arch", "sm_80")];

#[test]
fn the_data_survives_every_way_of_stopping() {
    // Closed to other users as /root is, and too deep for a socket's path.
    let closed = tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o700)).tempdir().unwrap();
    let data = closed.path().join("a long name, with 'quotes' ".repeat(5));
    // What an interrupted first start leaves.
    std::fs::create_dir_all(data.join("postgres/data.new")).unwrap();
    std::fs::write(data.join("postgres/data.new/PG_VERSION"), "1").unwrap();

    let mut first = Service::start(&mut up(&data));
    let id = first.submit_form(&KERNEL);
    assert_exit(&up(&data).output().unwrap(), 2, "another `warpdiff up` is using");
    let children = ["postgres", "warpdiff"].map(|name| first.process.child_named(name));
    first.process.stop(Signal::KILL);

    // The first Postgres may still be stopping.
    let mut second = Service::start(&mut up(&data));
    eventually("the orphans end", || (!children.into_iter().any(is_alive)).then_some(()));
    second.finished(&id);
    let later = second.submit_form(&KERNEL);
    signal(second.process.child_named("postgres"), Signal::KILL);
    assert_eq!(second.process.wait().code(), Some(125));

    // As after a reboot, the id in the pid file that it left now belongs to something else.
    let pid_file = data.join("postgres/data/postmaster.pid");
    let stale = std::fs::read_to_string(&pid_file).unwrap();
    std::fs::write(&pid_file, format!("{}\n{}", std::process::id(), stale.split_once('\n').unwrap().1)).unwrap();
    let mut third = Service::start(&mut up(&data));
    third.finished(&later);
    let children = ["postgres", "warpdiff"].map(|name| third.process.child_named(name));
    assert!(third.process.stop(Signal::INT).success());
    assert!(!pid_file.exists() && !children.into_iter().any(is_alive));
}

#[test]
fn bad_settings_are_named() {
    let data = tempfile::tempdir().unwrap();
    let bad_database = up(data.path()).env("DATABASE_URL", "mysql://me:hunter2@").output().unwrap();
    assert_exit(&bad_database, 2, "DATABASE_URL");
    assert!(!String::from_utf8_lossy(&bad_database.stderr).contains("hunter2"));
    assert_exit(&up(data.path()).env("WARPDIFF_WORKER_TOKEN", "short").output().unwrap(), 2, "at least 16");
    assert_exit(&warpdiff(&["up", "--listen", "8080"]).output().unwrap(), 2, "127.0.0.1:8080");
    assert_exit(&warpdiff(&["serve"]).output().unwrap(), 2, "DATABASE_URL");
    assert_exit(&warpdiff(&["submit", ".", "--server", "localhost"]).output().unwrap(), 2, "http://");

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut on_a_taken_port = warpdiff(&["up", "--listen", &taken.local_addr().unwrap().to_string(), "--data"]);
    assert_exit(&on_a_taken_port.arg(data.path()).output().unwrap(), 125, "--listen");
}
