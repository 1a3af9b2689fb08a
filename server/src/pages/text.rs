//! Small pieces of wording that many pages share.

use std::borrow::Cow;
use std::fmt::Display;

use serde_json::Value;

/// Keeps a page small however much a kernel or a compiler prints.
pub(super) fn clip(text: &str) -> Cow<'_, str> {
    const SHOWN_BYTES: usize = 16 << 10;
    if text.len() <= SHOWN_BYTES {
        return text.into();
    }
    let (shown, rest) = text.split_at(text.floor_char_boundary(SHOWN_BYTES));
    format!("{shown}\n[{} more bytes are in the JSON]", rest.len()).into()
}

/// For a label or a preview, which must stay short whatever was submitted.
pub(super) fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    text.char_indices().nth(most).map_or(text.into(), |(end, _)| format!("{}…", text[..end].trim_end()).into())
}

/// Cuts a message at its backticks, and says of each span whether it was between two.
pub(super) fn spans(message: impl Display) -> Vec<(bool, String)> {
    let message = clip(&message.to_string()).into_owned();
    if message.matches('`').count() % 2 == 1 {
        return vec![(false, message)];
    }
    [false, true].into_iter().cycle().zip(message.split('`').map(str::to_owned)).collect()
}

/// `16,384`.
pub(super) fn grouped(number: impl Display) -> String {
    let mut digits = number.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// `1 cell`, `2 cells`.
pub(super) fn count(number: impl Display, noun: &str) -> String {
    let number = grouped(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// `compile error` for `compile_error`.
pub(super) fn words(name: &str) -> String {
    name.replace('_', " ")
}

/// An axis as the pages name it.
pub(super) fn axis_title(axis: &str) -> &str {
    match axis {
        "arch" => "target",
        "warp_size" => "warp size",
        other => other,
    }
}

/// `2026-01-31 12:00 UTC`, from RFC 3339.
pub(super) fn moment(time: &str) -> String {
    format!("{} UTC", time.get(..16).unwrap_or(time).replace('T', " "))
}

/// A string without its quotes, or anything else as JSON.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn shape(shape: &[u32; 3]) -> String {
    warpdiff_repro::report::shape_label(*shape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_by_thousands() {
        assert_eq!([1, 999, 1000, 123_456, 1_234_567].map(grouped), ["1", "999", "1,000", "123,456", "1,234,567"]);
    }
}
