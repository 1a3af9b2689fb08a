//! Runs PTX on the CPU, a warp at a time, and says what it does wrong. See `docs/emulator.md` and `docs/checkers.md`.
//!
//! `syntax` parses a [`Module`], and `program` lowers one kernel of it. `machine` runs that and tells of it in `event`s,
//! which `check` listens to. Neither of those two knows the other: an [`Emulator`] puts them together, for a large
//! grid in `parts` that run on several threads. The same launch gives the same [`Outcome`] on every machine.

#[macro_use]
mod row;

mod check;
mod emulator;
mod event;
mod launch;
mod lines;
mod machine;
mod memory;
mod module;
mod nested;
mod outcome;
mod parts;
mod position;
mod program;
mod random;
mod second_look;
mod shape;
mod syntax;
mod value;

pub use emulator::{Emulator, LoadError, Permission};
pub use launch::{Injection, Launch, Model, Schedule, Split, volume};
pub use memory::TextureObject;
pub use module::{Kernel, LoadedModule, Module, Param, demangle};
pub use outcome::{
    AccessKind, Action, Area, Counts, Finding, FindingKind, Footprint, Group, Injected, Location, Outcome, Site, Stop,
    StopKind, Suppression,
};
pub use syntax::ParseError;
