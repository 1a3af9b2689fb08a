//! Calls a program's buffers by their variables, and by the lines that allocated them.
//!
//! The device knows a buffer only as `buffer 3`, and the run has the stack of each allocation. The variable is read from
//! the source at the innermost call that tells this buffer from the others, since a helper may allocate them all.

use std::collections::HashMap;

use warpdiff_emulator::Location;
use warpdiff_repro::Repro;
use warpdiff_repro::report::{Finding, FindingKind};
use warpdiff_runtime::BUFFER;
use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::tokens::{Token, Tokens};

use crate::program::HostLines;

const ALLOCATORS: &str = "cudaMalloc cudaMallocManaged cudaMallocHost cudaHostAlloc cudaMallocPitch cudaMallocAsync \
    cudaMallocFromPoolAsync cudaMalloc3D cudaMallocArray cudaMalloc3DArray cudaHostRegister cuMemCreate";
/// Their second argument is no size.
const SHAPED: &str = "cudaMallocPitch cudaMalloc3D cudaMallocArray cudaMalloc3DArray";
/// Each costs a reading of its file.
const MAX_NAMED: usize = 16;
const MAX_READ_BYTES: usize = 1 << 20;

struct Buffer {
    variable: Option<String>,
    place: Location,
    /// The size that it was given, if the program also uses that as a number of elements.
    count: Option<String>,
}

/// By what the device calls them, in backticks.
#[derive(Default)]
pub(super) struct Buffers(HashMap<String, Buffer>);

/// The numbers of the buffers that a text speaks of.
pub(crate) fn mentioned(text: &str) -> impl Iterator<Item = usize> {
    text.split('`').filter_map(|name| name.strip_prefix(BUFFER)?.parse().ok())
}

impl Buffers {
    /// `stacks` has that of each allocation, from buffer 1 on.
    pub fn new(wanted: impl Iterator<Item = usize>, stacks: &[Vec<u64>], lines: &HostLines, repro: &Repro) -> Self {
        let (mut named, mut all) = (HashMap::new(), None);
        for number in wanted {
            let key = format!("`{BUFFER}{number}`");
            if named.len() < MAX_NAMED && !named.contains_key(&key) {
                let all: &Vec<Vec<Location>> =
                    all.get_or_insert_with(|| stacks.iter().map(|it| lines.trace(it)).collect());
                named.extend(
                    all.get(number.wrapping_sub(1)).and_then(|calls| describe(calls, all, repro)).map(|it| (key, it)),
                );
            }
        }
        Self(named)
    }

    pub fn rename(&self, text: &mut String) {
        for (key, Buffer { variable, place: Location { file, line }, .. }) in &self.0 {
            let Some(variable) = variable else {
                *text = text.replace(key, &format!("the buffer allocated at {file}:{line}"));
                continue;
            };
            let first = text.replacen(key, &format!("`{variable}` (allocated at {file}:{line})"), 1);
            *text = first.replace(key, &format!("`{variable}`"));
        }
    }

    pub fn rename_in(&self, finding: &mut Finding) {
        self.rename(&mut finding.message);
        self.rename(&mut finding.mend);
        let Some(buffer) = finding.variable.as_ref().and_then(|name| self.0.get(&format!("`{name}`"))) else { return };
        let Location { file, line } = &buffer.place;
        finding.variable = Some(buffer.variable.clone().unwrap_or_else(|| format!("the buffer of {file}:{line}")));
        // For an access of one byte, elements and bytes are the same.
        let is_overrun = finding.kind == FindingKind::OutOfBounds && finding.offset.is_some_and(|offset| offset >= 0);
        if let Some(count) = buffer.count.as_ref().filter(|_| is_overrun && !finding.message.contains(" 1 byte")) {
            finding.mend = format!(
                "the allocation at {file}:{line} takes bytes and is given `{count}`, which counts elements: multiply that \
                 by the size of one"
            );
        }
    }
}

/// `calls` are the user's own lines on its stack, innermost first.
fn describe(calls: &[Location], all: &[Vec<Location>], repro: &Repro) -> Option<Buffer> {
    let read = |place: &Location| {
        let text = repro.files().get(&place.file).filter(|file| file.len() <= MAX_READ_BYTES).map(|file| file.text());
        let text = text.unwrap_or_default();
        // Includes that were supplied to a paste stand before its first line.
        let text = text.split_once("\n#line 1\n").map_or(&*text, |(_, own)| own);
        let tokens = Code::new(text).tokens;
        let on_line = |token: &Token| token.line == place.line;
        let start = tokens.iter().position(on_line).unwrap_or(tokens.len());
        let line = start..start + tokens[start..].iter().take_while(|token| on_line(token)).count();
        let mut allocators =
            line.clone().filter(|&at| among(tokens[at].text, ALLOCATORS) && tokens.text(at + 1) == "(");
        let (variable, count) = match (allocators.next(), allocators.next()) {
            (None, _) => (receiver(&tokens[line]), None),
            (Some(call), None) => {
                let arguments = tokens.inside(call + 1).split_at_mark(",");
                let size =
                    arguments.get(1).filter(|size| !among(tokens[call].text, SHAPED) && counts_elements(size, &tokens));
                let variable = if tokens[call].text == "cudaHostRegister" { pointer_in } else { address_of };
                (arguments.first().and_then(|it| variable(it)), size.map(|size| text[size.range()].to_owned()))
            }
            // Line tables do not say which of the two it was.
            _ => (None, None),
        };
        Buffer { variable, place: place.clone(), count }
    };
    let is_shared = |depth: usize| all.iter().any(|other| other.get(..=depth) == calls.get(..=depth) && other != calls);
    let own = (0..calls.len()).find(|&depth| !is_shared(depth)).unwrap_or(0);
    let inner = read(calls.first()?);
    let outer = (own > 0).then(|| read(&calls[own]));
    Some(outer.map_or(inner, |outer| Buffer { count: None, ..outer }))
}

/// `s.x[i]` of `(void**)&s.x[i]` and of `reinterpret_cast<void**>(&s.x[i])`.
fn address_of(argument: &[Token]) -> Option<String> {
    let rest = &argument[argument.iter().position(|token| token.text == "&")? + 1..];
    let name: String = rest.iter().map(|token| token.text).filter(|text| !among(text, "( )")).collect();
    (1..=60).contains(&name.len()).then_some(name)
}

/// `v` of `v`, `(void*)v`, `v.data()` and `&v[0]`.
fn pointer_in(argument: &[Token]) -> Option<String> {
    let is_type = |at: usize| among(argument.text(at + 1), "* <") || argument.text(at) == "const";
    (0..argument.len()).filter(|&at| !is_type(at)).find_map(|at| argument.word(at)).map(str::to_owned)
}

/// `v` of `v = allocate(n);`, `allocate(&v, n);` and `device_vector<int> v(n);`, if that is all of the line.
fn receiver(line: &[Token]) -> Option<String> {
    let [statement @ .., _] = line else { return None };
    let open = statement.iter().position(|token| among(token.text, "= ( {")).filter(|_| !statement.has(";"))?;
    let is_declared = statement.text(open.wrapping_sub(2)) == ">" && statement.after(open) >= statement.len();
    if statement[open].text == "=" || is_declared {
        return statement.word(open.checked_sub(1)?).map(str::to_owned);
    }
    let arguments = statement.inside(open).split_at_mark(",");
    let mut addresses = arguments.iter().filter(|argument| argument.text(0) == "&");
    addresses.next().filter(|_| addresses.next().is_none()).and_then(|argument| address_of(argument))
}

/// Whether a size has nothing of bytes in it, and the file elsewhere multiplies it by a `sizeof`.
fn counts_elements(size: &[Token], file: &[Token]) -> bool {
    let is_same = |at: usize| {
        file.get(at..at + size.len()).is_some_and(|it| it.iter().map(|it| it.text).eq(size.iter().map(|it| it.text)))
    };
    let is_scaled = |at: usize| {
        let is_after = file.text(at.wrapping_sub(1)) == "*" && at.checked_sub(size.len() + 1).is_some_and(is_same);
        is_after || (file.text(file.after(at + 1)) == "*" && is_same(file.after(at + 1) + 1))
    };
    let is_plain = (1..=20).contains(&size.len()) && size.iter().all(|token| token.text != "sizeof");
    is_plain && (0..file.len().saturating_sub(1)).filter(|&at| file[at].text == "sizeof").any(is_scaled)
}
