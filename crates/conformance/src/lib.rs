//! Holds the emulator to a real card: every instruction form, and random kernels. See `docs/conformance.md`.

mod answers;
mod case;
mod engines;
mod forms;
mod kernels;
mod random;
mod values;

pub use answers::{Answers, provenance, record};
pub use case::Case;
pub use engines::{Assembler, emulate, on_card};

/// The threads in each block of every case.
const BLOCK: usize = 128;
