//! Floating point of every width.

mod approximate;
mod arithmetic;
mod curves;
mod exact;
mod extremum;
mod format;
mod sign;
mod special_unit;

pub(crate) use approximate::Approximate;
pub(crate) use arithmetic::Arithmetic;
pub use exact::Rounding;
pub(crate) use exact::{Real, Value};
pub(crate) use extremum::Extremum;
pub(crate) use format::Format;
pub(crate) use sign::Sign;
