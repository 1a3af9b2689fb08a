//! Translates flags as people write them for nvcc into what NVRTC takes.

use std::path::Path;

use super::{CompileFailure, JitOptions};

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    Value,
    /// As in `-DX`, the value may also follow the short name directly.
    JoinedValue,
}

#[derive(Clone, Copy)]
enum Treat {
    Pass,
    /// It concerns host code or linking only, or asks for what NVRTC always does.
    Ignore,
    Refuse(&'static str),
}

use Takes::{JoinedValue, Nothing, Value};
use Treat::{Ignore, Pass, Refuse};

const AN_AXIS: Treat = Refuse("the target comes from the repro's `arch`; name it there");
const NO_LINKING: Treat = Refuse("the source is compiled whole, with no device link step");

/// Long name, short name. A flag that is not here goes to NVRTC as it is.
const KNOWN: &[(&str, &str, Takes, Treat)] = &[
    ("define-macro", "D", JoinedValue, Pass),
    ("undefine-macro", "U", JoinedValue, Pass),
    ("include-path", "I", JoinedValue, Pass),
    ("system-include", "isystem", Value, Pass),
    ("pre-include", "include", Value, Pass),
    ("ptxas-options", "Xptxas", Value, Pass),
    ("std", "std", Value, Pass),
    ("maxrregcount", "maxrregcount", Value, Pass),
    ("fmad", "fmad", Value, Pass),
    ("ftz", "ftz", Value, Pass),
    ("prec-div", "prec-div", Value, Pass),
    ("prec-sqrt", "prec-sqrt", Value, Pass),
    ("dopt", "dopt", Value, Pass),
    ("Ofast-compile", "Ofc", Value, Pass),
    ("diag-suppress", "diag-suppress", Value, Pass),
    ("relocatable-device-code", "rdc", Value, NO_LINKING),
    ("use_fast_math", "use_fast_math", Nothing, Pass),
    ("device-debug", "G", Nothing, Pass),
    ("disable-warnings", "w", Nothing, Pass),
    ("restrict", "restrict", Nothing, Pass),
    ("extra-device-vectorization", "extra-device-vectorization", Nothing, Pass),
    ("device-int128", "device-int128", Nothing, Pass),
    ("device-as-default-execution-space", "default-device", Nothing, Pass),
    ("gpu-architecture", "arch", Value, AN_AXIS),
    ("gpu-code", "code", Value, AN_AXIS),
    ("generate-code", "gencode", Value, AN_AXIS),
    ("device-c", "dc", Nothing, NO_LINKING),
    ("dlink-time-opt", "dlto", Nothing, NO_LINKING),
    ("optimize", "O", JoinedValue, Ignore),
    ("library", "l", JoinedValue, Ignore),
    ("library-path", "L", JoinedValue, Ignore),
    ("machine", "m", Value, Ignore),
    ("m64", "m64", Nothing, Ignore),
    ("debug", "g", Nothing, Ignore),
    ("compile", "c", Nothing, Ignore),
    ("ptx", "ptx", Nothing, Ignore),
    ("cubin", "cubin", Nothing, Ignore),
    ("Wall", "Wall", Nothing, Ignore),
    ("Wextra", "Wextra", Nothing, Ignore),
    ("fPIC", "fPIC", Nothing, Ignore),
    ("output-file", "o", Value, Ignore),
    ("x", "x", Value, Ignore),
    ("cudart", "cudart", Value, Ignore),
    ("Werror", "Werror", Value, Ignore),
    ("compiler-options", "Xcompiler", Value, Ignore),
    ("linker-options", "Xlinker", Value, Ignore),
    ("compiler-bindir", "ccbin", Value, Ignore),
    ("default-stream", "default-stream", Value, Ignore),
    ("generate-line-info", "lineinfo", Nothing, Ignore),
    ("resource-usage", "res-usage", Nothing, Ignore),
    ("expt-relaxed-constexpr", "expt-relaxed-constexpr", Nothing, Ignore),
    ("expt-extended-lambda", "expt-extended-lambda", Nothing, Ignore),
    ("extended-lambda", "extended-lambda", Nothing, Ignore),
    ("Wno-deprecated-gpu-targets", "Wno-deprecated-gpu-targets", Nothing, Ignore),
];

/// NVRTC's options in order, each under a key that says which later one replaces it.
#[derive(Clone)]
pub(crate) struct Flags(Vec<(String, String)>);

impl Flags {
    /// Relative include paths are taken from `sources`.
    pub(super) fn translate(words: &[String], sources: &Path) -> Result<Self, CompileFailure> {
        let mut flags = Self(Vec::new());
        // nvcc's defaults, where NVRTC's differ.
        flags.set("std", Some("c++17"));
        flags.set("device-int128", None);
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let bad = |why: &str| CompileFailure::BadFlag(format!("`{word}` cannot be used: {why}"));
            if !word.starts_with('-') {
                return Err(bad("a flag starts with `-`"));
            }
            let Some((name, takes, treat, value)) = recognise(word) else {
                flags.put(word.trim_start_matches('-').split('=').next().unwrap_or(word).into(), word.into());
                continue;
            };
            let value = match takes {
                Nothing => None,
                _ => Some(value.or_else(|| words.next()).ok_or_else(|| bad("it needs a value"))?),
            };
            match (treat, name, value) {
                (Ignore, ..) | (_, "relocatable-device-code", Some("false")) => {}
                (Refuse(why), ..) => return Err(bad(why)),
                (_, "ptxas-options", Some(list)) => flags.add_ptxas(list),
                (_, "include-path" | "system-include", Some(folder)) => {
                    flags.set("include-path", Some(&sources.join(folder).to_string_lossy()));
                }
                _ => flags.set(name, value),
            }
        }
        if !flags.has("device-debug") {
            flags.set("generate-line-info", None);
        }
        Ok(flags)
    }

    /// For a source that is PTX, `-O` has no host code to mean, and is the assembler's.
    pub(crate) fn for_ptx(words: &[String]) -> Result<Self, CompileFailure> {
        let mut spelled_out = Vec::new();
        for word in words {
            let follows_option =
                spelled_out.last().is_some_and(|last: &String| last.starts_with("-X") && !last.contains('='));
            let is_level =
                word.starts_with("--opt-level=") || word.strip_prefix("-O").is_some_and(|n| n.parse::<u8>().is_ok());
            spelled_out.push(if is_level && !follows_option { format!("-Xptxas={word}") } else { word.clone() });
        }
        Self::translate(&spelled_out, Path::new(""))
    }

    /// The same options for ptxas itself. What it does not know, it refuses by name.
    pub(crate) fn ptxas_options(&self) -> Vec<String> {
        let options = self.0.iter().filter_map(|(key, option)| match key.as_str() {
            "std" | "device-int128" | "generate-line-info" | "ptxas v" => None,
            // A debug build needs tables that only a compiler writes; what matters of it is that nothing is optimised.
            "device-debug" => (!self.has("ptxas O")).then_some("-O0"),
            "maxrregcount" | "fmad" if self.has(&format!("ptxas {key}")) => None,
            _ => Some(option.strip_prefix("--ptxas-options=").unwrap_or(option)),
        });
        options.chain(["--generate-line-info", "-v"]).map(String::from).collect()
    }

    pub(super) fn set(&mut self, name: &str, value: Option<&str>) {
        let key = match (name, value) {
            ("define-macro" | "undefine-macro", Some(definition)) => {
                format!("macro {}", definition.split(['=', '(']).next().unwrap_or(definition))
            }
            ("include-path" | "pre-include" | "diag-suppress", Some(value)) => format!("{name} {value}"),
            _ => name.to_owned(),
        };
        if name == "device-debug" {
            // ptxas refuses to optimise a debug build, so this overrides an earlier level. `-dopt=on -G` is a pair.
            self.0.retain(|(key, _)| key != "ptxas O");
        }
        self.put(key, value.map_or_else(|| format!("--{name}"), |value| format!("--{name}={value}")));
    }

    /// NVRTC takes one ptxas option at a time, where nvcc takes a list.
    pub(super) fn add_ptxas(&mut self, list: &str) {
        let mut words = list.split([',', ' ']).filter(|word| !word.is_empty()).peekable();
        while let Some(word) = words.next() {
            let option =
                words.next_if(|next| !next.starts_with('-')).map_or(word.into(), |value| format!("{word}={value}"));
            let bare = option.trim_start_matches('-');
            let (key, option) = match bare.strip_prefix("opt-level").or_else(|| bare.strip_prefix('O')) {
                Some(level) if !level.starts_with('f') => ("O", format!("-O{}", level.trim_start_matches('='))),
                _ if bare == "verbose" => ("v", "-v".into()),
                _ => (bare.split('=').next().unwrap_or(bare), option.clone()),
            };
            self.put(format!("ptxas {key}"), format!("--ptxas-options={option}"));
        }
    }

    fn put(&mut self, key: String, option: String) {
        self.0.retain(|(earlier, _)| *earlier != key);
        self.0.push((key, option));
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.value(key).is_some()
    }

    fn value(&self, key: &str) -> Option<&str> {
        let (_, option) = self.0.iter().find(|(other, _)| other == key)?;
        option.rsplit('=').next()
    }

    pub(super) fn options(&self) -> Vec<String> {
        self.0.iter().map(|(_, option)| option.clone()).collect()
    }

    pub(super) fn jit(&self) -> JitOptions {
        let number = |key| self.value(key)?.trim_start_matches("-O").parse().ok();
        JitOptions {
            max_registers: number("ptxas maxrregcount").or_else(|| number("maxrregcount")),
            optimization: number("ptxas O"),
            fmad: self.value("ptxas fmad").or_else(|| self.value("fmad")) != Some("false"),
            debug: self.has("device-debug") && !self.has("dopt"),
        }
    }
}

/// The flag's long name, how it is handled, and its value if that is in the same word.
fn recognise(word: &str) -> Option<(&'static str, Takes, Treat, Option<&str>)> {
    let bare = word.trim_start_matches('-');
    let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
    let whole = KNOWN.iter().find(|&&(long, short, takes, _)| {
        (name == long || name == short || name.replace('-', "_") == long) && (takes != Nothing || value.is_none())
    });
    let joined = || {
        let mut candidates = KNOWN.iter().filter(|known| known.2 == JoinedValue && !word.starts_with("--"));
        candidates.find_map(|known| Some((known, Some(bare.strip_prefix(known.1)?))))
    };
    let (&(long, _, takes, treat), value) = whole.map(|known| (known, value)).or_else(joined)?;
    Some((long, takes, treat, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translate(line: &str) -> Result<Flags, CompileFailure> {
        Flags::translate(&line.split(' ').map(String::from).collect::<Vec<_>>(), Path::new("/job"))
    }

    /// Without the defaults that every compile gets.
    fn options(line: &str) -> String {
        let mut options = translate(line).unwrap().options();
        options.retain(|option| !["--std=c++17", "--device-int128", "--generate-line-info"].contains(&option.as_str()));
        options.join(" ")
    }

    #[test]
    fn nvcc_spellings_are_translated() {
        assert_eq!(options("-O3 -g -Xcompiler -fPIC,-O2 -lcudart -lineinfo -rdc=false"), "");
        assert_eq!(options("-Xptxas=-O0,-v"), "--ptxas-options=-O0 --ptxas-options=-v");
        assert_eq!(options("-Xptxas --opt-level,1"), "--ptxas-options=-O1");
        assert_eq!(options("-D X=1 -DY=a=b -Iinc"), "--define-macro=X=1 --define-macro=Y=a=b --include-path=/job/inc");
        assert_eq!(
            options("-use_fast_math -maxrregcount 32 -std c++14"),
            "--use_fast_math --maxrregcount=32 --std=c++14"
        );
    }

    #[test]
    fn later_flags_win() {
        assert_eq!(options("-G -fmad true -Xptxas -O3 -G --fmad=false"), "--device-debug --fmad=false");
        assert_eq!(options("-DX=1 -DX=2 -DY -UY"), "--define-macro=X=2 --undefine-macro=Y");
        assert!(translate("-O2").unwrap().has("generate-line-info"));
        assert!(!translate("-lineinfo -G").unwrap().has("generate-line-info"));
    }

    #[test]
    fn the_jit_learns_what_the_ptx_does_not_say() {
        let jit = translate("--maxrregcount=40 -Xptxas -O2 -Xptxas -O1 --fmad=false").unwrap().jit();
        assert_eq!(jit, JitOptions { max_registers: Some(40), optimization: Some(1), fmad: false, debug: false });
        assert_eq!(translate("-O0").unwrap().jit(), JitOptions::default());
        for words in [&["-O1"][..], &["-Xptxas", "-O1"], &["-Xptxas=-O3", "--opt-level=1"]] {
            let words: Vec<_> = words.iter().map(ToString::to_string).collect();
            assert_eq!(JitOptions::from_flags(&words).unwrap().optimization, Some(1));
        }
    }

    #[test]
    fn flags_that_cannot_work_are_named() {
        for line in ["-arch=sm_80", "-gencode arch=compute_80,code=sm_80", "-rdc=true", "kernel.cu", "-Xptxas"] {
            let Err(CompileFailure::BadFlag(message)) = translate(line) else { panic!("{line} was taken") };
            assert!(message.contains(line.split(' ').next().unwrap()), "{message}");
        }
    }
}
