//! Takes the bodies out of a source's host functions, so that a kernel pasted with its launcher still compiles.

use super::log;

/// The source with the bodies removed of the functions that `log` refuses as host code. Lines keep their numbers.
/// Device code that calls one of them still fails to compile, as it does under nvcc.
pub(super) fn without_bodies(source: &str, file: &str, log: &str) -> String {
    let code = only_code(source);
    // The first line is the tree's `#line` directive, so a line's number is also its index.
    let line_starts: Vec<_> = [0].into_iter().chain(source.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let mut edited = source.as_bytes().to_vec();
    for error in log::errors(log).filter(|error| error.file == file && is_about_host_function(error.message)) {
        if let Some(body) = line_starts.get(error.line).and_then(|&start| body_after(&code, start)) {
            edited[body.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            edited[body.start] = b';';
        }
    }
    String::from_utf8_lossy(&edited).into_owned()
}

fn is_about_host_function(message: &str) -> bool {
    log::refuses_host_code(message) && message.starts_with("A function")
}

fn body_after(code: &[u8], start: usize) -> Option<std::ops::Range<usize>> {
    let open = start + code[start..].iter().position(|byte| b"{;".contains(byte))?;
    let head = String::from_utf8_lossy(&code[start..open]);
    // Device code on the same line, a function that constants may need, or a constructor's initialisers.
    let keep = ["__global__", "__device__", "constexpr"].iter().any(|word| head.contains(word))
        || !head.contains('(')
        || head.replace("::", "").contains(':');
    if keep || code[open] != b'{' {
        return None;
    }
    let mut depth = 0;
    let length = code[open..].iter().position(|&byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })?;
    Some(open..open + length + 1)
}

/// The source with its comments and literals blanked, so that braces in them do not count.
fn only_code(source: &str) -> Vec<u8> {
    let mut code = source.as_bytes().to_vec();
    let mut at = 0;
    while at < code.len() {
        let digit_separator = at > 0 && code[at - 1].is_ascii_alphanumeric();
        let (opener, closer): (usize, &[u8]) = match code[at..] {
            [b'/', b'/', ..] => (2, b"\n"),
            [b'/', b'*', ..] => (2, b"*/"),
            [b'"', ..] => (1, b"\""),
            [b'\'', ..] if !digit_separator => (1, b"'"),
            _ => {
                at += 1;
                continue;
            }
        };
        let mut end = at + opener;
        while end < code.len() && !code[end..].starts_with(closer) {
            end += if code[end] == b'\\' && closer.len() == 1 { 2 } else { 1 };
        }
        let end = code.len().min(end + closer.len());
        code[at..end].fill(b' ');
        at = end;
    }
    code
}
