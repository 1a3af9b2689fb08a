//! The calls for stream capture.

use warpdiff_device::{CaptureMode, Code, Command, Failure, Halt, Reply};

use super::scratch::Subject;
use super::{Done, bytes_of};
use crate::emulated::Session;
use crate::emulated::link::Call;

/// The values of `cudaStreamCaptureStatusActive` and of `cudaStreamSetCaptureDependencies`.
const ACTIVE: u64 = 1;
const REPLACE: u32 = 1;

impl Session {
    pub(super) fn capture_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, g, ..] = call.words;
        let stream = call.stream(a);
        Some(match call.function() {
            "cudaStreamBeginCapture" => {
                self.capture_mode(b as u32).and_then(|mode| self.just(Command::BeginCapture { stream, mode }))
            }
            "cudaStreamBeginCaptureToGraph" => self.capture_mode(f as u32).and_then(|mode| {
                let after = self.words(c, e)?;
                self.just(Command::BeginCaptureInto { stream, mode, graph: b, after })
            }),
            "cudaStreamEndCapture" if b == 0 => self.just(Command::EndCapture(stream)),
            "cudaStreamEndCapture" => self.put(b, &[0; 8]).and_then(|()| self.give(b, Command::EndCapture(stream))),
            "cudaStreamIsCapturing" => self.give_int(b, Command::CaptureStatus(stream)),
            "cudaStreamGetCaptureInfo" => {
                let places = match () {
                    () if call.name.contains("_v3") || self.is_since_13(call) && !call.name.contains("_v2") => {
                        [c, d, e, f, g]
                    }
                    () if call.name.contains("_v2") => [c, d, e, 0, f],
                    () => [c, 0, 0, 0, 0],
                };
                self.capture_info(stream, b, places)
            }
            "cudaStreamUpdateCaptureDependencies" => {
                let (count, flags) = if self.is_since_13(call) { (d, e as u32) } else { (c, d as u32) };
                self.words(b, count).and_then(|after| match flags {
                    ..=REPLACE => self.just(Command::MoveCapture { stream, after, replaces: flags == REPLACE }),
                    _ => self.refuse(Code::InvalidValue, "there are no such flags"),
                })
            }
            "cudaThreadExchangeStreamCaptureMode" => self.exchange_capture_mode(a),
            _ => return None,
        })
    }

    fn capture_mode(&mut self, number: u32) -> Result<CaptureMode, Failure> {
        CaptureMode::from_number(number).map_or_else(|| self.refuse(Code::InvalidValue, "no such capture mode"), Ok)
    }

    fn exchange_capture_mode(&mut self, place: u64) -> Done {
        let mode = self.ints(place, 1).and_then(|ints| self.capture_mode(ints[0]))?;
        self.give_int(place, Command::ExchangeCaptureMode(mode))
    }

    /// The places are for the id, the graph, the dependencies, their edges' data and their count. Each may be null.
    fn capture_info(&mut self, stream: u64, status: u64, places: [u64; 5]) -> Done {
        let Reply::Capture(info) = self.run(Command::DescribeCapture(stream))? else {
            return Err(Halt::HostLost.into());
        };
        self.put_int(status, info.status as u32)?;
        for (index, place) in places.into_iter().enumerate().filter(|&(_, place)| place != 0 && info.status == ACTIVE) {
            let word = match index {
                0 => info.id,
                1 => info.graph,
                2 => self.lend(Subject::Dependencies(stream), &bytes_of(&info.after))?,
                3 => self.lend(Subject::EdgeData, &vec![0; 8 * info.after.len()])?,
                _ => info.after.len() as u64,
            };
            self.put_words(place, &[word])?;
        }
        Ok(())
    }
}
