//! Other readings of a paste that did not compile. The compiler's log says which are worth a try, and its next answer
//! chooses among them.
//!
//! A report may be about the very error in that log. So another reading is offered only where the errors are names that
//! are missing, which is what a post that leaves something out looks like.

use std::collections::HashSet;

use warpdiff_repro::report::Mend;
use warpdiff_repro::{Files, Repro};
use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::outline::{Outline, Role};
use warpdiff_syntax::cpp::tokens::Tokens;

use crate::edit::{Notes, listed, quoted};
use crate::intake::{as_project, with_first_kernel};
use crate::{Intake, prepare, standard_headers, text};

/// How the front end says that it does not know a name.
const UNKNOWN: [&str; 6] = [
    "is undefined",
    "has no member",
    "must be a class or namespace name",
    "must be a namespace name",
    "is not a template",
    "not a class or struct name",
];
/// How the names start that toolkits have dropped.
const OF_TOOLKITS: [&str; 5] = ["thrust", "cub::", "\"cub\"", "\"cuda", "texture"];

fn errors(log: &str) -> impl Iterator<Item = &str> {
    log.lines().filter(|line| line.contains(": error"))
}

fn is_about_a_name(error: &str) -> bool {
    UNKNOWN.iter().any(|words| error.contains(words))
}

/// The first error about what an older toolkit may still have: a name such as `thrust::unary_function`, or C++14.
pub fn dropped_name(log: &str) -> Option<&str> {
    let standard = errors(log).find_map(|error| error.split_once("#error ")?.1.split(". ").next());
    if let Some(message) = standard.filter(|message| message.contains("requires at least C++")) {
        return Some(message);
    }
    let mut messages =
        errors(log).filter(|error| is_about_a_name(error)).filter_map(|error| error.split_once("error: "));
    messages.find(|(_, message)| OF_TOOLKITS.iter().any(|name| message.contains(name))).map(|(_, message)| message)
}

/// The same reading with the standard headers that it uses, if the log says that names are missing.
pub fn with_standard_headers(tried: &Intake, log: &str) -> Option<Intake> {
    let (repro, mut notes) = (&tried.repro, Notes::new(tried.repro.source_name()));
    (repro.is_program() && errors(log).any(is_about_a_name)).then_some(())?;
    let supplied = standard_headers::supply(&repro.files()[repro.source_name()].text(), &mut notes)?;
    let repro = with_source(repro, supplied)?;
    Some(Intake { repro, mends: [tried.mends.clone(), notes.finish()].concat(), is_cut: false })
}

/// For a reading that is only part of a program: the paste's next program, and then the kernel without its `main()`.
pub fn in_place_of_fragment(pasted: &Repro, tried: &Intake, log: &str) -> Vec<Intake> {
    let missing: Option<HashSet<&str>> =
        errors(log).map(|error| error.split_once("identifier \"")?.1.strip_suffix("\" is undefined")).collect();
    let Some(missing) = missing.filter(|names| !names.is_empty() && tried.repro.is_program()) else {
        return Vec::new();
    };
    let Some(pasted) = &as_project(pasted).ok().filter(|pasted| !pasted.is_project()) else { return Vec::new() };
    let mut names: Vec<&str> = missing.iter().copied().collect();
    names.sort_unstable();
    let noted = |intake: Intake, message: String| {
        let mend = Mend { file: pasted.source_name().to_owned(), line: None, message };
        Intake { mends: [vec![mend], intake.mends].concat(), ..intake }
    };
    let names = listed(names);
    let next =
        next_program(pasted).map(|it| noted(it, format!("Left out the first program, which never declares {names}.")));
    let alone = kernel_alone(pasted, &tried.repro, &missing);
    let alone = alone.map(|it| noted(it, format!("The host code never declares {names}, so the kernel is run alone.")));
    next.into_iter().chain(alone).collect()
}

/// For a script that has given nothing to judge: the kernel in its strings, alone. `why` is a sentence without its stop.
pub fn kernel_of_script(pasted: &Repro, why: &str) -> Option<Intake> {
    let pasted = as_project(pasted).ok()?;
    let mut intake = prepare(&with_first_kernel(&pasted)?).ok()?;
    let kernel = quoted(intake.repro.fields().get("kernel")?.as_str()?);
    let message = format!("{why}, so its kernel {kernel} was run alone.");
    intake.mends.insert(0, Mend { file: pasted.source_name().to_owned(), line: None, message });
    Some(intake)
}

/// Every line keeps its number, so the lines that the first reading took can be blanked in the paste.
fn next_program(pasted: &Repro) -> Option<Intake> {
    let whole = pasted.files()[pasted.source_name()].text().replace("\r\n", "\n").replace('\r', "\n");
    let taken = text::unwrap(&whole, None, &HashSet::new(), &mut Notes::new("")).code;
    let is_taken = taken.split('\n').map(|line| !line.trim().is_empty()).chain(std::iter::repeat(false));
    let rest: Vec<&str> =
        whole.split('\n').zip(is_taken).map(|(line, is_taken)| if is_taken { "" } else { line }).collect();
    prepare(&with_source(pasted, rest.join("\n"))?).ok().filter(|intake| intake.repro.is_program())
}

/// Only if a launch is given something that was never declared.
fn kernel_alone(pasted: &Repro, tried: &Repro, missing: &HashSet<&str>) -> Option<Intake> {
    let text = tried.files()[tried.source_name()].text();
    let code = Code::new(&text);
    let (outline, tokens) = (Outline::new(&code), &code.tokens[..]);
    let lacks_something = |at: &usize| {
        tokens[*at..].iter().take_while(|token| token.text != ";").take(200).any(|token| missing.contains(token.text))
    };
    let launch = (0..tokens.len()).filter(|&at| tokens.launches_at(at)).find(lacks_something)?;
    let kernels: HashSet<&str> =
        outline.items.iter().filter(|it| it.role == Role::Kernel).map(|it| it.name()).collect();
    let kernel = tokens[..launch].iter().rev().take_while(|it| it.text != ";").find(|it| kernels.contains(it.text))?;
    let mut fields = pasted.fields().clone();
    fields.insert("kernel".to_owned(), kernel.text.into());
    prepare(&Repro::new(fields.into(), Files::clone(pasted.files())).ok()?).ok()
}

fn with_source(repro: &Repro, text: String) -> Option<Repro> {
    let mut files = Files::clone(repro.files());
    files.insert(repro.source_name().to_owned(), text.into());
    Repro::new(repro.fields().clone().into(), files).ok()
}
