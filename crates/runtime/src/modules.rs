//! Joins the PTX of several units into the one module that the emulator loads.
//!
//! Without `-rdc` each unit is a module of its own, so two may each have a `__constant__` of one name, and a copy to one
//! does not reach the other. The later of two such names gets its unit's number, and the link has that unit register it
//! so. With `-rdc` only what is static is treated like that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;

/// For each name that is private to a unit, by that unit's index: whether it was changed.
#[derive(Clone, Debug, Default)]
pub struct Names(BTreeMap<(usize, String), bool>);

impl Names {
    /// Each with what it became.
    pub fn changed_in(&self, unit: usize) -> impl Iterator<Item = (&str, String)> {
        let changed = self.0.iter().filter(move |((at, _), changed)| *at == unit && **changed);
        changed.map(move |((_, name), _)| (name.as_str(), format!("{name}${unit}")))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    // In the order of the joined module, where everything is declared before it is used.
    Header,
    File,
    Prototype,
    Variable,
    Body,
    Other,
}

struct Statement<'a> {
    kind: Kind,
    /// Empty if it declares nothing.
    name: &'a str,
    text: &'a str,
}

/// `units` has each one's index and PTX. `names` are those of another build of the same program, and are kept to.
pub fn join(units: &[(usize, String)], relocatable: bool, names: &mut Names) -> String {
    let texts: Vec<(usize, String)> = units.iter().map(|(unit, ptx)| (*unit, without_comments(ptx))).collect();
    let units: Vec<(usize, Vec<Statement>)> = texts.iter().map(|(unit, ptx)| (*unit, statements(ptx))).collect();
    let all = || units.iter().flat_map(|(unit, statements)| statements.iter().map(move |it| (*unit, it)));
    let is_private = |it: &Statement| it.defines() && !(it.is_exported() && (relocatable || it.says(".entry")));
    let public = all().filter(|(_, it)| it.says(".extern") || (it.defines() && !is_private(it))).map(|(_, it)| it.name);
    let kept = names.0.iter().filter(|(_, changed)| !**changed).map(|((_, name), _)| name.as_str());
    let mut taken: HashSet<String> = public.chain(kept).map(str::to_owned).collect();
    for (unit, private) in all().filter(|(_, it)| is_private(it)) {
        names.0.entry((unit, private.name.to_owned())).or_insert_with(|| !taken.insert(private.name.to_owned()));
    }
    let defined: HashSet<&str> =
        all().filter(|(_, it)| it.defines() && !is_private(it)).map(|(_, it)| it.name).collect();

    let (mut parts, mut seen, mut paths) = (Vec::new(), HashSet::new(), HashMap::new());
    for (position, (unit, statements)) in units.iter().enumerate() {
        let renamed: HashMap<&str, String> = names.changed_in(*unit).collect();
        let mut files = HashMap::new();
        for file in statements.iter().filter(|it| it.kind == Kind::File) {
            let Some((number, path)) = file.text[".file".len()..].trim().split_once(char::is_whitespace) else {
                continue;
            };
            let next = paths.len() + 1;
            let known = paths.entry(path).or_insert_with(|| {
                parts.push((Kind::File, format!(".file {next} {path}")));
                next
            });
            files.insert(number, *known);
        }
        for it in statements {
            let is_resolved = it.says(".extern") && defined.contains(it.name);
            let is_dropped = match it.kind {
                Kind::Header => position > 0,
                Kind::File => true,
                Kind::Variable if is_resolved => true,
                // A debugger's tables refer to each other by names that every unit uses.
                Kind::Other => it.says(".section") && !it.says(".debug_str"),
                _ => !seen.insert((it.kind as u8, renamed.get(it.name).map_or(it.name, String::as_str).to_owned())),
            };
            if !is_dropped {
                let text = rewritten(it.text, *unit, &renamed, &files);
                parts.push((it.kind, if is_resolved { text.replacen(".extern", ".visible", 1) } else { text }));
            }
        }
    }
    parts.sort_by_key(|(kind, _)| *kind);
    parts.into_iter().map(|(_, text)| text + "\n").collect()
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_$%".contains(letter)
}

fn without_comments(ptx: &str) -> String {
    let code = |line| {
        let line: &str = line;
        line.find("//").filter(|&at| !line[..at].contains('"')).map_or(line, |at| &line[..at])
    };
    ptx.lines().map(code).flat_map(|line| [line, "\n"]).collect()
}

impl Statement<'_> {
    /// Whether a directive is among those that it starts with.
    fn says(&self, directive: &str) -> bool {
        self.text.split_whitespace().take_while(|word| word.starts_with('.')).any(|word| word == directive)
    }

    fn defines(&self) -> bool {
        matches!(self.kind, Kind::Variable | Kind::Body) && !self.says(".extern")
    }

    fn is_exported(&self) -> bool {
        [".visible", ".weak", ".common"].iter().any(|directive| self.says(directive))
    }
}

fn statements(ptx: &str) -> Vec<Statement<'_>> {
    let (mut all, mut rest) = (Vec::new(), ptx.trim_start());
    while let Some(first) = rest.split_whitespace().next() {
        let length = match first {
            ".version" | ".target" | ".address_size" | ".file" => rest.find('\n').unwrap_or(rest.len()),
            _ => length_of(rest),
        };
        let mut it = Statement { kind: Kind::Other, name: "", text: &rest[..length] };
        it.kind = match first {
            ".version" | ".target" | ".address_size" => Kind::Header,
            ".file" => Kind::File,
            ".section" | ".pragma" | ".alias" | ";" => Kind::Other,
            _ if !it.says(".func") && !it.says(".entry") => Kind::Variable,
            _ if it.text.ends_with('}') => Kind::Body,
            _ => Kind::Prototype,
        };
        if matches!(it.kind, Kind::Prototype | Kind::Variable | Kind::Body) {
            it.name = name_in(it.text);
        }
        all.push(it);
        rest = rest[length..].trim_start();
    }
    all
}

/// Up to a semicolon, or to the end of braces that are no initial value.
fn length_of(text: &str) -> usize {
    let (mut depth, mut has_value) = (0_usize, false);
    let ends = |letter: char| {
        has_value |= letter == '=' && depth == 0;
        depth = (depth + usize::from(letter == '{')).saturating_sub(usize::from(letter == '}'));
        depth == 0 && (letter == ';' || (letter == '}' && !has_value))
    };
    text.find(ends).map_or(text.len(), |at| at + 1)
}

/// The first word outside all parentheses that is neither a directive nor a number.
fn name_in(text: &str) -> &str {
    let mut depth = 0_usize;
    let pieces = text.split_inclusive(|letter| !is_in_name(letter) && letter != '.');
    let mut words = pieces.filter(|piece| {
        let is_outside = depth == 0;
        depth = (depth + usize::from(piece.ends_with('('))).saturating_sub(usize::from(piece.ends_with(')')));
        is_outside && piece.starts_with(|first: char| is_in_name(first) && !first.is_ascii_digit())
    });
    words.next().unwrap_or_default().split(|letter| !is_in_name(letter)).next().unwrap_or_default()
}

/// With the joined module's names, and its numbers for files.
fn rewritten(text: &str, unit: usize, renamed: &HashMap<&str, String>, files: &HashMap<&str, usize>) -> String {
    let (mut out, mut before) = (String::with_capacity(text.len()), "");
    // An opcode keeps its dots, and so is never taken for a variable named `add`.
    for piece in text.split_inclusive(|letter| !is_in_name(letter) && letter != '.') {
        let word = piece.trim_end_matches(|letter| !is_in_name(letter) && letter != '.');
        let _ = match (files.get(word).filter(|_| before == ".loc" || before == "inlined_at"), renamed.get(word)) {
            (Some(number), _) => write!(out, "{number}"),
            (_, Some(name)) => write!(out, "{name}"),
            _ if word.starts_with("$L__info_string") => write!(out, "{word}${unit}"),
            _ => write!(out, "{word}"),
        };
        out += &piece[word.len()..];
        before = if word.is_empty() { before } else { word };
    }
    out
}

#[cfg(test)]
mod tests {
    use warpdiff_emulator::Module;

    use super::*;

    fn unit(file: &str, code: &str) -> String {
        format!("// made by nvcc\n.version 8.0\n.target sm_80\n.address_size 64\n{code}\n.file 1 \"{file}\"\n")
    }

    fn kernel(name: &str) -> String {
        format!(
            ".visible .entry {name}()\n{{\n.reg .b32 %r<2>;\n.loc 1 7 0\nld.const.u32 %r1, [add+4];\nadd.s32 %r1, %r1, 1;\nret;\n}}"
        )
    }

    const TABLE: &str = ".visible .const .align 4 .b32 add[2] = {1, 2};\n";

    #[test]
    fn each_module_keeps_its_own_variable_and_file() {
        let (a, b) =
            (unit("a.cu", &(TABLE.to_owned() + &kernel("a"))), unit("b.cu", &(TABLE.to_owned() + &kernel("b"))));
        let mut names = Names::default();
        let joined = join(&[(0, a), (2, b.clone())], false, &mut names);
        assert!(
            joined.contains(".loc 2 7 0\nld.const.u32 %r1, [add$2+4];\nadd.s32") && joined.contains(".file 2 \"b.cu\""),
            "{joined}"
        );
        assert!(Module::parse_with_sources(&joined, &[]).is_ok());
        assert_eq!(names.changed_in(2).collect::<Vec<_>>(), [("add", "add$2".to_owned())]);
        // Another build keeps to those names, even where nothing clashes in it.
        assert!(join(&[(2, b)], false, &mut names).contains("add$2[2]"));
    }

    #[test]
    fn relocatable_code_shares_what_is_not_static() {
        let weak = ".weak .func (.param .b32 r) f()\n{\nret;\n}\n";
        let a = unit("a.cu", &format!(".extern .const .align 4 .b32 add[2];\n{weak}{}", kernel("a")));
        let joined = join(&[(0, a), (1, unit("b.cu", &format!("{TABLE}{weak}")))], true, &mut Names::default());
        assert_eq!(
            [".extern", "add[2]", " f()", "$"].map(|part| joined.matches(part).count()),
            [0, 1, 1, 0],
            "{joined}"
        );
        assert!(Module::parse_with_sources(&joined, &[]).is_ok());
    }
}
