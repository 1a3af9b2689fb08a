//! cuBLAS, cuBLASLt, cuFFT and cuRAND for the emulated device. See `docs/libraries.md`.
//!
//! A call comes as a function's name and the words of its arguments, so nothing here knows how it was linked. Its checks
//! and status codes are a card's: `tests/card.rs` holds them to recorded answers. Its arithmetic becomes a routine of the
//! device, which runs in its stream's order and is checked like a kernel.

mod arithmetic;
mod array;
mod blas;
mod call;
mod fft;
mod functions;
mod lt;
mod matrix;
mod number;
mod rand;

use std::collections::HashMap;

use warpdiff_device::{Card, Command, Failure, Halt, Host, Reply};

pub use arithmetic::Rounding;
use call::{Call, Stop};
pub use functions::{Float, Function, Returns};

/// The device, and the process that calls.
pub trait Port {
    fn execute(&mut self, command: Command) -> Result<Reply, Failure>;

    fn host(&mut self) -> &mut dyn Host;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// Zero for the status of success.
    Value(u64),
    Text(&'static str),
    Failed {
        status: u32,
        name: &'static str,
        reason: String,
    },
}

/// What one process has made with the libraries.
pub struct Libraries {
    card: Card,
    /// As `CUDART_VERSION` has it.
    runtime_version: u32,
    rounding: Rounding,
    handles: HashMap<u64, blas::Handle>,
    descriptors: HashMap<u64, lt::Descriptor>,
    plans: HashMap<u64, fft::Plan>,
    generators: HashMap<u64, rand::Generator>,
    /// The tables that the host has been given, by their number.
    tables: HashMap<i32, u64>,
    made: u64,
    rounded_on_host: bool,
}

impl Libraries {
    pub fn new(card: Card, runtime_version: u32, rounding: Rounding) -> Self {
        let (handles, descriptors, plans, generators, tables) = Default::default();
        Self {
            card,
            runtime_version,
            rounding,
            handles,
            descriptors,
            plans,
            generators,
            tables,
            made: 0,
            rounded_on_host: false,
        }
    }

    /// Whether the host itself was given a result that a card's library may round otherwise. The device knows of its own.
    pub fn has_rounded(&self) -> bool {
        self.rounded_on_host
    }

    /// `words` has one for each parameter, and a float's holds its bits.
    pub fn call(&mut self, function: &'static Function, words: &[u64], port: &mut dyn Port) -> Result<Answer, Halt> {
        let mut call = Call { function, words, port, state: self, answer: Answer::Value(0) };
        let library = function.library;
        let (status, reason) = match (function.body)(&mut call) {
            Ok(()) => return Ok(call.answer),
            Err(Stop::Status(status, reason)) => (status, reason),
            Err(Stop::Device(Failure::Error(error))) => (library.device_failed, error.reason),
            Err(Stop::Device(Failure::Halt(halt))) => return Err(halt),
        };
        let name = library.statuses.iter().find(|(known, _)| *known == status).map_or("", |(_, name)| name);
        Ok(Answer::Failed { status, name, reason })
    }
}
