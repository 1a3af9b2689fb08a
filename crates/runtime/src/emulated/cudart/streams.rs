//! The calls for streams, events and host functions.

use warpdiff_device::{AttributeValue, Code, Command, Failure, Halt, Reply, launch_attribute};

use super::Done;
use crate::emulated::link::Call;
use crate::emulated::{Experiment, Session};

/// The flag of a record or a wait whose event outlives a capture.
const EXTERNAL: u32 = 1;

impl Session {
    pub(super) fn stream_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, ..] = call.words;
        let (first, second) = (call.stream(a), call.stream(b));
        let stream =
            |flags: u64, priority: u64| Command::CreateStream { flags: flags as u32, priority: priority as i32 };
        Some(match call.function() {
            "cudaStreamCreate" => self.give(a, stream(0, 0)),
            "cudaStreamCreateWithFlags" => self.give(a, stream(b, 0)),
            "cudaStreamCreateWithPriority" => self.give(a, stream(b, c)),
            "cudaStreamDestroy" => self.just(Command::DestroyStream(first)),
            "cudaStreamGetFlags" => self.give_int(b, Command::StreamFlags(first)),
            "cudaStreamGetPriority" => self.give_int(b, Command::StreamPriority(first)),
            "cudaStreamGetDevice" => self.give_int(b, Command::StreamDevice(first)),
            "cudaStreamGetId" => self.give(b, Command::StreamId(first)),
            "cudaStreamGetAttribute" => {
                self.give_attribute(c, b as u32, Command::GetStreamAttribute { stream: first, attribute: b as u32 })
            }
            "cudaStreamSetAttribute" => self
                .attribute_value(c)
                .and_then(|value| self.just(Command::SetStreamAttribute { stream: first, attribute: b as u32, value })),
            "cudaStreamCopyAttributes" => self.just(Command::CopyStreamAttributes { to: first, from: second }),
            "cudaStreamSynchronize" => self.just(Command::SynchronizeStream(first)),
            "cudaStreamQuery" => self.just(Command::QueryStream(first)),
            "cudaStreamWaitEvent" | "cudaEventRecordWithFlags" if c as u32 > EXTERNAL => {
                self.refuse(Code::InvalidValue, "there are no such flags")
            }
            "cudaStreamWaitEvent" if c as u32 == EXTERNAL => {
                self.just(Command::WaitForExternal { event: b, stream: first })
            }
            "cudaStreamWaitEvent" => self.just(Command::WaitForEvent { event: b, stream: first }),
            "cudaLaunchHostFunc" => {
                self.just(Command::HostFunction { function: b, arguments: [c, 0, 0], stream: first })
            }
            "cudaStreamAddCallback" => {
                self.just(Command::HostFunction { function: b, arguments: [a, 0, c], stream: first })
            }

            "cudaEventCreate" => self.give(a, Command::CreateEvent { flags: 0 }),
            "cudaEventCreateWithFlags" => self.give(a, Command::CreateEvent { flags: b as u32 }),
            "cudaEventDestroy" => self.just(Command::DestroyEvent(a)),
            "cudaEventRecordWithFlags" if c as u32 == EXTERNAL => {
                self.just(Command::RecordExternal { event: a, stream: second })
            }
            "cudaEventRecord" | "cudaEventRecordWithFlags" => {
                self.just(Command::RecordEvent { event: a, stream: second })
            }
            "cudaEventSynchronize" => self.just(Command::SynchronizeEvent(a)),
            "cudaEventQuery" => self.just(Command::QueryEvent(a)),
            "cudaEventElapsedTime" => self.elapsed_time(a, b, c),
            _ => return None,
        })
    }

    /// In a retimed run the steps are uneven, as those of `native/clocks.cpp` are, so that ratios change too.
    fn elapsed_time(&mut self, place: u64, start: u64, end: u64) -> Done {
        let Reply::Milliseconds(real) = self.run(Command::ElapsedTime { start, end })? else { return Ok(()) };
        self.elapsed_readings += 1;
        let step = (self.elapsed_readings % 7) as f32;
        let milliseconds = match self.experiment {
            Experiment::SlowDevice => 1111.1111 + step * 131.31313,
            Experiment::SlowHost => 0.007321 - step * 0.001013,
            _ => real,
        };
        self.put(place, &milliseconds.to_le_bytes())
    }

    pub(super) fn attribute_value(&mut self, address: u64) -> Result<AttributeValue, Failure> {
        Ok(AttributeValue::of(&self.ints(address, AttributeValue::default().0.len())?))
    }

    pub(super) fn give_attribute(&mut self, place: u64, attribute: u32, command: Command) -> Done {
        let Reply::Attribute(value) = self.run(command)? else { return Err(Halt::HostLost.into()) };
        let ints = match attribute {
            launch_attribute::ACCESS_WINDOW => 7,
            launch_attribute::CLUSTER | launch_attribute::PREFERRED_CLUSTER => 3,
            _ => 1,
        };
        self.put(place, value.0.map(u32::to_le_bytes)[..ints].as_flattened())
    }
}
