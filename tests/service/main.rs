//! The service through the real binary, with a real Postgres and real NVRTC.

mod faults;
mod fleet;
mod stored;
mod story;
mod support;
mod up;
