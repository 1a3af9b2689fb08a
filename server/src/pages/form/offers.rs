//! What the connected workers can run, as chips for the axes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use warpdiff_protocol::{Environments, Fleet};
use warpdiff_repro::{DEFAULT_ENVIRONMENT, Repro, Selection, arch_number, version_matches};

use super::draft::Draft;
use super::{fields, lists};
use crate::App;
use crate::error::Result;
use crate::pages::text::plain;

const BLOCKS: [&str; 7] = ["256", "32", "48", "64", "128", "512", "1024"];
const FLAT_BLOCKS: [&str; 6] = ["16x16", "8x4", "8x8", "12x12", "32x8", "32x32"];
const LACKING: &str = "not in the fleet";
const FLAGS: [&str; 5] = ["none", "-G", "--use_fast_math", "--fmad=false", "-Xptxas -O0"];

#[derive(Default)]
pub(super) struct Offers {
    pub(super) workers: usize,
    /// Each model's own target.
    cards: BTreeMap<String, u32>,
    /// By release, oldest first: the targets that it knows.
    toolkits: BTreeMap<Vec<u32>, BTreeSet<u32>>,
    default_targets: Vec<u32>,
    pub(super) environments: Environments,
}

pub(super) struct Chip {
    pub(super) value: String,
    pub(super) chosen: bool,
    /// What would run it.
    pub(super) note: &'static str,
}

fn release(version: &str) -> Vec<u32> {
    version.split('.').take(2).filter_map(|part| part.parse().ok()).collect()
}

impl Offers {
    pub(super) async fn load(app: &App) -> Result<Self> {
        let Fleet { workers, offer, .. } = app.store.fleet().await?;
        let mut toolkits: BTreeMap<_, BTreeSet<u32>> = BTreeMap::new();
        for toolkit in &offer.toolkits {
            toolkits.entry(release(toolkit)).or_default().extend(offer.targets.get(toolkit).into_iter().flatten());
        }
        let cards = offer.cards.into_iter().map(|card| (card.name, card.sm)).collect();
        Ok(Self {
            workers: workers.len(),
            cards,
            toolkits,
            default_targets: offer.default_targets,
            environments: offer.environments,
        })
    }

    /// What would run the cells.
    pub(super) fn engines(&self) -> String {
        match self.cards.keys().cloned().collect::<Vec<_>>().join(", ") {
            _ if self.workers == 0 => "or more, once a worker connects".to_owned(),
            cards if cards.is_empty() => "all emulated: the fleet has no GPU".to_owned(),
            cards => format!("on {cards}, and emulated"),
        }
    }

    fn targets(&self) -> BTreeSet<u32> {
        self.toolkits.values().flatten().chain(self.cards.values()).copied().collect()
    }

    /// The targets of the newest release that fits a version such as `12` or `12.4.1`.
    fn toolkit(&self, version: &str) -> Option<&BTreeSet<u32>> {
        self.toolkits.iter().rfind(|(known, _)| known.starts_with(&release(version))).map(|(_, targets)| targets)
    }

    /// A card runs its own target, and older ones through the driver's JIT.
    fn runs_on(&self, arch: &str) -> &'static str {
        match arch_number(arch) {
            None => "",
            Some(sm) if self.cards.values().any(|&own| own == sm) => "card",
            Some(sm) if self.cards.values().any(|&own| own > sm) => "card, JIT",
            Some(_) => "emulated",
        }
    }

    /// Of the draft's environment.
    fn packages(&self, draft: &Draft) -> impl Iterator<Item = (&String, &Vec<String>)> {
        self.environments.get(draft.filled("environment").unwrap_or(DEFAULT_ENVIRONMENT)).into_iter().flatten()
    }

    fn has_package(&self, draft: &Draft, pin: &str) -> bool {
        let (package, wanted) = pin.split_once("==").unwrap_or_default();
        self.packages(draft).any(|(name, all)| name == package && all.iter().any(|it| version_matches(wanted, it)))
    }

    /// What the draft has chosen, in its own order, among what else there is to choose.
    pub(super) fn chips(&self, axis: &str, draft: &Draft, is_script: bool) -> Vec<Chip> {
        let typed = draft.filled(axis).and_then(|text| fields::read(axis, text).ok());
        let spelling = |value: &Value| if value == "" { "none".to_owned() } else { plain(value) };
        let mut chosen: Vec<String> = typed.iter().flat_map(lists::each).map(spelling).collect();
        if axis == "packages" {
            let written = typed.as_ref().and_then(|value| fields::write(axis, value));
            chosen = written
                .as_deref()
                .unwrap_or(draft.typed(axis))
                .lines()
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
                .collect();
        }
        let mut seen = BTreeSet::new();
        chosen.retain(|value| seen.insert(value.clone()));

        let is_flat = ["threads", "grid"].iter().any(|input| lists::dimensions(draft.typed(input)).get(1).is_some());
        let dotted = |release: &Vec<u32>| release.iter().map(u32::to_string).collect::<Vec<_>>().join(".");
        let offered: Vec<String> = match axis {
            "block" if is_flat => FLAT_BLOCKS.map(str::to_owned).into(),
            "block" => BLOCKS.map(str::to_owned).into(),
            "arch" => self.targets().iter().map(|sm| format!("sm_{sm}")).collect(),
            "toolkit" => self.toolkits.keys().map(dotted).collect(),
            "packages" => {
                let choices = self.packages(draft).filter(|(_, versions)| versions.len() > 1);
                choices.flat_map(|(name, all)| all.iter().map(move |version| format!("{name}=={version}"))).collect()
            }
            _ => FLAGS.map(str::to_owned).into(),
        };
        // The first value is the baseline, so the chosen ones may not be reordered.
        let in_order = offered.iter().filter(|value| seen.contains(*value)).eq(&chosen);
        let others = offered.iter().filter(|value| !seen.contains(*value));
        let values: Vec<&String> =
            if in_order { offered.iter().collect() } else { chosen.iter().chain(others).collect() };
        let chip = |value: &String| Chip {
            value: value.clone(),
            chosen: seen.contains(value),
            note: match axis {
                "arch" if self.workers > 0 && arch_number(value).is_some_and(|sm| !self.targets().contains(&sm)) => {
                    LACKING
                }
                "arch" if is_script && self.runs_on(value) == "card, JIT" => "emulated",
                "arch" => self.runs_on(value),
                "packages" if self.workers > 0 && !self.has_package(draft, value) => LACKING,
                "toolkit" if self.workers > 0 && value != "all" && self.toolkit(value).is_none() => LACKING,
                _ => "",
            },
        };
        values.into_iter().map(chip).collect()
    }

    /// How many cells a sweep would have on this fleet. A worker may differ by a target that its toolkit lacks.
    pub(super) fn cell_count(&self, repro: &Repro) -> usize {
        let axes = repro.axes();
        let toolkits: Vec<Option<&BTreeSet<u32>>> = match &axes.toolkits {
            Selection::Listed(versions) => versions.iter().map(|version| self.toolkit(version)).collect(),
            Selection::All => self.toolkits.values().map(Some).collect(),
            Selection::Default => vec![self.toolkits.values().next_back()],
        };
        let known = || toolkits.iter().flatten();
        let targets = match &axes.archs {
            Selection::Listed(archs) => archs.len(),
            Selection::All => known().copied().flatten().collect::<BTreeSet<_>>().len(),
            Selection::Default if repro.is_ptx() => 1 + usize::from(!self.cards.is_empty()),
            Selection::Default if repro.is_script() => {
                let own = self.cards.values().next().copied().unwrap_or(90);
                let named = warpdiff_repro::reported_targets(repro.reported_on().unwrap_or_default());
                1 + named.iter().filter(|arch| arch_number(arch) != Some(own)).count()
            }
            Selection::Default if repro.is_program() => 2,
            Selection::Default => self.default_targets.iter().filter(|sm| known().all(|all| all.contains(sm))).count(),
        };
        let others = [toolkits.len(), targets, axes.blocks.len(), axes.flags.len()];
        let lengths = others.into_iter().chain(axes.params.iter().map(|param| param.values.len()));
        let lengths = lengths.chain(axes.libraries.values().chain(axes.packages.values()).map(Vec::len));
        let emulated = axes.warp_sizes.len().max(1) * (1 + axes.schedules.len());
        let on_cards = if axes.warp_sizes.is_empty() || axes.warp_sizes.contains(&32) { self.cards.len() } else { 0 };
        lengths.map(|length| length.max(1)).fold(emulated + on_cards, usize::saturating_mul)
    }
}
