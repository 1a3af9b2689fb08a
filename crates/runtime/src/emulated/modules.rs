//! The modules that a process has loaded, and which kernel or variable the host means by an address.

use std::collections::HashMap;
use std::sync::Arc;

use warpdiff_device::{Code, Command, Failure, Halt};
use warpdiff_emulator::{Module, Param, demangle};

use super::images::Image;
use super::{Process, Session};
use crate::modules::{Names, join};

/// How a file's name starts that `sources.py` gave to nvcc.
const IN_SCRIPT: &str = "\"/script/";
const MAX_NAME: usize = 200;

#[derive(Clone)]
pub(super) struct Symbol {
    pub module: u64,
    /// In the PTX.
    pub name: Arc<str>,
}

pub(super) struct Modules {
    process: Process,
    sources: Vec<String>,
    /// By the device's handles.
    loaded: HashMap<u64, (String, Arc<Module>)>,
    /// Those that nvcc's generated code registered, by the addresses of their fatbins.
    registered: HashMap<u64, u64>,
    /// That of a program's own PTX.
    own: u64,
}

impl Modules {
    pub fn new(process: Process, sources: Vec<String>) -> Self {
        Self { process, sources, loaded: HashMap::new(), registered: HashMap::new(), own: 0 }
    }

    pub fn is_for_a_program(&self) -> bool {
        matches!(self.process, Process::Program(_))
    }

    pub fn is_for_a_command(&self) -> bool {
        matches!(self.process, Process::Command(_))
    }

    pub fn ptx(&self, module: u64) -> &str {
        self.loaded.get(&module).map_or("", |(ptx, _)| ptx)
    }

    pub fn parsed(&self, module: u64) -> Option<&Module> {
        self.loaded.get(&module).map(|(_, parsed)| &**parsed)
    }

    pub fn parameters(&self, kernel: &Symbol) -> &[Param] {
        self.parsed(kernel.module).and_then(|it| it.kernel(&kernel.name)).map_or(&[], |it| &it.params)
    }

    /// A source that NVRTC is given has a name of the program's choosing, and is the user's too.
    fn parse(&self, ptx: &mut String, is_own: bool) -> Result<Module, Halt> {
        let sources: Vec<&str> = self.sources.iter().map(String::as_str).collect();
        *ptx = ptx.replace(IN_SCRIPT, "\"");
        if let Process::Command(root) = &self.process {
            *ptx = ptx.replace(&format!("\"{root}/"), "\"");
        }
        let module = if is_own { Module::parse_with_sources(ptx, &sources) } else { Module::parse(ptx) };
        module.map_err(|why| Halt::Unsupported(format!("the emulator cannot read the PTX: {why}")))
    }
}

impl Session {
    pub(super) fn load_program(&mut self) -> Result<(), Halt> {
        let Process::Program(ptx) = &mut self.modules.process else { return Ok(()) };
        let ptx = std::mem::take(ptx);
        self.modules.own = self.load_ptx(ptx, true).map_err(|failure| match failure {
            Failure::Halt(halt) => halt,
            Failure::Error(error) => Halt::Unsupported(error.reason),
        })?;
        Ok(())
    }

    fn load_ptx(&mut self, mut ptx: String, is_own: bool) -> Result<u64, Failure> {
        let parsed = Arc::new(self.modules.parse(&mut ptx, is_own)?);
        let module = self.run(Command::LoadModule(&parsed))?.value();
        self.modules.loaded.insert(module, (ptx, parsed));
        Ok(module)
    }

    /// `what` names the image, should it be only machine code.
    pub(super) fn load_image(&mut self, address: u64, what: &str) -> Result<u64, Failure> {
        self.require(address)?;
        let (units, usage) = match Image::read(&mut self.link, address, self.device.card().sm)? {
            Image::Ptx(units, usage) => (units, usage),
            Image::Invalid => return self.refuse(Code::InvalidKernelImage, "it is neither PTX, a cubin nor a fatbin"),
            Image::MachineCode => {
                let why = format!("{what} is only machine code for this target, and the emulator runs PTX");
                return Err(Halt::Unsupported(why).into());
            }
        };
        let module = self.load_ptx(linked(units), false)?;
        // Another module may have a kernel of the same name.
        let kernels = self.modules.parsed(module).map_or(&[][..], Module::kernels);
        for name in kernels.iter().map(|kernel| kernel.name.clone()).collect::<Vec<_>>() {
            self.device.note_usage(&name, usage.get(&name).copied());
            self.run(Command::GetKernel { module, name: &name })?;
        }
        Ok(module)
    }

    /// What nvcc's generated code means by a fatbin's handle and the address of a name.
    pub(super) fn registered(&mut self, fatbin: u64, name: u64) -> Result<Symbol, Failure> {
        let name: Arc<str> = self.link.read_string(name)?.into();
        let module = match self.modules.registered.get(&fatbin) {
            _ if self.modules.is_for_a_program() => self.modules.own,
            Some(&known) => known,
            None => {
                let shown = demangle(&name);
                self.load_image(fatbin, &format!("`{}`", &shown[..shown.floor_char_boundary(MAX_NAME)]))?
            }
        };
        self.modules.registered.insert(fatbin, module);
        Ok(Symbol { module, name })
    }

    fn ask_for(&mut self, address: u64) -> Result<Option<Symbol>, Failure> {
        self.link.registration(address)?.map(|(fatbin, name)| self.registered(fatbin, name)).transpose()
    }

    pub(super) fn kernel_symbol(&mut self, function: u64) -> Result<Option<Symbol>, Failure> {
        if !self.kernels.contains_key(&function) {
            let found = self.ask_for(function)?;
            self.kernels.extend(found.map(|it| (function, it)));
        }
        Ok(self.kernels.get(&function).cloned())
    }

    pub(super) fn variable_symbol(&mut self, variable: u64) -> Result<Option<Symbol>, Failure> {
        if !self.variables.contains_key(&variable) {
            let found = self.ask_for(variable)?;
            self.variables.extend(found.map(|it| (variable, it)));
        }
        Ok(self.variables.get(&variable).cloned())
    }
}

pub(super) fn linked(mut units: Vec<String>) -> String {
    match units.len() {
        1 => units.remove(0),
        _ => join(&units.into_iter().enumerate().collect::<Vec<_>>(), true, &mut Names::default()),
    }
}
