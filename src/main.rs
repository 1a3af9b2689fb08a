//! The `warpdiff` command.

mod capture;
mod changes;
mod completions;
mod doctor;
mod environment;
mod exec;
mod folder;
mod import;
mod inject;
mod library;
mod run;
mod sarif;
mod service;
mod terminal;
mod toolkit;
mod tools;
mod triage;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use warpdiff_cuda::{EnvironmentError, ToolkitError};
use warpdiff_repro::{Limits, ReproError};
use warpdiff_worker::SweepError;

const BAD_INPUT: u8 = 2;
/// `git bisect run` skips a commit that ends so.
const OUR_FAILURE: u8 = 125;

/// Reproduces GPU bug reports: sweeps a CUDA kernel across targets, toolkits and block sizes
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 not reproduced, 1 reproduced, 2 bad input, 125 inconclusive or our failure."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Change limits, as in source=32MiB,cells=8192
    #[arg(long, global = true, env = "WARPDIFF_LIMITS", value_name = "NAME=VALUE,..")]
    limits: Option<Limits>,
}

#[derive(Subcommand)]
enum Command {
    /// Start the database, the server and one worker on this machine
    Up(service::up::Args),
    /// Start the server alone, on the database at DATABASE_URL
    Serve(service::serve::Args),
    /// Do a server's jobs on this machine, with the token in WARPDIFF_WORKER_TOKEN
    Worker(service::worker::Args),
    /// Make and revoke tokens, and take repros down
    Admin(service::admin::Args),
    /// Run one repro on a server, and print its link
    Submit(service::submit::Args),
    /// Run one repro here, with no server
    Run(run::Args),
    /// Run the repro in a GitHub issue, and print or post the answer
    Triage(triage::Args),
    /// Run your own command, such as pytest, on the emulated device and under its checkers
    Exec(exec::Args),
    /// Run a repro and its edited copy, and say which faults went, stayed or are new
    Compare(tools::compare::Args),
    /// Find where along one axis a repro breaks or is fixed
    Bisect(tools::bisect::Args),
    /// Write a smaller repro with the same fault
    Reduce(tools::reduce::Args),
    /// List a cell's PTX and SASS, or compare the nearest good and bad cells
    Code(tools::code::Args),
    /// Run a repro, and write Markdown, JUnit, a buffer, an archive or a standalone .cu
    Export(tools::export::Args),
    /// Make a repro.toml of a source, a script, an issue, an archive or a Compiler Explorer state
    Import(import::Args),
    /// List a program's launches, or turn one into a kernel repro with its real arguments
    Capture(capture::Args),
    /// Corrupt one PTX instruction's result a run, on the emulator, and sort the outcomes
    Inject(inject::Args),
    /// List, fetch and register CUDA toolkits
    Toolkit(toolkit::Args),
    /// List and fetch versions of CCCL and CUTLASS
    Library(library::Args),
    /// List, fetch and remove the Python environments that scripts run in
    Env(environment::Args),
    /// Show what this machine has, what it lacks, and how to get it
    Doctor,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = "__child", hide = true)]
    Child { kind: String },
}

fn main() -> ExitCode {
    let Cli { command, limits } = Cli::parse();
    limits.unwrap_or_default().install();
    let execute = || match command {
        Command::Up(args) => service::up::run(args),
        Command::Serve(args) => service::serve::run(args),
        Command::Worker(args) => service::worker::run(args),
        Command::Admin(args) => service::admin::run(args),
        Command::Submit(args) => service::submit::run(args),
        Command::Run(args) => run::run(args),
        Command::Triage(args) => Ok(triage::run(args)),
        Command::Exec(args) => exec::run(args),
        Command::Compare(args) => tools::compare::run(args),
        Command::Bisect(args) => tools::bisect::run(args),
        Command::Reduce(args) => tools::reduce::run(args),
        Command::Code(args) => tools::code::run(args),
        Command::Export(args) => tools::export::run(args),
        Command::Import(args) => import::run(args),
        Command::Capture(args) => capture::run(args),
        Command::Inject(args) => inject::run(args),
        Command::Toolkit(args) => toolkit::run(args).map(|()| ExitCode::SUCCESS),
        Command::Library(args) => library::run(args).map(|()| ExitCode::SUCCESS),
        Command::Env(args) => environment::run(args).map(|()| ExitCode::SUCCESS),
        Command::Doctor => doctor::run().map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => completions::run(shell, <Cli as clap::CommandFactory>::command()),
        Command::Child { kind } => Ok(warpdiff_worker::child_main(&kind)),
    };
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(execute)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            terminal::print_error(&error);
            let is_bad_input = error.is::<ReproError>()
                || error.downcast_ref().is_some_and(ToolkitError::is_bad_input)
                || error.downcast_ref().is_some_and(EnvironmentError::is_bad_input)
                || matches!(error.downcast_ref(), Some(SweepError::Rejected(_)));
            ExitCode::from(if is_bad_input { BAD_INPUT } else { OUR_FAILURE })
        }
        Err(_) => ExitCode::from(OUR_FAILURE),
    }
}
