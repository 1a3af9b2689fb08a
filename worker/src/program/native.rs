//! Our own C++, compiled with the program's toolkit. It is the same for every repro, so it is kept on disk.

use std::fs;

use warpdiff_cuda::{CompileFailure, Toolkit};
use warpdiff_repro::Bytes;
use warpdiff_runtime::{Runtime, SOURCES};

use super::{Builder, native_sources};
use crate::cache::Entry;
use crate::child::host_compiler;

const FLAGS: [&str; 5] = ["-std=c++17", "-O1", "-w", "-Xcompiler=-fPIC", "-c"];

impl Builder<'_> {
    /// An object file.
    pub(super) fn native(&self, toolkit: &Toolkit, runtime: Runtime) -> Result<Bytes, CompileFailure> {
        self.natives.get_or_make((toolkit.version(), runtime), || {
            let toolkit = &toolkit.with_libraries(Vec::new());
            let compiler = host_compiler().map(|path| (path.metadata().and_then(|it| it.modified()).ok(), path));
            let kept = Entry::new(&format!("{:?}", (&*SOURCES, FLAGS, toolkit, runtime, compiler)), "o");
            if let Some(object) = kept.read() {
                return Ok(object.into());
            }
            let object = self.compile_native(toolkit, runtime)?;
            kept.write(&object);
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
