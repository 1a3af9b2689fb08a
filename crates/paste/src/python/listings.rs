//! Chooses a script's listings among those of a Markdown text.

use std::collections::HashSet;

use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::lex;
use warpdiff_syntax::cpp::tokens::Kind;

use super::summary::Summary;
use crate::edit::{Notes, lines};
use crate::text::markdown::{self, Listing};

/// People mark Python as all of these.
const LANGUAGES: &str =
    "python python3 py py3 pycon ipython ipython3 console shell bash sh text txt plaintext triton cuda";

/// From a listing and the number of its first line to its code.
type Reader<'a> = &'a dyn Fn(&str, u32, &mut Notes) -> String;

/// The text with all but the script blanked. None if no listing has one.
pub(super) fn code(text: &str, read: Reader, notes: &mut Notes) -> Option<String> {
    let mut listings = markdown::listings(text);
    // A fence in a docstring is the script's own business.
    let first = listings.first()?.line;
    let mut strings =
        lex::python_tokens(text).take_while(|token| token.line < first).filter(|it| it.kind == Kind::Literal);
    if strings.any(|string| string.line + string.text.matches('\n').count() as u32 >= first) {
        return None;
    }
    listings.retain(|listing| listing.language.is_empty() || among(&listing.language, LANGUAGES));
    let summaries: Vec<Summary> =
        listings.iter().map(|it| Summary::of(&read(&it.text, it.line, &mut Notes::new("")))).collect();
    let chosen = choose(&summaries)?;
    let (mut kept, mut next_line) = (String::new(), 1);
    for (at, Listing { line, text, .. }) in listings.iter().enumerate() {
        let end = line + text.matches('\n').count() as u32;
        let place = lines(*line, end - 1);
        if chosen.contains(&at) {
            notes.add(
                *line,
                format!("Took the code between Markdown's fences on {place}, without the prose around it."),
            );
            kept += &"\n".repeat(line.saturating_sub(next_line) as usize);
            kept += &read(text, *line, notes);
            next_line = end;
        } else if summaries[at].has_kernel || summaries[at].has_import {
            notes.add(*line, format!("Left out the other listing on {place}. To run it, paste it alone."));
        }
    }
    Some(kept)
}

/// The fullest listing; those that define what it uses; and, until something is run, those that use what it defines.
fn choose(all: &[Summary]) -> Option<Vec<usize>> {
    let candidates = (0..all.len()).rev().filter(|&at| all[at].has_import || all[at].has_kernel);
    let main = candidates.max_by_key(|&at| (all[at].has_kernel, all[at].has_import && all[at].acts))?;
    let (mut chosen, mut acts) = (vec![main], all[main].acts);
    let (mut callables, mut defined): (HashSet<_>, HashSet<_>) =
        (all[main].callables.iter().collect(), all[main].defined.iter().collect());
    for at in (main + 1..all.len()).chain((0..main).rev()) {
        let other = &all[at];
        let is_needed =
            |name: &String| !defined.contains(name) && chosen.iter().any(|&it| all[it].names.contains(name));
        let has_imports = other.has_import && !other.acts && !chosen.iter().any(|&it| all[it].has_import);
        let goes_on = at > main
            && !acts
            && !other.names.is_empty()
            && (other.has_import || !other.defined.is_empty() || other.names.iter().any(|it| defined.contains(it)));
        let is_wanted = if at < main { has_imports || other.defined.iter().any(is_needed) } else { goes_on };
        if is_wanted && other.callables.iter().all(|name| !callables.contains(name)) {
            acts |=
                other.acts && other.names.iter().any(|name| callables.contains(name) || other.callables.contains(name));
            callables.extend(&other.callables);
            defined.extend(&other.defined);
            chosen.push(at);
        }
    }
    Some(chosen)
}
