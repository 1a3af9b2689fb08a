//! cuBLAS: its handles and their settings. Each other file has a family of routines.

mod arguments;
pub(crate) mod compute;
mod copies;
mod products;
mod solvers;
mod vectors;

use warpdiff_device::{Command, Space};

use crate::Answer;
use crate::call::{Call, Done, Stop, refuse, require};
use crate::functions::{Library, Row};

pub(crate) const NOT_INITIALIZED: u32 = 1;
pub(crate) const INVALID_VALUE: u32 = 7;
const MAPPING_ERROR: u32 = 11;
const EXECUTION_FAILED: u32 = 13;
pub(crate) const NOT_SUPPORTED: u32 = 15;

const STATUSES: &[(u32, &str)] = &[
    (0, "CUBLAS_STATUS_SUCCESS"),
    (NOT_INITIALIZED, "CUBLAS_STATUS_NOT_INITIALIZED"),
    (3, "CUBLAS_STATUS_ALLOC_FAILED"),
    (INVALID_VALUE, "CUBLAS_STATUS_INVALID_VALUE"),
    (8, "CUBLAS_STATUS_ARCH_MISMATCH"),
    (MAPPING_ERROR, "CUBLAS_STATUS_MAPPING_ERROR"),
    (EXECUTION_FAILED, "CUBLAS_STATUS_EXECUTION_FAILED"),
    (14, "CUBLAS_STATUS_INTERNAL_ERROR"),
    (NOT_SUPPORTED, "CUBLAS_STATUS_NOT_SUPPORTED"),
    (16, "CUBLAS_STATUS_LICENSE_ERROR"),
];

/// Programs print these, so they are the library's own words. They are in the order of [`STATUSES`].
const TEXTS: [&str; 10] = [
    "success",
    "the library was not initialized",
    "the resource allocation failed",
    "an unsupported value or parameter was passed to the function",
    "the function requires an architectural feature absent from the device",
    "an access to GPU memory space failed",
    "the function failed to launch on the GPU",
    "an internal operation failed",
    "the requested functionality is not supported",
    "the license check failed",
];

pub(crate) const LIBRARY: Library = Library {
    prefix: "cublas",
    rows: &[ROWS, COMMON, copies::ROWS, vectors::ROWS, products::ROWS, solvers::ROWS],
    statuses: STATUSES,
    device_failed: EXECUTION_FAILED,
    invalid_value: INVALID_VALUE,
};

/// cuBLASLt has these too.
pub(crate) const COMMON: &[Row] = &[
    ("GetStatusName GetStatusString", "status", describe),
    ("GetProperty", "property out", |call| call.put_property()),
    ("GetCudartVersion", "", |call| {
        call.answer = Answer::Value((call.state.runtime_version + 10 * u32::from(call.state.card.varied)).into());
        Ok(())
    }),
];

const ROWS: &[Row] = &[
    ("Create_v2", "out", create),
    ("Destroy_v2", "handle", destroy),
    ("GetVersion_v2", "handle out", |call| call.put("out", &version(call).to_le_bytes())),
    ("SetStream_v2", "handle stream", |call| {
        call.handle()?.stream = call.word("stream");
        Ok(())
    }),
    ("GetStream_v2", "handle out", |call| {
        let stream = call.handle()?.stream;
        call.put("out", &stream.to_le_bytes())
    }),
    ("SetWorkspace_v2", "handle workspace size", |call| {
        call.handle()?;
        require(call.word("workspace").is_multiple_of(256), INVALID_VALUE, "the workspace is not aligned to 256 bytes")
    }),
    ("SetPointerMode_v2 SetAtomicsMode SetMathMode SetSmCountTarget", "handle value", set),
    ("GetPointerMode_v2 GetAtomicsMode GetMathMode GetSmCountTarget", "handle out", |call| {
        let value = *setting(call)?.0;
        call.put("out", &value.to_le_bytes())
    }),
];

/// The largest result is a complex double.
const RESULT_BYTES: u64 = 16;

#[derive(Clone, Copy, Default)]
pub(crate) struct Handle {
    stream: u64,
    pointer_mode: i32,
    atomics_mode: i32,
    math_mode: i32,
    multiprocessors: i32,
    /// Where a result waits on its way to the host.
    result: u64,
}

impl Call<'_> {
    fn handle(&mut self) -> Done<&mut Handle> {
        let handle = self.word("handle");
        let missing = || Stop::Status(NOT_INITIALIZED, "the handle was destroyed, or never made".into());
        self.state.handles.get_mut(&handle).ok_or_else(missing)
    }
}

pub(crate) fn version(call: &Call) -> u32 {
    let [major, minor, patch] = call.version();
    major * 10_000 + minor * 100 + patch
}

fn describe(call: &mut Call) -> Done {
    let known = STATUSES.iter().zip(TEXTS).find(|((status, _), _)| *status == call.word("status") as u32);
    call.answer = Answer::Text(match known {
        Some(((_, name), _)) if call.stem().ends_with("Name") => name,
        Some((_, text)) => text,
        None => "unrecognized status",
    });
    Ok(())
}

fn create(call: &mut Call) -> Done {
    let (handle, name) = (call.new_pointer()?, Some("cuBLAS's result"));
    let result = call.port.execute(Command::Allocate { space: Space::Device, size: RESULT_BYTES, name })?.value();
    call.state.handles.insert(handle, Handle { result, ..Handle::default() });
    call.put("out", &handle.to_le_bytes())
}

fn destroy(call: &mut Call) -> Done {
    let (address, handle) = (call.handle()?.result, call.word("handle"));
    call.state.handles.remove(&handle);
    call.release(Command::Free { space: Space::Device, address })
}

/// With its largest value, unless it takes any.
fn setting<'a>(call: &'a mut Call) -> Done<(&'a mut i32, Option<i32>)> {
    let (name, handle) = (&call.stem()["Set".len()..], call.handle()?);
    Ok(match name {
        "PointerMode" => (&mut handle.pointer_mode, Some(1)),
        "AtomicsMode" => (&mut handle.atomics_mode, Some(1)),
        "MathMode" => (&mut handle.math_mode, None),
        _ => (&mut handle.multiprocessors, Some(i32::MAX)),
    })
}

fn set(call: &mut Call) -> Done {
    let value = call.option("value");
    match setting(call)? {
        (_, Some(most)) if !(0..=most).contains(&value) => {
            return refuse(INVALID_VALUE, format!("{value} is no such setting"));
        }
        (setting, _) => *setting = value,
    }
    Ok(())
}
