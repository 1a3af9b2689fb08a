//! Leaves out of a preprocessed header the functions that nothing names.
//!
//! C++ finds a function only by its name, so one whose name is written nowhere takes no part in a program. Whatever is
//! not plainly such a function stays: types, variables, operators, members, and all that is emitted whether used or not.
//! The few names that a compiler looks up by itself are for the caller to give.

use std::collections::HashMap;
use std::ops::Range;

use super::lex::Code;
use super::tokens::{Token, Tokens};
use super::{among, is_builtin};

/// In a marked header, each function that may go is `MARK name MARK declaration MARK`.
const MARK: char = '\u{1}';

/// These take parentheses, and are no function's name.
const SPECIFIERS: &str = "__attribute__ __attribute __declspec alignas decltype __decltype typeof __typeof __typeof__";
/// With one of these attributes a function is emitted, or has an effect, though nothing calls it.
const EMITTED: &str = "global used __used__ constructor __constructor__ destructor __destructor__ alias __alias__";

/// Marks the functions of a preprocessed header, but for those that it needs itself, and those that `kept` names.
pub fn mark(header: &str, kept: &str) -> String {
    let (mut marked, mut end) = (String::new(), 0);
    for (name, bytes) in functions(header) {
        marked += &format!("{}{MARK}{name}{MARK}{}{MARK}", &header[end..bytes.start], &header[bytes.clone()]);
        end = bytes.end;
    }
    marked += &header[end..];
    let pieces: Vec<&str> = marked.split(MARK).collect();
    let unmarked = pieces.iter().step_by(3).copied().chain([kept]);
    rewrite(&pieces, unmarked, |name, text, _, out| *out += &format!("{MARK}{name}{MARK}{text}{MARK}"))
}

/// The header for a source that goes on with `rest`. All that stays keeps its line and its column.
pub fn prune(marked: &str, rest: &str) -> String {
    rewrite(&marked.split(MARK).collect::<Vec<_>>(), [rest], |_, text, ends_line, out| {
        for line in text.split_inclusive('\n') {
            match line.ends_with('\n') {
                true => out.push_str(if line.starts_with('#') { line } else { "\n" }),
                false if ends_line => {}
                false => out.push_str(&" ".repeat(line.len())),
            }
        }
    })
}

/// Joins the pieces of a marked header. `unnamed` writes each function that no chain of names leads to from `roots`,
/// and is told whether that is the last thing on its line.
fn rewrite<'a>(
    pieces: &[&'a str],
    roots: impl IntoIterator<Item = &'a str>,
    unnamed: impl Fn(&str, &str, bool, &mut String),
) -> String {
    let mut left: HashMap<&str, Vec<&str>> = HashMap::new();
    for &[_, name, text] in pieces.as_chunks().0 {
        left.entry(name).or_default().push(text);
    }
    let mut unread: Vec<&str> = roots.into_iter().collect();
    while let Some(text) = unread.pop() {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        for word in words.filter(|word| !word.is_empty()) {
            // A builtin may stand for the library's function.
            for name in word.strip_prefix("__builtin_").into_iter().chain([word]) {
                unread.extend(left.remove(name).unwrap_or_default());
            }
        }
    }
    let (functions, end) = pieces.as_chunks();
    let mut out = String::with_capacity(pieces.iter().map(|piece| piece.len()).sum());
    for (at, &[before, name, text]) in functions.iter().enumerate() {
        out.push_str(before);
        let ends_line = pieces.get(3 * at + 3).is_some_and(|after| after.starts_with('\n'));
        if left.contains_key(name) { unnamed(name, text, ends_line, &mut out) } else { out.push_str(text) }
    }
    out + &end.concat()
}

/// The name and the bytes of each declaration in a namespace that may go.
fn functions(header: &str) -> Vec<(&str, Range<usize>)> {
    let Code { tokens, directives, .. } = Code::new(header);
    // Such a pragma belongs to what follows it.
    let binds = |directive: &&Vec<Token>| directive.text(1) == "pragma" && directive.text(2) != "GCC";
    let pragmas: Vec<usize> = directives.iter().filter(binds).map(|directive| directive[0].start).collect();
    let (mut found, mut start) = (Vec::new(), 0);
    while start < tokens.len() {
        let rest = &tokens[start..];
        let last = rest.outer().find(|&at| among(rest[at].text, "; { }")).unwrap_or(rest.len() - 1);
        let opens_scope =
            rest[..last].iter().take(2).any(|token| token.text == "namespace") || rest[0].text == "extern" && last == 2;
        let end = if opens_scope { last + 1 } else { rest.after(last) };
        let (bytes, before) = (rest[..end].range(), start.checked_sub(1).map_or(0, |at| tokens[at].start));
        let has_pragma = pragmas.get(pragmas.partition_point(|&at| at < before)).is_some_and(|&at| at < bytes.end);
        if !opens_scope && !has_pragma {
            found.extend(function_name(&rest[..=last]).map(|name| (name, bytes)));
        }
        start += end;
    }
    found
}

/// `head` ends with the `;` of a declaration, or with the `{` of a body.
fn function_name<'a>(head: &[Token<'a>]) -> Option<&'a str> {
    let outer: Vec<usize> = head.outer().collect();
    let has = |words: &str| outer.iter().any(|&at| among(head[at].text, words));
    if has("operator typedef requires") || head.iter().any(|token| among(token.text, EMITTED)) {
        return None;
    }
    if head[0].text == "using" {
        return head.word(head.len() - 2).filter(|_| !has("= , enum"));
    }
    let is_template = head[0].text == "template" && head.text(1) == "<" && head.text(2) != ">";
    let is_declaration = head.last()?.text == ";" && has("extern");
    if !is_template && !is_declaration && !has("inline __inline __inline__ constexpr") {
        return None;
    }
    let (mut depth, mut name) = (0, None);
    for &at in &outer {
        match head[at].text {
            "<" => depth += 1,
            ">" => depth -= 1,
            ">>" => depth -= 2,
            "=" | "," | ":" if depth == 0 => return None,
            "(" if depth == 0 && name.is_none() && !among(head.text(at.checked_sub(1)?), SPECIFIERS) => {
                // Neither a member, nor a pointer to a function.
                let is_plain = head.text(at.checked_sub(2)?) != "::" && !among(head.text(at + 1), "* & (");
                name = Some(head.word(at - 1).filter(|word| is_plain && !is_builtin(word))?);
            }
            _ => {}
        }
    }
    name.filter(|_| depth == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_functions_may_go() {
        let header = "extern \"C\" { extern int a(int) throw(); extern int (*p)(int); extern int b(), c(); }
            namespace n __attribute__((x)) { using ::a; using namespace m; using T = int;
            template <class T, int N = (1 > 2)> inline V<W<T>> d(T t) { return t; }
            template <class T> struct S : B<decltype(e(1))> { int f() {} }; template <class T> int S<T>::g() {}
            inline S<int> operator+(S<int>) {} inline int v = h(1); }
            static __attribute__((device)) __inline__ int i() {} int emitted() {} template int d(int);
            template <class T> __attribute__((global)) void kernel() {}
            #pragma nv_exec_check_disable
            inline int j() {} inline int k() {}";
        let names: Vec<_> = functions(header).into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["a", "a", "d", "i", "k"]);
    }

    #[test]
    fn a_function_stays_if_any_chain_of_names_leads_to_it() {
        let header = "extern int a(); extern int b();\ninline int c() {\n# 9\n b(); } extern int d(); int e = d();";
        let marked = mark(header, "");
        assert_eq!(prune(&marked, "a __builtin_c"), header);
        assert_eq!(prune(&marked, "c"), header.replace("extern int a();", &" ".repeat(15)));
        assert_eq!(
            prune(&mark(header, "a"), "b"),
            "extern int a(); extern int b();\n\n# 9\n        extern int d(); int e = d();"
        );
    }
}
