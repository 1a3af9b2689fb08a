//! Names for downloads, by which a folder full of them can be told apart.

use warpdiff_repro::report::Cell;

use crate::id::Id;

/// Enough to tell two repros apart, and too little to find one by.
const ID_LETTERS: usize = 6;

/// Only letters, digits, `.`, `_` and `-`.
fn plain(text: &str, most: usize) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"._".contains(letter));
    let words: Vec<&str> = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()).collect();
    words.join("-").chars().take(most).collect()
}

/// `saxpy-3k9xq2-13.0.88-sm_90-block-256-gpu-y.npy`, where `file` is `y.npy`.
pub(crate) fn name(source: &str, repro: &Id, cell: Option<&Cell>, file: &str) -> String {
    let source = source.rsplit('/').next().unwrap_or_default().split('.').next().unwrap_or_default();
    let cell = cell.map(warpdiff_tools::label).unwrap_or_default();
    let (stem, extension) = file.split_once('.').unwrap_or((file, ""));
    let parts = [plain(source, 32), repro.as_str()[..ID_LETTERS].to_owned(), plain(&cell, 100), plain(stem, 64)];
    format!("{}.{extension}", parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-"))
}
