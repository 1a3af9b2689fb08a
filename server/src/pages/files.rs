//! A stored repro's files, as the pages show them.

use std::borrow::Cow;

use serde::Deserialize as _;
use serde_json::Value;
use warpdiff_repro::Bytes;

/// A listing stops here, so that a large data file does not make a large page.
const LISTED_BYTES: usize = 128 << 10;
const LISTED_LINES: usize = 3000;

pub(super) struct File<'a> {
    pub(super) name: &'a str,
    /// None when it is not text.
    text: Option<Cow<'a, str>>,
}

pub(super) struct Listing<'a> {
    pub(super) lines: Vec<&'a str>,
    pub(super) whole: bool,
}

impl<'a> File<'a> {
    /// The source comes first.
    pub(super) fn all_in(document: &'a Value) -> Vec<Self> {
        let entries = document["files"].as_object().into_iter().flatten();
        let mut files: Vec<Self> = entries.map(|(name, contents)| Self { name, text: text_of(contents) }).collect();
        files.sort_by_key(|file| document["source"] != file.name);
        files
    }

    /// Counted from 1.
    pub(super) fn line(&self, number: u32) -> Option<&str> {
        self.text.as_ref()?.lines().nth(usize::try_from(number).ok()?.checked_sub(1)?)
    }

    pub(super) fn listing(&self) -> Option<Listing<'_>> {
        let text = self.text.as_ref()?;
        let mut lines = text[..text.floor_char_boundary(LISTED_BYTES)].lines();
        let listed = lines.by_ref().take(LISTED_LINES).collect();
        Some(Listing { lines: listed, whole: text.len() <= LISTED_BYTES && lines.next().is_none() })
    }
}

fn text_of(contents: &Value) -> Option<Cow<'_, str>> {
    if let Some(text) = contents.as_str() {
        return Some(text.into());
    }
    let text = Bytes::deserialize(&contents["base64"]).ok()?.text().into_owned();
    (!text.contains('\0')).then_some(text.into())
}
