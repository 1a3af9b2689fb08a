//! Runs PTX on the CPU, a warp at a time, and says what it does wrong.

mod launch;
mod limits;
mod outcome;

pub use launch::{Injection, Launch, Model, Schedule};
pub use limits::{Limits, Refusal, Resources};
pub use outcome::{Counts, Finding, FindingKind, Group, Injected, Location, Outcome, Site, Stop, StopKind};
