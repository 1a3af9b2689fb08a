//! The elements of a matrix. Few have unset bits, so those are kept apart.

use crate::value::Value;

#[derive(Default)]
pub(super) struct Elements {
    pub bits: Vec<u64>,
    /// It ends with the last element that has any.
    unset: Vec<u64>,
    /// What is computed from the first that has.
    doubt: Value,
}

impl From<Vec<u64>> for Elements {
    fn from(bits: Vec<u64>) -> Self {
        Self { bits, ..Self::default() }
    }
}

impl FromIterator<Value> for Elements {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let mut elements = Self::default();
        elements.extend(values);
        elements
    }
}

impl Extend<Value> for Elements {
    fn extend<I: IntoIterator<Item = Value>>(&mut self, values: I) {
        for value in values {
            self.bits.push(0);
            self.set(self.bits.len() - 1, value);
        }
    }
}

impl Elements {
    #[inline]
    pub fn set(&mut self, at: usize, value: Value) {
        self.bits[at] = value.bits;
        if value.unset != 0 {
            self.unset.resize(self.unset.len().max(at + 1), 0);
            self.unset[at] = value.unset;
            if self.doubt.unset == 0 {
                self.doubt = Value::computed_from(0, [value]);
            }
        }
    }

    pub fn is_set(&self) -> bool {
        self.unset.is_empty()
    }

    pub fn get(&self, at: usize) -> Value {
        Value { bits: self.bits[at], unset: self.unset.get(at).copied().unwrap_or(0), ..self.doubt }
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        (0..self.bits.len()).map(|at| self.get(at))
    }
}

/// An unset element spoils only its own row or column of a product, and tiles are often padded with such. Those results are
/// found by multiplying again with other values in the unset bits.
pub(super) fn with_unset<const N: usize>(
    operands: [&Elements; N],
    product: impl Fn([&[u64]; N]) -> Vec<u64>,
) -> Elements {
    let bits = product(operands.map(|elements| &elements.bits[..]));
    let Some(&&Elements { doubt, .. }) = operands.iter().find(|elements| !elements.is_set()) else {
        return bits.into();
    };
    let filled = |filling: fn(Value) -> u64| {
        let raw = operands.map(|elements| elements.values().map(filling).collect::<Vec<_>>());
        product(raw.each_ref().map(Vec::as_slice))
    };
    let [low, high] = [filled(|it| it.bits & !it.unset), filled(|it| it.bits | it.unset)];
    Elements { bits, unset: low.iter().zip(high).map(|(low, high)| low ^ high).collect(), doubt }
}
