//! Finds the repro among an archive's files.

use serde_json::{Map, Value};
use warpdiff_repro::{Files, toml_to_json};

use super::Draft;
use crate::edit::listed;
use crate::{Kind, inspect};

/// What may be the source, from the likeliest.
const SOURCES: [&[&str]; 5] = [&["cu"], &["py"], &["ptx"], &["cpp", "cc", "cxx", "c", "cuh"], &["md"]];
const NOT_DATA: [&str; 7] = ["h", "hpp", "inl", "o", "exe", "sh", "cmake"];
const MAX_CANDIDATES: usize = 16;

fn extension(name: &str) -> String {
    name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default()
}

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
        _ => Err(format!(
            "the archive holds several repros, in {}; pack one",
            listed(folders.iter().map(String::as_str))
        )),
    }
}

pub(super) fn without_manifest(files: Files) -> Result<Draft, String> {
    let first = files.keys().next().ok_or("the archive holds no files")?;
    let mut folders = first.match_indices('/').map(|(end, _)| &first[..=end]);
    let common =
        folders.rfind(|folder| files.keys().all(|name| name.starts_with(folder))).unwrap_or_default().to_owned();
    let files = inside(files, &common);
    let (source, kind) = source(&files)?;
    let mut fields = Map::from_iter([("source".to_owned(), Value::from(source))]);
    let is_data = |name: &&String| {
        let extension = extension(name);
        !SOURCES.concat().contains(&extension.as_str())
            && !NOT_DATA.contains(&extension.as_str())
            && !name.starts_with('.')
    };
    let data: Vec<&str> = files.keys().filter(is_data).map(String::as_str).collect();
    if kind == Kind::Program && !data.is_empty() {
        fields.insert("data_files".to_owned(), data.into());
    }
    Ok(Draft { fields, files })
}

fn source(files: &Files) -> Result<(&str, Kind), String> {
    let several = |names: &[&str]| {
        format!(
            "it is not clear which of {} to run; add a repro.toml that names the `source`",
            listed(names.iter().copied())
        )
    };
    for extensions in SOURCES {
        let names: Vec<&str> =
            files.keys().map(String::as_str).filter(|name| extensions.contains(&extension(name).as_str())).collect();
        if names.len() > MAX_CANDIDATES {
            return Err(several(&names));
        }
        let mut found: Vec<(&str, Kind)> =
            names.into_iter().map(|name| (name, inspect(&files[name].text(), None).kind)).collect();
        let has_program = found.iter().any(|(_, kind)| *kind == Kind::Program);
        found.retain(|(_, kind)| if has_program { *kind == Kind::Program } else { *kind != Kind::Unknown });
        match found[..] {
            [] => {}
            [only] => return Ok(only),
            _ => return Err(several(&found.iter().map(|(name, _)| *name).collect::<Vec<_>>())),
        }
    }
    Err(format!("none of {} is a repro.toml, or has a kernel or a `main()`", listed(files.keys().map(String::as_str))))
}
