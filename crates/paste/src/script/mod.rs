//! CUDA in the strings of a Python script, as CuPy, PyCUDA and PyTorch's `load_inline` take it. This is for a script
//! that cannot be run, and for a repro that asks for one kernel alone.

mod flags;
mod launches;
mod strings;

use std::collections::{BTreeMap, HashSet};

use crate::declarations::constants::Constants;
use crate::declarations::kernel::bare_name;
use crate::edit::{Notes, lines, quoted};
use crate::text::characters::{plain_quotes, plain_spaces};
pub(crate) use flags::flags;
pub(crate) use launches::launches;
use strings::Strings;
use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::expression::Expr;
use warpdiff_syntax::cpp::lex::{self, Code};
use warpdiff_syntax::cpp::outline::Outline;
use warpdiff_syntax::cpp::tokens::{Kind, Token, Tokens};

const MAX_STRINGS: usize = 64;

fn is_kernel(token: &Token) -> bool {
    token.kind == Kind::Literal && (token.text.contains("__global__") || token.text.contains(".entry "))
}

/// Whether a string holds a kernel, and nothing outside the strings is one.
pub(crate) fn has_kernel(text: &str) -> bool {
    let tokens = lex::python(text);
    let is_marked = is_python(text)
        || tokens
            .iter()
            .any(|token| is_kernel(token) && (token.text.ends_with("'''") || token.text.ends_with("\"\"\"")));
    is_marked && tokens.iter().any(is_kernel) && !tokens.has("__global__")
}

pub(crate) fn is_python(text: &str) -> bool {
    let is_import =
        |line: &str| line.starts_with("import ") || (line.starts_with("from ") && line.contains(" import "));
    text.lines().any(|line| {
        (is_import(line) && !line.contains(';')) || line.starts_with("@cuda.jit") || line.starts_with("@triton.")
    })
}

/// The script, and its CUDA on the lines where it stands. None if the text is not Python.
pub(crate) fn read(text: &str, kernel: Option<&str>, notes: &mut Notes) -> Option<(String, String)> {
    let mut script = plain_spaces(text);
    if !has_kernel(&script) {
        script = plain_quotes(&script);
        if text.is_ascii() || !has_kernel(&script) {
            let is_cpp =
                || Code::new(text).runs().flatten().any(|token| among(token.text, "__global__ global include"));
            return (is_python(text) && !is_cpp()).then(|| (script, String::new()));
        }
        notes.add(None, "Made curly quotes straight.");
    }
    let tokens = lex::python(&script);
    let constants = Constants::of_python(&tokens);
    let strings = Strings::new(&tokens, &constants);
    let mut pieces = BTreeMap::new();
    let mut defined = HashSet::new();
    let mut sources: Vec<_> = sums(&tokens).into_iter().map(|sum| strings.sum(sum)).collect();
    let names = |source: &[strings::Piece]| {
        let text: String = source.iter().map(|piece| piece.text.as_str()).collect();
        let code = Code::new(&text);
        let outline = Outline::new(&code);
        let defined = outline
            .items
            .iter()
            .filter(|item| item.body.is_some())
            .map(|item| item.name().to_owned())
            .collect::<Vec<_>>();
        (outline.kernels().map(|item| item.name().to_owned()).collect::<Vec<_>>(), defined)
    };
    let wanted = kernel.map(bare_name);
    sources.sort_by_cached_key(|source| !names(source).0.iter().any(|name| Some(name.as_str()) == wanted));
    for source in sources {
        let (kernels, own) = names(&source);
        let is_other_module = !pieces.is_empty() && !kernels.is_empty() && wanted.is_some();
        let clashes = own.iter().any(|name| defined.contains(name))
            && !source.iter().any(|piece| pieces.contains_key(&piece.start));
        let is_code = !own.is_empty() || source.iter().any(|piece| piece.text.contains(';'));
        if is_code && !is_other_module && !clashes {
            defined.extend(own);
            pieces.extend(source.into_iter().map(|piece| (piece.start, piece)));
        }
    }
    let (mut code, mut line) = (String::new(), 1);
    let (first, last) =
        (pieces.values().next().map(|piece| piece.line), pieces.values().next_back().map(|piece| piece.last_line));
    if let Some((first, last)) = first.zip(last) {
        notes.add(
            first,
            format!("Took the code from the Python strings on {}. The script was not run.", lines(first, last)),
        );
    }
    for piece in pieces.into_values() {
        code += &"\n".repeat(piece.line.saturating_sub(line) as usize);
        line = line.max(piece.line) + piece.text.matches('\n').count() as u32;
        code += &piece.text;
        for (placeholder, value) in piece.placeholders {
            let placeholder = quoted(&placeholder);
            notes.add(
                piece.line,
                match value {
                    Some(value) => format!("Put {} for {placeholder}, as the script does.", quoted(&value)),
                    None => format!("The script works out {placeholder} as it runs. Write its value into the string."),
                },
            );
        }
    }
    Some((script.clone(), code))
}

/// Each run of strings and values joined by `+`, or by nothing, that device code is part of.
fn sums<'a>(tokens: &'a [Token<'a>]) -> Vec<&'a [Token<'a>]> {
    let is_device_code = |token: &Token| {
        is_kernel(token)
            || (token.kind == Kind::Literal
                && (token.text.contains("__device__") || token.text.contains("__constant__")))
    };
    let holders: HashSet<&str> = tokens
        .windows(3)
        .filter(|three| three[1].text == "=" && is_kernel(&three[2]))
        .map(|three| three[0].text)
        .collect();
    let is_summed = |at: usize| {
        holders.contains(tokens[at].text) && (tokens.text(at + 1) == "+" || tokens.text(at.wrapping_sub(1)) == "+")
    };
    let ends_sum = |token: &Token| token.kind == Kind::Newline || among(token.text, ", = += : ; % return ) ] }");
    let (mut sums, mut at) = (Vec::new(), 0);
    while let Some(found) =
        (at..tokens.len()).find(|&at| is_device_code(&tokens[at]) || is_summed(at)).filter(|_| sums.len() < MAX_STRINGS)
    {
        let mut start = found;
        while start > at
            && !among(tokens[start - 1].text, "( [ {")
            && (!ends_sum(&tokens[start - 1]) || tokens[start - 1].text == ")")
        {
            let is_open = |open: &usize| tokens.after(*open) == start;
            start = (at.max(start.saturating_sub(50))..start).find(is_open).unwrap_or(start - 1);
        }
        let rest = &tokens[start..];
        let length = rest.outer().find(|&end| ends_sum(&rest[end])).unwrap_or(rest.len());
        sums.push(&rest[..length]);
        at = (start + length).max(found + 1);
    }
    sums
}

/// The text of a plain string, or of the variable that holds one.
fn text_of<'a>(expr: &Expr<'a>, constants: &Constants<'a>) -> Option<String> {
    match expr {
        Expr::Text(literals) => Some(literals.iter().map(|literal| strings::decode(literal.text)).collect()),
        Expr::Name(name) => constants
            .definition(name)
            .filter(|value| matches!(value, Expr::Text(_)))
            .and_then(|value| text_of(&value, constants)),
        _ => None,
    }
}
