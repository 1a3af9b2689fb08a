//! The maintainer's tools. Nothing here knows of processes, the network or CUDA: a search runs the repros that it
//! derives on a [`Sweeper`], so that their verdicts come from the one judge.

pub mod bisect;
pub mod code;
mod draft;
pub mod export;
pub mod fix;
pub mod history;
mod includes;
pub mod markdown;
mod points;
pub mod recheck;
pub mod reduce;
mod sweeper;
mod words;

pub use points::{label, select};
pub use sweeper::{Progress, Sweeper};
