//! A Python script as it was posted: bare, in Markdown, as a session's transcript, or with its traceback beside it.
//! Every line keeps its number, and a script that Python takes as it stands is left as it is.

mod listings;
mod omissions;
mod statements;
mod summary;
mod transcript;
mod versions;

use serde_json::{Map, Value};
use warpdiff_repro::report::Mend;
use warpdiff_repro::{Bytes, Files, Repro, is_python_file, reported_targets};
use warpdiff_syntax::cpp::lex::{self, Code};
use warpdiff_syntax::cpp::tokens::{Kind, Tokens};
use warpdiff_syntax::ptx::is_ptx;

use crate::edit::{Notes, listed};
use crate::intake::MAX_READ_BYTES;
use crate::text::{characters, damage, prose};
use summary::Summary;
pub use versions::reported_packages;

pub(crate) const SCRIPT_NAME: &str = "script.py";
/// They are about a kernel that we build and launch.
const UNUSED_FIELDS: [&str; 8] = ["flags", "block", "threads", "grid", "shared", "symbols", "reference", "libraries"];

pub(crate) struct Script {
    pub code: String,
    /// All else that was pasted.
    pub prose: String,
    pub mends: Vec<Mend>,
}

impl Script {
    /// None if the paste is about C++ or PTX, or has only a kernel in a string. `name` is that of its file.
    pub fn read(name: &str, pasted: &str) -> Option<Self> {
        let is_named = is_python_file(name);
        if !is_named
            && !["import", ".jit", "RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel"]
                .iter()
                .any(|word| pasted.contains(word))
        {
            return None;
        }
        let notes = &mut Notes::new(name);
        let text = pasted.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut text = without_colours(text, notes);
        if !text.trim_start().starts_with(">>>") {
            text = prose::without_margin(text, notes);
        }
        let text = plain_spaces(text, notes);
        let bare =
            |text: &str, line, notes: &mut Notes| statements::code(&transcript::code(text, line, notes), line, notes);
        let code = listings::code(&text, &bare, notes).unwrap_or_else(|| bare(&text, 1, notes));
        let kept = code.split('\n').chain(std::iter::repeat(""));
        let prose = text.split('\n').zip(kept).filter(|(_, kept)| kept.trim().is_empty()).map(|(line, _)| line);
        let prose = prose.collect::<Vec<_>>().join("\n");

        let code = omissions::supply(plain_marks(code, notes), notes);
        let summary = Summary::of(&code);
        let has_other_code = || {
            prose.contains("__global__")
                || prose.contains("global void")
                || prose.contains("int main(")
                || is_ptx(&prose)
        };
        // C++ may have Python in a comment.
        let is_outside_comments = || Code::new(&text).tokens.has("import") || Code::new(&text).tokens.has("jit");
        let is_script = match (summary.has_import, summary.has_kernel) {
            (false, has_kernel) => is_named && !has_kernel && !has_other_code(),
            (true, true) => is_named || !has_other_code() || is_outside_comments(),
            (true, false) => is_named || !has_other_code(),
        };
        is_script.then(|| Self { code, prose, mends: std::mem::replace(notes, Notes::new(name)).finish() })
    }

    /// The repro's script, unless it is none, or too long to read.
    pub fn of(repro: &Repro) -> Option<Self> {
        let source = &repro.files()[repro.source_name()];
        (repro.is_script() && source.len() <= MAX_READ_BYTES)
            .then(|| Self::read(repro.source_name(), &source.text()))?
    }

    /// The fields that its prose implies, less those that a repro gives itself.
    pub fn additions(&self, fields: &Map<String, Value>) -> Map<String, Value> {
        let reported = [reported_targets(&self.prose), reported_packages(&self.prose)].concat().join(", ");
        let is_wanted = !reported.is_empty() && !fields.contains_key("reported_on");
        is_wanted.then(|| ("reported_on".to_owned(), reported.into())).into_iter().collect()
    }

    /// The repro's files as they are to be run, and what was done to them.
    pub fn mend(mut self, repro: &Repro) -> (Files, Vec<Mend>) {
        let (name, mut files) = (repro.source_name(), Files::clone(repro.files()));
        let pasted = &files[name];
        let names_its_encoding =
            || pasted.text().lines().take(2).any(|it| it.starts_with('#') && it.contains("coding"));
        let is_readable = str::from_utf8(pasted).is_ok() || !pasted.contains(&0) && names_its_encoding();
        if !self.mends.is_empty() || !is_readable {
            files.insert(name.to_owned(), Bytes::from(self.code));
        }
        let is_given = |key: &&str| {
            repro.fields().get(*key).is_some_and(|it| !it.is_null() && *it != "" && *it != serde_json::json!([""]))
        };
        let unused: Vec<&str> = UNUSED_FIELDS.into_iter().filter(is_given).collect();
        if !unused.is_empty() {
            let message = format!(
                "A script builds and launches its own kernels, so {} had no effect. Name a `kernel` to run that alone.",
                listed(unused)
            );
            self.mends.push(Mend { file: name.to_owned(), line: None, message });
        }
        (files, self.mends)
    }
}

/// A repro whose source is a script under another name, such as an issue's Markdown, with that source as `script.py`.
pub fn as_script(repro: Repro) -> Repro {
    let renamed = || {
        let (name, fields) = (repro.source_name(), repro.fields());
        let is_given =
            |key: &str| fields.get(key).is_some_and(|it| !it.is_null() && *it != "" && *it != serde_json::json!([]));
        let is_open = !repro.is_script() && !["kernel", "args", "sources", "build"].into_iter().any(is_given);
        let source = &repro.files()[name];
        (is_open && source.len() <= MAX_READ_BYTES && !repro.files().contains_key(SCRIPT_NAME)).then_some(())?;
        Script::read(name, &source.text())?;
        let (mut fields, mut files) = (fields.clone(), Files::clone(repro.files()));
        files.remove(name);
        files.insert(SCRIPT_NAME.to_owned(), source.clone());
        fields.insert("source".to_owned(), SCRIPT_NAME.into());
        Repro::new(fields.into(), files).ok()
    };
    renamed().unwrap_or(repro)
}

/// The line of the first such letter that is in no string or comment.
fn first_in_code(text: &str, is_wanted: fn(char) -> bool) -> Option<u32> {
    text.contains(is_wanted).then_some(())?;
    let mut end = 0;
    lex::python_tokens(text).find_map(|token| {
        let space = text[end..token.start].split('#').next().unwrap_or_default();
        end = token.range().end;
        (space.contains(is_wanted) || token.kind != Kind::Literal && token.text.contains(is_wanted))
            .then_some(token.line)
    })
}

fn without_colours(text: String, notes: &mut Notes) -> String {
    match first_in_code(&text, |letter| letter == '\x1b') {
        Some(_) => characters::without_colours(text, notes),
        None => text,
    }
}

fn plain_spaces(text: String, notes: &mut Notes) -> String {
    let Some(line) = first_in_code(&text, characters::is_odd_space) else { return text };
    notes.add(line, "Made no-break and zero-width spaces plain.");
    characters::plain_spaces(&text)
}

/// Undoes what a web page or a word processor has done to the code. Its strings are then damaged alike.
fn plain_marks(mut code: String, notes: &mut Notes) -> String {
    let is_curly = |letter: char| {
        !letter.is_ascii() && (lex::DOUBLE_QUOTES.contains(&letter) || lex::SINGLE_QUOTES.contains(&letter))
    };
    if let Some(line) = first_in_code(&code, is_curly) {
        notes.add(line, "Made curly quotes straight.");
        code = characters::plain_quotes(&code);
    }
    if let Some(line) = first_in_code(&code, |letter| "–—−".contains(letter)) {
        notes.add(line, "Turned typographic dashes back into `-`.");
        code = code.replace(['–', '—', '−'], "-");
    }
    let is_entity = |token: &warpdiff_syntax::cpp::tokens::Token| {
        let rest = &code[token.start..];
        token.text == "&" && damage::ENTITIES.iter().any(|(entity, _)| rest.starts_with(entity))
    };
    let first = lex::python_tokens(&code).find(is_entity);
    if let Some(line) = first.map(|token| token.line) {
        notes.add(line, "Turned HTML's `&lt;`, `&gt;` and `&amp;` back into what they stand for.");
        code = damage::ENTITIES.iter().fold(code, |code, (entity, plain)| code.replace(entity, plain));
    }
    code
}

#[cfg(test)]
mod tests;
