//! Reads foreign text for every other crate: C++, PTX's directives, and nvcc's command line. It knows nothing of repros
//! or processes.

pub mod cpp;
pub mod flags;
pub mod ptx;
pub mod python;
