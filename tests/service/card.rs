//! A running service on a real card, where a sweep is dealt out over the contexts that are warm.

use serde_json::{Value, json};

use crate::support::{Service, children_of, eventually, up};

const ARCHS: [&str; 4] = ["sm_75", "sm_80", "sm_86", "sm_89"];

/// Right but for what `slip` does.
fn repro(slip: &str) -> Value {
    json!({
        "source": "k.cu",
        "block": [32, 64],
        "arch": ARCHS,
        "args": [{ "name": "out", "type": "i32", "len": 32, "expect": "i" }],
        "files": { "k.cu": format!("__global__ void k(int *out) {{
            int i = threadIdx.x;
            if (i >= 32) return;
            out[i] = i;
            {slip}
        }}") },
    })
}

fn statuses_on_the_card(service: &Service, repro: &Value) -> Vec<Value> {
    let report = service.finished(&service.post("repros", repro))["report"].take();
    let cells = report["cells"].as_array().unwrap().iter().filter(|cell| cell["engine"] == "gpu");
    cells.map(|cell| cell["status"].clone()).collect()
}

fn waiting_contexts(worker: u32) -> Vec<u32> {
    let has_context = |pid: &u32| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("__child\0gpu"))
    };
    let now = || children_of(worker).into_iter().filter(has_context).collect::<Vec<_>>();
    eventually("the contexts wait", || {
        let contexts = now();
        // The last may still be starting, and nothing shows when it has.
        std::thread::sleep(std::time::Duration::from_secs(2));
        (contexts.len() >= 3 && contexts == now()).then_some(contexts)
    })
}

#[test]
#[ignore = "needs a GPU"]
fn each_build_gets_its_own_answer_in_whichever_context_it_runs() {
    let data = tempfile::tempdir().unwrap();
    let service = Service::start(&mut up(data.path()));
    let worker = service.process.child_named("warpdiff");
    let faulty = repro(
        "if (__CUDA_ARCH__ == 800 && blockDim.x == 32) __trap();
         if (__CUDA_ARCH__ == 860 && blockDim.x == 64) out[i] = -1;",
    );
    let right = ["match"; 8];
    let mut wrong = right;
    (wrong[2], wrong[5]) = ("fault", "mismatch");
    eventually("a sweep uses up a context for each build, but not the last", || {
        let contexts = waiting_contexts(worker);
        assert_eq!(statuses_on_the_card(&service, &repro("")), right);
        let left = waiting_contexts(worker).iter().filter(|pid| contexts.contains(pid)).count();
        (left == contexts.len().saturating_sub(ARCHS.len()).max(1)).then_some(())
    });
    assert_eq!(statuses_on_the_card(&service, &faulty), wrong);
    assert_eq!(statuses_on_the_card(&service, &repro("")), right);
}

#[test]
#[ignore = "needs a GPU"]
fn a_paste_in_the_form_runs_on_the_card_and_its_pages_say_so() {
    let data = tempfile::tempdir().unwrap();
    let service = Service::start(&mut up(data.path()));
    let text = |path: &str| String::from_utf8(service.bytes(path)).unwrap();
    let manifest = r#"block = [32, 48]
        threads = 96
        args = [{ name = "out", len = 96, expect = "i" }]"#;
    let source = "__global__ void k(int *out) { int i = blockIdx.x * 32 + threadIdx.x; if (i < 96) out[i] = i; }";
    let id = service.submit_form(&[("source", source), ("manifest", manifest)]);
    let status = service.finished(&id);
    let fleet: Value = serde_json::from_str(&text("/api/v1/fleet")).unwrap();
    let card = fleet["offer"]["cards"][0]["name"].as_str().unwrap();
    let cells = status["report"]["cells"].as_array().unwrap();
    let ran = |cell: &&Value| cell["engine"] == "gpu" && cell["status"] != "skipped";
    for cell in cells.iter().filter(ran) {
        let expected = if cell["block"][0] == 32 { "match" } else { "mismatch" };
        assert_eq!(json!([cell["device"], cell["status"]]), json!([card, expected]));
    }
    let wrong = cells.iter().position(|cell| cell["engine"] == "gpu" && cell["status"] == "mismatch").unwrap();
    let page = service.page(&id);
    assert!(page.contains("<title>Reproduced") && page.contains(card) && !page.contains("No GPU ran this"), "{page}");
    let run = status["run"].as_str().unwrap();
    assert!(service.page(&format!("{id}/runs/{run}/cells/{wrong}")).contains(&format!("GPU: {card}")));
    assert!(text("/fleet").contains(card));
    // Two blocks of 48 reach the first 80 elements, and the rest are never written.
    let csv = text(&format!("/api/v1/repros/{id}/export/csv?cell=gpu+mismatch"));
    assert!(csv.contains("\n79,79,79\n") && !csv.contains("\n80,80,80\n"), "{csv}");

    // With nothing but a paste, the launch is guessed.
    let id = service.submit_form(&[("source", include_str!("../pastes/samples/saxpy.cu"))]);
    let report = service.finished(&id)["report"].take();
    assert_eq!(report["verdict"], "not_reproduced");
    assert!(report["cells"].as_array().unwrap().iter().any(|cell| cell["device"] == card && cell["status"] == "match"));
}

#[test]
#[ignore = "needs a GPU"]
fn a_sweep_that_hangs_gives_way_on_the_card_and_still_tells_where() {
    let data = tempfile::tempdir().unwrap();
    let service = Service::start(&mut up(data.path()));
    // A minute on the card's clock, so that it ends even if nothing stops it.
    let mut hanging = repro("if (blockDim.x == 64) for (long long t = clock64(); clock64() - t < 100000000000;);");
    hanging["timeout"] = 3.into();
    let long = [(); 2].map(|()| service.post("repros", &hanging));
    long.iter().for_each(|id| drop(service.status_when(id, |status| status["state"] == "running")));
    assert_eq!(statuses_on_the_card(&service, &repro("")), ["match"; 8]);
    assert!(long.iter().all(|id| service.json(id)["state"] == "running"));
    for id in long {
        let report = service.finished(&id)["report"].take();
        for cell in report["cells"].as_array().unwrap().iter().filter(|cell| cell["engine"] == "gpu") {
            let expected: &[&str] = if cell["block"][0] == 32 { &["match"] } else { &["timeout", "skipped"] };
            assert!(expected.contains(&cell["status"].as_str().unwrap()), "{cell}");
        }
        assert_eq!(json!([report["verdict"], report["depends_on"]]), json!(["reproduced", ["block"]]));
    }
}
