//! Whether the kernel that a repro names is in its source, as far as that shows without a compiler.

use warpdiff_paste::KernelName;
use warpdiff_protocol::Problem;
use warpdiff_repro::{Repro, entries_named};

const NAMES_TOLD: usize = 8;

pub(super) struct Missing {
    pub(super) problem: Problem,
    /// No macro, header or script could make it.
    pub(super) is_certain: bool,
}

/// Without namespaces, template arguments and parameters.
fn bare(kernel: &str) -> &str {
    kernel.split(['<', '(']).next().unwrap_or_default().rsplit([':', '&']).next().unwrap_or_default().trim()
}

/// `found` are the kernels of its main source.
pub(super) fn check(repro: &Repro, found: &[KernelName]) -> Option<Missing> {
    let named = repro.fields().get("kernel")?.as_str()?.trim();
    let name = bare(named);
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    // Any other spelling is for the compiler to read.
    let is_plain = !name.is_empty() && name.chars().all(is_letter) && (repro.is_ptx() || !name.starts_with("_Z"));
    let is_found = found.iter().any(|kernel| bare(&kernel.name) == name)
        || !entries_named(found, |kernel| &kernel.name, name).is_empty();
    let mentions = |text: &str| text.split(|letter| !is_letter(letter)).any(|it| it == name);
    let mut others = repro.files().iter().filter(|(file, _)| *file != repro.source_name());
    if found.is_empty() || is_found || !is_plain || others.any(|(_, file)| mentions(&file.text())) {
        return None;
    }
    let source = repro.files()[repro.source_name()].text();
    let may_be_made = mentions(&source)
        || named.contains("::")
        || warpdiff_repro::is_python_file(repro.source_name())
        || repro.fields().get("flags").is_some_and(|flags| flags.to_string().contains(name))
        || source.contains("#include")
        || repro.files().values().any(|file| file.text().contains("##"));
    let names: Vec<String> = found.iter().take(NAMES_TOLD).map(|kernel| format!("`{}`", kernel.name)).collect();
    let names = names.join(", ") + if found.len() > NAMES_TOLD { " and more" } else { "" };
    let unless = if may_be_made { " Unless a macro or a header makes it, the run will be rejected." } else { "" };
    let message = format!("The source has no kernel `{name}`. It has {names}.{unless}");
    Some(Missing { problem: Problem::in_field("kernel", message), is_certain: !may_be_made })
}
