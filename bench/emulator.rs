//! The emulator against the same loops at `gcc -O2`, in CPU time on one core: `cargo bench -p warpdiff-emulator`.
//! Then one large launch on all cores against one. A word after `--` picks the rows whose names contain it.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use rustix::time::{ClockId, clock_gettime};
use warpdiff_cuda::{CompileRequest, Toolkits};
use warpdiff_emulator::{Emulator, Launch, Module, Split};

type Fallible<T> = Result<T, Box<dyn Error>>;

const RUNS: usize = 5;
const MILLION: u32 = 1 << 20;
/// The numbers from 0 to 6, which each input repeats.
const HALVES: [u16; 7] = [0, 0x3C00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600];
const TINY_LAUNCHES: u32 = 4096;

struct Workload {
    kernel: &'static str,
    n: u32,
    grid: [u32; 3],
    block: [u32; 3],
    /// Elements of `in` and of `out`.
    lengths: [u32; 2],
    /// It is in `tensor.cu`, and `in` holds halves.
    is_tensor: bool,
}

const fn linear(kernel: &'static str, n: u32, outputs: u32) -> Workload {
    Workload { kernel, n, grid: [n / 256, 1, 1], block: [256, 1, 1], lengths: [n, outputs], is_tensor: false }
}

const fn product(kernel: &'static str, n: u32, tile: u32, block: [u32; 3], is_tensor: bool) -> Workload {
    Workload { kernel, n, grid: [n / tile, n / tile, 1], block, lengths: [2 * n * n, n * n], is_tensor }
}

const WORKLOADS: [Workload; 7] = [
    product("matmul", 256, 16, [16, 16, 1], false),
    linear("reduction", MILLION, MILLION / 256),
    linear("scan", MILLION, MILLION),
    linear("divergent", 1 << 16, 1 << 16),
    linear("transcendental", MILLION, MILLION),
    product("mma", 512, 128, [256, 1, 1], true),
    product("wgmma", 512, 128, [256, 1, 1], true),
];

const LARGE: Workload = product("matmul", 1024, 16, [16, 16, 1], false);

/// The least of some runs.
struct Timing {
    cpu_seconds: f64,
    wall_seconds: f64,
    /// For each byte of the buffers.
    memory: f64,
    sum: f64,
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

impl Workload {
    /// The least time, and the sum of the output.
    fn native(&self, loops: &Path) -> Fallible<(f64, f64)> {
        let printed = String::from_utf8(Command::new(loops).args([self.kernel, &self.n.to_string()]).output()?.stdout)?;
        let (seconds, sum) = printed.trim().split_once(' ').ok_or("the C loop printed nothing")?;
        Ok((seconds.parse()?, sum.parse()?))
    }

    fn emulated(&self, module: &Arc<Module>, runs: usize, adjust: impl Fn(&mut Launch)) -> Fallible<Timing> {
        let numbers = (0..self.lengths[0] as usize).map(|i| i % 7);
        let input: Vec<u8> = match self.is_tensor {
            true => numbers.flat_map(|number| HALVES[number].to_le_bytes()).collect(),
            false => numbers.flat_map(|number| (number as f32).to_le_bytes()).collect(),
        };
        let output = vec![0; 4 * self.lengths[1] as usize];
        let mut least = Timing { cpu_seconds: f64::INFINITY, wall_seconds: f64::INFINITY, memory: 0.0, sum: 0.0 };
        for _ in 0..runs {
            let mut device = Emulator::new();
            let loaded = device.load(module)?;
            let (to, from) = (device.alloc("out", &output), device.alloc("in", &input));
            device.mark_unset(to);
            let params = vec![to.to_le_bytes().into(), from.to_le_bytes().into(), self.n.to_le_bytes().into()];
            let mut launch = Launch::new(self.grid, self.block, params);
            // A sweep counts the instructions of every cell.
            (launch.checks, launch.count) = (true, true);
            adjust(&mut launch);
            let (start, began) = (cpu_seconds(), Instant::now());
            let outcome = device.launch(&loaded, self.kernel, &launch);
            least.cpu_seconds = least.cpu_seconds.min(cpu_seconds() - start);
            least.wall_seconds = least.wall_seconds.min(began.elapsed().as_secs_f64());
            least.memory = outcome.memory_held as f64 / (input.len() + output.len()) as f64;
            let (words, _) = device.read(to, output.len()).ok_or("the output is gone")?.as_chunks();
            least.sum = words.iter().map(|&word| f64::from(f32::from_le_bytes(word))).sum();
            if outcome.stop.is_some() || !outcome.findings.is_empty() {
                return Err(format!("{}: {outcome:?}", self.kernel).into());
            }
        }
        Ok(least)
    }

    fn print_row(&self, name: &str, module: &Arc<Module>, loops: &Path) -> Fallible<()> {
        let (native, sum) = self.native(loops)?;
        let plain = self.emulated(module, RUNS, |launch| launch.checks = false)?;
        let checked = self.emulated(module, RUNS, |_| {})?;
        let whole = self.emulated(module, RUNS, |launch| launch.split = Split::Never)?;
        if let Some(wrong) = [&plain, &checked, &whole].iter().find(|it| (it.sum / sum - 1.0).abs() > 1e-6) {
            return Err(format!("{name} sums to {}, and in C to {sum}", wrong.sum).into());
        }
        let time = |it: &Timing| format!("{:.1} ms, {:.1}x", 1e3 * it.cpu_seconds, it.cpu_seconds / native);
        let with_memory = |it: &Timing| format!("{} | {:.1}x", time(it), it.memory);
        let (plain, checked, whole) = (time(&plain), with_memory(&checked), with_memory(&whole));
        println!("| {name} | {:.1} ms | {plain} | {checked} | {whole} |", 1e3 * native);
        Ok(())
    }
}

fn compare_cores(module: &Arc<Module>) -> Fallible<()> {
    let cores = std::thread::available_parallelism()?.get();
    let one = LARGE.emulated(module, 2, |_| {})?;
    let all = LARGE.emulated(module, RUNS, |launch| launch.threads = cores)?;
    if one.sum != all.sum {
        return Err(format!("the product sums to {} on one core, and to {} on all", one.sum, all.sum).into());
    }
    let (one, all) = (one.wall_seconds, all.wall_seconds);
    println!(
        "\nA checked product with n = {}: {one:.2} s on one core, {all:.2} s on {cores}, {:.1}x as fast",
        LARGE.n,
        one / all
    );
    Ok(())
}

/// The least time for one block of a warp, when `blocks` of them are launched at a time as a whole program does it.
fn tiny_block(module: &Arc<Module>, blocks: u32) -> Fallible<f64> {
    let (mut device, n) = (Emulator::new(), 32 * blocks);
    let loaded = device.load(module)?;
    let [to, from] = ["out", "in"].map(|name| device.alloc(name, &vec![0; 4 * n as usize]).to_le_bytes().into());
    let mut launch = Launch::new([blocks, 1, 1], [32, 1, 1], vec![to, from, n.to_le_bytes().into()]);
    (launch.checks, launch.footprint, launch.defer_unset) = (true, true, true);
    let mut least = f64::INFINITY;
    for _ in 0..RUNS {
        let start = cpu_seconds();
        for _ in 0..TINY_LAUNCHES / blocks {
            if let Some(stop) = device.launch(&loaded, "transcendental", &launch).stop {
                return Err(stop.message.into());
            }
        }
        least = least.min(cpu_seconds() - start);
    }
    Ok(least / f64::from(TINY_LAUNCHES))
}

fn main() -> Fallible<()> {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with("--")).unwrap_or_default();
    let loops = Path::new(env!("CARGO_TARGET_TMPDIR")).join("loops");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench/loops.c");
    if !Command::new("gcc").args(["-O2", source, "-lm", "-o"]).arg(&loops).status()?.success() {
        return Err("gcc failed".into());
    }
    let toolkits = Toolkits::discover();
    let toolkit = toolkits.all().last().ok_or("there is no toolkit: run `warpdiff toolkit add 13.0`")?;
    let compile = |is_tensor: bool, flag: &str| -> Fallible<Arc<Module>> {
        let (source, target, kernel) = match is_tensor {
            true => (include_str!("tensor.cu"), "compute_90a", "mma"),
            false => (include_str!("kernels.cu"), "compute_80", "matmul"),
        };
        let mut request = CompileRequest::of_text(source, target);
        (request.kernel, request.flags) = (Some(kernel.into()), vec![flag.into()]);
        Ok(Arc::new(Module::parse(&toolkit.compile(&request)?.ptx)?))
    };
    println!("NVRTC {}\n", toolkit.version());
    println!("| kernel | gcc -O2 | emulated | with checkers | their memory | checked, not split | its memory |");
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for (flag, label) in [("-lineinfo", "optimised"), ("-G", "-G")] {
        for workload in &WORKLOADS {
            let name = format!("{}, {label}", workload.kernel);
            if name.contains(&wanted) {
                workload.print_row(&name, &compile(workload.is_tensor, flag)?, &loops)?;
            }
        }
    }
    if "all cores".contains(&wanted) {
        compare_cores(&compile(false, "-lineinfo")?)?;
    }
    if "tiny launch".contains(&wanted) {
        let module = compile(false, "-lineinfo")?;
        let (alone, together) = (tiny_block(&module, 1)?, tiny_block(&module, TINY_LAUNCHES)?);
        println!(
            "\nA checked launch of one warp: {:.1} µs, {:.1}x a block of a large one",
            1e6 * alone,
            alone / together
        );
    }
    Ok(())
}
