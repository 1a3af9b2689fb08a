//! The emulator gives what the card gave.

use std::collections::BTreeSet;

use warpdiff_conformance::{Answers, Case};

#[track_caller]
fn assert_agree(answers: &Answers, cases: &[Case]) {
    let disagreements = answers.disagreements(cases);
    assert!(disagreements.is_empty(), "{} of {}:\n{}", disagreements.len(), cases.len(), disagreements.join("\n"));
}

#[test]
fn every_form() {
    assert_agree(&Answers::of_forms(), &Case::forms());
}

/// The forms are those that decode, so an instruction that is lost would otherwise go unnoticed.
#[test]
fn no_recorded_form_is_missing() {
    let (answers, forms) = (Answers::of_forms(), Case::forms().iter().map(Case::name).collect::<BTreeSet<_>>());
    assert_eq!(answers.names().filter(|&name| !forms.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_sample_of_random_kernels() {
    let answers = Answers::of_kernels();
    assert_agree(&answers, &answers.applicable(Case::kernels(0..60)).unwrap());
}
