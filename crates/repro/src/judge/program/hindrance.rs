//! Whether a run ended as it did because of what this machine lacks or refuses. Such a run is no evidence.

use super::execution::{Ending, Execution, ObstacleKind};
use crate::judge::plan::{Trial, Variation};
use crate::judge::{Inquiry, Pending};
use crate::report::{Engine, Status};

/// `EXIT_WAIVED` in NVIDIA's samples.
const WAIVED: i32 = 2;

impl Inquiry<'_> {
    /// The reason, if there is one. `objected` says that a checker found an error, and `differs` that stdout is wrong.
    pub(super) fn hindrance(
        &self,
        trial: &Trial,
        run: &Execution,
        objected: bool,
        differs: bool,
    ) -> Result<Option<String>, Pending> {
        if let Some(reason) = obstacle(run, objected, differs) {
            return Ok(Some(reason));
        }
        let activity = run.activity;
        let explains_itself = || [run.printed(), run.stderr.clone()].iter().any(|text| text.lines().any(is_usage));
        if activity.work == 0
            && !objected
            && run.errors.is_empty()
            && matches!(run.ending, Ending::Exited(_))
            && explains_itself()
        {
            return Ok(Some("the program prints how to use it and leaves; give it its arguments in `argv`".to_owned()));
        }
        let has_left = matches!(run.ending, Ending::Exited(_) | Ending::Crashed(_) | Ending::Raised { .. });
        if !has_left || objected || run.failing_call().is_some() || activity.asked_after.is_none() {
            return Ok(None);
        }
        let gets_only_one = trial.engine == Engine::Gpu || self.repro.is_script();
        if activity.counted_devices && gets_only_one && self.does_better(trial, run, Variation::MoreDevices)? {
            return Ok(Some("the program wants more than one card, and gets only one".to_owned()));
        }
        // Such a run is no cell, but might have been the card's reference.
        if (activity.launches == 0 || run.failure().is_some()) && self.on_more_devices(trial, run)?.is_some() {
            return Ok(Some("the program wants more than one device".to_owned()));
        }
        let is_waived = run.ending == Ending::Exited(WAIVED) && activity.asked_after == Some(activity.launches);
        let gives_up = matches!(run.ending, Ending::Exited(1..)) && activity.work == 0 && run.errors.is_empty();
        let may_tell = activity.launches == 0 && trial.engine == Engine::Emulator;
        let leaves = is_waived || gives_up || may_tell && self.does_better(trial, run, Variation::AnotherCard)?;
        Ok(leaves.then(|| "the program asks about the device and then leaves, so it seems to need another".to_owned()))
    }

    /// Whether it then launches, where it did not, or passes, where it failed.
    fn does_better(&self, trial: &Trial, run: &Execution, variation: Variation) -> Result<bool, Pending> {
        let (launched, failed) = (run.activity.launches > 0, run.failure().is_some());
        if launched && !failed {
            return Ok(false);
        }
        let seen = self.observe(&trial.varied(variation))?;
        Ok(match seen.executions.first() {
            Some(other) => !launched && other.activity.launches > 0 || failed && other.failure().is_none(),
            // It went on, to something that is beyond us.
            None => !launched && (seen.too_heavy || seen.cell.status == Status::Unsupported),
        })
    }
}

fn obstacle(run: &Execution, objected: bool, differs: bool) -> Option<String> {
    let (launches, ends_badly) = (run.activity.launches, run.ending != Ending::Exited(0));
    let kernel_fails = objected || run.failing_call().is_some();
    let explains = |kind: ObstacleKind, launches_before: u64| match kind {
        ObstacleKind::Refusal if kernel_fails => launches_before < launches,
        ObstacleKind::Refusal => ends_badly || differs || launches == 0,
        // Programs look for files and variables that they can do without.
        ObstacleKind::MissingFile => !kernel_fails && (ends_badly || launches == 0),
        ObstacleKind::MissingVariable => ends_badly && launches == 0 && run.errors.is_empty(),
    };
    let obstacle = run.obstacles.iter().find(|it| explains(it.kind, it.launches_before))?;
    Some(obstacle.reason.clone())
}

fn is_usage(line: &str) -> bool {
    line.trim_start().get(.."usage".len()).is_some_and(|start| start.eq_ignore_ascii_case("usage"))
}
