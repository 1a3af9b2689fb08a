//! Compiles each distinct build of a repro once.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use warpdiff_cuda::{CompileFailure, CompileRequest, Compiled, Toolkit};
use warpdiff_repro::judge::{Build, Observation, Trial};
use warpdiff_repro::report::Status;
use warpdiff_repro::{Blob, Libraries, ReproError, Signature};

use super::once::OnceMap;
use super::translate::clipped;
use super::{Halt, Runner, lock};

pub(super) struct Built {
    pub compiled: Compiled,
    pub ptx: Blob,
    pub signature: Signature,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct BuildKey {
    pub(super) toolkit: String,
    pub(super) libraries: Libraries,
    pub(super) arch: String,
    pub(super) kernel: Option<String>,
    pub(super) flags: Vec<String>,
}

/// A kernel's name and the repro's own flags, which between them settle the signature.
type Family = (Option<String>, Vec<String>);

/// Reading a signature slows a compile, and can take a second one. So only one of each family does it.
#[derive(Default)]
pub(super) struct SharedSignature {
    known: Mutex<Option<Signature>>,
    /// It is left to a compile that stops at the PTX, and so ends first.
    pub comes_early: AtomicBool,
}

impl SharedSignature {
    /// Its place, unless it is known or another compile is reading it.
    pub fn claim(&self) -> Option<MutexGuard<'_, Option<Signature>>> {
        self.known.try_lock().ok().filter(|known| known.is_none())
    }
}

#[derive(Default)]
pub(super) struct Builds {
    pub done: OnceMap<BuildKey, Result<Arc<Built>, CompileFailure>>,
    signatures: OnceMap<Family, Arc<SharedSignature>>,
    /// By the value of the flags axis: the slip in the repro that explains why nothing was built, or none once
    /// something was, or failed for another reason.
    slips: Mutex<HashMap<String, Option<ReproError>>>,
    /// What was changed in a PTX source, in words.
    pub amendments: Mutex<BTreeSet<String>>,
}

impl Runner<'_> {
    pub(super) fn shared_signature(&self, trial: &Trial) -> Result<Arc<SharedSignature>, ReproError> {
        Ok(self.builds.signatures.get_or_make(self.family(trial)?, Arc::default))
    }

    fn family(&self, trial: &Trial) -> Result<Family, ReproError> {
        let point = &trial.point;
        Ok((
            point.repro(self.repro).kernel_at(point.block, &point.params)?,
            self.repro.flags_at(&point.flags, point.block, &point.params)?,
        ))
    }

    /// Equal for trials that share a build.
    pub fn build_key(&self, trial: &Trial) -> Result<BuildKey, ReproError> {
        let (kernel, flags) = self.family(trial)?;
        Ok(BuildKey {
            toolkit: trial.point.toolkit.clone(),
            libraries: trial.point.libraries.clone(),
            arch: trial.point.arch.clone(),
            kernel,
            flags: trial.build.apply(flags),
        })
    }

    pub(super) fn build(&self, trial: &Trial) -> Result<Arc<Built>, Halt> {
        if self.repro.is_program() {
            return Err(Halt::skipped(
                "this needs one kernel, and the repro is a whole program; `warpdiff capture` makes a repro of a launch",
            ));
        }
        let (key, shared) =
            (self.build_key(trial).map_err(Halt::Rejected)?, self.shared_signature(trial).map_err(Halt::Rejected)?);
        let built = if self.repro.is_ptx() {
            self.build_ptx(&key)?
        } else {
            let toolkit = self.setup.compiler(&trial.point).map_err(Halt::skipped)?;
            self.builds.done.get_or_make(key.clone(), || self.compile(toolkit, key, &shared).map(Arc::new))
        };
        self.settle_build(trial, built)
    }

    /// What a failure to build means for the trial, and for the repro.
    pub(super) fn settle_build<T>(&self, trial: &Trial, built: Result<T, CompileFailure>) -> Result<T, Halt> {
        if trial.build == Build::AsGiven && trial.point.alternative.is_none() {
            self.note_slip(&trial.point.flags, built.as_ref().err());
        }
        built.map_err(|failure| match failure {
            CompileFailure::Source { .. } | CompileFailure::Kernel(_) | CompileFailure::Symbol(_) => {
                let mut observation = Observation::ended(Status::CompileError, clipped(&failure.to_string()));
                observation.cell.log = clipped(&failure.to_string());
                Halt::Ended(Box::new(observation))
            }
            CompileFailure::Unsupported(why) => Halt::Ended(Box::new(Observation::ended(Status::Unsupported, why))),
            _ => Halt::skipped(clipped(&failure.to_string())),
        })
    }

    pub(super) fn compile_request(&self, key: BuildKey) -> CompileRequest {
        CompileRequest {
            files: self.repro.files().clone(),
            source: self.repro.source_name().to_owned(),
            kernel: key.kernel,
            symbols: self.repro.symbol_names(),
            arch: key.arch,
            flags: key.flags,
            signature: false,
        }
    }

    fn compile(&self, toolkit: &Toolkit, key: BuildKey, shared: &SharedSignature) -> Result<Built, CompileFailure> {
        let request = self.compile_request(key);
        let compile =
            |signature: bool| self.children.compile(toolkit, &CompileRequest { signature, ..request.clone() });
        let claimed = (!shared.comes_early.load(Ordering::Relaxed)).then(|| shared.claim()).flatten();
        let (compiled, mut known) = match claimed {
            Some(known) => (compile(true)?, known),
            None => (compile(false)?, lock(&shared.known)),
        };
        let signature = match known.clone().or(compiled.signature.clone()) {
            Some(signature) => signature,
            None => {
                compile(true)?.signature.ok_or(CompileFailure::Internal("the compiler gave no signature".to_owned()))?
            }
        };
        *known = Some(signature.clone());
        tracing::debug!(request.arch, "a build is compiled");
        Ok(Built { ptx: Blob::new(compiled.ptx.as_str()), compiled, signature })
    }

    fn note_slip(&self, flags: &str, failure: Option<&CompileFailure>) {
        let slip = match failure {
            Some(CompileFailure::BadFlag(why)) => Some(ReproError::new("flags", clipped(why))),
            Some(CompileFailure::Kernel(why)) => Some(ReproError::new("kernel", clipped(why))),
            Some(CompileFailure::Symbol(why)) => Some(ReproError::new("symbols", clipped(why))),
            Some(CompileFailure::Source { .. }) | None => None,
            Some(_) => return,
        };
        let mut slips = lock(&self.builds.slips);
        let known = slips.entry(flags.to_owned()).or_insert(slip.clone());
        if slip.is_none() {
            *known = None;
        }
    }

    /// Whether a set of flags may yet turn out to be a slip. Only a kernel's can.
    pub fn may_slip(&self) -> bool {
        let slips = lock(&self.builds.slips);
        !slips.is_empty() && !self.repro.axes().flags.iter().all(|flags| matches!(slips.get(flags), Some(None)))
    }

    /// A flag that one toolkit lacks, or a kernel that one target lacks, is a finding. One that all lack is a slip.
    pub fn slip(&self) -> Option<ReproError> {
        let slips = lock(&self.builds.slips);
        let in_order: Vec<&Option<ReproError>> =
            self.repro.axes().flags.iter().filter_map(|flags| slips.get(flags)).collect();
        let everywhere = in_order.iter().all(|slip| slip.is_some());
        in_order.into_iter().flatten().find(|slip| everywhere || slip.field == "flags").cloned()
    }
}
