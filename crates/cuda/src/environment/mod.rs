//! Python environments: an interpreter and its packages, fetched into our store or registered where they are.

mod fetch;
mod interpreter;
mod overlay;
mod uv;

use std::path::{Path, PathBuf};
use std::{fs, io};

use warpdiff_repro::{DEFAULT_ENVIRONMENT, Packages, PinnedEnvironment, is_environment_name};

use crate::ToolkitError;
use crate::toolkit::{home, layout, stored};
pub use fetch::DEFAULT_PACKAGES;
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
    #[error("environment `{0}` is there already; `warpdiff env remove {0}` makes room for another")]
    Exists(String),
    #[error(
        "environment `{environment}` has no {package} {version}; {} adds it",
        Environment::command_to_add(environment, package, version)
    )]
    MissingVersion { environment: String, package: String, version: String },
    #[error("{0} was not added to that environment with `--package`")]
    NotAdded(String),
    #[error("another package that the repro lists brings its own {package}, in place of {version}")]
    Conflict { package: String, version: String },
    #[error("`{0}` is neither a package, such as `triton==3.6.0`, nor a wheel's file")]
    BadRequirement(String),
    #[error("pip could not fetch {what}:\n{log}")]
    Fetch { what: String, log: String },
    #[error("{0}")]
    BadInterpreter(String),
    #[error("could not write to {}: {error}", path.display())]
    Store { path: PathBuf, error: io::Error },
    #[error(transparent)]
    Toolkit(#[from] ToolkitError),
}

impl EnvironmentError {
    /// Whether the request was wrong, rather than the machine or the network.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Fetch { .. } | Self::Store { .. } | Self::Toolkit(_))
    }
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
    include: PathBuf,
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
            include: interpreter.include,
        })
    }

    /// Whether it has `Python.h`, which Triton's launchers and PyTorch's extensions include.
    pub fn has_headers(&self) -> bool {
        self.include.join("Python.h").is_file()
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
