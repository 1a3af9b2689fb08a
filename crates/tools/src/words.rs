//! Small pieces of text that several tools write.

pub(crate) use warpdiff_repro::judge::counted;
use warpdiff_syntax::flags::{Flag, read_line};

/// "a, b and c".
pub(crate) fn list<T: AsRef<str>>(items: &[T]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

pub(crate) fn first_line(text: &str) -> &str {
    text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default()
}

/// The numbers in a version or a target, by which they sort.
pub(crate) fn numbers(text: &str) -> Vec<i64> {
    text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

/// One word for a shell.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=+.,/:@%".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Splits a set of flags into single flags, each with its value: `-Xptxas -O0` and `-D X` stay whole.
pub(crate) fn single_flags(set: &str) -> Vec<String> {
    read_line(set).iter().map(as_written).collect()
}

/// Quoted only where a flag set needs it, so that a placeholder such as `{block.x}` stays readable.
pub(crate) fn as_written(flag: &Flag) -> String {
    let word = |word: &String| {
        let needs_quotes =
            word.is_empty() || word.contains(|letter: char| letter.is_whitespace() || "'\"\\#".contains(letter));
        if needs_quotes { quoted(word) } else { word.clone() }
    };
    flag.words.iter().map(word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_keeps_its_value() {
        assert_eq!(
            single_flags("-G -Xptxas -O0 -D N={block.x} '-DT=unsigned int' -w"),
            ["-G", "-Xptxas -O0", "-D N={block.x}", "'-DT=unsigned int'", "-w"]
        );
    }
}
