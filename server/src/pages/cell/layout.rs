//! How a buffer is laid out as a picture: as if each thread wrote the element at its own place in the grid, where the
//! buffer's length allows that, and otherwise in plain rows.

use warpdiff_repro::report::Cell;

/// A picture has at most this many tiles. In a larger buffer, each stands for several elements.
const MOST_TILES: [u64; 2] = [256, 128];
/// More lines than this would hide the picture.
const MOST_LINES: u64 = 64;

#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    /// In elements: across, and down.
    pub(super) size: [u64; 2],
    /// The elements that a tile spans.
    pub(super) tile: [u64; 2],
    /// How many elements lie between boundaries, where there are any to draw.
    pub(super) block: [Option<u64>; 2],
    pub(super) warp: [Option<u64>; 2],
    pub(super) reading: &'static str,
}

impl Layout {
    pub(super) fn of(cell: &Cell, len: u64, chosen_width: Option<u64>) -> Self {
        let (block, grid) = (cell.block.map(u64::from), cell.grid.unwrap_or([1; 3]).map(u64::from));
        let (warp, len) = (u64::from(cell.warp_size.unwrap_or(32)).max(1), len.max(1));
        let is_flat = block[1] > 1 || grid[1] > 1;
        // The last block may hang over the edge.
        let fits = |axis: usize, extent: u64| block[axis] > 0 && extent.div_ceil(block[axis]) == grid[axis];
        let covered = block[0] * grid[0];
        let widths = (covered.saturating_sub(block[0].min(1024)) + 1..=covered).filter(|_| is_flat);
        let natural = widths.filter(|&width| len % width == 0 && fits(1, len / width));
        let natural = natural.min_by_key(|&width| width.abs_diff(len / width));

        let (width, blocks, warps, reading) = match (chosen_width.filter(|&width| width > 0), natural) {
            (Some(width), _) => (width.min(len), [None; 2], [None; 2], "In rows of the width that you chose."),
            (None, Some(width)) => {
                let across = (block[0] % warp == 0).then_some(warp);
                let down = (warp % block[0] == 0).then(|| warp / block[0]).filter(|rows| block[1] % rows == 0);
                let reading = "Laid out like the grid, as if each thread wrote the element at its own place.";
                (width, [Some(block[0]), Some(block[1])], [across, down], reading)
            }
            (None, None) if !is_flat && fits(0, len) => {
                let reading = "A block to a row, as if thread i wrote element i.";
                (block[0].min(len), [None, Some(1)], [Some(warp), None], reading)
            }
            (None, None) => {
                ((len.isqrt() * 2).next_power_of_two().max(32).min(len), [None; 2], [None; 2], "In plain rows.")
            }
        };
        let size = [width, len.div_ceil(width)];
        let visible = |steps: [Option<u64>; 2]| {
            [0, 1].map(|axis| steps[axis].filter(|&step| step < size[axis] && size[axis] / step <= MOST_LINES))
        };
        let tile = [0, 1].map(|axis| size[axis].div_ceil(MOST_TILES[axis]));
        Self { size, tile, block: visible(blocks), warp: visible(warps), reading }
    }

    /// Across, and down.
    pub(super) fn tiles(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(self.tile[axis]) as usize)
    }

    pub(super) fn tile_of(&self, index: u64) -> usize {
        let (column, row) = (index % self.size[0] / self.tile[0], index / self.size[0] / self.tile[1]);
        row as usize * self.tiles()[0] + column as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(block: [u32; 3], grid: [u32; 3], len: u64) -> Layout {
        Layout::of(&Cell { block, grid: Some(grid), ..Cell::default() }, len, None)
    }

    #[test]
    fn the_picture_follows_the_launch_only_where_the_length_fits_it() {
        let square = layout([16, 16, 1], [7, 7, 1], 100 * 100);
        assert_eq!((square.size, square.block, square.warp), ([100, 100], [Some(16); 2], [None, Some(2)]));
        let line = layout([96, 1, 1], [11, 1, 1], 1000);
        assert_eq!((line.size, line.block, line.warp), ([96, 11], [None, Some(1)], [Some(32), None]));
        let totals = layout([256, 1, 1], [8, 1, 1], 8);
        assert_eq!((totals.size, totals.block, totals.warp), ([8, 1], [None; 2], [None; 2]));
    }

    #[test]
    fn every_element_has_a_tile() {
        for (block, len) in [([0; 3], 1), ([1024, 1, 1], 4_000_003), ([u32::MAX; 3], 77), ([3, 5, 1], 1 << 33)] {
            let layout = layout(block, [3907, 1, 1], len);
            let [columns, rows] = layout.tiles();
            assert!(layout.tile_of(len - 1) < columns * rows && columns * rows <= 256 * 128);
        }
    }
}
