//! Adds environments to our store, and takes them out. Only the operator's own words reach pip, and only wheels are
//! installed, since a source package would run its own build script.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use warpdiff_repro::{DEFAULT_ENVIRONMENT, package_name};

use super::{Environment, EnvironmentError, RECORD, folder_of, store, uv};
use crate::toolkit::fetch::Store;
use crate::toolkit::home;
use crate::toolkit::installer::{Pip, Progress, run};

/// The releases that our hooks are tested with. numba-cuda uses names that NumPy 2.5 has dropped.
pub const DEFAULT_PACKAGES: [&str; 8] = [
    "torch==2.16.0",
    "triton==3.9.*",
    "cupy-cuda13x==14.2.*",
    "numba-cuda[cu13]==0.30.*",
    "nvidia-curand==10.*",
    "numpy<2.5",
    "ninja",
    "pytest",
];

/// The packages' own tests, which are a quarter of their files.
const NEVER_IMPORTED: &str = "packages/.*/(tests?|testing/_internal)/";

pub(super) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> EnvironmentError {
    let path = path.to_owned();
    |error| EnvironmentError::Store { path, error }
}

pub(super) fn lock(progress: Progress) -> Result<Store, EnvironmentError> {
    let folder = store()?;
    Store::lock(&folder, progress).map_err(unwritable(&folder))
}

/// A script may not write there, so without this Python would compile them again in every run.
pub(super) fn compile(python: &Path, folders: &[PathBuf]) {
    if !folders.is_empty() {
        let mut command = Command::new(python);
        command.args(["-I", "-m", "compileall", "-qq", "-j0", "-x", NEVER_IMPORTED]).args(folders);
        // Packages hold templates that do not compile, and another's folder may be read-only.
        drop(command.stdin(Stdio::null()).output());
    }
}

/// A package by name, with any extras and versions, or a wheel's file.
fn requirement(text: &str) -> Result<String, EnvironmentError> {
    let name = text.split(|letter: char| "[<>=!~; ".contains(letter)).next().unwrap_or_default();
    let is_archive = [".gz", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".whl"].iter().any(|end| name.ends_with(end));
    let wheel = text.ends_with(".whl").then(|| Path::new(text).canonicalize().ok()).flatten();
    match wheel.and_then(|path| path.into_os_string().into_string().ok()) {
        Some(wheel) => Ok(wheel),
        None if package_name(name).is_some() && !is_archive && !text.contains(['@', '/']) => Ok(text.to_owned()),
        None => Err(EnvironmentError::BadRequirement(text.to_owned())),
    }
}

fn record(folder: &Path, environment: &Environment) -> Result<(), EnvironmentError> {
    let path = environment.python.as_os_str().as_encoded_bytes();
    fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(RECORD), path)).map_err(unwritable(folder))
}

impl Environment {
    /// Fetches the default one, unless it is there. `python` is the interpreter to base it on.
    pub fn fetch_default(python: Option<&Path>, progress: Progress) -> Result<Self, EnvironmentError> {
        match Self::fetch(DEFAULT_ENVIRONMENT, &DEFAULT_PACKAGES.map(str::to_owned), python, progress) {
            Err(EnvironmentError::Exists(_)) => Self::find(DEFAULT_ENVIRONMENT),
            fetched => fetched,
        }
    }

    /// Makes a venv with these packages. A venv cannot be moved, so it is made in place, and counts once it is recorded.
    pub fn fetch(
        name: &str,
        requirements: &[String],
        python: Option<&Path>,
        progress: Progress,
    ) -> Result<Self, EnvironmentError> {
        let requirements: Vec<String> = requirements.iter().map(|text| requirement(text)).collect::<Result<_, _>>()?;
        folder_of(name)?;
        let store = lock(progress)?;
        let folder = store.folder.join(name);
        if folder.join(RECORD).exists() {
            return Err(EnvironmentError::Exists(name.to_owned()));
        }
        let (pip, base) = (Pip::find()?, Self::of(name, python.unwrap_or(Path::new("python3")))?);
        let failed = |log| EnvironmentError::Fetch { what: format!("environment `{name}`"), log };
        let mut make = || {
            progress(&format!(
                "Fetching environment `{name}` for Python {}: {}",
                base.python_version,
                requirements.join(" ")
            ));
            let mut venv = Command::new(&base.python);
            venv.args(["-I", "-m", "venv", "--clear", "--without-pip"]).arg(folder.join("venv")).stdin(Stdio::null());
            run(venv, progress).map_err(failed)?;
            let python = folder.join("venv/bin/python");
            uv::install(&pip, store.scratch.path(), &python.to_string_lossy(), &requirements, progress)
                .map_err(failed)?;
            let environment = Self::of(name, &python)?;
            environment.compile_packages(progress);
            record(&folder, &environment).map(|()| environment)
        };
        make().inspect_err(|_| drop(fs::remove_dir_all(&folder)))
    }

    /// Makes [`Self::find`] find an interpreter that is already installed.
    pub fn register(name: &str, python: &Path) -> Result<Self, EnvironmentError> {
        let (folder, environment) = (folder_of(name)?, Self::of(name, python)?);
        let private: Vec<PathBuf> =
            env::home_dir().into_iter().chain(home()).flat_map(|it| it.canonicalize()).collect();
        if let Some(open) = environment.folders.iter().find(|it| private.iter().any(|private| private.starts_with(it)))
        {
            let why = format!("scripts could read all of {}; use a venv that has a folder of its own", open.display());
            return Err(EnvironmentError::BadInterpreter(why));
        }
        let _store = lock(&mut |_| ())?;
        match fs::read_to_string(folder.join(RECORD)) {
            Ok(known) if Path::new(&known) != environment.python => Err(EnvironmentError::Exists(name.to_owned())),
            _ => record(&folder, &environment).map(|()| environment),
        }
    }

    /// Writes the bytecode that its packages lack, where their folders allow it.
    pub fn compile_packages(&self, progress: Progress) {
        progress("Compiling its Python files");
        let sites = self.path.iter().filter(|folder| folder.to_string_lossy().ends_with("-packages"));
        compile(&self.python, &sites.cloned().collect::<Vec<_>>());
    }

    /// A registered interpreter is only forgotten.
    pub fn remove(name: &str, progress: Progress) -> Result<(), EnvironmentError> {
        let (folder, _store) = (folder_of(name)?, lock(progress)?);
        fs::remove_file(folder.join(RECORD)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => EnvironmentError::Missing(name.to_owned()),
            _ => unwritable(&folder)(error),
        })?;
        fs::remove_dir_all(&folder).map_err(unwritable(&folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_would_be_built_is_a_requirement() {
        for text in DEFAULT_PACKAGES.into_iter().chain(["a_b >= 1; python_version > '3'"]) {
            assert_eq!(requirement(text).unwrap(), text);
        }
        for text in ["", ".", "-e", "--no-binary=a", "src/a", "a.tar.gz", "a @ git+https://h/a", "absent.whl"] {
            assert!(requirement(text).is_err(), "{text}");
        }
    }
}
