//! `warpdiff admin recheck` and `changes`: the open repros, tried with a toolkit that was added.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use warpdiff_protocol::fleet::LONG_POLL;
use warpdiff_server::{Recheck, Rechecked, Server};

use super::say;

/// A worker tells of a new toolkit when its poll ends.
const ANNOUNCEMENT_PATIENCE: Duration = LONG_POLL.saturating_add(Duration::from_secs(5));

#[derive(clap::Args)]
pub struct StartArgs {
    /// A toolkit that a worker has, such as 13.5
    #[arg(value_parser = version)]
    toolkit: String,
    /// Drop the repros that are still waiting for it
    #[arg(long)]
    stop: bool,
}

#[derive(clap::Args)]
pub struct ChangesArgs {
    /// [default: that of the last recheck]
    #[arg(value_parser = version)]
    toolkit: Option<String>,
    /// Also list those that did not change, or could not be tested
    #[arg(long)]
    all: bool,
    /// Print every repro as JSON
    #[arg(long)]
    json: bool,
    /// What links start with
    #[arg(long, value_name = "URL", env = "WARPDIFF_PUBLIC_URL", default_value = "", hide_default_value = true)]
    public_url: String,
}

fn version(text: &str) -> Result<String, &'static str> {
    let is_version = text.split('.').all(|part| part.parse::<u32>().is_ok());
    is_version.then(|| text.to_owned()).ok_or("give a version of CUDA, such as 13.5")
}

pub(super) async fn start(server: &Server, args: StartArgs) -> anyhow::Result<Result<(), String>> {
    let name = args.toolkit;
    if args.stop {
        say(format_args!("Repros that were still waiting, and are dropped: {}.", server.stop_recheck(&name).await?));
        return Ok(Ok(()));
    }
    let (began, mut found) = (Instant::now(), server.find_toolkit(&name).await?);
    if found.is_none() {
        eprintln!("Waiting for a worker to tell of toolkit {name}.");
    }
    while found.is_none() && began.elapsed() < ANNOUNCEMENT_PATIENCE {
        tokio::time::sleep(Duration::from_millis(250)).await;
        found = server.find_toolkit(&name).await?;
    }
    let Some(toolkit) = found else {
        return Ok(Err(format!("no connected worker has toolkit {name}; run `warpdiff toolkit add {name}` on one")));
    };
    let added = server.start_recheck(&toolkit).await?;
    say(format_args!(
        "Open repros to be tried with CUDA {toolkit}: {added}. `warpdiff admin changes` shows the results."
    ));
    Ok(Ok(()))
}

pub(super) async fn changes(server: &Server, args: ChangesArgs) -> anyhow::Result<Result<(), String>> {
    let Some(recheck) = server.recheck(args.toolkit.as_deref()).await? else {
        return Ok(Err("there is no such recheck; `warpdiff admin recheck VERSION` starts one".to_owned()));
    };
    if args.json {
        say(serde_json::to_string_pretty(&recheck)?);
        return Ok(Ok(()));
    }
    let Recheck { toolkit, repros } = &recheck;
    let mut groups: BTreeMap<(bool, String), Vec<&Rechecked>> = BTreeMap::new();
    for repro in repros {
        let outcome = repro.outcome.as_deref().unwrap_or("waiting").replace('_', " ");
        groups.entry((!repro.changed, outcome)).or_default().push(repro);
    }
    let counts: Vec<String> =
        groups.iter().map(|((_, outcome), repros)| format!("{outcome} {}", repros.len())).collect();
    say(format_args!("CUDA {toolkit}: {}", counts.join(", ")));
    // Titles and headlines are strangers' text, which must not steer the terminal.
    let plain = |text: &str| text.replace(char::is_control, " ");
    for ((_, outcome), repros) in groups.iter().filter(|((is_same, _), _)| args.all || !is_same) {
        say(format_args!("\n{outcome}:"));
        for repro in repros {
            let run = repro.run.as_ref().map(|run| format!("/runs/{run}")).unwrap_or_default();
            say(format_args!("  {}", plain(&repro.title)));
            repro.detail.iter().for_each(|detail| say(format_args!("    {}", plain(detail))));
            say(format_args!("    {}/r/{}{run}", args.public_url.trim_end_matches('/'), repro.id));
        }
    }
    Ok(Ok(()))
}
