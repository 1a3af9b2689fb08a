//! The registers of a `wgmma`: its sums must be left alone until the wait that covers it, its A must not be overwritten, and
//! a `wgmma.fence` must come between other uses and it.
//!
//! PTX has endless registers, and a move between two is seldom one on a card. So a move hands on what is in flight, and only
//! an instruction that computes or stores counts as a use.

use foldhash::HashMap;

use super::findings::{Findings, Key};
use crate::lines::Line;
use crate::position::Position;
use crate::program::ir::{Instruction, Op, Register, Space};
use crate::program::units::Warpgroup;
use crate::value::{Mask, first};
use crate::{Action, Finding, FindingKind};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Sum,
    CopyOfSum,
    Factor,
}

#[derive(Clone, Copy)]
struct Held {
    role: Role,
    line: Line,
    /// The groups that were committed before its own.
    group: u32,
}

#[derive(Default)]
struct Warp {
    /// By slot.
    held: HashMap<usize, Held>,
    committed: u32,
    completed: u32,
    in_flight: Option<u32>,
    has_fenced: bool,
    /// The first use of a finished sum since the last fence.
    used_at: Option<Line>,
}

/// By resident warp.
#[derive(Default)]
pub(super) struct WgmmaRegisters(HashMap<usize, Warp>);

impl WgmmaRegisters {
    pub fn forget(&mut self, warps: std::ops::Range<usize>) {
        if !self.0.is_empty() {
            warps.for_each(|warp| drop(self.0.remove(&warp)));
        }
    }

    /// Looks at an instruction that is about to run. False if the next ones need no look.
    pub fn check(&mut self, at: &Position, lanes: Mask, findings: &mut Findings) -> bool {
        let Some(instruction) = at.outward().next() else { return false };
        let (warp, lane) = (self.0.entry(at.resident_warp).or_default(), first(lanes));
        let slot = |register: Register| at.path.frame.base + register.slot as usize;
        let mut report = |earlier: Line, what: &str, mend: &str| {
            let key = Key::new(FindingKind::Race, earlier, at.line());
            if !findings.repeats(key) {
                let sites =
                    vec![at.site(lane, Action::Uses), at.site_of(at.serial, at.thread(lane), earlier, Action::Uses)];
                findings.add(key, Finding::new(FindingKind::Race, format!("{} {what}", sites[0].who()), mend, sites));
            }
        };
        match &instruction.op {
            _ if lanes == 0 => {}
            Op::Warpgroup(Warpgroup::Fence) => (warp.has_fenced, warp.used_at) = (true, None),
            Op::Warpgroup(Warpgroup::Commit) => warp.committed += 1,
            Op::Warpgroup(Warpgroup::Wait(pending)) => {
                warp.completed = warp.completed.max(warp.committed.saturating_sub(*pending));
                warp.in_flight = warp.in_flight.filter(|&group| group >= warp.completed);
            }
            Op::Warpgroup(Warpgroup::Multiply { wgmma, a_is_tile }) => {
                let mend = "put wgmma.fence before it, after the last other use of its registers";
                if let Some(line) = warp.used_at.take().filter(|_| warp.in_flight.is_none()) {
                    report(line, "starts a wgmma with no wgmma.fence since it used the sums of the one before", mend);
                } else if !std::mem::replace(&mut warp.has_fenced, true) {
                    report(at.line(), "starts its first wgmma with no wgmma.fence before it", mend);
                }
                let [sums, factors] = wgmma.registers();
                for (index, source) in
                    instruction.sources.iter().enumerate().take(if *a_is_tile { sums } else { sums + factors })
                {
                    let held = Held {
                        role: if index < sums { Role::Sum } else { Role::Factor },
                        line: at.line(),
                        group: warp.committed,
                    };
                    warp.held.extend(source.register.map(|register| (slot(register), held)));
                }
                warp.in_flight = Some(warp.committed);
            }
            _ if is_move(instruction) => {
                let sum = instruction
                    .reads()
                    .filter_map(|it| warp.held.get(&slot(it)))
                    .find(|held| held.role != Role::Factor)
                    .copied();
                for &register in &instruction.results {
                    warp.held.remove(&slot(register));
                    warp.held.extend(sum.map(|held| (slot(register), Held { role: Role::CopyOfSum, ..held })));
                }
            }
            _ => {
                let read = instruction
                    .reads()
                    .filter_map(|it| warp.held.get(&slot(it)).copied())
                    .filter(|held| held.role != Role::Factor);
                let mut uses: Vec<_> = read.collect();
                uses.extend(
                    instruction
                        .results
                        .iter()
                        .filter_map(|&it| warp.held.remove(&slot(it)))
                        .filter(|held| held.role != Role::CopyOfSum),
                );
                for held in uses {
                    let mend = "put wgmma.commit_group and a wgmma.wait_group that covers it first, and tie the registers to \
                        that wait with an empty asm volatile so that the compiler keeps the order";
                    match (held.group >= warp.completed, held.role) {
                        (true, Role::Factor) => report(
                            held.line,
                            "overwrites a register of a wgmma's A before it has been waited for",
                            mend,
                        ),
                        (true, _) => {
                            report(held.line, "uses a register of a wgmma's sums before it has been waited for", mend)
                        }
                        (false, Role::Factor) => {}
                        (false, _) => warp.used_at = warp.used_at.or(Some(at.line())),
                    }
                }
            }
        }
        let is_needed = warp.in_flight.is_some() || warp.used_at.is_none() && !warp.held.is_empty();
        if !is_needed {
            warp.held.clear();
        }
        is_needed
    }
}

/// A call's arguments and a thread's own stack are registers too, or the assembler's business. A debug build reaches
/// its stack by generic addresses.
fn is_move(instruction: &Instruction) -> bool {
    match &instruction.op {
        Op::Move(_) | Op::Pack(_) | Op::Unpack(_) | Op::Call(_) => true,
        Op::Load(access) | Op::Store(access) => matches!(access.space, Space::Local | Space::Frame | Space::Generic),
        _ => false,
    }
}
