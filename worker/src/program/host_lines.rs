//! From addresses in a program's executable to lines of the user's source.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use warpdiff_cuda::Toolkit;
use warpdiff_emulator::Location;

use super::{Builder, Executable};
use crate::runner::lock;

const MAX_ADDRESSES: usize = 5000;

/// The user's line at each address that was asked about and has one.
#[derive(Clone, Default)]
pub(crate) struct HostLines(HashMap<u64, Option<Location>>);

impl FromIterator<(u64, Option<Location>)> for HostLines {
    fn from_iter<T: IntoIterator<Item = (u64, Option<Location>)>>(lines: T) -> Self {
        Self(lines.into_iter().collect())
    }
}

impl HostLines {
    /// The innermost of these calls that is in one of the repro's files.
    pub fn locate(&self, stack: &[u64]) -> Option<Location> {
        stack.iter().find_map(|address| self.0.get(address)?.clone())
    }

    /// All of them that are.
    pub fn trace(&self, stack: &[u64]) -> Vec<Location> {
        stack.iter().filter_map(|address| self.0.get(address)?.clone()).collect()
    }
}

impl Builder<'_> {
    pub fn host_lines(&self, toolkit: &Toolkit, executable: &Executable, addresses: BTreeSet<u64>) -> HostLines {
        let mut known = lock(&executable.lines);
        let new: Vec<u64> = addresses.into_iter().filter(|it| !known.0.contains_key(it)).take(MAX_ADDRESSES).collect();
        let listing =
            (!new.is_empty()).then(|| self.addr2line(toolkit, executable, &new)).flatten().unwrap_or_default();
        // Each address is echoed before its places.
        for (&address, places) in new.iter().zip(format!("\n{listing}").split("\n0x").skip(1)) {
            let line = places.lines().find_map(|place| {
                let (file, line) = place.split(" (discriminator").next()?.rsplit_once(':')?;
                let (file, _) = self.repro.files().get_key_value(file.trim_start_matches("./"))?;
                Some(Location { file: file.clone(), line: line.parse().ok().filter(|&line| line > 0)? })
            });
            known.0.insert(address, line);
        }
        known.clone()
    }

    /// The executable is hostile, so it is read in the sandbox, by the `addr2line` that comes with g++'s linker.
    fn addr2line(&self, toolkit: &Toolkit, executable: &Executable, addresses: &[u64]) -> Option<String> {
        let folder = self.folder().ok()?;
        let mut policy = self.tool_policy(toolkit, &folder).ok()?;
        let beside = Some(policy.program.with_file_name("addr2line")).filter(|path| path.exists());
        policy.program = beside.unwrap_or_else(|| Path::new("/usr/bin/addr2line").into());
        policy.read.push(executable.path.clone());
        policy.args = vec!["--addresses".into(), "--inlines".into(), "--exe".into(), executable.path.clone().into()];
        policy.args.extend(addresses.iter().map(|address| format!("{address:#x}").into()));
        self.run_tool("addr2line", policy).ok()?.ok()
    }
}
