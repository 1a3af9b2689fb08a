//! Work that takes its turn in a stream like a kernel, but is computed by code of the caller's: a library's function.
//!
//! It reaches memory only through a [`Workspace`], which holds each operand to its allocation and tells the checker of
//! order. If it reads unset bytes it is computed again with other values there, and what differs is unset in turn.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use warpdiff_emulator::{Finding, FindingKind};

use crate::allocations::{Allocation, Owner};
use crate::error::Result;
use crate::mirror::EVERYWHERE;
use crate::order::history::Touch;
use crate::queue::Work;
use crate::{Caller, Code, Device, Failure, Halt, Host, Use};

/// How many multiplications and additions, and how many bytes moved, take as long as one instruction of a warp.
const OPERATIONS_PER_FUEL: u64 = 512;
const BYTES_PER_FUEL: u64 = 64;
const FUEL_PER_RUN: u64 = 1;
const FUEL_PER_CALL: u64 = 500;
const MAX_OPERAND_BYTES: u64 = 1 << 30;
const NULL_PAGE: u64 = 1 << 16;

type Body = dyn Fn(&mut Workspace) -> Result;

/// It must depend on nothing but what it reads. Its reads do not see its own writes.
#[derive(Clone)]
pub struct Routine(Rc<Body>);

impl Routine {
    pub fn new(body: impl Fn(&mut Workspace) -> Result + 'static) -> Self {
        Self(Rc::new(body))
    }
}

impl fmt::Debug for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Routine")
    }
}

/// A strided array. Its elements travel packed, with the first axis running fastest.
#[derive(Clone, Debug)]
pub struct Operand {
    /// As a finding calls it, such as "A (4 by 4, lda = 8)".
    pub role: Rc<str>,
    /// As the caller gave it.
    pub address: u64,
    /// How many elements lie between that and the one whose indices are all zero.
    pub start: i64,
    pub element: u64,
    pub alignment: u64,
    /// Each has a count, and a stride in elements.
    pub axes: Vec<(u64, i64)>,
}

impl Operand {
    pub fn count(&self) -> u64 {
        self.axes.iter().fold(1, |all, &(count, _)| all.saturating_mul(count))
    }

    /// From its first byte to its last, relative to its address.
    fn span(&self) -> Range<i128> {
        let reach = self.axes.iter().map(|&(count, stride)| (i128::from(count) - 1).saturating_mul(stride.into()));
        let sum = |limit: fn(i128, i128) -> i128| {
            reach.clone().fold(i128::from(self.start), |all, it| all.saturating_add(limit(it, 0)))
        };
        let element = i128::from(self.element);
        sum(i128::min).saturating_mul(element)..sum(i128::max).saturating_add(1).saturating_mul(element)
    }

    /// The offsets of its unbroken runs of bytes, in the order of its elements, and the length of each.
    fn runs(&self, start: usize) -> (Vec<usize>, usize) {
        let (mut axes, mut len) = (self.axes.iter().filter(|(count, _)| *count > 1).peekable(), 1);
        while let Some((count, _)) = axes.next_if(|(_, stride)| *stride == len as i64) {
            len *= count;
        }
        let starts = axes.fold(
            vec![start.wrapping_add_signed((self.start * self.element as i64) as isize)],
            |inner, &(count, stride)| {
                let steps = (0..count as i64).map(|index| (index * stride * self.element as i64) as isize);
                steps.flat_map(|step| inner.iter().map(move |at| at.wrapping_add_signed(step))).collect()
            },
        );
        (starts, (len * self.element) as usize)
    }
}

/// An operand that has been found in its allocation.
struct Located {
    allocation: Allocation,
    starts: Vec<usize>,
    len: usize,
    element: usize,
}

impl Located {
    fn addresses(&self) -> impl Iterator<Item = u64> {
        self.starts.iter().map(|&start| self.allocation.device_address + start as u64)
    }

    /// The address and the size of each.
    fn elements(&self) -> impl Iterator<Item = (u64, usize)> {
        let starts = self.addresses().flat_map(|at| (at..at + self.len as u64).step_by(self.element));
        starts.map(|at| (at, self.element))
    }
}

pub struct Workspace<'a> {
    device: &'a mut Device,
    caller: &'a Caller,
    /// Unset bits are read as ones, which makes a NaN of a float of any width.
    sets_unset: bool,
    first_unset: Option<u64>,
    reads: Vec<Located>,
    writes: Vec<(Located, Vec<u8>)>,
}

impl Workspace<'_> {
    pub fn read(&mut self, operand: &Operand) -> Result<Vec<u8>> {
        let Some(place) = self.locate(operand, Use::Reads)? else { return Ok(Vec::new()) };
        let (emulator, mut packed) = (&self.device.emulator, Vec::with_capacity(place.starts.len() * place.len));
        for address in place.addresses() {
            let at = packed.len();
            packed.extend_from_slice(emulator.read(address, place.len).ok_or(Halt::HostLost)?);
            let Some(unset) = emulator.unset_bits(address, place.len) else { continue };
            self.first_unset.get_or_insert(address + unset.iter().take_while(|&&bits| bits == 0).count() as u64);
            if self.sets_unset {
                packed[at..].iter_mut().zip(unset).for_each(|(byte, bits)| *byte |= bits);
            }
        }
        self.reads.push(place);
        Ok(packed)
    }

    /// A read whose bytes the caller has already.
    pub fn touch(&mut self, operand: &Operand) -> Result {
        let place = self.locate(operand, Use::Reads)?;
        self.reads.extend(place);
        Ok(())
    }

    pub fn write(&mut self, operand: &Operand, packed: Vec<u8>) -> Result {
        let place = self.locate(operand, Use::Writes)?;
        self.writes.extend(place.map(|place| (place, packed)));
        Ok(())
    }

    /// Fails as a write would, before the work of computing it is done.
    pub fn expect_write(&mut self, operand: &Operand) -> Result {
        self.locate(operand, Use::Writes).map(drop)
    }

    /// Takes this many multiplications and additions from the emulator's budget.
    pub fn spend(&mut self, operations: u64) -> Result {
        self.burn(operations / OPERATIONS_PER_FUEL)
    }

    /// The result was rounded, and a card may round it otherwise.
    pub fn note_rounding(&mut self) {
        self.device.observed.library_rounded = true;
    }

    fn burn(&mut self, fuel: u64) -> Result {
        let left = self.device.settings.fuel.checked_sub(fuel);
        self.device.settings.fuel = left.ok_or_else(|| self.too_heavy())?;
        Ok(())
    }

    fn too_heavy(&self) -> Halt {
        Halt::TooHeavy(format!("{} is beyond the emulator's budget", self.caller.function))
    }

    /// None if it is empty.
    fn locate(&mut self, operand: &Operand, kind: Use) -> Result<Option<Located>> {
        let (address, span, count) = (operand.address, operand.span(), operand.count());
        if count == 0 {
            return Ok(None);
        }
        self.device.sampler.trace((address, operand.start, &operand.axes));
        let (allocations, emulator) = (&self.device.allocations, &self.device.emulator);
        let found = allocations.around(address).or_else(|| allocations.around(address.wrapping_sub(1)));
        let Some(allocation) = found.filter(|it| emulator.read(it.device_address, 1).is_some()).cloned() else {
            let what = match address {
                ..NULL_PAGE => "through a null pointer",
                _ => "which is in no live allocation that the device can reach",
            };
            let (rest, mend) =
                (format!("at {address:#x}, {what}"), "pass a pointer to device memory that is not freed");
            return Err(self.fault(FindingKind::OutOfBounds, operand, kind, &rest, mend, None));
        };
        let (start, size, name) = (address - allocation.region.address, allocation.region.size, &allocation.name);
        let (first, end) = (span.start.saturating_add(start.into()), span.end.saturating_add(start.into()));
        if first < 0 || end > size.into() {
            if allocation.owner == Owner::Physical {
                let why =
                    format!("{} is given an array that runs past its mapping of virtual memory", self.caller.function);
                return Err(Halt::Unsupported(why).into());
            }
            let (byte, way) = if first < 0 { (first, "from") } else { (end - 1, "up to") };
            let rest = format!("{way} byte {byte} of `{name}`, which has {size} bytes");
            let mend = "hold the sizes, leading dimensions and strides against the size of the allocation";
            return Err(self.fault(FindingKind::OutOfBounds, operand, kind, &rest, mend, Some((name, byte))));
        }
        if !address.is_multiple_of(operand.alignment) {
            let rest =
                format!("at byte {start} of `{name}`, an address that is not a multiple of {}", operand.alignment);
            let mend = "align the pointer to the size of an element";
            return Err(self.fault(FindingKind::Misaligned, operand, kind, &rest, mend, Some((name, start.into()))));
        }
        let bytes = count.saturating_mul(operand.element);
        if bytes > MAX_OPERAND_BYTES {
            return Err(self.too_heavy().into());
        }
        self.burn(bytes / BYTES_PER_FUEL)?;
        let (starts, len) = operand.runs(start as usize);
        self.burn(starts.len() as u64 * FUEL_PER_RUN)?;
        Ok(Some(Located { allocation, starts, len, element: operand.element as usize }))
    }

    fn fault(
        &mut self,
        kind: FindingKind,
        operand: &Operand,
        verb: Use,
        rest: &str,
        mend: &str,
        variable: Option<(&str, i128)>,
    ) -> Failure {
        // The pointer may be one that a skipped block was to write.
        if self.device.sampler.has_spoiled() && self.first_unset.is_some() {
            return self.too_heavy().into();
        }
        let message = format!("{} {} {} {rest}", self.caller.function, verb.verb(), operand.role);
        let (variable, offset) =
            variable.map(|(name, at)| (name.to_owned(), at.try_into().unwrap_or(i64::MAX))).unzip();
        let finding = Finding::new(kind, message.clone(), mend, Vec::new());
        if !self.sets_unset {
            self.device.note(Finding { variable, offset, stack: self.caller.stack.to_vec(), ..finding });
        }
        let code = if kind == FindingKind::Misaligned { Code::MisalignedAddress } else { Code::IllegalAddress };
        code.because(message).into()
    }
}

impl Device {
    pub(crate) fn submit_routine(&mut self, routine: Routine, stream: u64, host: &mut dyn Host) -> Result {
        let stream = self.stream_for_work(stream)?;
        self.submit(stream, Work::Routine(routine, self.caller.clone()), host)
    }

    fn workspace<'a>(&'a mut self, caller: &'a Caller, sets_unset: bool) -> Workspace<'a> {
        Workspace { device: self, caller, sets_unset, first_unset: None, reads: Vec::new(), writes: Vec::new() }
    }

    pub(crate) fn run_routine(
        &mut self,
        routine: &Routine,
        caller: &Caller,
        host: &mut dyn Host,
    ) -> Result<Vec<Touch>> {
        self.pull(EVERYWHERE, host)?;
        let mut first = self.workspace(caller, false);
        first.burn(FUEL_PER_CALL)?;
        routine.0(&mut first)?;
        let Workspace { first_unset, reads, writes, .. } = first;
        let (fuel, mut unset) = (self.settings.fuel, Vec::new());
        if first_unset.is_some() && self.sampler.has_spoiled() {
            unset.extend(writes.iter().flat_map(|(place, _)| place.elements()));
        } else if first_unset.is_some() {
            let mut second = self.workspace(caller, true);
            second.device.settings.fuel = u64::MAX;
            let others = routine.0(&mut second).map(|()| second.writes).unwrap_or_default();
            for ((place, packed), (_, other)) in writes.iter().zip(&others) {
                let pairs = packed.chunks(place.element).zip(other.chunks(place.element));
                unset.extend(place.elements().zip(pairs).filter(|(_, (one, other))| one != other).map(|(it, _)| it));
            }
            self.settings.fuel = fuel;
        }
        let origin = first_unset.and_then(|from| self.emulator.trace_unset(from, &caller.function, &caller.stack));
        for (place, packed) in &writes {
            for (address, bytes) in place.addresses().zip(packed.chunks(place.len)) {
                self.emulator.write(address, bytes);
            }
        }
        origin.into_iter().for_each(|origin| self.emulator.spread_unset(origin, &unset));
        self.push_all(host)?;

        let mut used = BTreeMap::<_, (&Allocation, Vec<Range<usize>>)>::new();
        for (place, writes) in reads.iter().map(|it| (it, false)).chain(writes.iter().map(|(it, _)| (it, true))) {
            let (_, rows) =
                used.entry((writes, place.allocation.region.address)).or_insert((&place.allocation, vec![]));
            rows.extend(place.starts.iter().map(|&start| start..start + place.len));
        }
        let kind = |writes| if writes { Use::Writes } else { Use::Reads };
        Ok(used.into_iter().map(|((writes, _), (it, rows))| Touch::plain(it, kind(writes), rows)).collect())
    }
}
