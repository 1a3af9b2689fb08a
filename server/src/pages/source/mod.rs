//! A repro's files and other code as listings, in which every line has an address.

mod braces;
mod code;
mod highlight;
mod notes;

use std::borrow::Cow;

use askama::Template;
use serde::Deserialize as _;
use serde_json::Value;
use warpdiff_repro::Bytes;

pub(super) use self::code::{CodeView, DiffView};
use self::highlight::{Highlighter, Token};
pub(super) use self::notes::Note;

/// Listings stop here, so that a large data file does not make a large page.
const LISTED_BYTES: usize = 256 << 10;
const LISTED_LINES: usize = 6000;
const LISTED_FILES: usize = 40;
/// Of all a repro's files but its source.
const OTHER_FILES_BYTES: usize = 96 << 10;

#[derive(Template)]
#[template(path = "parts/listing.html")]
pub(super) struct Listing<'a> {
    /// What its lines' anchors start with.
    prefix: String,
    lines: Vec<Line<'a>>,
    is_whole: bool,
}

impl askama::filters::HtmlSafe for Listing<'_> {}

struct Line<'a> {
    number: u32,
    tokens: Vec<Token<'a>>,
    notes: Vec<&'a Note>,
}

impl<'a> Listing<'a> {
    fn of(file: &File, text: &'a str, notes: &[&'a Note]) -> Self {
        let (bytes, prefix) = (file.room, &file.prefix);
        let (mut highlighter, mut lines) =
            (Highlighter::of_file(file.name), text[..text.floor_char_boundary(bytes)].lines());
        let line = |(text, number)| Line {
            number,
            tokens: highlighter.line(text),
            notes: notes.iter().copied().filter(|note| note.line == number).collect(),
        };
        let listed = lines.by_ref().take(LISTED_LINES).zip(1..).map(line).collect();
        Self { prefix: prefix.to_owned(), lines: listed, is_whole: text.len() <= bytes && lines.next().is_none() }
    }
}

pub(super) struct File<'a> {
    pub(super) name: &'a str,
    /// None when it is not text.
    text: Option<Cow<'a, str>>,
    prefix: String,
    room: usize,
}

pub(super) struct Sources<'a> {
    /// The source comes first.
    pub(super) files: Vec<File<'a>>,
    pub(super) left_out: usize,
}

/// A line of one of the repro's files, or of a header that is not among them.
pub(super) struct Excerpt<'a> {
    pub(super) label: String,
    pub(super) anchor: Option<String>,
    pub(super) text: Option<&'a str>,
}

impl<'a> Sources<'a> {
    pub(super) fn of(document: &'a Value) -> Self {
        let mut entries: Vec<_> = document["files"].as_object().into_iter().flatten().collect();
        entries.sort_by_key(|(name, _)| document["source"] != **name);
        let left_out = entries.len().saturating_sub(LISTED_FILES);
        entries.truncate(LISTED_FILES);
        let share = OTHER_FILES_BYTES / entries.len().saturating_sub(1).max(1);
        let file = |(index, (name, contents)): (usize, (&'a String, &'a Value))| {
            let (prefix, room) =
                if index == 0 { ("L".to_owned(), LISTED_BYTES) } else { (format!("f{index}-L"), share) };
            File { name, text: text_of(contents), prefix, room }
        };
        Self { files: entries.into_iter().enumerate().map(file).collect(), left_out }
    }

    pub(super) fn place(&self, name: &str, line: u32) -> Excerpt<'_> {
        let file = self.files.iter().find(|file| file.name == name);
        let text = file.and_then(|file| file.text.as_ref()?.lines().nth((line as usize).checked_sub(1)?));
        Excerpt {
            label: format!("{name}:{line}"),
            anchor: file.map(|file| format!("{}{line}", file.prefix)),
            text: text.map(str::trim),
        }
    }

    pub(super) fn place_of(&self, name: &Option<String>, line: &Option<u32>) -> Option<Excerpt<'_>> {
        Some(self.place(name.as_deref()?, (*line)?))
    }
}

impl File<'_> {
    pub(super) fn listing<'a>(&'a self, notes: &'a [Note]) -> Option<Listing<'a>> {
        let notes: Vec<&Note> = notes.iter().filter(|note| note.file == self.name).collect();
        Some(Listing::of(self, self.text.as_ref()?, &notes))
    }

    pub(super) fn has_any_of(&self, notes: &[Note]) -> bool {
        notes.iter().any(|note| note.file == self.name)
    }
}

fn text_of(contents: &Value) -> Option<Cow<'_, str>> {
    if let Some(text) = contents.as_str() {
        return Some(text.into());
    }
    let encoded =
        contents.get("base64").filter(|encoded| encoded.as_str().is_some_and(|text| text.len() < 4 * LISTED_BYTES));
    let text = Bytes::deserialize(encoded?).ok()?.text().into_owned();
    (!text.contains('\0')).then_some(text.into())
}
