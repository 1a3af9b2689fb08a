//! A repro's flags, as nvcc gets them for one step of our own build.

use warpdiff_cuda::CompileFailure;

/// They choose the step or concern linking, and so are ours to set. These take a value.
const DROPPED_WITH_VALUE: [&str; 14] = [
    "o",
    "output-file",
    "x",
    "cudart",
    "ccbin",
    "compiler-bindir",
    "l",
    "library",
    "L",
    "library-path",
    "Xlinker",
    "linker-options",
    "keep-dir",
    "run-args",
];
const DROPPED: [&str; 10] =
    ["c", "compile", "ptx", "cubin", "fatbin", "run", "link", "keep", "lineinfo", "generate-line-info"];
const TARGETS: [&str; 6] = ["arch", "gpu-architecture", "code", "gpu-code", "gencode", "generate-code"];
/// Their value is another tool's flag, and none of the above.
const FORWARDING: [&str; 5] = ["Xptxas", "ptxas-options", "Xcompiler", "compiler-options", "Xcudafe"];

const RELOCATABLE: &str = "-rdc=true";

/// Posts seldom give their command line. Where nvcc's log asks for one of these by name, the build is tried with it.
const ASKED_FOR: [(&str, &str); 4] = [
    ("--extended-lambda", "--extended-lambda"),
    ("--expt-relaxed-constexpr", "--expt-relaxed-constexpr"),
    ("requires separate compilation", RELOCATABLE),
    ("Unresolved extern function 'cuda", RELOCATABLE),
];

#[derive(Clone, Debug)]
pub(super) struct Flags {
    pub words: Vec<String>,
    /// Those among them that the repro did not give.
    pub added: Vec<&'static str>,
}

impl Flags {
    pub fn new(given: &[String]) -> Result<Self, CompileFailure> {
        let (mut words, mut given) = (Vec::new(), given.iter());
        while let Some(word) = given.next() {
            let bare = word.trim_start_matches('-');
            let name = bare.split('=').next().unwrap_or(bare);
            let is_joined_library = !word.starts_with("--") && bare.starts_with(['l', 'L']) && !bare.contains('=');
            if TARGETS.contains(&name) {
                let why = format!("`{word}` cannot be used: the target comes from the repro's `arch`; name it there");
                return Err(CompileFailure::BadFlag(why));
            } else if FORWARDING.contains(&bare) {
                words.extend([word].into_iter().chain(given.next()).cloned());
            } else if DROPPED_WITH_VALUE.contains(&bare) {
                given.next();
            } else if ["dc", "device-c", "rdc=true", "relocatable-device-code=true"].contains(&bare) {
                words.push(RELOCATABLE.into());
            } else if !word.starts_with('-')
                || !(DROPPED.contains(&bare) || DROPPED_WITH_VALUE.contains(&name) || is_joined_library)
            {
                words.push(word.clone());
            }
        }
        if !words.iter().any(|word| word == "-G" || word == "--device-debug") {
            words.push("-lineinfo".into());
        }
        Ok(Self { words, added: Vec::new() })
    }

    /// Whether there was anything to add.
    pub fn add_what_is_asked_for(&mut self, log: &str) -> bool {
        let before = self.added.len();
        for (cue, flag) in ASKED_FOR {
            if log.contains(cue) && !self.words.iter().any(|word| word == flag) {
                self.words.push(flag.into());
                self.added.push(flag);
            }
        }
        self.added.len() > before
    }

    pub fn is_relocatable(&self) -> bool {
        self.words.iter().any(|word| word == RELOCATABLE)
            || self.words.windows(2).any(|pair| pair[0] == "-rdc" && pair[1] == "true")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Result<Flags, CompileFailure> {
        Flags::new(&line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_posted_command_line_keeps_what_shapes_the_code() {
        let kept = flags("-O3 -o bug -lcublas -L /x -Xcompiler -c -maxrregcount 32 -dc -cudart=shared -DN=4").unwrap();
        assert_eq!(kept.words.join(" "), "-O3 -Xcompiler -c -maxrregcount 32 -rdc=true -DN=4 -lineinfo");
        assert!(kept.is_relocatable());
        assert_eq!(flags("-lineinfo -G").unwrap().words, ["-G"]);
        assert!(matches!(flags("-arch=sm_80"), Err(CompileFailure::BadFlag(_))));
    }
}
