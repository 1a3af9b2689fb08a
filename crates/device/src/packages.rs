//! What stands in for a Python package's own pool and kernels.

use crate::error::{Result, refuse};
use crate::mirror::EVERYWHERE;
use crate::{Code, Device, Host, Region};

impl Device {
    /// The host may pass over unset bytes here, as over the padding between a tensor's rows, so they are only noted.
    pub(crate) fn fetch(&mut self, from: Region, to: u64, host: &mut dyn Host) -> Result {
        self.run_pending(None, host)?;
        self.pull(EVERYWHERE, host)?;
        let (address, len) =
            (self.allocations.around(from.address).map(|it| it.on_device(from.address)), from.size as usize);
        let Some(address) = address.filter(|&address| self.emulator.read(address, len).is_some()) else {
            // The work that follows reports it, as the fault that it is.
            return Ok(());
        };
        match self.note_unset(address, len) {
            Some(changed) => Ok(host.write(to, &changed)?),
            None => Ok(host.write(to, self.emulator.read(address, len).unwrap_or_default())?),
        }
    }

    /// A pool keeps what it is given back, so a graph that was captured may go on using it.
    pub(crate) fn take_back(&mut self, address: u64, host: &mut dyn Host) -> Result {
        if address == 0 || self.captures.was_used() {
            return Ok(());
        }
        let allocation = self.freeable(address)?;
        if !allocation.is_live {
            return refuse(Code::InvalidValue, "the memory is freed already");
        }
        self.run_pending(None, host)?;
        Ok(self.release(&allocation, host)?)
    }
}
