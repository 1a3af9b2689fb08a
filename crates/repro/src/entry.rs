//! Which of a PTX file's entries a repro's `kernel` means.

/// The one of that very name, or else all that C++ mangled from it: a function's overloads and instances.
pub fn entries_named<'a, Entry>(entries: &'a [Entry], name: fn(&Entry) -> &str, wanted: &str) -> Vec<&'a Entry> {
    match entries.iter().find(|entry| name(entry) == wanted) {
        Some(entry) => vec![entry],
        None => entries.iter().filter(|entry| function_name(name(entry)) == Some(wanted)).collect(),
    }
}

/// Without namespaces, template arguments and parameters. A full demangler would refuse the names that Numba makes.
fn function_name(mangled: &str) -> Option<&str> {
    let rest = mangled.strip_prefix("_Z")?;
    match rest.strip_prefix('N') {
        Some(nested) => std::iter::successors(identifier(nested), |&(_, rest)| identifier(rest)).last(),
        None => identifier(rest),
    }
    .map(|(name, _)| name)
}

/// One that starts with its length, or with an `L` for `static` before that; and what follows it.
fn identifier(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('L').unwrap_or(text);
    let (length, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::entries_named;

    #[test]
    fn only_the_functions_own_name_counts() {
        let others = ["_Z13sum_of_powersPi", "_Z1k3sum", "_ZN3sum1kEPi", "_Z1kI3sumEvPi", "a3sum", "_Z9sum", "_ZN"];
        let sums = ["_Z3sumPi", "_ZL3sumPf", "_ZN2v23sumILi3EEEvPi", "_ZN2nsL3sumEv", "_ZN8__main__3sumB2v1Ev"];
        let all = [&others[..], &sums].concat();
        assert_eq!(entries_named(&all, |name| name, "sum"), sums.iter().collect::<Vec<_>>());
        assert_eq!(entries_named(&["_Z3sumPi", "sum"], |name| name, "sum"), [&"sum"]);
    }
}
