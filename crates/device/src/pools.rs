//! The pools of stream-ordered memory, and what graphs hold.
//!
//! No address is used twice, so a pool is only its attributes and its accounts. How much a card reserves also depends on
//! how its blocks lie, so those figures count as the card's make-up.

use std::collections::{BTreeSet, HashMap};

use crate::allocations::{Allocation, Home, Owner};
use crate::error::{Result, refuse};
use crate::{Code, Device, Reply, Space};

/// A pool grows and shrinks by this much.
const CHUNK: u64 = 32 << 20;
// The values of `cudaMemPoolAttr`.
const THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

#[derive(Debug)]
pub enum PoolCommand {
    /// A limit of zero is none.
    Create {
        device: i32,
        limit: u64,
    },
    Destroy(u64),
    Default(i32),
    Current(i32),
    MakeCurrent {
        device: i32,
        pool: u64,
    },
    GetAttribute {
        pool: u64,
        attribute: u32,
    },
    SetAttribute {
        pool: u64,
        attribute: u32,
        value: u64,
    },
    Trim {
        pool: u64,
        keep: u64,
    },
    HasAccess {
        pool: u64,
        device: i32,
    },
    SetAccess {
        pool: u64,
        device: i32,
        has_access: bool,
    },
    /// Answers what the device holds for graphs, or the most that it has held.
    GraphMemory {
        device: i32,
        highest: bool,
    },
    ResetGraphMemory(i32),
    TrimGraphMemory(i32),
}

#[derive(Clone, Copy, Default)]
struct Gauge {
    now: u64,
    highest: u64,
}

impl Gauge {
    fn set(&mut self, value: u64) {
        *self = Self { now: value, highest: self.highest.max(value) };
    }
}

#[derive(Default)]
struct Pool {
    device: u32,
    /// Its allocations may outlive it.
    is_destroyed: bool,
    limit: u64,
    peers: BTreeSet<u32>,
    forbids_reuse: [bool; 3],
    threshold: u64,
    used: Gauge,
    reserved: Gauge,
}

impl Pool {
    fn trim(&mut self, keep: u64) {
        let kept = self.used.now.max(keep.min(self.reserved.now));
        self.reserved.now = self.reserved.now.min(kept.next_multiple_of(CHUNK));
    }
}

#[derive(Default)]
pub(crate) struct Pools {
    all: HashMap<u64, Pool>,
    /// These three are by device.
    defaults: HashMap<u32, u64>,
    current: HashMap<u32, u64>,
    for_graphs: HashMap<u32, Gauge>,
}

impl Pools {
    fn get(&mut self, handle: u64) -> Result<&mut Pool> {
        let pool = self.all.get_mut(&handle).filter(|pool| !pool.is_destroyed);
        Ok(pool.ok_or_else(|| Code::InvalidValue.because("the pool was destroyed, or never made"))?)
    }

    pub fn admits(&self, pool: u64, device: u32) -> bool {
        self.all.get(&pool).is_some_and(|pool| pool.device == device || pool.peers.contains(&device))
    }

    pub fn take(&mut self, handle: u64, size: u64) -> Result {
        let pool = self.get(handle)?;
        let reserved = pool.reserved.now.max((pool.used.now + size).next_multiple_of(CHUNK));
        if pool.limit != 0 && reserved - CHUNK >= pool.limit {
            return refuse(Code::MemoryAllocation, format!("the pool may hold only {} bytes", pool.limit));
        }
        pool.used.set(pool.used.now + size);
        pool.reserved.set(reserved);
        Ok(())
    }

    pub fn give_back(&mut self, allocation: &Allocation) {
        if let Some(pool) = self.all.get_mut(&allocation.home.pool).filter(|_| allocation.owner == Owner::Pool) {
            pool.used.now = pool.used.now.saturating_sub(allocation.region.size);
        }
    }

    /// Whenever the host waits.
    pub fn release_surplus(&mut self) {
        self.all.values_mut().for_each(|pool| pool.trim(pool.threshold));
    }

    fn set_attribute(&mut self, pool: u64, attribute: u32, value: u64) -> Result {
        let pool = self.get(pool)?;
        match (attribute, value) {
            (1..THRESHOLD, _) => pool.forbids_reuse[attribute as usize - 1] = value == 0,
            (THRESHOLD, _) => pool.threshold = value,
            (RESERVED_HIGH, 0) => pool.reserved.highest = pool.reserved.now,
            (USED_HIGH, 0) => pool.used.highest = pool.used.now,
            _ => return refuse(Code::InvalidValue, format!("a pool's attribute {attribute} cannot be set to {value}")),
        }
        Ok(())
    }

    fn destroy(&mut self, handle: u64) -> Result {
        if self.defaults.values().any(|&default| default == handle) {
            return refuse(Code::InvalidValue, "a device's default pool cannot be destroyed");
        }
        self.get(handle)?.is_destroyed = true;
        self.current.retain(|_, current| *current != handle);
        Ok(())
    }
}

impl Device {
    pub(crate) fn pool_command(&mut self, command: PoolCommand) -> Result<Reply> {
        let offset = self.card().vary(0, CHUNK);
        Ok(match command {
            PoolCommand::Create { device, limit } => {
                let device =
                    self.existing(device).or_else(|_| refuse(Code::InvalidValue, "there is no such device"))?;
                self.add_pool(Pool { device, limit, ..Pool::default() }).into()
            }
            PoolCommand::Destroy(pool) => self.pools.destroy(pool)?.into(),
            PoolCommand::Default(device) => self.default_pool(self.existing(device)?).into(),
            PoolCommand::Current(device) => self.current_pool(self.existing(device)?).into(),
            PoolCommand::MakeCurrent { device, pool } => {
                let device = self.existing(device)?;
                if self.pools.get(pool)?.device != device {
                    return refuse(Code::InvalidValue, "the pool is another device's");
                }
                self.pools.current.insert(device, pool);
                Reply::Done
            }
            PoolCommand::GetAttribute { pool, attribute } => {
                let pool = self.pools.get(pool)?;
                Reply::Value(match attribute {
                    1..THRESHOLD => (!pool.forbids_reuse[attribute as usize - 1]).into(),
                    THRESHOLD => pool.threshold,
                    RESERVED => pool.reserved.now + offset,
                    RESERVED_HIGH => pool.reserved.highest + offset,
                    USED => pool.used.now + offset,
                    USED_HIGH => pool.used.highest + offset,
                    _ => return refuse(Code::InvalidValue, format!("{attribute} is no attribute of a pool")),
                })
            }
            PoolCommand::SetAttribute { pool, attribute, value } => {
                self.pools.set_attribute(pool, attribute, value)?.into()
            }
            PoolCommand::Trim { pool, keep } => self.pools.get(pool).map(|pool| pool.trim(keep))?.into(),
            PoolCommand::HasAccess { pool, device } => {
                self.pools.get(pool)?;
                u64::from(self.pools.admits(pool, self.existing(device)?)).into()
            }
            PoolCommand::SetAccess { pool, device, has_access } => {
                let (device, pool) = (self.existing(device)?, self.pools.get(pool)?);
                match has_access {
                    true => drop(pool.peers.insert(device)),
                    false if device == pool.device => {
                        return refuse(Code::InvalidDevice, "a pool's own device always has access");
                    }
                    false => drop(pool.peers.remove(&device)),
                }
                Reply::Done
            }
            PoolCommand::GraphMemory { device, highest } => {
                let gauge = *self.graph_memory(self.existing(device)?);
                (if highest { gauge.highest } else { gauge.now } + offset).into()
            }
            PoolCommand::ResetGraphMemory(device) => {
                let gauge = self.graph_memory(self.existing(device)?);
                gauge.highest = gauge.now;
                Reply::Done
            }
            PoolCommand::TrimGraphMemory(device) => {
                let device = self.existing(device)?;
                self.graph_memory(device).now = 0;
                self.reserve_for_graphs(device);
                Reply::Done
            }
        })
    }

    fn add_pool(&mut self, pool: Pool) -> u64 {
        let handle = self.new_handle();
        self.pools.all.insert(handle, pool);
        handle
    }

    fn default_pool(&mut self, device: u32) -> u64 {
        let known = self.pools.defaults.get(&device).copied();
        let handle = known.unwrap_or_else(|| self.add_pool(Pool { device, ..Pool::default() }));
        *self.pools.defaults.entry(device).or_insert(handle)
    }

    pub(crate) fn current_pool(&mut self, device: u32) -> u64 {
        self.pools.current.get(&device).copied().unwrap_or_else(|| self.default_pool(device))
    }

    pub(crate) fn home_in(&mut self, pool: u64) -> Result<Home> {
        Ok(Home { device: self.pools.get(pool)?.device, pool })
    }

    fn graph_memory(&mut self, device: u32) -> &mut Gauge {
        self.pools.for_graphs.entry(device).or_default()
    }

    pub(crate) fn reserve_for_graphs(&mut self, device: u32) {
        let live =
            self.allocations.iter().filter(|it| it.owner == Owner::Graph && it.is_live && it.home.device == device);
        let needed = live.map(|it| it.region.size).sum::<u64>().next_multiple_of(CHUNK);
        let gauge = self.graph_memory(device);
        gauge.set(gauge.now.max(needed));
    }

    /// For a node. It has a pool of its own, which says who may use it.
    pub(crate) fn allocate_in_graph(&mut self, size: u64, device: u32, peers: &[u32]) -> Result<Allocation> {
        peers.iter().chain([&device]).try_for_each(|it| self.existing(it.cast_signed()).map(drop))?;
        let planned = self.plan(Space::Device, Owner::Graph, size, None)?;
        let pool = self.add_pool(Pool { device, peers: peers.iter().copied().collect(), ..Pool::default() });
        let allocation = Allocation { home: Home { device, pool }, ..planned };
        self.allocations.insert(allocation.clone());
        self.note_use(device);
        Ok(allocation)
    }
}
