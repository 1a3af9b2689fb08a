//! The driver's calls for virtual memory.

use warpdiff_device::{Code, Command, Failure, GRANULARITY, Location, Permission, Region, VirtualCommand};

use super::Done;
use super::advice::word_of;
use super::pools::{PINNED, READ_WRITE};
use crate::emulated::Session;
use crate::emulated::link::Call;

impl Session {
    pub(in crate::emulated) fn virtual_memory_call(&mut self, call: &Call) -> Option<Done> {
        let ([a, b, c, d, e, ..], of) = (call.words, Command::Virtual);
        let region = Region { address: a, size: b };
        Some(match call.function() {
            "cuMemGetAllocationGranularity" => self.physical_device(b).and_then(|_| self.put_words(a, &[GRANULARITY])),
            "cuMemCreate" if d != 0 => self.refuse(Code::InvalidValue, "the flags must be 0"),
            "cuMemAddressReserve" | "cuMemMap" if e != 0 => self.refuse(Code::InvalidValue, "the flags must be 0"),
            "cuMemCreate" => {
                self.physical_device(c).and_then(|device| self.give(a, of(VirtualCommand::Create { size: b, device })))
            }
            "cuMemRelease" => self.just(of(VirtualCommand::Release(a))),
            "cuMemRetainAllocationHandle" => self.give(a, of(VirtualCommand::Retain(b))),
            "cuMemGetAllocationPropertiesFromHandle" => self.run(of(VirtualCommand::DeviceOf(b))).and_then(|device| {
                self.put_words(a, &[PINNED.into(), word_of(Location::Device(device.value() as i32)), 0, 0])
            }),
            "cuMemAddressReserve" => self.give(a, of(VirtualCommand::Reserve { size: b, alignment: c, wish: d })),
            "cuMemAddressFree" => self.just(of(VirtualCommand::Unreserve(region))),
            "cuMemMap" => self.just(of(VirtualCommand::Map { region, offset: c, handle: d })),
            "cuMemUnmap" => self.just(of(VirtualCommand::Unmap(region))),
            "cuMemSetAccess" => self.accesses(c, d).and_then(|accesses| {
                accesses.into_iter().try_for_each(|(device, flags)| {
                    let permission = match flags {
                        0 => Permission::None,
                        1 => Permission::Read,
                        READ_WRITE => Permission::ReadWrite,
                        _ => return self.refuse(Code::InvalidValue, "there are no such flags of access"),
                    };
                    self.just(of(VirtualCommand::SetAccess { region, device, permission }))
                })
            }),
            "cuMemGetAccess" => self
                .pool_device(b, PINNED)
                .and_then(|device| self.give(a, of(VirtualCommand::GetAccess { address: c, device }))),
            _ => return None,
        })
    }

    /// From a `CUmemAllocationProp`, which begins as a pool's properties do.
    fn physical_device(&mut self, properties: u64) -> Result<i32, Failure> {
        let (device, _) = self.pool_properties(properties)?;
        self.require_device(device.cast_unsigned().into())
    }
}
