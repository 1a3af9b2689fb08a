//! Python environments: an interpreter and its packages, fetched into our store or registered where they are.

mod interpreter;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use warpdiff_repro::{DEFAULT_ENVIRONMENT, Packages, PinnedEnvironment, is_environment_name};

use crate::ToolkitError;
use crate::toolkit::{home, layout, stored};
use interpreter::{Interpreter, packages_in};

/// In an environment's folder, the file that holds its interpreter's path. It is written last.
const RECORD: &str = "interpreter";

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EnvironmentError {
    #[error("`{0}` cannot name an environment: use at most 40 letters, digits, `-`, `_` and `.`")]
    BadName(String),
    #[error("environment `{0}` is not installed; {how}", how = how_to_add(.0))]
    Missing(String),
    #[error("{0}")]
    BadInterpreter(String),
    #[error("could not write to {}: {error}", path.display())]
    Store { path: PathBuf, error: io::Error },
    #[error(transparent)]
    Toolkit(#[from] ToolkitError),
}

fn how_to_add(name: &str) -> String {
    match name {
        DEFAULT_ENVIRONMENT => "`warpdiff env add` fetches it".to_owned(),
        _ => format!("`warpdiff env add {name} PACKAGE...` makes it"),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Environment {
    pub name: String,
    /// The interpreter to start.
    pub python: PathBuf,
    pub python_version: String,
    /// All that it reads: the venv, the base interpreter's prefix and the overlays.
    pub folders: Vec<PathBuf>,
    /// Site folders with other versions of packages. They go first on its path, in this order.
    pub overlays: Vec<PathBuf>,
    /// The interpreter's own `sys.path`.
    pub path: Vec<PathBuf>,
    pub packages: Packages,
}

impl Environment {
    /// The names of those in the store, working or not.
    pub fn names() -> Vec<String> {
        let folders = store().iter().flat_map(|store| stored(store)).collect::<Vec<_>>();
        folders.iter().filter(|it| it.join(RECORD).is_file()).map(|it| layout::name(it).to_owned()).collect()
    }

    /// As it is now: a registered one may have changed since it was added.
    pub fn find(name: &str) -> Result<Self, EnvironmentError> {
        let python = fs::read_to_string(folder_of(name)?.join(RECORD));
        Self::of(name, Path::new(&python.map_err(|_| EnvironmentError::Missing(name.to_owned()))?))
    }

    /// That of an interpreter or a venv's folder, whether or not it is in the store.
    pub fn of(name: &str, python: &Path) -> Result<Self, EnvironmentError> {
        let python = if python.is_dir() { python.join("bin/python") } else { python.to_owned() };
        let interpreter = Interpreter::ask(&python).map_err(EnvironmentError::BadInterpreter)?;
        Ok(Self {
            name: name.to_owned(),
            folders: interpreter.folders(),
            overlays: Vec::new(),
            packages: packages_in(&interpreter.path),
            python: interpreter.executable,
            python_version: interpreter.version,
            path: interpreter.path,
        })
    }

    /// Makes [`Self::find`] find this interpreter from now on. Nothing of it is changed.
    pub fn register(name: &str, python: &Path) -> Result<Self, EnvironmentError> {
        let (folder, environment) = (folder_of(name)?, Self::of(name, python)?);
        let private: Vec<PathBuf> = env::home_dir().into_iter().chain(home()).collect();
        if let Some(open) = environment.folders.iter().find(|it| private.iter().any(|private| private.starts_with(it)))
        {
            let why = format!("scripts could read all of {}; use a venv that has a folder of its own", open.display());
            return Err(EnvironmentError::BadInterpreter(why));
        }
        let path = environment.python.as_os_str().as_encoded_bytes();
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(RECORD), path));
        written.map_err(|error| EnvironmentError::Store { path: folder, error })?;
        Ok(environment)
    }

    /// The major version of CUDA that its packages are built for, if any of them says.
    pub fn cuda_major(&self) -> Option<u32> {
        let leading = |text: &str| text.get(..2)?.parse().ok();
        let version = |name: &str| self.packages.get(name);
        let suffix = |prefix: &str| self.packages.keys().find_map(|name| leading(name.strip_prefix(prefix)?));
        version("torch")
            .and_then(|version| leading(version.split_once("+cu")?.1))
            .or_else(|| suffix("cupy-cuda"))
            .or_else(|| leading(version("nvidia-cuda-runtime")?))
            .or_else(|| suffix("nvidia-cuda-runtime-cu"))
            .or_else(|| leading(version("cuda-bindings")?))
    }

    pub fn pinned(&self) -> PinnedEnvironment {
        PinnedEnvironment {
            name: self.name.clone(),
            python: self.python_version.clone(),
            packages: self.packages.clone(),
        }
    }
}

fn store() -> Result<PathBuf, ToolkitError> {
    Ok(home()?.join("environments"))
}

fn folder_of(name: &str) -> Result<PathBuf, EnvironmentError> {
    if is_environment_name(name) { Ok(store()?.join(name)) } else { Err(EnvironmentError::BadName(name.to_owned())) }
}
