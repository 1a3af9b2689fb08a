//! From a submission to its page.

use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Service, assert_exit, example, up};

#[test]
fn a_pasted_kernel_becomes_a_link_that_outlives_the_server() {
    let data = tempfile::tempdir().unwrap();
    let mut service = Service::start(&mut up(data.path()));
    let id = service.submit_form(&[
        ("source", &std::fs::read_to_string(example("leader-lane/count.cu")).unwrap().replace('\n', "\r\n")),
        ("block", "32x32, 16x16, 8x8"),
        ("threads", "128, 128"),
        ("args", r#"name = "count", type = "u64", len = 1, fill = 0"#),
        ("arch", "sm_75, sm_90"),
    ]);
    let report = service.finished(&id)["report"].take();
    assert_eq!((&report["verdict"], &report["depends_on"]), (&json!("reproduced"), &json!(["block"])));

    let emulated = report["cells"].as_array().unwrap().iter().filter(|cell| cell["engine"] == "emulator");
    let counts = emulated.map(|cell| {
        let digest = cell["outputs"][0]["digest"].as_str().unwrap();
        let bytes = service.bytes(&format!("/api/v1/repros/{id}/blobs/{digest}"));
        (cell["block"][0].as_u64().unwrap(), u64::from_le_bytes(bytes.try_into().unwrap()))
    });
    let mut counts: Vec<_> = counts.collect();
    counts.sort_unstable();
    assert_eq!(counts, [(8, 65536), (8, 65536), (16, 32768), (16, 32768), (32, 16384), (32, 16384)]);
    let ptx = service.bytes(&format!("/api/v1/repros/{id}/blobs/{}", report["cells"][0]["ptx"].as_str().unwrap()));
    assert!(String::from_utf8(ptx).unwrap().contains(".entry"));

    let page = service.page(&id);
    for text in ["Reproduced", "twice too high", "Emulated", "sm_75", ">block 16x16<", "<td>16384</td><td>65536</td>"] {
        assert!(page.contains(text), "no `{text}` in:\n{page}");
    }

    assert!(service.process.stop(Signal::TERM).success());
    let restarted = Service::start(&mut up(data.path()));
    assert_eq!(restarted.page(&id).replace(&restarted.url, &service.url), page);
}

fn write_repro(folder: &Path, element: &str, body: &str) {
    let source = format!("#include <stdio.h>\n__global__ void k(int *out) {{\n    {body}\n}}\n");
    let args = format!("[{{ name = \"out\", type = \"{element}\", len = 1, expect = 1 }}]");
    std::fs::write(folder.join("k.cu"), source).unwrap();
    std::fs::write(folder.join("repro.toml"), format!("source = \"k.cu\"\nblock = 1\narch = \"sm_80\"\nargs = {args}"))
        .unwrap();
}

#[test]
fn submit_prints_the_link_and_exits_by_the_verdict() {
    let (data, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let service = Service::start(&mut up(data.path()));
    let submit = |element, body, options: &[&str]| {
        write_repro(folder.path(), element, body);
        service.submit(folder.path(), options)
    };
    let page_of = |stdout: &[u8]| {
        let link = str::from_utf8(stdout).unwrap().lines().next().unwrap();
        service.page(link.strip_prefix(&format!("{}/r/", service.url)).unwrap())
    };

    let right = submit("i32", r#"*out = 1; printf("<b>%c\n", 0);"#, &["--wait"]);
    assert_exit(&right, 0, "/r/");
    assert!(page_of(&right.stdout).contains("&#60;b&#62;"));

    let wrong = submit("i32", "*out = 2;", &["--wait", "--json"]);
    assert_exit(&wrong, 1, "/r/");
    assert_eq!(serde_json::from_slice::<Value>(&wrong.stdout).unwrap()["verdict"], "reproduced");

    let uncompilable = submit("i32", "*out = nonsense;", &["--wait"]);
    assert_exit(&uncompilable, 125, "nonsense");
    let page = page_of(&uncompilable.stdout);
    assert!(page.contains("Inconclusive") && page.contains("k.cu(3): error"), "{page}");

    // Only the compiler knows that `out` holds ints, so the server accepts this and a worker rejects it.
    let mistyped = submit("f32", "*out = 1;", &["--wait"]);
    assert_exit(&mistyped, 2, "args[0]");
    assert!(page_of(&mistyped.stdout).contains("Rejected"));
    assert_exit(&submit("i33", "*out = 1;", &[]), 2, "args[0]");

    let created: Value = serde_json::from_slice(&submit("i32", "*out = 1;", &["--json"]).stdout).unwrap();
    let id = created["id"].as_str().unwrap();
    let campaign = service.post(&format!("repros/{id}/runs"), &json!({ "kind": "injection", "count": 8 }));
    let result = service.finished(&format!("{id}/runs/{campaign}"))["result"].take();
    assert_eq!(result["injected"].as_u64().unwrap() + result["not_injected"].as_u64().unwrap(), 8);
}
