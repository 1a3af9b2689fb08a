//! The runtime API's binary interface: from the words of a call to commands, and from replies to the caller's memory.
//! Each file answers one family of functions, or passes the call on with `None`.

mod advice;
mod capture;
mod copies;
mod device;
mod graphs;
mod kernels;
mod memory;
mod nodes;
mod pools;
mod refused;
mod scratch;
mod streams;
mod textures;
mod virtual_memory;

use std::collections::HashMap;

use warpdiff_device::{Code, Command, Failure, Halt, Host, LEGACY_STREAM, PER_THREAD_STREAM, Region, Timing};

pub(super) use self::kernels::Arguments;
use self::scratch::Scratch;
use super::Session;
use super::link::Call;

pub(super) type Done = Result<(), Failure>;

/// The most words in a list that a call passes.
const MAX_LIST: u64 = 1 << 20;

/// What the runtime keeps beside the device, so that a program can ask for it again.
#[derive(Default)]
pub(super) struct State {
    scratch: Scratch,
    /// The stand-in on the host of each kernel.
    functions: HashMap<u64, u64>,
    /// By the address of pinned memory.
    host_flags: HashMap<u64, u32>,
    /// The descriptions of each texture's resource and sampler.
    textures: HashMap<u64, [Vec<u64>; 2]>,
    cache_config: u32,
}

fn lacking(what: &str) -> Failure {
    Halt::Unsupported(format!("the program uses {what}, which the emulator lacks")).into()
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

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
                let families = [
                    Self::kernel_call,
                    Self::memory_call,
                    Self::stream_call,
                    Self::device_call,
                    Self::texture_call,
                    Self::copy_call,
                    Self::capture_call,
                    Self::graph_call,
                    Self::node_call,
                    Self::pool_call,
                    Self::advice_call,
                ];
                let done = families.into_iter().find_map(|family| family(self, call));
                return done.ok_or_else(|| Halt::Unsupported(refused::reason(function)))?.map(|()| 0);
            }
        };
        let code = Code::from_number(self.run(last_error)?.value() as u32);
        self.log.fetch();
        Ok(code.map_or(0, |code| self.as_this_release_has_it(code) as u32))
    }

    /// Whether it has the arguments of the `_v2` twin, which took the plain name in the runtime of CUDA 13.
    fn is_since_13(&self, call: &Call) -> bool {
        call.name.contains("_v2") || self.runtime_version >= 13_000 && self.caller.function.starts_with("cuda")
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

    /// A list, which may be null if it is empty.
    fn words(&mut self, address: u64, count: u64) -> Result<Vec<u64>, Failure> {
        match count {
            0 => Ok(Vec::new()),
            1..=MAX_LIST => self.require(address).and_then(|()| Ok(self.link.read_words(address, count as usize)?)),
            _ => self.refuse(Code::InvalidValue, &format!("a list of {count} is too long")),
        }
    }

    /// The first words of a structure.
    fn fields<const COUNT: usize>(&mut self, address: u64) -> Result<[u64; COUNT], Failure> {
        Ok(self.words(address, COUNT as u64)?.try_into().or(Err(Halt::HostLost))?)
    }

    fn put_words(&mut self, place: u64, words: &[u64]) -> Done {
        self.put(place, &bytes_of(words))
    }

    /// Stores each word whose place is not null.
    fn put_each(&mut self, answers: impl IntoIterator<Item = (u64, u64)>) -> Done {
        answers
            .into_iter()
            .filter(|&(place, _)| place != 0)
            .try_for_each(|(place, word)| self.put_words(place, &[word]))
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
