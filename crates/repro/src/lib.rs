//! The repro format, the report and the judge. Nothing here knows of processes, the network or CUDA.
#![allow(dead_code, unused_imports)]

mod bytes;
mod element;
mod invocation;
mod number;
pub mod report;
mod signature;

pub use bytes::{Blob, Bytes, Digest};
pub use element::Element;
pub use invocation::{Argument, Buffer, BufferRole, Invocation, Pointer};
pub use number::Number;
pub use report::Report;
pub use signature::{Parameter, ParameterKind, Signature};
