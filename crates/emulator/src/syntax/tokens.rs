//! The lexer, and the cursor that the parser moves over it.

use std::collections::HashMap;

use logos::{Lexer, Logos};

use super::{ParseError, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[logos(skip r"[ \t\r\n\f\x00]+")]
pub(super) enum Kind {
    /// A name, or a whole dotted opcode.
    #[regex(r"[a-zA-Z_$%][a-zA-Z0-9_$]*(\.[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*)*")]
    Word,
    #[regex(r"\.[a-zA-Z_][a-zA-Z0-9_]*(::[a-zA-Z0-9_]+)*")]
    Directive,
    #[regex(r"[0-9][0-9a-zA-Z]*")]
    #[regex(r"[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?|[0-9]+\.([eE][+-]?[0-9]+)?|[0-9]+[eE][+-][0-9]+")]
    Number,
    #[token("\"", |lexer| skip_past(lexer, "\""))]
    Text,
    #[regex(r"[-+*/&|^~!@=,;:(){}\[\]<>]|<<|>>")]
    Punctuation,
    #[token("//", skip_line)]
    #[token("#", skip_line)]
    #[token("/*", |lexer| skip_past(lexer, "*/"))]
    Comment,
    Invalid,
    End,
}

fn skip_line(lexer: &mut Lexer<Kind>) {
    lexer.bump(lexer.remainder().find('\n').unwrap_or(lexer.remainder().len()));
}

fn skip_past(lexer: &mut Lexer<Kind>, end: &str) -> bool {
    let found = lexer.remainder().find(end);
    lexer.bump(found.map_or(lexer.remainder().len(), |at| at + end.len()));
    found.is_some()
}

pub(super) type Parsed<T = ()> = Result<T, ParseError>;

pub(super) struct Parser<'a> {
    lexer: Lexer<'a, Kind>,
    pub kind: Kind,
    pub text: &'a str,
    pub line: u32,
    /// How far `line` has been counted.
    counted: usize,
    /// Off while passing tokens that cannot change a run.
    pub digesting: bool,
    pub unit: Unit,
    /// The latest position for each file, line and column, which is what `inlined_at` names.
    pub latest_position: HashMap<[u64; 3], usize>,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Self {
        let mut parser = Self {
            lexer: Kind::lexer(source),
            kind: Kind::End,
            text: "",
            line: 1,
            counted: 0,
            digesting: true,
            unit: Unit { address_bits: 64, ..Unit::default() },
            latest_position: HashMap::new(),
        };
        parser.advance();
        parser
    }

    /// Passes the current token and gives its text.
    pub fn advance(&mut self) -> &'a str {
        let passed = self.text;
        if self.digesting {
            self.unit.digest.update(passed.as_bytes()).update(b" ");
        }
        self.kind =
            self.lexer.find(|kind| *kind != Ok(Kind::Comment)).map_or(Kind::End, |kind| kind.unwrap_or(Kind::Invalid));
        let span = self.lexer.span();
        let source = self.lexer.source();
        self.text = if self.kind == Kind::End { "" } else { source.get(span.clone()).unwrap_or("?") };
        let between = source.as_bytes().get(self.counted..span.start).unwrap_or_default();
        self.line = self.line.saturating_add(between.iter().filter(|&&byte| byte == b'\n').count() as u32);
        self.counted = span.start;
        passed
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.text == text;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    pub fn word(&mut self) -> Parsed<&'a str> {
        if self.kind == Kind::Word { Ok(self.advance()) } else { self.expected("a name") }
    }

    /// Items with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn skip_past(&mut self, text: &str) -> Parsed {
        while self.text != text && !matches!(self.kind, Kind::End | Kind::Invalid) {
            self.advance();
        }
        self.expect(text)
    }

    pub fn expected<T>(&self, wanted: &str) -> Parsed<T> {
        let found: String = self.text.chars().take(40).collect();
        match self.kind {
            Kind::End => self.error(format!("expected {wanted}, found the end of the file")),
            _ => self.error(format!("expected {wanted}, found `{found}`")),
        }
    }

    pub fn error<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(ParseError { line: self.line, message: message.into() })
    }
}
