//! Lays cells out in a table. One axis runs across, and the others make up the rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use warpdiff_repro::report::{Cell, Engine, shape_label};

use crate::pages::labels;
use crate::pages::query::Query;
use crate::pages::text::{axis_title, shorten};

/// What ran a cell. Unless it runs across, every row names it.
const DEVICE: &str = "device";

pub(super) struct Axis {
    /// As `depends_on` has it.
    pub(super) name: String,
    /// In the order in which the cells bring them.
    pub(super) values: Vec<String>,
    /// For each cell, its place in `values`.
    places: Vec<usize>,
}

pub(super) struct Matrix {
    /// Those with more than one value.
    pub(super) choices: Vec<String>,
    pub(super) across: Axis,
    /// The axis that heads groups of rows, where rows differ by more than one.
    pub(super) grouped_by: Option<String>,
    pub(super) row_heading: String,
    /// The values that all the cells share.
    pub(super) shared: String,
    pub(super) groups: Vec<Group>,
}

pub(super) struct Group {
    pub(super) label: String,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    pub(super) label: String,
    /// Its label, and whether it is a card.
    pub(super) device: Option<(String, bool)>,
    /// For each column, the cells' indices.
    pub(super) slots: Vec<Vec<usize>>,
}

impl Axis {
    fn new(name: &str, cells: &[Cell], is_script: bool) -> Self {
        let value = |cell: &Cell| match name {
            "toolkit" if cell.toolkit.is_empty() => String::new(),
            "toolkit" => format!("CUDA {}", cell.toolkit),
            "arch" => cell.arch.clone(),
            "flags" if is_script => String::new(),
            "flags" if cell.flags.is_empty() => "no flags".to_owned(),
            "flags" => cell.flags.clone(),
            "block" => cell.block_shape().map(shape_label).unwrap_or_default(),
            "warp_size" => cell.warp_size.map(|size| format!("warp {size}")).unwrap_or_default(),
            DEVICE => labels::engine(cell),
            other => {
                let version = cell.packages.get(other).or_else(|| cell.libraries.get(&other.parse().ok()?));
                let version = version.map(|version| format!("{other} {version}"));
                cell.params.get(other).map(|value| format!("{other} = {value}")).or(version).unwrap_or_default()
            }
        };
        let (mut known, mut values) = (HashMap::new(), Vec::new());
        let place = |cell| {
            *known.entry(value(cell)).or_insert_with_key(|value| {
                values.push(shorten(value, 120).into_owned());
                values.len() - 1
            })
        };
        let places = cells.iter().map(place).collect();
        Self { name: name.to_owned(), values, places }
    }

    fn label(&self, cell: usize) -> String {
        self.spelled(&self.values[self.places[cell]])
    }

    fn spelled(&self, value: &str) -> String {
        if self.name == "block" && !value.is_empty() { format!("block {value}") } else { value.to_owned() }
    }
}

fn labels_of(axes: &[Axis], cell: usize) -> String {
    axes.iter().map(|axis| axis.label(cell)).filter(|label| !label.is_empty()).collect::<Vec<_>>().join(" · ")
}

impl Matrix {
    /// What the address may choose.
    pub(super) const CHOICES: [&str; 2] = ["across", "group"];

    /// Unless the address says otherwise, the axes on which the fault depends run across and head the groups.
    pub(super) fn of(cells: &[Cell], is_script: bool, depends_on: &[String], query: &Query) -> Option<Self> {
        cells.first()?;
        let mut params: BTreeSet<&str> = cells.iter().flat_map(|cell| cell.params.keys().map(String::as_str)).collect();
        params.extend(cells.iter().flat_map(|cell| cell.libraries.keys().map(|library| library.name())));
        params.extend(cells.iter().flat_map(|cell| cell.packages.keys().map(String::as_str)));
        let names = ["toolkit", "arch", "flags"].into_iter().chain(params).chain(["warp_size", "block", DEVICE]);
        let mut axes: Vec<Axis> = names.map(|name| Axis::new(name, cells, is_script)).collect();
        let choices: Vec<String> = axes.iter().filter(|a| a.values.len() > 1).map(|a| a.name.clone()).collect();
        let preferred = |input| query.get(input).into_iter().chain(depends_on.iter().map(String::as_str));

        let usual = ["block", "arch", "toolkit", "flags"];
        let across = preferred("across").chain(usual).find(|name| choices.iter().any(|choice| choice == name));
        let across = axes.remove(axes.iter().position(|axis| axis.name == across.unwrap_or("arch"))?);
        let device = axes.pop_if(|axis| axis.name == DEVICE);
        let (mut down, constant): (Vec<_>, Vec<_>) = axes.into_iter().partition(|axis| axis.values.len() > 1);
        let outermost = preferred("group").find_map(|name| down.iter().position(|axis| axis.name == name));
        let heading = (down.len() > 1).then(|| down.remove(outermost.unwrap_or(0)));

        let mut groups: BTreeMap<usize, BTreeMap<Vec<usize>, Row>> = BTreeMap::new();
        for (index, cell) in cells.iter().enumerate() {
            let group = groups.entry(heading.as_ref().map_or(0, |axis| axis.places[index])).or_default();
            let row = group.entry(down.iter().chain(&device).map(|axis| axis.places[index]).collect());
            let row = row.or_insert_with(|| Row {
                label: labels_of(&down, index),
                device: device.as_ref().map(|axis| (axis.label(index), cell.engine == Engine::Gpu)),
                slots: vec![Vec::new(); across.values.len()],
            });
            row.slots[across.places[index]].push(index);
        }
        let group = |(place, rows): (usize, BTreeMap<_, Row>)| {
            let first = heading.as_ref().and_then(|axis| axis.places.iter().position(|&at| at == place));
            Group { label: labels_of(heading.as_slice(), first.unwrap_or(0)), rows: rows.into_values().collect() }
        };
        Some(Self {
            groups: groups.into_iter().map(group).collect(),
            row_heading: down.iter().chain(&device).map(|axis| axis_title(&axis.name)).collect::<Vec<_>>().join(", "),
            shared: labels_of(&constant, 0),
            grouped_by: heading.map(|axis| axis.name),
            choices,
            across,
        })
    }

    pub(super) fn columns(&self) -> Vec<String> {
        self.across.values.iter().map(|value| self.across.spelled(value)).collect()
    }

    pub(super) fn can_group_by(&self, axis: &str) -> bool {
        axis != DEVICE && axis != self.across.name
    }
}
