//! Tells Python's statements from the sentences, tracebacks and output around them.
//!
//! Only what Python would refuse is taken for prose. A line that starts as a statement and then goes wrong is kept, so
//! that the script fails with its SyntaxError, and is never judged without one of its lines.

use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::lex;
use warpdiff_syntax::cpp::tokens::{Kind, Token, Tokens};
use warpdiff_syntax::python::KEYWORDS;

use super::summary::{Summary, is_import};
use crate::edit::{Notes, lines};

/// A line that has one of these words announces what a run printed.
const OUTPUT_WORDS: [&str; 9] =
    ["traceback", "error", "output", "result", "expected", "prints", "version", "environment", "$ "];

const TYPES: &str = "bool bytes dict float int list object set str tuple type";

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Statement,
    /// It has no effect or could only fail: a notebook's magic, or a value that was printed.
    Stray,
    Prose,
}

fn is_name(token: &Token) -> bool {
    token.is_word() && !among(token.text, KEYWORDS)
}

/// How often a value follows another with no operator between, as the words of a sentence do.
fn juxtapositions(tokens: &[Token]) -> usize {
    let ends = |token: &Token| {
        is_name(token) || matches!(token.kind, Kind::Number | Kind::Literal) || among(token.text, ") ]")
    };
    let follows = |pair: &&[Token]| {
        is_name(&pair[1])
            || pair[1].kind == Kind::Number
            || pair[1].kind == Kind::Literal && pair[0].kind != Kind::Literal
    };
    // An f-string may hold its own quotes.
    let before_format = tokens.iter().position(|it| it.kind == Kind::Literal && it.text.starts_with(['f', 'F', 'r']));
    tokens[..before_format.unwrap_or(tokens.len())].windows(2).filter(follows).filter(|pair| ends(&pair[0])).count()
}

fn classify(line: &str, so_far: &Summary) -> Line {
    let tokens = &lex::python(line)[..];
    let Some(first) = tokens.first() else { return Line::Statement };
    let (second, last, runs_on) = (tokens.text(1), tokens.text(tokens.len() - 1), juxtapositions(tokens));
    let assignment =
        tokens.outer().find(|&at| tokens[at].text.ends_with('=') && !among(tokens[at].text, "== != <= >="));
    let is_known = |token: &Token| so_far.names.contains(token.text);
    let is_message = first.text.ends_with("Error") || first.text.ends_with("Warning") || runs_on > 0;
    let is_label = second == ":" && is_message;
    let is_annotation =
        second == ":" && !is_message && tokens.get(2).is_some_and(|it| is_known(it) || among(it.text, TYPES));
    let assigns = assignment.is_some_and(|at| juxtapositions(&tokens[..at]) == 0) && !is_label;
    let is_prose = match first.kind {
        Kind::Word if among(first.text, "match type") && (last == ":" || assignment.is_some()) => runs_on > 1,
        Kind::Word if !is_name(first) => runs_on > usize::from(last == ":") && !among(first.text, "def class"),
        Kind::Word if is_annotation => false,
        // As in `CUDA_LAUNCH_BLOCKING=1 python bug.py`.
        Kind::Word if assigns => {
            runs_on > 0 && tokens.iter().any(|token| token.text.starts_with("python") || token.text == "pytest")
        }
        Kind::Word
            if first.text == "Traceback"
                || second == "==" && tokens.get(2).is_some_and(|it| it.text.matches('.').count() > 1) =>
        {
            true
        }
        Kind::Word if among(second, "( [ .") && tokens[1].start == first.range().end && last != "." => {
            let is_known = is_known(first) || first.text == "print";
            if !is_known && among(first.text, "tensor array") && second == "(" {
                return Line::Stray;
            }
            runs_on > 0 && (second != "(" || !is_known) && !among(last, ") , (")
                || second == "." && tokens.find(":").is_some() && !tokens.has("(")
        }
        Kind::Word if runs_on > 0 || among(last, ": . ! ?") || second == ":" && last == ")" => first.text != "print",
        Kind::Word if !is_known(first) && !tokens.has("(") => return Line::Stray,
        Kind::Word | Kind::Literal => runs_on > 1,
        _ if (first.kind == Kind::Number || among(first.text, "~ - +"))
            && runs_on == 0
            && tokens.iter().any(is_known) =>
        {
            false
        }
        _ if among(first.text, "% !") => return Line::Stray,
        _ if among(first.text, "( [ { @") || first.text == "*" && assigns => runs_on > 0,
        // A script with a gap in it is kept as it is, and fails where the gap matters.
        _ => first.text != "..." && !among(first.text, ") ] }"),
    };
    if is_prose { Line::Prose } else { Line::Statement }
}

/// After prose, only an unmistakable statement is taken for code again.
fn opens_code(line: &str, so_far: &Summary) -> bool {
    let tokens = &lex::python(line)[..];
    let is_call =
        among(tokens.text(1), "( [ .") && (so_far.names.contains(tokens.text(0)) || tokens.text(0) == "print");
    let is_block = among(tokens.text(0), "for while if with try") && tokens.text(tokens.len() - 1) == ":";
    let is_assignment = tokens.first().is_some_and(is_name) && tokens.outer().any(|at| tokens[at].text == "=");
    let is_definition = among(tokens.text(0), "def class @ assert") && tokens.len() > 2 && tokens.text(2) != ",";
    (is_import(tokens) || is_call || is_block || is_assignment || is_definition)
        && classify(line, so_far) == Line::Statement
}

/// What has stood between the last statement and this line.
#[derive(Default)]
struct Gap {
    first_line: u32,
    last_line: u32,
    has_output: bool,
    has_traceback: bool,
    /// Another version of the script has begun.
    is_final: bool,
}

impl Gap {
    fn add(&mut self, number: u32, line: &str) {
        let lower = line.to_lowercase();
        self.last_line = number;
        self.has_output |= OUTPUT_WORDS.iter().any(|word| lower.contains(word));
        self.has_traceback |= lower.starts_with("traceback") || lower.starts_with("file \"");
    }

    fn ends_at(&mut self, line: &str, is_indented: bool, so_far: &Summary) -> bool {
        if self.is_final || !opens_code(line, so_far) {
            return false;
        }
        let tokens = &lex::python(line)[..];
        let redefines = among(tokens.text(0), "def class") && so_far.callables.contains(tokens.text(1));
        self.is_final = so_far.acts && (is_import(tokens) || redefines || tokens.text(0) == "@");
        let is_quoted = is_indented && self.has_traceback && !is_import(tokens);
        !(self.is_final || is_quoted || so_far.acts && self.has_output)
    }

    fn note(&self, notes: &mut Notes) {
        let place = lines(self.first_line, self.last_line);
        notes.add(self.first_line, format!("Left out {place}, as no part of the script."));
    }
}

/// The text with all else blanked, and without the margin by which the whole script is indented.
pub(super) fn code(text: &str, first_line: u32, notes: &mut Notes) -> String {
    let (mut code, mut so_far, mut rest, mut number) = (String::new(), Summary::default(), text, first_line);
    let (mut margin, mut gap): (Option<&str>, Option<Gap>) = (None, None);
    while !rest.is_empty() {
        let line = rest.split_inclusive('\n').next().unwrap_or(rest);
        let (bare, indent) = (line.trim(), &line[..line.len() - line.trim_start().len()]);
        let is_silent = bare.is_empty() || bare.starts_with('#');
        let resumes = !is_silent && gap.as_mut().is_some_and(|gap| gap.ends_at(bare, !indent.is_empty(), &so_far));
        let kind = match (&gap, margin) {
            _ if resumes => Line::Statement,
            (Some(_), _) if !bare.is_empty() => Line::Prose,
            _ if is_silent => Line::Statement,
            (_, Some(margin)) if indent.len() > margin.len() => Line::Statement,
            _ => classify(bare, &so_far),
        };
        let mut length = line.len();
        match kind {
            Line::Statement if is_silent => code += line,
            Line::Statement => {
                if gap.take().inspect(|gap| gap.note(notes)).is_some()
                    && margin.is_some_and(|it| indent.len() < it.len())
                {
                    margin = None;
                }
                let margin = *margin.get_or_insert(indent);
                let end = lex::python_tokens(rest).find(|token| token.kind == Kind::Newline);
                length = end.map_or(rest.len(), |end| end.range().end);
                so_far.add(indent.len() <= margin.len(), &lex::python(&rest[..length]));
                code.extend(rest[..length].split_inclusive('\n').map(|line| line.strip_prefix(margin).unwrap_or(line)));
                if !margin.is_empty() {
                    notes.add(number, "Removed the margin by which the whole script is indented.");
                }
            }
            Line::Stray | Line::Prose => {
                code += &line[line.trim_end_matches('\n').len()..];
                let is_open = bare.matches(['(', '[']).count() > bare.matches([')', ']']).count();
                match kind == Line::Prose || is_open {
                    true => gap.get_or_insert(Gap { first_line: number, ..Gap::default() }).add(number, bare),
                    false => notes.add(number, format!("Left out line {number}, as no part of the script.")),
                }
            }
        }
        number += rest[..length].matches('\n').count() as u32;
        rest = &rest[length..];
    }
    gap.inspect(|gap| gap.note(notes));
    code
}
