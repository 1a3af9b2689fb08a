//! Words and signs for verdicts, causes and cells.

use std::borrow::Borrow;

use askama::Template;
use serde_json::Value;
use warpdiff_protocol::{Kind, Progress, State, Summary};
use warpdiff_repro::report::{
    Basis, Binary, Cause, Cell, Engine, Level, Output, ProgramOutput, Status, Verdict, shape_label,
};
use warpdiff_repro::{CellState, Grade};

use super::text::{axis_title, count, grouped, shorten, words};

/// A status as a sign and a word, which colour only repeats.
#[derive(Template)]
#[template(path = "parts/mark.html")]
pub(super) struct Mark {
    /// `good`, `bad`, `unsure` or `none`.
    pub(super) tone: &'static str,
    pub(super) word: String,
}

impl askama::filters::HtmlSafe for Mark {}

impl Mark {
    pub(super) fn new(tone: &'static str, word: &str) -> Self {
        Self { tone, word: words(word) }
    }

    pub(super) fn of_cell(state: impl Borrow<CellState>) -> Self {
        let tone = match state.borrow().grade {
            Grade::Fails => "bad",
            Grade::Excused => "unsure",
            Grade::Passes => "good",
            Grade::NotRun => "none",
        };
        Self::new(tone, &state.borrow().to_string())
    }

    pub(super) fn of_verdict(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Reproduced => Self::new("bad", "Reproduced"),
            Verdict::NotReproduced => Self::new("good", "Not reproduced"),
            Verdict::Inconclusive => Self::new("unsure", "Inconclusive"),
        }
    }

    /// A sweep's verdict or, while it has none, its state.
    pub(super) fn of_run(state: State, verdict: Option<Verdict>) -> Self {
        match (verdict, state) {
            (Some(verdict), _) => Self::of_verdict(&verdict),
            (None, State::Queued) => Self::new("none", "Queued"),
            (None, State::Running) => Self::new("none", "Running"),
            (None, State::Done) => Self::new("none", "Done"),
            (None, State::Cancelled) => Self::new("none", "Cancelled"),
            (None, State::Rejected) => Self::new("unsure", "Rejected"),
            (None, State::Failed) => Self::new("unsure", "Failed"),
        }
    }

    /// A run of any kind but a sweep is rejected when its repro leaves it nothing to do, which is no fault of the request.
    pub(super) fn of_kind(kind: &Kind, state: impl Borrow<State>, summary: &Option<Summary>) -> Self {
        match state.borrow() {
            State::Rejected if *kind != Kind::Sweep => Self::new("unsure", "Could not be done"),
            _ => Self::of_summary(state, summary),
        }
    }

    pub(super) fn of_summary(state: impl Borrow<State>, summary: &Option<Summary>) -> Self {
        Self::of_run(*state.borrow(), summary.as_ref().map(|summary| summary.verdict))
    }

    pub(super) fn of_level(level: &Level) -> Self {
        Self::new(if *level == Level::Error { "bad" } else { "unsure" }, level.name())
    }

    pub(super) fn sign(&self) -> char {
        match self.tone {
            "good" => '✓',
            "bad" => '✗',
            "unsure" => '!',
            _ => '–',
        }
    }
}

pub(super) fn cause(cause: &Cause) -> &'static str {
    match cause {
        Cause::Compile => "it does not compile",
        Cause::Launch => "the launch parameters",
        Cause::Source => "the source",
        Cause::FloatMode => "the floating-point mode",
        Cause::Optimizer => "the optimiser, or undefined behaviour",
        Cause::Assembler => "the assembler: ptxas or the driver's JIT",
        Cause::Package => "a Python package's version",
        Cause::Unknown => "unknown",
    }
}

/// Says in words whether a card ran the cell, so that an emulated result never passes for a GPU's.
pub(super) fn engine(cell: &Cell) -> String {
    match (cell.engine, &cell.device, cell.schedule) {
        (Engine::Gpu, Some(device), _) => format!("GPU: {device}"),
        (Engine::Gpu, None, _) => "GPU".to_owned(),
        (Engine::Emulator, _, Some(seed)) => format!("Emulated, schedule {seed}"),
        (Engine::Emulator, _, None) => "Emulated".to_owned(),
    }
}

/// Everything that places a cell, in one line.
pub(super) fn place(cell: &Cell) -> String {
    let block = cell.block_shape().map(|block| format!("block {}", shape_label(block)));
    let parts = [Some(shorten(&cell.row_label(), 80).into_owned()), block, Some(engine(cell))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// How a cell was built and run. Every cell gives the same names, so that two can stand side by side.
pub(super) fn environment(cell: &Cell) -> [(&'static str, Option<String>); 18] {
    let filled = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let params: Vec<String> = cell.params.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    let libraries: Vec<String> = cell.libraries.iter().map(|(name, version)| format!("{name} {version}")).collect();
    let packages: Vec<String> = cell.packages.iter().map(|(name, version)| format!("{name} {version}")).collect();
    let binary = match cell.binary {
        Binary::Cubin => "a cubin from the toolkit's assembler",
        Binary::Jit => "PTX, assembled by the driver's JIT",
        Binary::Ptx if cell.approximate => "PTX, with approximate instructions",
        Binary::Ptx => "PTX",
    };
    [
        ("Ran on", Some(engine(cell))),
        ("Driver", cell.driver.clone()),
        ("Toolkit", filled(&cell.toolkit)),
        ("Libraries", filled(&libraries.join(", "))),
        ("Packages", filled(&packages.join(", "))),
        ("Target", filled(&cell.arch)),
        ("Flags", filled(&cell.flags)),
        ("Block", cell.block_shape().map(shape_label)),
        ("Grid", cell.grid.map(shape_label)),
        ("Params", filled(&params.join(", "))),
        ("Warp size", cell.warp_size.map(|size| size.to_string())),
        ("Devices", cell.devices.map(|devices| devices.to_string())),
        ("Code", cell.ptx.map(|_| binary.to_owned())),
        ("Registers", cell.registers.map(grouped)),
        ("Static shared", cell.static_shared.map(|bytes| count(bytes, "byte"))),
        ("Instructions", cell.instructions.as_ref().map(|counts| grouped(counts.total))),
        ("One launch", cell.run_ms.map(|time| format!("{time:.3} ms"))),
        ("Repeats", (cell.repeats > 1).then(|| format!("{} of {} failed", cell.failed_repeats, cell.repeats))),
    ]
}

/// A few words on how a cell failed.
pub(super) fn gist(cell: &Cell) -> Option<String> {
    if cell.status == Status::Flaky {
        return Some(format!("{} of {} repeats", cell.failed_repeats, cell.repeats));
    }
    let error = cell.cuda_error.as_ref().map(|name| words(&name.trim_start_matches("CUDA_ERROR_").to_lowercase()));
    let buffer = cell.outputs.iter().find(|output| output.mismatched > 0).map(|output| {
        output.pattern.clone().unwrap_or_else(|| format!("{} of {} differ", output.mismatched, output.len))
    });
    let program = cell.program.as_ref().and_then(|program| match (program.exit_status, program.mismatched_lines) {
        _ if program.traceback.is_some() => cell.error.as_ref()?.split([':', '\n']).next().map(str::to_owned),
        (Some(status), _) if status != 0 => Some(format!("exit status {status}")),
        (_, lines) => (lines > 0).then(|| format!("wrong in {}", count(lines, "line"))),
    });
    error.or(buffer).or(program).map(|gist| shorten(&gist, 64).into_owned())
}

fn basis(basis: &Basis) -> Option<&'static str> {
    Some(match basis {
        Basis::Expect => "the expected values",
        Basis::Check => "its check",
        Basis::Function => "the reference function",
        Basis::Automatic => "the automatic CPU reference",
        Basis::Peer => "another cell",
        Basis::None => return None,
    })
}

/// How a buffer compares with its reference, in a sentence.
pub(super) fn comparison(output: &Output) -> String {
    let Some(reference) = basis(&output.reference) else { return "Not compared.".to_owned() };
    let notes = [
        output.pattern.clone(),
        (output.within_tolerance > 0).then(|| format!("{} within the tolerance", grouped(output.within_tolerance))),
        (output.unwritten > 0).then(|| format!("{} never written", grouped(output.unwritten))),
    ];
    let notes: String = notes.into_iter().flatten().map(|note| format!("; {note}")).collect();
    let found = match output.mismatched {
        0 => "Agrees with".to_owned(),
        wrong => format!("{} of {} wrong, against", grouped(wrong), grouped(output.len)),
    };
    format!("{found} {reference} ({}){notes}.", output.compare)
}

/// How a whole program ended and how its output compares, in two sentences.
pub(super) fn program(program: &ProgramOutput) -> String {
    let ending = program.exit_status.map_or("It was killed".to_owned(), |status| format!("Exit status {status}"));
    match (basis(&program.reference), program.mismatched_lines) {
        (None, _) => format!("{ending}. Its output was not compared."),
        (Some(reference), 0) => format!("{ending}. Its output agrees with {reference}."),
        (Some(reference), lines) => {
            format!("{ending}. Its output differs in {} from {reference}.", count(lines, "line"))
        }
    }
}

/// `3 of 12 cells done`, and what is being done.
pub(super) fn progress(progress: &Progress, unit: &str) -> String {
    let done =
        (progress.total > 0).then(|| format!("{} of {} {unit} done", grouped(progress.done), grouped(progress.total)));
    let doing = progress.message.as_deref().map(|message| shorten(message, 200).replace('`', ""));
    let parts: Vec<String> = done.into_iter().chain(doing).collect();
    if parts.is_empty() { "Starting".to_owned() } else { parts.join(": ") }
}

pub(super) fn run_title(kind: &Kind, request: &Value) -> String {
    match kind {
        Kind::Sweep => match request["toolkits"].as_array().and_then(|toolkits| toolkits.last()?.as_str()) {
            Some(toolkit) => format!("Recheck with CUDA {toolkit}"),
            None => "Sweep".to_owned(),
        },
        Kind::Bisection => format!("Bisection by {}", axis_title(request["axis"].as_str().unwrap_or("toolkit"))),
        Kind::Reduction => "Reduction".to_owned(),
        Kind::Capture if request["launch"].is_u64() => format!("Capture of launch {}", request["launch"]),
        Kind::Injection if request["replay"].is_u64() => format!("Replay of injection {}", request["replay"]),
        Kind::Injection => "Fault injection".to_owned(),
        Kind::Code => "Machine code".to_owned(),
        Kind::Capture | Kind::Unknown(_) => words(kind.name()),
    }
}
