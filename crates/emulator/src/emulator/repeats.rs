//! A launch that is repeated on the same memory has the same outcome, so a benchmark's loop need not be run.
//!
//! A heavy launch that comes a second time is run again, and is recorded with a hash of all memory before it and with the
//! allocations that it changed. From then on it is replayed whenever memory has that hash.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use super::Emulator;
use crate::memory::Buffer;
use crate::{Launch, LoadedModule, Outcome, TextureObject};

/// Hashing or copying this many bytes takes about as long as one instruction of a warp.
const BYTES_PER_FUEL: u64 = 256;
/// Lighter launches are not worth remembering.
const LEAST_INSTRUCTIONS: u64 = 20_000;
/// A launch whose memory differs this often in a row is a step of a simulation, and is left alone.
const MAX_MISSES: u32 = 3;
const MAX_KEPT_BYTES: usize = 512 << 20;

#[derive(Default)]
pub(super) struct Repeats {
    /// Of the allocations that have not changed since they were hashed, by their indices.
    pub hashes: HashMap<usize, u64>,
    launches: HashMap<u64, Known>,
    kept_bytes: usize,
}

struct Known {
    /// What its first run was allowed, until the second has had the same.
    fuel: Option<u64>,
    misses: u32,
    record: Option<Record>,
}

struct Record {
    before: State,
    /// Each with its index and its hash.
    changed: Vec<(usize, u64, Buffer)>,
    outcome: Outcome,
}

#[derive(PartialEq)]
struct State {
    /// Of the allocations that hold anything, but the parameters.
    hashes: BTreeMap<usize, u64>,
    aliases: BTreeMap<u64, usize>,
    textures: BTreeMap<u64, TextureObject>,
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

fn copy(buffer: &Buffer) -> Buffer {
    let Buffer { name, kind, bytes, unset, origins, .. } = buffer;
    let (name, bytes, unset, origins) = (name.clone(), bytes.clone(), unset.clone(), origins.clone());
    Buffer { name, kind: *kind, bytes, unset, origins, ..Buffer::default() }
}

impl Emulator {
    /// As [`Emulator::launch`], for launches that differ in nothing but their shapes, parameters and limits. Also answers
    /// the fuel to charge. The run that records a launch is free, so that a loop costs the budget one run.
    pub fn launch_or_replay(&mut self, loaded: &LoadedModule, kernel: &str, launch: &Launch) -> (Outcome, u64) {
        let Launch { grid, block, params, dynamic_shared, cooperative, cluster, overlaps_previous, .. } = launch;
        let limits = (launch.stack_limit, launch.heap_limit);
        let key = hash((
            loaded.id,
            kernel,
            grid,
            block,
            params,
            dynamic_shared,
            cooperative,
            cluster,
            overlaps_previous,
            limits,
        ));
        let Some(mut known) = self.repeats.launches.remove(&key) else {
            let outcome = self.launch(loaded, kernel, launch);
            let cost = outcome.instructions;
            if cost >= LEAST_INSTRUCTIONS && outcome.stop.is_none() && cost >= 2 * self.bytes_held() / BYTES_PER_FUEL {
                self.repeats.launches.insert(key, Known { fuel: Some(launch.fuel), misses: 0, record: None });
            }
            return (outcome, cost);
        };
        let result = self.repeat(&mut known, loaded, kernel, launch);
        self.repeats.launches.insert(key, known);
        result
    }

    fn repeat(&mut self, known: &mut Known, loaded: &LoadedModule, kernel: &str, launch: &Launch) -> (Outcome, u64) {
        let before = (known.misses < MAX_MISSES && launch.fuel > 0).then(|| self.state());
        if let (Some(record), Some((before, hashed))) = (&known.record, &before)
            && record.before == *before
        {
            known.misses = 0;
            return (record.outcome.clone(), self.replay(record) + hashed / BYTES_PER_FUEL);
        }
        let dropped = known.record.take().into_iter().flat_map(|record| record.changed);
        self.repeats.kept_bytes -= dropped.map(|(.., buffer)| buffer.bytes.len()).sum::<usize>();
        known.misses = known.misses.saturating_add(1);
        let (free, allocations) = (known.fuel.take(), (self.memory.allocations.len(), self.memory.heap_bytes));
        let outcome = self.launch(loaded, kernel, &Launch { fuel: free.unwrap_or(launch.fuel), ..launch.clone() });
        let is_repeatable = outcome.stop.is_none()
            && !outcome.used_clock
            && allocations == (self.memory.allocations.len(), self.memory.heap_bytes);
        if let Some((before, _)) = before.filter(|_| is_repeatable && known.misses < MAX_MISSES) {
            known.record = self.record(before, &outcome);
        }
        let cost = if free.is_some() { 0 } else { outcome.instructions };
        (outcome, cost)
    }

    fn bytes_held(&self) -> u64 {
        self.memory.allocations.iter().map(|buffer| buffer.bytes.len() as u64).sum()
    }

    /// With the bytes that had to be hashed for it.
    fn state(&mut self) -> (State, u64) {
        let (mut hashes, mut hashed) = (BTreeMap::new(), 0);
        for (index, buffer) in self.memory.allocations.iter().enumerate().skip(1).filter(|(_, it)| !it.bytes.is_empty())
        {
            let contents = *self.repeats.hashes.entry(index).or_insert_with(|| {
                hashed += (buffer.bytes.len() + buffer.unset.len()) as u64;
                let has_unset = buffer.unset.iter().fold(0, |any, bits| any | bits) != 0;
                hash((&buffer.bytes, has_unset.then_some(&buffer.unset)))
            });
            hashes.insert(index, hash((contents, buffer.kind as u8)));
        }
        (State { hashes, aliases: self.memory.aliases.clone(), textures: self.memory.textures.clone() }, hashed)
    }

    fn record(&mut self, before: State, outcome: &Outcome) -> Option<Record> {
        let after = self.state().0.hashes;
        let changed: Vec<usize> = after
            .into_iter()
            .filter(|(index, now)| before.hashes.get(index) != Some(now))
            .map(|(index, _)| index)
            .collect();
        let bytes: usize = changed.iter().map(|&index| self.memory.allocations[index].bytes.len()).sum();
        self.repeats.kept_bytes = Some(self.repeats.kept_bytes + bytes).filter(|&all| all <= MAX_KEPT_BYTES)?;
        let kept = |index: usize| (index, self.repeats.hashes[&index], copy(&self.memory.allocations[index]));
        Some(Record { before, changed: changed.into_iter().map(kept).collect(), outcome: outcome.clone() })
    }

    /// Answers its cost, with what the caller will spend on the footprint.
    fn replay(&mut self, record: &Record) -> u64 {
        let mut bytes = 0;
        for (index, hash, buffer) in &record.changed {
            self.memory.allocations[*index] = copy(buffer);
            self.repeats.hashes.insert(*index, *hash);
            bytes += buffer.bytes.len();
        }
        let areas = record.outcome.footprint.iter().flat_map(|footprint| &footprint.areas);
        let runs: usize = areas.map(|area| area.runs.len()).sum();
        bytes as u64 / BYTES_PER_FUEL + runs as u64
    }
}
