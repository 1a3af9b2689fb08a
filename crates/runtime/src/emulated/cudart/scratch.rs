//! Memory in the program for the answers that are given by pointer, such as a node's parameters.

use std::collections::HashMap;
use std::ops::Range;

use warpdiff_device::{Failure, Halt, Host};

use crate::emulated::Session;

const ALIGNMENT: u64 = 64;
const LENT_AT_ONCE: u64 = 256 << 10;

/// An answer stays as it is until the same thing is asked again.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Arguments(u64),
    ArgumentList(u64),
    Bodies(u64),
    Accesses(u64),
    Dependencies(u64),
    EdgeData,
    KernelName(u64),
    Drawing,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// What is left of the pages that the shim last lent.
    free: Range<u64>,
    given: HashMap<Subject, Range<u64>>,
}

impl Session {
    /// Answers the address of the bytes.
    pub(super) fn lend(&mut self, subject: Subject, bytes: &[u8]) -> Result<u64, Failure> {
        let (Scratch { free, given }, len) = (&mut self.cudart.scratch, bytes.len() as u64);
        let place = given.entry(subject).or_default();
        if place.end - place.start <= len {
            let room = (len + 1).next_power_of_two().max(ALIGNMENT);
            if free.end - free.start < room {
                let size = room.max(LENT_AT_ONCE);
                let start = self.link.lend(&vec![0; size as usize])?;
                *free = start..start.checked_add(size).ok_or(Halt::HostLost)?;
            }
            *place = free.start..free.start + room;
            free.start += room;
        }
        let address = place.start;
        self.link.write(address, bytes)?;
        Ok(address)
    }

    pub(super) fn lend_text(&mut self, place: u64, subject: Subject, text: &str) -> super::Done {
        let address = self.lend(subject, &[text.as_bytes(), &[0]].concat())?;
        self.put_words(place, &[address])
    }
}
