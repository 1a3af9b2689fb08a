//! What `triage` prints. An Actions runner obeys lines that start with `::` or hold `##[`, and the text is a stranger's.

use std::io::Write as _;

use crate::terminal::{self, harmless};

fn inert(text: &str) -> String {
    let text = harmless(text);
    match std::env::var_os("GITHUB_ACTIONS") {
        Some(_) => text.lines().map(|line| format!("> {}\n", line.replace("##[", "## ["))).collect(),
        None => format!("{}\n", text.trim_end()),
    }
}

pub fn print(text: &str) {
    terminal::print_text(&inert(text));
}

pub fn note(text: &str) {
    // With stderr gone there is nowhere left to complain.
    drop(std::io::stderr().write_all(inert(text).as_bytes()));
}
