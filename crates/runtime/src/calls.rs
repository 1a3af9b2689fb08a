//! The log of a program's CUDA calls. On the emulator the device keeps it; on a card, the observer.

use serde::{Deserialize, Serialize};

use crate::snapshot::Layout;

pub(crate) const MAX_LAUNCHES: usize = 500;
pub(crate) const MAX_ERRORS: usize = 60;

#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallLog {
    pub launches: Vec<Shape>,
    pub errors: Vec<FailedCall>,
    pub device_names: Vec<String>,
    pub counted_devices: bool,
    pub progress: Progress,
    pub several_streams: bool,
    pub(crate) layout: Layout,
}

/// What the program had done by its end.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// A hash of the names of all its CUDA calls, in any order.
    pub calls: u64,
    pub launches: u64,
    /// The launches, copies, fills and allocations that succeeded.
    pub work: u64,
    /// The count of launches when it last asked about the device.
    pub asked_after: Option<u64>,
}

/// A run of equal launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    pub count: u32,
    /// Mangled.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelResources {
    pub registers: u32,
    pub static_shared: u32,
    pub max_threads: u32,
    pub max_dynamic_shared: u32,
}

/// All the times that one call failed in one way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedCall {
    pub call: String,
    pub code: u32,
    /// CUDA's name for the error.
    pub name: String,
    pub text: String,
    pub(crate) count: u64,
    pub(crate) fetched: u64,
    pub(crate) fault: u8,
    /// The device that it selects, or the bytes that it allocates; else 0.
    pub argument: u64,
    /// How many came before it.
    pub launches: u64,
    /// The calls on the stack, innermost first, by their addresses in the executable's file.
    #[serde(default)]
    pub callers: Vec<u64>,
    /// For a refused launch; the resources only on a card.
    #[serde(default)]
    pub refused: Option<(Shape, Option<KernelResources>)>,
    /// It is a library's, and would have computed or copied something.
    #[serde(default)]
    pub loses_work: bool,
}

impl FailedCall {
    pub fn always_fetched(&self) -> bool {
        self.fetched >= self.count
    }

    pub fn is_fault(&self) -> bool {
        self.fault != 0
    }
}
