//! The conversation with the shim in the program's process, whose end is `native/emulated/link.h`. Whatever comes from
//! there is hostile.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use warpdiff_device::{ATTRIBUTES, Code, Halt, Host, HostAccess, Region, Stack, Watch};

use super::watches::{MAX_PROTECTIONS, QUIET_STEPS, Watches};

// The shim's own calls.
pub(super) const ACCESS: &str = "warpdiffAccess";
pub(super) const IDLE: &str = "warpdiffIdle";
pub(super) const SETTLE: &str = "warpdiffSettle";

const WORDS: usize = 24;
const MAX_MESSAGE: u64 = (1 << 30) + 8;
const MAX_CALLERS: usize = 64;
/// A module's PTX is one.
const MAX_STRING: u64 = 64 << 20;
const MAX_MIRRORS: usize = 2048;
const ERROR_TEXT_BYTES: usize = 128;
const BUFFER_BYTES: usize = 64 << 10;
/// Few enough that neither side's socket fills while the other is writing.
const READS_AT_ONCE: usize = 256;
const MAX_KNOWN_PARAMETERS: usize = 64;

macro_rules! shared_enum {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq)]
        enum $name {
            $($variant,)+
        }

        impl $name {
            const IN_CPP: &str = concat!("enum ", stringify!($name), " : unsigned long {", $($text, ",",)+ "};\n");
        }
    };
}

shared_enum! {
    /// From the shim: one of these, a length, and that many bytes.
    Message {
        Call = "CALL",
        Bytes = "BYTES",
    }
}

shared_enum! {
    /// How a call is made. All but the first are the launch of a `<<<>>>`, whose result the program cannot see.
    Manner {
        Plain = "PLAIN",
        InChevrons = "IN_CHEVRONS",
        WithArguments = "WITH_ARGUMENTS",
        // With its arguments, and the shim does not wait for it.
        Posted = "POSTED",
    }
}

shared_enum! {
    /// To the shim: one of these, four words, a length, and that many bytes.
    Action {
        Return = "RETURN",
        Read = "READ",
        ReadString = "READ_STRING",
        Write = "WRITE",
        Mirror = "MIRROR",
        Unmirror = "UNMIRROR",
        Changes = "CHANGES",
        Update = "UPDATE",
        Lend = "LEND",
        FindRegistration = "FIND_REGISTRATION",
        KnowKernel = "KNOW_KERNEL",
        Protect = "PROTECT",
        CallFunction = "CALL_FUNCTION",
        Print = "PRINT",
        ReportIdleness = "REPORT_IDLENESS",
    }
}

/// What both ends must agree on, as C++.
pub(crate) fn protocol_header() -> String {
    format!(
        "{}{}{}const unsigned long MOST_MIRRORS = {MAX_MIRRORS}, MOST_PROTECTIONS = {MAX_PROTECTIONS}, \
         QUIET_STEPS = {QUIET_STEPS}, ATTRIBUTES = {ATTRIBUTES}, ERROR_TEXT_BYTES = {ERROR_TEXT_BYTES}, \
         MOST_KNOWN_PARAMETERS = {MAX_KNOWN_PARAMETERS};\n",
        Message::IN_CPP,
        Manner::IN_CPP,
        Action::IN_CPP
    )
}

#[derive(Clone)]
pub(super) struct Call {
    /// As the program imports it.
    pub name: String,
    /// Its arguments, as the x86-64 calling convention has them: six in registers, then the stack's.
    pub words: [u64; WORDS],
    pub thread: u64,
    manner: Manner,
    /// The bytes of a launch's arguments, end to end.
    attached: Vec<u8>,
    pub stack: Stack,
}

impl Call {
    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut take = |count: usize| bytes.split_off(..count.checked_mul(8)?).map(words_of);
        let [thread, manner, callers, count, attached] = take(5)?[..] else { return None };
        let (stack, given) = (take((callers as usize).min(MAX_CALLERS))?, take(count as usize)?);
        let mut words = [0; WORDS];
        words.get_mut(..given.len())?.copy_from_slice(&given);
        let manner =
            *[Manner::Plain, Manner::InChevrons, Manner::WithArguments, Manner::Posted].get(manner as usize)?;
        let attached = bytes.split_off(..attached as usize)?.to_vec();
        let name = str::from_utf8(bytes).ok().filter(|name| name.len() < 100)?.to_owned();
        Some(Self { name, words, thread, manner, attached, stack: stack.into() })
    }

    /// The same call of another function.
    pub fn renamed(&self, name: String) -> Self {
        Self { name, words: [0; _], ..self.clone() }
    }

    pub fn is_in_chevrons(&self) -> bool {
        self.manner != Manner::Plain
    }

    pub fn is_posted(&self) -> bool {
        self.manner == Manner::Posted
    }

    pub fn attached_arguments(&self) -> Option<&[u8]> {
        matches!(self.manner, Manner::WithArguments | Manner::Posted).then_some(&self.attached)
    }

    /// As the manual names it.
    pub fn function(&self) -> &str {
        crate::imports::documented_name(&self.name).trim_start_matches('_')
    }
}

pub(super) fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// A socket whose waits count against the program's time.
struct Channel {
    file: File,
    time_left: Duration,
    has_ended: bool,
}

impl Channel {
    fn transfer(&mut self, mut step: impl FnMut(&mut File) -> std::io::Result<usize>) -> std::io::Result<usize> {
        while !self.time_left.is_zero() {
            let began = Instant::now();
            let result = step(&mut self.file);
            self.time_left = self.time_left.saturating_sub(began.elapsed());
            match result {
                Ok(count @ 1..) => return Ok(count),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                _ => break,
            }
        }
        self.has_ended = true;
        Err(ErrorKind::BrokenPipe.into())
    }
}

impl Read for Channel {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        self.transfer(|file| file.read(into))
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.transfer(|file| file.write(bytes))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub(super) struct Link {
    channel: BufReader<Channel>,
    /// Sent when an answer is needed, or the call returns.
    outgoing: Vec<u8>,
    watches: Watches,
    /// Around the latest access, the addresses at which the like needs no look.
    quiet: Range<u64>,
    launches: u64,
}

impl Link {
    pub fn new(file: File, time_left: Duration, reports_idleness: bool) -> Self {
        let channel = BufReader::with_capacity(BUFFER_BYTES, Channel { file, time_left, has_ended: false });
        let mut link = Self { channel, outgoing: Vec::new(), watches: Watches::default(), quiet: 0..0, launches: 0 };
        if reports_idleness {
            link.queue(Action::ReportIdleness, [0; 4], &[]);
        }
        link
    }

    pub fn has_ended(&self) -> bool {
        self.channel.get_ref().has_ended
    }

    pub fn time_left(&self) -> Duration {
        self.channel.get_ref().time_left
    }

    pub fn watched_everything(&self) -> bool {
        !self.watches.is_coarse()
    }

    fn queue(&mut self, action: Action, [a, b, c, d]: [u64; 4], bytes: &[u8]) {
        self.outgoing.extend([action as u64, a, b, c, d, bytes.len() as u64].into_iter().flat_map(u64::to_le_bytes));
        self.outgoing.extend_from_slice(bytes);
    }

    fn send(&mut self, action: Action, words: [u64; 4], bytes: &[u8]) -> Result<(), Halt> {
        self.queue(action, words, bytes);
        if self.outgoing.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<(), Halt> {
        self.channel.get_mut().write_all(&self.outgoing).or(Err(Halt::HostLost))?;
        self.outgoing.clear();
        Ok(())
    }

    fn receive(&mut self) -> Result<(Message, Vec<u8>), Halt> {
        let mut header = [0; 16];
        self.channel.read_exact(&mut header).or(Err(Halt::HostLost))?;
        let [kind, len @ ..=MAX_MESSAGE] = words_of(&header)[..] else { return Err(Halt::HostLost) };
        let mut bytes = vec![0; len as usize];
        self.channel.read_exact(&mut bytes).or(Err(Halt::HostLost))?;
        Ok(([Message::Call, Message::Bytes].get(kind as usize).copied().ok_or(Halt::HostLost)?, bytes))
    }

    fn receive_bytes(&mut self) -> Result<Vec<u8>, Halt> {
        self.flush()?;
        match self.receive()? {
            (Message::Bytes, bytes) => Ok(bytes),
            (Message::Call, _) => Err(Halt::HostLost),
        }
    }

    /// The next call that needs the device.
    pub fn next_call(&mut self) -> Result<Call, Halt> {
        self.call_or_end()?.ok_or(Halt::HostLost)
    }

    /// None when a host function has ended.
    fn call_or_end(&mut self) -> Result<Option<Call>, Halt> {
        loop {
            let (Message::Call, bytes) = self.receive()? else { return Ok(None) };
            let call = Call::decode(&bytes).ok_or(Halt::HostLost)?;
            let [number, place, ..] = call.words;
            let text = match (call.name.as_str(), number as u32, Code::from_number(number as u32)) {
                ("cudaGetErrorName", 0, _) => "cudaSuccess",
                ("cudaGetErrorString", 0, _) => "no error",
                ("cudaGetErrorName", _, Some(code)) => code.runtime_name(),
                ("cudaGetErrorString", _, Some(code)) => code.text(),
                ("cuGetErrorName", 0, _) => "CUDA_SUCCESS",
                ("cuGetErrorName", _, Some(code)) => code.driver_name(),
                ("cudaGetErrorName" | "cudaGetErrorString" | "cuGetErrorName", ..) => "unrecognized error code",
                _ => return Ok(Some(call)),
            };
            self.write(place, text.as_bytes())?;
            self.finish_call(0, self.launches)?;
        }
    }

    pub fn finish_call(&mut self, code: u32, launches: u64) -> Result<(), Halt> {
        self.send_protections();
        let quiet = std::mem::take(&mut self.quiet);
        self.launches = launches;
        self.queue(Action::Return, [code.into(), launches, quiet.start, quiet.end], &[]);
        self.flush()
    }

    /// Lets later launches of the kernel bring their arguments along. With `may_post`, they are not answered.
    pub fn know_kernel(&mut self, function: u64, sizes: &[usize], may_post: bool) {
        if sizes.len() <= MAX_KNOWN_PARAMETERS {
            let sizes: Vec<u8> = sizes.iter().flat_map(|&size| (size as u32).to_le_bytes()).collect();
            self.queue(Action::KnowKernel, [function, may_post.into(), 0, 0], &sizes);
        }
    }

    fn send_protections(&mut self) {
        if let Some(protections) = self.watches.take_protections() {
            let bytes: Vec<u8> = protections.into_iter().flatten().flat_map(u64::to_le_bytes).collect();
            self.queue(Action::Protect, [0; 4], &bytes);
        }
    }

    /// The access that an [`ACCESS`] call tells of, if it is to watched bytes and not only to their page.
    pub fn access(&mut self, call: &Call) -> Option<HostAccess> {
        let [address, size, writes, steps, ..] = call.words;
        let (region, writes) = (Region { address, size }, writes != 0);
        self.quiet = self.watches.quiet_around(region, writes, steps).unwrap_or_default();
        self.quiet.is_empty().then(|| HostAccess { region, writes, stack: call.stack.clone() })
    }

    pub fn read_string(&mut self, address: u64) -> Result<String, Halt> {
        self.queue(Action::ReadString, [address, MAX_STRING, 0, 0], &[]);
        Ok(String::from_utf8_lossy(&self.receive_bytes()?).into_owned())
    }

    /// Gives the host a copy that it keeps to its end, and answers the address.
    pub fn lend(&mut self, bytes: &[u8]) -> Result<u64, Halt> {
        self.queue(Action::Lend, [0; 4], bytes);
        words_of(&self.receive_bytes()?).pop().ok_or(Halt::HostLost)
    }

    /// The addresses of the fatbin and the name that the host registered for a kernel or a variable, and did not send.
    pub fn registration(&mut self, symbol: u64) -> Result<Option<(u64, u64)>, Halt> {
        self.queue(Action::FindRegistration, [symbol, 0, 0, 0], &[]);
        Ok(if let [_, fatbin, name] = words_of(&self.receive_bytes()?)[..] { Some((fatbin, name)) } else { None })
    }

    pub fn read_words(&mut self, address: u64, count: usize) -> Result<Vec<u64>, Halt> {
        Ok(words_of(&self.read(Region { address, size: 8 * count as u64 })?))
    }

    pub fn gather(&mut self, regions: &[Region]) -> Result<Vec<Vec<u8>>, Halt> {
        let mut all = Vec::new();
        for regions in regions.chunks(READS_AT_ONCE) {
            let wanted = || regions.iter().filter(|region| region.size > 0);
            wanted().for_each(|region| self.queue(Action::Read, [region.address, region.size, 0, 0], &[]));
            for region in regions {
                let bytes = if region.size > 0 { self.receive_bytes()? } else { Vec::new() };
                all.push(Some(bytes).filter(|bytes| bytes.len() as u64 == region.size).ok_or(Halt::HostLost)?);
            }
        }
        Ok(all)
    }
}

impl Host for Link {
    fn read(&mut self, region: Region) -> Result<Vec<u8>, Halt> {
        self.gather(&[region])?.pop().ok_or(Halt::HostLost)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Halt> {
        self.send(Action::Write, [address, 0, 0, 0], bytes)
    }

    fn mirror(&mut self, region: Region, map: bool) -> Result<(), Halt> {
        self.watches.add(region, map);
        self.send(Action::Mirror, [region.address, region.size, map.into(), 0], &[])
    }

    fn unmirror(&mut self, address: u64) -> Result<(), Halt> {
        self.watches.remove(address);
        self.send_protections();
        self.send(Action::Unmirror, [address, 0, 0, 0], &[])
    }

    fn changes(&mut self, range: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>, Halt> {
        self.queue(Action::Changes, [range.start, range.end, 0, 0], &[]);
        let mut pieces = Vec::new();
        while let Some((address, bytes)) = self.receive_bytes()?.split_first_chunk() {
            pieces.push((u64::from_le_bytes(*address), bytes.to_vec()));
        }
        Ok(pieces)
    }

    fn update(&mut self, address: u64, bytes: &[u8]) -> Result<(), Halt> {
        self.send(Action::Update, [address, 0, 0, 0], bytes)
    }

    fn watch(&mut self, mirror: u64, watch: Watch) {
        self.watches.set(mirror, watch);
    }

    fn call(&mut self, function: u64, [a, b, c]: [u64; 3]) -> Result<Vec<HostAccess>, Halt> {
        self.send_protections();
        self.queue(Action::CallFunction, [function, a, b, c], &[]);
        self.flush()?;
        let mut accesses = Vec::new();
        while let Some(call) = self.call_or_end()? {
            match call.name.as_str() {
                ACCESS => accesses.extend(self.access(&call)),
                SETTLE => {}
                // The manual forbids it, but a card lets some calls through.
                _ => return Err(Halt::Unsupported(format!("a host function calls {}", call.function()))),
            }
            self.finish_call(0, self.launches)?;
        }
        Ok(accesses)
    }

    fn print(&mut self, text: &str) -> Result<(), Halt> {
        self.send(Action::Print, [0; 4], text.as_bytes())
    }
}
