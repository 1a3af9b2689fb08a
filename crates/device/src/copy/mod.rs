//! Copies and fills: which are refused, and which return before they are done. Each is a box of rows.

mod mappings;
mod nodes;
mod run;

use std::ops::Range;
use std::rc::Rc;

use crate::allocations::{Allocation, Owner};
use crate::error::{Result, refuse};
use crate::order::history::Touch;
use crate::queue::{Flush, Work};
use crate::streams::StreamId;
use crate::{Code, Device, Error, Extent, Halt, Host, Pitched, Region, Space, Timing, Transfer, Use};

// The values of `cudaMemcpyKind`.
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;
const INFERRED: u32 = 4;

/// The most that travels to or from the host at once.
const CHUNK: u64 = 4 << 20;

#[derive(Clone)]
pub(crate) struct Side {
    place: Pitched,
    /// None for pageable memory.
    allocation: Option<Allocation>,
}

#[derive(Clone)]
pub(crate) struct CopyWork {
    to: Side,
    from: Side,
    extent: Extent,
    kind: u32,
    /// A pageable source's rows, which the program may overwrite as soon as the call returns.
    staged: Option<Rc<[u8]>>,
}

#[derive(Clone)]
pub(crate) struct FillWork {
    to: Side,
    pattern: [u8; 4],
    /// The bytes in which it was asked for.
    element: u32,
    extent: Extent,
}

impl Extent {
    fn is_empty(self) -> bool {
        self.0 == 0 || self.1 == 0 || self.2 == 0
    }
}

impl Side {
    fn space(&self) -> Option<Space> {
        self.allocation.as_ref().map(|allocation| allocation.space)
    }

    fn is_host_memory(&self) -> bool {
        !matches!(self.space(), Some(Space::Device | Space::Managed))
    }

    fn rows(&self, Extent(width, height, depth): Extent) -> impl Iterator<Item = Range<u64>> + use<> {
        let Pitched { address, pitch, slice } = self.place;
        let starts = (0..depth).flat_map(move |z| (0..height).map(move |y| address + y * pitch + z * slice));
        starts.map(move |start| start..start + width)
    }

    fn chunks(&self, extent: Extent) -> impl Iterator<Item = Region> + use<> {
        self.rows(extent).flat_map(|row| {
            row.clone()
                .step_by(CHUNK as usize)
                .map(move |address| Region { address, size: CHUNK.min(row.end - address) })
        })
    }

    fn touch(&self, extent: Extent, kind: Use) -> Option<Touch> {
        let allocation = self.allocation.as_ref()?;
        let offset = |address: u64| (address - allocation.region.address) as usize;
        Some(Touch::plain(allocation, kind, self.rows(extent).map(|row| offset(row.start)..offset(row.end)).collect()))
    }

    fn mirrored_range(&self, extent: Extent) -> Option<Range<u64>> {
        self.allocation.as_ref().filter(|it| it.is_mirrored())?;
        Some(self.place.address..self.place.address + span(self.place, extent)?)
    }
}

fn span(place: Pitched, Extent(width, height, depth): Extent) -> Option<u64> {
    let span =
        width.checked_add(place.pitch.checked_mul(height - 1)?)?.checked_add(place.slice.checked_mul(depth - 1)?)?;
    place.address.checked_add(span).map(|_| span)
}

fn check_pitches(sides: &[Pitched], Extent(width, height, depth): Extent) -> Result {
    let is_narrow = |side: &Pitched| height > 1 && side.pitch < width || depth > 1 && side.slice < width;
    match sides.iter().any(is_narrow) {
        true => refuse(Code::InvalidPitchValue, format!("rows of {width} bytes are wider than a pitch")),
        false => Ok(()),
    }
}

fn check_kind(kind: u32) -> Result {
    match kind {
        ..=INFERRED => Ok(()),
        _ => refuse(Code::InvalidMemcpyDirection, format!("{kind} is no cudaMemcpyKind")),
    }
}

impl Device {
    fn side(&self, role: &str, place: Pitched, extent: Extent, must_be_known: bool) -> Result<Side, Error> {
        let invalid = |why: String| Err(Code::InvalidValue.because(format!("the {role} {why}")));
        let allocation = self.allocations.around(place.address).cloned();
        match (&allocation, span(place, extent)) {
            _ if place.address == 0 => invalid("is a null pointer".into()),
            (_, None) => invalid("reaches past the last address".into()),
            (None, _) if must_be_known => invalid("is in no live device allocation".into()),
            (Some(it), _) if it.owner == Owner::Mapping && !self.virtual_memory.is_accessible(it.region.address) => {
                invalid("is mapped, but cuMemSetAccess has not been called for it".into())
            }
            (Some(it), Some(span)) if place.address + span > it.range().end => {
                let (offset, size) = (place.address - it.region.address, it.region.size);
                invalid(format!("takes {span} bytes from offset {offset} of an allocation of {size}"))
            }
            _ => Ok(Side { place, allocation }),
        }
    }

    /// The other devices whose memory a copy or fill in a legacy stream uses, and then the stream's own too.
    fn devices_of(&self, stream: StreamId, sides: &[&Side]) -> Vec<u32> {
        let StreamId::Legacy(own) = stream else { return Vec::new() };
        let homes = sides.iter().filter_map(|side| side.allocation.as_ref()).filter(|it| !it.is_mirrored());
        let others: Vec<u32> = homes.map(|it| it.home.device).filter(|&device| device != own).collect();
        if others.is_empty() { others } else { [others, vec![own]].concat() }
    }

    /// It comes after all earlier work of these devices, and before all later.
    fn submit_across(&mut self, stream: StreamId, work: Work, devices: &[u32], host: &mut dyn Host) -> Result {
        self.streams.follow_devices(stream, devices);
        self.submit(stream, work, host)?;
        self.streams.hold_devices(stream, devices, &self.order);
        Ok(())
    }

    fn copy_work(&self, to: Pitched, from: Pitched, extent: Extent, kind: u32) -> Result<CopyWork> {
        let to = self.side("destination", to, extent, matches!(kind, HOST_TO_DEVICE | DEVICE_TO_DEVICE))?;
        let from = self.side("source", from, extent, matches!(kind, DEVICE_TO_HOST | DEVICE_TO_DEVICE))?;
        Ok(CopyWork { to, from, extent, kind, staged: None })
    }

    fn stream_for_transfer(&mut self, stream: u64, timing: Timing) -> Result<StreamId> {
        let stream = self.stream_for_work(stream)?;
        if timing == Timing::Synchronous {
            self.captures.forbid_wait(stream)?;
        }
        Ok(stream)
    }

    pub(crate) fn copy(
        &mut self,
        to: Pitched,
        from: Pitched,
        extent: Extent,
        transfer: Transfer,
        host: &mut dyn Host,
    ) -> Result {
        let Transfer { kind, stream, timing } = transfer;
        if extent.is_empty() {
            return Ok(());
        }
        check_pitches(&[to, from], extent)?;
        check_kind(kind)?;
        let stream = self.stream_for_transfer(stream, timing)?;
        let pieces = self.pieces([to, from], extent).into_iter();
        let copies: Result<Vec<_>> =
            pieces.map(|([to, from], extent)| self.copy_work(to, from, extent, kind)).collect();
        copies?.into_iter().try_for_each(|copy| self.submit_copy(copy, stream, timing, host))
    }

    fn submit_copy(&mut self, mut copy: CopyWork, stream: StreamId, timing: Timing, host: &mut dyn Host) -> Result {
        if self.captures.holds(stream) {
            return self.submit(stream, Work::Copy(copy), host);
        }

        // These are the rules of "API synchronization behavior" in the runtime's manual.
        let is_staged = copy.from.space().is_none() && copy.to.space() == Some(Space::Device);
        let waits = match timing {
            Timing::Synchronous => !is_staged && [copy.to.space(), copy.from.space()] != [Some(Space::Device); 2],
            Timing::Asynchronous => copy.to.space().is_none() || copy.to.is_host_memory() && copy.from.is_host_memory(),
        };
        let flush = if timing == Timing::Synchronous { Flush::Printed } else { Flush::Nothing };
        let devices = self.devices_of(stream, &[&copy.to, &copy.from]);
        if is_staged && timing == Timing::Synchronous {
            self.streams.follow_devices(stream, &devices);
            self.wait_for(&self.streams.predecessors(stream), flush, host)?;
        }
        if self.settings.deferred && !waits && copy.from.space().is_none() {
            let chunks: Result<Vec<_>, Halt> = copy.from.chunks(copy.extent).map(|chunk| host.read(chunk)).collect();
            copy.staged = Some(chunks?.concat().into());
        }
        self.submit_across(stream, Work::Copy(copy), &devices, host)?;
        if waits {
            self.wait_for(&self.streams[stream].clock.clone(), flush, host)?;
        } else if flush == Flush::Printed {
            self.deliver_printed(host)?;
        }
        Ok(())
    }

    /// `other` is the side that is not the variable.
    pub(crate) fn copy_variable(
        &mut self,
        variable: Region,
        offset: u64,
        other: Region,
        to_variable: bool,
        transfer: Transfer,
        host: &mut dyn Host,
    ) -> Result {
        let (len, kind) = (other.size, transfer.kind);
        if len == 0 {
            return Ok(());
        }
        let with_host = if to_variable { HOST_TO_DEVICE } else { DEVICE_TO_HOST };
        let is_right_kind = [with_host, DEVICE_TO_DEVICE, INFERRED].contains(&kind);
        let wrong_kind = || refuse(Code::InvalidMemcpyDirection, "the kind of copy takes the variable for host memory");
        // A card's two calls look at their arguments in different orders.
        match transfer.timing {
            Timing::Asynchronous if !is_right_kind => return wrong_kind(),
            Timing::Asynchronous => drop(self.stream_for_work(transfer.stream)?),
            Timing::Synchronous => {}
        }
        if offset.checked_add(len).is_none_or(|end| end > variable.size) {
            let why = format!("{len} bytes from offset {offset} of a variable of {}", variable.size);
            return refuse(Code::InvalidValue, why);
        }
        if !is_right_kind {
            return wrong_kind();
        }
        let (own, other) = ((variable.address + offset).into(), other.address.into());
        let (to, from) = if to_variable { (own, other) } else { (other, own) };
        self.copy(to, from, len.into(), transfer, host)
    }

    pub(crate) fn fill(
        &mut self,
        to: Pitched,
        pattern: [u8; 4],
        extent: Extent,
        stream: u64,
        timing: Timing,
        host: &mut dyn Host,
    ) -> Result {
        if extent.is_empty() {
            return Ok(());
        }
        let stream = self.stream_for_transfer(stream, timing)?;
        check_pitches(&[to], extent).or_else(|_| refuse(Code::InvalidValue, "a row is wider than the pitch"))?;
        let element = [1, 2].into_iter().find(|&size| pattern[size..] == pattern[..4 - size]).unwrap_or(4) as u32;
        let work = |([to], extent): ([Pitched; 1], Extent)| {
            Ok(FillWork { to: self.side("destination", to, extent, true)?, pattern, element, extent })
        };
        let fills = match self.pieces([to], extent).into_iter().map(work).collect::<Result<Vec<_>, Error>>() {
            // A card looks at a captured fill only when its graph is instantiated.
            Err(error) if self.captures.holds(stream) => return self.submit(stream, Work::Invalid(error), host),
            fills => fills?,
        };
        for fill in fills {
            let waits = timing == Timing::Synchronous && fill.to.space() != Some(Space::Device);
            let devices = self.devices_of(stream, &[&fill.to]);
            self.submit_across(stream, Work::Fill(fill), &devices, host)?;
            if waits {
                self.wait_for(&self.streams[stream].clock.clone(), Flush::Printed, host)?;
            }
        }
        Ok(())
    }
}
