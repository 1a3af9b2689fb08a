//! A card's answers as text: `# key: value` lines that say what gave them, then a hash and a name for each case.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use warpdiff_cuda::Gpu;

use crate::case::toolkit;
use crate::{Assembler, Case, emulate, on_card};

/// Follows the name of a kernel whose optimised cubin gave another output than the one recorded.
const MISCOMPILED: &str = "miscompiled";

pub struct Answers {
    toolkit: Option<&'static str>,
    hashes: BTreeMap<&'static str, &'static str>,
}

fn hash(output: &[u64]) -> String {
    let bytes: Vec<u8> = output.iter().flat_map(|word| word.to_le_bytes()).collect();
    blake3::hash(&bytes).to_hex()[..12].to_owned()
}

/// The lines that say what would answer `cases` on this machine.
pub fn provenance(cases: &[Case]) -> Result<String> {
    let card = warpdiff_cuda::cards()?.into_iter().next().context("there is no card")?;
    ensure!(card.sm == 90, "the cases are for sm_90, and this card is sm_{}", card.sm);
    let mut text = format!("# card: {}\n# driver: {}\n", card.name, card.driver);
    if let [Case::Kernel(_), ..] = cases {
        writeln!(text, "# toolkit: {}", toolkit()?.version())?;
    }
    Ok(text)
}

/// The card's line for `case`. A kernel's answer is that of the unoptimised assembler.
pub fn record(gpu: &mut Gpu, case: &Case) -> Result<String> {
    let optimized = hash(&on_card(gpu, case, Assembler::Optimizing)?);
    let plain = match case {
        Case::Form(_) => optimized.clone(),
        Case::Kernel(_) => hash(&on_card(gpu, case, Assembler::Plain)?),
    };
    let note = if plain == optimized { String::new() } else { format!("\t{MISCOMPILED}") };
    Ok(format!("{plain}\t{}{note}", case.name()))
}

impl Answers {
    pub fn of_forms() -> Answers {
        Answers::parse(include_str!("../answers/forms.tsv"))
    }

    pub fn of_kernels() -> Answers {
        Answers::parse(include_str!("../answers/kernels.tsv"))
    }

    fn parse(text: &'static str) -> Answers {
        let entry =
            |line: &'static str| line.split_once('\t').and_then(|(hash, rest)| Some((rest.split('\t').next()?, hash)));
        let toolkit = text.lines().find_map(|line| line.strip_prefix("# toolkit: "));
        Answers { toolkit, hashes: text.lines().filter_map(entry).collect() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.hashes.keys().copied()
    }

    /// Drops the kernels that depend on their toolkit's libdevice, unless our toolkit is the recorded one.
    pub fn applicable(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        if let Some(recorded) = self.toolkit
            && toolkit()?.version().to_string() != recorded
        {
            cases.retain(|case| !matches!(case, Case::Kernel(kernel) if kernel.uses_library()));
        }
        Ok(cases)
    }

    /// Emulates `cases`, and gives a line for each whose output is not the card's in every bit.
    pub fn disagreements(&self, cases: &[Case]) -> Vec<String> {
        let check = |case: &Case| {
            let recorded = self.hashes.get(case.name().as_str()).context("no answer is recorded")?;
            ensure!(hash(&emulate(case)?) == *recorded, "the output is not the card's");
            Ok(())
        };
        cases.par_iter().filter_map(|case| Some(format!("{}: {}", case.name(), check(case).err()?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_or_missing_answer_is_a_disagreement() {
        let answers = Answers::parse("# card: none\n000000000000\tadd.s32\n");
        assert_eq!(
            answers.disagreements(&Case::named(&["add.s32", "sub.s32"]).unwrap()),
            ["add.s32: the output is not the card's", "sub.s32: no answer is recorded"]
        );
    }
}
