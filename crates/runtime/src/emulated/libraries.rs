//! Hands the calls of cuBLAS, cuFFT and cuRAND to the crate that answers them.

use warpdiff_device::{Command, Failure, Halt, Host, Reply};
use warpdiff_libraries::{Answer, Function, Libraries, Port, Rounding};

use super::link::Call;
use super::{Experiment, Session};

const OTHER_ROUNDINGS: [Rounding; 3] = [Rounding::Sequential, Rounding::Scattered, Rounding::Outward];

impl Port for Session {
    /// The library has a status of its own for a kernel's fault, and the log has the fault itself.
    fn execute(&mut self, command: Command) -> Result<Reply, Failure> {
        let reply = self.run(command);
        if let Err(Failure::Error(error)) = &reply
            && error.code.is_fault()
        {
            self.log.fail(&self.caller, error, true);
        }
        reply
    }

    fn host(&mut self) -> &mut dyn Host {
        &mut self.link
    }
}

impl Session {
    /// Answers what to return.
    pub(super) fn library_call(&mut self, function: &'static Function, call: &Call) -> Result<u32, Halt> {
        let mut libraries = self.libraries.take().unwrap_or_else(|| {
            let other =
                if let Experiment::Rounding(index) = self.experiment { OTHER_ROUNDINGS.get(index) } else { None };
            Libraries::new(self.device.card(), self.runtime_version, other.copied().unwrap_or_default())
        });
        let answer = libraries.call(function, &call.words, self);
        self.libraries = Some(libraries);
        Ok(match answer? {
            Answer::Value(value) => value as u32,
            // The forwarder adds a place for it.
            Answer::Text(text) => self.link.write(call.words[1], text.as_bytes()).map(|()| 0)?,
            Answer::Failed { status, name, reason } => {
                let index = self.log.fail_in_library(&self.caller, name, reason, function.does_work());
                if index.is_some_and(|index| self.experiment == Experiment::HideError(index)) { 0 } else { status }
            }
        })
    }
}
