//! As much of C++, and of Python's tokens, as it takes to find things in a source. Any text has a reading; none is an error.

mod conditions;
pub mod expression;
pub mod includes;
pub mod lex;
pub mod linkage;
pub mod outline;
pub mod prune;
pub mod tokens;

use self::lex::Code;
use self::tokens::Tokens;

/// Whether `word` is in a list with spaces between.
pub fn among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

pub fn is_builtin(word: &str) -> bool {
    among(word, "void bool char short int long float double signed unsigned auto")
}

/// In any branch of any `#if`. Its return type may be left out, as in old C.
pub fn defines_main(source: &str) -> bool {
    let tokens = if source.contains("main") { Code::new(source).tokens } else { Vec::new() };
    (0..tokens.len()).filter(|&at| tokens[at].text == "main" && tokens.text(at + 1) == "(").any(|at| {
        let before = at.checked_sub(1).map(|before| tokens[before]);
        before.is_none_or(|before| before.line < tokens[at].line || among(before.text, "int void auto"))
    })
}

#[cfg(test)]
mod tests {
    use super::defines_main;

    #[test]
    fn main_is_found_in_code_only() {
        for source in
            ["int main() {}", "int\nmain(int c)", "}; auto main () -> int", "main() {}", "f(\"//\"); void main(){}"]
        {
            assert!(defines_main(source), "{source}");
        }
        for source in [
            "// int main() {}",
            "/*\nint main() {}\n*/",
            "puts(\"int main()\");",
            "int domain(int x);",
            "int main_loop();",
        ] {
            assert!(!defines_main(source), "{source}");
        }
    }
}
