//! Events.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use crate::capture::Position;
use crate::error::{Result, refuse};
use crate::graph::Task;
use crate::order::clock::Clock;
use crate::queue::{Flush, Work};
use crate::{Code, Device, Failure, Host};

const DISABLE_TIMING: u32 = 2;
const ALL_FLAGS: u32 = 7;

/// Empty until the work before the event has run.
pub(crate) type Time = Rc<Cell<Option<Instant>>>;

#[derive(Clone)]
enum Record {
    Never,
    Queued { clock: Clock, time: Time },
    Captured(Position),
}

#[derive(Clone)]
struct Event {
    /// In the order of their making, from 1.
    number: usize,
    is_timed: bool,
    device: u32,
    record: Record,
}

#[derive(Default)]
pub(crate) struct Events {
    all: HashMap<u64, Event>,
    made: usize,
}

fn no_event() -> Failure {
    Code::InvalidResourceHandle.because("the event was destroyed, or never made").into()
}

impl Events {
    fn get(&self, handle: u64) -> Result<Event> {
        self.all.get(&handle).cloned().ok_or_else(no_event)
    }

    pub fn number(&self, handle: u64) -> Option<usize> {
        self.all.get(&handle).map(|event| event.number)
    }

    /// Of its latest record, unless that was captured.
    pub fn clock(&self, handle: u64) -> Option<&Clock> {
        if let Record::Queued { clock, .. } = &self.all.get(&handle)?.record { Some(clock) } else { None }
    }

    pub fn note_record(&mut self, handle: u64, clock: Clock, time: Time) {
        self.all.entry(handle).and_modify(|event| event.record = Record::Queued { clock, time });
    }

    pub fn reset(&mut self, device: u32) {
        self.all.retain(|_, event| event.device != device);
    }

    pub fn destroy(&mut self, handle: u64) -> Result {
        self.all.remove(&handle).map(drop).ok_or_else(no_event)
    }
}

impl Device {
    pub(crate) fn create_event(&mut self, flags: u32) -> Result<u64> {
        if flags & !ALL_FLAGS != 0 {
            return refuse(Code::InvalidValue, format!("{flags} is no set of an event's flags"));
        }
        self.events.made += 1;
        let (number, device) = (self.events.made, self.ordinal());
        let event = Event { number, is_timed: flags & DISABLE_TIMING == 0, device, record: Record::Never };
        let handle = self.new_handle();
        self.events.all.insert(handle, event);
        Ok(handle)
    }

    pub(crate) fn record_event(&mut self, handle: u64, stream: u64, host: &mut dyn Host) -> Result {
        let (event, stream) = (self.events.get(handle)?, self.stream_for_work(stream)?);
        if event.device != self.streams[stream].device {
            let why = format!(
                "the event is device {}'s, and the stream device {}'s",
                event.device, self.streams[stream].device
            );
            return refuse(Code::InvalidResourceHandle, why);
        }
        let record = match self.captures.position(stream) {
            Some(position) => Record::Captured(position),
            None => {
                let time = Time::default();
                self.submit(stream, Work::Record { event: event.number, time: time.clone() }, host)?;
                Record::Queued { clock: self.streams[stream].clock.clone(), time }
            }
        };
        self.events.all.insert(handle, Event { record, ..event });
        Ok(())
    }

    pub(crate) fn wait_for_event(&mut self, handle: u64, stream: u64, host: &mut dyn Host) -> Result {
        let (event, stream) = (self.events.get(handle)?, self.stream_for_work(stream)?);
        match event.record {
            Record::Never => Ok(()),
            Record::Captured(position) => self.captures.join(stream, self.streams[stream].blocks_on(), &position),
            Record::Queued { .. } if self.captures.holds(stream) => {
                self.captures.invalidate_at(stream);
                refuse(Code::StreamCaptureIsolation, "a captured stream waits for an event from outside its capture")
            }
            Record::Queued { clock, .. } => {
                self.streams[stream].clock.join(&clock);
                self.submit(stream, Work::Wait { event: event.number }, host)
            }
        }
    }

    /// `task` records the event, or waits for it.
    pub(crate) fn capture_external(&mut self, event: u64, stream: u64, task: Task) -> Result {
        let (_, stream) = (self.events.get(event)?, self.stream_for_work(stream)?);
        match self.captures.holds(stream) {
            true => self.capture(stream, task),
            false => refuse(Code::IllegalState, "an event can be external only while the stream is being captured"),
        }
    }

    pub(crate) fn synchronize_event(&mut self, handle: u64, flush: Flush, host: &mut dyn Host) -> Result {
        let record = self.events.get(handle)?.record;
        if let Record::Captured(position) = &record {
            let refusal = self.captures.refusal_of_event(position);
            self.captures.invalidate(position.capture);
            return Err(refusal);
        }
        self.captures.forbid_unsafe(&self.caller)?;
        match record {
            Record::Queued { clock, .. } => self.wait_for(&clock, flush, host),
            Record::Never | Record::Captured(_) => Ok(()),
        }
    }

    fn time_of(&self, handle: u64) -> Result<Option<Instant>> {
        let event = self.events.get(handle)?;
        match &event.record {
            Record::Never => refuse(Code::InvalidResourceHandle, "an event was never recorded"),
            Record::Captured(position) => Err(self.captures.refusal_of_event(position)),
            Record::Queued { time, .. } if event.is_timed => Ok(time.get()),
            Record::Queued { .. } => refuse(Code::InvalidResourceHandle, "an event was made without timing"),
        }
    }

    /// An answer other than "not ready" tells the host that both are done, but programs do not wait by that.
    pub(crate) fn elapsed_time(&self, start: u64, end: u64) -> Result<f32> {
        match (self.time_of(start)?, self.time_of(end)?) {
            _ if self.events.get(start)?.device != self.events.get(end)?.device => {
                refuse(Code::InvalidResourceHandle, "the events belong to different devices")
            }
            (Some(start), Some(end)) => Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3),
            _ => refuse(Code::NotReady, "the work before an event has not finished"),
        }
    }
}
