//! What a whole program is linked with, and the other ends of that code. See `docs/programs.md`.
//!
//! `cargo install` ships no library, so the C++ in `native/` travels as source and is built with the program's toolkit.
//! The *observer* stands between the program and either runtime, and writes a [`Journal`]. The *emulated runtime* takes
//! the place of NVIDIA's, and sends device work to a [`Server`] in another process.

mod imports;
mod journal;
mod server;
mod snapshot;
mod wire;

pub use imports::{Imports, Linkage, Runtime};
pub use journal::{End, FailedCall, Journal, KernelResources, Shape};
pub use server::{Server, Settings, Summary};
pub use snapshot::{Region, Snapshot, capture_plan};

macro_rules! sources {
    ($($file:literal),*) => {
        &[$(($file, include_str!(concat!("../native/", $file)))),*]
    };
}

/// Each file's name and text.
#[rustfmt::skip]
pub const SOURCES: &[(&str, &str)] = sources![
    "call.h", "capture.h", "clocks.cpp", "host.cpp", "journal.cpp", "journal.h", "observer.cpp", "records.h",
    "emulated/channel.h", "emulated/copies.h", "emulated/device.h", "emulated/errors.h", "emulated/kernels.h",
    "emulated/memory.h", "emulated/mirrors.h", "emulated/order.h", "emulated/runtime.cpp", "emulated/streams.h",
    "include/helper_cuda.h"
];

/// The folder among [`SOURCES`] with stand-ins for headers that no toolkit has.
pub const STAND_INS: &str = "include";
pub const OBSERVER_UNITS: &[&str] = &["clocks.cpp", "host.cpp", "journal.cpp", "observer.cpp"];
pub const EMULATED_UNITS: &[&str] = &["emulated/runtime.cpp"];

/// The environment variables that the native code reads.
pub mod variable {
    /// The path of an empty file, for the [`Journal`](crate::Journal).
    pub const JOURNAL: &str = "WARPDIFF_JOURNAL";
    /// Set in the run whose clocks are skewed.
    pub const VARIED: &str = "WARPDIFF_VARIED";
    /// The path of a [`capture_plan`](crate::capture_plan).
    pub const CAPTURE_PLAN: &str = "WARPDIFF_CAPTURE_PLAN";
    /// The path at which the [`Snapshot`](crate::Snapshot)'s bytes are written.
    pub const SNAPSHOT: &str = "WARPDIFF_SNAPSHOT";
}
