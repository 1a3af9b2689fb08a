//! How large a sweep's buffers may be on this machine. A launch past that is skipped before anything is allocated.

use std::fs;
use std::sync::LazyLock;

use warpdiff_repro::{Limits, Size};
use warpdiff_sandbox::Policy;

use crate::child::Card;
use crate::sweep::cores;

/// At the worst moment, between the worker and a child: the inputs twice, the expected values, and results in transit.
const COPIES: u64 = 6;
const ADDRESS_SPACE_PER_THREAD: u64 = 4 << 30;

/// The machine's, or its container's where that is less.
static MEMORY: LazyLock<u64> = LazyLock::new(|| {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let kibibytes = read("/proc/meminfo").split_whitespace().nth(1).and_then(|total| total.parse::<u64>().ok());
    let container = read("/sys/fs/cgroup/memory.max").trim().parse().ok();
    kibibytes.map(|total| total << 10).into_iter().chain(container).min().unwrap_or(8 << 30)
});

/// For all the distinct inputs of a sweep, and as much again for its outputs.
pub(crate) fn for_a_sweep() -> u64 {
    *MEMORY / 3
}

/// Whether the jobs in hand already hold as much as one sweep may, so that no other should join them.
pub(crate) fn is_crowded() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    resident.is_some_and(|kibibytes: u64| kibibytes << 10 > for_a_sweep())
}

/// What a child needs beyond its usual allowance, to hold buffers of this size and send them back.
pub(crate) fn widen(policy: &mut Policy, size: u64) {
    policy.memory += 4 * size;
    policy.frame += size as usize;
}

/// What an emulator needs to run a launch on every core. Each thread maps a copy of what the launch writes.
pub(crate) fn allow_threads(policy: &mut Policy) {
    // A thread that has been joined may be counted for a moment longer.
    policy.threads = 2 * cores() as u32;
    policy.spare_address_space = cores() as u64 * ADDRESS_SPACE_PER_THREAD;
}

/// The most that any launch's buffers hold here.
pub(crate) fn largest_launch() -> u64 {
    Limits::current().buffers.min(*MEMORY / COPIES)
}

/// Whether several emulated launches of this size may not fit at once.
pub(crate) fn is_large(size: u64) -> bool {
    size > 256 << 20
}

/// Whether buffers of this size fit on the card or, without one, on the emulator.
pub(crate) fn check(size: u64, card: Option<&Card>) -> Result<(), String> {
    let engine = match card {
        Some(card) => (card.memory / 2, "half of the card's memory is"),
        None => (Limits::current().emulated_buffers, "the emulator takes at most"),
    };
    let host = (*MEMORY / COPIES, "this machine's memory has room for");
    match [engine, host].into_iter().find(|&(most, _)| size > most) {
        Some((most, bound)) => Err(format!("the buffers hold {}, and {bound} {}", Size(size), Size(most))),
        None => Ok(()),
    }
}
