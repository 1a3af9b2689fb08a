//! A toolkit's programs: nvcc, ptxas and nvdisasm. A toolkit may have any or none of them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Toolkit;

/// How to run a toolkit's nvcc. It also needs a shell and GCC on its `PATH`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nvcc {
    pub path: PathBuf,
    /// What every call needs: the headers, and leave to use a GCC newer than the toolkit.
    pub args: Vec<OsString>,
    /// What a call that links needs besides.
    pub link_args: Vec<OsString>,
    /// The folders with `libcudart_static.a`, `libcudadevrt.a` and `libcudart.so.N`. NVIDIA's wheels have no
    /// `libcudart.so`, so link the shared runtime as `-l:libcudart.so.N`.
    pub libraries: Vec<PathBuf>,
    /// All that it reads of the toolkit.
    pub read: Vec<PathBuf>,
}

impl Toolkit {
    /// The path of a program such as `ptxas`, if it has that one.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        self.prefixes.iter().map(|prefix| prefix.join("bin").join(name)).find(|path| path.is_file())
    }

    pub fn nvcc(&self) -> Option<Nvcc> {
        let path = self.program("nvcc")?;
        let home = path.ancestors().nth(2)?;
        if !home.join("nvvm/bin/cicc").is_file() {
            return None;
        }
        // Installs and conda prefixes have headers of their own, which suit their nvcc best. Wheels have only ours.
        let own: Vec<_> =
            super::layout::targets(home).filter(|own| own.join("include/cuda_runtime.h").is_file()).collect();
        let is_needed =
            |folder: &&PathBuf| own.is_empty() || super::math::includes(&self.root).any(|it| it == **folder);
        let added = self.libraries.iter().flat_map(|headers| &headers.includes);
        let includes: Vec<_> = added.chain(self.includes.iter().filter(is_needed)).collect();
        let folders = own.iter().chain(&self.prefixes).flat_map(|prefix| ["lib64", "lib"].map(|lib| prefix.join(lib)));
        let libraries: Vec<_> = folders.filter(|folder| folder.join("libcudart_static.a").is_file()).take(1).collect();
        let parts = ["bin", "nvvm", "include", "lib", "lib64", "targets"].map(|part| home.join(part));
        let read = parts
            .iter()
            .chain(includes.iter().copied())
            .chain(&libraries)
            .filter(|folder| folder.exists())
            .cloned()
            .collect();

        let mut args = vec!["-allow-unsupported-compiler".into()];
        args.extend(includes.iter().map(|folder| flag("-I", folder)));
        let link_args = libraries.iter().map(|folder| flag("-L", folder)).collect();
        Some(Nvcc { path, args, link_args, libraries, read })
    }
}

fn flag(name: &str, folder: &Path) -> OsString {
    [name.as_ref(), folder.as_os_str()].into_iter().collect()
}
