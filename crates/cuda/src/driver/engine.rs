//! One context on one card, which keeps its modules and memory from one request to the next.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUdevice, CUdeviceptr};
use warpdiff_repro::{BufferRole, Bytes};

use super::api::{self, DriverError, cu};
use super::launch::{Kernel, Stopwatch};
use super::memory::Guarded;
use super::module::Module;
use super::staging::Staging;
use super::{Card, GpuFailure, GpuFailureKind, GpuRequest, Image, KernelResources, card};
use crate::JitOptions;

const CACHED_MODULES: usize = 64;
const WARM_BUFFERS: usize = 4;

/// Each repeat is [`Self::prepare`] or [`Self::prepare_again`], [`Self::launch`] and [`Self::collect`], all with the same
/// request. After a fault the context is lost, and so is the process's use of the driver.
pub struct Gpu {
    card: Card,
    device: CUdevice,
    stopwatch: Stopwatch,
    staging: Staging,
    /// The most recently loaded last.
    modules: Vec<Module>,
    /// By position among the invocation's buffers that are not symbols.
    memory: Vec<Guarded>,
    prepared: Option<Prepared>,
    heap_used: bool,
}

struct Prepared {
    /// Its position among the modules.
    module: usize,
    kernel: Kernel,
    resources: KernelResources,
    /// Of each buffer.
    addresses: Vec<CUdeviceptr>,
}

impl Gpu {
    pub fn open(ordinal: u32) -> Result<Self, GpuFailure> {
        api::init()?;
        let device = card::device(ordinal)?;
        let (stopwatch, staging) = enter_context(device)?;
        Ok(Self {
            card: card::describe(ordinal)?,
            device,
            stopwatch,
            staging,
            modules: Vec::new(),
            memory: Vec::new(),
            prepared: None,
            heap_used: false,
        })
    }

    /// Has the driver load its JIT, and maps memory for the first few buffers.
    pub fn warm_up(&mut self) -> Result<(), GpuFailure> {
        let ptx = ".version 6.0\n.target sm_35\n.address_size 64\n.visible .entry warm_up() { ret; }";
        Module::load(&Image::Ptx(ptx.into(), JitOptions::default()), &self.card)?.function("warm_up")?;
        self.memory = (0..WARM_BUFFERS).map(|slot| Guarded::new(self.device, 0, slot)).collect::<Result<_, _>>()?;
        // The first use of each kind of copy sets up its engine.
        self.memory[0].wipe()?;
        let (address, length) = self.memory[0].watched(64 << 10);
        self.staging.upload(address, &vec![0; length])?;
        Ok(self.staging.download(&[(address, length)]).map(drop)?)
    }

    /// Runs the JIT, or loads the cubin, ahead of the request that needs it.
    pub fn load(&mut self, image: &Image) -> Result<(), GpuFailure> {
        self.position_of(image).map(drop)
    }

    /// Among the modules, once it is loaded.
    fn position_of(&mut self, image: &Image) -> Result<usize, GpuFailure> {
        self.prepared = None;
        if self.heap_used {
            self.renew_context()?;
        }
        if let Some(position) = self.modules.iter().position(|module| module.image == *image) {
            return Ok(position);
        }
        self.modules.drain(..self.modules.len().saturating_sub(CACHED_MODULES - 1));
        self.modules.push(Module::load(image, &self.card)?);
        Ok(self.modules.len() - 1)
    }

    /// Loads the kernel, and gives every buffer and module variable its initial contents.
    pub fn prepare(&mut self, request: &GpuRequest) -> Result<KernelResources, GpuFailure> {
        let position = self.position_of(&request.image)?;
        let module = &self.modules[position];
        let kernel = Kernel(module.function(&request.entry)?);
        let resources = kernel.resources()?;
        kernel.allow_shared(&self.card, request.invocation.shared_opt_in, resources.static_shared)?;

        let (mut symbols, mut slot, mut addresses) = (request.symbols.iter(), 0, Vec::new());
        for buffer in &request.invocation.buffers {
            let length = buffer.contents.len();
            if buffer.role.is_symbol() {
                let address = symbol_address(module, symbols.next().unwrap_or(&buffer.name), &buffer.name, length)?;
                addresses.push(address);
                continue;
            }
            if !self.memory.get(slot).is_some_and(|memory| memory.holds(length)) {
                self.memory.truncate(slot);
                self.memory.push(Guarded::new(self.device, length, slot)?);
            }
            self.memory[slot].wipe()?;
            addresses.push(self.memory[slot].address(length));
            slot += 1;
        }
        self.heap_used = module.uses_heap;
        self.prepared = Some(Prepared { module: position, kernel, resources, addresses });
        self.restore(request, |_| true)
    }

    /// After a repeat that left the canaries whole, and changed these buffers. The others need no copy.
    pub fn prepare_again(&mut self, request: &GpuRequest, changed: &[bool]) -> Result<KernelResources, GpuFailure> {
        if self.heap_used { self.prepare(request) } else { self.restore(request, |index| changed[index]) }
    }

    fn restore(&self, request: &GpuRequest, is_stale: impl Fn(usize) -> bool) -> Result<KernelResources, GpuFailure> {
        let prepared = self.prepared()?;
        self.modules[prepared.module].restore_variables()?;
        for (index, (buffer, &address)) in request.invocation.buffers.iter().zip(&prepared.addresses).enumerate() {
            let is_due = if buffer.role.is_symbol() { buffer.role == BufferRole::Symbol } else { is_stale(index) };
            if is_due {
                self.staging.upload(address, &buffer.contents)?;
            }
        }
        self.staging.wait()?;
        Ok(prepared.resources)
    }

    /// Blocks until the kernel ends, and answers with the milliseconds that it took.
    pub fn launch(&self, request: &GpuRequest) -> Result<f64, GpuFailure> {
        let Prepared { kernel, addresses, .. } = self.prepared()?;
        kernel.run(&self.card, &request.invocation, request.invocation.relocated(addresses), &self.stopwatch)
    }

    /// Each buffer's contents, or `None` where they are still the initial ones. A changed canary is a fault.
    pub fn collect(&self, request: &GpuRequest) -> Result<Vec<Option<Bytes>>, GpuFailure> {
        let (buffers, mut slots) = (&request.invocation.buffers, self.memory.iter());
        let guards: Vec<Option<&Guarded>> =
            buffers.iter().map(|buffer| if buffer.role.is_symbol() { None } else { slots.next() }).collect();
        let ranges = buffers.iter().zip(&guards).zip(&self.prepared()?.addresses).map(|((buffer, guard), &address)| {
            let length = buffer.contents.len();
            guard.map_or((address, length), |guard| guard.watched(length))
        });
        let downloads = self.staging.download(&ranges.collect::<Vec<_>>())?;
        let contents = buffers.iter().zip(guards).zip(downloads).map(|((buffer, guard), bytes)| {
            let length = buffer.contents.len();
            let contents = match guard {
                Some(guard) => {
                    guard.check(bytes, length).map_err(|offset| stray_write(&buffer.name, length, offset))?
                }
                None => bytes,
            };
            Ok((contents != *buffer.contents).then(|| contents.into()))
        });
        contents.collect()
    }

    fn prepared(&self) -> Result<&Prepared, GpuFailure> {
        self.prepared.as_ref().ok_or_else(|| GpuFailure::new(GpuFailureKind::Internal, "no kernel is prepared"))
    }

    /// Only this empties the heap of `malloc`, where what one launch leaks would starve the next.
    fn renew_context(&mut self) -> Result<(), DriverError> {
        self.modules.clear();
        self.memory.clear();
        // SAFETY: nothing of the old context is used again. Releasing our only reference destroys it.
        unsafe { cu!(cuDevicePrimaryCtxRelease_v2(self.device)) }?;
        (self.stopwatch, self.staging) = enter_context(self.device)?;
        self.heap_used = false;
        Ok(())
    }
}

fn enter_context(device: CUdevice) -> Result<(Stopwatch, Staging), DriverError> {
    let mut context = null_mut();
    // SAFETY: the pointer is to a live handle, which the second call gets back.
    unsafe {
        cu!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        cu!(cuCtxSetCurrent(context))?;
    }
    Ok((Stopwatch::new()?, Staging::new()?))
}

fn symbol_address(module: &Module, lowered: &str, name: &str, length: usize) -> Result<CUdeviceptr, GpuFailure> {
    let message = match module.variable(lowered)? {
        Some((address, size)) if length <= size => return Ok(address),
        Some((_, size)) => format!("the symbol `{name}` has {size} bytes, but the repro gives it {length}"),
        None => format!("the compiled code has no variable `{name}`"),
    };
    Err(GpuFailure::new(GpuFailureKind::BadSymbol, message))
}

fn stray_write(name: &str, length: usize, offset: isize) -> GpuFailure {
    let side = if offset < 0 { "before the start" } else { "past the end" };
    let message = format!("the kernel wrote {side} of `{name}`: at byte {offset}, where it has {length} bytes");
    GpuFailure::new(GpuFailureKind::Fault, message)
}
