//! Folds the repeats of a fault into one finding.

use std::collections::{BTreeMap, BTreeSet};

use crate::lines::Line;
use crate::{Finding, FindingKind};

/// Of each kind.
const MAX_FINDINGS: usize = 32;

/// A kind, the lines that it involves in either order, and the line of a read that may yet be excused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(FindingKind, Line, Line, Option<Line>);

impl Key {
    pub fn new(kind: FindingKind, one: Line, other: Line) -> Self {
        Self(kind, one.min(other), one.max(other), None)
    }

    pub fn unless_excused(self, read: Option<Line>) -> Self {
        Self(self.0, self.1, self.2, read)
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    found: BTreeMap<Key, Finding>,
    of_kind: BTreeMap<FindingKind, usize>,
    excused: BTreeSet<Line>,
}

impl Findings {
    /// Counts a repeat. False if the finding is new and should be added.
    pub fn repeats(&mut self, key: Key) -> bool {
        match self.found.get_mut(&key) {
            Some(finding) => finding.count += 1,
            None if key.3.is_some_and(|read| self.excused.contains(&read)) => {}
            None => return self.of_kind.get(&key.0).is_some_and(|&count| count >= MAX_FINDINGS),
        }
        true
    }

    pub fn add(&mut self, key: Key, finding: Finding) {
        *self.of_kind.entry(key.0).or_default() += 1;
        self.found.insert(key, finding);
    }

    pub fn excuse_reads_at(&mut self, line: Line) {
        self.excused.insert(line);
    }

    pub fn into_sorted(self) -> Vec<Finding> {
        let stands = |key: &Key| key.3.is_none_or(|read| !self.excused.contains(&read));
        self.found.into_iter().filter(|(key, _)| stands(key)).map(|(_, finding)| finding).collect()
    }
}

impl Finding {
    pub(crate) fn new(kind: FindingKind, message: String, mend: &str, sites: Vec<crate::Site>) -> Self {
        Self { kind, message, mend: mend.into(), variable: None, offset: None, sites, count: 1 }
    }

    pub(crate) fn in_variable(self, variable: Option<(String, i64)>) -> Self {
        let (variable, offset) = variable.unzip();
        Self { variable, offset, ..self }
    }
}
