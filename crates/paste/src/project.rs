//! Which of a program's files are its other translation units, and which are its data.

use std::collections::HashSet;

use serde_json::{Map, Value};
use warpdiff_repro::{Files, MAX_UNITS, Repro};
use warpdiff_syntax::cpp::linkage::Symbols;
use warpdiff_syntax::cpp::{among, defines_main};

use crate::extract::with_headers;

pub(crate) const BUILD_FILES: [&str; 4] = ["CMakeLists.txt", "GNUmakefile", "makefile", "Makefile"];
const UNITS: &str = "cu cpp cc cxx c";
const NOT_DATA: &str = "cuh h hpp hxx inl py ptx md o exe sh cmake mk";
/// Of one file that is read as code, and of all those that may be units.
pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 8 << 20;
/// Each unit reads its headers anew. After this much work, only the units themselves are read.
const MAX_STEPS: usize = 32 << 20;

pub(crate) fn extension(name: &str) -> String {
    name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default()
}

pub(crate) fn is_unit(name: &str) -> bool {
    among(&extension(name), UNITS)
}

/// `sources` and `data_files`, for a program that does not give them itself.
pub(crate) fn additions(repro: &Repro) -> Map<String, Value> {
    let lacks =
        |key: &str| repro.is_program() && !repro.is_script() && repro.fields().get(key).is_none_or(Value::is_null);
    let is_data = |name: &&String| {
        let base = name.rsplit('/').next().unwrap_or(name);
        let is_code = is_unit(name) || among(&extension(name), NOT_DATA) || BUILD_FILES.contains(&base);
        !is_code
            && !name.starts_with('.')
            && *name != repro.source_name()
            && repro.fields().get("stdin").is_none_or(|it| it != *name)
    };
    let data = lacks("data_files").then(|| repro.files().keys().filter(is_data).cloned().collect());
    let units = (lacks("sources") && lacks("build") && repro.files().len() > 1)
        .then(|| other_units(repro.source_name(), repro.files()));
    let lists = [("sources", units), ("data_files", data)].into_iter();
    lists
        .filter_map(|(key, list)| Some((key.to_owned(), list.filter(|it: &Vec<String>| !it.is_empty())?.into())))
        .collect()
}

/// A unit and the headers that it reaches.
#[derive(Default)]
struct Taken {
    files: HashSet<String>,
    symbols: Symbols,
    steps: usize,
}

impl Taken {
    fn add(&mut self, name: &str, files: &Files) {
        let text = files[name].text();
        let reached = (self.steps < MAX_STEPS).then(|| with_headers(name, &text, files)).flatten();
        let steps = |(_, text): &(String, String)| text.len() + text.matches("include").count() * files.len();
        self.steps += reached.as_ref().map_or(MAX_STEPS / 4, |reached| reached.iter().map(steps).sum());
        for (name, text) in reached.unwrap_or_else(|| vec![(name.to_owned(), text.to_string())]) {
            if self.files.insert(name) && text.len() <= MAX_FILE_BYTES {
                self.symbols.extend(Symbols::of(&text));
            }
        }
    }
}

/// Whether the source declares something that neither it nor its headers define.
pub(crate) fn wants_other_units(source: &str, files: &Files) -> bool {
    let mut taken = Taken::default();
    taken.add(source, files);
    !taken.symbols.wanted().is_empty()
}

/// As a linker takes members from a library: each file that defines something that is still wanted, in the order of
/// their names. So another program, or a second version of one function, is left out.
pub(crate) fn other_units(source: &str, files: &Files) -> Vec<String> {
    let (mut taken, mut units, mut size) = (Taken::default(), Vec::new(), 0);
    taken.add(source, files);
    if taken.symbols.wanted().is_empty() {
        return units;
    }
    let texts = files.iter().filter(|(name, file)| is_unit(name) && file.len() <= MAX_FILE_BYTES);
    let texts = texts.map(|(name, file)| (name, file.text())).take_while(|(_, text)| {
        size += text.len();
        size <= MAX_BYTES
    });
    let offers: Vec<_> =
        texts.filter(|(_, text)| !defines_main(text)).map(|(name, text)| (name, Symbols::of(&text))).collect();
    while units.len() < MAX_UNITS {
        let wanted = taken.symbols.wanted();
        let helps = |offer: &Symbols| {
            offer.defined.iter().any(|it| wanted.contains(it.name.as_str()) && !taken.symbols.defined.contains(it))
        };
        let Some((name, _)) = offers.iter().find(|(name, offer)| !taken.files.contains(*name) && helps(offer)) else {
            break;
        };
        taken.add(name, files);
        units.push((*name).clone());
    }
    units
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_taken_for_what_it_defines() {
        let files = [
            ("main.cpp", "#include \"api.h\"\n#include \"inlined.cu\"\nint main() { int data; }"),
            ("include/api.h", "void run(int n); void inlined();"),
            ("inlined.cu", "void inlined() {}"),
            ("other.cu", "void run(int n) {}\nint main() {}"),
            ("src/run.cu", "extern int table[];\nvoid run(int n) {}"),
            ("src/run_v2.cu", "void run(int count) {}"),
            ("src/a.c", "int table[] = {1};"),
            ("unrelated.cpp", "int data;"),
        ];
        let files: Files = files.into_iter().map(|(name, text)| (name.to_owned(), text.into())).collect();
        assert_eq!(other_units("main.cpp", &files), ["src/run.cu", "src/a.c"]);
    }
}
