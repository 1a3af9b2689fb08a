//! Asks an interpreter where its files are, and reads which packages are there.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use warpdiff_repro::{Packages, package_name};

use crate::toolkit::layout;

const QUESTION: &str = "import json, sys, sysconfig; print(); print(json.dumps(dict(executable=sys.executable, \
    version='%d.%d.%d' % sys.version_info[:3], prefixes=[sys.prefix, sys.base_prefix], path=sys.path, \
    include=sysconfig.get_path('include'))))";

#[derive(Deserialize)]
pub(super) struct Interpreter {
    /// Behind any shim. A venv's stays the venv's own link.
    pub executable: PathBuf,
    pub version: String,
    prefixes: Vec<PathBuf>,
    pub path: Vec<PathBuf>,
    pub include: PathBuf,
}

impl Interpreter {
    /// It runs as a script's does: with none of the user's variables, and none of their own site's packages.
    pub fn ask(python: &Path) -> Result<Self, String> {
        let answer = Command::new(python).args(["-I", "-c", QUESTION]).stdin(Stdio::null()).output();
        let answer = answer.map_err(|why| format!("{} cannot be run: {why}", python.display()))?;
        let stdout = String::from_utf8_lossy(&answer.stdout);
        serde_json::from_str(stdout.lines().last().unwrap_or_default())
            .map_err(|_| format!("{} is not a working Python 3", python.display()))
    }

    /// All that it reads of its own, with none inside another.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> =
            self.prefixes.iter().chain(&self.path).filter_map(|folder| folder.canonicalize().ok()).collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }
}

/// Where two folders have one package, the first's is the one that is imported.
pub(super) fn packages_in(folders: &[PathBuf]) -> Packages {
    let package = |entry: PathBuf| {
        let name = layout::name(&entry);
        let mut parts = name.strip_suffix(".dist-info").or(name.strip_suffix(".egg-info"))?.split('-');
        Some((package_name(parts.next()?)?, parts.next()?.to_owned()))
    };
    folders.iter().rev().flat_map(|folder| layout::entries(folder, "")).filter_map(package).collect()
}
