//! `warpdiff doctor`: what this machine has, what it lacks, and how to get it.

use std::io::{self, Write};
use std::process::Command;

use warpdiff_cuda::{
    Card, CompileRequest, Environment, Fit, Toolkit, Toolkits, Version, conda_command, pip_command, release_for,
};
use warpdiff_repro::{Invocation, Signature};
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

    let (toolkits, cards) = (Toolkits::discover(), children.cards());
    let first_card = cards.as_ref().ok().and_then(|cards| cards.first());
    if let Some(release) = toolkits.lacking(first_card).filter(|_| toolkits.all().is_empty()) {
        report("toolkit", Err(format!("none is installed; `warpdiff toolkit add {release}` fetches one")))?;
    }
    for toolkit in toolkits.all() {
        report("toolkit", try_toolkit(&children, toolkit))?;
    }
    let versions: Vec<Version> = toolkits.all().iter().map(Toolkit::version).collect();
    for card in cards.iter().flatten() {
        report("GPU", try_card(&children, card))?;
        for finding in cross_check(&versions, card.sm, card.cuda) {
            report("GPU", finding)?;
        }
    }
    if let Err(why) = &cards {
        report("GPU", Err(format!("{why}; cells run on the emulator only")))?;
    }
    report("g++", try_host_compiler(&children))?;
    let environments = Environment::names();
    if environments.is_empty() {
        report("Python", Err("no environment is installed, for scripts; `warpdiff env add` fetches one".to_owned()))?;
    }
    for name in environments {
        report("Python", try_environment(&name, &toolkits))?;
    }
    report("pip", spell(pip_command(), "`toolkit add VERSION` and `env add` need it (`apt install python3-pip`)"))?;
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

fn try_environment(name: &str, toolkits: &Toolkits) -> Finding {
    let environment = Environment::find(name);
    let environment = environment.map_err(|why| format!("{name}: {why}; `warpdiff env remove {name}` forgets it"))?;
    let described = format!("{name}: {}", crate::environment::describe(&environment));
    match environment.cuda_major().map(|major| major.to_string()) {
        Some(major) if toolkits.find(&major).is_none() => {
            Err(format!("{described} is built for CUDA {major}; `warpdiff toolkit add {major}` fetches that"))
        }
        _ if !environment.has_headers() => {
            Err(format!("{described} has no Python.h, which Triton and extensions need (`apt install python3-dev`)"))
        }
        _ => Ok(described),
    }
}

fn try_card(children: &Children, card: &Card) -> Finding {
    children.check_card(card)?;
    let (major, minor) = card.cuda;
    Ok(format!("{} (sm_{}), driver {} for CUDA up to {major}.{minor}", card.name, card.sm, card.driver))
}

/// Holds the toolkits against one card and its driver.
fn cross_check(toolkits: &[Version], sm: u32, driver: (u32, u32)) -> Vec<Finding> {
    let with = |fit: Fit| {
        let fitting = toolkits.iter().filter(|&&version| Fit::of(version, sm, driver) == fit);
        Some(fitting.map(Version::to_string).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    };
    let best =
        with(Fit::Full).map(|names| format!("runs what {names} builds")).ok_or_else(|| match release_for(sm, driver) {
            Some(release) => {
                format!("no installed toolkit suits it; `warpdiff toolkit add {release}` fetches the best")
            }
            None => "the card or its driver is too old for any toolkit that can be fetched".to_owned(),
        });
    let lacks = [
        with(Fit::OwnTargetOnly)
            .map(|names| format!("runs only the card's own target from {names}; a newer driver runs the others")),
        with(Fit::DriverTooOld).map(|names| format!("runs nothing from {names}, which needs a newer driver")),
        with(Fit::CardTooOld).map(|names| format!("runs nothing from {names}, which no longer knows sm_{sm}")),
    ];
    [best].into_iter().chain(lacks.into_iter().flatten().map(Err)).collect()
}

fn try_host_compiler(children: &Children) -> Finding {
    let files = [("probe.cpp".to_owned(), "void reference() {}".into())].into();
    children.host_reference(&files, "probe.cpp")?.run(&Invocation::default(), &Signature::default())?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolkits_are_held_against_the_card_and_its_driver() {
        let toolkits = [(12, 4), (13, 0)].map(|(major, minor)| Version { major, minor, patch: 1 });
        let lines = |sm, driver| format!("{:?}", cross_check(&toolkits, sm, driver));
        assert_eq!(lines(90, (13, 0)), r#"[Ok("runs what 12.4.1, 13.0.1 builds")]"#);
        assert!(lines(61, (13, 0)).contains("nothing from 13.0.1, which no longer knows sm_61"));
        let old_driver = lines(86, (12, 2));
        let wanted = ["toolkit add 12.2", "own target from 12.4.1", "13.0.1, which needs a newer driver"];
        assert!(wanted.iter().all(|words| old_driver.contains(words)), "{old_driver}");
    }
}
