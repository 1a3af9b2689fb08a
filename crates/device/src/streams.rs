//! Streams, and the order that the legacy stream keeps with the blocking ones of its device.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Index, IndexMut};

use crate::error::{Result, refuse};
use crate::order::Order;
use crate::order::clock::{Clock, Lane};
use crate::order::timeline::LaneKind;
use crate::queue::{Flush, Work};
use crate::{AttributeValue, Code, Device, Host, LEGACY_STREAM, PER_THREAD_STREAM};

const NON_BLOCKING: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StreamId {
    /// Of this device.
    Legacy(u32),
    /// The default stream of this host thread on this device.
    PerThread(u64, u32),
    Created(u64),
}

impl StreamId {
    pub fn is_legacy(self) -> bool {
        matches!(self, Self::Legacy(_))
    }
}

pub(crate) struct Stream {
    pub lane: Lane,
    pub device: u32,
    /// It waits for the legacy stream, and that for it.
    pub is_blocking: bool,
    pub priority: i32,
    pub attributes: BTreeMap<u32, AttributeValue>,
    /// Its work so far, and all that comes before that.
    pub clock: Clock,
}

impl Stream {
    pub fn blocks_on(&self) -> Option<u32> {
        self.is_blocking.then_some(self.device)
    }
}

/// The work of one device's streams, even of those that are destroyed.
#[derive(Clone, Default)]
struct DeviceClocks {
    legacy: Clock,
    blocking: Clock,
    /// Kept only where there are several devices.
    all: Clock,
    /// What all its new work follows.
    barrier: Clock,
}

pub(crate) struct Streams {
    all: HashMap<StreamId, Stream>,
    devices: Vec<DeviceClocks>,
}

impl Index<StreamId> for Streams {
    type Output = Stream;

    fn index(&self, id: StreamId) -> &Stream {
        &self.all[&id]
    }
}

impl IndexMut<StreamId> for Streams {
    fn index_mut(&mut self, id: StreamId) -> &mut Stream {
        self.all.get_mut(&id).expect("an id is found anew in each command")
    }
}

impl Streams {
    pub fn new(devices: u32) -> Self {
        Self { all: HashMap::new(), devices: vec![DeviceClocks::default(); devices as usize] }
    }

    fn add(&mut self, id: StreamId, device: u32, order: &mut Order, kind: LaneKind, priority: i32) {
        let (lane, is_blocking) =
            (order.new_lane(kind, (self.devices.len() > 1).then_some(device)), kind != LaneKind::NonBlocking);
        self.all.insert(
            id,
            Stream { lane, device, is_blocking, priority, attributes: BTreeMap::new(), clock: Clock::default() },
        );
    }

    /// Destroys those of a device, and answers them.
    pub fn reset(&mut self, device: u32) -> Vec<StreamId> {
        self.devices[device as usize] = DeviceClocks::default();
        self.all.extract_if(|_, stream| stream.device == device).map(|(id, _)| id).collect()
    }

    /// What new work in this stream must follow.
    pub fn predecessors(&self, id: StreamId) -> Clock {
        let (mut clock, device) = (self[id].clock.clone(), &self.devices[self[id].device as usize]);
        clock.join(&device.barrier);
        match id {
            StreamId::Legacy(_) => clock.join(&device.blocking),
            _ if self[id].is_blocking => clock.join(&device.legacy),
            _ => {}
        }
        clock
    }

    pub fn advance(&mut self, id: StreamId, clock: Clock, order: &Order) {
        let (ordinal, is_blocking) = (self[id].device, self[id].is_blocking);
        let device = &mut self.devices[ordinal as usize];
        if is_blocking {
            device.blocking.join(&clock);
            order.trim(&mut device.blocking);
        }
        if id.is_legacy() {
            device.legacy = clock.clone();
        }
        self.note_work(ordinal, &clock, order);
        self[id].clock = clock;
    }

    pub fn note_work(&mut self, device: u32, clock: &Clock, order: &Order) {
        if self.devices.len() > 1 {
            let all = &mut self.devices[device as usize].all;
            all.join(clock);
            order.trim(all);
        }
    }

    /// Puts the stream's next work after all that these devices have been given.
    pub fn follow_devices(&mut self, id: StreamId, devices: &[u32]) {
        for &device in devices {
            let work = self.devices[device as usize].all.clone();
            self[id].clock.join(&work);
        }
    }

    /// Puts all that these devices will be given after the stream's work so far.
    pub fn hold_devices(&mut self, id: StreamId, devices: &[u32], order: &Order) {
        let clock = self[id].clock.clone();
        for &device in devices {
            self.devices[device as usize].barrier = clock.clone();
            self.note_work(device, &clock, order);
        }
    }
}

impl Device {
    pub(crate) fn find_stream(&mut self, handle: u64) -> Result<StreamId> {
        let device = self.ordinal();
        let id = match handle {
            LEGACY_STREAM => StreamId::Legacy(device),
            PER_THREAD_STREAM => StreamId::PerThread(self.caller.thread, device),
            _ => StreamId::Created(handle),
        };
        match id {
            _ if self.streams.all.contains_key(&id) => {}
            StreamId::Legacy(_) => self.streams.add(id, device, &mut self.order, LaneKind::Legacy, 0),
            StreamId::PerThread(..) => self.streams.add(id, device, &mut self.order, LaneKind::PerThread, 0),
            StreamId::Created(_) => {
                return refuse(Code::InvalidResourceHandle, "the stream was destroyed, or never made");
            }
        }
        Ok(id)
    }

    /// The stream, unless a capture bars new work from it.
    pub(crate) fn stream_for_work(&mut self, handle: u64) -> Result<StreamId> {
        let stream = self.find_stream(handle)?;
        self.captures.forbid_legacy(stream)?;
        self.captures.forbid_invalid(stream)?;
        Ok(stream)
    }

    pub(crate) fn create_stream(&mut self, flags: u32, priority: i32) -> Result<u64> {
        let kind = match flags {
            0 => LaneKind::Blocking,
            NON_BLOCKING => LaneKind::NonBlocking,
            _ => return refuse(Code::InvalidValue, format!("{flags} is no set of a stream's flags")),
        };
        let (handle, priority) = (self.new_handle(), priority.clamp(self.card().greatest_priority(), 0));
        self.streams.add(StreamId::Created(handle), self.ordinal(), &mut self.order, kind, priority);
        Ok(handle)
    }

    /// Its work goes on.
    pub(crate) fn destroy_stream(&mut self, handle: u64) -> Result {
        let stream @ StreamId::Created(_) = self.find_stream(handle)? else {
            return refuse(Code::InvalidResourceHandle, "a default stream cannot be destroyed");
        };
        self.captures.leave(stream);
        self.streams.all.remove(&stream);
        Ok(())
    }

    pub(crate) fn synchronize_device(&mut self, host: &mut dyn Host) -> Result {
        self.captures.forbid_any()?;
        match self.count() {
            1 => self.wait_for_device(Flush::Printed, host),
            _ => self.wait_for(&self.streams.devices[self.ordinal() as usize].all.clone(), Flush::Printed, host),
        }
    }

    pub(crate) fn synchronize_stream(&mut self, handle: u64, flush: Flush, host: &mut dyn Host) -> Result {
        let stream = self.find_stream(handle)?;
        self.captures.forbid_legacy(stream)?;
        self.captures.forbid_wait(stream)?;
        self.captures.forbid_unsafe(&self.caller)?;
        // A blocking stream does not wait for legacy work that came after its own.
        let clock = match stream {
            StreamId::Legacy(_) => self.streams.predecessors(stream),
            _ => self.streams[stream].clock.clone(),
        };
        self.wait_for(&clock, flush, host)
    }

    pub(crate) fn host_function(
        &mut self,
        function: u64,
        arguments: [u64; 3],
        stream: u64,
        host: &mut dyn Host,
    ) -> Result {
        let stream = self.stream_for_work(stream)?;
        if function == 0 {
            return refuse(Code::InvalidValue, "the function is a null pointer");
        }
        self.submit(stream, Work::HostFunction { function, arguments }, host)
    }
}
