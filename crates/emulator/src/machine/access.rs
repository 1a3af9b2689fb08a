//! Loads, stores and atomics, lane by lane.

use std::ops::Range;

use super::{Flow, Machine};
use crate::event::{AccessEvent, Element, SyncEvent, Touch};
use crate::memory::address::{self, LOCAL_WINDOW, SHARED_WINDOW, STACK_START};
use crate::memory::overlay::{Update, Use};
use crate::memory::{BufferId, Kind, Place};
use crate::program::ir::{Access, Instruction, Op, Scope, Source, Space, Strength};
use crate::value::{Lanes, Mask, Value};

/// The object nearest to an address, and the offset from its start, which may be out of bounds.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Buffer(BufferId, i64),
    Stack(i64),
    /// The shared memory of a block that is not in the cluster, or has exited.
    AbsentBlock(u32),
    Nothing,
}

impl Machine<'_> {
    #[inline(always)]
    pub fn target(&self, space: Space, address: u64) -> Target {
        match space {
            Space::Frame => Target::Stack(4 * self.path.frame.base as i64 + address as i64),
            Space::Shared | Space::SharedCluster => self.shared_target(address),
            Space::Generic if address::is_in(SHARED_WINDOW, address) => self.shared_target(address),
            Space::Generic if address::is_in(LOCAL_WINDOW, address) => {
                Target::Stack(i64::from(address as u32) - STACK_START as i64)
            }
            Space::Local => Target::Stack(i64::from(address as u32) - STACK_START as i64),
            Space::Param if address >> 32 == 0 => Target::Stack(address as i64 - STACK_START as i64),
            _ if !self.memory.aliases.is_empty()
                && let Some((index, offset)) = self.memory.aliased(address) =>
            {
                Target::Buffer(BufferId::Allocation(index), offset)
            }
            _ => match address::to_allocation(address) {
                Some((index, offset)) if self.memory.has_allocation(index) => {
                    Target::Buffer(BufferId::Allocation(index), offset)
                }
                _ => Target::Nothing,
            },
        }
    }

    #[inline(always)]
    fn shared_target(&self, address: u64) -> Target {
        let (rank, within) = address::split_shared(address);
        let slot = match rank {
            None => self.slot,
            Some(rank) if rank as usize >= self.shape.ranks && self.shape.ranks == 1 => return Target::Nothing,
            Some(rank) => match self.shape.slots_of(self.slot / self.shape.ranks).nth(rank as usize) {
                Some(slot) if self.blocks[slot].live_warps > 0 => slot,
                _ => return Target::AbsentBlock(rank),
            },
        };
        let Some(index) = self.program.shared_variable(within) else { return Target::Nothing };
        let offset = i64::from(within) - i64::from(self.program.shared[index].address);
        Target::Buffer(BufferId::Shared(slot * self.program.shared.len() + index), offset)
    }

    /// The bytes of the stack, nearest to `byte`, that a pointer may reach: a local variable, or what `alloca` gave.
    pub fn stack_variable(&self, byte: i64) -> Range<i64> {
        let outward = std::iter::once(&self.path.frame).chain(self.path.callers.iter().rev());
        let (mut nearest, mut distance) = (0..0, i64::MAX);
        for frame in outward {
            let (function, base) = (&self.program.functions[frame.function], 4 * frame.base);
            let fixed = function.variables.iter().map(|variable| base + variable.start..base + variable.end);
            for range in
                fixed.chain(std::iter::once(base + 4 * function.slots..4 * frame.top)).filter(|range| !range.is_empty())
            {
                let range = range.start as i64..range.end as i64;
                if range.contains(&byte) {
                    return range;
                }
                let gap = (range.start - byte).max(byte - range.end);
                if gap < distance {
                    (nearest, distance) = (range, gap);
                }
            }
        }
        nearest
    }

    /// Checks an access of `bytes`, aligned to `alignment`. A bad one stops the kernel, with or without the checkers.
    #[inline]
    pub fn locate(
        &mut self,
        space: Space,
        address: u64,
        (bytes, alignment): (usize, usize),
        lane: usize,
        writes: bool,
    ) -> Flow<Place> {
        let place = self.locate_unclaimed(space, address, (bytes, alignment), lane, writes)?;
        self.claim(place, bytes, if writes { Use::Write } else { Use::Read })?;
        Ok(place)
    }

    #[inline]
    fn locate_unclaimed(
        &mut self,
        space: Space,
        address: u64,
        (bytes, alignment): (usize, usize),
        lane: usize,
        writes: bool,
    ) -> Flow<Place> {
        let target = self.target(space, address);
        let (buffer, offset, bounds) = match target {
            Target::Buffer(id, offset) if !(writes && self.memory[id].kind == Kind::Constant) => {
                (Some(id), offset, 0..self.memory[id].bytes.len() as i64)
            }
            Target::Stack(byte) if space == Space::Frame => (None, byte, byte..i64::MAX),
            Target::Stack(byte) => (None, byte, self.stack_variable(byte)),
            _ => (None, -1, 0..0),
        };
        let inside = offset >= bounds.start && offset + bytes as i64 <= bounds.end;
        if inside && offset as usize & (alignment - 1) == 0 {
            return Ok(Place { buffer, offset: offset as usize });
        }
        Err(self.bad_access(target, address, (bytes, inside.then_some(alignment)), lane, writes))
    }

    /// Evaluates an address operand and checks the access.
    #[inline]
    pub(super) fn place_of(&mut self, source: &Source, access: &Access, lane: usize, writes: bool) -> Flow<Place> {
        let address = self.used(source, lane, "an address");
        self.locate(access.space, address, (access.bytes(), access.bytes()), lane, writes)
    }

    /// Reads without an event.
    #[inline]
    pub fn peek(&self, place: Place, size: usize, lane: usize) -> Value {
        match place.buffer {
            Some(id) => self.memory[id].load(place.offset, size),
            None => self.warp.registers.load(place.offset, size, lane),
        }
    }

    #[inline]
    pub(super) fn read(&mut self, place: Place, access: &Access, lane: usize) -> Flow<Value> {
        let value = self.peek(place, access.size, lane);
        let element = Element { place, access, lane };
        self.observed(|observer, at, budget| observer.read(at, budget, element, value)).unwrap_or(Ok(value))
    }

    #[inline]
    pub(super) fn write(&mut self, place: Place, access: &Access, lane: usize, value: Value) -> Flow {
        self.write_as(place, access, lane, value, |same_value| Touch::Write { same_value })
    }

    /// `touch` says what the write is to an observer, given whether it leaves the bytes as they were.
    #[inline]
    pub(super) fn write_as(
        &mut self,
        place: Place,
        access: &Access,
        lane: usize,
        value: Value,
        touch: impl FnOnce(bool) -> Touch,
    ) -> Flow {
        let value = value.extended(8 * access.size as u32, false);
        let old = self.peek(place, access.size, lane);
        self.changes += u64::from(old.bits != value.bits && place.buffer.is_some());
        let (element, touch) = (Element { place, access, lane }, touch(old.bits == value.bits));
        let marked = self.observed(|observer, at, budget| observer.write(at, budget, element, value, touch));
        let value = marked.unwrap_or(Ok(value))?;
        match place.buffer {
            Some(id) => self.memory[id].store(place.offset, access.size, value),
            None => self.warp.registers.store(place.offset, access.size, lane, value),
        }
        Ok(())
    }

    /// Notes what a strong read saw, to tell whether the path is only waiting.
    pub(super) fn polled(&mut self, digest: u64) {
        self.spinning |= self.warp.polls.is_spinning(self.path.frame.pc, digest);
    }

    pub(super) fn load_lanes(&mut self, instruction: &Instruction, access: &Access, mask: Mask) -> Flow {
        let mut digest = Digest::new(self.path.frame.pc);
        for lane in Lanes(mask) {
            let place = self.place_of(&instruction.sources[0], access, lane, false)?;
            // It may be waiting for another block.
            if access.strength != Strength::Weak && matches!(place.buffer, Some(BufferId::Allocation(_))) {
                self.need_whole_grid()?;
            }
            for (at, &register) in instruction.results.iter().enumerate() {
                let element = place.after(at * access.size);
                let value = if access.uses(at) {
                    self.read(element, access, lane)?
                } else {
                    self.peek(element, access.size, lane)
                };
                digest.add(place, value.bits);
                self.set(register, lane, value.extended(8 * access.size as u32, access.signed));
            }
        }
        if access.strength != Strength::Weak {
            self.polled(digest.0);
        }
        Ok(())
    }

    pub(super) fn store_lanes(&mut self, instruction: &Instruction, access: &Access, mask: Mask) -> Flow {
        if access.releases {
            self.sync(SyncEvent::Fence { lanes: mask, scope: access.scope, is_implied: true });
        }
        let changes = self.changes;
        for lane in self.in_turn(mask) {
            let place = self.place_of(&instruction.sources[0], access, lane, true)?;
            for (at, source) in instruction.sources[1..].iter().enumerate() {
                self.write(place.after(at * access.size), access, lane, self.get(source, lane))?;
            }
        }
        self.note_strong_write(access, changes);
        Ok(())
    }

    /// Only strong writes count as progress: weak ones mostly take the fast path, and the schedule must not depend on that.
    fn note_strong_write(&mut self, access: &Access, changes_before: u64) {
        if access.strength != Strength::Weak && self.changes != changes_before {
            self.strong_writes += 1;
            self.warp.polls = Default::default();
        }
    }

    pub(super) fn atomic_lanes(&mut self, instruction: &Instruction, access: &Access, mask: Mask) -> Flow {
        if access.releases {
            self.sync(SyncEvent::Fence { lanes: mask, scope: access.scope, is_implied: true });
        }
        let (mut digest, changes) = (Digest::new(self.path.frame.pc), self.changes);
        let (firsts, seconds) = instruction.sources[1..].split_at(access.count);
        let is_dropped = self.position().is_dropped();
        for lane in self.in_turn(mask) {
            let address = self.used(&instruction.sources[0], lane, "an address");
            let place = self.locate_unclaimed(access.space, address, (access.bytes(), access.bytes()), lane, true)?;
            self.claim(place, access.bytes(), Use::Update)?;
            if instruction.is_compare_and_swap() {
                self.emit(AccessEvent::Swaps(Element { place, access, lane }))?;
            }
            let in_global = matches!(place.buffer, Some(BufferId::Allocation(_)));
            let operands = |machine: &Self, at: usize| {
                [&firsts[at], seconds.get(at).unwrap_or(&firsts[at])]
                    .map(|source| machine.get(source, lane).extended(8 * access.size as u32, false))
            };
            let wide_matches = matches!(instruction.op, Op::WideAtomic(_))
                && (seconds.is_empty()
                    || (0..access.count)
                        .all(|at| self.peek(place.after(8 * at), 8, lane).bits == operands(self, at)[0].bits));
            for at in 0..access.count {
                let (place, [a, b]) = (place.after(at * access.size), operands(self, at));
                let old = self.read(place, access, lane)?;
                self.log_update(instruction, place, [old, a, b], is_dropped)?;
                let new = match &instruction.op {
                    Op::Atomic(..) if old.unset | a.unset != 0 && instruction.opcode.contains(".exch") => a,
                    // The guess was read from the word, and what was unset then may have been set since. A swap that fails
                    // has still got what it wanted if the word already holds that.
                    Op::Atomic(..) if a.unset != 0 && !seconds.is_empty() => match [a.bits, b.bits].contains(&old.bits)
                    {
                        true => Value { unset: b.unset & (old.unset | !a.unset), ..b },
                        false => old,
                    },
                    Op::Atomic(_, updates) => Value::computed_from(
                        updates[usize::from(in_global)].apply(old.bits, a.bits, b.bits),
                        [old, a, b],
                    ),
                    _ if wide_matches => b,
                    _ => old,
                };
                self.write(place, access, lane, new)?;
                digest.add(place, old.bits);
                if let Some(&register) = instruction.results.get(at) {
                    self.set(register, lane, old.extended(8 * access.size as u32, access.signed));
                }
            }
        }
        self.note_strong_write(access, changes);
        if !instruction.results.is_empty() && !is_dropped {
            self.polled(digest.0);
        }
        Ok(())
    }

    /// A part sees only its own atomics on global memory. That will do if no thread learns a result and no two can race.
    fn log_update(&mut self, instruction: &Instruction, place: Place, values: [Value; 3], is_dropped: bool) -> Flow {
        let (Some(BufferId::Allocation(index)), Some(overlay)) = (place.buffer, &mut self.memory.overlay) else {
            return Ok(());
        };
        let cannot_race =
            matches!(instruction.op, Op::Atomic(Access { scope: Scope::Device, may_be_data: false, .. }, _));
        if !(is_dropped && cannot_race) || values.iter().any(|value| value.unset != 0) {
            return self.need_whole_grid();
        }
        let (allocation, pc, [_, a, b]) = (index as u32, self.path.frame.pc, values.map(|value| value.bits));
        if overlay.log(Update { allocation, pc, offset: place.offset, operands: [a, b] }) {
            Ok(())
        } else {
            Self::refused()
        }
    }

    pub(super) fn inspect_pointer(&mut self, instruction: &Instruction, mask: Mask) {
        let own_rank = (self.slot % self.shape.ranks) as u32;
        for lane in Lanes(mask) {
            let pointer = self.get(&instruction.sources[0], lane);
            let rank = address::split_shared(pointer.bits).0.unwrap_or(own_rank);
            let is_shared = address::is_in(SHARED_WINDOW, pointer.bits);
            let bits = match (&instruction.op, self.target(Space::Generic, pointer.bits)) {
                (Op::RankOf, _) => rank.into(),
                (Op::MapToRank, _) => {
                    let rank = self.used(&instruction.sources[1], lane, "an address").min(253);
                    address::in_rank(pointer.bits, rank as usize)
                }
                (Op::IsSpace(Space::Shared), _) => (is_shared && rank == own_rank).into(),
                (Op::IsSpace(Space::SharedCluster), _) => is_shared.into(),
                (Op::IsSpace(Space::Local), target) => matches!(target, Target::Stack(_)).into(),
                (Op::IsSpace(space), Target::Buffer(id @ BufferId::Allocation(index), _)) => match space {
                    Space::Param => index == address::PARAMETERS,
                    Space::Const => index != address::PARAMETERS && self.memory[id].kind == Kind::Constant,
                    _ => index == address::PARAMETERS || self.memory[id].kind != Kind::Constant,
                }
                .into(),
                (Op::IsSpace(space), Target::Nothing) => (*space == Space::Global && !is_shared).into(),
                _ => 0,
            };
            self.set(instruction.results[0], lane, Value::computed_from(bits, [pointer]));
        }
    }
}

/// Sums up what one instruction read, in whatever order its lanes went.
pub(super) struct Digest(pub u64);

impl Digest {
    pub fn new(pc: u32) -> Self {
        Self(u64::from(pc) + 1)
    }

    #[inline]
    pub fn add(&mut self, place: Place, bits: u64) {
        let mixed = (bits ^ (place.offset as u64).rotate_left(40) ^ 0x55).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        self.0 = self.0.wrapping_add(mixed ^ mixed >> 29);
    }
}
