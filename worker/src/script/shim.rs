//! The folder with the emulated driver, our Python, and a toolkit laid out as packages expect one. It is the same for
//! every script, so it is kept on disk.

use std::ffi::OsString;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

use tempfile::TempDir;
use warpdiff_cuda::Toolkit;
use warpdiff_repro::{Digest, arch_number};
use warpdiff_runtime::{LIBRARY_UNITS, PYTHON, SOURCES, exports};

use crate::cache::cache_folder;
use crate::child::host_compiler;
use crate::program::write_under;

const LIBRARY: &str = "libcuda.so.1";
/// Its thread-local variables are used in signal handlers, and Python may have another C++ library than ours.
const FLAGS: [&str; 8] = [
    "-std=c++17",
    "-O1",
    "-w",
    "-shared",
    "-fPIC",
    "-ftls-model=initial-exec",
    "-fno-exceptions",
    "-fno-threadsafe-statics",
];
/// Whose functions are exported, where the header is there.
const HEADERS: &str =
    "cuda.h cudaGL.h cuda_runtime_api.h cuda_gl_interop.h cublas_api.h cublasLt.h cufft.h cufftXt.h curand.h";

#[derive(Clone)]
pub(crate) struct Shim {
    pub folder: PathBuf,
    /// The headers that a package's extension may want.
    includes: Vec<PathBuf>,
    /// Holds the folder, where there is no cache to keep it in.
    _own: Option<Arc<TempDir>>,
}

pub(super) type Variables = Vec<(&'static str, OsString)>;

impl Shim {
    /// `sites` are folders of Python packages, among which NVIDIA's have headers too.
    pub fn of(toolkit: &Toolkit, sites: &[PathBuf]) -> Result<Self, String> {
        let compiler = host_compiler().ok_or("a script needs g++ (`apt install g++`)")?;
        let packaged = sites.iter().flat_map(|site| fs::read_dir(site.join("nvidia")).into_iter().flatten().flatten());
        let includes = toolkit.files().map(Path::to_owned).chain(packaged.map(|it| it.path().join("include")));
        let includes: Vec<PathBuf> = includes.filter(|it| it.is_dir()).collect();
        let find = |name| includes.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let headers: Vec<PathBuf> = HEADERS.split_whitespace().filter_map(find).collect();
        let sizes: Vec<_> = headers.iter().chain([&compiler]).map(|it| it.metadata().map(|it| it.len()).ok()).collect();
        // The exports are made by this binary's own code.
        let binary = env::current_exe().and_then(fs::metadata).and_then(|it| it.modified()).ok();
        let inputs = format!("{:?}", (toolkit, &compiler, &headers, sizes, binary));
        let name = format!("shim-{:.32}", Digest::of(inputs.as_bytes()).to_string());
        let kept = cache_folder().filter(|cache| fs::create_dir_all(cache).is_ok()).map(|cache| cache.join(name));
        if let Some(folder) = kept.clone().filter(|it| it.is_dir()) {
            return Ok(Self { folder, includes, _own: None });
        }
        let made = kept.as_ref().and_then(|it| TempDir::new_in(it.parent()?).ok()).map_or_else(TempDir::new, Ok);
        let made = made.and_then(|made| make(made.path(), toolkit, &compiler, &includes, &headers).map(|()| made));
        let made =
            made.map_err(|why| format!("warpdiff's driver does not build with toolkit {}: {why}", toolkit.version()))?;
        // Another process may have been quicker.
        Ok(match kept.filter(|folder| fs::rename(made.path(), folder).is_ok() || folder.is_dir()) {
            Some(folder) => Self { folder, includes, _own: None },
            None => Self { folder: made.path().to_owned(), includes, _own: Some(Arc::new(made)) },
        })
    }

    pub fn python(&self) -> PathBuf {
        self.folder.join("python")
    }

    /// What a package needs in order to find nvcc and its headers. Nothing, if the toolkit has no nvcc.
    pub(super) fn for_nvcc(&self) -> Variables {
        let (home, includes) = (self.folder.join("cuda"), env::join_paths(&self.includes).unwrap_or_default());
        if home.is_dir() { vec![("CUDA_HOME", home.into()), ("CPLUS_INCLUDE_PATH", includes)] } else { Vec::new() }
    }

    /// What sends a process's calls to the emulator. What is compiled under it carries PTX, so it has caches of its own.
    pub(super) fn for_emulator(&self, cache: &Path) -> Variables {
        let library = self.folder.join("lib").join(LIBRARY);
        vec![
            ("LD_PRELOAD", library.clone().into()),
            ("WARPDIFF_DRIVER", library.into()),
            ("TRITON_LIBCUDA_PATH", self.folder.join("lib").into()),
            // Each tensor is then an allocation of its own size.
            ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1".into()),
            // PyTorch would ask NVML how many cards the machine has.
            ("CUDA_VISIBLE_DEVICES", "0".into()),
        ]
        .into_iter()
        .chain(caches(cache))
        .collect()
    }
}

/// Where each package keeps what it compiles.
pub(super) fn caches(folder: &Path) -> Variables {
    let names = ["CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"];
    names.into_iter().map(|name| (name, folder.join(name.to_lowercase()).into())).collect()
}

/// What makes PyTorch's extensions carry this target's PTX, with lines. They serve a card as well.
pub(super) fn for_extensions(arch: &str, cache: &Path) -> Variables {
    let (sm, suffix) = (arch_number(arch).unwrap_or_default(), if arch.ends_with('a') { "a" } else { "" });
    vec![
        ("TORCH_CUDA_ARCH_LIST", format!("{}.{}{suffix}+PTX", sm / 10, sm % 10).into()),
        ("NVCC_APPEND_FLAGS", "-lineinfo".into()),
        ("TORCH_EXTENSIONS_DIR", cache.join("extensions").into()),
        ("WARPDIFF_CACHE", cache.into()),
    ]
}

/// All that is compiled here is ours or the toolkit's, so it needs no sandbox.
fn make(
    folder: &Path,
    toolkit: &Toolkit,
    compiler: &Path,
    includes: &[PathBuf],
    headers: &[PathBuf],
) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
    for (name, text) in PYTHON {
        write_under(folder.join("python").join(name), text.as_bytes())?;
    }
    let (sources, lib) = (TempDir::new()?, folder.join("lib"));
    let headers: Vec<Vec<u8>> = headers.iter().map(fs::read).collect::<Result<_, _>>()?;
    let exports = exports(headers.iter().map(|bytes| str::from_utf8(bytes).unwrap_or_default()));
    for (name, text) in SOURCES.iter().chain([&("exports.cpp", exports)]) {
        write_under(sources.path().join(name), text.as_bytes())?;
    }
    fs::create_dir(&lib)?;
    let mut command = Command::new(compiler);
    command.current_dir(&sources).args(FLAGS).args([LIBRARY_UNITS[0], "exports.cpp", "-o"]).arg(lib.join(LIBRARY));
    command.args(includes.iter().flat_map(|folder| [Path::new("-isystem"), folder]));
    let output =
        command.arg(format!("-Wl,-soname,{LIBRARY},-Bsymbolic,--as-needed")).args(["-ldl", "-lpthread"]).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    symlink(LIBRARY, lib.join("libcuda.so"))?;
    lay_out(toolkit, &folder.join("cuda"), includes)
}

/// NVIDIA's wheels have nvcc apart from its headers, and no `libcudart.so` to link with.
fn lay_out(toolkit: &Toolkit, home: &Path, includes: &[PathBuf]) -> io::Result<()> {
    let Some(nvcc) = toolkit.nvcc() else { return Ok(()) };
    let words = [nvcc.path.as_os_str()].into_iter().chain(nvcc.args.iter().chain(&nvcc.link_args).map(|it| &**it));
    let command = shlex::try_join(words.filter_map(|word| word.to_str())).map_err(io::Error::other)?;
    write_under(home.join("bin/nvcc"), format!("#!/bin/sh\nexec {command} \"$@\"\n").as_bytes())?;
    fs::set_permissions(home.join("bin/nvcc"), fs::Permissions::from_mode(0o755))?;
    fs::create_dir(home.join("lib64"))?;
    includes.first().map_or(Ok(()), |folder| symlink(folder, home.join("include")))?;
    symlink(nvcc.path.with_file_name("../nvvm"), home.join("nvvm"))?;
    let runtime = format!("libcudart.so.{}", toolkit.version().major);
    for library in nvcc.libraries.iter().take(1).flat_map(fs::read_dir).flatten().flatten() {
        let name = library.file_name();
        let names =
            [(name != "libcudart.so").then_some(&*name), (*name == *runtime).then_some("libcudart.so".as_ref())];
        names.into_iter().flatten().try_for_each(|name| symlink(library.path(), home.join("lib64").join(name)))?;
    }
    Ok(())
}
