//! What the fuzz targets do with their input. A panic, an overflow or a hang is a bug; an error is not.

pub mod ptx;
pub mod repro;
