//! Plain loads and stores whose lanes all fall within one object.

use warpdiff_isa::vectorised;

use super::code::Fast;
use super::gather::Gather;
use super::{Routine, local};
use crate::event::{AccessEvent, Gathered, Settled};
use crate::machine::Machine;
use crate::memory::address::{PARAMETERS, to_allocation};
use crate::memory::{Buffer, BufferId, Kind};
use crate::program::ir::{Access, Instruction, Op, Register, Source, Space};
use crate::row::{Active, ROW, Row, all_bits, each, filled, lanes_where};
use crate::value::low_bits;

pub(super) const ACCESS_FUEL: u64 = 2;

/// What a routine may take for granted, so that the compiler can leave the rest out.
#[derive(Clone, Copy)]
struct Known {
    loads: bool,
    /// The bytes of the only element.
    size: Option<usize>,
    /// It is in global memory, at a 64-bit register.
    is_global: bool,
}

vectorised! {
    pub(super) fn routine(access: &Access, address: &Source, loads: bool) -> Routine {
        macro_rules! knowing {
            ($size:expr, $is_global:expr) => {
                |machine, fast, active| {
                    run(machine, fast, active, Known { loads: LOADS, size: $size, is_global: $is_global })
                }
            };
        }
        if loads && address.register.is_none() && to_allocation(address.constant).is_some_and(|(at, _)| at == PARAMETERS) {
            return |machine, fast, active| parameter(machine, fast, active) || run(machine, fast, active, Known { loads: true, size: None, is_global: false });
        }
        let is_global = access.space == Space::Global && address.register.is_some_and(|it| it.bits == 64);
        specialised!(loads as LOADS => match (access.size, access.count) {
            (4, 1) if is_global => knowing!(Some(4), true),
            (4, 1) => knowing!(Some(4), false),
            (8, 1) => knowing!(Some(8), false),
            _ => knowing!(None, false),
        })
    }
}

#[inline(always)]
fn run(machine: &mut Machine, fast: &Fast, active: &Active, known: Known) -> bool {
    let instruction = &machine.program.code[fast.pc as usize];
    let (Op::Load(access) | Op::Store(access)) = &instruction.op else { return false };
    let (mut shaped, mut address) = (*access, instruction.sources[0]);
    if let Some(size) = known.size {
        (shaped.size, shaped.count) = (size, 1);
    }
    if known.is_global {
        (shaped.space, address.register) = (Space::Global, Some(Register { slot: fast.sources[0], bits: 64 }));
    }
    let Some(lanes) = Gather::locate(machine, fast, &shaped, &address, active, !known.loads) else { return false };
    machine.budget.surcharge += ACCESS_FUEL * shaped.count as u64;
    machine.path.frame.pc = fast.pc;
    let transfer = Transfer { instruction, access: shaped, lanes: &lanes, active };
    match lanes.buffer {
        Some(id) if known.loads => transfer.load(machine, id, access),
        Some(id) => transfer.store(machine, id, access),
        None => local::transfer(machine, &transfer),
    }
}

/// One of the kernel's, of one or two words. Those are never unset, and nothing races with them.
#[inline(always)]
fn parameter(machine: &mut Machine, fast: &Fast, active: &Active) -> bool {
    let instruction = &machine.program.code[fast.pc as usize];
    let Op::Load(Access { space: Space::Param | Space::Const, size: size @ (4 | 8), count: 1, .. }) = instruction.op
    else {
        return false;
    };
    let offset = to_allocation(instruction.sources[0].constant).and_then(|(_, offset)| usize::try_from(offset).ok());
    let parameters = &machine.memory[BufferId::Allocation(PARAMETERS)].bytes;
    let Some(bytes) = offset.filter(|offset| offset & (size - 1) == 0).and_then(|at| parameters.get(at..at + size))
    else {
        return false;
    };
    let rows = &mut machine.warp.registers.rows[machine.path.frame.base + fast.result as usize..];
    for (row, word) in rows.iter_mut().zip(bytes.as_chunks().0) {
        active.write(row, &Row([u32::from_le_bytes(*word); ROW]));
    }
    true
}

#[inline(always)]
pub(super) fn half(rows: &[Row], source: &Source, high: bool) -> Row {
    match source.register {
        Some(register) => rows[register.slot as usize + usize::from(high)],
        None => Row([(source.constant >> (32 * u32::from(high))) as u32; ROW]),
    }
}

/// At most a word of an access.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    element: usize,
    /// It is the high word of its element.
    high: bool,
    /// The bytes before it.
    pub skip: usize,
}

/// A load or store whose addresses are valid.
pub(super) struct Transfer<'a> {
    pub instruction: &'a Instruction,
    pub access: Access,
    pub lanes: &'a Gather,
    pub active: &'a Active,
}

impl Transfer<'_> {
    #[inline(always)]
    pub fn pieces(&self) -> impl Iterator<Item = Piece> + use<> {
        let (wide, size) = (usize::from(self.access.size == 8), self.access.size.min(4));
        (0..self.access.count << wide).map(move |at| Piece {
            element: at >> wide,
            high: at & wide != 0,
            skip: at * size,
        })
    }

    /// Fits a loaded piece to its register, among the rows of a frame.
    #[inline(always)]
    pub fn deliver(&self, frame: &mut [Row], piece: Piece, row: &Row) {
        let register = self.instruction.results[piece.element];
        let into = &mut frame[register.slot as usize + usize::from(piece.high)];
        if self.access.signed && self.access.size < 4 {
            let (spare, kept) = (32 - 8 * self.access.size as u32, low_bits(register.bits) as u32);
            self.active.write(into, &lanewise!(row => ((row << spare) as i32 >> spare) as u32 & kept));
        } else {
            self.active.write(into, row);
        }
    }

    /// What a store puts in a piece.
    #[inline(always)]
    pub fn stored(&self, frame: &[Row], piece: Piece) -> Row {
        half(frame, &self.instruction.sources[1 + piece.element], piece.high)
    }

    /// Where a whole row of words starts, if the access is one word after another.
    #[inline(always)]
    fn row_start(&self) -> Option<usize> {
        self.lanes.run.filter(|_| (self.access.size, self.access.count) == (4, 1)).map(|start| start as usize)
    }

    /// What it gives for lanes that take no part means nothing.
    #[inline(always)]
    pub fn read(&self, bytes: &[u8], piece: Piece) -> Row {
        match self.row_start().and_then(|start| bytes.get(start..)?.as_chunks().0.first_chunk::<ROW>()) {
            Some(words) => each(|lane| u32::from_le_bytes(words[lane])),
            None => self.lanes.read(bytes, self.access.size, piece.skip),
        }
    }

    #[inline(always)]
    fn write(&self, bytes: &mut [u8], piece: Piece, values: &Row) {
        match self.row_start().and_then(|start| bytes.get_mut(start..)?.as_chunks_mut().0.first_chunk_mut::<ROW>()) {
            Some(words) => {
                let mut row = each(|lane| u32::from_le_bytes(words[lane]));
                self.active.write(&mut row, values);
                *words = filled(|lane| row.0[lane].to_le_bytes());
            }
            None => self.lanes.write(bytes, self.access.size, piece.skip, values, self.active.mask),
        }
    }

    /// Sets each byte of the access in some marks, if the buffer has them.
    #[inline(always)]
    pub fn mark(&self, marks: &mut [u8], mark: u8) {
        match self.lanes.range(self.active.mask, self.access.bytes()) {
            _ if marks.is_empty() => {}
            Some(range) => marks[range].fill(mark),
            None => {
                for piece in self.pieces() {
                    self.write(marks, piece, &Row([u32::from_le_bytes([mark; 4]); ROW]));
                }
            }
        }
    }

    #[inline(always)]
    fn reads_unset(&self, unset: &[u8]) -> bool {
        if unset.is_empty() {
            return false;
        }
        let mut marks = 0;
        for piece in self.pieces() {
            let (row, taken) = (self.read(unset, piece), &self.active.row);
            marks |= all_bits(|lane| row.0[lane] & taken.0[lane]);
        }
        marks != 0
    }

    #[inline(always)]
    pub fn load(&self, machine: &mut Machine, id: BufferId, access: &Access) -> bool {
        if machine.launch.checks && !self.observe_load(machine, id, access) {
            return false;
        }
        self.load_bytes(machine, id);
        true
    }

    /// With no marks and no event.
    #[inline(always)]
    pub fn load_bytes(&self, machine: &mut Machine, id: BufferId) {
        let (bytes, frame) = (&machine.memory[id].bytes, &mut machine.warp.registers.rows[machine.path.frame.base..]);
        for piece in self.pieces() {
            self.deliver(frame, piece, &self.read(bytes, piece));
        }
    }

    #[inline(always)]
    pub fn store_bytes(&self, machine: &mut Machine, id: BufferId) {
        let (bytes, frame) = (&mut machine.memory[id].bytes, &machine.warp.registers.rows[machine.path.frame.base..]);
        for piece in self.pieces() {
            self.write(bytes, piece, &self.stored(frame, piece));
        }
    }

    /// False if it would read unset bits.
    #[inline(always)]
    pub fn observe_load(&self, machine: &mut Machine, id: BufferId, access: &Access) -> bool {
        let Buffer { unset, kind, .. } = &machine.memory[id];
        if self.reads_unset(unset) {
            return false;
        }
        let is_read_only = *kind == Kind::Constant || machine.memory.is_read_in_place(id);
        if machine.replay.is_on() && !is_read_only {
            machine.defer_access(self.gathered(id, access, self.active.mask), None);
            return true;
        }
        let observer = machine.observer.as_deref();
        let mut unsettled = 0;
        match observer.map_or(Settled::Everything, |it| it.settled(machine.slot, id, is_read_only)) {
            Settled::Stamped(stamps, stamp) => {
                for piece in self.pieces() {
                    let stamps = match self.row_start().and_then(|start| stamps.get(start / 4..)?.first_chunk()) {
                        Some(&stamps) => Row(stamps),
                        None => self.lanes.gather(&stamps[piece.skip / 4..], |stamp| stamp),
                    };
                    unsettled |= lanes_where(|lane| stamps.0[lane] != stamp);
                }
            }
            Settled::Nothing => unsettled = u32::MAX,
            Settled::Everything => {}
        }
        unsettled &= self.active.mask;
        unsettled == 0 || machine.emit(AccessEvent::Loads(self.gathered(id, access, unsettled))).is_ok()
    }

    #[inline(always)]
    pub fn gathered<'a>(&'a self, buffer: BufferId, access: &'a Access, lanes: u32) -> Gathered<'a> {
        Gathered { buffer, offsets: &self.lanes.offsets, run: self.lanes.run, access, lanes: lanes.into() }
    }

    #[inline(always)]
    pub fn store(&self, machine: &mut Machine, id: BufferId, access: &Access) -> bool {
        if machine.memory[id].kind == Kind::Constant || self.lanes.collides {
            return false;
        }
        if machine.launch.checks {
            let (row, same) = (self.gathered(id, access, self.active.mask), &self.unchanged(machine, id));
            if machine.replay.is_on() {
                machine.defer_access(row, Some(*same));
            } else if machine.emit(AccessEvent::Stores { row, same }).is_err() {
                return false;
            }
        }
        if machine.replay.is_on() {
            machine.save_for_undo(self.gathered(id, access, self.active.mask));
        }
        self.store_bytes(machine, id);
        let Buffer { unset, written, .. } = &mut machine.memory[id];
        self.mark(unset, 0);
        self.mark(written, u8::MAX);
        true
    }

    /// For each element, the lanes in which a store leaves it as it was.
    #[inline(always)]
    fn unchanged(&self, machine: &Machine, id: BufferId) -> [u32; 8] {
        let (mut same, kept) = ([u32::MAX; 8], low_bits(8 * self.access.size as u32) as u32);
        for piece in self.pieces() {
            let old = self.read(&machine.memory[id].bytes, piece);
            let new = self.stored(&machine.warp.registers.rows[machine.path.frame.base..], piece);
            same[piece.element] &= lanes_where(|lane| old.0[lane] == new.0[lane] & kept);
        }
        same
    }
}
