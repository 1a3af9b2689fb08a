//! Reads a report as points: which fail, which pass, and which lie next to each other.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use warpdiff_repro::report::{Basis, Cell, Engine, Status, shape_label};
use warpdiff_repro::{CellState, Grade, Libraries, Library, Packages, Report, Repro, ReproError};

/// One value on every axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Coordinates {
    pub toolkit: String,
    #[serde(default)]
    pub libraries: Libraries,
    #[serde(default, skip_serializing_if = "Packages::is_empty")]
    pub packages: Packages,
    pub arch: String,
    pub flags: String,
    pub block: String,
    pub params: BTreeMap<String, i64>,
    pub warp_size: Option<u32>,
}

impl Coordinates {
    pub fn of(cell: &Cell) -> Self {
        Self {
            toolkit: cell.toolkit.clone(),
            libraries: cell.libraries.clone(),
            packages: cell.packages.clone(),
            arch: cell.arch.clone(),
            flags: cell.flags.clone(),
            block: shape_label(cell.block),
            params: cell.params.clone(),
            warp_size: cell.warp_size,
        }
    }

    /// The axes on which the two differ.
    pub fn apart<'a>(&'a self, other: &Self) -> Vec<&'a str> {
        let fixed = [
            ("toolkit", self.toolkit != other.toolkit),
            ("arch", self.arch != other.arch),
            ("flags", self.flags != other.flags),
            ("block", self.block != other.block),
            ("warp_size", self.warp_size != other.warp_size),
        ];
        let params = self.params.iter().map(|(name, value)| (name.as_str(), other.params.get(name) != Some(value)));
        let libraries = Library::ALL.map(|it| (it.name(), self.libraries.get(&it) != other.libraries.get(&it)));
        let packages = self.packages.iter().map(|(name, it)| (name.as_str(), other.packages.get(name) != Some(it)));
        let axes = fixed.into_iter().chain(libraries).chain(packages).chain(params);
        axes.filter_map(|(axis, differs)| differs.then_some(axis)).collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub place: Coordinates,
    pub cells: Vec<Cell>,
    /// Those that fail, by their status or by a checker's error.
    pub failing: Vec<Cell>,
}

impl Point {
    pub fn fails(&self) -> bool {
        !self.failing.is_empty()
    }

    /// It fails, but under a guess of ours, so it neither convicts nor clears.
    pub fn is_excused(&self) -> bool {
        self.cells.iter().any(|cell| cell.excused)
    }

    pub fn fails_on(&self, engine: Engine) -> bool {
        self.failing.iter().any(|cell| cell.engine == engine)
    }

    /// A pass counts only on an engine that shows the failure: the emulator cannot clear an assembler.
    pub fn pass_against(&self, bad: &Self) -> Option<&Cell> {
        let clears = |cell: &&Cell| cell.status == Status::Match && (!bad.fails() || bad.fails_on(cell.engine));
        self.cells.iter().find(clears).filter(|_| !self.fails() && !self.is_excused())
    }

    /// Whether it was held against another point's build, and so means nothing without that point.
    pub fn is_relative(&self) -> bool {
        let mut outputs = self.cells.iter().flat_map(|cell| &cell.outputs).peekable();
        outputs.peek().is_none() || outputs.any(|output| matches!(output.reference, Basis::Automatic | Basis::Peer))
    }
}

/// For each cell, whether it fails.
pub(crate) fn failures(report: &Report) -> Vec<bool> {
    CellState::all(report).into_iter().map(|state| state.grade == Grade::Fails).collect()
}

pub(crate) fn points(report: &Report) -> Vec<Point> {
    let (mut points, mut positions) = (Vec::new(), HashMap::new());
    for (cell, fails) in report.cells.iter().zip(failures(report)) {
        let place = Coordinates::of(cell);
        let position = *positions.entry(place.clone()).or_insert(points.len());
        if position == points.len() {
            points.push(Point { place, cells: Vec::new(), failing: Vec::new() });
        }
        points[position].cells.push(cell.clone());
        points[position].failing.extend(fails.then(|| cell.clone()));
    }
    points
}

/// Where the automatic reference for `point` came from: the first place that ran, at the same params.
pub(crate) fn baseline(points: &[Point], point: &Point) -> Coordinates {
    let ran = |cell: &Cell| cell.status == Status::Match || cell.status == Status::Mismatch;
    let first = points.iter().find(|other| other.place.params == point.place.params && other.cells.iter().any(ran));
    first.unwrap_or(point).place.clone()
}

/// The failing point that is nearest to a passing one, and that one. Pairs of a lower `rank` come first.
pub(crate) fn nearest_pair<K: Ord>(
    points: &[Point],
    rank: impl Fn(&Point, Option<&Point>) -> K,
) -> Option<(&Point, Option<&Point>)> {
    /// Pairs are compared one by one, and a sweep may have thousands of points.
    const MOST_FAILING: usize = 256;
    let failing = points.iter().enumerate().filter(|(_, point)| point.fails()).take(MOST_FAILING);
    let pairs = failing.flat_map(|(at, bad)| {
        let passing = points.iter().enumerate().filter(|(_, point)| point.pass_against(bad).is_some());
        let neighbours =
            passing.map(move |(to, good)| (bad, Some(good), bad.place.apart(&good.place).len(), at.abs_diff(to)));
        neighbours.chain([(bad, None, usize::MAX, 0)])
    });
    pairs.min_by_key(|&(bad, good, axes, gap)| (rank(bad, good), axes, gap)).map(|(bad, good, ..)| (bad, good))
}

/// `13.0.88 sm_90 -G block=256 emulator`, which as a selector finds the cell again.
pub fn label(cell: &Cell) -> String {
    format!("{} block={} {}", cell.row_label(), shape_label(cell.block), cell.engine).trim_start().to_owned()
}

/// The cell whose label or status has every word of the selector; `13.0` stands for any 13.0.x. Of several it is
/// the one with the fewest flags, and then one that fails. With no selector it is the first that fails.
pub fn select<'a>(report: &'a Report, selector: Option<&str>) -> Result<&'a Cell, ReproError> {
    let wanted: Vec<&str> = selector.unwrap_or_default().split_whitespace().collect();
    let fits = |cell: &Cell| {
        let text = format!("{} {}", label(cell), cell.status);
        let has = |word: &&str| text.split_whitespace().any(|own| own == *word);
        wanted.iter().all(|word| has(word) || cell.toolkit.starts_with(&format!("{word}.")))
    };
    let flags = |cell: &Cell| if wanted.is_empty() { 0 } else { cell.flags.split_whitespace().count() };
    let candidates = report.cells.iter().zip(failures(report)).filter(|(cell, _)| fits(cell));
    let best = candidates.min_by_key(|&(cell, fails)| (flags(cell), !fails, !cell.status.counts()));
    best.map(|(cell, _)| cell).ok_or_else(|| {
        let example = report.cells.first().map(|cell| format!("; cells are named like `{}`", label(cell)));
        ReproError::new("cell", format!("no cell is `{}`{}", wanted.join(" "), example.unwrap_or_default()))
    })
}

pub(crate) fn check_selector(selector: &str) -> Result<(), ReproError> {
    if selector.len() <= 2000 {
        Ok(())
    } else {
        Err(ReproError::new("cell", "name a cell in 2000 characters or fewer"))
    }
}

/// The value of every param in a cell, swept or not, in the repro's order.
pub(crate) fn params(repro: &Repro, cell: &Cell) -> Vec<i64> {
    repro.axes().params.iter().map(|param| cell.params.get(&param.name).copied().unwrap_or(param.values[0])).collect()
}

/// What is wrong with a cell that does not pass.
pub(crate) fn symptom(cell: &Cell) -> String {
    let wrong = cell.outputs.iter().find(|output| output.mismatched > 0);
    let wrong = wrong.map(|output| format!("`{}` is {}", output.name, output.pattern.as_deref().unwrap_or("wrong")));
    let other = || match (cell.status, cell.error_finding) {
        (Status::Match, Some(kind)) => format!("a checker reports `{kind}`"),
        (Status::Match, None) => "a checker reports an error".to_owned(),
        (status, _) => status.to_string(),
    };
    cell.error.clone().or(wrong).unwrap_or_else(other)
}
