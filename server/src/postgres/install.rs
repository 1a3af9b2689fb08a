//! Finds Postgres on this machine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Where Debian and Ubuntu keep each version, off the PATH.
const DEBIAN_HOME: &str = "/usr/lib/postgresql";

/// A folder with `postgres` and `initdb` in it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Installation {
    pub bin: PathBuf,
    /// As in `15`.
    pub major_version: u32,
}

impl Installation {
    /// The one that a new database would use: the first on the PATH, or else Debian's newest.
    pub fn find() -> anyhow::Result<Self> {
        Self::all().next().ok_or_else(|| {
            anyhow::anyhow!(
                "Postgres is not installed: no `initdb` and `postgres` on the PATH or in {DEBIAN_HOME}/*/bin. \
                 Install it (`apt-get install postgresql`), or set DATABASE_URL to a database that is running."
            )
        })
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        let on_path: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let versions = std::fs::read_dir(DEBIAN_HOME).into_iter().flatten().flatten();
        let mut debian: Vec<PathBuf> = versions.map(|entry| entry.path()).collect();
        debian.sort_by_key(|home| std::cmp::Reverse(home.file_name().and_then(|name| major(name.to_str()?))));
        on_path.into_iter().chain(debian.into_iter().map(|home| home.join("bin"))).filter_map(|bin| Self::at(&bin))
    }

    fn at(bin: &Path) -> Option<Self> {
        let bin = bin.canonicalize().ok().filter(|bin| bin.join("initdb").is_file())?;
        let output = Command::new(bin.join("postgres")).arg("--version").stdin(Stdio::null()).output().ok()?;
        let major_version = String::from_utf8_lossy(&output.stdout).split_whitespace().find_map(major)?;
        Some(Self { bin, major_version })
    }
}

/// Of `15.18`, `18beta1` or `15`.
pub(super) fn major(version: &str) -> Option<u32> {
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
