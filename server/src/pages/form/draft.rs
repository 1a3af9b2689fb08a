//! The form as it was typed, and the repro that it stands for. It is in one of two views: fields, or `repro.toml`.
//!
//! The server keeps nothing between steps, so hidden inputs carry what it must remember: `shown`, the `repro.toml` that
//! the form stood for when it was made, with the user's comments; `inspected`, what the source last suggested; and
//! `set_aside`, settings whose kernel or parameter is not in the source just now.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use warpdiff_protocol::Problem;
use warpdiff_repro::{Repro, toml_to_json};

use super::arguments::{self, Row};
use super::{comments, fields, lists};

/// Bounds the page that a hostile body can ask for.
const MAX_INPUTS: usize = 16_384;
const MAX_STEPS: usize = 64;

/// The files that have a part to play. Each has an input for its text, and one for its name.
const ROLES: [(&str, &str); 2] = [("source", "source_name"), ("reference", "reference_name")];

#[derive(Default)]
pub(super) struct Draft {
    inputs: BTreeMap<String, String>,
    pub(super) rows: Vec<Row>,
    pub(super) files: Vec<ExtraFile>,
    /// Those that no row holds.
    pub(super) guessed: Vec<String>,
    /// The buttons that were pressed since the form was made, in order.
    pub(super) steps: Vec<String>,
}

#[derive(Default)]
pub(super) struct ExtraFile {
    pub(super) name: String,
    pub(super) text: String,
    pub(super) base64: bool,
}

impl Draft {
    pub(super) fn from_body(body: &[u8]) -> Self {
        let mut draft = Self::default();
        for (name, text) in form_urlencoded::parse(body).take(MAX_INPUTS) {
            // Browsers send every line break as CRLF, whatever was pasted.
            let text = text.replace("\r\n", "\n");
            match (&*name, draft.files.last_mut(), draft.rows.last_mut()) {
                ("file_name", ..) => draft.files.push(ExtraFile { name: text, ..ExtraFile::default() }),
                ("file_text", Some(file), _) => file.text = text,
                ("file_base64", Some(file), _) => file.base64 = true,
                ("arg_name", ..) => draft.rows.push(Row { name: text, ..Row::default() }),
                ("arg_type", _, Some(row)) => row.element = text,
                ("arg_len", _, Some(row)) => row.len = text,
                ("arg_contents", _, Some(row)) => row.contents = text,
                ("arg_expect", _, Some(row)) => row.expect = text,
                ("arg_more", _, Some(row)) => row.more = text,
                ("arg_guessed", _, Some(row)) => row.guessed.push(text),
                ("guessed", ..) => draft.guessed.push(text),
                ("step", ..) => draft.steps.push(text),
                (axis, ..) if fields::AXES.contains(&axis) => {
                    draft.inputs.entry(axis.to_owned()).or_default().extend([&text, "\n"]);
                }
                _ => draft.set(&name, text),
            }
        }
        draft.steps.drain(..draft.steps.len().saturating_sub(MAX_STEPS));
        for index in draft.steps.iter().filter_map(|step| step.strip_prefix("remove_row:")?.parse::<usize>().ok()) {
            draft.rows.get_mut(index).into_iter().for_each(|row| *row = Row::default());
        }
        draft.rows.retain(|row| !row.is_blank());
        draft
    }

    /// From the fields of a `repro.toml` with the `files` map, and its text if that has comments to keep.
    pub(super) fn from_json(document: Value, text: String) -> Self {
        let mut draft = Self::default();
        draft.set("shown", text);
        let Value::Object(mut manifest) = document else { return draft };
        let files = manifest.shift_remove("files").unwrap_or_default();
        for (name, contents) in files.as_object().into_iter().flatten() {
            let role = ROLES.into_iter().find(|(role, _)| manifest.get(*role).is_some_and(|named| named == name));
            let text = contents.as_str().or(contents["base64"].as_str()).unwrap_or_default().to_owned();
            match role {
                Some((role, _)) if contents.is_string() => draft.set(role, text),
                _ => draft.files.push(ExtraFile { name: name.clone(), text, base64: !contents.is_string() }),
            }
        }
        draft.show_as_fields(manifest);
        draft
    }

    pub(super) fn set(&mut self, input: &str, text: String) {
        self.inputs.insert(input.to_owned(), text);
    }

    pub(super) fn typed(&self, input: &str) -> &str {
        self.inputs.get(input).map_or("", String::as_str)
    }

    pub(super) fn filled(&self, input: &str) -> Option<&str> {
        Some(self.typed(input).trim()).filter(|text| !text.is_empty())
    }

    pub(super) fn is_toml(&self) -> bool {
        self.filled("manifest").is_some()
    }

    fn file_names(&self) -> Vec<&str> {
        self.files.iter().map(|file| file.name.trim()).collect()
    }

    /// Of the source or the reference.
    pub(super) fn name_of(&self, role: &str) -> &str {
        self.filled(&format!("{role}_name")).unwrap_or(match role {
            "reference" => "reference.cpp",
            _ if warpdiff_syntax::ptx::is_ptx(self.typed(role)) => "kernel.ptx",
            _ => "kernel.cu",
        })
    }

    fn clear_settings(&mut self, manifest: &Map<String, Value>) {
        self.inputs.retain(|name, _| !fields::NAMES.contains(&name.as_str()));
        self.inputs.retain(|name, _| !["manifest", "args", "rest"].contains(&name.as_str()));
        (self.rows, self.guessed) = Default::default();
        for (role, input) in ROLES {
            self.set(input, manifest.get(role).and_then(Value::as_str).unwrap_or_default().to_owned());
        }
    }

    /// The `repro.toml` of these fields, with every comment that was typed in either view.
    pub(super) fn text_of(&self, manifest: &Map<String, Value>) -> String {
        comments::rewrite(self.typed(if self.is_toml() { "manifest" } else { "shown" }), self.typed("rest"), manifest)
    }

    /// The comments of `rest` are left out, since that input holds them itself.
    pub(super) fn note_as_shown(&mut self, manifest: &Map<String, Value>) {
        let text = self.typed(if self.is_toml() { "manifest" } else { "shown" });
        self.set("shown", comments::rewrite(text, "", manifest));
    }

    pub(super) fn show(&mut self, manifest: Map<String, Value>) {
        if self.is_toml() { self.show_as_toml(manifest) } else { self.show_as_fields(manifest) }
    }

    pub(super) fn show_as_toml(&mut self, manifest: Map<String, Value>) {
        let text = self.text_of(&manifest);
        self.clear_settings(&manifest);
        self.set("manifest", text);
    }

    pub(super) fn show_as_fields(&mut self, manifest: Map<String, Value>) {
        let typed_rest = self.typed("rest").to_owned();
        self.note_as_shown(&manifest);
        self.clear_settings(&manifest);
        let mut rest = Map::new();
        for (name, value) in manifest {
            let all = |is_kind: fn(&Value) -> bool| value.as_array().filter(|items| items.iter().all(is_kind));
            if let Some(text) = fields::NAMES.contains(&name.as_str()).then(|| fields::write(&name, &value)).flatten() {
                self.set(&name, text);
            } else if let Some(arguments) = all(Value::is_object).filter(|all| name == "args" && !all.is_empty()) {
                let files = self.file_names();
                self.rows = arguments.iter().flat_map(Value::as_object).map(|a| Row::of(a.clone(), &files)).collect();
            } else if let Some(paths) = all(Value::is_string).filter(|_| name == "guessed") {
                self.guessed = paths.iter().flat_map(Value::as_str).map(str::to_owned).collect();
            } else if !(value.is_string() && ROLES.iter().any(|(role, _)| *role == name)) {
                rest.insert(name, value);
            }
        }
        self.set("rest", comments::rewrite(&typed_rest, "", &rest));
        // A row keeps its own guesses, since rows may be added and removed around it.
        self.guessed.retain(|path| {
            let held = arguments::split_path(path).and_then(|(index, key)| Some((self.rows.get_mut(index)?, key)));
            held.map(|(row, key)| row.guessed.push(key.to_owned())).is_none()
        });
    }

    pub(super) fn has_guesses(&self) -> bool {
        !self.guessed.is_empty() || self.rows.iter().any(|row| !row.guessed.is_empty())
    }

    pub(super) fn is_guess(&self, input: &str) -> bool {
        self.guessed.iter().any(|path| self.input_of(path) == input)
    }

    pub(super) fn confirm_guesses(&mut self) {
        self.guessed.clear();
        self.rows.iter_mut().for_each(|row| row.guessed.clear());
    }

    /// The fields of `repro.toml`, from whichever view is in use.
    pub(super) fn manifest(&self) -> Result<Map<String, Value>, Problem> {
        let mut manifest = if self.is_toml() { self.table("manifest")? } else { self.fields()? };
        for (role, _) in ROLES {
            let name = self.name_of(role);
            if role == "source" || self.filled(role).is_some() || self.file_names().contains(&name) {
                let place = usize::from(manifest.contains_key("title"));
                if !manifest.contains_key(role) {
                    manifest.shift_insert(place + usize::from(role != "source"), role.to_owned(), name.into());
                }
            }
        }
        Ok(manifest)
    }

    pub(super) fn table(&self, input: &str) -> Result<Map<String, Value>, Problem> {
        let table = toml_to_json(self.typed(input)).map_err(|error| Problem::in_field(input, error.message))?;
        Ok(if let Value::Object(table) = table { table } else { Map::new() })
    }

    fn fields(&self) -> Result<Map<String, Value>, Problem> {
        let mut manifest = Map::new();
        for (name, text) in fields::NAMES.into_iter().filter_map(|name| Some((name, self.filled(name)?))) {
            manifest
                .insert(name.to_owned(), fields::read(name, if name == "stdin" { self.typed(name) } else { text })?);
        }
        let (files, mut args, mut guessed) = (self.file_names(), Vec::new(), self.guessed.clone());
        for (index, row) in self.rows.iter().enumerate() {
            args.push(row.to_json(index, &files)?);
            guessed.extend(row.guessed.iter().map(|key| format!("args[{index}].{key}").trim_end_matches('.').into()));
        }
        if let Some(text) = self.filled("args") {
            args.extend_from_slice(lists::each(&lists::arguments(text)?));
        }
        let listed = [("args", Value::from(args)), ("guessed", guessed.into())];
        manifest.extend(listed.into_iter().filter(|(_, list)| *list != json!([])).map(|(k, list)| (k.into(), list)));
        for (name, value) in self.table("rest")? {
            if manifest.insert(name.clone(), value).is_some() {
                return Err(Problem::in_field("rest", format!("`{name}` is also set above. Remove one of the two.")));
            }
        }
        Ok(manifest)
    }

    pub(super) fn to_repro(&self) -> Result<Repro, Problem> {
        let (mut manifest, mut files) = (self.manifest()?, Map::new());
        let mut add = |name: &str, contents| match files.insert(name.to_owned(), contents) {
            None => Ok(()),
            Some(_) => Err(Problem::in_field("files", format!("Two files are named `{name}`. Rename one."))),
        };
        for (role, _) in ROLES.into_iter().filter(|(role, _)| self.filled(role).is_some()) {
            add(manifest[role].as_str().unwrap_or(role), self.typed(role).into())?;
        }
        for file in self.files.iter().filter(|file| !(file.name.trim().is_empty() && file.text.trim().is_empty())) {
            if file.name.trim().is_empty() {
                return Err(Problem::in_field("files", "A file has no name. Name it, or empty it to leave it out."));
            }
            let encoded = || json!({ "base64": file.text.split_whitespace().collect::<String>() });
            add(file.name.trim(), if file.base64 { encoded() } else { json!(file.text) })?;
        }
        if self.filled("source").is_none() && !manifest["source"].as_str().is_some_and(|name| files.contains_key(name))
        {
            return Err(Problem::in_field("source", "The source is empty. Paste a kernel."));
        }
        manifest.insert("files".into(), files.into());
        Ok(warpdiff_paste::as_script(Repro::from_json(manifest.into())?))
    }

    /// The id of the input to mark for an error in a field such as `args[1].len`.
    pub(super) fn input_of(&self, field: &str) -> String {
        let name = field.split(['.', '[', ',', ' ']).next().unwrap_or_default();
        match arguments::split_path(field) {
            _ if ["files", "source"].contains(&name) || name == "reference" && self.filled(name).is_some() => name,
            _ if self.is_toml() => "manifest",
            Some((index, key)) if index < self.rows.len() => {
                let key = key.split(['.', '[']).next().filter(|key| !key.is_empty()).unwrap_or("name");
                return format!("arg{index}-{}", arguments::column(key));
            }
            _ if name == "args" || fields::NAMES.contains(&name) => name,
            _ => "rest",
        }
        .to_owned()
    }
}
