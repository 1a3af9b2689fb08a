//! Sweeps a repro as it was pasted: completed, mended, and with each mend in the report.
//!
//! A paste is read without a compiler, so where nothing of it builds, other readings are tried. The first that builds is
//! the answer. If none does, the answer is the compiler's to the first reading that had its includes.

use std::time::{Duration, Instant};

use warpdiff_cuda::Toolkits;
use warpdiff_paste::{Intake, reread};
use warpdiff_repro::report::{Mend, Status, Verdict};
use warpdiff_repro::{Files, Report, Repro, Selection};

use crate::{Finished, SweepError};

/// No further reading is begun after this long.
const PATIENCE: Duration = Duration::from_mins(3);
/// Fetched for code that CUDA 13 no longer takes, when no older toolkit is installed.
const LAST_OF_CUDA_12: &str = "12.9";

type Swept = Result<Finished, SweepError>;

pub(crate) fn sweep(pasted: &Repro, may_fetch: bool, mut sweep_as_is: impl FnMut(&Repro) -> Swept) -> Swept {
    let began = Instant::now();
    let mut sweep = |reading: &Intake| {
        let mut finished = sweep_as_is(&reading.repro)?;
        finished.report.mends.splice(..0, reading.mends.iter().cloned());
        Ok(finished)
    };
    let mut reading = warpdiff_paste::prepare(pasted)?;
    let mut swept = sweep(&reading);
    if reading.repro.is_script() {
        let why = swept.as_ref().ok().and_then(|finished| why_unjudged(&finished.report));
        return match why.and_then(|why| reread::kernel_of_script(pasted, &why)).map(|kernel| sweep(&kernel)) {
            Some(Ok(finished)) if finished.report.cells.iter().any(|cell| was_built(cell.status)) => Ok(finished),
            Some(Err(SweepError::Cancelled)) => Err(SweepError::Cancelled),
            _ => swept,
        };
    }
    if !is_refused(&swept) {
        return swept;
    }
    let mut others = Vec::new();
    // What to set aside is told without a preprocessor, so the compiler has the last word.
    if reading.is_cut {
        others.push(Intake::as_it_is(warpdiff_paste::complete(pasted)?));
    }
    if let Some(fuller) = reread::with_standard_headers(&reading, log_of(&swept)) {
        (swept, reading) = (sweep(&fuller), fuller);
        if !is_refused(&swept) {
            return swept;
        }
    }
    others.extend(with_older_toolkits(&reading, &swept, may_fetch));
    others.extend(reread::in_place_of_fragment(pasted, &reading, log_of(&swept)));
    for other in others.iter().take_while(|_| began.elapsed() < PATIENCE) {
        match sweep(other) {
            Ok(finished) if finished.report.cells.iter().any(|cell| was_built(cell.status)) => return Ok(finished),
            Err(SweepError::Cancelled) => return Err(SweepError::Cancelled),
            _ => {}
        }
    }
    swept
}

/// Where a script's kernel may tell what the script cannot: it is a fragment, it launches nothing, or it needs PyCUDA,
/// which has no wheel to install.
fn why_unjudged(report: &Report) -> Option<String> {
    let mut cells = report.cells.iter().filter(|_| report.verdict == Verdict::Inconclusive);
    cells.find_map(|cell| {
        let error = cell.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default();
        match cell.status {
            Status::Skipped if let Some(why) = error.strip_prefix("the script is not whole: ") => {
                Some(format!("The script is not whole ({why})"))
            }
            Status::Unsupported if error.contains("pycuda") => {
                Some("The environment has no PyCUDA for the script".to_owned())
            }
            Status::Match if cell.program.as_ref()?.launches.is_empty() => {
                Some("The script launches nothing".to_owned())
            }
            _ => None,
        }
    })
}

/// The newest of each older major version, for a repro that names no toolkit and uses something that ours has dropped.
fn with_older_toolkits(reading: &Intake, swept: &Swept, may_fetch: bool) -> Vec<Intake> {
    let repro = &reading.repro;
    let tried = swept.iter().flat_map(|finished| finished.report.cells.first()).next().map_or("", |it| &it.toolkit);
    let major = tried.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let is_open = repro.axes().toolkits == Selection::Default;
    let (Some(error), Some(major), true) = (reread::dropped_name(log_of(swept)), major, is_open) else {
        return Vec::new();
    };
    let installed = Toolkits::discover();
    let newest = |major: u32| {
        let toolkit = installed.choose(&major.to_string(), repro.is_program(), None);
        let version =
            toolkit.filter(|it| !repro.is_program() || it.nvcc().is_some()).map(|it| it.version().to_string());
        version.or((major == 12 && may_fetch).then(|| LAST_OF_CUDA_12.to_owned()))
    };
    let with = |version: String| {
        let message = format!("Toolkit {tried} does not compile it ({error}), so it was built with {version}.");
        let (mut fields, mut older) = (repro.fields().clone(), reading.clone());
        fields.insert("toolkit".to_owned(), version.into());
        older.repro = Repro::new(fields.into(), Files::clone(repro.files())).ok()?;
        older.mends.push(Mend { file: repro.source_name().to_owned(), line: None, message });
        Some(older)
    };
    (11..major).rev().filter_map(newest).filter_map(with).collect()
}

fn was_built(status: Status) -> bool {
    !matches!(status, Status::CompileError | Status::Skipped)
}

/// Of the newest target, which lacks the fewest features.
fn log_of(swept: &Swept) -> &str {
    let cells = swept.iter().flat_map(|finished| &finished.report.cells);
    let refused = cells.filter(|cell| cell.status == Status::CompileError);
    refused.max_by_key(|cell| warpdiff_repro::arch_number(&cell.arch)).map_or("", |cell| &cell.log)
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
