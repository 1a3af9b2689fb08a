//! Numbers in text, read row by row. Where a file could mean two things, it is refused.

use crate::Number;
use crate::error::clip;

pub(super) fn read(text: &str) -> Result<Vec<Number>, String> {
    let lines: Vec<&str> = text.lines().flat_map(|line| line.split('\r')).map(without_comment).collect();
    let is_heading = |line: &str| !is_failed_value(line) && !words(line).any(|word| number(word).is_some());
    let first = lines.iter().position(|line| !is_heading(line)).ok_or("it holds no numbers")?;
    // That is how a table of one column writes a missing value.
    if let Some(index) = lines.iter().position(|&line| line == "\"\"") {
        return Err(empty_cell(index + 1));
    }
    let body = lines[first..].join("\n");
    // Beside semicolons or tabs, a comma is a decimal mark or groups digits, and must not split a value.
    let delimiter = [b';', b'\t'].into_iter().find(|&mark| separates(&body, mark.into())).unwrap_or(b',');
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(body.as_bytes());
    let mut numbers = Vec::new();
    let mut row = csv::StringRecord::new();
    while reader.read_record(&mut row).map_err(|why| why.to_string())? {
        let line = || {
            let start = row.position().map_or(0, |position| position.byte() as usize);
            let skipped = body[start..].len() - body[start..].trim_start_matches('\n').len();
            first + 1 + body[..start + skipped].matches('\n').count()
        };
        let mut cells: Vec<&str> = row.iter().map(str::trim).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        for cell in cells {
            if cell.is_empty() {
                return Err(empty_cell(line()));
            }
            for word in cell.split_whitespace() {
                let mend =
                    if word.contains(',') { "write it like 1234.5" } else { "keep only numbers below the heading" };
                let error = || format!("line {} has `{}`, which is not a number; {mend}", line(), clip(word));
                numbers.push(number(word).ok_or_else(error)?);
            }
        }
    }
    Ok(numbers)
}

fn empty_cell(line: usize) -> String {
    format!("line {line} has an empty cell; fill it in, with nan if it has no value")
}

/// Stands where a number should, and so must not pass for a heading.
fn is_failed_value(line: &str) -> bool {
    ["n/a", "#n/a", "na", "null", "none"].contains(&line.to_lowercase().as_str())
        || (line.starts_with('#') && line.ends_with(['!', '?']) && !line.contains(' '))
        || line.starts_with(|first| ('０'..='９').contains(&first))
}

fn without_comment(line: &str) -> &str {
    // A spreadsheet's `#N/A` is a missing value, which must not pass for a comment.
    let starts_comment = |&(at, _): &(usize, &str)| {
        (at == 0 || line[..at].ends_with(' ')) && !line[at + 1..].starts_with(|next: char| next.is_ascii_uppercase())
    };
    line.match_indices('#').find(starts_comment).map_or(line, |(at, _)| &line[..at]).trim_matches(' ')
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|letter: char| letter.is_whitespace() || ",;\"".contains(letter))
}

/// Whether the mark stands between values, and not as padding after a comma.
fn separates(text: &str, mark: char) -> bool {
    text.lines().any(|line| line.trim().match_indices(mark).any(|(at, _)| !line.trim()[..at].trim_end().ends_with(',')))
}

/// Decimal unless it says `0x`: a leading zero pads, as it does in tables.
fn number(word: &str) -> Option<Number> {
    let lower = word.to_lowercase().replace('\u{2212}', "-");
    if let Some(digits) = lower.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().map(|value| Number::Int(value.into()));
    }
    match lower.as_str() {
        "true" | "false" => Some((lower == "true").into()),
        "-0" => Some(Number::Float(-0.0)),
        _ => lower
            .parse()
            .map(Number::Int)
            .ok()
            .or_else(|| lower.parse().ok().or_else(|| lower.strip_suffix('f')?.parse().ok()).map(Number::Float)),
    }
}
