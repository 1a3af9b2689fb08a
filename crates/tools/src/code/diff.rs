//! A diff that is blind to the names of registers and labels, but not to what they hold.
//!
//! Lines are aligned by their shapes. An aligned pair still differs if an operand comes from lines that are not
//! aligned with each other, unless it is worked out in the same way on both sides. Where an operand comes from is
//! read off the text, as the last line before that wrote it: branches are not followed.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::Line;
use super::instruction::Instruction;

/// After it, the alignment is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// Every line of both listings, side by side.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub rows: Vec<Row>,
}

/// Indices into the two listings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub kind: RowKind,
    pub from: Option<usize>,
    pub to: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    Same,
    Changed,
    Removed,
    Added,
}

impl Diff {
    pub fn differing(&self) -> usize {
        self.rows.iter().filter(|row| row.kind != RowKind::Same).count()
    }

    /// The stretches that differ, each with up to `context` rows around it.
    pub fn hunks(&self, context: usize) -> Vec<&[Row]> {
        let mut ranges: Vec<std::ops::Range<usize>> = Vec::new();
        for (at, _) in self.rows.iter().enumerate().filter(|(_, row)| row.kind != RowKind::Same) {
            let range = at.saturating_sub(context)..at.saturating_add(context).min(self.rows.len() - 1) + 1;
            match ranges.last_mut() {
                Some(last) if last.end >= range.start => last.end = range.end,
                _ => ranges.push(range),
            }
        }
        ranges.into_iter().map(|range| &self.rows[range]).collect()
    }
}

/// The line that an operand comes from, and which of its results it is.
type Origin = Option<(usize, usize)>;

struct Flow {
    shapes: Vec<String>,
    /// For each operand of each line.
    origins: Vec<Vec<Origin>>,
    /// Equal for lines that work out the same thing.
    values: Vec<u64>,
}

impl Flow {
    fn of(lines: &[Line]) -> Self {
        let instructions: Vec<Instruction> = lines.iter().map(|line| Instruction::parse(&line.text)).collect();
        let labels = instructions.iter().enumerate().filter(|(_, each)| each.shape.ends_with(':'));
        let mut writers: HashMap<&str, (usize, usize)> =
            labels.filter_map(|(at, label)| Some((label.writes.first()?.as_str(), (at, 0)))).collect();
        let (mut origins, mut values) = (Vec::new(), Vec::<u64>::new());
        for (at, instruction) in instructions.iter().enumerate() {
            let own: Vec<_> = instruction.reads.iter().map(|name| writers.get(name.as_str()).copied()).collect();
            let mut hasher = DefaultHasher::new();
            instruction.shape.hash(&mut hasher);
            own.iter().for_each(|origin| origin.map(|(line, result)| (values.get(line), result)).hash(&mut hasher));
            values.push(hasher.finish());
            origins.push(own);
            writers.extend(instruction.writes.iter().enumerate().map(|(result, name)| (name.as_str(), (at, result))));
        }
        Self { shapes: instructions.into_iter().map(|instruction| instruction.shape).collect(), origins, values }
    }
}

pub fn diff(from: &[Line], to: &[Line]) -> Diff {
    let (old, new) = (Flow::of(from), Flow::of(to));
    let deadline = Some(Instant::now() + PATIENCE);
    let mut rows = Vec::new();
    for operation in capture_diff_slices_deadline(Algorithm::Patience, &old.shapes, &new.shapes, deadline) {
        let (tag, mut before, mut after) = operation.as_tag_tuple();
        loop {
            let (from, to) = (before.next(), after.next());
            let kind = match (from, to) {
                (None, None) => break,
                (None, _) => RowKind::Added,
                (_, None) => RowKind::Removed,
                _ if tag == DiffTag::Equal => RowKind::Same,
                _ => RowKind::Changed,
            };
            rows.push(Row { kind, from, to });
        }
    }
    let aligned = || rows.iter().filter(|row| row.kind == RowKind::Same).filter_map(|row| row.from.zip(row.to));
    let forward: HashMap<usize, usize> = aligned().collect();
    let backward: HashMap<usize, usize> = aligned().map(|(from, to)| (to, from)).collect();
    let agree = |origins: (&Origin, &Origin)| {
        let (&Some((from, first)), &Some((to, second))) = origins else { return origins.0 == origins.1 };
        let is_label = old.shapes[from].ends_with(':');
        match (forward.get(&from), backward.get(&to)) {
            (Some(&partner), _) if partner == to => first == second,
            // Both are shown as changed already.
            (None, None) => true,
            _ => !is_label && first == second && old.values[from] == new.values[to],
        }
    };
    for row in rows.iter_mut().filter(|row| row.kind == RowKind::Same) {
        if row.from.zip(row.to).is_some_and(|(from, to)| !old.origins[from].iter().zip(&new.origins[to]).all(agree)) {
            row.kind = RowKind::Changed;
        }
    }
    Diff { rows }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of `to` that differ.
    fn changed(from: &str, to: &str) -> Vec<String> {
        let lines =
            |text: &str| text.split('|').map(|text| Line { text: text.into(), ..Line::default() }).collect::<Vec<_>>();
        let (from, to) = (lines(from), lines(to));
        let rows = diff(&from, &to).rows.into_iter().filter(|row| row.kind != RowKind::Same);
        rows.map(|row| row.to.map_or("gone".to_owned(), |at| to[at].text.clone())).collect()
    }

    #[test]
    fn renaming_is_no_difference() {
        let from = ".reg .b32 %r<3>;|mov.u32 %r1, %tid.x;|@%p1 bra $L__BB0_2;|add.s32 %r2, %r1, %r1;|$L__BB0_2:";
        let to = ".reg .b32 %r<10>;|mov.u32 %r9, %tid.x;|@%p4 bra $L__BB1_7;|add.s32 %r5, %r9, %r9;|$L__BB1_7:";
        assert!(changed(from, to).is_empty());
        let from = "LDG.E.64 R2, [R4.64]|IADD3 R2, P0, R2.reuse, R3, RZ|@P0 BRA `(.L_x_0)|.L_x_0:";
        let to = "LDG.E.64 R6, [R8.64]|IADD3 R0, P1, R6, R7, RZ|@P1 BRA `(.L_x_3)|.L_x_3:";
        assert!(changed(from, to).is_empty());
    }

    #[test]
    fn another_operand_or_target_is_one_and_does_not_spread() {
        let code =
            |operands: &str| format!("ld.u32 %r1, [a];|ld.u32 %r2, [b];|sub.s32 %r3, {operands};|st.u32 [c], %r3;");
        for operands in ["%r2, %r1", "%r1, %r1", "%r1, 7"] {
            assert_eq!(changed(&code("%r1, %r2"), &code(operands)), [format!("sub.s32 %r3, {operands};")]);
        }
        assert_eq!(changed("bra $L1;|$L1:|ret;|$L2:", "bra $L2;|$L1:|ret;|$L2:"), ["bra $L2;"]);
        assert_eq!(changed("LDG.E.64 R2, [R4]|STG [R4], R2", "LDG.E.64 R2, [R4]|STG [R4], R3"), ["STG [R4], R3"]);
    }
}
