//! The header that nvcc puts before every source, `cuda_runtime.h`, precompiled.
//!
//! It is most of what a small program's build reads, and nvcc's front ends cannot load a precompiled header. So it is
//! kept as its macros and its preprocessed text. A source is preprocessed with those macros alone, and gets the text
//! without the functions that it never names.
//!
//! One job cannot spoil it for another: it is made with no leave to read any job's files, and named after the whole
//! command that makes it.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use warpdiff_repro::Digest;
use warpdiff_syntax::cpp::prune;

use super::steps::Shell;
use crate::cache::Entry;
use crate::child::host_compiler;

const INCLUDE: &str = r#" -include "cuda_runtime.h" "#;
const MACROS: &str = "prelude-macros.h";
/// Changes with what an entry holds.
const FORMAT: u32 = 3;

/// The functions that the language, or code that nvcc generates, calls without the source naming them.
const IMPLIED: &str = "begin end get malloc free memcpy memmove memset printf vprintf exit atexit";
const IMPLIED_PREFIXES: [&str; 3] = ["__cuda", "cudaLaunch", "cudaGetParameterBuffer"];
/// nvcc adds these to the host's code after it has been preprocessed.
const ADDED_FOR_HOST: [&str; 2] = ["crt/host_runtime.h", "crt/math_functions.hpp"];

pub(super) struct Prelude {
    /// The paths of the headers that went into it, one a line.
    files: String,
    macros: String,
    marked: String,
}

impl Prelude {
    /// `command` is a step that preprocesses, without its source and its output, and with no path of the job's.
    pub fn of(command: &str, shell: &Shell) -> Option<Self> {
        if !command.contains(INCLUDE) || command.matches("-include").count() > 1 || command.contains("-imacros") {
            return None;
        }
        let entry = Entry::new(&format!("{FORMAT} {:?} {command}", shell.environment), "prelude");
        entry.read().and_then(Self::decode).or_else(|| {
            let made = Self::make(command, shell)?;
            entry.write([&*stamp(&made.files), &made.files, &made.macros, &made.marked].join("\0").as_bytes());
            Some(made)
        })
    }

    /// None once a header or the compiler has changed.
    fn decode(bytes: Vec<u8>) -> Option<Self> {
        let mut marked = String::from_utf8(bytes).ok()?;
        let [known, files, macros, _] = marked.splitn(4, '\0').collect::<Vec<_>>()[..] else { return None };
        let (start, files, macros) = (known.len() + files.len() + macros.len() + 3, files.to_owned(), macros.into());
        (known == stamp(&files)).then_some(())?;
        marked.drain(..start);
        Some(Self { files, macros, marked })
    }

    fn make(command: &str, shell: &Shell) -> Option<Self> {
        if may_be_broken_by_macros(command, shell)? {
            return None;
        }
        let script = format!("{command} -dD /dev/null -o text && {command} -dM /dev/null -o macros");
        let [output, defined] = shell.run_apart(&script, ["text", "macros"])?;
        let header = &output[included(&output, "/cuda_runtime.h")?];
        let files: BTreeSet<&str> = header.lines().filter_map(|line| Some(marker(line)?.1)).collect();
        let is_macro = |line: &str| line.starts_with("#define ") || line.starts_with("#undef ");
        let text: String = header.lines().flat_map(|line| [if is_macro(line) { "" } else { line }, "\n"]).collect();

        let implied = words(&text).filter(|word| IMPLIED_PREFIXES.iter().any(|prefix| word.starts_with(prefix)));
        let mut kept = implied.chain([IMPLIED]).collect::<Vec<_>>().join(" ");
        if !command.contains("-D__CUDA_ARCH__=") {
            let include = Path::new(marker(header.lines().next()?)?.1).parent()?;
            let script =
                ADDED_FOR_HOST.map(|name| Some(shlex::try_quote(include.join(name).to_str()?).ok()?.into_owned()));
            let script = format!("cat {} > added", script.into_iter().collect::<Option<Vec<_>>>()?.join(" "));
            kept += &shell.run_apart(&script, ["added"])?.concat();
        }
        let files = files.into_iter().flat_map(|file| [file, "\n"]).collect();
        Some(Self { files, macros: macros(&output, &defined), marked: prune::mark(&text, &kept) })
    }

    /// Whether a file of this name could be found in place of one of its headers.
    pub fn has_namesake(&self, file: &str) -> bool {
        self.files.contains(&format!("/{}\n", file.rsplit('/').next().unwrap_or(file)))
    }

    /// The step, changed to read only the macros, which it writes to `folder`.
    pub fn shorten(&self, step: &str, folder: &Path) -> Option<String> {
        let path = folder.join(MACROS);
        fs::write(&path, &self.macros).ok()?;
        Some(step.replacen(INCLUDE, &format!(" -include {} ", shlex::try_quote(path.to_str()?).ok()?), 1))
    }

    /// Puts the text into the output of that step.
    pub fn complete(&self, output: &str) -> Option<String> {
        let place = included(output, MACROS)?;
        let rest = &output[place.end..];
        let mut text = prune::prune(&self.marked, rest);
        text.insert_str(0, &output[..place.start]);
        Some(text + rest)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
}

/// Whether a `-D` names a word of the header's own code. That may be an error in a function that would be left out.
fn may_be_broken_by_macros(command: &str, shell: &Shell) -> Option<bool> {
    let arguments = shlex::split(command)?;
    let apart = arguments.windows(2).filter(|pair| pair[0] == "-D").map(|pair| pair[1].as_str());
    let definitions = arguments.iter().filter_map(|argument| argument.strip_prefix("-D")).chain(apart);
    let is_users = |name: &&str| !name.is_empty() && !name.starts_with("__") && *name != "CUDA_DOUBLE_MATH_FUNCTIONS";
    let names: BTreeSet<&str> = definitions.filter_map(|it| words(it).next()).filter(is_users).collect();
    if names.is_empty() {
        return Some(false);
    }
    let undefined: String = names.iter().flat_map(|&name| [" -U", name]).collect();
    let [text] = shell.run_apart(&format!("{command}{undefined} -P /dev/null -o text"), ["text"])?;
    Some(words(&text).any(|word| names.contains(word)))
}

fn stamp(files: &str) -> String {
    let paths = files.lines().map(Into::into).chain(host_compiler());
    let states: Vec<_> =
        paths.map(|path| fs::metadata(path).and_then(|it| Ok((it.len(), it.modified()?))).ok()).collect();
    Digest::of(format!("{states:?}").as_bytes()).to_string()
}

/// The lines of the preprocessor's output that come from a header that its command line includes.
fn included(output: &str, name: &str) -> Option<std::ops::Range<usize>> {
    let line_with = |text: &str, from: usize| output[..from + output[from..].find(text)?].rfind('\n').map(|at| at + 1);
    let start = line_with(&format!("{name}\" 1"), 0)?;
    Some(start..line_with("\"<command-line>\" 2", start)?)
}

/// The number and the file of the next line, and whether that is one of the system's.
fn marker(line: &str) -> Option<(u32, &str, bool)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
    let (file, flags) = rest.rsplit_once('"')?;
    Some((number.parse().ok()?, file, flags.contains('3')))
}

/// Gives the macros that `-dM` lists, each in the place where `-dD` last shows it: GCC treats the system's otherwise.
fn macros(output: &str, defined: &str) -> String {
    fn name(line: &str) -> Option<&str> {
        line.strip_prefix("#define ")?.split([' ', '(']).next()
    }
    let (mut place, mut places, mut predefined) = ((0_u32, "", false), HashMap::new(), HashMap::new());
    for line in output.lines() {
        match name(line) {
            Some(name) if place.1.starts_with('<') => drop(predefined.insert(name, line)),
            Some(name) => drop(places.insert(name, place)),
            None => {}
        }
        place = marker(line).unwrap_or((place.0.saturating_add(1), place.1, place.2));
    }
    let mut definitions = String::new();
    for (line, name) in defined.lines().filter_map(|line| Some((line, name(line)?))) {
        if predefined.get(name) == Some(&line) {
            predefined.remove(name);
        } else if let Some(&(number, file, is_system)) = places.get(name) {
            definitions += &format!("# {number} \"{file}\"{}\n{line}\n", if is_system { " 3" } else { "" });
        }
    }
    predefined.into_keys().map(|name| format!("#undef {name}\n")).collect::<String>() + &definitions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macros_end_as_the_header_leaves_them() {
        let output = "# 0 \"<built-in>\"\n#define SAME 1\n#define GONE 1\n# 5 \"/a.h\" 1 3 4\n#undef GONE\n\
                      #define F(x) x\n# 2 \"/b.h\" 2\n#define PUSHED 1\n#undef PUSHED\n#define PUSHED 2\n";
        assert_eq!(
            macros(output, "#define SAME 1\n#define F(x) x\n#define PUSHED 1\n"),
            "#undef GONE\n# 6 \"/a.h\" 3\n#define F(x) x\n# 4 \"/b.h\"\n#define PUSHED 1\n"
        );
    }
}
