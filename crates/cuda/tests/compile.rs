//! Real NVRTC, under every toolkit on this machine.

use std::sync::Arc;

use warpdiff_cuda::{CompileFailure, CompileRequest, Compiled, Toolkit, Toolkits};
use warpdiff_repro::Element::{Bf16, Bool, F16, F32, F64, I16, I32, U8, U64};
use warpdiff_repro::ParameterKind::{Aggregate, Pointer, Scalar};

fn each_toolkit(test: impl Fn(&Toolkit)) {
    let toolkits = Toolkits::discover();
    assert!(!toolkits.all().is_empty(), "these tests need a toolkit: run `warpdiff toolkit add 13.0`");
    for toolkit in toolkits.all() {
        println!("toolkit {}", toolkit.version());
        test(toolkit);
    }
}

fn request(source: &str) -> CompileRequest {
    CompileRequest::of_text(source, "sm_80")
}

fn named(source: &str, kernel: &str) -> CompileRequest {
    CompileRequest { kernel: Some(kernel.into()), signature: true, ..request(source) }
}

fn with_flags(source: &str, flags: &str) -> CompileRequest {
    CompileRequest { flags: flags.split(' ').map(String::from).collect(), ..request(source) }
}

#[track_caller]
fn compiled(toolkit: &Toolkit, request: &CompileRequest) -> Compiled {
    toolkit.compile(request).unwrap_or_else(|failure| panic!("{failure}"))
}

macro_rules! assert_fails {
    ($toolkit:expr, $request:expr, $pattern:pat, $words:expr) => {
        let failure = $toolkit.compile(&$request).map(|compiled| compiled.entry).unwrap_err();
        assert!(matches!(failure, $pattern) && failure.to_string().contains($words), "{failure:?}");
    };
}

fn file_names(ptx: &str) -> Vec<&str> {
    ptx.lines().filter(|line| line.trim().starts_with(".file")).filter_map(|line| line.split('"').nth(1)).collect()
}

/// The early JIT is of no use otherwise.
#[test]
fn the_virtual_target_gives_the_same_ptx() {
    let whole = named("__global__ void k(float* x, int n) { for (int i = 0; i < n; i++) x[i] *= x[n]; }", "k");
    let early = CompileRequest { arch: "compute_80".into(), signature: false, ..whole.clone() };
    each_toolkit(|toolkit| {
        let (whole, early) = (compiled(toolkit, &whole), compiled(toolkit, &early));
        assert_eq!((early.ptx, early.jit, early.cubin), (whole.ptx, whole.jit, None));
    });
}

#[test]
fn ordinary_includes_work() {
    let source = include_str!("sources/includes.cu");
    each_toolkit(|toolkit| {
        let compiled = compiled(toolkit, &request(source));
        assert!(!compiled.log.contains("/warpdiff/") && !compiled.log.contains("kernel.cu"), "{}", compiled.log);
        assert!(compiled.ptx.contains("2143289344"), "NAN is the usual quiet one");
    });
}

#[test]
fn the_toolkits_own_libraries_work() {
    each_toolkit(|toolkit| {
        let compiled = compiled(toolkit, &request(include_str!("sources/libraries.cu")));
        assert!(compiled.ptx.contains("wmma.mma") && compiled.ptx.contains("shfl.sync"));
        let files = file_names(&compiled.ptx);
        assert_eq!(files.iter().filter(|file| !file.starts_with('/')).collect::<Vec<_>>(), [&"kernel.cu"], "{files:?}");
    });
}

#[test]
fn files_keep_their_names_and_lines_and_ptx_is_reproducible() {
    let files = [
        (
            "app/main.cu",
            "#include \"../lib/a.h\"\n#include <algorithm>\n__global__ void k(int* p) { *p = std::max(a(*p), 3); }",
        ),
        ("lib/a.h", "\u{feff}#include \"b.h\"\n__device__ int a(int x) { assert(x); return b(x) / x; }"),
        ("lib/b.h", "static_assert(__LINE__ == 1, \"\");\n__device__ int b(int x) { return x * x; }"),
    ];
    let files = Arc::new(files.map(|(name, text)| (name.to_owned(), text.into())).into());
    let request = CompileRequest { files, source: "app/main.cu".into(), ..with_flags("", "-G") };
    each_toolkit(|toolkit| {
        let ptx = compiled(toolkit, &request).ptx;
        let files = file_names(&ptx);
        for file in ["app/main.cu", "lib/a.h", "lib/b.h", "/warpdiff/include/warpdiff/algorithms.h"] {
            assert!(files.contains(&file), "{file} is not in {files:?}");
        }
        let optimised = CompileRequest { flags: Vec::new(), ..request.clone() };
        let [first, second] = [(); 2].map(|()| compiled(toolkit, &optimised).ptx);
        // NVRTC numbers its calls, in comments, across all compiles of a process.
        let differs = |(first, second): &(&str, &str)| first != second && !first.contains("callseq");
        assert_eq!(first.lines().zip(second.lines()).find(differs), None);
    });
}

#[test]
fn a_kernel_pasted_with_its_host_code_compiles() {
    each_toolkit(|toolkit| {
        for flags in ["-O3", "-G"] {
            let request = CompileRequest { signature: true, ..with_flags(include_str!("sources/with_host.cu"), flags) };
            assert_eq!(compiled(toolkit, &request).entry, "_Z4fillPfj");
        }
        let own_types = "typedef unsigned long uint64_t;\nvoid host() {}\n__global__ void k(uint64_t*) {}";
        assert_eq!(compiled(toolkit, &request(own_types)).entry, "_Z1kPm");
        let source = "int twice(int x) { return 2 * x; }\n__global__ void k(int* p) {\n *p = oops; }";
        let Err(CompileFailure::Source { log }) = toolkit.compile(&request(source)) else { panic!() };
        assert!(log.contains("kernel.cu(3): error") && !log.contains("JIT mode"), "{log}");
    });
}

#[test]
fn the_signature_comes_from_the_compiler() {
    let source = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#define size 1\n\
        typedef float real; enum class Mode : short { A }; struct Pair { double a; int b; };\n\
        extern \"C\" __global__ void k(const real* __restrict__ a, float2* b, Mode m, Pair p, int3 v, void* raw, __half h,\
        volatile __nv_bfloat162* w, double (*rows)[4], unsigned char** table, size_t n, bool on, const uchar4* c) {}";
    let expected = [
        (8, Pointer(Some(F32))),
        (8, Pointer(Some(F32))),
        (2, Scalar(I16)),
        (16, Aggregate(None)),
        (12, Aggregate(Some(I32))),
        (8, Pointer(None)),
        (2, Scalar(F16)),
        (8, Pointer(Some(Bf16))),
        (8, Pointer(Some(F64))),
        (8, Pointer(None)),
        (8, Scalar(U64)),
        (1, Scalar(Bool)),
        (8, Pointer(Some(U8))),
    ];
    each_toolkit(|toolkit| {
        let signature = compiled(toolkit, &CompileRequest { signature: true, ..request(source) }).signature.unwrap();
        let parameters = signature.parameters;
        assert_eq!(parameters.iter().map(|parameter| (parameter.size, parameter.kind)).collect::<Vec<_>>(), expected);
        assert_eq!([&parameters[0].spelling, &parameters[3].spelling], ["const float*", "Pair"]);
        assert_eq!(parameters[4].align, 4);
    });
}

const KERNELS: &str = "namespace a { template <class T, int N> __global__ void sum(T* p) { *p = N; } __constant__ int table[2]; }\n\
    static __global__ void hidden() {}\n\
    __global__ void twin(int*) {}\n\
    __global__ void twin(float*, int) {}\n\
    __device__ void helper() {}";

#[test]
fn kernels_are_found_by_their_cpp_names() {
    each_toolkit(|toolkit| {
        for (kernel, entry, parameters) in [
            ("a::sum<float, 3>", "_ZN1a3sumIfLi3EEEvPT_", 1),
            ("hidden", "_Z6hiddenv", 0),
            ("twin(float*, int)", "_Z4twinPfi", 2),
        ] {
            let compiled =
                compiled(toolkit, &CompileRequest { symbols: vec!["a::table".into()], ..named(KERNELS, kernel) });
            assert!(compiled.entry.ends_with(entry), "{}", compiled.entry);
            assert_eq!(compiled.symbols, ["_ZN1a5tableE"]);
            assert_eq!(compiled.signature.unwrap().parameters.len(), parameters);
        }
        let private = "namespace { struct Own { int a[3]; }; }\n__global__ void k(Own) {}";
        assert_eq!(compiled(toolkit, &named(private, "k")).signature.unwrap().parameters[0].size, 12);
        let unprobed = CompileRequest { signature: false, ..named(KERNELS, "hidden") };
        assert_eq!(compiled(toolkit, &named(KERNELS, "hidden")).ptx, compiled(toolkit, &unprobed).ptx);
        let only = "namespace { template <class T> __global__ void k(T) {} template __global__ void k<int>(int); }";
        let signature = compiled(toolkit, &CompileRequest { signature: true, ..request(only) }).signature.unwrap();
        assert_eq!(signature.parameters[0].kind, Scalar(I32));
    });
}

#[test]
fn failures_name_their_cause() {
    use CompileFailure::{BadFlag, Kernel, MissingHeader, Source, Symbol, UnknownTarget};
    const EMPTY: &str = "__global__ void k() {}";
    each_toolkit(|toolkit| {
        assert_fails!(toolkit, request(KERNELS), Kernel(_), "`twin(float*, int)`");
        assert_fails!(toolkit, named(KERNELS, "twin"), Kernel(_), "`twin(int*)`");
        assert_fails!(toolkit, named(KERNELS, "absent"), Kernel(_), "`hidden()`");
        assert_fails!(toolkit, named(KERNELS, "helper"), Kernel(_), "`helper`");
        assert_fails!(toolkit, request("template <class T> __global__ void k(T) {}"), Kernel(_), "template");
        assert_fails!(toolkit, CompileRequest { symbols: vec!["lost".into()], ..request(EMPTY) }, Symbol(_), "`lost`");
        assert_fails!(toolkit, CompileRequest::of_text(EMPTY, "sm_20"), UnknownTarget(_), "sm_20");
        assert_fails!(toolkit, with_flags(EMPTY, "--frobnicate"), BadFlag(_), "--frobnicate");
        assert_fails!(toolkit, with_flags(EMPTY, "-Xptxas -frobnicate"), BadFlag(_), "frobnicate");
        assert_fails!(toolkit, request("#include <filesystem>"), MissingHeader(_), "<filesystem>");
        assert_fails!(toolkit, request("\n#include \"mine.h\""), Source { .. }, "kernel.cu(2)");
        let too_much = "__global__ void k(int* p) { __shared__ int s[99999]; s[*p] = 1; *p = s[7]; }";
        assert_fails!(toolkit, request(too_much), Source { .. }, "too much shared data");
    });
}

#[test]
fn a_header_that_only_nvcc_can_read_is_no_fault_of_the_source() {
    let toolkits = Toolkits::discover();
    assert_fails!(
        toolkits.all()[0],
        request("#include <thrust/device_vector.h>"),
        CompileFailure::MissingHeader(_),
        "with toolkit"
    );
    let too_old = CompileRequest::of_text("#include <cuda/barrier>", "sm_60");
    if toolkits.all()[0].version().major < 13 {
        assert_fails!(toolkits.all()[0], too_old, CompileFailure::Source { .. }, "sm_70");
    }
}

#[test]
fn pow_takes_an_integer_exponent() {
    let source = "__global__ void k(float* f, double* d, int n) { *f = pow(*f, n); *d = pow(*d, 2); }";
    each_toolkit(|toolkit| {
        for flags in ["-O3", "-G"] {
            assert!(!compiled(toolkit, &with_flags(source, flags)).ptx.contains(".extern"));
        }
    });
}

#[test]
fn dot_products_are_defined() {
    let source =
        "__global__ void k(float* f, int* i) { *i = __dp4a(*i, i[1], 1) + __dp2a_hi(*i, i[1], 2); *f = pow(*f, *i); }";
    each_toolkit(|toolkit| {
        for arch in ["sm_80", "compute_80"] {
            let ptx = compiled(toolkit, &CompileRequest::of_text(source, arch)).ptx;
            assert!(ptx.contains("dp4a.s32.s32") && ptx.contains("dp2a.hi") && !ptx.contains(".extern"), "{ptx}");
        }
    });
}

#[test]
fn type_traits_need_no_include() {
    let source = "__global__ void k(int* i) { *i = std::is_pointer<int*>::value + 41; }";
    each_toolkit(|toolkit| assert!(compiled(toolkit, &request(source)).ptx.contains(", 42;")));
}

#[test]
fn flags_and_resources_reach_the_assembler() {
    let source = "__global__ void k(float* p) { __shared__ float s[100]; float a[60];\n\
        for (int i = 0; i < 60; i++) a[i] = ((volatile float*)p)[i];\n s[threadIdx.x] = *p; __syncthreads();\n\
        for (int i = 0; i < 60; i++) ((volatile float*)p)[i] = a[59 - i] * s[N] + 1; }";
    each_toolkit(|toolkit| {
        let free = compiled(toolkit, &with_flags(source, "-D N=1 -O3"));
        let capped = compiled(toolkit, &with_flags(source, "-DN=1 -maxrregcount 32 -Xptxas=-O2,-v -fmad=false"));
        assert!(free.registers > Some(60) && free.ptx.contains("fma.rn") && free.log.is_empty());
        assert!(capped.registers <= Some(32) && !capped.ptx.contains("fma.rn") && capped.log.contains("spill"));
        assert_eq!(free.static_shared, Some(400));
        assert!(free.cubin.unwrap().starts_with(b"\x7fELF"));
        assert!(toolkit.targets().unwrap().contains(&80));
    });
}
