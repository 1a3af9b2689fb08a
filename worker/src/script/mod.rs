//! Runs processes that we do not build: Python scripts in the sandbox, and the user's own commands. See `docs/python.md`.
//!
//! ```text
//! python bug.py ─► our sitecustomize adapts each package ─► libcuda.so.1, the shim ◄─► the device
//!                                                       └─► or NVIDIA's driver, on a card
//! ```

mod ending;
mod exec;
mod findings;
mod policy;
mod shim;

pub(crate) use ending::execution;
pub use exec::{ExecOptions, Executed, exec};
pub(crate) use findings::Places;
pub(crate) use policy::{Script, grant};
pub(crate) use shim::Shim;
