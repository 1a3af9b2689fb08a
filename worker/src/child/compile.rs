//! NVRTC in a process per compile: `#include` can print any file that it reads, and one compile can corrupt the next.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::PoisonError;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpdiff_cuda::{CompileFailure, CompileRequest, Compiled, SourceTree, Toolkit};
use warpdiff_repro::Limits;
use warpdiff_sandbox::{Channel, Error};

use super::pool::{Fresh, Purpose};
use super::{Children, obituary};

pub(super) const KIND: &str = "compile";

/// `--split-compile` starts a thread per core.
pub(super) const THREADS: u32 = 256;
const LOG_LIMIT: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
enum Task {
    /// Pays for NVRTC's start-up before the job comes. Another task follows.
    WarmUp,
    ListTargets,
    Compile {
        tree: PathBuf,
        request: CompileRequest,
    },
}

impl Children {
    /// The `sm` numbers that the toolkit compiles for.
    pub fn targets(&self, toolkit: &Toolkit) -> Result<Vec<u32>, CompileFailure> {
        let known = || self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(targets) = known().get(&toolkit.version()) {
            return Ok(targets.clone());
        }
        let targets: Vec<u32> = self.ask_compiler(toolkit, None)?;
        known().insert(toolkit.version(), targets.clone());
        Ok(targets)
    }

    pub fn compile(&self, toolkit: &Toolkit, request: &CompileRequest) -> Result<Compiled, CompileFailure> {
        match self.ask_compiler::<Compiled>(toolkit, Some(request)) {
            Ok(compiled) => Ok(Compiled { log: shortened(compiled.log), ..compiled }),
            Err(CompileFailure::Source { log }) => Err(CompileFailure::Source { log: shortened(log) }),
            Err(failure) => Err(failure),
        }
    }

    /// With no request, it is asked for its targets.
    fn ask_compiler<T: DeserializeOwned>(
        &self,
        toolkit: &Toolkit,
        request: Option<&CompileRequest>,
    ) -> Result<T, CompileFailure> {
        let Fresh { mut child, tree } =
            self.fresh(&Purpose::Compiler(toolkit.clone())).map_err(CompileFailure::Internal)?;
        let task = match request.zip(tree.as_ref()) {
            Some((request, tree)) => {
                tree.add(&request.files)?;
                Task::Compile { tree: tree.root().into(), request: request.clone() }
            }
            None => Task::ListTargets,
        };
        let answer = child.call(&(toolkit, task), self.time_limit);
        self.discard(tree);
        answer.unwrap_or_else(|error| Err(blame("NVRTC", &error, &child.take_output())))
    }
}

/// A compiler that has been given no job, and can read a folder for one.
pub(super) fn start(children: &Children, toolkit: &Toolkit, warm_up: bool) -> Result<Fresh, String> {
    let tree = SourceTree::for_nvrtc(&BTreeMap::new()).map_err(|error| CompileFailure::from(error).to_string())?;
    let child = children.spawn(KIND, |policy| {
        policy.read.extend(toolkit.files().chain([tree.root()]).map(PathBuf::from));
        (policy.directory, policy.threads) = (tree.sources(), THREADS);
        policy.memory = Limits::current().compile_memory;
    });
    let mut child = child.map_err(|error| error.to_string())?;
    if warm_up {
        let warmed = child.call::<Result<(), CompileFailure>>(&(toolkit, Task::WarmUp), children.time_limit);
        warmed.map_err(|error| obituary("NVRTC", &error, &mut child))?.map_err(|failure| failure.to_string())?;
    }
    Ok(Fresh { child, tree: Some(tree) })
}

/// A compiler that crashes on a source is a finding about that source. One that meets our limits is not.
pub(crate) fn blame(compiler: &str, error: &Error, output: &str) -> CompileFailure {
    let log = shortened(format!("{compiler} {error}\n{output}").trim_end().to_owned());
    let out_of_memory =
        ["bad_alloc", "memory allocation", "out of memory"].iter().any(|words| log.to_lowercase().contains(words));
    match error {
        Error::TimedOut => CompileFailure::TimedOut,
        Error::Exited(exit) if exit.is_crash() && !out_of_memory => CompileFailure::Source { log },
        _ => CompileFailure::Internal(log),
    }
}

pub(crate) fn shortened(mut log: String) -> String {
    if log.len() > LOG_LIMIT {
        log.truncate(log.floor_char_boundary(LOG_LIMIT));
        log.push_str("\n[the rest of the log was discarded]\n");
    }
    log
}

pub(super) fn serve(mut channel: Channel) -> io::Result<()> {
    while let Some((toolkit, task)) = channel.receive::<(Toolkit, Task)>()? {
        match task {
            Task::WarmUp => channel.send(&toolkit.warm_up())?,
            Task::ListTargets => return channel.send(&toolkit.targets()),
            Task::Compile { tree, request } => return channel.send(&toolkit.compile_in(&tree, &request)),
        }
    }
    Ok(())
}
