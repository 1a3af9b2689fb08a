//! Our own C++, compiled with the program's toolkit. It is the same for every repro, so it is kept on disk.

use std::fmt::Debug;
use std::fs;
use std::sync::LazyLock;

use warpdiff_cuda::{CompileFailure, Toolkit};
use warpdiff_repro::{Bytes, Digest};
use warpdiff_runtime::{Runtime, SOURCES};

use super::{Builder, native_sources};
use crate::cache::Entry;
use crate::child::{host_compiler, shortened};

const FLAGS: [&str; 5] = ["-std=c++17", "-O1", "-w", "-Xcompiler=-fPIC", "-c"];

impl Builder<'_> {
    /// An object file.
    pub(super) fn native(&self, toolkit: &Toolkit, runtime: Runtime) -> Result<Bytes, CompileFailure> {
        self.natives.get_or_make((toolkit.version(), runtime), || {
            let toolkit = &toolkit.with_libraries(Vec::new());
            kept_object("o", (FLAGS, toolkit, runtime), || self.compile_native(toolkit, runtime))
        })
    }

    /// The object file of a [`Linkage`](warpdiff_runtime::Linkage)'s wrappers. Nothing of the repro's is in their text but
    /// the plain names of the functions that it calls, so programs that call the same ones share it.
    pub(super) fn wrappers(&self, toolkit: &Toolkit, text: &str) -> Result<Bytes, CompileFailure> {
        kept_object("wrappers", text, || self.compile_glue(toolkit, text))
    }

    /// C++ that needs only our own headers.
    pub(super) fn compile_glue(&self, toolkit: &Toolkit, text: &str) -> Result<Vec<u8>, CompileFailure> {
        let (folder, sources) = (self.folder()?, native_sources(self.tree()?));
        let (unit, object) = (folder.join("glue.cpp"), folder.join("glue.o"));
        fs::write(&unit, text)?;
        let mut policy = self.apart(self.tool_policy(toolkit, &folder)?, &folder)?;
        policy.args = vec!["-c".into(), "-I".into(), sources.into(), unit.into(), "-o".into(), object.clone().into()];
        self.run_tool("g++", policy)?.map_err(|log| CompileFailure::Internal(shortened(log)))?;
        Ok(fs::read(object)?)
    }

    fn compile_native(&self, toolkit: &Toolkit, runtime: Runtime) -> Result<Vec<u8>, CompileFailure> {
        let (folder, sources) = (self.folder()?, native_sources(self.tree()?));
        let (unit, object) = (folder.join("unit.cpp"), folder.join("unit.o"));
        fs::write(&unit, runtime.units().iter().map(|name| format!("#include \"{name}\"\n")).collect::<String>())?;
        let files = ["-I".into(), sources.into(), unit.into(), "-o".into(), object.clone().into()];
        let policy = self.nvcc_policy(toolkit, &folder, FLAGS.map(Into::into).into_iter().chain(files))?;
        self.run_tool("nvcc", self.apart(policy, &folder)?)?.map_err(|log| {
            CompileFailure::Internal(format!(
                "warpdiff's runtime does not build with toolkit {}:\n{log}",
                toolkit.version()
            ))
        })?;
        Ok(fs::read(object)?)
    }
}

/// `inputs` is all that goes into it, beside our sources and the compiler.
fn kept_object(
    kind: &str,
    inputs: impl Debug,
    make: impl FnOnce() -> Result<Vec<u8>, CompileFailure>,
) -> Result<Bytes, CompileFailure> {
    static OURS: LazyLock<Digest> = LazyLock::new(|| Digest::of(format!("{:?}", *SOURCES).as_bytes()));
    let compiler = host_compiler().map(|path| (path.metadata().and_then(|it| it.modified()).ok(), path));
    let entry = Entry::new(&format!("{} {inputs:?} {compiler:?}", *OURS), kind);
    Ok(entry.read().map_or_else(|| make().inspect(|object| entry.write(object)), Ok)?.into())
}
