//! The memory that outlives launches, and the modules loaded into it. CUDA's API is the `device` crate's.

mod reach;
mod repeats;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

pub use self::reach::Permission;
use self::repeats::Repeats;
use crate::check::Checkers;
use crate::machine::Code;
use crate::memory::{Buffer, Kind, Memory, address};
use crate::nested::Run;
use crate::program::Program;
use crate::syntax::Storage;
use crate::value::{Origin, Value, low_bits};
use crate::{Finding, Kernel, Launch, LoadedModule, Module, Outcome, TextureObject, second_look};

const MAX_MODULE_BYTES: u64 = 1 << 30;

pub struct Emulator {
    memory: Memory,
    checkers: Checkers,
    modules: usize,
    programs: Programs,
    repeats: Repeats,
}

/// A module that the emulator cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

impl Default for Emulator {
    fn default() -> Self {
        Self::new()
    }
}

impl Emulator {
    pub fn new() -> Self {
        let mut memory = Memory::default();
        memory.allocate("the kernel's parameters", Kind::Constant, Vec::new());
        Self {
            memory,
            checkers: Checkers::default(),
            modules: 0,
            programs: Programs::default(),
            repeats: Repeats::default(),
        }
    }

    /// Gives the module's `.global` and `.const` variables their places and first values.
    pub fn load(&mut self, module: &Arc<Module>) -> Result<LoadedModule, LoadError> {
        self.load_sharing(module, &|_| None)
    }

    /// As [`Emulator::load`], but for the variables to which `shared` gives the address of an earlier load's.
    pub fn load_sharing(
        &mut self,
        module: &Arc<Module>,
        shared: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<LoadedModule, LoadError> {
        if module.unit.address_bits != 64 {
            return Err(LoadError("the emulator runs only PTX with 64-bit addresses".into()));
        }
        let variables = &module.unit.variables;
        let kinds = variables.iter().map(|variable| match variable.storage {
            Storage::Global if !variable.external => Some(Kind::Global),
            Storage::Const if !variable.external => Some(Kind::Constant),
            _ => None,
        });
        let held = variables.iter().zip(kinds.clone()).filter(|(_, kind)| kind.is_some());
        let total = held.fold(0u64, |total, (variable, _)| total.saturating_add(variable.size));
        if total > MAX_MODULE_BYTES {
            return Err(LoadError(format!(
                "the module's variables take {total} bytes, the emulator allows {MAX_MODULE_BYTES}"
            )));
        }
        let addresses = variables.iter().zip(kinds).map(|(variable, kind)| {
            let kind = kind?;
            let mut bytes = vec![0; variable.size as usize];
            bytes[..variable.initial.len()].copy_from_slice(&variable.initial);
            shared(&variable.name).or_else(|| Some(self.memory.allocate(&variable.name, kind, bytes)))
        });
        let loaded = LoadedModule { id: self.modules, module: Arc::clone(module), addresses: addresses.collect() };
        self.modules += 1;
        for (variable, start) in variables.iter().zip(&loaded.addresses).filter(|(it, _)| shared(&it.name).is_none()) {
            for (relocation, start) in variable.relocations.iter().filter_map(|it| Some((it, (*start)?))) {
                // A function that is only declared, such as the stand-in for a pure virtual one, is a null pointer.
                let target = loaded.address_of(&relocation.symbol).unwrap_or(0).wrapping_add(relocation.addend);
                let bytes = (target >> (8 * relocation.skip)).to_le_bytes();
                self.write(start + relocation.at as u64, &bytes[..relocation.size]);
            }
        }
        Ok(loaded)
    }

    /// The address and size of a `.global` or `.const` variable, by its name in the PTX.
    pub fn symbol(&self, loaded: &LoadedModule, name: &str) -> Option<(u64, usize)> {
        let start = loaded.address_of(name)?;
        Some((start, self.find(start, 0)?.0.bytes.len()))
    }

    /// The name in the PTX, the address and the size of each `.global` and `.const` variable.
    pub fn variables(&self, loaded: &LoadedModule) -> Vec<(String, u64, usize)> {
        let placed = loaded.module.unit.variables.iter().zip(&loaded.addresses);
        placed.filter_map(|(variable, &start)| Some((variable.name.clone(), start?, variable.size as usize))).collect()
    }

    /// Sets the next address aside for [`Emulator::alloc_at`]. The first thousand lie below 2^47.
    pub fn reserve(&mut self) -> u64 {
        self.memory.allocate("", Kind::Vacant, Vec::new())
    }

    /// As [`Emulator::alloc`], at an address that is reserved or freed.
    pub fn alloc_at(&mut self, address: u64, name: &str, contents: Vec<u8>) -> Option<()> {
        let (buffer, _) =
            self.find_mut(address, 0).filter(|(buffer, _)| matches!(buffer.kind, Kind::Vacant | Kind::Freed))?;
        *buffer = Buffer { name: name.into(), bytes: contents, ..Buffer::default() };
        Some(())
    }

    /// False unless `address` is the start of an allocation.
    pub fn free(&mut self, address: u64) -> bool {
        let found = self.find_mut(address, 0).filter(|(buffer, range)| buffer.kind == Kind::Global && range.start == 0);
        let is_freed = found.map(|(buffer, _)| buffer.free()).is_some();
        self.memory.aliases.retain(|_, &mut index| !(is_freed && address::of_allocation(index) == address));
        is_freed
    }

    /// Lets kernels reach the allocation at `address` from `host_address` on too, until it is freed.
    pub fn alias(&mut self, host_address: u64, address: u64) -> Option<()> {
        self.find(address, 0)?;
        self.memory.aliases.insert(host_address, address::to_allocation(address)?.0);
        Some(())
    }

    /// Moves bytes, which may overlap, together with their unset marks.
    pub fn copy(&mut self, to: u64, from: u64, len: usize) -> Option<()> {
        let (source, range) = self.find(from, len)?;
        let bytes = source.bytes[range.clone()].to_vec();
        let unset =
            source.unset.get(range.clone()).filter(|unset| unset.iter().any(|&bits| bits != 0)).map(<[u8]>::to_vec);
        let words = source.origins.get(range.start / 4..range.end.div_ceil(4));
        let origins = words.filter(|_| unset.is_some()).unwrap_or_default().to_vec();
        self.write(to, &bytes)?;
        let (target, written) = self.find_mut(to, len)?;
        // Whole words that were never written or read are marked at once.
        if let Some(unset) = unset.as_ref().filter(|_| origins.is_empty() && (written.start | len).is_multiple_of(4)) {
            target.unset.resize(target.bytes.len(), 0);
            target.unset[written.clone()].copy_from_slice(unset);
            target.origins.get_mut(written.start / 4..written.end / 4).unwrap_or_default().fill(0);
            return Some(());
        }
        for (at, unset) in unset.into_iter().flatten().enumerate().filter(|&(_, unset)| unset != 0) {
            let origin = origins.get((range.start % 4 + at) / 4).copied().unwrap_or_default().into();
            target.store(written.start + at, 1, Value { bits: bytes[at].into(), unset: unset.into(), origin });
        }
        Some(())
    }

    /// The first place in the range where a kernel left something computed from an unset value. Bytes that were never
    /// written, or only copied from such, are no finding.
    pub fn check_copy_to_host(&self, address: u64, len: usize) -> Option<Finding> {
        let (buffer, range) = self.find(address, len)?;
        self.checkers.sources.computed_in(buffer, range)
    }

    /// The first byte in the range that is unset in any way. Whether that is a fault depends on what the host does with it.
    pub fn unset_bytes(&self, address: u64, len: usize) -> Option<Finding> {
        let (buffer, range) = self.find(address, len)?;
        let byte = range.start + buffer.unset.get(range)?.iter().position(|&bits| bits != 0)?;
        Some(self.checkers.sources.given_to_host(buffer, byte))
    }

    /// The unset bits of each byte in the range, unless it has none.
    pub fn unset_bits(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let (buffer, range) = self.find(address, len)?;
        buffer.unset.get(range).filter(|unset| unset.iter().any(|&bits| bits != 0)).map(<[u8]>::to_vec)
    }

    /// Notes that a library's function has read the unset byte at `address`. The answer is for [`Emulator::spread_unset`].
    pub fn trace_unset(&mut self, address: u64, function: &str, stack: &[u64]) -> Option<u64> {
        let (index, offset) = address::to_allocation(address).filter(|_| self.find(address, 1).is_some())?;
        let buffer = &self.memory.allocations[index];
        Some(self.checkers.sources.read_by_library(buffer, offset as usize, function, stack).into())
    }

    /// Marks what was computed from it: elements, each with its address and size.
    pub fn spread_unset(&mut self, origin: u64, elements: &[(u64, usize)]) {
        for &(address, len) in elements {
            let Some((buffer, range)) = self.find_mut(address, len) else { continue };
            for at in range.step_by(8) {
                let (size, origin) = (len.min(8), Origin::from(origin).renamed(at as u64));
                buffer.store(at, size, Value { unset: low_bits(8 * size as u32), origin, ..buffer.load(at, size) });
            }
        }
    }

    /// An allocation with exact bounds, aligned to more than 256 bytes. Findings call it `name`.
    pub fn alloc(&mut self, name: &str, contents: &[u8]) -> u64 {
        self.memory.allocate(name, Kind::Global, contents.to_vec())
    }

    /// Makes the allocation at `address` count as uninitialised until it is written. Its bytes stay as they are.
    pub fn mark_unset(&mut self, address: u64) {
        if let Some((buffer, _)) = self.find_mut(address, 0) {
            buffer.mark_unset();
        }
    }

    /// `None` unless the range lies within one allocation.
    pub fn read(&self, address: u64, len: usize) -> Option<&[u8]> {
        self.find(address, len).map(|(buffer, range)| &buffer.bytes[range])
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        let (buffer, range) = self.find_mut(address, bytes.len())?;
        if range.len() == buffer.bytes.len() {
            (buffer.unset, buffer.origins) = Default::default();
        }
        buffer.unset.get_mut(range.clone()).unwrap_or_default().fill(0);
        buffer.bytes[range].copy_from_slice(bytes);
        Some(())
    }

    /// Starts noting which bytes of the allocation at `address` kernels write.
    pub fn track_writes(&mut self, address: u64) {
        if let Some((buffer, _)) = self.find_mut(address, 0) {
            buffer.written = vec![0; buffer.bytes.len()];
        }
    }

    /// For each byte of a tracked allocation, whether a kernel wrote it.
    pub fn written(&self, address: u64) -> Option<Vec<bool>> {
        let (buffer, _) = self.find(address, 0)?;
        (buffer.written.len() == buffer.bytes.len()).then(|| buffer.written.iter().map(|&mark| mark != 0).collect())
    }

    /// Runs a kernel until it ends or stops. A card's limits are the caller's to check.
    pub fn launch(&mut self, loaded: &LoadedModule, kernel_name: &str, launch: &Launch) -> Outcome {
        self.repeats.hashes.clear();
        let code = loaded.module.kernel(kernel_name).and_then(|kernel| self.programs.code(loaded, kernel).ok());
        let snapshot =
            code.filter(|code| second_look::may_be_needed(launch, &code.program)).map(|_| self.memory.contents());
        let Run { mut outcome, fuel_used, has_listened, .. } =
            Run::of(&mut self.programs, loaded, &mut self.memory, &mut self.checkers, kernel_name, launch);
        if let Some(mut memory) = snapshot.filter(|_| has_listened && outcome.stop.is_none()) {
            let (launch, mut checkers) = (second_look::launch(launch, fuel_used), Checkers::default());
            let second = Run::of(&mut self.programs, loaded, &mut memory, &mut checkers, kernel_name, &launch);
            second_look::add_races(second.outcome, &mut outcome.findings);
        }
        outcome
    }

    /// Gives a handle its meaning, or takes that away. Answers the meaning that it had.
    pub fn set_texture(&mut self, handle: u64, object: Option<TextureObject>) -> Option<TextureObject> {
        match object {
            Some(object) => self.memory.textures.insert(handle, object),
            None => self.memory.textures.remove(&handle),
        }
    }

    fn find(&self, address: u64, len: usize) -> Option<(&Buffer, Range<usize>)> {
        let (index, offset) = address::to_allocation(address)?;
        let (buffer, start) = (self.memory.allocations.get(index)?, usize::try_from(offset).ok()?);
        let end = start.checked_add(len).filter(|&end| end <= buffer.bytes.len())?;
        Some((buffer, start..end))
    }

    fn find_mut(&mut self, address: u64, len: usize) -> Option<(&mut Buffer, Range<usize>)> {
        let (_, range) = self.find(address, len)?;
        let (index, _) = address::to_allocation(address)?;
        self.repeats.hashes.remove(&index);
        Some((&mut self.memory.allocations[index], range))
    }
}

/// Each kernel is lowered when it is first launched.
#[derive(Default)]
pub(crate) struct Programs(HashMap<(usize, String), Code>);

impl Programs {
    pub fn code(&mut self, loaded: &LoadedModule, kernel: &Kernel) -> Result<&Code, String> {
        Ok(match self.0.entry((loaded.id, kernel.name.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Code::new(Program::link(loaded, kernel)?, &loaded.module)),
        })
    }
}
