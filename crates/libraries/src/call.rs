//! One call: its arguments by name, the caller's memory, and the ways in which it fails.

use warpdiff_device::{Command, Failure, Halt, LEGACY_STREAM, Region, Routine, Workspace};

use crate::{Answer, Function, Libraries, Port};

/// More than any program keeps, so that a loop that makes handles cannot fill the device's memory.
const MAX_HANDLES: usize = 100_000;

pub(crate) enum Stop {
    /// What the library answers, with the reason that it does not give.
    Status(u32, String),
    Device(Failure),
}

impl<T: Into<Failure>> From<T> for Stop {
    fn from(failure: T) -> Self {
        Self::Device(failure.into())
    }
}

pub(crate) type Done<T = ()> = Result<T, Stop>;
/// Of the work itself, which runs later.
pub(crate) type Ran<T = ()> = Result<T, Failure>;

pub(crate) fn refuse<T>(status: u32, reason: impl Into<String>) -> Done<T> {
    Err(Stop::Status(status, reason.into()))
}

pub(crate) fn require(holds: bool, status: u32, reason: &str) -> Done {
    if holds { Ok(()) } else { refuse(status, reason) }
}

pub(crate) struct Call<'a> {
    pub function: &'static Function,
    pub words: &'a [u64],
    pub port: &'a mut dyn Port,
    pub state: &'a mut Libraries,
    pub answer: Answer,
}

impl Call<'_> {
    pub fn stem(&self) -> &'static str {
        self.function.stem()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.function.parameters.iter().position(|it| *it == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// Zero if the function has no such parameter.
    pub fn word(&self, name: &str) -> u64 {
        self.position(name).and_then(|at| self.words.get(at)).copied().unwrap_or(0)
    }

    /// An enum, or an `int` that is never wider.
    pub fn option(&self, name: &str) -> i32 {
        self.word(name) as i32
    }

    pub fn int(&self, name: &str) -> i64 {
        if self.function.is_wide() { self.word(name).cast_signed() } else { self.option(name).into() }
    }

    /// A negative one is refused elsewhere, or means none.
    pub fn size(&self, name: &str) -> usize {
        self.int(name).max(0) as usize
    }

    /// For what a card may well do, and we cannot.
    pub fn lacks<T>(&self, what: &str) -> Done<T> {
        let name = self.function.name().replace("_v2", "");
        Err(Halt::Unsupported(format!("the program calls {name} with {what}, which the emulator lacks")).into())
    }

    pub fn pointer(&self, name: &str) -> Done<u64> {
        match self.word(name) {
            0 => refuse(self.function.library.invalid_value, format!("`{name}` is a null pointer")),
            address => Ok(address),
        }
    }

    /// The host's bytes at a parameter.
    pub fn get(&mut self, name: &str, size: usize) -> Done<Vec<u8>> {
        let region = Region { address: self.pointer(name)?, size: size as u64 };
        Ok(self.port.host().read(region)?)
    }

    pub fn put(&mut self, name: &str, bytes: &[u8]) -> Done {
        let address = self.pointer(name)?;
        Ok(self.port.host().write(address, bytes)?)
    }

    /// They are never used again, so a stale one is always told from a live one.
    pub fn new_handle(&mut self) -> Done<u64> {
        let Libraries { handles, descriptors, plans, generators, made, .. } = self.state;
        if handles.len() + descriptors.len() + plans.len() + generators.len() >= MAX_HANDLES {
            return Err(
                Halt::TooHeavy(format!("the program holds more than {MAX_HANDLES} handles of libraries")).into()
            );
        }
        *made += 1;
        Ok(*made)
    }

    /// The same, for one that passes for a pointer.
    pub fn new_pointer(&mut self) -> Done<u64> {
        Ok(self.new_handle()? * if self.state.card.varied { 0x200 } else { 0x100 })
    }

    /// The libraries are built without a stream for each thread.
    pub fn stream(&self) -> u64 {
        or_legacy(self.word("stream"))
    }

    pub fn submit(&mut self, stream: u64, body: impl Fn(&mut Workspace) -> Ran + 'static) -> Done {
        self.port.execute(Command::Compute { routine: Routine::new(body), stream: or_legacy(stream) })?;
        Ok(())
    }

    /// Destroying a handle frees memory, which waits for the device. A fault there is not this call's.
    pub fn release(&mut self, command: Command) -> Done {
        match self.port.execute(command) {
            Err(Failure::Halt(halt)) => Err(halt.into()),
            _ => Ok(()),
        }
    }

    /// Major, minor and patch. Another card has other numbers, so that what a program prints of them does not count.
    pub fn version(&self) -> [u32; 3] {
        let (release, more) = (self.state.runtime_version, u32::from(self.state.card.varied));
        [release / 1000 + more, release % 1000 / 10 + more, more]
    }

    pub fn put_property(&mut self) -> Done {
        match self.version().get(self.option("property") as usize) {
            Some(number) => self.put("out", &number.to_le_bytes()),
            None => refuse(self.function.library.invalid_value, "there is no such property"),
        }
    }

    /// As cuFFT and cuRAND have it.
    pub fn put_version(&mut self) -> Done {
        let [major, minor, patch] = self.version();
        self.put("out", &(major * 1000 + minor * 100 + patch).to_le_bytes())
    }
}

pub(crate) fn or_legacy(stream: u64) -> u64 {
    if stream == 0 { LEGACY_STREAM } else { stream }
}
