//! Takes a bug report as it was posted: a kernel in a project's file, a Python script, an issue's Markdown, an archive.
//!
//! Nothing here compiles, runs or fetches anything, and every text has a reading, so a server may call it on a
//! stranger's input. A repro keeps its source as it was pasted; [`prepare`] makes of it what a compiler can take, with
//! each line where it was.

mod complete;
mod declarations;
mod edit;
mod extract;
mod found;
mod guess;
mod import;
mod intake;
mod options;
mod project;
mod python;
pub mod reread;
mod script;
mod sketch;
mod standard_headers;
mod text;

pub use import::{MAX_UPLOAD_BYTES, import, import_files, import_with, load, with_surroundings};
pub use intake::{Inspection, Intake, KernelName, Kind, as_project, complete, inspect, prepare};
pub use python::{as_script, reported_packages};
pub use text::markdown::{Listing, listings};
