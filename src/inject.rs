//! `warpdiff inject`.

use std::ops::ControlFlow;
use std::process::ExitCode;

use warpdiff_repro::inject::{Campaign, FaultModel};

use crate::run::Local;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    local: Local,
    /// How many injections
    #[arg(long, default_value_t = Campaign::default().count)]
    count: u64,
    /// The same seed gives the same campaign
    #[arg(long, default_value_t = Campaign::default().seed)]
    seed: u64,
    /// one_bit, two_bits, random or zero [default: each in turn]
    #[arg(long)]
    model: Option<FaultModel>,
    /// One of the repro's block shapes [default: each in turn]
    #[arg(long, value_name = "SHAPE")]
    block: Option<String>,
    /// Run only the injection of this index; give the campaign's other options again
    #[arg(long, value_name = "INDEX")]
    replay: Option<u64>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (repro, machine, options) = args.local.open()?;
    let mut campaign = Campaign::default();
    (campaign.count, campaign.seed, campaign.model) = (args.count, args.seed, args.model);
    (campaign.block, campaign.replay) = (args.block, args.replay);
    let mut bar = terminal::Bar::new("injections");
    let report = machine.inject_with(&repro, &campaign, &options, &mut |done, total| {
        bar.show(done, total);
        ControlFlow::Continue(())
    });
    drop(bar);
    if args.local.json {
        terminal::print_json(&report?)?;
    } else {
        terminal::print_campaign(&report?);
    }
    Ok(ExitCode::SUCCESS)
}
