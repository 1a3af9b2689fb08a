//! The checkers' side of running a grid in parts.

use super::findings::Findings;
use super::race::{Knowledge, Touched};
use super::{Checkers, Checking};
use crate::Outcome;
use crate::event::Observer;
use crate::memory::Memory;
use crate::position::Launched;

/// In some neighbouring parts.
#[derive(Default)]
pub(crate) struct Found {
    findings: Findings,
    touched: Touched,
    pub has_listened: bool,
    /// An unset value was given a source, whose number means nothing to the other parts.
    has_traced: bool,
}

impl Found {
    pub fn is_nothing(&self) -> bool {
        self.findings.is_empty() && !self.has_traced
    }

    /// Adds the next part's. False if the sum may not be what one run of the whole grid finds.
    pub fn absorb(&mut self, next: Self) -> bool {
        self.findings.absorb(next.findings);
        self.touched.absorb(next.touched);
        self.has_listened |= next.has_listened;
        !next.has_traced && self.findings.are_final()
    }
}

impl Checkers {
    /// For the parts that one thread runs.
    pub fn fork(&self) -> Self {
        Self { sources: self.sources.clone(), ..Self::default() }
    }

    /// `run` is given an observer if the launch is checked.
    pub fn watch_part<T>(
        &mut self,
        launched: &Launched,
        run: impl FnOnce(Option<&mut dyn Observer>) -> T,
    ) -> (T, Found) {
        if !launched.launch.checks {
            return (run(None), Found::default());
        }
        let mut checking = self.begin(launched, Knowledge::default());
        let ran = run(Some(&mut checking));
        let Checking { races, unset, findings, .. } = checking;
        let (has_listened, has_traced) = (races.has_listened, unset.has_traced());
        races.finish();
        (ran, Found { findings, touched: self.races.end_part(), has_listened, has_traced })
    }

    /// Ends a grid whose parts have been put together, in `memory` too.
    pub fn conclude(&mut self, launched: &Launched, found: Found, memory: &Memory, outcome: &mut Outcome) {
        self.races.take_over(found.touched);
        Checking { findings: found.findings, ..self.begin(launched, Knowledge::default()) }.finish(memory, outcome);
    }
}
