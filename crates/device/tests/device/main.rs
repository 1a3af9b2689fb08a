//! Drives the device by its commands.

mod calls;
mod graphs;
mod heavy;

use std::ops::Range;
use std::sync::Arc;

use warpdiff_device::*;
use warpdiff_emulator::Module;

/// All of its memory holds zeros.
struct Blank;

impl Host for Blank {
    fn read(&mut self, region: Region) -> Result<Vec<u8>, Halt> {
        Ok(vec![0; region.size as usize])
    }
    fn write(&mut self, _: u64, _: &[u8]) -> Result<(), Halt> {
        Ok(())
    }
    fn mirror(&mut self, _: Region, _: bool) -> Result<(), Halt> {
        Ok(())
    }
    fn unmirror(&mut self, _: u64) -> Result<(), Halt> {
        Ok(())
    }
    fn changes(&mut self, _: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>, Halt> {
        Ok(Vec::new())
    }
    fn update(&mut self, _: u64, _: &[u8]) -> Result<(), Halt> {
        Ok(())
    }
    fn watch(&mut self, _: u64, _: Watch) {}
    fn call(&mut self, _: u64, _: [u64; 3]) -> Result<Vec<HostAccess>, Halt> {
        Ok(Vec::new())
    }
    fn print(&mut self, _: &str) -> Result<(), Halt> {
        Ok(())
    }
}

/// A device with one module.
struct Process {
    device: Device,
    module: u64,
    calls: u64,
}

impl Process {
    fn new(ptx: &str, adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::new(Workload::Process { has_threads: false }, 90);
        adjust(&mut settings);
        let module = Module::parse(&format!(".version 8.0\n.target sm_90\n.address_size 64\n{ptx}")).unwrap();
        let mut process = Self { device: Device::new(settings), module: 0, calls: 0 };
        process.module = process.send(Command::LoadModule(&Arc::new(module)));
        process
    }

    /// Each call has its number as its stack.
    fn attempt(&mut self, command: Command) -> Result<Reply, Failure> {
        self.calls += 1;
        self.device.execute(&Caller { stack: [self.calls].into(), ..Caller::default() }, command, &mut Blank)
    }

    fn send(&mut self, command: Command) -> u64 {
        self.attempt(command).unwrap().value()
    }

    fn allocate(&mut self, size: u64) -> u64 {
        self.send(Command::Allocate { space: Space::Device, size, name: None })
    }

    fn kernel(&mut self, name: &str) -> u64 {
        self.send(Command::GetKernel { module: self.module, name })
    }

    fn int_at(&self, address: u64) -> u32 {
        u32::from_le_bytes(self.device.contents(Region { address, size: 4 }).unwrap().try_into().unwrap())
    }
}

fn words(values: &[u64]) -> Vec<Vec<u8>> {
    values.iter().map(|value| value.to_le_bytes().into()).collect()
}
