use super::*;

const KERNEL: &str = "import triton\n@triton.jit\ndef k(x):\n    pass\n";
const LAUNCH: &str = "k[(1,)](0)\n";
const TRACEBACK: &str = "Traceback (most recent call last):\n  File \"bug.py\", line 5, in <module>\n    k[(1,)](0)\n\
    triton.compiler.errors.CompilationError: at 2:4:\n";

/// The lines that are run, each with its number.
fn kept(name: &str, pasted: &str) -> Vec<String> {
    let code = Script::read(name, pasted).map(|script| script.code).unwrap_or_default();
    let lines = code.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines.map(|(line, number)| format!("{number} {line}")).collect()
}

fn numbered(first: usize, code: &str) -> Vec<String> {
    code.lines().zip(first..).map(|(line, number)| format!("{number} {line}")).collect()
}

#[test]
fn python_that_runs_is_left_as_it_is() {
    let script = "#!/usr/bin/env python\n\"\"\"Here is how:\n```\n>>> import cupy\n```\nthat’s all\"\"\"\nimport cupy as cp\n\
        match cp:\n    case 1: pass\ntype X = int\nN: int = 3\nTile: Alias = list[\nint]\nv: str\ncp.r_[1:2]\n1 < N\n__name__ == 'a' and f()\n(a, b), *c = f(\n1)\nprint(f\"{d[\"k\"]} &lt;\", 'a' 'b')\na\n\
        if a: b()\nelse:\n\n  # don't\n  pass\nx = 1 + \\\n2\n@cp.fuse()\nasync def g(): ...\nwith a as b: del c\n[f(i) for i in a]\n";
    let read = Script::read("post.txt", script).unwrap();
    assert_eq!((read.code.as_str(), read.mends), (script, Vec::new()));
}

#[test]
fn prose_tracebacks_and_listings_of_packages_are_left_out() {
    let script = format!("{KERNEL}{LAUNCH}");
    for after in [
        TRACEBACK,
        "Output:\nx = tensor([1, 2])\nThanks!",
        "tensor([[1., 2.],\n        [3., 4.]])\n4950.0",
        "$ pip list\nPackage Version\n------- -------\ntorch 2.3.0",
        "ValueError: n=3\nGPU: A100 (80GB)",
        "triton==2.3.0\nnumpy==1.26.4",
        "CUDA_LAUNCH_BLOCKING=1 python bug.py",
        "It works if I write it like this.\nimport triton\nk[(2,)](0)",
    ] {
        assert_eq!(
            kept("post.txt", &format!("Hi, it doesn't work:\n{script}{after}")),
            numbered(2, &script),
            "{after}"
        );
    }
    assert_eq!(kept("a.py", &format!("{TRACEBACK}{script}")), numbered(5, &script));
    let indented: String = script.lines().map(|line| format!("    {line}\n")).collect();
    assert_eq!(kept("post.txt", &format!("My code is\n{indented}Any ideas?")), numbered(2, &script));
    let parts = kept("post.txt", &format!("!pip install triton\n{KERNEL}and I call it with\n{LAUNCH}"));
    assert_eq!(parts, [numbered(2, KERNEL), numbered(7, LAUNCH)].concat());
}

#[test]
fn a_mistyped_statement_is_kept_to_fail() {
    for line in ["x = f(1) y = 2", "k(1 2)", "print 'x'", "undefined(3)", "for i in range(3)", "..."] {
        assert_eq!(kept("a.py", &format!("{KERNEL}{line}\n{LAUNCH}"))[4], format!("5 {line}"));
    }
}

#[test]
fn listings_are_joined_until_the_script_is_whole() {
    let fenced = |language: &str, code: &str| format!("```{language}\n{code}```\n");
    let issue = [
        fenced("", "N = 4\n"),
        fenced("python", &KERNEL.replace("pass", "N")),
        fenced("py", LAUNCH),
        fenced("python", "k[(2,)](0)\n"),
        fenced("python", TRACEBACK),
        fenced("python", &format!("{KERNEL}{LAUNCH}").replace("import triton\n", "")),
        fenced("", ".version 8.0\n.target sm_80\n.visible .entry k() {}\n"),
    ];
    let expected = [numbered(2, "N = 4"), numbered(5, &KERNEL.replace("pass", "N")), numbered(11, LAUNCH)];
    assert_eq!(kept("issue.md", &issue.concat()), expected.concat());
}

#[test]
fn a_session_gives_what_was_typed() {
    let python = "Python 3.11\n>>> import numpy\n>>> def f():\n...     return 1\n...\n>>> f()\n1\n ...\n";
    assert_eq!(kept("post.txt", python), ["2 import numpy", "3 def f():", "4     return 1", "6 f()"]);
    let ipython = "In [1]: import numpy\n\nIn [2]: for i in [1]:\n   ...:     print(i)\nOut[2]: 1\n";
    assert_eq!(kept("post.txt", ipython), ["1 import numpy", "3 for i in [1]:", "4     print(i)"]);
}

#[test]
fn damage_is_undone_and_omissions_are_supplied() {
    let damaged = "import\u{a0}torch\nif 1 &lt; 2 – 1:\n\u{a0}\u{a0}print(“a”)\n";
    assert_eq!(kept("post.txt", damaged), ["1 import torch", "2 if 1 < 2 - 1:", "3   print(\"a\")"]);
    assert_eq!(kept("a.py", "x = cp.ones(np.e)")[0], "1 import numpy as np; import cupy as cp; x = cp.ones(np.e)");
    assert_eq!(
        kept("a.py", "\n@triton.jit\ndef test_k(): pass"),
        ["1 import triton", "2 @triton.jit", "3 def test_k(): pass", "4 test_k()"]
    );
    let tests = "import pytest\n@pytest.mark.parametrize('n', [1])\ndef test_k(n): pass";
    assert!(kept("a.py", tests)[3].contains(".main("));
    assert_eq!(kept("a.py", &tests.replace("(n)", "(n, device)")).len(), 3);
}

#[test]
fn cpp_and_a_kernel_in_a_string_are_no_scripts() {
    for text in [
        "/*\nimport triton\n@triton.jit\n*/\n__global__ void k() {}",
        "```cpp\n__global__ void k() {}\n```\n```python\nimport torch, ext\next.run()\n```",
        "This is important.\n__global__ void k() {}",
    ] {
        assert!(Script::read("post.txt", text).is_none(), "{text}");
    }
    assert!(Script::read("a.py", "code = \"\"\"\n__global__ void k() {}\"\"\"").is_none());
}

#[test]
fn the_reporters_card_and_versions_are_noted() {
    let post =
        format!("{KERNEL}{LAUNCH}On my RTX 3080:\nPyTorch version: 2.3.0+cu121\n[pip3] triton==2.3.0\nsix 1.16.0");
    let fields = Script::read("post.txt", &post).unwrap().additions(&Map::new());
    assert_eq!(fields["reported_on"], "sm_86, torch 2.3.0+cu121, triton 2.3.0");
}

#[test]
fn an_issues_listing_runs_without_its_imports_or_with_one_on_the_fence() {
    let first = |code: &str| kept("post.txt", &format!("See:\n```{code}\n```")).remove(0);
    assert_eq!(first("import torch\nimport triton"), "2 import torch");
    assert_eq!(first("py\nk = cp.ReductionKernel('T x')"), "2 import cupy as cp");
    let numba = first("\n@cuda.jit\ndef k():\n    cuda.shared.array(1, dtype=int32)");
    assert_eq!(numba, "2 from numba import cuda; from numba import int32");
}
