//! Where the driver lives, found without loading it, so that a sandbox can let exactly that through.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::toolkit::layout::entries;

const LIBRARY: &str = "libcuda.so.1";
/// Under WSL2 the Windows driver has the cards. This one device leads to it, and there is no `/dev/nvidia*`.
const WSL_DEVICE: &str = "dev/dxg";
/// Its `lib` has a `libcuda` that only loads the real one, from a folder in its `drivers`.
const WSL_FOLDER: &str = "usr/lib/wsl";

/// What the driver reads of the machine's make-up. Nothing here is about another process.
const SYSTEM: [&str; 11] = [
    "/proc/cpuinfo",
    "/proc/devices",
    "/proc/driver/nvidia",
    "/proc/filesystems",
    "/proc/meminfo",
    "/proc/modules",
    "/proc/sys/vm/mmap_min_addr",
    "/sys/devices/system",
    "/sys/module/nvidia",
    "/sys/module/nvidia_uvm",
    "/usr/share/nvidia",
];

pub struct DriverFiles {
    /// The folder with `libcuda` and its JIT.
    pub libraries: PathBuf,
    pub read: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
}

impl DriverFiles {
    /// Or why this machine has no GPU to use.
    pub fn find() -> Result<Self, String> {
        if Path::new("/proc/driver/nvidia").exists() && !Path::new("/dev/nvidia-uvm").exists() {
            // The driver runs this helper itself on first use, which it cannot do from inside a sandbox.
            let _ = Command::new("nvidia-modprobe").args(["-u", "-c=0"]).output();
        }
        Self::under(Path::new("/"), library())
    }

    /// `loaded` is the library that the dynamic loader would take.
    fn under(root: &Path, loaded: Option<PathBuf>) -> Result<Self, String> {
        let mut devices = entries(&root.join("dev"), "nvidia");
        devices.retain(|device| !device.ends_with("nvidia-modeset") && !device.ends_with("nvidia-uvm-tools"));
        let dxg = Some(root.join(WSL_DEVICE)).filter(|dxg| dxg.exists());
        let wsl = dxg.as_ref().map(|_| root.join(WSL_FOLDER));
        devices.extend(dxg);
        // A Linux driver that was installed there by mistake may come first in the loader's cache, and finds no card.
        let of_windows = wsl.as_ref().map(|wsl| wsl.join("lib").join(LIBRARY)).filter(|library| is_64_bit(library));
        let library = of_windows.or(loaded).ok_or(match wsl {
            Some(_) => "Windows gives this WSL2 no NVIDIA driver (there is no /usr/lib/wsl/lib/libcuda.so.1)",
            None => "no NVIDIA driver is installed (there is no libcuda.so.1)",
        })?;
        if devices.is_empty() {
            let lacking = "there is no /dev/nvidiactl, nor the /dev/dxg of WSL2";
            return Err(format!("the NVIDIA driver is installed, but no card is visible ({lacking})"));
        }
        let libraries = library.parent().unwrap_or(&library).to_owned();
        let linked = library.canonicalize().ok().and_then(|real| Some(real.parent()?.to_owned()));
        let own = [libraries.clone()].into_iter().chain(linked).chain(wsl).chain(card_folders());
        Ok(Self { libraries, read: SYSTEM.iter().map(PathBuf::from).chain(own).collect(), devices })
    }
}

/// The cards' own entries in sysfs, which say for instance which memory is nearest.
fn card_folders() -> impl Iterator<Item = PathBuf> {
    let cards = entries(Path::new("/proc/driver/nvidia/gpus"), "");
    cards.into_iter().filter_map(|card| Some(Path::new("/sys/bus/pci/devices").join(card.file_name()?)))
}

/// Searches as the dynamic loader does. Its cache holds each path as a plain string.
fn library() -> Option<PathBuf> {
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(LIBRARY));
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cached = cache.split(|&byte| byte == 0).filter_map(|text| str::from_utf8(text).ok()).map(PathBuf::from);
    let cached = cached.filter(|path| path.is_absolute() && path.ends_with(LIBRARY));
    on_path.chain(cached).find(|path| is_64_bit(path))
}

/// Drivers also install a 32-bit library of the same name.
fn is_64_bit(library: &Path) -> bool {
    let mut magic = [0; 5];
    fs::File::open(library).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut magic)).is_ok()
        && magic == *b"\x7fELF\x02"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_wsl2_the_card_is_behind_dxg_and_the_library_is_that_of_windows() {
        let root = tempfile::tempdir().unwrap();
        let add = |path: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, b"\x7fELF\x02").unwrap();
            path
        };
        let find = |loaded: Option<&PathBuf>| DriverFiles::under(root.path(), loaded.cloned());
        let linux = add("usr/lib/x86_64-linux-gnu/libcuda.so.1");
        assert!(find(Some(&linux)).err().unwrap().contains("no card is visible"));
        let dxg = add("dev/dxg");
        assert!(find(None).err().unwrap().contains("Windows gives"));
        // A container has the library in the usual folder.
        assert_eq!(find(Some(&linux)).unwrap().libraries, linux.parent().unwrap());

        let windows = add("usr/lib/wsl/lib/libcuda.so.1");
        let real = add("usr/lib/wsl/drivers/nv_dispi.inf_amd64_1/libcuda.so.1.1");
        for found in [find(Some(&linux)).unwrap(), find(None).unwrap()] {
            assert_eq!((&*found.libraries, &*found.devices), (windows.parent().unwrap(), std::slice::from_ref(&dxg)));
            assert!(found.read.iter().any(|folder| real.starts_with(folder)));
        }
    }
}
