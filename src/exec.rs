//! `warpdiff exec`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use anstream::{eprint, eprintln};
use serde_json::json;
use warpdiff_cuda::{DEFAULT_TOOLKIT, Toolkits};
use warpdiff_repro::report::Level;
use warpdiff_repro::{ReproError, arch_number};
use warpdiff_worker::{ExecOptions, Executed, not_installed};

use crate::sarif;
use crate::terminal::{self, harmless};

const FOUND: u8 = 1;
const SIGNALLED: i32 = 128;

#[derive(clap::Args)]
pub struct Args {
    /// The target that the emulated device presents
    #[arg(long, default_value = "sm_90")]
    arch: String,
    /// The toolkit whose version the driver has, and whose nvcc is used if the command finds none
    #[arg(long, default_value = DEFAULT_TOOLKIT)]
    toolkit: String,
    /// Turn the checkers off
    #[arg(long)]
    no_checks: bool,
    /// Never download a toolkit
    #[arg(long, env = "WARPDIFF_NO_FETCH", value_parser = clap::builder::FalseyValueParser::new())]
    no_fetch: bool,
    /// Also write the result to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<std::path::PathBuf>,
    /// Also write the findings to this file, as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<std::path::PathBuf>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if !arch_number(&args.arch).is_some_and(|sm| (50..200).contains(&sm)) {
        return Err(ReproError::new("arch", format!("`{}` is no target such as sm_90", args.arch)).into());
    }
    let toolkit = match Toolkits::discover().find(&args.toolkit) {
        Some(found) => found.clone(),
        None if args.no_fetch => anyhow::bail!(not_installed(&args.toolkit)),
        None => Toolkits::fetch(&args.toolkit, &mut |line| eprintln!("{line}"))?,
    };
    let options = ExecOptions { toolkit: &toolkit, arch: &args.arch, checks: !args.no_checks };
    let executed = warpdiff_worker::exec(&args.command[0], &args.command[1..], &options)?;
    let Executed { status, launches, findings, failures, gaps, notes } = &executed;
    let status = status.code().unwrap_or(SIGNALLED + status.signal().unwrap_or(0));
    if let Some(path) = &args.json {
        let result = json!({
            "engine": "emulator", "arch": args.arch, "exit_status": status, "launches": launches, "findings": findings,
            "failures": failures, "unsupported": gaps, "notes": notes,
        });
        std::fs::write(path, serde_json::to_vec_pretty(&result)?)?;
    }
    for finding in findings {
        eprint!("\n{}", terminal::render_finding(finding, &[], &|file| std::fs::read(file).ok().map(Into::into)));
    }
    let is_shown = |failure: &&String| findings.iter().any(|finding| failure.contains(&finding.message));
    let others = &failures.iter().filter(|it| !is_shown(it)).cloned().collect();
    for (label, lines) in [("fault", others), ("unsupported", gaps), ("note", notes)] {
        lines.iter().for_each(|line| eprintln!("{label}: {}", harmless(line)));
    }
    if let Some(out) = &args.sarif {
        let unchecked = [
            (args.no_checks, "the checkers were off".to_owned()),
            (*launches == 0, "the command launched no kernel".to_owned()),
            (status != 0 && findings.is_empty(), format!("the command ended with status {status}")),
        ];
        let unchecked = unchecked.into_iter().filter_map(|(holds, gap)| holds.then_some(gap));
        let (faults, gaps) = (others.iter().collect(), gaps.iter().cloned().chain(unchecked).collect());
        sarif::write_exec(out, sarif::Execution { command: &args.command, arch: &args.arch, findings, faults, gaps })?;
    }
    let errors = findings.iter().filter(|it| it.level == Level::Error).count();
    let checked = if args.no_checks { "no checks".to_owned() } else { format!("errors found: {errors}") };
    eprintln!("warpdiff: launches on the CPU emulator as {}: {launches}; {checked}", args.arch);
    Ok(ExitCode::from(match status {
        _ if errors > 0 || !failures.is_empty() => FOUND,
        _ if !gaps.is_empty() => crate::OUR_FAILURE,
        status => status as u8,
    }))
}
