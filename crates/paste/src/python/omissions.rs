//! Supplies what posts leave out: the usual imports, and a call of the script's tests.

use std::collections::HashSet;

use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::lex;
use warpdiff_syntax::cpp::tokens::{Kind, Token, Tokens};

use super::summary::statements;
use crate::edit::{Notes, listed};

const USUAL: [(&str, &str); 11] = [
    ("math", "import math"),
    ("numpy", "import numpy"),
    ("np", "import numpy as np"),
    ("cupy", "import cupy"),
    ("cp", "import cupy as cp"),
    ("torch", "import torch"),
    ("triton", "import triton"),
    ("tl", "import triton.language as tl"),
    ("numba", "import numba"),
    ("cuda", "from numba import cuda"),
    ("pytest", "import pytest"),
];

/// Numba's, which kernels name without their module.
const NUMBA_TYPES: &str = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64";

pub(super) fn supply(code: String, notes: &mut Notes) -> String {
    let code = with_imports(&code, notes).unwrap_or(code);
    with_tests_called(&code, notes).unwrap_or(code)
}

/// They go where no line has to move: above the first statement, or before it on its line.
fn with_imports(code: &str, notes: &mut Notes) -> Option<String> {
    let tokens = lex::python(code);
    let (mut used, mut bound) = (HashSet::new(), HashSet::new());
    for (_, statement) in statements(code, &tokens) {
        let is_import = statement.has("import");
        if is_import && (statement.has("*") || statement.has("__future__")) {
            return None;
        }
        for (at, token) in
            statement.iter().enumerate().filter(|&(at, it)| it.is_word() && statement.text(at.wrapping_sub(1)) != ".")
        {
            // `from a import b` and `import a.b as c` do not bind `a`.
            let is_renamed =
                statement[at..].iter().take(16).take_while(|it| it.text != ",").skip(1).any(|it| it.text == "as");
            let is_origin = is_import && (is_renamed || at == 1 && statement.text(0) == "from");
            let is_type = among(token.text, NUMBA_TYPES) && statement.text(at + 1) != "=";
            match (statement.text(at + 1) == "." || is_type) && !is_import {
                true => used.insert(token.text),
                false => !is_origin && bound.insert(token.text),
            };
        }
    }
    let is_lacking =
        |name: &str| used.contains(name) && !bound.contains(name) && (name != "cuda" || code.contains("cuda.jit"));
    let types: Vec<&str> = NUMBA_TYPES.split(' ').filter(|it| is_lacking(it) && code.contains("cuda.jit")).collect();
    let of_types = (!types.is_empty()).then(|| format!("from numba import {}", types.join(", ")));
    let usual = USUAL.iter().filter(|(name, _)| is_lacking(name)).map(|(_, import)| *import);
    let imports: Vec<&str> = usual.chain(of_types.as_deref()).collect();
    let first = tokens.iter().find(|token| token.kind != Kind::Newline).filter(|_| !imports.is_empty())?;
    let (before, after) = code.split_at(first.start);
    let supplied = match before.strip_suffix('\n') {
        Some(above) => {
            format!("{}{}\n{after}", &above[..above.rfind('\n').map_or(0, |end| end + 1)], imports.join("; "))
        }
        None if among(first.text, "@ def class async if for while with try") => return None,
        None => format!("{}; {after}", imports.join("; ")),
    };
    notes.add(first.line, format!("Supplied {}, which the script uses.", listed(imports)));
    Some(supplied)
}

/// A file of tests does nothing by itself. It goes to pytest only if every parameter is the file's own, since a missing
/// fixture would pass for a failure.
fn with_tests_called(code: &str, notes: &mut Notes) -> Option<String> {
    let tokens = lex::python(code);
    let functions = || {
        statements(code, &tokens).filter(|(is_outermost, it)| *is_outermost && it.text(0) == "def").map(|(_, it)| it)
    };
    let tests: Vec<&[Token]> = functions().filter(|function| function.text(1).starts_with("test")).collect();
    let names: HashSet<&str> = tests.iter().map(|test| test.text(1)).collect();
    if tests.is_empty()
        || code.contains("__main__")
        || tokens.iter().filter(|it| names.contains(it.text)).count() > tests.len()
    {
        return None;
    }
    let strings = tokens.iter().filter(|token| token.kind == Kind::Literal);
    let words = strings.flat_map(|string| string.text.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    let provided: HashSet<&str> = words.chain(functions().map(|function| function.text(1))).collect();
    let parameters = tests.iter().flat_map(|test| test.inside(2).list()).filter(|it| !it.is_empty() && !it.has("="));
    let parameters: Vec<&str> = parameters.map(|parameter| parameter.text(0)).collect();
    let call = match (&parameters[..], code.contains("pytest.")) {
        ([], false) => tests.iter().map(|test| format!("{}()", test.text(1))).collect::<Vec<_>>().join("; "),
        (_, true) if parameters.iter().all(|name| provided.contains(name)) => {
            r#"raise SystemExit(__import__("pytest").main([__file__, "-q", "-s", "-p", "no:cacheprovider"]))"#
                .to_owned()
        }
        _ => return None,
    };
    notes.add(tests[0][0].line, "Nothing calls the script's tests, so a line that runs them was added at its end.");
    Some(format!("{}\n{call}\n", code.trim_end()))
}
