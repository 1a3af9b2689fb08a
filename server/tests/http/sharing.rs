//! What becomes of a repro after its first sweep: lists, further runs, live views and deletion.

use std::io::{BufRead as _, BufReader};

use serde_json::{Value, json};
use warpdiff_repro::Digest;
use warpdiff_server::Role;

use crate::site::{Site, id_of, repro};

/// Each cell is a toolkit, a target and a status.
pub fn done(cells: &[(&str, &str, &str)]) -> Value {
    let fails = cells.iter().any(|(.., status)| *status != "match");
    let cell = |&(toolkit, arch, status)| json!({ "toolkit": toolkit, "arch": arch, "status": status });
    json!({ "done": {
        "verdict": if fails { "reproduced" } else { "not_reproduced" },
        "cause": fails.then_some("assembler"),
        "headline": if fails { "Lanes are duplicated." } else { "All agree." },
        "cells": cells.iter().map(cell).collect::<Vec<_>>(),
    } })
}

pub fn with_secret(site: &Site, method: &str, path: &str, secret: &Value) -> u16 {
    site.send(method, &format!("/api/v1/repros/{path}"), &[("warpdiff-secret", secret.as_str().unwrap())], &[]).status
}

#[test]
fn a_copy_names_its_original_only_while_that_is_listed() {
    let site = Site::start();
    let original = site.post("/api/v1/repros?listed=true", &repro()).json();
    let id = id_of(&original);
    let copy = id_of(&site.post(&format!("/api/v1/repros?listed=true&forked_from={id}"), &repro()).json());
    (0..2).for_each(|_| assert_eq!(site.write(&site.take_sweep(), "outcome", done(&[])), 204));
    let (page, api) = (format!("/r/{copy}"), format!("/api/v1/repros/{copy}"));
    let run = format!("/runs/{}", site.status(&copy)["run"].as_str().unwrap());
    let mut paths = ["", &run, "/fork", "/share", "/badge.svg"].map(|path| format!("{page}{path}")).to_vec();
    paths.extend(["", &run, "/runs", "/events", "/export/markdown"].map(|path| format!("{api}{path}")));
    paths.extend(["/repros".to_owned(), "/api/v1/repros".to_owned()]);
    let naming_it = || {
        let names_it = |path: &&String| {
            let answer = site.get(path);
            assert_eq!(answer.status, 200, "{path}");
            answer.text().contains(&id)
        };
        paths.iter().filter(names_it).cloned().collect::<Vec<_>>()
    };
    for withdrawal in [format!("{id}/listing"), id.clone()] {
        assert_eq!(with_secret(&site, "PUT", &format!("{id}/listing"), &original["secret"]), 204);
        assert!(naming_it().starts_with(&paths[..2]));
        assert_eq!(with_secret(&site, "DELETE", &withdrawal, &original["secret"]), 204);
        assert_eq!(naming_it(), [""; 0]);
    }
}

#[test]
fn a_run_is_cancelled_by_its_starter_or_the_owner_and_by_nobody_else_at_their_address() {
    let site = Site::start();
    let repro = site.post("/api/v1/repros", &repro()).json();
    let (id, sweep) = (id_of(&repro), site.status(&id_of(&repro))["run"].take());
    let start = |headers: &[(&str, &str)], count: u32| {
        let request = json!({ "kind": "injection", "count": count }).to_string();
        site.send("POST", &format!("/api/v1/repros/{id}/runs"), headers, request.as_bytes()).json()
    };
    let cancel = |run: &Value, headers: &[(&str, &str)]| {
        site.send("POST", &format!("/api/v1/repros/{id}/runs/{}/cancel", run.as_str().unwrap()), headers, &[]).status
    };
    let secret = |created: &Value| created["secret"].as_str().unwrap().to_owned();
    let (first, second) = (start(&[], 1), start(&[], 2));
    assert_eq!(start(&[], 1), json!({ "id": first["id"], "url": first["url"] }));
    for run in [&sweep, &first["id"]] {
        assert_eq!([cancel(run, &[]), cancel(run, &[("warpdiff-secret", &secret(&second))])], [403, 403]);
    }
    assert_eq!(with_secret(&site, "DELETE", &id, &first["secret"]), 403);
    assert_eq!(cancel(&first["id"], &[("warpdiff-secret", &secret(&first))]), 204);
    assert_eq!(cancel(&second["id"], &[("warpdiff-secret", &secret(&repro))]), 204);

    let [ci, other] = ["ci", "other"]
        .map(|name| format!("Bearer {}", site.runtime.block_on(site.server.issue_token(Role::Submit, name)).unwrap()));
    let run = start(&[("authorization", &ci)], 3)["id"].take();
    assert_eq!([&other, &ci].map(|token| cancel(&run, &[("authorization", token)])), [403, 204]);

    let started = site.send("POST", &format!("/r/{id}/runs"), &[], b"kind=injection&count=4");
    let (page, cookie) = (started.header("location").unwrap(), started.header("set-cookie").unwrap());
    assert!(cookie.contains(&format!("Path={page};")));
    let press = |page: &str, cookie| site.send("POST", &format!("{page}/cancel"), &[("cookie", cookie)], &[]).status;
    assert_eq!([press(page, "other=1"), press(page, cookie.split(';').next().unwrap())], [403, 303]);
    let owner = format!("other=1; secret={}", secret(&repro));
    assert_eq!(press(&format!("/r/{id}/runs/{}", sweep.as_str().unwrap()), &owner), 303);
    assert_eq!(site.sql("SELECT string_agg(DISTINCT state, ' ') FROM runs"), "cancelled");
}

#[test]
fn deleting_a_repro_leaves_the_outputs_that_another_shares() {
    let site = Site::start();
    let (doomed, kept) = (site.post("/api/v1/repros?listed=true", &repro()).json(), site.submit(&repro()));
    let lease = site.take_sweep();
    site.upload(&lease, &[b"shared", b"its own"]);
    site.upload(&site.take_sweep(), &[b"shared"]);
    let id = id_of(&doomed);
    assert!(!site.status(&id).to_string().contains(doomed["secret"].as_str().unwrap()));
    assert_eq!(with_secret(&site, "DELETE", &kept, &doomed["secret"]), 403);
    assert_eq!(with_secret(&site, "DELETE", &id, &doomed["secret"]), 204);

    assert_eq!(site.get(&format!("/api/v1/repros/{id}")).status, 404);
    assert_eq!(site.upload(&lease, &[b"late"]), 409);
    assert_eq!(site.get(&format!("/api/v1/repros/{kept}/blobs/{}", Digest::of(b"shared"))).text(), "shared");
    assert_eq!(site.sql("SELECT (SELECT count(*) FROM blobs) || ' ' || (SELECT count(*) FROM listings)"), "1 0");
}

#[test]
fn running_again_tries_the_newest_toolkit_and_keeps_the_history() {
    let site = Site::start();
    let mut pinned = repro();
    pinned["toolkit"] = "13.0".into();
    let id = site.submit(&pinned);
    site.write(&site.take_sweep(), "outcome", done(&[("13.0.88", "sm_90", "mismatch")]));
    let machine = json!({ "toolkits": ["13.0.88", "13.5.1"] });
    let hello = json!({ "name": "w", "version": "0", "kinds": ["sweep"], "machine": machine });
    let worker = id_of(&site.fleet("workers", &hello).json());

    let again = site.start_run(&id, json!({}));
    assert_eq!(site.start_run(&id, json!({ "kind": "sweep" })), again);
    let status = site.status(&id);
    assert_eq!(json!([status["state"], status["report"]["verdict"]]), json!(["queued", "reproduced"]));
    let (link, preview) = (format!("/r/{id}"), r#"og:description" content="Lanes are duplicated.""#);
    site.get(&link).assert_shows(&["<title>Reproduced", preview, "It is being run again", &again]);
    site.get(&format!("{link}/share")).assert_shows(&["The badge: Reproduced"]);
    site.get(&format!("/r/{again}")).assert_shows(&["<title>Queued", "the last result"]);
    let lease = site.lease(&worker);
    assert_eq!(lease["request"], json!({ "newest_toolkit": "13.5.1" }));
    site.write(&id_of(&lease), "outcome", done(&[("13.0.88", "sm_90", "mismatch"), ("13.5.1", "sm_90", "match")]));
    assert!(!site.get(&link).text().contains("being run again"));

    // One that is cancelled hides no result.
    let run = site.post(&format!("/api/v1/repros/{id}/runs"), &json!({})).json();
    with_secret(&site, "POST", &format!("{id}/runs/{}/cancel", id_of(&run)), &run["secret"]);
    assert_eq!(site.status(&id)["state"], "done");
    let history = site.status(&format!("{id}/runs"));
    assert_eq!(history["sentence"], "Still broken in 13.0, fixed in 13.5.");
    let states: Vec<&Value> = history["runs"].as_array().unwrap().iter().map(|run| &run["state"]).collect();
    assert_eq!(states, ["cancelled", "done", "done"]);
}

#[test]
fn a_cancelled_reduction_keeps_its_best_which_can_become_a_repro() {
    let site = Site::start();
    let created = site.post("/api/v1/repros", &repro()).json();
    let run = site.start_run(&id_of(&created), json!({ "kind": "reduction" }));
    let lease = id_of(&site.lease(&site.join("reduction")));
    let mut smaller = repro();
    smaller["block"] = 1.into();
    site.write(&lease, "heartbeat", json!({ "progress": { "best": { "repro": smaller } } }));
    let (cancel, adopt) = (format!("/api/v1/repros/{run}/cancel"), format!("/api/v1/repros/{run}/adopt"));
    assert_eq!(site.post(&adopt, &Value::Null).status, 422);

    let stranger = ("x-forwarded-for", "192.0.2.1");
    assert_eq!(site.send("POST", &cancel, &[stranger], &[]).status, 403);
    let secret = ("warpdiff-secret", created["secret"].as_str().unwrap());
    assert_eq!(site.send("POST", &cancel, &[stranger, secret], &[]).status, 204);
    assert_eq!(site.write(&lease, "heartbeat", json!({})), 409);
    assert_eq!(site.status(&run)["state"], "cancelled");
    assert_eq!(site.status(&id_of(&site.post(&adopt, &Value::Null).json()))["repro"]["block"], 1);
}

#[test]
fn viewers_follow_a_run_to_its_end() {
    let site = Site::start();
    let id = site.submit(&repro());
    let watch = || {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let body = agent.get(format!("{}/api/v1/repros/{id}/events", site.url)).call().unwrap().into_body();
        let lines = BufReader::new(body.into_reader()).lines().map(Result::unwrap);
        lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok())
    };
    let mut viewers = [watch(), watch()];
    assert!(viewers.iter_mut().all(|viewer| viewer.next().unwrap()["state"] == "queued"));
    site.get("/metrics").assert_shows(&["warpdiff_live_viewers 2\n"]);
    let lease = site.take_sweep();
    site.write(&lease, "heartbeat", json!({ "progress": { "cells": [{ "printed": "a\r\n\ndata: b" }] } }));
    assert!(viewers.iter_mut().all(|viewer| viewer.any(|status| status["progress"]["cells"][0].is_object())));
    site.write(&lease, "outcome", done(&[]));
    for viewer in viewers.into_iter().chain([watch()]) {
        assert_eq!(viewer.last().unwrap()["report"]["verdict"], "not_reproduced");
    }
}
