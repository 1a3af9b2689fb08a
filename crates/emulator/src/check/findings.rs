//! Folds the repeats of a fault into one finding.

use std::collections::{BTreeMap, BTreeSet};

use super::race::flags::{Flags, Proof, Word};
use crate::lines::Line;
use crate::{Finding, FindingKind, Suppression};

/// Of each kind.
const MAX_FINDINGS: usize = 32;
/// Of a race on volatile words.
const MAX_WORDS: usize = 64;

/// What may yet show that a race is none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Excuse {
    /// The read on this line only gives a compare-and-swap its first guess.
    Guess(Line),
    /// Its words are flags.
    Flag(Proof),
}

/// A kind, and the lines that it involves in either order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(FindingKind, Line, Line, Option<Excuse>);

impl Key {
    pub fn new(kind: FindingKind, one: Line, other: Line) -> Self {
        Self(kind, one.min(other), one.max(other), None)
    }

    pub fn unless(self, excuse: Option<Excuse>) -> Self {
        Self(self.0, self.1, self.2, excuse)
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    found: BTreeMap<Key, Finding>,
    /// Those that may be excused are counted apart, so that they leave room for the certain ones.
    of_kind: BTreeMap<(FindingKind, bool), usize>,
    guesses: BTreeSet<Line>,
    pub suppressed: BTreeSet<Suppression>,
    /// Where each race on volatile words showed.
    words: BTreeMap<Key, Vec<Word>>,
}

impl Findings {
    /// Counts a repeat. False if the finding is new and should be added.
    pub fn repeats(&mut self, key: Key) -> bool {
        match self.found.get_mut(&key) {
            Some(finding) => finding.count += 1,
            None if matches!(key.3, Some(Excuse::Guess(read)) if self.guesses.contains(&read)) => {}
            None => return self.of_kind.get(&(key.0, key.3.is_some())).is_some_and(|&count| count >= MAX_FINDINGS),
        }
        true
    }

    pub fn add(&mut self, key: Key, finding: Finding) {
        *self.of_kind.entry((key.0, key.3.is_some())).or_default() += 1;
        self.found.insert(key, finding);
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty() && self.suppressed.is_empty()
    }

    /// Whether none was left out for lack of room, and none may yet be excused by what other blocks do.
    pub fn are_final(&self) -> bool {
        self.of_kind.iter().all(|(&(_, may_be_excused), &count)| !may_be_excused && count < MAX_FINDINGS)
    }

    /// Adds those of later blocks.
    pub fn absorb(&mut self, mut later: Self) {
        self.suppressed.append(&mut later.suppressed);
        for (key, finding) in later.found {
            match self.found.get_mut(&key) {
                Some(known) => known.count += finding.count,
                None => self.add(key, finding),
            }
        }
    }

    pub fn excuse_reads_at(&mut self, line: Line) {
        self.guesses.insert(line);
    }

    pub(super) fn note_word(&mut self, key: Key, word: Word) {
        let words = self.words.entry(key).or_default();
        words.extend((words.len() < MAX_WORDS && !words.contains(&word)).then_some(word));
    }

    /// `flags` is none after a run that was cut short, which may not have reached the poll that shows a flag.
    pub fn into_sorted(self, flags: Option<&Flags>) -> Vec<Finding> {
        let stands = |key: &Key| match key.3 {
            None => true,
            Some(Excuse::Guess(read)) => !self.guesses.contains(&read),
            Some(Excuse::Flag(proof)) => {
                let mut words = self.words.get(key).into_iter().flatten();
                flags.is_some_and(|flags| words.any(|&word| !flags.excuses(word, proof)))
            }
        };
        self.found.into_iter().filter(|(key, _)| stands(key)).map(|(_, finding)| finding).collect()
    }
}
