//! What a child runs, what it may touch and how much it may take.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A program and its allowance. A new policy grants nothing but the program and the system's shared libraries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// An absolute path.
    pub program: PathBuf,
    /// What it sees as its own name, which is otherwise that path.
    pub name: Option<OsString>,
    pub args: Vec<OsString>,
    /// The child's whole environment.
    pub env: Vec<(OsString, OsString)>,
    pub directory: PathBuf,
    /// Files and folders that it may read and execute. Paths that do not exist are ignored, here and below.
    pub read: Vec<PathBuf>,
    /// Folders in which it may also create, change and remove regular files.
    pub write: Vec<PathBuf>,
    /// Whether it may also make and remove folders in those, and rename what is in them.
    pub subfolders: bool,
    /// Whether it may also do what make and CMake do to start a program. They insist on setting their files' modes and
    /// times too, which Landlock does not confine, so those calls succeed and do nothing.
    pub build_tool: bool,
    /// Device nodes that it may drive. Naming any also grants what a GPU driver needs around them: `ioctl`, the
    /// child's own `/proc` entry, and Unix sockets that cannot connect.
    pub devices: Vec<PathBuf>,
    /// Bytes of resident memory over all its processes and, without devices, of address space in each; of that, twice as
    /// many if it may fork.
    pub memory: u64,
    /// Bytes of address space beyond that, for memory that it maps and mostly leaves untouched.
    pub spare_address_space: u64,
    /// Threads over all its processes. At 1 it can start none.
    pub threads: u32,
    /// Whether it may start other processes.
    pub fork: bool,
    /// Bytes in any one file that it writes.
    pub file_size: u64,
    /// Bytes in all the files under its `write` folders, and in those that it has removed but still holds.
    pub disk: Option<u64>,
    /// A file to read as its standard input, which is otherwise empty.
    pub stdin: Option<PathBuf>,
    /// A socket to have as its standard input instead: the [channel](crate::Child::lend_channel) of another child.
    pub peer: Option<Arc<OwnedFd>>,
    /// A file to create for its standard error, which otherwise joins its output.
    pub stderr: Option<PathBuf>,
    /// Whether output beyond `output` ends it.
    pub output_is_limit: bool,
    /// Bytes of stdout and stderr that are kept; the rest is discarded.
    pub output: usize,
    /// Bytes in one frame from the child.
    pub frame: usize,
    /// Once this is set, the next wait for the child kills it.
    pub stop: Arc<AtomicBool>,
}

impl Policy {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            name: None,
            args: Vec::new(),
            env: Vec::new(),
            directory: PathBuf::from("/"),
            read: Vec::new(),
            write: Vec::new(),
            subfolders: false,
            build_tool: false,
            devices: Vec::new(),
            memory: 4 << 30,
            spare_address_space: 0,
            threads: 1,
            fork: false,
            file_size: 256 << 20,
            disk: None,
            stdin: None,
            peer: None,
            stderr: None,
            output_is_limit: false,
            output: 64 << 10,
            frame: 64 << 20,
            stop: Arc::default(),
        }
    }

    pub(crate) fn drives_devices(&self) -> bool {
        !self.devices.is_empty()
    }
}
