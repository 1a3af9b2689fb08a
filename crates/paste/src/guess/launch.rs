//! The block, the grid and the dynamic shared memory: the paste's own where it has them.

use serde_json::{Value, json};
use warpdiff_repro::Axes;

use super::polynomial::{Atom, Polynomial};
use super::threads::dimensions;
use super::{Guess, Reading, expression};

/// For a kernel that gives each block a row of its own.
const USUAL_ROWS: f64 = 8.0;

pub(super) fn shape(extents: [u32; 3]) -> Value {
    match extents {
        [x, 1, 1] => json!(x),
        [x, y, 1] => json!(format!("{x}x{y}")),
        [x, y, z] => json!(format!("{x}x{y}x{z}")),
    }
}

impl Reading<'_> {
    pub fn baseline(&self) -> [u32; 3] {
        self.found.block.or(self.threads.fixed).unwrap_or(self.threads.usual())
    }

    pub fn block(&self, guess: &mut Guess) {
        let baseline = self.baseline();
        let own = dimensions(baseline.map(|extent| extent > 1));
        let others = Axes::default_blocks(own).into_iter().filter(|other| *other != baseline);
        let is_fixed = self.threads.fixed.is_some() || self.is_block_compiled_in;
        match self.found.block {
            // The format's own shapes follow the grid's dimensions.
            None if !is_fixed && own == self.rank() => return,
            _ if is_fixed => guess.set("block", shape(baseline), self.found.block.is_some()),
            found => guess.set("block", [baseline].into_iter().chain(others).map(shape).collect(), found.is_some()),
        }
        if self.found.block.is_some() || !is_fixed {
            guess.set("block_found", true.into(), true);
        }
    }

    fn rank(&self) -> usize {
        let found = dimensions(self.found.grid.unwrap_or([1; 3]).map(|extent| extent > 1));
        dimensions(self.threads.in_grid).max(dimensions(self.threads.in_block)).max(found)
    }

    /// In blocks.
    fn blocks_along(&self, axis: usize) -> Polynomial {
        let block = Polynomial::from(Atom::Block(axis));
        let is_tiled = self.threads.is_tiled(axis, &self.usage);
        if let Some(grid) = self.found.grid {
            let threads = Polynomial::from(f64::from(grid[axis]) * f64::from(self.baseline()[axis]));
            let is_scaled = is_tiled && self.found.block.is_some();
            return threads.over(&block).filter(|_| is_scaled).unwrap_or(f64::from(grid[axis]).into());
        }
        let has_grid = |of: &Polynomial| of.atoms().any(|atom| matches!(atom, Atom::Grid(_)));
        let reached = self.usage.reaches[axis]
            .as_ref()
            .and_then(|reach| reach.bound.leading().over(&reach.index.coefficient(Atom::BlockIdx(axis))?));
        let unreached = || {
            let stride = self.usage.strides[axis].clone().or(is_tiled.then_some(block.clone()));
            match stride.filter(|stride| !stride.has_size()) {
                Some(stride) => self.extent(axis).over(&stride),
                None => self.sizes.large().find(|&at| self.is_spare(at)).map(|at| Atom::Size(at).into()),
            }
        };
        let is_sound = |blocks: &Polynomial| blocks.is_positive() && !has_grid(blocks);
        match self.threads.in_grid[axis] {
            true => reached.filter(is_sound).or_else(unreached).filter(is_sound).unwrap_or(USUAL_ROWS.into()),
            false => 1.0.into(),
        }
    }

    /// For an axis whose index is compared with nothing.
    fn extent(&self, axis: usize) -> Polynomial {
        let is_free = |at: &usize| self.usage.loops.iter().all(|bound| !bound.has(Atom::Size(*at))) || self.rank() > 1;
        let large: Vec<usize> = self.sizes.large().filter(is_free).collect();
        let usual = (self.sizes.usual as f64).max(self.baseline()[axis].into());
        large.get(axis).or(large.first()).map_or(usual.into(), |&at| Atom::Size(at).into())
    }

    /// Whether the body has no use for this extent, which is then the grid's.
    fn is_spare(&self, at: usize) -> bool {
        let ends = self.usage.buffers.iter().flat_map(|buffer| &buffer.ends);
        !self.usage.buffers.iter().any(|buffer| buffer.is_lost)
            && ends.chain(&self.usage.loops).all(|of| !of.has(Atom::Size(at)))
    }

    pub fn grid_at(&self, block: [u32; 3]) -> [f64; 3] {
        [0, 1, 2].map(|axis| self.sizes.evaluate(&self.blocks_along(axis), block, [1.0; 3]).ceil())
    }

    /// As `threads` where that needs no mention of the block.
    pub fn grid(&self, guess: &mut Guess) {
        let blocks: Vec<Polynomial> = (0..self.rank()).map(|axis| self.blocks_along(axis)).collect();
        let threads = blocks.iter().enumerate().map(|(axis, blocks)| {
            blocks.times(&Atom::Block(axis).into()).filter(|threads| !threads.has(Atom::Block(axis)))
        });
        let (key, extents) =
            threads.collect::<Option<Vec<_>>>().map_or(("grid", blocks), |threads| ("threads", threads));
        let mut extents: Vec<Value> = extents.iter().map(|extent| expression(self.render(extent))).collect();
        let value = if extents.len() == 1 { extents.remove(0) } else { extents.into() };
        guess.set(key, value, self.found.grid.is_some());
    }

    pub fn shared(&self, guess: &mut Guess) {
        let Some(memory) = self.usage.buffers.last() else { return };
        let baseline = self.baseline();
        let threads = ["block.x", "block.y", "block.z"][..dimensions(baseline.map(|extent| extent > 1))].join(" * ");
        let count = baseline.iter().fold(1i64, |count, extent| count.saturating_mul((*extent).into()));
        let grows = memory.is_lost || memory.ends.iter().any(|end| end.has(Atom::Block(0)));
        match self.found.shared {
            Some(..=0) => {}
            Some(bytes) if grows && self.found.block.is_some() && bytes % count == 0 => {
                guess.set("shared", json!(format!("{threads} * {}", bytes / count)), true);
            }
            Some(bytes) => guess.set("shared", json!(bytes), true),
            None if memory.element_size > 0.0 => {
                let longest = self.longest(&memory.ends, memory.element_size);
                let a_thread = format!("{threads} * {}", memory.element_size);
                let bytes = match longest {
                    Some(longest) if memory.is_lost && longest != a_thread => format!("max({longest}, {a_thread})"),
                    longest => longest.unwrap_or(a_thread),
                };
                guess.set("shared", expression(bytes), false);
            }
            None => {}
        }
    }
}
