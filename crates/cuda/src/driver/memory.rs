//! Device buffers that show writes past their ends.
//!
//! ```text
//! unmapped | ...canary | contents | canary, under 256 bytes | unmapped
//! ```
//! The contents start on the 256-byte boundary that `cudaMalloc` gives, as close to the unmapped range as that allows.
//! An access there faults; a write to the canary is found after the launch.

use cudarc::driver::sys::{self, CUdevice, CUdeviceptr};

use super::api::{DriverError, cu};

pub(super) const ALIGNMENT: usize = 256;
/// Address space costs nothing, and this catches an index that is far off.
const GUARD: usize = 1 << 30;
/// How much of the canary before the contents is checked.
const LEAD: usize = 4096;

pub(super) fn upload(address: CUdeviceptr, bytes: &[u8]) -> Result<(), DriverError> {
    // SAFETY: the driver reads exactly the slice, and checks the device range itself.
    if bytes.is_empty() { Ok(()) } else { unsafe { cu!(cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len())) } }
}

pub(super) fn download(address: CUdeviceptr, length: usize) -> Result<Vec<u8>, DriverError> {
    let mut bytes = vec![0; length];
    if length > 0 {
        // SAFETY: the driver writes exactly `length` bytes, which the vector has.
        unsafe { cu!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, length)) }?;
    }
    Ok(bytes)
}

/// Mapped memory between two guards. It can hold one buffer after another.
pub(super) struct Guarded {
    reservation: CUdeviceptr,
    mapped: usize,
    /// Differs between buffers, so that copying one's canary over another's shows.
    canary: u8,
}

/// A buffer after a launch, or the offset from its start of the nearest stray write.
pub(super) type Contents = Result<Vec<u8>, isize>;

impl Guarded {
    pub(super) fn new(device: CUdevice, length: usize, index: usize) -> Result<Self, DriverError> {
        let location = sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: device };
        let properties = sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location,
            win32HandleMetaData: std::ptr::null_mut(),
            // SAFETY: it holds only integers.
            allocFlags: unsafe { std::mem::zeroed() },
        };
        let access =
            sys::CUmemAccessDesc { location, flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
        let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let (mut grain, mut reservation, mut handle) = (0, 0, 0);
        // SAFETY: every host pointer is to a live local of the right type; the driver checks the device addresses.
        unsafe {
            cu!(cuMemGetAllocationGranularity(&mut grain, &properties, minimum))?;
            let mapped = Self::span(length).next_multiple_of(grain);
            cu!(cuMemAddressReserve(&mut reservation, mapped + 2 * GUARD, 0, 0, 0))?;
            let memory = Self { reservation, mapped, canary: 0xC1 + (index % 24) as u8 };
            cu!(cuMemCreate(&mut handle, mapped, &properties, 0))?;
            let mapping = cu!(cuMemMap(memory.base(), mapped, 0, handle, 0));
            // The mapping keeps the memory alive from here on.
            cu!(cuMemRelease(handle)).and(mapping)?;
            cu!(cuMemSetAccess(memory.base(), mapped, &access, 1))?;
            Ok(memory)
        }
    }

    fn span(length: usize) -> usize {
        LEAD + length.next_multiple_of(ALIGNMENT)
    }

    pub(super) fn holds(&self, length: usize) -> bool {
        Self::span(length) <= self.mapped
    }

    fn base(&self) -> CUdeviceptr {
        self.reservation + GUARD as u64
    }

    /// Where contents of this length start.
    pub(super) fn address(&self, length: usize) -> CUdeviceptr {
        self.base() + (self.mapped - length.next_multiple_of(ALIGNMENT)) as u64
    }

    /// Fills all of it with the canary.
    pub(super) fn wipe(&self) -> Result<(), DriverError> {
        // SAFETY: no host memory is involved.
        unsafe { cu!(cuMemsetD8_v2(self.base(), self.canary, self.mapped)) }
    }

    /// The address and length of such contents together with the canaries that are checked.
    pub(super) fn watched(&self, length: usize) -> (CUdeviceptr, usize) {
        (self.address(length) - LEAD as u64, Self::span(length))
    }

    /// Takes the bytes of the [watched](Self::watched) range.
    pub(super) fn check(&self, mut bytes: Vec<u8>, length: usize) -> Contents {
        if let Some(past) = bytes[LEAD + length..].iter().position(|&byte| byte != self.canary) {
            return Err((length + past) as isize);
        }
        if bytes[..LEAD] != [self.canary; LEAD] {
            let before = bytes[..LEAD].iter().rev().take_while(|&&byte| byte == self.canary).count();
            return Err(-1 - before as isize);
        }
        bytes.truncate(LEAD + length);
        bytes.drain(..LEAD);
        Ok(bytes)
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: no host memory is involved, and the range is not used again.
        unsafe {
            let _ = cu!(cuMemUnmap(self.base(), self.mapped));
            let _ = cu!(cuMemAddressFree(self.reservation, self.mapped + 2 * GUARD));
        }
    }
}
