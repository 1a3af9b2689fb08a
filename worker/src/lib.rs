//! Runs repros on this machine, in sandboxed children: for `warpdiff run`, or for a server over HTTP.

mod activity;
mod budget;
mod cache;
mod capacity;
mod capture;
mod card_lanes;
pub mod child;
mod environments;
pub mod fleet;
mod inject;
mod intake;
mod libraries;
mod machine;
mod needs;
mod program;
mod reporter;
mod runner;
mod script;
mod setup;
mod sweep;
mod tools;
mod turns;

pub use child::child_main;
pub use machine::{CardInfo, Machine, MachineInfo, MachineOptions, not_installed};
pub use script::{ExecOptions, Executed, exec};
pub use sweep::{Finished, Progress, SweepError, SweepOptions};
