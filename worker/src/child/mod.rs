//! The sandboxed children, and the clients through which the worker uses them.
//!
//! A child is this same binary, started as `warpdiff __child KIND`. Each file here holds both ends of one protocol.
//! Children only observe; what they send is checked like any other input.

mod compile;
pub(crate) mod emulate;
mod gpu;
mod gpu_server;
mod health;
mod pool;
mod reference;
mod tools;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warpdiff_cuda::Version;
use warpdiff_repro::Limits;
use warpdiff_sandbox::{Channel, Child, Error, Policy, Sandbox};

pub(crate) use compile::{blame, shortened};
pub use gpu::{GpuOutcome, GpuSession};
pub(crate) use gpu::{grant_driver, limit_broken};
pub(crate) use reference::compiler_policy;
pub use reference::{HostReference, host_compiler};
pub use tools::Assembled;
pub use warpdiff_cuda::{
    Card, CompileFailure, CompileRequest, Compiled, GpuFailure, GpuFailureKind, GpuRequest, Image, JitOptions, Sass,
    SassLine, Usage,
};

/// The first argument that makes the binary a child.
const CHILD_COMMAND: &str = "__child";
/// A compiler spends a fifth of its time on page faults, which larger pages and a heap that stays spare it.
const COMPILERS_HEAP: (&str, &str) =
    ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:glibc.malloc.mmap_threshold=33554432");
const EMULATE_KIND: &str = "emulate";

/// Starts children. Clones are cheap, and share what was learnt about toolkits.
#[derive(Clone)]
pub struct Children {
    sandbox: Sandbox,
    program: PathBuf,
    time_limit: Duration,
    stop: Arc<AtomicBool>,
    targets: Arc<Mutex<HashMap<Version, Vec<u32>>>>,
    pool: Arc<Mutex<pool::Pool>>,
}

impl Children {
    /// `program` is the `warpdiff` binary.
    pub fn new(sandbox: Sandbox, program: PathBuf) -> Self {
        // Children start in other folders.
        let program = std::path::absolute(&program).unwrap_or(program);
        Self {
            sandbox,
            program,
            time_limit: Duration::from_secs(Limits::current().compile_seconds),
            stop: Arc::default(),
            targets: Arc::default(),
            pool: Arc::default(),
        }
    }

    /// How long one compile, or one run of a host reference, may take.
    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// A clone whose children are killed, and their waits ended, once `stop` is set.
    pub fn interruptible(&self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self.clone() }
    }

    /// A child that emulates PTX, and needs no files for it. It has room for buffers of this size, or of 256 MiB.
    pub fn emulator(&self, size: u64) -> Result<Child, Error> {
        let waiting = if crate::capacity::is_large(size) { None } else { self.waiting(&pool::Purpose::Emulator, 0) };
        waiting.map_or_else(|| self.new_emulator(size), |fresh| Ok(fresh.child))
    }

    fn new_emulator(&self, size: u64) -> Result<Child, Error> {
        self.spawn(EMULATE_KIND, |policy| {
            policy.frame = 1 << 30;
            crate::capacity::widen(policy, size);
            crate::capacity::allow_threads(policy);
        })
    }

    /// Starts a child of this kind. It has one thread, 4 GiB and no files, unless `grant` gives it more.
    pub fn spawn(&self, kind: &str, grant: impl FnOnce(&mut Policy)) -> Result<Child, Error> {
        let mut policy = Policy::new(&self.program);
        policy.args = vec![CHILD_COMMAND.into(), kind.into()];
        grant(&mut policy);
        // The driver has a compiler too.
        let compiles = [compile::KIND, gpu_server::KIND].contains(&kind);
        policy.env.extend(compiles.then(|| (COMPILERS_HEAP.0.into(), COMPILERS_HEAP.1.into())));
        self.spawn_program(policy)
    }

    pub(crate) fn time_limit(&self) -> Duration {
        self.time_limit
    }

    pub(crate) fn spawn_program(&self, mut policy: Policy) -> Result<Child, Error> {
        policy.stop = self.stop.clone();
        self.sandbox.spawn(&policy)
    }
}

/// The whole life of a child.
pub fn child_main(kind: &str) -> ExitCode {
    let served = Channel::inherited().and_then(|channel| match kind {
        compile::KIND => compile::serve(channel),
        gpu_server::CARDS_KIND => gpu_server::serve_cards(channel),
        gpu_server::KIND => gpu_server::serve(channel),
        EMULATE_KIND => emulate::serve(channel),
        crate::program::device::KIND => crate::program::device::serve(channel),
        _ => Err(io::Error::other(format!("there is no child of kind `{kind}`"))),
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("warpdiff {CHILD_COMMAND}: {error}");
            ExitCode::FAILURE
        }
    }
}

/// "The compiler crashed", followed by whatever it printed.
pub(crate) fn obituary(who: &str, error: &Error, child: &mut Child) -> String {
    format!("{who} {error}\n{}", child.take_output()).trim_end().to_owned()
}
