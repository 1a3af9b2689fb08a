//! One request: the compile itself, further tries for what nvcc takes and NVRTC does not, and the cause of a failure.

use std::fs;
use std::path::Path;

use warpdiff_repro::{Signature, virtual_target};

use warpdiff_syntax::cpp::includes::Include;

use super::flags::Flags;
use super::library::{Built, Nvrtc, Outcome};
use super::tree::{Layout, STAND_IN_HOME, is_inside};
use super::{CompileFailure, CompileRequest, Compiled, host_code, log, names, signature};
use crate::{Toolkit, Usage};

#[derive(Clone)]
pub(super) struct Job<'a> {
    nvrtc: Nvrtc,
    toolkit: &'a Toolkit,
    tree: Layout<'a>,
    request: &'a CompileRequest,
    source: String,
    flags: Flags,
}

/// What was built, or the log of a source that does not compile.
type Attempt = Result<Built, String>;

/// Headers that define what an old NVRTC only declares, each with how those functions' mangled names start.
const DEFINITIONS: [(&str, &[&str]); 2] = [
    ("warpdiff/integer_power.h", &["_Z5powiffi", "_Z4powidi"]),
    ("sm_61_intrinsics.hpp", &["_Z6__dp4a", "_Z9__dp2a_"]),
];

impl<'a> Job<'a> {
    pub(super) fn new(
        toolkit: &'a Toolkit,
        tree: Layout<'a>,
        request: &'a CompileRequest,
    ) -> Result<Self, CompileFailure> {
        let path = tree.sources().join(&request.source);
        let source = is_inside(&request.source).then(|| fs::read_to_string(&path).ok()).flatten();
        let source = source.ok_or_else(|| CompileFailure::Source { log: format!("there is no {}", request.source) })?;

        let mut flags = Flags::translate(&request.flags, &tree.sources())?;
        flags.set("gpu-architecture", Some(&request.arch));
        let own = [path.parent().unwrap_or(&path).into(), tree.sources()];
        for folder in [tree.stand_ins()].iter().chain(toolkit.search_path()).chain(&own) {
            flags.set("include-path", Some(&folder.to_string_lossy()));
        }
        if toolkit.has_cache() {
            flags.set("no-cache", None);
        }
        Ok(Self { nvrtc: Nvrtc::load(toolkit)?, toolkit, tree, request, source, flags })
    }

    pub(super) fn run(mut self) -> Result<Compiled, CompileFailure> {
        let request = self.request;
        let wants_report = self.flags.has("ptxas v");
        self.flags.add_ptxas(&["-v".into()]);
        let kernel = request.kernel.as_deref().map(names::address);
        let wanted: Vec<_> =
            request.symbols.iter().map(|symbol| symbol_address(symbol)).chain(kernel.clone()).collect();
        let probed = kernel.clone().or_else(|| names::lone_kernel(&self.source).map(names::address));
        let (mut built, signature) = self.build_with_signature(&wanted, probed.as_deref())?;

        let entries = names::entries(&built.ptx);
        let entry = match (built.lowered.get(request.symbols.len()), &entries[..]) {
            (Some(named), _) if entries.contains(&named.as_str()) => named.clone(),
            (None, [only]) => (*only).to_owned(),
            _ => return Err(self.no_such_kernel(&entries, "")),
        };
        built.lowered.truncate(request.symbols.len());
        let address = kernel.unwrap_or_else(|| names::address(names::without_parameters(&names::demangle(&entry))));
        let signature = match signature {
            None if request.signature => Some(self.signature(&address)?),
            known => known,
        };
        let usage = Usage::read(&built.log, &entry);
        let log = if wants_report { built.log } else { log::without_ptxas_report(&built.log) };
        Ok(Compiled {
            ptx: self.tree.tidy(&built.ptx),
            cubin: (!built.cubin.is_empty()).then(|| built.cubin.into()),
            symbols: built.lowered,
            registers: usage.map(|usage| usage.registers),
            static_shared: usage.map(|usage| usage.static_shared),
            usage,
            jit: self.flags.jit(),
            signature,
            log: self.tree.tidy(&log),
            entry,
        })
    }

    /// The signature of a kernel whose name is known comes with the same compile, unless the probe is what fails.
    fn build_with_signature(
        &mut self,
        wanted: &[String],
        kernel: Option<&str>,
    ) -> Result<(Built, Option<Signature>), CompileFailure> {
        if let Some(kernel) = kernel.filter(|_| self.request.signature) {
            let mut probed = self.clone();
            probed.flags.set("pre-include", Some(signature::HEADER));
            match probed.build_leniently(&[wanted, &signature::probes(kernel)].concat())? {
                Ok(mut built) => {
                    let signature = signature::read(&built.lowered.split_off(wanted.len()));
                    *self = probed;
                    return Ok((built, signature));
                }
                Err(log) if !log.contains("__warpdiff") && !log.contains(signature::HEADER) => {
                    return Err(probed.diagnose(&log));
                }
                Err(_) => {}
            }
        }
        self.build_leniently(wanted)?.map(|built| (built, None)).map_err(|log| self.diagnose(&log))
    }

    fn build(&self, names: &[String]) -> Result<Attempt, CompileFailure> {
        let (version, arch) = (self.toolkit.version(), &self.request.arch);
        let old_cub = version.release() < (12, 4);
        match self.nvrtc.compile(&self.request.source, &self.source, &self.flags.options(), names, old_cub)? {
            Outcome::Built(built) => Ok(Ok(built)),
            Outcome::Failed(log) if !log::ptxas_refused_options(&log) => Ok(Err(log)),
            Outcome::BadOption(log) if log.contains("--gpu-architecture") => {
                Err(CompileFailure::UnknownTarget(format!("toolkit {version} does not know the target {arch}")))
            }
            Outcome::BadOption(log) | Outcome::Failed(log) => {
                Err(CompileFailure::BadFlag(format!("toolkit {version} refuses a flag: {}", log.trim())))
            }
        }
    }

    /// Builds as nvcc would. The job keeps whatever allowances that took.
    fn build_leniently(&mut self, names: &[String]) -> Result<Attempt, CompileFailure> {
        let (mut attempt, mut unused) = (self.build_with_host_code(names)?, DEFINITIONS.to_vec());
        while let Some(at) = unused.iter().position(|(_, functions)| functions.iter().any(|it| lacks(&attempt, it))) {
            self.flags.set("pre-include", Some(unused.remove(at).0));
            attempt = self.build(names)?;
        }
        Ok(attempt)
    }

    /// Tries the source as it is; then with host functions allowed; then also with nvcc's implicit headers; then also
    /// without those functions' bodies. The job becomes the try with the fewest errors.
    fn build_with_host_code(&mut self, names: &[String]) -> Result<Attempt, CompileFailure> {
        let is_final = |log: &str| log::errors(log).next().is_none() || log::missing_header(log).is_some();
        let mut best = match self.build(names)? {
            Err(log) if !is_final(&log) && !log::only_names_failed(&log) => log,
            settled => return Ok(settled),
        };
        let mut with_host = self.clone();
        with_host.flags.set("device-as-default-execution-space", None);
        with_host.flags.set("pre-include", Some("warpdiff/host_functions.h"));
        let mut with_headers = with_host.clone();
        with_headers.flags.set("pre-include", Some("warpdiff/implicit.h"));
        let source = host_code::without_bodies(&self.source, &self.request.source, &best);
        let stripped = (source != self.source).then(|| Self { source, ..with_headers.clone() });

        let with_host = log::refuses_host_code(&best).then_some(with_host);
        for job in [with_host, Some(with_headers), stripped].into_iter().flatten() {
            match job.build(names)? {
                Ok(built) => {
                    *self = job;
                    return Ok(Ok(built));
                }
                Err(log) if log::missing_header(&log).is_none() && severity(&log) < severity(&best) => {
                    (*self, best) = (job, log)
                }
                Err(_) => {}
            }
        }
        Ok(Err(best))
    }

    /// A compile of its own, so that the probe leaves no trace in the code that runs.
    fn signature(&self, kernel_address: &str) -> Result<Signature, CompileFailure> {
        let mut probe = self.clone();
        probe.flags.set("gpu-architecture", Some(&virtual_target(&self.request.arch)));
        probe.flags.set("pre-include", Some(signature::HEADER));
        probe.flags.set("define-macro", Some("__WD_DEFINE_PROBE"));
        let unreadable = |why: &str| CompileFailure::Internal(format!("could not read the kernel's parameters: {why}"));
        let built =
            probe.build(&signature::probes(kernel_address))?.map_err(|log| unreadable(&self.tree.tidy(&log)))?;
        signature::read(&built.lowered).ok_or_else(|| unreadable(&built.lowered.join(" ")))
    }

    fn diagnose(&self, log: &str) -> CompileFailure {
        let mut log = self.tree.tidy(&log::without_ptxas_report(log));
        if let Some(lack) = self.lacking_header(&log) {
            return CompileFailure::MissingHeader(format!("{lack} with toolkit {}", self.toolkit.version()));
        }
        if !log::only_names_failed(&log) {
            if log.contains("namespace \"std\" has no member") {
                log.push_str("note: kernels are compiled by NVRTC, which has only part of `std`; try `cuda::std`\n");
            }
            return CompileFailure::Source { log };
        }

        let reason = |log: &str| log::errors(log).next().map_or(String::new(), |error| format!(" ({})", error.message));
        for symbol in &self.request.symbols {
            if let Ok(Err(log)) = self.build(&[symbol_address(symbol)]) {
                let (source, reason) = (&self.request.source, reason(&log));
                return CompileFailure::Symbol(format!(
                    "{source} has no __device__ or __constant__ `{symbol}`{reason}"
                ));
            }
        }
        match self.build(&[]) {
            Ok(Ok(built)) => self.no_such_kernel(&names::entries(&built.ptx), &reason(&log)),
            Ok(Err(log)) => CompileFailure::Source { log: self.tree.tidy(&log) },
            Err(failure) => failure,
        }
    }

    /// Says so when the failure is that of a library header which nvcc has and NVRTC lacks or cannot read.
    fn lacking_header(&self, log: &str) -> Option<String> {
        let in_library = |file: &str| {
            file.starts_with(STAND_IN_HOME)
                || self.toolkit.search_path().any(|folder| Path::new(file).starts_with(folder))
        };
        if let Some((header, error)) = log::missing_header(log) {
            // Past the tree's `#line` directive, a line's number is its index.
            let text = fs::read_to_string(self.tree.sources().join(error.file)).unwrap_or_default();
            let include_line = text.lines().nth(error.line).unwrap_or_default();
            let lacking = in_library(error.file) || log::is_library_header(header, include_line);
            return lacking.then(|| format!("<{header}> is not available"));
        }

        // A header's own `#error`, say about the target, is one that nvcc would give too.
        let is_deliberate = |message: &str| message.starts_with("#error") && !message.contains("NVRTC");
        log::errors(log).next().filter(|error| in_library(error.file) && !is_deliberate(error.message))?;
        // The header is at fault if it fails alone, whatever the user's code and flags.
        let mut includes = Include::all(&self.source).map(|it| it.name).filter(|name| self.toolkit.has_header(name));
        let bare = CompileRequest { flags: Vec::new(), ..self.request.clone() };
        let fails_alone = |header: &&str| {
            let job = Job::new(self.toolkit, self.tree, &bare)
                .map(|job| Job { source: format!("#include <{header}>"), ..job });
            matches!(job.and_then(|mut job| job.build_leniently(&[])), Ok(Err(_)))
        };
        includes.find(fails_alone).map(|header| format!("<{header}> does not compile under NVRTC"))
    }

    fn no_such_kernel(&self, entries: &[&str], reason: &str) -> CompileFailure {
        let source = &self.request.source;
        // The first line is the tree's own directive.
        if self.source.lines().skip(1).all(|line| line.trim().is_empty()) {
            return CompileFailure::Kernel(format!("{source} is empty"));
        }
        let problem = match &self.request.kernel {
            Some(kernel) => format!("`{kernel}` does not name one kernel in {source}{reason}"),
            None if entries.is_empty() => format!("no __global__ function was compiled from {source}"),
            None => format!("{source} has {} kernels", entries.len()),
        };
        let candidates: Vec<_> = entries.iter().map(|entry| format!("`{}`", names::demangle(entry))).collect();
        CompileFailure::Kernel(match candidates.is_empty() {
            true => format!("{problem}; name a template with its arguments, as in kernel = \"sum<float>\""),
            false => format!("{problem}; set `kernel` to one of {}", candidates.join(", ")),
        })
    }
}

/// A virtual target is not assembled, so there only the PTX shows that a function has no body.
fn lacks(attempt: &Attempt, function: &str) -> bool {
    match attempt {
        Ok(built) => built.ptx.lines().any(|line| line.starts_with(".extern .func") && line.contains(function)),
        Err(log) => log::lacks_function(log, function),
    }
}

fn symbol_address(symbol: &str) -> String {
    format!("&{symbol}")
}

/// Errors in names alone mean that the source got through, which is the better try.
fn severity(log: &str) -> usize {
    if log::only_names_failed(log) { 0 } else { log::errors(log).count() }
}
