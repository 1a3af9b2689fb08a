//! Finds the brace that has no partner. A compiler names the end of the file or the outermost brace, while the indentation
//! usually shows which one was meant.

use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::tokens::{Token, Tokens as _};

/// A longer file is left to the compiler.
const MAX_BYTES: usize = 1 << 20;

/// Of each `#if` only the first branch counts, since each may open the same block.
fn braces<'a>(code: &Code<'a>) -> Vec<Token<'a>> {
    let (mut directives, mut in_later_branch) = (code.directives.iter().peekable(), Vec::new());
    let mut counts = |brace: &Token| {
        while let Some(directive) = directives.next_if(|directive| directive[0].start < brace.start) {
            let outer = in_later_branch.last() == Some(&true);
            match (directive.text(1), in_later_branch.last_mut()) {
                ("if" | "ifdef" | "ifndef", _) => in_later_branch.push(outer),
                ("else" | "elif", Some(is_later)) => *is_later = true,
                ("endif", _) => drop(in_later_branch.pop()),
                _ => {}
            }
        }
        in_later_branch.last() != Some(&true)
    };
    code.tokens.iter().filter(|token| matches!(token.text, "{" | "}") && counts(token)).copied().collect()
}

/// Its line, and what is wrong with it.
pub(super) fn unpaired(text: &str) -> Option<(u32, &'static str)> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let indents: Vec<usize> = text.split('\n').map(|line| line.len() - line.trim_start().len()).collect();
    let indent = |brace: &Token| indents.get(brace.line as usize - 1).copied().unwrap_or_default();
    let (mut open, mut suspect) = (Vec::new(), None);
    for brace in braces(&Code::new(text)) {
        if brace.text == "{" {
            open.push(brace);
            continue;
        }
        let Some(opener) = open.pop() else { return Some((brace.line, "This `}` closes nothing.")) };
        // It lines up with the brace one further out, so it was meant for that one.
        if indent(&brace) < indent(&opener) && open.last().is_some_and(|outer| indent(outer) == indent(&brace)) {
            suspect = suspect.or(Some(opener));
        }
        suspect = suspect.filter(|_| !open.is_empty());
    }
    open.last().map(|last| (suspect.unwrap_or(*last).line, "This `{` is never closed."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_brace_without_a_partner_is_named() {
        for (text, line) in [
            ("void k() {\n  f();\n", Some(1)),
            ("void k() {\n  if (a) {\n    f();\n  g();\n}\nvoid l() {\n}\n", Some(2)),
            ("void k() {\n}\n}\n", Some(3)),
            ("void k() {\n    if (a) {\n}\n}\nvoid l() {\n", Some(5)),
            ("void k() { // {\n  puts(\"{\"); f('{');\n}\n#define OPEN {\n", None),
            ("#if A\nvoid k(int) {\n#else\nvoid k() {\n#endif\n}\n", None),
        ] {
            assert_eq!(unpaired(text).map(|(line, _)| line), line, "{text}");
        }
    }
}
