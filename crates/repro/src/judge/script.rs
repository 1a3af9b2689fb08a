//! Names the layer at fault in a script. Its packages do its compiling, so there is no other build to ask for, and the
//! cells are all the evidence.

use super::Inquiry;
use super::assess::Assessment;
use super::axis::Axis;
use super::cause::{Conclusion, unknown};
use super::points::Judged;
use super::wording::{first_line, locate};
use crate::report::{Cause, Cell, Engine, Status};

impl Inquiry<'_> {
    /// For failures to which no checker objects.
    pub(super) fn diagnose_script(&self, failing: &[&Judged], passing: &[&Judged]) -> Option<Conclusion> {
        let cells = || failing.iter().flat_map(|point| &point.cells).filter(|cell| cell.cell.status.counts());
        let first = cells().find(|cell| cell.fails())?;
        let axes = self.axes_between(failing, passing);
        let fails_on = |engine| cells().any(|cell| cell.trial.engine == engine && cell.fails());
        let passes_on = |engine| cells().any(|cell| cell.trial.engine == engine && cell.passes());
        let place =
            |cell: &Assessment| (cell.cell.status, cell.exception().map(|it| (it.variable.clone(), locate(it))));
        let is_alike = cells().all(|cell| place(cell) == place(first));
        Some(match axes[..] {
            _ if cells().any(|cell| cell.cell.status == Status::Flaky) => {
                unknown("the card's result varies from run to run, yet no checker objects")
            }
            _ if passes_on(Engine::Gpu) && !fails_on(Engine::Gpu) => {
                unknown("it fails only against our own CUDA driver, and no checker objects, so suspect that first")
            }
            [Axis::Package(name)] => (
                Cause::Package,
                format!(
                    "The version of {name} decides it, and no checker objects. {} `warpdiff bisect --axis {name}` finds \
                     the release that changed it.",
                    ending(first)
                ),
            ),
            _ if passes_on(Engine::Emulator) && !fails_on(Engine::Emulator) => unknown(
                "it is right on the emulator, and no checker objects. Capture the launch, whose repro can tell an \
                 assembler's fault",
            ),
            _ if is_alike && axes.iter().all(|axis| matches!(axis, Axis::Param(_))) => {
                let line = first.exception().map(locate).unwrap_or_default();
                (
                    Cause::Source,
                    format!("The script is at fault{line}: every failing cell ends alike. {}", ending(first)),
                )
            }
            _ => unknown(
                "the cells end in different ways, and no checker objects. Either the script assumes something of the \
                 failing ones, or a package compiles it wrongly there; capture the launch to tell",
            ),
        })
    }
}

/// A script that passes clears nothing if no kernel of it has run: PyTorch's own operators, for one, run only on a card.
pub(super) fn untested(passing: &[&Judged]) -> Option<(String, String)> {
    let mut cells = passing.iter().flat_map(|point| &point.cells).filter(|cell| cell.passes()).map(|cell| &cell.cell);
    let launches = |cell: &Cell| cell.program.as_ref().is_some_and(|program| !program.launches.is_empty());
    (!cells.any(|cell| cell.engine == Engine::Gpu || launches(cell))).then(|| {
        let advice = "Add the call that shows the fault. If that is in a package's own kernels, it takes a card.";
        ("The script ran to its end, but launched no kernel on the emulator.".to_owned(), advice.to_owned())
    })
}

fn ending(cell: &Assessment) -> String {
    format!("It ends with: {}.", first_line(cell.cell.error.as_deref().unwrap_or_default()))
}
