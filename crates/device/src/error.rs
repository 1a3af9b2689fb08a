//! CUDA's error codes, and the ways in which a command fails.

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($name:ident = $number:literal, $driver:literal, $text:literal;)+) => {
        /// A `cudaError_t`. The driver's errors have the same numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Code {
            $($name = $number,)+
        }

        impl Code {
            pub fn from_number(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)+
                    _ => None,
                }
            }

            pub fn runtime_name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("cudaError", stringify!($name)),)+
                }
            }

            pub fn driver_name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("CUDA_ERROR_", $driver),)+
                }
            }

            /// Programs print these, so they are a card's own words.
            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)+
                }
            }
        }
    };
}

codes! {
    InvalidValue = 1, "INVALID_VALUE", "invalid argument";
    MemoryAllocation = 2, "OUT_OF_MEMORY", "out of memory";
    InitializationError = 3, "NOT_INITIALIZED", "initialization error";
    CudartUnloading = 4, "DEINITIALIZED", "driver shutting down";
    InvalidConfiguration = 9, "INVALID_VALUE", "invalid configuration argument";
    InvalidPitchValue = 12, "INVALID_VALUE", "invalid pitch argument";
    InvalidSymbol = 13, "NOT_FOUND", "invalid device symbol";
    InvalidChannelDescriptor = 20, "INVALID_VALUE", "invalid channel descriptor";
    InvalidMemcpyDirection = 21, "INVALID_VALUE", "invalid copy direction for memcpy";
    InvalidFilterSetting = 26, "INVALID_VALUE", "linear filtering not supported for non-float type";
    InvalidNormSetting = 27, "INVALID_VALUE", "read as normalized float not supported for data type";
    StubLibrary = 34, "STUB_LIBRARY", "CUDA driver is a stub library";
    InsufficientDriver = 35, "INSUFFICIENT_DRIVER", "CUDA driver version is insufficient for CUDA runtime version";
    DevicesUnavailable = 46, "DEVICE_UNAVAILABLE", "CUDA-capable device(s) is/are busy or unavailable";
    InvalidDeviceFunction = 98, "NOT_FOUND", "invalid device function";
    NoDevice = 100, "NO_DEVICE", "no CUDA-capable device is detected";
    InvalidDevice = 101, "INVALID_DEVICE", "invalid device ordinal";
    InvalidKernelImage = 200, "INVALID_IMAGE", "device kernel image is invalid";
    DeviceUninitialized = 201, "INVALID_CONTEXT", "invalid device context";
    UnsupportedLimit = 215, "UNSUPPORTED_LIMIT", "limit is not supported on this architecture";
    PeerAccessUnsupported = 217, "PEER_ACCESS_UNSUPPORTED", "peer access is not supported between these two devices";
    FileNotFound = 301, "FILE_NOT_FOUND", "file not found";
    InvalidResourceHandle = 400, "INVALID_HANDLE", "invalid resource handle";
    IllegalState = 401, "ILLEGAL_STATE", "the operation cannot be performed in the present state";
    LossyQuery = 402, "LOSSY_QUERY", "attempted introspection would be semantically lossy";
    SymbolNotFound = 500, "NOT_FOUND", "named symbol not found";
    NotReady = 600, "NOT_READY", "device not ready";
    IllegalAddress = 700, "ILLEGAL_ADDRESS", "an illegal memory access was encountered";
    LaunchOutOfResources = 701, "LAUNCH_OUT_OF_RESOURCES", "too many resources requested for launch";
    LaunchTimeout = 702, "LAUNCH_TIMEOUT", "the launch timed out and was terminated";
    PeerAccessAlreadyEnabled = 704, "PEER_ACCESS_ALREADY_ENABLED", "peer access is already enabled";
    PeerAccessNotEnabled = 705, "PEER_ACCESS_NOT_ENABLED", "peer access has not been enabled";
    Assert = 710, "ASSERT", "device-side assert triggered";
    HostMemoryAlreadyRegistered = 712, "HOST_MEMORY_ALREADY_REGISTERED",
        "part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = 713, "HOST_MEMORY_NOT_REGISTERED",
        "pointer does not correspond to a registered memory region";
    HardwareStackError = 714, "HARDWARE_STACK_ERROR", "hardware stack error";
    IllegalInstruction = 715, "ILLEGAL_INSTRUCTION", "an illegal instruction was encountered";
    MisalignedAddress = 716, "MISALIGNED_ADDRESS", "misaligned address";
    LaunchFailure = 719, "LAUNCH_FAILED", "unspecified launch failure";
    CooperativeLaunchTooLarge = 720, "COOPERATIVE_LAUNCH_TOO_LARGE", "too many blocks in cooperative launch";
    TensorMemoryLeak = 721, "TENSOR_MEMORY_LEAK", "tensor memory not completely freed";
    NotPermitted = 800, "NOT_PERMITTED", "operation not permitted";
    NotSupported = 801, "NOT_SUPPORTED", "operation not supported";
    StreamCaptureUnsupported = 900, "STREAM_CAPTURE_UNSUPPORTED", "operation not permitted when stream is capturing";
    StreamCaptureInvalidated = 901, "STREAM_CAPTURE_INVALIDATED",
        "operation failed due to a previous error during capture";
    StreamCaptureMerge = 902, "STREAM_CAPTURE_MERGE", "operation would result in a merge of separate capture sequences";
    StreamCaptureUnmatched = 903, "STREAM_CAPTURE_UNMATCHED", "capture was not ended in the same stream as it began";
    StreamCaptureUnjoined = 904, "STREAM_CAPTURE_UNJOINED", "capturing stream has unjoined work";
    StreamCaptureIsolation = 905, "STREAM_CAPTURE_ISOLATION", "dependency created on uncaptured work in another stream";
    StreamCaptureImplicit = 906, "STREAM_CAPTURE_IMPLICIT",
        "operation would make the legacy stream depend on a capturing blocking stream";
    CapturedEvent = 907, "CAPTURED_EVENT", "operation not permitted on an event last recorded in a capturing stream";
    StreamCaptureWrongThread = 908, "STREAM_CAPTURE_WRONG_THREAD",
        "attempt to terminate a thread-local capture sequence from another thread";
    GraphExecUpdateFailure = 910, "GRAPH_EXEC_UPDATE_FAILURE",
        "the graph update was not performed because it included changes which violated constraints specific to \
         instantiated graph update";
    InvalidClusterSize = 912, "INVALID_CLUSTER_SIZE",
        "a kernel launch error has occurred due to cluster misconfiguration";
    Unknown = 999, "UNKNOWN", "unknown error";
}

impl Code {
    pub fn because(self, reason: impl Into<String>) -> Error {
        Error { code: self, reason: reason.into() }
    }

    /// Whether only a kernel's fault gives it. Every later call then fails with it.
    pub fn is_fault(self) -> bool {
        matches!(self as u32, 700 | 710 | 714..=719 | 721)
    }
}

/// What a card would answer, with the reason that a card does not give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub reason: String,
}

/// Why the device cannot go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Halt {
    /// The emulator lacks something.
    Unsupported(String),
    /// It is beyond the emulator's budget.
    TooHeavy(String),
    /// The host waits for a kernel that was shown never to end.
    Hangs(String),
    /// The host has ended, or no longer makes sense.
    HostLost,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Error(Error),
    Halt(Halt),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

pub(crate) fn refuse<T>(code: Code, reason: impl Into<String>) -> Result<T> {
    Err(code.because(reason).into())
}
