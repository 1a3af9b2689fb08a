//! Whether a program fails on the emulator only because of how our cuBLAS, cuFFT or cuRAND rounds.
//!
//! It runs again with the results rounded in other ways that a card might. A fault of its own outweighs all of those, so
//! it then fails as before, and says nearly the same about it.

use super::execution::Execution;
use super::line::Line;
use super::reference::Reference;
use crate::judge::plan::{Trial, Variation};
use crate::judge::{Inquiry, Pending, all};
use crate::report::Engine;

pub(super) const OTHER_ROUNDINGS: usize = 3;
/// How far a count of wrong elements, or the size of an error, may move and still be the same failure.
const MARGIN: f64 = 0.1;

impl Inquiry<'_> {
    /// The reason why a failed run is no evidence, if rounding is one.
    pub(super) fn blame_rounding(&self, trial: &Trial, run: &Execution) -> Result<Option<String>, Pending> {
        if trial.engine != Engine::Emulator || !run.rounded || run.failure().is_none() {
            return Ok(None);
        }
        let others = all((0..OTHER_ROUNDINGS).map(|index| self.rerun(trial, Variation::Rounded(index))))?;
        let retimed = self.rerun(trial, Variation::SlowHost)?.unwrap_or(run);
        let fails_alike = |other: &Execution| {
            let texts = [Execution::printed, |it: &Execution| it.stderr.clone()];
            other.failure().is_some() && texts.iter().all(|text| says_alike(&text(run), &text(other), &text(retimed)))
        };
        Ok((!others.into_iter().all(|other| other.is_some_and(fails_alike))).then(|| {
            "the program's check fails, but that may depend on how NVIDIA's libraries round, which only a card can tell"
                .to_owned()
        }))
    }

    /// For a program whose own check fails on a card and passes on the emulator: whether rounding alone can fail it there.
    pub(super) fn is_sensitive(&self, trial: &Trial, run: &Execution, reference: &Reference) -> Result<bool, Pending> {
        let passes = reference.execution.rounded && reference.execution.failure().is_none();
        if trial.engine != Engine::Gpu || !passes || run.failure().is_none() || run.failing_call().is_some() {
            return Ok(false);
        }
        let others = all((0..OTHER_ROUNDINGS).map(|index| self.rerun(&reference.trial, Variation::Rounded(index))))?;
        Ok(others.into_iter().flatten().any(|other| other.ending == run.ending))
    }
}

/// A line that differs in `retimed` is free to.
fn says_alike(usual: &str, other: &str, retimed: &str) -> bool {
    let [usual, other, retimed] = [usual, other, retimed].map(|text| Line::all(text, &[]));
    let is_near = |(one, other): (&&str, &&str)| match (one.parse::<f64>(), other.parse::<f64>()) {
        (Ok(a), Ok(b)) if a.is_finite() && b.is_finite() => (a - b).abs() <= MARGIN * a.abs().max(b.abs()),
        _ => one == other,
    };
    let unlike = (0..usual.len().min(other.len())).filter(|&at| {
        let is_alike =
            usual[at].shape == other[at].shape && usual[at].numbers.iter().zip(&other[at].numbers).all(is_near);
        !is_alike && retimed.get(at).is_none_or(|line| line.text == usual[at].text)
    });
    // In a long listing some numbers are near zero, where any change is a large one.
    let unlike = unlike.count() + usual.len().abs_diff(other.len());
    unlike == 0 || usual.len() > 100 && unlike as f64 <= MARGIN * usual.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gross_error_outweighs_rounding_and_a_fine_one_does_not() {
        let is_alike = |usual, other| says_alike(usual, other, usual);
        assert!(is_alike("4090 wrong, at most by 3.5201", "4091 wrong, at most by 3.5213"));
        assert!(!is_alike("3 wrong", "10 wrong") && !is_alike("error 1.2e-07", "error 8e-06"));
        assert!(!is_alike("FAIL", "FAIL\nFAIL") && says_alike("2 ms\nFAIL", "3 ms\nFAIL", "900 ms\nFAIL"));
    }
}
