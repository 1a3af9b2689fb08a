//! Sweeps a repro as it was pasted: completed, mended, and with each mend in the report.

use warpdiff_paste::Intake;
use warpdiff_repro::Repro;
use warpdiff_repro::report::Status;

use crate::{Finished, SweepError};

type Swept = Result<Finished, SweepError>;

pub(crate) fn sweep(pasted: &Repro, mut sweep_as_is: impl FnMut(&Repro) -> Swept) -> Swept {
    let Intake { repro, mends, is_cut, .. } = warpdiff_paste::prepare(pasted)?;
    let mut swept = sweep_as_is(&repro);
    // What to set aside is told without a preprocessor, so the compiler has the last word.
    if is_cut && is_refused(&swept) {
        match sweep_as_is(&warpdiff_paste::complete(pasted)?) {
            Ok(whole) if whole.report.cells.iter().any(|cell| was_built(cell.status)) => return Ok(whole),
            Err(SweepError::Cancelled) => return Err(SweepError::Cancelled),
            _ => {}
        }
    }
    if let Ok(finished) = &mut swept {
        finished.report.mends.splice(..0, mends);
    }
    swept
}

fn was_built(status: Status) -> bool {
    !matches!(status, Status::CompileError | Status::Skipped)
}

fn is_refused(swept: &Swept) -> bool {
    match swept {
        Ok(Finished { report, .. }) => {
            let statuses = || report.cells.iter().map(|cell| cell.status);
            !statuses().any(was_built) && statuses().any(|status| status == Status::CompileError)
        }
        Err(error) => {
            matches!(error, SweepError::Rejected(error) if error.field == "kernel" || error.field == "symbols")
        }
    }
}
