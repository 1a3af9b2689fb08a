//! The calls for memory pools, and for what graphs hold.

use warpdiff_device::{Code, Command, Failure, Location, PoolCommand};

use super::{Done, lacking};
use crate::emulated::Session;
use crate::emulated::link::Call;

/// The value of `cudaMemAllocationTypePinned`, and of `cudaMemAccessFlagsProtReadWrite`.
pub(super) const PINNED: u32 = 1;
pub(super) const READ_WRITE: u32 = 3;
const MANAGED: u32 = 2;
/// The pool's attributes up to this one are ints.
const LAST_POLICY: u32 = 3;
const LAST_GRAPH_ATTRIBUTE: u32 = 3;

impl Session {
    pub(super) fn pool_call(&mut self, call: &Call) -> Option<Done> {
        let ([a, b, c, ..], of) = (call.words, Command::Pool);
        let (attribute, is_highest) = (b as u32, b % 2 == 1);
        Some(match call.function() {
            "cudaMemPoolCreate" => self
                .pool_properties(b)
                .and_then(|(device, limit)| self.give(a, of(PoolCommand::Create { device, limit }))),
            "cudaMemPoolDestroy" => self.just(of(PoolCommand::Destroy(a))),
            "cudaDeviceGetDefaultMemPool" => {
                self.require_device(b).and_then(|device| self.give(a, of(PoolCommand::Default(device))))
            }
            "cudaDeviceGetMemPool" => {
                self.require_device(b).and_then(|device| self.give(a, of(PoolCommand::Current(device))))
            }
            "cudaDeviceSetMemPool" => {
                self.require_device(a).and_then(|device| self.just(of(PoolCommand::MakeCurrent { device, pool: b })))
            }
            "cudaMemGetDefaultMemPool" => {
                self.pool_device(b, c as u32).and_then(|device| self.give(a, of(PoolCommand::Default(device))))
            }
            "cudaMemGetMemPool" => {
                self.pool_device(b, c as u32).and_then(|device| self.give(a, of(PoolCommand::Current(device))))
            }
            "cudaMemSetMemPool" => self
                .pool_device(a, b as u32)
                .and_then(|device| self.just(of(PoolCommand::MakeCurrent { device, pool: c }))),
            "cudaMemPoolGetAttribute" if attribute <= LAST_POLICY => {
                self.give_int(c, of(PoolCommand::GetAttribute { pool: a, attribute }))
            }
            "cudaMemPoolGetAttribute" => self.give(c, of(PoolCommand::GetAttribute { pool: a, attribute })),
            "cudaMemPoolSetAttribute" => self.set_pool_attribute(a, attribute, c),
            "cudaMemPoolTrimTo" => self.just(of(PoolCommand::Trim { pool: a, keep: b })),
            "cudaMemPoolGetAccess" => self.pool_device(c, PINNED).and_then(|device| {
                let has_access = self.run(of(PoolCommand::HasAccess { pool: b, device }))?.value();
                self.put_int(a, READ_WRITE * has_access as u32)
            }),
            "cudaMemPoolSetAccess" => self.accesses(b, c).and_then(|accesses| {
                accesses.into_iter().try_for_each(|(device, flags)| {
                    self.just(of(PoolCommand::SetAccess { pool: a, device, has_access: flags != 0 }))
                })
            }),

            "cudaDeviceGetGraphMemAttribute" if attribute > LAST_GRAPH_ATTRIBUTE => {
                self.refuse(Code::InvalidValue, "there is no such attribute")
            }
            "cudaDeviceGetGraphMemAttribute" => {
                self.give(c, of(PoolCommand::GraphMemory { device: a as i32, highest: is_highest }))
            }
            "cudaDeviceSetGraphMemAttribute" => self.fields(c).and_then(|[value]| match value {
                0 if is_highest && attribute <= LAST_GRAPH_ATTRIBUTE => {
                    self.just(of(PoolCommand::ResetGraphMemory(a as i32)))
                }
                _ => self.refuse(Code::InvalidValue, "only a high-water mark can be set, and only to 0"),
            }),
            "cudaDeviceGraphMemTrim" => self.just(of(PoolCommand::TrimGraphMemory(a as i32))),
            _ => return None,
        })
    }

    /// From the address of a `cudaMemLocation`, and a `cudaMemAllocationType`.
    pub(super) fn pool_device(&mut self, location: u64, kind: u32) -> Result<i32, Failure> {
        let [location] = self.fields(location)?;
        match (kind, self.location(location)?) {
            (PINNED, Location::Device(device)) => Ok(device),
            (PINNED | MANAGED, _) => Err(lacking("pools or mappings of managed or host memory")),
            _ => self.refuse(Code::InvalidValue, "there is no such type of allocation"),
        }
    }

    /// The device and the limit in a `cudaMemPoolProps`.
    pub(super) fn pool_properties(&mut self, address: u64) -> Result<(i32, u64), Failure> {
        let [kind, _, _, limit] = self.fields(address)?;
        Ok((self.pool_device(address.wrapping_add(8), kind as u32)?, limit))
    }

    /// The device and the flags of each `cudaMemAccessDesc`.
    pub(super) fn accesses(&mut self, list: u64, count: u64) -> Result<Vec<(i32, u32)>, Failure> {
        let each = (0..count.min(super::MAX_LIST)).map(|index| list.wrapping_add(12 * index));
        each.map(|address| Ok((self.pool_device(address, PINNED)?, self.ints(address, 3)?[2]))).collect()
    }

    fn set_pool_attribute(&mut self, pool: u64, attribute: u32, place: u64) -> Done {
        let value = if attribute <= LAST_POLICY { self.ints(place, 1)?[0].into() } else { self.words(place, 1)?[0] };
        self.just(Command::Pool(PoolCommand::SetAttribute { pool, attribute, value }))
    }
}
