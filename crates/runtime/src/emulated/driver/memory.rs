//! Copies, fills and questions about pointers.

use warpdiff_device::{Code, Command, Extent, Failure, Halt, Pitched, Region, Space, Timing, Transfer};

use super::Done;
use crate::emulated::Session;
use crate::emulated::link::Call;

// The values of `cudaMemcpyKind`.
const TO_DEVICE: u64 = 1;
const TO_HOST: u64 = 2;
const ON_DEVICE: u64 = 3;
const BY_ADDRESS: u64 = 4;
// And of `CUmemorytype`.
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const MAX_ATTRIBUTES: u32 = 32;

impl Session {
    pub(super) fn driver_memory_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, ..] = call.words;
        let (function, timing) = call.timed_function();
        let is_async = timing == Timing::Asynchronous;
        let stream = |handle: u64| call.stream(if is_async { handle } else { 0 });
        let transfer = |kind: u64, handle: u64| Transfer { kind: kind as u32, stream: stream(handle), timing };
        if let Some((rows, bits)) =
            ["cuMemsetD2D", "cuMemsetD"].iter().find_map(|it| Some((it.ends_with("2D"), function.strip_prefix(it)?)))
        {
            let size = [("8", 1), ("16", 2), ("32", 4)].into_iter().find(|(it, _)| *it == bits)?.1;
            let (pitch, value, count, height, handle) = if rows { (b, c, d, e, f) } else { (0, b, c, 1, d) };
            let (to, extent) = (Pitched { address: a, pitch, slice: 0 }, Extent(count.saturating_mul(size), height, 1));
            if !a.is_multiple_of(size) {
                return Some(self.refuse(Code::InvalidValue, "the address is no multiple of the value's size"));
            }
            let pattern = std::array::from_fn(|at| value.to_le_bytes()[at % size as usize]);
            return Some(self.just(Command::Fill { to, pattern, extent, stream: stream(handle), timing }));
        }
        Some(match function {
            "cuMemAlloc" | "cuMemAllocManaged" if b == 0 && !is_async => {
                self.refuse(Code::InvalidValue, "the size is 0")
            }
            "cuMemcpy" => self.copy(a.into(), b.into(), c.into(), transfer(BY_ADDRESS, d)),
            "cuMemcpyHtoD" => self.copy(a.into(), b.into(), c.into(), transfer(TO_DEVICE, d)),
            "cuMemcpyDtoH" => self.copy(a.into(), b.into(), c.into(), transfer(TO_HOST, d)),
            "cuMemcpyDtoD" => self.copy(a.into(), b.into(), c.into(), transfer(ON_DEVICE, d)),
            "cuMemcpyPeer" => self.copy(a.into(), c.into(), e.into(), transfer(ON_DEVICE, f)),
            "cuMemcpy2D" | "cuMemcpy2DUnaligned" => self.described_copy(a, false, transfer(BY_ADDRESS, b)),
            "cuMemcpy3D" => self.described_copy(a, true, transfer(BY_ADDRESS, b)),
            "cuMemGetAddressRange" => match self.allocation_around(c) {
                Some((it, _)) => {
                    let wanted = [(a, it.address), (b, it.size)].into_iter().filter(|&(place, _)| place != 0);
                    wanted.into_iter().try_for_each(|(place, value)| self.put(place, &value.to_le_bytes()))
                }
                None => self.refuse(Code::SymbolNotFound, "the address is in no allocation"),
            },
            "cuPointerGetAttribute" if self.allocation_around(c).is_none() => {
                self.refuse(Code::InvalidValue, "the address is in no allocation")
            }
            "cuPointerGetAttribute" => self.pointer_attribute(a, b as u32, c),
            "cuPointerGetAttributes" => self.ints(b, (a as u32).min(MAX_ATTRIBUTES) as usize).and_then(|attributes| {
                let places = self.link.read_words(c, attributes.len())?;
                places.into_iter().zip(attributes).try_for_each(|(place, it)| self.pointer_attribute(place, it, d))
            }),
            "cuPointerSetAttribute" => self.just(Command::Hint),
            _ => return None,
        })
    }

    /// A pointer just past an allocation is in a card's larger one, and packages take such pointers for empty slices.
    fn allocation_around(&self, address: u64) -> Option<(Region, Space)> {
        self.device.allocations().find(|(it, _)| address.wrapping_sub(it.address) <= it.size)
    }

    /// By its number as a `CUpointer_attribute`. Each is zero for an address in no allocation.
    fn pointer_attribute(&mut self, place: u64, attribute: u32, address: u64) -> Done {
        let found = self.allocation_around(address);
        let (region, space) = found.unwrap_or((Region { address: 0, size: 0 }, Space::Device));
        let (value, bytes) = match attribute {
            1 => (self.driver.contexts.current(self.caller.thread), 8),
            2 => (if matches!(space, Space::Device | Space::Managed) { DEVICE } else { HOST }.into(), 4),
            3 => (address, 8),
            4 => (if space == Space::Device { 0 } else { address }, 8),
            6 | 9 | 10 => (0, 4), // Synchronous copies, the device's number, and sharing between processes.
            7 | 11 | 19 => (region.address, 8),
            8 => ((space == Space::Managed).into(), 4),
            12 | 18 => (region.size, 8),
            13 => (1, 4),
            17 => (0, 8), // Its pool.
            _ => {
                return Err(Halt::Unsupported(format!(
                    "pointer attribute {attribute} is read, which the emulator lacks"
                ))
                .into());
            }
        };
        self.put(place, &if found.is_some() { value } else { 0 }.to_le_bytes()[..bytes])
    }

    /// From a `CUDA_MEMCPY2D` or a `CUDA_MEMCPY3D`, which have the source, the destination and then the extent.
    fn described_copy(&mut self, description: u64, is_box: bool, transfer: Transfer) -> Done {
        self.require(description)?;
        let side_words = if is_box { 11 } else { 7 };
        let words = self.link.read_words(description, 2 * side_words + 2 + usize::from(is_box))?;
        let size = &words[2 * side_words..];
        let extent = Extent(size[0], size[1], size.get(2).copied().unwrap_or(1));
        let side = |words: &[u64]| -> Result<Pitched, Failure> {
            let (x, y, z, kind, host, device, pitch, rows) = match *words {
                [x, y, z, _, kind, host, device, _, _, pitch, rows] => (x, y, z, kind, host, device, pitch, rows),
                [x, y, kind, host, device, _, pitch] => (x, y, 0, kind, host, device, pitch, 0),
                _ => return Err(Halt::HostLost.into()),
            };
            if kind as u32 == ARRAY {
                return Err(
                    Halt::Unsupported("an array of the driver's is copied, which the emulator lacks".into()).into()
                );
            }
            let pitch = if pitch == 0 { extent.0 } else { pitch };
            let slice = pitch.saturating_mul(if rows == 0 { extent.1 } else { rows });
            let offset = x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice));
            Ok(Pitched {
                address: if kind as u32 == HOST { host } else { device }.saturating_add(offset),
                pitch,
                slice,
            })
        };
        self.copy(side(&words[side_words..2 * side_words])?, side(&words[..side_words])?, extent, transfer)
    }
}
