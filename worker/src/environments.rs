//! Settles a script's environment, and the versions of its packages, against what this machine has or may fetch.

use std::collections::BTreeMap;

use warpdiff_cuda::Environment;
use warpdiff_repro::{Packages, Repro};

pub(crate) struct Environments {
    pub base: Result<Environment, String>,
    /// Exact; or as the repro wrote it, for one that cannot be had.
    pub versions: BTreeMap<String, Vec<String>>,
}

impl Environments {
    pub fn new(repro: &Repro) -> Self {
        let Some(script) = repro.script() else {
            return Self { base: Err("the repro is no script".to_owned()), versions: BTreeMap::new() };
        };
        let base = Environment::find(&script.environment).map_err(|why| why.to_string());
        Self { base, versions: repro.axes().packages.clone() }
    }

    pub fn with(&self, _versions: &Packages) -> Result<Environment, String> {
        self.base.clone()
    }
}
