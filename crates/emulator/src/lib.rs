//! Runs PTX on the CPU, a warp at a time, and says what it does wrong. See `docs/emulator.md` and `docs/checkers.md`.
//!
//! `syntax` parses a [`Module`]; `program` lowers one kernel of it; `machine` runs that on a [`Device`], with `simd` as
//! its fast path and `check` as its observers. The same launch gives the same [`Outcome`] on every machine.

mod check;
mod device;
mod launch;
mod limits;
mod lines;
mod machine;
mod memory;
mod module;
mod outcome;
mod program;
mod random;
mod simd;
mod syntax;
mod value;

pub use device::{Device, LoadError, LoadedModule};
pub use launch::{Injection, Launch, Model, Schedule};
pub use limits::{Limits, Refusal, Resources};
pub use module::{Kernel, Module, Param};
pub use outcome::{Counts, Finding, FindingKind, Group, Injected, Location, Outcome, Site, Stop, StopKind};
pub use syntax::ParseError;
