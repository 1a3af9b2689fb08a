//! What was changed in a paste, and what was made up for it.

use warpdiff_repro::report::Mend;
use warpdiff_repro::{Repro, json_to_toml};

use super::indented;

pub(super) fn mends(mends: &[Mend]) -> String {
    let line = |mend: &Mend| {
        let line = mend.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}\n", mend.file, mend.message)
    };
    if mends.is_empty() {
        String::new()
    } else {
        format!("Mended:\n{}", indented(&mends.iter().map(line).collect::<String>()))
    }
}

/// The fields that hold a guess.
pub(super) fn guesses(repro: &Repro) -> String {
    let mut fields = repro.fields().clone();
    fields.retain(|key, _| repro.guessed().iter().any(|path| path.split(['.', '[']).next() == Some(key)));
    if fields.is_empty() {
        return String::new();
    }
    let heading = "Guessed (`--confirm` accepts these; `warpdiff import` writes them to a repro.toml to edit):";
    format!("{heading}\n{}", indented(&json_to_toml(&fields)))
}
