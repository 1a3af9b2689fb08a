//! Compiles one source for one target with one toolkit.

pub(crate) mod flags;
mod host_code;
mod job;
mod library;
pub(crate) mod log;
mod names;
mod signature;
pub(crate) mod tree;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpdiff_repro::{Bytes, Signature};

use crate::{Toolkit, Usage};
pub use names::{demangle, split_list, without_parameters};
pub use tree::SourceTree;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CompileRequest {
    /// Never sent to a child, which reads them from a [`SourceTree`].
    #[serde(skip)]
    pub files: Arc<BTreeMap<String, Bytes>>,
    /// The name of the file to compile.
    pub source: String,
    /// As in C++: `ns::sum<float>`, or `scale(float*, int)` for an overload. `None` means the only kernel.
    pub kernel: Option<String>,
    pub symbols: Vec<String>,
    /// `sm_90` or `sm_90a`; `compute_90` gives no cubin.
    pub arch: String,
    /// Already split into words. nvcc's spellings are understood, and a later flag overrides an earlier one.
    pub flags: Vec<String>,
    /// Whether to read the kernel's signature, which takes a second compile unless the kernel is named.
    pub signature: bool,
}

impl CompileRequest {
    /// A request for the only kernel in one file, named `kernel.cu`.
    pub fn of_text(source: &str, arch: &str) -> Self {
        let name = "kernel.cu".to_owned();
        let files = Arc::new([(name.clone(), source.into())].into());
        Self { files, source: name, arch: arch.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub ptx: String,
    pub cubin: Option<Bytes>,
    /// The kernel's name in the PTX and the cubin.
    pub entry: String,
    /// The requested symbols' names there, in the same order.
    pub symbols: Vec<String>,
    /// Per thread, in the cubin.
    pub registers: Option<u32>,
    pub static_shared: Option<u32>,
    /// The same with its stack and spills.
    pub usage: Option<Usage>,
    pub jit: JitOptions,
    pub signature: Option<Signature>,
    pub log: String,
}

/// What the flags told the toolkit's assembler, for another assembler of the same PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JitOptions {
    pub max_registers: Option<u32>,
    /// ptxas's `-O` level.
    pub optimization: Option<u32>,
    /// Whether a multiply and an add may be fused. The driver has no such option, and goes by the PTX alone.
    pub fmad: bool,
    pub debug: bool,
}

impl JitOptions {
    /// For a source that is already PTX.
    pub fn from_flags(flags: &[String]) -> Result<Self, CompileFailure> {
        Ok(flags::Flags::for_ptx(flags)?.jit())
    }
}

impl Default for JitOptions {
    fn default() -> Self {
        Self { max_registers: None, optimization: None, fmad: true, debug: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum CompileFailure {
    /// The user's code does not compile.
    #[error("{log}")]
    Source { log: String },
    #[error("{0}")]
    UnknownTarget(String),
    /// A header of the toolkit or the system that our install lacks. A missing file of the user's is `Source`.
    #[error("{0}")]
    MissingHeader(String),
    /// It uses a library that we do not provide.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    BadFlag(String),
    /// There is no such kernel, or none, or several and none is named.
    #[error("{0}")]
    Kernel(String),
    #[error("{0}")]
    Symbol(String),
    #[error("the compiler ran past its time limit")]
    TimedOut,
    #[error("{0}")]
    Internal(String),
}

impl From<std::io::Error> for CompileFailure {
    fn from(error: std::io::Error) -> Self {
        Self::Internal(format!("could not lay out the sources: {error}"))
    }
}

impl Toolkit {
    /// The `sm` numbers that it compiles for. Loads NVRTC into this process.
    pub fn targets(&self) -> Result<Vec<u32>, CompileFailure> {
        library::Nvrtc::load(self)?.targets()
    }

    /// Loads NVRTC into this process and takes it through one small compile, so that the next starts quickly.
    pub fn warm_up(&self) -> Result<(), CompileFailure> {
        let mut options =
            ["--gpu-architecture=sm_80", "--std=c++17", "--generate-line-info"].map(String::from).to_vec();
        options.extend(self.has_cache().then(|| "--no-cache".to_owned()));
        let source =
            "__global__ void warm_up(float* x, int n) { for (int i = 0; i < n; i++) x[threadIdx.x] += x[i] * i; }";
        library::Nvrtc::load(self)?.compile("warm_up.cu", source, &options, &[], false).map(drop)
    }

    /// With its cache on, NVRTC starts the driver.
    fn has_cache(&self) -> bool {
        self.version().release() >= (12, 9)
    }

    /// Compiles in this process, unconfined: only for sources that are trusted.
    pub fn compile(&self, request: &CompileRequest) -> Result<Compiled, CompileFailure> {
        self.compile_in(SourceTree::for_nvrtc(&request.files)?.root(), request)
    }

    /// The same, with the files already in the [`SourceTree::for_nvrtc`] that has this root.
    pub fn compile_in(&self, tree: &Path, request: &CompileRequest) -> Result<Compiled, CompileFailure> {
        job::Job::new(self, tree::Layout(tree), request)?.run()
    }
}
