//! The map of a buffer, the histogram of its errors, and a cell's repeats, as shapes for SVG.

use std::collections::BTreeMap;

use warpdiff_repro::report::{Cell, InstructionCounts};

use super::layout::Layout;
use super::scan::{Finding, Scan};
use crate::pages::text::{grouped, words};

const MOST_BARS: usize = 10;
const SHOWN_REPEATS: u32 = 200;

/// Its paths are measured in elements.
pub(super) struct Map {
    pub(super) areas: BTreeMap<Finding, String>,
    pub(super) block_lines: String,
    pub(super) warp_lines: String,
    /// In pixels, at most. Tiles are stretched where square ones would make a sliver.
    pub(super) drawn: [u64; 2],
}

impl Map {
    pub(super) fn of(layout: &Layout, scan: &Scan) -> Self {
        let ([width, height], [across, down]) = (layout.size, layout.tile);
        let mut areas: BTreeMap<Finding, String> = BTreeMap::new();
        for (row, tiles) in (0..).zip(scan.tiles.chunks(layout.tiles()[0])) {
            let mut x = 0;
            for run in tiles.chunk_by(PartialEq::eq) {
                let length = run.len() as u64 * across;
                if let Some(finding) = run[0] {
                    areas.entry(finding).or_default().push_str(&format!("M{x} {}h{length}v{down}H{x}", row * down));
                }
                x += length;
            }
        }
        let lines = |[across, down]: [Option<u64>; 2]| {
            let places = |step: Option<u64>, end| step.into_iter().flat_map(move |s| (s..end).step_by(s as usize));
            let upright = places(across, width).map(|x| format!("M{x} 0V{height}"));
            upright.chain(places(down, height).map(|y| format!("M0 {y}H{width}"))).collect()
        };
        let is_squarish = width < 2 * height && height < 2 * width;
        let drawn_width = width.saturating_mul(28).min(if is_squarish { 420 } else { 640 });
        let drawn = [drawn_width, (drawn_width * height / width).max(height.min(16) * 14).clamp(28, 420)];
        Self { areas, block_lines: lines(layout.block), warp_lines: lines(layout.warp), drawn }
    }
}

pub(super) struct Bar {
    pub(super) label: String,
    pub(super) count: u64,
    /// Of the longest bar.
    pub(super) percent: u64,
}

fn bars(counts: impl Iterator<Item = (String, u64)>) -> Vec<Bar> {
    let counts: Vec<_> = counts.collect();
    let most = counts.iter().map(|&(_, count)| u128::from(count)).max().unwrap_or(0).max(1);
    let bar = |(label, count)| Bar { label, count, percent: (u128::from(count) * 100).div_ceil(most) as u64 };
    counts.into_iter().map(bar).collect()
}

pub(super) fn by_group(counts: &InstructionCounts) -> Vec<Bar> {
    bars(counts.by_group.iter().map(|(group, &count)| (words(group), count)))
}

pub(super) fn by_line(counts: &InstructionCounts) -> Vec<Bar> {
    bars(counts.by_line.iter().take(300).map(|each| (format!("{}:{}", each.file, each.line), each.count)))
}

/// Each bar spans as many powers of two as it takes to fit them all.
pub(super) fn histogram(scan: &Scan) -> Vec<Bar> {
    let used = || scan.by_distance.iter().enumerate().filter(|(_, count)| **count > 0).map(|(bits, _)| bits);
    let (first, end) = (used().min().unwrap_or(0), used().max().map_or(0, |last| last + 1));
    let span = (end - first).div_ceil(MOST_BARS).max(1);
    let measured = (first..end).step_by(span).map(|from| {
        let to = (from + span).min(end);
        let (least, most) = ((1_u128 << from) >> 1, (1_u128 << (to - 1)) - 1);
        let label = match least {
            _ if least == most => least.to_string(),
            ..10_000 if most < 1_000_000 => format!("{} to {}", grouped(least), grouped(most)),
            _ => format!("{:.1e} to {:.1e}", least as f64, most as f64),
        };
        (label, scan.by_distance[from..to].iter().sum())
    });
    let rest = (scan.beyond_measure > 0).then(|| ("NaN, inf, unwritten".to_owned(), scan.beyond_measure));
    bars(measured.chain(rest))
}

/// Whether each of the first repeats failed. Empty where there was one, or their order was not kept.
pub(super) fn repeats(cell: &Cell) -> Vec<bool> {
    let all_failed = cell.failed_repeats == cell.repeats;
    let is_known = cell.repeats > 1 && (all_failed || cell.failed_repeats == 0 || !cell.failed_at.is_empty());
    let shown = if is_known { cell.repeats.min(SHOWN_REPEATS) } else { 0 };
    (0..shown).map(|repeat| all_failed || cell.failed_at.contains(&repeat)).collect()
}
