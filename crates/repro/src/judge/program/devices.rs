//! How many devices the emulator gives a program.
//!
//! It first gets one, as on a card, and a card's output is only ever held against such a run. If more would be put to use,
//! the emulator's cell is run with the fewest that will do, and is held against a reference with as many.

use super::execution::Execution;
use crate::judge::plan::{Build, Interleaving, Point, Trial};
use crate::judge::{Inquiry, Observation, Pending};
use crate::report::Engine;

const COUNTS: [u32; 3] = [2, 4, 8];

impl Trial {
    fn with_devices(&self, devices: u32) -> Self {
        Self { point: Point { devices, ..self.point.clone() }, ..self.clone() }
    }

    /// The trial that takes this one's place, if the emulator ended the program after it had been refused a device.
    pub(in crate::judge) fn after_lacking_device(&self, seen: &Observation) -> Option<Self> {
        let more = COUNTS.into_iter().find(|&devices| devices > self.point.devices);
        more.filter(|_| seen.lacked_device && seen.executions.is_empty()).map(|devices| self.with_devices(devices))
    }
}

impl Inquiry<'_> {
    /// The trial that takes this one's place, if the program has a use for several devices.
    pub(super) fn on_more_devices(&self, trial: &Trial, run: &Execution) -> Result<Option<Trial>, Pending> {
        let (alone, fails) = (run.activity, run.failure().is_some());
        let may_want =
            alone.lacked_device || alone.counted_devices && (alone.selected_device || alone.launches == 0 || fails);
        if trial.engine != Engine::Emulator || trial.point.devices > 1 || self.repro.is_script() || !may_want {
            return Ok(None);
        }
        let probe =
            Trial { checks: false, build: Build::AsGiven, interleaving: Interleaving::Forward, ..trial.clone() };
        for devices in COUNTS {
            let (seen, adopted) = (self.observe(&probe.with_devices(devices))?, Some(trial.with_devices(devices)));
            let Some(other) = seen.executions.first() else {
                // It went on, to something that is beyond us.
                return Ok(adopted.filter(|_| alone.lacked_device || alone.launches == 0));
            };
            let does_better = alone.launches == 0 && other.activity.launches > 0 || fails && other.failure().is_none();
            match other.activity {
                more if more.lacked_device => {}
                more if more.used_other_device || does_better => return Ok(adopted),
                more if more.launches > 0 => break,
                _ => {}
            }
        }
        Ok(None)
    }
}
