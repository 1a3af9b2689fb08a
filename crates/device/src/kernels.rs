//! Modules, their variables, and what is known and set of their kernels.

use std::collections::HashMap;
use std::sync::Arc;

use warpdiff_emulator::{LoadedModule, Module, demangle, volume};

use crate::allocations::{Allocation, Home, Owner};
use crate::error::{Result, refuse};
use crate::{Card, Code, Configuration, Device, Halt, Host, KernelFacts, Region, Settings, Space, Usage};

// The values of `cudaFuncAttribute`.
const MAX_DYNAMIC_SHARED: u32 = 8;
const SHARED_CARVEOUT: u32 = 9;
const REQUIRED_CLUSTER: std::ops::RangeInclusive<u32> = 11..=13;
const LARGE_CLUSTERS: u32 = 14;
const CLUSTER_POLICY: u32 = 15;
const SHARED_MODE: u32 = 17;
const OVERSIZED_SHARED: u32 = 3;

const LARGE_CLUSTER: u32 = 16;

/// A library's kernel can have a name of thousands of letters.
const MAX_NAME: usize = 60;

pub(crate) struct Kernel {
    pub module: u64,
    pub code: warpdiff_emulator::Kernel,
    /// As its author wrote it.
    pub name: Arc<str>,
    pub usage: Option<Usage>,
    /// By device.
    attributes: HashMap<u32, Attributes>,
    pub uses_handles: bool,
}

/// What the program has set.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes {
    pub max_dynamic_shared: Option<u32>,
    large_clusters: bool,
    carveout: Option<i32>,
    cluster: [u32; 3],
}

struct Loads {
    parsed: Arc<Module>,
    /// Each device has variables of its own, from when it first needs them.
    by_device: HashMap<u32, Arc<LoadedModule>>,
    /// But for the managed ones, whose addresses these are.
    shared: HashMap<String, u64>,
}

/// The handles of modules and of kernels count from 1.
#[derive(Default)]
pub(crate) struct Kernels {
    modules: Vec<Loads>,
    kernels: Vec<Kernel>,
    by_name: HashMap<(u64, String), u64>,
}

fn index(handle: u64) -> usize {
    (handle as usize).wrapping_sub(1)
}

fn no_kernel() -> crate::Failure {
    Code::InvalidDeviceFunction.because("the function is no kernel").into()
}

fn short_name(mangled: &str) -> Arc<str> {
    let bare = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(mangled).ok().filter(|_| mangled.starts_with("_Z"));
    let name = symbol.and_then(|symbol| symbol.demangle_with_options(&bare).ok()).unwrap_or_else(|| mangled.into());
    if name.len() <= MAX_NAME {
        return name.into();
    }
    let name = name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or_default();
    name[..name.floor_char_boundary(MAX_NAME)].into()
}

impl Kernels {
    fn module(&mut self, handle: u64) -> Result<&mut Loads> {
        Ok(self.modules.get_mut(index(handle)).ok_or_else(|| Code::InvalidResourceHandle.because("no such module"))?)
    }

    pub fn find(&mut self, module: u64, name: &str, settings: &Settings) -> Result<u64> {
        if let Some(&known) = self.by_name.get(&(module, name.to_owned())) {
            return Ok(known);
        }
        let parsed = self.module(module)?.parsed.clone();
        let Some(code) = parsed.kernel(name).cloned() else {
            return refuse(Code::InvalidDeviceFunction, "the kernel is not in this target's device code");
        };
        self.kernels.push(Kernel {
            uses_handles: parsed.uses_handles(name),
            module,
            code,
            name: short_name(name),
            usage: settings.usage.get(name).copied(),
            attributes: HashMap::new(),
        });
        self.by_name.insert((module, name.to_owned()), self.kernels.len() as u64);
        Ok(self.kernels.len() as u64)
    }

    pub fn get(&self, handle: u64) -> Result<&Kernel> {
        self.kernels.get(index(handle)).ok_or_else(no_kernel)
    }

    pub fn get_mut(&mut self, handle: u64) -> Result<&mut Kernel> {
        self.kernels.get_mut(index(handle)).ok_or_else(no_kernel)
    }
}

impl Kernel {
    fn registers(&self) -> u32 {
        self.usage.unwrap_or_default().registers
    }

    pub fn attributes(&self, card: Card) -> Attributes {
        self.attributes.get(&card.ordinal).copied().unwrap_or_default()
    }

    pub fn required_cluster(&self, card: Card) -> Option<[u32; 3]> {
        self.code.required_cluster.or(Some(self.attributes(card).cluster).filter(|it| !it.contains(&0)))
    }

    /// In blocks.
    pub fn largest_cluster(&self, card: Card) -> u32 {
        match card.limits().blocks_per_cluster {
            1.. if self.attributes(card).large_clusters => LARGE_CLUSTER,
            portable => portable,
        }
    }

    fn dynamic_shared_limit(&self, card: Card) -> u32 {
        self.attributes(card)
            .max_dynamic_shared
            .unwrap_or(card.limits().shared_per_block.saturating_sub(self.code.static_shared))
    }

    pub fn facts(&self, card: Card) -> KernelFacts {
        let by_registers = u32::try_from(card.warps_by_registers(self.registers()) * 32).unwrap_or(u32::MAX);
        KernelFacts {
            parameter_sizes: self.code.params.iter().map(|param| param.size).collect(),
            parameter_offsets: self.code.params.iter().map(|param| param.offset).collect(),
            carveout: self.attributes(card).carveout.unwrap_or(-1),
            required_cluster: self.required_cluster(card),
            allows_large_clusters: self.attributes(card).large_clusters,
            largest_cluster: self.largest_cluster(card),
            registers: self.registers() + card.vary(0, 1),
            static_shared: self.code.static_shared,
            max_dynamic_shared: self.dynamic_shared_limit(card),
            max_threads: self.code.max_threads.unwrap_or(card.limits().threads_per_block).min(by_registers),
            local_bytes: self.usage.unwrap_or_default().frame + card.vary(0, 8),
            constant_bytes: card.vary(0, 8),
            sm: card.sm + card.vary(0, 1),
            uses_handles: self.uses_handles,
        }
    }

    pub fn set_attribute(&mut self, card: Card, attribute: u32, value: i32) -> Result {
        let (fixed, most) = (self.code.static_shared, card.limits().shared_per_block_opt_in);
        let it = self.attributes.entry(card.ordinal).or_default();
        match (attribute, u32::try_from(value)) {
            (MAX_DYNAMIC_SHARED, Ok(bytes)) if fixed.saturating_add(bytes) <= most => {
                it.max_dynamic_shared = Some(bytes);
            }
            (MAX_DYNAMIC_SHARED, _) => {
                let why = format!("{fixed} static + {value} dynamic bytes of shared memory, the card allows {most}");
                return refuse(Code::InvalidValue, why);
            }
            (LARGE_CLUSTERS, _) => it.large_clusters = value != 0,
            (SHARED_CARVEOUT, _) if (-1..=100).contains(&value) => it.carveout = Some(value),
            (_, Ok(side)) if REQUIRED_CLUSTER.contains(&attribute) => {
                it.cluster[(attribute - REQUIRED_CLUSTER.start()) as usize] = side;
            }
            (CLUSTER_POLICY, _) => {}
            // Triton tries this, and takes a refusal to mean that the card has none.
            (SHARED_MODE, Ok(OVERSIZED_SHARED)) => {
                return refuse(Code::InvalidValue, "the card has no oversized shared memory");
            }
            (..CLUSTER_POLICY, _) => {
                return refuse(
                    Code::InvalidValue,
                    format!("a function's attribute {attribute} cannot be set to {value}"),
                );
            }
            _ => {
                let why = format!("the program sets function attribute {attribute}, which the emulator lacks");
                return Err(Halt::Unsupported(why).into());
            }
        }
        Ok(())
    }

    pub fn occupancy(&self, card: Card, threads: u64, dynamic_shared: u64) -> u64 {
        if dynamic_shared > self.dynamic_shared_limit(card).into() {
            return 0;
        }
        card.occupancy(self.registers(), threads, u64::from(self.code.static_shared) + dynamic_shared)
    }

    pub fn resident_clusters(&self, card: Card, configuration: &Configuration) -> u64 {
        let blocks = self.occupancy(card, volume(configuration.block), configuration.dynamic_shared);
        let ranks = configuration.cluster.or(self.required_cluster(card)).map_or(1, volume).max(1);
        (blocks * u64::from(card.multiprocessors())).div_ceil(ranks)
    }

    pub fn shared_for_occupancy(&self, card: Card, threads: i32, blocks: i32) -> Result<u64> {
        let most = self.occupancy(card, threads.max(0).cast_unsigned().into(), 0);
        let Some(blocks) = u32::try_from(blocks).ok().filter(|&blocks| (1..=most).contains(&blocks.into())) else {
            return refuse(Code::InvalidValue, format!("a multiprocessor holds 1 to {most} such blocks"));
        };
        let room = card.shared_for(blocks).saturating_sub(self.code.static_shared);
        Ok(room.min(self.dynamic_shared_limit(card)).saturating_sub(card.vary(0, 128)).into())
    }

    pub fn reported_occupancy(&self, card: Card, threads: i32, dynamic_shared: u64) -> Result<u64> {
        let Ok(threads @ 1..) = u64::try_from(threads) else {
            return refuse(Code::InvalidValue, "a block of no threads");
        };
        let blocks = self.occupancy(card, threads, dynamic_shared);
        Ok(blocks + card.vary(0, (blocks > 0).into()))
    }
}

impl Device {
    pub(crate) fn load_module(&mut self, module: &Arc<Module>) -> Result<u64> {
        self.kernels.modules.push(Loads { parsed: module.clone(), by_device: HashMap::new(), shared: HashMap::new() });
        let handle = self.kernels.modules.len() as u64;
        self.loaded(handle, self.ordinal()).map(|_| handle)
    }

    pub(crate) fn loaded(&mut self, module: u64, device: u32) -> Result<Arc<LoadedModule>> {
        let Loads { parsed, by_device, shared } = self.kernels.module(module)?;
        if let Some(loaded) = by_device.get(&device) {
            return Ok(loaded.clone());
        }
        let loaded = self.emulator.load_sharing(parsed, &|name| shared.get(name).copied());
        let loaded = loaded.map_err(|why| Halt::Unsupported(format!("the emulator cannot read the PTX: {why}")))?;
        for (name, address, size) in
            self.emulator.variables(&loaded).into_iter().filter(|it| !shared.contains_key(&it.0))
        {
            self.allocations.insert(Allocation {
                region: Region { address, size: size as u64 },
                device_address: address,
                space: Space::Device,
                owner: Owner::Module,
                home: Home { device, pool: 0 },
                name: demangle(&name).into(),
                is_live: true,
            });
        }
        Ok(by_device.entry(device).or_insert(Arc::new(loaded)).clone())
    }

    /// The current device's.
    pub(crate) fn variable(&mut self, module: u64, name: &str) -> Result<Region> {
        let loaded = self.loaded(module, self.ordinal())?;
        match self.emulator.symbol(&loaded, name) {
            Some((address, size)) => Ok(Region { address, size: size as u64 }),
            None => refuse(Code::InvalidSymbol, "it is no __device__ or __constant__ variable"),
        }
    }

    pub(crate) fn share_variable(&mut self, module: u64, name: &str, host: &mut dyn Host) -> Result<Region> {
        let found = self.variable(module, name).ok().and_then(|region| self.allocations.at(region.address));
        let lacking = || Halt::Unsupported(format!("the __managed__ variable {name} is not in the PTX"));
        let variable = found.cloned().ok_or_else(lacking)?;
        if !variable.is_mirrored() {
            let shared = Allocation { space: Space::Managed, ..variable.clone() };
            self.start_mirror(&shared, host)?;
            self.push(&shared, shared.range(), host)?;
            self.allocations.insert(shared);
            self.kernels.module(module)?.shared.insert(name.to_owned(), variable.region.address);
        }
        Ok(variable.region)
    }
}
