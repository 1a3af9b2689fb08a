//! What a whole program printed, how that differs from the reference, and its launches.

use std::path::Path;

use anstyle::Style;
use warpdiff_repro::capture::Captured;
use warpdiff_repro::report::{Cell, LaunchRecord, LineDifference, MaskedLine, ProgramOutput, shape_label};

use super::cells::{first_lines, place};
use super::{BOLD, harmless, indented, print_sections, table};

const MAX_DIFFERENCES: usize = 5;
const MAX_MASKED: usize = 10;
const TRACEBACK_END: usize = 15;
const MAX_KERNEL_NAME: usize = 100;

/// As in a unified diff: the reference's line, then the cell's.
pub(super) fn differences(program: &ProgramOutput) -> String {
    let difference = |difference: &LineDifference| {
        let side = |sign: char, text: &Option<String>| {
            text.as_ref().map(|text| format!("\n  {:>4} {sign} {text}", difference.line))
        };
        [side('-', &difference.expected), side('+', &difference.actual)].into_iter().flatten().collect::<String>()
    };
    program.differences.iter().take(MAX_DIFFERENCES).map(difference).collect()
}

/// Of one cell: a failing one if there is any, and the card's before the emulator's.
pub(super) fn output(cells: &[Cell]) -> String {
    let ran = cells.iter().filter_map(|cell| Some((cell, cell.program.as_ref()?)));
    let Some((cell, program)) = ran.min_by_key(|(cell, _)| (!cell.status.is_failure(), cell.device.is_none())) else {
        return String::new();
    };
    let ending = program.exit_status.map_or("killed".to_owned(), |status| format!("exit status {status}"));
    let mut text = format!("Output of {} ({ending}):\n", harmless(&place(cell)));
    text += &if program.stdout.is_empty() { "  (nothing)\n".to_owned() } else { first_lines(&program.stdout) };
    let stderr = program.stderr_without_traceback();
    if !stderr.is_empty() {
        text += &format!("Its standard error:\n{}", first_lines(&stderr));
    }
    text += &program.traceback.as_deref().map(|traceback| indented(&both_ends(traceback))).unwrap_or_default();
    if !program.masked.is_empty() {
        let row = |MaskedLine { difference, reason }: &MaskedLine| {
            let line = difference.actual.as_ref().or(difference.expected.as_ref()).cloned().unwrap_or_default();
            [format!("  line {}", difference.line), reason.to_string(), line].map(|text| (text, Style::new())).into()
        };
        let rows: Vec<_> = program.masked.iter().take(MAX_MASKED).map(row).collect();
        text += &format!("Masked, where it differs from the reference:\n{}", table(&rows));
    }
    text
}

/// A traceback starts in the script and ends in the exception. What lies between is the packages'.
fn both_ends(traceback: &str) -> String {
    let mut lines: Vec<String> = traceback.lines().map(str::to_owned).collect();
    if lines.len() > 2 * TRACEBACK_END + 1 {
        let left_out = lines.len() - 2 * TRACEBACK_END;
        lines.splice(TRACEBACK_END..TRACEBACK_END + left_out, [format!("[{left_out} more lines]")]);
    }
    lines.join("\n")
}

fn launch_table(launches: &[LaunchRecord]) -> String {
    let mut rows =
        vec![["launch", "grid", "block", "shared", "kernel"].map(|heading| (heading.to_owned(), BOLD)).into()];
    let mut first = 1;
    for launch in launches {
        let next = first + u64::from(launch.count);
        let numbers = if launch.count == 1 { first.to_string() } else { format!("{first}-{}", next - 1) };
        let kernel = launch.kernel.chars().take(MAX_KERNEL_NAME).collect();
        let row =
            [numbers, shape_label(launch.grid), shape_label(launch.block), launch.dynamic_shared.to_string(), kernel];
        rows.push(row.map(|text| (text, Style::new())).into());
        first = next;
    }
    table(&rows)
}

/// `out` is where the repro was written, if one was asked for.
pub fn print_capture(captured: &Captured, out: Option<&Path>) {
    let notes = harmless(&(captured.notes.join("\n") + "\n"));
    print_sections(match out {
        Some(out) => [notes, format!("Wrote the repro. To sweep it: warpdiff run {}\n", out.display())],
        None if captured.launches.is_empty() => ["The program launches no kernel.\n".to_owned(), notes],
        None => [launch_table(&captured.launches), notes + "To turn one into a kernel repro, add --launch N.\n"],
    });
}
