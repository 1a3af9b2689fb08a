//! Finds the compiler's command line in a paste, and makes the repro's `flags` of it.

use serde_json::{Map, Value};
use warpdiff_repro::Files;
use warpdiff_syntax::flags::{self, Flag, Role};

use crate::edit::{Notes, listed, quoted};

const MAX_WORDS: usize = 1000;
const MAX_COMMANDS: usize = 4;

/// One run of the compiler.
pub(crate) struct Command(Vec<Flag>);

/// What a repro can keep of a command.
pub(crate) struct Set {
    /// As one value of the flags axis.
    pub text: String,
    /// The flags that may change the program, and that the repro cannot have.
    left_out: Vec<String>,
}

impl Set {
    pub fn note(&self) -> Option<String> {
        let flags = listed(self.left_out.iter().map(String::as_str));
        (!flags.is_empty()).then(|| format!("Built without {flags} of the paste's flags, which cannot be used here."))
    }
}

impl Command {
    pub fn read(words: &[String]) -> Self {
        Self(flags::read(&words[..words.len().min(MAX_WORDS)]))
    }

    /// `sm_90` for each of `-arch=sm_90`, `-arch=compute_90` and `-gencode arch=compute_90,code=sm_90`.
    pub fn targets(&self) -> Vec<String> {
        let target = |flag: &Flag| {
            let value = flag.values.first().filter(|_| flag.role == Role::Target)?;
            let number = value.split_once("compute_").or(value.split_once("sm_"))?.1;
            let arch = format!("sm_{}", number.split(|letter: char| !letter.is_ascii_alphanumeric()).next()?);
            warpdiff_repro::arch_number(&arch).map(|_| arch)
        };
        distinct(self.0.iter().filter_map(target))
    }

    pub fn set(&self, is_program: bool, files: &Files) -> Set {
        let (mut kept, mut left_out) = (Vec::new(), Vec::new());
        let has = |path: &String| {
            let path = path.trim_start_matches("./").trim_end_matches('/');
            files
                .keys()
                .any(|name| name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
        };
        for flag in &self.0 {
            let is_variable = flag.words.iter().any(|word| word.contains(['$', '`']));
            match flag.role {
                // How the reporter wants warnings must not decide what our own checks see.
                Role::Inert | Role::Target | Role::Messages | Role::NvccMessages => {}
                Role::File if !is_variable => {}
                Role::Program | Role::Library if !is_program => {}
                Role::SearchPath | Role::PreInclude if flag.values.iter().all(has) => kept.extend(flag.words.clone()),
                // The folders of the reporter's machine.
                Role::SearchPath => {}
                _ if is_variable => left_out.push(flag.text()),
                Role::HostCompiler => kept.extend(host_options(flag, is_program)),
                Role::Relocatable | Role::Optimizer if is_program => kept.extend(flag.words.clone()),
                Role::Define | Role::Undefine | Role::Assembler | Role::Code => kept.extend(flag.words.clone()),
                Role::Program | Role::Library | Role::Nvrtc => kept.extend(flag.words.clone()),
                Role::Relocatable | Role::Optimizer | Role::Opaque | Role::PreInclude => left_out.push(flag.text()),
                Role::Incomplete | Role::Unknown | Role::File => left_out.push(flag.text()),
            }
        }
        Set { text: kept.iter().map(|word| literal(word)).collect::<Vec<_>>().join(" "), left_out }
    }

    fn words(&self) -> Vec<String> {
        self.0.iter().flat_map(|flag| flag.words.clone()).collect()
    }

    fn source(&self) -> Option<&str> {
        let files = self.0.iter().filter(|flag| flag.role == Role::File).map(|flag| flag.words[0].as_str());
        let is_cuda = self.0.iter().any(|flag| flag.name == "x" && flag.values == ["cu"]);
        files.into_iter().find(|name| name.ends_with(".cu") || (is_cuda && name.contains(".c")))
    }

    /// A sentence may give flags alone, as in "it fails with nvcc -G".
    fn compiles(&self) -> bool {
        let is_flag = |flag: &Flag| !matches!(flag.role, Role::File | Role::Unknown);
        let is_question = |flag: &Flag| ["version", "help"].contains(&flag.name);
        let links = |flag: &Flag| flag.role == Role::File && flag.words[0].ends_with(".o");
        self.source().is_some()
            || (self.0.first().is_some_and(is_flag) && !self.0.iter().any(|flag| is_question(flag) || links(flag)))
    }
}

/// Those that change the program, in GCC's spelling. The rest may be for another compiler.
fn host_options(flag: &Flag, is_program: bool) -> Vec<String> {
    let mut kept = flags::host_code_options(&flag.values);
    // A kernel sees only the preprocessor's.
    kept.retain(|option| is_program || option.starts_with("-D") || option.starts_with("-U"));
    if kept.is_empty() { Vec::new() } else { vec!["-Xcompiler".to_owned(), kept.join(",")] }
}

/// One word of a flag set. Empty quotes after a brace keep it from starting a placeholder.
fn literal(word: &str) -> String {
    let is_plain = |letter: char| !letter.is_whitespace() && !"'\"\\{#".contains(letter);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''").replace('{', "{''")),
    }
}

fn distinct(all: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    all.filter(|one| seen.insert(one.clone())).collect()
}

/// All that a paste shows, in its order.
pub(crate) struct Commands(Vec<Command>);

impl Commands {
    pub fn of_words(words: &[String]) -> Self {
        Self(vec![Command::read(words)])
    }

    /// The nvcc lines of a report, or of a source's comments, that compile the same file as the first does.
    pub fn in_text(text: &str, is_report: bool) -> Self {
        let joined = text.replace("\r\n", "\n").replace("\\\n", " ").replace("^\n", " ");
        let mut in_comment = false;
        let lines = joined.lines().filter(|line| {
            let is_comment = in_comment || ["//", "/*"].iter().any(|mark| line.trim_start().starts_with(mark));
            in_comment = line.rfind("/*").map_or(in_comment && !line.contains("*/"), |at| !line[at..].contains("*/"));
            is_report || is_comment
        });
        let mut all: Vec<Command> = lines.flat_map(commands_in).filter(Command::compiles).take(64).collect();
        let source = all.iter().find_map(Command::source).map(str::to_owned);
        all.retain(|command| command.source() == source.as_deref());
        Self(all)
    }

    pub fn first_words(&self, files: &Files) -> Vec<String> {
        self.0.first().and_then(|command| shlex::split(&command.set(false, files).text)).unwrap_or_default()
    }

    /// Adds `flags` and `reported_on`, unless the repro has its own.
    pub fn add_to(
        &self,
        additions: &mut Map<String, Value>,
        own: &Map<String, Value>,
        is_program: bool,
        files: &Files,
        notes: &mut Notes,
    ) {
        let Some(first) = self.0.first() else { return };
        let lacks = |key: &str| own.get(key).is_none_or(Value::is_null);
        let targets = distinct(self.0.iter().flat_map(Command::targets));
        if !targets.is_empty() && lacks("reported_on") {
            additions.insert("reported_on".to_owned(), targets.join(", ").into());
        }
        // Builds with other macros are other programs, whose results must not be compared with the first's.
        let macros = flags::definitions(&first.words());
        let (alike, others): (Vec<&Command>, Vec<&Command>) =
            self.0.iter().partition(|command| flags::definitions(&command.words()) == macros);
        let sets: Vec<Set> = alike.iter().map(|command| command.set(is_program, files)).collect();
        let mut texts = distinct(sets.iter().map(|set| set.text.clone()));
        texts.truncate(MAX_COMMANDS);
        let axis = Value::from(texts.clone());
        if lacks("flags") || own["flags"] == axis {
            sets.iter().filter_map(Set::note).for_each(|note| notes.add(None, note));
            for other in others {
                let flags = quoted(&other.set(is_program, files).text);
                notes.add(
                    None,
                    format!("Left out the build with {flags}, whose macros differ. To run it, set `flags`."),
                );
            }
        }
        if lacks("flags") && texts != [""] {
            additions.insert("flags".to_owned(), axis);
        }
    }
}

fn commands_in(line: &str) -> impl Iterator<Item = Command> {
    line.match_indices("nvcc").take(MAX_COMMANDS).filter_map(|(at, name)| {
        let rest = &line[at + name.len()..];
        let rest = rest.trim_start_matches(".exe").trim_start_matches('"').strip_prefix([' ', '\t'])?;
        Some(Command::read(&arguments(rest)))
    })
}

/// As a shell splits them, up to the end of the command or of the inline code that holds it.
fn arguments(rest: &str) -> Vec<String> {
    let rest = rest.replace(['“', '”'], "\"").replace(['‘', '’'], "'").replace('\u{a0}', " ");
    // Forums set `--` as a dash.
    let rest = format!(" {rest}").replace(" –", " --").replace(" —", " --");
    let mut quote = None;
    let ends = |letter: char| match quote {
        Some(open) => {
            quote = quote.filter(|_| letter != open);
            letter == '`'
        }
        None => {
            quote = Some(letter).filter(|letter| "'\"".contains(*letter));
            "`&;|".contains(letter)
        }
    };
    let command = rest.split(ends).next().unwrap_or_default();
    // The words end at a quote that is never closed, such as an apostrophe in the sentence that follows.
    let mut words: Vec<String> = shlex::Shlex::new(command).take_while(|word| word != "nvcc").collect();
    for word in &mut words {
        let bare = word.trim_end_matches(['.', ',', ':']).trim_end_matches(|it| it == ')' && !word.contains('('));
        // A lone `.` is a folder.
        word.truncate(if bare.is_empty() { word.len() } else { bare.len() });
    }
    words
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::inspect;

    const KERNEL: &str = "__global__ void k(int* out) { *out = 1; }";
    const PROGRAM: &str = "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }";

    fn issue(line: &str, code: &str) -> crate::Inspection {
        inspect(&format!("It fails for me.\n\n{line}\n\n```cpp\n{code}\n```\n"), None)
    }

    fn notes(inspection: &crate::Inspection) -> String {
        inspection.mends.iter().map(|mend| mend.message.as_str()).collect()
    }

    #[test]
    fn no_flag_that_changes_the_program_is_lost() {
        let device = "--define-macro TILE=48 -DA=3,B=2 --restrict -G -dopt on --prec-div false -Xptxas -O1";
        let host = "-O3 --default-stream per-thread -rdc=true -Xcompiler -fopenmp";
        let line = format!(
            "$ /usr/local/cuda/bin/nvcc --generate-code arch=compute_89,code=sm_89 --threads 4 -MD -I/home/me \\\n\
             {device} {host},-Wall -o a a.cu && ./a -DLATER"
        );
        let program = issue(&line, PROGRAM);
        assert_eq!(program.fields["flags"], json!([format!("{device} {host}")]));
        assert_eq!(program.fields["reported_on"], "sm_89");
        let kernel = issue(&line, KERNEL);
        assert_eq!(kernel.fields["flags"], json!([device]));
        assert!(notes(&kernel).contains("Built without `-rdc=true` of"), "{}", notes(&kernel));
    }

    #[test]
    fn a_line_is_found_as_people_write_it() {
        for (line, flags) in [
            ("I build with `nvcc -G a.cu`; it's broken.", json!(["-G"])),
            ("I build with nvcc –use_fast_math a.cu, and it's broken.", json!(["--use_fast_math"])),
            ("It only happens with nvcc -G.", json!(["-G"])),
            (r#""C:\CUDA\nvcc.exe" -Xcompiler "/EHsc /DX=1" -DY a.cu"#, json!(["-Xcompiler -DX=1 -DY"])),
            ("nvcc '-DT=unsigned int' '-DS={a;b}' -x cu a.cpp", json!(["'-DT=unsigned int' '-DS={''a;b}'"])),
            ("nvcc --version\nnvcc a.cu\nnvcc -G a.cu\nnvcc -DB b.cu", json!(["", "-G"])),
            ("nvcc -DN=1 a.cu\nnvcc -DN=2 a.cu", json!(["-DN=1"])),
            ("My nvcc is 12.4, and nvcc -V says so.", json!(null)),
        ] {
            assert_eq!(json!(issue(line, KERNEL).fields.get("flags")), flags, "{line}");
        }
        assert_eq!(inspect(&format!("// nvcc -DN=2 a.cu\n{PROGRAM}"), None).fields["flags"], json!(["-DN=2"]));
        let unknown = notes(&issue("nvcc $(FLAGS) -DN=$N --new-flag a.cu", KERNEL));
        assert!(unknown.contains("`$(FLAGS)`, `-DN=$N`, `--new-flag`"), "{unknown}");
    }

    #[test]
    fn cupy_flushes_subnormals_whatever_the_script_asks() {
        for (before, arguments, flags) in [
            ("", "", "-ftz=true"),
            ("", ", ('--ftz=false',)", "--ftz=false -ftz=true"),
            ("N = 4\nopts = ('-G',)", ", options=opts + (f'-DN={N}',)", "-G -DN=4 -ftz=true"),
            ("", ", options=('-DT=unsigned int',)", "'-DT=unsigned int' -ftz=true"),
        ] {
            let script = format!("import cupy\n{before}\nk = cupy.RawKernel('''{KERNEL}''', 'k'{arguments})\n");
            assert_eq!(inspect(&script, Some("k")).fields["flags"], json!([flags]));
        }
    }
}
