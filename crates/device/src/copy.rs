//! Copies and fills: which are refused, which return before they are done, and what they do. Each is a box of rows.

use std::ops::Range;
use std::rc::Rc;

use crate::allocations::{Allocation, Owner};
use crate::error::{Result, refuse};
use crate::order::history::Touch;
use crate::queue::{Flush, Work};
use crate::streams::StreamId;
use crate::{Code, Device, Error, Extent, Halt, Host, NodeParams, Pitched, Region, Space, Timing, Transfer, Use};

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

impl CopyWork {
    pub fn params(&self) -> NodeParams {
        NodeParams::Copy { to: self.to.place, from: self.from.place, extent: self.extent, kind: self.kind }
    }
}

impl FillWork {
    pub fn params(&self) -> NodeParams {
        let &Self { pattern, element, extent: Extent(bytes, height, _), .. } = self;
        let value = u32::from_le_bytes(pattern) >> (32 - 8 * element);
        NodeParams::Fill { to: self.to.place, value, element, width: bytes / u64::from(element), height }
    }

    /// In a graph's instance, only a single row may change its shape.
    pub fn can_become(&self, new: &Self) -> bool {
        let shape = |it: &Self| (it.extent.1 > 1).then_some((it.extent, it.element, it.to.place.pitch));
        shape(self) == shape(new)
    }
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

fn gone() -> Error {
    Code::IllegalAddress.because("a copy or fill uses memory that has been freed")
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

    /// The end of the mapping at this place, if the box runs on into another.
    fn border(&self, place: Pitched, extent: Extent) -> Option<u64> {
        let mapping = |address: u64| self.allocations.around(address).filter(|it| it.owner == Owner::Mapping);
        let (border, end) = (mapping(place.address)?.range().end, place.address + span(place, extent)?);
        (end > border && mapping(border).is_some()).then_some(border)
    }

    /// Cuts a box into those that lie in one mapping each, on all its sides.
    fn pieces<const SIDES: usize>(&self, sides: [Pitched; SIDES], extent: Extent) -> Vec<([Pitched; SIDES], Extent)> {
        let (mut open, mut pieces) = (vec![(sides, extent)], Vec::new());
        while let Some((sides, extent @ Extent(width, height, depth))) = open.pop() {
            let first = sides.iter().filter_map(|&side| Some(self.border(side, extent)? - side.address)).min();
            let (head, tail, step): (_, _, &dyn Fn(Pitched) -> u64) = match first {
                None => {
                    pieces.push((sides, extent));
                    continue;
                }
                Some(_) if depth > 1 => {
                    (Extent(width, height, depth / 2), Extent(width, height, depth - depth / 2), &|it| {
                        it.slice.saturating_mul(depth / 2)
                    })
                }
                Some(_) if height > 1 => (Extent(width, height / 2, 1), Extent(width, height - height / 2, 1), &|it| {
                    it.pitch.saturating_mul(height / 2)
                }),
                Some(bytes) => (bytes.into(), (width - bytes).into(), &move |_| bytes),
            };
            open.extend([
                (sides.map(|it| Pitched { address: it.address.saturating_add(step(it)), ..it }), tail),
                (sides, head),
            ]);
        }
        pieces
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

    fn check_node(&self, sides: &[Pitched], extent: Extent) -> Result {
        if extent.is_empty() {
            refuse(Code::InvalidValue, "a node cannot be for no bytes")
        } else if sides.iter().any(|&side| self.border(side, extent).is_some()) {
            Err(Halt::Unsupported("a node's copy or fill spans several mappings, which the emulator lacks".into())
                .into())
        } else {
            Ok(())
        }
    }

    pub(crate) fn copy_of_node(&self, to: Pitched, from: Pitched, extent: Extent, kind: u32) -> Result<CopyWork> {
        self.check_node(&[to, from], extent)?;
        check_pitches(&[to, from], extent)?;
        check_kind(kind)?;
        self.copy_work(to, from, extent, kind)
    }

    /// The width counts elements.
    pub(crate) fn fill_of_node(
        &self,
        to: Pitched,
        value: u32,
        element: u32,
        [width, height]: [u64; 2],
    ) -> Result<FillWork> {
        let extent = Extent(width.saturating_mul(element.into()), height, 1);
        self.check_node(&[to], extent)?;
        if !matches!(element, 1 | 2 | 4)
            || !to.address.is_multiple_of(element.into())
            || check_pitches(&[to], extent).is_err()
        {
            return refuse(Code::InvalidValue, "elements have 1, 2 or 4 bytes, are aligned to that, and fit the pitch");
        }
        let pattern = std::array::from_fn(|at| value.to_le_bytes()[at % element as usize]);
        Ok(FillWork { to: self.side("destination", to, extent, true)?, pattern, element, extent })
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

    pub(crate) fn run_copy(&mut self, copy: &CopyWork, host: &mut dyn Host) -> Result<Vec<Touch>> {
        let CopyWork { to, from, extent, staged, .. } = copy;
        self.sampler.trace((extent, [to, from].map(|side| side.allocation.as_ref().map(|_| side.place))));
        for range in [to, from].into_iter().filter_map(|side| side.mirrored_range(*extent)) {
            self.pull(range, host)?;
        }
        let mut staged = staged.as_deref();
        for (target, source) in to.chunks(*extent).zip(from.chunks(*extent)) {
            let len = source.size as usize;
            let bytes = match (&from.allocation, &to.allocation) {
                (Some(from), Some(to)) if !to.is_mirrored() => {
                    self.emulator
                        .copy(to.on_device(target.address), from.on_device(source.address), len)
                        .ok_or_else(gone)?;
                    continue;
                }
                (Some(from), _) => self.give_to_host(from.on_device(source.address), len).ok_or_else(gone)?,
                (None, _) => match staged.as_mut().and_then(|rows| rows.split_off(..len)) {
                    Some(bytes) => bytes.to_vec(),
                    None => host.read(source).inspect(|bytes| self.sampler.trace(bytes))?,
                },
            };
            self.store(to, target.address, &bytes, host)?;
        }
        Ok([from.touch(*extent, Use::Reads), to.touch(*extent, Use::Writes)].into_iter().flatten().collect())
    }

    pub(crate) fn run_fill(&mut self, fill: &FillWork, host: &mut dyn Host) -> Result<Vec<Touch>> {
        let FillWork { to, pattern, extent, .. } = fill;
        self.sampler.trace((to.place, pattern, extent));
        if let Some(range) = to.mirrored_range(*extent) {
            self.pull(range, host)?;
        }
        for chunk in to.chunks(*extent) {
            self.store(
                to,
                chunk.address,
                &pattern.repeat(chunk.size.div_ceil(4) as usize)[..chunk.size as usize],
                host,
            )?;
        }
        Ok(to.touch(*extent, Use::Writes).into_iter().collect())
    }

    fn store(&mut self, side: &Side, address: u64, bytes: &[u8], host: &mut dyn Host) -> Result {
        let Some(allocation) = &side.allocation else { return Ok(host.write(address, bytes)?) };
        self.emulator.write(allocation.on_device(address), bytes).ok_or_else(gone)?;
        if allocation.is_mirrored() {
            self.push(allocation, address..address + bytes.len() as u64, host)?;
        }
        Ok(())
    }
}
