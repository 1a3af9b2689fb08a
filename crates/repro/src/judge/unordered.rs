//! Pairs off the elements of two buffers whose order is free. It takes a copy of each and two bits an element.

use std::cmp::Ordering;

use crate::Number;
use crate::inputs::BufferPlan;

/// By value, with NaNs last and poison after them.
fn order(plan: &BufferPlan, a: u64, b: u64) -> Ordering {
    match (plan.element.decode(a), plan.element.decode(b)) {
        (Number::Int(a), Number::Int(b)) => a.cmp(&b),
        (x, y) => {
            let key = |number: Number| if number.as_f64().is_nan() { f64::NAN } else { number.as_f64() };
            plan.is_unwritten(a).cmp(&plan.is_unwritten(b)).then(key(x).total_cmp(&key(y)))
        }
    }
}

/// Calls `unpaired` with the index and bits of each element of `actual` that is left over, in order, and with the
/// expected bits that it stands in for. Of equal elements, the last are the ones left over.
pub(super) fn pair_off(
    plan: &BufferPlan,
    [expected, actual]: [&[u8]; 2],
    is_near: impl Fn(u64, u64) -> bool,
    unpaired: impl FnMut(usize, u64, u64),
) {
    match plan.element.size() {
        1 => pair_off_sized::<1>(plan, expected, actual, is_near, unpaired),
        2 => pair_off_sized::<2>(plan, expected, actual, is_near, unpaired),
        4 => pair_off_sized::<4>(plan, expected, actual, is_near, unpaired),
        _ => pair_off_sized::<8>(plan, expected, actual, is_near, unpaired),
    }
}

fn bits_of<const SIZE: usize>(element: &[u8; SIZE]) -> u64 {
    let mut wide = [0; 8];
    wide[..SIZE].copy_from_slice(element);
    u64::from_le_bytes(wide)
}

fn pair_off_sized<const SIZE: usize>(
    plan: &BufferPlan,
    expected: &[u8],
    actual: &[u8],
    is_near: impl Fn(u64, u64) -> bool,
    mut unpaired: impl FnMut(usize, u64, u64),
) {
    let [mut missing, mut extra] = [expected, actual].map(|bytes| {
        let mut elements = bytes.as_chunks::<SIZE>().0.to_vec();
        elements.sort_unstable_by(|a, b| order(plan, bits_of(a), bits_of(b)));
        elements
    });
    // What finds no partner gathers at the front of each list.
    let (mut next, mut kept) = (0, 0);
    extra.retain(|found| {
        let found = bits_of(found);
        while let Some(&want) = missing.get(next) {
            if bits_of(&want) == found || is_near(bits_of(&want), found) {
                next += 1;
                return false;
            }
            if order(plan, bits_of(&want), found).is_ge() {
                break;
            }
            missing[kept] = want;
            (next, kept) = (next + 1, kept + 1);
        }
        true
    });
    missing.drain(kept..next);

    // Takes the first place among the extra ones that holds this value and is still free.
    let claim = |taken: &mut Marks, bits: u64| {
        let start = extra.partition_point(|other| order(plan, bits_of(other), bits).is_lt());
        let equals = extra[start..].partition_point(|other| order(plan, bits_of(other), bits).is_eq());
        taken.set_next(start, start + equals)
    };
    let elements = actual.as_chunks::<SIZE>().0.iter().map(bits_of).enumerate();
    let (mut is_extra, mut taken) = (Marks::new(elements.len()), Marks::new(extra.len()));
    for (index, _) in elements.clone().rev().filter(|&(_, bits)| claim(&mut taken, bits).is_some()) {
        is_extra.set(index);
    }
    taken = Marks::new(extra.len());
    for (index, bits) in elements.filter(|&(index, _)| is_extra.has(index)) {
        if let Some(want) = claim(&mut taken, bits).and_then(|place| missing.get(place)) {
            unpaired(index, bits, bits_of(want));
        }
    }
}

struct Marks(Vec<u64>);

impl Marks {
    fn new(count: usize) -> Self {
        Self(vec![0; count.div_ceil(64)])
    }

    fn has(&self, index: usize) -> bool {
        self.0[index / 64] >> (index % 64) & 1 == 1
    }

    fn set(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    /// Sets the first that is clear in a range whose marks are all at its start.
    fn set_next(&mut self, mut start: usize, end: usize) -> Option<usize> {
        let mut clear_from = end;
        while start < clear_from {
            let middle = start.midpoint(clear_from);
            if self.has(middle) { start = middle + 1 } else { clear_from = middle }
        }
        (start < end).then(|| self.set(start)).map(|()| start)
    }
}
