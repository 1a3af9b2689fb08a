//! Runs nvcc, and says whose fault it is when that fails.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpdiff_cuda::{Assembly, CompileFailure, MathLibrary, Nvcc, Toolkit, Usage, is_library_header};
use warpdiff_repro::{Blob, Bytes, Digest, Library, virtual_target};
use warpdiff_runtime::{Imports, SOURCES, STAND_INS, foreign_library};
use warpdiff_sandbox::Policy;
use warpdiff_syntax::cpp::includes::{Include, resolve};
use warpdiff_syntax::flags::{self, Role};

use super::fatbin::Fatbin;
use super::flags::{Flags, RELOCATABLE};
use super::steps::Compiled;
use super::units::{Language, Project, Unit};
use super::{Builder, Folder, Made, Recipe, configured, native_sources};
use crate::child::{blame, compiler_policy, host_compiler, shortened};
use warpdiff_runtime::modules::{self, Names};

const PROCESSES: u32 = 256;
/// ptxas reports on every kernel, and a library has hundreds.
const LOG_BYTES: usize = 8 << 20;
/// A large Thrust program on a busy machine takes several times what any kernel may.
const PATIENCE: u32 = 3;
const MAX_BUILD_BYTES: usize = 512 << 20;
const MAX_HEADER_FOLDERS: usize = 64;
const OBJECT: &str = "unit.o";
/// What nvcc says when device code uses a function or a variable of another unit.
const REACHES_OUT: [&str; 2] = ["Unresolved extern function", "is treated as a static definition"];

/// A whole build: the host code with its device code inside.
pub(crate) struct Host {
    /// One for each unit, in order, and then that of the device link.
    pub(super) objects: Vec<Bytes>,
    /// For each unit whose object file is shared with another target, and holds that one's device code.
    pub(super) fatbins: Vec<Option<Fatbin>>,
    /// Of the objects.
    pub(super) digest: Digest,
    pub(super) relocatable: bool,
    pub(super) names: Names,
    pub imports: Imports,
    pub code: Arc<DeviceCode>,
    /// By the kernel's name in the PTX.
    pub usage: HashMap<String, Usage>,
    pub took: Duration,
}

pub(crate) struct DeviceCode {
    pub ptx: Blob,
    pub log: String,
}

/// One unit, compiled.
struct Part {
    unit: usize,
    log: String,
    flags: Flags,
    ptx: Option<String>,
    object: Option<Bytes>,
    fatbin: Option<Fatbin>,
}

impl Part {
    fn size(&self) -> usize {
        self.log.len()
            + self.ptx.as_ref().map_or(0, String::len)
            + self.object.as_ref().map_or(0, |object| object.len())
            + self.fatbin.as_ref().map_or(0, |fatbin| fatbin.code.len())
    }
}

pub(super) fn nvcc_of(toolkit: &Toolkit) -> Result<Nvcc, CompileFailure> {
    let version = toolkit.version();
    toolkit.nvcc().ok_or_else(|| {
        let mend = match version.major {
            ..12 => "install that CUDA release and name it with `warpdiff toolkit add --path`".to_owned(),
            _ => format!("`warpdiff toolkit add {version}` fetches it"),
        };
        CompileFailure::UnknownTarget(format!("toolkit {version} has no nvcc, which a whole program needs; {mend}"))
    })
}

/// The arguments of a call that makes `output`, and keeps all its files in `folder`.
fn making(options: &[&str], folder: &Folder, output: &str) -> Vec<OsString> {
    let options = options.iter().chain(&["--keep", "--keep-dir"]).map(OsString::from);
    options.chain([folder.0.clone().into(), "-o".into(), folder.join(output).into()]).collect()
}

impl Builder<'_> {
    pub fn host(&self, recipe: &Recipe) -> Made<Host> {
        self.hosts.get_or_make(recipe.key(), || {
            let (project, began) = (self.project(recipe.toolkit)?, Instant::now());
            let compute = virtual_target(recipe.arch);
            let target = format!("-gencode=arch={compute},code=[{},{compute}]", recipe.arch);
            // With line tables, a failed call can be traced to its line.
            let step = |folder: &Folder| making(&[&target, "-Xcompiler=-g1", "-Xptxas=-v", "-c"], folder, OBJECT);
            let mut parts = self.compile_units(recipe, &project, &[], true, &step)?;
            let relocatable = parts.iter().any(|part| part.flags.is_relocatable());
            let mut objects: Vec<Bytes> = parts.iter_mut().filter_map(|part| part.object.take()).collect();
            let mut fatbins: Vec<_> = parts.iter_mut().map(|part| part.fatbin.take()).collect();
            if relocatable {
                for (object, fatbin) in objects.iter_mut().zip(fatbins.drain(..)) {
                    if let Some(fatbin) = fatbin {
                        *object = self.embed(recipe.toolkit, object, &fatbin)?;
                    }
                }
                objects.push(self.link_device_code(recipe.toolkit, &target, &objects)?);
            }
            let mut imports = Imports::default();
            objects.iter().try_for_each(|object| imports.add(object)).map_err(CompileFailure::Internal)?;
            objects.iter().for_each(|object| imports.remove_own(object));
            let mut names = Names::default();
            let code = self.collect(&parts, &mut names)?;
            let mut usage = HashMap::new();
            for part in &parts {
                let renamed: HashMap<&str, String> = names.changed_in(part.unit).collect();
                let named = |(kernel, it): (String, Usage)| (renamed.get(&*kernel).cloned().unwrap_or(kernel), it);
                usage.extend(usage_in(&part.log).into_iter().map(named));
            }
            let digest = Digest::of(&objects.iter().flat_map(|object| Digest::of(object).0).collect::<Vec<u8>>());
            let took = began.elapsed();
            Ok(Arc::new(Host { objects, fatbins, digest, relocatable, names, imports, code, usage, took }))
        })
    }

    /// The PTX alone, which takes about a third of the time. That of a project has to fit the host code that it runs with.
    pub fn device_code(&self, recipe: &Recipe, host: Option<&Host>) -> Made<DeviceCode> {
        self.device_code.get_or_make(recipe.key(), || {
            let (project, host) = (self.project(recipe.toolkit)?, host.filter(|_| self.repro.is_project()));
            let target = format!("-arch={}", virtual_target(recipe.arch));
            let step = |folder: &Folder| making(&[&target, "-ptx"], folder, "unit.ptx");
            let added = host.filter(|host| host.relocatable).map(|_| RELOCATABLE);
            let parts = self.compile_units(recipe, &project, added.as_slice(), false, &step)?;
            self.collect(&parts, &mut host.map(|host| host.names.clone()).unwrap_or_default())
        })
    }

    /// If one unit has relocatable code then all do, so that they can be linked.
    fn compile_units(
        &self,
        recipe: &Recipe,
        project: &Project,
        added: &[&'static str],
        with_objects: bool,
        step: &dyn Fn(&Folder) -> Vec<OsString>,
    ) -> Result<Vec<Part>, CompileFailure> {
        let (mut parts, began) = (Vec::<Part>::new(), Instant::now());
        let units =
            project.units.iter().enumerate().filter(|(_, unit)| with_objects || unit.language == Language::Cuda);
        for (index, unit) in units {
            if began.elapsed() > self.children.time_limit() * PATIENCE {
                return Err(CompileFailure::TimedOut);
            }
            let (folder, mut flags) = (self.folder()?, Flags::of_unit(&unit.flags, &recipe.flags)?);
            added.iter().for_each(|flag| flags.add(flag));
            let compiled = self.compile_unit(recipe, unit, flags, &folder, &step(&folder));
            let (Ok((Compiled { log, .. }, _)) | Err(CompileFailure::Source { log })) = &compiled else {
                return compiled.map(|_| parts);
            };
            // With no build file, nobody has said how the units were linked.
            let reaches_out = project.configured.is_none() && REACHES_OUT.iter().any(|cue| log.contains(cue));
            let is_relocatable = compiled.as_ref().is_ok_and(|(_, flags)| flags.is_relocatable());
            let is_asked = flags::read(&recipe.flags).iter().any(|flag| flag.role == Role::Relocatable);
            if project.units.len() > 1 && (reaches_out || is_relocatable) && !is_asked && added.is_empty() {
                return self.compile_units(recipe, project, &[RELOCATABLE], with_objects, step);
            }
            let (Compiled { log, fatbin }, flags) = compiled?;
            let mut files = fs::read_dir(&folder.0)?.flatten().map(|entry| entry.path());
            let ptx = files.find(|path| path.extension().is_some_and(|it| it == "ptx")).map(fs::read).transpose()?;
            let ptx = ptx.map(|ptx| self.tidy(&String::from_utf8_lossy(&ptx))).transpose()?;
            let object = with_objects.then(|| fs::read(folder.join(OBJECT))).transpose()?.map(Bytes::from);
            parts.push(Part { unit: index, log, flags, ptx, object, fatbin });
            if parts.iter().map(Part::size).sum::<usize>() > MAX_BUILD_BYTES {
                return Err(CompileFailure::Internal(format!(
                    "the build makes more than {} MiB",
                    MAX_BUILD_BYTES >> 20
                )));
            }
        }
        Ok(parts)
    }

    fn link_device_code(&self, toolkit: &Toolkit, target: &str, objects: &[Bytes]) -> Result<Bytes, CompileFailure> {
        let (folder, mut args) = (self.folder()?, nvcc_of(toolkit)?.link_args);
        args.extend([target.into(), "-dlink".into(), "-o".into(), folder.join(OBJECT).into()]);
        for (index, object) in objects.iter().enumerate() {
            let path = folder.join(&format!("{index}.o"));
            fs::write(&path, object)?;
            args.push(path.into());
        }
        self.nvcc(toolkit, &folder, args)?.map_err(|log| CompileFailure::Source { log: shortened(log) })?;
        Ok(fs::read(folder.join(OBJECT))?.into())
    }

    fn collect(&self, parts: &[Part], names: &mut Names) -> Made<DeviceCode> {
        let mut modules: Vec<_> = parts.iter().filter_map(|part| Some((part.unit, part.ptx.clone()?))).collect();
        let ptx = match modules.len() {
            0 => return Err(CompileFailure::Internal("with these flags nvcc makes no PTX".into())),
            1 => modules.remove(0).1,
            _ => modules::join(&modules, parts.iter().any(|part| part.flags.is_relocatable()), names),
        };
        let added: BTreeSet<&str> = parts.iter().flat_map(|part| part.flags.added.clone()).collect();
        let added = added.iter().map(|flag| format!("note: built with {flag}, which nvcc asked for\n"));
        let log = shortened(added.chain(parts.iter().map(|part| Assembly::messages(&part.log))).collect());
        Ok(Arc::new(DeviceCode { ptx: Blob::new(ptx), log }))
    }

    /// Gives the user's files their own names back.
    pub(super) fn tidy(&self, text: &str) -> Result<String, CompileFailure> {
        let (sources, root) = (self.tree()?.sources(), self.tree()?.root());
        Ok(text.replace(&format!("{}/", sources.display()), "").replace(&*root.to_string_lossy(), "/warpdiff"))
    }

    /// After the system's headers come the repro's files, and only then our stand-ins. An attached copy of one of those
    /// is found in whichever folder it lies.
    fn header_search(&self, flags: &Flags) -> Result<Vec<OsString>, CompileFailure> {
        let is_stood_in_for = |file: &&Path| {
            file.file_name()
                .is_some_and(|name| SOURCES.iter().any(|(ours, _)| Path::new(STAND_INS).join(name) == Path::new(ours)))
        };
        let copies = self.repro.files().keys().map(Path::new).filter(is_stood_in_for);
        let folders = copies.filter_map(Path::parent).filter(|folder| !folder.as_os_str().is_empty());
        let mut args: Vec<OsString> =
            folders.flat_map(|folder| ["-I".into(), Path::new(".").join(folder).into()]).collect();
        let stand_ins = native_sources(self.tree()?).join(STAND_INS);
        // Nobody has said which folders a program with no build file searches.
        let is_open = self.repro.program().is_some_and(|spec| spec.build.is_none());
        let folders = self.repro.files().keys().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]));
        // nvcc hands these to a shell as they are.
        let is_plain = |folder: &&str| folder.chars().all(|it| it.is_ascii_alphanumeric() || "/_-.".contains(it));
        // GCC drops a `-I` for a folder that is also among the system's.
        let named = flags::values_of(&flags.words, Role::SearchPath);
        let is_named = |folder: &str| named.iter().any(|it| resolve("", it).is_some_and(|it| it == folder));
        let folders: BTreeSet<&str> = folders.filter(|it| is_open && is_plain(it) && !is_named(it)).collect();
        args.extend(folders.iter().take(MAX_HEADER_FOLDERS).map(|it| format!("-Xcompiler=-idirafter,./{it}").into()));
        args.push(format!("-Xcompiler=-idirafter,.,-idirafter,{}", stand_ins.display()).into());
        // CUB uses NVTX if it finds the header, and wants more of it than the stand-in has.
        if self.repro.files().values().any(|file| file.text().contains("nvToolsExt.h")) {
            args.push(format!("-Xcompiler=-idirafter,{}", stand_ins.join("nvtx").display()).into());
            args.push("-DCCCL_DISABLE_NVTX".into());
        }
        Ok(args)
    }

    fn compile_unit(
        &self,
        recipe: &Recipe,
        unit: &Unit,
        mut flags: Flags,
        folder: &Folder,
        step: &[OsString],
    ) -> Result<(Compiled, Flags), CompileFailure> {
        if recipe.toolkit.libraries().iter().any(|headers| headers.library == Library::Cutlass) {
            flags.add_what_cutlass_needs();
        }
        let headers = self.header_search(&flags)?;
        let args = |flags: &Flags, source: &Path| -> Vec<OsString> {
            let ours = headers.iter().cloned().chain(["-x".into(), unit.language.name().into()]);
            let args = flags.words.iter().map(OsString::from).chain(ours).chain(step.iter().cloned());
            args.chain([source.into()]).collect()
        };
        let attempt = |flags: &Flags, source: &Path| self.nvcc(recipe.toolkit, folder, args(flags, source));
        let log = loop {
            let source = Path::new(&unit.file);
            if unit.language == Language::Cuda {
                match self.in_steps(recipe.toolkit, folder, &unit.file, args(&flags, source))? {
                    Ok(compiled) => return Ok((compiled, flags)),
                    Err(log) if flags.add_what_is_asked_for(&log) => continue,
                    Err(_) => {}
                }
            }
            match attempt(&flags, source)? {
                Ok(log) => return Ok((Compiled { log, fatbin: None }, flags)),
                Err(log) if flags.add_what_is_asked_for(&log) => {}
                Err(log) => break shortened(Assembly::messages(&log)),
            }
        };
        let failure = classify(recipe, log);
        // An old nvcc fails on the headers of a newer GCC or C library, whatever the program.
        if let CompileFailure::Source { log } = &failure
            && let Some(error) =
                first_error(log).filter(|line| line.starts_with("/usr/include") || line.starts_with("/usr/lib"))
        {
            let text = self.repro.files().get(&unit.file).map(|file| file.text()).unwrap_or_default();
            fs::write(folder.join("probe.cu"), system_includes(&text))?;
            if attempt(&flags, &folder.join("probe.cu"))?.is_err() {
                let version = recipe.toolkit.version();
                return Err(CompileFailure::MissingHeader(format!(
                    "the nvcc of toolkit {version} cannot read this machine's C++ headers: {error}"
                )));
            }
        }
        // So does a version of a library that is too old or too new for the toolkit.
        if let CompileFailure::Source { log } = &failure
            && let Some(error) = first_error(log)
            && let Some(headers) =
                recipe.toolkit.libraries().iter().find(|it| error.contains(&*it.root.to_string_lossy()))
        {
            let texts: Vec<_> = self.repro.files().values().map(|bytes| bytes.text()).collect();
            let theirs = texts.iter().flat_map(|text| Include::all(text)).filter(|it| headers.library.has(it.name));
            fs::write(
                folder.join("probe.cu"),
                theirs.map(|it| format!("#include <{}>\n", it.name)).collect::<String>(),
            )?;
            if attempt(&flags, &folder.join("probe.cu"))?.is_err() {
                let (library, version, toolkit) = (headers.library, headers.version, recipe.toolkit.version());
                return Err(CompileFailure::MissingHeader(format!(
                    "the headers of {library} {version} do not compile with toolkit {toolkit}, whatever the program: {error}"
                )));
            }
        }
        Err(failure)
    }

    /// The log, as an error where nvcc refused.
    pub(super) fn nvcc(
        &self,
        toolkit: &Toolkit,
        folder: &Folder,
        args: impl IntoIterator<Item = OsString>,
    ) -> Result<Result<String, String>, CompileFailure> {
        self.run_tool("nvcc", self.nvcc_policy(toolkit, folder, args)?)
    }

    pub(super) fn nvcc_policy(
        &self,
        toolkit: &Toolkit,
        folder: &Folder,
        args: impl IntoIterator<Item = OsString>,
    ) -> Result<Policy, CompileFailure> {
        let (nvcc, mut policy) = (nvcc_of(toolkit)?, self.tool_policy(toolkit, folder)?);
        let compiler = std::mem::replace(&mut policy.program, nvcc.path);
        policy.args = vec!["-ccbin".into(), compiler.into(), "-Wno-deprecated-gpu-targets".into()];
        // The repro's own headers come before the toolkit's, so that it can bring another version of a library.
        policy.args.extend(args.into_iter().chain(nvcc.args));
        Ok(policy)
    }

    /// For g++, with leave to read the toolkit.
    pub(super) fn tool_policy(&self, toolkit: &Toolkit, folder: &Folder) -> Result<Policy, CompileFailure> {
        let missing = || CompileFailure::MissingHeader("a whole program needs g++ (`apt install g++`)".into());
        let mut policy = compiler_policy(&host_compiler().ok_or_else(missing)?, self.tree()?, &folder.0);
        policy.read.extend(nvcc_of(toolkit)?.read.into_iter().chain(["/bin".into(), native_sources(self.tree()?)]));
        policy.read.push(configured(self.tree()?));
        (policy.threads, policy.output) = (PROCESSES, LOG_BYTES);
        // One of CUTLASS's kernels takes more than a kernel's limit.
        policy.memory *= 2;
        Ok(policy)
    }

    /// For a step whose output other jobs will use: it works in `folder`, and may read nothing of this job's.
    pub(super) fn apart(&self, mut policy: Policy, folder: &Folder) -> Result<Policy, CompileFailure> {
        let (root, ours) = (self.tree()?.root(), native_sources(self.tree()?));
        policy.read.retain(|path| !path.starts_with(root) || *path == ours);
        policy.directory.clone_from(&folder.0);
        Ok(policy)
    }

    pub(super) fn run_tool(&self, name: &str, policy: Policy) -> Result<Result<String, String>, CompileFailure> {
        Ok(match self.run_since(Instant::now(), name, policy)? {
            Ok(log) => Ok(self.tidy(&log)?),
            Err(log) => Err(log),
        })
    }

    /// As part of a build that began then. The log of a success keeps its paths.
    pub(super) fn run_since(
        &self,
        began: Instant,
        name: &str,
        policy: Policy,
    ) -> Result<Result<String, String>, CompileFailure> {
        let mut child = self.children.spawn_program(policy).map_err(|why| CompileFailure::Internal(why.to_string()))?;
        let ended = child.wait((self.children.time_limit() * PATIENCE).saturating_sub(began.elapsed()));
        let log = child.take_output();
        match ended {
            Ok(exit) if exit.0.success() => Ok(Ok(log)),
            Ok(exit) if log.trim().is_empty() => Err(CompileFailure::Internal(format!("{name} {exit}"))),
            Ok(_) => Ok(Err(self.tidy(&log)?)),
            Err(error) => Err(blame(name, &error, &self.tidy(&log)?)),
        }
    }
}

fn usage_in(report: &str) -> HashMap<String, Usage> {
    const HEADING: &str = "Compiling entry function '";
    let kernel = |(at, _)| {
        let report: &str = &report[at..];
        let entry = report[HEADING.len()..].split('\'').next()?;
        Some((entry.to_owned(), Usage::read(report, entry)?))
    };
    report.match_indices(HEADING).filter_map(kernel).collect()
}

fn first_error(log: &str) -> Option<&str> {
    log.lines().find(|line| line.contains("error"))
}

/// The source's includes of the C and C++ libraries, and nothing else.
fn system_includes(source: &str) -> String {
    let system = Include::all(source).filter(|it| it.is_system && !it.name.contains('/'));
    system.map(|it| format!("#include <{}>\n", it.name)).collect()
}

fn classify(recipe: &Recipe, log: String) -> CompileFailure {
    let (version, arch) = (recipe.toolkit.version(), recipe.arch);
    let fatal = log.lines().find_map(|line| Some(line.strip_prefix("nvcc fatal")?.trim_start_matches([' ', ':'])));
    let exhausted = ["out of memory", "bad_alloc", "Cannot allocate memory", "No space left", "signal 9", "size limit"];
    match (fatal, missing_header(&log)) {
        (Some(why), _) if why.contains("gpu architecture") => {
            CompileFailure::UnknownTarget(format!("toolkit {version} does not know the target {arch}"))
        }
        (Some(why), _) if !recipe.flags.is_empty() => {
            CompileFailure::BadFlag(format!("the nvcc of toolkit {version} refuses a flag: {why}"))
        }
        (Some(_), _) => CompileFailure::Internal(log),
        (_, Some(header)) => match recipe.toolkit.libraries().iter().find(|it| it.library.has(header)) {
            Some(it) => CompileFailure::MissingHeader(format!("{} {} has no <{header}>", it.library, it.version)),
            None => lacking(recipe.toolkit, header, &format!("<{header}>")),
        },
        _ if first_error(&log)
            .or(log.lines().next())
            .is_some_and(|line| exhausted.iter().any(|words| line.contains(words))) =>
        {
            CompileFailure::Internal(log)
        }
        _ => CompileFailure::Source { log },
    }
}

/// For a header or a library of this name, which `shown` spells.
pub(super) fn lacking(toolkit: &Toolkit, name: &str, shown: &str) -> CompileFailure {
    let version = toolkit.version();
    if let Some(library) = foreign_library(name) {
        return CompileFailure::Unsupported(format!(
            "the program uses {library} ({shown}), which warpdiff does not provide"
        ));
    }
    let can_be_fetched = MathLibrary::ALL.iter().any(|library| name.starts_with(library.name()));
    let mend = can_be_fetched.then(|| format!("; `warpdiff toolkit add {version} --libraries` fetches it"));
    CompileFailure::MissingHeader(format!(
        "this install of toolkit {version} lacks {shown}{}",
        mend.unwrap_or_default()
    ))
}

/// One that a fuller install might have. GCC shows the `#include` on the line after its complaint.
fn missing_header(log: &str) -> Option<&str> {
    let (before, after) = log.split_once(": No such file or directory\n")?;
    let (_, header) = before.rsplit_once("fatal error: ")?;
    (foreign_library(header).is_some() || is_library_header(header, after.lines().next().unwrap_or_default()))
        .then_some(header)
}
