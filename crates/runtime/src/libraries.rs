//! NVIDIA's libraries, as a program's imports show them.

use warpdiff_libraries::{Float, Function, Returns};

use crate::Imports;
use crate::imports::starts_upper;

/// The most that a status's name or text takes, with its zero.
const TEXT_BYTES: usize = 128;
/// Statuses beyond these share one text.
const STATUSES: usize = 17;

/// For each: how its functions start, its file's name, and its own. Its headers start like its file.
#[rustfmt::skip]
const LIBRARIES: [(&str, &str, &str); 23] = [
    ("cublasLt", "cublasLt", "cuBLASLt"), ("cublas", "cublas", "cuBLAS"), ("cufft", "cufft", "cuFFT"),
    ("curand", "curand", "cuRAND"), ("cusolver", "cusolver", "cuSOLVER"), ("cusparseLt", "cusparseLt", "cuSPARSELt"),
    ("cusparse", "cusparse", "cuSPARSE"), ("cudnn", "cudnn", "cuDNN"), ("cudss", "cudss", "cuDSS"),
    ("cutensor", "cutensor", "cuTENSOR"), ("cupti", "cupti", "CUPTI"), ("cuFile", "cufile", "cuFile"),
    ("nccl", "nccl", "NCCL"), ("nvrtc", "nvrtc", "NVRTC"), ("nvJitLink", "nvJitLink", "nvJitLink"),
    ("nvjpeg", "nvjpeg", "nvJPEG"), ("nvcomp", "nvcomp", "nvCOMP"), ("nvml", "nvml", "NVML"),
    ("nvshmem", "nvshmem", "NVSHMEM"), ("nppi", "nppi", "NPP"), ("npps", "npps", "NPP"), ("npp", "npp", "NPP"),
    ("cu", "cuda", "the driver"),
];
const EMULATED: usize = 4;

fn row_of(import: &str) -> Option<(&'static str, &'static str, &'static str)> {
    LIBRARIES.into_iter().find(|(prefix, ..)| import.strip_prefix(prefix).is_some_and(starts_upper))
}

/// As its file is named. The driver is `cuda`.
pub(crate) fn library_of(import: &str) -> Option<&'static str> {
    row_of(import).map(|(_, file, _)| file)
}

/// The library that a header or a file's name belongs to, unless warpdiff provides that one.
pub fn foreign_library(name: &str) -> Option<&'static str> {
    LIBRARIES[EMULATED..LIBRARIES.len() - 1].iter().find(|(_, file, _)| name.starts_with(file)).map(|(.., own)| *own)
}

impl Imports {
    /// Why the emulator cannot run it, if it calls a library or a library's function that is lacking there.
    pub fn lacking_on_emulator(&self) -> Option<String> {
        // NVRTC needs no device, so the real one is linked.
        let lacking =
            || self.of_libraries().filter(|&(file, import)| file != "nvrtc" && Function::named(import).is_none());
        let (file, import) =
            lacking().find(|(file, _)| foreign_library(file).is_some()).or_else(|| lacking().next())?;
        let names: Vec<_> = lacking().filter(|it| it.0 == file).map(|it| it.1.replace("_v2", "")).collect();
        let more = if names.len() > 4 { format!(" and {} more", names.len() - 4) } else { String::new() };
        let names = names[..names.len().min(4)].join(", ") + &more;
        Some(match foreign_library(file) {
            Some(library) => format!("the program uses {library} ({names}), which the emulator lacks"),
            None if Function::named(&format!("{import}_v2")).is_some() => {
                format!("the program uses the legacy API of cublas.h ({names}), which the emulator lacks")
            }
            None => format!("the program calls {names}, which the emulator's {} lacks", row_of(import)?.2),
        })
    }
}

/// C++ that defines an import, for the emulator. A few take floats or return no `int`, which a call of words cannot.
pub(crate) fn forwarder(import: &str) -> String {
    let is_unusual = |it: &&Function| it.returns() != Returns::Status || it.parameters().any(|float| float.is_some());
    let Some(function) = Function::named(import).filter(is_unusual) else {
        return format!("WARPDIFF_FORWARD({import})\n");
    };
    let (mut parameters, mut words) = (Vec::new(), String::new());
    for (at, float) in function.parameters().enumerate() {
        let kind = float.map_or("unsigned long", |it| if it == Float::Single { "float" } else { "double" });
        parameters.push(format!("{kind} given{at}"));
        words += &format!("warpdiff::bits_of(given{at}), ");
    }
    let call = format!("warpdiff::forward(\"{import}\", {{{words}");
    let (result, body) = match function.returns() {
        Returns::Status | Returns::Size => ("unsigned long", format!("return unsigned({call}}}));")),
        Returns::Text => (
            "const char*",
            format!(
                "static char texts[{STATUSES} + 1][{TEXT_BYTES}]; \
                 char* text = texts[unsigned(given0) < {STATUSES} ? unsigned(given0) : {STATUSES}]; \
                 {call}warpdiff::bits_of(text)}}); return text;"
            ),
        ),
    };
    format!("extern \"C\" {result} {import}({}) {{ {body} }}\n", parameters.join(", "))
}
