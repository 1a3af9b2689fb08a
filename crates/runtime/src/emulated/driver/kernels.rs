//! A function's attributes, and its launches.

use warpdiff_device::{Code, Command, Configuration, Failure, Halt};

use super::Done;
use crate::emulated::Session;
use crate::emulated::cudart::Arguments;
use crate::emulated::link::Call;
use crate::emulated::modules::Symbol;

/// In the list of a launch's extras, what comes before the address of its packed arguments.
const BUFFER_POINTER: u64 = 1;
const MAX_EXTRAS: u64 = 8;
const DEFAULT_CARVEOUT: u32 = u32::MAX;
const WARP: u32 = 32;

impl Session {
    pub(super) fn function_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, g, h, i, j, k, ..] = call.words;
        let (grid, block) = ([b, c, d].map(|it| it as u32), [e, f, g].map(|it| it as u32));
        let plain = Configuration { grid, block, dynamic_shared: (h as u32).into(), ..Configuration::default() };
        Some(match call.function() {
            "cuLaunchKernel" => self.arguments(j, k).and_then(|it| self.launch(a, plain, it, call.stream(i))),
            "cuLaunchCooperativeKernel" => {
                self.launch(a, Configuration { cooperative: true, ..plain }, Arguments::Pointers(j), call.stream(i))
            }
            "cuLaunchKernelEx" => self.launch_configuration(a).and_then(|(configuration, stream)| {
                let arguments = self.arguments(c, d)?;
                self.launch(b, configuration, arguments, call.stream(stream))
            }),
            "cuKernelGetFunction" => self.symbol_of(b).and_then(|_| self.put(a, &b.to_le_bytes())),
            "cuFuncGetModule" | "cuKernelGetLibrary" => {
                self.symbol_of(b).and_then(|it| self.put(a, &self.driver.handles.of_module(it.module).to_le_bytes()))
            }
            "cuFuncGetName" | "cuKernelGetName" => self.symbol_of(b).and_then(|it| {
                let name = self.link.lend(format!("{}\0", it.name).as_bytes())?;
                self.put(a, &name.to_le_bytes())
            }),
            "cuFuncGetParamInfo" | "cuKernelGetParamInfo" => self.symbol_of(a).and_then(|it| {
                let Some(parameter) = self.modules.parameters(&it).get(b as usize).copied() else {
                    return self.refuse(Code::InvalidValue, "the kernel has fewer parameters");
                };
                self.put(c, &parameter.offset.to_le_bytes())?;
                if d == 0 { Ok(()) } else { self.put(d, &parameter.size.to_le_bytes()) }
            }),
            // A shape and a size that are set so bind only the oldest launch calls, which the emulator lacks.
            "cuFuncLoad" | "cuFuncSetBlockShape" | "cuFuncSetSharedSize" => self.symbol_of(a).map(drop),
            "cuFuncGetAttribute" | "cuKernelGetAttribute" => self.function_attribute(a, b as u32, c),
            "cuKernelSetAttribute" => self.as_runtime(call, "cudaFuncSetAttribute", &[c, a, b]),
            "cuKernelSetCacheConfig" | "cuFuncSetSharedMemConfig" => {
                self.as_runtime(call, "cudaFuncSetCacheConfig", &[a, b])
            }
            "cuOccupancyMaxActiveClusters" => self.launch_configuration(c).and_then(|(configuration, _)| {
                let (kernel, _) = self.kernel(b)?;
                self.give_int(a, Command::ClusterOccupancy { kernel, configuration })
            }),
            "cuOccupancyMaxPotentialBlockSize" | "cuOccupancyMaxPotentialBlockSizeWithFlags" if d == 0 => self
                .best_block(c, e, f as u32)
                .and_then(|(blocks, threads)| self.put_int(a, blocks).and_then(|()| self.put_int(b, threads))),
            _ => return None,
        })
    }

    fn symbol_of(&mut self, function: u64) -> Result<Symbol, Failure> {
        self.kernel_symbol(function)?.map_or_else(|| self.refuse(Code::InvalidResourceHandle, "no such function"), Ok)
    }

    /// A `CUlaunchConfig` lies as the runtime's does, but for its narrower count of shared bytes.
    fn launch_configuration(&mut self, address: u64) -> Result<(Configuration, u64), Failure> {
        let (it, stream) = self.configuration(address).map(|it| (it.configuration, it.stream))?;
        Ok((Configuration { dynamic_shared: (it.dynamic_shared as u32).into(), ..it }, stream))
    }

    pub(in crate::emulated) fn arguments(&mut self, pointers: u64, extras: u64) -> Result<Arguments<'static>, Failure> {
        for extra in (0..MAX_EXTRAS).take_while(|_| pointers == 0 && extras != 0).map(|at| extras.wrapping_add(16 * at))
        {
            match self.link.read_words(extra, 1)?[0] {
                0 => break,
                BUFFER_POINTER => return Ok(Arguments::Packed(self.link.read_words(extra.wrapping_add(8), 1)?[0])),
                _ => {}
            }
        }
        Ok(Arguments::Pointers(pointers))
    }

    /// By its number as a `CUfunction_attribute`.
    fn function_attribute(&mut self, place: u64, attribute: u32, function: u64) -> Done {
        let (symbol, (_, it)) = (self.symbol_of(function)?, self.kernel(function)?);
        let kernel = self.modules.parsed(symbol.module).and_then(|module| module.kernel(&symbol.name));
        let cluster = kernel.and_then(|kernel| kernel.required_cluster).unwrap_or_default();
        let value = match attribute {
            0 => it.max_threads,
            1 => it.static_shared,
            2 => it.constant_bytes,
            3 => it.local_bytes,
            4 => it.registers,
            5 | 6 => it.sm,
            8 => it.max_dynamic_shared,
            9 => DEFAULT_CARVEOUT,
            11..=13 => cluster[attribute as usize - 11],
            7 | 10 | 14 | 15 => 0,
            _ => {
                return Err(Halt::Unsupported(format!(
                    "function attribute {attribute} is read, which the emulator lacks"
                ))
                .into());
            }
        };
        self.put_int(place, value)
    }

    /// The largest block with which most threads are resident, and the grid that then fills the card.
    fn best_block(&mut self, function: u64, dynamic_shared: u64, limit: u32) -> Result<(u32, u32), Failure> {
        const MULTIPROCESSORS: u32 = 16;
        self.log.ask();
        let ((kernel, facts), mut best) = (self.kernel(function)?, (0, 0));
        let most = if limit == 0 { facts.max_threads } else { limit.min(facts.max_threads) };
        for threads in (1..=most.div_ceil(WARP)).rev().map(|warps| (warps * WARP).min(most)) {
            let blocks =
                self.run(Command::Occupancy { kernel, threads: threads as i32, dynamic_shared })?.value() as u32;
            best = if blocks * threads > best.0 * best.1 { (blocks, threads) } else { best };
        }
        Ok((best.0 * self.device.card().attribute(MULTIPROCESSORS).unwrap_or(1), best.1))
    }
}
