//! CUDA toolkits, Python environments, NVRTC and the driver. Their libraries are loaded at run time, so this builds with no CUDA installed.
//!
//! Everything here runs in the calling process. For code that a stranger wrote, that should be a sandboxed child.

mod driver;
mod environment;
mod nvrtc;
mod ptxas;
mod sass;
mod toolkit;

pub use driver::{Card, DriverFiles, Gpu, GpuFailure, GpuFailureKind, GpuRequest, Image, KernelResources, cards};
pub use environment::{DEFAULT_PACKAGES, Environment, EnvironmentError};
pub use nvrtc::log::is_library_header;
pub use nvrtc::{
    CompileFailure, CompileRequest, Compiled, JitOptions, SourceTree, demangle, split_list, without_parameters,
};
pub use ptxas::{Assembly, Usage};
pub use sass::{Sass, SassLine};
pub use toolkit::{
    DEFAULT_TOOLKIT, Fit, Headers, MathLibrary, Nvcc, Toolkit, ToolkitError, Toolkits, Version, conda_command,
    pip_command, release_for,
};
