//! Finds the brace that has no partner. A compiler names the end of the file or the outermost brace, while the indentation
//! usually shows which one was meant.

use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::tokens::{Token, Tokens as _};

/// A longer file is left to the compiler.
const MAX_BYTES: usize = 1 << 20;

/// Of each `#if` only the first branch counts, since each may open the same block.
fn first_branches<'a>(code: &Code<'a>) -> Vec<Token<'a>> {
    let (mut directives, mut in_later_branch) = (code.directives.iter().peekable(), Vec::new());
    let mut counts = |token: &Token| {
        while let Some(directive) = directives.next_if(|directive| directive[0].start < token.start) {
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
    code.tokens.iter().filter(|token| counts(token)).copied().collect()
}

#[derive(Clone, Copy)]
struct Block {
    line: u32,
    /// Of the statement that opens it, whose brace may stand on a line that is indented further.
    indent: usize,
    /// How many are open around it, as around a lambda.
    parentheses: usize,
}

/// Its line, and what is wrong with it.
pub(super) fn unpaired(text: &str) -> Option<(u32, &'static str)> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let indents: Vec<usize> = text.split('\n').map(|line| line.len() - line.trim_start().len()).collect();
    let (mut open, mut suspect, mut statement, mut parentheses) = (Vec::<Block>::new(), None, None, 0_usize);
    for token in first_branches(&Code::new(text)) {
        let here = indents.get(token.line as usize - 1).copied().unwrap_or_default();
        let indent = *statement.get_or_insert(here);
        match token.text {
            "(" => parentheses += 1,
            ")" => parentheses = parentheses.saturating_sub(1),
            ";" if parentheses == 0 => statement = None,
            "{" => {
                open.push(Block { line: token.line, indent, parentheses });
                (statement, parentheses) = (None, 0);
            }
            "}" => {
                let Some(block) = open.pop() else { return Some((token.line, "This `}` closes nothing.")) };
                // It lines up with the block one further out, so it was meant for that one.
                if here < block.indent && open.last().is_some_and(|outer| outer.indent == here) {
                    suspect = suspect.or(Some(block));
                }
                suspect = suspect.filter(|_| !open.is_empty());
                (statement, parentheses) = (None, block.parentheses);
            }
            _ => {}
        }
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
            ("namespace n {\nvoid k(int a,\n       int b) {\n  for (;\n       ;) {\n  }\n}\n", Some(1)),
            ("void k() {\n}\n}\n", Some(3)),
            ("void k() {\n    if (a) {\n}\n}\nvoid l() {\n", Some(5)),
            ("void k() { // {\n  puts(\"{\"); f('{');\n}\n#define OPEN {\n", None),
            ("#if A\nvoid k(int) {\n#else\nvoid k() {\n#endif\n}\n", None),
        ] {
            assert_eq!(unpaired(text).map(|(line, _)| line), line, "{text}");
        }
    }
}
