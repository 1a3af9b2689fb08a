//! The shell commands that build and run a standalone export. People paste them, so nothing in a repro may make them
//! run another program or write another file.

use warpdiff_repro::report::{Binary, Cell};
use warpdiff_repro::{ReproError, virtual_target};
use warpdiff_syntax::flags::{self, Flag, Role};

use crate::words::quoted;

/// Without `nvcc`, the output and the source.
pub(super) fn build_flags(cell: &Cell, given: &[Flag], is_program: bool) -> Result<Vec<String>, ReproError> {
    let asked_for = cell.log.lines().filter_map(|line| line.strip_prefix("note: built with ")?.split(',').next());
    let all: Vec<Flag> = given.iter().cloned().chain(asked_for.flat_map(flags::read_line)).collect();
    // PTX alone makes the driver assemble it, as it did for this cell.
    let target = if cell.binary == Binary::Jit { virtual_target(&cell.arch) } else { cell.arch.clone() };
    let mut words = vec![format!("-arch={target}")];
    words.extend(all.iter().all(|flag| flag.name != "std").then(|| "-std=c++17".to_owned()));
    words.extend(all.iter().all(|flag| flag.name != "device-debug").then(|| "-lineinfo".to_owned()));
    for flag in all.into_iter().filter_map(|flag| shaping(flag, is_program)) {
        if !flag.values.iter().all(|value| is_inert_in_a_shell(value, flag.role)) {
            let why = format!("nvcc would hand `{}` to a shell; put it in the source to export it", flag.text());
            return Err(ReproError::new("flags", why));
        }
        words.extend(if flag.name == "device-c" { vec!["-rdc=true".to_owned()] } else { flag.for_nvcc() });
    }
    Ok(words)
}

/// The part of a flag that shapes the program.
fn shaping(mut flag: Flag, is_program: bool) -> Option<Flag> {
    match flag.role {
        Role::Define | Role::Undefine | Role::Code | Role::Program | Role::Relocatable | Role::Assembler => {}
        Role::Library | Role::Optimizer if is_program => {}
        Role::HostCompiler => flag.values = flags::host_code_options(&flag.values),
        _ => return None,
    }
    Some(flag)
}

/// nvcc puts a macro between double quotes, and any other value into its tools' command lines as it is.
fn is_inert_in_a_shell(value: &str, role: Role) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=+.".contains(letter);
    match role {
        Role::Define if value.contains(['"', '\\']) => value.chars().all(|it| is_plain(it) || "\" /:".contains(it)),
        Role::Define => !value.contains(['$', '`']),
        _ => value.chars().all(is_plain),
    }
}

/// As a line of the heading.
pub(super) fn line(commands: &[&[String]]) -> Result<String, ReproError> {
    if commands.concat().iter().any(|word| word.contains(char::is_control)) {
        return Err(ReproError::new("flags", "a flag or an argument holds a control character"));
    }
    let spelled = |words: &&[String]| words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    Ok(format!("//   {}\n", commands.iter().map(spelled).collect::<Vec<_>>().join(" && ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn built(line: &str) -> Result<String, ReproError> {
        let cell = Cell { arch: "sm_90".to_owned(), ..Cell::default() };
        Ok(build_flags(&cell, &flags::read_line(line), true)?[3..].join(" "))
    }

    #[test]
    fn the_command_keeps_what_shapes_the_program_and_runs_nothing_else() {
        let kept = built("-DA=3,B=2 --default-stream per-thread -ccbin x -run -Xcompiler -fopenmp,-fplugin=x -o y -dc");
        let wanted = "--define-macro=A=3,B=2 --default-stream=per-thread --compiler-options=-fopenmp -rdc=true";
        assert_eq!(kept.unwrap(), wanted);
        for hostile in ["'-DA=$(x)'", r#"'-DA=";x;"'"#, "-Xptxas '-v;x'", "'-lx;y'", "-Xptxas -o,/x"] {
            assert!(built(hostile).is_err(), "{hostile}");
        }
    }
}
