//! What a repro's sources need and do not say: CUTLASS, and a target that has their instructions.

use warpdiff_cuda::MathLibrary;
use warpdiff_repro::{Library, Repro};
use warpdiff_syntax::cpp::includes::Include;
use warpdiff_syntax::cpp::lex::Code;

/// A longer file is data.
const MAX_SCANNED_BYTES: usize = 1 << 20;

/// Instructions that one target alone has, as inline PTX spells them.
const INSTRUCTIONS: [(&str, u32); 3] = [("wgmma.", 90), ("setmaxnreg.", 90), ("tcgen05.", 100)];
/// From here on, what CUTLASS has for a target is for that target alone.
const FIRST_SPECIFIC: u32 = 90;
const CUTLASS_TARGETS: [u32; 9] = [70, 75, 80, 86, 89, 90, 100, 103, 120];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Needs {
    /// It includes CUTLASS's headers, and does not bring them.
    pub cutlass: bool,
    /// Those whose headers a program includes, each with whether it also calls the library itself.
    pub math: Vec<(MathLibrary, bool)>,
    /// CUTLASS builds a kernel for any target, and on too old a one that kernel traps.
    pub oldest_target: u32,
    /// The numbers of the targets such as `sm_90a` that it has code for, in order.
    specific_targets: Vec<u32>,
}

impl Needs {
    pub fn of(repro: &Repro) -> Self {
        let files = repro.files();
        let is_library = |name: &str| {
            let mut tails = std::iter::once(name).chain(name.match_indices('/').map(|(at, _)| &name[at + 1..]));
            name != repro.source_name() && tails.any(|tail| Library::Cutlass.has(tail) || tail.starts_with("cuda/__"))
        };
        let own = files.iter().filter(|(name, bytes)| bytes.len() <= MAX_SCANNED_BYTES && !is_library(name));
        let texts: Vec<_> = own.filter(|_| !repro.is_ptx()).map(|(_, bytes)| bytes.text()).collect();
        Self::of_texts(&texts, |header| files.keys().any(|name| name.ends_with(header)))
    }

    fn of_texts(texts: &[impl AsRef<str>], is_brought: impl Fn(&str) -> bool) -> Self {
        let with = |words: &'static [&str]| {
            texts.iter().map(AsRef::as_ref).filter(move |text| words.iter().any(|word| text.contains(word)))
        };
        let headers: Vec<&str> = with(&["cutlass/", "cute/"]).flat_map(Include::all).map(|it| it.name).collect();
        let headers: Vec<&str> = headers.into_iter().filter(|name| Library::Cutlass.has(name)).collect();
        let mut targets = Vec::new();
        for text in with(&["wgmma.", "setmaxnreg.", "tcgen05.", "cutlass", "cute"]) {
            let code = Code::new(text);
            // A macro may hold the `asm`.
            let macros = code.directive_bytes.iter().map(|bytes| &text[bytes.clone()]);
            let pieces = code.tokens.iter().map(|token| token.text).chain(macros.filter(|it| it.contains("asm")));
            for piece in pieces {
                targets.extend(INSTRUCTIONS.iter().filter(|(name, _)| piece.contains(name)).map(|(_, sm)| *sm));
                targets.extend(cutlass_target(piece).filter(|_| !headers.is_empty()));
            }
        }
        targets.sort_unstable();
        targets.dedup();
        let includes = || with(&["cublas", "cufft", "curand"]).flat_map(Include::all);
        let math =
            MathLibrary::ALL.into_iter().filter(|it| includes().any(|header| header.name.starts_with(it.name())));
        // cuRAND's device API is all in its headers.
        let is_called = |it| it != MathLibrary::Curand || with(&["curandCreate", "curandGet"]).next().is_some();
        Self {
            math: math.map(|it| (it, is_called(it))).collect(),
            cutlass: headers.iter().any(|name| !is_brought(name)),
            oldest_target: targets.last().copied().max((!headers.is_empty()).then_some(75)).unwrap_or(0),
            specific_targets: targets.into_iter().filter(|&sm| sm >= FIRST_SPECIFIC).collect(),
        }
    }

    /// The one target to build for, where no ordinary one will do. Newer code borrows the names of older.
    pub fn specific_target(&self) -> Option<String> {
        self.specific_targets.last().map(|sm| format!("sm_{sm}a"))
    }
}

/// 80 for `Sm80` and `SM80_16x8x16_F16F16F16F16_TN`.
fn cutlass_target(name: &str) -> Option<u32> {
    let number = match name {
        "GMMA" => "90",
        "UMMA" => "100",
        _ => name.strip_prefix("Sm").or_else(|| name.strip_prefix("SM")?.split('_').next())?,
    };
    number.parse().ok().filter(|sm| CUTLASS_TARGETS.contains(sm))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(source: &str) -> (bool, u32, Option<String>) {
        let needs = Needs::of_texts(&[source], |header| header == "cutlass/mine.h");
        (needs.cutlass, needs.oldest_target, needs.specific_target())
    }

    #[test]
    fn only_code_says_what_is_needed() {
        let specific = |name: &str| Some(name.to_owned());
        assert_eq!(needs("// wgmma.fence, as in <cute/x>\nint Sm90;"), (false, 0, None));
        assert_eq!(needs("#define F asm(\"wgmma.fence.sync.aligned;\")"), (false, 90, specific("sm_90a")));
        assert_eq!(needs("void f() { asm(\"tcgen05.fence::after_thread_sync;\"); }").2, specific("sm_100a"));
        assert_eq!(needs("#include <cute/tensor.hpp>\nSM80_16x8x8_F16F16F16F16_TN a;"), (true, 80, None));
        assert_eq!(
            needs("#include \"cutlass/mine.h\"\narch::Sm100 a; SM90_TMA_LOAD b;"),
            (false, 100, specific("sm_100a"))
        );
    }
}
