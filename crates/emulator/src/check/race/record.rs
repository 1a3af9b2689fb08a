//! One remembered access, and those to a row of words side by side.

use crate::Action;
use crate::lines::Line;
use crate::program::ir::{Access, Scope, Strength};
use crate::row::{Active, ROW, Row, all_bits, lanes_where};

const THREAD_BITS: u32 = 10;
const DATA: u32 = 1 << 9;
const STANDING_SHIFT: u32 = 10;
const SPLIT: u32 = !15;
/// A record tells this many blocks apart.
pub(super) const MAX_BLOCKS: u64 = 1 << (32 - THREAD_BITS);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Current,
    /// An access by an asynchronous copy.
    InFlight,
    /// A write whose value is no longer there.
    Overwritten,
    /// A later write stands for it, except against a rival that writes the same value as that one.
    Covered,
}

/// One access to one word. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Record {
    /// The block's serial number, then the thread.
    who: u32,
    pub time: u32,
    /// From the top: the line, two bits of standing, whether it is volatile data, two bits each of scope and strength,
    /// whether it writes, and a bit for each byte.
    what: u32,
}

impl Record {
    #[inline(always)]
    pub fn new(block: u64, thread: usize, time: u32, line: Line, access: &Access, writes: bool) -> Self {
        let how = (access.scope as u32) << 7 | (access.strength as u32) << 5 | u32::from(writes) << 4;
        Self { who: (block as u32) << THREAD_BITS | thread as u32, time, what: line.0 << (32 - Line::BITS) | how }
    }

    pub fn as_volatile_data(self) -> Self {
        Self { what: self.what | DATA, ..self }
    }

    #[inline(always)]
    pub fn is_volatile_data(self) -> bool {
        self.what & DATA != 0
    }

    /// The same access by a later thread of the block, to some bytes of a word.
    #[inline(always)]
    pub fn by(self, threads_later: usize, bytes: u32) -> Self {
        Self { who: self.who + threads_later as u32, what: self.what | bytes, ..self }
    }

    /// Its part in one byte of the word, or no access.
    pub fn of_byte(self, byte: usize) -> Self {
        Self { what: self.what & (!15 | 1 << byte), ..self }
    }

    /// The mark of a split word, whose bytes have the cells at this index.
    pub fn split(index: usize) -> Self {
        Self { who: 0, time: index as u32, what: SPLIT }
    }

    /// Whether it is no access, but stands last in the cell of a split word. Its `time` is then an index.
    #[inline(always)]
    pub fn is_split(self) -> bool {
        self.what == SPLIT
    }

    /// Whether it has the same bytes, direction, strength and scope.
    #[inline(always)]
    pub fn is_like(self, other: Self) -> bool {
        (self.what ^ other.what) & ((1 << STANDING_SHIFT) - 1) == 0
    }

    #[inline(always)]
    pub fn is_within(self, other: Self) -> bool {
        self.bytes() & !other.bytes() == 0
    }

    #[inline(always)]
    pub fn block(self) -> u64 {
        (self.who >> THREAD_BITS).into()
    }

    #[inline(always)]
    pub fn thread(self) -> usize {
        self.who as usize % (1 << THREAD_BITS)
    }

    #[inline(always)]
    pub fn bytes(self) -> u32 {
        self.what & 15
    }

    #[inline(always)]
    pub fn writes(self) -> bool {
        self.what & 16 != 0
    }

    #[inline(always)]
    pub fn strength(self) -> Strength {
        [Strength::Weak, Strength::Volatile, Strength::Ordered, Strength::Atomic][self.what as usize >> 5 & 3]
    }

    #[inline(always)]
    pub fn scope(self) -> Scope {
        [Scope::Block, Scope::Cluster, Scope::Device, Scope::Device][self.what as usize >> 7 & 3]
    }

    #[inline(always)]
    pub fn standing(self) -> Standing {
        use Standing::*;
        [Current, InFlight, Overwritten, Covered][(self.what >> STANDING_SHIFT) as usize & 3]
    }

    #[inline(always)]
    pub fn now(self, standing: Standing) -> Self {
        Self { what: self.what & !(3 << STANDING_SHIFT) | (standing as u32) << STANDING_SHIFT, ..self }
    }

    pub fn is_in_flight(self) -> bool {
        self.standing() == Standing::InFlight
    }

    #[inline(always)]
    pub fn is_current_store(self) -> bool {
        self.writes() && self.strength() != Strength::Atomic && self.standing() == Standing::Current
    }

    #[inline(always)]
    pub fn is_plain_read(self) -> bool {
        self.bytes() != 0 && !self.writes() && self.strength() == Strength::Weak
    }

    #[inline(always)]
    pub fn is_device_atomic(self) -> bool {
        self.strength() == Strength::Atomic
            && self.scope() == Scope::Device
            && self.writes()
            && !self.is_volatile_data()
    }

    pub fn action(self) -> Action {
        match (self.is_in_flight(), self.writes()) {
            _ if self.strength() == Strength::Atomic => Action::Updates,
            (true, true) => Action::WritesAsynchronously,
            (true, false) => Action::ReadsAsynchronously,
            (false, true) => Action::Writes,
            (false, false) if self.strength() == Strength::Weak => Action::Reads,
            (false, false) => Action::Loads,
        }
    }

    pub fn line(self) -> Line {
        Line(self.what >> (32 - Line::BITS))
    }
}

pub(super) const CELL: usize = 4;
pub(super) type Cell = [Record; CELL];

/// One slot of the cells of 32 words.
#[derive(Clone, Copy, Default)]
pub(super) struct Records {
    who: Row,
    time: Row,
    what: Row,
}

impl Records {
    #[inline(always)]
    pub fn get(&self, word: usize) -> Record {
        Record { who: self.who.0[word % ROW], time: self.time.0[word % ROW], what: self.what.0[word % ROW] }
    }

    #[inline(always)]
    pub fn set(&mut self, word: usize, record: Record) {
        (self.who.0[word % ROW], self.time.0[word % ROW], self.what.0[word % ROW]) =
            (record.who, record.time, record.what);
    }

    /// Gives each of the words `new`, as made by its lane.
    #[inline(always)]
    pub fn set_each(&mut self, words: &Active, new: Record, lanes: &Row) {
        words.write(&mut self.who, &lanewise!(lanes => new.who.wrapping_add(lanes)));
        words.write(&mut self.time, &Row([new.time; ROW]));
        words.write(&mut self.what, &Row([new.what; ROW]));
    }

    /// Changes the words as `old` became `now`. Each keeps its thread and time.
    #[inline(always)]
    pub fn change_each(&mut self, words: &Active, old: Record, now: Record) {
        if old.what != now.what {
            words.write(&mut self.what, &Row([now.what; ROW]));
        }
    }

    /// Whether they differ only in their threads and times.
    pub fn is_even(&self) -> bool {
        all_bits(|word| self.what.0[word] ^ self.what.0[0]) == 0
    }

    pub fn has_write(&self) -> bool {
        Record { what: all_bits(|word| self.what.0[word]), ..Record::default() }.writes()
    }

    /// The words whose record is `old` but for its thread, which is as near to the word's lane as that of `old` is to `lane`:
    /// the same, of its warp, of its block, or farther. `new` is by lane 0.
    #[inline(always)]
    pub fn like(&self, old: Record, lane: usize, new: Record, lanes: &Row, width: usize) -> u32 {
        if old.bytes() == 0 {
            return lanes_where(
                #[inline(always)]
                |word| self.what.0[word] == old.what,
            );
        }
        let nearness = |who: u32, lane: u32| {
            let other = who.wrapping_sub(new.who);
            u32::from(other == lane)
                | u32::from(other < width as u32) << 1
                | u32::from((who ^ new.who) >> THREAD_BITS == 0) << 2
        };
        let wanted = nearness(old.who, lane as u32);
        lanes_where(
            #[inline(always)]
            |word| {
                (self.what.0[word] ^ old.what)
                    | (self.time.0[word] ^ old.time)
                    | (nearness(self.who.0[word], lanes.0[word]) ^ wanted)
                    == 0
            },
        )
    }
}
