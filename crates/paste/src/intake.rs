//! From a paste to a repro, and from a repro to what its compiler sees.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Map, Value};
use warpdiff_repro::report::Mend;
use warpdiff_repro::{Files, Repro, ReproError, reported_targets};
use warpdiff_syntax::cpp::includes::Include;
use warpdiff_syntax::flags::{Role, definitions, macro_name, values_of};

use crate::complete::Survey;
use crate::edit::{Notes, quoted};
use crate::extract::{self, Purpose};
use crate::options::Commands;
use crate::python::{SCRIPT_NAME, Script, as_script};
use crate::text::{self, Unwrapped, characters};
use crate::{import, project, script, standard_headers};

/// A longer source is compiled as it is. Reading one takes about a hundred times its size, at worst.
pub(crate) const MAX_READ_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    Kernel,
    /// It has a `main()`, and no kernel was asked for.
    Program,
    /// It is Python, and no kernel was asked for.
    Script,
    Ptx,
    /// Nothing in it can be run; [`Inspection::mends`] says why.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KernelName {
    pub name: String,
    pub line: u32,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    pub kind: Kind,
    /// A name to keep the paste under.
    pub source_name: String,
    pub kernels: Vec<KernelName>,
    /// With `source` and the paste itself as that file, these make a repro. `guessed` lists those that are made up.
    pub fields: Map<String, Value>,
    /// What a run will change in the paste.
    pub mends: Vec<Mend>,
    #[serde(skip)]
    pub(crate) has_prose: bool,
}

/// A repro as it is to be compiled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Intake {
    pub repro: Repro,
    pub mends: Vec<Mend>,
    /// Whether C++ that might have compiled as it stood was set aside or supplied.
    pub is_cut: bool,
}

impl Intake {
    pub fn as_it_is(repro: Repro) -> Self {
        Self { repro, mends: Vec::new(), is_cut: false }
    }
}

/// Reads a paste for `kernel`, or else for the kernel that it launches, or else for its first.
pub fn inspect(text: &str, kernel: Option<&str>) -> Inspection {
    let mut fields: Map<String, Value> = kernel.map(|name| ("kernel".to_owned(), name.into())).into_iter().collect();
    if text.len() > MAX_READ_BYTES {
        let message = format!(
            "A source of more than {} MiB is compiled as it is. Describe its arguments yourself.",
            MAX_READ_BYTES >> 20
        );
        let (kind, source_name) =
            if warpdiff_syntax::ptx::is_ptx(text) { (Kind::Ptx, "kernel.ptx") } else { (Kind::Unknown, "kernel.cu") };
        let mends = vec![Mend { file: source_name.to_owned(), line: None, message }];
        return Inspection {
            kind,
            source_name: source_name.to_owned(),
            kernels: Vec::new(),
            fields,
            mends,
            has_prose: false,
        };
    }
    let mut files = Files::from([("kernel.cu".to_owned(), text.into())]);
    let reading = Reading::new("kernel.cu", &fields, &files);
    let script = Script::read("", text);
    let is_script = script.is_some();
    if let Some(mut script) = script.filter(|_| kernel.is_none()) {
        script.mends.iter_mut().for_each(|mend| mend.file = SCRIPT_NAME.to_owned());
        return Inspection {
            kind: Kind::Script,
            source_name: SCRIPT_NAME.to_owned(),
            kernels: if reading.paste.script.is_some() { reading.kernels } else { Vec::new() },
            fields: script.additions(&fields),
            has_prose: !script.prose.trim().is_empty(),
            mends: script.mends,
        };
    }
    let has_prose = reading.paste.has_prose;
    let source_name = match (&reading.paste, reading.kind) {
        _ if is_script => SCRIPT_NAME,
        (Unwrapped { has_prose: true, .. }, _) => "report.md",
        (Unwrapped { script: Some(_), .. }, _) => SCRIPT_NAME,
        (_, Kind::Ptx) => "kernel.ptx",
        _ => "kernel.cu",
    };
    fields.extend(reading.additions.clone());
    // A script's other kernels are in strings that the chosen one leaves out.
    let lists_all = kernel.is_none() || (reading.paste.script.is_none() && !reading.paste.has_prose);
    let kernels =
        if lists_all { reading.kernels.clone() } else { Reading::new("kernel.cu", &Map::new(), &files).kernels };
    let kind = reading.kind;
    let problem = reading.problem().map(|why| Mend {
        file: String::new(),
        line: None,
        message: format!("Nothing to run: {why}."),
    });
    let (mut mends, _) = reading.mend(&fields, &[], &mut files);
    mends.extend(problem);
    mends.iter_mut().for_each(|mend| mend.file = source_name.to_owned());
    Inspection { kind, source_name: source_name.to_owned(), kernels, fields, mends, has_prose }
}

/// Adds what a repro leaves out and its source implies. Arguments are guessed only if it has no `args`.
pub fn complete(repro: &Repro) -> Result<Repro, ReproError> {
    let repro = &as_project(repro)?;
    if let Some(script) = Script::of(repro) {
        return rebuild(repro, script.additions(repro.fields()), Files::clone(repro.files()));
    }
    match read(repro)? {
        Some(reading) if !reading.additions.is_empty() => {
            rebuild(repro, reading.additions, Files::clone(repro.files()))
        }
        _ => Ok(repro.clone()),
    }
}

/// The completed repro, with its sources mended. Preparing that again changes nothing.
pub fn prepare(repro: &Repro) -> Result<Intake, ReproError> {
    let repro = &as_project(repro)?;
    if let Some(script) = Script::of(repro) {
        let additions = script.additions(repro.fields());
        let (files, mends) = script.mend(repro);
        return Ok(Intake { repro: rebuild(repro, additions, files)?, mends, is_cut: false });
    }
    let Some(reading) = read(repro)? else {
        return Ok(Intake::as_it_is(repro.clone()));
    };
    let (additions, mut files) = (reading.additions.clone(), Files::clone(repro.files()));
    let mut fields = repro.fields().clone();
    fields.extend(additions.clone());
    let (mut mends, is_cut) = reading.mend(&fields, &repro.symbol_names(), &mut files);
    if let Some(Value::Array(rows)) = additions.get("args") {
        let message = format!("The repro has no `args`, so these were made for it: {}.", described(rows, &fields));
        mends.push(Mend { file: repro.source_name().to_owned(), line: None, message });
    }
    if let Some(name) = repro.reference_name().filter(|name| *name != repro.source_name()) {
        mends.extend(mend_characters(name, &mut files));
    }
    let is_same = additions.is_empty() && files == **repro.files();
    Ok(Intake { repro: if is_same { repro.clone() } else { rebuild(repro, additions, files)? }, mends, is_cut })
}

/// `x[n], a = 2.0`, with the params' values first.
fn described(rows: &[Value], fields: &Map<String, Value>) -> String {
    let plain = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let params = fields.get("params").and_then(Value::as_object).into_iter().flatten();
    let row = |row: &Value| match (row.get("len"), row.get("value").filter(|value| value.is_number())) {
        (Some(len), _) => Some(format!("{}[{}]", plain(&row["name"]), plain(len))),
        (_, value) => value.map(|value| format!("{} = {value}", plain(&row["name"]))),
    };
    params
        .map(|(name, value)| format!("{name} = {value}"))
        .chain(rows.iter().filter_map(row))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Unpacked, with a script's source named as one, and with a program's other units and data files named.
pub fn as_project(sent: &Repro) -> Result<Repro, ReproError> {
    let repro = as_script(import::unpacked(sent).unwrap_or_else(|| Ok(sent.clone()))?);
    match project::additions(&repro) {
        additions if additions.is_empty() => Ok(repro),
        additions => rebuild(&repro, additions, Files::clone(repro.files())),
    }
}

/// A script's repro with the fields of the kernel that it launches first, if a string holds one.
pub(crate) fn with_first_kernel(script: &Repro) -> Option<Repro> {
    let additions = read(script).ok()??.additions;
    rebuild(script, additions, Files::clone(script.files())).ok().filter(|repro| !repro.is_program())
}

fn rebuild(repro: &Repro, additions: Map<String, Value>, files: Files) -> Result<Repro, ReproError> {
    let mut fields = repro.fields().clone();
    fields.extend(additions);
    Repro::new(fields.into(), files)
}

fn read(repro: &Repro) -> Result<Option<Reading>, ReproError> {
    // A project is compiled as it is. What one file seems to lack may be in another, or come from its build file.
    if repro.is_project() || repro.files()[repro.source_name()].len() > MAX_READ_BYTES {
        return Ok(None);
    }
    let reading = Reading::new(repro.source_name(), repro.fields(), repro.files());
    let is_wrapped = reading.paste.script.is_some() || repro.source_name().ends_with(".md");
    // C++ in which we see no kernel may still have one, which is for the compiler to say.
    let may_hide_one = || {
        let is_blank = repro.files()[repro.source_name()].text().trim().is_empty();
        let mut texts =
            repro.files().values().map(|file| file.text()).chain(flag_sets(repro.fields()).into_iter().map(Into::into));
        is_blank || kernel_of(repro.fields()).is_some() || texts.any(|text| text.contains("global"))
    };
    match reading.problem().filter(|_| is_wrapped || !may_hide_one()) {
        Some(why) => Err(ReproError::new("source", why)),
        None => Ok(Some(reading)),
    }
}

fn mend_characters(name: &str, files: &mut Files) -> Vec<Mend> {
    let mut notes = Notes::new(name);
    let Some(file) = files.get(name).filter(|file| file.len() <= MAX_READ_BYTES) else { return Vec::new() };
    let mended = characters::mend(file.text().into_owned(), &mut notes);
    let mends = notes.finish();
    if !mends.is_empty() {
        files.insert(name.to_owned(), mended.into());
    }
    mends
}

struct Reading {
    source: String,
    paste: Unwrapped,
    notes: Vec<Mend>,
    outside: HashSet<String>,
    kind: Kind,
    kernels: Vec<KernelName>,
    additions: Map<String, Value>,
}

fn kernel_of(fields: &Map<String, Value>) -> Option<&str> {
    fields.get("kernel")?.as_str().map(str::trim).filter(|name| !name.is_empty() && name.len() < 2000)
}

fn flag_sets(fields: &Map<String, Value>) -> Vec<&str> {
    match fields.get("flags") {
        Some(Value::Array(sets)) => sets.iter().filter_map(Value::as_str).collect(),
        other => other.and_then(Value::as_str).into_iter().collect(),
    }
}

fn words_of(set: &str) -> Vec<String> {
    shlex::split(set).unwrap_or_default()
}

fn macros_of(text: &str) -> impl Iterator<Item = String> {
    let names = text.lines().filter_map(|line| {
        line.trim_start()
            .strip_prefix('#')?
            .trim_start()
            .strip_prefix("define")?
            .trim_start()
            .split(['(', ' ', '\t'])
            .next()
    });
    names.map(str::to_owned)
}

/// The lines of a paste that are blank in its code, less those of other listings.
fn prose_of(pasted: &str, code: &str) -> String {
    let lines = pasted.lines().zip(code.lines().chain(std::iter::repeat("")));
    let prose = lines.filter(|(line, code)| code.trim().is_empty() && !line.trim_end().ends_with(';'));
    prose.map(|(line, _)| line).collect::<Vec<_>>().join("\n")
}

impl Reading {
    fn new(source: &str, fields: &Map<String, Value>, files: &Files) -> Self {
        let (pasted, wanted) = (files[source].text(), kernel_of(fields));
        let names = |words: &[String]| -> Vec<String> {
            definitions(words).iter().map(|(name, _)| macro_name(name).to_owned()).collect()
        };
        let own_sets: Vec<Vec<String>> = flag_sets(fields).into_iter().map(words_of).collect();
        let mut outside: HashSet<String> = own_sets.iter().flat_map(|words| names(words)).collect();
        let units = if files.len() > 1 {
            extract::with_headers(source, &pasted, files).unwrap_or_default()
        } else {
            Vec::new()
        };
        let headers: Vec<&str> = units.iter().skip(1).map(|(_, text)| text.as_str()).collect();
        outside.extend(headers.iter().flat_map(|text| macros_of(text)));
        if !headers.is_empty() {
            outside.extend(macros_of(&pasted));
        }
        let mut notes = Notes::new(source);
        let paste = text::unwrap(&pasted, wanted, &outside, &mut notes);
        let commands = match &paste.script {
            Some(script) => Commands::of_words(&script::flags(script)),
            None => Commands::in_text(&pasted, paste.has_prose),
        };
        let words = own_sets.first().cloned().unwrap_or_else(|| commands.first_words(files));
        outside.extend(names(&words));
        let macros: String =
            definitions(&words).iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
        let survey = match warpdiff_syntax::ptx::is_ptx(&paste.code) {
            true => Survey::of_ptx(&paste.code, wanted),
            false => Survey::of_cuda(&paste, &(macros + &headers.join("\n")), wanted, &outside),
        };
        let (kind, kernels) = (survey.kind, survey.kernels.clone());
        let is_sketch = survey.sketched_at.is_some();
        if is_sketch {
            notes.add(survey.sketched_at, "`main()` is only a sketch, so the kernel is run alone.");
        }
        let mut additions = survey.additions(fields);
        let is_program =
            kind == Kind::Program && fields.get("args").and_then(Value::as_array).is_none_or(Vec::is_empty);
        commands.add_to(&mut additions, fields, is_program, files, &mut notes);
        if paste.has_prose && !fields.contains_key("reported_on") && !additions.contains_key("reported_on") {
            let targets = reported_targets(&prose_of(&pasted, &paste.code));
            additions.extend((!targets.is_empty()).then(|| ("reported_on".to_owned(), targets.join(", ").into())));
        }
        // The only kernel needs no name, unless something else could be taken for it.
        let is_plain = |name: &Value| kernels.len() == 1 && *name == kernels[0].name && !is_sketch;
        if !additions.contains_key("args") && paste.script.is_none() && additions.get("kernel").is_some_and(is_plain) {
            additions.shift_remove("kernel");
        }
        for (key, what) in [("block", "block shape"), ("flags", "flags")] {
            let is_guessed =
                additions.get("guessed").and_then(Value::as_array).is_some_and(|paths| paths.contains(&key.into()));
            if let Some(value) = additions.get(key).filter(|_| !is_guessed) {
                let first = value.as_array().and_then(|all| all.iter().find(|one| *one != "")).unwrap_or(value);
                notes.add(
                    None,
                    format!(
                        "Took the {what} {} from the paste.",
                        quoted(&first.as_str().map_or(first.to_string(), str::to_owned))
                    ),
                );
            }
        }
        Self { source: source.to_owned(), paste, notes: notes.finish(), outside, kind, kernels, additions }
    }

    fn problem(&self) -> Option<&'static str> {
        let general = "it has no `__global__` function, no `main()` and no PTX, and is no Python script";
        let of_script =
            "no string in this script holds a `__global__` function. Leave out `kernel` and `args` to run it whole";
        (self.kind == Kind::Unknown).then_some(if self.paste.script.is_some() { of_script } else { general })
    }

    /// `fields` are the completed ones. Returns the mends, and [`Intake::is_cut`].
    fn mend(self, fields: &Map<String, Value>, symbols: &[String], files: &mut Files) -> (Vec<Mend>, bool) {
        let kernel = kernel_of(fields);
        let (mut paste, mut mends) = (self.paste, self.notes);
        if paste.script.is_some() && self.kernels.len() > 1 {
            paste = text::unwrap(&files[&self.source].text(), kernel, &self.outside, &mut Notes::new(&self.source));
        }
        let was_code = paste.code == files[&self.source].text().replace("\r\n", "\n");
        if !was_code {
            files.insert(self.source.clone(), paste.code.as_str().into());
        }
        let units =
            |files: &Files| extract::with_headers(&self.source, &paste.code, files).filter(|_| self.kind != Kind::Ptx);
        for (name, _) in units(files).unwrap_or_default().iter().skip(1) {
            mends.extend(mend_characters(name, files));
        }
        let flags = flag_sets(fields).join(" ");
        let only = if let [only] = &self.kernels[..] { Some(only.name.as_str()) } else { None };
        let purpose = Purpose {
            is_program: self.kind == Kind::Program
                && fields.get("args").and_then(Value::as_array).is_none_or(Vec::is_empty),
            kernel: kernel.or(only),
            named: format!(
                "{} {} {}",
                kernel.or(only).unwrap_or_default(),
                symbols.join(" "),
                flags.replace(['"', '\'', '/'], " ")
            ),
            has_include_path: !values_of(&words_of(&flags), Role::SearchPath).is_empty(),
            outside: &self.outside,
        };
        let cuts = units(files).map(|units| extract::set_aside(&units, &purpose, files)).unwrap_or_default();
        let mut notes = Notes::new(&self.source);
        // A program with some includes may get the rest through those, so there the compiler is asked first.
        if purpose.is_program && Include::all(&paste.code).next().is_none() {
            let supplied = standard_headers::supply(&files[&self.source].text(), &mut notes);
            files.extend(supplied.map(|text| (self.source.clone(), text.into())));
        }
        let cuts = [cuts, notes.finish()].concat();
        let is_cut = paste.is_doubtful || (was_code && !cuts.is_empty());
        ([mends, cuts].concat(), is_cut)
    }
}
