//! Plans a sweep and runs its cells.

pub mod child;
pub mod fleet;
