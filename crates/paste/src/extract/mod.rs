//! Sets aside what a kernel does not need of a project's file: host code, and includes that did not come with it.

mod includes;
mod needs;
mod stand_ins;

use std::collections::HashSet;
use std::ops::Range;

use warpdiff_repro::report::Mend;
use warpdiff_repro::{Files, Library};

pub(crate) use self::includes::is_standard_or_toolkits;
use crate::declarations::kernel::bare_name;
use crate::edit::{Edits, Notes, lines, listed, quoted};
use includes::Include;
use needs::{Needs, host_methods, is_for_host, launches};
use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::outline::{Item, Outline, Role};
use warpdiff_syntax::cpp::tokens::{Token, Tokens};

/// Of a source and its headers together. Past it they are a library, and are left as they are.
const MAX_BYTES: usize = 2 << 20;
const MAX_INCLUDES: usize = 2000;
/// The headers that CUTLASS's examples share, which come with it.
const CUTLASS_EXAMPLES: &str = "helper.h gather_tensor.hpp dist_gemm_helpers.h";

/// What the source is compiled for.
pub(crate) struct Purpose<'a> {
    pub is_program: bool,
    pub kernel: Option<&'a str>,
    /// The kernel's template arguments, the symbols and the flags: any word of these may name a declaration.
    pub named: String,
    pub has_include_path: bool,
    /// The macros that flags or other files may define.
    pub outside: &'a HashSet<String>,
}

/// The source and the repro's own headers that it reaches, each with its text. None if they are too many.
pub(crate) fn with_headers(source: &str, code: &str, files: &Files) -> Option<Vec<(String, String)>> {
    let mut units = vec![(source.to_owned(), code.to_owned())];
    let (mut at, mut size, mut count) = (0, code.len(), 0);
    while let Some((from, text)) = units.get(at).cloned() {
        for include in Code::new(&text).directives.iter().filter_map(|directive| Include::read(directive)) {
            count += 1;
            let Some((name, _)) =
                include.own(&from, files).filter(|(name, _)| units.iter().all(|(known, _)| known != name))
            else {
                (count <= MAX_INCLUDES).then_some(())?;
                continue;
            };
            size += files[name].len();
            (size <= MAX_BYTES).then_some(())?;
            units.push((name.to_owned(), files[name].text().into_owned()));
        }
        at += 1;
    }
    Some(units)
}

/// Writes the units that change into `files`.
pub(crate) fn set_aside(units: &[(String, String)], purpose: &Purpose, files: &mut Files) -> Vec<Mend> {
    let codes: Vec<Code> = units.iter().map(|(_, text)| Code::compiled(text, purpose.outside)).collect();
    let outlines: Vec<Outline> = codes.iter().map(Outline::new).collect();
    let includes: Vec<Vec<Include>> = codes
        .iter()
        .map(|code| code.directives.iter().filter_map(|directive| Include::read(directive)).collect())
        .collect();
    let is_foreign =
        |file: usize, include: &Include| include.own(&units[file].0, files).is_none() && !include.is_at_hand();
    // A header with no host code and nothing missing may be a library, whose macros we would misread.
    let is_whole: Vec<bool> = (0..units.len())
        .map(|file| {
            let is_plain =
                || !includes[file].iter().any(|include| is_foreign(file, include)) && !launches(&codes[file].tokens);
            purpose.is_program || (file > 0 && is_plain())
        })
        .collect();
    let wanted = purpose
        .kernel
        .map(bare_name)
        .filter(|name| outlines.iter().flat_map(Outline::kernels).any(|item| item.name() == *name));
    let is_root = |file: usize, item: &Item| {
        is_whole[file] || (wanted.is_none() && item.on_device && item.role != Role::Prototype)
    };
    let named = Code::new(&purpose.named);
    let needs = Needs::trace(&outlines, &is_root, &named.tokens);
    let uses_cutlass = includes.iter().flatten().any(|include| Library::Cutlass.has(&include.name));
    let is_missing = |file: usize, include: &Include| match purpose.is_program {
        true if uses_cutlass && among(&include.name, CUTLASS_EXAMPLES) => false,
        true => include.own(&units[file].0, files).is_none() && include.is_missing_for_hosts(),
        false => is_foreign(file, include) && !include.is_used(&needs.words),
    };
    let missing: Vec<Vec<&Include>> = includes
        .iter()
        .enumerate()
        .map(|(file, all)| all.iter().filter(|include| is_missing(file, include)).collect())
        .collect();
    let lacks_headers = missing.iter().any(|missing| !missing.is_empty());
    let has_host_code = outlines
        .iter()
        .zip(&needs.kept)
        .any(|(outline, kept)| outline.items.iter().zip(kept).any(|(item, kept)| !kept && is_for_host(item)));
    let stand_ins =
        stand_ins_for(&needs, &outlines, &includes, purpose).filter(|_| lacks_headers || !purpose.is_program);

    let (mut mends, mut changed) = (Vec::new(), Files::new());
    for (file, (name, text)) in units.iter().enumerate() {
        let mut unit = Unit { code: &codes[file], edits: Edits::default(), notes: Notes::new(name) };
        for include in &missing[file] {
            unit.edits.replace(include.tokens.range(), "");
            unit.notes.add(
                include.tokens[0].line,
                format!("Set aside the include of {}, which is not at hand.", quoted(&include.name)),
            );
        }
        for include in includes[file].iter().filter(|_| !purpose.has_include_path) {
            if let Some((own, false)) = include.own(name, files).filter(|_| !include.is_at_hand()) {
                let up = "../".repeat(name.matches('/').count());
                unit.edits.replace(include.tokens.range(), &format!("#include \"{up}{own}\""));
                unit.notes.add(
                    include.tokens[0].line,
                    format!("Took {} for the include of {}.", quoted(own), quoted(&include.name)),
                );
            }
        }
        if !is_whole[file] {
            unit.prune(&outlines[file], &needs.kept[file], lacks_headers || has_host_code);
        }
        let mut edited = (!unit.edits.is_empty()).then(|| unit.edits.apply(text));
        if let (0, Some((header, names))) = (file, &stand_ins) {
            // The path climbs, so that it is found from a source in a folder.
            let up = "../".repeat(name.matches('/').count());
            edited = Some(with_first_line(
                edited.as_deref().unwrap_or(text),
                &format!("#include \"{up}{}\"", stand_ins::HEADER),
            ));
            changed.insert(stand_ins::HEADER.to_owned(), header.as_str().into());
            unit.notes.add(
                None,
                format!("Supplied {}, which the paste uses and does not define.", listed(names.iter().copied())),
            );
        }
        changed.extend(edited.map(|text| (name.clone(), text.into())));
        mends.extend(unit.notes.finish());
    }
    files.extend(changed);
    mends
}

fn stand_ins_for(
    needs: &Needs,
    outlines: &[Outline],
    includes: &[Vec<Include>],
    purpose: &Purpose,
) -> Option<(String, Vec<&'static str>)> {
    let items =
        outlines.iter().flat_map(|outline| &outline.items).filter(|item| !item.tokens.has("::") || item.body.is_some());
    let mut defined: HashSet<&str> = items.flat_map(|item| &item.names).copied().collect();
    defined.extend(outlines.iter().flat_map(|outline| {
        outline.code.macros().map(|(name, _)| name.text).chain(outline.namespaces.iter().copied())
    }));
    let declares = |three: &&[Token]| {
        three[0].is_word()
            && !among(three[0].text, "return else case const namespace")
            && among(three[2].text, "= , ) ; >")
    };
    defined.extend(needs.runs.iter().flat_map(|run| run.windows(3)).filter(declares).map(|three| three[1].text));
    let included = |part: &str| {
        includes.iter().flatten().any(|include| include.name.contains(part) && !include.name.starts_with("cupy/"))
    };
    if included(stand_ins::HEADER) {
        return None;
    }
    let has_header = |header: &str| match header {
        "cuda_fp16.h" | "cuda_bf16.h" => {
            ["mma.h", "cub/", "cuda_fp8.h", "cuda_bf16.h", header].into_iter().any(included)
        }
        "cub/cub.cuh" => included("cub/"),
        // The compiler of kernels supplies these by itself, but only to a source that has failed without them.
        "stdint.h" | "float.h" => !includes.iter().flatten().any(|include| !include.is_at_hand()),
        _ => included(header) || included("cuda/std/"),
    };
    let is_complex = |name: &str| {
        name != "complex"
            || (!included("complex")
                && needs.runs.iter().any(|run| run.windows(2).any(|pair| pair[0].text == name && pair[1].text == "<")))
    };
    let lacks = |name: &str| {
        needs.words.contains(name) && !defined.contains(name) && !purpose.outside.contains(name) && is_complex(name)
    };
    stand_ins::supply(&lacks, &has_header)
}

/// Puts a directive before all code, on a blank line if there is one.
fn with_first_line(text: &str, directive: &str) -> String {
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        match line.trim() {
            "" => return format!("{}{directive}\n{}", &text[..at], &text[at + line.len()..]),
            comment if comment.starts_with("//") && !comment.ends_with('\\') => at += line.len(),
            _ => break,
        }
    }
    format!("{directive}\n#line 1\n{text}")
}

struct Unit<'a> {
    code: &'a Code<'a>,
    edits: Edits,
    notes: Notes,
}

impl Unit<'_> {
    fn prune(&mut self, outline: &Outline, kept: &[bool], drops_items: bool) {
        let items: Vec<(&Item, bool)> = outline.items.iter().zip(kept.iter().copied()).collect();
        for group in items.chunk_by(|a, b| a.1 == b.1 && is_for_host(a.0) == is_for_host(b.0)) {
            let (first, last, is_kept) = (group[0].0, group[group.len() - 1].0, group[0].1);
            if is_kept || !drops_items {
                for method in group.iter().flat_map(|(item, _)| host_methods(item, outline)) {
                    self.blank(method.tokens.range());
                    self.notes.add(method.line(), format!("Set aside the host's method {}.", quoted(method.name())));
                }
                continue;
            }
            group.iter().for_each(|(item, _)| self.blank(item.tokens.range()));
            let mut seen = HashSet::new();
            let names =
                listed(group.iter().map(|(item, _)| item.name()).filter(|name| !name.is_empty() && seen.insert(*name)));
            let place = lines(first.tokens[0].line, last.tokens[last.tokens.len() - 1].line);
            let what = if is_for_host(first) { "host code" } else { "what the kernel does not use" };
            self.notes.add(
                first.tokens[0].line,
                format!("Set aside {what} on {place}{}{names}.", if names.is_empty() { "" } else { ": " }),
            );
        }
    }

    /// Directives stay, since an `#if` may end elsewhere and a `#define` be used elsewhere.
    fn blank(&mut self, mut bytes: Range<usize>) {
        let directives = &self.code.directive_bytes;
        for directive in directives[directives.partition_point(|directive| directive.start < bytes.start)..].iter() {
            if directive.start >= bytes.end {
                break;
            }
            self.edits.replace(bytes.start..directive.start, "");
            bytes.start = directive.end;
        }
        self.edits.replace(bytes, "");
    }
}
