//! The repro format, the report and the judge. Nothing here knows of processes, the network or CUDA.

mod bytes;
pub mod capture;
mod cell_state;
mod compiler_log;
mod data;
mod element;
mod entry;
mod error;
mod expression;
mod format;
pub mod inject;
mod inputs;
mod invocation;
pub mod judge;
mod libraries;
mod limits;
mod number;
mod packages;
pub mod report;
mod reported;
mod signature;

pub use bytes::{Blob, Bytes, Digest};
pub use cell_state::{CellState, Grade};
pub use compiler_log::Diagnostic;
pub use element::Element;
pub use entry::entries_named;
pub use error::ReproError;
pub use expression::mix;
pub use format::{
    Axes, Files, LaunchSpec, MAX_FILES_BYTES, MAX_UNITS, Overrides, Param, ProgramSpec, Repro, ScriptSpec, Selection,
    Subject, arch_number, is_python_file, json_to_toml, toml_to_json, virtual_target,
};
pub use inputs::{Inputs, Prepared};
pub use invocation::{Argument, Buffer, BufferRole, Invocation, Pointer};
pub use libraries::{Libraries, Library};
pub use limits::{Limits, Size};
pub use number::Number;
pub use packages::{
    DEFAULT_ENVIRONMENT, Packages, PinnedEnvironment, is_environment_name, is_framework, is_package_version,
    package_name, version_matches, version_order,
};
pub use report::Report;
pub use reported::{reported_cards, reported_targets};
pub use signature::{Parameter, ParameterKind, Signature};
