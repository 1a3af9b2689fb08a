//! Settles a script's environment, and the versions of its packages, against what this machine has.
//!
//! A repro never chooses what is installed. Only the default environment is fetched, whose packages are our own choice.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use warpdiff_cuda::{Environment, EnvironmentError};
use warpdiff_repro::{DEFAULT_ENVIRONMENT, Packages, Repro};

use crate::Machine;
use crate::runner::lock;

/// After a fetch has failed, so that a queue of scripts does not download gigabytes for each.
const RETRY_AFTER: Duration = Duration::from_mins(10);

pub(crate) struct Environments {
    pub base: Result<Environment, String>,
    /// Exact; or as the repro wrote it, for one that is not there.
    pub versions: BTreeMap<String, Vec<String>>,
}

impl Environments {
    pub fn new(machine: &Machine, repro: &Repro) -> Self {
        let base = match repro.script().map(|script| Environment::find(&script.environment)) {
            None => Err("the repro is no script".to_owned()),
            Some(Err(EnvironmentError::Missing(name))) if name == DEFAULT_ENVIRONMENT && machine.may_fetch => {
                fetch_default()
            }
            Some(found) => found.map_err(|why| why.to_string()),
        };
        let settle = |(package, listed): (&String, &Vec<String>)| {
            let mut versions = Vec::new();
            for wanted in listed {
                let exact = base.as_ref().ok().and_then(|base| base.exact_version(package, wanted));
                let version = exact.unwrap_or_else(|| wanted.clone());
                versions.extend((!versions.contains(&version)).then_some(version));
            }
            (package.clone(), versions)
        };
        Self { versions: repro.axes().packages.iter().map(settle).collect(), base }
    }

    pub fn with(&self, versions: &Packages) -> Result<Environment, String> {
        self.base.as_ref().map_err(String::clone)?.with_versions(versions).map_err(|why| why.to_string())
    }
}

/// Those that work, for the server.
pub(crate) fn describe() -> warpdiff_protocol::Environments {
    let working = Environment::names().into_iter().filter_map(|name| Environment::find(&name).ok());
    working.map(|environment| (environment.name.clone(), environment.versions())).collect()
}

fn fetch_default() -> Result<Environment, String> {
    static FAILURE: Mutex<Option<(Instant, String)>> = Mutex::new(None);
    let mut failure = lock(&FAILURE);
    if let Some((_, why)) = failure.as_ref().filter(|(when, _)| when.elapsed() < RETRY_AFTER) {
        return Err(why.clone());
    }
    let fetched = Environment::fetch_default(None, &mut |line| eprintln!("{line}")).map_err(|why| why.to_string());
    fetched.inspect_err(|why| *failure = Some((Instant::now(), why.clone())))
}
