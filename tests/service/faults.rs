//! Nothing is lost, whatever dies.

use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};
use warpdiff_server::postgres::PrivatePostgres;

use crate::support::{Process, TOKEN, eventually, is_alive, serve, signal, warpdiff};

const BATCH: usize = 25;

enum Fault {
    KillWorker(usize),
    KillServer,
    RestartPostgres,
    FreezeWorker,
}

/// PTX, which is quick to build. Each has its own answer, so that no result can pass for another's.
fn repro(number: usize) -> Value {
    let source = format!(
        ".version 7.8\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 out) {{\n\
        .reg .b64 %to;\nld.param.u64 %to, [out];\nst.u32 [%to], {number};\nret;\n}}"
    );
    let args = json!([{ "type": "u32", "len": 1, "expect": number }]);
    json!({ "source": "k.ptx", "block": 1, "args": args, "files": { "k.ptx": source } })
}

/// Tries until the server accepts it.
fn submit(url: &str, number: usize) -> String {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    eventually("the repro is accepted", || {
        let mut response = agent.post(format!("{url}/api/v1/repros")).send(repro(number).to_string()).ok()?;
        Some(serde_json::from_reader::<_, Value>(response.body_mut().as_reader()).ok()?["id"].as_str()?.to_owned())
    })
}

#[test]
fn two_hundred_repros_each_end_with_one_report_while_everything_is_killed() {
    use Fault::*;
    let (runtime, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let start_postgres = || runtime.block_on(PrivatePostgres::start(folder.path())).unwrap();
    let mut postgres = Some(start_postgres());
    let mut service = serve(folder.path(), "127.0.0.1:0");
    let (url, scratch) = (service.url.clone(), tempfile::tempdir().unwrap());
    let start_worker = || {
        let mut worker = warpdiff(&["worker", "--server", &url]);
        Process::start(worker.env("WARPDIFF_WORKER_TOKEN", TOKEN).env("TMPDIR", scratch.path()))
    };
    let mut workers = [start_worker(), start_worker()];
    let (mut ids, mut children) = (Vec::new(), Vec::new());

    let faults = [
        KillWorker(0),
        KillServer,
        RestartPostgres,
        FreezeWorker,
        KillWorker(1),
        RestartPostgres,
        KillServer,
        KillWorker(0),
    ];
    for fault in faults {
        ids.extend((ids.len()..ids.len() + BATCH - 5).map(|number| submit(&url, number)));
        service.finished(&ids[ids.len() - 18]);
        let (url, numbers) = (&url, ids.len()..ids.len() + 5);
        thread::scope(|scope| {
            let meanwhile = scope.spawn(move || numbers.map(|number| submit(url, number)).collect::<Vec<_>>());
            children.extend(workers.iter().flat_map(Process::children));
            match fault {
                KillWorker(which) => {
                    workers[which].stop(Signal::KILL);
                    workers[which] = start_worker();
                }
                KillServer => {
                    service.process.stop(Signal::KILL);
                    service = serve(folder.path(), url.trim_start_matches("http://"));
                }
                RestartPostgres => {
                    runtime.block_on(postgres.take().unwrap().stop());
                    postgres = Some(start_postgres());
                }
                FreezeWorker => {
                    signal(workers[0].id(), Signal::STOP);
                    ids.iter().for_each(|id| drop(service.finished(id)));
                    signal(workers[0].id(), Signal::CONT);
                }
            }
            ids.extend(meanwhile.join().unwrap());
        });
    }

    assert_eq!(ids.len(), 200);
    let mut retried = 0;
    for (number, id) in ids.iter().enumerate() {
        let status = service.finished(id);
        retried += usize::from(status["attempts"] != 1);
        assert_eq!(service.json(&format!("{id}/runs"))["runs"].as_array().unwrap().len(), 1);
        assert!(status["report"]["verdict"] == "not_reproduced" && status["report"]["partial"] == false, "{status}");
        for cell in status["report"]["cells"].as_array().unwrap() {
            let digest = cell["outputs"][0]["digest"].as_str().unwrap();
            assert_eq!(service.bytes(&format!("/api/v1/repros/{id}/blobs/{digest}")), (number as u32).to_le_bytes());
        }
    }
    assert!(retried > 0, "no fault met a running job");

    children.extend(workers.iter().flat_map(Process::children));
    assert!(workers.iter_mut().all(|worker| worker.stop(Signal::TERM).success()));
    eventually("every child has ended", || (!children.iter().any(|&pid| is_alive(pid))).then_some(()));
    service.process.stop(Signal::TERM);
    runtime.block_on(postgres.unwrap().stop());
}
