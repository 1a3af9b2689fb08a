//! Links a build with the observer and NVIDIA's runtime, or with the shim.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use warpdiff_cuda::{CompileFailure, DriverFiles, Toolkit};
use warpdiff_repro::{Bytes, Digest};
use warpdiff_runtime::Runtime;

use super::compile::{lacking, nvcc_of};
use super::fatbin::Fatbin;
use super::flags::Flags;
use super::{Builder, Folder, Host, HostLines, Made, Recipe};
use crate::child::shortened;
use warpdiff_runtime::modules::Names;

/// What a posted command line might have named. Older C libraries keep these apart.
const SYSTEM_LIBRARIES: [&str; 4] = ["-lm", "-lpthread", "-ldl", "-lrt"];

/// The fourth argument of each is a name in the PTX.
const REGISTRATIONS: [&str; 3] = ["__cudaRegisterFunction", "__cudaRegisterVar", "__cudaRegisterManagedVar"];

pub(crate) struct Executable {
    /// Of all that was linked.
    pub inputs: Digest,
    pub(super) path: PathBuf,
    /// The folders of the toolkit's shared libraries that it loads.
    pub(super) libraries: Vec<PathBuf>,
    pub(super) lines: Mutex<HostLines>,
    _folder: Folder,
}

/// What one link needs done to an object file that several share.
enum Change<'a> {
    /// Only a card runs the device code that is inside it.
    Embed(&'a Fatbin),
    /// It is to call these [`registrations`] in place of the runtime's.
    Register(String),
}

impl<'a> Change<'a> {
    fn of(host: &'a Host, unit: usize, runtime: Runtime) -> Option<Self> {
        match runtime {
            Runtime::Nvidia => host.fatbins.get(unit)?.as_ref().map(Self::Embed),
            Runtime::Emulated => {
                host.names.changed_in(unit).next().map(|_| Self::Register(registrations(unit, &host.names)))
            }
        }
    }

    fn digest(&self) -> Digest {
        match self {
            Self::Embed(fatbin) => Digest::of(&fatbin.code),
            Self::Register(glue) => Digest::of(glue.as_bytes()),
        }
    }
}

impl Builder<'_> {
    /// Does the part of linking that need not wait for the program. A failure shows in the link itself.
    pub fn link_ahead(&self, toolkit: &Toolkit) {
        drop(self.native(toolkit, Runtime::Emulated));
    }

    /// Builds with the same host code share one.
    pub fn executable(&self, recipe: &Recipe, runtime: Runtime) -> Made<Executable> {
        let (host, for_linker) = (self.host(recipe)?, Flags::new(&recipe.flags)?.for_linker());
        let changes: Vec<_> = (0..host.objects.len()).map(|unit| Change::of(&host, unit, runtime)).collect();
        let digests: Vec<_> = changes.iter().map(|change| change.as_ref().map(Change::digest)).collect();
        let inputs = Digest::of(format!("{:?}", (host.digest, &for_linker, digests)).as_bytes());
        let link = || self.link(recipe.toolkit, &host, &changes, for_linker, runtime, inputs);
        self.executables.get_or_make((recipe.toolkit.version(), inputs, runtime), link)
    }

    fn link(
        &self,
        toolkit: &Toolkit,
        host: &Host,
        changes: &[Option<Change>],
        for_linker: Vec<String>,
        runtime: Runtime,
        inputs: Digest,
    ) -> Made<Executable> {
        let folder = self.folder()?;
        if let Some(why) = host.imports.lacking_on_emulator().filter(|_| runtime == Runtime::Emulated) {
            return Err(CompileFailure::Unsupported(why));
        }
        let (linkage, mut objects, mut renames) = (host.imports.linkage(runtime), host.objects.clone(), String::new());
        for (unit, (object, change)) in objects.iter_mut().zip(changes).enumerate() {
            match change {
                Some(Change::Embed(fatbin)) => *object = self.embed(toolkit, object, fatbin)?,
                Some(Change::Register(glue)) => {
                    let options =
                        REGISTRATIONS.map(|call| format!("--redefine-sym={call}=warpdiff{unit}{call}").into());
                    *object = self.objcopy(toolkit, &self.folder()?, object, options.into())?;
                    renames += glue;
                }
                None => {}
            }
        }
        if !renames.is_empty() {
            objects.push(self.compile_glue(toolkit, &format!("#include \"call.h\"\n{renames}"))?.into());
        }
        objects.insert(0, self.wrappers(toolkit, &linkage.watches)?);
        objects.push(self.native(toolkit, runtime)?);
        let (path, mut policy) = (folder.join("program"), self.tool_policy(toolkit, &folder)?);
        policy.args = vec!["-o".into(), path.clone().into()];
        for (index, object) in objects.iter().enumerate() {
            let file = folder.join(&format!("{index}.o"));
            fs::write(&file, object)?;
            policy.args.push(file.into());
        }
        policy.args.extend(linkage.flags.iter().map(OsString::from));
        if host.relocatable {
            policy.args.extend(nvcc_of(toolkit)?.libraries.iter().map(|folder| folder.join("libcudadevrt.a").into()));
        }
        let mut libraries = Vec::new();
        let cudart = (runtime == Runtime::Nvidia).then_some(&"cudart");
        if cudart.is_some() || !linkage.libraries.is_empty() {
            libraries = toolkit.library_folders();
            // The wrappers' references are weak, and would not keep a library in.
            policy.args.push("-Wl,--no-as-needed".into());
            for &name in cudart.into_iter().chain(&linkage.libraries) {
                let file = match name {
                    "cuda" => {
                        let folder = DriverFiles::find().map_err(CompileFailure::Internal)?.libraries;
                        libraries.push(folder.clone());
                        folder.join("libcuda.so.1")
                    }
                    _ => toolkit.shared_library(name).ok_or_else(|| lacking(toolkit, name, &format!("lib{name}")))?,
                };
                policy.args.push(file.into());
            }
            policy.args.push("-Wl,--allow-shlib-undefined".into());
            policy.read.extend(libraries.iter().cloned());
        }
        policy.args.extend(for_linker.into_iter().map(OsString::from));
        policy.args.extend(SYSTEM_LIBRARIES.map(OsString::from));
        self.run_tool("the linker", policy)?.map_err(|log| match log.contains("undefined reference") {
            true => CompileFailure::Source { log: shortened(log) },
            false => CompileFailure::Internal(shortened(log)),
        })?;
        // The linker may not change a file's mode.
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
        Ok(Arc::new(Executable { inputs, path, libraries, lines: Mutex::default(), _folder: folder }))
    }

    pub(super) fn objcopy(
        &self,
        toolkit: &Toolkit,
        folder: &Folder,
        object: &Bytes,
        options: Vec<OsString>,
    ) -> Result<Bytes, CompileFailure> {
        let (before, after) = (folder.join("before.o"), folder.join("after.o"));
        fs::write(&before, object)?;
        let mut policy = self.tool_policy(toolkit, folder)?;
        let beside = Some(policy.program.with_file_name("objcopy")).filter(|path| path.exists());
        policy.program = beside.unwrap_or_else(|| "/usr/bin/objcopy".into());
        policy.args = options;
        policy.args.extend([before.into(), after.clone().into()]);
        self.run_tool("objcopy", policy)?.map_err(CompileFailure::Internal)?;
        Ok(fs::read(after)?.into())
    }
}

/// C++ that registers a unit's kernels and variables under the names that they have in the joined PTX.
fn registrations(unit: usize, names: &Names) -> String {
    let rename =
        |(old, new)| format!("if (!__builtin_strcmp((char*)word3, \"{old}\")) word3 = (warpdiff::Word)\"{new}\";\n");
    let renames: String = names.changed_in(unit).map(rename).collect();
    let define = |call| {
        format!(
            "extern \"C\" warpdiff::Function {call} __attribute__((weak));\n\
             extern \"C\" int warpdiff{unit}{call}(WARPDIFF_WORDS(WARPDIFF_PARAMETER)) {{\n\
             {renames}return {call}(WARPDIFF_WORDS(WARPDIFF_ARGUMENT));\n}}\n"
        )
    };
    REGISTRATIONS.map(define).concat()
}
