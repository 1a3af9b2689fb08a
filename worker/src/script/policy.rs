//! What a script may do beyond a program: read its environment, and run the compilers that its packages need.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use warpdiff_cuda::{Environment, Toolkit};
use warpdiff_sandbox::Policy;

use super::Shim;
use super::shim::{caches, for_extensions};
use crate::child::host_compiler;
use crate::program::set;

/// By these, packages choose their vector instructions and size their pools of threads.
const PROCESSOR: [&str; 3] = ["/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"];
/// For what its packages compile, in all the runs of one target.
const CACHE_BYTES: u64 = 1 << 30;

/// A trial that is ready to run.
pub(crate) struct Script<'a> {
    pub name: &'a str,
    pub text: &'a [u8],
    pub environment: &'a Environment,
    pub toolkit: &'a Toolkit,
    pub arch: &'a str,
    pub shim: Shim,
    /// It outlives the run, and serves no other repro.
    pub cache: PathBuf,
}

/// Makes a program's policy, whose folder is laid out, this script's.
pub(crate) fn grant(policy: &mut Policy, script: &Script, is_emulated: bool) -> io::Result<()> {
    let Script { environment, toolkit, shim, cache, .. } = script;
    crate::program::write_under(policy.directory.join(script.name), script.text)?;
    let scratch = cache.join("tmp");
    fs::create_dir_all(&scratch)?;
    policy.args.splice(..0, ["-u", "-s", "-X", "faulthandler", "--", script.name].map(OsString::from));
    (policy.name, policy.fork, policy.build_tool) = (None, true, true);
    policy.write.push(cache.clone());
    policy.disk = policy.disk.map(|disk| disk + CACHE_BYTES);

    let compiler = host_compiler().unwrap_or_default();
    let prefixes = [compiler.ancestors().nth(2).unwrap_or(Path::new("/usr")), Path::new("/usr")];
    let tools =
        prefixes.iter().flat_map(|prefix| ["bin", "include", "lib", "lib64", "libexec"].map(|it| prefix.join(it)));
    policy.read.extend(tools.chain(["/bin", "/usr/local/include"].into_iter().chain(PROCESSOR).map(PathBuf::from)));
    policy.read.extend(environment.folders.iter().chain([&shim.folder]).cloned());
    policy.read.extend(toolkit.files().map(Path::to_owned).chain(toolkit.nvcc().into_iter().flat_map(|it| it.read)));

    let joined = |paths: Vec<PathBuf>| env::join_paths(paths).map_err(io::Error::other);
    let own = environment.folders.iter().map(PathBuf::as_path).chain(prefixes);
    let programs = [environment.python.with_file_name(""), shim.folder.join("cuda/bin")].into_iter();
    let programs = programs.chain(own.flat_map(|prefix| ["local/bin", "bin"].map(|it| prefix.join(it))));
    let nvrtc = toolkit.files().filter(|it| it.is_file()).map(Path::to_owned);
    let mut nvrtc: Vec<PathBuf> = nvrtc.collect();
    // The library of built-in functions must be there when NVRTC asks for it by name.
    nvrtc.sort_by_key(|it| !it.to_string_lossy().contains("builtins"));
    let own = [
        ("PATH", joined(programs.filter(|it| it.is_dir()).collect())?),
        ("PYTHONPATH", joined([shim.python()].into_iter().chain(environment.overlays.iter().cloned()).collect())?),
        ("WARPDIFF_NVRTC", joined(nvrtc)?),
        ("HOME", cache.into()),
        ("TMPDIR", scratch.into()),
    ];
    let plain = [
        ("WARPDIFF_SCRIPT", "1"),
        ("PYTHONHASHSEED", "0"),
        ("PYTHONUTF8", "1"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("USER", "user"),
        ("MPLBACKEND", "agg"),
        // A pool of threads or processes is sized by the machine's cores, and the sandbox's limits are not.
        ("OMP_NUM_THREADS", "1"),
        ("NUMBA_NUM_THREADS", "4"),
        ("MAX_JOBS", "2"),
        ("TORCHINDUCTOR_COMPILE_THREADS", "1"),
        ("MALLOC_ARENA_MAX", "2"),
    ];
    let engine = match is_emulated {
        true => shim.for_emulator(&cache.join("emulator")),
        false => caches(&cache.join("card")),
    };
    let all = own.into_iter().chain(plain.map(|(name, value)| (name, value.into())));
    for (name, value) in all.chain(shim.for_nvcc()).chain(for_extensions(script.arch, cache)).chain(engine) {
        set(policy, name, value);
    }
    if !is_emulated {
        let driver = warpdiff_cuda::DriverFiles::find().map_err(io::Error::other)?;
        set(policy, "TRITON_LIBCUDA_PATH", driver.libraries);
    }
    Ok(())
}
