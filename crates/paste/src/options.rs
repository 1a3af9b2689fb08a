//! What matters to device code in a compiler's command line.

/// Each changes the code that is made, and is spelt with one dash or two.
const KEPT: [&str; 13] = [
    "use_fast_math",
    "fmad",
    "ftz",
    "prec-div",
    "prec-sqrt",
    "maxrregcount",
    "std",
    "device-debug",
    "expt-relaxed-constexpr",
    "extended-lambda",
    "expt-extended-lambda",
    "extra-device-vectorization",
    "ptxas-options",
];
const WITH_VALUE: [&str; 10] =
    ["Xptxas", "D", "U", "std", "maxrregcount", "fmad", "ftz", "arch", "gpu-architecture", "gencode"];

#[derive(Default)]
pub(crate) struct Options {
    /// As one set of the repro format's `flags`.
    pub flags: String,
    pub archs: Vec<String>,
}

impl Options {
    pub fn read(words: &[String]) -> Self {
        let (mut flags, mut archs) = (Vec::new(), Vec::new());
        let mut words = words.iter().take(200);
        while let Some(word) = words.next() {
            let name = word.trim_start_matches('-');
            let value = (name != word && WITH_VALUE.contains(&name)).then(|| words.next()).flatten();
            let flag =
                value.map_or(word.clone(), |value| format!("{word}{}{value}", if name.len() == 1 { "" } else { "=" }));
            let key = name.split('=').next().unwrap_or_default();
            match key {
                _ if name == word => {}
                "arch" | "gpu-architecture" | "gencode" | "generate-code" => {
                    archs.extend(target(&flag).filter(|arch| !archs.contains(arch)))
                }
                _ if KEPT.contains(&key)
                    || ["G", "Xptxas"].contains(&key)
                    || word.starts_with("-D")
                    || word.starts_with("-U") =>
                {
                    // Braces would be read as the repro format's placeholders.
                    flags.extend(shlex::try_quote(&flag).ok().filter(|_| !flag.contains('{')).map(|quoted| {
                        if flag.contains([' ', '"', '\'', '\\']) { quoted.into_owned() } else { flag.clone() }
                    }));
                }
                _ => {}
            }
        }
        Self { flags: flags.join(" "), archs }
    }

    /// From the first line of a report that runs nvcc.
    pub fn of_report(text: &str) -> Option<Self> {
        let command = text.lines().filter(|line| line.len() < 2000).find_map(|line| {
            let command = line.split_once("nvcc ")?.1.split(['`', '&', ';']).next()?;
            command.split_whitespace().any(|word| word.ends_with(".cu")).then_some(command)
        })?;
        Some(Self::read(&shlex::split(command)?))
    }
}

fn target(flag: &str) -> Option<String> {
    let number = flag.split_once("compute_").or(flag.split_once("sm_"))?.1;
    let arch = format!("sm_{}", number.split(|letter: char| !letter.is_ascii_alphanumeric()).next()?);
    warpdiff_repro::arch_number(&arch).map(|_| arch)
}
