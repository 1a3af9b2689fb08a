//! Fetches toolkits into our store.
//!
//! A toolkit, and later each program added to it, is assembled in a hidden folder and renamed into place, so an
//! interrupted fetch leaves nothing half made.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::installer::{Pip, Progress, conda_command, conda_install};
use super::layout::{self, CURAND_FOLDER, NVCC_FOLDER, NVDISASM_FOLDER};
use super::{Spec, Toolkit, ToolkitError, Toolkits, Version, packages, stored};

const OLDEST: [u32; 2] = [11, 7];
const UNFINISHED: &str = ".unfinished-";

pub(super) fn fetch(store: &Path, text: &str, with_extras: bool, progress: Progress) -> Result<Toolkit, ToolkitError> {
    let spec = Spec::parse(text).ok_or_else(|| ToolkitError::BadVersion(text.into()))?;
    if spec.0[..] < OLDEST[..spec.0.len().min(OLDEST.len())] {
        return Err(ToolkitError::TooOld(text.into()));
    }
    let store = Store::lock(store, progress).map_err(|error| ToolkitError::Store { path: store.into(), error })?;
    let toolkit = match store.find(text).filter(|_| !spec.0.is_empty()) {
        Some(toolkit) => toolkit,
        None => store.add_nvrtc(&spec, text, progress)?,
    };
    // A registered folder is someone else's, and is left as it is.
    if with_extras && toolkit.root.starts_with(&store.folder) {
        store.add_extras(&toolkit, progress);
    }
    Ok(store.find(&toolkit.version.to_string()).unwrap_or(toolkit))
}

pub(super) fn available() -> Result<Vec<Version>, ToolkitError> {
    let pip = Pip::find()?;
    let mut versions = Vec::new();
    for major in [11, 12, 13] {
        versions.extend(pip.versions(&packages::package("nvrtc", major)).map_err(ToolkitError::Listing)?);
    }
    versions.retain(|version| [version.major, version.minor] >= OLDEST);
    versions.sort();
    versions.dedup();
    Ok(versions)
}

/// The store, held for one fetch at a time across processes. The kernel frees the lock when its holder dies.
pub(crate) struct Store {
    pub folder: PathBuf,
    pub scratch: TempDir,
    _lock: File,
}

impl Store {
    pub fn lock(folder: &Path, progress: Progress) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let (lock, folder) = (File::create(folder.join(".lock"))?, folder.canonicalize()?);
        if lock.try_lock().is_err() {
            progress("Waiting for another fetch to finish");
            lock.lock()?;
        }
        for leftover in layout::entries(&folder, UNFINISHED) {
            let _ = fs::remove_dir_all(leftover);
        }
        Ok(Self { scratch: tempfile::Builder::new().prefix(UNFINISHED).tempdir_in(&folder)?, folder, _lock: lock })
    }

    fn find(&self, spec: &str) -> Option<Toolkit> {
        Toolkits::in_folders(stored(&self.folder)).find(spec).cloned().filter(Toolkit::has_headers)
    }

    fn add_nvrtc(&self, spec: &Spec, text: &str, progress: Progress) -> Result<Toolkit, ToolkitError> {
        let failed = |log: String| ToolkitError::Fetch { spec: text.into(), log };
        let (pip, wheels) = (Pip::find()?, self.scratch.path().join("wheels"));
        progress(&format!("Fetching NVRTC {text}"));
        pip.download(&wheels, &packages::nvrtc_requirement(spec), progress).map_err(failed)?;
        let wheel = layout::entries(&wheels, "nvidia").pop().ok_or_else(|| failed("it saved no wheel".into()))?;
        let version = layout::name(&wheel).split('-').nth(1).and_then(Version::parse);
        let version = version.ok_or_else(|| failed(format!("{} has no version", wheel.display())))?;
        if let Some(toolkit) = self.find(&version.to_string()) {
            return Ok(toolkit);
        }

        progress(&format!("Fetching the headers for {version}"));
        let choices = packages::exact_or_newest(version, |compiler| {
            [packages::header_requirements(version, compiler), vec![wheel.display().to_string()]].concat()
        });
        let home = self.folder.join(version.to_string());
        let install = |tree: &Path, requirements: &[String]| {
            pip.install(tree, requirements, progress)?;
            let is_whole = layout::inspect(tree).iter().any(Toolkit::has_headers);
            is_whole.then_some(()).ok_or_else(|| "its wheels lack headers that warpdiff needs".to_owned())
        };
        self.install_first(&home, &choices, install).map_err(failed)?;
        layout::inspect(&home).pop().ok_or(ToolkitError::NotAToolkit(home))
    }

    /// A toolkit is of use without these, so a failure is only reported.
    fn add_extras(&self, toolkit: &Toolkit, progress: Progress) {
        let version = toolkit.version;
        if toolkit.nvcc().is_none() && version.major >= 12 {
            progress(&format!("Fetching nvcc {}.{}", version.major, version.minor));
            if let Err(why) = self.add_nvcc(toolkit, progress) {
                progress(&format!("Toolkit {version} has no nvcc, so it builds kernels but not whole programs: {why}"));
            }
        }
        if toolkit.program("nvdisasm").is_none() {
            progress("Fetching nvdisasm");
            if let Err(why) = self.add_nvdisasm(toolkit, progress) {
                progress(&format!("Toolkit {version} has no nvdisasm, so it shows no SASS: {why}"));
            }
        }
        if !toolkit.has_header("curand_kernel.h") {
            progress("Fetching cuRAND's headers");
            if let Err(why) = self.add_curand(toolkit, progress) {
                progress(&format!("Toolkit {version} has no cuRAND, so it skips the sources that use it: {why}"));
            }
        }
        // Without conda they come with the libraries, and so only when a program wants them.
        if version.major >= 12
            && !toolkit.has_header("cublas.h")
            && conda_command().is_some()
            && let Err(why) = self.add_math_headers(toolkit, progress)
        {
            progress(&format!("Toolkit {version} has no headers of cuBLAS and cuFFT yet: {why}"));
        }
    }

    /// Its library is left behind: it is fifty times the size, and only the host API needs it.
    fn add_curand(&self, toolkit: &Toolkit, progress: Progress) -> Result<(), String> {
        let pip = Pip::find().map_err(|error| error.to_string())?;
        let choices = [vec![packages::library("curand", toolkit.version.major)]];
        self.install_first(&toolkit.root.join(CURAND_FOLDER), &choices, |headers, requirements| {
            let whole = headers.with_extension("whole");
            pip.install(&whole, requirements, progress)?;
            let part = layout::entries(&whole.join("nvidia"), "cu").pop().ok_or("its wheel is empty")?;
            fs::rename(part.join("include"), headers).map_err(|error| format!("its wheel has no headers: {error}"))
        })
    }

    /// CUDA 12's wheels have no nvcc, and nobody publishes CUDA 11's as a package that we may use.
    fn add_nvcc(&self, toolkit: &Toolkit, progress: Progress) -> Result<(), String> {
        let (version, home) = (toolkit.version, toolkit.root.join(NVCC_FOLDER));
        if version.major == 12 {
            let choices = packages::exact_or_newest(version, |number| vec![format!("cuda-nvcc-impl=={number}")]);
            return self.install_first(&home, &choices, |prefix, packages| conda_install(prefix, packages, progress));
        }
        let choices = packages::exact_or_newest(version, |number| {
            vec![format!("nvidia-cuda-nvcc=={number}"), format!("nvidia-nvvm=={number}")]
        });
        self.pip_install_first(&home, &choices, progress)
    }

    fn add_nvdisasm(&self, toolkit: &Toolkit, progress: Progress) -> Result<(), String> {
        let home = toolkit.root.join(NVDISASM_FOLDER);
        // Only CUDA 12's reads the targets before sm_75.
        let from_conda = [vec!["cuda-nvdisasm==12.*".to_owned()]];
        if toolkit.version.major < 13
            && self
                .install_first(&home, &from_conda, |prefix, packages| conda_install(prefix, packages, progress))
                .is_ok()
        {
            return Ok(());
        }
        self.pip_install_first(&home, &[vec![packages::NVDISASM.into()]], progress)
    }

    pub fn pip_install_first(&self, home: &Path, choices: &[Vec<String>], progress: Progress) -> Result<(), String> {
        let pip = Pip::find().map_err(|error| error.to_string())?;
        self.install_first(home, choices, |tree, requirements| pip.install(tree, requirements, progress))
    }

    /// Installs the first list of packages that can be had, and moves the result to `home`.
    pub fn install_first(
        &self,
        home: &Path,
        choices: &[Vec<String>],
        mut install: impl FnMut(&Path, &[String]) -> Result<(), String>,
    ) -> Result<(), String> {
        let unwritable = |error: io::Error| format!("could not write to {}: {error}", self.folder.display());
        let mut complaint = String::new();
        for packages in choices {
            let attempt = tempfile::tempdir_in(&self.scratch).map_err(unwritable)?;
            let tree = attempt.path().join("tree");
            match install(&tree, packages) {
                Ok(()) => {
                    // Anything already there is damaged, or it would have been found.
                    let _ = fs::rename(home, attempt.path().join("damaged"));
                    return fs::rename(&tree, home).map_err(unwritable);
                }
                Err(why) => complaint = why,
            }
        }
        Err(complaint)
    }
}
