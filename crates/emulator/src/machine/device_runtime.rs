//! The CUDA calls that kernels make. Launches are only queued here; `nested` runs them when the grid has ended.

use std::collections::HashMap;

use super::{Flow, Machine};
use crate::StopKind;
use crate::event::{AccessEvent, SyncEvent};
use crate::memory::{BufferId, Kind, address};
use crate::nested::{Queued, Stream, Work};
use crate::program::ir::{Access, Space};
use crate::program::units::RuntimeCall;
use crate::shape::Shape;
use crate::value::Value;
use crate::{Launch, volume};

// The values of `cudaError_t`.
const OUT_OF_MEMORY: u64 = 2;
const INVALID_CONFIGURATION: u64 = 9;
const INVALID_FUNCTION: u64 = 98;
// The handles of `cudaStreamPerThread`, `cudaStreamTailLaunch` and `cudaStreamFireAndForget`.
const PER_THREAD: u64 = 2;
const TAIL: u64 = 3;
const FIRE_AND_FORGET: u64 = 4;
const FIRST_HANDLE: u64 = 0x100;
const LAUNCH_FUEL: u64 = 5000;
/// What a queued launch holds beside its parameters.
const LAUNCH_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct DeviceRuntime {
    pub queued: Vec<Queued>,
    /// The kernel's function and its launch, by the address of their parameter buffer.
    configured: HashMap<u64, (u64, Launch)>,
    /// By block and thread.
    last_errors: HashMap<(u64, usize), u64>,
    handles: u64,
}

impl Machine<'_> {
    /// `words` are the arguments, 32 bits at a time.
    pub(super) fn runtime_call(&mut self, call: RuntimeCall, words: &[Value], lane: usize) -> Flow<u64> {
        let words: Vec<_> = words.iter().map(|&word| self.use_value(word, lane, "an argument") as u32).collect();
        let word = |at: usize| words.get(at).copied().unwrap_or(0);
        let [first, second] = [0, 2].map(|at| u64::from(word(at + 1)) << 32 | u64::from(word(at)));
        let caller = (self.blocks[self.slot].serial, self.thread(lane));
        let stream = |handle: u64, per_thread: bool| match handle {
            0 if !per_thread => Stream::OfBlock(caller.0),
            0 | PER_THREAD => Stream::OfThread(caller.0, caller.1),
            TAIL => Stream::Tail,
            FIRE_AND_FORGET => Stream::None,
            created => Stream::Created(created),
        };
        let code = match call {
            RuntimeCall::GetParameterBuffer => {
                let mut launch = Launch::new([2, 3, 4].map(word), [5, 6, 7].map(word), Vec::new());
                launch.dynamic_shared = word(8);
                return self.parameter_buffer(first, launch);
            }
            RuntimeCall::Launch { per_thread } => self.queue_launch(first, stream(second, per_thread), lane)?,
            RuntimeCall::LastError { clears: true } => {
                return Ok(self.runtime.last_errors.remove(&caller).unwrap_or(0));
            }
            RuntimeCall::LastError { clears: false } => {
                return Ok(self.runtime.last_errors.get(&caller).copied().unwrap_or(0));
            }
            RuntimeCall::Create => {
                self.runtime.handles += 1;
                self.give(first, FIRST_HANDLE + self.runtime.handles, lane).map(|()| 0)?
            }
            RuntimeCall::Destroy => 0,
            RuntimeCall::RecordEvent { per_thread } => {
                self.queue(stream(second, per_thread), Work::Record(first), lane)?
            }
            RuntimeCall::WaitForEvent { per_thread } => {
                self.queue(stream(first, per_thread), Work::Wait(second), lane)?
            }
            RuntimeCall::Malloc => match self.malloc(second)? {
                0 => OUT_OF_MEMORY,
                address => self.give(first, address, lane).map(|()| 0)?,
            },
            RuntimeCall::Free => self.free(first, lane).map(|()| 0)?,
            // The handle is the address of the condition.
            RuntimeCall::SetConditional => self.give(first, word(2).into(), lane).map(|()| 0)?,
        };
        if code != 0 {
            self.runtime.last_errors.insert(caller, code);
        }
        Ok(code)
    }

    fn give(&mut self, pointer: u64, value: u64, lane: usize) -> Flow {
        let place = self.locate(Space::Generic, pointer, (8, 8), lane, true)?;
        self.write(place, &Access::weak(Space::Generic, 8, 1), lane, value.into())
    }

    fn kernel_at(&self, function: u64) -> Option<&crate::Kernel> {
        self.module.kernel(&self.module.unit.functions.get(address::to_function(function)?)?.name)
    }

    fn parameter_buffer(&mut self, function: u64, launch: Launch) -> Flow<u64> {
        let size =
            self.kernel_at(function).and_then(|kernel| kernel.params.last()).map_or(0, |last| last.offset + last.size);
        self.budget.hold(LAUNCH_BYTES + 2 * size)?;
        let buffer = self.memory.allocate("a launch's parameters", Kind::Heap, vec![0; size]);
        self.runtime.configured.insert(buffer, (function, launch));
        Ok(buffer)
    }

    fn queue_launch(&mut self, buffer: u64, stream: Stream, lane: usize) -> Flow<u64> {
        let (Some((function, mut launch)), Some((index, _))) =
            (self.runtime.configured.remove(&buffer), address::to_allocation(buffer))
        else {
            return self
                .stop(StopKind::IllegalAddress, format!("{} launches with no parameter buffer", self.who(lane)));
        };
        let Some(kernel) = self.kernel_at(function).cloned() else { return Ok(INVALID_FUNCTION) };
        let bytes = &self.memory.allocations[index].bytes;
        launch.params =
            kernel.params.iter().map(|it| bytes.iter().skip(it.offset).take(it.size).copied().collect()).collect();
        self.emit(AccessEvent::Free(BufferId::Allocation(index)))?;
        self.memory.allocations[index].free();
        if Shape::new(&kernel, &launch).is_err()
            || kernel.max_threads.is_some_and(|most| volume(launch.block) > most.into())
        {
            return Ok(INVALID_CONFIGURATION);
        }
        self.budget.surcharge += LAUNCH_FUEL;
        self.queue(stream, Work::Launch(kernel.name, Box::new(launch)), lane)
    }

    fn queue(&mut self, stream: Stream, work: Work, lane: usize) -> Flow<u64> {
        self.budget.hold(size_of::<Queued>())?;
        self.sync(SyncEvent::Queues { lane });
        self.runtime.queued.push(Queued { stream, work });
        Ok(0)
    }
}
