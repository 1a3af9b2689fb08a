//! The GPU engine on a real card, confined. Run with `--ignored`; without a card these fail.

mod children;

use std::time::Duration;

use children::{buffer, confined, ints, invocation, scalar, toolkits};
use warpdiff_cuda::Toolkit;
use warpdiff_repro::BufferRole::{Symbol, SymbolAsDeclared};
use warpdiff_repro::Invocation;
use warpdiff_worker::child::GpuFailureKind::{self, BadPtx, BadSymbol, Fault, NotLoadable, Refused, Timeout};
use warpdiff_worker::child::{Card, Children, CompileRequest, GpuOutcome, GpuRequest, GpuSession, Image, JitOptions};

const REPEAT: u32 = 3;
const INCREMENT: &str = "__global__ void k(int* a) { ++*a; }";

struct Fixture {
    children: Children,
    card: Card,
    toolkit: Toolkit,
    session: GpuSession,
}

impl Fixture {
    fn new() -> Self {
        let children = confined();
        let card = children.cards().unwrap().remove(0);
        let runs_here = |toolkit: &Toolkit| (toolkit.version().major, toolkit.version().minor) <= card.cuda;
        let toolkit = toolkits().into_iter().rfind(runs_here).expect("a toolkit that the driver runs");
        Self { session: children.gpu(&card), children, card, toolkit }
    }

    /// A request for the toolkit's cubin, and one for the driver's JIT.
    fn requests(&self, source: &str, flags: &str, invocation: &Invocation) -> [GpuRequest; 2] {
        let symbols = invocation.buffers.iter().filter(|buffer| buffer.role.is_symbol());
        let request = CompileRequest {
            flags: flags.split_whitespace().map(String::from).collect(),
            symbols: symbols.map(|buffer| buffer.name.clone()).collect(),
            ..CompileRequest::of_text(source, &format!("sm_{}", self.card.sm))
        };
        let compiled = self.children.compile(&self.toolkit, &request).unwrap();
        [Image::Cubin(compiled.cubin.unwrap()), Image::Ptx(compiled.ptx.into(), compiled.jit)].map(|image| GpuRequest {
            image,
            entry: compiled.entry.clone(),
            symbols: compiled.symbols.clone(),
            invocation: invocation.clone(),
            repeat: REPEAT,
            timeout: Duration::from_secs(20),
        })
    }

    fn run(&mut self, source: &str, invocation: &Invocation) -> GpuOutcome {
        let [cubin, _] = self.requests(source, "", invocation);
        self.session.run(&cubin)
    }
}

#[track_caller]
fn assert_gives(outcome: &GpuOutcome, expected: &[&[i32]]) {
    assert_eq!(outcome.failure, None);
    let results: Vec<_> = outcome.results.iter().map(|(buffers, count)| (ints(buffers), *count)).collect();
    assert_eq!(results, [(expected.iter().map(|values| values.to_vec()).collect(), REPEAT)]);
}

#[track_caller]
fn assert_fails(outcome: &GpuOutcome, kind: GpuFailureKind, words: &str) {
    let failure = outcome.failure.as_ref().expect("a failure");
    assert!(failure.kind == kind && format!("{failure:?}").contains(words), "{failure:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn every_repeat_starts_from_fresh_inputs_and_globals() {
    let mut fixture = Fixture::new();
    assert!(fixture.card.driver.contains('.') && fixture.card.cuda >= (11, 0), "{:?}", fixture.card);
    let source = "__constant__ int scale[2] = {1, 1}; __device__ int total = 100; static __device__ int hidden;\n\
        __global__ void k(int* a, const int* b, int n) { static int calls; int i = threadIdx.x;\n\
          a[i] += b[i] * scale[i] + n; if (i == 0) { total += ++hidden + ++calls; a[2] = (size_t)a % 256; } }";
    let mut plain = Invocation { block: [2, 1, 1], ..invocation(&[&[1, 2, -1], &[10, 20]]) };
    plain.arguments.push(scalar(1000));
    let mut with_symbols = plain.clone();
    with_symbols.buffers.extend([buffer("scale", Symbol, &[3]), buffer("total", SymbolAsDeclared, &[0])]);
    for flags in ["", "-G"] {
        for mut request in fixture.requests(source, flags, &with_symbols) {
            let outcome = fixture.session.run(&request);
            assert_gives(&outcome, &[&[1031, 1022, 0], &[10, 20], &[3], &[102]]);
            assert!(outcome.run_ms > 0.0 && outcome.registers > Some(0));
            request.invocation = plain.clone();
            assert_gives(&fixture.session.run(&request), &[&[1011, 1022, 0], &[10, 20]]);
        }
    }
    with_symbols.buffers[2] = buffer("scale", Symbol, &[1, 2, 3]);
    assert_fails(&fixture.run(source, &with_symbols), BadSymbol, "has 8 bytes, but the repro gives it 12");
}

#[test]
#[ignore = "needs a GPU"]
fn buffers_of_any_size_follow_one_another() {
    let mut fixture = Fixture::new();
    for length in [1, 3_000_000, 5, 5] {
        let (input, mut output) = (vec![length; length as usize], vec![length; length as usize]);
        output[0] += 1;
        let outcome = fixture.run("__global__ void k(int* a, int*) { ++*a; }", &invocation(&[&input, &[]]));
        assert_gives(&outcome, &[&output, &[]]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn queued_copies_keep_apart_and_keep_their_order() {
    let mut fixture = Fixture::new();
    let source = "__global__ void k(int* a, int* b, int* c, int* d) { ++*a; *b += 2; *c += 3; *d += 4; }";
    // Around the 2 MiB that are queued at once.
    for lengths in [[3, 300_000, 300_000, 7], [524_288, 1, 524_289, 1], [1, 600_000, 200_000, 200_001]] {
        let inputs: Vec<Vec<i32>> =
            lengths.iter().zip(1..).map(|(&n, step)| (0..n).map(|i| i * step).collect()).collect();
        let mut outputs = inputs.clone();
        outputs.iter_mut().zip(1..).for_each(|(output, step)| output[0] += step);
        let outcome = fixture.run(source, &invocation(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>()));
        assert_gives(&outcome, &outputs.iter().map(Vec::as_slice).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn repeats_that_disagree_are_kept_apart() {
    let source = "__global__ void k(long long* a) { *a = clock64(); }";
    let outcome = Fixture::new().run(source, &invocation(&[&[0, 0]]));
    assert_eq!(outcome.results.iter().map(|(_, count)| *count).collect::<Vec<_>>(), [1; REPEAT as usize]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_buffer_that_only_some_repeats_change_is_fresh_in_all() {
    let (mut fixture, source) = (Fixture::new(), "__global__ void k(int* a) { *a += clock64() >> 9 & 1; }");
    let [cubin, _] = fixture.requests(source, "", &invocation(&[&[7]]));
    let outcome = fixture.session.run(&GpuRequest { repeat: 300, ..cubin });
    let mut values: Vec<i32> = outcome.results.iter().map(|(buffers, _)| ints(buffers)[0][0]).collect();
    values.sort();
    assert_eq!((values, outcome.order.len()), (vec![7, 8], 300));
}

#[test]
#[ignore = "needs a GPU"]
fn stray_accesses_fault_and_cost_only_their_cell() {
    let mut fixture = Fixture::new();
    for (statement, length, words) in [
        ("a[10] = 1", 10, "past the end of `a`: at byte 40"),
        ("b[10] = a[10]", 10, "past the end of `b`: at byte 40"),
        ("b[-1] = 1", 10, "before the start of `b`: at byte -1"),
        ("*b = a[64]", 64, "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("*(int*)((char*)a + 1 + *b) = 1", 10, "CUDA_ERROR_MISALIGNED_ADDRESS"),
        ("__trap()", 1, "CUDA_ERROR_"),
    ] {
        let (source, zeros) = (format!("__global__ void k(int* a, int* b) {{ {statement}; }}"), vec![0; length]);
        assert_fails(&fixture.run(&source, &invocation(&[&zeros, &zeros])), Fault, words);
        assert_gives(&fixture.run(INCREMENT, &invocation(&[&zeros[..1]])), &[&[1]]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn printf_and_assert_are_captured() {
    let mut fixture = Fixture::new();
    let source = "__global__ void k(int* a) { printf(\"a is %d\\n\", *a);\n assert(*a == 7); }";
    assert_eq!(fixture.run(source, &invocation(&[&[7]])).printed, "a is 7\n");
    let outcome = fixture.run(source, &invocation(&[&[8]]));
    assert_fails(&outcome, Fault, "CUDA_ERROR_ASSERT");
    assert!(outcome.printed.contains("kernel.cu:2") && outcome.printed.contains("*a == 7"), "{}", outcome.printed);
}

#[test]
#[ignore = "needs a GPU"]
fn a_hang_times_out_and_costs_only_its_cell() {
    let mut fixture = Fixture::new();
    // It gives up after some seconds by itself, in case the kill does not reach it.
    let source = "__global__ void k(int*) { for (long long start = clock64(); clock64() - start < 8000000000;) {} }";
    let [cubin, _] = fixture.requests(source, "", &invocation(&[&[0]]));
    let outcome = fixture.session.run(&GpuRequest { timeout: Duration::from_millis(200), ..cubin });
    assert_fails(&outcome, Timeout, "0.2 s");
    assert_gives(&fixture.run(INCREMENT, &invocation(&[&[0]])), &[&[1]]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_refused_launch_names_its_limit() {
    let mut fixture = Fixture::new();
    let one = || invocation(&[&[0; 100]]);
    let bounded = "__global__ void __launch_bounds__(128) k(int*) {}";
    for (source, invocation, words) in [
        (INCREMENT, Invocation { block: [2048, 1, 1], ..one() }, "a block of 2048 threads, the card allows 1024"),
        (INCREMENT, Invocation { grid: [1, 70000, 1], ..one() }, "grid.y is 70000"),
        (INCREMENT, Invocation { dynamic_shared: 65536, ..one() }, "the card allows 49152"),
        (INCREMENT, Invocation { grid: [99999, 1, 1], cooperative: true, ..one() }, "of them at once"),
        (bounded, Invocation { block: [256, 1, 1], ..one() }, "__launch_bounds__ allow 128"),
    ] {
        assert_fails(&fixture.run(source, &invocation), Refused, words);
    }

    let hungry = "__global__ void k(volatile int* a) { int r[90];\n\
        for (int i = 0; i < 90; i++) r[i] = a[i];\n for (int i = 0; i < 90; i++) a[i] = r[89 - i]; }";
    let full_block = Invocation { block: [1024, 1, 1], ..one() };
    for request in fixture.requests(hungry, "", &full_block) {
        assert_fails(&fixture.session.run(&request), Refused, "the card has 65536");
    }
    for request in fixture.requests(hungry, "-maxrregcount=64", &full_block) {
        assert_gives(&fixture.session.run(&request), &[&[0; 100]]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn shared_opt_in_cooperative_and_cluster_launches_work() {
    let mut fixture = Fixture::new();
    let source = "__global__ void k(int* a) { extern __shared__ volatile int s[]; s[16000] = 5; *a = s[16000]; }";
    let large = Invocation { dynamic_shared: 65536, ..invocation(&[&[0]]) };
    assert_gives(&fixture.run(source, &Invocation { shared_opt_in: true, ..large.clone() }), &[&[5]]);
    assert_fails(&fixture.run(source, &large), Refused, "opts in");

    let source = "#include <cooperative_groups.h>\n__global__ void k(int* a) {\n\
        atomicAdd(a, 1); cooperative_groups::this_grid().sync(); atomicAdd(a + 1, *(volatile int*)a); }";
    let grid = Invocation { grid: [4, 1, 1], ..invocation(&[&[0, 0]]) };
    for request in fixture.requests(source, "", &Invocation { cooperative: true, ..grid.clone() }) {
        assert_gives(&fixture.session.run(&request), &[&[4, 16]]);
    }

    if fixture.card.sm >= 90 {
        let source = "__global__ void k(int* a) { a[1] = __clusterSizeInBlocks(); }";
        assert_gives(&fixture.run(source, &Invocation { cluster: Some([2, 1, 1]), ..grid.clone() }), &[&[0, 2]]);
        assert_fails(&fixture.run(source, &Invocation { cluster: Some([3, 1, 1]), ..grid }), Refused, "whole number");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn what_one_repeat_leaks_does_not_starve_the_next() {
    let mut fixture = Fixture::new();
    let source = "__global__ void k(int* a) { void* volatile p = malloc(5 << 20); *a = p != nullptr; }";
    for request in fixture.requests(source, "", &invocation(&[&[0]])) {
        assert_gives(&fixture.session.run(&request), &[&[1]]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn code_for_another_card_or_driver_is_told_from_bad_ptx() {
    let mut fixture = Fixture::new();
    let [good, _] = fixture.requests(INCREMENT, "", &invocation(&[&[0]]));
    let ptx = |version, target, body| {
        let text = format!(".version {version}\n.target {target}\n.address_size 64\n.entry k() {{ {body} }}");
        Image::Ptx(text.into(), JitOptions::default())
    };
    let other_target = if fixture.card.sm / 10 == 8 { "sm_75" } else { "sm_80" };
    let other = fixture.children.compile(&fixture.toolkit, &CompileRequest::of_text(INCREMENT, other_target)).unwrap();
    for (image, kind, words) in [
        (Image::Cubin(other.cubin.unwrap()), NotLoadable, "NO_BINARY_FOR_GPU"),
        (ptx("99.0", "sm_50", "ret;"), NotLoadable, "its driver runs up to"),
        (ptx("8.8", "sm_121a", "ret;"), NotLoadable, "the card is sm_"),
        (ptx("7.0", "sm_50", "frobnicate;"), BadPtx, "frobnicate"),
    ] {
        assert_fails(&fixture.session.run(&GpuRequest { image, ..good.clone() }), kind, words);
    }
    assert_gives(&fixture.session.run(&good), &[&[1]]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_card_passes_its_check_cold_and_warm() {
    let Fixture { children, card, .. } = Fixture::new();
    children.check_card(&card).unwrap();
    children.keep_warm(&[], 0, std::slice::from_ref(&card));
    children::wait_until_warm(&children, 3);
    children.check_card(&card).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn one_session_sees_nothing_that_another_left() {
    // Counts the mark in shared, local, heap and buffer memory, and then leaves it there.
    let source = "__device__ void visit(volatile int* words, int count, int* seen) {\n\
          for (int i = 0; i < count; i++) { if (words[i] == 0x5EC2E7) atomicAdd(seen, 1); words[i] = 0x5EC2E7; } }\n\
        __global__ void k(int* seen, int n) { __shared__ int shared[12000]; int local[256];\n\
          visit(shared, 12000, seen); visit(local, n, seen + 1);\n\
          if (blockIdx.x == 0) { visit((int*)malloc(40000), 10000, seen + 2); visit(seen - 20000, 10000, seen + 3); } }";
    let mut first = Fixture::new();
    let mut invocation = invocation(&[&[0; 4]]);
    invocation.arguments.push(scalar(256));
    let [marking, _] = first.requests(source, "", &Invocation { grid: [2000, 1, 1], ..invocation.clone() });
    let [looking, _] = first.requests(source, "", &invocation);
    let seen = |session: &mut GpuSession, request: &GpuRequest| {
        ints(&session.run(&GpuRequest { repeat: 1, ..request.clone() }).results[0].0).remove(0)
    };
    // One context is there before the marks are left, as a pooled one is, and the other comes after.
    let mut before = first.children.gpu(&first.card);
    assert_gives(&before.run(&first.requests(INCREMENT, "", &children::invocation(&[&[0]]))[0]), &[&[1]]);
    assert!(seen(&mut first.session, &marking)[0] > 0, "blocks of one launch see each other's marks");
    drop(first.session);
    assert_eq!(seen(&mut before, &looking), [0; 4]);
    seen(&mut before, &marking);
    drop(before);
    assert_eq!(seen(&mut first.children.gpu(&first.card), &looking), [0; 4]);
}
