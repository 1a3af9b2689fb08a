//! The calls that allocate and free, and that tell of a pointer.

use warpdiff_device::{Code, Command, Failure, Halt, Host, Region, Reply, Space, Timing};

use super::Done;
use super::advice::NO_DEVICE;
use crate::emulated::link::Call;
use crate::emulated::{Experiment, Session};

const PITCH_ALIGNMENT: u64 = 512;
/// What an allocation gives whose failure is hidden. Nothing is ever mapped there.
const HIDDEN_ALLOCATION: u64 = 0x1000;
// The flags of `cudaHostAlloc`. All pinned memory is mapped.
const MAPPED: u32 = 2;
const ALL_HOST_FLAGS: u32 = 7;

impl Session {
    pub(super) fn memory_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, _, _, g, h, i, ..] = call.words;
        let (function, timing) = call.timed_function();
        let is_async = timing == Timing::Asynchronous;
        // The twin that takes a stream has it as its last argument.
        let stream = |handle: u64| call.stream(if is_async { handle } else { 0 });
        Some(match function {
            "cudaMalloc" if is_async => self.give_memory(a, Command::AllocateAsync { size: b, stream: stream(c) }),
            "cudaMallocFromPool" => {
                self.give_memory(a, Command::AllocateFromPool { size: b, pool: c, stream: stream(d) })
            }
            "cudaMalloc" => self.allocate(a, Space::Device, b),
            "cudaMallocManaged" if !matches!(c as u32, 1 | 2) => {
                self.refuse(Code::InvalidValue, "there are no such flags")
            }
            "cudaMallocManaged" => self.allocate(a, Space::Managed, b),
            "cudaMallocHost" => self.allocate_pinned(a, b, 0),
            "cudaHostAlloc" => self.allocate_pinned(a, b, c as u32),
            "cudaHostGetFlags" => self.host_flags(a, b),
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

    fn allocate_pinned(&mut self, place: u64, size: u64, flags: u32) -> Done {
        if flags > ALL_HOST_FLAGS {
            return self.refuse(Code::InvalidValue, "there are no such flags");
        }
        self.put(place, &[0; 8])?;
        let address = self.run(Command::Allocate { space: Space::Pinned, size, name: None })?.value();
        self.cudart.host_flags.insert(address, flags);
        self.put_words(place, &[address])
    }

    fn host_flags(&mut self, place: u64, address: u64) -> Done {
        if !matches!(self.space_of(address)?, Some(Space::Pinned | Space::Registered)) {
            return self.refuse(Code::InvalidValue, "the memory is not pinned");
        }
        let start = self.run(Command::RegionOfPointer(address))?.value();
        self.put_int(place, self.cudart.host_flags.get(&start).unwrap_or(&0) | MAPPED)
    }

    fn allocate_rows(&mut self, place: u64, pitch_place: u64, width: u64, height: u64) -> Done {
        let pitch = width.div_ceil(PITCH_ALIGNMENT).saturating_mul(PITCH_ALIGNMENT);
        self.require(place)?;
        self.put(pitch_place, &pitch.to_le_bytes())?;
        self.allocate(place, Space::Device, pitch.saturating_mul(height))
    }

    pub(super) fn space_of(&mut self, address: u64) -> Result<Option<Space>, Failure> {
        Ok(if let Reply::Pointer(space) = self.run(Command::DescribePointer(address))? { space } else { None })
    }

    /// Fills a `cudaPointerAttributes`.
    fn pointer_attributes(&mut self, place: u64, address: u64) -> Done {
        let (kind, on_device, on_host) = match self.space_of(address)? {
            None => (0, 0, address),
            Some(Space::Pinned | Space::Registered) => (1, address, address),
            Some(Space::Device) => (2, address, 0),
            Some(Space::Managed) => (3, address, address),
        };
        let device = if kind == 0 { NO_DEVICE } else { self.run(Command::DeviceOfPointer(address))?.value() as i32 };
        let (ints, pointers) = ([kind, device].map(i32::to_le_bytes), [on_device, on_host].map(u64::to_le_bytes));
        self.put(place, &[ints.as_flattened(), pointers.as_flattened()].concat())
    }

    fn memory_info(&mut self, free: u64, total: u64) -> Done {
        self.log.ask();
        let sizes = [(free, self.run(Command::FreeMemory)?.value()), (total, self.device.card().memory())];
        self.put_each(sizes)
    }

    pub(super) fn variable(&mut self, symbol: u64) -> Result<Region, Failure> {
        let Some(symbol) = self.variable_symbol(symbol)? else {
            return self.refuse(Code::InvalidSymbol, "it is no __device__ or __constant__ variable");
        };
        match self.run(Command::GetVariable { module: symbol.module, name: &symbol.name })? {
            Reply::Region(region) => Ok(region),
            _ => Err(Halt::HostLost.into()),
        }
    }
}
