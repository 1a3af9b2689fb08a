//! Copies between host and device, queued through pinned memory so that a launch's small buffers cost one wait in all.

use std::cell::Cell;
use std::ptr::null_mut;

use cudarc::driver::sys::CUdeviceptr;

use super::api::{DriverError, cu};
use super::memory;

/// What does not fit is copied by itself, and is large enough to be worth its own wait.
const ROOM: usize = 2 << 20;

/// It lives as long as its context.
pub(super) struct Staging {
    start: *mut u8,
    /// Copies that are still queued may use this much.
    used: Cell<usize>,
}

impl Staging {
    pub(super) fn new() -> Result<Self, DriverError> {
        let mut start = null_mut();
        // SAFETY: the pointer is to a live local, and the driver sets it to `ROOM` bytes.
        unsafe {
            cu!(cuMemHostAlloc(&mut start, ROOM, 0))?;
            start.cast::<u8>().write_bytes(0, ROOM);
        }
        Ok(Self { start: start.cast(), used: Cell::new(0) })
    }

    fn claim(&self, length: usize) -> Option<*mut u8> {
        let at = self.used.get();
        (1..=ROOM - at).contains(&length).then(|| {
            self.used.set((at + length).next_multiple_of(memory::ALIGNMENT));
            self.start.wrapping_add(at)
        })
    }

    /// The bytes are there after [`Self::wait`].
    pub(super) fn upload(&self, address: CUdeviceptr, bytes: &[u8]) -> Result<(), DriverError> {
        let Some(place) = self.claim(bytes.len()) else { return memory::upload(address, bytes) };
        // SAFETY: the place is as long as the slice, and nothing else has it until the copy has been waited for.
        unsafe {
            place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            cu!(cuMemcpyHtoDAsync_v2(address, place.cast_const().cast(), bytes.len(), null_mut()))
        }
    }

    /// The bytes of each range, given as its address and length.
    pub(super) fn download(&self, ranges: &[(CUdeviceptr, usize)]) -> Result<Vec<Vec<u8>>, DriverError> {
        let queue = |&(address, length): &(CUdeviceptr, usize)| {
            // SAFETY: the place has this length, and is not read until the copy has been waited for.
            let copy = |place: *mut u8| unsafe { cu!(cuMemcpyDtoHAsync_v2(place.cast(), address, length, null_mut())) };
            self.claim(length).map(|place| copy(place).map(|()| place)).transpose()
        };
        let places: Vec<Option<*mut u8>> = ranges.iter().map(queue).collect::<Result<_, _>>()?;
        self.wait()?;
        let take = |(place, &(address, length)): (Option<*mut u8>, &(CUdeviceptr, usize))| match place {
            // SAFETY: the place has this length, its copy has ended, and nothing has been claimed since.
            Some(place) => Ok(unsafe { std::slice::from_raw_parts(place, length) }.to_vec()),
            None => memory::download(address, length),
        };
        places.into_iter().zip(ranges).map(take).collect()
    }

    /// Until all that the context has queued is done.
    pub(super) fn wait(&self) -> Result<(), DriverError> {
        // SAFETY: it takes no arguments.
        unsafe { cu!(cuCtxSynchronize()) }.map(|()| self.used.set(0))
    }
}
