use serde_json::json;
use warpdiff_repro::report::{Cell, Status, Verdict};
use warpdiff_repro::{Report, Repro};

use super::*;
use crate::environment::Environment;

const PROGRAM: &str = "#define N 4\n__global__ void k(int* p) {\n  p[N] = 1;\n}\nint main() {\n  k<<<1, 8>>>(0);\n}\n";
const SCRIPT: &str = "from numba import cuda\n@cuda.jit\ndef k(p):\n    if p:\n        p[0] += 1\n\nk[1, 8](0)\n";

fn thread(posts: &[(&str, &str)]) -> Thread {
    let post = |(at, (author, text)): (usize, &(&str, &str))| {
        Post::new(format!("#{at}"), (*author).into(), *author == "owner", text, at > 0)
    };
    Thread { title: "Title".into(), posts: posts.iter().enumerate().map(post).collect() }
}

fn fenced(code: &str) -> String {
    format!("Here:\n```\n{code}\n```\n")
}

/// Answers each repro with a report that the test makes up.
struct Scripted<F>(F, Vec<Repro>);

impl<F: Fn(&Repro) -> Report> Runner for Scripted<F> {
    type Error = ();

    fn run(&mut self, repro: &Repro, _: Option<&Ran>) -> Result<Result<Ran, String>, ()> {
        self.1.push(repro.clone());
        Ok(Ok(Ran { report: self.0(repro), link: None, comparison_link: None }))
    }
}

fn answered(thread: &Thread, report: impl Fn(&Repro) -> Report) -> (String, Vec<Repro>) {
    let (reading, mut runner) = (Reading::of(thread), Scripted(report, Vec::new()));
    (Answer::new(&reading, &mut runner).unwrap().comment(reading.digest("")), runner.1)
}

fn report(verdict: Verdict, status: Status) -> Report {
    Report {
        verdict,
        cells: vec![Cell { status, repeats: status.counts().into(), ..Cell::default() }],
        ..Report::default()
    }
}

fn source(repro: &Repro) -> String {
    let repro = warpdiff_paste::prepare(repro).unwrap().repro;
    let text = repro.files()[repro.source_name()].text();
    text.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_environment_is_read_as_people_and_their_tools_state_it() {
    let smi =
        "| NVIDIA-SMI 535.183.06   Driver Version: 535.183.06   CUDA Version: 12.2 |\n| 0  Tesla V100-SXM2...  On |";
    let collected = "PyTorch version: 2.5.1+cu124\nCUDA used to build PyTorch: 12.4\nCUDA runtime version: Could not collect\n\
        GPU models and configuration: \nGPU 0: Quadro RTX 6000\nNvidia driver version: 560.35.05\n[pip3] triton==3.1.0";
    for (text, line) in [
        (smi, "V100 (sm_70), driver 535.183.06"),
        ("It is cuda 12.\n```\nCuda compilation tools, release 12.0, V12.0.140\n```", "CUDA 12.0"),
        (collected, "Quadro RTX (sm_75), CUDA 12.4, driver 560.35.05, torch 2.5.1+cu124, triton 3.1.0"),
        (
            "CuPy Version : 13.4.1\nCUDA Driver Version : 13000\nCUDA Runtime Version : 12080\nDevice 0 Compute Capability : 89",
            "sm_89, CUDA 12.8, cupy 13.4.1",
        ),
        ("Wrong with CUDA (12.6+), right with CUDA<=12.2, on my 4090", "RTX 4090 (sm_89), CUDA 12.6, CUDA 12.2"),
        (
            "### CUDA version\n\n11.8\n\n### GPU\n\n<!-- such as\nA100 -->\n_No response_\n- [ ] H100\nCard [e.g. T4]",
            "CUDA 11.8",
        ),
        (
            "Only supported for sm_70 and up.\nBuilt for sm_50 sm_60 sm_70. GTX 980ti, on Ubuntu with 10.2 Cuda.",
            "GTX 980 (sm_52), CUDA 10.2",
        ),
        ("```\n// nvcc -arch=sm_80\n__global__ void k(T4 A10) {}\n```", "sm_80"),
    ] {
        assert_eq!(Environment::of(thread(&[("reporter", text)]).posts.iter()).line(), line, "{text}");
    }
}

#[test]
fn a_reply_edits_the_repro_in_any_of_the_usual_ways() {
    let (program, script) = (PROGRAM.replace("p[N]", "p[0]"), SCRIPT.replace("+= 1", "= 1").replace("\n\n", "\n"));
    let replaced = |old: &str, word: &str, new: &str| format!("```\n{old}\n```\n{word}\n```\n{new}\n```");
    for (original, reply, expected) in [
        (PROGRAM, fenced(&program), Some(program.clone())),
        (PROGRAM, fenced("__global__ void k(int* p) {\n  p[0] = 1;\n}"), Some(program.clone())),
        (
            PROGRAM,
            fenced("#define N 0\n__global__ void k(int* p) {\n  p[N] = 1;\n}"),
            Some(PROGRAM.replace("N 4", "N 0")),
        ),
        (
            PROGRAM,
            fenced("@@ -1 +1 @@\n __global__ void k(int* p) {\n-  p[N] = 1;\n+  p[0] = 1;\n }"),
            Some(program.clone()),
        ),
        (PROGRAM, replaced("p[N] = 1;", "should be:", "p[0] = 1;"), Some(program.clone())),
        (SCRIPT, replaced("p[0] = 1", "Instead of:", "p[0] += 1"), Some(script.clone())),
        (SCRIPT, fenced("def k(p):\n    if p:\n        p[0] = 1"), Some(script.clone())),
        (PROGRAM, fenced(&PROGRAM.replace("  ", "\t")), None),
        (PROGRAM, fenced("__global__ void k(int* p) {\n  // ...\n}"), None),
        (PROGRAM, fenced("__global__ void other() {}\nint main() { other<<<2, 2>>>(); }"), None),
        (PROGRAM, fenced("__global__ void k() { printf(\"works\"); }"), None),
        (PROGRAM, fenced("-}\n+};"), None),
        (PROGRAM, format!("> {}", fenced(&program).replace('\n', "\n> ")), None),
    ] {
        let thread = thread(&[("reporter", &fenced(original)), ("helper", &reply)]);
        let (_, run) = answered(&thread, |_| report(Verdict::Reproduced, Status::Fault));
        assert_eq!(run.get(1).map(source), expected, "{reply}");
    }
}

#[test]
fn a_later_post_speaks_for_the_report_only_if_it_is_the_reporters_or_shows_the_fault() {
    let by_word = |repro: &Repro| match source(repro) {
        text if text.contains("bad") => report(Verdict::Reproduced, Status::Fault),
        text if text.contains("good") => report(Verdict::NotReproduced, Status::Match),
        _ => report(Verdict::Inconclusive, Status::CompileError),
    };
    for (author, word, verdict, place) in [
        ("reporter", "good", "**Not reproduced.**", "[this comment](#1)"),
        ("owner", "bad", "**Reproduced.**", "[this comment](#1)"),
        ("owner", "good", "**Inconclusive.**", "the issue"),
        ("stranger", "bad", "**Inconclusive.**", "the issue"),
    ] {
        let thread = thread(&[("reporter", &fenced(PROGRAM)), (author, &fenced(&PROGRAM.replace('N', word)))]);
        let (comment, _) = answered(&thread, by_word);
        assert!(comment.contains(verdict) && comment.contains(&format!("about the program in {place}")), "{comment}");
    }
}

#[test]
fn named_listings_are_files_and_the_reporters_toolkit_is_tried_first() {
    let issue = format!("CUDA 12.1\n```\n#include \"a.h\"\n{PROGRAM}```\n`a.h`:\n```\nconst int A = 1;\n```\n");
    let later = "Forgot one:\n```\n// b.h\nconst int B = 1;\n```";
    let posts = [("reporter", &*issue.replace("#define", "#include \"b.h\"\n#define")), ("reporter", later)];
    let (_, run) = answered(&thread(&posts), |_| report(Verdict::Inconclusive, Status::Skipped));
    assert_eq!(run.iter().map(|it| it.fields().get("toolkit")).collect::<Vec<_>>(), [Some(&json!(["12.1"])), None]);
    assert_eq!(run[0].files().keys().collect::<Vec<_>>(), ["a.h", "b.h", "report.md"]);
    assert!(!source(&run[0]).contains("int A"));

    let split = "main.cu\n```\nvoid f();\nint main() { f(); }\n```\n**f.cu**\n```\nvoid f() {}\n```";
    let (_, run) = answered(&thread(&[("reporter", split)]), |_| Report::default());
    assert_eq!((run[0].source_name(), &run[0].fields()["sources"]), ("main.cu", &json!(["f.cu"])));
}

#[test]
fn only_what_is_missing_is_asked_for() {
    let asked = |text: &str, error: &str| {
        let mut lacking = report(Verdict::Inconclusive, Status::Unsupported);
        lacking.cells[0].error = Some(error.to_owned());
        let (comment, _) = answered(&thread(&[("reporter", text)]), |_| lacking.clone());
        comment.split_once("in a reply:\n\n").unwrap().1.split("\n\n").next().unwrap().to_owned()
    };
    let of_link = asked("See https://gist.github.com/a/1 on an A100 with CUDA 12.4.", "");
    assert!(of_link.lines().count() == 1 && of_link.contains("code in the gist was not read"), "{of_link}");
    let of_file = asked(&format!("numba 0.60.0\n{}", fenced(SCRIPT)), "the script could not find `w.npy`; attach it");
    assert!(
        matches!(of_file.lines().collect::<Vec<_>>()[..], [a, b] if a.contains("`w.npy`") && b.contains("GPU")),
        "{of_file}"
    );
}

#[test]
fn a_strangers_text_stays_text_and_a_long_answer_still_fits() {
    let hostile = "@all #1 GH-2 a/b#3 <img src=x> ![a](http://x.example) www.x.example `|` $x$\n# ".repeat(30);
    let cell =
        |at: usize| Cell { status: Status::Fault, repeats: 1, flags: format!("{at}{hostile}"), ..Cell::default() };
    let with_cells = |count: usize| {
        let cells: Vec<Cell> = (0..count).map(cell).collect();
        let report = Report { verdict: Verdict::Reproduced, headline: hostile.clone(), cells, ..Report::default() };
        answered(&thread(&[("reporter", &fenced(PROGRAM))]), |_| report.clone()).0
    };
    let (short, long) = (with_cells(1), with_cells(40));
    for live in ["@a", "#1", "GH-2", "<img", "![a]", "://", "www.", " $x"] {
        assert!(!short.contains(live), "{live}: {short}");
    }
    assert!(short.contains("| build |") && !long.contains("| build |") && long.len() < 65_536);
    assert!(long.contains("**Reproduced.**") && long.contains("too long for a comment"));
}

#[test]
fn an_exception_reproduces_only_a_report_that_mentions_it() {
    for (prose, name, verdict) in [
        ("It raises a TypeError.", "numba.errors.TypeError", "**Reproduced.**"),
        ("It says: no such kernel name", "ValueError", "**Reproduced.**"),
        ("The sums are wrong.", "AssertionError", "**Reproduced.**"),
        ("It raises a TypeError.", "ValueError", "**Inconclusive.**"),
    ] {
        let mut raised = report(Verdict::Reproduced, Status::Mismatch);
        let finding = json!({
            "kind": "exception", "level": "error", "message": format!("{name}: no such kernel name"), "mend": "",
            "variable": name, "sites": [], "count": 1, "cells": [0],
        });
        raised.findings.push(serde_json::from_value(finding).unwrap());
        let (comment, _) =
            answered(&thread(&[("reporter", &format!("{prose}\n{}", fenced(SCRIPT)))]), |_| raised.clone());
        assert!(comment.contains(verdict), "{comment}");
    }
}
