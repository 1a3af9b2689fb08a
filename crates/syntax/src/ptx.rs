//! The little of PTX that can be told without parsing it, which only a sandboxed emulator does.

use std::ops::Range;

/// It may have prose or a log around it. A source that builds PTX in a string is C++.
pub fn is_ptx(text: &str) -> bool {
    directive(text, ".version").is_some() && !text.contains("__global__")
}

/// Where the first operand of a directive is.
pub fn directive(ptx: &str, name: &str) -> Option<Range<usize>> {
    let mut offset = 0;
    ptx.split_inclusive('\n').find_map(|line| {
        offset += line.len();
        let operand = line.trim_start().strip_prefix(name)?.trim_start();
        let length = operand.find(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c)).unwrap_or(operand.len());
        Some(offset - operand.len()..offset - operand.len() + length)
    })
}

/// The mangled names of its kernels.
pub fn entries(ptx: &str) -> impl Iterator<Item = &str> {
    let declarations = ptx.lines().filter(|line| line.trim_start().starts_with('.'));
    declarations.filter_map(|line| line.split_once(".entry ")?.1.trim_start().split(['(', ' ']).next())
}

/// By its name or by its text.
pub fn is_ptx_file(name: &str, text: &str) -> bool {
    name.to_lowercase().ends_with(".ptx") || is_ptx(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str =
        "// .entry not_this\n.version 8.0\n.target sm_90a, debug\n.visible .entry k(\n) {}\n.entry  other ()";

    #[test]
    fn directives_and_entries_are_found() {
        assert_eq!(&PTX[directive(PTX, ".target").unwrap()], "sm_90a");
        assert_eq!(entries(PTX).collect::<Vec<_>>(), ["k", "other"]);
    }

    #[test]
    fn a_kernel_that_quotes_ptx_is_not_ptx() {
        assert!(is_ptx(PTX) && !is_ptx(&format!("/*\n{PTX}\n*/ __global__ void k() {{}}")) && !is_ptx("int version;"));
    }
}
