//! Runs kernels on a card, through the driver API.
#![allow(unsafe_code)]

mod api;
mod card;
mod engine;
mod files;
mod launch;
mod memory;
mod module;
mod staging;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpdiff_repro::{Bytes, Invocation};

use crate::JitOptions;
pub use card::{Card, cards};
pub use engine::Gpu;
pub use files::DriverFiles;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Image {
    Cubin(Bytes),
    /// For the driver's JIT to assemble.
    Ptx(Bytes, JitOptions),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuRequest {
    pub image: Image,
    pub entry: String,
    /// The lowered names of the invocation's symbol buffers, in order.
    pub symbols: Vec<String>,
    pub invocation: Invocation,
    pub repeat: u32,
    /// For launches only. One launch may take all of it; once it is spent, no further repeat starts.
    pub timeout: Duration,
}

/// What a kernel needs, as the driver loaded it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KernelResources {
    pub registers: u32,
    pub static_shared: u32,
    /// The largest block that its registers and launch bounds allow.
    pub max_threads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GpuFailureKind {
    /// The code is for another card or a newer driver, which is no fault of the user's.
    NotLoadable,
    /// The JIT refused the PTX; the message has its log.
    BadPtx,
    /// A symbol is missing, or shorter than the contents given for it.
    BadSymbol,
    Refused,
    Fault,
    Timeout,
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct GpuFailure {
    pub kind: GpuFailureKind,
    /// Such as `CUDA_ERROR_ILLEGAL_ADDRESS`.
    pub cuda_error: Option<String>,
    pub message: String,
}

impl GpuFailure {
    pub fn new(kind: GpuFailureKind, message: impl Into<String>) -> Self {
        Self { kind, cuda_error: None, message: message.into() }
    }
}
