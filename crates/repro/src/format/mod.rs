//! The repro format. TOML and JSON go through the same validation, which is all that can be done without compiling.

pub(crate) mod argument;
mod axes;
mod document;
mod field;
mod files;
mod launch;
mod load;
mod program;
mod script;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use warpdiff_syntax::ptx;

use crate::error::suggest;
use crate::expression::Context;
use crate::report::NO_BLOCK;
use crate::{Limits, ReproError, Size};
use argument::{Arg, ArgKind, BufferSpec, Reader};
pub use axes::{Axes, Param, Selection, arch_number, virtual_target};
pub use document::{json_to_toml, toml_to_json};
use field::{Field, Table};
pub use files::{Files, MAX_FILES_BYTES};
use launch::Geometry;
pub(crate) use launch::whole_number;
pub use load::Overrides;
pub use program::{MAX_UNITS, ProgramSpec};
pub use script::{ScriptSpec, is_python_file};

const FIELDS: [&str; 35] = [
    "title",
    "notes",
    "link",
    "reported_on",
    "source",
    "sources",
    "build",
    "kernel",
    "reference",
    "params",
    "block",
    "threads",
    "grid",
    "shared",
    "args",
    "symbols",
    "arch",
    "toolkit",
    "libraries",
    "environment",
    "packages",
    "flags",
    "warp_size",
    "schedules",
    "shared_opt_in",
    "cooperative",
    "cluster",
    "repeat",
    "timeout",
    "guessed",
    "block_found",
    "argv",
    "stdin",
    "data_files",
    "ignore_lines",
];

/// A valid repro. It never changes.
#[derive(Clone, Debug)]
pub struct Repro {
    /// As it was given, less the files.
    document: Map<String, Value>,
    files: Arc<Files>,
    source: String,
    reference: Option<String>,
    reported_on: Option<String>,
    subject: Subject,
    guessed: Vec<String>,
    axes: Axes,
    repeat: u32,
    timeout: Duration,
}

/// What a repro runs.
#[derive(Clone, Debug)]
pub enum Subject {
    /// One kernel of a CUDA source.
    Kernel(LaunchSpec),
    /// One kernel of a PTX source.
    Ptx(LaunchSpec),
    /// A source that is run from its own `main()`.
    Program(ProgramSpec),
    /// A Python script. It is judged as a whole program is, but we build none of it.
    Script(ScriptSpec),
}

/// The one launch of a kernel.
#[derive(Clone, Debug)]
pub struct LaunchSpec {
    kernel: Option<String>,
    pub(crate) geometry: Geometry,
    pub(crate) args: Vec<Arg>,
    pub(crate) symbols: Vec<Arg>,
}

impl Repro {
    /// The fields of a `repro.toml`, with the files' contents in `files`.
    pub fn from_json(document: Value) -> Result<Self, ReproError> {
        Self::new(document, Files::new())
    }

    /// For one that was accepted before, and must still open after an operator has lowered a limit.
    pub fn from_stored(document: Value) -> Result<Self, ReproError> {
        Limits::lifted(|| Self::from_json(document))
    }

    pub fn from_toml(text: &str, files: Files) -> Result<Self, ReproError> {
        Self::new(toml_to_json(text)?, files)
    }

    /// The same from a document and files that are apart.
    pub fn new(mut document: Value, mut files: Files) -> Result<Self, ReproError> {
        let inline = document.as_object_mut().and_then(|fields| fields.shift_remove("files"));
        if let Some(value) = inline.as_ref().filter(|value| !value.is_null()) {
            files.extend(files::from_json(&Field { path: "files".to_owned(), value })?);
        }
        files::check(&files)?;
        let table = Field { path: String::new(), value: &document }.table(&FIELDS)?;
        ["title", "notes", "link"].into_iter().try_for_each(|key| table.text(key).map(drop))?;
        let file_name = |field: &Field| files::named(field, &files).map(|(name, _)| name.clone());
        let source = table.read("source", file_name)?;
        let source =
            source.ok_or_else(|| ReproError::new("source", r#"name the kernel's file: source = "kernel.cu""#))?;
        let extent = table.one_of(&["threads", "grid"])?;
        let limits = Limits::current();
        if files[&source].len() as u64 > limits.source {
            return Err(ReproError::new("source", format!("a source may hold {}; cut it down", Size(limits.source))));
        }
        let text = files[&source].text();
        let is_ptx = ptx::is_ptx_file(&source, &text);
        let script = ScriptSpec::read(&table, &source, &files)?;
        let program = ProgramSpec::read(&table, &source, &files)?.filter(|_| !is_ptx);
        let mut axes = Axes::read(&table, Geometry::dimensions(extent.as_ref()))?;
        if program.is_some() || script.is_some() {
            (axes.blocks, axes.blocks_guessed) = (vec![NO_BLOCK], false);
        }
        match script {
            Some(_) => (axes.flags, axes.libraries) = (vec![String::new()], BTreeMap::new()),
            None => axes.packages.clear(),
        }
        let guessed = table
            .get("guessed")
            .iter()
            .flat_map(Field::items)
            .map(|item| item.text().map(str::to_owned))
            .collect::<Result<_, _>>()?;
        let params: Vec<&str> = axes.params.iter().map(|param| param.name.as_str()).collect();
        let reader = Reader { params: &params, files: &files };
        let launch = LaunchSpec {
            kernel: table.text("kernel")?.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()),
            geometry: Geometry {
                extent: Geometry::read_extent(extent.as_ref(), &params)?,
                shared: table.read("shared", |field| field.expression(Context::Launch, &params))?,
                shared_opt_in: table.flag("shared_opt_in")?,
                cooperative: table.flag("cooperative")?,
                cluster: table.read("cluster", axes::shape)?,
            },
            args: table.read("args", |field| reader.args(field, ""))?.unwrap_or_default(),
            symbols: table.read("symbols", |field| reader.symbols(field))?.unwrap_or_default(),
        };
        let repro = Self {
            source,
            subject: match (script, program) {
                (Some(script), _) => Subject::Script(script),
                (_, Some(program)) => Subject::Program(program),
                _ if is_ptx => Subject::Ptx(launch),
                _ => Subject::Kernel(launch),
            },
            guessed,
            reference: table.read("reference", file_name)?,
            reported_on: table.read("reported_on", environment)?,
            repeat: table.read("repeat", |field| field.integer(1, limits.repeats as u32))?.unwrap_or(5),
            timeout: timeout(&table)?,
            axes,
            files: Arc::new(files),
            document: if let Value::Object(fields) = document { fields } else { Map::new() },
        };
        repro.check_names()?;
        repro.check_launches()?;
        Ok(repro)
    }

    /// Outputs and pointers find buffers by name.
    fn check_names(&self) -> Result<(), ReproError> {
        let mut buffers = HashSet::new();
        for (arg, _) in self.buffers() {
            if !buffers.insert(arg.name.as_str()) {
                return Err(arg.error("name", "another buffer has this name; rename one"));
            }
        }
        for arg in self.all_args() {
            if let ArgKind::Into { buffer, .. } = &arg.kind
                && !buffers.contains(buffer.as_str())
            {
                let mut known: Vec<&str> = buffers.iter().copied().collect();
                known.sort_unstable();
                return Err(arg.error("into", format!("no buffer has that name; {}", suggest(buffer, &known))));
            }
        }
        Ok(())
    }

    /// Arguments, the fields inside them, and symbols.
    pub(crate) fn all_args(&self) -> impl Iterator<Item = &Arg> {
        self.launch().into_iter().flat_map(|it| it.args.iter().chain(&it.symbols)).flat_map(Arg::flattened)
    }

    pub(crate) fn buffers(&self) -> impl Iterator<Item = (&Arg, &BufferSpec)> {
        self.all_args()
            .filter_map(|arg| if let ArgKind::Buffer(spec) = &arg.kind { Some((arg, &**spec)) } else { None })
    }

    /// As it was given, files included: [`Self::from_json`] reads it back.
    pub fn to_json(&self) -> Value {
        let mut document = self.document.clone();
        document.insert("files".to_owned(), files::to_json(&self.files));
        document.into()
    }

    /// As they were given, without the files.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.document
    }

    /// The `repro.toml`, without the files.
    pub fn to_toml(&self) -> String {
        json_to_toml(&self.document)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.document.get(key)?.as_str().filter(|text| !text.trim().is_empty())
    }

    pub fn title(&self) -> Option<&str> {
        self.text("title")
    }

    pub fn notes(&self) -> Option<&str> {
        self.text("notes")
    }

    pub fn link(&self) -> Option<&str> {
        self.text("link")
    }

    pub fn reported_on(&self) -> Option<&str> {
        self.reported_on.as_deref()
    }

    pub fn files(&self) -> &Arc<Files> {
        &self.files
    }

    pub fn source_name(&self) -> &str {
        &self.source
    }

    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    pub fn is_ptx(&self) -> bool {
        matches!(self.subject, Subject::Ptx(_))
    }

    pub fn is_script(&self) -> bool {
        self.script().is_some()
    }

    pub fn script(&self) -> Option<&ScriptSpec> {
        if let Subject::Script(script) = &self.subject { Some(script) } else { None }
    }

    /// An error for a script, from a tool that works on one kernel's source.
    pub fn refuse_script(&self, tool: &str) -> Result<(), ReproError> {
        let message = format!(
            "a script builds and launches its own kernels, so {tool}. Capture one of its launches \
             (`warpdiff capture`, or Capture on a cell's page) and use that repro, or name the `kernel` in its string"
        );
        if self.is_script() { Err(ReproError::new("source", message)) } else { Ok(()) }
    }

    /// A script is one too.
    pub fn is_program(&self) -> bool {
        self.program().is_some()
    }

    pub fn program(&self) -> Option<&ProgramSpec> {
        match &self.subject {
            Subject::Program(program) | Subject::Script(ScriptSpec { program, .. }) => Some(program),
            Subject::Kernel(_) | Subject::Ptx(_) => None,
        }
    }

    /// An error for a subject that makes its own launches.
    pub(crate) fn launch(&self) -> Result<&LaunchSpec, ReproError> {
        match &self.subject {
            Subject::Kernel(launch) | Subject::Ptx(launch) => Ok(launch),
            Subject::Program(_) => Err(ReproError::new("source", "a whole program makes its own launches")),
            Subject::Script(_) => Err(ReproError::new("source", "a script makes its own launches")),
        }
    }

    /// The fields whose values are ours, and which nobody has confirmed.
    pub fn guessed(&self) -> &[String] {
        &self.guessed
    }

    pub fn reference_name(&self) -> Option<&str> {
        self.reference.as_deref()
    }

    pub fn symbol_names(&self) -> Vec<String> {
        self.launch().into_iter().flat_map(|it| &it.symbols).map(|symbol| symbol.name.clone()).collect()
    }

    pub fn axes(&self) -> &Axes {
        &self.axes
    }

    /// Launches per GPU cell.
    pub fn repeat(&self) -> u32 {
        self.repeat
    }

    /// Per GPU cell, without compiling.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }
}

/// Text, or a table such as `{ card = "RTX 3080", toolkit = "12.1" }`.
fn environment(field: &Field) -> Result<String, ReproError> {
    match field.open_table() {
        Ok(table) => {
            let parts: Result<Vec<&str>, _> = table.entries().map(|(_, part)| part.text()).collect();
            Ok(parts?.join(", "))
        }
        Err(_) => field.text().map(str::to_owned),
    }
}

fn timeout(table: &Table) -> Result<Duration, ReproError> {
    let seconds = table.read("timeout", |field| match field.constant()?.as_f64() {
        seconds if seconds > 0.0 && seconds <= 600.0 => Ok(seconds),
        _ => Err(field.expected("seconds, more than 0 and at most 600")),
    })?;
    Ok(Duration::from_secs_f64(seconds.unwrap_or(10.0)))
}
