//! CUDA toolkits, NVRTC and the driver. Their libraries are loaded at run time, so this builds with no CUDA installed.
//!
//! Everything here runs in the calling process. For code that a stranger wrote, that should be a sandboxed child.

mod nvrtc;
mod toolkit;

pub use nvrtc::{CompileFailure, CompileRequest, Compiled, JitOptions, SourceTree};
pub use toolkit::{DEFAULT_TOOLKIT, Toolkit, ToolkitError, Toolkits, Version, pip_command};
