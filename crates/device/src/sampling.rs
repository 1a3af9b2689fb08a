//! Checks what fits the budget of a program that is too heavy to be run whole.
//!
//! Each kernel gets a share of the fuel. Its blocks run from both ends of the grid until that is spent, and its later
//! launches are skipped. Skipped blocks leave wrong values behind, and no finding may come of those:
//!
//! - All memory that such a launch could reach is *spoiled*: it is marked as unset, and the marks spread as usual. A later
//!   launch counts only if no branch and no address in it depended on a mark.
//! - Once the host is given spoiled bytes, anything that it asks for may depend on them. A later finding counts only if a
//!   second run, whose host is given other bytes, gets there by the very same requests.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash};

use serde::{Deserialize, Serialize};
use warpdiff_emulator::{Action, Finding, FindingKind, Launch, Outcome, StopKind, Suppression, volume};

use crate::allocations::Owner;
use crate::launch::{KernelWork, LAUNCH_FUEL};
use crate::{Device, Halt, Race, Use};

/// A kernel gets one in this many of the fuel that is left when it is first launched.
const SHARES: u64 = 6;
/// Searching or marking this many bytes takes about as long as one instruction of a warp.
const BYTES_PER_FUEL: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sampling {
    First,
    /// The host is given other values for spoiled bytes.
    Second,
}

/// How much of one kernel's work was checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub kernel: String,
    pub launches: u64,
    pub blocks: u64,
    pub checked_blocks: u64,
}

/// What a sampled run saw. Each finding has a hash of the host's requests before it, if those were in doubt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub coverage: Vec<Coverage>,
    /// The host was given spoiled bytes, so it may not have gone on as it would on a card.
    pub misled_host: bool,
    findings: Vec<(Option<u64>, Finding)>,
    races: Vec<(Option<u64>, Race)>,
}

impl Sample {
    pub fn needs_second_run(&self) -> bool {
        self.findings.iter().any(|(trace, _)| trace.is_some()) || self.races.iter().any(|(trace, _)| trace.is_some())
    }

    /// Those that no skipped block can have caused.
    pub fn confirmed(&self, second: Option<&Self>) -> (Vec<Finding>, Vec<Race>) {
        fn kept<T: Clone>(first: &[(Option<u64>, T)], second: &[(Option<u64>, T)], same: fn(&T, &T) -> bool) -> Vec<T> {
            let stands = |(trace, it): &&(Option<u64>, T)| {
                trace.is_none() || second.iter().any(|(other_trace, other)| other_trace == trace && same(it, other))
            };
            first.iter().filter(stands).map(|(_, it)| it.clone()).collect()
        }
        (
            kept(&self.findings, second.map_or(&[], |it| &it.findings), Finding::is_like),
            kept(&self.races, second.map_or(&[], |it| &it.races), |one, other| one.later.stack == other.later.stack),
        )
    }
}

#[derive(Default)]
pub(crate) struct Sampler {
    sample: Sample,
    /// By kernel: the fuel that is left to it, and its place in the coverage.
    accounts: HashMap<u64, (u64, usize)>,
    has_spoiled: bool,
    /// The roots from which all is still as it was when it was spoiled.
    wholly_spoiled: BTreeSet<u64>,
    trace: u64,
    /// How many of the device's findings and races have been looked at.
    seen: (usize, usize),
}

impl Sampler {
    pub fn has_spoiled(&self) -> bool {
        self.has_spoiled
    }

    pub fn mislead_host(&mut self) {
        self.sample.misled_host = true;
    }

    /// Notes something that the host has decided.
    pub fn trace(&mut self, request: impl Hash) {
        if self.sample.misled_host {
            self.trace = foldhash::quality::FixedState::default().hash_one((self.trace, request));
        }
    }

    pub fn note_write(&mut self) {
        self.wholly_spoiled.clear();
    }

    pub fn into_sample(self) -> Sample {
        self.sample
    }
}

/// Whether a branch or an address in it may have depended on an unset value.
fn has_used_unset(outcome: &Outcome) -> bool {
    outcome.findings.iter().any(|finding| finding.kind == FindingKind::Uninitialized)
        || outcome.suppressed.contains(&Suppression::UnsetVariable)
}

impl Device {
    pub(crate) fn is_spoiled(&self, address: u64) -> bool {
        self.sampler.has_spoiled && self.emulator.unset_bits(address, 1).is_some()
    }

    /// Runs as much of a launch as its kernel's share allows. The outcome has nothing that may be false.
    pub(crate) fn sample(&mut self, work: &KernelWork, mut launch: Launch) -> Result<Outcome, Halt> {
        if self.settings.fuel == 0 {
            return Err(Halt::TooHeavy("the emulator's budget is spent".into()));
        }
        let Sampler { accounts, sample, .. } = &mut self.sampler;
        let (share, index) = *accounts.entry(work.kernel).or_insert_with(|| {
            sample.coverage.push(Coverage { kernel: work.name.to_string(), ..Coverage::default() });
            (self.settings.fuel / SHARES, sample.coverage.len() - 1)
        });
        self.sampler.trace((work.kernel, launch.grid, launch.block, launch.dynamic_shared, &launch.params));
        (launch.fuel, launch.ends_first) = (share.min(self.settings.fuel), true);
        let blocks = volume(launch.grid);
        let (mut outcome, mut left) = (Outcome::default(), 0);
        let mut is_whole = share > LAUNCH_FUEL;
        if is_whole {
            let cost;
            (outcome, cost) = self.emulate(work, &launch);
            self.sampler.note_write();
            // With most of its blocks missing, a kernel may wait in vain.
            let is_cut = |kind| matches!(kind, StopKind::OutOfFuel | StopKind::EndlessLoop);
            is_whole = outcome.stop.take_if(|stop| is_cut(stop.kind)).is_none();
            left = if is_whole { share.saturating_sub(cost + LAUNCH_FUEL) } else { 0 };
        }
        if self.sampler.has_spoiled && has_used_unset(&outcome) {
            (outcome, is_whole) = (Outcome::default(), false);
        } else if self.sampler.has_spoiled {
            // Two stores of spoiled values may differ where the true ones are the same.
            outcome
                .findings
                .retain(|it| it.sites.len() < 2 || it.sites.iter().any(|site| site.action != Action::Writes));
        }
        self.sampler.accounts.insert(work.kernel, (left, index));
        let coverage = &mut self.sampler.sample.coverage[index];
        coverage.launches += 1;
        coverage.blocks = coverage.blocks.saturating_add(blocks);
        coverage.checked_blocks += outcome.finished_blocks;
        if !is_whole {
            self.spoil(work);
        }
        outcome.printed.clear();
        Ok(outcome)
    }

    /// Marks what the kernel could have written: all that its parameters and the modules' variables lead to.
    fn spoil(&mut self, work: &KernelWork) {
        let word = |bytes: &[u8]| bytes.first_chunk().copied().map(u64::from_le_bytes);
        let pointers = work.parameters().iter().flat_map(|bytes| bytes.windows(8).filter_map(word));
        let variables = self.allocations.iter().filter(|it| it.owner == Owner::Module).map(|it| it.device_address);
        let roots = pointers.chain(variables).chain(self.arrays.addresses().filter(|_| work.uses_handles));
        let mut open: Vec<u64> = roots.filter_map(|pointer| self.emulator.allocation_near(pointer)).collect();
        // One mapping may run on into the next.
        open.extend(self.allocations.iter().filter(|it| it.owner == Owner::Physical).map(|it| it.device_address));
        self.sampler.has_spoiled = true;
        while let Some(address) = open.pop() {
            let size = self.allocations.by_device_address(address).map(|it| it.region.size);
            let Some(size) = size.filter(|_| self.sampler.wholly_spoiled.insert(address)) else { continue };
            let words = self.emulator.read(address, size as usize).unwrap_or_default().chunks(8).filter_map(word);
            open.extend(words.filter_map(|pointer| self.emulator.allocation_near(pointer)).collect::<BTreeSet<_>>());
            if !self.emulator.is_constant(address) {
                self.emulator.mark_unset(address);
            }
            self.settings.fuel = self.settings.fuel.saturating_sub(size / BYTES_PER_FUEL);
        }
    }

    /// Takes what has been found since the last call into the sample.
    pub(crate) fn collect_sample(&mut self) {
        let Sampler { sample, trace, seen, has_spoiled, .. } = &mut self.sampler;
        let (findings, races, trace) =
            (&self.observed.findings, self.order.races(), sample.misled_host.then_some(*trace));
        sample.findings.extend(findings.iter().skip(seen.0).map(|finding| (trace, finding.clone())));
        let is_sure = |race: &&Race| !*has_spoiled || [race.earlier.kind, race.later.kind] != [Use::Writes; 2];
        sample.races.extend(races.iter().skip(seen.1).filter(is_sure).map(|race| (trace, race.clone())));
        *seen = (findings.len(), races.len());
    }
}
