//! A session of Python's or IPython's, with its prompts and its answers.

use warpdiff_syntax::cpp::lex;
use warpdiff_syntax::cpp::tokens::Kind;

use super::summary::is_import;
use crate::edit::Notes;

/// What was typed after a prompt that begins a statement.
fn after_first_prompt(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let numbered = || {
        let (number, typed) = line.strip_prefix("In [")?.split_once("]:")?;
        number.trim().bytes().all(|byte| byte.is_ascii_digit()).then_some(typed)
    };
    line.strip_prefix(">>>").or_else(numbered).and_then(past_space)
}

fn after_further_prompt(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix("...")?;
    past_space(rest.strip_prefix(':').unwrap_or(rest))
}

fn past_space(typed: &str) -> Option<&str> {
    typed.strip_prefix(' ').or(typed.is_empty().then_some(""))
}

/// Its line, from 0. A docstring's examples have prompts too, and a script may be followed by a session that tries it.
fn first_prompt(text: &str) -> Option<u32> {
    let mut start = 0;
    for (line, number) in text.split('\n').zip(0..) {
        if after_first_prompt(line).is_some() {
            let mut tokens = lex::python_tokens(text).take_while(|token| token.start < start);
            let is_quoted = tokens.any(|token| token.kind == Kind::Literal && token.range().end > start);
            return (!is_quoted).then_some(number);
        }
        if is_import(&lex::python(line)) {
            return None;
        }
        start += line.len() + 1;
    }
    None
}

/// What was typed, if the text is a session; else the text.
pub(super) fn code(text: &str, first_line: u32, notes: &mut Notes) -> String {
    let Some(first) = first_prompt(text) else { return text.to_owned() };
    notes.add(first_line + first, "Took what was typed in the Python session, without its prompts and answers.");
    let mut follows_prompt = false;
    let typed = |line| {
        // An array's rows are cut short with `...` too.
        let typed = after_first_prompt(line).or(after_further_prompt(line).filter(|_| follows_prompt));
        follows_prompt = typed.is_some();
        typed.unwrap_or_default()
    };
    text.split('\n').map(typed).collect::<Vec<_>>().join("\n")
}
