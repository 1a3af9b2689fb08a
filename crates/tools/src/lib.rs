//! The maintainer's tools. Nothing here knows of processes, the network or CUDA: a search runs the repros that it
//! derives on a [`Bench`], so that their verdicts come from the one judge.

mod bench;
pub mod bisect;
pub mod code;
mod draft;
pub mod export;
pub mod history;
mod includes;
mod points;
pub mod reduce;
mod words;

pub use bench::{Bench, Progress};
pub use points::{label, select};
