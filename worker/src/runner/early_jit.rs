//! PTX for the driver's JIT, ahead of the rest of its build.
//!
//! NVRTC gives no PTX until it has a cubin too, which takes it nearly as long as the JIT. Asked for the virtual target,
//! it stops at the PTX. So where cores and compilers are idle, a second compile lets the two assemblers work side
//! by side. Cells still run only what the whole build gives.

use std::sync::atomic::Ordering;
use std::time::Duration;

use warpdiff_repro::judge::Trial;
use warpdiff_repro::report::Binary;
use warpdiff_repro::{Subject, virtual_target};

use super::Runner;
use super::gpu::binary_of;
use crate::child::Image;
use crate::turns::CORES;

/// For a step that nothing depends on. A source that hangs an assembler must not hold the card.
pub(super) const LIMIT: Duration = Duration::from_secs(1);

impl Runner<'_> {
    /// Whether [`Self::early_ptx`] is to be called: the trial goes through the JIT, and so many other compiles
    /// leave a core and a warm compiler for it.
    pub fn plan_early_jit(&self, trial: &Trial, others: usize) -> bool {
        let suits = matches!(self.repro.subject(), Subject::Kernel(_))
            && self.setup.card.as_ref().is_ok_and(|card| binary_of(trial, card) == Some(Binary::Jit))
            && self.setup.compiler(&trial.point).is_ok_and(|it| self.children.warm_compilers(it) > others)
            && CORES.free_places() > others;
        if suits && let Ok(shared) = self.shared_signature(trial) {
            shared.comes_early.store(true, Ordering::Relaxed);
        }
        suits
    }

    pub fn early_ptx(&self, trial: &Trial) -> Option<Image> {
        let (mut request, shared) =
            (self.compile_request(self.build_key(trial).ok()?), self.shared_signature(trial).ok()?);
        let signature = shared.claim();
        (request.arch, request.signature) = (virtual_target(&request.arch), signature.is_some());
        let limit = if request.signature { self.children.time_limit() } else { LIMIT };
        let children = self.children.clone().with_time_limit(limit);
        let compiled = children.compile(self.setup.compiler(&trial.point).ok()?, &request).ok()?;
        if let Some(mut signature) = signature {
            *signature = compiled.signature;
        }
        Some(Image::Ptx(compiled.ptx.into(), compiled.jit))
    }
}
