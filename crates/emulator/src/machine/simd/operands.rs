//! A frame's rows, as one instruction sees them. A 64-bit value is two rows, its low and high words.

use super::code::Fast;
use crate::machine::Machine;
use crate::row::{Active, Row, Wide};

/// A [`super::Routine`] that needs only its operands. It must be written inside a `vectorised!` function.
macro_rules! routine {
    ($operands:ident => $done:expr) => {
        |machine, fast, active| {
            let $operands = &mut $crate::machine::simd::operands::Operands::of(machine, fast, active);
            $done
        }
    };
}

/// The routine that gives each lane the value of an expression of its sources, all 32-bit words.
macro_rules! narrow {
    ($($source:ident),* => $value:expr) => {
        routine!(operands => {
            let [$($source),*] = operands.lows();
            operands.put(lanewise!($($source),* => $value))
        })
    };
}

/// Picks one of two routines, in which a flag is a constant.
macro_rules! specialised {
    ($flag:ident as $constant:ident => $routine:expr) => {
        if $flag {
            const $constant: bool = true;
            $routine
        } else {
            const $constant: bool = false;
            $routine
        }
    };
}

pub(super) struct Operands<'a> {
    rows: &'a mut [Row],
    base: usize,
    constants: &'a [Row],
    pub fast: &'a Fast,
    pub active: &'a Active,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub fn of(machine: &'a mut Machine, fast: &'a Fast, active: &'a Active) -> Self {
        let (rows, base) = (&mut machine.warp.registers.rows, machine.path.frame.base);
        Self { rows, base, constants: &machine.fast.constants, fast, active }
    }

    #[inline(always)]
    fn source(&self, at: usize, half: usize) -> &Row {
        let (bank, base) = if self.fast.immediate[at] { (self.constants, 0) } else { (&*self.rows, self.base) };
        &bank[base + self.fast.sources[at] as usize + half]
    }

    #[inline(always)]
    pub fn low(&self, at: usize) -> &Row {
        self.source(at, 0)
    }

    #[inline(always)]
    pub fn high(&self, at: usize) -> &Row {
        self.source(at, 1)
    }

    #[inline(always)]
    fn halves<const N: usize>(&self, half: usize) -> [&Row; N] {
        let mut rows = [self.source(0, half); N];
        for (at, row) in rows.iter_mut().enumerate() {
            *row = self.source(at, half);
        }
        rows
    }

    /// The low words of the first sources.
    #[inline(always)]
    pub fn lows<const N: usize>(&self) -> [&Row; N] {
        self.halves(0)
    }

    #[inline(always)]
    pub fn highs<const N: usize>(&self) -> [&Row; N] {
        self.halves(1)
    }

    #[inline(always)]
    pub fn wide(&self, at: usize) -> Wide {
        let (low, high) = (self.low(at), self.high(at));
        widely!(low, high => u64::from(low) | u64::from(high) << 32)
    }

    /// True, as is each kind of `put` that does not decline, so that a routine can end with it.
    #[inline(always)]
    pub fn put_in(&mut self, slot: u32, row: Row) -> bool {
        self.active.write(&mut self.rows[self.base + slot as usize], &row);
        true
    }

    #[inline(always)]
    pub fn put(&mut self, row: Row) -> bool {
        self.put_in(self.fast.result, row)
    }

    #[inline(always)]
    pub fn put_halves(&mut self, low: Row, high: Row) -> bool {
        self.put_in(self.fast.result + 1, high) && self.put(low)
    }

    #[inline(always)]
    pub fn put_wide(&mut self, wide: Wide) -> bool {
        self.put_halves(lanewise!(wide => wide as u32), lanewise!(wide => (wide >> 32) as u32))
    }
}
