//! Trials on the card: the toolkit's own cubin where the card can run it, else its PTX through the driver's JIT.

use warpdiff_repro::judge::{Contents, Observation, Trial};
use warpdiff_repro::report::{Binary, Status};
use warpdiff_repro::{ReproError, arch_number};

use super::{Halt, Ready, Runner, early_jit, translate};
use crate::child::{Card, GpuFailureKind, GpuOutcome, GpuRequest, GpuSession, Image};

/// One repro's use of a context on the card. Trials take turns in it.
pub(crate) struct Gpu<'a> {
    runner: &'a Runner<'a>,
    session: Result<(&'a Card, GpuSession), String>,
}

impl<'a> Gpu<'a> {
    /// The context warms up while the first builds compile.
    pub fn open(runner: &'a Runner<'a>) -> Self {
        let card = runner.setup.card.clone().map_err(|why| format!("there is no GPU: {why}"));
        let card = if runner.repro.is_program() { Err("a program makes its own context".to_owned()) } else { card };
        Self { runner, session: card.map(|card| (card, runner.children.gpu(card))) }
    }

    /// A further context, if one is warm and can be spared.
    pub fn spare(runner: &'a Runner<'a>) -> Option<Self> {
        let card = runner.setup.card.clone().ok().filter(|_| !runner.repro.is_program())?;
        Some(Self { runner, session: Ok((card, runner.children.spare_gpu(card)?)) })
    }

    /// Runs the JIT, if the trial needs it. A failure shows when the trial itself runs.
    pub fn assemble_ahead(&mut self, trial: &Trial) {
        if let Ok((card, session)) = &mut self.session
            && binary_of(trial, card) == Some(Binary::Jit)
            && let Ok(ready) = self.runner.ready(trial)
        {
            session.load(for_the_jit(&ready), self.runner.children.time_limit());
            tracing::debug!(trial.point.arch, "the JIT has run");
        }
    }

    /// The context keeps it, and finds it again only for a build that has the very same PTX.
    pub fn assemble_early(&mut self, ptx: Image) {
        if let Ok((_, session)) = &mut self.session {
            session.load(ptx, early_jit::LIMIT);
            tracing::debug!("an early JIT has run");
        }
    }

    pub fn observe(&mut self, trial: &Trial) -> Result<Observation, ReproError> {
        self.runner.overruns.ration(trial, || self.runner.run(trial, Some(self)))
    }

    /// Nothing, if the trial needs more than a small share of its time.
    pub fn observe_if_quick(&mut self, trial: &Trial) -> Option<Result<Observation, ReproError>> {
        self.runner.overruns.run_if_quick(trial, || self.runner.run(trial, Some(self)))
    }

    pub(super) fn launch_kernel(&mut self, trial: &Trial) -> Result<Observation, ReproError> {
        let runner = self.runner;
        let (card, session) = match &mut self.session {
            Ok((card, session)) => (*card, session),
            Err(why) => return Ok(Observation::ended(Status::Skipped, why.as_str())),
        };
        let (arch, limit) = (&trial.point.arch, runner.timeout(trial));
        let mut binary = binary_of(trial, card);
        let mut observation = runner.observe_launch(trial, |ready| {
            let binary = binary
                .as_mut()
                .ok_or_else(|| Halt::skipped(format!("this card, sm_{}, cannot run {arch}", card.sm)))?;
            let cubin = ready.built.compiled.cubin.clone().filter(|_| *binary == Binary::Cubin);
            let native = cubin.map(|cubin| session.run_within(&request(runner, ready, Image::Cubin(cubin)), limit));
            let outcome = native.filter(|outcome| !is_not_loadable(outcome)).unwrap_or_else(|| {
                *binary = Binary::Jit;
                session.run_within(&request(runner, ready, for_the_jit(ready)), limit)
            });
            interpret(runner, ready, outcome)
        })?;
        observation.cell.device = Some(card.name.clone());
        observation.cell.driver = Some(card.driver.clone());
        observation.cell.binary = binary.unwrap_or(Binary::Jit);
        Ok(observation)
    }
}

/// A cubin runs on later cards of its own major version, and PTX on any later card. An `a` target runs on its own
/// card alone, and an `f` target within its major version.
pub(crate) fn binary_for(arch: &str, card: u32) -> Option<Binary> {
    let target = arch_number(arch).filter(|&target| target <= card)?;
    match arch.chars().last() {
        Some('a') => (target == card).then_some(Binary::Cubin),
        _ if target / 10 == card / 10 => Some(Binary::Cubin),
        Some('f') => None,
        _ => Some(Binary::Jit),
    }
}

pub(super) fn binary_of(trial: &Trial, card: &Card) -> Option<Binary> {
    binary_for(&trial.point.arch, card.sm).map(|binary| if trial.through_jit { Binary::Jit } else { binary })
}

fn for_the_jit(ready: &Ready) -> Image {
    Image::Ptx(ready.built.ptx.bytes().clone(), ready.built.compiled.jit)
}

fn request(runner: &Runner, ready: &Ready, image: Image) -> GpuRequest {
    GpuRequest {
        image,
        entry: ready.built.compiled.entry.clone(),
        symbols: ready.built.compiled.symbols.clone(),
        invocation: ready.prepared.invocation.clone(),
        repeat: runner.repro.repeat(),
        timeout: runner.repro.timeout(),
    }
}

fn is_not_loadable(outcome: &GpuOutcome) -> bool {
    outcome.failure.as_ref().is_some_and(|failure| failure.kind == GpuFailureKind::NotLoadable)
}

fn interpret(runner: &Runner, ready: &Ready, outcome: GpuOutcome) -> Result<Observation, Halt> {
    let mut observation = match &outcome.failure {
        None if outcome.results.is_empty() => return Err(Halt::skipped("the GPU gave no result")),
        None => translate::completed(),
        Some(failure) => {
            let status = match failure.kind {
                GpuFailureKind::BadSymbol => return Err(Halt::Rejected(ReproError::new("symbols", &failure.message))),
                GpuFailureKind::BadPtx => Status::CompileError,
                GpuFailureKind::Refused => Status::LaunchError,
                GpuFailureKind::Fault => Status::Fault,
                GpuFailureKind::Timeout => Status::Timeout,
                _ => Status::Skipped,
            };
            translate::failure(status, failure.cuda_error.as_deref(), &failure.message)
        }
    };
    for (buffers, repeats) in outcome.results {
        let buffers = runner.keep_all(&ready.prepared, buffers.into_iter().map(Some).collect())?;
        observation.results.push(Contents { buffers, repeats });
    }
    observation.order = outcome.order;
    observation.cell.printed = translate::clipped(&outcome.printed);
    observation.cell.registers = outcome.registers;
    observation.cell.run_ms = (!observation.results.is_empty()).then_some(outcome.run_ms);
    Ok(observation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_runs_its_own_cubins_and_older_ptx() {
        for (arch, card, binary) in [
            ("sm_90", 90, Some(Binary::Cubin)),
            ("sm_80", 86, Some(Binary::Cubin)),
            ("sm_89", 90, Some(Binary::Jit)),
            ("sm_86", 80, None),
            ("sm_90a", 90, Some(Binary::Cubin)),
            ("sm_90a", 100, None),
            ("sm_100f", 103, Some(Binary::Cubin)),
            ("sm_100f", 120, None),
        ] {
            assert_eq!(binary_for(arch, card), binary, "{arch} on {card}");
        }
    }
}
