//! What a sweep is doing, in words for whoever waits.

use std::sync::Mutex;

use warpdiff_repro::judge::{Build, Trial};

use crate::runner::lock;

/// The others wait for a compile, so that comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Compiling(String),
    Emulating(String),
    CallingReference,
}

impl Step {
    pub fn compiling(trial: &Trial) -> Self {
        let build = if trial.build == Build::Plain { "the plain build " } else { "" };
        Self::Compiling(format!("{build}for {}", trial.point.describe_build()))
    }

    pub fn emulating(trial: &Trial) -> Self {
        Self::Emulating(trial.point.describe_build())
    }
}

#[derive(Default)]
pub(crate) struct Activity(Mutex<Vec<Step>>);

impl Activity {
    pub fn during<T>(&self, step: Step, work: impl FnOnce() -> T) -> T {
        lock(&self.0).push(step.clone());
        let done = work();
        let mut steps = lock(&self.0);
        if let Some(at) = steps.iter().position(|it| *it == step) {
            steps.remove(at);
        }
        done
    }

    /// None while the cores have nothing to do.
    pub fn describe(&self) -> Option<String> {
        lock(&self.0).iter().min().map(|step| match step {
            Step::Compiling(build) => format!("compiling {build}"),
            Step::Emulating(build) => format!("emulating {build}"),
            Step::CallingReference => "running the reference".to_owned(),
        })
    }
}
