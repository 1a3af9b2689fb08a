//! NumPy's `.npy`. The header is searched for its three keys and never parsed as Python, which a file could nest
//! deeply enough to overflow the stack.

use crate::Element;
use crate::error::clip;

const NOT_NPY: &str = "this is not a whole .npy file; write it with numpy.save, or name raw bytes .bin";

/// The element type, and the elements in little-endian, row-major order.
pub(super) fn read(file: &[u8]) -> Result<(Element, Vec<u8>), String> {
    let (header, body) = split(file).ok_or(NOT_NPY)?;
    let value = |key: &str| Some(header.split_once(key)?.1.split_once(':')?.1.trim_start());
    let descr = value("descr").ok_or(NOT_NPY)?;
    let descr = descr.strip_prefix(['\'', '"']).and_then(|rest| rest.split(['\'', '"']).next()).unwrap_or(descr);
    let (element, lanes) = dtype(descr.trim_start_matches(['<', '>', '|', '=']))
        .ok_or_else(|| format!("its dtype, {}, is not a plain number; save a numeric array", clip(descr)))?;
    let shape = value("shape").and_then(|rest| rest.strip_prefix('(')?.split_once(')')).ok_or(NOT_NPY)?.0;
    let extents =
        shape.split(',').map(|extent| extent.trim().trim_end_matches('L')).filter(|extent| !extent.is_empty());
    let extents: Vec<usize> = extents.map(str::parse).collect::<Result<_, _>>().or(Err(NOT_NPY))?;
    if value("fortran_order").ok_or(NOT_NPY)?.starts_with("True")
        && extents.iter().filter(|&&extent| extent > 1).count() > 1
    {
        return Err("it is in Fortran order; save array.ravel() or array.ravel('F'), as the kernel reads it".to_owned());
    }
    if extents.into_iter().try_fold(element.size() * lanes, usize::checked_mul) != Some(body.len()) {
        return Err(format!("its {} bytes of data do not make shape ({}); was it cut short?", body.len(), clip(shape)));
    }
    let mut bytes = body.to_vec();
    if descr.starts_with('>') {
        bytes.chunks_exact_mut(element.size()).for_each(<[u8]>::reverse);
    }
    Ok((element, bytes))
}

fn split(file: &[u8]) -> Option<(&str, &[u8])> {
    let (length, rest) = match *file.strip_prefix(b"\x93NUMPY")? {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return None,
    };
    let (header, body) = rest.split_at_checked(length as usize)?;
    Some((std::str::from_utf8(header).ok()?, body))
}

/// A complex number is two lanes, as `float2` is.
fn dtype(code: &str) -> Option<(Element, usize)> {
    let (kind, size) = code.split_at_checked(1)?;
    let bits = u32::from(size.parse::<u8>().ok()?) * 8;
    match kind {
        "b" if bits == 8 => Some((Element::Bool, 1)),
        "i" | "u" | "f" => Some((Element::parse(&format!("{kind}{bits}"))?, 1)),
        "c" => Some((Element::parse(&format!("f{}", bits / 2))?, 2)),
        _ => None,
    }
}
