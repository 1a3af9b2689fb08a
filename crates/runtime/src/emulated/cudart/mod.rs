//! The runtime API's binary interface: from the words of a call to commands, and from replies to the caller's memory.
//! Each file answers one family of functions, or passes the call on with `None`.

mod device;
mod kernels;
mod memory;
mod streams;
mod textures;

use warpdiff_device::{Code, Command, Failure, Halt, Host, LEGACY_STREAM, PER_THREAD_STREAM, Region, Timing};

pub(super) use self::kernels::Arguments;
use super::Session;
use super::link::Call;

pub(super) type Done = Result<(), Failure>;

impl Call {
    /// Its name without `Async`, and whether it had that.
    pub(super) fn timed_function(&self) -> (&str, Timing) {
        let function = self.function();
        function.strip_suffix("Async").map_or((function, Timing::Synchronous), |stem| (stem, Timing::Asynchronous))
    }

    /// `--default-stream per-thread` gives each call that uses a stream a twin.
    pub(super) fn stream(&self, handle: u64) -> u64 {
        match handle {
            0 if self.name.ends_with("_ptsz") || self.name.ends_with("_ptds") => PER_THREAD_STREAM,
            0 => LEGACY_STREAM,
            handle => handle,
        }
    }
}

impl Session {
    /// Answers the code to return.
    pub(super) fn cudart(&mut self, call: &Call) -> Result<u32, Failure> {
        let last_error = match call.function() {
            "cudaGetLastError" => Command::TakeLastError,
            "cudaPeekAtLastError" => Command::PeekLastError,
            function => {
                let families =
                    [Self::kernel_call, Self::memory_call, Self::stream_call, Self::device_call, Self::texture_call];
                let lacking = || format!("the program calls {function}, which the emulator's runtime lacks");
                let done = families.into_iter().find_map(|family| family(self, call));
                return done.ok_or_else(|| Halt::Unsupported(lacking()))?.map(|()| 0);
            }
        };
        let code = Code::from_number(self.run(last_error)?.value() as u32);
        self.log.fetch();
        Ok(code.map_or(0, |code| self.as_this_release_has_it(code) as u32))
    }

    pub(super) fn just(&mut self, command: Command) -> Done {
        self.run(command).map(drop)
    }

    pub(super) fn refuse<T>(&mut self, code: Code, reason: &str) -> Result<T, Failure> {
        Err(self.run(Command::Refuse(code.because(reason))).err().unwrap_or(Halt::HostLost.into()))
    }

    pub(super) fn require(&mut self, pointer: u64) -> Done {
        if pointer == 0 { self.refuse(Code::InvalidValue, "an argument is a null pointer") } else { Ok(()) }
    }

    pub(super) fn ints(&mut self, address: u64, count: usize) -> Result<Vec<u32>, Failure> {
        self.require(address)?;
        let bytes = self.link.read(Region { address, size: 4 * count as u64 })?;
        Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
    }

    pub(super) fn put(&mut self, place: u64, bytes: &[u8]) -> Done {
        self.require(place)?;
        Ok(self.link.write(place, bytes)?)
    }

    pub(super) fn put_int(&mut self, place: u64, value: u32) -> Done {
        self.put(place, &value.to_le_bytes())
    }

    /// Stores the reply as a pointer, a handle or a size.
    pub(super) fn give(&mut self, place: u64, command: Command) -> Done {
        self.require(place)?;
        let value = self.run(command)?.value();
        self.put(place, &value.to_le_bytes())
    }

    pub(super) fn give_int(&mut self, place: u64, command: Command) -> Done {
        self.require(place)?;
        let value = self.run(command)?.value();
        self.put_int(place, value as u32)
    }
}
