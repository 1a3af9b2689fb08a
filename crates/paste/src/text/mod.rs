//! Finds the code in a paste and undoes what was done to it on the way. Every line keeps its number.

pub(crate) mod characters;
pub(crate) mod damage;
pub(crate) mod markdown;
pub(crate) mod prose;
mod stars;
mod stray;
mod versions;

use std::collections::HashSet;

use warpdiff_syntax::ptx::is_ptx;

use crate::edit::Notes;
use crate::script;

pub(crate) struct Unwrapped {
    /// CUDA or PTX.
    pub code: String,
    /// The Python around it.
    pub script: Option<String>,
    /// The words around either.
    pub has_prose: bool,
    /// Something was changed that a macro, which we cannot see through, might have made right.
    pub is_doubtful: bool,
}

/// `kernel` chooses among several listings. `outside` holds the macros that flags or other files may define.
pub(crate) fn unwrap(pasted: &str, kernel: Option<&str>, outside: &HashSet<String>, notes: &mut Notes) -> Unwrapped {
    let text = pasted.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let text = prose::without_margin(characters::without_colours(text, notes), notes);
    let fenced = markdown::code(&text, kernel, notes);
    let mut has_prose = fenced.is_some();
    let text = fenced.unwrap_or(text);
    let (code, script) = match script::read(&text, kernel, notes) {
        Some((script, code)) => (code, Some(script)),
        None => (text, None),
    };
    if is_ptx(&code) {
        let bare = prose::around_ptx(&code, notes);
        has_prose |= bare.is_some();
        return Unwrapped {
            code: characters::mend(bare.unwrap_or(code), notes),
            script,
            has_prose,
            is_doubtful: false,
        };
    }
    let code = damage::unescape(code, notes);
    let bare = if script.is_none() { prose::without_prose(&code, notes) } else { None };
    has_prose |= bare.is_some();
    let code = characters::mend(bare.unwrap_or(code), notes);
    let code = damage::restore(code, outside, notes);
    if script.is_some() {
        return Unwrapped { code, script, has_prose, is_doubtful: false };
    }
    let bare = stray::set_aside(&code, outside, notes);
    let (was_wrapped, has_labels) = (has_prose, bare.is_some());
    let code = bare.unwrap_or(code);
    let one = versions::keep_one(&code, kernel, outside, notes).unwrap_or_else(|| code.clone());
    let mended = stars::restore(&one, notes).unwrap_or(one);
    let is_doubtful = !was_wrapped && (has_labels || mended != code);
    Unwrapped { code: mended, script, has_prose: was_wrapped || has_labels, is_doubtful }
}
