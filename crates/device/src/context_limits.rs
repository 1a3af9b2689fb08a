//! What `cudaDeviceSetLimit` sets. The defaults and the rounding are an H200's.

use warpdiff_emulator::Launch;

use crate::error::{Result, refuse};
use crate::{Card, Code, Halt};

// The values of `cudaLimit`.
const STACK: usize = 0;
const PRINTF_FIFO: usize = 1;
const HEAP: usize = 2;
const SYNC_DEPTH: usize = 3;
const FETCH_GRANULARITY: usize = 5;
const LAST_KNOWN: usize = 8;

const MAX_FETCH_GRANULARITY: u64 = 128;

pub(crate) struct ContextLimits {
    sm: u32,
    values: [u64; 7],
}

impl ContextLimits {
    pub fn new(card: Card) -> Self {
        let (fifo, persisting_cache) = card.vary((8_650_752, 11_796_480), (1 << 20, 0));
        let values = [Launch::DEFAULT_STACK_LIMIT, fifo, Launch::DEFAULT_HEAP_LIMIT, 2, 2048, 64, persisting_cache];
        Self { sm: card.sm, values }
    }

    pub fn heap(&self) -> u64 {
        self.values[HEAP]
    }

    /// For a kernel with a frame of this size. The driver raises the limit to fit it, and leaves it raised.
    pub fn stack_for(&mut self, frame: u64) -> u64 {
        self.values[STACK] = self.values[STACK].max(frame);
        self.values[STACK]
    }

    pub fn get(&self, limit: u32) -> Result<u64> {
        let index = limit as usize;
        if index > LAST_KNOWN || index == SYNC_DEPTH && self.sm >= 90 {
            return refuse(Code::UnsupportedLimit, "this target has no such limit");
        }
        let lacking = || Halt::Unsupported(format!("the program uses device limit {limit}, which the emulator lacks"));
        Ok(*self.values.get(index).ok_or_else(lacking)?)
    }

    pub fn set(&mut self, limit: u32, value: u64) -> Result {
        self.get(limit)?;
        let rounded = |least: u64, unit: u64| value.max(least).div_ceil(unit).saturating_mul(unit);
        self.values[limit as usize] = match limit as usize {
            STACK if value > Launch::MAX_STACK_LIMIT => {
                return refuse(Code::InvalidValue, "a thread's stack is at most 512 KiB");
            }
            FETCH_GRANULARITY if value > MAX_FETCH_GRANULARITY => {
                return refuse(Code::InvalidValue, "a fetch is at most 128 bytes");
            }
            STACK => rounded(0, 16),
            PRINTF_FIFO => rounded(512 << 10, 256),
            HEAP => rounded(4 << 20, 64 << 10),
            _ => value,
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Failure;

    #[test]
    fn limits_are_rounded_and_refused_as_on_a_card() {
        for (limit, value, want) in [
            (0, 1000, Ok(1008)),
            (0, 1 << 20, Err(Code::InvalidValue)),
            (1, 5_000_001, Ok(5_000_192)),
            (2, 1000, Ok(4_194_304)),
            (2, 5_000_001, Ok(5_046_272)),
            (3, 4, Err(Code::UnsupportedLimit)),
            (5, 1000, Err(Code::InvalidValue)),
            (9, 1, Err(Code::UnsupportedLimit)),
        ] {
            let mut limits = ContextLimits::new(Card { sm: 90, warp_size: 32, varied: false, ordinal: 0 });
            let got = limits.set(limit, value).and_then(|()| limits.get(limit)).map_err(|failure| match failure {
                Failure::Error(error) => error.code,
                Failure::Halt(halt) => panic!("{halt:?}"),
            });
            assert_eq!(got, want, "{limit}: {value}");
        }
    }
}
