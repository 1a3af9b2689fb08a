//! Advice and prefetches for managed memory. They move nothing here, but are checked, and can be read back.

use std::collections::HashMap;
use std::ops::Range;

use crate::error::{Result, refuse};
use crate::queue::Work;
use crate::{Code, Device, Host, Region, Space};

const PAGE: u64 = 4096;

/// What is noted of each page. Each is a location or nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Advice {
    /// Any location stands for yes.
    ReadMostly,
    PreferredLocation,
    AccessedBy(Location),
    LastPrefetch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Host,
    Device(i32),
}

/// Later ones override earlier ones.
type Changes = Vec<(Range<u64>, Option<Location>)>;

/// By allocation.
#[derive(Default)]
pub(crate) struct Advices(HashMap<u64, HashMap<Advice, Changes>>);

impl Advices {
    pub fn forget(&mut self, allocation: u64) {
        self.0.remove(&allocation);
    }
}

impl Device {
    /// The allocation's address, and the pages.
    fn managed_pages(&self, Region { address, size }: Region) -> Result<(u64, Range<u64>)> {
        let end = address.saturating_add(size);
        match self.allocations.around(address).filter(|it| it.space == Space::Managed) {
            Some(it) if size > 0 && end <= it.range().end => {
                Ok((it.region.address, address / PAGE..end.div_ceil(PAGE)))
            }
            _ => refuse(Code::InvalidValue, "the range is empty, or not all in one allocation of managed memory"),
        }
    }

    fn require_location(&self, location: Option<Location>) -> Result {
        if let Some(Location::Device(device)) = location { self.existing(device).map(drop) } else { Ok(()) }
    }

    pub(crate) fn advise(&mut self, region: Region, advice: Advice, location: Option<Location>) -> Result {
        let (allocation, pages) = self.managed_pages(region)?;
        self.require_location(location).or_else(|_| refuse(Code::InvalidValue, "there is no such device"))?;
        let changes = self.advices.0.entry(allocation).or_default().entry(advice).or_default();
        changes.retain(|(old, _)| old.start < pages.start || old.end > pages.end);
        changes.push((pages, location));
        Ok(())
    }

    /// None unless all its pages have the same.
    pub(crate) fn advice(&self, region: Region, advice: Advice) -> Result<Option<Location>> {
        let (allocation, pages) = self.managed_pages(region)?;
        let Some(changes) = self.advices.0.get(&allocation).and_then(|all| all.get(&advice)) else { return Ok(None) };
        let at = |page: u64| changes.iter().rev().find(|(range, _)| range.contains(&page)).and_then(|&(_, it)| it);
        let mut borders =
            changes.iter().flat_map(|(range, _)| [range.start, range.end]).filter(|page| pages.contains(page));
        Ok(at(pages.start).filter(|&first| borders.all(|page| at(page) == Some(first))))
    }

    pub(crate) fn prefetch(&mut self, region: Region, to: Location, stream: u64, host: &mut dyn Host) -> Result {
        let stream = self.stream_for_work(stream)?;
        self.require_location(Some(to))?;
        self.advise(region, Advice::LastPrefetch, Some(to))?;
        self.submit(stream, Work::Marker, host)
    }
}
