//! A buffer's length, its bytes before the launch, and those that the repro expects after it.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::data::literals;
use crate::expression::{Expression, Scope};
use crate::format::argument::{Arg, BufferSpec, Values};
use crate::format::whole_number;
use crate::{Blob, Digest, Element, Limits, Repro, ReproError, Size};

/// A longer buffer is filled on all cores, this many elements at a time.
const CHUNK: usize = 1 << 15;

/// A description and type, with the values that it may mention.
type Key = (String, Element, Option<[u32; 3]>, Vec<i64>);

#[derive(Default)]
pub(super) struct Cache {
    made: HashMap<Key, (Blob, Option<Blob>)>,
    distinct: HashMap<Digest, Blob>,
    size: u64,
    /// For all the distinct buffers of a sweep, which are held together.
    capacity: u64,
}

impl Cache {
    pub fn with_capacity(capacity: u64) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// The initial and the expected contents.
    pub fn make(
        &mut self,
        arg: &Arg,
        spec: &BufferSpec,
        element: Element,
        scope: &Scope,
    ) -> Result<(Blob, Option<Blob>), ReproError> {
        let key = (arg.path.clone(), element, spec.mentions_shape().then_some(scope.block), scope.params.to_vec());
        if let Some(made) = self.made.get(&key) {
            return Ok(made.clone());
        }
        let len = length(arg, spec, Some(element), scope)?.unwrap_or(0);
        // The name seeds `random`, so that adding or moving another buffer leaves this one as it was.
        let seed = Digest::of(arg.name.as_bytes()).0.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        let scope = Scope { seed, floats: element.is_float(), ..*scope };
        let bytes = |values: &Values, key: &str| {
            generate(values, arg, spec, element, len, scope).map_err(|why| arg.error(key, why))
        };
        let initial = match &spec.contents {
            Some(values) => bytes(values, key_of(values))?,
            None => repeated(element, element.poison(), len),
        };
        let expect = spec.expect.as_ref().map(|values| bytes(values, "expect")).transpose()?;
        let made = (self.keep(initial), expect.map(|expect| self.keep(expect)));
        if self.size > self.capacity {
            let limit = Size(self.capacity);
            return Err(arg.error("len", format!("the sweep's inputs pass {limit}; sweep fewer or smaller sizes")));
        }
        self.made.insert(key, made.clone());
        Ok(made)
    }

    fn keep(&mut self, bytes: Vec<u8>) -> Blob {
        let blob = Blob::new(bytes);
        let kept = self.distinct.entry(blob.digest()).or_insert_with(|| {
            self.size += blob.bytes().len() as u64;
            blob
        });
        kept.clone()
    }
}

fn key_of(contents: &Values) -> &'static str {
    match contents {
        Values::Each(_) => "fill",
        Values::Listed(_) => "data",
        Values::File(_) => "file",
    }
}

fn repeated(element: Element, bits: u64, len: usize) -> Vec<u8> {
    bits.to_le_bytes()[..element.size()].repeat(len)
}

pub(super) fn listed(element: Element, list: &[Expression], scope: &Scope) -> Result<Vec<u8>, String> {
    literals(element, list.iter().map(|expression| Ok(expression.evaluate(scope)?)))
}

fn generate(
    values: &Values,
    arg: &Arg,
    spec: &BufferSpec,
    element: Element,
    len: usize,
    scope: Scope,
) -> Result<Vec<u8>, String> {
    match values {
        Values::File(data) => data.bytes(element, arg.reinterpret, spec.len.is_some()),
        Values::Listed(list) => listed(element, list, &scope),
        Values::Each(expression) if !expression.uses().element => {
            Ok(repeated(element, element.literal(expression.evaluate(&scope)?)?, len))
        }
        Values::Each(expression) => {
            let mut bytes = vec![0; len * element.size()];
            let chunks = bytes.par_chunks_mut(CHUNK * element.size()).enumerate();
            let error = chunks.find_map_first(|(number, chunk)| {
                fill(chunk, expression, element, Scope { index: (number * CHUNK) as u64, ..scope }).err()
            });
            error.map_or(Ok(bytes), Err)
        }
    }
}

/// `scope` has the index of the first element.
fn fill(bytes: &mut [u8], expression: &Expression, element: Element, mut scope: Scope) -> Result<(), String> {
    for place in bytes.chunks_exact_mut(element.size()) {
        let bits = expression.evaluate(&scope).map_err(str::to_owned).and_then(|number| element.cast(number));
        let bits = bits.map_err(|why| format!("{why} at i = {}{}", scope.index, scope.place(expression)))?;
        place.copy_from_slice(&bits.to_le_bytes()[..place.len()]);
        scope.index += 1;
    }
    Ok(())
}

/// In elements; none for a raw file whose type is not known yet. All that give a length must agree on it.
fn length(arg: &Arg, spec: &BufferSpec, element: Option<Element>, scope: &Scope) -> Result<Option<usize>, ReproError> {
    let stated =
        spec.len.as_ref().map(|len| whole_number(len, scope)).transpose().map_err(|why| arg.error("len", why))?;
    let mut len = stated.map(|len| usize::try_from(len).unwrap_or(usize::MAX));
    let contents = spec.contents.iter().map(|values| (key_of(values), values));
    for (key, values) in contents.chain(spec.expect.iter().map(|values| ("expect", values))) {
        let count = match values {
            Values::Each(_) => None,
            Values::Listed(list) => Some(list.len()),
            Values::File(data) => data.len(element),
        };
        if let (Some(len), Some(count)) = (len, count)
            && len != count
        {
            let doubt = if let Values::File(data) = values { data.doubt(element) } else { None };
            let mend = doubt.unwrap_or("make them agree");
            return Err(arg.error(key, format!("it has {count} values but the buffer has {len}; {mend}")));
        }
        len = len.or(count);
    }
    Ok(len)
}

/// Gives the bytes of all the buffers together.
pub(super) fn check_total<'a>(
    buffers: impl Iterator<Item = (&'a Arg, &'a BufferSpec, Option<Element>)>,
    scope: &Scope,
    most_bytes: u64,
) -> Result<u64, ReproError> {
    let mut total = 0u64;
    for (arg, spec, element) in buffers {
        let len = length(arg, spec, element, scope)?.unwrap_or(0);
        total = total.saturating_add(len.saturating_mul(element.map_or(1, Element::size)) as u64);
        if total > most_bytes {
            let limit = Size(most_bytes);
            return Err(arg.error("len", format!("{len} elements take the buffers past {limit}; use fewer")));
        }
    }
    Ok(total)
}

impl Repro {
    /// In all the buffers of one launch, leaving out a raw file whose type only the signature gives.
    pub fn elements_at(&self, block: [u32; 3], grid: [u32; 3], params: &[i64]) -> u64 {
        let scope = Scope::new(block, grid, params);
        let lengths = self.buffers().filter_map(|(arg, spec)| length(arg, spec, arg.element, &scope).ok().flatten());
        lengths.fold(0, |total: u64, len| total.saturating_add(len as u64))
    }
}

/// As far as that can be done before the signature is known.
pub(crate) fn check_lengths(repro: &Repro, scope: &Scope) -> Result<(), ReproError> {
    check_total(repro.buffers().map(|(arg, spec)| (arg, spec, arg.element)), scope, Limits::current().buffers).map(drop)
}
