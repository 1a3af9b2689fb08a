//! Whether a fix worked.

use anstyle::Style;
use warpdiff_repro::Grade;
use warpdiff_tools::fix::{CellPair, Comparison, Fate, Outcome, PairedCell, Problem};

use super::{BOLD, GREEN, RED, YELLOW, harmless, indented, paint, print_sections, table};

fn style(fate: Fate) -> Style {
    match fate {
        Fate::Gone => GREEN,
        Fate::NotChecked => YELLOW,
        Fate::New | Fate::FirstSeen | Fate::Stayed => RED,
    }
}

fn state(cell: Option<PairedCell>) -> (String, Style) {
    let fails = cell.is_some_and(|cell| cell.state.grade == Grade::Fails);
    (cell.map_or("no cell".to_owned(), |cell| cell.state.to_string()), if fails { RED } else { Style::new() })
}

fn problem(problem: &Problem) -> String {
    let seen = problem.latest();
    let place = seen.file.as_ref().zip(seen.line).map(|(file, line)| format!(" at {file}:{line}"));
    let (style, aside) = if problem.counts { (style(problem.fate), "") } else { (YELLOW, ", not counted") };
    let heading = format!("{}{aside}: {}{}", problem.fate.words(), problem.kind, place.unwrap_or_default());
    format!("{}\n{}", paint(style, &heading), indented(&format!("{}\n{}", seen.message, problem.tally())))
}

/// Only the cells that fail on either side are listed.
pub fn print_fix(comparison: &Comparison) {
    let row = |pair: &CellPair| {
        let fate = pair.fate.map(|fate| (fate.words().to_owned(), style(fate)))?;
        Some(vec![(pair.label.clone(), Style::new()), state(pair.before), state(pair.after), fate])
    };
    let mut rows: Vec<_> = comparison.cells.iter().filter_map(row).collect();
    if !rows.is_empty() {
        rows.insert(0, ["cell", "original", "edited", ""].map(|name| (name.to_owned(), BOLD)).to_vec());
    }
    let style = match comparison.outcome {
        Outcome::Fixed => GREEN.bold(),
        Outcome::Undecided | Outcome::NothingToFix => YELLOW.bold(),
        Outcome::PartlyFixed | Outcome::NotFixed | Outcome::NewFault => RED,
    };
    let caveats: String = comparison.caveats.iter().map(|caveat| harmless(caveat) + "\n").collect();
    let outcome = paint(style, &format!("{}.", comparison.outcome.words()));
    let verdict = format!("{outcome} {}\n{caveats}", harmless(&comparison.summary));
    print_sections([table(&rows)].into_iter().chain(comparison.problems.iter().map(problem)).chain([verdict]));
}
