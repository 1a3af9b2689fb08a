//! The service through the real binary, with a real Postgres and real NVRTC.

mod card;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod fleet;
mod github;
mod nginx;
mod operating;
mod proxy;
mod stored;
mod story;
mod support;
mod triage;
mod up;
