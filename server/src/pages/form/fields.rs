//! The fields of `repro.toml` that have an input of their own, read from it and written to it.

use serde_json::Value;
use warpdiff_protocol::Problem;

use super::lists::{self, each, to_input, to_toml};

/// In the order in which the TOML view lists them.
pub(super) const NAMES: [&str; 21] = [
    "title",
    "link",
    "reported_on",
    "notes",
    "kernel",
    "params",
    "block",
    "block_found",
    "threads",
    "grid",
    "shared",
    "arch",
    "toolkit",
    "flags",
    "environment",
    "packages",
    "repeat",
    "argv",
    "stdin",
    "data_files",
    "ignore_lines",
];

/// Their chips are checkboxes of one name, whose values are kept a line each.
pub(super) const AXES: [&str; 5] = ["block", "arch", "toolkit", "flags", "packages"];

pub(super) fn read(name: &str, text: &str) -> Result<Value, Problem> {
    Ok(match name {
        "params" => lists::params(text)?,
        "packages" => lists::packages(text)?,
        "block" => lists::shapes(text),
        "threads" | "grid" => lists::dimensions(text),
        "shared" | "repeat" => lists::number_or_text(text),
        "arch" | "toolkit" => lists::names(text),
        "flags" => lists::flag_sets(text),
        "block_found" => true.into(),
        "data_files" => text.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
        "ignore_lines" => text.lines().filter(|line| !line.is_empty()).collect(),
        _ => text.into(),
    })
}

/// None where the input would not give back the same, so that the field stays TOML.
pub(super) fn write(name: &str, value: &Value) -> Option<String> {
    let item = |item: &Value| if name == "flags" && item == "" { Some("none".to_owned()) } else { to_input(item) };
    let items = |separator| Some(each(value).iter().map(item).collect::<Option<Vec<_>>>()?.join(separator));
    let text = match name {
        "notes" => value.as_str()?.trim().to_owned(),
        "params" => value.as_object()?.iter().map(|(key, value)| to_toml(key, value)).collect::<Vec<_>>().join(", "),
        "packages" => {
            let version = |name: &str, version: &Value| Some(format!("{name}=={}", version.as_str()?));
            let all =
                value.as_object()?.iter().flat_map(|(name, all)| each(all).iter().map(move |it| version(name, it)));
            // One version may be written without a list, which the input cannot show.
            let text = all.collect::<Option<Vec<_>>>()?.join("\n");
            return (!text.is_empty() && lists::packages(&text).is_ok()).then_some(text);
        }
        "stdin" => value.as_str().filter(|text| !text.trim().is_empty() && !text.contains('\r'))?.to_owned(),
        "threads" | "grid" | "data_files" => items(", ")?,
        "ignore_lines" => items("\n")?,
        _ if AXES.contains(&name) => items("\n")?,
        _ => to_input(value)?,
    };
    (!text.is_empty() && each(&read(name, &text).ok()?) == each(value)).then_some(text)
}
