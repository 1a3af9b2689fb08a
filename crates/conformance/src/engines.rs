//! Runs a case on the emulator or on a card, and gives the words of its output.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use warpdiff_cuda::{Gpu, GpuRequest, Image, JitOptions};
use warpdiff_emulator::{Emulator, Launch, Module, Split};
use warpdiff_repro::{Argument, Buffer, BufferRole, Invocation, Pointer};

use crate::{BLOCK, Case};

const ENTRY: &str = "probe";

/// How hard the assembler tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assembler {
    Optimizing,
    Plain,
}

fn invocation(case: &Case) -> Invocation {
    let input: Vec<u8> = case.input().into_iter().flat_map(u64::to_le_bytes).collect();
    let buffer = |name: &str, contents: Vec<u8>| Buffer {
        name: name.into(),
        contents: contents.into(),
        role: BufferRole::Input,
    };
    let pointer = |buffer| Argument { bytes: vec![0; 8], pointers: vec![Pointer { at: 0, buffer, offset: 0 }] };
    Invocation {
        grid: [(case.threads() / BLOCK) as u32, 1, 1],
        block: [BLOCK as u32, 1, 1],
        arguments: vec![pointer(0), pointer(1)],
        buffers: vec![buffer("input", input), buffer("output", vec![0; case.output_bytes()])],
        ..Invocation::default()
    }
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

pub fn emulate(case: &Case) -> Result<Vec<u64>> {
    let ptx = match case {
        Case::Form(form) => form.ptx(),
        Case::Kernel(kernel) => kernel.compile("compute_90", &[])?.ptx,
    };
    let module = Arc::new(Module::parse(&ptx)?);
    let whole = launch(case, &module, Split::Never)?;
    if matches!(case, Case::Kernel(_)) && launch(case, &module, Split::Always)? != whole {
        bail!("it gives other words when its grid is split");
    }
    Ok(whole)
}

fn launch(case: &Case, module: &Arc<Module>, split: Split) -> Result<Vec<u64>> {
    let (mut device, invocation) = (Emulator::new(), invocation(case));
    let module = device.load(module)?;
    let addresses: Vec<_> =
        invocation.buffers.iter().map(|buffer| device.alloc(&buffer.name, &buffer.contents)).collect();
    let mut launch = Launch::new(invocation.grid, invocation.block, invocation.relocated(&addresses));
    launch.split = split;
    if let Some(stop) = device.launch(&module, ENTRY, &launch).stop {
        bail!("{}", stop.message);
    }
    Ok(words(device.read(addresses[1], case.output_bytes()).context("the output is gone")?))
}

/// The driver assembles a form, and the toolkit a kernel.
pub fn on_card(gpu: &mut Gpu, case: &Case, assembler: Assembler) -> Result<Vec<u64>> {
    let plain = assembler == Assembler::Plain;
    let image = match case {
        Case::Form(form) => Image::Ptx(
            form.ptx().as_str().into(),
            JitOptions { optimization: plain.then_some(0), ..JitOptions::default() },
        ),
        Case::Kernel(kernel) => {
            let compiled = kernel.compile("sm_90", if plain { &["-Xptxas", "-O0"] } else { &[] })?;
            Image::Cubin(compiled.cubin.context("the toolkit made no cubin")?)
        }
    };
    let (invocation, timeout) = (invocation(case), Duration::from_secs(10));
    let request = GpuRequest { image, entry: ENTRY.into(), symbols: Vec::new(), invocation, repeat: 1, timeout };
    gpu.prepare(&request)?;
    gpu.launch(&request)?;
    let changed = gpu.collect(&request)?.pop().flatten();
    Ok(words(changed.as_ref().unwrap_or(&request.invocation.buffers[1].contents)))
}
