//! Reads a repro from disk, with the files that it names and those that they include.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use warpdiff_syntax::cpp::includes::{Include, resolve};
use warpdiff_syntax::flags::{Role, values_of};
use warpdiff_syntax::python;

use super::document::toml_to_json;
use super::files::{self, Files, MAX_FILES, MAX_FILES_BYTES};
use super::{Repro, field::Field, is_python_file};
use crate::{Bytes, ReproError};

/// What a command line changes in a repro as it is read.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// These replace the file's own.
    pub fields: Map<String, Value>,
    /// Headers found in the Nth travel under `include/N/`, which is added to each set of flags.
    pub include_dirs: Vec<PathBuf>,
}

impl Repro {
    /// `path` is a `repro.toml`, its folder, or a lone source file.
    pub fn load(path: &Path) -> Result<Self, ReproError> {
        Self::load_with(path, &Overrides::default())
    }

    pub fn load_with(path: &Path, overrides: &Overrides) -> Result<Self, ReproError> {
        let path = if path.is_dir() { path.join("repro.toml") } else { path.to_owned() };
        let error = |why: String| ReproError::new(path.display().to_string(), why);
        let bytes = read(&path).map_err(error)?;
        let mut document = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "toml" => toml_to_json(&bytes.text())?,
            _ => json!({ "source": path.file_name().unwrap_or_default().to_string_lossy() }),
        };
        if let Some(fields) = document.as_object_mut() {
            overrides.apply(fields);
        }
        let mount = |prefix: String, folder: &Path| match folder.canonicalize() {
            Ok(real) => Ok((prefix, real)),
            Err(why) => Err(ReproError::new(folder.display().to_string(), format!("cannot be read: {why}"))),
        };
        let headers =
            overrides.include_dirs.iter().enumerate().map(|(at, folder)| mount(format!("include/{at}/"), folder));
        let own = mount(String::new(), &Path::new(".").join(&path).with_file_name(""));
        let mut folder =
            Folder { mounts: headers.chain([own]).collect::<Result<_, _>>()?, files: Files::new(), size: 0 };
        folder.gather(&document)?;
        Self::new(document, folder.files)
    }
}

impl Overrides {
    pub fn apply(&self, document: &mut Map<String, Value>) {
        if self.fields.contains_key("block") {
            document.shift_remove("block_found");
        }
        document.extend(self.fields.clone());
        if !self.include_dirs.is_empty() {
            let added: String = (0..self.include_dirs.len()).map(|at| format!(" -Iinclude/{at}")).collect();
            let extend =
                |set: &Value| set.as_str().map_or_else(|| set.clone(), |set| format!("{set}{added}").trim().into());
            let sets = document.entry("flags").or_insert("".into());
            *sets = sets.as_array().map_or_else(|| extend(sets), |sets| sets.iter().map(extend).collect());
        }
    }
}

fn read(path: &Path) -> Result<Bytes, String> {
    let unreadable = |why: std::io::Error| format!("cannot be read: {why}");
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err("is not a plain file".to_owned());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILES_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() > MAX_FILES_BYTES { Err(format!("is too large: {}", files::too_large())) } else { Ok(bytes.into()) }
}

struct Folder {
    /// Where on disk the names with each prefix are. The last is the repro's own folder, with none.
    mounts: Vec<(String, PathBuf)>,
    files: Files,
    size: usize,
}

impl Folder {
    fn gather(&mut self, document: &Value) -> Result<(), ReproError> {
        let table = Field { path: String::new(), value: document }.open_table()?;
        let mut unscanned = Vec::new();
        for field in ["source", "reference"].into_iter().filter_map(|key| table.get(key)) {
            unscanned.push(self.add_named(&field)?);
        }
        for field in table.get("sources").iter().flat_map(Field::items) {
            unscanned.push(self.add_named(&field)?);
        }
        for field in table.get("data_files").iter().flat_map(Field::items) {
            self.add_named(&field)?;
        }
        for field in ["args", "symbols", "stdin"].into_iter().filter_map(|key| table.get(key)) {
            self.add_data_files(&field)?;
        }
        let stdin = table.get("stdin").filter(|field| field.text().is_ok_and(|name| self.has(files::plain_name(name))));
        stdin.iter().try_for_each(|field| self.add_named(field).map(drop))?;
        let search_path = flag_values(table.get("flags"), Role::SearchPath);
        for header in flag_values(table.get("flags"), Role::PreInclude) {
            self.add_header("", &header, &search_path, &mut unscanned).map_err(|why| ReproError::new("flags", why))?;
        }
        while let Some(name) = unscanned.pop() {
            let beside = name.rsplit_once('/').map_or("", |(folder, _)| folder);
            let contents = self.files[&name].clone();
            for included in Include::all(&contents.text().replace('\r', "\n")) {
                self.add_header(beside, included.name, &search_path, &mut unscanned)
                    .map_err(|why| ReproError::new(&name, why))?;
            }
            for path in is_python_file(&name).then(|| python::paths_named(&contents.text())).into_iter().flatten() {
                self.add_header(beside, &path, &[], &mut unscanned).map_err(|why| ReproError::new(&name, why))?;
            }
        }
        Ok(())
    }

    /// Takes every file that the name may mean, and puts the new ones in `added`.
    fn add_header(
        &mut self,
        beside: &str,
        name: &str,
        search_path: &[String],
        added: &mut Vec<String>,
    ) -> Result<(), String> {
        let folders = [beside, ""].into_iter().chain(search_path.iter().map(String::as_str));
        for candidate in folders.filter_map(|folder| resolve(folder, name)) {
            if !self.files.contains_key(&candidate) && self.has(&candidate) {
                self.add(&candidate)?;
                added.push(candidate);
            }
        }
        Ok(())
    }

    /// Every `file` at any depth: a buffer's own, its `expect`'s, and those of a struct's fields.
    fn add_data_files(&mut self, field: &Field) -> Result<(), ReproError> {
        if let Some(list) = field.value.as_array() {
            let has_tables = list.iter().any(Value::is_object);
            return if has_tables {
                field.items().iter().try_for_each(|item| self.add_data_files(item))
            } else {
                Ok(())
            };
        }
        let Ok(table) = field.open_table() else { return Ok(()) };
        table.entries().try_for_each(|(key, field)| match key {
            "file" if field.value.is_string() => self.add_named(&field).map(drop),
            _ => self.add_data_files(&field),
        })
    }

    fn add_named(&mut self, field: &Field) -> Result<String, ReproError> {
        let name = files::plain_name(field.text()?);
        self.add(name).map_err(|why| field.error(why))?;
        Ok(name.to_owned())
    }

    /// The folder that a name lies in, and its path.
    fn locate(&self, name: &str) -> Option<(&Path, PathBuf)> {
        self.mounts.iter().find_map(|(prefix, root)| Some((root.as_path(), root.join(name.strip_prefix(prefix)?))))
    }

    fn has(&self, name: &str) -> bool {
        files::check_name(name).is_ok() && self.locate(name).is_some_and(|(_, path)| path.is_file())
    }

    fn add(&mut self, name: &str) -> Result<(), String> {
        files::check_name(name)?;
        let (root, path) = self.locate(name).ok_or("it is in no known folder")?;
        // A stranger's folder could link to a secret, which `submit` would then publish.
        if path.canonicalize().is_ok_and(|real| !real.starts_with(root)) {
            return Err(format!("`{name}` links out of the repro's folder; copy the file in"));
        }
        let bytes = read(&path).map_err(|why| format!("`{name}` {why}"))?;
        self.size += bytes.len();
        self.size -= self.files.insert(name.to_owned(), bytes).map_or(0, |twice| twice.len());
        match (self.size > MAX_FILES_BYTES, self.files.len() > MAX_FILES) {
            (true, _) => Err(files::too_large()),
            (_, true) => Err(format!("a repro may have {MAX_FILES} files")),
            _ => Ok(()),
        }
    }
}

fn flag_values(flags: Option<Field>, role: Role) -> Vec<String> {
    let sets = flags.iter().flat_map(Field::items).filter_map(|set| shlex::split(set.value.as_str()?));
    sets.flat_map(|words| values_of(&words, role)).collect()
}
