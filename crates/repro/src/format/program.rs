//! The fields of a whole program, and how one is told from a kernel.

use std::collections::HashSet;

use regex_lite::{Regex, RegexBuilder};
use warpdiff_syntax::cpp::defines_main;
use warpdiff_syntax::cpp::includes::{Include, resolve};

use super::field::{Field, Table};
use super::files::{self, Files};
use crate::{Bytes, Repro, ReproError};

const MAX_PATTERNS: usize = 50;
/// Of one program's translation units.
pub const MAX_UNITS: usize = 200;
/// Of the other files in which `main()` is looked for.
const MAX_SEARCHED_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProgramSpec {
    /// Its other translation units.
    pub sources: Vec<String>,
    /// The `CMakeLists.txt` or Makefile that says what they are instead.
    pub build: Option<String>,
    /// After the program's own name.
    pub argv: Vec<String>,
    pub stdin: Bytes,
    /// For its working folder.
    pub files: Files,
    pub ignore_lines: Vec<Regex>,
}

impl ProgramSpec {
    /// None if the repro is about one kernel: it names one or gives `args`, or it has no `main()`.
    pub(super) fn read(table: &Table, source: &str, files: &Files) -> Result<Option<Self>, ReproError> {
        let spec = Self::read_fields(table, source, files)?;
        let is_program = !is_about_a_kernel(table)? && (spec.build.is_some() || has_main(source, &spec.sources, files));
        Ok(is_program.then_some(spec))
    }

    pub(super) fn read_fields(table: &Table, source: &str, files: &Files) -> Result<Self, ReproError> {
        let data_file = |field: &Field| files::named(field, files).map(|(name, bytes)| (name.clone(), bytes.clone()));
        let spec = Self {
            sources: table.read("sources", |field| sources(field, source, files))?.unwrap_or_default(),
            build: table.read("build", |field| files::named(field, files).map(|(name, _)| name.clone()))?,
            argv: table.read("argv", argv)?.unwrap_or_default(),
            stdin: table.read("stdin", |field| stdin(field, files))?.unwrap_or_default(),
            files: table
                .get("data_files")
                .iter()
                .flat_map(Field::items)
                .map(|item| data_file(&item))
                .collect::<Result<_, _>>()?,
            ignore_lines: table.read("ignore_lines", patterns)?.unwrap_or_default(),
        };
        if spec.build.is_some() && !spec.sources.is_empty() {
            return Err(ReproError::new("sources", "the `build` file says what they are; give one or the other"));
        }
        Ok(spec)
    }
}

pub(super) fn is_about_a_kernel(table: &Table) -> Result<bool, ReproError> {
    let has_args = table.get("args").is_some_and(|args| !args.items().is_empty());
    Ok(table.text("kernel")?.is_some_and(|name| !name.trim().is_empty()) || has_args)
}

/// In one of the units, or in a header that they include.
fn has_main(source: &str, others: &[String], files: &Files) -> bool {
    let mut unread: Vec<&str> = others.iter().map(String::as_str).chain([source]).collect();
    let (mut seen, mut size): (HashSet<&str>, _) = (unread.iter().copied().collect(), 0);
    while let Some(name) = unread.pop() {
        size += if name == source { 0 } else { files[name].len() };
        if size > MAX_SEARCHED_BYTES {
            break;
        }
        let text = files[name].text();
        if defines_main(&text) {
            return true;
        }
        let beside = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        for include in (files.len() > 1).then(|| Include::all(&text)).into_iter().flatten() {
            let places = [beside, "", "include"].into_iter().filter_map(|folder| resolve(folder, include.name));
            let header = places.filter_map(|place| files.get_key_value(&place)).next().map(|(name, _)| name.as_str());
            unread.extend(header.filter(|header| seen.insert(header)));
        }
    }
    false
}

/// The source itself may be listed too.
fn sources(field: &Field, source: &str, files: &Files) -> Result<Vec<String>, ReproError> {
    let (items, mut names) = (field.items(), Vec::new());
    if items.len() > MAX_UNITS {
        return Err(field.error(format!("list at most {MAX_UNITS} files")));
    }
    for item in &items {
        let (name, _) = files::named(item, files)?;
        names.extend((name != source && !names.contains(name)).then(|| name.clone()));
    }
    Ok(names)
}

impl Repro {
    /// Whether it is a program that may have more units than its source.
    pub fn is_project(&self) -> bool {
        self.program().is_some_and(|program| program.build.is_some() || !program.sources.is_empty())
    }

    /// The program's arguments, with each param's value in place of its name in braces. Other braces stay.
    pub fn argv_at(&self, params: &[i64]) -> Vec<String> {
        let fill_in = |word: &String| {
            let values = self.axes.params.iter().zip(params);
            values.fold(word.clone(), |word, (param, value)| {
                word.replace(&format!("{{{}}}", param.name), &value.to_string())
            })
        };
        self.program().into_iter().flat_map(|program| &program.argv).map(fill_in).collect()
    }
}

/// A list, or one line to split as a shell would.
fn argv(field: &Field) -> Result<Vec<String>, ReproError> {
    if field.value.is_string() {
        return shlex::split(field.text()?).ok_or_else(|| field.error("close the quote"));
    }
    let word =
        |item: &Field| if item.value.is_number() { Ok(item.value.to_string()) } else { item.text().map(str::to_owned) };
    field.items().iter().map(word).collect()
}

/// The text itself, unless it is the name of one of the repro's files.
fn stdin(field: &Field, files: &Files) -> Result<Bytes, ReproError> {
    match field.value.as_str() {
        Some(text) => Ok(files.get(files::plain_name(text)).cloned().unwrap_or_else(|| text.into())),
        None => Ok(files::named(&field.file()?, files)?.1.clone()),
    }
}

fn patterns(field: &Field) -> Result<Vec<Regex>, ReproError> {
    let pattern = |item: &Field| {
        let built = RegexBuilder::new(item.text()?).size_limit(32 << 10).build();
        built.map_err(|why| item.error(format!("this is not a usable regular expression: {why}")))
    };
    match field.items() {
        items if items.len() > MAX_PATTERNS => Err(field.error(format!("list at most {MAX_PATTERNS} patterns"))),
        items => items.iter().map(pattern).collect(),
    }
}
