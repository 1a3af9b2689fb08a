//! One `.cu` that shows a cell's failure to someone who has only nvcc.

use warpdiff_repro::report::{Binary, Cell, Engine, FindingKind, Level, Status};
use warpdiff_repro::{Report, ReproError};

use super::{Subject, host};
use crate::includes::flatten;
use crate::points::{Place, label, params, symptom};
use crate::words::{first_line, quoted};

const WIDTH: usize = 100;

/// The cell whose expected values the export holds: this one or, if it ended with none, one with the same launch.
pub(super) fn model<'a>(report: &'a Report, cell: &'a Cell) -> Option<&'a Cell> {
    let same_launch =
        |other: &&Cell| (other.block, &other.params, &other.flags) == (cell.block, &cell.params, &cell.flags);
    std::iter::once(cell).chain(&report.cells).filter(same_launch).find(|cell| !cell.outputs.is_empty())
}

/// Lines that stay inside `//` comments, whatever the text holds.
pub(super) fn comment(text: &str) -> String {
    let mut lines = vec![String::new()];
    for word in text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty())
    {
        match lines.last_mut() {
            Some(line) if line.is_empty() || line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!(" {word}")),
        }
    }
    // A backslash at the end would carry the comment on to the next line.
    lines.iter().map(|line| format!("//{line}{}\n", if line.ends_with('\\') { " ." } else { "" })).collect()
}

pub(super) fn standalone(subject: &Subject) -> Result<String, ReproError> {
    let Subject { repro, cell, .. } = *subject;
    if repro.is_ptx() {
        return Err(ReproError::new("format", "a PTX source cannot be put in a .cu; export the archive"));
    }
    let words = repro.flags_at(&cell.flags, cell.block, &params(repro, cell))?;
    let (source, flags) = flatten(repro, &words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))?;
    let heading = heading(subject, &command(subject, &flags)?);
    if repro.is_program() {
        return Ok(format!("{heading}\n{source}"));
    }
    let host = if cell.status == Status::CompileError {
        "int main() {}\n".to_owned()
    } else {
        host::program(subject, &source)?
    };
    let has_main = source.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == "main");
    let source = if has_main { format!("#define main original_main\n{source}#undef main\n") } else { source };
    Ok(format!("{heading}\n{source}\n{host}"))
}

/// Flags that make nvcc run another program or stop short of linking. They had no part in the run, and a command
/// that people paste must not carry them.
fn concerns_the_host(flag: &str) -> bool {
    const NAMES: [&str; 20] = [
        "Xcompiler",
        "compiler-options",
        "Xlinker",
        "linker-options",
        "ccbin",
        "compiler-bindir",
        "o",
        "output-file",
        "c",
        "compile",
        "ptx",
        "cubin",
        "Wall",
        "Wextra",
        "fPIC",
        "Werror",
        "x",
        "optf",
        "options-file",
        "run",
    ];
    NAMES.contains(&flag.trim_start_matches(['\'', '-']).split([' ', '=']).next().unwrap_or_default())
}

fn command(subject: &Subject, flags: &[String]) -> Result<String, ReproError> {
    let Subject { repro, report, cell, .. } = *subject;
    // PTX alone makes the driver assemble it, as it did for this cell.
    let target = if cell.binary == Binary::Jit { cell.arch.replace("sm_", "compute_") } else { cell.arch.clone() };
    let flags =
        flags.iter().filter(|flag| !concerns_the_host(flag)).flat_map(|flag| shlex::split(flag).unwrap_or_default());
    let mut build: Vec<String> = [format!("-arch={target}")].into_iter().chain(flags).collect();
    if !build.iter().any(|flag| flag.trim_start_matches('-').starts_with("std")) {
        build.insert(1, "-std=c++17".to_owned());
    }
    let here = |&index: &usize| report.cells.get(index).is_some_and(|other| Place::of(other) == Place::of(cell));
    let finding =
        report.findings.iter().find(|finding| finding.level == Level::Error && finding.cells.iter().any(here));
    let checker = finding.map(|finding| match finding.kind {
        FindingKind::Race => "racecheck",
        FindingKind::Uninitialized => "initcheck",
        FindingKind::BarrierDivergence | FindingKind::BadMask => "synccheck",
        _ => "memcheck",
    });
    let document = repro.to_json();
    let argv = document["argv"].as_array().into_iter().flatten();
    let argv = argv.map(|word| format!(" {}", quoted(&word.as_str().map_or_else(|| word.to_string(), str::to_owned))));
    let run = format!("./repro{}", argv.collect::<String>());
    let build = build.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    let mut lines = vec![format!("nvcc {build} -o repro repro.cu && {run}")];
    lines.extend(checker.map(|tool| format!("compute-sanitizer --tool {tool} {run}")));
    if lines.iter().any(|line| line.contains(char::is_control)) {
        return Err(ReproError::new("flags", "a flag or an argument holds a control character"));
    }
    Ok(lines.iter().map(|line| format!("//   {line}\n")).collect())
}

fn heading(subject: &Subject, command: &str) -> String {
    let Subject { repro, report, cell, request, .. } = *subject;
    let seen_on = match (cell.engine, &cell.device) {
        (Engine::Gpu, Some(card)) => format!("{card}, driver {}", cell.driver.as_deref().unwrap_or("unknown")),
        _ => "a CPU emulator of PTX".to_owned(),
    };
    let fails = cell.status.is_failure();
    let result =
        if fails { format!("{}: {}", cell.status, first_line(&symptom(cell))) } else { cell.status.to_string() };
    let document = repro.to_json();
    let needs = ["stdin", "data_files"].into_iter().filter(|key| !document[key].is_null());
    let paragraphs = [
        repro.title().map(str::to_owned),
        Some(report.headline.clone()),
        Some(format!("This is the cell `{}`, run on {seen_on}. It ended as {result}.", label(cell))),
        (!repro.is_program())
            .then(|| "The program prints PASS and exits with 0, or prints FAIL and exits with 1.".to_owned()),
        request.link.clone(),
    ];
    let needs = needs.map(|key| format!("It also needs the repro's `{key}`: {}", document[key]));
    let text: String = paragraphs.into_iter().flatten().chain(needs).map(|text| comment(&text)).collect();
    format!("{text}//\n// With CUDA {}:\n{command}", cell.toolkit.replace(|letter: char| !letter.is_ascii_digit(), "."))
}
