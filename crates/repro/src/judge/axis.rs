//! The fewest axes that tell failing points from passing ones.

use std::collections::HashMap;

use super::plan::Point;
use crate::report::shape_label;
use crate::{Library, Repro};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Axis<'a> {
    Block,
    Arch,
    Toolkit,
    Flags,
    WarpSize,
    Library(Library),
    Package(&'a str),
    Param(usize),
}

impl<'a> Axis<'a> {
    /// In order of preference, where two tell the points apart equally well.
    pub fn all(repro: &'a Repro) -> impl Iterator<Item = Self> {
        let params = (0..repro.axes().params.len()).map(Self::Param);
        let fixed = [Self::Block, Self::Arch, Self::Toolkit, Self::Flags, Self::WarpSize];
        let packages = repro.axes().packages.keys().map(|name| Self::Package(name));
        fixed.into_iter().chain(Library::ALL.map(Self::Library)).chain(packages).chain(params)
    }

    pub fn name(self, repro: &'a Repro) -> &'a str {
        match self {
            Self::Block => "block",
            Self::Arch => "arch",
            Self::Toolkit => "toolkit",
            Self::Flags => "flags",
            Self::WarpSize => "warp_size",
            Self::Library(library) => library.name(),
            Self::Package(name) => name,
            Self::Param(index) => &repro.axes().params[index].name,
        }
    }

    pub fn value(self, point: &Point) -> String {
        match self {
            Self::Block => shape_label(point.block),
            Self::Arch => point.arch.clone(),
            Self::Toolkit => point.toolkit.clone(),
            Self::Flags if point.flags.is_empty() => "no flags".to_owned(),
            Self::Flags => format!("`{}`", point.flags),
            Self::WarpSize => point.warp_size.to_string(),
            Self::Library(library) => point.libraries.get(&library).cloned().unwrap_or_default(),
            Self::Package(name) => point.packages.get(name).cloned().unwrap_or_default(),
            Self::Param(index) => point.params[index].to_string(),
        }
    }

    pub fn varies_over<'p>(self, points: impl IntoIterator<Item = &'p Point>) -> bool {
        let mut values = points.into_iter().map(|point| self.value(point));
        values.next().is_some_and(|first| values.any(|value| value != first))
    }
}

/// Each point comes with whether it fails.
pub(super) fn separating<'a>(repro: &'a Repro, points: &[(&Point, bool)]) -> Vec<Axis<'a>> {
    let axes: Vec<Axis> = Axis::all(repro).collect();
    let row = |&(point, fails): &(&Point, bool)| (axes.iter().map(|axis| axis.value(point)).collect(), fails);
    fewest_separating(&points.iter().map(row).collect::<Vec<_>>()).into_iter().map(|at| axes[at]).collect()
}

/// The fewest columns whose values tell the failing rows from the others. Earlier columns win a tie.
pub(super) fn fewest_separating(rows: &[(Vec<String>, bool)]) -> Vec<usize> {
    let Some((first, _)) = rows.first() else { return Vec::new() };
    let varying: Vec<usize> =
        (0..first.len()).filter(|&at| rows.iter().any(|(values, _)| values[at] != first[at])).collect();
    let members =
        |set: u32| varying.iter().enumerate().filter(move |(bit, _)| set & (1 << bit) != 0).map(|(_, &at)| at);
    let separates = |&set: &u32| {
        let mut seen: HashMap<Vec<&str>, bool> = HashMap::new();
        rows.iter().all(|(values, fails)| {
            seen.entry(members(set).map(|at| values[at].as_str()).collect()).or_insert(*fails) == fails
        })
    };
    let mut sets: Vec<u32> = (0..1 << varying.len()).collect();
    sets.sort_by_key(|set| set.count_ones());
    sets.into_iter().find(separates).map_or_else(Vec::new, |set| members(set).collect())
}
