//! The list of functions that are implemented, by the names that the shared libraries export.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::call::{Call, Done};
use crate::{blas, fft, lt, rand};

pub(crate) type Body = fn(&mut Call) -> Done;

/// Names, parameters and a body. `[SD]dot` is `Sdot` and `Ddot`, and a name that ends in `+` has a twin with `_64`.
pub(crate) type Row = (&'static str, &'static str, Body);

pub(crate) struct Library {
    pub prefix: &'static str,
    pub rows: &'static [&'static [Row]],
    pub statuses: &'static [(u32, &'static str)],
    /// The status of a call whose work the device refuses.
    pub device_failed: u32,
    /// The status of a call that is given no place for its answer.
    pub invalid_value: u32,
}

const LIBRARIES: [&Library; 4] = [&blas::LIBRARY, &lt::LIBRARY, &fft::LIBRARY, &rand::LIBRARY];

pub struct Function {
    name: String,
    pub(crate) parameters: Vec<&'static str>,
    pub(crate) library: &'static Library,
    pub(crate) body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Status,
    Size,
    Text,
}

static ALL: LazyLock<BTreeMap<String, Function>> = LazyLock::new(|| {
    let mut all = BTreeMap::new();
    for library in LIBRARIES {
        for &(names, parameters, body) in library.rows.iter().copied().flatten() {
            for name in names.split_whitespace().flat_map(expanded).map(|name| format!("{}{name}", library.prefix)) {
                let parameters = parameters.split_whitespace().collect();
                all.insert(name.clone(), Function { name, parameters, library, body });
            }
        }
    }
    all
});

fn expanded(pattern: &str) -> Vec<String> {
    if let Some(stem) = pattern.strip_suffix('+') {
        return expanded(stem).into_iter().flat_map(|name| [format!("{name}_64"), name]).collect();
    }
    match pattern.split_once('[').and_then(|(before, rest)| Some((before, rest.split_once(']')?))) {
        Some((before, (letters, after))) => letters.chars().map(|letter| format!("{before}{letter}{after}")).collect(),
        None => vec![pattern.to_owned()],
    }
}

impl Function {
    /// By its exported name, such as `cublasSgemm_v2`. Without the suffix that is another function, which is lacking.
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.get(name)
    }

    /// In the order of their names.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        ALL.values()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// For each parameter, whether it is a float that is passed by value. Any other is an integer or a pointer.
    pub fn parameters(&self) -> impl Iterator<Item = Option<Float>> {
        let width = if self.name.ends_with("Double") { Float::Double } else { Float::Single };
        self.parameters.iter().map(move |name| ["mean", "deviation"].contains(name).then_some(width))
    }

    pub fn returns(&self) -> Returns {
        match self.stem() {
            "GetStatusName" | "GetStatusString" => Returns::Text,
            "GetVersion" | "GetCudartVersion" if self.parameters.is_empty() => Returns::Size,
            _ => Returns::Status,
        }
    }

    /// Whether it computes or copies, and does not only set or tell something.
    pub fn does_work(&self) -> bool {
        self.parameters.iter().any(|name| ["A", "x", "from", "output"].contains(name))
    }

    /// Its integers have 64 bits.
    pub(crate) fn is_wide(&self) -> bool {
        self.name.ends_with("64") || self.name.contains("Xt")
    }

    /// Without its library's prefix, `_v2` and `_64`.
    pub(crate) fn stem(&self) -> &str {
        self.name[self.library.prefix.len()..].trim_end_matches("_64").trim_end_matches("_v2")
    }
}
