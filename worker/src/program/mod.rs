//! Builds and runs whole programs, all of it confined. See `docs/programs.md`.
//!
//! ```text
//! the repro's sources, or what CMake or make say
//!   ▼ each unit
//! nvcc -c ──► Host ──► link with NVIDIA's runtime ────► run on the card
//!              │  └──► link with the shim ─────────────► run ◄─► the device's child
//!              └─ its PTX, or another build's (nvcc -ptx) ───────────┘
//! ```
//!
//! [`steps`] has what builds share of nvcc's work.

mod build_files;
mod compile;
pub(crate) mod device;
mod ending;
mod fatbin;
mod flags;
mod folder;
mod host_lines;
mod link;
mod native;
mod obstacles;
mod prelude;
mod process;
mod steps;
mod units;

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use warpdiff_cuda::{CompileFailure, Headers, SourceTree, Toolkit, Version};
use warpdiff_repro::{Bytes, Digest, Repro};
use warpdiff_runtime::{Runtime, SOURCES};

use crate::child::Children;
use crate::runner::OnceMap;
pub(crate) use compile::{DeviceCode, Host};
pub(crate) use ending::{execution, launches};
use folder::Folder;
pub(crate) use host_lines::HostLines;
pub(crate) use link::Executable;
pub(crate) use process::{Backend, Ran, Run, Start, set};
use units::Project;

/// What one call of nvcc depends on.
#[derive(Clone)]
pub(crate) struct Recipe<'a> {
    pub toolkit: &'a Toolkit,
    pub arch: &'a str,
    pub flags: Vec<String>,
}

type Key = (Version, Vec<Headers>, String, Vec<String>);
type Made<T> = Result<Arc<T>, CompileFailure>;

impl Recipe<'_> {
    fn key(&self) -> Key {
        (self.toolkit.version(), self.toolkit.libraries().to_vec(), self.arch.to_owned(), self.flags.clone())
    }
}

/// One repro's builds. Each distinct thing is made once, by the first thread that asks for it.
pub(crate) struct Builder<'a> {
    repro: &'a Repro,
    children: Children,
    lasting: OnceMap<String, Made<Folder>>,
    /// One for all builds: nvcc puts a hash of the source's path into names, which must agree between them.
    tree: OnceLock<Result<SourceTree, String>>,
    folders: AtomicU32,
    projects: OnceMap<Version, Made<Project>>,
    steps: OnceMap<Digest, steps::Shared>,
    hosts: OnceMap<Key, Made<Host>>,
    device_code: OnceMap<Key, Made<DeviceCode>>,
    natives: OnceMap<(Version, Runtime), Result<Bytes, CompileFailure>>,
    executables: OnceMap<(Version, Digest, Runtime), Made<Executable>>,
}

impl<'a> Builder<'a> {
    pub fn new(repro: &'a Repro, children: Children) -> Self {
        Self {
            repro,
            children,
            steps: OnceMap::default(),
            lasting: OnceMap::default(),
            tree: OnceLock::new(),
            folders: AtomicU32::new(0),
            projects: OnceMap::default(),
            hosts: OnceMap::default(),
            device_code: OnceMap::default(),
            natives: OnceMap::default(),
            executables: OnceMap::default(),
        }
    }

    fn tree(&self) -> Result<&SourceTree, CompileFailure> {
        let write = || -> std::io::Result<SourceTree> {
            let tree = SourceTree::write(self.repro.files())?;
            for (name, text) in SOURCES.iter() {
                write_under(native_sources(&tree).join(name), text.as_bytes())?;
            }
            Ok(tree)
        };
        let tree = self.tree.get_or_init(|| write().map_err(|why| format!("could not lay out the program: {why}")));
        tree.as_ref().map_err(|why| CompileFailure::Internal(why.clone()))
    }

    /// A folder that lasts as long as the builder, and is the same for the same name.
    pub fn lasting_folder(&self, name: &str) -> Result<PathBuf, CompileFailure> {
        let folder = self.lasting.get_or_make(name.to_owned(), || self.folder().map(Arc::new))?;
        Ok(folder.0.clone())
    }

    /// An empty folder that no other step can reach.
    fn folder(&self) -> Result<Folder, CompileFailure> {
        let path = self.tree()?.root().join(self.folders.fetch_add(1, Ordering::Relaxed).to_string());
        fs::create_dir(&path)?;
        Ok(Folder(path))
    }
}

fn native_sources(tree: &SourceTree) -> PathBuf {
    tree.root().join("native")
}

/// Where build files are run.
fn configured(tree: &SourceTree) -> PathBuf {
    tree.root().join("configured")
}

pub(crate) fn write_under(path: PathBuf, bytes: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    fs::write(path, bytes)
}
