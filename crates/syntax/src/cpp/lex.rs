//! Cuts C++ or Python into tokens.

use std::collections::HashSet;
use std::ops::Range;

use super::among;
use super::conditions::Conditions;
use super::tokens::{Kind, Token, Tokens, pair_brackets};

const MARKS: [&str; 23] = [
    "<<=", ">>=", "...", "::", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=",
    "/=", "|=", "&=", "^=", "%=",
];
const PYTHON_MARKS: [&str; 3] = ["//=", "//", "**"];
pub const DOUBLE_QUOTES: [char; 5] = ['"', '“', '”', '„', '″'];
pub const SINGLE_QUOTES: [char; 4] = ['\'', '‘', '’', '′'];

/// C++, with the preprocessor's lines apart from the rest.
#[derive(Default)]
pub struct Code<'a> {
    pub tokens: Vec<Token<'a>>,
    /// Each starts with its `#`.
    pub directives: Vec<Vec<Token<'a>>>,
    /// Of every directive, compiled or not, in order.
    pub directive_bytes: Vec<Range<usize>>,
}

impl<'a> Code<'a> {
    /// With every branch of every `#if`.
    pub fn new(text: &'a str) -> Self {
        Self::read(text, None)
    }

    /// Without the branches that are never compiled. `outside` holds the macros that flags or other files may define.
    pub fn compiled(text: &'a str, outside: &HashSet<String>) -> Self {
        Self::read(text, Some(Conditions::new(outside)))
    }

    fn read(text: &'a str, mut conditions: Option<Conditions<'a, '_>>) -> Self {
        let mut code = Self::default();
        let mut scanner = Scanner { text, at: 0, line: 1 };
        while scanner.at < text.len() {
            let line = std::iter::from_fn(|| scanner.next(cpp_token)).take_while(|token| token.kind != Kind::Newline);
            let mut line: Vec<Token> = line.collect();
            let was_compiled = conditions.as_ref().is_none_or(|conditions| !conditions.is_ruled_out());
            if line.text(0) == "#" {
                pair_brackets(&mut line);
                conditions.iter_mut().for_each(|conditions| conditions.follow(&line));
                code.directive_bytes.push(line.range());
                code.directives.extend(was_compiled.then_some(line));
            } else if was_compiled {
                code.tokens.append(&mut line);
            }
        }
        pair_brackets(&mut code.tokens);
        code
    }

    /// The code, and then each directive.
    pub fn runs(&self) -> impl Iterator<Item = &[Token<'a>]> {
        [&self.tokens].into_iter().chain(&self.directives).map(Vec::as_slice)
    }

    /// Each macro's name, and what follows the name.
    pub fn macros(&self) -> impl Iterator<Item = (&Token<'a>, &[Token<'a>])> {
        let defines = self.directives.iter().filter(|directive| directive.text(1) == "define");
        defines.filter_map(|directive| directive[2..].split_first())
    }
}

pub fn python(text: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = python_tokens(text).collect();
    pair_brackets(&mut tokens);
    tokens
}

/// One by one, and with no bracket paired.
pub fn python_tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut scanner = Scanner { text, at: 0, line: 1 };
    let mut depth = 0usize;
    std::iter::from_fn(move || scanner.next(python_token)).filter(move |token| {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        token.kind != Kind::Newline || depth == 0
    })
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    line: u32,
}

/// The kind and length of what a text starts with. Space and comments have no kind.
type Lexeme = (Option<Kind>, usize);

impl<'a> Scanner<'a> {
    fn next(&mut self, read: fn(&str, char) -> Lexeme) -> Option<Token<'a>> {
        loop {
            let rest = &self.text[self.at..];
            let (kind, length) = read(rest, rest.chars().next()?);
            let (text, start, line) = (&rest[..length], self.at, self.line);
            self.at += length;
            self.line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
            if let Some(kind) = kind {
                return Some(Token { kind, text, start, line, span: 0 });
            }
        }
    }
}

fn cpp_token(rest: &str, first: char) -> Lexeme {
    if rest.starts_with("//") {
        let continues = |end: usize| rest[..end].trim_end_matches('\r').ends_with('\\');
        return (None, rest.match_indices('\n').map(|(end, _)| end).find(|&end| !continues(end)).unwrap_or(rest.len()));
    }
    if let Some(comment) = rest.strip_prefix("/*") {
        return (None, comment.find("*/").map_or(rest.len(), |end| end + 4));
    }
    for quotes in [&DOUBLE_QUOTES[..], &SINGLE_QUOTES] {
        if quotes.contains(&first) {
            // A straight quote is closed only by its like, so that curly ones inside it are text.
            let closers = if first.is_ascii() { &quotes[..1] } else { quotes };
            return (Some(Kind::Literal), quoted(rest, first.len_utf8(), closers));
        }
    }
    match shared_token(rest, first) {
        (Some(Kind::Word), length) if rest[length..].starts_with('"') && among(&rest[..length], "R LR uR UR u8R") => {
            raw_string(&rest[length..]).map_or((Some(Kind::Word), length), |raw| (Some(Kind::Literal), length + raw))
        }
        other => other,
    }
}

fn raw_string(rest: &str) -> Option<usize> {
    let open = rest.bytes().take(18).position(|byte| byte == b'(')?;
    let closer = format!("){}\"", &rest[1..open]);
    Some(rest[open..].find(&closer).map_or(rest.len(), |end| open + end + closer.len()))
}

/// A literal that is left open ends with its line.
fn quoted(rest: &str, from: usize, closers: &[char]) -> usize {
    let mut escaped = false;
    for (at, letter) in rest[from..].char_indices() {
        match letter {
            '\r' => {}
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '\n' => return from + at,
            _ if closers.contains(&letter) => return from + at + letter.len_utf8(),
            _ => {}
        }
    }
    rest.len()
}

fn python_token(rest: &str, first: char) -> Lexeme {
    if first == '#' {
        return (None, rest.find('\n').unwrap_or(rest.len()));
    }
    let prefix = rest.bytes().take(2).take_while(|byte| b"rRbBfFuU".contains(byte)).count();
    if let Some(quote) = rest[prefix..].chars().next().filter(|quote| "'\"".contains(*quote)) {
        let triple = if quote == '"' { "\"\"\"" } else { "'''" };
        let Some(body) = rest[prefix..].strip_prefix(triple) else {
            return (Some(Kind::Literal), quoted(rest, prefix + 1, &[quote]));
        };
        let mut escaped = false;
        let end = body.char_indices().find(|&(at, letter)| {
            let closes = !escaped && body[at..].starts_with(triple);
            escaped = !escaped && letter == '\\';
            closes
        });
        return (Some(Kind::Literal), end.map_or(rest.len(), |(end, _)| prefix + end + 6));
    }
    match PYTHON_MARKS.iter().find(|mark| rest.starts_with(**mark)) {
        Some(mark) => (Some(Kind::Mark), mark.len()),
        None => shared_token(rest, first),
    }
}

/// A space of any width, even none.
pub fn is_space(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{ad}')
}

fn shared_token(rest: &str, first: char) -> Lexeme {
    let in_word = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '$';
    let is_number =
        first.is_ascii_digit() || (first == '.' && rest[1..].starts_with(|next: char| next.is_ascii_digit()));
    match first {
        '\n' => (Some(Kind::Newline), 1),
        '\\' if rest.starts_with("\\\n") => (None, 2),
        '\\' if rest.starts_with("\\\r\n") => (None, 3),
        _ if is_space(first) => (None, first.len_utf8()),
        _ if is_number => (Some(Kind::Number), number(rest.as_bytes())),
        _ if in_word(first) => (Some(Kind::Word), rest.find(|letter| !in_word(letter)).unwrap_or(rest.len())),
        _ => {
            let mark = MARKS.iter().find(|mark| rest.starts_with(**mark));
            (Some(Kind::Mark), mark.map_or(first.len_utf8(), |mark| mark.len()))
        }
    }
}

fn number(rest: &[u8]) -> usize {
    let belongs = |at: usize| match rest[at] {
        b'+' | b'-' => b"eEpP".contains(&rest[at - 1]),
        b'\'' => rest.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        byte => byte.is_ascii_alphanumeric() || byte == b'.' || byte == b'_',
    };
    (1..rest.len()).find(|&at| !belongs(at)).unwrap_or(rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
        tokens.iter().map(|token| token.text).collect()
    }

    #[test]
    fn a_token_is_the_longest_that_fits() {
        for (source, tokens) in [
            ("a<<=b->c--...", &["a", "<<=", "b", "->", "c", "--", "..."][..]),
            ("1.5e-3f-.5+0x1p+4 1'000", &["1.5e-3f", "-", ".5", "+", "0x1p+4", "1'000"]),
            (r#"f("a\"//", '\'')"#, &["f", "(", r#""a\"//""#, ",", r"'\''", ")"]),
            (r#"R"x(a)"b)x" c"#, &[r#"R"x(a)"b)x""#, "c"]),
            ("“a b” \"“c\"", &["“a b”", "\"“c\""]),
            ("\"left open\nx", &["\"left open", "x"]),
        ] {
            assert_eq!(texts(&Code::new(source).tokens), tokens);
        }
    }

    #[test]
    fn comments_and_continued_lines_keep_the_line_numbers() {
        let code = Code::new("a /* b\n*/ c // d \\\n e\n#define F(x) \\\r\n  x\ng /* open");
        let placed: Vec<_> = code.tokens.iter().map(|token| (token.text, token.line)).collect();
        assert_eq!(placed, [("a", 1), ("c", 2), ("g", 6)]);
        let macros: Vec<_> = code.macros().map(|(name, rest)| (name.text, name.line, texts(rest))).collect();
        assert_eq!(macros, [("F", 4, vec!["(", "x", ")", "x"])]);
    }

    #[test]
    fn only_branches_that_cannot_be_compiled_are_left_out() {
        let source = "#if 0\na\n#elif defined(MINE)\nb\n#else\nc\n#endif\n\
                      #ifdef _WIN32\nd\n#endif\n#ifdef __CUDA_ARCH__\ne\n#else\nf\n#endif";
        let compiled = |outside: &[&str]| {
            texts(&Code::compiled(source, &outside.iter().map(ToString::to_string).collect()).tokens).concat()
        };
        assert_eq!([compiled(&[]), compiled(&["MINE"])], ["cef", "bcef"]);
        assert_eq!(texts(&Code::new(source).tokens).concat(), "abcdef");
    }

    #[test]
    fn a_python_statement_ends_only_outside_brackets_and_strings() {
        let tokens = python("k = f(r'''a\n'b''', # c\n  n // 2)\nx");
        assert_eq!(texts(&tokens), ["k", "=", "f", "(", "r'''a\n'b'''", ",", "n", "//", "2", ")", "\n", "x"]);
        assert_eq!((tokens[3].span, tokens[4].kind, tokens[11].line), (6, Kind::Literal, 4));
    }
}
