//! The matrix instructions: `mma.sync`, `wmma`, `movmatrix`, `wgmma` and `tcgen05.mma`.
//!
//! Layouts that PTX calls opaque, and the rounding of sums, are an H100's.

mod accumulate;
mod fragment;
mod fused;
mod multiply;
mod narrow;
mod product;
mod tcgen05;
mod tile;
mod transfer;
mod wgmma;

pub use multiply::Mma;
pub use narrow::NarrowMma;
pub use product::{Factors, Product};
pub use tcgen05::{Cell, MmaKind, MoveShape, TensorMma};
pub use tile::{CHUNK, Descriptor, Tile};
pub use transfer::Transfer;
pub use wgmma::Wgmma;

/// One register of every thread in a warp, as zero-extended raw bits.
pub type Lanes = [u64; 32];

/// `movmatrix`: transposes an 8x8 matrix of 16-bit elements, of which each thread holds two.
pub fn transpose(matrix: &Lanes) -> Lanes {
    let element = |row: usize, column: usize| matrix[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
    std::array::from_fn(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
}
