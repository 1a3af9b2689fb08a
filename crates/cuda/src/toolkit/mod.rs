//! Toolkits: an NVRTC and its headers, found on this machine or fetched into our store.

pub(crate) mod fetch;
mod fit;
pub(crate) mod installer;
pub(crate) mod layout;
mod libraries;
mod math;
mod packages;
mod programs;
mod version;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};
use warpdiff_repro::{Digest, Library};

pub use fit::{Fit, release_for};
pub use installer::{conda_command, pip_command};
pub use libraries::Headers;
pub use math::MathLibrary;
pub use programs::Nvcc;
use version::Spec;
pub use version::Version;

use crate::Card;

/// What a first start fetches, unless the card or its driver is too old for it.
pub const DEFAULT_TOOLKIT: &str = "13.0";

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolkitError {
    #[error("`{0}` is not a toolkit version: write 12.4, 12.4.127, 12 or latest")]
    BadVersion(String),
    #[error("toolkit {0} is older than 11.7, the first that NVIDIA publishes as a package")]
    TooOld(String),
    #[error("pip is needed to fetch that: install it (`apt install python3-pip`), or add one with `--path`")]
    NoPip,
    #[error("pip could not fetch toolkit {spec}:\n{log}")]
    Fetch { spec: String, log: String },
    #[error("`{spec}` is not a version of {library}: write 3.0, 3.5.1, 3 or latest")]
    BadLibraryVersion { library: Library, spec: String },
    #[error("{library} {spec} could not be fetched: {log}")]
    FetchLibrary { library: Library, spec: String, log: String },
    #[error("pip could not list the releases:\n{0}")]
    Listing(String),
    #[error("{} holds no NVRTC: name a CUDA install or a `pip install --target` folder", .0.display())]
    NotAToolkit(PathBuf),
    #[error("there is nowhere to keep toolkits: set WARPDIFF_HOME or HOME")]
    NoHome,
    #[error("could not write to {}: {error}", path.display())]
    Store { path: PathBuf, error: io::Error },
}

impl ToolkitError {
    /// Whether the request was wrong, rather than the machine or the network.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BadVersion(_) | Self::BadLibraryVersion { .. } | Self::TooOld(_) | Self::NotAToolkit(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolkit {
    version: Version,
    root: PathBuf,
    pub(crate) nvrtc: PathBuf,
    pub(crate) builtins: PathBuf,
    includes: Vec<PathBuf>,
    /// Folders that may have a `bin`.
    prefixes: Vec<PathBuf>,
    /// They are searched before its own headers.
    libraries: Vec<Headers>,
}

impl Toolkit {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn fit(&self, card: &Card) -> Fit {
        Fit::of(self.version, card.sm, card.cuda)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// All that a compile reads of it. The root itself may hold much else, such as a whole Python environment.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.nvrtc, &self.builtins].into_iter().chain(self.search_path()).map(PathBuf::as_path)
    }

    /// The same toolkit with these header libraries, and no others.
    pub fn with_libraries(&self, libraries: Vec<Headers>) -> Self {
        Self { libraries, ..self.clone() }
    }

    pub fn libraries(&self) -> &[Headers] {
        &self.libraries
    }

    pub(crate) fn search_path(&self) -> impl Iterator<Item = &PathBuf> {
        self.libraries.iter().flat_map(|headers| &headers.includes).chain(&self.includes)
    }

    /// Whether it has the CUDA runtime's headers, CUB and libcu++.
    pub fn has_headers(&self) -> bool {
        ["cuda_fp16.h", "crt/mma.h", "cub/version.cuh", "cuda/std/cstdint"].iter().all(|header| self.has_header(header))
    }

    pub(crate) fn has_header(&self, header: &str) -> bool {
        self.search_path().any(|folder| folder.join(header).is_file())
    }
}

/// The toolkits on this machine, one per version.
#[derive(Clone, Debug, Default)]
pub struct Toolkits(Vec<Toolkit>);

impl Toolkits {
    /// Looks in `WARPDIFF_TOOLKITS`, our store, `CUDA_HOME`, `CUDA_PATH` and `/usr/local/cuda*`, in that order.
    pub fn discover() -> Self {
        let named = |variable| env::var_os(variable).iter().flat_map(env::split_paths).collect::<Vec<_>>();
        let mut roots = named("WARPDIFF_TOOLKITS");
        roots.extend(store().iter().flat_map(|store| stored(store)));
        roots.extend(["CUDA_HOME", "CUDA_PATH"].into_iter().flat_map(named));
        roots.extend(layout::entries(Path::new("/usr/local"), "cuda"));
        Self::in_folders(roots)
    }

    /// Where two have the same version, the first wins, unless only a later one has its headers or nvcc.
    pub fn in_folders(roots: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut found: Vec<_> = roots.into_iter().flat_map(|root| layout::inspect(root.as_ref())).collect();
        found.sort_by_cached_key(|toolkit| (toolkit.version, !toolkit.has_headers(), toolkit.nvcc().is_none()));
        found.dedup_by_key(|toolkit| toolkit.version);
        Self(found)
    }

    /// Oldest first.
    pub fn all(&self) -> &[Toolkit] {
        &self.0
    }

    /// The newest that matches: `12.4` is any 12.4.x.
    pub fn find(&self, spec: &str) -> Option<&Toolkit> {
        let spec = Spec::parse(spec)?;
        self.0.iter().rfind(|toolkit| spec.matches(toolkit.version))
    }

    /// The match that suits a run best: one with nvcc if that is needed, then one that runs on the card, then the newest.
    pub fn choose(&self, spec: &str, needs_nvcc: bool, card: Option<&Card>) -> Option<&Toolkit> {
        let spec = Spec::parse(spec)?;
        let matches = self.0.iter().filter(|toolkit| spec.matches(toolkit.version));
        matches.max_by_key(|toolkit| (needs_nvcc && toolkit.nvcc().is_some(), card.map(|card| toolkit.fit(card))))
    }

    /// The release to fetch before a run that names none, unless an installed one will do.
    pub fn lacking(&self, card: Option<&Card>) -> Option<&'static str> {
        let unserved = card.filter(|card| !self.0.iter().any(|toolkit| toolkit.fit(card).runs()));
        unserved.and_then(|card| release_for(card.sm, card.cuda)).or(self.0.is_empty().then_some(DEFAULT_TOOLKIT))
    }

    /// Fetches the newest match into our store, or completes the one that is there. If its nvcc, nvdisasm or cuRAND
    /// cannot be had, `progress`, which gets a line per step, says so and the rest is kept.
    pub fn fetch(spec: &str, progress: &mut dyn FnMut(&str)) -> Result<Toolkit, ToolkitError> {
        fetch::fetch(&store()?, spec, true, progress)
    }

    /// The same for NVRTC and the headers alone, which is all that a kernel in CUDA C++ needs.
    pub fn fetch_nvrtc(spec: &str, progress: &mut dyn FnMut(&str)) -> Result<Toolkit, ToolkitError> {
        fetch::fetch(&store()?, spec, false, progress)
    }

    /// Every release that can be fetched, oldest first.
    pub fn available() -> Result<Vec<Version>, ToolkitError> {
        fetch::available()
    }

    /// Makes [`Self::discover`] find the toolkits in this folder from now on.
    pub fn register(folder: &Path) -> Result<Vec<Toolkit>, ToolkitError> {
        let found = layout::inspect(folder);
        let root = &found.first().ok_or_else(|| ToolkitError::NotAToolkit(folder.into()))?.root;
        let store = store()?;
        let link = store.join(format!("path-{:.16}", Digest::of(root.as_os_str().as_encoded_bytes()).to_string()));
        match fs::create_dir_all(&store).and_then(|()| std::os::unix::fs::symlink(root, &link)) {
            Err(error) if !link.is_symlink() => Err(ToolkitError::Store { path: store, error }),
            _ => Ok(found),
        }
    }
}

fn store() -> Result<PathBuf, ToolkitError> {
    Ok(home()?.join("toolkits"))
}

pub(crate) fn home() -> Result<PathBuf, ToolkitError> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")));
    variable("WARPDIFF_HOME").or_else(|| Some(data?.join("warpdiff"))).ok_or(ToolkitError::NoHome)
}

/// The store's finished toolkits and links. Unfinished ones have hidden names.
pub(crate) fn stored(store: &Path) -> Vec<PathBuf> {
    let mut entries = layout::entries(store, "");
    entries.retain(|entry| !layout::name(entry).starts_with('.'));
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_program_gets_the_newest_toolkit_that_has_nvcc() {
        let with_nvcc = tempfile::tempdir().unwrap();
        for program in ["bin/nvcc", "nvvm/bin/cicc"].map(|name| with_nvcc.path().join(name)) {
            fs::create_dir_all(program.parent().unwrap()).unwrap();
            fs::write(program, "").unwrap();
        }
        let toolkit = |minor: u32, prefixes: Vec<PathBuf>| {
            let (root, nvrtc, builtins, includes, libraries) = Default::default();
            Toolkit {
                version: Version { major: 12, minor, patch: 0 },
                root,
                nvrtc,
                builtins,
                includes,
                prefixes,
                libraries,
            }
        };
        let installed = Toolkits(vec![toolkit(4, vec![with_nvcc.path().into()]), toolkit(8, Vec::new())]);
        let chosen = |spec, needs_nvcc| installed.choose(spec, needs_nvcc, None).unwrap().version.minor;
        assert_eq!(
            [chosen("latest", false), chosen("latest", true), chosen("12", true), chosen("12.8", true)],
            [8, 4, 4, 8]
        );
    }
}
