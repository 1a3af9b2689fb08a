//! Lays cells out as builds by block shapes.

use std::collections::HashMap;

use warpdiff_repro::report::{Binary, Cell, Engine, Status, shape_label};

use super::words;

/// A longer description would stretch its column.
const LONGEST_GIST: usize = 24;

pub(super) struct Matrix {
    pub(super) shapes: Vec<String>,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    pub(super) build: String,
    pub(super) engine: String,
    /// One for each shape, holding the indices of the cells there.
    pub(super) slots: Vec<Vec<usize>>,
}

impl Matrix {
    /// Rows and columns come in the order of their first cells, with the engines of one build together.
    pub(super) fn of(cells: &[Cell]) -> Self {
        let (mut shapes, mut builds, mut engines) = (Numbering::default(), Numbering::default(), Numbering::default());
        let places: Vec<_> = cells
            .iter()
            .map(|cell| {
                let row = (builds.number(cell.row_label()), engines.number(engine_label(cell)));
                (row, shapes.number(shape_label(cell.block)))
            })
            .collect();
        let mut rows = std::collections::BTreeMap::new();
        for (index, ((build, engine), column)) in places.into_iter().enumerate() {
            let row = rows.entry((build, engine)).or_insert_with(|| Row {
                build: builds.labels[build].clone(),
                engine: engines.labels[engine].clone(),
                slots: vec![Vec::new(); shapes.labels.len()],
            });
            row.slots[column].push(index);
        }
        Self { shapes: shapes.labels, rows: rows.into_values().collect() }
    }
}

#[derive(Default)]
struct Numbering {
    labels: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Numbering {
    fn number(&mut self, label: String) -> usize {
        *self.numbers.entry(label).or_insert_with_key(|label| {
            self.labels.push(label.clone());
            self.labels.len() - 1
        })
    }
}

/// Says in words whether a card ran the cell, so that an emulated result never passes for a GPU's.
pub(super) fn engine_label(cell: &Cell) -> String {
    match (cell.engine, &cell.device, cell.schedule) {
        (Engine::Gpu, Some(device), _) => format!("GPU: {device}"),
        (Engine::Gpu, None, _) => "GPU".to_owned(),
        (Engine::Emulator, _, Some(seed)) => format!("Emulated on the CPU, schedule {seed}"),
        (Engine::Emulator, _, None) => "Emulated on the CPU".to_owned(),
    }
}

/// Everything that places a cell, in one line.
pub(super) fn cell_label(cell: &Cell) -> String {
    format!("{}, block {}, {}", cell.row_label(), shape_label(cell.block), engine_label(cell))
}

/// What is known of how a cell was built and run.
pub(super) fn cell_facts(cell: &Cell) -> String {
    let facts = [
        cell.grid.map(|grid| format!("grid {}", shape_label(grid))),
        (cell.binary == Binary::Cubin).then(|| "assembled by the toolkit".to_owned()),
        (cell.binary == Binary::Jit).then(|| "assembled by the driver's JIT".to_owned()),
        cell.driver.as_ref().map(|driver| format!("driver {driver}")),
        cell.registers.map(|registers| format!("{registers} registers")),
        cell.run_ms.map(|time| format!("{time:.3} ms")),
        (cell.failed_repeats > 0 && cell.repeats > 1)
            .then(|| format!("{} of {} repeats failed", cell.failed_repeats, cell.repeats)),
        cell.approximate.then(|| "the last bits may differ from a card's".to_owned()),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// A status as a sign and a word, which colour only repeats.
pub(super) struct Mark {
    pub(super) class: &'static str,
    pub(super) sign: char,
    pub(super) word: String,
}

pub(super) fn mark(cell: &Cell) -> Mark {
    let word = words(cell.status.name());
    match cell.status {
        Status::Match => Mark { class: "good", sign: '✓', word },
        _ if cell.excused => Mark { class: "unsure", sign: '!', word: format!("{word}, not counted") },
        status if status.is_failure() => Mark { class: "bad", sign: '✗', word },
        _ => Mark { class: "none", sign: '–', word },
    }
}

/// A few words on how a cell failed.
pub(super) fn gist(cell: &Cell) -> Option<String> {
    let wrong = cell.outputs.iter().find(|output| output.mismatched > 0);
    let described = wrong.map(|output| {
        output
            .pattern
            .clone()
            .filter(|pattern| pattern.len() <= LONGEST_GIST)
            .unwrap_or_else(|| format!("{} of {} differ", output.mismatched, output.len))
    });
    cell.cuda_error.as_ref().map(|name| words(name.trim_start_matches("CUDA_ERROR_")).to_lowercase()).or(described)
}
