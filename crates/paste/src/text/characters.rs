//! The spaces, quotes and dashes that web pages and word processors put into code.

use crate::edit::{Edits, Notes};
use crate::syntax::lex::{Code, DOUBLE_QUOTES, SINGLE_QUOTES, is_space};
use crate::syntax::tokens::{Kind, Token};

fn is_odd_space(letter: char) -> bool {
    !letter.is_ascii() && is_space(letter)
}

fn line_at(text: &str, at: usize) -> u32 {
    text[..at].matches('\n').count() as u32 + 1
}

pub(crate) fn plain_spaces(text: &str) -> String {
    let plain = |letter: char| if is_odd_space(letter) { letter.is_whitespace().then_some(' ') } else { Some(letter) };
    text.chars().filter_map(plain).collect()
}

pub(crate) fn plain_quotes(text: &str) -> String {
    text.replace(DOUBLE_QUOTES, "\"").replace(SINGLE_QUOTES, "'")
}

/// What a string holds is left as it is, unless the code around it shows the same damage.
pub(crate) fn mend(text: String, notes: &mut Notes) -> String {
    if text.is_ascii() {
        return text;
    }
    let text = spaces(text, notes);
    let code = Code::new(&text);
    let mut edits = Edits::default();
    for token in code.runs().flatten().filter(|token| !token.text.is_ascii()) {
        let (plain, message) = match (token.kind, token.text) {
            (Kind::Literal, _) if let Some(plain) = straightened(token) => (plain, "Made curly quotes straight."),
            (_, "–" | "—") => (dash(&text, token).to_owned(), "Turned typographic dashes back into `-` and `--`."),
            (_, "−" | "‑") => ("-".to_owned(), "Turned typographic dashes back into `-` and `--`."),
            (_, "×" | "∗") => ("*".to_owned(), "Turned multiplication signs back into `*`."),
            (_, "…") => ("...".to_owned(), "Turned `…` back into `...`."),
            _ => continue,
        };
        edits.replace(token.range(), &plain);
        notes.add(token.line, message);
    }
    edits.apply(&text)
}

fn spaces(text: String, notes: &mut Notes) -> String {
    let code = Code::new(&text);
    let mut literals: Vec<_> =
        code.runs().flatten().filter(|token| token.kind == Kind::Literal).map(Token::range).collect();
    literals.sort_by_key(|bytes| bytes.start);
    let in_literal = |at: &usize| {
        literals.get(literals.partition_point(|bytes| bytes.end <= *at)).is_some_and(|bytes| bytes.contains(at))
    };
    let Some(first) = text.match_indices(is_odd_space).map(|(at, _)| at).find(|at| !in_literal(at)) else {
        return text;
    };
    notes.add(line_at(&text, first), "Made no-break and zero-width spaces plain.");
    plain_spaces(&text)
}

fn straightened(literal: &Token) -> Option<String> {
    let (first, last) = (literal.text.chars().next()?, literal.text.chars().next_back()?);
    let quotes = if DOUBLE_QUOTES.contains(&first) { &DOUBLE_QUOTES[..] } else { &SINGLE_QUOTES };
    let is_whole = first.is_ascii() && (first == last || !quotes.contains(&first));
    (!is_whole).then(|| literal.text.replace(quotes, &quotes[0].to_string()))
}

/// Forums turn `--` into a dash, and word processors ` - `.
fn dash(text: &str, token: &Token) -> &'static str {
    let (before, after) = (&text[..token.start], &text[token.range().end..]);
    if before.ends_with(' ') && after.starts_with([' ', '=']) { "-" } else { "--" }
}
