//! Explains the faults that stop a kernel with or without the checkers: a bad access, a full stack, a deadlock.

use std::collections::BTreeMap;

use super::Machine;
use super::access::Target;
use crate::memory::Kind;
use crate::position::Wait;
use crate::value::first;
use crate::{Action, Finding, FindingKind, Stop, StopKind};

const NULL_PAGE: u64 = 1 << 16;
const MAX_GROUPS_NAMED: usize = 8;

impl Machine<'_> {
    #[cold]
    pub fn stack_overflow(&mut self, lane: usize, depth: usize) -> Box<Stop> {
        let (site, limit) = (self.site(lane, Action::Calls), self.launch.stack_limit);
        let message =
            format!("{} overflows its stack of {limit} bytes (cudaLimitStackSize), {depth} calls deep", site.who());
        let (location, kind) = (site.location.clone(), FindingKind::OutOfBounds);
        let mend =
            "raise the limit with cudaDeviceSetLimit(cudaLimitStackSize, ...), or use a loop in place of recursion";
        self.outcome.findings.push(Finding::new(kind, message.clone(), mend, vec![site]));
        Box::new(Stop { kind: StopKind::StackOverflow, message, location })
    }

    /// `alignment` is given if that is what is wrong.
    #[cold]
    pub fn bad_access(
        &mut self,
        target: Target,
        address: u64,
        (bytes, alignment): (usize, Option<usize>),
        lane: usize,
        writes: bool,
    ) -> Box<Stop> {
        let site = self.site(lane, if writes { Action::Writes } else { Action::Reads });
        let mut variable = None;
        let mut mend = "check the index against the length, or make the buffer as long as the launch needs";
        let is_vacant = matches!(target, Target::Buffer(id, _) if self.memory[id].kind == Kind::Vacant);
        let place = match if is_vacant { Target::Nothing } else { target } {
            Target::Buffer(id, offset) => {
                let (name, _) = variable.insert(self.position().variable_at(id, offset));
                let why = match self.memory[id].kind {
                    Kind::Freed => "has been freed".into(),
                    Kind::Barred => "this device has no access to".into(),
                    Kind::Constant if writes => "is read-only".into(),
                    Kind::Shared => format!("has {} bytes of shared memory", self.memory[id].bytes.len()),
                    _ => format!("has {} bytes", self.memory[id].bytes.len()),
                };
                format!(
                    "at byte {offset} of `{name}`{}",
                    if alignment.is_some() { String::new() } else { format!(", which {why}") }
                )
            }
            Target::Stack(byte) => {
                let nearest = self.stack_variable(byte);
                let (_, offset) = variable.insert(("local memory".into(), byte - nearest.start));
                format!("at byte {offset} of a function's {} bytes of local memory", nearest.end - nearest.start)
            }
            Target::AbsentBlock(rank) => {
                mend = "keep ranks below the cluster's size, and call cluster.sync() before a block exits";
                format!("in the shared memory of rank {rank}, which has exited or is not in the cluster")
            }
            Target::Nothing => {
                mend = "check where the pointer comes from";
                let what = if address < NULL_PAGE { "through a null pointer" } else { "in no allocation" };
                format!("at {address:#x}, {what}")
            }
        };
        let mut message =
            format!("{} {} {bytes} byte{} {place}", site.who(), site.action, if bytes == 1 { "" } else { "s" });
        let (mut kind, mut stop) = (FindingKind::OutOfBounds, StopKind::IllegalAddress);
        if let Some(alignment) = alignment {
            (kind, stop) = (FindingKind::Misaligned, StopKind::Misaligned);
            message += &format!(", an address that is not a multiple of {alignment}");
            mend = "align the variable and the offset to the size of the access, or access it in smaller pieces";
        }
        let location = site.location.clone();
        let finding = Finding::new(kind, message.clone(), mend, vec![site]).in_variable(variable);
        self.outcome.findings.push(finding);
        Box::new(Stop { kind: stop, message, location })
    }

    /// No warp of the cluster can run.
    pub fn deadlock(&mut self, cluster: usize) -> Box<Stop> {
        let mut groups = BTreeMap::new();
        for block in &self.blocks[self.shape.slots_of(cluster)] {
            for (warp, path) in block.warps.iter().flat_map(|warp| warp.paths.iter().map(move |path| (warp, path))) {
                let what = match path.wait {
                    Wait::Barrier { id, threads: 0 } => format!("at barrier {id}"),
                    Wait::Barrier { id, threads } => format!("at barrier {id} for {threads} threads"),
                    Wait::Cluster => "at the cluster's barrier".into(),
                    Wait::Warp => {
                        format!("in `{}` for the rest of their warp", self.program.code[path.frame.pc as usize].opcode)
                    }
                    Wait::Warpgroup { .. } => "in a `wgmma` for the other warps of their warpgroup".into(),
                    _ => {
                        format!("in `{}` for the lanes of their mask", self.program.code[path.frame.pc as usize].opcode)
                    }
                };
                let (line, thread) =
                    (self.launched.line_of(&path.frame), warp.index * self.shape.width + first(path.mask));
                let group = groups.entry((path.wait != Wait::Collective, line, what));
                group.or_insert_with(|| (0, self.launched.site_of(block.serial, thread, line, Action::Waits))).0 +=
                    path.mask.count_ones();
            }
        }
        let accounts = groups.iter().take(MAX_GROUPS_NAMED).map(|((_, _, what), (threads, site))| {
            let at = site.location.as_ref().map_or(String::new(), |location| format!(" ({location})"));
            format!("{threads} from {} on wait {what}{at}", site.who())
        });
        let message = format!("deadlock: {}", accounts.collect::<Vec<_>>().join("; "));
        let sites: Vec<_> = groups.values().take(2).map(|(_, site)| site.clone()).collect();
        let location = sites.first().and_then(|site| site.location.clone());
        if let Some(&(at_barrier, ..)) = groups.keys().next().filter(|_| self.launch.checks) {
            let (kind, mend) = match at_barrier {
                true => (FindingKind::BarrierDivergence, Finding::SAME_BARRIER),
                false => (
                    FindingKind::BadMask,
                    "name in the mask only the lanes that come here, as __ballot_sync before the branch gives them",
                ),
            };
            self.outcome.findings.push(Finding::new(kind, message.clone(), mend, sites));
        }
        Box::new(Stop { kind: StopKind::Deadlock, message, location })
    }
}
