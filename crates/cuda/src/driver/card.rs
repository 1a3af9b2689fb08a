//! The cards in this machine.

use std::ffi::CStr;
use std::fs;

use cudarc::driver::sys::CUdevice;
use cudarc::driver::sys::CUdevice_attribute::{self, *};
use serde::{Deserialize, Serialize};
use warpdiff_isa::LaunchLimits;

use super::GpuFailure;
use super::api::{self, DriverError, cu};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Card {
    pub ordinal: u32,
    pub name: String,
    /// The compute capability: 90 for 9.0.
    pub sm: u32,
    /// Such as `580.95.05`.
    pub driver: String,
    /// The newest CUDA release whose PTX the driver takes.
    pub cuda: (u32, u32),
    pub multiprocessors: u32,
    /// In bytes.
    pub memory: u64,
    pub limits: LaunchLimits,
}

/// Loads the driver into this process.
pub fn cards() -> Result<Vec<Card>, GpuFailure> {
    api::init()?;
    let mut count = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { cu!(cuDeviceGetCount(&mut count)) }?;
    Ok((0..count.unsigned_abs()).map(describe).collect::<Result<_, _>>()?)
}

pub(super) fn device(ordinal: u32) -> Result<CUdevice, DriverError> {
    let mut device = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { cu!(cuDeviceGet(&mut device, ordinal as i32)) }.map(|()| device)
}

pub(super) fn describe(ordinal: u32) -> Result<Card, DriverError> {
    let device = device(ordinal)?;
    let get = |attribute: CUdevice_attribute| {
        let mut value = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { cu!(cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value.unsigned_abs())
    };
    let (mut name, mut cuda, mut memory) = ([0u8; 256], 0, 0);
    // SAFETY: the buffer has the stated length, and the other pointers are to live integers.
    unsafe {
        cu!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
        cu!(cuDriverGetVersion(&mut cuda))?;
        cu!(cuDeviceTotalMem_v2(&mut memory, device))?;
    }
    let cuda = cuda.unsigned_abs();
    let sm =
        get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10 + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let shared_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
    Ok(Card {
        ordinal,
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        sm,
        driver: driver_version().unwrap_or_else(|| "unknown".into()),
        cuda: (cuda / 1000, cuda % 1000 / 10),
        multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        memory: memory as u64,
        limits: LaunchLimits {
            threads_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            block: [
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            grid: [
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            registers_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?,
            shared_per_block,
            shared_per_block_opt_in: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.max(shared_per_block),
            cooperative: get(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0,
            ..LaunchLimits::of_target(sm)
        },
    })
}

/// The driver API tells only which CUDA it supports; the kernel module knows its own version.
fn driver_version() -> Option<String> {
    let text = fs::read_to_string("/proc/driver/nvidia/version").ok()?;
    let is_version = |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
    text.split_whitespace().find(is_version).map(String::from)
}
