//! The log of an emulated program's calls. On a card, `native/observer.cpp` keeps the same.

use std::hash::{DefaultHasher, Hash, Hasher};

use warpdiff_device::{Caller, Code, Command, Error, PER_THREAD_STREAM, Transfer, VirtualCommand};

use crate::calls::{MAX_ERRORS, MAX_LAUNCHES};
use crate::{CallLog, FailedCall, Shape};

#[derive(Default)]
pub(super) struct Log {
    calls: CallLog,
    first_stream: Option<(u64, u64)>,
    last_launch: Option<Shape>,
    /// Of the call in hand.
    shape: Option<Shape>,
    argument: u64,
    /// The failure that the next `cudaGetLastError` would fetch.
    unfetched: Option<usize>,
}

impl Log {
    pub fn into_calls(mut self) -> CallLog {
        self.calls.launches.truncate(MAX_LAUNCHES);
        self.calls
    }

    pub fn launches(&self) -> u64 {
        self.calls.progress.launches
    }

    /// How often a program polls is chance, so that leaves no trace.
    pub fn trace(&mut self, function: &str) {
        (self.shape, self.argument) = (None, 0);
        if !function.ends_with("Query") {
            let mut hasher = DefaultHasher::new();
            function.hash(&mut hasher);
            self.calls.progress.calls = self.calls.progress.calls.wrapping_add(hasher.finish());
        }
    }

    /// True if the command launches, copies, fills or allocates.
    pub fn begin(&mut self, command: &Command, thread: u64) -> bool {
        match *command {
            Command::Launch { stream, .. }
            | Command::Compute { stream, .. }
            | Command::Copy { transfer: Transfer { stream, .. }, .. } => {
                let stream = (stream, if stream == PER_THREAD_STREAM { thread } else { 0 });
                self.calls.several_streams |= *self.first_stream.get_or_insert(stream) != stream;
            }
            Command::Allocate { size, .. }
            | Command::AllocateAsync { size, .. }
            | Command::AllocateFromPool { size, .. }
            | Command::Virtual(VirtualCommand::Create { size, .. }) => self.argument = size,
            Command::Fill { .. }
            | Command::LaunchGraph { .. }
            | Command::CopyToVariable { .. }
            | Command::CopyFromVariable { .. } => {}
            Command::SelectDevice(device)
            | Command::RequireDevice(device)
            | Command::SetPeerAccess { peer: device, .. } => {
                self.argument = device.cast_unsigned().into();
                return false;
            }
            _ => return false,
        }
        true
    }

    pub fn succeed(&mut self, is_work: bool) {
        self.calls.progress.work += u64::from(is_work);
    }

    pub fn launch(&mut self, shape: Shape) {
        let launches = &mut self.calls.launches;
        if self.last_launch.as_ref() != Some(&shape) && launches.len() <= MAX_LAUNCHES {
            launches.push(shape.clone());
        }
        // One more than are kept takes the counts of all the rest.
        launches.last_mut().into_iter().for_each(|last| last.count = last.count.saturating_add(1));
        self.calls.progress.launches += 1;
        (self.last_launch, self.shape) = (Some(shape.clone()), Some(shape));
    }

    /// The program asks about the device.
    pub fn ask(&mut self) {
        self.calls.progress.asked_after = Some(self.launches());
    }

    pub fn count_devices(&mut self) {
        self.calls.counted_devices = true;
    }

    pub fn name_device(&mut self, name: String) {
        self.calls.device_names = vec![name];
    }

    pub fn fetch(&mut self) {
        self.unfetched.take().into_iter().for_each(|index| self.calls.errors[index].fetched += 1);
    }

    /// Answers its index. Repeats of one failure share that, and every call after a fault only repeats the fault.
    pub fn fail(&mut self, caller: &Caller, error: &Error, is_returned: bool) -> Option<usize> {
        let code = error.code;
        if matches!(code, Code::NotReady | Code::PeerAccessAlreadyEnabled) {
            return None;
        }
        let failure = FailedCall {
            code: code as u32,
            fault: code.is_fault().into(),
            refused: self.shape.take().filter(|_| !code.is_fault()).map(|shape| (shape, None)),
            ..self.failure(caller, code.runtime_name(), error.reason.clone())
        };
        let index = self.count(failure, is_returned)?;
        self.unfetched = (!is_returned).then_some(index);
        Some(index)
    }

    /// The same for a library's status, which is no code of the runtime's.
    pub fn fail_in_library(&mut self, caller: &Caller, name: &str, reason: String, loses_work: bool) -> Option<usize> {
        self.count(FailedCall { loses_work, ..self.failure(caller, name, reason) }, true)
    }

    fn failure(&self, caller: &Caller, name: &str, text: String) -> FailedCall {
        FailedCall {
            call: caller.function.to_string(),
            code: 0,
            name: name.to_owned(),
            text,
            count: 0,
            fetched: 0,
            fault: 0,
            argument: self.argument,
            launches: self.calls.progress.launches,
            callers: caller.stack.to_vec(),
            refused: None,
            loses_work: false,
        }
    }

    fn count(&mut self, failure: FailedCall, is_returned: bool) -> Option<usize> {
        let errors = &mut self.calls.errors;
        if errors.last().is_some_and(FailedCall::is_fault) {
            return None;
        }
        let key = |it: &FailedCall| (it.call.clone(), it.code, it.callers.clone(), it.refused.clone().map(|it| it.0));
        let index = errors.iter().position(|known| key(known) == key(&failure)).unwrap_or(errors.len());
        if index == errors.len() && (index + 1 < MAX_ERRORS || failure.is_fault()) {
            errors.push(failure);
        }
        let failure = errors.get_mut(index)?;
        failure.count += 1;
        failure.fetched += u64::from(is_returned);
        Some(index)
    }
}
