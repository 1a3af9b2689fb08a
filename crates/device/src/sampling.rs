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
use crate::error::Result;
use crate::launch::{KernelWork, LAUNCH_FUEL};
use crate::order::history::Touch;
use crate::{Caller, Device, Failure, Halt, Host, Race, Routine, Use};

/// A kernel gets one in this many of the fuel that is left when it is first launched.
const SHARES: u64 = 6;
/// Searching, marking or copying this many bytes takes about as long as one instruction of a warp.
pub(crate) const BYTES_PER_FUEL: u64 = 64;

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

impl Coverage {
    fn add(&mut self, blocks: u64, checked: u64) {
        self.launches += 1;
        self.blocks = self.blocks.saturating_add(blocks);
        self.checked_blocks = self.checked_blocks.saturating_add(checked);
    }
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
            self.trace = hash((self.trace, request));
        }
    }

    pub fn note_write(&mut self) {
        self.wholly_spoiled.clear();
    }

    pub fn into_sample(self) -> Sample {
        self.sample
    }
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

fn word(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_le_bytes)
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

    /// The fuel that is left to a kernel, and its place in the coverage.
    fn account(&mut self, kernel: u64, name: &str) -> Result<(u64, usize), Halt> {
        if self.settings.fuel == 0 {
            return Err(Halt::TooHeavy("the emulator's budget is spent".into()));
        }
        let Sampler { accounts, sample, .. } = &mut self.sampler;
        Ok(*accounts.entry(kernel).or_insert_with(|| {
            sample.coverage.push(Coverage { kernel: name.to_owned(), ..Coverage::default() });
            (self.settings.fuel / SHARES, sample.coverage.len() - 1)
        }))
    }

    /// A library's function has a share too. It counts as one block, and may have written anywhere if it is skipped.
    pub(crate) fn sample_routine(
        &mut self,
        routine: &Routine,
        caller: &Caller,
        host: &mut dyn Host,
    ) -> Result<Vec<Touch>> {
        let key = hash(&caller.function);
        let (share, index) = self.account(key, &caller.function)?;
        let rest = self.settings.fuel.saturating_sub(share);
        self.settings.fuel -= rest;
        let result = self.run_routine(routine, caller, host);
        let is_skipped = matches!(result, Err(Failure::Halt(Halt::TooHeavy(_))));
        self.sampler.accounts.insert(key, (if is_skipped { 0 } else { self.settings.fuel }, index));
        self.settings.fuel = (self.settings.fuel + rest).saturating_sub(LAUNCH_FUEL);
        self.sampler.sample.coverage[index].add(1, u64::from(!is_skipped));
        if !is_skipped {
            return result;
        }
        self.spoil(self.allocations.iter().map(|it| it.device_address).collect());
        self.push_all(host)?;
        Ok(Vec::new())
    }

    /// Runs as much of a launch as its kernel's share allows. The outcome has nothing that may be false.
    pub(crate) fn sample(&mut self, work: &KernelWork, mut launch: Launch) -> Result<Outcome, Halt> {
        let (share, index) = self.account(work.kernel, &work.name)?;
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
        self.sampler.sample.coverage[index].add(blocks, outcome.finished_blocks);
        if !is_whole {
            self.spoil(self.roots(work));
        }
        outcome.printed.clear();
        Ok(outcome)
    }

    /// The allocations that a kernel is given: by its parameters, as the modules' variables, or through a handle.
    fn roots(&self, work: &KernelWork) -> Vec<u64> {
        let pointers = work.parameters().iter().flat_map(|bytes| bytes.windows(8).filter_map(word));
        let variables = self.allocations.iter().filter(|it| it.owner == Owner::Module).map(|it| it.device_address);
        let roots = pointers.chain(variables).chain(self.arrays.addresses().filter(|_| work.uses_handles));
        let mut open: Vec<u64> = roots.filter_map(|pointer| self.emulator.allocation_near(pointer)).collect();
        // One mapping may run on into the next.
        open.extend(self.allocations.iter().filter(|it| it.owner == Owner::Physical).map(|it| it.device_address));
        open
    }

    /// Marks these allocations, and all to which pointers in them lead.
    fn spoil(&mut self, mut open: Vec<u64>) {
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
