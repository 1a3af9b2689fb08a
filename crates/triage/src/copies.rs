//! Finds an edited copy of the repro in a later post: the whole of it, one of its files, some of its functions, or a diff.

use std::collections::HashSet;

use warpdiff_paste::{listings, prepare};
use warpdiff_repro::{Files, Repro};

use crate::reading::{Reading, Version, with_fields};
use crate::splice;

/// Fields that a copy takes from its original, unless it has its own. Other cells could not be compared.
const INHERITED: [&str; 9] =
    ["flags", "toolkit", "arch", "libraries", "packages", "environment", "argv", "stdin", "params"];

pub(crate) struct EditedCopy {
    pub post: usize,
    /// The post had only a part, which was put into the original.
    pub is_spliced: bool,
    pub repro: Repro,
}

/// The latest. `original` is the repro as it was run, from the post `after`.
pub(crate) fn latest(reading: &Reading, after: usize, original: &Repro) -> Option<EditedCopy> {
    let prepared = prepare(original).ok()?.repro;
    let lines = code_lines(&prepared);
    let mut later = reading.posts.iter().rev().take_while(|&&post| post > after);
    later.find_map(|&post| {
        let mut versions = reading.versions.iter().filter(|version| version.post == post);
        let whole = versions.find_map(|version| whole(version, original, &prepared, &lines));
        let is_spliced = whole.is_none();
        let repro = whole.or_else(|| spliced(reading, post, &prepared))?;
        let edited = prepare(&repro).ok()?.repro;
        let is_changed = code_lines(&edited) != lines || edited.axes().flags != prepared.axes().flags;
        is_changed.then_some(EditedCopy { post, is_spliced, repro })
    })
}

/// Without their spaces.
fn code_lines(repro: &Repro) -> Vec<String> {
    let sources =
        repro.files().iter().filter(|(name, _)| *name == repro.source_name() || crate::thread::is_source(name));
    let texts: Vec<_> = sources.map(|(_, bytes)| bytes.text()).collect();
    // In Python, indentation is part of the code.
    let key = |line: &str| match repro.is_script() {
        true => line.trim_end().to_owned(),
        false => line.split_whitespace().collect(),
    };
    texts.iter().flat_map(|text| text.lines()).map(key).filter(|line| !line.is_empty()).collect()
}

/// A version that stands by itself, and keeps half of the original's lines or more.
fn whole(version: &Version, original: &Repro, prepared: &Repro, lines: &[String]) -> Option<Repro> {
    let copy = prepare(&version.repro).ok()?.repro;
    let own = code_lines(&copy);
    let kept: HashSet<&String> = own.iter().collect();
    let is_alike = lines.iter().filter(|line| kept.contains(line)).count() * 2 >= lines.len();
    let has = |lines: &[String], word: &str| lines.iter().any(|line| line.contains(word));
    let is_complete = match copy.is_program() {
        true if copy.is_script() => has(&own, "import") && !splice::only_defines(&source(&copy)),
        true => has(&own, "__global__") || !has(lines, "__global__"),
        // A kernel without a launch of its own is run with the original's.
        false => has(&own, "<<<") || copy.is_ptx() || version.attachment.is_some(),
    };
    let is_same_kind = (copy.is_program(), copy.is_script()) == (prepared.is_program(), prepared.is_script());
    (is_alike && is_complete && is_same_kind).then_some(())?;
    let lacks = |key: &&str| !version.repro.fields().contains_key(*key);
    let keys = INHERITED.into_iter().filter(lacks).chain(["reported_on"]);
    Some(with_fields(&version.repro, keys.filter_map(|key| Some((key, original.fields().get(key)?.clone())))))
}

fn source(repro: &Repro) -> String {
    repro.files()[repro.source_name()].text().into_owned()
}

/// A post's listings. "A instead of B" and "replace B with A" become one diff.
fn as_diffs(text: &str) -> Vec<String> {
    let (lines, mut found): (Vec<&str>, _) = (text.split('\n').collect(), Vec::new());
    let mut listings = listings(text).into_iter().peekable();
    while let Some(first) = listings.next() {
        let end = first.line as usize - 1 + first.text.matches('\n').count();
        let between = listings.peek().and_then(|next| lines.get(end..next.line as usize - 1)).unwrap_or_default();
        let words = between.join(" ").to_lowercase();
        let (old, new) = match (words.trim_matches(|it: char| !it.is_alphabetic()), listings.peek()) {
            ("instead of" | "rather than", Some(second)) => (&second.text, &first.text),
            ("with" | "to" | "by" | "into" | "should be" | "becomes", Some(second)) => (&first.text, &second.text),
            _ => {
                found.push(first.text);
                continue;
            }
        };
        let signed =
            |sign: char, code: &str| -> String { code.lines().map(|line| format!("{sign}{line}\n")).collect() };
        found.extend([signed('-', old) + &signed('+', new), new.clone()]);
        listings.next();
    }
    found
}

fn spliced(reading: &Reading, post: usize, original: &Repro) -> Option<Repro> {
    let post = &reading.thread.posts[post];
    let mut files = Files::clone(original.files());
    let is_header = |name: &String| name != original.source_name() && original.files().contains_key(name);
    files.extend(post.files().into_iter().filter(|(name, _)| is_header(name)));
    let mut names: Vec<&String> = original.files().keys().filter(|name| crate::thread::is_source(name)).collect();
    let source_name = original.source_name().to_owned();
    names.insert(0, &source_name);
    // Of a "before" and an "after", the later wins.
    for listing in as_diffs(post.text()) {
        let edited = names.iter().take(32).find_map(|name| {
            let text = files[*name].text();
            let edited = splice::diff(&text, &listing).or_else(|| match name.ends_with(".py") {
                true => splice::python(&text, &listing),
                false => splice::cpp(&text, &listing),
            });
            Some(((*name).clone(), edited?.into()))
        });
        files.extend(edited);
    }
    Repro::new(original.fields().clone().into(), files).ok()
}
