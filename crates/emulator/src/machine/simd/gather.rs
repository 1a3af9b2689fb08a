//! Turns a row of addresses into offsets within one object, and moves data at those offsets.

use std::hint::black_box;
use std::ops::Range;

use super::code::Fast;
use super::pattern::{self, GROUP, Key, has_gap};
use crate::machine::Machine;
use crate::machine::access::Target;
use crate::memory::BufferId;
use crate::memory::overlay::Use;
use crate::program::ir::{Access, Source, Space};
use crate::row::{Active, ROW, Row, all_bits, ranges};
use crate::value::Lanes;

/// Offsets stay below this, so that their sums and differences fit an `i32`.
const REACH: u32 = 1 << 30;

/// Offsets that are all in bounds and aligned. The lanes that take no part stand where the first that does.
pub(super) struct Gather {
    pub offsets: Row,
    /// `None` for the stack.
    pub buffer: Option<BufferId>,
    /// Lane 0's offset, if each lane's access follows that of the lane before. Lanes that take no part may be out of bounds.
    pub run: Option<u32>,
    /// Two lanes of a store have one offset, and their order matters.
    pub collides: bool,
    steps: [u32; ROW / GROUP],
}

/// The object that holds an address, the offset there, and the least and greatest offsets that `access` may have.
#[inline(always)]
fn object_at(machine: &Machine, access: &Access, address: u64) -> Option<(Option<BufferId>, u32, [u32; 2])> {
    let bytes = access.bytes() as i64;
    let (buffer, offset, bounds) = match machine.target(access.space, address) {
        Target::Buffer(id, offset) => (Some(id), offset, 0..machine.memory[id].bytes.len() as i64),
        Target::Stack(byte) if access.space == Space::Frame => (None, byte, byte..byte + bytes),
        Target::Stack(byte) => (None, byte, machine.stack_variable(byte)),
        _ => return None,
    };
    let fits = offset >= bounds.start && offset + bytes <= bounds.end && offset & (bytes - 1) == 0;
    let limits = [bounds.start as u32, (bounds.end - bytes) as u32];
    (fits && bounds.end <= REACH.into()).then_some((buffer, offset as u32, limits))
}

#[inline(always)]
fn claim(
    machine: &mut Machine,
    id: Option<BufferId>,
    offsets: &Row,
    mask: u32,
    access: &Access,
    stores: bool,
) -> Option<()> {
    let purpose = if stores { Use::Write } else { Use::Read };
    machine.memory.claim(id, purpose, || ranges(offsets, mask, access.bytes())).then_some(())
}

impl Gather {
    /// `None` unless each active lane's access is valid, and all lie in one object.
    #[inline(always)]
    pub fn locate(
        machine: &mut Machine,
        fast: &Fast,
        access: &Access,
        address: &Source,
        active: &Active,
        stores: bool,
    ) -> Option<Self> {
        // Which of two lanes wins an address follows the schedule, and the checkers compare each value with the one before.
        let minds_collisions = stores && (machine.salt != 0 || machine.launch.checks);
        let Some(register) = address.register else {
            let (buffer, offset, _) = object_at(machine, access, address.constant)?;
            let collides = minds_collisions && active.mask.count_ones() > 1;
            claim(machine, buffer, &Row([offset; ROW]), active.mask, access, stores)?;
            return Some(Self { offsets: Row([offset; ROW]), buffer, run: None, collides, steps: [0; _] });
        };
        let (rows, slot) = (&machine.warp.registers.rows, machine.path.frame.base + register.slot as usize);
        let (is_wide, leader) = (register.bits > 32, active.mask.trailing_zeros() as usize % ROW);
        let (low, high, taken) = (&rows[slot], &rows[slot + usize::from(is_wide)], &active.row);
        let (leading, upper, wide) = (low.0[leader], high.0[leader], u32::from(is_wide).wrapping_neg());
        let start = address.constant.wrapping_add(u64::from(upper & wide) << 32 | u64::from(leading));
        let (buffer, offset, [least, most]) = object_at(machine, access, start)?;
        let key = Key { mask: active.mask, bytes: access.bytes() as u32, minds_collisions };
        let pattern = machine.patterns.of(fast.pc, !stores);
        let news = all_bits(
            #[inline(always)]
            |lane| {
                (low.0[lane].wrapping_sub(leading) ^ pattern.distances.0[lane] | (high.0[lane] ^ upper) & wide)
                    & taken.0[lane]
            },
        );
        if news != 0 || pattern.key != key {
            if is_wide && pattern::differs(high, upper, active) {
                return None;
            }
            pattern::learn(pattern, key, low, active);
        }
        let spans = |start: u32, least: u32, most: u32| {
            i64::from(start) + i64::from(pattern.least) >= least.into()
                && i64::from(start) + i64::from(pattern.greatest) <= most.into()
        };
        // The distances of the low words are the true ones only while none wraps around.
        if !pattern.is_aligned || !spans(offset, least, most) || is_wide && !spans(leading, 0, u32::MAX) {
            return None;
        }
        let (distances, run) =
            (&pattern.distances, offset.checked_sub(leader as u32 * key.bytes).filter(|_| pattern.is_run));
        let offsets = lanewise!(distances => distances.wrapping_add(offset));
        let (collides, steps) = (pattern.collides, pattern.steps);
        claim(machine, buffer, &offsets, active.mask, access, stores)?;
        Some(Self { offsets, buffer, run, collides, steps })
    }

    /// The same access, this many bytes further on. The caller knows it to be valid there.
    #[inline(always)]
    pub fn moved(&self, machine: &mut Machine, by: i32, mask: u32, access: &Access, stores: bool) -> Option<Self> {
        let offsets = &self.offsets;
        let offsets = lanewise!(offsets => offsets.wrapping_add_signed(by));
        claim(machine, self.buffer, &offsets, mask, access, stores)?;
        Some(Self { offsets, run: self.run.and_then(|start| start.checked_add_signed(by)), ..*self })
    }

    /// The same for a load by the whole warp, at these distances after one address.
    #[inline(always)]
    pub fn spread(machine: &mut Machine, access: &Access, address: u64, distances: &Row) -> Option<Self> {
        let (buffer, offset, [_, most]) = object_at(machine, access, address)?;
        let misaligned = access.bytes() as u32 - 1;
        let faults = all_bits(|lane| distances.0[lane].min(most - offset) & !misaligned ^ distances.0[lane]);
        let offsets = lanewise!(distances => distances.wrapping_add(offset));
        (faults == 0).then(|| claim(machine, buffer, &offsets, u32::MAX, access, false))??;
        Some(Self { offsets, buffer, run: None, collides: false, steps: [u32::MAX; _] })
    }

    /// The bytes that the lanes access, `size` each, if they are one range.
    #[inline(always)]
    pub fn range(&self, mask: u32, size: usize) -> Option<Range<usize>> {
        let (start, lowest) = (self.run? as usize, mask.trailing_zeros() as usize);
        (!has_gap(mask)).then(|| start + lowest * size..start + (lowest + mask.count_ones() as usize) * size)
    }

    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        all_bits(|lane| self.offsets.0[lane] ^ self.offsets.0[0]) == 0
    }

    /// The item at each offset.
    #[inline(always)]
    pub fn gather<T: Copy>(&self, items: &[T], word: impl Fn(T) -> u32) -> Row {
        let (mut row, size) = (Row::default(), size_of::<T>());
        let groups = row.0.as_chunks_mut::<GROUP>().0.iter_mut().zip(self.offsets.0.as_chunks::<GROUP>().0);
        for ((into, offsets), step) in groups.zip(self.steps) {
            let rest = &items[offsets[0] as usize / size..];
            match rest.first_chunk::<GROUP>() {
                Some(run) if step as usize == size => {
                    into.iter_mut().zip(run).for_each(|(into, item)| *into = word(*item))
                }
                _ if step == 0 => *into = [word(rest[0]); GROUP],
                // What is hidden from the compiler would otherwise be taken apart lane by lane.
                _ => into
                    .iter_mut()
                    .zip(black_box(offsets))
                    .for_each(|(into, &at)| *into = word(items[at as usize / size])),
            }
        }
        row
    }

    #[inline(always)]
    fn read_exactly<const N: usize>(&self, bytes: &[u8]) -> Row {
        self.gather(bytes.as_chunks::<N>().0, |item| {
            let mut word = [0; 4];
            word[..N].copy_from_slice(&item);
            u32::from_le_bytes(word)
        })
    }

    /// Up to a word of the `size` bytes at `skip` past each offset.
    #[inline(always)]
    pub fn read(&self, bytes: &[u8], size: usize, skip: usize) -> Row {
        match size {
            1 => self.read_exactly::<1>(&bytes[skip..]),
            2 => self.read_exactly::<2>(&bytes[skip..]),
            _ => self.read_exactly::<4>(&bytes[skip..]),
        }
    }

    #[inline(always)]
    fn write_exactly<const N: usize>(&self, bytes: &mut [u8], values: &Row, mask: u32) {
        let (items, _) = bytes.as_chunks_mut::<N>();
        for lane in Lanes(mask.into()) {
            items[self.offsets.0[lane % ROW] as usize / N].copy_from_slice(&values.0[lane % ROW].to_le_bytes()[..N]);
        }
    }

    #[inline(always)]
    pub fn write(&self, bytes: &mut [u8], size: usize, skip: usize, values: &Row, mask: u32) {
        match size {
            1 => self.write_exactly::<1>(&mut bytes[skip..], values, mask),
            2 => self.write_exactly::<2>(&mut bytes[skip..], values, mask),
            _ => self.write_exactly::<4>(&mut bytes[skip..], values, mask),
        }
    }
}
