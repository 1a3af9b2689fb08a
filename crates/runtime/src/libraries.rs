//! NVIDIA's libraries, as a program's imports show them.

use crate::imports::starts_upper;

/// How the functions of each start, and its name.
const LIBRARIES: [(&str, &str); 7] = [
    ("cublasLt", "cublasLt"),
    ("cublas", "cublas"),
    ("cufft", "cufft"),
    ("curand", "curand"),
    ("cusolver", "cusolver"),
    ("cusparse", "cusparse"),
    ("nvrtc", "nvrtc"),
];

/// The driver is `cuda`.
pub(crate) fn library_of(import: &str) -> Option<&'static str> {
    let mut known = LIBRARIES.into_iter().chain([("cu", "cuda")]);
    known.find(|(prefix, _)| import.strip_prefix(prefix).is_some_and(starts_upper)).map(|(_, library)| library)
}

/// C++ that defines an import, for the emulator.
pub(crate) fn forwarder(import: &str) -> String {
    format!("WARPDIFF_FORWARD({import})\n")
}
