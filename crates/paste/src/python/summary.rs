//! What a piece of Python defines and does, as far as its tokens tell.

use std::collections::HashSet;

use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::lex;
use warpdiff_syntax::cpp::tokens::{Kind, Token, Tokens};

/// What makes a kernel, or a module of them, out of a string.
const BUILDERS: &str =
    "RawKernel RawModule ElementwiseKernel ReductionKernel SourceModule load_inline get_function get_kernel";

/// Each statement's tokens, with whether it is outside every block.
pub(super) fn statements<'a>(code: &'a str, tokens: &'a [Token<'a>]) -> impl Iterator<Item = (bool, &'a [Token<'a>])> {
    let all = tokens.split(|token| token.kind == Kind::Newline).filter(|tokens| !tokens.is_empty());
    all.map(|tokens| (tokens[0].start == 0 || code[..tokens[0].start].ends_with('\n'), tokens))
}

pub(super) fn is_import(statement: &[Token]) -> bool {
    statement.text(0) == "import" || statement.text(0) == "from" && statement.has("import")
}

#[derive(Default)]
pub(super) struct Summary {
    /// Every word that it has.
    pub names: HashSet<String>,
    /// By a statement outside every block.
    pub defined: HashSet<String>,
    /// Those of them that are functions, classes and kernels.
    pub callables: HashSet<String>,
    pub has_import: bool,
    pub has_kernel: bool,
    /// It goes on to use what it last defined, or else it calls something.
    pub acts: bool,
    in_definition: bool,
}

impl Summary {
    pub fn of(code: &str) -> Self {
        let mut summary = Self::default();
        statements(code, &lex::python(code)).for_each(|(is_outermost, tokens)| summary.add(is_outermost, tokens));
        summary
    }

    pub fn add(&mut self, is_outermost: bool, tokens: &[Token]) {
        let words = || tokens.iter().filter(|token| token.is_word()).map(|token| token.text);
        let first = tokens.text(0);
        let builds = words().any(|word| among(word, BUILDERS)) && !is_import(tokens);
        let holds_cuda = tokens.iter().any(|token| token.kind == Kind::Literal && token.text.contains("__global__"));
        self.has_import |= is_import(tokens);
        self.has_kernel |= builds || holds_cuda || first == "@" && words().any(|word| among(word, "jit rawkernel"));
        if is_outermost {
            self.in_definition = among(first, "def class async @");
            let name = match first {
                "def" | "class" => Some(tokens.text(1)),
                _ => (tokens.text(1) == "=").then_some(first),
            };
            self.defined.extend(name.map(str::to_owned));
            if let Some(name) = name.filter(|_| builds || self.in_definition) {
                self.callables.insert(name.to_owned());
                self.acts = false;
            }
        }
        let only_defines = self.in_definition || is_import(tokens) || builds && tokens.text(1) == "=";
        if !only_defines && tokens.has("(") {
            self.acts |= self.callables.is_empty() && !self.has_kernel
                || builds
                || words().any(|it| self.callables.contains(it));
        }
        self.names.extend(words().map(str::to_owned));
    }
}
