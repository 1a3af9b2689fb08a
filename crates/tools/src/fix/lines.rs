//! Follows a line of the original into the edited copy, through renamed files, moved code and changed spacing.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffOp, DiffTag};
use utoipa::ToSchema;
use warpdiff_repro::{Bytes, Repro};

/// After it, what is left of the files counts as rewritten, and a line is followed by its text alone.
const DIFF_TIME: Duration = Duration::from_secs(2);
const MAX_TEXT_BYTES: usize = 4 << 20;
/// Renames are looked for among this many files on each side.
const MAX_RENAMES: usize = 32;
const CONTEXT: usize = 2;
const MAX_DIFF_LINES: usize = 400;
const MAX_LINE_LETTERS: usize = 300;

/// A file that was changed, renamed, added or removed.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct FileDiff {
    pub before: Option<String>,
    pub after: Option<String>,
    /// Empty for data, and for a file that was only renamed.
    pub hunks: Vec<Vec<DiffLine>>,
    /// The edit is longer than `hunks` shows.
    pub is_cut: bool,
}

/// With both numbers it is unchanged; with one, removed or added.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct DiffLine {
    pub before: Option<u32>,
    pub after: Option<u32>,
    pub text: String,
}

impl DiffLine {
    /// As in a unified diff.
    pub fn sign(&self) -> char {
        match (self.before, self.after) {
            (Some(_), None) => '-',
            (None, _) => '+',
            _ => ' ',
        }
    }
}

/// The lines of a file that are not blank.
#[derive(Default)]
struct Lines {
    name: Option<String>,
    numbers: Vec<u32>,
    texts: Vec<String>,
    /// Without their spaces.
    keys: Vec<String>,
}

impl Lines {
    fn of(name: &str, bytes: &Bytes) -> Self {
        let mut lines = Self { name: Some(name.to_owned()), ..Self::default() };
        let text = (bytes.len() <= MAX_TEXT_BYTES).then(|| bytes.text()).filter(|text| !text.contains('\0'));
        for (line, number) in text.unwrap_or_default().lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            lines.numbers.push(number);
            lines.texts.push(line.trim_end().chars().take(MAX_LINE_LETTERS).collect());
            lines.keys.push(line.split_whitespace().collect());
        }
        lines
    }

    fn position(&self, (file, line): Place) -> Option<usize> {
        self.numbers.binary_search(&line).ok().filter(|_| self.name.as_deref() == Some(file))
    }

    fn shares_most_with(&self, other: &Self) -> bool {
        let own: HashSet<&String> = self.keys.iter().collect();
        other.keys.iter().filter(|key| own.contains(key)).count() * 2 > self.keys.len().max(other.keys.len())
    }
}

struct ChangedFile {
    old: Lines,
    new: Lines,
    steps: Vec<DiffOp>,
    /// Its bytes differ, though it has no lines to show that.
    is_data: bool,
}

/// A file's name and a line of it.
pub(super) type Place<'a> = (&'a str, u32);

pub(super) struct Edit {
    files: Vec<ChangedFile>,
}

impl Edit {
    pub fn between(before: &Repro, after: &Repro) -> Self {
        let lines_only_in = |own: &Repro, other: &Repro| -> Vec<Lines> {
            let alone = own.files().iter().filter(|(name, _)| !other.files().contains_key(*name));
            let mut lines: Vec<Lines> = alone.map(|(name, bytes)| Lines::of(name, bytes)).collect();
            lines.sort_by_key(|it| it.name.as_deref() != Some(own.source_name()));
            lines
        };
        let mut pairs: Vec<(Lines, Lines)> = (before.files().iter())
            .filter_map(|(name, old)| Some((name, old, after.files().get(name).filter(|new| *new != old)?)))
            .map(|(name, old, new)| (Lines::of(name, old), Lines::of(name, new)))
            .collect();
        let mut added = lines_only_in(after, before);
        for (count, old) in lines_only_in(before, after).into_iter().enumerate() {
            let is_renamed = |new: &Lines| {
                let are_sources = old.name.as_deref() == Some(before.source_name())
                    && new.name.as_deref() == Some(after.source_name());
                are_sources || count < MAX_RENAMES && old.shares_most_with(new)
            };
            let renamed = added.iter().take(MAX_RENAMES).position(is_renamed);
            pairs.push((old, renamed.map(|at| added.remove(at)).unwrap_or_default()));
        }
        pairs.extend(added.into_iter().map(|new| (Lines::default(), new)));
        let deadline = Some(Instant::now() + DIFF_TIME);
        let compared = |(old, new): (Lines, Lines)| ChangedFile {
            steps: similar::capture_diff_slices_deadline(Algorithm::Patience, &old.keys, &new.keys, deadline),
            is_data: old.keys.is_empty() && new.keys.is_empty(),
            old,
            new,
        };
        Self { files: pairs.into_iter().map(compared).collect() }
    }

    /// How surely the copy's line `to` is the original's line `from`: 1 if it is unchanged, less if it was moved or
    /// rewritten, and None if it is another line.
    pub fn likeness(&self, from: Place, to: Place) -> Option<f32> {
        let old = self.files.iter().find_map(|file| Some((file, file.old.position(from)?)));
        let new = self.files.iter().find_map(|file| Some((file, file.new.position(to)?)));
        let (Some((old_file, old_at)), Some((new_file, new_at))) = (old, new) else {
            return (from == to).then_some(1.0);
        };
        let left = old_file.steps.iter().find(|step| step.old_range().contains(&old_at))?;
        let arrived = new_file.steps.iter().find(|step| step.new_range().contains(&new_at))?;
        let is_one_step = std::ptr::eq(left, arrived);
        if left.tag() == DiffTag::Equal || arrived.tag() == DiffTag::Equal {
            return (is_one_step && old_at - left.old_range().start == new_at - left.new_range().start).then_some(1.0);
        }
        let (old_key, new_key) = (&old_file.old.keys[old_at], &new_file.new.keys[new_at]);
        if old_key == new_key {
            return Some(0.9);
        }
        let shared = shared_part(old_key, new_key);
        (is_one_step || shared > 0.7).then_some(0.1 + 0.7 * shared)
    }

    pub fn into_diffs(self) -> Vec<FileDiff> {
        let mut room = MAX_DIFF_LINES;
        let diff = |ChangedFile { old, new, steps, is_data }: ChangedFile| {
            let (mut hunks, mut is_cut) = (Vec::new(), false);
            for group in similar::group_diff_ops(steps, CONTEXT) {
                let mut changes = group.iter().flat_map(|step| step.iter_changes(&old.keys, &new.keys));
                let line = |change: similar::Change<String>| {
                    let (from, to) = (change.old_index(), change.new_index());
                    let text = to.map(|at| &new.texts[at]).or(from.map(|at| &old.texts[at]));
                    let (before, after) = (from.map(|at| old.numbers[at]), to.map(|at| new.numbers[at]));
                    DiffLine { before, after, text: text.cloned().unwrap_or_default() }
                };
                let hunk: Vec<DiffLine> = changes.by_ref().take(room).map(line).collect();
                (room, is_cut) = (room - hunk.len(), is_cut || changes.next().is_some());
                hunks.extend((!hunk.is_empty()).then_some(hunk));
            }
            let is_changed = is_cut || is_data || !hunks.is_empty() || old.name != new.name;
            is_changed.then_some(FileDiff { before: old.name, after: new.name, hunks, is_cut })
        };
        self.files.into_iter().filter_map(diff).collect()
    }
}

/// How much of the longer line is a start and an end that both have.
fn shared_part(a: &str, b: &str) -> f32 {
    let start = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let end = a.bytes().rev().zip(b.bytes().rev()).take_while(|(a, b)| a == b).count();
    (start + end).min(a.len().min(b.len())) as f32 / a.len().max(b.len()) as f32
}
