//! The open repros, tried with a toolkit that the operator added.

use serde_json::{Value, json};

use crate::sharing::{done, with_secret};
use crate::site::{Site, eventually, id_of, repro};

const OLD: &str = "13.0.88";
const NEW: &str = "13.5.79";

#[test]
fn open_repros_meet_a_new_toolkit_when_nobody_else_waits_and_keep_their_verdicts() {
    let site = Site::start();
    let hello = json!({ "name": "w", "version": "0", "kinds": ["sweep"], "machine": { "toolkits": [OLD] } });
    let [worker, outdated] = [(); 2].map(|()| id_of(&site.fleet("workers", &hello).json()));
    site.sql("UPDATE workers SET seen_at = now() + interval '1 hour'");
    let submit = |title: &str| {
        let mut repro = repro();
        repro["title"] = title.into();
        site.post("/api/v1/repros?listed=true", &repro).json()
    };
    // It tells of the new toolkit with its next lease.
    let take =
        || site.fleet(&format!("workers/{worker}/lease"), &json!({ "toolkits": { OLD: [90], NEW: [90] } })).json();
    let [_, cancelled, skipped, _, fixed] = ["closed", "cancelled", "skipped", "same", "fixed"].map(|title| {
        let (created, status) = (submit(title), if title == "closed" { "match" } else { "mismatch" });
        site.write(&id_of(&take()), "outcome", done(&[(OLD, "sm_90", status)]));
        created
    });
    let provisional = || site.sql("SELECT count(*)::text FROM runs WHERE provisional AND state = 'open'");
    let outcomes = || -> Value {
        let recheck = site.runtime.block_on(site.server.recheck(Some("13.5"))).unwrap().unwrap();
        recheck.repros.into_iter().map(|it| (it.title, json!([it.outcome, it.changed]))).collect()
    };

    submit("a person's");
    assert_eq!(site.runtime.block_on(site.server.find_toolkit("13.5")).unwrap().as_deref(), Some(NEW));
    assert_eq!(site.runtime.block_on(site.server.start_recheck(NEW)).unwrap(), 4);
    // Each server looks for room as it starts, and then several times a second.
    site.start_another();
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(provisional(), "0");
    assert_eq!(take()["repro"]["title"], "a person's");

    eventually("one is queued", || provisional() == "1");
    let (id, link) = (id_of(&fixed), format!("/r/{}", id_of(&fixed)));
    let status = site.status(&format!("{id}?wait=true"));
    assert_eq!(json!([status["state"], status["report"]["verdict"]]), json!(["done", "reproduced"]));
    site.get(&link).assert_shows(&["<title>Reproduced", "Run again", "Recheck with CUDA 13.5.79"]);
    // It is first in the queue, but only for a worker with the toolkit.
    assert_eq!(site.status(&id_of(&submit("another's")))["queue"]["ahead"], 1);
    assert_eq!(site.lease(&outdated)["repro"]["title"], "another's");

    for (title, status) in [("fixed", "match"), ("same", "fault"), ("skipped", "skipped")] {
        let lease = take();
        assert_eq!(json!([lease["repro"]["title"], lease["request"]]), json!([title, { "toolkits": [OLD, NEW] }]));
        assert_eq!(provisional(), "1");
        let cells = [(OLD, "sm_90", if status == "skipped" { "match" } else { "mismatch" }), (NEW, "sm_90", status)];
        let mut outcome = done(&cells);
        if status == "skipped" {
            outcome["done"]["verdict"] = "not_reproduced".into();
        }
        site.write(&id_of(&lease), "outcome", outcome);
    }
    take();
    let run = site.status(&format!("{}/runs", id_of(&cancelled)))["runs"][0].take();
    with_secret(&site, "POST", &format!("{}/runs/{}/cancel", id_of(&cancelled), id_of(&run)), &cancelled["secret"]);
    let expected = json!({
        "fixed": ["fixed", true], "same": ["still_fails", false],
        "skipped": ["not_tested", false], "cancelled": ["not_tested", false],
    });
    assert_eq!(outcomes(), expected);
    site.get(&link).assert_shows(&["Still broken in 13.0, fixed in 13.5.", "13.5.79"]);

    // A run that could not try the toolkit replaces no verdict, and is tried again on the next request.
    let id = id_of(&skipped);
    for (path, says) in
        [("/r/ID", "<title>Reproduced"), ("/r/ID/badge.svg", ">reproduced"), ("/api/v1/repros/ID", "Lanes")]
    {
        site.get(&path.replace("ID", &id)).assert_shows(&[says]);
    }
    assert_eq!(site.status(&id)["report"]["verdict"], "reproduced");
    assert_eq!(site.get("/api/v1/repros?q=skipped").json()["repros"][0]["summary"]["verdict"], "reproduced");
    submit("in the way");
    assert_eq!(site.runtime.block_on(site.server.start_recheck(NEW)).unwrap(), 2);
    assert_eq!(site.runtime.block_on(site.server.stop_recheck("13.5")).unwrap(), 2);
}
