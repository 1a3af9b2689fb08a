//! What can be asked of a device, and what it answers. Streams, events, modules, kernels and graphs are named by handles.

use std::sync::Arc;

use warpdiff_emulator::Module;
use warpdiff_isa::tensor_map::TensorMap;

use crate::{
    Advice, ArrayShape, AttributeValue, CaptureInfo, Edge, Error, GraphCommand, HostAccess, Location, MapRequest,
    NodeParams, PoolCommand, Resource, Routine, Sampler, UpdateResult, VirtualCommand,
};

/// The handles of the two default streams are CUDA's own.
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;

/// The host's calls in progress, innermost first. Only the host's side can turn them into a line.
pub type Stack = Arc<[u64]>;

/// Who sends a command.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub thread: u64,
    /// The name of the API function, for findings.
    pub function: Arc<str>,
    pub stack: Stack,
}

impl Caller {
    /// The driver API keeps no last error, and each library has a runtime of its own.
    pub(crate) fn uses_driver(&self) -> bool {
        self.function.starts_with("cu") && !self.function.starts_with("cuda")
    }
}

#[derive(Debug)]
pub enum Command<'a> {
    /// Does nothing, unless a kernel has faulted.
    Hint,
    /// Takes its turn in the stream, and does nothing.
    StreamHint(u64),
    /// The caller's side found an argument wrong. That is a failed call like any other.
    Refuse(Error),
    TakeLastError,
    PeekLastError,
    SelectDevice(i32),
    CurrentDevice,
    /// Fails unless there is such a device.
    RequireDevice(i32),
    /// From the current device.
    SetPeerAccess {
        peer: i32,
        is_enabled: bool,
    },
    GetLimit(u32),
    SetLimit(u32, u64),
    /// Waits for the current device.
    Synchronize,
    /// Waits for everything as the host ends. What kernels printed stays undelivered.
    Settle,
    /// The host has made no call for a while, and may be polling memory.
    Idle,
    Reset,

    LoadModule(&'a Arc<Module>),
    GetKernel {
        module: u64,
        name: &'a str,
    },
    GetVariable {
        module: u64,
        name: &'a str,
    },
    /// Makes a variable `__managed__`.
    ShareVariable {
        module: u64,
        name: &'a str,
    },
    DescribeKernel(u64),
    SetKernelAttribute {
        kernel: u64,
        attribute: u32,
        value: i32,
    },
    Occupancy {
        kernel: u64,
        threads: i32,
        dynamic_shared: u64,
    },
    /// Answers the most dynamic shared memory with which a multiprocessor holds this many blocks.
    SharedForOccupancy {
        kernel: u64,
        threads: i32,
        blocks: i32,
    },
    /// Answers how many such clusters the card holds at once.
    ClusterOccupancy {
        kernel: u64,
        configuration: Configuration,
    },
    Launch {
        kernel: u64,
        configuration: Configuration,
        parameters: Vec<Vec<u8>>,
        stream: u64,
    },

    /// A library's work.
    Compute {
        routine: Routine,
        stream: u64,
    },

    /// Findings call it by its name, or else by its number.
    Allocate {
        space: Space,
        size: u64,
        name: Option<&'a str>,
    },
    /// `Space::Device` frees managed memory too, and `Space::Registered` unregisters.
    Free {
        space: Space,
        address: u64,
    },
    AllocateAsync {
        size: u64,
        stream: u64,
    },
    AllocateFromPool {
        size: u64,
        pool: u64,
        stream: u64,
    },
    FreeAsync {
        address: u64,
        stream: u64,
    },
    Register(Region),
    DescribePointer(u64),
    /// Answers the device of the allocation around this address.
    DeviceOfPointer(u64),
    /// Answers the whole of that allocation.
    RegionOfPointer(u64),
    FreeMemory,
    Pool(PoolCommand),
    Virtual(VirtualCommand),
    /// Without a location it is taken back.
    Advise {
        region: Region,
        advice: Advice,
        location: Option<Location>,
    },
    GetAdvice(Region, Advice),
    Prefetch {
        region: Region,
        to: Location,
        stream: u64,
    },
    /// Gives device memory its contents at once. Those that are `unset` only stand in for what was never written.
    Preset {
        address: u64,
        bytes: &'a [u8],
        unset: bool,
    },
    Copy {
        to: Pitched,
        from: Pitched,
        extent: Extent,
        transfer: Transfer,
    },
    CopyToVariable {
        variable: Region,
        offset: u64,
        from: Region,
        transfer: Transfer,
    },
    CopyFromVariable {
        variable: Region,
        offset: u64,
        to: Region,
        transfer: Transfer,
    },
    Fill {
        to: Pitched,
        /// Repeated from the start of each row.
        pattern: [u8; 4],
        extent: Extent,
        stream: u64,
        timing: Timing,
    },
    /// Reads device memory at once, for work of a package's that the host does and then sends as a [`Routine`].
    Fetch {
        from: Region,
        to: u64,
    },
    /// Frees as a package's pool takes memory back: without waiting.
    Release(u64),
    /// The host is about to touch memory that it was told to watch.
    HostAccess(HostAccess),

    CreateArray(ArrayShape),
    FreeArray(u64),
    DescribeArray(u64),
    /// Answers where a copy starts. The first coordinate and the first side count bytes.
    LocateInArray {
        array: u64,
        at: [u64; 3],
        extent: Extent,
    },
    /// Without a sampler it is a surface.
    CreateTexture {
        resource: Resource,
        sampler: Option<Sampler>,
    },
    DestroyTexture(u64),
    EncodeTensorMap(&'a MapRequest),

    CreateStream {
        flags: u32,
        priority: i32,
    },
    DestroyStream(u64),
    StreamFlags(u64),
    StreamPriority(u64),
    StreamDevice(u64),
    /// Answers a number that no other stream has.
    StreamId(u64),
    GetStreamAttribute {
        stream: u64,
        attribute: u32,
    },
    SetStreamAttribute {
        stream: u64,
        attribute: u32,
        value: AttributeValue,
    },
    CopyStreamAttributes {
        to: u64,
        from: u64,
    },
    SynchronizeStream(u64),
    QueryStream(u64),
    HostFunction {
        function: u64,
        arguments: [u64; 3],
        stream: u64,
    },
    CreateEvent {
        flags: u32,
    },
    DestroyEvent(u64),
    RecordEvent {
        event: u64,
        stream: u64,
    },
    WaitForEvent {
        event: u64,
        stream: u64,
    },
    /// In a capture, these two make nodes for an event that outlives it.
    RecordExternal {
        event: u64,
        stream: u64,
    },
    WaitForExternal {
        event: u64,
        stream: u64,
    },
    SynchronizeEvent(u64),
    QueryEvent(u64),
    ElapsedTime {
        start: u64,
        end: u64,
    },

    BeginCapture {
        stream: u64,
        mode: CaptureMode,
    },
    /// `after` has the nodes of the graph that the first work follows.
    BeginCaptureInto {
        stream: u64,
        mode: CaptureMode,
        graph: u64,
        after: Vec<u64>,
    },
    EndCapture(u64),
    DescribeCapture(u64),
    /// Changes the nodes that the stream's next work follows.
    MoveCapture {
        stream: u64,
        after: Vec<u64>,
        replaces: bool,
    },
    /// Answers a `cudaStreamCaptureStatus`.
    CaptureStatus(u64),
    /// Answers the thread's former mode.
    ExchangeCaptureMode(CaptureMode),
    Instantiate {
        graph: u64,
        flags: u64,
    },
    LaunchGraph {
        instance: u64,
        stream: u64,
    },
    Graph(GraphCommand),
    DestroyGraph(u64),
    DestroyInstance(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    /// A handle, an address or a number.
    Value(u64),
    Milliseconds(f32),
    Region(Region),
    Kernel(KernelFacts),
    /// None for pageable memory.
    Pointer(Option<Space>),
    Array(ArrayShape),
    Pitched(Pitched),
    TensorMap(Box<TensorMap>),
    Handles(Vec<u64>),
    Edges(Vec<Edge>),
    Node(NodeParams),
    /// With the node at which it was refused, or 0.
    Update(UpdateResult, u64),
    Capture(CaptureInfo),
    Attribute(AttributeValue),
    Location(Option<Location>),
    Text(String),
}

impl Reply {
    /// Zero for a reply that is no number.
    pub fn value(&self) -> u64 {
        match self {
            Self::Value(value) | Self::Region(Region { address: value, .. }) => *value,
            _ => 0,
        }
    }
}

impl From<()> for Reply {
    fn from((): ()) -> Self {
        Self::Done
    }
}

impl From<u64> for Reply {
    fn from(value: u64) -> Self {
        Self::Value(value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Device,
    Managed,
    Pinned,
    Registered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub address: u64,
    pub size: u64,
}

/// One side of a copy: where it starts, and the bytes from one row and from one slice to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pitched {
    pub address: u64,
    pub pitch: u64,
    pub slice: u64,
}

impl From<u64> for Pitched {
    fn from(address: u64) -> Self {
        Self { address, pitch: 0, slice: 0 }
    }
}

/// Bytes in a row, rows, and slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Extent(pub u64, pub u64, pub u64);

impl From<u64> for Extent {
    fn from(len: u64) -> Self {
        Self(len, 1, 1)
    }
}

/// As the call is named. Whether it really waits depends on the memory too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Synchronous,
    Asynchronous,
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// A `cudaMemcpyKind`.
    pub kind: u32,
    pub stream: u64,
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CaptureMode {
    #[default]
    Global,
    ThreadLocal,
    Relaxed,
}

impl CaptureMode {
    pub fn from_number(number: u32) -> Option<Self> {
        [Self::Global, Self::ThreadLocal, Self::Relaxed].get(number as usize).copied()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u64,
    pub cooperative: bool,
    pub cluster: Option<[u32; 3]>,
    /// A programmatic dependent launch.
    pub overlaps_previous: bool,
}

/// What `cudaFuncGetAttributes` tells, and the sizes of the parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelFacts {
    pub parameter_sizes: Vec<usize>,
    pub parameter_offsets: Vec<usize>,
    /// The share of the cache that it would like as shared memory, in percent, or -1.
    pub carveout: i32,
    pub required_cluster: Option<[u32; 3]>,
    pub allows_large_clusters: bool,
    /// In blocks.
    pub largest_cluster: u32,
    pub registers: u32,
    pub static_shared: u32,
    pub max_dynamic_shared: u32,
    pub max_threads: u32,
    pub local_bytes: u32,
    pub constant_bytes: u32,
    pub sm: u32,
    /// It takes tensor maps, textures or surfaces.
    pub uses_handles: bool,
}
