//! The calls that allocate, free, copy and fill.

use warpdiff_device::{Code, Command, Extent, Failure, Halt, Host, Pitched, Region, Reply, Space, Timing, Transfer};

use super::Done;
use crate::emulated::link::Call;
use crate::emulated::{Experiment, Session};

const PITCH_ALIGNMENT: u64 = 512;
/// What an allocation gives whose failure is hidden. Nothing is ever mapped there.
const HIDDEN_ALLOCATION: u64 = 0x1000;
const DEFAULT_POOL: u64 = 16;
const DEVICE_TO_DEVICE: u64 = 3;
const NO_DEVICE: i32 = -2;
/// The size of `cudaMemcpy3DParms`, in words.
const COPY_3D_WORDS: usize = 20;

pub(super) fn rows(address: u64, pitch: u64) -> Pitched {
    Pitched { address, pitch, slice: 0 }
}

/// From a `cudaPos` and the `cudaPitchedPtr` after it.
fn in_box(words: &[u64], height: u64) -> Pitched {
    let (x, y, z, start, pitch, rows) = (words[0], words[1], words[2], words[3], words[4], words[6]);
    let slice = pitch.saturating_mul(if rows == 0 { height } else { rows });
    let offset = x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice));
    Pitched { address: start.saturating_add(offset), pitch, slice }
}

impl Session {
    pub(super) fn memory_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, ..] = call.words;
        let (function, timing) = call.timed_function();
        let is_async = timing == Timing::Asynchronous;
        // The twin that takes a stream has it as its last argument.
        let stream = |handle: u64| call.stream(if is_async { handle } else { 0 });
        let transfer = |kind: u64, handle: u64| Transfer { kind: kind as u32, stream: stream(handle), timing };
        let fill = |to, value: u64, extent, handle| Command::Fill {
            to,
            pattern: [value as u8; 4],
            extent,
            stream: stream(handle),
            timing,
        };
        Some(match function {
            "cudaMalloc" if is_async => self.give_memory(a, Command::AllocateAsync { size: b, stream: stream(c) }),
            "cudaMallocFromPool" => self.give_memory(a, Command::AllocateAsync { size: b, stream: stream(d) }),
            "cudaMalloc" => self.allocate(a, Space::Device, b),
            "cudaMallocManaged" => self.allocate(a, Space::Managed, b),
            "cudaMallocHost" | "cudaHostAlloc" => self.allocate(a, Space::Pinned, b),
            "cudaMallocPitch" => self.allocate_rows(a, b, c, d),
            "cudaMalloc3D" => self
                .allocate_rows(a, a.wrapping_add(8), g, h.saturating_mul(i))
                .and_then(|()| self.put(a.wrapping_add(16), [g, h].map(u64::to_le_bytes).as_flattened())),
            "cudaFree" | "cudaFreeHost"
                if a == HIDDEN_ALLOCATION && matches!(self.experiment, Experiment::HideError(_)) =>
            {
                Ok(())
            }
            "cudaFree" if is_async => self.just(Command::FreeAsync { address: a, stream: stream(b) }),
            "cudaFree" => self.just(Command::Free { space: Space::Device, address: a }),
            "cudaFreeHost" => self.just(Command::Free { space: Space::Pinned, address: a }),
            "cudaHostRegister" => self.just(Command::Register(Region { address: a, size: b })),
            "cudaHostUnregister" => self.just(Command::Free { space: Space::Registered, address: a }),
            // Kernels reach such memory at the host's own address, as on a card.
            "cudaHostGetDevicePointer" => self.space_of(b).and_then(|space| match space {
                None | Some(Space::Device) => self.refuse(Code::InvalidValue, "the memory is not pinned"),
                Some(_) => self.put(a, &b.to_le_bytes()),
            }),
            "cudaPointerGetAttributes" => self.pointer_attributes(a, b),
            "cudaMemGetInfo" => self.memory_info(a, b),
            "cudaGetSymbolAddress" => self.variable(b).and_then(|it| self.put(a, &it.address.to_le_bytes())),
            "cudaGetSymbolSize" => self.variable(b).and_then(|it| self.put(a, &it.size.to_le_bytes())),
            "cudaDeviceGetDefaultMemPool" | "cudaDeviceGetMemPool" => self.put(a, &DEFAULT_POOL.to_le_bytes()),
            "cudaMemAdvise" | "cudaMemPoolSetAttribute" | "cudaMemPoolTrimTo" => self.just(Command::Hint),
            "cudaMemPrefetch" if self.runtime_version >= 13_000 || call.name.contains("_v2") => {
                self.just(Command::StreamHint(stream(e)))
            }
            "cudaMemPrefetch" => self.just(Command::StreamHint(stream(d))),
            "cudaStreamAttachMem" => self.just(Command::StreamHint(stream(a))),

            "cudaMemcpy" => self.copy(a.into(), b.into(), c.into(), transfer(d, e)),
            "cudaMemcpy2D" => self.copy(rows(a, b), rows(c, d), Extent(e, f, 1), transfer(g, h)),
            "cudaMemcpy3D" => self.copy_3d(a, |kind| transfer(kind, b)),
            "cudaMemcpyPeer" => self
                .select(b)
                .and_then(|()| self.select(d))
                .and_then(|()| self.copy(a.into(), c.into(), e.into(), transfer(DEVICE_TO_DEVICE, f))),
            "cudaMemcpyToSymbol" => self.variable(a).and_then(|variable| {
                let from = Region { address: b, size: c };
                self.just(Command::CopyToVariable { variable, offset: d, from, transfer: transfer(e, f) })
            }),
            "cudaMemcpyFromSymbol" => self.variable(b).and_then(|variable| {
                let to = Region { address: a, size: c };
                self.just(Command::CopyFromVariable { variable, offset: d, to, transfer: transfer(e, f) })
            }),
            "cudaMemset" => self.just(fill(a.into(), b, c.into(), d)),
            "cudaMemset2D" => self.just(fill(rows(a, b), c, Extent(d, e, 1), f)),
            // Its two structures are passed on the stack.
            "cudaMemset3D" => self.just(fill(in_box(&[0, 0, 0, g, h, i, j], l), a, Extent(k, l, m), b)),
            _ => return None,
        })
    }

    /// The failed call is made to look like a success. A program may look at the pointer and not at the code.
    pub(in crate::emulated) fn hide(&mut self, call: &Call) -> Result<(), Halt> {
        drop(self.run(Command::TakeLastError));
        let allocates = call.function().starts_with("cudaMalloc") || call.function() == "cudaHostAlloc";
        match call.words[0] {
            place @ 1.. if allocates => self.link.write(place, &HIDDEN_ALLOCATION.to_le_bytes()),
            _ => Ok(()),
        }
    }

    fn give_memory(&mut self, place: u64, command: Command) -> Done {
        self.put(place, &[0; 8])?;
        self.give(place, command)
    }

    fn allocate(&mut self, place: u64, space: Space, size: u64) -> Done {
        self.give_memory(place, Command::Allocate { space, size, name: None })
    }

    fn allocate_rows(&mut self, place: u64, pitch_place: u64, width: u64, height: u64) -> Done {
        let pitch = width.div_ceil(PITCH_ALIGNMENT).saturating_mul(PITCH_ALIGNMENT);
        self.require(place)?;
        self.put(pitch_place, &pitch.to_le_bytes())?;
        self.allocate(place, Space::Device, pitch.saturating_mul(height))
    }

    fn space_of(&mut self, address: u64) -> Result<Option<Space>, Failure> {
        Ok(if let Reply::Pointer(space) = self.run(Command::DescribePointer(address))? { space } else { None })
    }

    /// Fills a `cudaPointerAttributes`.
    fn pointer_attributes(&mut self, place: u64, address: u64) -> Done {
        let (kind, device, on_device, on_host) = match self.space_of(address)? {
            None => (0, NO_DEVICE, 0, address),
            Some(Space::Pinned | Space::Registered) => (1, 0, address, address),
            Some(Space::Device) => (2, 0, address, 0),
            Some(Space::Managed) => (3, 0, address, address),
        };
        let (ints, pointers) = ([kind, device].map(i32::to_le_bytes), [on_device, on_host].map(u64::to_le_bytes));
        self.put(place, &[ints.as_flattened(), pointers.as_flattened()].concat())
    }

    fn memory_info(&mut self, free: u64, total: u64) -> Done {
        self.log.ask();
        let sizes = [(free, self.run(Command::FreeMemory)?.value()), (total, self.device.card().memory())];
        sizes
            .into_iter()
            .filter(|&(place, _)| place != 0)
            .try_for_each(|(place, size)| self.put(place, &size.to_le_bytes()))
    }

    fn variable(&mut self, symbol: u64) -> Result<Region, Failure> {
        let Some(symbol) = self.variable_symbol(symbol)? else {
            return self.refuse(Code::InvalidSymbol, "it is no __device__ or __constant__ variable");
        };
        match self.run(Command::GetVariable { module: symbol.module, name: &symbol.name })? {
            Reply::Region(region) => Ok(region),
            _ => Err(Halt::HostLost.into()),
        }
    }

    pub(in crate::emulated) fn copy(&mut self, to: Pitched, from: Pitched, extent: Extent, transfer: Transfer) -> Done {
        self.just(Command::Copy { to, from, extent, transfer })
    }

    fn copy_3d(&mut self, parameters: u64, transfer: impl Fn(u64) -> Transfer) -> Done {
        self.require(parameters)?;
        let words = self.link.read_words(parameters, COPY_3D_WORDS)?;
        // Where there is an array, its side of the copy and the extent count texels.
        let texel = match words[0].max(words[8]) {
            0 => 1,
            array => self.array_shape(array)?.texel_size(),
        };
        let extent = Extent(words[16].saturating_mul(texel), words[17], words[18]);
        let mut side = |words: &[u64]| match words[0] {
            0 => Ok(in_box(&words[1..], extent.1)),
            array => self.in_array(array, [words[1].saturating_mul(texel), words[2], words[3]], extent),
        };
        let (from, to) = (side(&words)?, side(&words[8..])?);
        self.copy(to, from, extent, transfer(words[19]))
    }
}
