//! Makes a repro of whatever was sent. What it is, is told by its contents and not by its name.

mod archive;
mod disk;
mod explorer;
mod folder;
mod surroundings;

use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use warpdiff_repro::{Bytes, Files, Overrides, Repro, ReproError, toml_to_json};

pub use self::surroundings::with_surroundings;
use crate::text::markdown;
use crate::{Kind, complete, inspect, project};

/// Of what is sent, before it is unpacked.
pub const MAX_UPLOAD_BYTES: usize = 64 << 20;
const MAX_REPORT_BYTES: usize = 1 << 20;
const MAX_ROUNDS: usize = 8;

/// A repro's fields and files, not yet checked.
struct Draft {
    fields: Map<String, Value>,
    files: Files,
}

impl Draft {
    fn of_source(name: &str, contents: Bytes) -> Self {
        Self {
            fields: Map::from_iter([("source".to_owned(), name.into())]),
            files: [(name.to_owned(), contents)].into(),
        }
    }

    fn finish(mut self, overrides: &Overrides) -> Result<Repro, ReproError> {
        overrides.apply(&mut self.fields);
        complete(&Repro::new(self.fields.into(), self.files)?)
    }
}

/// Takes a `.zip`, `.tar` or `.tar.gz`, a Compiler Explorer state or link, an issue's Markdown, or one source.
/// `name` may be empty. Nothing is fetched, and nothing is written.
pub fn import(name: &str, contents: &[u8]) -> Result<Repro, ReproError> {
    import_with(name, contents, Files::new())
}

/// The same, with headers, modules or data that came beside it.
pub fn import_with(name: &str, contents: &[u8], mut beside: Files) -> Result<Repro, ReproError> {
    let Draft { fields, files } = draft(name, contents)?;
    beside.extend(files);
    Draft { fields, files: beside }.finish(&Overrides::default())
}

/// Finds the repro among files, as among those of an archive.
pub fn import_files(files: Files) -> Result<Repro, ReproError> {
    folder::draft(files).map_err(|why| ReproError::new("files", why))?.finish(&Overrides::default())
}

/// The same from a path, which may also be a `repro.toml`, a folder, a source with headers beside it, or a link.
/// An override of `guessed` holds for the guesses made here too, so an empty one confirms them.
pub fn load(path: &Path, overrides: &Overrides) -> Result<Repro, ReproError> {
    let repro = open(path, overrides)?;
    let Some(guessed) = overrides.fields.get("guessed") else { return Ok(repro) };
    let mut fields = repro.fields().clone();
    fields.insert("guessed".to_owned(), guessed.clone());
    Repro::new(fields.into(), Files::clone(repro.files()))
}

fn open(path: &Path, overrides: &Overrides) -> Result<Repro, ReproError> {
    let shown = path.to_string_lossy();
    if shown.contains("://") && !path.exists() {
        return draft("link", shown.as_bytes())?.finish(overrides);
    }
    if !path.is_file() || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        return open_folder(path, overrides);
    }
    let unreadable = |why: std::io::Error| ReproError::new(&*shown, format!("cannot be read: {why}"));
    let file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MAX_UPLOAD_BYTES as u64 {
        return Err(too_large(&shown));
    }
    let mut contents = Vec::new();
    file.take(MAX_UPLOAD_BYTES as u64 + 1).read_to_end(&mut contents).map_err(unreadable)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match draft(&name, &contents)? {
        // A lone source, whose headers may lie beside it.
        Draft { fields, files } if fields.len() == 1 && files.get(&*name).is_some_and(|file| **file == contents) => {
            with_other_units(path, overrides, false)
        }
        _ if !overrides.include_dirs.is_empty() => {
            Err(ReproError::new("-I", "this needs a folder; make one with `warpdiff import`"))
        }
        draft => draft.finish(overrides),
    }
}

/// `path` is a folder, or its `repro.toml`.
fn open_folder(path: &Path, overrides: &Overrides) -> Result<Repro, ReproError> {
    let manifest = if path.is_dir() { path.join("repro.toml") } else { path.to_owned() };
    let is_small = manifest.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_REPORT_BYTES as u64);
    let text = is_small.then(|| std::fs::read(&manifest).ok()).flatten().map(Bytes::from);
    let fields = text.and_then(|text| toml_to_json(&text.text()).ok()?.as_object().cloned());
    let error = |why: String| ReproError::new(path.display().to_string(), why);
    // A build file may read any file, so all of them travel.
    let draft = match fields.filter(|fields| fields.contains_key("build")) {
        Some(fields) => {
            let mut files = disk::everything(&folder_of(path)).map_err(error)?;
            files.remove("repro.toml");
            Draft { fields, files }
        }
        None if path.is_dir() && !manifest.exists() => disk::everything(path).and_then(folder::draft).map_err(error)?,
        None => return with_other_units(path, overrides, true),
    };
    if !overrides.include_dirs.is_empty() {
        return Err(ReproError::new(
            "-I",
            "this needs a repro.toml with no `build`; or copy the headers into the folder",
        ));
    }
    draft.finish(overrides)
}

fn folder_of(path: &Path) -> PathBuf {
    if path.is_dir() { path.to_owned() } else { Path::new(".").join(path).with_file_name("") }
}

/// Loads a repro together with the files around it that define what its program only declares.
fn with_other_units(path: &Path, overrides: &Overrides, in_subfolders: bool) -> Result<Repro, ReproError> {
    let repro = Repro::load_with(path, overrides)?;
    let is_open = repro.is_program() && !repro.is_script() && !repro.fields().contains_key("sources");
    if !is_open || !project::wants_other_units(repro.source_name(), repro.files()) {
        return complete(&repro);
    }
    let (around, mut overrides, mut repro) = (disk::units(&folder_of(path), in_subfolders), overrides.clone(), repro);
    // The headers of a new unit are read with it, and may declare more.
    for _ in 0..MAX_ROUNDS {
        let mut files = around.clone();
        files.extend(Files::clone(repro.files()));
        let units = project::other_units(repro.source_name(), &files);
        if repro.program().is_none_or(|program| program.sources == units) {
            break;
        }
        overrides.fields.insert("sources".to_owned(), units.into());
        repro = Repro::load_with(path, &overrides)?;
    }
    complete(&repro)
}

/// The repro in an archive that was sent as a source, with the fields that came beside it. None for any other source.
pub(crate) fn unpacked(sent: &Repro) -> Option<Result<Repro, ReproError>> {
    let name = sent.source_name();
    let draft = archive::unpack(name, &sent.files()[name])?.and_then(folder::draft);
    Some(draft.map_err(|why| ReproError::new("source", why)).and_then(|mut draft| {
        draft.fields.extend(sent.fields().clone().into_iter().filter(|(key, _)| key != "source"));
        draft.files.extend(Files::clone(sent.files()).into_iter().filter(|(other, _)| other != name));
        Repro::new(draft.fields.into(), draft.files)
    }))
}

fn too_large(name: &str) -> ReproError {
    ReproError::new(
        name,
        format!("it is larger than {} MiB; leave out what the repro does not need", MAX_UPLOAD_BYTES >> 20),
    )
}

fn draft(name: &str, contents: &[u8]) -> Result<Draft, ReproError> {
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let error = |why: String| ReproError::new(if name.is_empty() { "import" } else { name }, why);
    if contents.len() > MAX_UPLOAD_BYTES {
        return Err(too_large(&error(String::new()).field));
    }
    if let Some(files) = archive::unpack(name, contents) {
        return folder::draft(files.map_err(error)?).map_err(error);
    }
    let contents = Bytes::from(contents);
    let text = contents.text();
    if text.contains('\0') {
        return Err(error("this is not text, a .zip or a .tar.gz".to_owned()));
    }
    if let Some(state) = explorer::state(&text) {
        return explorer::draft(&state.map_err(error)?).map_err(error);
    }
    let inspection = inspect(&text, None);
    if let (Kind::Unknown, Some(link)) = (inspection.kind, explorer::link_in(&text)) {
        return explorer::draft(&explorer::decode(link).map_err(error)?).map_err(error);
    }
    let is_named = name.contains('.') && !name.starts_with(['-', '.']);
    if inspection.kind == Kind::Unknown && !is_named {
        return Err(error(inspection.mends.last().map(|mend| mend.message.clone()).unwrap_or_default()));
    }
    let mut draft = Draft::of_source(if is_named { name } else { &inspection.source_name }, contents.clone());
    if inspection.has_prose && !warpdiff_repro::is_python_file(name) && text.len() <= MAX_REPORT_BYTES {
        describe_report(&text.replace("\r\n", "\n"), &mut draft.fields);
    }
    Ok(draft)
}

/// An issue's title, and the fields of any `repro.toml` that it quotes.
fn describe_report(text: &str, fields: &mut Map<String, Value>) {
    let title = text.trim_start().lines().next().and_then(|line| line.strip_prefix("# "));
    fields.extend(title.map(|title| ("title".to_owned(), title.trim().chars().take(200).collect::<String>().into())));
    let listings =
        markdown::listings(text).into_iter().filter(|listing| ["toml", ""].contains(&listing.language.as_str()));
    let manifest = listings
        .filter_map(|listing| toml_to_json(&listing.text).ok())
        .find(|table| table.get("source").or(table.get("args")).is_some());
    if let Some(Value::Object(manifest)) = manifest {
        fields.extend(manifest.into_iter().filter(|(key, _)| key != "source"));
    }
}
