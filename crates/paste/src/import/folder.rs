//! Finds the repro among the files of an archive or a folder.

use std::collections::HashSet;

use serde_json::{Map, Value};
use warpdiff_repro::{Files, is_python_file, toml_to_json};
use warpdiff_syntax::cpp::includes::{Include, resolve};
use warpdiff_syntax::cpp::{among, defines_main};
use warpdiff_syntax::python;

use super::Draft;
use crate::edit::listed;
use crate::project::{BUILD_FILES, MAX_FILE_BYTES, extension, is_unit};
use crate::{Kind, inspect};

/// What may be the source, from the likeliest.
const SOURCES: [&[&str]; 5] = [&["cu"], &["py"], &["ptx"], &["cpp", "cc", "cxx", "c", "cuh"], &["md"]];
const EXTRAS: [&str; 4] = ["test", "bench", "example", "cmakefiles/"];
const NO_ENTRIES: &str = "setup.py conftest.py __init__.py";
const MAX_CANDIDATES: usize = 16;

fn inside(files: Files, folder: &str) -> Files {
    files.into_iter().filter_map(|(name, contents)| Some((name.strip_prefix(folder)?.to_owned(), contents))).collect()
}

pub(super) fn draft(files: Files) -> Result<Draft, String> {
    let folders = files
        .keys()
        .filter_map(|name| name.strip_suffix("repro.toml"))
        .filter(|folder| folder.is_empty() || folder.ends_with('/'));
    let mut folders: Vec<String> = folders.map(str::to_owned).collect();
    let depth = folders.iter().map(|folder| folder.matches('/').count()).min();
    folders.retain(|folder| Some(folder.matches('/').count()) == depth);
    match &folders[..] {
        [] => without_manifest(files),
        [folder] => {
            let mut files = inside(files, folder);
            let manifest = files.remove("repro.toml").unwrap_or_default();
            let fields = toml_to_json(&manifest.text()).map_err(|why| why.to_string())?;
            Ok(Draft { fields: fields.as_object().cloned().unwrap_or_default(), files })
        }
        _ => Err(format!("it holds several repros, in {}; choose one", listed(folders.iter().map(String::as_str)))),
    }
}

pub(super) fn without_manifest(files: Files) -> Result<Draft, String> {
    let first = files.keys().next().ok_or("it holds no repro.toml, and no other files")?;
    let mut folders = first.match_indices('/').map(|(end, _)| &first[..=end]);
    let common =
        folders.rfind(|folder| files.keys().all(|name| name.starts_with(folder))).unwrap_or_default().to_owned();
    let files = inside(files, &common);
    let program = program(&files)?;
    let source = program.or_else(|| script_that_builds(&files)).map_or_else(|| source(&files), Ok)?;
    let mut fields = Map::from_iter([("source".to_owned(), Value::from(source))]);
    fields.extend(program.and_then(|source| build_file(source, &files)).map(|file| ("build".to_owned(), file.into())));
    Ok(Draft { fields, files })
}

/// The outermost of those in the source's folder and above it. A `CMakeLists.txt` that begins no project is a part of one.
fn build_file(source: &str, files: &Files) -> Option<String> {
    let folders = [""].into_iter().chain(source.match_indices('/').map(|(end, _)| &source[..=end]));
    let stands_alone = |name: &String, text: String| {
        !name.ends_with("CMakeLists.txt")
            || ["project", "enable_language", "find_package"].iter().any(|it| text.contains(it))
    };
    let mut names = folders.flat_map(|folder| BUILD_FILES.map(|name| format!("{folder}{name}")));
    names.find(|name| files.get(name).is_some_and(|file| stands_alone(name, file.text().to_lowercase())))
}

fn several(names: &[&str]) -> String {
    let names = listed(names.iter().copied());
    format!("it is not clear which of {names} to run; add a repro.toml that names the `source`")
}

/// The unit with `main()`. Of several, tests and examples give way, and then those not named `main`.
fn program(files: &Files) -> Result<Option<&str>, String> {
    let texts = |wanted: fn(&str) -> bool| {
        let code = files.iter().filter(move |(name, file)| wanted(name) && file.len() <= MAX_FILE_BYTES);
        code.map(|(name, file)| (name.as_str(), file.text()))
    };
    let with_main =
        |wanted| -> Vec<&str> { texts(wanted).filter(|(_, text)| defines_main(text)).map(|(name, _)| name).collect() };
    let mut names = with_main(is_unit);
    if names.is_empty() {
        let headers = with_main(|name| among(&extension(name), "h hpp cuh"));
        let has_main =
            |it: Include| headers.iter().any(|header| header.rsplit('/').next() == it.name.rsplit('/').next());
        names = texts(is_unit)
            .filter(|(_, text)| text.lines().filter_map(Include::on).any(has_main))
            .map(|(name, _)| name)
            .collect();
    }
    let is_no_extra = |name: &str| !EXTRAS.iter().any(|word| name.to_lowercase().contains(word));
    let is_named_main = |name: &str| name.rsplit('/').next().is_some_and(|base| base.starts_with("main."));
    for is_likelier in [is_no_extra, is_named_main] {
        if names.iter().any(|name| is_likelier(name)) {
            names.retain(|name| is_likelier(name));
        }
    }
    if names.len() > 1 { Err(several(&names)) } else { Ok(names.pop()) }
}

/// Those that no other imports. A `setup.py` only builds.
fn entry_scripts(files: &Files) -> Vec<&str> {
    let scripts = || files.iter().filter(|(name, file)| is_python_file(name) && file.len() <= MAX_FILE_BYTES);
    let imported: HashSet<String> = scripts().flat_map(|(name, file)| paths_from(name, &file.text())).collect();
    let is_entry =
        |name: &&str| !imported.contains(*name) && !among(name.rsplit('/').next().unwrap_or(name), NO_ENTRIES);
    scripts().map(|(name, _)| name.as_str()).filter(is_entry).collect()
}

fn paths_from(name: &str, script: &str) -> Vec<String> {
    let beside = name.rsplit_once('/').map_or("", |(folder, _)| folder);
    let paths = python::paths_named(script).into_iter().flat_map(|path| [resolve(beside, &path), Some(path)]);
    paths.flatten().filter(|path| path != name).collect()
}

/// The only script, if it compiles one of the CUDA files itself.
fn script_that_builds(files: &Files) -> Option<&str> {
    let [only] = entry_scripts(files)[..] else { return None };
    paths_from(only, &files[only].text()).iter().any(|path| is_unit(path) && files.contains_key(path)).then_some(only)
}

fn source(files: &Files) -> Result<&str, String> {
    for extensions in SOURCES {
        let names: Vec<&str> = match extensions {
            ["py"] => entry_scripts(files),
            _ => {
                files.keys().map(String::as_str).filter(|name| extensions.contains(&extension(name).as_str())).collect()
            }
        };
        if names.len() > MAX_CANDIDATES {
            return Err(several(&names));
        }
        let mut found: Vec<(&str, Kind)> =
            names.into_iter().map(|name| (name, inspect(&files[name].text(), None).kind)).collect();
        let has_program = found.iter().any(|(_, kind)| *kind == Kind::Program);
        found.retain(|(_, kind)| if has_program { *kind == Kind::Program } else { *kind != Kind::Unknown });
        match found[..] {
            [] => {}
            [(only, _)] => return Ok(only),
            _ => return Err(several(&found.iter().map(|(name, _)| *name).collect::<Vec<_>>())),
        }
    }
    Err(format!(
        "none of {} is a repro.toml, a script, or has a kernel or a `main()`",
        listed(files.keys().map(String::as_str))
    ))
}
