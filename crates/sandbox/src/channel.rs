//! The child's end of the conversation. A frame is a little-endian `u64` length, then that many bytes of postcard.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Apart from stdout, so that nothing a library prints is taken for a frame.
pub(crate) const CHANNEL_FD: RawFd = 3;

pub struct Channel(File);

impl Channel {
    /// The channel that [`crate::Sandbox::spawn`] left to this process. Call it before opening any file.
    #[allow(unsafe_code)]
    pub fn inherited() -> io::Result<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        // SAFETY: `F_GETFD` only asks whether the descriptor is open.
        if unsafe { libc::fcntl(CHANNEL_FD, libc::F_GETFD) } != 0 || TAKEN.swap(true, Ordering::Relaxed) {
            return Err(io::Error::other("this process was not started by the sandbox"));
        }
        // SAFETY: it is open and was inherited, for Rust opens everything close-on-exec; `TAKEN` gives it one owner.
        Ok(Self(unsafe { File::from_raw_fd(CHANNEL_FD) }))
    }

    /// The parent's next message, or `None` once it has hung up.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let mut length = [0; 8];
        match self.0.read_exact(&mut length) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            other => other?,
        }
        let mut frame = vec![0; u64::from_le_bytes(length) as usize];
        self.0.read_exact(&mut frame)?;
        postcard::from_bytes(&frame).map(Some).map_err(io::Error::other)
    }

    pub fn send<T: Serialize>(&mut self, message: &T) -> io::Result<()> {
        let frame = postcard::to_stdvec(message).map_err(io::Error::other)?;
        write_frame(&frame, |part| self.0.write_all(part))
    }
}

/// A small frame goes in one write with its length, which wakes the reader once and not twice.
pub(crate) fn write_frame<E>(frame: &[u8], mut write_all: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
    const SMALL_FRAME: usize = 16 << 10;
    let (start, rest) = frame.split_at(frame.len().min(SMALL_FRAME));
    write_all(&[&(frame.len() as u64).to_le_bytes(), start].concat())?;
    write_all(rest)
}
