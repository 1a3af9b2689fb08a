//! Reads a kernel's parameters from the names that `include/signature.h` has the compiler mangle.

use warpdiff_repro::{Element, Parameter, ParameterKind, Signature};

use super::names;

pub(super) const HEADER: &str = "warpdiff/signature.h";

/// Two name expressions: one holds the parameters' layouts as numbers, the other their types.
pub(super) fn probes(address: &str) -> [String; 2] {
    ["__layout", "__types"].map(|probe| format!("&__warpdiff::__mangle<decltype(__warpdiff::{probe}({address}))>"))
}

/// Takes the probes' lowered names.
pub(super) fn read(lowered: &[String]) -> Option<Signature> {
    let [layout, types] = lowered else { return None };
    // An `unsigned long long` template argument is mangled as `Ly<digits>E`.
    let numbers = layout.split("Ly").skip(1).map(|rest| rest.split_once('E')?.0.parse().ok());
    let numbers: Vec<usize> = numbers.collect::<Option<_>>()?;
    let types = names::demangle(types);
    let types =
        types.split_once("__table<").and_then(|(_, list)| list.strip_suffix(">()")?.trim_end().strip_suffix('>'));
    let spellings = types.map(names::split_list).unwrap_or_default();
    let parameters = numbers.as_chunks().0.iter().enumerate().map(|(index, &[size, align, kind, family, width])| {
        let element = element(family, width);
        let kind = match (kind, element) {
            (0, Some(element)) => ParameterKind::Scalar(element),
            (1, _) => ParameterKind::Pointer(element),
            _ => ParameterKind::Aggregate(element),
        };
        let spelling = spellings.get(index).map_or_else(|| format!("a type of {size} bytes"), |text| const_first(text));
        Parameter { spelling, size, align, kind }
    });
    Some(Signature { parameters: parameters.collect() })
}

/// The families are those of the header.
fn element(family: usize, width: usize) -> Option<Element> {
    let prefix = match family {
        1 => return Some(Element::Bool),
        2 => "i",
        3 => "u",
        4 => "f",
        5 => "bf",
        _ => return None,
    };
    Element::parse(&format!("{prefix}{}", width * 8))
}

/// The demangler writes `float const*`; people write `const float*`.
fn const_first(spelling: &str) -> String {
    let spelling = spelling.trim_end_matches(" restrict");
    match spelling.split_once(" const") {
        Some((base, rest)) if !base.contains(['*', '<']) => format!("const {base}{rest}"),
        _ => spelling.to_owned(),
    }
}
