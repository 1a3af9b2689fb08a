//! The driver's virtual memory: ranges of addresses, physical memory, and mappings of the one to the other.
//!
//! Physical memory is an allocation whose own address the program never learns, and a mapping is a second address of it.
//! So two mappings of it share their bytes, and the order of their uses is checked as one.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use warpdiff_emulator::Permission;

use crate::allocations::{Allocation, Home, Owner};
use crate::error::{Result, refuse};
use crate::queue::Flush;
use crate::{Code, Device, Host, Region, Reply, Space};

pub const GRANULARITY: u64 = 2 << 20;
/// From one of the emulator's addresses to the next.
const SLOT: u64 = 1 << 37;
const MAX_RESERVED: u64 = 1 << 46;

#[derive(Debug)]
pub enum VirtualCommand {
    /// `wish` is the address that the caller would like, or 0.
    Reserve {
        size: u64,
        alignment: u64,
        wish: u64,
    },
    Unreserve(Region),
    Create {
        size: u64,
        device: i32,
    },
    Release(u64),
    /// Answers the handle of what is mapped at this address, which then has to be released once more.
    Retain(u64),
    DeviceOf(u64),
    Map {
        region: Region,
        offset: u64,
        handle: u64,
    },
    Unmap(Region),
    SetAccess {
        region: Region,
        device: i32,
        permission: Permission,
    },
    /// Answers a `CUmemAccess_flags`.
    GetAccess {
        address: u64,
        device: i32,
    },
}

struct Physical {
    allocation: Allocation,
    /// Its mappings keep it too.
    references: u32,
}

struct Mapping {
    handle: u64,
    /// By device.
    access: HashMap<u32, Permission>,
}

#[derive(Default)]
pub(crate) struct VirtualMemory {
    /// The end of each, by its start.
    reserved: BTreeMap<u64, u64>,
    /// The addresses that the emulator keeps free for those.
    room: Vec<Range<u64>>,
    physical: HashMap<u64, Physical>,
    mappings: BTreeMap<u64, Mapping>,
}

fn invalid<T>(why: &str) -> Result<T> {
    refuse(Code::InvalidValue, why)
}

fn range_of(Region { address, size }: Region) -> Result<Range<u64>> {
    match address.checked_add(size).filter(|_| size > 0 && (address | size).is_multiple_of(GRANULARITY)) {
        Some(end) => Ok(address..end),
        None => invalid("addresses and sizes must be multiples of the granularity, 2 MiB"),
    }
}

impl VirtualMemory {
    pub fn is_unused(&self) -> bool {
        self.physical.is_empty()
    }

    /// To the physical memory at this address of the emulator's, through any mapping.
    pub fn permission(&self, device: u32, address: u64) -> Permission {
        let own = self.mappings.values().filter(|it| self.physical[&it.handle].allocation.device_address == address);
        own.filter_map(|it| it.access.get(&device).copied()).max().unwrap_or(Permission::None)
    }

    /// Whether some device may use the mapping at this address.
    pub fn is_accessible(&self, mapping: u64) -> bool {
        self.mappings.get(&mapping).is_some_and(|it| it.access.values().any(|&it| it != Permission::None))
    }

    fn held(&mut self, handle: u64) -> Result<&mut Physical> {
        self.physical
            .get_mut(&handle)
            .filter(|it| it.references > 0)
            .map_or(invalid("the handle was released, or never made"), Ok)
    }

    fn is_reserved(&self, address: u64) -> bool {
        self.reserved.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }
}

impl Device {
    pub(crate) fn virtual_command(&mut self, command: VirtualCommand, host: &mut dyn Host) -> Result<Reply> {
        Ok(match command {
            VirtualCommand::Reserve { size, alignment, wish } => self.reserve(size, alignment, wish)?.into(),
            VirtualCommand::Unreserve(region) => {
                let range = range_of(region)?;
                if self.virtual_memory.reserved.get(&range.start) != Some(&range.end) {
                    return invalid("no such range was reserved");
                } else if self.allocations.overlapping(range).is_some() {
                    return invalid("something is still mapped there");
                }
                self.virtual_memory.reserved.remove(&region.address);
                Reply::Done
            }
            VirtualCommand::Create { size, device } => self.create_physical(size, device)?.into(),
            VirtualCommand::Release(handle) => {
                self.virtual_memory.held(handle)?.references -= 1;
                self.release_unused(handle, host)?.into()
            }
            VirtualCommand::Retain(address) => {
                let handle = self.mapping_around(address)?.handle;
                self.virtual_memory
                    .physical
                    .entry(handle)
                    .and_modify(|it| it.references = it.references.saturating_add(1));
                handle.into()
            }
            VirtualCommand::DeviceOf(handle) => {
                u64::from(self.virtual_memory.held(handle)?.allocation.home.device).into()
            }
            VirtualCommand::Map { region, offset, handle } => self.map(region, offset, handle)?.into(),
            VirtualCommand::Unmap(region) => self.unmap(region, host)?.into(),
            VirtualCommand::SetAccess { region, device, permission } => {
                let (device, (mappings, mapped)) = (self.existing(device)?, self.mappings_in(region)?);
                if mapped != region.size {
                    return invalid("part of the range is not mapped");
                }
                self.run_pending(None, host)?;
                for address in mappings {
                    self.mapping_around(address)?.access.insert(device, permission);
                }
                Reply::Done
            }
            VirtualCommand::GetAccess { address, device } => {
                let device = self.existing(device)?;
                Reply::Value(match self.mapping_around(address)?.access.get(&device) {
                    None | Some(Permission::None) => 0,
                    Some(Permission::Read) => 1,
                    Some(Permission::ReadWrite) => 3,
                })
            }
        })
    }

    fn reserve(&mut self, size: u64, alignment: u64, wish: u64) -> Result<u64> {
        range_of(Region { address: 0, size })?;
        if alignment != 0 && !alignment.is_power_of_two() {
            return invalid("the alignment is no power of two");
        } else if size > MAX_RESERVED || alignment > MAX_RESERVED {
            return refuse(Code::MemoryAllocation, "there are not so many addresses");
        }
        let (memory, alignment) = (&mut self.virtual_memory, alignment.max(GRANULARITY));
        let end = wish.saturating_add(size);
        let is_free = memory.reserved.range(..end).next_back().is_none_or(|(_, &taken)| taken <= wish);
        let has_room = memory.room.iter().any(|room| room.start <= wish && end <= room.end);
        let mut start = wish;
        if !(is_free && has_room && wish.is_multiple_of(alignment)) {
            // Half a slot is left after it, into which it can grow.
            let slots = (size + alignment).div_ceil(SLOT) + 1;
            let first = self.emulator.reserve();
            let last = (1..slots).fold(first, |_, _| self.emulator.reserve());
            memory.room.push(first..last + SLOT / 2);
            start = first.next_multiple_of(alignment);
        }
        memory.reserved.insert(start, start + size);
        Ok(start)
    }

    fn create_physical(&mut self, size: u64, device: i32) -> Result<u64> {
        range_of(Region { address: 0, size })?;
        let home = Home { device: self.existing(device)?, pool: 0 };
        let allocation = Allocation { home, ..self.plan(Space::Device, Owner::Physical, size, None)? };
        self.place(&allocation)?;
        self.allocations.insert(allocation.clone());
        self.note_use(home.device);
        let handle = self.new_handle();
        self.virtual_memory.physical.insert(handle, Physical { allocation, references: 1 });
        Ok(handle)
    }

    fn release_unused(&mut self, handle: u64, host: &mut dyn Host) -> Result {
        let memory = &mut self.virtual_memory;
        if memory.physical[&handle].references == 0
            && memory.mappings.values().all(|it| it.handle != handle)
            && let Some(physical) = memory.physical.remove(&handle)
        {
            self.release(&physical.allocation, host)?;
        }
        Ok(())
    }

    fn map(&mut self, region: Region, offset: u64, handle: u64) -> Result {
        let (range, physical) = (range_of(region)?, self.virtual_memory.held(handle)?.allocation.clone());
        if offset != 0 || region.size != physical.region.size {
            return refuse(Code::NotSupported, "a mapping must take all of its physical memory");
        } else if !self.virtual_memory.is_reserved(range.start) || self.allocations.overlapping(range).is_some() {
            return invalid("the range is not reserved, or something is mapped there");
        }
        self.emulator.alias(region.address, physical.device_address);
        self.allocations.insert(Allocation { region, owner: Owner::Mapping, ..physical });
        self.virtual_memory.mappings.insert(region.address, Mapping { handle, access: HashMap::new() });
        Ok(())
    }

    /// It waits for all work, as a card may.
    fn unmap(&mut self, region: Region, host: &mut dyn Host) -> Result {
        let (mappings, _) = self.mappings_in(region)?;
        self.wait_for_device(Flush::Nothing, host)?;
        for address in mappings {
            self.emulator.unalias(address);
            self.allocations.remove_mapping(address);
            if let Some(mapping) = self.virtual_memory.mappings.remove(&address) {
                self.release_unused(mapping.handle, host)?;
            }
        }
        Ok(())
    }

    fn mapping_around(&mut self, address: u64) -> Result<&mut Mapping> {
        let start = self.allocations.around(address).map_or(0, |it| it.region.address);
        self.virtual_memory.mappings.get_mut(&start).map_or(invalid("nothing is mapped there"), Ok)
    }

    /// Their addresses, and their bytes in all.
    fn mappings_in(&self, region: Region) -> Result<(Vec<u64>, u64)> {
        let range = range_of(region)?;
        let cuts = |border: u64| self.allocations.around(border).is_some_and(|it| it.region.address != border);
        if !self.virtual_memory.is_reserved(range.start) || cuts(range.start) || cuts(range.end) {
            return invalid("the range is not reserved, or has only part of a mapping");
        }
        let starts: Vec<u64> = self.virtual_memory.mappings.range(range).map(|(&start, _)| start).collect();
        let bytes = starts.iter().filter_map(|&start| self.allocations.at(start)).map(|it| it.region.size).sum();
        Ok((starts, bytes))
    }
}
