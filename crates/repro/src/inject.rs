//! A fault-injection campaign: what is asked for, and what came of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ReproError;
use crate::judge::Point;
use crate::report::named_enum;

const MAX_INJECTIONS: u64 = 100_000;

named_enum! {
    /// How the destination register is corrupted.
    #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
    FaultModel {
        OneBit = "one_bit",
        TwoBits = "two_bits",
        Random = "random",
        Zero = "zero",
    }
}

named_enum! {
    Effect {
        /// The outputs still pass the repro's comparison.
        Masked = "masked",
        Corrupted = "corrupted",
        Crashed = "crashed",
        Hung = "hung",
        /// The chosen instruction never ran.
        NotInjected = "not_injected",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Campaign {
    pub count: u64,
    pub seed: u64,
    /// All four in turn, unless one is named.
    #[cfg_attr(feature = "openapi", schema(inline))]
    pub model: Option<FaultModel>,
    /// One of the repro's shapes, such as `16x16`. Without it the injections are dealt out over all of them.
    pub block: Option<String>,
    /// Runs only the injection of this index, exactly as the whole campaign did.
    pub replay: Option<u64>,
}

impl Default for Campaign {
    fn default() -> Self {
        Self { count: 100, seed: 0, model: None, block: None, replay: None }
    }
}

impl Campaign {
    pub fn check_subject(repro: &crate::Repro) -> Result<(), ReproError> {
        repro.refuse_script("there is no one launch to inject faults into")
    }

    pub fn validate(&self) -> Result<(), ReproError> {
        if (1..=MAX_INJECTIONS).contains(&self.count) {
            return Ok(());
        }
        Err(ReproError::new("count", format!("ask for 1 to {MAX_INJECTIONS} injections, not {}", self.count)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CampaignReport {
    #[serde(flatten)]
    pub tally: Tally,
    pub summary: String,
    pub seed: u64,
    pub toolkit: String,
    pub arch: String,
    pub flags: String,
    pub by_block: Vec<BlockTally>,
    pub by_line: Vec<LineTally>,
    pub injections: Vec<InjectionRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub injected: u64,
    pub not_injected: u64,
    pub masked: u64,
    pub corrupted: u64,
    pub crashed: u64,
    pub hung: u64,
    pub rates: Rates,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    pub masked: Rate,
    pub corrupted: Rate,
    pub crashed: Rate,
    pub hung: Rate,
}

/// A share of the injections, with its 95% Wilson interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockTally {
    pub block: [u32; 3],
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineTally {
    pub file: String,
    pub line: u32,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InjectionRecord {
    /// What `replay` takes.
    pub index: u64,
    pub model: FaultModel,
    pub block: [u32; 3],
    pub effect: Effect,
    pub target: Option<InjectionTarget>,
    /// The fault, or the first wrong value.
    pub detail: Option<String>,
}

/// The dynamic instruction that was hit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InjectionTarget {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub opcode: String,
    pub block_index: [u32; 3],
    pub thread: [u32; 3],
    /// The destination's bits, in hex.
    pub before: String,
    pub after: String,
}

impl CampaignReport {
    /// `left_out` names the shapes at which the kernel fails with no fault injected.
    pub fn new(campaign: &Campaign, point: &Point, mut injections: Vec<InjectionRecord>, left_out: &[String]) -> Self {
        injections.sort_unstable_by_key(|record| record.index);
        let mut blocks: BTreeMap<[u32; 3], Vec<Effect>> = BTreeMap::new();
        let mut lines: BTreeMap<(String, u32), Vec<Effect>> = BTreeMap::new();
        for record in &injections {
            blocks.entry(record.block).or_default().push(record.effect);
            if let Some(line) = record.target.as_ref().and_then(|target| target.file.clone().zip(target.line)) {
                lines.entry(line).or_default().push(record.effect);
            }
        }
        let tally = Tally::of(injections.iter().map(|record| record.effect));
        let Tally { injected, masked, corrupted, crashed, hung, .. } = tally;
        let left_out = if left_out.is_empty() { String::new() } else { format!(" Left out: {}.", left_out.join("; ")) };
        let summary = format!(
            "{injected} injected: {masked} masked, {corrupted} corrupted the output, {crashed} crashed and {hung} hung. \
            Faults are injected at the PTX level, on the emulator; a card runs other instructions.{left_out}"
        );
        Self {
            tally,
            summary,
            seed: campaign.seed,
            toolkit: point.toolkit.clone(),
            arch: point.arch.clone(),
            flags: point.flags.clone(),
            by_block: blocks
                .into_iter()
                .map(|(block, effects)| BlockTally { block, tally: Tally::of(effects) })
                .collect(),
            by_line: lines
                .into_iter()
                .map(|((file, line), effects)| LineTally { file, line, tally: Tally::of(effects) })
                .collect(),
            injections,
        }
    }
}

impl Tally {
    pub fn of(effects: impl IntoIterator<Item = Effect>) -> Self {
        let effects: Vec<Effect> = effects.into_iter().collect();
        let count = |wanted: Effect| effects.iter().filter(|&&effect| effect == wanted).count() as u64;
        let [masked, corrupted, crashed, hung] =
            [Effect::Masked, Effect::Corrupted, Effect::Crashed, Effect::Hung].map(count);
        let injected = masked + corrupted + crashed + hung;
        let rate = |hits: u64| Rate::wilson(hits, injected);
        let rates =
            Rates { masked: rate(masked), corrupted: rate(corrupted), crashed: rate(crashed), hung: rate(hung) };
        Self { injected, not_injected: count(Effect::NotInjected), masked, corrupted, crashed, hung, rates }
    }
}

impl Rate {
    fn wilson(hits: u64, trials: u64) -> Self {
        const Z: f64 = 1.959_964;
        if trials == 0 {
            return Self { rate: 0.0, low: 0.0, high: 1.0 };
        }
        let (rate, trials) = (hits as f64 / trials as f64, trials as f64);
        let scale = 1.0 + Z * Z / trials;
        let centre = (rate + Z * Z / (2.0 * trials)) / scale;
        let radius = Z * (rate * (1.0 - rate) / trials + Z * Z / (4.0 * trials * trials)).sqrt() / scale;
        Self { rate, low: (centre - radius).clamp(0.0, rate), high: (centre + radius).clamp(rate, 1.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_leave_out_what_was_not_injected() {
        let effects = [vec![Effect::Corrupted; 10], vec![Effect::Masked; 90], vec![Effect::NotInjected; 7]].concat();
        let tally = Tally::of(effects);
        assert_eq!((tally.injected, tally.not_injected, tally.rates.corrupted.rate), (100, 7, 0.1));
        let Rate { low, high, .. } = tally.rates.corrupted;
        assert!((low - 0.0552).abs() < 1e-4 && (high - 0.1744).abs() < 1e-4, "{low} {high}");
        assert!((tally.rates.hung.high - 0.0370).abs() < 1e-4);
    }
}
