//! The calls about the device itself.

use warpdiff_device::{ATTRIBUTES, Code, Command, Failure};

use super::{Done, lacking};
use crate::emulated::Session;
use crate::emulated::link::Call;

const ALL_FLAGS: u32 = 255;
const MAP_HOST: u32 = 8;
const NAME_BYTES: usize = 256;
/// No release has an attribute with this number or a higher one.
const BEYOND_ATTRIBUTES: u32 = 256;
// The values of `cudaDeviceAttr`.
const PCI_ADDRESS: [u32; 3] = [50, 33, 34];
const LINEAR_TEXTURE_WIDTH: u32 = 69;
/// The values of `cudaFuncCachePreferEqual` and `cudaSharedMemBankSizeFourByte`.
const LAST_CACHE_CONFIG: u32 = 3;
const FOUR_BYTE_BANKS: u32 = 1;

impl Session {
    pub(super) fn device_call(&mut self, call: &Call) -> Option<Done> {
        let ([a, b, c, d, ..], card) = (call.words, self.device.card());
        Some(match call.function() {
            "cudaDeviceSynchronize" | "cudaThreadSynchronize" => self.just(Command::Synchronize),
            "cudaDeviceReset" | "cudaThreadExit" => self.just(Command::Reset),
            "cudaSetDevice" => self.select(a),
            "cudaGetDevice" => self.give_int(a, Command::CurrentDevice),
            // They are all alike.
            "cudaChooseDevice" => self.put_int(a, 0),
            "cudaInitDevice" => self.require_device(a).map(drop),
            "cudaSetValidDevices" if b as i32 <= 0 => Ok(()),
            "cudaSetValidDevices" => self.ints(a, 1).and_then(|first| self.select(first[0].into())),
            "cudaGetDeviceCount" => {
                self.log.count_devices();
                self.tell(a, self.device.count())
            }
            "cudaDriverGetVersion" | "cudaRuntimeGetVersion" => self.tell(a, self.runtime_version + card.vary(0, 1010)),
            "cudaDeviceGetAttribute" => self.attribute(a, b as u32, c),
            "cudaGetDeviceProperties" => self.properties(a, b),
            "cudaDeviceGetPCIBusId" => self.require_device(c).and_then(|device| {
                let text = self.bus_id(device);
                self.put(a, &[&text.as_bytes()[..text.len().min((b as i32).max(1) as usize - 1)], &[0]].concat())
            }),
            "cudaDeviceGetByPCIBusId" => self.find_by_bus_id(a, b),
            "cudaDeviceGetTexture1DLinearMaxWidth" => self
                .require_device(c)
                .and_then(|_| self.put_words(a, &[card.attribute(LINEAR_TEXTURE_WIDTH).unwrap_or(0).into()])),
            "cudaDeviceCanAccessPeer" => self.are_peers(b, c).and_then(|are_peers| self.tell(a, are_peers.into())),
            "cudaDeviceGetP2PAttribute" => self.peer_attribute(a, b as u32, c, d),
            "cudaDeviceEnablePeerAccess" if b as u32 != 0 => self.refuse(Code::InvalidValue, "the flags must be 0"),
            "cudaDeviceEnablePeerAccess" => self.just(Command::SetPeerAccess { peer: a as i32, is_enabled: true }),
            "cudaDeviceDisablePeerAccess" => self.just(Command::SetPeerAccess { peer: a as i32, is_enabled: false }),
            "cudaSetDeviceFlags" if a as u32 > ALL_FLAGS => self.refuse(Code::InvalidValue, "there are no such flags"),
            "cudaSetDeviceFlags" => {
                self.device_flags = a as u32;
                Ok(())
            }
            "cudaGetDeviceFlags" => self.put_int(a, self.device_flags | MAP_HOST),
            "cudaDeviceGetLimit" | "cudaThreadGetLimit" => self.give(a, Command::GetLimit(b as u32)),
            "cudaDeviceSetLimit" | "cudaThreadSetLimit" => self.just(Command::SetLimit(a as u32, b)),
            "cudaDeviceGetStreamPriorityRange" => [(a, 0), (b, card.greatest_priority())]
                .into_iter()
                .filter(|&(place, _)| place != 0)
                .try_for_each(|(place, priority)| self.put_int(place, priority.cast_unsigned())),
            "cudaDeviceSetCacheConfig" | "cudaThreadSetCacheConfig" if a as u32 > LAST_CACHE_CONFIG => {
                self.refuse(Code::InvalidValue, "there is no such preference")
            }
            "cudaDeviceSetCacheConfig" | "cudaThreadSetCacheConfig" => {
                self.cudart.cache_config = a as u32;
                self.just(Command::Hint)
            }
            "cudaDeviceGetCacheConfig" | "cudaThreadGetCacheConfig" => self.put_int(a, self.cudart.cache_config),
            "cudaDeviceGetSharedMemConfig" => self.put_int(a, FOUR_BYTE_BANKS),
            "cudaDeviceSetSharedMemConfig"
            | "cudaCtxResetPersistingL2Cache"
            | "cudaProfilerStart"
            | "cudaProfilerStop" => self.just(Command::Hint),
            _ => return None,
        })
    }

    pub(super) fn select(&mut self, device: u64) -> Done {
        self.just(Command::SelectDevice(device as i32))
    }

    pub(super) fn require_device(&mut self, device: u64) -> Result<i32, Failure> {
        self.just(Command::RequireDevice(device as i32)).map(|()| device as i32)
    }

    fn are_peers(&mut self, one: u64, other: u64) -> Result<bool, Failure> {
        Ok(self.require_device(one)? != self.require_device(other)?)
    }

    /// By its number as a `cudaDeviceP2PAttr`. The link has the first rank, and supports everything in full.
    fn peer_attribute(&mut self, place: u64, attribute: u32, one: u64, other: u64) -> Done {
        match (self.are_peers(one, other)?, attribute) {
            (false, _) => self.refuse(Code::InvalidDevice, "a device is not its own peer"),
            (_, 1 | 5) => self.tell(place, 0),
            (_, 2..=4) => self.tell(place, 1),
            _ => self.refuse(Code::InvalidValue, "there is no such attribute"),
        }
    }

    fn bus_id(&self, device: i32) -> String {
        let card = self.device.card_of(device.cast_unsigned());
        let [domain, bus, slot] = PCI_ADDRESS.map(|attribute| card.attribute(attribute).unwrap_or(0));
        format!("{domain:04X}:{bus:02X}:{slot:02X}.0")
    }

    fn find_by_bus_id(&mut self, place: u64, text: u64) -> Done {
        self.require(text)?;
        let text = self.link.read_string(text)?.to_uppercase();
        match (0..self.device.count()).find(|&device| self.bus_id(device.cast_signed()).contains(&text)) {
            _ if !text.contains(':') => self.refuse(Code::InvalidValue, "that is no PCI bus id"),
            Some(device) => self.put_int(place, device),
            None => self.refuse(Code::InvalidDevice, "no device has that PCI bus id"),
        }
    }

    fn tell(&mut self, place: u64, value: u32) -> Done {
        self.log.ask();
        self.put_int(place, value)
    }

    fn attribute(&mut self, place: u64, attribute: u32, device: u64) -> Done {
        let device = self.require_device(device)?.cast_unsigned();
        match self.device.card_of(device).attribute(attribute) {
            Some(value) => self.tell(place, value),
            None if (1..BEYOND_ATTRIBUTES).contains(&attribute) => {
                Err(lacking(&format!("device attribute {attribute}")))
            }
            None => self.refuse(Code::InvalidValue, "there is no such attribute"),
        }
    }

    /// The shim lays these out as its toolkit has them. The filler is for the fields that the device knows nothing of.
    fn properties(&mut self, place: u64, device: u64) -> Done {
        self.log.ask();
        let device = self.require_device(device)?.cast_unsigned();
        let card = self.device.card_of(device);
        let mut bytes: Vec<u8> = [card.memory(), card.vary(0, 1)].into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend((0..ATTRIBUTES).flat_map(|attribute| card.attribute(attribute).unwrap_or(0).to_le_bytes()));
        bytes.extend(card.name().bytes().chain(std::iter::repeat(0)).take(NAME_BYTES));
        self.log.name_device(card.name());
        self.put(place, &bytes)
    }
}
