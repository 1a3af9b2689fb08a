//! Strided copies between the host and the device.

use warpdiff_device::{Command, Extent, Failure, Pitched, Timing, Transfer};

use super::{INVALID_VALUE, MAPPING_ERROR};
use crate::call::{Call, Done, refuse, require};
use crate::functions::Row;

// The values of `cudaMemcpyKind`.
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;

pub(super) const ROWS: &[Row] = &[
    ("[SG]etVector+", "n size from from_step to to_step", copy),
    ("[SG]etVectorAsync+", "n size from from_step to to_step stream", copy),
    ("[SG]etMatrix+", "m n size from from_step to to_step", copy),
    ("[SG]etMatrixAsync+", "m n size from from_step to to_step stream", copy),
];

fn copy(call: &mut Call) -> Done {
    let is_positive = ["size", "from_step", "to_step"].iter().all(|name| call.int(name) > 0);
    require(
        is_positive && call.int("m") >= 0 && call.int("n") >= 0,
        INVALID_VALUE,
        "a size or a stride is not positive",
    )?;
    let bytes = |count: usize| (count as u64).saturating_mul(call.size("size") as u64);
    let side = |name, step| Pitched { address: call.word(name), pitch: bytes(call.size(step)), slice: 0 };
    let (to, from) = (side("to", "to_step"), side("from", "from_step"));
    let (width, height) = (bytes(if call.has("m") { call.size("m") } else { 1 }), call.size("n") as u64);
    if height > 0 && width > to.pitch.min(from.pitch) {
        return refuse(MAPPING_ERROR, "a leading dimension is less than the number of rows");
    }
    let is_packed = to.pitch == width && from.pitch == width;
    let extent = if is_packed { width.saturating_mul(height).into() } else { Extent(width, height, 1) };
    let transfer = Transfer {
        kind: if call.stem().starts_with("Set") { HOST_TO_DEVICE } else { DEVICE_TO_HOST },
        stream: call.stream(),
        timing: if call.has("stream") { Timing::Asynchronous } else { Timing::Synchronous },
    };
    match call.port.execute(Command::Copy { to, from, extent, transfer }) {
        Err(Failure::Error(error)) => refuse(MAPPING_ERROR, error.reason),
        other => Ok(other.map(drop)?),
    }
}
