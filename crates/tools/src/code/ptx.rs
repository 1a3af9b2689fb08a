//! PTX as a listing: without comments and debugging data, and with the source line of each instruction.

use std::collections::HashMap;

use warpdiff_repro::Repro;

use super::{Line, MAX_LINES};

const MAX_LINE_BYTES: usize = 400;

/// A file's number, a line and a column.
type Location = [u32; 3];

/// Code that was inlined from a toolkit's header is put at the repro's own line that called it.
pub fn ptx_lines(ptx: &str, repro: &Repro) -> Vec<Line> {
    let files: HashMap<u32, &str> = ptx.lines().filter_map(|line| own_file(line, repro)).collect();
    let mut callers: HashMap<Location, Location> = HashMap::new();
    let (mut lines, mut current, mut in_section) = (Vec::new(), None, false);
    for (number, raw) in (1..).zip(ptx.lines()) {
        let text = raw.split("//").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        match text.split(' ').next().unwrap_or_default() {
            ".section" => in_section = !text.ends_with('}'),
            _ if in_section => in_section = !text.ends_with('}'),
            ".loc" => {
                let (own, caller) = (location(&text), text.split_once("inlined_at").and_then(|(_, at)| location(at)));
                let caller = caller.map(|caller| callers.get(&caller).copied().unwrap_or(caller));
                current = own.filter(|[file, ..]| files.contains_key(file)).or(caller);
                callers.extend(own.zip(current));
            }
            "" | ".file" => {}
            label
                if label.ends_with(':')
                    && ["tmp", "func_begin", "func_end"].iter().any(|kind| is_marker(label, kind)) => {}
            _ => {
                if text.contains(".entry") || text.contains(".func") {
                    current = None;
                }
                let is_instruction = text.starts_with(|first: char| first.is_alphabetic() || first == '@');
                let place = current
                    .filter(|[_, line, _]| *line > 0)
                    .and_then(|[file, line, _]| Some((*files.get(&file)?, line)));
                let place =
                    if repro.is_ptx() { Some((repro.source_name(), number)) } else { place.filter(|_| is_instruction) };
                let text = text[..text.floor_char_boundary(MAX_LINE_BYTES)].to_owned();
                lines.push(Line {
                    text,
                    file: place.map(|(file, _)| file.to_owned()),
                    line: place.map(|(_, line)| line),
                });
            }
        }
        if lines.len() > MAX_LINES {
            break;
        }
    }
    lines
}

/// A label that only debugging data points at.
fn is_marker(label: &str, kind: &str) -> bool {
    label
        .trim_start_matches("$L__")
        .strip_prefix(kind)
        .is_some_and(|rest| rest.trim_end_matches(':').parse::<u32>().is_ok())
}

fn location(text: &str) -> Option<Location> {
    let mut numbers = text.split([' ', ',']).filter_map(|word| word.parse().ok());
    Some([numbers.next()?, numbers.next()?, numbers.next().unwrap_or(0)])
}

/// A `.file` directive that names one of the repro's files, by whichever path the compiler knew it.
fn own_file<'a>(line: &str, repro: &'a Repro) -> Option<(u32, &'a str)> {
    let (number, rest) = line.trim_start().strip_prefix(".file")?.split_once('"')?;
    let path = rest.split('"').next()?;
    let tails = std::iter::once(path).chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
    let (name, _) = tails.into_iter().find_map(|tail| repro.files().get_key_value(tail))?;
    Some((number.trim().parse().ok()?, name.as_str()))
}
