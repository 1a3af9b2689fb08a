//! The answer as one comment. All that came from the thread or from a run goes through `warpdiff_tools::markdown`.

use warpdiff_repro::report::{Engine, Verdict};
use warpdiff_repro::{Digest, Report, is_framework};
use warpdiff_tools::export::Sections;
use warpdiff_tools::fix;
use warpdiff_tools::markdown::{bullets, fenced, folded, paragraphs, text};

use crate::answer::{Answer, Attempt, Fix};
use crate::missing;

/// How our comment starts. Anyone can write it, so the author has to be checked too.
pub const MARKER: &str = "<!-- warpdiff triage";
/// GitHub allows 65,536 characters, and none is shorter than a byte.
const MAX_BYTES: usize = 65_000;
const MAX_OUTPUT_BYTES: usize = 2000;
const MAX_MENDS: usize = 12;

/// Whether a comment of ours was written from the same [`Reading::digest`](crate::Reading::digest).
pub fn is_up_to_date(comment: &str, digest: Digest) -> bool {
    comment.starts_with(&format!("{MARKER} {digest} -->"))
}

/// When a comment is too long, whole parts are left out from the least important.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Importance {
    Detail,
    Evidence,
    Essential,
}

type Part = (Importance, Option<String>);

impl Answer<'_> {
    pub fn comment(&self, digest: Digest) -> String {
        use Importance::{Detail, Essential, Evidence};
        let asks = missing::asks(self);
        let asks = (!asks.is_empty())
            .then(|| format!("**Please add**, by editing the issue or in a reply:\n\n{}", bullets(asks)));
        let mut parts: Vec<Part> = Vec::new();
        match &self.chosen {
            None => parts.extend([
                (
                    Essential,
                    Some(format!("**Nothing to run yet.**{}", reported(Some(&self.reading.environment(0).line())))),
                ),
                (Essential, asks),
            ]),
            Some(attempt @ Attempt { result: Err(why), .. }) => {
                let said = format!("**Could not run** {}: {}", self.origin(attempt), text(why));
                parts.extend([(Essential, Some(said)), (Essential, asks)]);
            }
            Some(attempt @ Attempt { repro, result: Ok(ran), .. }) => {
                let (report, sections) = (&ran.report, Sections::of(repro, &ran.report));
                let never_ran = report.cells.iter().all(|cell| cell.repeats == 0 && cell.program.is_none());
                let log = missing::compiler_log(report).filter(|_| never_ran).map(|log| fenced("text", start(log)));
                let is_placed = sections.lines.is_some();
                let mends = report.mends.iter().take(MAX_MENDS).map(|mend| text(&mend.message));
                let details = bullets(sections.environment.into_iter().chain(mends));
                parts.extend([
                    (Essential, Some(sections.verdict)),
                    (Essential, sections.explanation),
                    (Evidence, Some(sections.findings)),
                    (Evidence, sections.lines),
                    (Evidence, sections.symptom.filter(|_| !never_ran && !is_placed)),
                    (Evidence, sections.traceback.map(|lines| folded("The traceback", &lines)).or(log)),
                    (Evidence, Some(sections.matrix).filter(|_| !never_ran || report.verdict == Verdict::Reproduced)),
                    (Essential, Some(self.circumstances(attempt, report))),
                    (Essential, asks),
                    (Detail, printed(report).map(|output| folded("What it printed", &fenced("text", output)))),
                    (Detail, Some(folded("How it was run", &details))),
                    (Essential, ran.link.as_ref().map(|link| format!("Full report: <{link}>"))),
                ]);
                parts.extend(self.fix.iter().flat_map(|fix| self.fix_parts(fix, report)));
            }
        }
        let footer = "<sub>Written by warpdiff, which updates this comment when the code in the thread changes.</sub>";
        parts.push((Essential, Some(footer.to_owned())));
        // A run that settled nothing may have lacked something that the next one has.
        let is_settled =
            self.verdict() != Some(Verdict::Inconclusive) && self.outcome() != Some(fix::Outcome::Undecided);
        let marker = if is_settled { format!("{MARKER} {digest} -->") } else { format!("{MARKER} -->") };
        format!("{marker}\n\n{}", fitted(parts))
    }

    fn place(&self, post: usize) -> String {
        match post {
            0 => "the issue".to_owned(),
            _ => format!("[this comment]({})", self.reading.thread.posts[post].url),
        }
    }

    /// "the script in the issue".
    fn origin(&self, attempt: &Attempt) -> String {
        let (repro, place) = (&attempt.repro, self.place(attempt.version.post));
        match &attempt.version.attachment {
            Some(name) => format!("{}, attached to {place}", text(&format!("`{name}`"))),
            None if repro.is_script() => format!("the script in {place}"),
            None if repro.is_program() => format!("the program in {place}"),
            None => format!("the kernel in {place}"),
        }
    }

    /// What was run and on what, beside what the reporter had.
    fn circumstances(&self, attempt: &Attempt, report: &Report) -> String {
        let ran = || report.cells.iter().filter(|cell| cell.repeats > 0 || cell.program.is_some());
        let has = |engine| ran().any(|cell| cell.engine == engine);
        let engines = match (has(Engine::Gpu), has(Engine::Emulator)) {
            (true, true) => " It ran on a GPU and on warpdiff's emulator.",
            (true, false) => " It ran on a GPU.",
            (false, true) => " It ran on warpdiff's emulator, and on no GPU.",
            (false, false) => "",
        };
        let prepared = warpdiff_paste::prepare(&attempt.repro).map_or_else(|_| attempt.repro.clone(), |it| it.repro);
        let source = prepared.files()[prepared.source_name()].text();
        let module = |name: &'_ str| name.split("-cuda").next().unwrap_or(name).replace('-', ".");
        let is_used = |name: &str| is_framework(name) && source.contains(&module(name));
        let packages = report.environments.iter().take(1).flat_map(|it| &it.packages).filter(|(name, _)| is_used(name));
        let packages: Vec<String> = packages.map(|(name, version)| format!("{name} {version}")).collect();
        let packages = (!packages.is_empty()).then(|| format!(" Used here: {}.", text(&packages.join(", "))));
        let others = self.others.iter().map(|other| {
            let verdict = match other.verdict() {
                Verdict::NotReproduced => "shows no fault",
                _ => "settles nothing",
            };
            format!(" Also tried: {}, which {verdict}.", self.origin(other))
        });
        let notes: String = [reported(attempt.repro.reported_on())].into_iter().chain(packages).chain(others).collect();
        format!("This is about {}.{engines}{notes}", self.origin(attempt))
    }

    fn fix_parts(&self, Fix { copy, result }: &Fix, before: &Report) -> [Part; 3] {
        let place = self.place(copy.post);
        let what = match copy.is_spliced {
            true => format!("The edit in {place} was put into the repro and run."),
            false => format!("The edited copy in {place} was run."),
        };
        let (summary, details) = match result {
            Err(why) => (format!("**Undecided.** It could not be run: {}", text(why)), None),
            Ok((after, comparison)) => {
                let link = after.comparison_link.as_deref().or(after.link.as_deref());
                let whole = fix::markdown(comparison, before, &after.report, link);
                let (summary, details) = whole.split_once("\n\n").unwrap_or((&whole, ""));
                (summary.to_owned(), Some(details.to_owned()))
            }
        };
        let heading = format!("### Did the fix work?\n\n{what}");
        [
            (Importance::Essential, Some(heading)),
            (Importance::Essential, Some(summary)),
            (Importance::Evidence, details),
        ]
    }
}

fn reported(line: Option<&str>) -> String {
    line.filter(|line| !line.is_empty()).map(|line| format!(" Reported on: {}.", text(line))).unwrap_or_default()
}

fn start(output: &str) -> &str {
    let end = output.floor_char_boundary(MAX_OUTPUT_BYTES);
    if end == output.len() {
        output
    } else {
        output[..end].rsplit_once('\n').map_or(&output[..end], |(lines, _)| lines)
    }
}

fn printed(report: &Report) -> Option<&str> {
    let outputs = report.cells.iter().map(|cell| cell.program.as_ref().map_or(&cell.printed, |it| &it.stdout));
    outputs.map(|output| start(output)).find(|output| !output.trim().is_empty())
}

/// No part is cut, since half of a fence or of a `<details>` would let what follows it out.
fn fitted(mut parts: Vec<Part>) -> String {
    let length = |part: &Part| part.1.as_ref().map_or(0, |text| text.len() + 2);
    let mut is_cut = false;
    while parts.iter().map(length).sum::<usize>() > MAX_BYTES {
        // Dropping a short part gains little.
        let rank = |at: &usize| (length(&parts[*at]) < MAX_BYTES / 32, parts[*at].0, usize::MAX - length(&parts[*at]));
        let Some(at) = (0..parts.len()).min_by_key(rank) else { break };
        parts.remove(at);
        is_cut = true;
    }
    let note = is_cut.then(|| "Parts of this answer were too long for a comment.".to_owned());
    paragraphs(parts.into_iter().map(|(_, text)| text).chain([note]))
}
