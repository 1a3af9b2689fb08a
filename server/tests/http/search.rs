//! Finding the listed repros.

use serde_json::{Value, json};

use crate::sharing::{done, with_secret};
use crate::site::{Site, eventually, id_of, repro};

/// `query` is not encoded yet.
fn found(site: &Site, query: &str) -> Vec<Value> {
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let mut found = site.get(&format!("/api/v1/repros?{query}")).json();
    found["repros"].as_array_mut().expect(&query).iter_mut().map(|repro| repro["title"].take()).collect()
}

#[test]
fn only_listed_repros_are_found_and_those_of_earlier_versions_too() {
    let site = Site::start();
    let submit = |mut repro: Value, title: &str, query: &str, cells| {
        repro["title"] = title.into();
        let created = site.post(&format!("/api/v1/repros{query}"), &repro).json();
        site.write(&site.take_sweep(), "outcome", done(cells));
        created
    };
    let mixed = [("13.0.88", "sm_90a", "mismatch"), ("13.5.1", "sm_80", "match")];
    let mut rich = repro();
    rich["notes"] = "在sm_86上共享内存越界。カーネルが止まる".into();
    rich["files"]["tile.cuh"] = "void stage() { cudaMemcpyAsync(layernorm); __syncthreads(); }".into();
    let public = id_of(&submit(rich, "any_of is wrong", "?listed=true", &mixed));
    let private = submit(repro(), "Größe", &format!("?forked_from={public}"), &mixed[1..]);
    assert_eq!(found(&site, ""), ["any_of is wrong"]);

    let listing = format!("{}/listing", id_of(&private));
    assert_eq!(with_secret(&site, "PUT", &listing, &json!("a guess")), 403);
    assert_eq!(with_secret(&site, "PUT", &listing, &private["secret"]), 204);
    let check = || {
        assert_eq!(found(&site, "q=global&verdict=&cause=").len(), 2);
        let words = "q=ANY_OF,q=lanes dupl,q=tile.cuh,q=memcpy,q=norm,q=threads,q=yncthread,q=ＳＹＮＣ,q=sm_86";
        let unspaced = "q=内存,q=越,q=共享内存越界,q=カーネル,q=止まる";
        let filters = "verdict=reproduced,cause=assembler,target=9.0,target=H100,target=sm_90a,toolkit=CUDA 13.0";
        for query in [words, unspaced, filters].iter().flat_map(|list| list.split(',')) {
            assert_eq!(found(&site, query), ["any_of is wrong"], "{query}");
        }
        for query in
            ["q=größe", "q=GRO\u{308}ßE", "target=A100&verdict=not_reproduced", "toolkit=13.5.1&verdict=not_reproduced"]
        {
            assert_eq!(found(&site, query), ["Größe"], "{query}");
        }
        for query in
            ["q='\0\\ | nothing", "q=syncthreadz", "q=内越", "q=yn", "target=sm_80", "toolkit=13.5", "target=B200"]
        {
            assert_eq!(found(&site, query), [""; 0], "{query}");
        }
    };
    check();
    for field in ["verdict", "target", "toolkit"] {
        assert_eq!(site.get(&format!("/api/v1/repros?{field}=maybe")).json()["error"]["field"], field);
    }

    // Those of an earlier version are indexed anew by the next server that starts, even beside one that is unreadable.
    site.sql(
        "UPDATE listings SET index_version = 0, repro_words = 'any of', report_words = '', tags = '{target=sm_80}'",
    );
    site.sql(
        "WITH added AS (INSERT INTO repros (id, title, document, manifest, toolkits, secret_hash)
                        SELECT n, 'filler', CASE WHEN n = 600 THEN 'x' ELSE document END, manifest, '{}', ''
                        FROM generate_series(1, 600) AS n, (SELECT * FROM repros LIMIT 1) AS any_one RETURNING id)
         INSERT INTO listings (repro_id, repro_words, index_version)
         SELECT id, 'filler', CASE WHEN id = '600' THEN 0 ELSE 1000 END FROM added",
    );
    site.start_another();
    eventually("both are indexed", || site.sql("SELECT count(*)::text FROM listings WHERE index_version = 0") == "1");
    // They now lie behind the latest few hundred, where only the indexes reach.
    check();
    let (mut pages, mut next) = (Vec::new(), json!(""));
    while !next.is_null() {
        let mut page = site.get(&format!("/api/v1/repros?before={}", next.to_string().trim_matches('"'))).json();
        pages.push(page["repros"].as_array().unwrap().len());
        next = page["next"].take();
    }
    assert_eq!(pages, [&[30; 20][..], &[2]].concat());

    // A fork must not give away the link of an original that is not public.
    assert_eq!(site.status(&id_of(&private))["forked_from"], public);
    let fork = id_of(&submit(repro(), "fork", &format!("?forked_from={}", id_of(&private)), &mixed));
    assert_eq!(with_secret(&site, "DELETE", &listing, &private["secret"]), 204);
    assert!(site.status(&fork)["forked_from"].is_null());
}
