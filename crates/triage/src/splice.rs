//! Puts a reply's listing into the code that it corrects. Each function gives None unless it is sure where that goes.

use std::collections::HashSet;
use std::ops::Range;

use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::outline::{Item, Outline, Role};
use warpdiff_syntax::cpp::tokens::Tokens;

/// A longer source is not searched.
const MAX_BYTES: usize = 256 << 10;
const MAX_HUNKS: usize = 32;

fn replaced(text: &str, mut edits: Vec<(Range<usize>, String)>) -> Option<String> {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut edited, mut end) = (String::new(), 0);
    for (range, new) in &edits {
        edited += text.get(end..range.start)?;
        edited += new;
        end = range.end;
    }
    (!edits.is_empty()).then(|| edited + &text[end..])
}

/// Whether a function keeps half of the words of the one that it replaces. Many are called `kernel` or `main`.
fn is_edit(old: &str, new: &str) -> bool {
    let [old, new]: [HashSet<&str>; 2] = [old, new].map(|text| {
        text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty()).collect()
    });
    old.intersection(&new).count() * 2 >= old.len()
}

/// The listing's functions take the place of those of the same names. Whatever else it declares goes before them.
pub(crate) fn cpp(source: &str, listing: &str) -> Option<String> {
    let is_sketch = listing.lines().any(|line| line.trim_start_matches([' ', '\t', '/', '*']).starts_with("..."));
    let is_diff = listing.lines().any(|line| line.starts_with(['+', '-']));
    (source.len() <= MAX_BYTES && !is_sketch && !is_diff).then_some(())?;
    let (old, new) = (Code::new(source), Code::new(listing));
    let (old_items, new_items) = (Outline::new(&old).items, Outline::new(&new).items);
    let is_function = |item: &Item| matches!(item.role, Role::Kernel | Role::Function);
    // A launch or a call beside the functions changes the host's code, and there is no telling where.
    let is_statement = |item: &Item| {
        !is_function(item)
            && (item.role == Role::Prototype || (0..item.tokens.len()).any(|at| item.tokens.launches_at(at)))
    };
    let is_new_kernel = |item: &Item| item.role == Role::Kernel && old_items.iter().all(|it| it.name() != item.name());
    let is_another_program = new_items.iter().any(Item::is_main) && new_items.iter().any(is_new_kernel);
    if is_another_program || new_items.iter().any(is_statement) {
        return None;
    }
    let (mut edits, mut added, mut first_function) = (Vec::new(), String::new(), None::<usize>);
    for range in &new.directive_bytes {
        let line = listing[range.clone()].trim();
        let name = line.strip_prefix("#define ").and_then(|rest| rest.split([' ', '(']).next());
        let is_outside = new_items.iter().all(|item| !item.tokens.range().contains(&range.start));
        let defines = |at: &usize| {
            name.is_some_and(|it| old.directives[*at].text(1) == "define" && old.directives[*at].text(2) == it)
        };
        match (0..old.directives.len()).find(defines).filter(|_| is_outside) {
            Some(at) => edits.push((old.directives[at].range(), line.to_owned())),
            None if is_outside && !source.contains(line) => added += &format!("{line}\n"),
            None => {}
        }
    }
    for item in &new_items {
        let text = listing[item.tokens.range()].to_owned();
        let alike: Vec<&Item> =
            old_items.iter().filter(|it| it.role == item.role && it.name() == item.name()).collect();
        match alike[..] {
            [] => added += &format!("{text}\n"),
            [only] if !is_function(item) || is_edit(&source[only.tokens.range()], &text) => {
                let start = Some(only.tokens.range().start).filter(|_| is_function(item));
                first_function = first_function.into_iter().chain(start).min();
                edits.push((only.tokens.range(), text));
            }
            _ => return None,
        }
    }
    edits.push((first_function?..first_function?, added));
    replaced(source, edits)
}

/// A statement at the left margin of a script, with its decorators and its body.
struct Statement<'a> {
    /// Of the function or class that it defines.
    name: Option<&'a str>,
    range: Range<usize>,
}

fn statements(script: &str) -> Vec<Statement<'_>> {
    let (mut found, mut start, mut is_decorated): (Vec<Statement>, _, _) = (Vec::new(), 0, false);
    for line in script.split_inclusive('\n') {
        let range = start..start + line.len();
        start = range.end;
        let rest = line.strip_prefix("def ").or(line.strip_prefix("class "));
        let name = rest.and_then(|rest| rest.split(['(', ':']).next()).map(str::trim);
        let begins = !line.starts_with([' ', '\t', ')', ']', '}']);
        match found.last_mut() {
            _ if line.trim().is_empty() || line.starts_with('#') => continue,
            Some(last) if !begins || is_decorated => (last.range.end, last.name) = (range.end, last.name.or(name)),
            _ => found.push(Statement { name, range }),
        }
        is_decorated = if begins { line.starts_with('@') } else { is_decorated };
    }
    found
}

fn is_import(statement: &str) -> bool {
    statement.starts_with("import ") || statement.starts_with("from ")
}

/// Whether a script has only imports, functions and classes.
pub(crate) fn only_defines(script: &str) -> bool {
    statements(script).iter().all(|it| it.name.is_some() || is_import(&script[it.range.clone()]))
}

/// As [`cpp`].
pub(crate) fn python(source: &str, listing: &str) -> Option<String> {
    let is_sketch = listing.lines().any(|line| line.trim_start_matches([' ', '\t', '#']).starts_with("..."));
    (source.len() <= MAX_BYTES && !is_sketch && only_defines(listing)).then_some(())?;
    let (old, mut edits, mut added) = (statements(source), Vec::new(), String::new());
    for Statement { name, range } in statements(listing) {
        let mut text = format!("{}\n", listing[range].trim_end());
        match old.iter().filter(|it| name.is_some() && it.name == name).collect::<Vec<_>>()[..] {
            [] if source.contains(&text) => {}
            [] => added += &text,
            [only] if is_edit(&source[only.range.clone()], &text) => {
                // A reply often leaves out the decorator.
                let head = source[only.range.clone()].split_inclusive('\n').take_while(|it| !it.starts_with("def "));
                if text.starts_with("def ") {
                    text.insert_str(0, &head.collect::<String>());
                }
                edits.push((only.range.clone(), text));
            }
            _ => return None,
        }
    }
    let first = edits.iter().map(|(range, _)| range.start).min()?;
    edits.push((first..first, added));
    replaced(source, edits)
}

/// A diff as people write them, with or without headers. Each hunk's old lines must be in the source exactly once.
pub(crate) fn diff(source: &str, listing: &str) -> Option<String> {
    let is_header = |line: &&str| ["--- ", "+++ ", "diff ", "index ", "\\ "].iter().any(|it| line.starts_with(it));
    let lines: Vec<&str> = listing.lines().filter(|line| !is_header(line) && !line.trim().is_empty()).collect();
    let is_change = |line: &&str| line.starts_with(['+', '-']) && !line.starts_with("++") && !line.starts_with("--");
    let hunks: Vec<&[&str]> =
        lines.split(|line| line.starts_with("@@")).filter(|it| it.iter().any(is_change)).collect();
    (source.len() <= MAX_BYTES && hunks.len() <= MAX_HUNKS).then_some(())?;
    let key = |line: &str| line.split_whitespace().collect::<String>();
    let mut start = 0;
    let ranges = source.split_inclusive('\n').map(|line| {
        (
            start..{
                start += line.len();
                start
            },
            key(line),
        )
    });
    let (ranges, keys): (Vec<Range<usize>>, Vec<String>) = ranges.filter(|(_, key)| !key.is_empty()).unzip();
    let mut edits = Vec::new();
    for hunk in hunks {
        let is_added = |line: &&str| is_change(line) && line.starts_with('+');
        let bare = |line: &'_ &str| if is_change(line) { line[1..].to_owned() } else { (*line).to_owned() };
        let old: Vec<String> =
            hunk.iter().filter(|it| !is_added(it)).map(|it| key(&bare(it))).filter(|it| !it.is_empty()).collect();
        let mut places = (0..keys.len()).filter(|&at| !old.is_empty() && keys[at..].starts_with(&old));
        let mut at = places.next().filter(|_| places.next().is_none())?;
        // Indentation is taken from the source, which a diff written by hand seldom matches.
        let indentation = |line: &str| line.len() - line.trim_start().len();
        let model = hunk.iter().find(|it| !is_added(it) && !key(&bare(it)).is_empty())?;
        let written = indentation(if model.starts_with(['-', ' ']) { &model[1..] } else { model });
        let (own, mut end) = (&source[ranges[at].clone()], ranges[at].start);
        for line in hunk.iter().filter(|it| !key(&bare(it)).is_empty()) {
            if is_added(line) {
                let depth = (indentation(&line[1..]) + indentation(own)).saturating_sub(written);
                let margin = if own.starts_with('\t') { "\t" } else { " " }.repeat(depth);
                edits.push((end..end, format!("{margin}{}\n", line[1..].trim())));
            } else {
                edits.extend(is_change(line).then(|| (ranges[at].clone(), String::new())));
                (end, at) = (ranges[at].end, at + 1);
            }
        }
    }
    replaced(source, edits)
}
