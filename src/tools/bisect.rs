//! `warpdiff bisect`.

use std::process::ExitCode;

use warpdiff_tools::bisect::Request;

use super::{ReproArgs, progress_bar};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// toolkit, arch, flags, block, cccl, cutlass, a param's name or, for a script, a package's
    #[arg(long)]
    axis: String,
    /// The low end [default: the oldest toolkit or target that can be had, or the repro's lowest value]
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    from: Option<String>,
    /// The high end
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    to: Option<String>,
    /// Try only these, in this order; give it once for each
    #[arg(long = "value", value_name = "VALUE", allow_hyphen_values = true)]
    values: Vec<String>,
    /// Try every value, and infer none
    #[arg(long)]
    every: bool,
    /// How sure a pass must be where the failure is flaky
    #[arg(long, default_value_t = Request::default().confidence)]
    confidence: f64,
    /// Stop after this long, with what is known by then
    #[arg(long, default_value_t = Request::default().seconds)]
    seconds: u64,
    #[command(flatten)]
    subject: ReproArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (repro, machine, mut options) = args.subject.open()?;
    options.fetch_packages = true;
    let mut request = Request::default();
    (request.axis, request.from, request.to, request.values) = (args.axis, args.from, args.to, args.values);
    (request.every, request.confidence, request.seconds) = (args.every, args.confidence, args.seconds);
    let found = machine.bisect(&repro, &request, &options, &mut progress_bar())?;
    if args.subject.local.json {
        terminal::print_json(&found)?;
    } else {
        terminal::print_bisection(&found);
    }
    Ok(ExitCode::SUCCESS)
}
