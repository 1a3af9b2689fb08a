//! Our own C++, compiled with the program's toolkit. It is the same for every repro, so it is kept on disk.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use warpdiff_cuda::{CompileFailure, Toolkit};
use warpdiff_repro::{Bytes, Digest};
use warpdiff_runtime::{Runtime, SOURCES};

use super::{Builder, native_sources};
use crate::child::host_compiler;

const FLAGS: [&str; 5] = ["-std=c++17", "-O1", "-w", "-Xcompiler=-fPIC", "-c"];

impl Builder<'_> {
    /// An object file.
    pub(super) fn native(&self, toolkit: &Toolkit, runtime: Runtime) -> Result<Bytes, CompileFailure> {
        self.natives.get_or_make((toolkit.version(), runtime), || {
            let toolkit = &toolkit.with_libraries(Vec::new());
            let kept = cache_path(toolkit, runtime);
            if let Some(object) = kept.as_ref().and_then(|path| fs::read(path).ok()) {
                return Ok(object.into());
            }
            let object = self.compile_native(toolkit, runtime)?;
            // Without a cache the next run only takes longer.
            drop(kept.map(|path| keep(&path, &object)));
            Ok(object.into())
        })
    }

    fn compile_native(&self, toolkit: &Toolkit, runtime: Runtime) -> Result<Vec<u8>, CompileFailure> {
        let (folder, sources) = (self.folder()?, native_sources(self.tree()?));
        let (unit, object) = (folder.join("unit.cpp"), folder.join("unit.o"));
        fs::write(&unit, runtime.units().iter().map(|name| format!("#include \"{name}\"\n")).collect::<String>())?;
        let files = ["-I".into(), sources.into(), unit.into(), "-o".into(), object.clone().into()];
        self.nvcc(toolkit, &folder, FLAGS.map(Into::into).into_iter().chain(files))?.map_err(|log| {
            CompileFailure::Internal(format!(
                "warpdiff's runtime does not build with toolkit {}:\n{log}",
                toolkit.version()
            ))
        })?;
        Ok(fs::read(object)?)
    }
}

/// Where what is the same for every repro is kept.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(cache.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("warpdiff"))
}

/// Named after all that goes into the object.
fn cache_path(toolkit: &Toolkit, runtime: Runtime) -> Option<PathBuf> {
    let compiler = host_compiler()?;
    let inputs = (&*SOURCES, FLAGS, toolkit, runtime, &compiler, compiler.metadata().ok()?.modified().ok()?);
    Some(cache_folder()?.join(format!("runtime-{:.32}.o", Digest::of(format!("{inputs:?}").as_bytes()).to_string())))
}

/// Another process sees all of it or none.
fn keep(path: &Path, object: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, object)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
