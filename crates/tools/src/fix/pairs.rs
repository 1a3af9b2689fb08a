//! Which cell of the copy's report answers which of the original's.

use std::collections::{HashMap, VecDeque};

use warpdiff_repro::CellState;
use warpdiff_repro::report::{Cell, Engine};

use super::{CellPair, PairedCell, Run};
use crate::points::{Coordinates, label};

#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    point: Coordinates,
    engine: Engine,
    card: Option<&'a str>,
    schedule: Option<u64>,
}

/// A cell names only the params that are swept, but a change of one that both repros have makes it another point.
fn key<'a>(cell: &'a Cell, own: Run, other: Run) -> Key<'a> {
    let mut point = Coordinates::of(cell);
    for param in &own.repro.axes().params {
        if other.repro.axes().params.iter().any(|it| it.name == param.name) {
            point.params.entry(param.name.clone()).or_insert(param.values[0]);
        }
    }
    Key { point, engine: cell.engine, card: cell.device.as_deref(), schedule: cell.schedule }
}

fn full_label(cell: &Cell) -> String {
    let card = cell.device.as_ref().filter(|_| cell.engine == Engine::Gpu).map(|card| format!(" ({card})"));
    let seed = cell.schedule.map(|seed| format!(" (seed {seed})"));
    label(cell) + &card.or(seed).unwrap_or_default()
}

pub(super) fn pair(before: Run, after: Run) -> Vec<CellPair> {
    let paired = |run: Run| -> Vec<PairedCell> {
        CellState::all(run.report).into_iter().enumerate().map(|(index, state)| PairedCell { index, state }).collect()
    };
    let mut waiting: HashMap<Key, VecDeque<usize>> = HashMap::new();
    let mut pairs = Vec::new();
    for (cell, own) in before.report.cells.iter().zip(paired(before)) {
        waiting.entry(key(cell, before, after)).or_default().push_back(pairs.len());
        pairs.push(CellPair { label: full_label(cell), before: Some(own), after: None, fate: None });
    }
    for (cell, own) in after.report.cells.iter().zip(paired(after)) {
        match waiting.get_mut(&key(cell, after, before)).and_then(VecDeque::pop_front) {
            Some(at) => pairs[at].after = Some(own),
            None => pairs.push(CellPair { label: full_label(cell), before: None, after: Some(own), fate: None }),
        }
    }
    pairs
}
