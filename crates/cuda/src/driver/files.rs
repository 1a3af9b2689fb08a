//! Where the driver lives, found without loading it, so that a sandbox can let exactly that through.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::toolkit::layout::entries;

const LIBRARY: &str = "libcuda.so.1";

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
        let library = library().ok_or("no NVIDIA driver is installed (there is no libcuda.so.1)")?;
        let libraries = library.parent().unwrap_or(&library).to_owned();
        if Path::new("/proc/driver/nvidia").exists() && !Path::new("/dev/nvidia-uvm").exists() {
            // The driver runs this helper itself on first use, which it cannot do from inside a sandbox.
            let _ = Command::new("nvidia-modprobe").args(["-u", "-c=0"]).output();
        }
        let mut devices = entries(Path::new("/dev"), "nvidia");
        devices.retain(|device| !device.ends_with("nvidia-modeset") && !device.ends_with("nvidia-uvm-tools"));
        if devices.is_empty() {
            return Err("the NVIDIA driver is installed, but no card is visible (there is no /dev/nvidiactl)".into());
        }
        let linked = library.canonicalize().ok().and_then(|real| Some(real.parent()?.to_owned()));
        let read =
            SYSTEM.iter().map(PathBuf::from).chain([libraries.clone()]).chain(linked).chain(card_folders()).collect();
        Ok(Self { libraries, read, devices })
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
