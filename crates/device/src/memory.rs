//! Allocating and freeing.

use crate::allocations::{Allocation, Home, Owner};
use crate::error::{Result, refuse};
use crate::order::history::Touch;
use crate::queue::{Flush, Work};
use crate::{Code, Device, Halt, Host, Region, Space, Use, Workload};

/// More than any card has. Less, but too much for the emulator, is no error of the program's.
const BEYOND_ANY_CARD: u64 = 256 << 30;

impl Device {
    pub(crate) fn allocate(&mut self, space: Space, size: u64, name: Option<&str>, host: &mut dyn Host) -> Result<u64> {
        self.captures.forbid_unsafe(&self.caller)?;
        // A lone launch's empty buffer has an address, so that an access to it can be named.
        if size == 0 && name.is_none() {
            return Ok(0);
        }
        let allocation = self.plan(space, Owner::Caller, size, name)?;
        self.note_use(allocation.home.device);
        self.place(&allocation)?;
        if allocation.is_mirrored() {
            self.start_mirror(&allocation, host)?;
        }
        let address = allocation.region.address;
        self.allocations.insert(allocation);
        Ok(address)
    }

    /// An allocation on the current device, which is not yet placed nor in the table.
    pub(crate) fn plan(&mut self, space: Space, owner: Owner, size: u64, name: Option<&str>) -> Result<Allocation> {
        if size > BEYOND_ANY_CARD {
            return refuse(Code::MemoryAllocation, format!("{size} bytes are more than any card has"));
        }
        self.sampler.trace(size);
        let planned = self.allocations.plan(&mut self.emulator, space, owner, size)?;
        let name = name.map(str::to_owned).or_else(|| self.allocations.name_for(&self.caller.stack));
        let home = Home { device: self.ordinal(), pool: 0 };
        Ok(Allocation { name: name.map_or(planned.name, Into::into), home, ..planned })
    }

    pub(crate) fn place(&mut self, allocation: &Allocation) -> Result<(), Halt> {
        self.allocations.place(&mut self.emulator, allocation)?;
        // The host writes a mirror unseen, so nothing in one counts as unset.
        if self.settings.checks && !allocation.is_mirrored() {
            self.emulator.mark_unset(allocation.device_address);
        }
        Ok(())
    }

    pub(crate) fn preset(&mut self, address: u64, bytes: &[u8], unset: bool) -> Result {
        if self.emulator.write(address, bytes).is_none() {
            return refuse(Code::InvalidValue, "the bytes do not fit in an allocation");
        }
        if unset {
            self.emulator.mark_unset(address);
        }
        if let Workload::Launch { track_writes: true, .. } = self.settings.workload {
            self.emulator.track_writes(address);
        }
        Ok(())
    }

    pub(crate) fn register(&mut self, region: Region, host: &mut dyn Host) -> Result {
        self.captures.forbid_unsafe(&self.caller)?;
        let Some(end) = region.address.checked_add(region.size).filter(|_| region.address != 0 && region.size != 0)
        else {
            return refuse(Code::InvalidValue, "the range is empty");
        };
        if self.allocations.overlapping(region.address..end).is_some() {
            return refuse(Code::HostMemoryAlreadyRegistered, "part of the range is pinned already");
        }
        let planned = self.plan(Space::Registered, Owner::Caller, region.size, None)?;
        let allocation = Allocation { region, ..planned };
        self.place(&allocation)?;
        self.emulator.alias(region.address, allocation.device_address);
        self.start_mirror(&allocation, host)?;
        self.allocations.insert(allocation);
        Ok(())
    }

    pub(crate) fn allocation_around(&self, address: u64) -> Result<&Allocation> {
        Ok(self
            .allocations
            .around(address)
            .ok_or_else(|| Code::InvalidValue.because("the pointer is in no allocation"))?)
    }

    pub(crate) fn freeable(&self, address: u64) -> Result<Allocation> {
        match self.allocations.at(address).filter(|it| it.owner.can_free()) {
            Some(allocation) => Ok(allocation.clone()),
            None => refuse(Code::InvalidValue, "the pointer is not the start of a live allocation"),
        }
    }

    pub(crate) fn free(&mut self, space: Space, address: u64, host: &mut dyn Host) -> Result {
        self.captures.forbid_unsafe(&self.caller)?;
        if space == Space::Registered && self.allocations.around(address).is_none() {
            return refuse(Code::HostMemoryNotRegistered, "the memory was never registered");
        }
        if address == 0 {
            return Ok(());
        }
        let allocation = self.freeable(address)?;
        if allocation.space != space && (allocation.space, space) != (Space::Managed, Space::Device) {
            return refuse(Code::InvalidValue, "the memory is of another kind");
        }
        check_live(&allocation)?;
        if allocation.owner == Owner::Caller {
            self.wait_for_device(Flush::Printed, host)?;
        } else if self.settings.checks_order() {
            // Freeing stream-ordered memory waits for nothing.
            let touch = Touch::whole(&allocation, Use::Frees);
            self.order.check_host(&touch, &self.caller, None);
        }
        self.pools.give_back(&allocation);
        Ok(self.release(&allocation, host)?)
    }

    pub(crate) fn release(&mut self, allocation: &Allocation, host: &mut dyn Host) -> Result<(), Halt> {
        let address = allocation.region.address;
        self.allocations.set_live(address, false);
        self.allocations.release(&mut self.emulator, address);
        self.order.history.forget(address);
        self.advices.forget(address);
        if allocation.is_mirrored() { host.unmirror(address) } else { Ok(()) }
    }

    pub(crate) fn free_all(&mut self, device: u32, host: &mut dyn Host) -> Result<(), Halt> {
        let own = self.allocations.iter().filter(|it| it.owner.can_free() && it.home.device == device);
        let all: Vec<Allocation> = own.cloned().collect();
        all.iter().try_for_each(|allocation| self.release(allocation, host))
    }

    /// Outside a graph the memory is there at once, so that a use which comes too early is a race and not a fault.
    pub(crate) fn allocate_async(
        &mut self,
        size: u64,
        pool: Option<u64>,
        stream: u64,
        host: &mut dyn Host,
    ) -> Result<u64> {
        let stream = self.stream_for_work(stream)?;
        let owner = if self.captures.holds(stream) { Owner::Graph } else { Owner::Pool };
        if owner == Owner::Pool {
            self.captures.forbid_unsafe(&self.caller)?;
        }
        let pool = pool.unwrap_or_else(|| self.current_pool(self.streams[stream].device));
        let home = self.home_in(pool)?;
        if size == 0 {
            return Ok(0);
        }
        let allocation = Allocation { home, ..self.plan(Space::Device, owner, size, None)? };
        self.note_use(home.device);
        if owner == Owner::Pool {
            self.pools.take(pool, size)?;
            self.place(&allocation)?;
        }
        let address = allocation.region.address;
        self.allocations.insert(allocation.clone());
        self.submit(stream, Work::Allocate(allocation), host)?;
        Ok(address)
    }

    pub(crate) fn free_async(&mut self, address: u64, stream: u64, host: &mut dyn Host) -> Result {
        let stream = self.stream_for_work(stream)?;
        if address == 0 {
            return Ok(());
        }
        let is_captured = self.captures.holds(stream);
        if !is_captured {
            self.captures.forbid_unsafe(&self.caller)?;
        }
        let allocation = self.freeable(address)?;
        if matches!(allocation.space, Space::Pinned | Space::Registered) {
            return refuse(Code::InvalidValue, "the memory is of another kind");
        }
        if is_captured && allocation.owner != Owner::Graph {
            return refuse(Code::InvalidValue, "a graph can free only what a graph allocated");
        }
        if !is_captured {
            if allocation.space == Space::Managed {
                return refuse(Code::NotSupported, "managed memory cannot be freed in stream order");
            }
            check_live(&allocation)?;
            self.allocations.set_live(address, false);
            self.pools.give_back(&allocation);
        }
        self.submit(stream, Work::Free(allocation), host)
    }
}

fn check_live(allocation: &Allocation) -> Result {
    match allocation.is_live {
        true => Ok(()),
        false => refuse(Code::InvalidValue, "the memory is freed already, or its graph has not been launched"),
    }
}
