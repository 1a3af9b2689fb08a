//! Hostile sources and references, through the real binary. The files and sockets that they try are the test's own.

mod children;

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use children::{buffer, confined, ints, invocation, scalar, toolkits, unconfined};
use warpdiff_repro::BufferRole::{Symbol, SymbolAsDeclared};
use warpdiff_repro::Signature;
use warpdiff_worker::child::{Children, CompileFailure, CompileRequest, HostReference};

fn build(children: &Children, source: &str) -> Result<HostReference, String> {
    children.host_reference(&[("reference.cpp".to_owned(), source.into())].into(), "reference.cpp")
}

/// Runs a reference that leaves an answer in `*out`.
fn answer(children: &Children, body: &str) -> Result<i32, String> {
    let headers = "arpa/inet.h fcntl.h signal.h stdio.h stdlib.h sys/un.h unistd.h";
    let includes: String = headers.split(' ').map(|header| format!("#include <{header}>\n")).collect();
    let reference = build(children, &format!("{includes}void reference(int* out) {{ {body} }}"))?;
    Ok(ints(&reference.run(&invocation(&[&[0]]), &Signature::default())?)[0][0])
}

/// The condition must hold without confinement, or its failing would prove nothing.
#[track_caller]
fn assert_only_unconfined(setup: &str, condition: &str) {
    let body = format!("{setup}; *out = {condition};");
    assert_eq!([unconfined(), confined()].map(|children| answer(&children, &body).unwrap()), [1, 0]);
}

#[test]
fn neither_compiler_includes_a_secret() {
    let folder = tempfile::tempdir().unwrap();
    let secret = folder.path().join("secret");
    fs::write(&secret, "hunter2\n").unwrap();
    let source = format!("#include \"{}\"\n", secret.display());
    for (children, leaks) in [(unconfined(), true), (confined(), false)] {
        for toolkit in toolkits() {
            let failure = children.compile(&toolkit, &CompileRequest::of_text(&source, "sm_80")).unwrap_err();
            assert!(matches!(failure, CompileFailure::Source { .. }), "{failure:?}");
            // Before CUDA 12 the log gives the place in the file, but not its text.
            assert_eq!(failure.to_string().contains("secret(1)"), leaks, "{failure}");
        }
        assert_eq!(build(&children, &source).err().unwrap().contains("hunter2"), leaks);
    }
    assert_only_unconfined("", &format!("open(\"{}\", O_RDONLY) >= 0", secret.display()));
}

#[test]
fn a_file_name_cannot_lead_out_of_the_job() {
    let folder = tempfile::tempdir().unwrap();
    let outside = folder.path().join("planted");
    for name in [outside.display().to_string(), format!("../../../../../..{}", outside.display())] {
        let files = [(name.clone(), "void reference() {}".into())].into();
        assert!(confined().host_reference(&files, &name).err().unwrap().contains("leads out"));
        assert!(!outside.exists());
    }
}

#[test]
fn a_reference_reaches_no_socket() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = tcp.local_addr().unwrap().port();
    let connects = |family| format!("connect(socket({family}, SOCK_STREAM, 0), (sockaddr*)&to, sizeof to) == 0");
    let to = format!("sockaddr_in to = {{AF_INET, htons({port}), {{htonl(INADDR_LOOPBACK)}}}}");
    assert_only_unconfined(&to, &connects("AF_INET"));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let _unix = UnixListener::bind(&path).unwrap();
    assert_only_unconfined(&format!("sockaddr_un to = {{AF_UNIX, \"{}\"}}", path.display()), &connects("AF_UNIX"));
}

#[test]
fn a_reference_neither_forks_nor_signals_and_has_no_environment() {
    assert_only_unconfined("int child = fork(); if (child == 0) _exit(0)", "child > 0");
    assert_only_unconfined("", &format!("kill({}, 0) == 0", std::process::id()));
    assert_eq!(answer(&confined(), "*out = environ[0] == nullptr;"), Ok(1));
}

#[test]
fn floods_of_output_and_memory_are_contained() {
    let crash = answer(&confined(), "for (int i = 0; i < 1000000; i++) puts(\"flood flood\"); abort();").unwrap_err();
    assert!(crash.starts_with("the reference crashed") && crash.contains("SIGABRT") && crash.len() < 100_000);
    let gibibytes =
        answer(&confined(), "void* volatile p; while (*out < 64 && (p = malloc(1 << 30))) ++*out;").unwrap();
    assert!((1..8).contains(&gibibytes), "{gibibytes}");
}

#[test]
fn an_endless_compile_or_reference_is_stopped() {
    let doubling: String = (1..60).map(|n| format!("#define M{n} M{0} M{0}\n", n - 1)).collect();
    let bomb = format!("#define M0\n{doubling}M59");
    let impatient = confined().with_time_limit(Duration::from_millis(300));
    let failure = impatient.compile(&toolkits()[0], &CompileRequest::of_text(&bomb, "sm_80")).unwrap_err();
    assert_eq!(failure, CompileFailure::TimedOut);
    assert_eq!(build(&impatient, &bomb).err().unwrap(), "g++ ran past its time limit");
    // A limit this short could end the build instead, which the message would then name.
    let hang = answer(&confined().with_time_limit(Duration::from_secs(3)), "for (;;) pause();").unwrap_err();
    assert!(hang.ends_with("ran past its time limit"), "{hang}");
}

#[test]
fn a_reference_gets_its_arguments_and_symbols() {
    let source = "#include <cmath>\n#include <cstdio>\n#include <vector>\n\
        static int scale[2]; namespace state { int calls = 40; }\n\
        struct View { int* data; long length; };\n\
        int main() {}\n\
        void reference(const int* __restrict__ in, int add, const View& view) {\n\
            std::vector<int> copy(in, in + view.length); puts(\"noise\"); state::calls += 2;\n\
            for (int i = 0; i < view.length; i++) view.data[i] = std::pow(copy[i], 2) * scale[i] + add;\n\
        }";
    let mut call = invocation(&[&[2, 3], &[-1, -1, -1]]);
    call.arguments.insert(1, scalar(5));
    call.arguments[2].bytes.extend(2i64.to_le_bytes());
    call.arguments[2].pointers[0].offset = 4;
    call.buffers.push(buffer("scale", Symbol, &[10, 100]));
    call.buffers.push(buffer("state::calls", SymbolAsDeclared, &[0]));
    call.buffers.push(buffer("absent", Symbol, &[1]));
    let results = ints(&build(&confined(), source).unwrap().run(&call, &Signature::default()).unwrap());
    assert_eq!(results, [&[2, 3][..], &[-1, 45, 905], &[10, 100], &[42], &[]]);
}

#[test]
fn a_reference_that_does_not_fit_says_why() {
    let children = confined();
    let log = build(&children, "\nvoid reference() { oops; }").err().unwrap();
    assert!(log.contains("reference.cpp:2:"), "{log}");

    let reference = build(&children, "void reference(int* out, int n) { out[n] = 1; }").unwrap();
    let mut call = invocation(&[&[0; 8]]);
    assert_eq!(
        reference.run(&call, &Signature::default()).unwrap_err(),
        "`reference` takes 2 parameters, but the kernel takes 1"
    );
    assert!(
        reference
            .run(&invocation(&[&[0], &[0]]), &Signature::default())
            .unwrap_err()
            .contains("has 4 bytes, but the kernel's has 8")
    );
    call.arguments.push(scalar(8));
    assert!(reference.run(&call, &Signature::default()).unwrap_err().contains("SIGSEGV"));

    *call.arguments.last_mut().unwrap() = scalar(0);
    let check = |parameters: &str| {
        let request = CompileRequest::of_text(&format!("__global__ void k({parameters}) {{}}"), "sm_80");
        let compiled = children.compile(&toolkits()[0], &CompileRequest { signature: true, ..request }).unwrap();
        reference.run(&call, &compiled.signature.unwrap()).map(drop)
    };
    assert_eq!(check("int2*, unsigned"), Ok(()));
    assert_eq!(check("int*, float").unwrap_err(), "parameter 2 of `reference` must be `float`, as the kernel's is");
}
