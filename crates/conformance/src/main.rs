//! Records a card's answers, and compares the emulator with them.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use warpdiff_conformance::{Answers, Assembler, Case, emulate, on_card, provenance, record};
use warpdiff_cuda::Gpu;

const USAGE: &str = "usage: warpdiff-conformance COMMAND
  record forms                print the card's answer to every form
  record kernels FIRST END    the same for random kernels, with the seeds from FIRST and below END
  check forms|kernels         emulate all that has a recorded answer, and compare
  show NAME                   print the source of a case, such as 'add.rz.f32' or 'kernel 12'
  diff NAME                   run a case on the card and the emulator, and print where they differ";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();

    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["record", "forms"] => record_in_batches(&Case::forms(), 200)?,
        ["record", "kernels", first, end] => {
            let (first, end): (u32, u32) = (first.parse().context(USAGE)?, end.parse().context(USAGE)?);
            record_in_batches(&Case::kernels(first.into()..end.into()), 10)?;
        }
        ["record-batch", ref names @ ..] => {
            let mut gpu = Gpu::open(0)?;
            for case in Case::named(names)? {
                println!("{}", record(&mut gpu, &case).with_context(|| case.name())?);
            }
        }
        ["check", "forms"] => check(&Answers::of_forms(), Case::forms())?,
        ["check", "kernels"] => {
            let answers = Answers::of_kernels();
            check(&answers, Case::named(&answers.names().collect::<Vec<_>>())?)?;
        }
        ["show", name] => print!("{}", Case::named(&[name])?[0].source()),
        ["diff", name] => diff(&Case::named(&[name])?[0])?,
        _ => bail!(USAGE),
    }
    Ok(())
}

/// A process for each batch: the driver assembles one module at a time in each, and a fault loses only one batch.
fn record_in_batches(cases: &[Case], size: usize) -> Result<()> {
    print!("{}", provenance(cases)?);
    let program = std::env::current_exe()?;
    let run = |batch: &[Case]| {
        Command::new(&program).arg("record-batch").args(batch.iter().map(Case::name)).stderr(Stdio::inherit()).output()
    };
    let mut complete = true;
    for output in cases.par_chunks(size).map(run).collect::<Vec<_>>() {
        let output = output?;
        print!("{}", String::from_utf8_lossy(&output.stdout));
        complete &= output.status.success();
    }
    ensure!(complete, "some cases were not recorded");
    Ok(())
}

fn check(answers: &Answers, all: Vec<Case>) -> Result<()> {
    let total = all.len();
    let cases = answers.applicable(all)?;
    let disagreements = answers.disagreements(&cases);
    disagreements.iter().for_each(|line| println!("{line}"));
    println!(
        "{} agree; {} skipped for want of the recorded toolkit",
        cases.len() - disagreements.len(),
        total - cases.len()
    );
    ensure!(disagreements.is_empty(), "{} disagree", disagreements.len());
    Ok(())
}

fn diff(case: &Case) -> Result<()> {
    let (mut gpu, threads, input) = (Gpu::open(0)?, case.threads(), case.input());
    let (optimized, plain) =
        (on_card(&mut gpu, case, Assembler::Optimizing)?, on_card(&mut gpu, case, Assembler::Plain)?);
    let emulated = emulate(case)?;
    let differing: Vec<_> = (0..emulated.len()).filter(|&at| [optimized[at], plain[at]] != [emulated[at]; 2]).collect();
    for &at in differing.iter().take(10) {
        let operands: Vec<_> = input.iter().skip(at % threads).step_by(threads).collect();
        println!("thread {}, result {}, from {operands:x?}", at % threads, at / threads);
        println!("  card {:x}, card at -O0 {:x}, emulator {:x}", optimized[at], plain[at], emulated[at]);
    }
    println!("{} of {} words differ", differing.len(), emulated.len());
    Ok(())
}
