//! Compiles the test kernels, and launches them as `tests/kernels/harness.h` describes.

use std::path::Path;
use std::sync::Arc;

use warpdiff_cuda::{CompileRequest, Toolkit, Toolkits};
use warpdiff_emulator::{Emulator, Launch, Module, Outcome};

pub const DATA_BYTES: usize = 4 << 16;
const FRESH_BYTES: usize = 4 << 12;

pub fn read(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels").join(name)).unwrap()
}

/// Oldest first.
pub fn toolkits() -> Vec<Toolkit> {
    let found = Toolkits::discover().all().to_vec();
    assert!(!found.is_empty(), "these tests need a toolkit: run `warpdiff toolkit add 13.0`");
    found
}

/// The PTX is kept between runs, since compiling takes far longer than emulating.
pub fn compile(toolkit: &Toolkit, source: &str, target: impl std::fmt::Display, flag: &str) -> Result<String, String> {
    let headers = ["harness.h", "units.h"].map(|name| (name, read(name)));
    let key = blake3::hash(format!("{} {target} {flag} {headers:?} {source}", toolkit.version()).as_bytes());
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{key}.ptx"));
    if let Ok(ptx) = std::fs::read_to_string(&kept) {
        return Ok(ptx);
    }
    let mut request = CompileRequest::of_text(source, &format!("compute_{target}"));
    Arc::make_mut(&mut request.files).extend(headers.map(|(name, text)| (name.into(), text.as_str().into())));
    request.kernel = source.split("KERNEL(").nth(1).and_then(|rest| rest.split(')').next()).map(String::from);
    request.flags = vec![flag.into()];
    let ptx = toolkit.compile(&request).map_err(|failure| failure.to_string())?.ptx;
    let unfinished = kept.with_extension(format!("{:?}", std::thread::current().id()));
    std::fs::write(&unfinished, &ptx).and_then(|()| std::fs::rename(unfinished, kept)).unwrap();
    Ok(ptx)
}

pub fn parse(ptx: &str) -> Arc<Module> {
    Arc::new(Module::parse_with_sources(ptx, &["kernel.cu"]).unwrap())
}

pub struct Run {
    pub outcome: Outcome,
    pub passed_a_check: bool,
    pub data: Vec<u8>,
    /// The contents and the unset bits of `fresh`, and the count of the CHECKs.
    pub rest: [Option<Vec<u8>>; 3],
}

impl Run {
    /// How it differs from a run of the whole grid, if it does in more than its cost.
    pub fn difference_from(&self, whole: &Run) -> Option<String> {
        let told = |Run { outcome, .. }: &Run| {
            let Outcome { stop, printed, findings, suppressed, used_approximate, finished_blocks, .. } = outcome;
            let work = stop.is_none().then_some((outcome.instructions, &outcome.counts));
            format!("{stop:?} {printed:?} {findings:?} {suppressed:?} {used_approximate} {finished_blocks} {work:?}")
        };
        match () {
            () if told(self) != told(whole) => Some(format!("{}\nagainst {}", told(self), told(whole))),
            () if whole.outcome.stop.is_some() => None,
            () => ((&self.data, &self.rest) != (&whole.data, &whole.rest)).then(|| "other bytes".into()),
        }
    }
}

/// `adjust` gets a launch of one warp.
pub fn run(module: &Arc<Module>, kernel: &str, adjust: impl FnOnce(&mut Launch)) -> Run {
    let mut device = Emulator::new();
    let loaded = device.load(module).unwrap();
    let (data, fresh) = (device.alloc("data", &[0; DATA_BYTES]), device.alloc("fresh", &[0xAB; FRESH_BYTES]));
    device.mark_unset(fresh);
    let mut launch = Launch::new([1; 3], [32, 1, 1], [data, fresh].map(|at| at.to_le_bytes().to_vec()).into());
    adjust(&mut launch);
    let outcome = device.launch(&loaded, kernel, &launch);
    let passed = device.symbol(&loaded, "checks_passed").and_then(|(address, size)| device.read(address, size));
    Run {
        outcome,
        passed_a_check: passed.is_some_and(|count| count != [0; 4]),
        rest: [
            device.read(fresh, FRESH_BYTES).map(Vec::from),
            device.unset_bits(fresh, FRESH_BYTES),
            passed.map(Vec::from),
        ],
        data: device.read(data, DATA_BYTES).unwrap().to_vec(),
    }
}
