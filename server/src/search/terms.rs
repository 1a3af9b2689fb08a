//! Text as terms of an index, such that any part of a word is found: `threads` in `__syncthreads`, or two characters in
//! a Chinese sentence, which has no spaces.
//!
//! A word gives a term for each of its characters: the [`WINDOW`] characters that start there. A shorter query is the
//! start of one of those, and a longer one needs each of its own windows. There is no stemming, and there are no stop
//! words: `any_of` and `not` mean something here.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization as _;

const WINDOW: usize = 6;
/// One or two ASCII characters are in nearly every text, so such a query must begin a word. That has terms of its own.
const LONGEST_BEGINNING: usize = 2;
/// Of one text.
const MAX_BYTES: usize = 1 << 20;
const MAX_QUERY_TERMS: usize = 48;

/// In lower case, and with full-width and decomposed letters in their usual form.
fn words(text: &str) -> Vec<Vec<char>> {
    let letters: Vec<char> = text[..text.floor_char_boundary(MAX_BYTES)].nfkc().flat_map(char::to_lowercase).collect();
    letters.split(|letter| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(<[char]>::to_vec).collect()
}

fn is_short(letters: &[char]) -> bool {
    letters.len() <= LONGEST_BEGINNING && letters.iter().all(char::is_ascii)
}

fn beginning(letters: &[char]) -> String {
    ['^'].iter().chain(letters).collect()
}

/// The earlier texts come first, if there are more than `most`.
pub(super) fn of_texts<'a>(texts: impl IntoIterator<Item = &'a str>, most: usize) -> Vec<String> {
    let mut terms = BTreeSet::new();
    'texts: for word in texts.into_iter().flat_map(words) {
        for at in 0..word.len() {
            if terms.len() >= most {
                break 'texts;
            }
            let window = &word[at..word.len().min(at + WINDOW)];
            terms.extend((!is_short(window)).then(|| String::from_iter(window)));
            if at == 0 || !word[at - 1].is_ascii() {
                let starts = (1..=LONGEST_BEGINNING).filter_map(|length| window.get(..length));
                terms.extend(starts.filter(|start| is_short(start)).map(beginning));
            }
        }
    }
    terms.into_iter().collect()
}

/// A `tsquery`, or none if the text has no word.
pub(super) fn query(text: &str) -> Option<String> {
    let of_word = |word: Vec<char>| match word.len() {
        _ if is_short(&word) => vec![format!("'{}'", beginning(&word))],
        ..WINDOW => vec![format!("'{}':*", String::from_iter(word))],
        _ => word.windows(WINDOW).map(|window| format!("'{}'", String::from_iter(window))).collect(),
    };
    let terms: Vec<String> = words(text).into_iter().flat_map(of_word).take(MAX_QUERY_TERMS).collect();
    (!terms.is_empty()).then(|| terms.join(" & "))
}
