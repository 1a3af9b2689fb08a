//! Saves one launch's arguments and the memory that they reach. On a card, `native/capture.h` does the same.

use std::collections::BTreeSet;

use warpdiff_device::{Command, Configuration, Failure, Halt, Host, Region, Reply, Space};

use super::Session;
use super::link::words_of;
use crate::Shape;
use crate::snapshot::{Layout, RegionNote};

const MAX_BYTES: usize = 200 << 20;

#[derive(Default)]
pub(super) struct Capture {
    pub layout: Layout,
    pub bytes: Vec<u8>,
    pub ptx: String,
    /// The addresses that earlier work may have written to.
    used: BTreeSet<u64>,
}

impl Capture {
    pub fn note_use(&mut self, address: u64) {
        self.used.insert(address);
    }

    pub fn note_uses(&mut self, command: &Command) {
        match command {
            Command::Launch { parameters, .. } => self.used.extend(parameters.iter().flat_map(|it| words_of(it))),
            Command::Copy { to, .. } | Command::Fill { to, .. } => self.used.extend([to.address]),
            Command::CopyFromVariable { to, .. } => self.used.extend([to.address]),
            _ => {}
        }
    }
}

/// A pointer just past an allocation is its too, since no other starts there.
fn reaches(addresses: &BTreeSet<u64>, region: Region) -> bool {
    addresses.range(region.address..=region.address + region.size).next().is_some()
}

impl Session {
    /// Ends the run.
    pub(super) fn save_launch(
        &mut self,
        module: u64,
        shape: Shape,
        it: Configuration,
        parameters: &[Vec<u8>],
    ) -> Failure {
        self.capture.ptx = self.modules.ptx(module).to_owned();
        match self.save_memory(module, parameters) {
            Ok(regions) => {
                let (launch, parameters) = (Some(shape), parameters.iter().map(Vec::len).collect());
                self.capture.layout =
                    Layout { launch, cooperative: it.cooperative, cluster: it.cluster, parameters, regions };
                Halt::HostLost.into()
            }
            Err(Failure::Error(error)) => {
                Halt::Unsupported(format!("the work before this launch did not finish: {}", error.reason)).into()
            }
            Err(halt) => halt,
        }
    }

    fn save_memory(&mut self, module: u64, parameters: &[Vec<u8>]) -> Result<Vec<RegionNote>, Failure> {
        self.run(Command::Synchronize)?;
        self.capture.bytes = parameters.concat();
        let pointers: BTreeSet<u64> = parameters.iter().flat_map(|it| words_of(it)).collect();
        let mut variables = Vec::new();
        let own = self.variables.values().filter(|it| it.module == module);
        for name in own.map(|it| it.name.clone()).collect::<BTreeSet<_>>() {
            if let Ok(Reply::Region(region)) = self.run(Command::GetVariable { module, name: &name }) {
                variables.push((region, name));
            }
        }
        let mut notes = Vec::new();
        for (region, space) in self.device.allocations().collect::<Vec<_>>() {
            let variable = variables.iter().find(|(it, _)| *it == region).map(|(_, name)| name.to_string());
            let is_saved = variable.is_some() || reaches(&pointers, region);
            if is_saved && self.capture.bytes.len() + region.size as usize > MAX_BYTES {
                let why = format!(
                    "the launch's buffers hold more than {} MiB, which is too much for a repro",
                    MAX_BYTES >> 20
                );
                return Err(Halt::TooHeavy(why).into());
            } else if is_saved && space == Space::Device {
                self.capture.bytes.extend_from_slice(self.device.contents(region).ok_or(Halt::HostLost)?);
            } else if is_saved {
                self.capture.bytes.extend(self.link.read(region)?);
            }
            let is_fresh = variable.is_none() && space == Space::Device && !reaches(&self.capture.used, region);
            let (variable, Region { address, size }) = (variable.unwrap_or_default(), region);
            notes.push(RegionNote { variable, address, size, saved: is_saved.into(), fresh: is_fresh.into() });
        }
        Ok(notes)
    }
}
