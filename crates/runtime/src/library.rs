//! The shim as a shared library, and the Python that goes with it.

use std::collections::BTreeSet;

use crate::imports::starts_upper;
use crate::libraries::{forwarder, library_of};

/// Among [`SOURCES`](crate::SOURCES): what to compile, and what the unit with the [`exports`] includes.
pub const LIBRARY_UNITS: [&str; 2] = ["library/library.cpp", "library/exports.h"];

macro_rules! python {
    ($($module:literal),*) => {
        &[
            ("sitecustomize.py", include_str!("../python/sitecustomize.py")),
            $((concat!("_warpdiff/", $module, ".py"), include_str!(concat!("../python/_warpdiff/", $module, ".py")))),*
        ]
    };
}

/// Each file's name and text, for a folder that goes first on Python's path.
#[rustfmt::skip]
pub const PYTHON: &[(&str, &str)] = python![
    "__init__", "chance", "comparisons", "cupy_runtime", "ending", "for_bindings", "for_cupy", "for_numba", "for_pycuda",
    "for_torch", "for_triton", "host_work", "imports", "journal", "places", "shim", "sources", "torch_operators"
];

/// How the headers mark a function.
const CONVENTIONS: [&str; 5] = ["CUDAAPI", "CUDARTAPI", "CUBLASWINAPI", "CUFFTAPI", "CURANDAPI"];
/// What nvcc's generated code calls, and the profiler's calls, whose headers are in a package of their own.
const UNDECLARED: &str = "__cudaRegisterManagedVar __cudaLaunchKernel __cudaLaunchKernel_ptsz cuProfilerStart \
    cuProfilerStop cuProfilerInitialize cudaProfilerStart cudaProfilerStop";
/// The shim's own calls that Python makes.
const OWN: [&str; 3] = ["warpdiffFetch", "warpdiffPerform", "warpdiffRelease"];

/// C++ that defines every function which these headers declare, so that each is either answered or refused by name.
pub fn exports<'a>(headers: impl Iterator<Item = &'a str>) -> String {
    let mut names: BTreeSet<String> = UNDECLARED.split_whitespace().chain(OWN).map(String::from).collect();
    names.extend(warpdiff_libraries::Function::all().map(|function| function.name().to_owned()));
    let is_cudas = |word: &str| library_of(word).is_some() || word.strip_prefix("cuda").is_some_and(starts_upper);
    for header in headers {
        let words = || header.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|it| !it.is_empty());
        for (before, word) in words().zip(words().skip(1)).filter(|(_, word)| is_cudas(word)) {
            // Macros give a function its later versions, and its twin for a stream of each thread's own.
            let twin = ["PTSZ", "PTDS"].into_iter().find(|twin| before.starts_with("__CUDA") && before.ends_with(twin));
            names.extend(twin.map(|twin| format!("{word}_{}", twin.to_lowercase())));
            if twin.is_some() || CONVENTIONS.contains(&before) || word.strip_prefix(before).is_some_and(is_version) {
                names.insert(word.to_owned());
            }
        }
    }
    format!("#include \"{}\"\n{}", LIBRARY_UNITS[1], names.iter().map(|name| forwarder(name)).collect::<String>())
}

fn is_version(suffix: &str) -> bool {
    suffix.strip_prefix("_v").is_some_and(|number| number.parse::<u8>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_exported_with_its_versions_and_twins_and_a_type_is_not() {
        let header = "#define cuFill __CUDA_API_PTDS(cuFill_v2)\n#define cuTake cuTake_v3\n\
            CUresult CUDAAPI cuFill(cudaExtent size);\ntypedef void (CUDAAPI *CUhostFn)(void);";
        let exports = exports([header].into_iter());
        let has = |name: &str| exports.contains(&format!("({name})"));
        assert!(["cuFill", "cuFill_v2", "cuFill_v2_ptds", "cuTake_v3"].into_iter().all(has), "{exports}");
        assert!(!has("cudaExtent") && !has("CUhostFn"));
    }
}
