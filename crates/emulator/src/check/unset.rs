//! Unset values: memory never written, and what a shuffle reads from a lane that takes no part.
//!
//! As in Valgrind's Memcheck, each bit carries a mark through registers and memory, and copying a marked value is no
//! fault. It is reported when it decides a branch or an address, is printed, or when something computed from it is left
//! in global memory as the kernel ends.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::Context;
use super::findings::{Findings, Key};
use crate::event::Element;
use crate::lines::Line;
use crate::memory::{Buffer, BufferId, Kind, Memory};
use crate::module::demangle;
use crate::position::Position;
use crate::value::{Origin, Value};
use crate::{Action, Finding, FindingKind, Site, Suppression};

const MAX_SOURCES: usize = 1 << 18;
const WRITE_FIRST: &str = "write it before it is read: check the loop bounds and the guards on the stores";

/// Where unset bits came from. It outlives the launch, as the marks in memory do.
#[derive(Clone)]
struct Source {
    kind: FindingKind,
    /// Completes "a value that...".
    account: String,
    site: Option<Site>,
    line: Line,
    variable: Option<(String, i64)>,
    /// The store that put something computed from it in global memory, until that is reported.
    stored: Option<(Site, Line)>,
    /// The host's calls, if a library read it.
    stack: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Read(FindingKind),
    /// Of something computed from this source.
    Store(Option<usize>),
}

#[derive(Clone, Default)]
pub(crate) struct Sources(Vec<Source>);

pub(super) struct Unset<'a> {
    sources: &'a mut Vec<Source>,
    /// One source stands for all of its role on its line.
    known: HashMap<(Role, Line), usize>,
}

impl<'a> Unset<'a> {
    pub fn new(sources: &'a mut Sources) -> Self {
        Self { sources: &mut sources.0, known: HashMap::new() }
    }

    /// Whether the grid has added to the sources.
    pub fn has_traced(&self) -> bool {
        !self.known.is_empty()
    }

    fn source(&self, origin: Origin) -> Source {
        origin.index().and_then(|index| self.sources.get(index)).cloned().unwrap_or_else(|| Source {
            kind: FindingKind::Uninitialized,
            account: "comes from a variable that was never given one".into(),
            site: None,
            line: Line::default(),
            variable: None,
            stored: None,
            stack: Vec::new(),
        })
    }

    fn key(&self, origin: Origin, used_at: Line) -> Key {
        let source = origin.index().and_then(|index| self.sources.get(index));
        source.map_or(Key::new(FindingKind::Uninitialized, used_at, Line::default()), |it| {
            Key::new(it.kind, used_at, it.line)
        })
    }
}

impl Source {
    fn here(at: &Position, kind: FindingKind, lane: usize, account: String) -> Self {
        let (site, line) = (Some(at.site(lane, Action::Reads)), at.line());
        Self { kind, account, variable: None, site, line, stored: None, stack: Vec::new() }
    }

    fn in_output(&self, buffer: &Buffer, byte: usize) -> Option<Finding> {
        let message = format!("byte {byte} of the output `{}` is computed from", demangle(&buffer.name));
        Some(self.clone().finding(message, self.stored.clone()?.0))
    }

    fn finding(self, message: String, site: Site) -> Finding {
        let mend = match self.kind {
            FindingKind::BadMask => {
                "name only lanes that take part in the mask, and do not use what is read from any other"
            }
            _ => WRITE_FIRST,
        };
        let sites = [site].into_iter().chain(self.site).collect();
        Finding::new(self.kind, format!("{message} a value that {}", self.account), mend, sites)
            .in_variable(self.variable)
    }
}

impl Sources {
    /// The first place in the range where a kernel left something computed from an unset value.
    pub fn computed_in(&self, buffer: &Buffer, range: Range<usize>) -> Option<Finding> {
        let mut outputs = unset_outputs(buffer, range, &self.0);
        let (byte, index) = outputs.next()?;
        Some(Finding { count: 1 + outputs.count() as u64, ..self.0[index].in_output(buffer, byte)? })
    }

    /// That the host is given `byte`, which is unset: nothing wrote it, or a kernel copied it from where nothing had.
    pub fn given_to_host(&self, buffer: &Buffer, byte: usize) -> Finding {
        let name = demangle(&buffer.name);
        let source = buffer.load(byte, 1).origin.index().and_then(|index| self.0.get(index));
        let account = source.map_or("nothing had written", |source| &source.account);
        let message = format!("the host is given, in byte {byte} of `{name}`, a value that {account}");
        let sites = source.and_then(|source| source.site.clone()).into_iter().collect();
        let variable = source.and_then(|source| source.variable.clone()).or(Some((name.to_string(), byte as i64)));
        let stack = source.map(|source| source.stack.clone()).unwrap_or_default();
        Finding { stack, ..Finding::new(FindingKind::Uninitialized, message, WRITE_FIRST, sites).in_variable(variable) }
    }

    /// The origin of what a library's `function` computes from `byte`, which is unset.
    pub fn read_by_library(&mut self, buffer: &Buffer, byte: usize, function: &str, stack: &[u64]) -> Origin {
        let origin = buffer.load(byte, 1).origin;
        if origin.index().is_some() || self.0.len() >= MAX_SOURCES {
            return origin;
        }
        let name = demangle(&buffer.name).to_string();
        self.0.push(Source {
            kind: FindingKind::Uninitialized,
            account: format!("{function} computed from byte {byte} of `{name}`, which nothing had written"),
            site: None,
            line: Line::default(),
            variable: Some((name, byte as i64)),
            stored: None,
            stack: stack.to_vec(),
        });
        origin.with_index(self.0.len() - 1)
    }
}

impl Unset<'_> {
    fn traced_to(
        &mut self,
        at: &Position,
        origin: Origin,
        role: Role,
        describe: impl FnOnce(&Self) -> Source,
    ) -> Origin {
        let (key, next) = ((role, at.line()), self.sources.len());
        if next < MAX_SOURCES && !self.known.contains_key(&key) {
            let source = describe(self);
            self.sources.push(source);
            self.known.insert(key, next);
        }
        self.known.get(&key).map_or(origin, |&index| origin.with_index(index))
    }

    /// Unset bits get their source when they are first read from memory.
    #[cold]
    pub fn name_origin(&mut self, cx: &mut Context, value: Value, Element { place, lane, .. }: Element) -> Value {
        let (Some(id), None, false) = (place.buffer, value.origin.index(), value.origin.is_computed()) else {
            return value;
        };
        let is_librarys = matches!(id, BufferId::Shared(_)) && cx.is_in_library_kernel();
        if cx.findings.suppresses(Suppression::UnsetSharedMemory, is_librarys) {
            return value.bits.into();
        }
        let kind = FindingKind::Uninitialized;
        let origin = self.traced_to(cx, value.origin, Role::Read(kind), |_| {
            let (name, offset) = cx.variable_at(id, place.offset as i64 + i64::from(value.unset.trailing_zeros() / 8));
            let account = format!("comes from byte {offset} of `{name}`, which nothing had written");
            Source { variable: Some((name, offset)), ..Source::here(cx, kind, lane, account) }
        });
        Value { origin, ..value }
    }

    #[cold]
    pub fn note_store(&mut self, at: &Position, value: Value, Element { place, lane, .. }: Element) -> Value {
        let was_stored = value.origin.index().is_some_and(|index| self.sources[index].stored.is_some());
        if was_stored || !value.origin.is_computed() || !matches!(place.buffer, Some(BufferId::Allocation(_))) {
            return value;
        }
        let origin = self.traced_to(at, value.origin, Role::Store(value.origin.index()), |unset| Source {
            stored: Some((at.site(lane, Action::Writes), at.line())),
            ..unset.source(value.origin)
        });
        Value { origin, ..value }
    }

    pub fn name_undefined(
        &mut self,
        at: &Position,
        lane: usize,
        origin: Origin,
        account: &dyn Fn() -> String,
    ) -> Origin {
        let kind = FindingKind::BadMask;
        self.traced_to(at, origin, Role::Read(kind), |_| Source::here(at, kind, lane, account()))
    }

    pub fn report_use(&self, at: &Position, origin: Origin, lane: usize, purpose: &str, findings: &mut Findings) {
        let is_librarys = origin.index().is_none() && at.is_in_library_kernel() && at.is_on_library_line();
        let key = self.key(origin, at.line());
        if !findings.suppresses(Suppression::UnsetVariable, is_librarys) && !findings.repeats(key) {
            let site = at.site(lane, Action::Uses);
            findings.add(key, self.source(origin).finding(format!("in {}, {purpose} depends on", site.who()), site));
        }
    }

    pub fn report_outputs(&mut self, memory: &Memory, findings: &mut Findings) {
        let mut reported = BTreeSet::new();
        for buffer in memory.allocations.iter().filter(|buffer| buffer.kind == Kind::Global) {
            for (byte, index) in unset_outputs(buffer, 0..buffer.bytes.len(), self.sources) {
                let source = &self.sources[index];
                let stored_at = source.stored.as_ref().map_or(source.line, |(_, line)| *line);
                let key = Key::new(source.kind, source.line, stored_at);
                if !findings.repeats(key) {
                    source.in_output(buffer, byte).into_iter().for_each(|finding| findings.add(key, finding));
                }
                reported.insert(index);
            }
        }
        reported.into_iter().for_each(|index| self.sources[index].stored = None);
    }
}

/// The words in `range` where a kernel left something computed from an unset value: a byte of each, and its source.
fn unset_outputs(buffer: &Buffer, range: Range<usize>, sources: &[Source]) -> impl Iterator<Item = (usize, usize)> {
    let words = buffer.origins.iter().enumerate().take(range.end.div_ceil(4)).skip(range.start / 4);
    words.filter_map(move |(word, &origin)| {
        let origin = Origin::from(origin);
        let index = origin.index().filter(|&index| origin.is_computed() && sources[index].stored.is_some())?;
        let mut bytes = range.start.max(4 * word)..range.end.min(4 * word + 4);
        Some((bytes.find(|&byte| buffer.unset[byte] != 0)?, index))
    })
}
