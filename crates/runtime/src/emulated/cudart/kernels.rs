//! What nvcc's generated code registers, kernels' attributes, and the launch calls.

use warpdiff_device::{
    AttributeValue, Code, Command, Configuration, Failure, Halt, KernelFacts, Region, Reply, launch_attribute,
};

use super::Done;
use super::scratch::Subject;
use crate::Shape;
use crate::emulated::link::Call;
use crate::emulated::modules::Symbol;
use crate::emulated::{Experiment, Session};

/// The size of `cudaLaunchAttribute`, in ints.
const ATTRIBUTE_INTS: usize = 18;
const MAX_ATTRIBUTES: u32 = 64;

/// A `cudaLaunchConfig_t`.
pub(in crate::emulated) struct Extended {
    pub configuration: Configuration,
    pub stream: u64,
    /// They are recorded at some point of the kernel, which is taken to be its end.
    events: Vec<u64>,
}

/// Where the host has a launch's arguments.
#[derive(Clone, Copy)]
pub(in crate::emulated) enum Arguments<'a> {
    /// An array with the address of each.
    Pointers(u64),
    /// Side by side, as the kernel's parameters lie.
    Packed(u64),
    /// As [`Self::Pointers`], in a launch that can bring them along from now on.
    InChevrons(u64),
    /// End to end, in the call itself.
    Attached(&'a [u8]),
}

/// A `dim3` that starts at a word.
pub(super) fn dimensions(first: u64, second: u64) -> [u32; 3] {
    [first as u32, (first >> 32) as u32, second as u32]
}

impl Session {
    pub(super) fn kernel_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, e, f, g, h, ..] = call.words;
        let (grid, block) = (dimensions(b, c), dimensions(d, e));
        let plain = Configuration { grid, block, dynamic_shared: g, ..Configuration::default() };
        Some(match call.function() {
            "cudaRegisterFunction" => self.registered(a, d).map(|it| drop(self.kernels.insert(b, it))),
            "cudaRegisterVar" => self.registered(a, d).map(|it| drop(self.variables.insert(b, it))),
            "cudaRegisterManagedVar" => self.register_managed(a, b, d),
            "cudaLaunchKernel" => {
                let arguments = match call.attached_arguments() {
                    Some(bytes) => Arguments::Attached(bytes),
                    // Only in a program is an address the same kernel for good.
                    None if call.is_in_chevrons() && self.modules.is_for_a_program() => Arguments::InChevrons(f),
                    None => Arguments::Pointers(f),
                };
                self.launch(a, plain, arguments, call.stream(h))
            }
            "cudaLaunchCooperativeKernel" => {
                self.launch(a, Configuration { cooperative: true, ..plain }, Arguments::Pointers(f), call.stream(h))
            }
            "cudaLaunchKernelExC" => self.configuration(a).and_then(|Extended { configuration, stream, events }| {
                let stream = call.stream(stream);
                self.launch(b, configuration, Arguments::Pointers(c), stream)?;
                events.into_iter().try_for_each(|event| self.just(Command::RecordEvent { event, stream }))
            }),
            // As for `<<<>>>`, a kernel's handle is its stand-in on the host.
            "cudaGetKernel" | "cudaGetFuncBySymbol" => self.kernel(b).and_then(|_| self.put_words(a, &[b])),
            "cudaFuncGetName" => self.kernel(b).and_then(|(kernel, _)| {
                let name = self.kernel_symbol(b)?.map(|it| it.name).unwrap_or_default();
                self.lend_text(a, Subject::KernelName(kernel), &name)
            }),
            "cudaFuncGetParamCount" => {
                self.kernel(a).and_then(|(_, it)| self.put_words(b, &[it.parameter_sizes.len() as u64]))
            }
            "cudaFuncGetParamInfo" => self.kernel(a).and_then(|(_, it)| {
                let Some((&offset, &size)) = it.parameter_offsets.iter().zip(&it.parameter_sizes).nth(b as usize)
                else {
                    return self.refuse(Code::InvalidValue, "the kernel has no such parameter");
                };
                self.put_each([(c, offset as u64), (d, size as u64)])
            }),
            "cudaFuncGetAttributes" => self.kernel_attributes(a, b),
            "cudaFuncSetAttribute" => self.kernel(a).and_then(|(kernel, _)| {
                self.just(Command::SetKernelAttribute { kernel, attribute: b as u32, value: c as i32 })
            }),
            "cudaFuncSetCacheConfig" | "cudaFuncSetSharedMemConfig" => self.just(Command::Hint),
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
            | "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags" => {
                self.log.ask();
                self.kernel(b).and_then(|(kernel, _)| {
                    self.give_int(a, Command::Occupancy { kernel, threads: c as i32, dynamic_shared: d })
                })
            }
            "cudaOccupancyAvailableDynamicSMemPerBlock" => {
                self.log.ask();
                self.kernel(b).and_then(|(kernel, _)| {
                    self.give(a, Command::SharedForOccupancy { kernel, threads: d as i32, blocks: c as i32 })
                })
            }
            "cudaOccupancyMaxPotentialClusterSize" => {
                self.log.ask();
                self.kernel(b).and_then(|(_, it)| self.put_int(a, it.largest_cluster + self.device.card().vary(0, 1)))
            }
            "cudaOccupancyMaxActiveClusters" => {
                self.log.ask();
                self.configuration(c).and_then(|Extended { configuration, .. }| {
                    let (kernel, _) = self.kernel(b)?;
                    self.give_int(a, Command::ClusterOccupancy { kernel, configuration })
                })
            }
            _ => return None,
        })
    }

    /// The program reaches such a variable through a pointer, which is its symbol too.
    fn register_managed(&mut self, fatbin: u64, pointer: u64, name: u64) -> Done {
        let symbol = self.registered(fatbin, name)?;
        let address = self.run(Command::ShareVariable { module: symbol.module, name: &symbol.name })?.value();
        self.variables.insert(address, symbol);
        self.put(pointer, &address.to_le_bytes())
    }

    pub(in crate::emulated) fn kernel(&mut self, function: u64) -> Result<(u64, KernelFacts), Failure> {
        let Some(Symbol { module, name }) = self.kernel_symbol(function)? else {
            return self.refuse(Code::InvalidDeviceFunction, "the function is no kernel");
        };
        let kernel = self.run(Command::GetKernel { module, name: &name })?.value();
        self.cudart.functions.insert(kernel, function);
        match self.run(Command::DescribeKernel(kernel))? {
            Reply::Kernel(facts) => Ok((kernel, facts)),
            _ => Err(Halt::HostLost.into()),
        }
    }

    /// The fields of `cudaFuncAttributes` that every release has.
    fn kernel_attributes(&mut self, place: u64, function: u64) -> Done {
        self.log.ask();
        let (_, it) = self.kernel(function)?;
        let sizes = [it.static_shared, it.constant_bytes, it.local_bytes].map(|size| u64::from(size).to_le_bytes());
        let ints = [it.max_threads, it.registers, it.sm, it.sm, 0, it.max_dynamic_shared, it.carveout.cast_unsigned()];
        let [x, y, z] = it.required_cluster.unwrap_or_default();
        let cluster = [0, x, y, z, 0, it.allows_large_clusters.into()].map(u32::to_le_bytes);
        self.put(
            place,
            &[sizes.as_flattened(), ints.map(u32::to_le_bytes).as_flattened(), cluster.as_flattened()].concat(),
        )
    }

    pub(in crate::emulated) fn configuration(&mut self, address: u64) -> Result<Extended, Failure> {
        let [xy, z_and_x, yz, dynamic_shared, stream, attributes, count] = self.fields(address)?;
        let (grid, block) = (dimensions(xy, z_and_x), [(z_and_x >> 32) as u32, yz as u32, (yz >> 32) as u32]);
        let mut configuration = Configuration { grid, block, dynamic_shared, ..Configuration::default() };
        let (count, mut events) = ((count as u32).min(MAX_ATTRIBUTES) as usize, Vec::new());
        let ints = if count == 0 { Vec::new() } else { self.ints(attributes, count * ATTRIBUTE_INTS)? };
        for attribute in ints.chunks(ATTRIBUTE_INTS) {
            let value = AttributeValue::of(&attribute[2..]);
            configuration.apply(attribute[0], &value);
            if matches!(attribute[0], launch_attribute::PROGRAMMATIC_EVENT | launch_attribute::COMPLETION_EVENT) {
                events.push(value.word(0));
            }
        }
        Ok(Extended { configuration, stream, events })
    }

    /// The kernel's handle, and the bytes of each parameter.
    pub(super) fn kernel_arguments(
        &mut self,
        function: u64,
        arguments: Arguments,
    ) -> Result<(u64, Vec<Vec<u8>>), Failure> {
        let (kernel, KernelFacts { parameter_sizes: sizes, parameter_offsets: offsets, .. }) = self.kernel(function)?;
        let pointers = match arguments {
            Arguments::Pointers(0) if !sizes.is_empty() => {
                return self.refuse(Code::InvalidValue, "the kernel has parameters, and is given no arguments");
            }
            Arguments::Pointers(array) => self.link.read_words(array, sizes.len())?,
            Arguments::InChevrons(array) => {
                self.link.know_kernel(function, &sizes, !self.is_deferred);
                self.link.read_words(array, sizes.len())?
            }
            Arguments::Attached(mut bytes) => {
                let each: Option<_> = sizes.iter().map(|&size| Some(bytes.split_off(..size)?.to_vec())).collect();
                return Ok((kernel, each.ok_or(Halt::HostLost)?));
            }
            Arguments::Packed(start) => offsets.into_iter().map(|offset| start.wrapping_add(offset as u64)).collect(),
        };
        let regions: Vec<Region> =
            pointers.into_iter().zip(sizes).map(|(address, size)| Region { address, size: size as u64 }).collect();
        Ok((kernel, self.link.gather(&regions)?))
    }

    /// As [`Self::kernel_arguments`], but it is logged, and the run ends here if it is the launch to capture.
    pub(super) fn note_launch(
        &mut self,
        function: u64,
        configuration: Configuration,
        arguments: Arguments,
    ) -> Result<(u64, Vec<Vec<u8>>), Failure> {
        let Configuration { grid, block, dynamic_shared, .. } = configuration;
        let symbol = self.kernel_symbol(function)?;
        let kernel = symbol.as_ref().map_or_else(|| "?".to_owned(), |it| it.name.to_string());
        let shape = Shape { count: 0, kernel, grid, block, dynamic_shared };
        if self.experiment != Experiment::Capture(self.log.launches() + 1) {
            self.log.launch(shape);
            return self.kernel_arguments(function, arguments);
        }
        if self.kernel(function)?.1.uses_handles {
            let why = "its tensor maps, textures or surfaces mean nothing outside the program";
            return Err(Halt::Unsupported(why.into()).into());
        }
        let (_, parameters) = self.kernel_arguments(function, arguments)?;
        Err(self.save_launch(symbol.ok_or(Halt::HostLost)?.module, shape, configuration, &parameters))
    }

    pub(in crate::emulated) fn launch(
        &mut self,
        function: u64,
        configuration: Configuration,
        arguments: Arguments,
        stream: u64,
    ) -> Done {
        let (kernel, parameters) = self.note_launch(function, configuration, arguments)?;
        // Since CUDA 13 the kernel runs on the stream's device instead.
        let must_match = self.device.count() > 1 && self.runtime_version < 13_000;
        if must_match && self.run(Command::StreamDevice(stream))? != self.run(Command::CurrentDevice)? {
            return self.refuse(Code::InvalidResourceHandle, "the stream is not the current device's");
        }
        self.just(Command::Launch { kernel, configuration, parameters, stream })
    }
}
