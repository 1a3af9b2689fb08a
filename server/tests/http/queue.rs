use std::collections::HashSet;
use std::sync::Barrier;

use serde_json::{Value, json};
use warpdiff_server::Role;

use crate::site::{Site, id_of, repro};

const EXPIRE_LEASES: &str = "UPDATE jobs SET lease_expires_at = now() - interval '1 second'";

fn done(verdict: &str) -> Value {
    json!({ "done": { "verdict": verdict } })
}

#[test]
fn racing_workers_each_get_a_job_of_their_own() {
    const WORKERS: usize = 24;
    let site = Site::start();
    let start = Barrier::new(WORKERS + 1);
    // Half are there to be fought over at once, and half arrive during the long polls.
    (0..WORKERS / 2).for_each(|_| drop(site.submit(&repro())));
    let jobs: HashSet<Value> = std::thread::scope(|scope| {
        let race = || {
            let worker = site.join("sweep");
            start.wait();
            site.lease(&worker)["job"].take()
        };
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(race)).collect();
        start.wait();
        (0..WORKERS / 2).for_each(|_| drop(site.submit(&repro())));
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    assert_eq!(jobs.len(), WORKERS);
    assert_eq!(site.sql("SELECT max(attempts)::text FROM jobs"), "1");
}

#[test]
fn a_worker_that_lost_its_lease_can_write_nothing() {
    let site = Site::start();
    let id = site.submit(&repro());
    let stale = site.take_sweep();
    assert_eq!(site.write(&stale, "heartbeat", json!({ "progress": { "done": 1, "total": 2 } })), 204);
    assert_eq!(site.status(&id)["progress"]["done"], 1);

    site.sql(EXPIRE_LEASES);
    let fresh = site.take_sweep();
    assert_eq!(site.write(&stale, "heartbeat", json!({})), 409);
    assert_eq!(site.upload(&stale, &[b"late"]), 409);
    assert_eq!(site.write(&stale, "outcome", done("reproduced")), 409);
    let status = site.status(&id);
    assert_eq!(json!([status["state"], status["attempts"], status["progress"]]), json!(["running", 2, null]));

    site.sql("UPDATE jobs SET lease_expires_at = now() + interval '5 minutes'");
    assert_eq!(site.write(&fresh, "heartbeat", json!({})), 204);
    assert_eq!(site.sql("SELECT (lease_expires_at > now() + interval '50 minutes')::text FROM jobs"), "true");

    assert_eq!(site.write(&fresh, "outcome", done("no such verdict")), 422);
    assert_eq!(site.write(&fresh, "outcome", done("not_reproduced")), 204);
    assert_eq!(site.write(&fresh, "outcome", done("reproduced")), 409);
    assert_eq!(site.status(&id)["report"]["verdict"], "not_reproduced");
}

#[test]
fn a_job_that_no_worker_survives_ends_as_our_failure() {
    let site = Site::start();
    let id = site.submit(&repro());

    // Handing a job back is no attempt at it.
    let leaver = site.join("sweep");
    site.lease(&leaver);
    assert_eq!(site.as_worker(&site.token, "DELETE", &format!("workers/{leaver}"), &[]).status, 204);
    assert_eq!(site.fleet(&format!("workers/{leaver}/lease"), &Value::Null).status, 410);
    assert_eq!(site.status(&id)["attempts"], 0);

    assert_eq!(site.write(&site.take_sweep(), "outcome", json!({ "failed": "cannot open /secret/path\0" })), 204);
    site.sql("UPDATE jobs SET not_before = now()");
    site.take_sweep();
    site.sql(EXPIRE_LEASES);
    assert_eq!(site.write(&site.take_sweep(), "outcome", json!({ "failed": "cannot open /secret/path" })), 204);

    let status = site.status(&id);
    assert_eq!(json!([status["state"], status["attempts"], status["report"]]), json!(["failed", 3, null]));
    assert!(!status.to_string().contains("/secret"));
    site.get(&format!("/r/{id}")).assert_shows(&["Failed", "says nothing about the kernel"]);
    assert_eq!(site.sql("SELECT last_failure FROM jobs"), "cannot open /secret/path");
}

#[test]
fn workers_need_a_live_token_and_hold_only_their_own_job() {
    let site = Site::start();
    let id = site.submit(&repro());
    let worker = site.join("sweep");
    let lease = id_of(&site.lease(&worker));
    let other = site.runtime.block_on(site.server.issue_token(Role::Worker, "other")).unwrap();
    let outcome = done("reproduced").to_string();
    let ask = |token: &str, method, path: &str| site.as_worker(token, method, path, outcome.as_bytes()).status;

    let writes = ["heartbeat", "blobs", "outcome"].map(|action| format!("leases/{lease}/{action}"));
    for path in writes.iter().chain(&["workers".to_owned(), format!("workers/{worker}/lease")]) {
        assert_eq!(site.post(&format!("/api/v1/fleet/{path}"), &json!({})).status, 401, "{path}");
        assert_eq!(ask("wrong", "POST", path), 401, "{path}");
    }
    assert_eq!(ask("wrong", "DELETE", &format!("workers/{worker}")), 401);
    assert_eq!(ask(&other, "POST", &writes[2]), 409);
    assert_eq!(ask(&other, "POST", &format!("workers/{worker}/lease")), 410);
    ask(&other, "DELETE", &format!("workers/{worker}"));
    assert_eq!(site.status(&id)["state"], "running");
    assert!(!site.sql("SELECT string_agg(encode(hash, 'escape') || name, '') FROM tokens").contains(&other));

    site.sql("UPDATE tokens SET revoked_at = now() WHERE name = 'other'");
    site.runtime.block_on(site.server.accept_token(Role::Worker, "other", &other)).unwrap();
    assert_eq!(ask(&other, "POST", "workers"), 401);

    // Replacing a token frees its workers' jobs without a wait for their leases.
    let mut site = site;
    let replacement = site.runtime.block_on(site.server.issue_token(Role::Worker, "test")).unwrap();
    assert_eq!(site.write(&lease, "heartbeat", json!({})), 401);
    site.token = replacement;
    assert_ne!(site.take_sweep(), lease);
}
