//! `warpdiff completions`.

use std::io::Write as _;
use std::process::ExitCode;

pub fn run(shell: clap_complete::Shell, all: clap::Command) -> anyhow::Result<ExitCode> {
    // The generators would offer hidden commands, and bash's cannot take the `__` in their names.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("warpdiff").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "warpdiff", &mut script);
    // A reader that has gone away is no failure.
    let _ = std::io::stdout().write_all(&script);
    Ok(ExitCode::SUCCESS)
}
