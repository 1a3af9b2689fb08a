//! What the trials of programs and of scripts share.

use std::time::Duration;

use warpdiff_device::Settings;
use warpdiff_repro::judge::{Ending, Execution, Observation, Trial, Variation};
use warpdiff_repro::report::Cell;
use warpdiff_runtime::{Experiment, Process, Setup};

use super::{Halt, Runner, translate};
use crate::program::{Backend, Ran};

impl Runner<'_> {
    /// The emulated device for one run. `adjust` has the last word on its settings.
    pub(super) fn device_for(
        &self,
        trial: &Trial,
        process: Process,
        experiment: Experiment,
        host_time: Duration,
        adjust: impl FnOnce(&mut Settings),
    ) -> Result<Backend<'static>, Halt> {
        let mut settings = Settings {
            varied: trial.variation == Variation::AnotherCard,
            // A program may refuse another card before it prints its addresses.
            moved: matches!(trial.variation, Variation::AnotherCard | Variation::SlowDevice),
            uneven_clock: trial.variation == Variation::SlowHost,
            changed_unset: if let Variation::ChangedUnset(index) = trial.variation { Some(index) } else { None },
            ..self.settings(trial)
        };
        adjust(&mut settings);
        let runtime_version = self.setup.toolkit(&trial.point.toolkit).map_err(Halt::skipped)?.version().number();
        let sources = self.repro.files().keys().cloned().collect();
        let setup = Setup { process, sources, settings, experiment, runtime_version, host_time };
        Ok(Backend::Emulator { setup: setup.into(), time_limit: self.emulator_time_limit(trial) })
    }
}

/// Of an emulated run, however it ended.
pub(super) fn observation(execution: Result<Execution, Halt>) -> Result<Observation, Halt> {
    match execution {
        Ok(execution) => {
            let too_heavy = matches!(execution.ending, Ending::Unfinished(_));
            Ok(Observation { executions: vec![execution], too_heavy, ..translate::completed() })
        }
        Err(halt) => halt.settle().map_err(Halt::Rejected),
    }
}

/// Says how far an emulated run was checked, and how long it took.
pub(super) fn describe(cell: &mut Cell, ran: &Ran) {
    cell.suppressed = translate::suppressions(&ran.observed.suppressed);
    (cell.checked, cell.approximate) = (ran.observed.checked, ran.observed.used_approximate);
    cell.unverified = ran.observed.used_unverified;
    cell.run_ms = Some(ran.took.as_secs_f64() * 1e3);
}
