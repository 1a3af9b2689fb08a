//! A repro against its edited copy, and who may see that.

use serde_json::json;

use crate::sharing::{done, with_secret};
use crate::site::{Site, id_of, repro};

#[test]
fn a_comparison_takes_both_links_or_the_copys_secret_or_a_listed_original() {
    let site = Site::start();
    let finish = |status| site.write(&site.take_sweep(), "outcome", done(&[("13.0.88", "sm_90", status)]));
    let created = site.post("/api/v1/repros", &repro()).json();
    let (original, mut edited) = (id_of(&created), repro());
    finish("mismatch");
    edited["files"]["k.cu"] = "__global__ void k(int *out) {\n    *out = 2; // <b>\n}\n".into();
    let made = site.post(&format!("/api/v1/repros?forked_from={original}"), &edited).json();
    let (copy, secret) = (id_of(&made), made["secret"].as_str().unwrap());
    let (api, page) = (format!("/api/v1/repros/{copy}/changes"), format!("/r/{copy}/changes/{original}"));
    let early = site.get(&page);
    assert_eq!(early.status, 409);
    early.assert_shows(&["The copy has no report", "Try again", &format!(r#"href="/r/{copy}">Back to the repro"#)]);
    finish("match");

    site.get(&page).assert_shows(&["<title>Fixed", " gone<", "+     *out = 2; // &#60;b&#62;", "read both repros"]);
    let changes = site.get(&format!("{api}?from={}/r/{original}", site.url)).json();
    assert_eq!(json!([changes["comparison"]["outcome"], changes["url"]]), json!(["fixed", site.url.clone() + &page]));
    assert!(changes["markdown"].as_str().unwrap().contains(&page));
    assert_eq!(site.send("GET", &api, &[("warpdiff-secret", secret)], &[]).json(), changes);
    let leads_to = |path: &str, cookie: &str| {
        site.send("GET", path, &[("cookie", cookie)], &[]).header("location").map(String::from)
    };
    assert_eq!(leads_to(&format!("/r/{copy}/changes"), &format!("secret={secret}")).unwrap(), page);
    assert_eq!(leads_to(&format!("/r/{original}/copies?link={copy}"), "").unwrap(), page);
    assert_eq!(leads_to(&format!("/r/{copy}/copies?link={original}&role=original"), "").unwrap(), page);

    // Neither gives away the other, even to the original's submitter.
    let owner = format!("secret={}", created["secret"].as_str().unwrap());
    let tells = |id: &str, other: &str| {
        let paths =
            ["/r/ID", "/r/ID/changes", "/r/ID/copies", "/r/ID/copies?role=original", "/api/v1/repros/ID/changes"];
        let answers = paths.map(|path| site.send("GET", &path.replace("ID", id), &[("cookie", &owner)], &[]));
        answers.map(|answer| format!("{:?}{}", answer.headers, answer.text()).contains(other))
    };
    assert_eq!([tells(&copy, &original), tells(&original, &copy)], [[false; 5]; 2]);
    assert_eq!(site.get(&api).json()["error"]["field"], "from");
    with_secret(&site, "PUT", &format!("{original}/listing"), &created["secret"]);
    assert_eq!([tells(&copy, &original), tells(&original, &copy)], [[true, true, false, false, true], [false; 5]]);
    with_secret(&site, "PUT", &format!("{copy}/listing"), &made["secret"]);
    site.get(&format!("/r/{original}/copies")).assert_shows(&[&page]);

    site.sql("UPDATE runs SET doubt = 'A card failed.'");
    assert!(site.get(&api).json()["markdown"].as_str().unwrap().contains("run is in doubt"));
    with_secret(&site, "DELETE", &original, &created["secret"]);
    assert!(site.get(&page).status == 404 && !site.get(&format!("/r/{copy}")).text().contains("Did the fix work"));
}
