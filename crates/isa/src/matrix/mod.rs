//! Warp-wide matrix instructions: `mma.sync`, `wmma` and `movmatrix`.
//!
//! Layouts that PTX calls opaque, and the rounding of sums, are an H100's.

mod accumulate;
mod fragment;
mod multiply;
mod transfer;

pub use multiply::Mma;
pub use transfer::Transfer;

/// One register of every thread in a warp, as zero-extended raw bits.
pub type Lanes = [u64; 32];

/// `movmatrix`: transposes an 8x8 matrix of 16-bit elements, of which each thread holds two.
pub fn transpose(matrix: &Lanes) -> Lanes {
    let element = |row: usize, column: usize| matrix[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
    std::array::from_fn(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}
