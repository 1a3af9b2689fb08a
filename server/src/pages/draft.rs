//! The form as it was typed, and the repro that it stands for.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use warpdiff_protocol::Problem;
use warpdiff_repro::toml_to_json;

use super::lists;
use crate::store::StoredRepro;

/// Bounds the page that a hostile body can ask for.
const MAX_INPUTS: usize = 16_384;

const EXAMPLE: [(&str, &str); 6] = [
    ("title", "Block sum is wrong unless the block is a power of two"),
    ("source", include_str!("../../assets/example.cu")),
    ("params", "n = 1000"),
    ("block", "256, 48, 1024"),
    ("threads", "n"),
    (
        "args",
        "name = \"in\", type = \"i32\", len = \"n\", fill = \"i % 7\"\n\
         name = \"total\", type = \"i32\", len = 1, fill = 0\n\
         name = \"n\", type = \"i32\", value = \"n\"",
    ),
];

#[derive(Default)]
pub(super) struct Draft {
    inputs: BTreeMap<String, String>,
    pub(super) files: Vec<ExtraFile>,
}

#[derive(Default)]
pub(super) struct ExtraFile {
    pub(super) name: String,
    pub(super) text: String,
    pub(super) base64: bool,
}

impl Draft {
    pub(super) fn example() -> Self {
        Self { inputs: EXAMPLE.iter().map(|&(name, text)| (name.into(), text.into())).collect(), files: Vec::new() }
    }

    pub(super) fn from_body(body: &[u8]) -> Self {
        let mut draft = Self::default();
        for (name, text) in form_urlencoded::parse(body).take(MAX_INPUTS) {
            // Browsers send every line break as CRLF, whatever was pasted.
            let text = text.replace("\r\n", "\n");
            match (&*name, draft.files.last_mut()) {
                ("file_name", _) => draft.files.push(ExtraFile { name: text, ..ExtraFile::default() }),
                ("file_text", Some(file)) => file.text = text,
                ("file_base64", Some(file)) => file.base64 = true,
                _ => drop(draft.inputs.insert(name.into_owned(), text)),
            }
        }
        draft
    }

    pub(super) fn fork(id: String, stored: StoredRepro) -> Self {
        let mut draft = Self::default();
        draft.inputs.extend([("forked_from".into(), id), ("manifest".into(), stored.manifest)]);
        for (name, contents) in stored.document["files"].as_object().into_iter().flatten() {
            let input = ["source", "reference"].into_iter().find(|input| stored.document[input] == **name);
            let text = contents.as_str().or(contents["base64"].as_str()).unwrap_or_default().to_owned();
            match input {
                Some(input) if contents.is_string() => drop(draft.inputs.insert(input.into(), text)),
                _ => draft.files.push(ExtraFile { name: name.clone(), text, base64: !contents.is_string() }),
            }
        }
        draft
    }

    pub(super) fn typed(&self, input: &str) -> &str {
        self.inputs.get(input).map_or("", String::as_str)
    }

    pub(super) fn filled(&self, input: &str) -> Option<&str> {
        Some(self.typed(input).trim()).filter(|text| !text.is_empty())
    }

    /// The fields of a `repro.toml` with the `files` map, as the API takes them.
    pub(super) fn to_json(&self) -> Result<Value, Problem> {
        let mut fields = match self.filled("manifest").map(|_| toml_to_json(self.typed("manifest"))) {
            Some(Ok(Value::Object(fields))) => fields,
            Some(Err(error)) => return Err(Problem::in_field("manifest", error.message)),
            _ => self.fields()?,
        };
        let mut files = Map::new();
        let mut add = |name: &str, contents| match files.insert(name.to_owned(), contents) {
            None => Ok(()),
            Some(_) => Err(Problem::in_field("files", format!("Two files are named `{name}`. Rename one."))),
        };
        let is_ptx = self.typed("source").lines().any(|line| line.starts_with(".version "));
        let source_name = if is_ptx { "kernel.ptx" } else { "kernel.cu" };
        for (input, default_name) in [("source", source_name), ("reference", "reference.cpp")] {
            if self.filled(input).is_some() {
                let name = fields.entry(input).or_insert(default_name.into());
                add(name.as_str().unwrap_or(default_name), self.typed(input).into())?;
            }
        }
        for file in self.files.iter().filter(|file| !(file.name.trim().is_empty() && file.text.trim().is_empty())) {
            if file.name.trim().is_empty() {
                return Err(Problem::in_field("files", "A file has no name. Name it, or empty it to leave it out."));
            }
            let encoded = || json!({ "base64": file.text.split_whitespace().collect::<String>() });
            add(file.name.trim(), if file.base64 { encoded() } else { json!(file.text) })?;
        }
        if !fields.contains_key("source") {
            return Err(Problem::in_field("source", "The source is empty. Paste a kernel."));
        }
        fields.insert("files".into(), files.into());
        Ok(fields.into())
    }

    fn fields(&self) -> Result<Map<String, Value>, Problem> {
        let mut fields = Map::new();
        for name in
            ["title", "kernel", "params", "block", "threads", "grid", "shared", "args", "arch", "toolkit", "flags"]
        {
            let Some(text) = self.filled(name) else { continue };
            let value = match name {
                "params" => lists::params(text)?,
                "block" => lists::shapes(text),
                "threads" | "grid" => lists::dimensions(text),
                "shared" => lists::number_or_text(text),
                "args" => lists::arguments(text)?,
                "arch" | "toolkit" => lists::names(text),
                "flags" => lists::flag_sets(text),
                _ => text.into(),
            };
            fields.insert(name.into(), value);
        }
        Ok(fields)
    }

    /// The input to mark for an error in a field such as `args[1].len`.
    pub(super) fn input_of<'a>(&self, field: &'a str) -> &'a str {
        match field.split(['.', '[', ' ']).next().unwrap_or_default() {
            "files" => "files",
            name @ ("source" | "reference") if self.filled(name).is_some() => name,
            _ if self.filled("manifest").is_some() => "manifest",
            name => name,
        }
    }
}
