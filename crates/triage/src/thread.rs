//! An issue and its comments, and what each post holds beside its prose: links, listings and files.

use warpdiff_paste::{Listing, listings};
use warpdiff_repro::{Bytes, Files};

const SOURCES: [&str; 9] = ["cu", "cuh", "h", "hpp", "cpp", "cc", "c", "py", "ptx"];
const ARCHIVES: [&str; 8] = ["zip", "gz", "tgz", "tar", "7z", "rar", "xz", "bz2"];
const OTHERS: [&str; 10] = ["txt", "log", "md", "toml", "json", "csv", "npy", "npz", "bin", "dat"];
/// A longer line above a listing is a sentence, and not its name.
const MAX_LABEL_WORDS: usize = 8;

pub struct Thread {
    pub title: String,
    /// The issue itself, and then its comments from the oldest.
    pub posts: Vec<Post>,
}

pub struct Post {
    /// Made by us, and safe to put into Markdown as it is.
    pub url: String,
    pub author: String,
    pub is_maintainer: bool,
    pub attachments: Vec<Attachment>,
    text: String,
}

pub struct Attachment {
    pub name: String,
    /// Or why it was not fetched.
    pub contents: Result<Bytes, String>,
}

pub(crate) fn extension(name: &str) -> String {
    name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default()
}

pub(crate) fn is_source(name: &str) -> bool {
    SOURCES.contains(&extension(name).as_str())
}

pub(crate) fn is_archive(name: &str) -> bool {
    ARCHIVES.contains(&extension(name).as_str())
}

/// Whether a file of this name can be part of a repro, or say what it ran on.
pub fn is_readable_attachment(name: &str) -> bool {
    is_source(name) || is_archive(name) || OTHERS.contains(&extension(name).as_str())
}

impl Attachment {
    /// GitHub refuses some endings, so people add `.txt` to them.
    pub(crate) fn file_name(&self) -> &str {
        self.name.strip_suffix(".txt").filter(|name| is_source(name) || name.ends_with(".toml")).unwrap_or(&self.name)
    }
}

/// For each line, whether it is in a listing or is one of its fences.
pub(crate) fn fenced_lines(text: &str, is_wanted: impl Fn(&Listing) -> bool) -> Vec<bool> {
    let mut fenced = vec![false; text.split('\n').count()];
    for listing in listings(text).iter().filter(|listing| is_wanted(listing)) {
        let lines = listing.text.matches('\n').count();
        fenced.iter_mut().skip(listing.line as usize - 1).take(lines).for_each(|line| *line = true);
    }
    fenced
}

impl Post {
    /// A template's `<!-- hints -->` are left out, and so is what a reply quotes. Every line keeps its number.
    pub fn new(url: String, author: String, is_maintainer: bool, text: &str, is_reply: bool) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let is_quoted = |line: &str| is_reply && line.starts_with('>');
        let unquoted: Vec<&str> = text.split('\n').map(|line| if is_quoted(line) { "" } else { line }).collect();
        let (mut lines, mut in_hint) = (Vec::new(), false);
        for (line, is_fenced) in text.split('\n').zip(fenced_lines(&unquoted.join("\n"), |_| true)) {
            let (mut kept, mut rest) = (String::new(), if is_quoted(line) && !is_fenced { "" } else { line });
            while let Some((before, after)) = rest.split_once(if in_hint { "-->" } else { "<!--" }) {
                if is_fenced && !in_hint {
                    break;
                }
                kept += if in_hint { "" } else { before };
                (rest, in_hint) = (after, !in_hint);
            }
            lines.push(kept + if in_hint { "" } else { rest });
        }
        Self { url, author, is_maintainer, attachments: Vec::new(), text: lines.join("\n") }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The addresses outside its listings, each once.
    pub fn links(&self) -> Vec<&str> {
        let prose = self.text.split('\n').zip(fenced_lines(&self.text, |_| true)).filter(|(_, is_fenced)| !is_fenced);
        let words = prose.flat_map(|(line, _)| line.split(|it: char| it.is_whitespace() || "()[]<>\"'`".contains(it)));
        let links = words.filter(|word| word.starts_with("https://") || word.starts_with("http://"));
        let mut seen = std::collections::HashSet::new();
        links.map(|link| link.trim_end_matches(['.', ',', ';', ':'])).filter(|link| seen.insert(*link)).collect()
    }

    /// The listings that have a file's name, on the line above or in a first comment.
    pub(crate) fn named_listings(&self) -> Vec<(String, Listing)> {
        let lines: Vec<&str> = self.text.split('\n').collect();
        let name = |listing: &Listing| {
            let first = listing.text.lines().find(|line| !line.trim().is_empty())?;
            let comment = ["//", "/*", "# "].iter().find_map(|mark| first.trim_start().strip_prefix(mark));
            let above = lines[..listing.line as usize - 1].iter().rfind(|line| !line.trim().is_empty());
            comment.and_then(file_named).or_else(|| file_named(above?))
        };
        listings(&self.text).into_iter().filter_map(|listing| Some((name(&listing)?, listing))).collect()
    }

    /// Its named listings and its attachments, but for archives. Of two with one name, the first.
    pub(crate) fn files(&self) -> Files {
        let attached = self.attachments.iter().filter(|it| !is_archive(&it.name));
        let attached = attached.filter_map(|it| Some((it.file_name().to_owned(), it.contents.clone().ok()?)));
        let listed = self
            .named_listings()
            .into_iter()
            .map(|(name, it)| (name, Bytes::from(it.text.strip_prefix('\n').unwrap_or(&it.text))));
        attached.chain(listed).collect::<Vec<_>>().into_iter().rev().collect()
    }
}

/// The only file that a short line names, unless the line is a command or says that output follows.
fn file_named(label: &str) -> Option<String> {
    let is_of_a_name = |letter: char| letter.is_ascii_alphanumeric() || "._-/".contains(letter);
    let words: Vec<&str> =
        label.split(|it| !is_of_a_name(it)).map(|it| it.trim_end_matches('.')).filter(|it| !it.is_empty()).collect();
    let is_name = |word: &&&str| {
        (is_source(word) || **word == "repro.toml")
            && word.split('/').all(|part| part.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_'))
    };
    let is_command =
        words.iter().any(|it| ["nvcc", "python", "python3", "output", "error"].contains(&&*it.to_lowercase()));
    match words.iter().filter(is_name).collect::<Vec<_>>()[..] {
        [only] if words.len() <= MAX_LABEL_WORDS && !is_command && only.len() < 100 => Some((*only).to_owned()),
        _ => None,
    }
}
