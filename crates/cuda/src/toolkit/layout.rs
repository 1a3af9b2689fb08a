//! Recognises a toolkit by its files, without loading it.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Toolkit, Version};

/// Where in a fetched toolkit its programs go. Each is a conda prefix or a `pip --target` tree of its own.
pub(super) const NVCC_FOLDER: &str = "nvcc";
pub(super) const NVDISASM_FOLDER: &str = "nvdisasm";
/// Where cuRAND's headers go. They are all that its device API needs.
pub(super) const CURAND_FOLDER: &str = "curand";

/// The toolkits in a folder. A `pip --target` tree can hold one for CUDA 13 beside an older one.
pub(super) fn inspect(root: &Path) -> Vec<Toolkit> {
    let Ok(root) = root.canonicalize() else { return Vec::new() };
    let wheels = entries(&root, "nvidia_cuda_nvrtc").into_iter().filter_map(|record| {
        let version = Version::parse(name(&record).strip_suffix(".dist-info")?.split_once('-')?.1)?;
        from_wheels(&root, version)
    });
    wheels.chain(from_install(&root)).collect()
}

fn from_wheels(root: &Path, version: Version) -> Option<Toolkit> {
    let parts = match version.major {
        ..13 => ["cuda_nvrtc", "cuda_runtime", "cuda_cccl", "cuda_nvcc"].map(String::from).into(),
        major => vec![format!("cu{major}")],
    };
    let parts: Vec<_> = parts.iter().map(|part| root.join("nvidia").join(part)).collect();
    let toolkit = assemble(root, &parts[0].join("lib"), &parts)?;
    // The record of a wheel can outlast its files, when another was installed over it.
    (toolkit.version.release() == version.release()).then_some(Toolkit { version, ..toolkit })
}

fn from_install(root: &Path) -> Option<Toolkit> {
    targets(root).find_map(|prefix| {
        ["lib64", "lib"].iter().find_map(|lib| assemble(root, &prefix.join(lib), std::slice::from_ref(&prefix)))
    })
}

/// NVIDIA's installers and conda put headers and libraries under `targets`, and mostly link to them from the top.
pub(super) fn targets(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(&root.join("targets"), std::env::consts::ARCH).into_iter().chain([root.into()])
}

fn assemble(root: &Path, lib: &Path, prefixes: &[PathBuf]) -> Option<Toolkit> {
    const BUILTINS: &str = "libnvrtc-builtins.so.";
    // This library's name always has the release, and in an install the patch too; `libnvrtc.so.11.2` serves all of 11.
    let versioned = |path: PathBuf| Some((Version::parse(name(&path).strip_prefix(BUILTINS)?)?, path));
    let (version, builtins) = entries(lib, BUILTINS).into_iter().filter_map(versioned).max()?;
    let nvrtc = entries(lib, &format!("libnvrtc.so.{}", version.major)).pop()?;
    let includes = prefixes.iter().flat_map(|prefix| ["include", "include/cccl"].map(|folder| prefix.join(folder)));
    let includes = includes.chain(super::math::includes(root)).filter(|folder| folder.is_dir()).collect();
    // For its programs. The wheel's ptxas comes first, as it is of the same patch release.
    let added = [NVCC_FOLDER, NVDISASM_FOLDER].map(|folder| root.join(folder));
    let added = added.into_iter().flat_map(|folder| entries(&folder.join("nvidia"), "cu").into_iter().chain([folder]));
    let own = prefixes.iter().filter(|prefix| !prefix.starts_with(root.join("targets"))).cloned();
    let prefixes = own.chain(added).chain([root.into()]).collect();
    Some(Toolkit { version, root: root.into(), nvrtc, builtins, includes, prefixes, libraries: Vec::new() })
}

/// A folder's entries whose names start so, sorted.
pub(crate) fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut entries: Vec<_> = all.filter(|path| name(path).starts_with(prefix)).collect();
    entries.sort();
    entries
}

pub(crate) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(files: &[&str]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        inspect(root.path()).iter().map(|toolkit| toolkit.version.to_string()).collect()
    }

    #[test]
    fn an_install_is_known_by_its_libraries() {
        let files = ["lib64/libnvrtc.so.11.2", "lib64/libnvrtc-builtins.so.11.8", "lib64/libnvrtc-builtins.so.11.8.89"];
        assert_eq!(versions(&files), ["11.8.89"]);
        assert!(versions(&files[1..]).is_empty());
    }

    #[test]
    fn wheels_of_two_generations_share_a_tree() {
        let files = [
            "nvidia_cuda_nvrtc-13.0.88.dist-info/RECORD",
            "nvidia/cu13/lib/libnvrtc.so.13",
            "nvidia/cu13/lib/libnvrtc-builtins.so.13.0",
            "nvidia_cuda_nvrtc_cu11-11.8.89.dist-info/RECORD",
            "nvidia_cuda_nvrtc_cu12-12.4.127.dist-info/RECORD",
            "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.4",
        ];
        assert_eq!(versions(&files), ["13.0.88", "12.4.127"]);
    }
}
