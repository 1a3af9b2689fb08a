//! `warpdiff doctor`: what this machine has, what it lacks, and how to get it.

use std::io::{self, Write};
use std::process::Command;

use warpdiff_cuda::{CompileRequest, DEFAULT_TOOLKIT, Toolkit, Toolkits, conda_command, pip_command};
use warpdiff_repro::Invocation;
use warpdiff_sandbox::Sandbox;
use warpdiff_server::postgres::Installation;
use warpdiff_worker::child::{Children, host_compiler};

/// What is there, or what is lacking and how to get it.
type Finding = Result<String, String>;

/// Lacking something is no failure of this command: each line says what works without it.
pub(crate) fn run() -> anyhow::Result<()> {
    let sandbox = Sandbox::confined();
    report("sandbox", describe_sandbox(&sandbox))?;
    // Only our own probes run here, so the other checks are safe without confinement.
    let children = Children::new(sandbox.unwrap_or_else(|_| Sandbox::unconfined()), std::env::current_exe()?);

    let toolkits = Toolkits::discover();
    if toolkits.all().is_empty() {
        report("toolkit", Err(format!("none is installed; `warpdiff toolkit add {DEFAULT_TOOLKIT}` fetches one")))?;
    }
    for toolkit in toolkits.all() {
        report("toolkit", try_toolkit(&children, toolkit))?;
    }
    for finding in try_cards(&children) {
        report("GPU", finding)?;
    }
    report("g++", try_host_compiler(&children))?;
    report("pip", spell(pip_command(), "`toolkit add VERSION` needs it (`apt install python3-pip`)"))?;
    report("conda", spell(conda_command(), "only CUDA 12's nvcc needs it; install micromamba, mamba or conda"))?;
    report("Postgres", find_postgres())?;
    Ok(())
}

fn report(part: &str, finding: Finding) -> io::Result<()> {
    let (mark, text) = finding.map_or_else(|lack| ("lacking", lack), |found| ("ok", found));
    writeln!(io::stdout(), "{mark:<8} {part:<9} {text}")
}

fn describe_sandbox(sandbox: &Result<Sandbox, warpdiff_sandbox::Unavailable>) -> Finding {
    let abi = sandbox.as_ref().map_err(ToString::to_string)?.landlock_abi().unwrap_or_default();
    Ok(format!("Landlock ABI {abi} and seccomp"))
}

fn try_toolkit(children: &Children, toolkit: &Toolkit) -> Finding {
    let name = format!("{} in {}", toolkit.version(), toolkit.root().display());
    let broken = |failure| format!("{name} does not work: {failure}");
    let targets = children.targets(toolkit).map_err(broken)?;
    let (Some(oldest), Some(newest)) = (targets.first(), targets.last()) else {
        return Err(format!("{name} knows no target"));
    };
    let probe = CompileRequest::of_text("__global__ void probe() {}", &format!("sm_{newest}"));
    children.compile(toolkit, &probe).map_err(broken)?;
    if !toolkit.has_headers() {
        return Err(format!("{name} lacks some headers; `warpdiff toolkit add {}` has them", toolkit.version()));
    }
    let nvcc = if toolkit.nvcc().is_some() { "with nvcc" } else { "without nvcc, so not for whole programs" };
    Ok(format!("{name}, for sm_{oldest} to sm_{newest}, {nvcc}"))
}

fn try_cards(children: &Children) -> Vec<Finding> {
    let describe = |card: warpdiff_cuda::Card| {
        children.check_card(&card)?;
        let (major, minor) = card.cuda;
        Ok(format!("{} (sm_{}), driver {} for CUDA up to {major}.{minor}", card.name, card.sm, card.driver))
    };
    match children.cards() {
        Ok(cards) => cards.into_iter().map(describe).collect(),
        Err(why) => vec![Err(format!("{why}; cells run on the emulator only"))],
    }
}

fn try_host_compiler(children: &Children) -> Finding {
    let files = [("probe.cpp".to_owned(), "void reference() {}".into())].into();
    children.host_reference(&files, "probe.cpp")?.run(&Invocation::default())?;
    Ok(host_compiler().unwrap_or_default().display().to_string())
}

fn spell(command: Option<Command>, lack: &str) -> Finding {
    let command = command.ok_or(lack)?;
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    Ok(words.join(" "))
}

fn find_postgres() -> Finding {
    match Installation::find() {
        Ok(found) => Ok(format!("{} in {}", found.major_version, found.bin.display())),
        Err(lack) => Err(format!("{lack} Only `up` and `serve` need it.")),
    }
}
