//! Names the layer at fault, from three views of a failing point: the card, the emulator on the same PTX, and the
//! emulator on the plain build. Nobody is blamed on less than the full evidence.

use std::rc::Rc;

use warpdiff_syntax::flags::{self, Flag};

use super::assess::Assessment;
use super::plan::{Build, Interleaving, Point, Trial};
use super::points::Judged;
use super::wording::{first_line, is_on_host, locate};
use super::{Inquiry, Pending, all};
use crate::report::{Basis, Binary, Cause, Engine, Finding, FindingKind, Status};

/// Each costs several more builds.
const MAX_EXAMINED: usize = 3;

pub(super) struct Diagnosis {
    pub cause: Cause,
    pub explanation: String,
    /// Each with its purpose.
    pub evidence: Vec<(&'static str, Rc<Assessment>)>,
}

impl Inquiry<'_> {
    /// The first cause, by [`Cause::rank`], that fits any failing point.
    pub(super) fn diagnose(&self, failing: &[&Judged], passing: &[&Judged]) -> Result<Option<Diagnosis>, Pending> {
        if let Some((cause, explanation)) =
            failing.iter().filter_map(|point| evident(point)).min_by_key(|(cause, _)| cause.rank())
        {
            return Ok(Some(Diagnosis { cause, explanation, evidence: Vec::new() }));
        }
        if self.repro.is_script() {
            let conclusion = self.diagnose_script(failing, passing);
            return Ok(conclusion.map(|(cause, explanation)| Diagnosis { cause, explanation, evidence: Vec::new() }));
        }
        let symptoms = |judged: &Judged| -> Vec<_> {
            judged
                .cells
                .iter()
                .map(|cell| (cell.cell.status, cell.cell.binary, self.fast_math(&judged.point)))
                .collect()
        };
        let mut examined: Vec<&Judged> = Vec::new();
        for &point in failing {
            if examined.len() < MAX_EXAMINED && !examined.iter().any(|other| symptoms(other) == symptoms(point)) {
                examined.push(point);
            }
        }
        let mut diagnoses = all(examined.into_iter().map(|judged| {
            let mut examination = Examination { inquiry: self, judged, evidence: Vec::new() };
            let (cause, explanation) = examination.conclude()?;
            Ok(Diagnosis { cause, explanation, evidence: examination.evidence })
        }))?;
        diagnoses.sort_by_key(|diagnosis| diagnosis.cause.rank());
        Ok(diagnoses.into_iter().reduce(|mut first, other| {
            if other.cause == Cause::Assembler && !first.explanation.contains(&other.explanation) {
                first.explanation += &format!(" {}", other.explanation);
            }
            first.evidence.extend(other.evidence);
            first
        }))
    }

    pub(super) fn fast_math(&self, point: &Point) -> Vec<String> {
        let words = self.repro.flags_at(&point.flags, point.block, &point.params).unwrap_or_default();
        flags::read(&words).iter().filter(|flag| flag.is_fast_math()).map(Flag::text).collect()
    }
}

/// The causes that need no further run.
fn evident(judged: &Judged) -> Option<(Cause, String)> {
    let error = |status: Status| {
        let cell = judged.cells.iter().find(|cell| cell.cell.status == status)?;
        Some(first_line(cell.cell.error.as_deref().unwrap_or_default()))
    };
    if let Some(error) = error(Status::CompileError) {
        let build = judged.point.describe_build();
        return Some((
            Cause::Compile,
            format!("For {build} the compiler says: {error}. Guard that code, or leave that build out."),
        ));
    }
    if let Some(error) = error(Status::LaunchError) {
        return Some((
            Cause::Launch,
            format!("The launch parameters are at fault: {error}. Launch within that limit."),
        ));
    }
    judged.error_finding().map(|finding| (Cause::Source, blame_source(finding)))
}

fn blame_source(finding: &Finding) -> String {
    let (message, mend) = (finding.message.trim_end_matches('.'), finding.mend.trim_end_matches('.'));
    let culprit = if is_on_host(finding) { "program" } else { "kernel" };
    format!("The {culprit} is at fault{}: {message}. To mend it: {mend}.", locate(finding))
}

struct Examination<'a> {
    inquiry: &'a Inquiry<'a>,
    judged: &'a Judged,
    evidence: Vec<(&'static str, Rc<Assessment>)>,
}

pub(super) type Conclusion = (Cause, String);

pub(super) fn unknown(why: &str) -> Conclusion {
    (Cause::Unknown, format!("The cause is not known: {why}."))
}

impl<'a> Examination<'a> {
    /// Asks for all the trials at once.
    fn gather<const N: usize>(&mut self, trials: [(&'static str, Trial); N]) -> Result<[Rc<Assessment>; N], Pending> {
        let found = all(trials.iter().map(|(_, trial)| self.inquiry.assess(trial)))?;
        self.evidence.extend(trials.iter().map(|&(purpose, _)| purpose).zip(found.iter().cloned()));
        found.try_into().or(Err(Pending))
    }

    fn card(&self) -> Option<&'a Assessment> {
        self.judged.cells.iter().find(|cell| cell.trial.engine == Engine::Gpu && cell.cell.status.counts())
    }

    fn conclude(&mut self) -> Result<Conclusion, Pending> {
        let (point, is_ptx) = (&self.judged.point, self.inquiry.repro.is_ptx());
        let failing = self.judged.cells.iter().find(|cell| cell.fails() && cell.trial.engine == Engine::Emulator);
        let schedule = failing.map_or(Interleaving::Forward, |cell| cell.trial.interleaving);
        let emulated = |build: Build, schedule: Interleaving| Trial::emulated(point, build).under(schedule);
        let [plain, plain_reversed, same, same_reversed] = self.gather([
            ("the plain build, on the emulator", emulated(Build::Plain, schedule).checked()),
            ("the plain build, under the opposite schedule", emulated(Build::Plain, Interleaving::Reverse)),
            ("the same PTX, on the emulator", emulated(Build::AsGiven, schedule).checked()),
            ("the same PTX, under the opposite schedule", emulated(Build::AsGiven, Interleaving::Reverse)),
        ])?;
        let card_is_right = self.card().is_some_and(Assessment::passes);
        if card_is_right && same.rounding_only && same.cell.approximate {
            return Ok(approximation());
        }
        let lockstep = same.findings.iter().find(|finding| finding.kind == FindingKind::WarpSynchronous);
        if let Some(finding) = same.error_finding().or(plain.error_finding()).or(lockstep.filter(|_| same.fails())) {
            return Ok((Cause::Source, blame_source(finding)));
        }
        let is_wrong =
            |run: &Assessment| run.fails() && !matches!(run.cell.status, Status::CompileError | Status::LaunchError);
        if card_is_right && self.inquiry.repro.is_program() && plain.passes() == same.passes() {
            return Ok(unknown(
                "it fails only against our own CUDA runtime, and no checker objects, so suspect that first",
            ));
        }
        if let Some(wrong) = [&plain, &plain_reversed].into_iter().find(|run| is_wrong(run)) {
            return Ok((Cause::Source, wrong_unoptimised(wrong, is_ptx)));
        }
        if let Some(conclusion) = self.float_mode()? {
            return Ok(conclusion);
        }
        let digests = |run: &Assessment| run.cell.outputs.iter().map(|output| output.digest).collect::<Vec<_>>();
        // A sum that varies only in its rounding says nothing about a buffer that is plainly wrong.
        let wrong_buffers = |run: &Assessment| -> Vec<bool> {
            let failing = self.judged.cells.iter().filter(|cell| cell.fails());
            (0..run.cell.outputs.len())
                .map(|at| {
                    failing.clone().any(|cell| cell.cell.outputs.get(at).is_none_or(|output| output.mismatched > 0))
                })
                .collect()
        };
        let steady = |a: &Assessment, b: &Assessment| {
            a.cell.status == b.cell.status
                && digests(a).iter().zip(digests(b)).zip(wrong_buffers(a)).all(|((a, b), wrong)| !wrong || *a == b)
        };
        if !same.cell.status.counts() {
            let why = first_line(same.cell.error.as_deref().unwrap_or_default());
            return Ok(unknown(&format!("the emulator could not run this PTX ({why})")));
        }
        if !steady(&same, &same_reversed) || !steady(&plain, &plain_reversed) || same.varies {
            return Ok(unknown(
                "the result may vary with the schedule, the clock or the overlap of streams, yet no checker objects",
            ));
        }
        match self.card() {
            Some(card) if same.passes() => self.assembler(card, same.cell.approximate),
            _ if card_is_right => Ok(unknown("only the emulator is wrong on this PTX, so suspect the emulator first")),
            _ if plain.passes() && same.fails() && plain.cell.ptx != same.cell.ptx => {
                Ok(optimizer(point, self.card().is_some()))
            }
            _ => Ok(unknown("the plain build could not be run to compare with")),
        }
    }

    fn float_mode(&mut self) -> Result<Option<Conclusion>, Pending> {
        let failing: Vec<&Assessment> = self.judged.cells.iter().filter(|cell| cell.fails()).collect();
        // A cell that sometimes passes would pass a second try by luck.
        if failing.iter().any(|cell| cell.cell.status == Status::Flaky) {
            return Ok(None);
        }
        let fast_math = self.inquiry.fast_math(&self.judged.point).join(" ");
        let builds =
            [("without fast math", Build::WithoutFastMath), ("without fast math or contraction", Build::Strict)];
        for (purpose, build) in builds.into_iter().skip(usize::from(fast_math.is_empty())) {
            let runs = all(failing.iter().map(|cell| self.gather([(purpose, Trial { build, ..cell.trial.clone() })])))?;
            if runs.iter().all(|[run]| run.passes()) {
                let flags = match (build, fast_math.as_str()) {
                    (Build::WithoutFastMath, _) => format!("without `{fast_math}`"),
                    (_, "") => "with `--fmad=false`".to_owned(),
                    _ => format!("with `--fmad=false` and without `{fast_math}`"),
                };
                let explanation =
                    format!("It is right {flags}, so it is nobody's bug. Build it so, or allow for the difference.");
                return Ok(Some((Cause::FloatMode, explanation)));
            }
        }
        Ok(None)
    }

    /// The emulator is right and the card wrong, on the same PTX.
    fn assembler(&mut self, card: &Assessment, approximate: bool) -> Result<Conclusion, Pending> {
        let (cell, point) = (&card.cell, &self.judged.point);
        if cell.status == Status::Timeout {
            return Ok(unknown("it ends on the emulator, so it may only be slow; raise `timeout` to tell"));
        }
        if cell.status == Status::Flaky || card.varies || cell.failed_repeats < cell.repeats {
            return Ok(unknown("the card's result varies from launch to launch, yet no checker objects"));
        }
        if card.rounding_only && approximate {
            return Ok(approximation());
        }
        let arch = self.inquiry.plan.native_arch.clone().filter(|_| cell.binary == Binary::Jit);
        let native = Trial::on_gpu(&Point { arch: arch.unwrap_or_else(|| point.arch.clone()), ..point.clone() });
        let [unoptimised, by_driver, by_toolkit] = self.gather([
            ("with the assembler's optimiser off", Trial { build: Build::UnoptimisedAssembler, ..card.trial.clone() }),
            ("the card's own target, through the driver's JIT", Trial { through_jit: true, ..native.clone() }),
            ("the card's own target, through the toolkit's assembler", native.clone()),
        ])?;
        if !(unoptimised.passes()
            || (by_driver.passes() && cell.binary == Binary::Cubin)
            || (by_driver.fails() && by_toolkit.passes()))
        {
            return Ok(unknown(
                "the card is wrong where the emulator is right, but no other assembler setting mends it",
            ));
        }
        let driver = format!("the JIT of driver {}", cell.driver.as_deref().unwrap_or("unknown"));
        let ptxas = format!("the ptxas of toolkit {}", point.toolkit);
        let own = &native.point.arch;
        let blame = match (cell.binary, by_driver.fails(), by_toolkit.passes()) {
            (Binary::Cubin, true, _) => {
                format!("The assembler is at fault: {ptxas}, and the driver's JIT has the same bug")
            }
            (Binary::Cubin, ..) if by_driver.passes() => {
                format!("The assembler is at fault: {ptxas}, and not {driver}")
            }
            (Binary::Cubin, ..) => format!("The assembler is at fault: {ptxas}"),
            (_, true, true) => format!(
                "The driver's JIT is at fault ({driver}), not the target: {own} fails through the JIT too, and is right through {ptxas}"
            ),
            _ if by_driver.passes() => {
                format!("The driver's JIT is at fault ({driver}), for this target only: {own} is right through it")
            }
            _ => format!("The driver's JIT is at fault ({driver})"),
        };
        let workaround = if unoptimised.passes() { ", and so is the card with `-Xptxas -O0`" } else { "" };
        Ok((
            Cause::Assembler,
            format!("{blame}. The emulator is right on the same PTX{workaround}. Report it to NVIDIA."),
        ))
    }
}

fn approximation() -> Conclusion {
    let explanation = "The card and the emulator are apart only through approximate instructions, so it is nobody's bug. \
        Widen the tolerance with `compare`, or use the exact functions.";
    (Cause::FloatMode, explanation.to_owned())
}

fn optimizer(point: &Point, card_agrees: bool) -> Conclusion {
    let engines = if card_agrees { "on the card and the emulator" } else { "on the emulator" };
    let explanation = format!(
        "The optimised PTX of toolkit {} is wrong {engines}, while its `-G` build is right and no checker objects. \
        That is a bug in NVVM's optimiser, or C++ undefined behaviour: rule out type punning and signed overflow, then report it to NVIDIA.",
        point.toolkit
    );
    (Cause::Optimizer, explanation)
}

fn wrong_unoptimised(plain: &Assessment, is_ptx: bool) -> String {
    let build = if is_ptx { "the PTX" } else { "the unoptimised build" };
    let order = if plain.trial.interleaving == Interleaving::Forward { "" } else { ", under another legal schedule" };
    let relative =
        plain.cell.outputs.iter().any(|output| output.mismatched > 0 && output.reference == Basis::Automatic);
    let next = match &plain.cell.error {
        Some(error) => format!("It ends with: {}.", first_line(error)),
        None if plain.rounding_only => "The differences are small: if they are only rounding, widen `compare`.".to_owned(),
        None if relative => {
            "Look for what it assumes of the failing cells; if its result is meant to follow the block shape, say `per_block = true`.".to_owned()
        }
        None => "Check its logic, and the expected values.".to_owned(),
    };
    let culprit = if plain.cell.program.is_some() { "program" } else { "kernel" };
    format!("The {culprit} is at fault: {build} fails on the CPU emulator too{order}. {next}")
}
