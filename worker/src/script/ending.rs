//! What sets the end of a script's run apart from a program's.

use warpdiff_device::Code;
use warpdiff_repro::judge::{Ending, Execution, Obstacle, ObstacleKind};
use warpdiff_repro::report::{CallError, CallKind};
use warpdiff_runtime::End;

use crate::child::Card;
use crate::program::{self, HostLines, Ran};

/// The words with which a script asks what card it has.
const QUESTIONS: &str = "device_count getDeviceCount cuda.gpus capability get_device_name get_device_properties \
    getDeviceProperties is_bf16_supported get_current_target mem_get_info";
/// How far above the line that raises such a question may stand.
const LINES_ABOVE: usize = 3;

/// `text` is the script's own, and `card` is none for an emulated run.
pub(crate) fn execution(ran: &Ran, text: &str, card: Option<&Card>, lines: &HostLines) -> Result<Execution, End> {
    let (mut run, claims) = (program::execution(ran, false, card, lines)?, &ran.journal.script);
    if let (Some(it), Ending::Exited(1..)) = (claims.raised.clone(), &run.ending) {
        run.ending = Ending::Raised { message: it.message, traceback: it.traceback, file: it.file, line: it.line };
    }
    let was_rounded = claims.was_rounded || ran.observed.library_rounded;
    run.comparable = !claims.is_incomparable && !claims.was_rounded;
    // Packages ask about the device whatever the script needs, so its own questions are read from its text.
    (run.activity.asked_after, run.activity.counted_devices) = (None, false);
    run.activity.work += u64::from(card.is_some() && claims.left_card_with.is_some());
    let launches_before = run.activity.launches;
    let obstacle = |reason: &String| Obstacle { kind: ObstacleKind::Refusal, reason: reason.clone(), launches_before };
    if wants_another_card(&run, text) {
        let reason = "the script asks about the device and then leaves, so it seems to need another";
        run.obstacles.push(obstacle(&reason.to_owned()));
    } else if matches!(run.ending, Ending::Exited(2)) && ran.stderr.starts_with("usage:") {
        run.obstacles.push(obstacle(&"the script wants other arguments; give them in `argv`".to_owned()));
    }
    if let (Ending::Crashed(how), None) = (&run.ending, card) {
        run.obstacles.push(obstacle(&format!("{how}, which may be the doing of our own driver in its process")));
    }
    if run.ending != Ending::Exited(0) {
        run.obstacles.extend(claims.obstacles.iter().map(obstacle));
    }
    let may_have_compared = claims.raised.as_ref().map_or(matches!(run.ending, Ending::Exited(1..)), |it| it.is_check);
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
    let left_with = claims.left_card_with.filter(|_| card.is_some());
    run.errors.extend(left_with.and_then(Code::from_number).filter(|code| code.is_fault()).map(fault));
    Ok(run)
}

fn wants_another_card(run: &Execution, text: &str) -> bool {
    let asks = |line: &str| QUESTIONS.split_whitespace().any(|word| line.contains(word));
    match run.ending {
        Ending::Raised { line: Some(line), .. } => {
            let above: Vec<&str> = text.lines().take(line as usize).collect();
            let is_deliberate = above.last().is_some_and(|it| it.contains("assert ") || it.contains("raise "));
            let reach = if run.activity.work == 0 { above.len() } else { LINES_ABOVE + 1 };
            is_deliberate && above.into_iter().rev().take(reach).any(asks)
        }
        Ending::Exited(1..) => run.activity.work == 0 && asks(text),
        _ => false,
    }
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
