//! Reads the values and lists that people type into the form, and writes them back.

use serde_json::{Map, Value, json};
use warpdiff_protocol::Problem;
use warpdiff_repro::{json_to_toml, toml_to_json};

/// Splits at separators outside brackets, so that `min(n, 4)` and `[1, 2]` stay whole.
fn split(text: &str, is_separator: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    text.split(move |c| {
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && is_separator(c)
    })
    .map(str::trim)
    .filter(|item| !item.is_empty())
}

fn within(text: &str, open: char, close: char) -> &str {
    text.strip_prefix(open).and_then(|inner| inner.strip_suffix(close)).unwrap_or(text)
}

/// Items may be written as in `repro.toml`, with its brackets and quotes, or without.
fn items(text: &str, is_separator: impl Fn(char) -> bool) -> Value {
    let mut items: Vec<Value> = split(within(text, '[', ']'), is_separator).map(number_or_text).collect();
    if items.len() == 1 { items.remove(0) } else { items.into() }
}

pub(super) fn number_or_text(text: &str) -> Value {
    let text = within(text, '"', '"');
    text.parse::<i64>().map_or_else(|_| text.into(), Value::from)
}

pub(super) fn from_toml(value: &str) -> Option<Value> {
    toml_to_json(&format!("value = {value}")).ok().map(|mut table| table["value"].take())
}

/// `key = value`, with a list of tables on the one line too.
pub(super) fn to_toml(key: &str, value: &Value) -> String {
    let line = json_to_toml(&Map::from_iter([("v".to_owned(), json!({ key: value }))]));
    within(line.trim_start_matches("v = ").trim_end(), '{', '}').trim().to_owned()
}

/// A number, a list or a quoted string as TOML reads it; anything else is an expression.
pub(super) fn literal(text: &str) -> Value {
    from_toml(text).filter(|value| !value.is_string() || text.starts_with('"')).unwrap_or_else(|| text.into())
}

/// A value as it would be typed, if an input of one line can hold it.
pub(super) fn to_input(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.clone(),
        _ => to_toml("v", value).strip_prefix("v = ")?.to_owned(),
    };
    (!text.is_empty() && text == text.trim() && !text.contains(char::is_control)).then_some(text)
}

/// One value, or each of a list's.
pub(super) fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// An empty list or table is left out.
pub(super) fn set_unless_empty(fields: &mut Map<String, Value>, key: &str, value: Value) {
    if value == json!([]) || value == json!({}) {
        fields.shift_remove(key);
    } else {
        fields.insert(key.to_owned(), value);
    }
}

fn between_words(c: char) -> bool {
    c == ',' || c == ';' || c.is_whitespace()
}

/// `256, 48` or `32x32 16 x 16`.
pub(super) fn shapes(text: &str) -> Value {
    let joined: Vec<&str> = text.split(['x', 'X', '×']).map(str::trim).collect();
    items(&joined.join("x"), between_words)
}

/// `n`, `n, m` or `128x128`.
pub(super) fn dimensions(text: &str) -> Value {
    let is_shape = text.split(['x', '×']).all(|part| part.trim().parse::<u32>().is_ok_and(|size| size > 0));
    items(text, |c| c == ',' || is_shape && matches!(c, 'x' | '×'))
}

/// `sm_75, sm_90`, `12.4 13` or `all`.
pub(super) fn names(text: &str) -> Value {
    let names: Vec<&str> = split(within(text, '[', ']'), between_words).map(|name| within(name, '"', '"')).collect();
    if names.contains(&"all") { "all".into() } else { names.into() }
}

/// One set on each line.
pub(super) fn flag_sets(text: &str) -> Value {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| if line == "none" || line == "\"\"" { "" } else { line }).collect()
}

/// `triton==3.6` or `triton 3.6, 3.9`, a package on each line.
pub(super) fn packages(text: &str) -> Result<Value, Problem> {
    let mut packages = std::collections::BTreeMap::<&str, Vec<&str>>::new();
    for line in text.lines() {
        match split(line, |c| c == '=' || between_words(c)).collect::<Vec<_>>()[..] {
            [] => {}
            [name] => {
                return Err(Problem::in_field("packages", format!("Give `{name}` a version, as in `triton==3.6`.")));
            }
            [name, ref versions @ ..] => packages.entry(name).or_default().extend(versions),
        }
    }
    Ok(json!(packages))
}

/// `n = 1000, m = [1, 2]`.
pub(super) fn params(text: &str) -> Result<Value, Problem> {
    let mut params = Map::new();
    for item in split(within(text, '{', '}'), |c| c == ',' || c == ';') {
        let Ok(Value::Object(param)) = toml_to_json(item) else {
            let message = format!("`{item}` is not a param. Write `n = 1000`, or `n = [255, 256]` to sweep it.");
            return Err(Problem::in_field("params", message));
        };
        params.extend(param);
    }
    Ok(params.into())
}

/// One argument on each line, with or without its braces; or the `args = [...]` of a `repro.toml`.
pub(super) fn arguments(text: &str) -> Result<Value, Problem> {
    let refuse = |message| Problem::in_field("args", message);
    let list = text.strip_prefix("args").and_then(|rest| rest.trim_start().strip_prefix('=')).unwrap_or(text).trim();
    let parse = |value: &str| toml_to_json(&format!("value = {value}")).map(|mut table| table["value"].take());
    if list.starts_with('[') {
        return parse(list).map_err(|error| refuse(error.message));
    }
    if let Ok(arguments) = parse(&format!("[{list}\n]"))
        && list.starts_with('{')
    {
        return Ok(arguments);
    }
    let lines = (1..).zip(list.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let arguments = lines.map(|(number, line)| {
        parse(&format!("{{ {} }}", within(line.trim_end_matches(','), '{', '}'))).map_err(|_| {
            refuse(format!(
                "Line {number} is not an argument. Put commas between its fields and quotes around words and \
                 expressions, as in: name = \"x\", type = \"f32\", len = \"n\", fill = 0"
            ))
        })
    });
    Ok(json!(arguments.collect::<Result<Vec<_>, _>>()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_however_they_are_typed() {
        for typed in ["256, 16x16", "256 16 x 16", "[256, \"16x16\"]", "256; 16×16,"] {
            assert_eq!(shapes(typed), json!([256, "16x16"]), "{typed}");
        }
        assert_eq!(dimensions("max(n, 4) * block.x, m"), json!(["max(n, 4) * block.x", "m"]));
        assert_eq!(dimensions("128 x 64"), json!([128, 64]));
        assert_eq!(dimensions("0x100"), json!("0x100"));
        assert_eq!(names("12.4 13"), json!(["12.4", "13"]));
        assert_eq!(names("all"), json!("all"));
        assert_eq!(flag_sets("none\n\n-G -DX=1,2"), json!(["", "-G -DX=1,2"]));
        assert_eq!(params("n = 4, m = [1, 2]"), Ok(json!({ "n": 4, "m": [1, 2] })));
    }

    #[test]
    fn arguments_are_read_with_or_without_their_brackets() {
        for typed in [
            "name = \"a\", len = 1\n\nvalue = 2",
            "{ name = \"a\", len = 1 }\n{ value = 2 }",
            "{ name = \"a\", len = 1 }, { value = 2 },",
            "args = [\n{ name = \"a\", len = 1 },\n{ value = 2 }]",
        ] {
            assert_eq!(arguments(typed), Ok(json!([{ "name": "a", "len": 1 }, { "value": 2 }])), "{typed}");
        }
        assert!(arguments("value = 1\nname = a").unwrap_err().message.starts_with("Line 2 "));
    }
}
