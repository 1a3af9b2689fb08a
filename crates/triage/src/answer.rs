//! Chooses what to run, runs it, and keeps the results that the comment is written from.

use warpdiff_repro::report::{FindingKind, Level, Status, Verdict};
use warpdiff_repro::{Report, Repro, Selection, version_order};
use warpdiff_tools::fix::{self, Comparison, Outcome, Run};

use crate::copies::{self, EditedCopy};
use crate::reading::{Reading, Version, with_fields};

/// Versions that are tried as the report: the first ones, and the last.
const MAX_VERSIONS: usize = 3;
/// No older one can be fetched.
const OLDEST_TOOLKIT: &str = "11.7";
/// A report mentions an exception if it has its name, or this many letters from the start of its message.
const QUOTED: usize = 30;

pub struct Ran {
    pub report: Report,
    /// Its page, as a plain address.
    pub link: Option<String>,
    /// The page that holds it against its original.
    pub comparison_link: Option<String>,
}

pub trait Runner {
    /// A failure of ours, which says nothing about the report and is not posted.
    type Error;

    /// The inner error says why this repro was refused or stopped. `original` is what it is an edited copy of.
    fn run(&mut self, repro: &Repro, original: Option<&Ran>) -> Result<Result<Ran, String>, Self::Error>;
}

pub(crate) struct Attempt<'a> {
    pub version: &'a Version,
    /// With the reporter's toolkit, if that was to be had.
    pub repro: Repro,
    pub result: Result<Ran, String>,
}

impl Attempt<'_> {
    pub fn verdict(&self) -> Verdict {
        self.result.as_ref().map_or(Verdict::Inconclusive, |ran| ran.report.verdict)
    }
}

pub(crate) struct Fix {
    pub copy: EditedCopy,
    pub result: Result<(Ran, Comparison), String>,
}

pub struct Answer<'a> {
    pub(crate) reading: &'a Reading<'a>,
    /// The version that speaks for the report. None if the thread has none.
    pub(crate) chosen: Option<Attempt<'a>>,
    pub(crate) others: Vec<Attempt<'a>>,
    pub(crate) fix: Option<Fix>,
}

impl<'a> Answer<'a> {
    pub fn new<R: Runner>(reading: &'a Reading<'a>, runner: &mut R) -> Result<Self, R::Error> {
        let mut attempts: Vec<Attempt> = Vec::new();
        for version in candidates(reading) {
            attempts.push(attempt(reading, version, runner)?);
            if attempts.last().is_some_and(|it| it.verdict() == Verdict::Reproduced) {
                break;
            }
        }
        // Someone else's code that passes is likelier to be a fix than the report.
        let is_own = |it: &Attempt| reading.is_reporters(it.version.post);
        let position = (attempts.iter().position(|it| it.verdict() == Verdict::Reproduced))
            .or_else(|| attempts.iter().position(|it| it.verdict() == Verdict::NotReproduced && is_own(it)))
            .or_else(|| attempts.iter().rposition(is_own))
            .or((!attempts.is_empty()).then_some(0));
        let chosen = position.map(|at| attempts.remove(at));
        let mut fix = None;
        if let Some(Attempt { version, repro, result: Ok(before) }) = &chosen
            && before.report.verdict == Verdict::Reproduced
            && let Some(copy) = copies::latest(reading, version.post, repro)
        {
            let result = runner.run(&copy.repro, Some(before))?.map(|after| {
                let original = Run { repro, report: &before.report };
                let comparison = fix::compare(original, Run { repro: &copy.repro, report: &after.report });
                (after, comparison)
            });
            fix = Some(Fix { copy, result });
        }
        Ok(Self { reading, chosen, others: attempts, fix })
    }

    /// None if the thread holds nothing to run.
    pub fn verdict(&self) -> Option<Verdict> {
        self.chosen.as_ref().map(Attempt::verdict)
    }

    /// None if no edited copy was run.
    pub fn outcome(&self) -> Option<Outcome> {
        Some(self.fix.as_ref()?.result.as_ref().map_or(Outcome::Undecided, |(_, comparison)| comparison.outcome))
    }
}

/// Those of the reporter and the maintainers, or else anyone's. A bare kernel after a whole program only corrects it.
fn candidates<'a>(reading: &'a Reading) -> Vec<&'a Version> {
    let is_trusted = |it: &Version| reading.is_reporters(it.post) || reading.thread.posts[it.post].is_maintainer;
    let has_trusted = reading.versions.iter().any(is_trusted);
    let mut found: Vec<&Version> = Vec::new();
    for version in reading.versions.iter().filter(|it| is_trusted(it) || !has_trusted) {
        let is_excerpt = !version.repro.is_program() && found.iter().any(|it| it.repro.is_program());
        found.extend((!is_excerpt).then_some(version));
    }
    if found.len() > MAX_VERSIONS {
        found.drain(MAX_VERSIONS - 1..found.len() - 1);
    }
    found
}

/// With the reporter's toolkit. If no cell runs with that, with the default one.
fn attempt<'a, R: Runner>(reading: &Reading, version: &'a Version, runner: &mut R) -> Result<Attempt<'a>, R::Error> {
    let mut toolkits = reading.environment(version.post).toolkits;
    toolkits.retain(|it| version_order(it).0 >= version_order(OLDEST_TOOLKIT).0 || it == "11");
    let plain = &version.repro;
    // A script's packages bring their own.
    if !toolkits.is_empty() && !plain.is_script() && plain.axes().toolkits == Selection::Default {
        let repro = with_fields(plain, [("toolkit", toolkits.into())]);
        let result = runner.run(&repro, None)?;
        let never_ran = |ran: &Ran| {
            ran.report
                .cells
                .iter()
                .all(|it| matches!(it.status, Status::Skipped | Status::Unsupported) && it.run_ms.is_none())
        };
        if !result.as_ref().is_ok_and(never_ran) {
            return Ok(Attempt { version, repro, result });
        }
    }
    let result = runner.run(plain, None)?.map(|ran| Ran { report: held_to_thread(ran.report, reading), ..ran });
    Ok(Attempt { version, repro: plain.clone(), result })
}

/// An old script often fails with today's packages before it reaches the bug. That is no reproduction of the report.
fn held_to_thread(mut report: Report, reading: &Reading) -> Report {
    let errors: Vec<_> = report.findings.iter().filter(|finding| finding.level == Level::Error).collect();
    let [exception] = errors[..] else { return report };
    let name = exception.variable.as_deref().and_then(|name| name.rsplit('.').next()).unwrap_or_default();
    let words: String = exception.message.split_once(": ").map_or(name, |(_, it)| it).chars().take(QUOTED).collect();
    let mentions = |text: &str| text.contains(name) || text.contains(&words);
    let is_mentioned = reading.thread.posts.iter().any(|post| {
        let attached = post.attachments.iter().filter_map(|it| it.contents.as_ref().ok());
        mentions(post.text()) || attached.map(|bytes| bytes.text()).any(|text| mentions(&text))
    });
    let is_all =
        report.cells.iter().enumerate().all(|(at, it)| !it.status.is_failure() || exception.cells.contains(&at));
    let is_check = name == "AssertionError";
    if report.verdict == Verdict::Reproduced
        && exception.kind == FindingKind::Exception
        && is_all
        && !is_check
        && !is_mentioned
    {
        report.headline = format!("The script raises `{name}` here, which the report does not mention.");
        report.explanation = Some("That may be another problem, such as a change in one of its packages.".to_owned());
        (report.verdict, report.cause) = (Verdict::Inconclusive, None);
    }
    report
}
