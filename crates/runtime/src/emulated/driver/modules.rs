//! Modules, libraries and the linker. A library is its module, and a kernel is its function.

use std::collections::HashMap;

use warpdiff_device::{Code, Command, Failure, Halt, Host, Region, Reply};

use super::Done;
use crate::emulated::Session;
use crate::emulated::images::Image;
use crate::emulated::link::Call;
use crate::emulated::modules::{Symbol, linked};

const FIRST_HANDLE: u64 = 0xD0_0000;
const PTX_INPUT: u32 = 1;
const LIBRARY_INPUT: u32 = 4;
const MAX_LINKED_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Handles {
    /// The device's handle of each.
    modules: HashMap<u64, u64>,
    functions: HashMap<(u64, String), u64>,
    /// The units that each has been given.
    links: HashMap<u64, Vec<String>>,
    made: u64,
}

impl Handles {
    fn next(&mut self) -> u64 {
        self.made += 1;
        FIRST_HANDLE + 16 * self.made
    }

    pub fn of_module(&self, module: u64) -> u64 {
        self.modules.iter().find(|(_, it)| **it == module).map_or(0, |(&handle, _)| handle)
    }
}

impl Session {
    pub(super) fn module_call(&mut self, call: &Call) -> Option<Done> {
        let [a, b, c, d, ..] = call.words;
        Some(match call.function() {
            "cuModuleLoadData" | "cuModuleLoadDataEx" | "cuModuleLoadFatBinary" | "cuLibraryLoadData" => {
                self.require(a).and_then(|()| self.load_image(b, "a module that is loaded")).and_then(|module| {
                    let handle = self.driver.handles.next();
                    self.driver.handles.modules.insert(handle, module);
                    self.put(a, &handle.to_le_bytes())
                })
            }
            "cuModuleUnload" | "cuLibraryUnload" => self.module(a).map(|_| _ = self.driver.handles.modules.remove(&a)),
            "cuLibraryGetModule" => self.module(b).and_then(|_| self.put(a, &b.to_le_bytes())),
            "cuModuleGetFunction" | "cuLibraryGetKernel" => {
                self.link.read_string(c).map_err(Failure::from).and_then(|name| {
                    let function = self.function(b, name)?;
                    self.put(a, &function.to_le_bytes())
                })
            }
            "cuModuleGetFunctionCount" | "cuLibraryGetKernelCount" => {
                self.kernel_names(b).and_then(|names| self.put_int(a, names.len() as u32))
            }
            "cuModuleEnumerateFunctions" | "cuLibraryEnumerateKernels" => self.kernel_names(c).and_then(|names| {
                let functions = names.into_iter().take(b as u32 as usize).map(|name| self.function(c, name));
                let functions: Vec<u64> = functions.collect::<Result<_, _>>()?;
                self.put(a, &functions.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())
            }),
            "cuModuleGetGlobal" | "cuLibraryGetGlobal" | "cuLibraryGetManaged" => self.global(c, d).and_then(|it| {
                let wanted = [(a, it.address), (b, it.size)].into_iter().filter(|&(place, _)| place != 0);
                wanted.into_iter().try_for_each(|(place, value)| self.put(place, &value.to_le_bytes()))
            }),

            "cuLinkCreate" => {
                let handle = self.driver.handles.next();
                self.driver.handles.links.insert(handle, Vec::new());
                self.put(d, &handle.to_le_bytes())
            }
            // The one library that is linked so is the device's runtime, which the emulator has in itself.
            "cuLinkAddData" if b as u32 == LIBRARY_INPUT => self.units(a).map(drop),
            "cuLinkAddData" => self.add_to_link(a, b as u32, Region { address: c, size: d }),
            "cuLinkComplete" => self.units(a).map(|units| linked(units.clone()) + "\0").and_then(|ptx| {
                let address = self.link.lend(ptx.as_bytes())?;
                self.put(b, &address.to_le_bytes())?;
                if c == 0 { Ok(()) } else { self.put(c, &ptx.len().to_le_bytes()) }
            }),
            "cuLinkDestroy" => self.units(a).map(drop).map(|()| drop(self.driver.handles.links.remove(&a))),
            _ => return None,
        })
    }

    fn module(&mut self, handle: u64) -> Result<u64, Failure> {
        let found = self.driver.handles.modules.get(&handle).copied();
        found.map_or_else(|| self.refuse(Code::InvalidResourceHandle, "no such module"), Ok)
    }

    fn kernel_names(&mut self, handle: u64) -> Result<Vec<String>, Failure> {
        let module = self.module(handle)?;
        Ok(self.modules.parsed(module).into_iter().flat_map(|it| it.kernels()).map(|it| it.name.clone()).collect())
    }

    fn function(&mut self, handle: u64, name: String) -> Result<u64, Failure> {
        let module = self.module(handle)?;
        if self.modules.parsed(module).and_then(|it| it.kernel(&name)).is_none() {
            return self.refuse(Code::SymbolNotFound, "the module has no kernel of that name");
        }
        let (handles, symbol) = (&mut self.driver.handles, Symbol { module, name: name.as_str().into() });
        let next = handles.next();
        let function = *handles.functions.entry((module, name)).or_insert(next);
        self.kernels.insert(function, symbol);
        Ok(function)
    }

    fn global(&mut self, handle: u64, name: u64) -> Result<Region, Failure> {
        let (module, name) = (self.module(handle)?, self.link.read_string(name)?);
        let declares = |line: &str| line.contains(".managed") && line.split([' ', '[', ';']).any(|word| word == name);
        let command = match self.modules.ptx(module).lines().any(declares) {
            true => Command::ShareVariable { module, name: &name },
            false => Command::GetVariable { module, name: &name },
        };
        let Reply::Region(region) = self.run(command)? else { return Err(Halt::HostLost.into()) };
        self.variables.insert(region.address, Symbol { module, name: name.into() });
        Ok(region)
    }

    fn units(&mut self, link: u64) -> Result<&mut Vec<String>, Failure> {
        if !self.driver.handles.links.contains_key(&link) {
            return self.refuse(Code::InvalidResourceHandle, "no such link");
        }
        Ok(self.driver.handles.links.entry(link).or_default())
    }

    fn add_to_link(&mut self, link: u64, kind: u32, data: Region) -> Done {
        self.require(data.address)?;
        let held: usize = self.units(link)?.iter().map(String::len).sum();
        if data.size.saturating_add(held as u64) > MAX_LINKED_BYTES as u64 {
            return Err(Halt::TooHeavy("more is linked than the emulator holds".into()).into());
        }
        let image = match kind {
            PTX_INPUT => Image::of_text(String::from_utf8_lossy(&self.link.read(data)?).trim_end_matches('\0').into()),
            _ => Image::read(&mut self.link, data.address, self.device.card().sm)?,
        };
        match image {
            Image::Ptx(units, _) => self.units(link).map(|all| all.extend(units)),
            _ => Err(Halt::Unsupported("machine code or LTO-IR is linked, and the emulator runs PTX".into()).into()),
        }
    }
}
