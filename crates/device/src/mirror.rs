//! Memory that both sides can touch. The pages that either changed are copied around each operation, and the host
//! watches the bytes that queued work may still use.

use std::ops::Range;

use crate::allocations::Allocation;
use crate::order::clock::Clock;
use crate::order::history::Touch;
use crate::{Caller, Device, Halt, Host, HostAccess, Region, Space, Use};

const PAGE: u64 = 4096;
pub(crate) const EVERYWHERE: Range<u64> = 0..u64::MAX;

impl Device {
    pub(crate) fn start_mirror(&mut self, allocation: &Allocation, host: &mut dyn Host) -> Result<(), Halt> {
        self.allocations.agreed.insert(allocation.region.address, vec![0; allocation.region.size as usize]);
        host.mirror(allocation.region, allocation.space != Space::Registered)
    }

    /// Takes in what the host has changed, and answers the bytes that differ.
    pub(crate) fn take_changes(&mut self, range: Range<u64>, host: &mut dyn Host) -> Result<Vec<Range<u64>>, Halt> {
        let mut unwatched = Vec::new();
        if self.allocations.agreed.is_empty() {
            return Ok(unwatched);
        }
        for (address, bytes) in host.changes(range)? {
            let allocation = self.allocations.around(address).cloned().ok_or(Halt::HostLost)?;
            let offset = (address - allocation.region.address) as usize;
            let agreed = self.allocations.agreed.get_mut(&allocation.region.address);
            let agreed = agreed.and_then(|all| all.get_mut(offset..offset + bytes.len())).ok_or(Halt::HostLost)?;
            if allocation.space == Space::Registered {
                for edge in shared_pages(&allocation) {
                    let edge = edge.start.max(address)..edge.end.min(address + bytes.len() as u64);
                    let differs = |at: &u64| agreed[(at - address) as usize] != bytes[(at - address) as usize];
                    unwatched.extend(edge.filter(differs).map(|at| at..at + 1));
                }
            }
            agreed.copy_from_slice(&bytes);
            self.sampler.trace((offset, &bytes));
            self.sampler.note_write();
            self.emulator.write(allocation.on_device(address), &bytes);
            self.queue.note_host_write();
        }
        Ok(unwatched)
    }

    /// The host cannot watch a page that registered memory shares with other data, so writes there are found afterwards.
    pub(crate) fn pull(&mut self, range: Range<u64>, host: &mut dyn Host) -> Result<(), Halt> {
        for bytes in self.take_changes(range, host)? {
            let region = Region { address: bytes.start, size: bytes.end - bytes.start };
            self.check_host_access(&HostAccess { region, writes: true, stack: Default::default() }, None);
        }
        Ok(())
    }

    /// A wait ends the claims of queued work, so whatever the host wrote before it must be looked at first.
    pub(crate) fn pull_unwatched(&mut self, host: &mut dyn Host) -> Result<(), Halt> {
        let busy = self.order.history.allocations().filter_map(|address| self.allocations.at(address));
        let edges: Vec<Range<u64>> = busy.filter(|it| it.space == Space::Registered).flat_map(shared_pages).collect();
        edges.into_iter().filter(|edge| !edge.is_empty()).try_for_each(|edge| self.pull(edge, host))
    }

    /// Sends the host what has changed in this part of a mirror. True if anything has.
    pub(crate) fn push(
        &mut self,
        allocation: &Allocation,
        part: Range<u64>,
        host: &mut dyn Host,
    ) -> Result<bool, Halt> {
        let (offset, len) = ((part.start - allocation.region.address) as usize, (part.end - part.start) as usize);
        let now = self.emulator.read(allocation.on_device(part.start), len).unwrap_or_default();
        let Some(agreed) = self.allocations.agreed.get_mut(&allocation.region.address) else { return Ok(false) };
        let pages = now.chunks(PAGE as usize).zip(agreed[offset..].chunks_mut(PAGE as usize));
        let mut has_changed = false;
        for (address, (now, agreed)) in part.step_by(PAGE as usize).zip(pages) {
            if *now != agreed[..now.len()] {
                agreed[..now.len()].copy_from_slice(now);
                host.update(address, now)?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// After a kernel, which may have written to any mirror.
    pub(crate) fn push_all(&mut self, host: &mut dyn Host) -> Result<(), Halt> {
        let mirrors = self.allocations.agreed.keys().filter_map(|&address| self.allocations.at(address).cloned());
        for mirror in mirrors.collect::<Vec<_>>() {
            let (address, len) = (mirror.device_address, mirror.region.size as usize);
            if let Some(changed) = self.note_unset(address, len) {
                self.emulator.write(address, &changed);
            }
            if self.push(&mirror, mirror.range(), host)? {
                self.check_seen_by_host(address, len);
            }
        }
        Ok(())
    }

    /// `function` is the clock of the host function that makes the access, if one does.
    pub(crate) fn check_host_access(&mut self, access: &HostAccess, function: Option<&Clock>) {
        let Some(allocation) = self.allocations.around(access.region.address).filter(|it| it.is_mirrored()) else {
            return;
        };
        let start = access.region.address - allocation.region.address;
        let bytes = start as usize..start.saturating_add(access.region.size).min(allocation.region.size) as usize;
        let touch = Touch::plain(allocation, if access.writes { Use::Writes } else { Use::Reads }, vec![bytes]);
        let caller = Caller { stack: access.stack.clone(), function: "".into(), ..self.caller };
        self.order.check_host(&touch, &caller, function);
    }

    pub(crate) fn renew_watches(&mut self, host: &mut dyn Host) {
        for address in self.order.history.take_changed() {
            if self.allocations.agreed.contains_key(&address) {
                host.watch(address, self.order.watch(address, None));
            }
        }
    }

    /// A host function may touch what the work before it used.
    pub(crate) fn call_host(
        &mut self,
        function: u64,
        arguments: [u64; 3],
        clock: &Clock,
        host: &mut dyn Host,
    ) -> Result<(), Halt> {
        self.pull(EVERYWHERE, host)?;
        self.deliver_printed(host)?;
        self.order.history.change_all();
        for &address in self.allocations.agreed.keys() {
            host.watch(address, self.order.watch(address, Some(clock)));
        }
        for access in host.call(function, arguments)? {
            self.check_host_access(&access, Some(clock));
        }
        self.take_changes(EVERYWHERE, host).map(drop)
    }
}

/// Its parts of the first and the last page, unless it has those to itself.
fn shared_pages(allocation: &Allocation) -> [Range<u64>; 2] {
    let Range { start, end } = allocation.range();
    let first_whole = start.checked_next_multiple_of(PAGE).unwrap_or(end).min(end);
    [start..first_whole, (end - end % PAGE).max(first_whole)..end]
}
