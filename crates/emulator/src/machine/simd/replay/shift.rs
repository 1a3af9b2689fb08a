//! Integers that differ from block to block by the same amount in every lane, as most indices and addresses do.

use std::ops::RangeInclusive;

use warpdiff_isa::{Primitive, Type};

use crate::machine::Machine;
use crate::program::ir::{Instruction, Op, Source};
use crate::value::{Lanes, Value};

/// What a value gains with each step along each axis of the grid. It wraps as the value does.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Shift([i64; 3]);

/// A shift that must stay within a range.
pub(super) type Bound = (Shift, RangeInclusive<i64>);

impl Shift {
    pub const NONE: Self = Self([0; 3]);

    /// That of `blockIdx` along an axis.
    pub fn along(axis: usize) -> Self {
        Self(std::array::from_fn(|at| (at == axis).into()))
    }

    /// For the block at this distance from the recorded one.
    pub fn amount(self, distance: [i64; 3]) -> i64 {
        self.0.into_iter().zip(distance).fold(0, |sum, (gain, steps)| sum.wrapping_add(gain.wrapping_mul(steps)))
    }

    /// The low bits that it never changes.
    pub fn kept_bits(self) -> u32 {
        self.0.into_iter().fold(0, |all, gain| all | gain).trailing_zeros()
    }

    fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|axis| self.0[axis].wrapping_add(other.0[axis])))
    }

    fn times(self, factor: i64) -> Self {
        Self(self.0.map(|gain| gain.wrapping_mul(factor)))
    }

    fn cut_to(self, bits: u32) -> Self {
        Self(self.0.map(|gain| if bits == 32 { (gain as i32).into() } else { gain }))
    }
}

/// The shift of the result of an instruction that is about to run, given those of its sources. None unless it has one.
pub(super) fn of_result(
    machine: &Machine,
    instruction: &Instruction,
    mask: u32,
    shifts: &[Shift],
) -> Option<(Shift, Option<Bound>)> {
    let (primitive, from, to) = match &instruction.op {
        &Op::Move(ty) => (Primitive::Convert(None), ty, ty),
        Op::Compute(operation, _) if !operation.reads_carry() => {
            (operation.primitive()?.0, *operation.sources().first()?, operation.results()[0])
        }
        _ => return None,
    };
    let is_integer = |ty: Type| !ty.is_float() && matches!(ty.bits(), 32 | 64);
    let is_whole = |source: &Source| !source.inverted && source.register.is_none_or(|it| it.bits >= 32);
    let fills_its_register = matches!(instruction.results[..], [result] if result.bits == to.bits());
    if !(is_integer(from) && is_integer(to) && fills_its_register && instruction.sources.iter().all(is_whole)) {
        return None;
    }
    let values = |at: usize| {
        let value = move |lane| machine.get(&instruction.sources[at], lane);
        Lanes(mask.into()).map(move |lane| Value::extended(value(lane), from.bits(), from.is_signed()).bits as i64)
    };
    let common =
        |at: usize| values(at).next().filter(|&first| shifts[at] == Shift::NONE && values(at).all(|it| it == first));
    // A wider value moves with the narrow one only while that does not wrap.
    let bound = |at: usize| {
        let (least, most) =
            if from.is_signed() { (i32::MIN.into(), i32::MAX.into()) } else { (0, i64::from(u32::MAX)) };
        let range = || Some(least - values(at).min()?..=most - values(at).max()?);
        (from.bits() < to.bits()).then(range).flatten().map(|range| (shifts[at].cut_to(32), range))
    };
    let is_wide_enough = |at: usize, bits| instruction.sources[at].register.is_none_or(|it| it.bits >= bits);
    if !(0..shifts.len())
        .all(|at| shifts[at] == Shift::NONE || is_wide_enough(at, if at < 2 { from.bits() } else { to.bits() }))
    {
        return None;
    }
    let narrow = |at: usize| shifts[at].cut_to(from.bits());
    let (shift, bound) = match (primitive, shifts) {
        (Primitive::Convert(_), [_]) => (narrow(0), bound(0)),
        (Primitive::Add, &[a, b]) => (a.plus(b), None),
        (Primitive::Subtract, &[a, b]) => (a.plus(b.times(-1)), None),
        (Primitive::Negate, &[a]) => (a.times(-1), None),
        (Primitive::ShiftLeft, &[a, _]) => (a.times(1 << common(1).filter(|by| (0..32).contains(by))?), None),
        // Compilers add to an aligned index so.
        (Primitive::Or, &[a, Shift::NONE]) if values(1).all(|it| (it as u64).unbounded_shr(a.kept_bits()) == 0) => {
            (a, None)
        }
        (Primitive::Multiply, &[Shift::NONE, Shift::NONE, addend]) => (addend, None),
        (Primitive::Multiply, [_, _, addend @ ..]) => {
            let (at, factor) = common(1).map(|factor| (0, factor)).or(common(0).map(|factor| (1, factor)))?;
            (narrow(at).times(factor).plus(addend.first().copied().unwrap_or_default()), bound(at))
        }
        _ => return None,
    };
    Some((shift.cut_to(to.bits()), bound))
}
