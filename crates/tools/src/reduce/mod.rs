//! Shrinks a repro's source, launch and inputs for as long as it shows the same fault.

mod expressions;
mod fault;
mod launch;
mod reason;
mod search;
mod statements;
mod syntax;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warpdiff_repro::report::{Cause, Cell};
use warpdiff_repro::{Repro, ReproError};

use crate::Sweeper;
use crate::sweeper::check_seconds;
use search::{Halt, Search};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Request {
    /// After this long the smallest so far is checked once more, and is the result.
    pub seconds: u64,
}

impl Default for Request {
    fn default() -> Self {
        Self { seconds: 240 }
    }
}

impl Request {
    pub fn validate(&self) -> Result<(), ReproError> {
        check_seconds(self.seconds)
    }

    pub fn validate_for(&self, repro: &Repro) -> Result<(), ReproError> {
        self.validate().and(repro.refuse_script("it cannot be reduced"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reduction {
    /// With its files, as `Repro::from_json` takes it.
    pub repro: Value,
    pub summary: String,
    pub cause: Option<Cause>,
    pub before: Size,
    pub after: Size,
    /// Steps that were run.
    pub tried: u64,
    pub kept: u64,
    /// Steps that brought in a race, an unset read, an access out of bounds or the like.
    pub refused_by_checkers: u64,
    /// Time ran out, or the search is still going on: a smaller repro may exist.
    pub cut_short: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Size {
    /// Of the source and its headers, without blank ones.
    pub lines: u64,
    /// Of the failing launch.
    pub threads: u64,
    /// In all its buffers.
    pub elements: u64,
}

impl Size {
    fn of(repro: &Repro, cell: &Cell) -> Self {
        let source = crate::includes::flatten(repro, &cell.flags).map(|(text, _)| text).unwrap_or_default();
        let extents = cell.block.into_iter().chain(cell.grid.unwrap_or([1; 3]));
        Self {
            lines: source.lines().filter(|line| !line.trim().is_empty()).count() as u64,
            threads: extents.fold(1, |product, extent| product.saturating_mul(extent.into())),
            // A launch that faults leaves no outputs.
            elements: match cell.outputs.iter().map(|output| output.len).sum() {
                0 => repro.elements_at(cell.block, cell.grid.unwrap_or([1; 3]), &crate::points::params(repro, cell)),
                elements => elements,
            },
        }
    }
}

pub fn run<B: Sweeper>(sweeper: &mut B, repro: &Repro, request: &Request) -> Result<Reduction, B::Error> {
    request.validate_for(repro)?;
    let mut search = Search::start(sweeper, repro, request)?;
    match shrink(&mut search) {
        Err(Halt::Failed(error)) => Err(error),
        ended => search.finish(ended.is_err()),
    }
}

/// Coarse steps come first. Each kind of step opens the way for the others, so all are tried until none is kept.
fn shrink<B: Sweeper>(search: &mut Search<B>) -> Result<(), Halt<B::Error>> {
    // A heavy launch slows every later step.
    if search.is_heavy() {
        launch::sizes(search)?;
    }
    loop {
        let before = search.kept;
        statements::remove(search)?;
        expressions::unwrap(search)?;
        launch::parameters(search)?;
        launch::sizes(search)?;
        launch::inputs(search)?;
        expressions::simplify(search)?;
        if search.kept == before {
            return launch::leftovers(search);
        }
    }
}
