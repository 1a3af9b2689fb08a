//! Which worker gets which job. The tests speak the workers' protocol themselves.

use serde_json::{Value, json};

use crate::site::{Site, eventually, id_of, repro};

fn join_with(site: &Site, card: Option<&str>, toolkits: &[&str]) -> String {
    let card = card.map(|name| json!({ "name": name, "sm": 90, "driver": "580" }));
    let machine = json!({ "card": card, "toolkits": toolkits });
    id_of(
        &site.fleet("workers", &json!({ "name": "w", "version": "0", "kinds": ["sweep"], "machine": machine })).json(),
    )
}

fn done_on(card: &str, status: &str) -> Value {
    let verdict = if status == "match" { "not_reproduced" } else { "reproduced" };
    let cell = json!({ "arch": "sm_90", "block": [32, 1, 1], "engine": "gpu", "device": card, "status": status });
    json!({ "done": { "verdict": verdict, "cells": [cell] } })
}

fn titled(title: &str) -> Value {
    let mut repro = repro();
    repro["title"] = title.into();
    repro
}

#[test]
fn a_sweep_fans_out_to_each_gpu_model_and_device_is_an_axis() {
    let site = Site::start();
    let [h100, _twin, a100] = ["H100", "H100", "A100"].map(|card| join_with(&site, Some(card), &[]));
    let id = site.submit(&repro());
    let (first, second) = (site.lease(&h100), site.lease(&a100));
    assert_eq!((&first["card_only"], &second["card_only"]), (&json!(false), &json!(true)));
    assert_eq!(site.sql("SELECT string_agg(device, ' ' ORDER BY id) FROM jobs"), "H100 A100");

    assert_eq!(site.write(&id_of(&second), "outcome", done_on("A100", "mismatch")), 204);
    let status = site.status(&id);
    assert_eq!(json!([status["state"], status["progress"]["cells"][0]["device"]]), json!(["running", "A100"]));
    assert_eq!(site.write(&id_of(&first), "outcome", done_on("H100", "match")), 204);
    let report = site.status(&id)["report"].take();
    assert_eq!(json!([report["verdict"], report["depends_on"]]), json!(["reproduced", ["device"]]));
    assert_eq!(report["cells"].as_array().unwrap().len(), 2);
    assert_eq!(site.get("/api/v1/fleet").json()["offer"]["cards"].as_array().unwrap().len(), 2);
}

#[test]
fn a_verdict_shows_before_the_report_and_goes_with_a_job_that_fails() {
    let site = Site::start();
    let [h100, a100] = ["H100", "A100"].map(|card| join_with(&site, Some(card), &[]));
    let id = site.submit(&repro());
    let [first, second] = [h100, a100].map(|worker| id_of(&site.lease(&worker)));
    let progress = json!({ "done": 1, "total": 2, "verdict": "reproduced", "headline": "It fails on <b>." });
    assert_eq!(site.write(&second, "heartbeat", json!({ "progress": { "total": 1 } })), 204);
    assert_eq!(site.write(&first, "heartbeat", json!({ "progress": progress })), 204);
    let (status, page) = (site.status(&id), || site.get(&format!("/r/{id}")).text().to_owned());
    assert_eq!(json!([status["progress"]["verdict"], status["report"]]), json!(["reproduced", null]));
    assert!(["<h2>Reproduced</h2>", "It fails on &#60;b", "1 of 3 cells"].iter().all(|it| page().contains(it)));
    assert_eq!(site.write(&first, "outcome", json!({ "failed": "it broke" })), 204);
    assert!(!page().contains("Reproduced"));
}

#[test]
fn a_job_goes_to_the_worker_that_suits_it_best() {
    let site = Site::start();
    let (gpu, cpu) = (join_with(&site, Some("H100"), &["13.0.88"]), join_with(&site, None, &["12.4.131", "13.0.88"]));
    site.submit(&titled("any toolkit"));
    let mut old = titled("an old toolkit");
    old["toolkit"] = "12.4".into();
    site.submit(&old);
    assert_eq!(site.lease(&cpu)["repro"]["title"], "an old toolkit");
    assert_eq!(site.lease(&gpu)["repro"]["title"], "any toolkit");
    assert_eq!(site.lease(&gpu)["card_only"], true);
}

#[test]
fn a_script_goes_to_a_worker_with_its_environment_and_versions() {
    let site = Site::start();
    let [gpu, cpu, other] = [Some("H100"), None, None].map(|card| join_with(&site, card, &[]));
    let lease = |worker: &str, triton: &[&str]| {
        let wish = json!({ "environments": { "default": { "triton": triton } } });
        site.fleet(&format!("workers/{worker}/lease"), &wish).json()["repro"]["title"].take()
    };
    let script = |title: &str, packages: Value| {
        let files = json!({ "issue.md": "```python\nimport triton\n```" });
        site.submit(&json!({ "title": title, "source": "issue.md", "packages": packages, "files": files }))
    };
    // Each worker announces its versions with a lease, which is all that is queued.
    for (worker, versions) in [(&cpu, &["3.6.0+git1", "3.9.0"][..]), (&other, &["3.9.0"])] {
        script("first", json!({}));
        assert_eq!(lease(worker, versions), "first");
    }
    let old = script("an old Triton", json!({ "Triton": ["3.6", "3.9.0"] }));
    script("any Triton", json!({}));
    site.submit(&titled("a kernel"));
    assert_eq!(site.lease(&gpu)["repro"]["title"], "a kernel");
    assert_eq!(site.lease(&other)["repro"]["title"], "any Triton");
    assert_eq!(site.lease(&cpu)["repro"]["source"], "script.py");
    assert_eq!(site.sql("SELECT count(*)::text FROM jobs WHERE card_only"), "0");
    let offered = site.get("/api/v1/fleet").json()["offer"]["environments"].take();
    assert_eq!(offered, json!({ "default": { "triton": ["3.6.0+git1", "3.9.0"] } }));
    for kind in ["reduction", "code", "injection"] {
        let refused = site.post(&format!("/api/v1/repros/{old}/runs"), &json!({ "kind": kind }));
        assert!(refused.text().contains("Capture one of its launches"), "{}", refused.text());
    }
}

#[test]
fn a_job_that_nobody_can_take_says_why_and_ends() {
    let site = Site::start();
    let (h100, a100) = (join_with(&site, Some("H100"), &[]), join_with(&site, Some("A100"), &[]));
    let id = site.submit(&repro());
    let lease = id_of(&site.lease(&h100));
    site.as_worker(&site.token, "DELETE", &format!("workers/{a100}"), &[]);
    site.write(&lease, "outcome", done_on("H100", "match"));
    assert_eq!(site.status(&id)["waiting"], "No worker with a working A100 is connected.");
    let campaign = site.start_run(&id, json!({ "kind": "injection" }));
    assert_eq!(site.status(&campaign)["waiting"], "No connected worker does `injection` jobs.");

    site.sql("UPDATE jobs SET stranded_at = now() - interval '1 day' WHERE state = 'queued'");
    let report = site.status(&format!("{id}?wait=true"))["report"].take();
    assert_eq!(report["not_tested"], json!(["the A100 (no worker with a working A100 is connected)"]));
    assert_eq!((&report["verdict"], &report["partial"]), (&json!("not_reproduced"), &json!(true)));
    let failed = site.status(&format!("{campaign}?wait=true"));
    assert!(failed["state"] == "failed" && failed["error"].to_string().contains("does `injection`"), "{failed}");
}

#[test]
fn a_card_that_fails_is_set_aside_and_its_recent_sweeps_run_elsewhere() {
    let site = Site::start();
    let bad = join_with(&site, Some("H100"), &[]);
    let [old, recent, in_hand] = ["old", "recent", "in hand"].map(|title| site.submit(&titled(title)));
    site.write(&id_of(&site.lease(&bad)), "outcome", done_on("H100", "match"));
    site.sql("UPDATE jobs SET finished_at = finished_at - interval '10 minutes'");
    site.write(&id_of(&site.lease(&bad)), "outcome", done_on("H100", "match"));
    let held = id_of(&site.lease(&bad));

    let failure = json!({ "reason": "word 7 is wrong", "seconds_in_doubt": 300 });
    assert_eq!(site.fleet(&format!("workers/{bad}/set-aside"), &failure).status, 204);
    assert_eq!(site.write(&held, "outcome", done_on("H100", "mismatch")), 409);
    assert_eq!(site.fleet(&format!("workers/{bad}/lease"), &Value::Null).status, 410);
    let fleet = site.get("/api/v1/fleet").json();
    assert_eq!(json!([fleet["workers"][0]["set_aside"], fleet["offer"]["cards"]]), json!(["word 7 is wrong", []]));
    site.get("/metrics").assert_shows(&["warpdiff_cards_set_aside 1\n", "warpdiff_jobs_queued 2\n"]);
    assert_eq!(json!([site.status(&old)["state"], site.status(&in_hand)["attempts"]]), json!(["done", 0]));
    let runs = site.status(&format!("{recent}/runs"))["runs"].take();
    assert!(runs[0]["state"] == "queued" && runs[1]["doubt"].is_string(), "{runs}");

    // With no H100 left, the job that was tied to one goes to another model.
    let other = join_with(&site, Some("A100"), &[]);
    assert_eq!(site.lease(&other)["repro"]["title"], "recent");
    site.sql("UPDATE jobs SET stranded_at = now() - interval '1 day' WHERE state = 'queued'");
    assert_eq!(site.lease(&other)["repro"]["title"], "in hand");
}

fn submit_from(site: &Site, address: &str, title: &str) -> String {
    let body = titled(title).to_string();
    id_of(&site.send("POST", "/api/v1/repros", &[("x-forwarded-for", address)], body.as_bytes()).json())
}

#[test]
fn a_flood_from_one_submitter_does_not_starve_another() {
    let site = Site::start();
    let worker = site.join("sweep");
    (0..10).for_each(|_| drop(submit_from(&site, "192.0.2.1", "flood")));
    assert_eq!(site.status(&submit_from(&site, "192.0.2.2", "other"))["queue"]["ahead"], 2);
    let order: Vec<Value> = (0..4).map(|_| site.lease(&worker)["repro"]["title"].take()).collect();
    assert_eq!(order, ["flood", "flood", "other", "flood"]);
}

#[test]
fn a_busy_worker_keeps_places_for_others_and_leaves_new_jobs_to_an_idle_one() {
    let site = Site::start();
    let worker = site.join("sweep");
    let take =
        || site.fleet(&format!("workers/{worker}/lease"), &json!({ "places": 6 })).json()["repro"]["title"].take();
    (0..5).for_each(|_| drop(submit_from(&site, "192.0.2.1", "flood")));
    assert_eq!([take(), take(), take()], ["flood"; 3]);
    for (address, title) in [("192.0.2.2", "last try"), ("192.0.2.3", "new"), ("192.0.2.4", "older")] {
        submit_from(&site, address, title);
    }
    site.sql("UPDATE jobs SET attempts = CASE id WHEN 1 THEN 3 WHEN 6 THEN 2 ELSE attempts END");
    site.sql("UPDATE jobs SET not_before = now() - interval '1 minute'");
    assert_eq!(take(), "new");

    // Its place in line comes first, but it has only just become due.
    site.join("sweep");
    site.sql("UPDATE workers SET seen_at = now() + interval '1 hour'");
    site.sql("UPDATE jobs SET attempts = 0, not_before = now() WHERE id = 6");
    let (taken, is_overdue) =
        (take(), "SELECT (not_before < now() - interval '1 second')::text FROM jobs WHERE id = 6");
    assert!(taken == "older" || site.sql(is_overdue) == "true", "{taken}");
}

#[test]
fn a_job_keeps_its_place_while_no_worker_is_connected() {
    let site = Site::start();
    submit_from(&site, "192.0.2.1", "early");
    site.sql("UPDATE jobs SET turn = 500, stranded_at = now()");
    assert_eq!(site.status(&submit_from(&site, "192.0.2.2", "late"))["queue"]["ahead"], 1);
    assert_eq!(site.lease(&site.join("sweep"))["repro"]["title"], "early");
}

#[test]
fn jobs_that_nobody_can_take_skew_no_turns() {
    let site = Site::start();
    let worker = site.join("sweep");
    site.sql("UPDATE workers SET seen_at = now() + interval '1 hour'");
    let (id, from) = (submit_from(&site, "192.0.2.2", "old"), [("x-forwarded-for", "192.0.2.2")]);
    site.write(&id_of(&site.lease(&worker)), "outcome", done_on("H100", "match"));
    for count in 1..=2 {
        let campaign = json!({ "kind": "injection", "count": count }).to_string();
        assert_eq!(site.send("POST", &format!("/api/v1/repros/{id}/runs"), &from, campaign.as_bytes()).status, 201);
    }
    (0..5).for_each(|_| drop(submit_from(&site, "192.0.2.1", "flood")));
    // One would put a newcomer before the whole queue, and the other would put its own submitter behind it.
    site.sql("UPDATE jobs SET turn = CASE id WHEN 2 THEN 1 WHEN 3 THEN 900 ELSE turn + 100 END");
    let own = submit_from(&site, "192.0.2.2", "own");
    submit_from(&site, "192.0.2.3", "new");
    eventually("they are not counted as ahead", || site.status(&own)["queue"]["ahead"] == 2);
    let order: Vec<Value> = (0..5).map(|_| site.lease(&worker)["repro"]["title"].take()).collect();
    assert_eq!(order, ["flood", "flood", "own", "new", "flood"]);
}

#[test]
fn the_fleets_page_shows_every_card_and_what_it_does() {
    let site = Site::start();
    let cards = [Some("H100"), Some("H100"), Some("A100"), Some("L4"), None];
    let [busy, leaving, _, broken, _] = cards.map(|card| join_with(&site, card, &["13.0.88"]));
    site.sql("UPDATE workers SET seen_at = now() + interval '1 hour'");
    site.fleet(&format!("workers/{broken}/set-aside"), &json!({ "reason": "word 7 is wrong", "seconds_in_doubt": 1 }));
    site.fleet(&format!("workers/{leaving}/drain"), &Value::Null);
    site.submit(&repro());
    site.lease(&busy);

    let page = site.get("/fleet");
    let figures = [("Workers", 5), ("Cards", 3), ("Jobs running", 1), ("Jobs queued", 1)];
    for (name, number) in figures {
        page.assert_shows(&[&format!(r#"<dt>{name}</dt><dd class="lead">{number}<"#)]);
    }
    let rows: Vec<&str> = page.text().split(r#"<th scope="row">"#).skip(1).collect();
    let count = |words: [&str; 2]| rows.iter().filter(|row| words.iter().all(|word| row.contains(word))).count();
    for row in [
        ["H100", ">sweep"],
        ["H100", "idle, and about to leave"],
        ["A100", "idle"],
        ["L4", "word 7 is wrong"],
        ["it emulates", "idle"],
    ] {
        assert_eq!((rows.len(), count(row)), (5, 1), "{row:?}");
    }
    let offered = site.get("/api/v1/fleet").json()["offer"]["cards"].take();
    assert_eq!(offered.as_array().unwrap().iter().map(|card| &card["name"]).collect::<Vec<_>>(), ["A100", "H100"]);
}

#[test]
fn a_draining_worker_keeps_its_job_and_gets_no_other() {
    let site = Site::start();
    let worker = site.join("sweep");
    site.submit(&repro());
    let lease = id_of(&site.lease(&worker));
    assert_eq!(site.fleet(&format!("workers/{worker}/drain"), &Value::Null).status, 204);
    let next = site.submit(&repro());
    assert_eq!(site.fleet(&format!("workers/{worker}/lease"), &Value::Null).status, 204);
    assert_eq!(site.write(&lease, "outcome", done_on("H100", "match")), 204);
    assert_eq!(site.status(&next)["waiting"], "No worker is connected.");

    let lease = site.take_sweep();
    assert!(site.runtime.block_on(site.server.revoke_token("test")).unwrap());
    assert_eq!(site.write(&lease, "heartbeat", json!({})), 401);
    eventually("its job is queued again", || site.status(&next)["state"] == "queued");
}

/// As when a later version shares the database.
#[test]
fn a_run_of_an_unknown_kind_is_listed_and_goes_only_to_a_worker_that_knows_it() {
    let site = Site::start();
    let id = site.submit(&repro());
    let refused = site.post(&format!("/api/v1/repros/{id}/runs"), &json!({ "kind": "profile" }));
    assert_eq!((refused.status, &refused.json()["error"]["field"]), (422, &json!("kind")));
    refused.assert_shows(&["`profile` is not one of sweep, injection, bisection, reduction, capture, code"]);

    let run = site.start_run(&id, json!({ "kind": "reduction" }));
    site.sql("UPDATE runs SET kind = 'profile' WHERE kind = 'reduction'");
    site.sql("UPDATE jobs SET kind = 'profile' WHERE kind = 'reduction'");
    site.write(&site.take_sweep(), "outcome", done_on("H100", "match"));
    assert_eq!(site.status(&run)["waiting"], "No connected worker does `profile` jobs.");

    let lease = site.lease(&site.join("profile"));
    assert_eq!(lease["kind"], "profile");
    site.get("/api/v1/fleet").assert_shows(&[r#""running":["profile"]"#]);
    site.get("/fleet").assert_shows(&[">profile</td>"]);
    assert_eq!(site.write(&id_of(&lease), "outcome", json!({ "done": { "hot": 1 } })), 204);
    assert_eq!(site.status(&run)["result"], json!({ "hot": 1 }));
    assert_eq!(site.status(&format!("{id}/runs"))["runs"][0]["kind"], "profile");
    site.get(&format!("/r/{id}")).assert_shows(&[">profile</a>"]);
    site.get(&format!("/r/{run}")).assert_shows(&["<h1>profile</h1>"]);
}
