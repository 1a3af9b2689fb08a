//! Plain loads and stores whose lanes all fall within one object, and shuffles of a whole warp.

use super::select::Fast;
use super::{Operands, each, lanes_where};
use crate::machine::access::Target;
use crate::machine::registers::{ROW, Row};
use crate::machine::{Machine, shuffle_source};
use crate::memory::{Buffer, BufferId, Kind};
use crate::program::ir::{Access, Instruction, Op, Shuffle, Source, Space};
use crate::value::{Lanes, low_bits};

const ACCESS_FUEL: u64 = 2;

#[inline(always)]
fn half(rows: &[Row], source: &Source, high: bool) -> Row {
    match source.register {
        Some(register) => rows[register.slot as usize + usize::from(high)],
        None => Row([(source.constant >> (32 * u32::from(high))) as u32; ROW]),
    }
}

#[inline(always)]
fn all_bits(row: Row) -> u32 {
    row.0.iter().fold(0, |all, bits| all | bits)
}

#[inline(always)]
pub(super) fn access(machine: &mut Machine, fast: &Fast, mask: u32) -> bool {
    let instruction = &machine.program.code[machine.path.frame.pc as usize];
    let (Op::Load(access) | Op::Store(access)) = &instruction.op else { return false };
    let (address, leader) = (&instruction.sources[0], mask.trailing_zeros() as usize % ROW);
    let rows = &machine.warp.registers.rows[machine.path.frame.base..];
    // Each lane's distance from the leader; the lanes that take no part stand where it does.
    let (mut start, mut apart) = (address.constant, Row::default());
    if let Some(register) = address.register {
        let distances = |row: &Row| {
            each(
                #[inline(always)]
                |lane| if mask & 1 << lane != 0 { row.0[lane].wrapping_sub(row.0[leader]) } else { 0 },
            )
        };
        let low = &rows[register.slot as usize];
        (start, apart) = (start.wrapping_add(low.0[leader].into()), distances(low));
        if register.bits > 32 {
            let high = &rows[register.slot as usize + 1];
            // The 32-bit distances are the true ones only while no sum can carry into the high word.
            let (high_apart, leading) = (distances(high), low.0[leader]);
            let strays = each(
                #[inline(always)]
                |lane| high_apart.0[lane] | apart.0[lane].wrapping_add(leading) >> 31,
            );
            if all_bits(strays) != 0 || address.constant.wrapping_add(1 << 30) >> 31 != 0 {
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
    if offset < lowest || offset > highest || highest >= 1 << 30 {
        return false;
    }
    let offsets = each(
        #[inline(always)]
        |lane| apart.0[lane].wrapping_add(offset as u32),
    );
    let (span, misaligned) = ((highest - lowest) as u32, access.bytes() as u32 - 1);
    let faults = each(
        #[inline(always)]
        |lane| u32::from(offsets.0[lane].wrapping_sub(lowest as u32) > span) | offsets.0[lane] & misaligned,
    );
    if all_bits(faults) != 0 {
        return false;
    }
    machine.surcharge += ACCESS_FUEL * access.count as u64;
    let lanes = Gather { offsets, uniform: all_bits(apart) == 0, mask };
    match (buffer, instruction.results.is_empty()) {
        (Some(id), false) => load(machine, fast, instruction, access, id, &lanes),
        (Some(id), true) => store(machine, instruction, access, id, &lanes),
        (None, _) => local(machine, fast, instruction, access, &lanes),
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
        let (items, _) = bytes.as_chunks::<N>();
        let Some(last) = items.len().checked_sub(1) else { return Row::default() };
        let item = |offset: u32| {
            let mut word = [0; 4];
            word[..N].copy_from_slice(&items[((offset as usize + skip) / N).min(last)]);
            u32::from_le_bytes(word)
        };
        if self.uniform {
            Row([item(self.offsets.0[0]); ROW])
        } else {
            each(
                #[inline(always)]
                |lane| item(self.offsets.0[lane]),
            )
        }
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
        row = each(
            #[inline(always)]
            |lane| ((row.0[lane] << spare) as i32 >> spare) as u32 & kept,
        );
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
            if !buffer.unset.is_empty() && all_bits(lanes.read_sized(&buffer.unset, access.size, skip)) != 0 {
                return false;
            }
            unsettled |= match (stamp, settled.len().checked_sub(1)) {
                (Some(stamp), Some(last)) => lanes_where(
                    #[inline(always)]
                    |lane| settled[((lanes.offsets.0[lane] as usize + skip) / 4).min(last)] != stamp,
                ),
                _ => u32::MAX,
            };
        }
        unsettled &= lanes.mask;
        if unsettled != 0 && machine.observe_loads(id, &lanes.offsets, access, unsettled.into()).is_err() {
            return false;
        }
    }
    let (bytes, whole) = (&machine.memory[id].bytes, u64::from(lanes.mask) == machine.warp.live);
    let mut operands =
        Operands { rows: &mut machine.warp.registers.rows[machine.path.frame.base..], fast, mask: lanes.mask, whole };
    for (element, high, skip) in pieces(access) {
        deliver(&mut operands, instruction, access, (element, high), lanes.read_sized(bytes, access.size, skip));
    }
    true
}

#[inline(always)]
fn store(machine: &mut Machine, instruction: &Instruction, access: &Access, id: BufferId, lanes: &Gather) -> bool {
    // Which of two lanes wins an address follows the schedule, and the checkers compare each value with the one before.
    let may_collide = lanes_where(
        #[inline(always)]
        |lane| lanes.offsets.0[lane] <= lanes.offsets.0[lane.saturating_sub(1)],
    ) & lanes.mask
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
            let mut same = lanes_where(
                #[inline(always)]
                |lane| old.0[lane] == values.0[lane] & kept,
            );
            if access.size == 8 {
                let rows = &machine.warp.registers.rows[machine.path.frame.base..];
                let (old, new) = (
                    lanes.read::<4>(&machine.memory[id].bytes, skip ^ 4),
                    half(rows, &instruction.sources[1 + element], !high),
                );
                same &= lanes_where(
                    #[inline(always)]
                    |lane| old.0[lane] == new.0[lane],
                );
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
        lanes_where(
            #[inline(always)]
            |other| lanes.offsets.0[other] == lanes.offsets.0[lane % ROW],
        ) & lanes.mask
            != 1 << lane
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
        let old = if lanes.uniform {
            rows[slot(0, skip)]
        } else {
            each(
                #[inline(always)]
                |lane| rows[slot(lane, skip)].0[lane],
            )
        };
        if is_load {
            let mut operands = Operands { rows: &mut rows[base..], fast, mask: lanes.mask, whole };
            deliver(
                &mut operands,
                instruction,
                access,
                (element, high),
                each(
                    #[inline(always)]
                    |lane| old.0[lane] >> shift(lane, skip) & field,
                ),
            );
            continue;
        }
        let values = half(&rows[base..], &instruction.sources[1 + element], high);
        let new = each(
            #[inline(always)]
            |lane| old.0[lane] & !(field << shift(lane, skip)) | (values.0[lane] & field) << shift(lane, skip),
        );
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

#[inline(always)]
pub(super) fn shuffle(machine: &mut Machine, fast: &Fast, mask: u32, mode: Shuffle, pc: u32) -> bool {
    let instruction = &machine.program.code[pc as usize];
    let mut operands = Operands::of(machine, fast, mask);
    let named = half(operands.rows, &instruction.sources[3], false);
    if mask != u32::MAX || all_bits(each(|lane| !named.0[lane])) != 0 {
        return false;
    }
    let (values, selectors, bounds) = (operands.low(0), operands.low(1), operands.low(2));
    let source = |lane: usize| shuffle_source(mode, lane as u32, selectors.0[lane], bounds.0[lane]);
    let sources = each(
        #[inline(always)]
        |lane| source(lane).0,
    );
    operands.put(each(
        #[inline(always)]
        |lane| values.0[sources.0[lane] as usize % ROW],
    ));
    if let Some(in_range) = instruction.results.get(1) {
        operands.write(
            in_range.slot,
            each(
                #[inline(always)]
                |lane| source(lane).1.into(),
            ),
        );
    }
    machine.synchronise_lanes(mask.into());
    true
}
