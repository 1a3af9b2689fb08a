//! The run whose stdout a program's cells are held against.

use super::execution::{Ending, Execution};
use crate::judge::plan::{Build, Point, Trial, WARP};
use crate::judge::{Inquiry, Pending, all};
use crate::report::{Basis, Engine};

pub(super) struct Reference<'a> {
    pub trial: Trial,
    pub execution: &'a Execution,
    pub basis: Basis,
}

impl Reference<'_> {
    pub fn describe(&self, is_script: bool) -> String {
        let build = self.trial.point.describe_build();
        match (self.basis, self.trial.build) {
            (Basis::Peer, _) => {
                format!("other cells only, since the emulator gave no CPU reference: the GPU cell for {build}")
            }
            _ if is_script => format!("the script on the CPU emulator: {build}"),
            (_, Build::Plain) => format!("the program built with `-G --fmad=false`, on the CPU emulator: {build}"),
            _ => format!("the program on the CPU emulator (its `-G` build could not be run): {build}"),
        }
    }
}

impl<'a> Inquiry<'a> {
    /// The first repeat, if the program got to its own end and nothing of ours was in its way.
    pub(super) fn finished(&self, trial: &Trial) -> Result<Option<Reference<'a>>, Pending> {
        let first = self.observe(trial)?.executions.first();
        let Some(execution) =
            first.filter(|run| matches!(run.ending, Ending::Exited(_)) && run.failing_call().is_none())
        else {
            return Ok(None);
        };
        let basis = if trial.engine == Engine::Emulator { Basis::Automatic } else { Basis::Peer };
        let is_hindered = self.hindrance(trial, execution, false, false)?.is_some();
        Ok((!is_hindered).then(|| Reference { trial: trial.clone(), execution, basis }))
    }

    /// The plain build of the first point, or of the first that ran; else the first cell, emulated if there is one.
    pub(super) fn program_reference(&self, cell: &Point) -> Result<Option<Reference<'a>>, Pending> {
        let points = || {
            let alike =
                self.points.iter().filter(|it| it.params == cell.params && it.warp_size == self.points[0].warp_size);
            alike.map(|point| Point { devices: cell.devices, ..point.clone() })
        };
        let plain = |point: &Point| Trial::emulated(&Point { warp_size: WARP, ..point.clone() }, Build::Plain);
        let Some(first) = points().next().as_ref().map(plain) else { return Ok(None) };
        if let Some(reference) = self.finished(&first)? {
            return Ok(Some(reference));
        }
        let cells = points().flat_map(|point| self.plan.cells_at(self.repro, &point));
        let ran = all(cells.map(|cell| self.finished(&cell)))?.into_iter().flatten();
        let Some(cell) = ran.min_by_key(|cell| cell.basis == Basis::Peer) else { return Ok(None) };
        if cell.basis == Basis::Peer || self.observe(&first)?.too_heavy {
            return Ok(Some(cell));
        }
        Ok(self.finished(&plain(&cell.trial.point))?.or(Some(cell)))
    }
}
