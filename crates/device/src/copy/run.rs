//! What copies and fills do when their turn comes.

use super::{CopyWork, FillWork, Side};
use crate::error::Result;
use crate::order::history::Touch;
use crate::sampling::BYTES_PER_FUEL;
use crate::{Code, Device, Error, Extent, Halt, Host, Sampling, Use};

fn gone() -> Error {
    Code::IllegalAddress.because("a copy or fill uses memory that has been freed")
}

impl Device {
    /// So that an endless loop of them ends as one of launches does.
    fn pay_for(&mut self, Extent(width, height, depth): Extent) -> Result<(), Halt> {
        let cost = if self.settings.is_process() {
            width.div_ceil(BYTES_PER_FUEL).saturating_mul(height).saturating_mul(depth)
        } else {
            0
        };
        let too_heavy =
            || Halt::TooHeavy("too heavy for the emulator's budget, which was spent at a copy or fill".into());
        self.settings.fuel = self.settings.fuel.checked_sub(cost).ok_or_else(too_heavy)?;
        Ok(())
    }

    pub(crate) fn run_copy(&mut self, copy: &CopyWork, host: &mut dyn Host) -> Result<Vec<Touch>> {
        let CopyWork { to, from, extent, staged, .. } = copy;
        self.pay_for(*extent)?;
        self.sampler.trace((extent, [to, from].map(|side| side.allocation.as_ref().map(|_| side.place))));
        for range in [to, from].into_iter().filter_map(|side| side.mirrored_range(*extent)) {
            self.pull(range, host)?;
        }
        let mut staged = staged.as_deref();
        for (target, source) in to.chunks(*extent).zip(from.chunks(*extent)) {
            let len = source.size as usize;
            let bytes = match (&from.allocation, &to.allocation) {
                (Some(from), Some(to)) if !to.is_mirrored() => {
                    self.emulator
                        .copy(to.on_device(target.address), from.on_device(source.address), len)
                        .ok_or_else(gone)?;
                    continue;
                }
                (Some(from), _) => self.give_to_host(from.on_device(source.address), len).ok_or_else(gone)?,
                (None, _) => match staged.as_mut().and_then(|rows| rows.split_off(..len)) {
                    Some(bytes) => bytes.to_vec(),
                    None => host.read(source).inspect(|bytes| self.sampler.trace(bytes))?,
                },
            };
            self.store(to, target.address, &bytes, host)?;
            // A mirror has no marks as a rule, but a kernel may read spoiled bytes there too.
            let keeps_marks = self.sampler.has_spoiled() && self.settings.sampling == Some(Sampling::First);
            if let (Some(from), Some(to), true) = (&from.allocation, &to.allocation, keeps_marks) {
                self.emulator.copy(to.on_device(target.address), from.on_device(source.address), len);
            }
        }
        Ok([from.touch(*extent, Use::Reads), to.touch(*extent, Use::Writes)].into_iter().flatten().collect())
    }

    pub(crate) fn run_fill(&mut self, fill: &FillWork, host: &mut dyn Host) -> Result<Vec<Touch>> {
        let FillWork { to, pattern, extent, .. } = fill;
        self.pay_for(*extent)?;
        self.sampler.trace((to.place, pattern, extent));
        if let Some(range) = to.mirrored_range(*extent) {
            self.pull(range, host)?;
        }
        for chunk in to.chunks(*extent) {
            self.store(
                to,
                chunk.address,
                &pattern.repeat(chunk.size.div_ceil(4) as usize)[..chunk.size as usize],
                host,
            )?;
        }
        Ok(to.touch(*extent, Use::Writes).into_iter().collect())
    }

    fn store(&mut self, side: &Side, address: u64, bytes: &[u8], host: &mut dyn Host) -> Result {
        let Some(allocation) = &side.allocation else { return Ok(host.write(address, bytes)?) };
        self.emulator.write(allocation.on_device(address), bytes).ok_or_else(gone)?;
        if allocation.is_mirrored() {
            self.push(allocation, address..address + bytes.len() as u64, host)?;
        }
        Ok(())
    }
}
