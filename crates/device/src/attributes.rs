//! The attributes of launches, of streams and of kernels' nodes, which share their numbers and their values.

use crate::error::{Result, refuse};
use crate::{Card, Code, Configuration, Device};

/// The values of `cudaLaunchAttributeID`.
pub mod launch_attribute {
    pub const ACCESS_WINDOW: u32 = 1;
    pub const COOPERATIVE: u32 = 2;
    pub const SYNCHRONIZATION_POLICY: u32 = 3;
    pub const CLUSTER: u32 = 4;
    pub const CLUSTER_POLICY: u32 = 5;
    pub const PROGRAMMATIC_SERIALIZATION: u32 = 6;
    pub const PROGRAMMATIC_EVENT: u32 = 7;
    pub const PRIORITY: u32 = 8;
    pub const DOMAIN_MAP: u32 = 9;
    pub const DOMAIN: u32 = 10;
    pub const PREFERRED_CLUSTER: u32 = 11;
    pub const COMPLETION_EVENT: u32 = 12;
    pub const CARVEOUT: u32 = 14;
}

use launch_attribute::*;

const STREAM_ATTRIBUTES: [u32; 5] = [ACCESS_WINDOW, SYNCHRONIZATION_POLICY, PRIORITY, DOMAIN_MAP, DOMAIN];
/// The value of `cudaAccessPropertyPersisting`.
const PERSISTING: u32 = 2;

/// As much of a `cudaLaunchAttributeValue` as any attribute uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AttributeValue(pub [u32; 8]);

impl AttributeValue {
    pub fn of(ints: &[u32]) -> Self {
        Self(std::array::from_fn(|at| ints.get(at).copied().unwrap_or(0)))
    }

    pub fn word(&self, index: usize) -> u64 {
        u64::from(self.0[2 * index + 1]) << 32 | u64::from(self.0[2 * index])
    }

    fn suits_a_stream(&self, attribute: u32, card: Card) -> bool {
        let [first, _, _, _, ratio, hit, miss, _] = self.0;
        match attribute {
            ACCESS_WINDOW => {
                let is_share = (0.0..=1.0).contains(&f32::from_bits(ratio));
                self.word(1) <= card.largest_access_window().into()
                    && is_share
                    && hit <= PERSISTING
                    && miss < PERSISTING
            }
            SYNCHRONIZATION_POLICY => (1..=4).contains(&first),
            _ => STREAM_ATTRIBUTES.contains(&attribute),
        }
    }
}

impl Configuration {
    /// The other attributes only permit or advise.
    pub fn apply(&mut self, attribute: u32, &AttributeValue([x, y, z, ..]): &AttributeValue) {
        match attribute {
            COOPERATIVE => self.cooperative = x != 0,
            PROGRAMMATIC_SERIALIZATION => self.overlaps_previous = x != 0,
            CLUSTER => self.cluster = Some([x, y, z]).filter(|&it| it != [0; 3]),
            _ => {}
        }
    }
}

impl Device {
    pub(crate) fn stream_attribute(&mut self, stream: u64, attribute: u32) -> Result<AttributeValue> {
        let stream = self.find_stream(stream)?;
        let stream = &self.streams[stream];
        let usual = match attribute {
            PRIORITY => return Ok(AttributeValue::of(&[stream.priority.cast_unsigned()])),
            SYNCHRONIZATION_POLICY => u32::MAX,
            // The remote domain is the second, where there are several.
            DOMAIN_MAP if self.settings.sm >= 90 => 1 << 8,
            _ if STREAM_ATTRIBUTES.contains(&attribute) => 0,
            _ => return refuse(Code::InvalidValue, format!("{attribute} is no attribute of a stream")),
        };
        Ok(stream.attributes.get(&attribute).copied().unwrap_or(AttributeValue::of(&[usual])))
    }

    pub(crate) fn set_stream_attribute(&mut self, stream: u64, attribute: u32, value: AttributeValue) -> Result {
        let (stream, card) = (self.find_stream(stream)?, self.card());
        if !value.suits_a_stream(attribute, card) {
            return refuse(Code::InvalidValue, format!("a stream has no attribute {attribute} with such a value"));
        } else if attribute == PRIORITY {
            self.streams[stream].priority = value.0[0].cast_signed().clamp(card.greatest_priority(), 0);
        } else {
            self.streams[stream].attributes.insert(attribute, value);
        }
        Ok(())
    }

    pub(crate) fn copy_stream_attributes(&mut self, to: u64, from: u64) -> Result {
        let (to, from) = (self.find_stream(to)?, self.find_stream(from)?);
        self.streams[to].attributes = self.streams[from].attributes.clone();
        self.streams[to].priority = self.streams[from].priority;
        Ok(())
    }
}
