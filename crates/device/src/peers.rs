//! Several devices: which is each thread's current one, and what each may reach of the others' memory.
//!
//! They are alike, and any two can be peers. They share one emulator, which is told at each launch what to bar.

use std::collections::{BTreeSet, HashMap};

use warpdiff_emulator::{Outcome, Permission};

use crate::allocations::{Allocation, Owner};
use crate::context_limits::ContextLimits;
use crate::error::{Result, refuse};
use crate::{Card, Code, Device};

/// How the emulator ends its account of an access that was barred.
const BARRED: &str = "this device has no access to";

/// What each device keeps for itself, beside its streams, events, memory and variables.
pub(crate) struct Context {
    pub limits: ContextLimits,
    /// Those whose memory it may use.
    peers: BTreeSet<u32>,
}

pub(crate) struct Contexts {
    all: Vec<Context>,
    /// By thread.
    current: HashMap<u64, u32>,
}

impl Context {
    fn new(card: Card) -> Self {
        Self { limits: ContextLimits::new(card), peers: BTreeSet::new() }
    }
}

impl Contexts {
    pub fn new(card: Card, count: u32) -> Self {
        Self { all: (0..count.max(1)).map(|_| Context::new(card)).collect(), current: HashMap::new() }
    }

    pub fn of(&mut self, device: u32) -> &mut Context {
        &mut self.all[device as usize]
    }

    pub fn reset(&mut self, card: Card) {
        *self.of(card.ordinal) = Context::new(card);
        self.all.iter_mut().for_each(|context| context.peers.retain(|&peer| peer != card.ordinal));
    }
}

impl Device {
    pub fn count(&self) -> u32 {
        self.contexts.all.len() as u32
    }

    /// The current device of the thread that sent the latest command.
    pub(crate) fn ordinal(&self) -> u32 {
        self.contexts.current.get(&self.caller.thread).copied().unwrap_or(0)
    }

    pub(crate) fn existing(&self, device: i32) -> Result<u32> {
        let found = u32::try_from(device).ok().filter(|&device| device < self.count());
        Ok(found.ok_or_else(|| Code::InvalidDevice.because(format!("there is no device {device}")))?)
    }

    pub(crate) fn select(&mut self, device: i32) -> Result {
        let device = self.existing(device)?;
        self.contexts.current.insert(self.caller.thread, device);
        self.observed.selected_device = true;
        Ok(())
    }

    pub(crate) fn set_peer_access(&mut self, peer: i32, is_enabled: bool) -> Result {
        let (own, peer) = (self.ordinal(), self.existing(peer)?);
        let peers = &mut self.contexts.of(own).peers;
        match is_enabled {
            true if peer == own => refuse(Code::PeerAccessUnsupported, "a device is not its own peer"),
            true if !peers.insert(peer) => {
                refuse(Code::PeerAccessAlreadyEnabled, format!("device {own} has access to device {peer} already"))
            }
            false if !peers.remove(&peer) => {
                refuse(Code::PeerAccessNotEnabled, format!("device {own} has no access to device {peer}"))
            }
            _ => Ok(()),
        }
    }

    fn permission(&self, device: u32, allocation: &Allocation) -> Permission {
        let may_use = match allocation.owner {
            Owner::Physical => return self.virtual_memory.permission(device, allocation.device_address),
            Owner::Mapping | Owner::Driver => true,
            _ if allocation.is_mirrored() || allocation.home.device == device => true,
            Owner::Pool | Owner::Graph => self.pools.admits(allocation.home.pool, device),
            _ => self.contexts.all[device as usize].peers.contains(&allocation.home.device),
        };
        if may_use { Permission::ReadWrite } else { Permission::None }
    }

    /// The allocations to which a kernel on this device has less than full access.
    pub(crate) fn restrictions(&self, device: u32) -> Vec<(u64, Permission)> {
        if self.count() == 1 && self.virtual_memory.is_unused() {
            return Vec::new();
        }
        let permissions = self.allocations.iter().map(|it| (it.device_address, self.permission(device, it)));
        permissions.filter(|&(_, permission)| permission != Permission::ReadWrite).collect()
    }

    /// Says why an access was barred, which the emulator does not know.
    pub(crate) fn explain_barred(&self, device: u32, outcome: &mut Outcome) {
        let Some(finding) = outcome.findings.iter_mut().find(|it| it.message.ends_with(BARRED)) else { return };
        let is_named = |it: &&Allocation| Some(&*it.name) == finding.variable.as_deref();
        let mut barred =
            self.allocations.iter().filter(is_named).filter(|it| self.permission(device, it) == Permission::None);
        let Some(first) = barred.next() else { return };
        // One line may allocate a buffer on each device.
        let is_certain = barred.all(|other| other.home.device == first.home.device);
        let home = if is_certain { format!("device {}", first.home.device) } else { "another device".to_owned() };
        let why = match first.owner {
            Owner::Physical => format!("device {device} has been given no access to"),
            _ => format!("is on {home}, while the kernel runs on device {device} without access to that"),
        };
        finding.mend = match first.owner {
            Owner::Physical => format!("call cuMemSetAccess for device {device} after each cuMemMap"),
            Owner::Pool | Owner::Graph => {
                format!("call cudaMemPoolSetAccess for device {device}: peer access does not cover a pool's memory")
            }
            _ => format!(
                "launch the kernel on {home}, or call cudaDeviceEnablePeerAccess for {home} while device {device} is current"
            ),
        };
        for message in outcome.stop.iter_mut().map(|stop| &mut stop.message).chain([&mut finding.message]) {
            *message = message.replace(BARRED, &why);
        }
    }
}
