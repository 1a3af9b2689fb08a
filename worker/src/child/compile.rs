//! NVRTC in a process per compile: `#include` can print any file that it reads, and one compile can corrupt the next.

use std::io;
use std::path::PathBuf;
use std::sync::PoisonError;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpdiff_cuda::{CompileFailure, CompileRequest, Compiled, SourceTree, Toolkit};
use warpdiff_sandbox::{Channel, Error};

use super::{Children, obituary};

pub(super) const KIND: &str = "compile";

const MEMORY: u64 = 8 << 30;
/// `--split-compile` starts a thread per core.
const THREADS: u32 = 256;
const LOG_LIMIT: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
enum Task {
    ListTargets,
    Compile { tree: PathBuf, request: CompileRequest },
}

impl Children {
    /// The `sm` numbers that the toolkit compiles for.
    pub fn targets(&self, toolkit: &Toolkit) -> Result<Vec<u32>, CompileFailure> {
        let known = || self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(targets) = known().get(&toolkit.version()) {
            return Ok(targets.clone());
        }
        let targets: Vec<u32> = self.ask_compiler(toolkit, None, Task::ListTargets)?;
        known().insert(toolkit.version(), targets.clone());
        Ok(targets)
    }

    pub fn compile(&self, toolkit: &Toolkit, request: &CompileRequest) -> Result<Compiled, CompileFailure> {
        let tree = SourceTree::for_nvrtc(&request.files)?;
        let task = Task::Compile { tree: tree.root().into(), request: request.clone() };
        match self.ask_compiler::<Compiled>(toolkit, Some(&tree), task) {
            Ok(compiled) => Ok(Compiled { log: shortened(compiled.log), ..compiled }),
            Err(CompileFailure::Source { log }) => Err(CompileFailure::Source { log: shortened(log) }),
            Err(failure) => Err(failure),
        }
    }

    fn ask_compiler<T: DeserializeOwned>(
        &self,
        toolkit: &Toolkit,
        tree: Option<&SourceTree>,
        task: Task,
    ) -> Result<T, CompileFailure> {
        let child = self.spawn(KIND, |policy| {
            policy.read.extend(toolkit.files().chain(tree.map(SourceTree::root)).map(PathBuf::from));
            if let Some(tree) = tree {
                policy.directory = tree.sources();
            }
            (policy.memory, policy.threads) = (MEMORY, THREADS);
        });
        let mut child = child.map_err(|error| CompileFailure::Internal(error.to_string()))?;
        child.call(&(toolkit, task), self.time_limit).unwrap_or_else(|error| match error {
            Error::TimedOut => Err(CompileFailure::TimedOut),
            _ => Err(CompileFailure::Internal(obituary("the compiler", &error, &mut child))),
        })
    }
}

fn shortened(mut log: String) -> String {
    if log.len() > LOG_LIMIT {
        log.truncate(log.floor_char_boundary(LOG_LIMIT));
        log.push_str("\n[the rest of the log was discarded]\n");
    }
    log
}

pub(super) fn serve(mut channel: Channel) -> io::Result<()> {
    match channel.receive::<(Toolkit, Task)>()? {
        Some((toolkit, Task::ListTargets)) => channel.send(&toolkit.targets()),
        Some((toolkit, Task::Compile { tree, request })) => channel.send(&toolkit.compile_in(&tree, &request)),
        None => Ok(()),
    }
}
