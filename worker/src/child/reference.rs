//! The user's plain C++ `reference` function: built by the host compiler and run, both confined.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use warpdiff_cuda::SourceTree;
use warpdiff_repro::{BufferRole, Bytes, Invocation, ParameterKind, Signature};
use warpdiff_sandbox::{Child, Error, Policy};

use super::{Children, obituary};

const CALLER: &str = include_str!("reference_caller.h");
const COMPILER_PROCESSES: u32 = 16;
const RUN_MEMORY: u64 = 8 << 30;

const FLAGS: [&str; 9] = [
    "-std=gnu++20",
    "-O2",
    "-ffp-contract=off",
    // Kernels reinterpret memory freely, and so do the references that are written from them.
    "-fno-strict-aliasing",
    // With these, a global stays at the address in the symbol table even if the code never writes it.
    "-no-pie",
    "-fno-toplevel-reorder",
    "-fno-ipa-reference-addressable",
    "-fmax-errors=20",
    "-pipe",
];

/// Most references need no more, and link in less than half the time without the C++ library.
const WITH_C_ALONE: [&str; 5] = ["-nodefaultlibs", "-fno-use-linker-plugin", "-lm", "-lc", "-lgcc"];

/// A built reference. Each run is a new process.
pub struct HostReference {
    children: Children,
    program: PathBuf,
    globals: HashMap<String, Global>,
    _tree: SourceTree,
}

#[derive(Clone, Copy)]
struct Global {
    address: u64,
    size: u64,
}

/// A parameter of the reference, as `reference_caller.h` describes it.
struct Shape {
    size: usize,
    is_pointer: bool,
    /// The size of the number that it is or points at, and whether that is a float.
    number: Option<(usize, bool)>,
}

/// GCC's C++ compiler. The system's comes first, as wrappers on `PATH` such as ccache cannot work confined.
pub fn host_compiler() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [PathBuf::from("/usr/bin")].into_iter().chain(env::split_paths(&path));
    folders.filter_map(|folder| folder.join("g++").canonicalize().ok()).next()
}

impl Children {
    /// Builds the file named `reference`. The error is the compiler's log, or the reason why it could not run.
    pub fn host_reference(&self, files: &BTreeMap<String, Bytes>, reference: &str) -> Result<HostReference, String> {
        let compiler = host_compiler().ok_or("a `reference` needs g++, which is not installed (`apt install g++`)")?;
        if !files.contains_key(reference) || reference.contains(['"', '\n']) {
            return Err(format!("there is no {reference:?} among the repro's files"));
        }
        let unwritable = |error: io::Error| format!("could not lay out the reference: {error}");
        let tree = SourceTree::write(files).map_err(unwritable)?;
        let build = tree.root().join("build");
        let (caller, program) = (build.join("caller.cpp"), build.join("reference"));
        let text = format!(
            "#line 1 \"warpdiff's caller\"\n{CALLER}#define main __warpdiff_main\n#include \"{reference}\"\n#undef main\n\
             int main() {{ __warpdiff::__serve(reference); }}\n"
        );
        fs::create_dir(&build).and_then(|()| fs::write(&caller, text)).map_err(unwritable)?;

        let run = |args: &[&str]| {
            let mut policy = compiler_policy(&compiler, &tree, &build);
            policy.args.extend(FLAGS.iter().chain(args).map(Into::into));
            let mut child = self.spawn_program(policy).map_err(|error| error.to_string())?;
            match child.wait(self.time_limit) {
                Ok(exit) if exit.0.success() => Ok(()),
                Ok(exit) => {
                    let log = child.take_output().replace("../build/", "");
                    Err(if log.is_empty() { format!("g++ {exit}") } else { log })
                }
                Err(error) => Err(obituary("g++", &error, &mut child)),
            }
        };
        run(&["-iquote.", "-c", "../build/caller.cpp", "-o", "../build/caller.o"])?;
        let link = ["../build/caller.o", "-o", "../build/reference"];
        run(&[&link[..], &WITH_C_ALONE].concat()).or_else(|_| run(&link))?;

        // The linker may not change a file's mode.
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).map_err(unwritable)?;
        let globals = writable_globals(&fs::read(&program).map_err(unwritable)?);
        Ok(HostReference { children: self.clone(), program, globals, _tree: tree })
    }
}

pub(crate) fn compiler_policy(compiler: &Path, tree: &SourceTree, build: &Path) -> Policy {
    let prefix = compiler.ancestors().nth(2).unwrap_or(compiler);
    let mut policy = Policy::new(compiler);
    for prefix in [prefix, Path::new("/usr")] {
        policy.read.extend(["bin", "include", "lib", "lib64", "libexec"].map(|folder| prefix.join(folder)));
    }
    // GCC stops at a folder on its search path that it may not read.
    policy.read.extend([PathBuf::from("/usr/local/include"), tree.sources()]);
    policy.write.push(build.into());
    policy.directory = tree.sources();
    policy.env =
        vec![("PATH".into(), format!("{}/bin:/usr/bin", prefix.display()).into()), ("TMPDIR".into(), build.into())];
    policy.env.push((super::COMPILERS_HEAP.0.into(), super::COMPILERS_HEAP.1.into()));
    (policy.fork, policy.threads) = (true, COMPILER_PROCESSES);
    policy.memory = warpdiff_repro::Limits::current().compile_memory;
    policy
}

/// By their C++ names. A `const` global keeps the value that the reference gives it, so it is not among them.
fn writable_globals(executable: &[u8]) -> HashMap<String, Global> {
    let Ok(file) = object::File::parse(executable) else { return HashMap::new() };
    let globals = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data).filter_map(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let writable = matches!(section.kind(), SectionKind::Data | SectionKind::UninitializedData);
        let global = Global { address: symbol.address(), size: symbol.size() };
        writable.then_some((warpdiff_cuda::demangle(symbol.name().ok()?), global))
    });
    globals.collect()
}

impl HostReference {
    /// Each buffer's final contents. A symbol for which the reference has no global comes back empty.
    pub fn run(&self, invocation: &Invocation, kernel: &Signature) -> Result<Vec<Bytes>, String> {
        let places = self.places(invocation)?;
        let (mut child, shapes) = self.start(invocation.size())?;
        check_sizes(&shapes, invocation.arguments.iter().map(|argument| argument.bytes.len()))?;
        check_types(&shapes, kernel)?;
        let contents = call(&mut child, invocation, &places, self.children.time_limit);
        contents.map_err(|error| obituary("the reference", &error, &mut child))
    }

    /// Each buffer's address, or 0 where it needs one, and its length.
    fn places(&self, invocation: &Invocation) -> Result<Vec<[u64; 2]>, String> {
        let places = invocation.buffers.iter().map(|buffer| {
            let (name, length) = (&buffer.name, buffer.contents.len() as u64);
            match self.globals.get(name) {
                _ if !buffer.role.is_symbol() => Ok([0, length]),
                None => Ok([0, 0]),
                Some(global) if length <= global.size => Ok([global.address, length]),
                Some(Global { size, .. }) => Err(format!("the reference's `{name}` has {size} bytes, not {length}")),
            }
        });
        places.collect()
    }

    fn start(&self, buffer_bytes: u64) -> Result<(Child, Vec<Shape>), String> {
        let mut policy = Policy::new(&self.program);
        (policy.memory, policy.frame) = (RUN_MEMORY, 2 << 30);
        crate::capacity::widen(&mut policy, buffer_bytes);
        let mut child = self.children.spawn_program(policy).map_err(|error| error.to_string())?;
        let frame = child.receive_bytes(self.children.time_limit);
        let words = words(&frame.map_err(|error| obituary("the reference", &error, &mut child))?);
        let shapes = words.as_chunks().0.iter().map(|&[size, is_pointer, number_size, is_float]| Shape {
            size: size as usize,
            is_pointer: is_pointer != 0,
            number: (number_size != 0).then_some((number_size as usize, is_float != 0)),
        });
        Ok((child, shapes.collect()))
    }
}

/// Whether it takes the kernel's types.
fn check_types(shapes: &[Shape], kernel: &Signature) -> Result<(), String> {
    for (index, (shape, parameter)) in shapes.iter().zip(&kernel.parameters).enumerate() {
        let (is_pointer, element) = match parameter.kind {
            ParameterKind::Scalar(element) => (false, Some(element)),
            ParameterKind::Pointer(element) => (true, element),
            ParameterKind::Aggregate(_) | ParameterKind::Opaque => continue,
        };
        // Plain C++ has no 16-bit floats, so a reference takes their bits.
        let numbers_agree = shape.number.zip(element).is_none_or(|((size, is_float), element)| {
            size == element.size() && (is_float == element.is_float() || size == 2)
        });
        if shape.is_pointer != is_pointer || !numbers_agree {
            let (position, spelling) = (index + 1, &parameter.spelling);
            return Err(format!("parameter {position} of `reference` must be `{spelling}`, as the kernel's is"));
        }
    }
    Ok(())
}

fn check_sizes(shapes: &[Shape], sizes: impl ExactSizeIterator<Item = usize>) -> Result<(), String> {
    if shapes.len() != sizes.len() {
        return Err(format!("`reference` takes {} parameters, but the kernel takes {}", shapes.len(), sizes.len()));
    }
    match shapes.iter().zip(sizes).enumerate().find(|(_, (shape, size))| shape.size != *size) {
        Some((index, (shape, size))) => {
            Err(format!("parameter {} of `reference` has {} bytes, but the kernel's has {size}", index + 1, shape.size))
        }
        None => Ok(()),
    }
}

/// The conversation that `__serve` has on the other side.
fn call(child: &mut Child, invocation: &Invocation, places: &[[u64; 2]], limit: Duration) -> Result<Vec<Bytes>, Error> {
    let started = std::time::Instant::now();
    let left = || limit.saturating_sub(started.elapsed());
    child.send_bytes(&(places.len() as u64).to_le_bytes(), left())?;
    child.send_bytes(&places.iter().flatten().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>(), left())?;
    let addresses: Vec<_> = words(&child.receive_bytes(left())?).into_iter().step_by(2).collect();
    for (buffer, &[_, length]) in invocation.buffers.iter().zip(places) {
        let length = if buffer.role == BufferRole::SymbolAsDeclared { 0 } else { length as usize };
        child.send_bytes(&buffer.contents[..length], left())?;
    }
    for argument in invocation.relocated(&addresses) {
        child.send_bytes(&argument, left())?;
    }
    let contents = places.iter().map(|&[_, length]| match child.receive_bytes(left())? {
        contents if contents.len() as u64 == length => Ok(contents.into()),
        _ => Err(Error::Malformed("a buffer changed its length".into())),
    });
    contents.collect()
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}
