//! A comparison as an issue comment.

use warpdiff_repro::Report;
use warpdiff_repro::report::shape_label;

use super::{CellPair, Comparison, DiffLine, Fate, FileDiff, PairedCell, Problem};
use crate::markdown::{Entry, bullets, fenced, folded, matrix, paragraphs, row_of, text};

const MAX_PROBLEMS: usize = 8;
const MAX_DIFF_BYTES: usize = 8000;

/// The reports are the two that were compared. `link` is the comparison's page, and must be a plain address.
pub fn markdown(comparison: &Comparison, before: &Report, after: &Report, link: Option<&str>) -> String {
    let listed = |counts: bool| {
        let own: Vec<&Problem> = comparison.problems.iter().filter(|it| it.counts == counts).collect();
        let more = (own.len() > MAX_PROBLEMS).then(|| format!("and {} more", own.len() - MAX_PROBLEMS));
        Some(bullets(own.into_iter().take(MAX_PROBLEMS).map(problem).chain(more))).filter(|list| !list.is_empty())
    };
    let entry = |pair: &CellPair| {
        let of_copy = pair.after.and_then(|cell| after.cells.get(cell.index));
        let cell = of_copy.or_else(|| before.cells.get(pair.before?.index))?;
        Some(Entry { row: row_of(cell), column: shape_label(cell.block), text: change(pair) })
    };
    let diff: String = comparison.files.iter().map(unified).collect();
    let shown = &diff[..diff.floor_char_boundary(MAX_DIFF_BYTES)];
    let is_cut = shown.len() < diff.len() || comparison.files.iter().any(|file| file.is_cut);
    paragraphs([
        Some(format!("**{}.** {}", comparison.outcome.words(), text(&comparison.summary))),
        listed(true),
        Some(matrix(&comparison.cells.iter().filter_map(entry).collect::<Vec<_>>())),
        Some(comparison.caveats.iter().map(|caveat| text(caveat)).collect::<Vec<_>>().join(" ")),
        listed(false).map(|list| folded("Warnings, and failures that do not count", &list)),
        (!diff.is_empty())
            .then(|| folded(if is_cut { "The start of the edit" } else { "The edit" }, &fenced("diff", shown))),
        link.map(|link| format!("Cell by cell: <{link}>")),
    ])
}

fn problem(problem: &Problem) -> String {
    let seen = problem.latest();
    let place = seen.file.as_ref().zip(seen.line).map(|(file, line)| format!(" at {}:{line}", text(file)));
    let old_line = problem.before.as_ref().and_then(|it| it.line).filter(|&line| Some(line) != seen.line);
    format!(
        "**{}** `{}`{}{}: {}. {}.",
        problem.fate.words(),
        problem.kind,
        place.unwrap_or_default(),
        old_line.map(|line| format!(", was line {line}")).unwrap_or_default(),
        text(seen.message.trim_end_matches('.')),
        crate::words::capitalised(&problem.tally()),
    )
}

/// `race → match`, in bold where the copy fails.
fn change(pair: &CellPair) -> String {
    let state = |cell: Option<PairedCell>| cell.map_or("no cell".to_owned(), |cell| cell.state.to_string());
    let (before, after) = (state(pair.before), state(pair.after));
    let fails = pair.after.is_some_and(|cell| cell.state.grade == warpdiff_repro::Grade::Fails);
    let now = if fails { format!("**{after}**") } else { after.clone() };
    match pair.fate {
        Some(Fate::NotChecked) if pair.after.is_some() && !fails => format!("{before} → {now}, not checked"),
        _ if before == after => now,
        _ => format!("{before} → {now}"),
    }
}

fn unified(file: &FileDiff) -> String {
    let hunk = |lines: &Vec<DiffLine>| {
        let start = lines.iter().find_map(|line| line.after).or(lines[0].before).unwrap_or(1);
        let lines: String = lines.iter().map(|line| format!("{}{}\n", line.sign(), line.text)).collect();
        format!("@@ line {start} @@\n{lines}")
    };
    let [before, after] = [&file.before, &file.after].map(|name| name.as_deref().unwrap_or("/dev/null"));
    format!("--- {before}\n+++ {after}\n{}", file.hunks.iter().map(hunk).collect::<String>())
}
