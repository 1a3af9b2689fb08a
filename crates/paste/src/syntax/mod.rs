//! As much of C++ and Python as it takes to find things in a paste. Any text has a reading; none is an error.

mod arrays;
mod conditions;
pub(crate) mod constants;
pub(crate) mod expression;
pub(crate) mod kernel;
pub(crate) mod lex;
pub(crate) mod outline;
pub(crate) mod tokens;
pub(crate) mod types;

/// Whether `word` is in a list with spaces between.
pub(crate) fn among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
