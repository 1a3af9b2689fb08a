//! Copies and fills as the nodes of a graph.

use super::{CopyWork, FillWork, INFERRED, check_kind, check_pitches};
use crate::error::{Result, refuse};
use crate::{Code, Device, Extent, Halt, NodeParams, Pitched};

impl CopyWork {
    pub fn params(&self) -> NodeParams {
        NodeParams::Copy { to: self.to.place, from: self.from.place, extent: self.extent, kind: self.kind }
    }

    /// In a graph's instance, it keeps the direction that it was given.
    pub fn can_become(&self, new: &Self) -> bool {
        self.kind == new.kind || [self.kind, new.kind].contains(&INFERRED)
    }
}

impl FillWork {
    pub fn params(&self) -> NodeParams {
        let &Self { pattern, element, extent: Extent(bytes, height, _), .. } = self;
        let value = u32::from_le_bytes(pattern) >> (32 - 8 * element);
        NodeParams::Fill { to: self.to.place, value, element, width: bytes / u64::from(element), height }
    }

    /// In a graph's instance, only a single row may change its shape.
    pub fn can_become(&self, new: &Self) -> bool {
        let shape = |it: &Self| (it.extent.1 > 1).then_some((it.extent, it.element, it.to.place.pitch));
        shape(self) == shape(new)
    }
}

impl Device {
    fn check_node(&self, sides: &[Pitched], extent: Extent) -> Result {
        if extent.is_empty() {
            refuse(Code::InvalidValue, "a node cannot be for no bytes")
        } else if sides.iter().any(|&side| self.border(side, extent).is_some()) {
            Err(Halt::Unsupported("a node's copy or fill spans several mappings, which the emulator lacks".into())
                .into())
        } else {
            Ok(())
        }
    }

    pub(crate) fn copy_of_node(&self, to: Pitched, from: Pitched, extent: Extent, kind: u32) -> Result<CopyWork> {
        self.check_node(&[to, from], extent)?;
        check_pitches(&[to, from], extent)?;
        check_kind(kind)?;
        self.copy_work(to, from, extent, kind)
    }

    /// The width counts elements.
    pub(crate) fn fill_of_node(
        &self,
        to: Pitched,
        value: u32,
        element: u32,
        [width, height]: [u64; 2],
    ) -> Result<FillWork> {
        let extent = Extent(width.saturating_mul(element.into()), height, 1);
        self.check_node(&[to], extent)?;
        if !matches!(element, 1 | 2 | 4)
            || !to.address.is_multiple_of(element.into())
            || check_pitches(&[to], extent).is_err()
        {
            return refuse(Code::InvalidValue, "elements have 1, 2 or 4 bytes, are aligned to that, and fit the pitch");
        }
        let pattern = std::array::from_fn(|at| value.to_le_bytes()[at % element as usize]);
        Ok(FillWork { to: self.side("destination", to, extent, true)?, pattern, element, extent })
    }
}
