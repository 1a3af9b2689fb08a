//! Allocations, and the twins that managed and pinned ones have in the program's process.

use std::collections::{BTreeMap, HashMap, VecDeque};

use warpdiff_emulator::Device;

use super::Server;
use crate::End;
use crate::wire::words;

const MAX_BYTES: usize = 1 << 30;
/// The program maps a twin at the emulator's own address, and only the first addresses are ones that a process can have.
const MIRROR_SLOTS: usize = 640;
const PAGE: usize = 4096;
/// What fresh device memory holds in the varied run. In the usual one it is zero, as it mostly is on a card.
const LEFTOVER: u8 = 0x4B;

pub(super) struct Heap {
    /// The longest unused first, so that a stale pointer stays stale for as long as can be.
    slots: VecDeque<u64>,
    /// Each live allocation's size, and whether it has a slot.
    live: HashMap<u64, (usize, bool)>,
    held: usize,
    made: u64,
    /// What the program's twin of each mirrored allocation held before this launch.
    twins: BTreeMap<u64, Vec<u8>>,
}

impl Heap {
    pub fn new(device: &mut Device, varied: bool) -> Self {
        let slots = (0..MIRROR_SLOTS + usize::from(varied)).map(|_| device.reserve()).skip(varied.into()).collect();
        Self { slots, live: HashMap::new(), held: 0, made: 0, twins: BTreeMap::new() }
    }
}

impl Server {
    pub(super) fn allocate(&mut self, size: usize, mirrored: bool) -> Result<u64, End> {
        let heap = &mut self.heap;
        heap.held = heap.held.saturating_add(size);
        if heap.held > MAX_BYTES {
            return Err(End::TooHeavy(format!(
                "the program allocates more than the emulator's {} MiB",
                MAX_BYTES >> 20
            )));
        }
        self.summary.checked &= heap.held as u64 <= self.settings.checked_bytes;
        let address = if mirrored { heap.slots.pop_front() } else { Some(self.device.reserve()) };
        let address = address.ok_or_else(|| {
            End::TooHeavy(format!(
                "the program holds more than the emulator's {MIRROR_SLOTS} managed or pinned allocations"
            ))
        })?;
        heap.made += 1;
        heap.live.insert(address, (size, mirrored));
        let contents = vec![if self.settings.varied && !mirrored { LEFTOVER } else { 0 }; size];
        self.device.alloc_at(address, &format!("allocation {}", heap.made), contents);
        // The host writes a twin unseen, so nothing in one counts as unset.
        if self.summary.checked && !mirrored {
            self.device.mark_unset(address);
        }
        Ok(address)
    }

    pub(super) fn free(&mut self, address: u64) -> Option<()> {
        let (size, has_slot) = self.heap.live.remove(&address)?;
        self.heap.held -= size;
        self.heap.twins.remove(&address);
        self.heap.slots.extend(has_slot.then_some(address));
        self.device.free(address).then_some(())
    }

    pub(super) fn mirror(&mut self, address: u64, len: usize) -> Option<()> {
        self.heap.twins.insert(address, self.device.read(address, len)?.to_vec());
        Some(())
    }

    /// The program has just sent what it changed, so both sides agree.
    pub(super) fn remember_twins(&mut self) {
        for (&address, twin) in &mut self.heap.twins {
            if let Some(now) = self.device.read(address, twin.len()) {
                twin.copy_from_slice(now);
            }
        }
    }

    /// Each page that the launch changed: its allocation's address, its offset, its length and its bytes.
    pub(super) fn changed_pages(&mut self) -> Vec<u8> {
        let (mut pages, mut changed) = (Vec::new(), Vec::new());
        for (&address, twin) in &self.heap.twins {
            let (now, before) = (self.device.read(address, twin.len()).unwrap_or_default(), pages.len());
            for (index, (page, _)) in now.chunks(PAGE).zip(twin.chunks(PAGE)).enumerate().filter(|(_, (a, b))| a != b) {
                pages.extend(words([address, (index * PAGE) as u64, page.len() as u64]));
                pages.extend_from_slice(page);
            }
            changed.extend((pages.len() > before).then_some((address, twin.len())));
        }
        for (address, len) in changed {
            self.check_seen_by_host(address, len);
        }
        pages
    }

    pub(super) fn check_seen_by_host(&mut self, address: u64, len: usize) {
        if let Some(finding) = self.summary.checked.then(|| self.device.check_copy_to_host(address, len)).flatten() {
            self.note(finding);
        }
    }
}
