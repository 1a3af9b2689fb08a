//! The calls that advise on managed memory, prefetch it, and read that back.

use warpdiff_device::{Advice, Code, Command, Failure, LEGACY_STREAM, Location, Region, Reply, Space};

use super::Done;
use crate::emulated::Session;
use crate::emulated::link::Call;

// The values of `cudaMemLocationType`. Those after the host's are its NUMA nodes.
const ON_DEVICE: u32 = 1;
const ON_HOST: u32 = 2;
const LAST_LOCATION: u32 = 4;
// What stands for these among devices.
const CPU: i32 = -1;
pub(super) const NO_DEVICE: i32 = -2;
/// The value of `cudaMemAttachSingle`.
const ATTACH_SINGLE: u32 = 4;

/// As a `cudaMemLocation`.
pub(super) fn word_of(location: Location) -> u64 {
    match location {
        Location::Host => ON_HOST.into(),
        Location::Device(device) => u64::from(device.cast_unsigned()) << 32 | u64::from(ON_DEVICE),
    }
}

fn number_of(location: Option<Location>) -> i32 {
    match location {
        None => NO_DEVICE,
        Some(Location::Host) => CPU,
        Some(Location::Device(device)) => device,
    }
}

impl Session {
    pub(super) fn advice_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, ..] = call.words;
        let (region, has_locations) = (Region { address: a, size: b }, self.is_since_13(call));
        let as_location = |word: u64| match word as i32 {
            _ if has_locations => word,
            CPU => word_of(Location::Host),
            device => word_of(Location::Device(device)),
        };
        Some(match call.function() {
            "cudaMemAdvise" => self.advise(region, c as u32, as_location(d)),
            "cudaMemPrefetchAsync" if has_locations && d as u32 != 0 => {
                self.refuse(Code::InvalidValue, "the flags must be 0")
            }
            "cudaMemPrefetchAsync" => self.location(as_location(c)).and_then(|to| {
                self.just(Command::Prefetch { region, to, stream: call.stream(if has_locations { e } else { d }) })
            }),
            "cudaMemRangeGetAttribute" => self.range_attribute(a, b, c as u32, Region { address: d, size: e }),
            "cudaMemRangeGetAttributes" => self.range_attributes([a, b, c], d, Region { address: e, size: f }),
            "cudaStreamAttachMemAsync" => self.attach(call.stream(a), Region { address: b, size: c }, d as u32),
            _ => return None,
        })
    }

    /// From a `cudaMemLocation`.
    pub(super) fn location(&mut self, word: u64) -> Result<Location, Failure> {
        match word as u32 {
            ON_DEVICE => Ok(Location::Device((word >> 32) as i32)),
            ON_HOST..=LAST_LOCATION => Ok(Location::Host),
            _ => self.refuse(Code::InvalidValue, "there is no such type of location"),
        }
    }

    /// Each `cudaMemoryAdvise` that sets is followed by the one that takes it back.
    fn advise(&mut self, region: Region, number: u32, location: u64) -> Done {
        let (advice, location) = match number {
            1 | 2 => (Advice::ReadMostly, Location::Host),
            3 => (Advice::PreferredLocation, self.location(location)?),
            4 => (Advice::PreferredLocation, Location::Host),
            5 | 6 => self.location(location).map(|it| (Advice::AccessedBy(it), it))?,
            _ => return self.refuse(Code::InvalidValue, "there is no such advice"),
        };
        self.just(Command::Advise { region, advice, location: (number % 2 == 1).then_some(location) })
    }

    fn advised(&mut self, region: Region, advice: Advice) -> Result<Option<Location>, Failure> {
        Ok(if let Reply::Location(location) = self.run(Command::GetAdvice(region, advice))? { location } else { None })
    }

    /// By its number as a `cudaMemRangeAttribute`.
    fn range_attribute(&mut self, place: u64, bytes: u64, attribute: u32, region: Region) -> Done {
        let kind = |location: Option<Location>| location.map_or(0, |it| word_of(it) as i32);
        let values = match (attribute, bytes) {
            (1, 4) => vec![self.advised(region, Advice::ReadMostly)?.is_some().into()],
            (2 | 6, 4) => vec![number_of(self.advised(region, Advice::PreferredLocation)?)],
            (4 | 8, 4) => vec![number_of(self.advised(region, Advice::LastPrefetch)?)],
            (5, 4) => vec![kind(self.advised(region, Advice::PreferredLocation)?)],
            (7, 4) => vec![kind(self.advised(region, Advice::LastPrefetch)?)],
            (3, 4..=super::MAX_LIST) if bytes.is_multiple_of(4) => {
                let mut users = Vec::new();
                for location in (0..self.device.count() as i32).map(Location::Device).chain([Location::Host]) {
                    users.extend(self.advised(region, Advice::AccessedBy(location))?.map(|it| number_of(Some(it))));
                }
                users.resize(bytes as usize / 4, NO_DEVICE);
                users
            }
            _ => {
                return self.refuse(Code::InvalidValue, &format!("there is no attribute {attribute} of {bytes} bytes"));
            }
        };
        self.put(place, &values.into_iter().flat_map(i32::to_le_bytes).collect::<Vec<_>>())
    }

    fn range_attributes(&mut self, [places, sizes, attributes]: [u64; 3], count: u64, region: Region) -> Done {
        let (places, sizes) = (self.words(places, count)?, self.words(sizes, count)?);
        let attributes = self.ints(attributes, places.len())?;
        (0..places.len()).try_for_each(|at| self.range_attribute(places[at], sizes[at], attributes[at], region))
    }

    fn attach(&mut self, stream: u64, region: Region, flags: u32) -> Done {
        let is_whole = self.space_of(region.address)? == Some(Space::Managed)
            && (region.size == 0 || self.run(Command::RegionOfPointer(region.address))? == Reply::Region(region));
        if !is_whole {
            self.refuse(Code::InvalidValue, "the range is not the whole of an allocation of managed memory")
        } else if flags == ATTACH_SINGLE && stream == LEGACY_STREAM {
            self.refuse(Code::InvalidValue, "memory cannot be attached to the legacy stream alone")
        } else {
            self.just(Command::StreamHint(stream))
        }
    }
}
