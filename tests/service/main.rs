//! The service through the real binary, with a real Postgres and real NVRTC.

mod fleet;
mod story;
mod support;
mod up;
