//! A dotted opcode, taken apart so that a decoder can claim its modifiers one by one.

use crate::Type;

pub(crate) struct Opcode<'a> {
    pub(crate) name: &'a str,
    /// The modifiers that are types, in order.
    pub(crate) types: Vec<Type>,
    unclaimed: Vec<&'a str>,
}

impl<'a> Opcode<'a> {
    pub(crate) fn split(text: &'a str) -> Self {
        let mut opcode = Self::untyped(text);
        opcode.types = std::iter::from_fn(|| opcode.parsed(Type::parse)).collect();
        opcode
    }

    /// Leaves the types to be claimed like any other modifier.
    pub(crate) fn untyped(text: &'a str) -> Self {
        let mut words = text.split('.');
        // No opcode comes near this length, so what is kept of a longer one is never understood.
        Opcode { name: words.next().unwrap_or_default(), types: Vec::new(), unclaimed: words.take(32).collect() }
    }

    /// The opcode's type, if it has exactly one.
    pub(crate) fn only_type(&self) -> Option<Type> {
        if let [ty] = self.types[..] { Some(ty) } else { None }
    }

    /// Claims `word`, and says whether it was there.
    pub(crate) fn flag(&mut self, word: &str) -> bool {
        self.choice(&[(word, ())]).is_some()
    }

    /// Claims the first modifier that `choices` names.
    pub(crate) fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(|word| lookup(choices, word))
    }

    /// Claims the first modifier that `parse` can read.
    pub(crate) fn parsed<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (at, value) = self.unclaimed.iter().enumerate().find_map(|(at, word)| Some((at, parse(word)?)))?;
        self.unclaimed.remove(at);
        Some(value)
    }

    /// A modifier that nobody claimed may change the meaning, so the instruction is then not understood.
    pub(crate) fn is_understood(&self) -> bool {
        self.unclaimed.is_empty()
    }
}

pub(crate) fn lookup<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|(name, _)| *name == word).map(|&(_, value)| value)
}
