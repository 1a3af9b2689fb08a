//! Gathers the cells that gave the same thing, so that the page shows each thing once.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use warpdiff_repro::report::{Basis, Cell, Output, shape_label};

use super::matrix::engine_label;

/// The page shows this many in full; failures come first.
const SHOWN_OUTCOMES: usize = 100;
const SHOWN_HEAD: usize = 16;
const NAMED_BUILDS: usize = 4;

pub(super) struct Outcomes<'a> {
    /// Each holds at least one cell.
    pub(super) shown: Vec<Vec<&'a Cell>>,
    pub(super) left_out: usize,
    /// For each cell, its place in `shown`.
    places: HashMap<usize, usize>,
}

impl<'a> Outcomes<'a> {
    pub(super) fn of(cells: &'a [Cell]) -> Self {
        let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, cell) in cells.iter().enumerate() {
            let outputs: Vec<_> =
                cell.outputs.iter().map(|out| (out.digest, out.expected, out.mismatched, &out.compare)).collect();
            let key = (cell.status, cell.excused, &cell.error, &cell.printed, &cell.log, outputs);
            groups.entry(key).or_default().push(index);
        }
        let mut groups: Vec<Vec<usize>> = groups.into_values().collect();
        groups.sort_by_key(|group| (!cells[group[0]].status.is_failure(), group[0]));
        let left_out = groups.len().saturating_sub(SHOWN_OUTCOMES);
        groups.truncate(SHOWN_OUTCOMES);
        let places = groups.iter().enumerate().flat_map(|(place, group)| group.iter().map(move |&cell| (cell, place)));
        let shown = groups.iter().map(|group| group.iter().map(|&cell| &cells[cell]).collect());
        Self { shown: shown.collect(), left_out, places: places.collect() }
    }

    pub(super) fn place_of(&self, cell: &usize) -> Option<usize> {
        self.places.get(cell).copied()
    }
}

/// The block shapes among the cells.
pub(super) fn shapes(cells: &[&Cell]) -> String {
    let mut shapes: Vec<[u32; 3]> = cells.iter().map(|cell| cell.block).collect();
    shapes.sort_unstable();
    shapes.dedup();
    shapes.into_iter().map(shape_label).collect::<Vec<_>>().join(", ")
}

/// The builds and the engines among the cells.
pub(super) fn origins(cells: &[&Cell]) -> String {
    let distinct = |label: fn(&Cell) -> String| {
        let labels: BTreeSet<String> = cells.iter().map(|cell| label(cell)).collect();
        labels.into_iter().collect::<Vec<_>>()
    };
    let builds = distinct(Cell::row_label);
    let builds = if builds.len() <= NAMED_BUILDS { builds.join(", ") } else { format!("{} builds", builds.len()) };
    format!("{builds} · {}", distinct(engine_label).join(" · "))
}

pub(super) fn wrong_first(cell: &Cell) -> Vec<&Output> {
    let mut outputs: Vec<&Output> = cell.outputs.iter().collect();
    outputs.sort_by_key(|output| output.mismatched == 0);
    outputs
}

/// How a buffer compares with its reference, in a sentence.
pub(super) fn comparison(output: &Output) -> String {
    let reference = match output.reference {
        Basis::Expect => "the expected values",
        Basis::Check => "its check",
        Basis::Function => "the reference function",
        Basis::Automatic => "the automatic CPU reference",
        Basis::Peer => "another cell",
        Basis::None => return "not compared.".to_owned(),
    };
    let notes = [
        output.pattern.clone(),
        (output.within_tolerance > 0).then(|| format!("{} within the tolerance", output.within_tolerance)),
        (output.unwritten > 0).then(|| format!("{} never written", output.unwritten)),
    ];
    let notes: String = notes.into_iter().flatten().map(|note| format!("; {note}")).collect();
    let found = match output.mismatched {
        0 => "agrees with".to_owned(),
        wrong => format!("{wrong} of {} wrong, against", output.len),
    };
    format!("{found} {reference} ({}){notes}.", output.compare)
}

pub(super) fn value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "(passes the check)".to_owned(),
        other => other.to_string(),
    }
}

pub(super) fn first_values(output: &Output) -> String {
    let values: Vec<String> = output.head.iter().take(SHOWN_HEAD).map(value).collect();
    format!("{}{}", values.join(", "), if output.len > values.len() as u64 { ", …" } else { "" })
}
