//! A job's sources and our stand-in headers, written to a temporary folder.
//!
//! NVRTC matches in-memory headers by their exact spelling, which breaks `#include "../a.h"` and captures libcu++'s
//! own `#include "limits"`; real files behave as they do under nvcc.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use tempfile::TempDir;
use warpdiff_repro::Bytes;

use crate::toolkit::layout::entries;

const PREFIX: &str = "warpdiff-sources-";

/// Where the stand-ins claim to be, so that PTX is the same in every run.
pub(super) const STAND_IN_HOME: &str = "/warpdiff/include";

macro_rules! stand_in {
    ($file:literal, $names:literal) => {
        ($file, include_str!(concat!("../../include/", $file)), $names)
    };
}

/// Each file, its text, and the headers that it stands in for.
const STAND_INS: [(&str, &str, &str); 13] = [
    stand_in!(
        "c_library.h",
        "assert.h cassert cfloat cinttypes climits cstddef cstdint cstdio cstdlib cstring ctime float.h \
         initializer_list inttypes.h limits.h memory.h new stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h \
         sys/types.h time.h"
    ),
    stand_in!("maths.h", "cmath math.h"),
    stand_in!("traits.h", "type_traits utility"),
    stand_in!("containers.h", "array functional iterator tuple"),
    stand_in!("numeric_limits.h", "limits"),
    stand_in!("complex_numbers.h", "complex"),
    stand_in!("algorithms.h", "algorithm"),
    stand_in!(
        "host_only.h",
        "atomic chrono cstdarg cuda_profiler_api.h fstream iomanip iostream map memory numeric random set sstream \
         stdarg.h stdexcept string sys/time.h unistd.h unordered_map vector"
    ),
    stand_in!("cub.h", "cub/cub.cuh"),
    stand_in!("host_functions.h", ""),
    stand_in!("implicit.h", ""),
    stand_in!("integer_power.h", ""),
    stand_in!("signature.h", ""),
];

/// The folder is removed on drop.
pub struct SourceTree {
    root: PathBuf,
    _owner: TempDir,
    /// Tells a folder in use from one whose process was killed.
    _lock: File,
}

impl SourceTree {
    pub fn write(files: &BTreeMap<String, Bytes>) -> io::Result<Self> {
        static SWEEP: Once = Once::new();
        SWEEP.call_once(remove_abandoned);
        let owner = tempfile::Builder::new().prefix(PREFIX).permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
        let lock = File::open(&owner)?;
        lock.lock_shared()?;
        let tree = Self { root: owner.path().canonicalize()?, _owner: owner, _lock: lock };
        fs::create_dir(tree.sources())?;
        tree.add(files)?;
        Ok(tree)
    }

    /// The same with the stand-in headers, which NVRTC needs and a host compiler does not.
    pub fn for_nvrtc(files: &BTreeMap<String, Bytes>) -> io::Result<Self> {
        let tree = Self::write(files)?;
        let include = Layout(&tree.root).stand_ins();
        for (file, text, names) in STAND_INS {
            let own_name = format!("warpdiff/{file}");
            write_as(&include.join(&own_name), &format!("{STAND_IN_HOME}/{own_name}"), text)?;
            for name in names.split_whitespace() {
                write_as(&include.join(name), &format!("{STAND_IN_HOME}/{name}"), &format!("#include <{own_name}>"))?;
            }
        }
        Ok(tree)
    }

    /// Binary data files are left out, as no source can include them.
    pub fn add(&self, files: &BTreeMap<String, Bytes>) -> io::Result<()> {
        for (name, contents) in files.iter().filter(|(name, _)| !name.ends_with(".npy") && !name.ends_with(".bin")) {
            if !is_inside(name) {
                return Err(io::Error::other(format!("the file name {name:?} leads out of its folder")));
            }
            write_as(&self.sources().join(name), name, &contents.text())?;
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The job's own files, and the folder to compile in.
    pub fn sources(&self) -> PathBuf {
        Layout(&self.root).sources()
    }
}

fn remove_abandoned() {
    for folder in entries(&std::env::temp_dir(), PREFIX) {
        // A new folder is not locked yet.
        let age = folder
            .symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_dir)
            .and_then(|it| it.modified().ok()?.elapsed().ok());
        if age > Some(Duration::from_secs(60)) && File::open(&folder).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

/// A file's own name, from the path that a cubin's line table has for it.
pub(crate) fn own_name(path: &str) -> &str {
    let in_tree = path.split_once(PREFIX).and_then(|(_, rest)| rest.split_once("/src/"));
    in_tree.map_or(path, |(_, name)| name)
}

/// The paths in a tree, which may be another process's.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a>(pub(super) &'a Path);

impl Layout<'_> {
    pub(super) fn sources(self) -> PathBuf {
        self.0.join("src")
    }

    pub(super) fn stand_ins(self) -> PathBuf {
        self.0.join("include")
    }

    /// Gives the user's files their own names back, where NVRTC has put a folder before them.
    pub(super) fn tidy(self, text: &str) -> String {
        let mut text = text.replace(&format!("{}/", self.sources().display()), "");
        if let Ok(current) = std::env::current_dir().map(|folder| folder.join("")) {
            text = text.replace(&format!(" \"{}", current.display()), " \"");
        }
        text.replace(&*self.stand_ins().to_string_lossy(), STAND_IN_HOME)
    }
}

pub(super) fn is_inside(name: &str) -> bool {
    !name.is_empty()
        && Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// The directive names the file in logs, line tables and `__FILE__`, and keeps its line numbers.
fn write_as(path: &Path, name: &str, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace(['\n', '\r'], " ");
    fs::write(path, format!("#line 1 \"{name}\"\n{text}\n"))
}
