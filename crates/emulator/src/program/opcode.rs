//! A dotted opcode, taken apart. A part that nobody takes makes the instruction unsupported.

use warpdiff_isa::Type;

use super::Lowered;
use super::ir::{Scope, Space};

pub(super) struct Opcode<'a> {
    pub whole: &'a str,
    pub name: &'a str,
    parts: Vec<&'a str>,
}

impl<'a> Opcode<'a> {
    pub fn new(whole: &'a str) -> Self {
        let mut parts = whole.split('.');
        Self { whole, name: parts.next().unwrap_or(whole), parts: parts.collect() }
    }

    pub fn take<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (at, found) = self.parts.iter().enumerate().find_map(|(at, part)| Some((at, meaning(part)?)))?;
        self.parts.remove(at);
        Some(found)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take(|part| names.contains(&part).then_some(part))
    }

    pub fn choose<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|part| choices.iter().find(|(name, _)| *name == part).map(|(_, choice)| choice.clone()))
    }

    /// Drops the parts that `is_hint` says have no effect on the result.
    pub fn ignore(&mut self, is_hint: impl Fn(&str) -> bool) {
        self.parts.retain(|part| !is_hint(part));
    }

    /// Takes all that is left, joined by dots.
    pub fn rest(&mut self) -> String {
        std::mem::take(&mut self.parts).join(".")
    }

    pub fn ty(&mut self) -> Lowered<Type> {
        self.take(Type::parse).ok_or_else(|| "it has no known type".into())
    }

    pub fn vector(&mut self) -> usize {
        self.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn space(&mut self) -> Space {
        let space = self.take(|part| match part {
            "global" => Some(Space::Global),
            "const" => Some(Space::Const),
            "shared" | "shared::cta" => Some(Space::Shared),
            "shared::cluster" => Some(Space::SharedCluster),
            "local" => Some(Space::Local),
            "param" | "param::entry" | "param::func" => Some(Space::Param),
            _ => None,
        });
        space.unwrap_or(Space::Generic)
    }

    pub fn scope(&mut self) -> Option<Scope> {
        use Scope::{Block, Cluster, Device};
        self.choose(&[("cta", Block), ("cluster", Cluster), ("gpu", Device), ("gl", Device), ("sys", Device)])
    }

    pub fn finish(&self) -> Lowered<()> {
        self.parts.first().map_or(Ok(()), |part| Err(format!("`.{part}` is not emulated")))
    }
}
