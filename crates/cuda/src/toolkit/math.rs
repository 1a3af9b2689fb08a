//! cuBLAS, cuFFT and cuRAND as parts of a toolkit. The emulator needs their headers, which are small. Only a card needs
//! the libraries themselves, which are not.

use std::fs;
use std::path::{Path, PathBuf};

use super::fetch::Store;
use super::installer::{Progress, conda_install};
use super::{Toolkit, Version, layout, packages, store};

/// Where the headers of cuBLAS and cuFFT go when they come alone.
const HEADERS_FOLDER: &str = "math-headers";
/// What cuFFT compiles its kernels with.
const LINKER: &str = "nvjitlink";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MathLibrary {
    Cublas,
    Cufft,
    Curand,
}

impl MathLibrary {
    pub const ALL: [Self; 3] = [Self::Cublas, Self::Cufft, Self::Curand];

    /// As its files and its functions start.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cublas => "cublas",
            Self::Cufft => "cufft",
            Self::Curand => "curand",
        }
    }

    /// Its wheels, from the best. cuBLAS is numbered like its toolkit or later, and cuFFT one major version behind.
    fn requirements(self, Version { major, minor, .. }: Version) -> Vec<Vec<String>> {
        let (own, next) = (packages::library(self.name(), major), minor + 1);
        let choices = match self {
            Self::Cublas => vec![format!("{own}>={major},<{major}.{next}"), own],
            Self::Cufft => vec![format!("{own}<{}.{next}", major - 1), own],
            Self::Curand => vec![own],
        };
        let linker = (self == Self::Cufft && major >= 12).then(|| packages::library(LINKER, major));
        let linker = linker.map(|linker| format!("{linker}<{major}.{next}"));
        choices.into_iter().map(|it| [it].into_iter().chain(linker.clone()).collect()).collect()
    }

    fn home(self, root: &Path) -> PathBuf {
        root.join(format!("{}-whole", self.name()))
    }
}

/// The folders with an `include` and a `lib` that wheels of these libraries have left under a toolkit's root: ours, and
/// those of a `pip --target` tree from before CUDA 13.
fn prefixes(root: &Path) -> impl Iterator<Item = PathBuf> {
    let fetched = MathLibrary::ALL.into_iter().flat_map(|it| layout::entries(&it.home(root).join("nvidia"), ""));
    let names = MathLibrary::ALL.map(MathLibrary::name).into_iter().chain([LINKER]);
    fetched.chain(names.map(|name| root.join("nvidia").join(name)))
}

/// Those that came with a library are first, since they suit it best.
pub(super) fn includes(root: &Path) -> impl Iterator<Item = PathBuf> {
    prefixes(root)
        .map(|prefix| prefix.join("include"))
        .chain([layout::CURAND_FOLDER, HEADERS_FOLDER].map(|it| root.join(it)))
}

impl Toolkit {
    /// The folders with its shared libraries, that of the runtime first.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        let added = prefixes(&self.root).map(|prefix| prefix.join("lib")).filter(|folder| folder.is_dir());
        self.nvcc().into_iter().flat_map(|nvcc| nvcc.libraries).chain(added).collect()
    }

    /// The file of one such as `cudart`. Wheels have only the name with a version.
    pub fn shared_library(&self, name: &str) -> Option<PathBuf> {
        let prefix = format!("lib{name}.so.");
        self.library_folders().iter().find_map(|folder| layout::entries(folder, &prefix).into_iter().next())
    }

    /// Whether a program that uses it can be built: for a card, or else for the emulator.
    pub fn has(&self, library: MathLibrary, for_card: bool) -> bool {
        self.has_header(&format!("{}.h", library.name()))
            && (!for_card || self.shared_library(library.name()).is_some())
    }

    /// Fetches what [`Self::has`] finds lacking, and answers the toolkit as it is then.
    pub fn fetch_library(&self, library: MathLibrary, for_card: bool, progress: Progress) -> Result<Self, String> {
        let (name, version) = (library.name(), self.version);
        let folder = store().map_err(|why| why.to_string())?;
        let store =
            Store::lock(&folder, progress).map_err(|why| format!("could not write to {}: {why}", folder.display()))?;
        let now = || layout::inspect(&self.root).into_iter().find(|it| it.version == version).unwrap_or(self.clone());
        if !now().has(library, for_card) && !self.root.starts_with(&store.folder) {
            return Err(format!(
                "the install at {} lacks {name}, and warpdiff does not add to it",
                self.root.display()
            ));
        }
        if !now().has(library, for_card) && !for_card && library != MathLibrary::Curand {
            let outcome = store.add_math_headers(self, progress);
            outcome.unwrap_or_else(|why| progress(&format!("The headers of {name} cannot be had alone: {why}")));
        }
        if !now().has(library, for_card) {
            progress(&format!("Fetching {name} for toolkit {version}"));
            let fetched = store.pip_install_first(&library.home(&self.root), &library.requirements(version), progress);
            fetched.map_err(|why| format!("{name} could not be fetched for toolkit {version}: {why}"))?;
        }
        Ok(now())
    }
}

impl Store {
    /// conda-forge has them apart from the libraries, in packages of 100 kB. A wheel of cuBLAS has 400 MB.
    pub(super) fn add_math_headers(&self, toolkit: &Toolkit, progress: Progress) -> Result<(), String> {
        progress("Fetching the headers of cuBLAS and cuFFT");
        let Version { major, minor, .. } = toolkit.version;
        let wanted =
            |release: String| ["--no-deps", "libcublas-dev", "libcufft-dev", &release].map(String::from).into();
        let choices =
            [format!("cuda-version={major}.{minor}"), format!("cuda-version>={major},<={major}.{minor}")].map(wanted);
        self.install_first(&toolkit.root.join(HEADERS_FOLDER), &choices, |headers, packages| {
            let prefix = headers.with_extension("whole");
            conda_install(&prefix, packages, progress)?;
            let include =
                layout::targets(&prefix).map(|it| it.join("include")).find(|it| it.join("cublas.h").is_file());
            fs::rename(include.ok_or("its package has no headers")?, headers).map_err(|why| why.to_string())
        })
    }
}
