//! What nvcc's generated code registers, kernels' attributes, and the launch calls.

use warpdiff_device::{Code, Command, Configuration, Failure, Halt, KernelFacts, Region, Reply};

use super::Done;
use crate::Shape;
use crate::emulated::link::Call;
use crate::emulated::modules::Symbol;
use crate::emulated::{Experiment, Session};

// The values of `cudaLaunchAttributeID`. The others only permit or advise.
const COOPERATIVE: u32 = 2;
const CLUSTER: u32 = 4;
const PROGRAMMATIC_SERIALIZATION: u32 = 6;
/// The sizes of `cudaLaunchConfig_t` and `cudaLaunchAttribute`, in words.
const CONFIGURATION_WORDS: usize = 7;
const ATTRIBUTE_WORDS: usize = 9;
const MAX_ATTRIBUTES: u32 = 64;
const DEFAULT_CARVEOUT: u32 = u32::MAX;

/// Where the host has a launch's arguments.
#[derive(Clone, Copy)]
pub(in crate::emulated) enum Arguments {
    /// An array with the address of each.
    Pointers(u64),
    /// Side by side, as the kernel's parameters lie.
    Packed(u64),
}

/// A `dim3` that starts at a word.
fn dimensions(first: u64, second: u64) -> [u32; 3] {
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
            "cudaLaunchKernel" => self.launch(a, plain, Arguments::Pointers(f), call.stream(h)),
            "cudaLaunchCooperativeKernel" => {
                self.launch(a, Configuration { cooperative: true, ..plain }, Arguments::Pointers(f), call.stream(h))
            }
            "cudaLaunchKernelExC" => self.configuration(a).and_then(|(configuration, stream)| {
                self.launch(b, configuration, Arguments::Pointers(c), call.stream(stream))
            }),
            "cudaFuncGetAttributes" => self.kernel_attributes(a, b),
            "cudaFuncSetAttribute" => self.kernel(a).and_then(|(kernel, _)| {
                self.just(Command::SetKernelAttribute { kernel, attribute: b as u32, value: c as i32 })
            }),
            "cudaFuncSetCacheConfig" => self.just(Command::Hint),
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
            | "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags" => {
                self.log.ask();
                self.kernel(b).and_then(|(kernel, _)| {
                    self.give_int(a, Command::Occupancy { kernel, threads: c as i32, dynamic_shared: d })
                })
            }
            "cudaOccupancyMaxActiveClusters" => {
                self.log.ask();
                self.configuration(c).and_then(|(configuration, _)| {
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
        match self.run(Command::DescribeKernel(kernel))? {
            Reply::Kernel(facts) => Ok((kernel, facts)),
            _ => Err(Halt::HostLost.into()),
        }
    }

    /// The fields of `cudaFuncAttributes` that every release has. Those for clusters are zero.
    fn kernel_attributes(&mut self, place: u64, function: u64) -> Done {
        self.log.ask();
        let (_, it) = self.kernel(function)?;
        let sizes = [it.static_shared, it.constant_bytes, it.local_bytes].map(|size| u64::from(size).to_le_bytes());
        let ints = [it.max_threads, it.registers, it.sm, it.sm, 0, it.max_dynamic_shared, DEFAULT_CARVEOUT];
        self.put(place, &[sizes.as_flattened(), ints.map(u32::to_le_bytes).as_flattened(), &[0; 24]].concat())
    }

    /// Reads a `cudaLaunchConfig_t`, which has the stream too.
    pub(in crate::emulated) fn configuration(&mut self, address: u64) -> Result<(Configuration, u64), Failure> {
        self.require(address)?;
        let [xy, z_and_x, yz, dynamic_shared, stream, attributes, count] =
            self.link.read_words(address, CONFIGURATION_WORDS)?[..]
        else {
            return Err(Halt::HostLost.into());
        };
        let (grid, block) = (dimensions(xy, z_and_x), [(z_and_x >> 32) as u32, yz as u32, (yz >> 32) as u32]);
        let mut configuration = Configuration { grid, block, dynamic_shared, ..Configuration::default() };
        let count = (count as u32).min(MAX_ATTRIBUTES) as usize;
        for attribute in self.link.read_words(attributes, count * ATTRIBUTE_WORDS)?.chunks(ATTRIBUTE_WORDS) {
            match attribute[0] as u32 {
                COOPERATIVE => configuration.cooperative = attribute[1] as u32 != 0,
                PROGRAMMATIC_SERIALIZATION => configuration.overlaps_previous = attribute[1] as u32 != 0,
                CLUSTER => {
                    configuration.cluster = Some(dimensions(attribute[1], attribute[2])).filter(|&it| it != [0; 3])
                }
                _ => {}
            }
        }
        Ok((configuration, stream))
    }

    pub(in crate::emulated) fn launch(
        &mut self,
        function: u64,
        configuration: Configuration,
        arguments: Arguments,
        stream: u64,
    ) -> Done {
        let Configuration { grid, block, dynamic_shared, .. } = configuration;
        let symbol = self.kernel_symbol(function)?;
        let kernel = symbol.as_ref().map_or_else(|| "?".to_owned(), |it| it.name.to_string());
        let shape = Shape { count: 0, kernel, grid, block, dynamic_shared };
        let is_wanted = self.experiment == Experiment::Capture(self.log.launches() + 1);
        if !is_wanted {
            self.log.launch(shape.clone());
        }
        let (kernel, KernelFacts { parameter_sizes: sizes, uses_handles, .. }) = self.kernel(function)?;
        let symbol = symbol.ok_or(Halt::HostLost)?;
        let pointers = match arguments {
            Arguments::Pointers(0) if !sizes.is_empty() => {
                return self.refuse(Code::InvalidValue, "the kernel has parameters, and is given no arguments");
            }
            Arguments::Pointers(array) => self.link.read_words(array, sizes.len())?,
            Arguments::Packed(start) => {
                self.modules.parameters(&symbol).iter().map(|it| start.wrapping_add(it.offset as u64)).collect()
            }
        };
        let regions: Vec<Region> =
            pointers.into_iter().zip(sizes).map(|(address, size)| Region { address, size: size as u64 }).collect();
        let parameters = self.link.gather(&regions)?;
        if is_wanted && uses_handles {
            return Err(Halt::Unsupported(
                "its tensor maps, textures or surfaces mean nothing outside the program".into(),
            )
            .into());
        } else if is_wanted {
            return Err(self.save_launch(symbol.module, shape, configuration, &parameters));
        }
        self.just(Command::Launch { kernel, configuration, parameters, stream })
    }
}
