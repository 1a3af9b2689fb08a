//! Fenced code. A CommonMark parser would lose the fences that people get wrong: left open, or on a line of code.

use std::collections::HashSet;

use crate::declarations::kernel::bare_name;
use crate::edit::{Notes, lines};
use crate::script;
use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::lex::{self, Code};
use warpdiff_syntax::cpp::outline::{Outline, Role};
use warpdiff_syntax::cpp::tokens::Tokens;
use warpdiff_syntax::ptx::is_ptx;

const MAX_LISTINGS: usize = 200;
const NOT_CODE: &str =
    "sh bash shell console log diff patch cmake make makefile json yaml toml sass llvm ini powershell";

/// What stands between two fences.
pub struct Listing {
    pub language: String,
    /// The number of its first line.
    pub line: u32,
    pub text: String,
}

/// The fence that a line opens, and what follows it.
fn opening(line: &str) -> Option<(String, &str)> {
    let lower = line.get(..5).map(str::to_ascii_lowercase);
    match lower.as_deref() {
        Some("[code") => return Some(("[/code]".to_owned(), line.split_once(']')?.1)),
        Some("<pre>") => return Some(("</pre>".to_owned(), line[5..].trim_start_matches("<code>"))),
        _ => {}
    }
    let mark = line.chars().next().filter(|mark| "`~".contains(*mark))?;
    let rest = line.trim_start_matches(mark);
    (line.len() - rest.len() >= 3).then(|| (line[..line.len() - rest.len()].to_owned(), rest))
}

pub fn listings(text: &str) -> Vec<Listing> {
    let mut listings: Vec<Listing> = Vec::new();
    // What closes the open listing, and the margin of its lines.
    let mut open: Option<(String, &str)> = None;
    for (line, number) in text.split('\n').zip(1..) {
        let content = match &open {
            Some((_, margin)) => line.strip_prefix(margin).or(line.strip_prefix(margin.trim_end())).unwrap_or(line),
            None => {
                let bare = line.trim_start_matches([' ', '\t', '>', '\u{a0}']);
                let Some((closer, rest)) = opening(bare).filter(|_| listings.len() < MAX_LISTINGS) else { continue };
                let starts_code = ["import ", "from ", "#", "@"].iter().any(|start| rest.starts_with(start));
                let is_code = starts_code || rest.contains(['(', ';', '<']);
                let language = if is_code { "" } else { rest.split_whitespace().next().unwrap_or_default() };
                listings.push(Listing { language: language.to_lowercase(), line: number, text: String::new() });
                open = Some((closer, &line[..line.len() - bare.len()]));
                let after_language = rest.split_once(' ').filter(|(word, _)| among(word, "cpp c++ cuda cu c"));
                if is_code { after_language.map_or(rest, |(_, code)| code) } else { "" }
            }
        };
        let (Some((closer, _)), Some(listing)) = (&open, listings.last_mut()) else { continue };
        let bare = content.trim_end();
        // A compiler's log underlines with tildes.
        let end = bare
            .strip_suffix(closer.as_str())
            .filter(|code| !closer.starts_with('~') || code.trim_matches([' ', '~']).is_empty());
        listing.text += end.map_or(content, |code| code.trim_end_matches('`').trim_end_matches("</code>"));
        listing.text.push('\n');
        if end.is_some() {
            open = None;
        }
    }
    listings
}

/// What one listing of C++ holds.
#[derive(Default)]
struct Contents {
    kernels: Vec<String>,
    defines: HashSet<String>,
    mentions: HashSet<String>,
    has_main: bool,
    launches: bool,
    includes: bool,
}

impl Contents {
    fn read(listing: &Listing) -> Self {
        if among(&listing.language, NOT_CODE) || listing.language.starts_with("py") || is_log(&listing.text) {
            return Self::default();
        }
        let code = Code::new(&listing.text);
        let outline = Outline::new(&code);
        let definitions =
            outline.items.iter().filter(|item| !matches!(item.role, Role::Prototype | Role::UsingNamespace));
        let is_global = |item: &&warpdiff_syntax::cpp::outline::Item| {
            item.role != Role::Variable || item.on_device || item.tokens.text(0).starts_with("const")
        };
        let names =
            definitions.filter(is_global).map(|item| item.name()).chain(code.macros().map(|(name, _)| name.text));
        let is_damaged = |item: &&warpdiff_syntax::cpp::outline::Item| {
            item.role == Role::Function && item.tokens.find("global").is_some()
        };
        Self {
            kernels: outline
                .kernels()
                .chain(outline.items.iter().filter(is_damaged))
                .map(|item| item.name().to_owned())
                .collect(),
            defines: names.map(str::to_owned).collect(),
            mentions: code
                .runs()
                .flatten()
                .filter(|token| token.is_word())
                .map(|token| token.text.to_owned())
                .collect(),
            has_main: outline.has_main(),
            launches: (0..code.tokens.len()).any(|at| code.tokens.launches_at(at)),
            includes: code.tokens.is_empty() && !code.directives.is_empty(),
        }
    }
}

fn is_log(text: &str) -> bool {
    let is_message = |line: &str| {
        line.starts_with("$ ") || line.starts_with("=====") || line.contains("): error") || line.contains(": error:")
    };
    text.lines().any(|line| is_message(line) && !line.contains(['/', ';']) || line.starts_with("$ "))
}

/// The fullest listing, with the others that it needs. A second version of the same code is left out.
fn choose_cpp(listings: &[Listing], kernel: Option<&str>) -> Option<Vec<usize>> {
    let all: Vec<Contents> = listings.iter().map(Contents::read).collect();
    let rank = |at: &usize| {
        let Contents { kernels, has_main, .. } = &all[*at];
        (kernels.iter().any(|name| Some(name.as_str()) == kernel.map(bare_name)), *has_main)
    };
    let first = (0..all.len()).rev().filter(|&at| all[at].has_main || !all[at].kernels.is_empty()).max_by_key(rank)?;
    let mut chosen = vec![first];
    let (mut defined, mut mentioned): (HashSet<&String>, HashSet<&String>) =
        (all[first].defines.iter().collect(), all[first].mentions.iter().collect());
    for (at, other) in all.iter().enumerate().chain(all.iter().enumerate()) {
        let is_needed = other.defines.iter().any(|name| mentioned.contains(name)) || other.includes;
        let adds = !all[first].has_main && (other.launches || !other.kernels.is_empty());
        if (is_needed || adds) && !chosen.contains(&at) && other.defines.iter().all(|name| !defined.contains(name)) {
            defined.extend(&other.defines);
            mentioned.extend(&other.mentions);
            chosen.push(at);
        }
    }
    Some(chosen)
}

fn choose(listings: &[Listing], kernel: Option<&str>) -> Option<Vec<usize>> {
    let position = |test: &dyn Fn(&str) -> bool| listings.iter().position(|listing| test(&listing.text));
    let with_later_python = |first: usize| {
        let goes_on = |at: &usize| listings[*at].language.starts_with("py") && !script::has_kernel(&listings[*at].text);
        [first].into_iter().chain((0..listings.len()).filter(goes_on)).collect()
    };
    (position(&script::has_kernel).map(with_later_python))
        .or_else(|| choose_cpp(listings, kernel))
        .or_else(|| position(&|text| is_ptx(text) && text.contains(".entry")).map(|at| vec![at]))
        .or_else(|| position(&script::is_python).map(|at| vec![at]))
}

/// The text with all but its code blanked. None if it is not Markdown, or its kernel is outside the fences.
pub(super) fn code(text: &str, kernel: Option<&str>, notes: &mut Notes) -> Option<String> {
    let listings = listings(text);
    let first = listings.first()?;
    // A fence in a comment or a docstring is that file's own business.
    let is_bare =
        |tokens: &[_]| tokens.iter().any(|token: &warpdiff_syntax::cpp::tokens::Token| token.line == first.line);
    let starts_as_source = text.trim_start().starts_with(['/', '"', '#']) || script::is_python(text.lines().next()?);
    if starts_as_source && !(is_bare(&Code::new(text).tokens) && is_bare(&lex::python(text))) {
        return None;
    }
    let mut chosen = choose(&listings, kernel)?;
    chosen.sort_unstable();
    chosen.dedup();
    let (mut code, mut line) = (String::new(), 1);
    for (at, listing) in listings.iter().enumerate() {
        let end = listing.line + listing.text.matches('\n').count() as u32;
        let place = lines(listing.line, end - 1);
        if chosen.contains(&at) {
            notes.add(
                listing.line,
                format!("Took the code between Markdown's fences on {place}, without the prose around it."),
            );
            code += &"\n".repeat(listing.line.saturating_sub(line) as usize);
            code += &listing.text;
            line = end;
        } else if listing.text.contains("__global__") {
            notes.add(listing.line, format!("Left out the other listing on {place}. To run it, paste it alone."));
        }
    }
    Some(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines that are kept, each with its number.
    fn kept(text: &str, kernel: Option<&str>) -> Option<Vec<String>> {
        let code = code(text, kernel, &mut Notes::new("k.cu"))?;
        let lines = code.lines().zip(1..).filter(|(line, _)| !line.is_empty());
        Some(lines.map(|(line, number)| format!("{number} {line}")).collect())
    }

    #[test]
    fn fences_are_read_as_people_write_them() {
        for (text, language, code) in [
            ("See:\n```CUDA\nf();\n```\nThanks", "cuda", "f();"),
            ("```cpp f();```", "", "f();"),
            ("```c\nf();\nleft_open();", "c", "f();\nleft_open();"),
            ("> ```\n> f();\n>\n> g();\n> ```", "", "f();\n\ng();"),
            ("[CODE=cpp]f();[/code]", "", "f();"),
            ("<pre><code>f();</code></pre>", "", "f();"),
            ("~~~\nf();\n^~~~\n~~~", "", "f();\n^~~~"),
        ] {
            let found = listings(text);
            let found: Vec<_> = found.iter().map(|listing| (&*listing.language, listing.text.trim())).collect();
            assert_eq!(found, [(language, code)], "{text}");
        }
    }

    #[test]
    fn a_kernel_takes_the_listings_that_it_needs_and_each_line_keeps_its_number() {
        let issue = "It hangs.\n```\n__global__ void k() { f(); }\n```\nwith\n```\n__device__ void f() {}\n```\n\
                     ```\n__device__ void unused() {}\n```\n```sh\nnvcc k.cu\n```";
        assert_eq!(kept(issue, None).unwrap(), ["3 __global__ void k() { f(); }", "7 __device__ void f() {}"]);
    }

    #[test]
    fn a_second_version_is_left_out_unless_its_kernel_is_named() {
        let issue = "Was:\n```\nconst int N = 1;\n__global__ void a() {}\n```\n\
                     ```\nconst int N = 2;\n__global__ void b() {}\n```";
        assert_eq!(kept(issue, None).unwrap(), ["3 const int N = 1;", "4 __global__ void a() {}"]);
        assert_eq!(kept(issue, Some("b")).unwrap(), ["7 const int N = 2;", "8 __global__ void b() {}"]);
    }

    #[test]
    fn a_fence_in_a_comment_is_not_markdown() {
        assert_eq!(kept("/*\n```\n__global__ void old() {}\n```\n*/\n__global__ void k() {}", None), None);
    }
}
