//! Asks real CMake or make, in the sandbox, what a program is made of.
//!
//! They only say which files go into the executable that has the repro's source, and with which flags. The compiling is
//! ours as for any program, so the sweep's target, toolkit and flags apply whatever the build file says of them.

mod cmake;
mod make;

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use warpdiff_cuda::{CompileFailure, Toolkit};
use warpdiff_repro::{Files, MAX_FILES_BYTES, MAX_UNITS};
use warpdiff_sandbox::Policy;
use warpdiff_syntax::flags::{self, Flag, Role};

use super::compile::nvcc_of;
use super::units::{Language, Project, Unit};
use super::{Builder, Folder, configured, write_under};

const STANDARDS: [&str; 5] = ["03", "11", "14", "17", "20"];
/// The repro's files, and as much again.
const DISK: u64 = 2 * MAX_FILES_BYTES as u64;
const ELF: &[u8; 4] = b"\x7fELF";
const LOG_LINES: usize = 12;

/// One run of a compiler, as a build file would make it.
#[derive(Clone, Debug, PartialEq)]
struct Compilation {
    /// Both are absolute.
    folder: PathBuf,
    file: PathBuf,
    language: Language,
    words: Vec<String>,
}

/// Where a build file is run.
struct Site {
    /// A copy of the repro's files, which the build file may change.
    sources: PathBuf,
    build: PathBuf,
    /// Looks like a toolkit, with a `bin/nvcc`.
    tools: PathBuf,
}

/// A build file that we cannot follow says nothing about the program.
fn unusable(file: &str, why: &str) -> CompileFailure {
    CompileFailure::MissingHeader(format!("{file} could not be followed: {why}"))
}

impl Builder<'_> {
    pub(super) fn configure(&self, toolkit: &Toolkit, file: &str) -> Result<Project, CompileFailure> {
        let work = Folder(configured(self.tree()?).join(toolkit.version().to_string().replace('.', "-")));
        let tools = self.folder()?;
        let site = Site { sources: work.join("src"), build: work.join("build"), tools: tools.0.clone() };
        fs::create_dir_all(&site.build)?;
        // What an earlier build left would pass for up to date.
        let is_built = |bytes: &[u8]| bytes.starts_with(ELF) || bytes.starts_with(b"!<arch>");
        for (name, bytes) in self.repro.files().iter().filter(|(_, bytes)| !is_built(bytes)) {
            write_under(site.sources.join(name), bytes)?;
        }
        let mut policy = self.tool_policy(toolkit, &work)?;
        write_nvcc(&site.tools.join("bin/nvcc"), toolkit, &policy.program)?;
        let path = policy.env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.to_string_lossy());
        let path = format!("{}/bin:{}", site.tools.display(), path.unwrap_or_default());
        policy.env = vec![("PATH".into(), path.into()), ("TMPDIR".into(), site.build.clone().into())];
        policy.env.extend(["CUDA_HOME", "CUDA_PATH"].map(|name| (name.into(), site.tools.clone().into())));
        policy.read.push(site.tools.clone());
        (policy.subfolders, policy.build_tool, policy.disk) = (true, true, Some(DISK));

        let (own, source) = (site.sources.join(file), site.sources.join(self.repro.source_name()));
        let found = if file.ends_with("CMakeLists.txt") {
            cmake::prepare(&mut policy, &site, &own, toolkit)?;
            self.run_build_tool("cmake", file, policy)?.map_err(|log| unusable(file, &ending(&log)))?;
            cmake::compilations(&site, &own, &source).ok_or_else(String::new)
        } else {
            make::prepare(&mut policy, &own);
            // A goal that fails need not be the one that is wanted.
            let (Ok(log) | Err(log)) = self.run_build_tool("make", file, policy)?;
            let listing = log.replace("/warpdiff/", &format!("{}/", self.tree()?.root().display()));
            make::compilations(&listing, &site.sources, &source).ok_or_else(|| format!(":\n{}", ending(&log)))
        };
        let name = self.repro.source_name();
        let found = found.map_err(|log| unusable(file, &format!("it links no program that has {name}{log}")))?;
        if found.len() > MAX_UNITS {
            return Err(unusable(file, &format!("the program has more than {MAX_UNITS} units")));
        }
        let units = found.iter().map(|it| it.unit(&site, self.repro.files())).collect::<Result<_, _>>();
        Ok(Project { units: units.map_err(|why| unusable(file, &why))?, configured: Some(work) })
    }

    fn run_build_tool(
        &self,
        name: &str,
        file: &str,
        mut policy: Policy,
    ) -> Result<Result<String, String>, CompileFailure> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        // What pip or pyenv put there is a script, which needs much that the sandbox hides.
        let is_binary = |path: &PathBuf| {
            let mut start = [0; 4];
            fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *ELF
        };
        // The program that pip's script starts lies in its package.
        let in_packages = |folder: PathBuf| {
            let pythons = fs::read_dir(folder.with_file_name("lib")).into_iter().flatten().flatten();
            pythons.map(|python| python.path().join("site-packages").join(name).join("data/bin"))
        };
        let places = std::env::split_paths(&folders).chain([PathBuf::from("/usr/bin")]);
        let places = places.chain(std::env::split_paths(&folders).flat_map(in_packages));
        let program = places.filter_map(|folder| folder.join(name).canonicalize().ok()).find(is_binary);
        policy.program = program.ok_or_else(|| unusable(file, &format!("it needs {name} (`apt install {name}`)")))?;
        let prefix = policy.program.ancestors().nth(2).unwrap_or(&policy.program).to_owned();
        policy.read.push(prefix.join("lib"));
        let shared = fs::read_dir(prefix.join("share")).into_iter().flatten().flatten();
        policy.read.extend(shared.filter(|it| it.file_name().to_string_lossy().starts_with(name)).map(|it| it.path()));
        self.run_tool(name, policy).map_err(|failure| unusable(file, &failure.to_string()))
    }
}

/// From its first error, or else its last lines.
fn ending(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let first = lines.iter().position(|line| line.contains("CMake Error") || line.contains("***"));
    let start = first.unwrap_or(lines.len().saturating_sub(LOG_LINES));
    lines[start..].iter().take(LOG_LINES).copied().collect::<Vec<_>>().join("\n")
}

/// For the build file's own trials of the compiler. It drops their targets, which this toolkit may not know.
fn write_nvcc(path: &Path, toolkit: &Toolkit, host_compiler: &Path) -> Result<(), CompileFailure> {
    let nvcc = nvcc_of(toolkit)?;
    let ours =
        [nvcc.path.into(), "-ccbin".into(), host_compiler.into()].into_iter().chain(nvcc.args).chain(nvcc.link_args);
    let ours: Vec<String> = ours.map(|word| word.to_string_lossy().into_owned()).collect();
    let ours =
        shlex::try_join(ours.iter().map(String::as_str)).map_err(|why| CompileFailure::Internal(why.to_string()))?;
    write_under(path.into(), include_str!("nvcc.sh").replace("@NVCC@", &ours).as_bytes())?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o700))?)
}

/// Joins two paths, and resolves `..` without looking at the disk.
fn resolved(folder: &Path, path: &str) -> PathBuf {
    folder.join(path).components().fold(PathBuf::new(), |mut whole, part| {
        match part {
            Component::ParentDir => drop(whole.pop()),
            _ => whole.push(part),
        }
        whole
    })
}

impl Compilation {
    fn unit(&self, site: &Site, files: &Files) -> Result<Unit, String> {
        let name_of = |path: &Path| path.strip_prefix(&site.sources).ok().map(|it| it.to_string_lossy().into_owned());
        let is_ours = |path: &Path| path.starts_with(&site.sources) || path.starts_with(&site.build);
        // The repro's own file comes first, as only it has its name in line tables. Beside its copy is what was written.
        let places = |path: &Path| {
            let own = name_of(path).map(|name| format!("./{name}"));
            own.into_iter().chain(is_ours(path).then(|| path.to_string_lossy().into_owned())).collect::<Vec<_>>()
        };
        let file = |path: &Path| match name_of(path).filter(|name| files.contains_key(name)) {
            Some(name) => Ok(name),
            None if is_ours(path) && path.is_file() => Ok(path.to_string_lossy().into_owned()),
            None => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                Err(format!(
                    "it needs {name}, which is not among the repro's files. Steps that make sources are not run"
                ))
            }
        };
        let mut kept = Vec::new();
        let search = |path: &Path| places(path).into_iter().map(|place| format!("-I{}", flags::escaped(&place)));
        for flag in flags::read(&self.words) {
            let paths = || flag.values.iter().map(|value| resolved(&self.folder, value));
            match flag.role {
                Role::SearchPath => kept.extend(paths().flat_map(|path| search(&path))),
                Role::PreInclude => {
                    let found =
                        paths().zip(&flag.values).map(|(path, name)| file(&path).unwrap_or_else(|_| name.clone()));
                    kept.extend(found.map(|name| format!("--pre-include={}", flags::escaped(&name))));
                }
                Role::Opaque => return Err(format!("`{}` cannot be used here", flag.text())),
                _ => kept.extend(for_code(&flag)?),
            }
        }
        kept.extend(self.file.parent().into_iter().flat_map(search));
        Ok(Unit { file: file(&self.file)?, language: self.language, flags: kept })
    }
}

/// Nothing for a flag that leaves the program as it is. It may be GCC's, and nvcc takes fewer values.
fn for_code(flag: &Flag) -> Result<Vec<String>, String> {
    let value = flag.values.first().map_or("", String::as_str);
    Ok(match (flag.role, flag.name) {
        (_, "std") => {
            let year = value.split_once("++").map(|(_, year)| year).filter(|year| STANDARDS.contains(year));
            year.map(|year| format!("--std=c++{year}")).into_iter().collect()
        }
        (_, "optimize") => vec![format!("-O{}", value.parse::<u8>().unwrap_or(2))],
        (Role::HostCompiler, _) => {
            flags::host_code_options(&flag.values).iter().map(|option| format!("-Xcompiler={option}")).collect()
        }
        (Role::Define, _) if value.contains('`') || value.contains("$(") => {
            return Err(format!("`{}` needs a shell", flag.text()));
        }
        (Role::Define | Role::Undefine | Role::Assembler | Role::Optimizer, _)
        | (Role::Code | Role::Program | Role::Relocatable, _) => flag.words.clone(),
        _ => Vec::new(),
    })
}
