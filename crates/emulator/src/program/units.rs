//! The instructions of the units that work beside the threads: the copy engine, the tensor cores and the texture unit.

use warpdiff_isa::matrix::{MmaKind, MoveShape, Wgmma};
use warpdiff_isa::tensor_map::Traversal;

/// Sources: the map, the coordinates, the shared address, then for a load an mbarrier, the offsets of im2col, and perhaps
/// the ranks to send to.
#[derive(Clone, Debug)]
pub(crate) struct TensorCopy {
    pub traversal: Traversal,
    pub coordinates: usize,
    pub offsets: usize,
    pub stores: bool,
    pub reduce: Option<&'static str>,
    /// The mbarrier may be that of the other block of a pair.
    pub is_paired: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Warpgroup {
    Fence,
    Commit,
    /// Until at most this many groups are pending.
    Wait(u32),
    /// Sources: D, A's registers or its descriptor, B's descriptor, a sparse A's metadata and selector, and whether to add D.
    Multiply {
        wgmma: Box<Wgmma>,
        a_is_tile: bool,
    },
}

/// `blocks` is the `.cta_group`.
#[derive(Clone, Debug)]
pub(crate) enum Tcgen05 {
    /// Sources: where the address goes, and the columns.
    Allocate,
    /// Sources: the address, and the columns.
    Free,
    Relinquish,
    /// `ld` and `st`. Sources: the address, the columns between the halves of a warp, and what to store.
    Move {
        shape: MoveShape,
        stores: bool,
        packs: bool,
    },
    Wait {
        stores: bool,
    },
    /// Sources: an mbarrier, and perhaps the ranks to tell.
    Commit,
    /// Sources: D, A, B, the instruction descriptor, whether to add D, the power of two to divide it by, and then either
    /// the scale factors of A and B or the masks of the lanes to leave alone.
    Multiply {
        kind: MmaKind,
        blocks: usize,
        a_is_tile: bool,
    },
    /// `cp`. Sources: to, and a descriptor. Each 32 lanes take the 32 rows that `parts` names.
    Copy {
        blocks: usize,
        chunks: usize,
        parts: [usize; 4],
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub dimensions: usize,
    pub is_layered: bool,
    pub is_cube: bool,
}

/// Sources: the object, a layer if it has any, the coordinates, and what to store.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TextureOp {
    /// `tex`, or `tld4` of one channel.
    Sample { geometry: Geometry, gathers: Option<usize> },
    /// `tex` with whole numbers for coordinates.
    Fetch(Geometry),
    /// `suld` and `sust`, of `count` elements of `size` bytes.
    Surface { geometry: Geometry, size: usize, count: usize, stores: bool, outside: Outside },
}

/// What an access outside a surface does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outside {
    Trap,
    Clamp,
    Zero,
}

/// The functions of the device runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RuntimeCall {
    GetParameterBuffer,
    Launch {
        per_thread: bool,
    },
    LastError {
        clears: bool,
    },
    /// Of a stream or an event.
    Create,
    Destroy,
    RecordEvent {
        per_thread: bool,
    },
    WaitForEvent {
        per_thread: bool,
    },
    Malloc,
    Free,
    SetConditional,
}

impl RuntimeCall {
    pub fn named(symbol: &str) -> Option<Self> {
        if symbol == "cudaGraphSetConditional" {
            return Some(Self::SetConditional);
        }
        let name = symbol.strip_prefix("__cudaCDP2")?;
        let per_thread = name.ends_with("_ptsz");
        Some(match name.trim_end_matches("_ptsz") {
            "GetParameterBufferV2" => Self::GetParameterBuffer,
            "LaunchDeviceV2" => Self::Launch { per_thread },
            "GetLastError" => Self::LastError { clears: true },
            "PeekAtLastError" => Self::LastError { clears: false },
            "StreamCreateWithFlags" | "EventCreateWithFlags" => Self::Create,
            "StreamDestroy" | "EventDestroy" => Self::Destroy,
            "EventRecord" | "EventRecordWithFlags" => Self::RecordEvent { per_thread },
            "StreamWaitEvent" => Self::WaitForEvent { per_thread },
            "Malloc" => Self::Malloc,
            "Free" => Self::Free,
            _ => return None,
        })
    }
}
