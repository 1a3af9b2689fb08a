//! A copy or fill may run on from one mapping of virtual memory into the next.

use super::span;
use crate::allocations::Owner;
use crate::{Device, Extent, Pitched};

impl Device {
    /// The end of the mapping at this place, if the box runs on into another.
    pub(super) fn border(&self, place: Pitched, extent: Extent) -> Option<u64> {
        let mapping = |address: u64| self.allocations.around(address).filter(|it| it.owner == Owner::Mapping);
        let (border, end) = (mapping(place.address)?.range().end, place.address + span(place, extent)?);
        (end > border && mapping(border).is_some()).then_some(border)
    }

    /// Cuts a box into those that lie in one mapping each, on all its sides.
    pub(super) fn pieces<const SIDES: usize>(
        &self,
        sides: [Pitched; SIDES],
        extent: Extent,
    ) -> Vec<([Pitched; SIDES], Extent)> {
        let (mut open, mut pieces) = (vec![(sides, extent)], Vec::new());
        while let Some((sides, extent @ Extent(width, height, depth))) = open.pop() {
            let first = sides.iter().filter_map(|&side| Some(self.border(side, extent)? - side.address)).min();
            let (head, tail, step): (_, _, &dyn Fn(Pitched) -> u64) = match first {
                None => {
                    pieces.push((sides, extent));
                    continue;
                }
                Some(_) if depth > 1 => {
                    (Extent(width, height, depth / 2), Extent(width, height, depth - depth / 2), &|it| {
                        it.slice.saturating_mul(depth / 2)
                    })
                }
                Some(_) if height > 1 => (Extent(width, height / 2, 1), Extent(width, height - height / 2, 1), &|it| {
                    it.pitch.saturating_mul(height / 2)
                }),
                Some(bytes) => (bytes.into(), (width - bytes).into(), &move |_| bytes),
            };
            open.extend([
                (sides.map(|it| Pitched { address: it.address.saturating_add(step(it)), ..it }), tail),
                (sides, head),
            ]);
        }
        pieces
    }
}
