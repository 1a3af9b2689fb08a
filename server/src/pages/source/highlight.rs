//! Colours CUDA, PTX, SASS and Python roughly, a line at a time, so that a listing needs no JavaScript.

use std::collections::HashMap;
use std::sync::LazyLock;

use warpdiff_syntax::cpp::tokens::Kind;
use warpdiff_syntax::cpp::{among, lex};
use warpdiff_syntax::python;

const KEYWORDS: &str = "asm auto break case class const constexpr continue default do else enum extern for goto if \
    inline namespace operator return sizeof static struct switch template typedef typename union using volatile while";
const TYPES: &str = "bool char dim3 double float half int long short signed unsigned void";
const BUILT_IN: &str = "blockDim blockIdx gridDim threadIdx warpSize";

/// A class of `code.css`, or none, and the text that has it.
pub(super) type Token<'a> = (&'static str, &'a str);

#[derive(Default)]
pub(super) struct Highlighter {
    in_comment: bool,
    is_python: bool,
    /// The triple quotes that end Python's open string.
    in_string: Option<&'static str>,
}

impl Highlighter {
    pub(super) fn of_file(name: &str) -> Self {
        Self { is_python: warpdiff_repro::is_python_file(name), ..Self::default() }
    }

    pub(super) fn line<'a>(&mut self, line: &'a str) -> Vec<Token<'a>> {
        let (mut tokens, mut start): (Vec<Token>, _) = (Vec::new(), 0);
        while start < line.len() {
            let (class, length) =
                if self.is_python { self.next_python(&line[start..]) } else { self.next(&line[start..]) };
            let joined = tokens.pop_if(|last| last.0 == class).map_or(0, |last| last.1.len());
            tokens.push((class, &line[start - joined..start + length]));
            start += length;
        }
        tokens
    }

    fn next_python(&mut self, rest: &str) -> (&'static str, usize) {
        if let Some(quotes) = self.in_string {
            let end = rest.find(quotes).inspect(|_| self.in_string = None);
            return ("string", end.map_or(rest.len(), |end| end + quotes.len()));
        }
        let Some(token) = lex::python_tokens(rest).next().filter(|_| !rest.starts_with('#')) else {
            return if rest.starts_with('#') {
                ("comment", rest.len())
            } else {
                ("", rest.find('#').unwrap_or(rest.len()))
            };
        };
        let opening = token.text.trim_start_matches(char::is_alphabetic);
        self.in_string = ["\"\"\"", "'''"].into_iter().find(|quotes| token.start == 0 && opening.starts_with(quotes));
        match token.kind {
            _ if token.start > 0 => ("", token.start),
            _ if self.in_string.is_some() => ("string", token.text.len() - opening.len() + 3),
            Kind::Literal => ("string", token.text.len()),
            Kind::Number => ("number", token.text.len()),
            Kind::Word if among(token.text, python::KEYWORDS) => ("keyword", token.text.len()),
            Kind::Word if among(token.text, BUILT_IN) => ("built-in", token.text.len()),
            _ => ("", token.text.len()),
        }
    }

    fn next(&mut self, rest: &str) -> (&'static str, usize) {
        if self.in_comment {
            let end = rest.find("*/");
            self.in_comment = end.is_none();
            return ("comment", end.map_or(rest.len(), |end| end + 2));
        }
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let run = |more: &dyn Fn(char) -> bool| rest[1..].find(|c| !more(c)).map_or(rest.len(), |end| end + 1);
        match rest.as_bytes() {
            [b'/', b'/', ..] => ("comment", rest.len()),
            [b'/', b'*', ..] => {
                self.in_comment = true;
                ("comment", 2)
            }
            [b'"', ..] => {
                let mut escaped = false;
                let closes = |c| {
                    let was_escaped = escaped;
                    escaped = c == '\\' && !was_escaped;
                    c == '"' && !was_escaped
                };
                ("string", rest[1..].find(closes).map_or(rest.len(), |end| end + 2))
            }
            [b'#', ..] => ("keyword", run(&is_word)),
            [b'R' | b'P', b'0'..=b'9', ..] if rest[1..run(&is_word)].parse::<u8>().is_ok() => {
                ("built-in", run(&is_word))
            }
            [b'%', b'a'..=b'z', ..] => ("built-in", run(&is_word)),
            [b'0'..=b'9', ..] => ("number", run(&|c| is_word(c) || c == '.')),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (word_class(&rest[..run(&is_word)]), run(&is_word)),
            _ => ("", rest.ceil_char_boundary(1)),
        }
    }
}

fn word_class(word: &str) -> &'static str {
    static KNOWN: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let lists = [(KEYWORDS, "keyword"), (TYPES, "type"), (BUILT_IN, "built-in")];
        lists.into_iter().flat_map(|(words, class)| words.split(' ').map(move |word| (word, class))).collect()
    });
    match KNOWN.get(word) {
        Some(class) => class,
        _ if word.starts_with("__") && word.ends_with("__") => "keyword",
        _ if word.ends_with("_t") => "type",
        _ if word.starts_with("__") || word.starts_with("atomic") => "built-in",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_has_its_own_comments_and_strings_that_span_lines() {
        let mut highlighter = Highlighter::of_file("a.py");
        let first = [("keyword", "if"), ("", " a // "), ("number", "2"), ("", ": k = "), ("string", "r'''#x")];
        assert_eq!(highlighter.line("if a // 2: k = r'''#x"), first);
        assert_eq!(highlighter.line("é'''  # it's"), [("string", "é'''"), ("", "  "), ("comment", "# it's")]);
    }

    #[test]
    fn every_character_is_kept_and_comments_span_lines() {
        let mut highlighter = Highlighter::default();
        let tokens = highlighter.line(r#"int é = "a\"é" /* é"#);
        assert_eq!(tokens, [("type", "int"), ("", " é = "), ("string", r#""a\"é""#), ("", " "), ("comment", "/* é")]);
        assert_eq!(highlighter.line("x */1.5f\""), [("comment", "x */"), ("number", "1.5f"), ("string", "\"")]);
    }
}
