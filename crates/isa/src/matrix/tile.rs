//! Where a tensor core finds a matrix in shared memory.

use std::ops::Range;

use crate::Swizzle;

/// The unit of every layout.
pub const CHUNK: usize = 16;

/// A matrix descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    start: usize,
    leading: usize,
    stride: usize,
    /// The row of 128 bytes at which the swizzle's pattern starts.
    base: usize,
    swizzle: Swizzle,
}

impl Descriptor {
    fn new(bits: u64, swizzle: Swizzle) -> Self {
        let [start, leading, stride] = [0, 16, 32].map(|shift| (bits >> shift & 0x3fff) as usize * CHUNK);
        Self { start, leading, stride, base: (bits >> 49 & 7) as usize, swizzle }
    }

    pub fn of_wgmma(bits: u64) -> Self {
        Self::new(bits, Swizzle::over([16, 128, 64, 32][(bits >> 62) as usize]))
    }

    /// None for a reserved swizzle, and for the absolute addresses of sm_103.
    pub fn of_tcgen05(bits: u64) -> Option<Self> {
        let swizzle = match bits >> 61 {
            1 => Swizzle { span: 128, atom: 32 },
            mode @ (0 | 2 | 4 | 6) => Swizzle::over([16, 128, 64, 32][mode as usize / 2]),
            _ => return None,
        };
        (bits >> 52 & 1 == 0).then(|| Self::new(bits, swizzle))
    }
}

/// Some rows of A, or some columns of B, each `k` elements long.
#[derive(Clone, Debug)]
pub struct Tile {
    pub descriptor: Descriptor,
    pub rows: Range<usize>,
    pub k: usize,
    /// Of an element. They are packed from the start of a chunk, and any rest is padding.
    pub bits: usize,
    pub per_chunk: usize,
    /// A chunk runs along M or N, and not along K.
    pub is_transposed: bool,
}

impl Tile {
    /// Elements between neighbours in a chunk, when the tile is laid out row after row.
    pub fn step(&self) -> usize {
        if self.is_transposed { self.k } else { 1 }
    }

    /// Each chunk's shared address, and the index of its first element.
    pub fn chunks(&self) -> impl Iterator<Item = (usize, usize)> {
        let (down, across) = if self.is_transposed { (self.per_chunk, 1) } else { (1, self.per_chunk) };
        self.rows.clone().step_by(down).flat_map(move |row| {
            (0..self.k).step_by(across).map(move |k| (self.address(row, k), (row - self.rows.start) * self.k + k))
        })
    }

    #[inline]
    fn address(&self, row: usize, k: usize) -> usize {
        let Descriptor { start, leading, stride, base, swizzle } = self.descriptor;
        let (line, along) = if self.is_transposed { (k, row) } else { (row, k) };
        let (chunks, (lines, _)) = (swizzle.span / CHUNK, divided(8 * CHUNK, swizzle.atom));
        let (across, down) = if self.is_transposed && chunks == 1 { (stride, leading) } else { (leading, stride) };
        let ((spans, chunk), (groups, line)) =
            (divided(divided(along, self.per_chunk).0, chunks), divided(line, lines));
        let address = start + chunk * CHUNK + spans * across + line * swizzle.span + groups * down;
        address ^ swizzle.of(address.wrapping_sub(base * 128))
    }
}

/// The quotient and the remainder by a power of two.
#[inline]
fn divided(number: usize, by: usize) -> (usize, usize) {
    (number >> by.trailing_zeros(), number & (by - 1))
}
