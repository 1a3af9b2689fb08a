//! Which `#include`s can be met.

use std::collections::HashSet;

use warpdiff_repro::Files;

use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::tokens::{Token, Tokens};

/// The toolkit's headers that device code can use.
const TOOLKIT: &str = "cuda.h cuda_runtime.h cuda_runtime_api.h cuda_device_runtime_api.h cuda_fp16.h cuda_bf16.h \
    cuda_fp8.h cuda_fp6.h cuda_fp4.h cuda_pipeline.h cuda_pipeline_primitives.h cuda_pipeline_helpers.h cuda_awbarrier.h \
    cuda_awbarrier_primitives.h cuda_stdint.h cuda_fp16.hpp cuda_bf16.hpp mma.h cooperative_groups.h cuComplex.h \
    builtin_types.h device_launch_parameters.h device_functions.h device_atomic_functions.h device_types.h driver_types.h \
    vector_types.h vector_functions.h math_constants.h math_functions.h library_types.h texture_types.h surface_types.h";
const TOOLKIT_FOLDERS: [&str; 6] = ["cuda/", "cub/", "cooperative_groups/", "nv/", "crt/", "sm_"];
/// The standard headers for which the compiler of kernels has a stand-in.
const STANDARD: &str = "assert.h cassert cfloat cinttypes climits cstddef cstdint cstdio cstdlib cstring ctime float.h \
    initializer_list inttypes.h limits.h memory.h new stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h sys/types.h \
    time.h cmath math.h type_traits utility array functional iterator tuple limits complex algorithm atomic chrono \
    fstream iomanip iostream map memory numeric random set sstream stdexcept string sys/time.h unistd.h unordered_map vector \
    cstdarg stdarg.h cuda_profiler_api.h";
/// What programs from Windows and from NVIDIA's samples and books include, and no Linux machine has.
const NEVER_THERE: &str = "helper_cuda.h helper_functions.h helper_timer.h helper_string.h cutil.h cutil_inline.h \
    stdafx.h pch.h conio.h windows.h Windows.h tchar.h";
/// System and toolkit headers that programs also put in quotes.
const FOR_HOSTS: [&str; 14] = [
    "cu",
    "nv",
    "thrust/",
    "sys/",
    "omp.h",
    "getopt.h",
    "pthread.h",
    "errno.h",
    "ctype.h",
    "malloc.h",
    "fcntl.h",
    "signal.h",
    "stdarg.h",
    "fenv.h",
];

pub(crate) fn is_standard_or_toolkits(name: &str) -> bool {
    among(name, TOOLKIT)
        || among(name, STANDARD)
        || name.starts_with('/')
        || TOOLKIT_FOLDERS.iter().any(|folder| name.starts_with(folder))
}

pub(super) struct Include<'a> {
    pub name: String,
    pub in_quotes: bool,
    pub tokens: &'a [Token<'a>],
}

impl<'a> Include<'a> {
    pub fn read(tokens: &'a [Token<'a>]) -> Option<Self> {
        let target = tokens.get(2..).filter(|_| tokens.text(1) == "include")?.spelling();
        let name = target.strip_prefix(['"', '<'])?.split(['"', '>']).next()?.to_owned();
        Some(Self { name, in_quotes: target.starts_with('"'), tokens })
    }

    /// The repro's file that it means, and whether the compiler finds that with no `-I`.
    pub fn own<'f>(&self, from: &str, files: &'f Files) -> Option<(&'f str, bool)> {
        let mut beside: Vec<&str> = from.split('/').collect();
        beside.pop();
        for part in self.name.split('/').filter(|part| *part != ".") {
            if part == ".." { beside.truncate(beside.len().saturating_sub(1)) } else { beside.push(part) }
        }
        if let Some((name, _)) = files.get_key_value(&beside.join("/")).or(files.get_key_value(&self.name)) {
            return Some((name, true));
        }
        let tail = self.name.trim_start_matches(['.', '/']);
        let ends_with = |long: &str, short: &str| {
            long == short || long.strip_suffix(short).is_some_and(|folder| folder.ends_with('/'))
        };
        let is_it =
            |name: &&String| *name != from && (ends_with(name, tail) || (self.in_quotes && ends_with(tail, name)));
        files.keys().find(is_it).map(|name| (name.as_str(), false))
    }

    /// An absolute path is left for the compiler to refuse.
    pub fn is_at_hand(&self) -> bool {
        is_standard_or_toolkits(&self.name)
    }

    /// Whether it is of a library that the code uses, such as Thrust. The compiler then says if we lack it.
    pub fn is_used(&self, words: &HashSet<&str>) -> bool {
        match self.name.split_once('/') {
            Some(("cute" | "cutlass", _)) => words.contains("cute") || words.contains("cutlass"),
            Some((library, rest)) => {
                words.contains(library)
                    && !among(library, "ATen c10 torch")
                    && !rest.contains("_vector")
                    && (!self.in_quotes || library == "thrust")
            }
            None => self.name == "curand_kernel.h" && words.iter().any(|word| word.starts_with("curand")),
        }
    }

    /// The same question for a whole program, which has the system's headers too.
    pub fn is_missing_for_hosts(&self) -> bool {
        let is_known =
            self.is_at_hand() || !self.name.contains('.') || FOR_HOSTS.iter().any(|start| self.name.starts_with(start));
        among(&self.name, NEVER_THERE) || (self.in_quotes && !is_known)
    }
}
