//! The fixed words of a report: verdicts, causes, statuses and kinds of finding.

use serde::{Deserialize, Serialize};

/// An enum whose variants are written by name, in JSON and in text alike.
///
/// A name is a `tt` because utoipa overlooks a `rename` that was matched as a `literal`.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:tt,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("`{text}` is not one of {}", [$($text),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    #[derive(Default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
    Verdict {
        Reproduced = "reproduced",
        NotReproduced = "not_reproduced",
        #[default]
        Inconclusive = "inconclusive",
    }
}

impl Verdict {
    /// Among the reports of several cards, the lowest speaks for all.
    pub fn rank(self) -> u8 {
        match self {
            Self::Reproduced => 0,
            Self::NotReproduced => 1,
            Self::Inconclusive => 2,
        }
    }

    /// As `git bisect run` reads it.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::NotReproduced => 0,
            Self::Reproduced => 1,
            Self::Inconclusive => 125,
        }
    }
}

named_enum! {
    /// The layer at fault.
    #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
    Cause {
        Compile = "compile",
        Launch = "launch",
        Source = "source",
        FloatMode = "float_mode",
        Optimizer = "optimizer",
        Assembler = "assembler",
        /// A script fails with some versions of a Python package, and passes with others.
        Package = "package",
        Unknown = "unknown",
    }
}

impl Cause {
    /// Where several fit, the judge names the lowest: a fault in an earlier layer can explain those in later ones.
    pub fn rank(self) -> u8 {
        match self {
            Self::Compile => 0,
            Self::Launch => 1,
            Self::Source => 2,
            Self::FloatMode => 3,
            Self::Optimizer => 4,
            Self::Assembler => 5,
            Self::Package => 6,
            Self::Unknown => 7,
        }
    }
}

named_enum! {
    #[derive(Default)]
    Engine {
        Gpu = "gpu",
        #[default]
        Emulator = "emulator",
    }
}

named_enum! {
    #[derive(Default)]
    Binary {
        /// The toolkit's assembler made it.
        Cubin = "cubin",
        /// The driver's did.
        Jit = "jit",
        /// Emulated, or never run.
        #[default]
        Ptx = "ptx",
    }
}

named_enum! {
    #[derive(Default)]
    Status {
        Match = "match",
        Mismatch = "mismatch",
        Flaky = "flaky",
        CompileError = "compile_error",
        LaunchError = "launch_error",
        Fault = "fault",
        Timeout = "timeout",
        Unsupported = "unsupported",
        #[default]
        Skipped = "skipped",
    }
}

impl Status {
    /// Whether the cell says anything about the kernel.
    pub fn counts(self) -> bool {
        !matches!(self, Self::Unsupported | Self::Skipped)
    }

    pub fn is_failure(self) -> bool {
        self.counts() && self != Self::Match
    }
}

named_enum! {
    /// What a buffer was compared with.
    Basis {
        Expect = "expect",
        Check = "check",
        /// The repro's `reference` function, on the host.
        Function = "function",
        /// The kernel's own unoptimised build, on the emulator.
        Automatic = "automatic",
        /// Another cell, for want of a CPU reference.
        Peer = "peer",
        /// It was not compared.
        None = "none",
    }
}

named_enum! {
    #[derive(PartialOrd, Ord)]
    Level {
        Error = "error",
        Warning = "warning",
    }
}

named_enum! {
    #[non_exhaustive]
    #[derive(PartialOrd, Ord)]
    FindingKind {
        Race = "race",
        OutOfBounds = "out_of_bounds",
        Misaligned = "misaligned",
        Uninitialized = "uninitialized",
        BarrierDivergence = "barrier_divergence",
        /// Every thread of a cluster waits for an mbarrier that nothing will complete.
        Deadlock = "deadlock",
        BadMask = "bad_mask",
        /// A device `printf` conversion does not fit its argument.
        BadFormat = "bad_format",
        /// A program's CUDA call failed, and the program went on without looking.
        IgnoredError = "ignored_error",
        /// A program exits before what its kernels print has reached it.
        LostOutput = "lost_output",
        /// A script ends with an uncaught exception, or a failed `assert`.
        Exception = "exception",
        WarpSynchronous = "warp_synchronous",
        SameValueWrite = "same_value_write",
        AssumesBlock = "assumes_block",
        VariesWithBlock = "varies_with_block",
        OrderDependent = "order_dependent",
        /// A program's CUDA call failed, and that does not make the cell fail.
        FailedCall = "failed_call",
    }
}

named_enum! {
    /// Something that a library does on purpose, and that would be a finding in anyone else's.
    Suppression {
        OverwriteAfterLookBack = "overwrite_after_look_back",
        RewriteInPlace = "rewrite_in_place",
        UnsetSharedMemory = "unset_shared_memory",
        UnsetVariable = "unset_variable",
        CopyWithoutProxyFence = "copy_without_proxy_fence",
        CutlassWithoutProxyFence = "cutlass_without_proxy_fence",
        MissedPhase = "missed_phase",
    }
}

impl Suppression {
    pub fn describe(self) -> &'static str {
        match self {
            Self::OverwriteAfterLookBack => "overwriting what earlier blocks have read",
            Self::RewriteInPlace => "stores that change nothing",
            Self::UnsetSharedMemory => "reads of unset shared memory",
            Self::UnsetVariable => "branches on unset variables",
            Self::MissedPhase => "a wait that relies on seeing a phase before the next one ends",
            Self::CopyWithoutProxyFence => "no proxy fence after cp.async, or before cuda::memcpy_async",
            Self::CutlassWithoutProxyFence => "no proxy fence after some of CUTLASS's own accesses",
        }
    }
}

impl FindingKind {
    pub fn level(self) -> Level {
        match self {
            Self::Race
            | Self::OutOfBounds
            | Self::Misaligned
            | Self::Uninitialized
            | Self::BarrierDivergence
            | Self::Deadlock
            | Self::BadMask
            | Self::BadFormat
            | Self::IgnoredError
            | Self::LostOutput
            | Self::Exception => Level::Error,
            Self::WarpSynchronous
            | Self::SameValueWrite
            | Self::AssumesBlock
            | Self::VariesWithBlock
            | Self::OrderDependent
            | Self::FailedCall => Level::Warning,
        }
    }
}
