//! The files beside it that a Python script may use.

use crate::cpp::lex;
use crate::cpp::tokens::{Kind, Token};

pub const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

const MAX_PATH: usize = 200;
const MAX_MODULES: usize = 2000;

/// Paths from its own folder: those of the modules that it imports, and each string that looks like a file's name.
pub fn paths_named(script: &str) -> Vec<String> {
    let tokens = lex::python(script);
    let statements = tokens.split(|token| token.kind == Kind::Newline || token.text == ";" || token.text == ":");
    let modules =
        statements.flat_map(imported).filter(|module| module.len() < MAX_PATH).take(MAX_MODULES).flat_map(|module| {
            let packages = module.match_indices('/').map(|(end, _)| end).chain([module.len()]).take(16);
            packages
                .flat_map(|end| [".py", "/__init__.py"].map(|tail| format!("{}{tail}", &module[..end])))
                .collect::<Vec<_>>()
        });
    let strings = tokens.iter().filter(|token| token.kind == Kind::Literal && token.text.len() < MAX_PATH);
    let strings = strings
        .map(|token| token.text.trim_start_matches(['r', 'R']).trim_matches(['"', '\'']).trim_start_matches("./"));
    let is_visible_file = |name: &&str| name.contains('.') && name.split('/').all(|part| !part.starts_with('.'));
    modules.chain(strings.filter(is_visible_file).map(str::to_owned)).collect()
}

/// As paths. What a `from` takes may be a module too.
fn imported(statement: &[Token]) -> Vec<String> {
    let path = |tokens: &[Token]| {
        let names = tokens.iter().take_while(|token| token.text != "as").filter(|token| token.is_word());
        names.take(16).map(|token| token.text).collect::<Vec<_>>().join("/")
    };
    let Some(at) = statement.iter().position(|token| token.text == "import") else { return Vec::new() };
    let from = if statement[0].text == "from" { path(&statement[1..at]) + "/" } else { String::new() };
    let names = statement[at + 1..].split(|token| token.text == ",").filter(|_| from.len() < MAX_PATH);
    names.map(|name| format!("{from}{}", path(name)).trim_matches('/').to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_and_files_are_named_and_hidden_ones_are_not() {
        let paths =
            paths_named("import a.b as c, d\nfrom .e import (f,\n g)\nopen('./k.cu'); open('.env'); 'x/../y.z'");
        for path in ["a/__init__.py", "a/b.py", "d.py", "e.py", "e/g.py", "k.cu"] {
            assert!(paths.iter().any(|found| found == path), "{path}: {paths:?}");
        }
        assert!(!paths.iter().any(|path| path == "c.py" || path.contains("env") || path.contains("..")), "{paths:?}");
    }
}
