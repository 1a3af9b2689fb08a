//! What to ask the reporter for. Each item is Markdown, and follows "Please add:".

use std::collections::BTreeSet;

use warpdiff_paste::listings;
use warpdiff_repro::report::{Basis, FindingKind, Level, Status, Verdict};
use warpdiff_repro::{Diagnostic, Report, Repro};
use warpdiff_syntax::cpp::includes::Include;
use warpdiff_tools::markdown::text;

use crate::answer::{Answer, Attempt};
use crate::reading::Reading;

const MAX_NAMES: usize = 6;
/// Where people keep code, by a part of the address.
const PLACES: [(&str, &str); 7] = [
    ("://gist.github", "gist"),
    ("godbolt.org/", "Compiler Explorer link"),
    ("colab.research.", "Colab notebook"),
    ("pastebin.", "Pastebin link"),
    ("drive.google.", "Google Drive link"),
    ("/blob/", "repository"),
    ("/tree/", "repository"),
];
const PICTURES: [&str; 5] = ["user-attachments/assets/", "user-images.", ".png", ".jpg", ".jpeg"];

pub(crate) fn asks(answer: &Answer) -> Vec<String> {
    let reading = answer.reading;
    let mut asks = match &answer.chosen {
        Some(attempt) if attempt.verdict() == Verdict::Reproduced => return Vec::new(),
        Some(Attempt { repro, result: Ok(ran), .. }) => of_run(repro, &ran.report),
        Some(_) => Vec::new(),
        None => vec![code(reading)],
    };
    let unread = reading.unread.iter().filter(|(post, ..)| reading.is_reporters(*post)).take(MAX_NAMES);
    asks.extend(unread.map(|(_, name, why)| {
        format!("The contents of {}, if the repro needs them. It was not read: {}.", quoted(name), text(why))
    }));
    let chosen = answer.chosen.as_ref();
    let environment = reading.environment(chosen.map_or(0, |attempt| attempt.version.post));
    let is_script = chosen.is_some_and(|attempt| attempt.repro.is_script());
    let wanted = [
        (environment.cards.is_empty(), "The name of your GPU, as `nvidia-smi -L` prints it."),
        (
            !is_script && environment.toolkits.is_empty() && environment.packages.is_empty(),
            "Your CUDA toolkit's version, as `nvcc --version` prints it.",
        ),
        (
            is_script && environment.packages.is_empty(),
            "The versions of your Python packages, as `pip list` prints them.",
        ),
    ];
    asks.extend(wanted.into_iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, ask)| ask.to_owned()));
    asks
}

fn quoted(name: &str) -> String {
    text(&format!("`{}`", name.replace('`', "'")))
}

/// For a thread with nothing to run.
fn code(reading: &Reading) -> String {
    let posts =
        || (0..reading.thread.posts.len()).filter(|&at| reading.is_reporters(at)).map(|at| &reading.thread.posts[at]);
    let links: Vec<&str> = posts().flat_map(|post| post.links()).collect();
    let is_repository = |link: &&str| link.contains("://git") && link.trim_end_matches('/').matches('/').count() == 4;
    let place = PLACES.iter().find(|(part, _)| links.iter().any(|link| link.contains(part))).map(|(_, name)| *name);
    let place = place.or(links.iter().any(is_repository).then_some("repository"));
    let has_picture = links.iter().any(|link| PICTURES.iter().any(|part| link.contains(part)));
    let has_listing = posts().any(|post| !listings(post.text()).is_empty());
    let sentences = [
        Some("Code that shows the problem: a CUDA program, a `__global__` kernel, PTX or a Python script. Put it between \
            lines of three backticks, or attach it as a `.zip`.".to_owned()),
        place.map(|name| format!("Links are not followed, so code in the {name} was not read.")),
        has_picture.then(|| "Code in a picture cannot be run.".to_owned()),
        has_listing.then(|| "No listing here has a whole kernel, a `main()` or a script's imports.".to_owned()),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// The errors of the newest target that does not compile, which lacks the fewest features.
pub(crate) fn compiler_log(report: &Report) -> Option<&str> {
    let refused = report.cells.iter().filter(|cell| cell.status == Status::CompileError);
    let cell = refused.max_by_key(|cell| warpdiff_repro::arch_number(&cell.arch))?;
    Some(if cell.log.trim().is_empty() { cell.error.as_deref()? } else { &cell.log })
}

fn of_run(repro: &Repro, report: &Report) -> Vec<String> {
    let ran = || report.cells.iter().filter(|cell| cell.status.counts() && cell.status != Status::CompileError);
    let log = compiler_log(report).filter(|_| ran().next().is_none()).unwrap_or_default();
    let errors =
        report.cells.iter().filter(|_| report.verdict == Verdict::Inconclusive).filter_map(|it| it.error.as_deref());
    // An include that is missing is set aside, and the compiler then misses only what it declared.
    let source = repro.files()[repro.source_name()].text();
    let is_absent = |line: &&str| {
        Include::on(line)
            .is_some_and(|it| !it.is_system && !repro.files().contains_key(it.name) && !it.name.starts_with("cuda"))
    };
    let includes = source.lines().filter(is_absent).filter(|_| log.contains("is undefined"));
    let lines: Vec<&str> = errors.flat_map(str::lines).chain(log.lines()).chain(includes).collect();
    let named = |find: &dyn Fn(&str) -> Option<&str>| {
        let names: BTreeSet<&str> = lines.iter().filter_map(|line| find(line)).collect();
        let mut listed: Vec<String> = names.iter().take(MAX_NAMES).map(|name| quoted(name)).collect();
        listed.extend((names.len() > MAX_NAMES).then(|| format!("and {} more", names.len() - MAX_NAMES)));
        Some(listed.join(", ")).filter(|listed| !listed.is_empty())
    };
    let headers = named(&|line| {
        (between(line, "open source file \"", "\""))
            .or(between(line, "fatal error: ", ": No such file"))
            .or(Include::on(line).filter(|_| is_absent(&line)).map(|it| it.name))
    });
    let undefined = named(&|line| {
        (between(line, "identifier \"", "\" is undefined"))
            .or(between(line, "undefined reference to `", "'"))
            .or(between(line, "Unresolved extern function '", "'"))
            .or(between(line, "NameError: name '", "' is not defined"))
    });
    let files = named(&|line| between(line, "could not open `", "`").or(between(line, "could not find `", "`")));
    let modules = named(&|line| between(line, "the script imports `", "`"));
    let says = |words: &str| lines.iter().any(|line| line.contains(words));
    let does_not_compile = log.lines().filter_map(Diagnostic::parse).any(|it| it.level == Level::Error);
    let launches = || ran().filter_map(|cell| cell.program.as_ref()).any(|program| !program.launches.is_empty());
    let is_stated = ran()
        .flat_map(|it| &it.outputs)
        .any(|it| matches!(it.reference, Basis::Expect | Basis::Check | Basis::Function));
    let raises = report.findings.iter().any(|it| it.kind == FindingKind::Exception);
    let asks = [
        raises.then(|| "The whole error that you get, or what the script prints and what you expected.".to_owned()),
        (does_not_compile && headers.is_none() && undefined.is_none()).then(|| {
            "The code exactly as you compile it, and your `nvcc` command, unless the compiler's error is what you are reporting.".to_owned()
        }),
        headers.map(|it| format!("The contents of {it}, which the code includes. Attach it, or paste it under its name.")),
        undefined.map(|it| format!("A definition of {it}, in the same post as the code.")),
        files.map(|it| format!("The data in {it}, as an attachment, or code that makes up its values.")),
        modules.map(|it| format!("A script that does without {it}, which is not installed here. If that is a file of yours, attach it.")),
        says("SyntaxError").then(|| "The script exactly as you run it, with its indentation. Python cannot read this one.".to_owned()),
        (says("`argv`") || says("`stdin`")).then(|| "The arguments or input that you run it with, written into the code.".to_owned()),
        (repro.is_script() && ran().next().is_some() && !launches() && !raises && report.verdict == Verdict::Inconclusive).then(|| {
            "The call that launches your kernel, with its inputs. If the fault is in a package's own kernels, it takes a GPU to show.".to_owned()
        }),
        (!repro.guessed().is_empty() && ran().next().is_some()).then(|| {
            "The host code that launches the kernel: the grid and the block, and each argument's size and values. These were guessed.".to_owned()
        }),
        (report.verdict == Verdict::NotReproduced && !is_stated).then(|| {
            "If the problem is wrong values, a check that fails on them, such as an `assert`. Without one, only faults and differences between builds are found.".to_owned()
        }),
    ];
    asks.into_iter().flatten().collect()
}
