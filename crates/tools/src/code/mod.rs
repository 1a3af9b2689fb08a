//! The PTX and SASS of a cell, and how they differ from another's.
//!
//! PTX is stored with each cell, so [`stored`] needs no toolkit. SASS takes a build: [`run`] asks a [`Compiler`].

mod diff;
mod instruction;
mod ptx;

use serde::{Deserialize, Serialize};
use warpdiff_repro::report::{Binary, Cell, FindingKind, Status};
use warpdiff_repro::{CellState, Report, Repro, ReproError};

use crate::draft::Draft;
use crate::export::Blobs;
use crate::points::{Coordinates, Point, check_selector, label, nearest_pair, points, select};
use crate::{Progress, Sweeper};
pub use diff::{Diff, Row, RowKind, diff};
pub use ptx::ptx_lines;

/// Of one listing, so that a result stays small enough to store and to show.
pub const MAX_LINES: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Request {
    /// Words that pick a cell, such as `13.0 sm_90 block=48`. Without them, the failing cell nearest to a passing one.
    pub cell: Option<String>,
    /// The cell to compare it with. Without one, the nearest that passes where it fails, or the reverse.
    pub against: Option<String>,
    /// Lists the one cell, and compares it with none.
    pub alone: bool,
    /// What [`Self::resolve`] found.
    #[schema(ignore)]
    builds: Vec<Build>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Build {
    label: String,
    status: Status,
    #[serde(default)]
    excused: bool,
    error_finding: Option<FindingKind>,
    binary: Binary,
    place: Coordinates,
}

impl Request {
    pub fn validate(&self) -> Result<(), ReproError> {
        if self.alone && self.against.is_some() {
            return Err(ReproError::new("against", "give `alone` or `against`, not both"));
        }
        if self.builds.len() > 2 {
            return Err(ReproError::new("builds", "leave this field out"));
        }
        self.cell.iter().chain(&self.against).try_for_each(|selector| check_selector(selector))
    }

    /// Finds its cells in a report, so that [`run`] has only to build them.
    pub fn resolve(&mut self, report: &Report) -> Result<(), ReproError> {
        let (cell, against) = self.cells(report)?;
        let build = |cell: &Cell| Build {
            label: label(cell),
            status: cell.status,
            excused: cell.excused,
            error_finding: CellState::in_report(report, cell).finding,
            binary: cell.binary,
            place: Coordinates::of(cell),
        };
        self.builds = std::iter::once(cell).chain(against).map(build).collect();
        Ok(())
    }

    /// The cell to list and the one to compare it with.
    fn cells<'a>(&self, report: &'a Report) -> Result<(&'a Cell, Option<&'a Cell>), ReproError> {
        self.validate()?;
        let cell = match nearest(report).filter(|_| self.cell.is_none()) {
            Some((bad, _)) => &report.cells[bad],
            None => select(report, self.cell.as_deref())?,
        };
        let against = match &self.against {
            Some(selector) => Some(select(report, Some(selector))?),
            None => counterpart(report, cell).filter(|_| !self.alone),
        };
        Ok((cell, against))
    }
}

/// Indices into the report's cells: a failing one that has code, and the nearest that passes.
pub fn nearest(report: &Report) -> Option<(usize, Option<usize>)> {
    let mut points = points(report);
    points.retain(|point| point.cells.iter().any(|cell| cell.ptx.is_some()));
    // A block shape alone seldom changes the code, so of equally near pairs one that is built differently comes first.
    let same_build = |bad: &Point, good: Option<&Point>| {
        good.map_or((usize::MAX, true), |good| {
            (bad.place.apart(&good.place).len(), bad.cells[0].ptx == good.cells[0].ptx)
        })
    };
    let (bad, good) = nearest_pair(&points, same_build)?;
    let index = |cell: &Cell| report.cells.iter().position(|other| other == cell);
    Some((index(bad.failing.first()?)?, good.and_then(|good| index(good.pass_against(bad)?))))
}

/// The nearest cell with code whose point ends the other way.
fn counterpart<'a>(report: &'a Report, cell: &Cell) -> Option<&'a Cell> {
    let (points, place) = (points(report), Coordinates::of(cell));
    let (at, own) = points.iter().enumerate().find(|(_, point)| point.place == place)?;
    let others = points.iter().enumerate().filter_map(|(to, other)| {
        let found = if own.fails() { other.pass_against(own) } else { other.failing.first() };
        let apart = place.apart(&other.place);
        Some(((apart.len(), found?.ptx == cell.ptx, at.abs_diff(to)), found.filter(|found| found.ptx.is_some())?))
    });
    let (_, found) = others.min_by_key(|(distance, _)| *distance)?;
    report.cells.iter().find(|other| *other == found)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    pub cell: Listing,
    pub against: Option<Listing>,
    /// From `against` to `cell`.
    pub ptx: Option<Diff>,
    pub sass: Option<Diff>,
    pub summary: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub label: String,
    /// These three are the cell's.
    pub status: Status,
    pub excused: bool,
    pub error_finding: Option<FindingKind>,
    pub usage: Usage,
    pub ptx: Vec<Line>,
    pub sass: Vec<Line>,
    /// What a reader must know: why there is no SASS, or that other SASS ran.
    pub notes: Vec<String>,
}

impl Listing {
    pub fn state(&self) -> CellState {
        CellState::new(self.status, self.excused, self.error_finding)
    }
}

/// All but the registers are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub registers: Option<u32>,
    pub static_shared: Option<u32>,
    pub stack: Option<u32>,
    pub spill_stores: Option<u32>,
    pub spill_loads: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    pub text: String,
    /// The source that it was made from.
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// From what a sweep stored: PTX, and no SASS.
pub fn stored(repro: &Repro, report: &Report, request: &Request, blobs: Blobs) -> Result<Comparison, ReproError> {
    let (cell, against) = request.cells(report)?;
    let listing = |cell: &Cell| {
        let missing = || ReproError::new("cell", format!("`{}` ended as {}, with no code", label(cell), cell.status));
        let ptx = ptx_lines(&cell.ptx.and_then(blobs).ok_or_else(missing)?.text(), repro);
        let usage = Usage { registers: cell.registers, static_shared: cell.static_shared, ..Usage::default() };
        let (status, excused, error_finding) = (cell.status, cell.excused, CellState::in_report(report, cell).finding);
        Ok(Listing { label: label(cell), status, excused, error_finding, usage, ptx, ..Listing::default() })
    };
    Ok(compare(listing(cell)?, against.map(listing).transpose()?))
}

pub trait Compiler: Sweeper {
    /// The usage, code and notes of a repro that has one value on every axis.
    fn build(&mut self, repro: &Repro) -> Result<Listing, Self::Error>;
}

/// Builds the request's cells afresh. Unless it has been resolved, the repro is swept first.
/// A script has no build of ours to list.
pub fn check_subject(repro: &Repro) -> Result<(), ReproError> {
    repro.refuse_script("there is no code to list")
}

pub fn run<W: Compiler>(compiler: &mut W, repro: &Repro, request: &Request) -> Result<Comparison, W::Error> {
    let mut request = request.clone();
    request.validate().and(check_subject(repro))?;
    if request.builds.is_empty() {
        compiler.announce(Progress::new(0, 3, "running the repro as it is"))?;
        request.resolve(&compiler.sweep(repro, None, crate::sweeper::SURVEY_LIMIT)??)?;
    }
    let mut listings = Vec::new();
    for (done, build) in (1..).zip(&request.builds) {
        compiler.announce(Progress::new(done, 3, format!("building {}", build.label)))?;
        let mut draft = Draft::of(repro);
        draft.pin(&[&build.place]);
        let mut listing = compiler.build(&draft.finish()?)?;
        (listing.label, listing.status) = (build.label.clone(), build.status);
        (listing.excused, listing.error_finding) = (build.excused, build.error_finding);
        if build.binary == Binary::Jit && !listing.sass.is_empty() {
            listing
                .notes
                .push("This is the toolkit's SASS. What ran was made by the driver's JIT, and may differ.".into());
        }
        listings.push(listing);
    }
    let cell = listings.remove(0);
    Ok(compare(cell, listings.pop()))
}

fn compare(cell: Listing, against: Option<Listing>) -> Comparison {
    let (cell, against) = (clipped(cell), against.map(clipped));
    let Some(other) = &against else {
        return Comparison {
            summary: format!("`{}` ended as {}.", cell.label, cell.state()),
            cell,
            ..Comparison::default()
        };
    };
    let both = |from: &[Line], to: &[Line]| (!from.is_empty() && !to.is_empty()).then(|| diff(from, to));
    let (ptx, sass) = (both(&other.ptx, &cell.ptx), both(&other.sass, &cell.sass));
    let clause = |(name, diff): (&str, &Option<Diff>)| {
        Some(match diff.as_ref()?.differing() {
            0 => format!("the {name} is the same but for names"),
            1 => format!("the {name} differs in 1 line"),
            count => format!("the {name} differs in {count} lines"),
        })
    };
    let clauses: Vec<String> = [("PTX", &ptx), ("SASS", &sass)].into_iter().filter_map(clause).collect();
    let ends = format!("From `{}` ({}) to `{}` ({})", other.label, other.state(), cell.label, cell.state());
    Comparison { summary: format!("{ends}, {}.", clauses.join(", and ")), cell, against, ptx, sass }
}

fn clipped(mut listing: Listing) -> Listing {
    for (name, lines) in [("PTX", &mut listing.ptx), ("SASS", &mut listing.sass)] {
        if lines.len() > MAX_LINES {
            lines.truncate(MAX_LINES);
            listing.notes.push(format!("Only the first {MAX_LINES} lines of the {name} are listed and compared."));
        }
    }
    listing
}
