//! The pieces of an issue comment. Whatever a user wrote goes through [`text`], [`escaped`] or [`fenced`].

use std::collections::{HashMap, HashSet};

use warpdiff_repro::report::{Cell, Engine};

// A comment on GitHub may have 65,536 characters.
const MAX_ROWS: usize = 40;
const MAX_COLUMNS: usize = 16;
const MAX_PHRASE: usize = 1200;

/// Text that stays text on one line: no markup, link, mention or cross-reference. A pair of backticks still marks code,
/// so it is not for a table, where a `|` would end the code.
pub fn text(raw: &str) -> String {
    let raw = one_line(raw);
    let pieces: Vec<&str> = raw.split('`').collect();
    if pieces.len().is_multiple_of(2) || raw.contains("``") {
        return escaped(&raw);
    }
    let piece = |(at, piece): (usize, &&str)| if at % 2 == 1 { format!("`{piece}`") } else { escaped(piece) };
    pieces.iter().enumerate().map(piece).collect()
}

fn one_line(raw: &str) -> String {
    let turns_text_round = |letter| matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let letter = |letter: char| if letter.is_control() || turns_text_round(letter) { ' ' } else { letter };
    raw.chars().take(MAX_PHRASE).map(letter).collect()
}

/// The same, with backticks as plain letters.
pub fn escaped(raw: &str) -> String {
    let mut out = String::new();
    for letter in one_line(raw).chars() {
        let follows =
            |end: &str| out.get(out.len().saturating_sub(end.len())..).is_some_and(|it| it.eq_ignore_ascii_case(end));
        // A backslash does not stop a mention, a link or a reference such as GH-12, but a word joiner does.
        match letter {
            '@' | '#' => out += &format!("\\{letter}&#8288;"),
            '-' if follows("gh") => out += "&#8288;-",
            '.' if follows("www") => out += "&#8288;.",
            '/' if follows(":") => out += "&#8288;/",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
    }
    out
}

pub fn fenced(language: &str, code: &str) -> String {
    let longest = code.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", code.trim_end())
}

/// Shown on a click. `summary` is our own words.
pub fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{}\n\n</details>", body.trim_end())
}

pub fn bullets(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// Without those that are missing or empty.
pub fn paragraphs(parts: impl IntoIterator<Item = Option<String>>) -> String {
    let parts: Vec<String> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
    parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n") + "\n"
}

pub(crate) fn distinct(values: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    values.filter(|value| !value.is_empty() && seen.insert(value.clone())).collect()
}

/// One cell of a [`matrix`], already as Markdown.
pub(crate) struct Entry {
    pub row: String,
    pub column: String,
    pub text: String,
}

/// The first two columns: the build and the engine.
pub(crate) fn row_of(cell: &Cell) -> String {
    let engine = match (cell.engine, cell.schedule) {
        (Engine::Gpu, _) => format!("{} ({})", escaped(cell.device.as_deref().unwrap_or("GPU")), cell.binary),
        (_, Some(seed)) => format!("emulated, seed {seed}"),
        _ => "emulated".to_owned(),
    };
    format!("{} | {engine}", escaped(&cell.row_label()))
}

/// Builds by block shapes.
pub(crate) fn matrix(entries: &[Entry]) -> String {
    let rows = distinct(entries.iter().map(|entry| entry.row.clone()));
    let all_blocks = distinct(entries.iter().map(|entry| entry.column.clone()));
    let blocks = &all_blocks[..all_blocks.len().min(MAX_COLUMNS)];
    let texts: HashMap<_, &str> = entries.iter().rev().map(|it| ((&it.row, &it.column), it.text.as_str())).collect();
    let line = |row: &String| {
        let cells: Vec<&str> = blocks.iter().map(|block| texts.get(&(row, block)).copied().unwrap_or("")).collect();
        format!("\n| {row} | {} |", cells.join(" | "))
    };
    if rows.is_empty() {
        return String::new();
    }
    let heading: String = blocks
        .iter()
        .map(|block| if block == "program" { " result |".to_owned() } else { format!(" block {block} |") })
        .collect();
    let lines: String = rows.iter().take(MAX_ROWS).map(line).collect();
    let is_cut = rows.len() > MAX_ROWS || blocks.len() < all_blocks.len();
    let cut = if is_cut { format!("\n\nThis is part of the {} cells.", entries.len()) } else { String::new() };
    format!("| build | engine |{heading}\n|{}{lines}{cut}", " --- |".repeat(blocks.len() + 2))
}
