//! The table of allocations, by the addresses that the host knows.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use warpdiff_emulator::Emulator;

use crate::{Halt, Region, Settings, Space, Stack};

/// For a process. The buffers of a lone launch were weighed before it got here.
const MAX_BYTES: u64 = 1 << 30;
/// The host maps a mirror at the emulator's own address, and only the first addresses are ones that a process can have.
const MIRROR_SLOTS: usize = 640;
const MAX_STACKS: usize = 10_000;

/// An allocation is called by this and the number of the place that made it, from 1, until the caller has found its variable.
pub const BUFFER: &str = "buffer ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Caller,
    /// It is stream-ordered.
    Pool,
    /// It keeps its address, and lives anew in each launch of its graph.
    Graph,
    Module,
    /// Such as a graph's condition.
    Driver,
    /// Memory from `cuMemCreate`, which the program reaches only through mappings.
    Physical,
    Mapping,
}

impl Owner {
    pub fn can_free(self) -> bool {
        matches!(self, Self::Caller | Self::Pool | Self::Graph)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Home {
    pub device: u32,
    /// Zero for none.
    pub pool: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Allocation {
    pub region: Region,
    /// Where the emulator has it. Only registered memory and mappings have another address, and kernels may use either.
    pub device_address: u64,
    pub space: Space,
    pub owner: Owner,
    pub home: Home,
    pub name: std::sync::Arc<str>,
    /// As the calls so far have left it, whether or not their work has run.
    pub is_live: bool,
}

impl Allocation {
    pub fn on_device(&self, address: u64) -> u64 {
        self.device_address + (address - self.region.address)
    }

    /// The address under which its uses are recorded.
    pub fn key(&self) -> u64 {
        if self.owner == Owner::Mapping { self.device_address } else { self.region.address }
    }

    pub fn is_mirrored(&self) -> bool {
        self.space != Space::Device
    }

    pub fn range(&self) -> Range<u64> {
        self.region.address..self.region.address + self.region.size
    }
}

pub(crate) struct Allocations {
    all: BTreeMap<u64, Allocation>,
    /// For each mirror, what both sides held when they last agreed.
    pub agreed: BTreeMap<u64, Vec<u8>>,
    /// The host's address of each registered allocation, by the emulator's.
    registered: BTreeMap<u64, u64>,
    /// The longest unused first, so that a stale pointer stays stale for as long as can be.
    slots: VecDeque<u64>,
    /// Those that the emulator holds.
    placed: BTreeSet<u64>,
    held: u64,
    most: u64,
    made: u64,
    /// The number of each place that has allocated.
    places: HashMap<Stack, usize>,
}

impl Allocations {
    pub fn new(emulator: &mut Emulator, settings: &Settings) -> Self {
        let (slots, most) = if settings.is_process() { (MIRROR_SLOTS, MAX_BYTES) } else { (0, u64::MAX) };
        if settings.moved {
            emulator.reserve();
        }
        Self {
            all: BTreeMap::new(),
            agreed: BTreeMap::new(),
            registered: BTreeMap::new(),
            slots: (0..slots).map(|_| emulator.reserve()).collect(),
            placed: BTreeSet::new(),
            held: 0,
            most,
            made: 0,
            places: HashMap::new(),
        }
    }

    pub fn held(&self) -> u64 {
        self.held
    }

    pub fn iter(&self) -> impl Iterator<Item = &Allocation> {
        self.all.values()
    }

    pub fn at(&self, address: u64) -> Option<&Allocation> {
        self.all.get(&address)
    }

    pub fn around(&self, address: u64) -> Option<&Allocation> {
        self.overlapping(address..address.saturating_add(1))
    }

    pub fn overlapping(&self, range: Range<u64>) -> Option<&Allocation> {
        let (_, last) = self.all.range(..range.end).next_back()?;
        (last.range().end > range.start).then_some(last)
    }

    pub fn by_device_address(&self, address: u64) -> Option<&Allocation> {
        self.at(self.registered.get(&address).copied().unwrap_or(address))
    }

    pub fn set_live(&mut self, address: u64, is_live: bool) {
        self.all.entry(address).and_modify(|allocation| allocation.is_live = is_live);
    }

    /// Finds it an address and a name. The emulator holds nothing there until it is placed.
    pub fn plan(&mut self, emulator: &mut Emulator, space: Space, owner: Owner, size: u64) -> Result<Allocation, Halt> {
        let address = if space == Space::Device { Some(emulator.reserve()) } else { self.slots.pop_front() };
        let address = address.ok_or_else(|| {
            Halt::TooHeavy(format!(
                "the program holds more than the emulator's {MIRROR_SLOTS} managed or pinned allocations"
            ))
        })?;
        self.made += 1;
        let (region, name) = (Region { address, size }, format!("allocation {}", self.made).into());
        Ok(Allocation {
            region,
            device_address: address,
            space,
            owner,
            home: Home::default(),
            name,
            is_live: owner != Owner::Graph,
        })
    }

    /// For what is allocated with this stack. All that one place allocates has one name.
    pub fn name_for(&mut self, stack: &Stack) -> Option<String> {
        let next = self.places.len() + 1;
        if !stack.is_empty() && next <= MAX_STACKS {
            self.places.entry(stack.clone()).or_insert(next);
        }
        self.places.get(stack).map(|number| format!("{BUFFER}{number}"))
    }

    pub fn places(&self) -> Vec<Vec<u64>> {
        let by_number: BTreeMap<usize, &Stack> = self.places.iter().map(|(stack, &number)| (number, stack)).collect();
        by_number.into_values().map(|stack| stack.to_vec()).collect()
    }

    pub fn remove_mapping(&mut self, address: u64) {
        self.all.remove(&address);
    }

    pub fn insert(&mut self, allocation: Allocation) {
        if allocation.space == Space::Registered {
            self.registered.insert(allocation.device_address, allocation.region.address);
        }
        self.all.insert(allocation.region.address, allocation);
    }

    pub fn place(&mut self, emulator: &mut Emulator, allocation: &Allocation) -> Result<(), Halt> {
        self.held = self.held.saturating_add(allocation.region.size);
        if self.held > self.most {
            let most = self.most >> 20;
            return Err(Halt::TooHeavy(format!("the program allocates more than the emulator's {most} MiB")));
        }
        emulator.alloc_at(allocation.device_address, &allocation.name, vec![0; allocation.region.size as usize]);
        self.placed.insert(allocation.device_address);
        Ok(())
    }

    /// Takes it from the emulator. A graph's stays in the table, for the next launch.
    pub fn release(&mut self, emulator: &mut Emulator, address: u64) {
        let Some(allocation) = self.all.get(&address).cloned() else { return };
        if self.placed.remove(&allocation.device_address) {
            self.held -= allocation.region.size;
            emulator.free(allocation.device_address);
        }
        if allocation.owner != Owner::Graph {
            self.all.remove(&address);
            self.agreed.remove(&address);
            self.registered.remove(&allocation.device_address);
            self.slots.extend(allocation.is_mirrored().then_some(allocation.device_address));
        }
    }
}
