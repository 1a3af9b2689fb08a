//! The fields of a Python script, and how one is told from a kernel that stands in a script's strings.

use super::field::{Field, Table};
use super::files::Files;
use super::program::{ProgramSpec, is_about_a_kernel};
use crate::{DEFAULT_ENVIRONMENT, ReproError, is_environment_name};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScriptSpec {
    /// Its `files` are all the repro's but the source: a script may import, compile or read any of them.
    pub program: ProgramSpec,
    pub environment: String,
}

pub fn is_python_file(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("py"))
}

impl ScriptSpec {
    /// None unless the source is a `.py` file, and the repro neither names a kernel nor gives `args`.
    pub(super) fn read(table: &Table, source: &str, files: &Files) -> Result<Option<Self>, ReproError> {
        let environment = table.read("environment", environment)?.unwrap_or_else(|| DEFAULT_ENVIRONMENT.to_owned());
        if !is_python_file(source) || is_about_a_kernel(table)? {
            return Ok(None);
        }
        let mut program = ProgramSpec::read_fields(table, source, files)?;
        let others = files.iter().filter(|(name, _)| *name != source);
        program.files.extend(others.map(|(name, bytes)| (name.clone(), bytes.clone())));
        (program.sources, program.build) = (Vec::new(), None);
        Ok(Some(Self { program, environment }))
    }
}

fn environment(field: &Field) -> Result<String, ReproError> {
    let name = field.text().ok().map(str::trim).filter(|name| is_environment_name(name));
    name.map(str::to_owned).ok_or_else(|| field.expected("a name that `warpdiff env list` shows"))
}
