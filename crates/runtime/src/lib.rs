//! What a whole program is linked with, and the other ends of that code. See `docs/programs.md`.
//!
//! `cargo install` ships no library, so the C++ in `native/` travels as source and is built with the program's toolkit.
//! On a card, the *observer* stands between the program and NVIDIA's runtime. On the emulator, a *shim* takes that
//! runtime's place and sends each call to [`serve`], in another process. Both keep a [`Journal`] of the host's side.

mod calls;
mod emulated;
mod imports;
mod journal;
mod libraries;
mod library;
pub mod modules;
mod snapshot;

use std::sync::LazyLock;

pub use calls::{CallLog, FailedCall, KernelResources, Progress, Shape};
pub use emulated::{Experiment, Process, Setup, Summary, serve};
pub use imports::{Imports, Linkage, Runtime};
pub use journal::{End, Journal, Raised, ScriptClaims, SystemCall};
pub use libraries::foreign_library;
pub use library::{LIBRARY_UNITS, PYTHON, exports};
pub use snapshot::{Region, Snapshot, capture_plan};
pub use warpdiff_device::BUFFER;

macro_rules! sources {
    ($($file:literal),*) => {
        vec![$(($file, include_str!(concat!("../native/", $file)).to_owned())),*]
    };
}

/// Each file's name and text.
pub static SOURCES: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
    #[rustfmt::skip]
    let mut sources = sources![
        "call.h", "capture.h", "clocks.cpp", "failures.h", "host.cpp", "journal.cpp", "journal.h", "observer.cpp",
        "records.h", "system.cpp", "include/helper_cuda.h",
        "include/cuda_profiler_api.h", "include/nvtx/nvToolsExt.h", "include/nvtx/nvtx3/nvToolsExt.h",
        "emulated/actions.h", "emulated/cudart.h", "emulated/link.h", "emulated/mirrors.h", "emulated/runtime.cpp",
        "emulated/watchpoints.h", "emulated/driver.h", "emulated/nvrtc.h", "emulated/shim.h", "emulated/launches.h",
        "library/exports.h", "library/library.cpp", "library/process.h", "library/python.h", "library/registrations.h",
        "library/symbols.h"
    ];
    sources.push(("emulated/protocol.h", emulated::protocol_header()));
    sources
});

/// The folder among [`SOURCES`] with stand-ins for headers that no toolkit has.
pub const STAND_INS: &str = "include";

impl Runtime {
    /// The files among [`SOURCES`] to compile for it, as one unit.
    pub fn units(self) -> [&'static str; 5] {
        let own = match self {
            Self::Nvidia => "observer.cpp",
            Self::Emulated => "emulated/runtime.cpp",
        };
        ["clocks.cpp", "host.cpp", "journal.cpp", "system.cpp", own]
    }
}

/// The environment variables that the native code reads.
pub mod variable {
    /// The path of an empty file, for the [`Journal`](crate::Journal).
    pub const JOURNAL: &str = "WARPDIFF_JOURNAL";
    /// `host` or `device`: the side whose clocks leap by seconds at each reading. The other's leap by microseconds.
    pub const SLOW: &str = "WARPDIFF_SLOW";
    /// If it is set, a launch is to be captured, and a script tells what it compiles.
    pub const CAPTURING: &str = "WARPDIFF_CAPTURING";
    /// This and the rest are for the observer. The index among the journal's errors of one that the program is not told of.
    pub const HIDE: &str = "WARPDIFF_HIDE";
    /// If it is set, the one device passes for several.
    pub const MORE_DEVICES: &str = "WARPDIFF_MORE_DEVICES";
    /// The path at which the lines are written that kernels printed after the program's last wait.
    pub const UNFLUSHED: &str = "WARPDIFF_UNFLUSHED";
    /// The path of a [`capture_plan`](crate::capture_plan).
    pub const CAPTURE_PLAN: &str = "WARPDIFF_CAPTURE_PLAN";
    /// The path at which the [`Snapshot`](crate::Snapshot)'s bytes are written.
    pub const SNAPSHOT: &str = "WARPDIFF_SNAPSHOT";
}
