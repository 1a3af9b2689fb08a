//! What Markdown and HTML do to code that was not fenced. Only text that could not compile as it stands is changed.

use std::collections::HashSet;

use crate::declarations::kernel::Kernel;
use crate::declarations::types::Declaration;
use crate::edit::{Edits, Notes, quoted};
use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::is_builtin;
use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::outline::Outline;
use warpdiff_syntax::cpp::tokens::{Kind, Token, Tokens};

pub(crate) const ENTITIES: [(&str, &str); 8] = [
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&quot;", "\""),
    ("&#39;", "'"),
    ("&#x27;", "'"),
    ("&nbsp;", " "),
    ("&#42;", "*"),
    ("&amp;", "&"),
];
const SPECIFIERS: &str = "global device host shared constant managed forceinline noinline";
const CALLS: &str = "syncthreads syncwarp threadfence threadfence_block launch_bounds";
const LEADERS: &str = "; { } > extern static inline volatile const";
const BUILT_IN: &str = "threadIdx blockIdx blockDim gridDim";

/// Undoes HTML's entities, Markdown's backslashes, and keywords in bold.
pub(super) fn unescape(mut text: String, notes: &mut Notes) -> String {
    if let Some(line) = first_entity(&text) {
        notes.add(line, "Turned HTML's `&lt;`, `&gt;` and `&amp;` back into what they stand for.");
        text = ENTITIES.iter().fold(text, |text, (entity, plain)| text.replace(entity, plain));
    }
    if !text.contains('\\') && !text.contains("**") {
        return text;
    }
    let code = Code::new(&text);
    let mut edits = Edits::default();
    for (at, token) in code.tokens.iter().enumerate() {
        let after = &text[token.range().end..];
        if token.text == "\\" && after.starts_with(['_', '*', '#', '<', '>', '[', ']', '&', '|', '~', '-', '+', '=']) {
            edits.replace(token.range(), "");
            notes.add(token.line, "Removed the backslashes that escape Markdown's marks.");
        }
        let is_bold = text[..token.start].ends_with("**") && after.starts_with("**");
        if is_bold && (among(token.text, SPECIFIERS) || among(token.text, "restrict launch_bounds")) && at >= 2 {
            edits.replace(token.start - 2..token.range().end + 2, &format!("__{}__", token.text));
            notes.add(token.line, format!("Markdown made `**{0}**` of `__{0}__`; turned it back.", token.text));
        }
    }
    edits.apply(&text)
}

fn first_entity(text: &str) -> Option<u32> {
    ENTITIES.iter().find(|(entity, _)| text.contains(entity))?;
    let code = Code::new(text);
    let named = || code.runs().flatten().filter(|token| among(token.text, "lt gt amp quot nbsp"));
    let is_entity = |token: &Token| text[..token.start].ends_with('&') && text[token.range().end..].starts_with(';');
    named().next().filter(|_| named().all(is_entity)).map(|token| token.line)
}

/// Puts back lost underscores, then lost asterisks.
pub(super) fn restore(text: String, outside: &HashSet<String>, notes: &mut Notes) -> String {
    let edits = underscores(&Code::new(&text), outside, notes);
    let was_rendered = !edits.is_empty();
    let text = edits.apply(&text);
    let code = Code::new(&text);
    let outline = Outline::new(&code);
    let mut edits = Edits::default();
    for kernel in outline.kernels().map(Kernel::new) {
        let mut variables = pointers(&kernel, was_rendered, &mut edits, notes);
        variables.extend(code.macros().take(200).filter(|(_, body)| body.len() == 1).map(|(name, _)| name.text));
        products(kernel.body, variables, was_rendered, &mut edits, notes);
    }
    for directive in &code.directives {
        if matches!(&directive[..], [_, word] if word.text == "include") {
            edits.replace(directive.range(), "");
            notes
                .add(directive[0].line, "Set aside an `#include` whose `<header>` was taken for an HTML tag and lost.");
        }
    }
    edits.apply(&text)
}

fn underscores(code: &Code, outside: &HashSet<String>, notes: &mut Notes) -> Edits {
    let tokens = &code.tokens[..];
    let mut own: HashSet<&str> = code.macros().map(|(name, _)| name.text).collect();
    let declares = |at: &usize| among(tokens[*at].text, "struct class typename using namespace enum void");
    own.extend((0..tokens.len()).filter(declares).map(|at| tokens.text(at + 1)).filter(|name| *name != "global"));
    let mut edits = Edits::default();
    let mut after_specifier = false;
    for (at, token) in tokens.iter().enumerate() {
        let (before, next) = (tokens.get(at.wrapping_sub(1)), tokens.text(at + 1));
        let bare = token.text.strip_prefix('_').and_then(|word| word.strip_suffix('_')).unwrap_or(token.text);
        let leads =
            after_specifier || before.is_none_or(|before| among(before.text, LEADERS) || before.kind == Kind::Literal);
        // In `device d;` and `shared s = ...` it would be a type.
        let has_type =
            tokens.word(at + 1).is_some() && (is_builtin(next) || !among(tokens.text(at + 2), "; = , ( [ {"));
        let whole = match bare {
            _ if !token.is_word() || own.contains(token.text) || outside.contains(token.text) => None,
            "global"
                if next == "void" || (tokens.text(at.wrapping_sub(1)) == "void" && tokens.word(at + 1).is_some()) =>
            {
                Some("__")
            }
            _ if leads && has_type && among(bare, SPECIFIERS) => Some("__"),
            "restrict" if tokens.word(at + 1).is_some() => Some("__"),
            "launch_bounds" if next == "(" => Some("__"),
            _ if next == "(" && among(bare, CALLS) && among(tokens.text(at.wrapping_sub(1)), "; { } )") => Some(""),
            _ => None,
        };
        after_specifier = whole.is_some();
        if let Some(ending) = whole {
            edits.replace(token.range(), &format!("__{bare}{ending}"));
            notes.add(token.line, format!("Markdown took the underscores of `__{bare}{ending}`; put them back."));
        }
        let starts_line = before.is_none_or(|before| before.line < token.line);
        let is_include = token.text == "include" && (next == "<" || next.starts_with('"'));
        let is_define = token.text == "define" && tokens.word(at + 1).is_some();
        if starts_line && (is_include || is_define || (token.text == "pragma" && next == "unroll")) {
            edits.insert(token.start, "#");
            notes.add(token.line, "Markdown took the `#` of a directive; put it back.");
        }
    }
    edits
}

/// A number that is indexed was a pointer. Returns the parameters' names.
fn pointers<'a>(kernel: &Kernel<'a>, was_rendered: bool, edits: &mut Edits, notes: &mut Notes) -> HashSet<&'a str> {
    let body = kernel.body;
    let is_address = |at: usize| {
        let before = body.text(at.wrapping_sub(1));
        let is_first_of_atomic = before == "(" && body.text(at.wrapping_sub(2)).starts_with("atomic");
        !among(before, ". -> ::") && (body.text(at + 1) == "[" || (is_first_of_atomic && body.text(at + 1) == ","))
    };
    let mut addresses: HashSet<&str> = (0..body.len()).filter(|&at| is_address(at)).map(|at| body[at].text).collect();
    for local in declared(body) {
        addresses.remove(local);
    }
    let mut names = HashSet::new();
    for Declaration { specifiers, name, suffix, .. } in &kernel.parameters {
        let Some(last) = specifiers.last().filter(|_| suffix.is_empty() && !specifiers.has("*")) else { continue };
        // `float*x` comes out as `floatx`.
        let joined = ["float", "double", "int", "char"].iter().find_map(|stem| last.text.strip_prefix(stem));
        let (name, at) = match joined.filter(|_| name.is_empty()) {
            Some(name) => (name, last.range().end - name.len()),
            None => {
                (*name, specifiers.iter().rfind(|token| !token.text.contains("restrict")).unwrap_or(last).range().end)
            }
        };
        let is_number =
            specifiers.iter().all(|token| is_builtin(token.text) || among(token.text, "const __restrict__"));
        if addresses.contains(name) && (is_number || was_rendered) {
            edits.insert(at, "*");
            notes.add(
                last.line,
                format!("{} is used as a pointer, so put back the `*` that Markdown took.", quoted(name)),
            );
        }
        names.insert(name);
    }
    names.extend(kernel.parameters.iter().map(|parameter| parameter.name));
    names
}

/// The names that follow a type.
fn declared<'a>(body: &[Token<'a>]) -> impl Iterator<Item = &'a str> {
    let is_type =
        |token: &Token| is_builtin(token.text) || token.text.ends_with("_t") || among(token.text, "T uint half");
    let after_type = move |(at, _): &(usize, &Token)| {
        body[at.saturating_sub(2)..*at].iter().rfind(|token| token.text != "*").is_some_and(is_type)
    };
    body.iter()
        .enumerate()
        .filter(after_type)
        .filter(|(_, token)| token.is_word() && !is_builtin(token.text))
        .map(|(_, token)| token.text)
}

/// Two asterisks in a paragraph are taken for emphasis, which leaves `a b` or `ab` of `a * b`.
fn products<'a>(
    body: &[Token<'a>],
    mut variables: HashSet<&'a str>,
    was_rendered: bool,
    edits: &mut Edits,
    notes: &mut Notes,
) {
    variables.extend(declared(body).chain(BUILT_IN.split(' ')));
    variables.remove("");
    for (at, token) in body.iter().enumerate().filter(|(_, token)| token.kind != Kind::Mark && token.text.len() < 60) {
        let before = body.text(at.wrapping_sub(1));
        let is_axis =
            |at: usize| body.text(at.wrapping_sub(1)) == "." && among(body.text(at.wrapping_sub(2)), BUILT_IN);
        let is_factor = |word: &str| variables.contains(word) || word.parse::<f32>().is_ok_and(f32::is_finite);
        let follows_factor = is_axis(at.wrapping_sub(1)) || (was_rendered && (before == "]" || is_factor(before)));
        let is_unknown = was_rendered
            && !is_factor(token.text)
            && among(before, "= [ ( + - += -=")
            && among(body.text(at + 1), "] ) + - ; [ .");
        let mut cuts = (1..token.text.len()).filter(|&cut| {
            token.text.split_at_checked(cut).is_some_and(|(a, b)| is_factor(a) && variables.contains(b))
        });
        let cut = match () {
            _ if follows_factor && is_factor(token.text) => Some(0),
            _ if is_axis(at) && token.text.starts_with(['x', 'y', 'z']) && is_factor(&token.text[1..]) => Some(1),
            _ if is_unknown && !is_builtin(token.text) => cuts.next().filter(|_| cuts.next().is_none()),
            _ => None,
        };
        if let Some(cut) = cut {
            edits.insert(token.start + cut, "*");
            notes.add(token.line, format!("Put back a `*` that Markdown took, before {}.", quoted(&token.text[cut..])));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the line of each note.
    fn mended(text: &str) -> (String, Vec<u32>) {
        let mut notes = Notes::new("k.cu");
        let text = restore(unescape(text.to_owned(), &mut notes), &HashSet::new(), &mut notes);
        (text, notes.finish().into_iter().filter_map(|mend| mend.line).collect())
    }

    #[test]
    fn damage_is_undone_and_noted_on_its_line() {
        for (damaged, whole, lines) in [
            ("int a;\nbool b = a &lt; 2 &amp;&amp; a;", "int a;\nbool b = a < 2 && a;", &[2][..]),
            (r"\_\_device\_\_ int a\[2\];", "__device__ int a[2];", &[1]),
            ("**global** void k() {}", "__global__ void k() {}", &[1]),
            (
                "global void k() {\nshared int s[2];\nsyncthreads(); }",
                "__global__ void k() {\n__shared__ int s[2];\n__syncthreads(); }",
                &[1, 2, 3],
            ),
            ("#include\ndefine N 4", "\n#define N 4", &[1, 2]),
            ("global void k(floatx, int n) { x[n] = 0; }", "__global__ void k(float*x, int n) { x[n] = 0; }", &[1, 1]),
            (
                "global void k(int *a, int n) {\nint i = blockIdx.xblockDim.x;\na[in] = 0; }",
                "__global__ void k(int *a, int n) {\nint i = blockIdx.x*blockDim.x;\na[i*n] = 0; }",
                &[1, 2, 3],
            ),
        ] {
            assert_eq!(mended(damaged), (whole.to_owned(), lines.to_vec()));
        }
    }

    #[test]
    fn code_that_compiles_is_left_alone() {
        for source in [
            r#"const char *html = "&lt;b&gt; \_";"#,
            "int lt; int f(int a) { return a &lt; }",
            "struct device {}; device d; int global;",
            "void syncthreads(); void f() { syncthreads(); }",
            "__global__ void k(int **p, int i, int n) { p[0][in] = **p; }",
            "__global__ void k(Span s, int a) { { int a[2]; a[0] = s[0]; } }",
        ] {
            assert_eq!(mended(source), (source.to_owned(), Vec::new()));
        }
    }
}
