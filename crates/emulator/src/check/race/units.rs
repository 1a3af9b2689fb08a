//! The accesses of asynchronous operations: bulk copies, `wgmma` and `tcgen05`.
//!
//! An operation is in flight from its issue to the wait that covers it, so no barrier orders it by itself. Its queue completes
//! in order, and a wait teaches the thread up to which ticket it has; that spreads like any other [`Knowledge`]. Each 16 bytes
//! remember the last operation that wrote them, and a few that read them since.
//!
//! In the other direction, a thread's access must come before the issue, with a `fence.proxy.async` on the way.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Races;
use super::knowledge::{Knowledge, Who};
use super::record::{Record, Standing};
use crate::check::Context;
use crate::check::findings::Key;
use crate::event::{Flow, Operation, Queue, Span, Spans, Touch, UnitEvent};
use crate::lines::Line;
use crate::memory::extent::CHUNK;
use crate::memory::{BufferId, Kind, Place};
use crate::position::{Launched, Position};
use crate::program::ir::{Access, AsyncCopy, Mbarrier, Op, Strength};
use crate::{Action, Finding, FindingKind, Suppression};

const PAGE_CHUNKS: usize = 64;
const WARPGROUP: usize = 128;
const READERS: usize = 3;
/// How far the warps of a warpgroup may be apart, in groups.
const MAX_GROUPS: usize = 64;

/// Some bytes of a chunk, and an index among the operations.
#[derive(Clone, Copy, Default)]
struct Use {
    bytes: u16,
    by: u32,
}

/// The write, then the reads.
type Chunk = [Use; 1 + READERS];

/// What operations have done to one buffer.
#[derive(Default)]
pub(crate) struct UnitShadow(HashMap<usize, Box<[Chunk; PAGE_CHUNKS]>, foldhash::fast::FixedState>);

impl UnitShadow {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn held_bytes(&self) -> usize {
        self.0.len() * size_of::<[Chunk; PAGE_CHUNKS]>()
    }

    pub fn forget(&mut self) {
        self.0.values_mut().for_each(|page| page.fill(Chunk::default()));
    }

    fn get(&self, chunk: usize) -> Chunk {
        self.0.get(&(chunk / PAGE_CHUNKS)).map_or_else(Chunk::default, |page| page[chunk % PAGE_CHUNKS])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Issued {
    queue: Queue,
    /// The number of its queue.
    pub number: usize,
    ticket: u32,
    /// Its issue, as an access to no bytes.
    pub record: Record,
}

#[derive(Default)]
pub(super) struct Units {
    issued: Vec<Issued>,
    /// By the block that owns the queue.
    numbers: HashMap<(u64, Queue), usize>,
    /// What each operation will hand to its mbarrier, by ticket.
    arrivals: HashMap<u32, Knowledge>,
    /// What a warpgroup's warps knew as they committed each group.
    groups: HashMap<usize, BTreeMap<u32, Knowledge>>,
    /// The line of each resident warp's last wait on each mbarrier.
    pub waits: HashMap<(usize, Place), Line>,
    /// The lines on which a `cp.async` starts or lands, and those on which CuTe stores.
    copy_lines: BTreeSet<Line>,
    cute_lines: BTreeSet<Line>,
}

impl Units {
    pub fn new(Launched { program, .. }: &Launched) -> Self {
        let lines = |test: fn(&Op) -> bool| {
            program.code.iter().filter(|it| program.has_units && test(&it.op)).map(|it| it.line).collect()
        };
        Self {
            copy_lines: lines(|op| {
                matches!(
                    op,
                    Op::Copy(AsyncCopy::Start { .. } | AsyncCopy::Wait(_) | AsyncCopy::WaitAll)
                        | Op::Mbarrier(Mbarrier::ArriveAfterCopies { .. }, _)
                )
            }),
            cute_lines: lines(|op| matches!(op, Op::Store(access) if access.is_cutlass)),
            ..Self::default()
        }
    }

    fn number(&mut self, at: &Position, queue: Queue) -> usize {
        let (owner, next) = (if let Queue::Mbarrier(_) = queue { 0 } else { at.serial }, self.numbers.len());
        *self.numbers.entry((owner, queue)).or_insert(next)
    }
}

impl Queue {
    fn work(self) -> &'static str {
        match self {
            Self::Mbarrier(_) | Self::BulkReads(_) | Self::BulkWrites(_) => "the copy",
            Self::Warpgroup(_) => "the wgmma",
            Self::TensorCore(_) => "the tensor core's work",
            Self::TensorLoads(_) => "the tcgen05.ld",
            Self::TensorStores(_) => "the tcgen05.st",
        }
    }

    fn wait(self) -> &'static str {
        match self {
            Self::Mbarrier(_) => "wait on the copy's mbarrier (mbarrier.try_wait, with the parity of that phase)",
            Self::BulkReads(_) => "commit the copy and wait for it with cp.async.bulk.wait_group.read",
            Self::BulkWrites(_) => "commit the copy and wait for it with cp.async.bulk.wait_group, without `.read`,",
            Self::Warpgroup(_) => "put wgmma.commit_group and a wgmma.wait_group that covers it",
            Self::TensorCore(_) => "put tcgen05.commit and a wait on its mbarrier",
            Self::TensorLoads(_) => "put tcgen05.wait::ld",
            Self::TensorStores(_) => "put tcgen05.wait::st",
        }
    }
}

impl Races<'_> {
    pub fn unit(&mut self, cx: &mut Context, event: UnitEvent) -> Flow {
        let grid = cx.shape.first_block;
        match event {
            UnitEvent::Issues(operation, spans) => return self.issue(cx, operation, spans),
            UnitEvent::WillArrive(Operation { queue, ticket, lane, .. }) => {
                let (who, known) =
                    (Who::Queue(self.units.number(cx, queue)), self.order.knowledge_of(cx.at, cx.budget, 1 << lane));
                self.units.arrivals.insert(ticket, known.with(grid, who, ticket + 1));
            }
            UnitEvent::Arrives { ticket, barrier, completes } => {
                self.order.release_phase(barrier, &self.units.arrivals.remove(&ticket).unwrap_or_default(), completes);
            }
            UnitEvent::Waits { queue, before, lanes } => {
                let who = Who::Queue(self.units.number(cx, queue));
                self.order.learn(cx, lanes, &Knowledge::default().with(grid, who, before));
            }
            UnitEvent::Commits { queue, group, before } => {
                let (number, known) =
                    (self.units.number(cx, queue), self.order.knowledge_of(cx.at, cx.budget, cx.at.live));
                let groups = self.units.groups.entry(number).or_default();
                groups.entry(group).or_default().learn(&known.with(grid, Who::Queue(number), before));
                if groups.len() > MAX_GROUPS {
                    groups.pop_first();
                }
            }
            UnitEvent::WaitsForGroup { queue, group } => {
                let number = self.units.number(cx, queue);
                let found = self
                    .units
                    .groups
                    .get(&number)
                    .filter(|_| group > 0)
                    .and_then(|groups| groups.range(group..).next());
                found.into_iter().for_each(|(_, known)| self.order.learn(cx, cx.live, known));
            }
        }
        Ok(())
    }

    fn issue(
        &mut self,
        cx: &mut Context,
        Operation { queue, ticket, lane, reduces }: Operation,
        spans: &Spans,
    ) -> Flow {
        cx.budget.hold(size_of::<Issued>())?;
        let (number, by) = (self.units.number(cx, queue), self.units.issued.len() as u32);
        let strength = if reduces { Strength::Atomic } else { Strength::Weak };
        let access = Access { strength, ..Access::by_unit(4) };
        let [reading, writing] = [(&Access::by_unit(4), false), (&access, true)]
            .map(|(access, writes)| self.record(cx, access, writes).now(Standing::InFlight));
        let issued = Issued { queue, number, ticket, record: writing.by(lane, 0) };
        self.units.issued.push(issued);
        for span in spans.iter() {
            let Some(id) = span.place.buffer.filter(|&id| cx.memory[id].kind != Kind::Constant) else {
                continue;
            };
            let (record, bytes) =
                (if span.writes { writing } else { reading }, span.place.offset..span.place.offset + span.len);
            self.shadows.open(id);
            self.note_visit(cx, id, span.place.offset / 4, issued.record, Some(issued));
            let mut passed = None;
            for word in bytes.start / 4..bytes.end.div_ceil(4) {
                let part = bytes.start.max(4 * word)..bytes.end.min(4 * word + 4);
                let new = record.by(lane, ((1 << part.len()) - 1) << (part.start % 4));
                self.follow_threads(cx, (id, word), new, queue, span, &mut passed);
                // The checks between launches read global memory's cells.
                if let BufferId::Allocation(_) = id {
                    self.observe_bytes(cx, (id, part.start, part.len()), record, lane, Touch::Landing)?;
                }
            }
            for chunk in bytes.start / CHUNK..bytes.end.div_ceil(CHUNK) {
                let part = bytes.start.max(CHUNK * chunk)..bytes.end.min(CHUNK * (chunk + 1));
                let new = Use { bytes: (((1u32 << part.len()) - 1) << (part.start % CHUNK)) as u16, by };
                self.follow_operations(cx, (id, chunk), new.bytes, record.by(lane, 0), Some((queue, span.changes)));
                self.enter_use(cx, (id, chunk), new, span.writes)?;
            }
        }
        Ok(())
    }

    fn enter_use(&mut self, cx: &mut Context, (id, chunk): (BufferId, usize), mut new: Use, writes: bool) -> Flow {
        let (shadow, issued) = (&mut self.shadows[id].units, &self.units.issued);
        let held = shadow.held_bytes();
        let uses =
            &mut shadow.0.entry(chunk / PAGE_CHUNKS).or_insert_with(|| Box::new([Chunk::default(); PAGE_CHUNKS]))
                [chunk % PAGE_CHUNKS];
        let is_same_queue =
            |old: &Use| old.bytes != 0 && issued[old.by as usize].number == issued[new.by as usize].number;
        let oldest = || (1..=READERS).min_by_key(|&at| (uses[at].bytes != 0, uses[at].by)).unwrap_or(1);
        let at = if writes { 0 } else { (1..=READERS).find(|&at| is_same_queue(&uses[at])).unwrap_or_else(oldest) };
        new.bytes |= if uses[at].by == new.by { uses[at].bytes } else { 0 };
        uses[1..].iter_mut().filter(|_| writes).for_each(|read| read.bytes &= !new.bytes);
        uses[at] = new;
        cx.budget.hold(shadow.held_bytes() - held)
    }

    /// Holds an operation's access to a word against those of threads. `passed` is the latest of these that was in order,
    /// which the next words often have too.
    fn follow_threads(
        &mut self,
        cx: &mut Context,
        (id, word): (BufferId, usize),
        new: Record,
        queue: Queue,
        span: &Span,
        passed: &mut Option<Record>,
    ) {
        let (lane, is_shared) = (new.thread() % cx.shape.width, matches!(id, BufferId::Shared(_)));
        let touch = if span.writes { Touch::Write { same_value: !span.changes } } else { Touch::Read };
        if let Some(copy) = self.shadows[id].copy_in_flight(word) {
            self.conflict(cx, (id, word), copy, new, touch);
        }
        for byte in 0..if self.shadows[id].is_split(word) { 4 } else { 1 } {
            for old in self.shadows[id].recorded_for_byte(word, byte) {
                if old.bytes() & new.bytes() == 0
                    || !(old.writes() || new.writes())
                    || old.standing() != Standing::Current
                    || *passed == Some(old)
                {
                    continue;
                }
                // A `wgmma` starts when all its warps have come to it, and so have waited for their copies. CuTe relies on that.
                let is_own_copy = queue == Queue::Warpgroup(old.thread() / WARPGROUP)
                    && old.block() == cx.serial
                    && self.units.copy_lines.contains(&old.line());
                if !is_own_copy && !self.order.is_ordered(cx, old, lane) {
                    self.conflict(cx, (id, word), old, new, touch);
                // What is stored to global memory in place depends on what was read there, which no unit can overtake.
                } else if (is_shared || old.writes() && old.strength() != Strength::Atomic)
                    && !self.order.is_fenced(cx, old, lane, is_shared)
                {
                    self.report_unfenced(cx, (id, word), old, new, queue);
                } else {
                    *passed = Some(old);
                }
            }
        }
        if is_shared && new.writes() && new.bytes() == 15 {
            self.shadows[id].forget(word..word + 1);
        }
    }

    fn report_unfenced(
        &mut self,
        cx: &mut Context,
        (id, word): (BufferId, usize),
        old: Record,
        new: Record,
        queue: Queue,
    ) {
        let (by_tensor_core, line) = (matches!(queue, Queue::Warpgroup(_) | Queue::TensorCore(_)), old.line());
        let is_plain_copy = by_tensor_core && self.units.copy_lines.contains(&line)
            || matches!(cx.outward().next().map(|it| &it.op), Some(Op::Copy(AsyncCopy::Bulk(copy))) if copy.is_memcpy_async);
        let is_cutlass = match queue {
            Queue::TensorCore(_) => self.units.cute_lines.contains(&line),
            _ => !old.writes() && cx.module.lines.is_cutlass(line),
        };
        let key = Key::new(FindingKind::Race, line, new.line());
        if cx.findings.suppresses(Suppression::CopyWithoutProxyFence, is_plain_copy)
            || cx.findings.suppresses(Suppression::CutlassWithoutProxyFence, is_cutlass)
            || cx.findings.repeats(key)
        {
            return;
        }
        let sites =
            [new, old].map(|record| cx.site_of(record.block(), record.thread(), record.line(), record.action()));
        let (variable, [issuer, other]) = (cx.variable_at(id, 4 * word as i64), &sites);
        let message = format!(
            "{} {} byte {} of `{}` after {} {} it, with no fence.proxy.async between the two",
            issuer.who(),
            issuer.action,
            variable.1,
            variable.0,
            other.who(),
            other.action
        );
        let mend = format!(
            "put fence.proxy.async{} after the ordinary {}, before the barrier that leads to {}",
            if let BufferId::Shared(_) = id { ".shared::cta" } else { ".global" },
            if old.writes() { "writes" } else { "reads" },
            queue.work()
        );
        cx.findings.add(key, Finding::new(FindingKind::Race, message, &mend, sites.into()).in_variable(Some(variable)));
    }

    pub(super) fn is_complete(&self, at: &Position, operation: &Issued, lane: usize) -> bool {
        self.order.knows(at, lane, at.shape.first_block, Who::Queue(operation.number), operation.ticket)
    }

    /// Holds a thread's access to a word against the operations.
    #[inline(never)]
    pub(super) fn check_units(&mut self, cx: &mut Context, (id, word): (BufferId, usize), new: Record) {
        self.follow_operations(cx, (id, word / 4), (new.bytes() << (word % 4 * 4)) as u16, new, None);
    }

    /// `unit` is the new access's queue, and whether it changes the bytes, unless it is a thread's.
    fn follow_operations(
        &mut self,
        cx: &mut Context,
        (id, chunk): (BufferId, usize),
        bytes: u16,
        new: Record,
        unit: Option<(Queue, bool)>,
    ) {
        let (uses, lane) = (self.shadows[id].units.get(chunk), new.thread() % cx.shape.width);
        for (at, earlier) in uses.into_iter().enumerate().take(if new.writes() { 1 + READERS } else { 1 }) {
            let Some(&old) = self.units.issued.get(earlier.by as usize).filter(|_| earlier.bytes & bytes != 0) else {
                continue;
            };
            let is_harmless = match (old.queue, unit) {
                _ if at == 0 && [old.record, new].iter().all(|it| it.strength() == Strength::Atomic) => true,
                // A tensor core takes its work in the order of its issue.
                (Queue::TensorCore(_), Some((Queue::TensorCore(_), _))) => self.order.is_ordered(cx, old.record, lane),
                (Queue::TensorLoads(one) | Queue::TensorStores(one), Some((Queue::TensorStores(other), _)))
                    if one == other =>
                {
                    true
                }
                (Queue::BulkWrites(_), Some((Queue::BulkWrites(_), changes))) => !changes,
                _ => false,
            };
            if !is_harmless && !self.is_complete(cx, &old, lane) {
                let offset = chunk * CHUNK + (earlier.bytes & bytes).trailing_zeros() as usize;
                self.report_in_flight(cx, cx.variable_at(id, offset as i64), (&old, at == 0), new);
            }
        }
    }

    #[cold]
    fn report_in_flight(
        &mut self,
        cx: &mut Context,
        variable: (String, i64),
        (old, writes): (&Issued, bool),
        new: Record,
    ) {
        let key = Key::new(FindingKind::Race, old.record.line(), new.line());
        if cx.findings.repeats(key) {
            return;
        }
        let action = if writes { Action::WritesAsynchronously } else { Action::ReadsAsynchronously };
        let sites = [(old.record, action), (new, new.action())]
            .map(|(it, action)| cx.site_of(it.block(), it.thread(), it.line(), action));
        let [issuer, other] = &sites;
        let mut message = format!(
            "{} {} byte {} of `{}` and {} {} it, before {} has been waited for",
            issuer.who(),
            issuer.action,
            variable.1,
            variable.0,
            other.who(),
            other.action,
            old.queue.work()
        );
        if let Queue::Mbarrier(barrier) = old.queue
            && let Some(wait) =
                self.units.waits.get(&(cx.resident_warp, barrier)).and_then(|&line| cx.module.lines.location(line))
        {
            message += &format!("; the wait at {wait} was passed by an earlier phase of its mbarrier");
        }
        let mend = format!("{} first, and sync after that if the threads differ", old.queue.wait());
        cx.findings.add(key, Finding::new(FindingKind::Race, message, &mend, sites.into()).in_variable(Some(variable)));
    }
}
