//! A toolkit's own programs, ptxas and nvdisasm, run confined.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use warpdiff_cuda::{Assembly, CompileFailure, Sass, SourceTree, Toolkit, Toolkits, Usage};
use warpdiff_repro::{Bytes, Limits};
use warpdiff_sandbox::{Error, Exit, Policy};

use super::Children;
use super::compile::{blame, shortened};

const INPUT: &str = "kernel.ptx";
const CUBIN: &str = "kernel.cubin";
const OUTPUT_LIMIT: usize = 64 << 20;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assembled {
    /// The source as the assembler got it.
    pub ptx: String,
    pub cubin: Bytes,
    pub log: String,
    /// What was changed in the source so that this toolkit takes it for this target, in words.
    pub amendments: Vec<String>,
    report: String,
}

impl Assembled {
    /// The registers, shared memory, stack and spills of one of the cubin's kernels.
    pub fn usage(&self, entry: &str) -> Option<Usage> {
        Usage::read(&self.report, entry)
    }
}

impl Children {
    /// Assembles a source that is PTX. A toolkit with no ptxas, or too old for it, is an `UnknownTarget`.
    pub fn assemble(
        &self,
        toolkit: &Toolkit,
        ptx: &str,
        arch: &str,
        flags: &[String],
    ) -> Result<Assembled, CompileFailure> {
        let version = toolkit.version();
        let ptxas = toolkit.program("ptxas").ok_or_else(|| {
            CompileFailure::UnknownTarget(format!(
                "toolkit {version} has no ptxas; `warpdiff toolkit add {version}` fetches it"
            ))
        })?;
        let mut assembly = Assembly::new(version, ptx, arch, flags)?;
        // Each amendment is made once, so this ends.
        loop {
            let tree = SourceTree::write(&BTreeMap::new())?;
            fs::write(tree.sources().join(INPUT), &assembly.ptx)?;
            let args = assembly.options.iter().map(String::as_str).chain(["-o", CUBIN, INPUT]);
            let (ended, report) = self.run_tool(&ptxas, &tree, args);
            match ended {
                Ok(exit) if exit.0.success() => {
                    let cubin = fs::read(tree.sources().join(CUBIN))?.into();
                    let Assembly { ptx, amendments, .. } = assembly;
                    return Ok(Assembled {
                        ptx,
                        cubin,
                        log: shortened(Assembly::messages(&report)),
                        amendments,
                        report,
                    });
                }
                Ok(exit) if exit.0.code().is_some() => assembly.mend(&shortened(report))?,
                Ok(exit) => return Err(blame("ptxas", &Error::Exited(exit), &report)),
                Err(error) => return Err(blame("ptxas", &error, &report)),
            }
        }
    }

    /// One kernel of a cubin. Another toolkit's nvdisasm is used if this one's is missing or cannot read it.
    pub fn disassemble(&self, toolkit: &Toolkit, cubin: &[u8], entry: &str) -> Result<Sass, String> {
        let unwritable = |error| format!("could not write the cubin: {error}");
        let tree = SourceTree::write(&BTreeMap::new()).map_err(unwritable)?;
        fs::write(tree.sources().join(CUBIN), cubin).map_err(unwritable)?;
        let others = std::iter::once_with(Toolkits::discover).flat_map(|others| others.all().to_vec());
        let mut complaint = None;
        for nvdisasm in [toolkit.clone()].into_iter().chain(others).filter_map(|toolkit| toolkit.program("nvdisasm")) {
            match self.run_tool(&nvdisasm, &tree, Sass::OPTIONS.into_iter().chain([CUBIN])) {
                (Ok(exit), listing) if exit.0.success() => {
                    return Sass::parse(&listing, entry).ok_or_else(|| format!("the cubin has no kernel `{entry}`"));
                }
                (Ok(exit), log) => complaint.get_or_insert(format!("nvdisasm {exit}: {}", shortened(log).trim())),
                (Err(error), _) => return Err(format!("nvdisasm {error}")),
            };
        }
        let version = toolkit.version();
        Err(complaint.unwrap_or_else(|| format!("there is no nvdisasm; `warpdiff toolkit add {version}` fetches it")))
    }

    /// How it ended, and what it printed.
    fn run_tool<'a>(
        &self,
        program: &Path,
        tree: &SourceTree,
        args: impl Iterator<Item = &'a str>,
    ) -> (Result<Exit, Error>, String) {
        let mut policy = Policy::new(program);
        policy.args = args.map(Into::into).collect();
        // conda's programs use the C++ runtime of their own prefix.
        policy.read.extend(program.ancestors().nth(2).map(|prefix| PathBuf::from(prefix).join("lib")));
        policy.directory = tree.sources();
        policy.write.push(tree.sources());
        (policy.threads, policy.output) = (super::compile::THREADS, OUTPUT_LIMIT);
        policy.memory = Limits::current().compile_memory;
        match self.spawn_program(policy) {
            Ok(mut child) => (child.wait(self.time_limit), child.take_output()),
            Err(error) => (Err(error), String::new()),
        }
    }
}
