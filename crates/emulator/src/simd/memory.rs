//! Plain loads and stores whose lanes all fall within one object.

use super::rows::{LANE_BITS, vectorised};
use super::select::Fast;
use super::{Operands, each, lanes_where};
use crate::machine::Machine;
use crate::machine::access::Target;
use crate::machine::registers::{ROW, Row};
use crate::memory::{Buffer, BufferId, Kind};
use crate::program::ir::{Access, Instruction, Op, Source, Space};
use crate::value::{Lanes, low_bits};

const ACCESS_FUEL: u64 = 2;
/// Lanes that are gathered together. In a 2-D block so many often read one address, or a run, where the warp does not.
const GROUP: usize = 8;

#[inline(always)]
pub(super) fn half(rows: &[Row], source: &Source, high: bool) -> Row {
    match source.register {
        Some(register) => rows[register.slot as usize + usize::from(high)],
        None => Row([(source.constant >> (32 * u32::from(high))) as u32; ROW]),
    }
}

#[inline(always)]
pub(super) fn access(machine: &mut Machine, fast: &Fast, mask: u32) -> bool {
    let instruction = &machine.program.code[machine.path.frame.pc as usize];
    let (Op::Load(access) | Op::Store(access)) = &instruction.op else { return false };
    let (address, leader) = (&instruction.sources[0], mask.trailing_zeros() as usize % ROW);
    let rows = &machine.warp.registers.rows[machine.path.frame.base..];
    let (mut start, mut lanes) = (address.constant, Gather { offsets: Row::default(), uniform: true, mask });
    let mut spread = Spread::default();
    if let Some(register) = address.register {
        let is_wide = register.bits > 32;
        let (low, high) = (&rows[register.slot as usize], &rows[register.slot as usize + usize::from(is_wide)]);
        spread = Spread::measure([low, high], leader, mask, &mut lanes.offsets);
        start = start.wrapping_add(low.0[leader].into());
        if is_wide {
            // The 32-bit distances are the true ones only while no sum can carry into the high word.
            if spread.strays != 0 || address.constant.wrapping_add(1 << 30) >> 31 != 0 {
                return false;
            }
            start = start.wrapping_add(u64::from(high.0[leader]) << 32);
        }
    }
    let (buffer, offset, bounds) = match machine.target(access.space, start) {
        Target::Buffer(id, offset) => (Some(id), offset, 0..machine.memory[id].bytes.len() as i64),
        Target::Stack(byte) if access.space == Space::Frame => (None, byte, byte..byte + access.bytes() as i64),
        Target::Stack(byte) => (None, byte, machine.stack_variable(byte)),
        _ => return false,
    };
    let (lowest, highest) = (bounds.start, bounds.end - access.bytes() as i64);
    let is_inside = offset + i64::from(spread.least) >= lowest && offset + i64::from(spread.most) <= highest;
    if !is_inside || highest >= 1 << 30 || (offset as u32 | spread.bits) & (access.bytes() as u32 - 1) != 0 {
        return false;
    }
    machine.surcharge += ACCESS_FUEL * access.count as u64;
    lanes.uniform = spread.bits == 0;
    vectorised(
        #[inline(always)]
        || lanes.offsets.0.iter_mut().for_each(|apart| *apart = apart.wrapping_add(offset as u32)),
    );
    match (buffer, instruction.results.is_empty()) {
        (Some(id), false) => load(machine, fast, instruction, access, id, &lanes),
        (Some(id), true) => store(machine, instruction, access, id, &lanes),
        (None, _) => local(machine, fast, instruction, access, &lanes),
    }
}

/// How far the lanes' addresses lie from the leader's.
#[derive(Default)]
struct Spread {
    least: i32,
    most: i32,
    /// Those that are set in any distance.
    bits: u32,
    /// Not zero if a high word differs, or a low one has its top bit set.
    strays: u32,
}

impl Spread {
    /// Also writes each lane's distance. The lanes that take no part stand where the leader does.
    #[inline(always)]
    fn measure([low, high]: [&Row; 2], leader: usize, mask: u32, distances: &mut Row) -> Self {
        let (lane_bits, leading, upper) = (std::hint::black_box(&LANE_BITS), low.0[leader], high.0[leader]);
        vectorised(
            #[inline(always)]
            move || {
                let (low, high, lane_bits, mut apart) = (low.0, high.0, lane_bits.0, [0; ROW]);
                let Self { mut least, mut most, mut bits, mut strays } = Self::default();
                for lane in 0..ROW {
                    let taking = u32::from(mask & lane_bits[lane] != 0).wrapping_neg();
                    apart[lane] = low[lane].wrapping_sub(leading) & taking;
                    (least, most) = (least.min(apart[lane] as i32), most.max(apart[lane] as i32));
                    bits |= apart[lane];
                    strays |= (high[lane] ^ upper | low[lane] >> 31) & taking;
                }
                distances.0 = apart;
                Self { least, most, bits, strays }
            },
        )
    }
}

/// Offsets that are all in bounds and aligned, for the lanes outside the mask too.
struct Gather {
    offsets: Row,
    uniform: bool,
    mask: u32,
}

impl Gather {
    /// The `N` bytes at `skip` past each offset.
    #[inline(always)]
    fn read<const N: usize>(&self, bytes: &[u8], skip: usize) -> Row {
        let (items, _) = bytes[skip..].as_chunks::<N>();
        self.gather(items, |item| {
            let mut word = [0; 4];
            word[..N].copy_from_slice(&item);
            u32::from_le_bytes(word)
        })
    }

    /// The item at each offset.
    #[inline(always)]
    fn gather<T: Copy>(&self, items: &[T], word: impl Fn(T) -> u32) -> Row {
        let offsets = &self.offsets;
        if self.uniform {
            return Row([word(items[offsets.0[0] as usize / size_of::<T>()]); ROW]);
        }
        vectorised(
            #[inline(always)]
            move || {
                let (mut row, size) = (Row::default(), size_of::<T>());
                for (into, offsets) in row.0.as_chunks_mut::<GROUP>().0.iter_mut().zip(offsets.0.as_chunks::<GROUP>().0)
                {
                    let rest = &items[offsets[0] as usize / size..];
                    let steps_by = |step: usize| {
                        (0..GROUP).fold(0, |odd, at| odd | offsets[at] ^ offsets[0].wrapping_add((step * at) as u32))
                            == 0
                    };
                    match rest.first_chunk::<GROUP>() {
                        Some(run) if steps_by(size) => {
                            into.iter_mut().zip(run).for_each(|(into, item)| *into = word(*item))
                        }
                        _ if steps_by(0) => *into = [word(rest[0]); GROUP],
                        _ => {
                            into.iter_mut().zip(offsets).for_each(|(into, &at)| *into = word(items[at as usize / size]))
                        }
                    }
                }
                row
            },
        )
    }

    #[inline(always)]
    fn read_sized(&self, bytes: &[u8], size: usize, skip: usize) -> Row {
        match size {
            1 => self.read::<1>(bytes, skip),
            2 => self.read::<2>(bytes, skip),
            _ => self.read::<4>(bytes, skip),
        }
    }

    #[inline(always)]
    fn write<const N: usize>(&self, bytes: &mut [u8], skip: usize, values: &Row) {
        let (items, _) = bytes.as_chunks_mut::<N>();
        for lane in Lanes(self.mask.into()) {
            items[(self.offsets.0[lane % ROW] as usize + skip) / N]
                .copy_from_slice(&values.0[lane % ROW].to_le_bytes()[..N]);
        }
    }

    #[inline(always)]
    fn write_sized(&self, bytes: &mut [u8], size: usize, skip: usize, values: &Row) {
        match size {
            1 => self.write::<1>(bytes, skip, values),
            2 => self.write::<2>(bytes, skip, values),
            _ => self.write::<4>(bytes, skip, values),
        }
    }
}

/// The pieces of an access, of at most a word each: the element, whether it is its high word, and the bytes before it.
#[inline(always)]
fn pieces(access: &Access) -> impl Iterator<Item = (usize, bool, usize)> {
    let (wide, piece) = (usize::from(access.size == 8), access.size.min(4));
    (0..access.count << wide).map(move |at| (at >> wide, at & wide != 0, at * piece))
}

/// Fits a loaded piece to its register.
#[inline(always)]
fn deliver(
    operands: &mut Operands,
    instruction: &Instruction,
    access: &Access,
    (element, high): (usize, bool),
    mut row: Row,
) {
    let register = instruction.results[element];
    if access.signed && access.size < 4 {
        let (spare, kept) = (32 - 8 * access.size as u32, low_bits(register.bits) as u32);
        row = each(|lane| ((row.0[lane] << spare) as i32 >> spare) as u32 & kept);
    }
    operands.write(register.slot + u32::from(high), row);
}

#[inline(always)]
fn load(
    machine: &mut Machine,
    fast: &Fast,
    instruction: &Instruction,
    access: &Access,
    id: BufferId,
    lanes: &Gather,
) -> bool {
    let buffer = &machine.memory[id];
    if machine.launch.checks && buffer.kind != Kind::Constant {
        let mut unsettled = 0;
        let (stamp, settled) = (machine.settled_stamp(id), &buffer.shadow.settled);
        for (_, _, skip) in pieces(access) {
            if !buffer.unset.is_empty() && lanes.read_sized(&buffer.unset, access.size, skip) != Row::default() {
                return false;
            }
            unsettled |= match stamp.filter(|_| !settled.is_empty()) {
                Some(stamp) => {
                    let stamps = lanes.gather(&settled[skip / 4..], |stamp| stamp);
                    lanes_where(|lane| stamps.0[lane] != stamp)
                }
                None => u32::MAX,
            };
        }
        unsettled &= lanes.mask;
        if unsettled != 0 && machine.observe_loads(id, &lanes.offsets, access, unsettled.into()).is_err() {
            return false;
        }
    }
    let (bytes, whole) = (&machine.memory[id].bytes, u64::from(lanes.mask) == machine.warp.live);
    let mut operands = Operands {
        constants: &[],
        rows: &mut machine.warp.registers.rows[machine.path.frame.base..],
        fast,
        mask: lanes.mask,
        whole,
    };
    for (element, high, skip) in pieces(access) {
        deliver(&mut operands, instruction, access, (element, high), lanes.read_sized(bytes, access.size, skip));
    }
    true
}

#[inline(always)]
fn store(machine: &mut Machine, instruction: &Instruction, access: &Access, id: BufferId, lanes: &Gather) -> bool {
    // Which of two lanes wins an address follows the schedule, and the checkers compare each value with the one before.
    let may_collide = lanes_where(|lane| lanes.offsets.0[lane] <= lanes.offsets.0[lane.saturating_sub(1)])
        & lanes.mask
        & (lanes.mask - 1)
        != 0;
    let has_gap = (lanes.mask >> lanes.mask.trailing_zeros()).wrapping_add(1).count_ones() > 1;
    if machine.memory[id].kind == Kind::Constant
        || (may_collide || has_gap) && (machine.salt != 0 || machine.launch.checks) && collides(lanes)
    {
        return false;
    }
    for (element, high, skip) in pieces(access) {
        let values =
            half(&machine.warp.registers.rows[machine.path.frame.base..], &instruction.sources[1 + element], high);
        if machine.launch.checks {
            let (old, kept) = (
                lanes.read_sized(&machine.memory[id].bytes, access.size, skip),
                low_bits(8 * access.size as u32) as u32,
            );
            let mut same = lanes_where(|lane| old.0[lane] == values.0[lane] & kept);
            if access.size == 8 {
                let rows = &machine.warp.registers.rows[machine.path.frame.base..];
                let (old, new) = (
                    lanes.read::<4>(&machine.memory[id].bytes, skip ^ 4),
                    half(rows, &instruction.sources[1 + element], !high),
                );
                same &= lanes_where(|lane| old.0[lane] == new.0[lane]);
            }
            if !high
                && machine.observe_stores(id, (&lanes.offsets, skip), access, lanes.mask.into(), same.into()).is_err()
            {
                return false;
            }
        }
        let Buffer { bytes, unset, written, .. } = &mut machine.memory[id];
        lanes.write_sized(bytes, access.size, skip, &values);
        if !unset.is_empty() {
            lanes.write_sized(unset, access.size, skip, &Row::default());
        }
        if !written.is_empty() {
            lanes.write_sized(written, access.size, skip, &Row([u32::MAX; ROW]));
        }
    }
    true
}

#[inline(always)]
fn collides(lanes: &Gather) -> bool {
    let shares = |lane: usize| {
        lanes_where(|other| lanes.offsets.0[other] == lanes.offsets.0[lane % ROW]) & lanes.mask != 1 << lane
    };
    Lanes(lanes.mask.into()).any(shares)
}

/// Local memory is rows too, so lanes at one address move a row.
#[inline(always)]
fn local(machine: &mut Machine, fast: &Fast, instruction: &Instruction, access: &Access, lanes: &Gather) -> bool {
    let (base, whole) = (machine.path.frame.base, u64::from(lanes.mask) == machine.warp.live);
    let registers = &mut machine.warp.registers;
    let slot = |lane: usize, skip: usize| (lanes.offsets.0[lane % ROW] as usize + skip) / 4;
    let (is_load, field) = (!instruction.results.is_empty(), low_bits(8 * access.size.min(4) as u32) as u32);
    let shift = |lane: usize, skip: usize| (lanes.offsets.0[lane % ROW] + skip as u32) % 4 * 8;
    if machine.launch.checks && (is_load || access.size < 4) {
        for (_, _, skip) in pieces(access) {
            let is_marked = |lane: usize| registers.marked[slot(lane, skip)] >> lane & 1 != 0;
            if if lanes.uniform {
                registers.marked[slot(0, skip)] as u32 & lanes.mask != 0
            } else {
                Lanes(lanes.mask.into()).any(is_marked)
            } {
                return false;
            }
        }
    }
    for (element, high, skip) in pieces(access) {
        let rows = &mut registers.rows;
        let old = if lanes.uniform { rows[slot(0, skip)] } else { each(|lane| rows[slot(lane, skip)].0[lane]) };
        if is_load {
            let row = if access.size >= 4 { old } else { each(|lane| old.0[lane] >> shift(lane, skip) & field) };
            let mut operands = Operands { constants: &[], rows: &mut rows[base..], fast, mask: lanes.mask, whole };
            deliver(&mut operands, instruction, access, (element, high), row);
            continue;
        }
        let mut new = half(&rows[base..], &instruction.sources[1 + element], high);
        if access.size < 4 {
            new = each(|lane| old.0[lane] & !(field << shift(lane, skip)) | (new.0[lane] & field) << shift(lane, skip));
        }
        if lanes.uniform {
            super::blend(&mut rows[slot(0, skip)], &new, lanes.mask);
            registers.marked.get_mut(slot(0, skip)).into_iter().for_each(|marked| *marked &= !u64::from(lanes.mask));
        } else {
            Lanes(lanes.mask.into())
                .for_each(|lane| registers.set_word(slot(lane, skip), lane, u64::from(new.0[lane % ROW]).into()));
        }
    }
    true
}
