//! The spaces, quotes, dashes and colour codes that web pages, word processors and terminals put into code.

use crate::edit::{Edits, Notes};
use warpdiff_syntax::cpp::lex::{Code, DOUBLE_QUOTES, SINGLE_QUOTES, is_space};
use warpdiff_syntax::cpp::tokens::{Kind, Token};

const COLOUR: &str = "\x1b[";

pub(crate) fn is_odd_space(letter: char) -> bool {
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

fn first_outside_literals(text: &str, is_wanted: fn(char) -> bool) -> Option<usize> {
    let code = Code::new(text);
    let mut literals: Vec<_> =
        code.runs().flatten().filter(|token| token.kind == Kind::Literal).map(Token::range).collect();
    literals.sort_by_key(|bytes| bytes.start);
    let in_literal = |at: &usize| {
        literals.get(literals.partition_point(|bytes| bytes.end <= *at)).is_some_and(|bytes| bytes.contains(at))
    };
    text.match_indices(is_wanted).map(|(at, _)| at).find(|at| !in_literal(at))
}

fn spaces(text: String, notes: &mut Notes) -> String {
    let Some(first) = first_outside_literals(&text, is_odd_space) else { return text };
    notes.add(line_at(&text, first), "Made no-break and zero-width spaces plain.");
    plain_spaces(&text)
}

/// For text that a terminal's highlighter wrote. A program that only prints colours keeps them.
pub(crate) fn without_colours(text: String, notes: &mut Notes) -> String {
    let first = text.contains(COLOUR).then(|| first_outside_literals(&text, |letter| letter == '\x1b')).flatten();
    let Some(first) = first else { return text };
    notes.add(line_at(&text, first), "Took out a terminal's colour codes.");
    let mut pieces = text.split(COLOUR);
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let after_numbers = piece.trim_start_matches(|letter: char| letter.is_ascii_digit() || ";:".contains(letter));
        match after_numbers.strip_prefix(['m', 'K']) {
            Some(rest) => plain.push_str(rest),
            None => plain.extend([COLOUR, piece]),
        }
    }
    plain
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
