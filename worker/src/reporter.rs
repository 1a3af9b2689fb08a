//! How a sweep's threads tell the judge's thread what they saw.

use std::sync::mpsc::Sender;
use std::thread;

use warpdiff_repro::judge::{Observation, Trial};
use warpdiff_repro::{Blob, Digest, ReproError};

pub(crate) enum Seen {
    Trial(Trial, Box<Result<Observation, ReproError>>),
    Function(Digest, Result<Vec<Blob>, String>),
    Panic,
}

/// If its thread panics, it tells that a result will never come.
#[derive(Clone)]
pub(crate) struct Reporter(pub Sender<Seen>);

impl Reporter {
    pub fn send(&self, seen: Seen) {
        match &seen {
            Seen::Trial(Trial { engine, point, build, .. }, _) => {
                tracing::debug!(?engine, point.arch, block = ?point.block, ?build, "a trial has run");
            }
            Seen::Function(..) => tracing::debug!("the reference has run"),
            Seen::Panic => {}
        }
        // Nobody listens once the sweep is over.
        drop(self.0.send(seen));
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if thread::panicking() {
            self.send(Seen::Panic);
        }
    }
}
