//! Changes to a text that leave every line with its number, and the notes that say what they were.

use std::ops::Range;

use warpdiff_repro::report::Mend;

const MAX_NOTES: usize = 100;

#[derive(Default)]
pub(crate) struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    /// The line breaks in `bytes` stay.
    pub fn replace(&mut self, bytes: Range<usize>, with: &str) {
        self.0.push((bytes, with.to_owned()));
    }

    pub fn insert(&mut self, at: usize, text: &str) {
        self.replace(at..at, text);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of two that overlap, the one that starts first is made.
    pub fn apply(mut self, text: &str) -> String {
        self.0.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
        let (mut edited, mut at) = (String::with_capacity(text.len()), 0);
        for (bytes, with) in &self.0 {
            let Some((kept, gone)) = text.get(at..bytes.start).zip(text.get(bytes.clone())) else { continue };
            edited.extend([kept, with].into_iter().chain(gone.matches('\n')));
            at = bytes.end;
        }
        edited + &text[at..]
    }
}

/// The mends of one file.
pub(crate) struct Notes {
    file: String,
    mends: Vec<Mend>,
    left_out: usize,
}

impl Notes {
    pub fn new(file: &str) -> Self {
        Self { file: file.to_owned(), mends: Vec::new(), left_out: 0 }
    }

    /// A message is given once, with the first line that it holds for.
    pub fn add(&mut self, line: impl Into<Option<u32>>, message: impl Into<String>) {
        let message = message.into();
        match self.mends.len() {
            MAX_NOTES => self.left_out += 1,
            _ if self.mends.iter().any(|mend| mend.message == message) => {}
            _ => self.mends.push(Mend { file: self.file.clone(), line: line.into(), message }),
        }
    }

    pub fn finish(mut self) -> Vec<Mend> {
        self.mends.sort_by_key(|mend| mend.line);
        let more = (self.left_out > 0).then(|| format!("And {} more.", self.left_out));
        self.mends.extend(more.map(|message| Mend { file: self.file, line: None, message }));
        self.mends
    }
}

/// A stranger's words, in backticks and of a bounded length.
pub(crate) fn quoted(text: &str) -> String {
    let end = text.char_indices().nth(80).map_or(text.len(), |(end, _)| end);
    format!("`{}{}`", &text[..end], if end < text.len() { "..." } else { "" })
}

/// The first few of some names.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(6).map(quoted).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(crate) fn lines(first: u32, last: u32) -> String {
    if first >= last { format!("line {first}") } else { format!("lines {first} to {last}") }
}
