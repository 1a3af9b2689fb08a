//! What sets the end of a script's run apart from a program's.

use warpdiff_device::Code;
use warpdiff_repro::judge::{Ending, Execution, Obstacle, ObstacleKind};
use warpdiff_repro::report::{CallError, CallKind};
use warpdiff_runtime::End;

use crate::child::Card;
use crate::program::{self, HostLines, Ran};

/// `card` is none for an emulated run.
pub(crate) fn execution(ran: &Ran, card: Option<&Card>, lines: &HostLines) -> Result<Execution, End> {
    let (mut run, claims) = (program::execution(ran, false, card, lines)?, &ran.journal.script);
    if let (Some(it), Ending::Exited(1..)) = (claims.raised.clone(), &run.ending) {
        run.ending = Ending::Raised { message: it.message, traceback: it.traceback, file: it.file, line: it.line };
    }
    let was_rounded = claims.was_rounded || ran.observed.library_rounded;
    run.comparable = !claims.is_incomparable && !claims.was_rounded;
    // Packages ask about the device whatever the script needs, and they leave by an exception that says why.
    (run.activity.asked_after, run.activity.counted_devices) = (None, false);
    let launches_before = run.activity.launches;
    let obstacle = |reason: &String| Obstacle { kind: ObstacleKind::Refusal, reason: reason.clone(), launches_before };
    if run.ending != Ending::Exited(0) {
        run.obstacles.extend(claims.obstacles.iter().map(obstacle));
    }
    let may_have_compared =
        claims.raised.as_ref().map_or(matches!(run.ending, Ending::Exited(1..)), |it| it.is_assertion);
    if may_have_compared && was_rounded && !claims.is_beyond_rounding {
        run.obstacles.push(obstacle(
            &"the script's check fails, but a package's arithmetic ran on the CPU, which rounds otherwise than a card, and \
              the values were not seen to differ by more than that"
                .to_owned(),
        ));
    }
    // Packages try calls that they expect to fail. What is left are those that lose work, and refused launches.
    let kept = run.suspects.iter().map(|it| it.index + 1).max().unwrap_or(0);
    let errors = std::mem::take(&mut run.errors).into_iter().enumerate();
    run.errors = errors.filter(|(at, it)| *at < kept || it.kind != CallKind::Other).map(|(_, it)| it).collect();
    if let Some(code) = claims.left_card_with.filter(|_| card.is_some()) {
        run.activity.work = 1;
        run.errors.extend(Code::from_number(code).filter(|code| code.is_fault()).map(fault));
    }
    Ok(run)
}

fn fault(code: Code) -> CallError {
    CallError {
        call: "the end of the script".to_owned(),
        cuda_error: code.runtime_name().to_owned(),
        message: code.text().to_owned(),
        kind: CallKind::Fault,
        fetched: true,
        file: None,
        line: None,
    }
}
