//! The files that travel with a repro.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::field::Field;
use crate::error::{clip, suggest};
use crate::{Bytes, Limits, ReproError, Size};

pub type Files = BTreeMap<String, Bytes>;

/// Of all the files of a repro together. [`Limits::files`] may be less.
pub const MAX_FILES_BYTES: usize = 256 << 20;
pub(super) const MAX_FILES: usize = 4000;

pub(super) fn from_json(field: &Field) -> Result<Files, ReproError> {
    let contents = |field: &Field| match field.value {
        Value::String(text) => Ok(Bytes::from(text.as_str())),
        Value::Object(table) if table.len() == 1 && table.contains_key("base64") => {
            Bytes::deserialize(&table["base64"]).map_err(|why| field.error(format!("this is not base64: {why}")))
        }
        _ => Err(field.expected(r#"the file's text, or { "base64": "..." }"#)),
    };
    field.open_table()?.entries().map(|(name, field)| Ok((plain_name(name).to_owned(), contents(&field)?))).collect()
}

pub(super) fn to_json(files: &Files) -> Value {
    let contents = |bytes: &Bytes| match std::str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => json!(text),
        _ => json!({ "base64": bytes }),
    };
    files.iter().map(|(name, bytes)| (name.clone(), contents(bytes))).collect()
}

pub(super) fn plain_name(name: &str) -> &str {
    name.trim_start_matches("./")
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let stays_inside = name.split('/').all(|part| !matches!(part, "" | "." | ".."));
    let plain = !name.starts_with('-') && !name.contains(|letter: char| letter.is_control() || "\\\"".contains(letter));
    if stays_inside && plain && name.len() <= 200 {
        return Ok(());
    }
    Err(format!("{:?} must be a plain path inside the repro's folder, such as `kernel.cu` or `inc/a.h`", clip(name)))
}

pub(super) fn check(files: &Files) -> Result<(), ReproError> {
    let error = |message: String| ReproError::new("files", message);
    if files.len() > MAX_FILES {
        return Err(error(format!("a repro may have {MAX_FILES} files, and this has {}", files.len())));
    }
    for name in files.keys() {
        check_name(name).map_err(error)?;
        if let Some((end, _)) = name.match_indices('/').find(|&(end, _)| files.contains_key(&name[..end])) {
            return Err(error(format!("`{}` is both a file and a folder; rename one", &name[..end])));
        }
    }
    let size: usize = files.values().map(|bytes| bytes.len()).sum();
    if size as u64 > Limits::current().files { Err(error(too_large())) } else { Ok(()) }
}

pub(super) fn too_large() -> String {
    format!("a repro's files may hold {} together; use `fill` for large inputs", Size(Limits::current().files))
}

/// The file that a field names.
pub(super) fn named<'a>(field: &Field, files: &'a Files) -> Result<(&'a String, &'a Bytes), ReproError> {
    let name = plain_name(field.text()?);
    files.get_key_value(name).ok_or_else(|| {
        let known: Vec<&str> = files.keys().map(String::as_str).collect();
        field.error(format!("`{}` is not among the repro's `files`; {}", clip(name), suggest(name, &known)))
    })
}
