//! The CUDA functions that a program's object file calls, and how the linker sends each to the observer or the shim.

use std::collections::BTreeSet;

use object::{Object, ObjectSymbol};

use crate::libraries::library_of;

const MAX_IMPORTS: usize = 5000;

/// The observer's own calls.
const OBSERVERS_CALLS: &str = "cudaDeviceSynchronize cudaFuncGetAttributes cudaGetLastError cudaGetSymbolAddress \
    cudaMemcpy cudaMemGetInfo cuGetErrorName cuGetErrorString";

/// What `libcudadevrt.a` calls, whether or not the program does.
const DEVICE_RUNTIMES_CALLS: [&str; 3] = ["__cudaRegisterFunction", "__cudaRegisterVar", "cudaLaunchKernel"];

/// The C library's functions that `host.cpp`, `system.cpp` and `clocks.cpp` take over.
const ALWAYS_WRAPPED: &str = "main exit malloc calloc realloc aligned_alloc posix_memalign mmap getenv fork vfork \
    socket time gettimeofday clock clock_gettime timespec_get omp_get_wtime times getrusage sleep usleep nanosleep \
    srand _ZNSt6chrono3_V212system_clock3nowEv _ZNSt6chrono3_V212steady_clock3nowEv \
    _ZNSt13random_device9_M_getvalEv";

/// The functions that answer alike on every target, unless a launch is refused.
const BLIND_TO_TARGET: &str = "cudaRegisterFunction cudaRegisterVar cudaRegisterManagedVar cudaRegisterFatBinaryEnd \
    cudaUnregisterFatBinary cudaInitModule cudaGetKernel cudaPushCallConfiguration cudaPopCallConfiguration \
    cudaLaunchKernel cudaMalloc cudaMallocManaged cudaMallocHost cudaHostAlloc cudaMallocAsync cudaFree cudaFreeHost \
    cudaFreeAsync cudaMemcpy cudaMemcpyAsync cudaMemcpyToSymbol cudaMemcpyFromSymbol cudaMemset cudaMemsetAsync \
    cudaGetLastError cudaPeekAtLastError cudaDeviceSynchronize cudaDeviceReset cudaSetDevice cudaGetDevice \
    cudaGetDeviceCount cudaStreamCreate cudaStreamCreateWithFlags cudaStreamSynchronize cudaStreamWaitEvent \
    cudaStreamDestroy cudaEventCreate cudaEventCreateWithFlags cudaEventRecord cudaEventSynchronize \
    cudaEventElapsedTime cudaEventDestroy";

/// A wrapper returns an `int`, and these return pointers.
const NEVER_WRAPPED: [&str; 3] = ["__cudaRegisterFatBinary", "cudaGetErrorName", "cudaGetErrorString"];

/// The watches of `call.h`, each with its functions. Other functions are told by their names, or are `plain`.
const WATCHES: [(&str, &str); 31] = [
    ("last_error", "cudaGetLastError cudaPeekAtLastError"),
    ("poll_work", "cudaStreamQuery cudaEventQuery"),
    ("elapsed", "cudaEventElapsedTime cuEventElapsedTime"),
    (
        "query",
        "cudaDriverGetVersion cudaRuntimeGetVersion cudaMemGetInfo cudaFuncGetAttributes \
         cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags \
         cuDeviceGetAttribute",
    ),
    ("device_count", "cudaGetDeviceCount"),
    ("select_device", "cudaSetDevice"),
    ("attribute", "cudaDeviceGetAttribute"),
    ("peer_access", "cudaDeviceCanAccessPeer"),
    ("enable_peer", "cudaDeviceEnablePeerAccess cudaDeviceDisablePeerAccess"),
    ("properties", "cudaGetDeviceProperties"),
    ("in_stream", "cudaMemcpyAsync"),
    ("reset", "cudaDeviceReset cudaThreadExit"),
    ("allocate", "cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync cuMemAlloc cuMemAllocAsync cuMemCreate"),
    ("allocate_pitched", "cudaMallocPitch cuMemAllocPitch"),
    ("allocate_box", "cudaMalloc3D"),
    ("allocate_managed", "cudaMallocManaged cuMemAllocManaged"),
    ("allocate_pinned", "cudaMallocHost cudaHostAlloc cuMemAllocHost cuMemHostAlloc"),
    ("allocate_opaque", "cudaMallocArray cudaMalloc3DArray cudaMallocMipmappedArray"),
    ("pin", "cudaHostRegister"),
    (
        "release",
        "cudaFree cudaFreeAsync cudaFreeHost cudaFreeArray cudaFreeMipmappedArray cudaHostUnregister cuMemFree \
         cuMemFreeAsync cuMemFreeHost cuMemRelease",
    ),
    ("register_kernel", "__cudaRegisterFunction"),
    ("register_variable", "__cudaRegisterVar"),
    ("register_managed_variable", "__cudaRegisterManagedVar"),
    ("get_kernel", "__cudaGetKernel"),
    ("pop_configuration", "__cudaPopCallConfiguration"),
    ("launch", "cudaLaunchKernel __cudaLaunchKernel cudaLaunchCooperativeKernel"),
    ("launch_extended", "cudaLaunchKernelExC"),
    ("kernel_node", "cudaGraphAddKernelNode"),
    ("allocation_node", "cudaGraphAddMemAllocNode"),
    ("any_node", "cudaGraphAddNode"),
    ("launch_graph", "cudaGraphLaunch"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Runtime {
    Nvidia,
    Emulated,
}

/// An object file's undefined symbols.
#[derive(Clone, Debug, Default)]
pub struct Imports(BTreeSet<String>);

/// What a link needs beside the objects and the runtime.
#[derive(Debug)]
pub struct Linkage {
    /// C++ that defines the wrappers. It includes `call.h`.
    pub watches: String,
    pub flags: Vec<String>,
    /// NVIDIA's libraries, such as `cublas`, and `cuda` for the driver.
    pub libraries: BTreeSet<&'static str>,
}

impl Imports {
    /// Adds those of one more object file.
    pub fn add(&mut self, object: &[u8]) -> Result<(), String> {
        let file = object::File::parse(object).map_err(|why| format!("the object file cannot be read: {why}"))?;
        let names = file.symbols().filter(ObjectSymbol::is_undefined).filter_map(|symbol| symbol.name().ok());
        // The names go into C++ and onto a command line.
        let is_plain =
            |name: &&str| name.len() < 100 && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        self.0.extend(names.filter(is_plain).take(MAX_IMPORTS).map(str::to_owned));
        Ok(())
    }

    /// Takes out what one of the program's own object files defines, such as a `cudaCheck` of its own.
    pub fn remove_own(&mut self, object: &[u8]) {
        let Ok(file) = object::File::parse(object) else { return };
        for symbol in file.symbols().filter(|symbol| symbol.is_definition() && symbol.is_global()) {
            self.0.remove(symbol.name().unwrap_or_default());
        }
    }

    fn any(&self, parts: &[&str]) -> bool {
        self.0.iter().any(|name| parts.iter().any(|part| name.contains(part)))
    }

    pub fn starts_threads(&self) -> bool {
        self.any(&["pthread_create", "_M_start_thread", "GOMP_"])
    }

    /// Whether the program could tell when its queued work runs.
    pub fn may_see_order(&self) -> bool {
        let streams = ["cudaStreamCreate", "_ptsz", "cudaEventElapsedTime", "cudaLaunchHostFunc", "Callback"];
        self.any(&streams)
            || self.any(&["cudaGraphAdd", "Managed", "cudaMallocHost", "cudaHostAlloc", "cudaHostRegister"])
    }

    /// Whether a call could tell the program which target it runs on.
    pub fn may_see_target(&self) -> bool {
        let is_blind = |name: &str| BLIND_TO_TARGET.split_whitespace().any(|blind| blind == name);
        self.any(&["dlsym"]) || !self.of_cuda().all(|import| is_blind(documented_name(import).trim_start_matches('_')))
    }

    /// Those of CUDA's runtime, its driver and its libraries.
    fn of_cuda(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|import| {
            let is_runtime = import.trim_start_matches('_').strip_prefix("cuda").is_some_and(starts_upper);
            let is_generated = import.starts_with("__cudaRegisterLinkedBinary");
            (is_runtime || library_of(import).is_some()) && !is_generated && !NEVER_WRAPPED.contains(import)
        })
    }

    /// The functions of NVIDIA's libraries that it calls, each with its library.
    pub fn of_libraries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().filter_map(|import| Some((library_of(import).filter(|&it| it != "cuda")?, import.as_str())))
    }

    pub fn linkage(&self, runtime: Runtime) -> Linkage {
        let mut wrapped: BTreeSet<&str> = ALWAYS_WRAPPED.split_whitespace().collect();
        let (mut watches, mut libraries) = (String::from("#include \"call.h\"\n"), BTreeSet::new());
        match runtime {
            Runtime::Emulated => {
                // NVRTC needs no device, so it is the real one.
                let is_nvrtc = |import: &&str| library_of(import) == Some("nvrtc");
                libraries.extend(self.of_cuda().any(|it| is_nvrtc(&it)).then_some("nvrtc"));
                let forwarded = self.of_cuda().filter(|it| !is_nvrtc(it));
                let imports: BTreeSet<&str> = forwarded.chain(DEVICE_RUNTIMES_CALLS).collect();
                watches.extend(imports.into_iter().map(crate::libraries::forwarder));
            }
            Runtime::Nvidia => {
                libraries.extend(self.of_cuda().filter_map(library_of));
                wrapped.extend(OBSERVERS_CALLS.split_whitespace());
                // Floats and structures do not pass through a wrapper.
                let passes = |import: &&str| {
                    library_of(import).is_none_or(|library| library == "cuda") && *import != "cudaCreateChannelDesc"
                };
                for import in self.of_cuda().filter(passes) {
                    let name = documented_name(import);
                    let (watch, shown) = (watch_of(name), name.trim_start_matches('_'));
                    watches += &format!("WARPDIFF_WATCH({import}, \"{shown}\", {watch})\n");
                    wrapped.insert(import);
                }
                let (per_thread, unseen) = (self.any(&["_ptsz", "_ptds"]), !libraries.is_empty());
                watches += &format!(
                    "const bool warpdiff::per_thread_streams = {per_thread}, warpdiff::calls_unseen = {unseen};\n"
                );
            }
        }
        let openmp = self.any(&["GOMP_", "omp_get_", "omp_set_"]).then(|| "-fopenmp".to_owned());
        let flags = wrapped.iter().map(|name| format!("-Wl,--wrap={name}")).chain(openmp).collect();
        Linkage { watches, flags, libraries }
    }
}

pub(crate) fn starts_upper(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_uppercase())
}

/// Without the suffixes of a per-thread twin and of a later version.
pub(crate) fn documented_name(import: &str) -> &str {
    ["_ptsz", "_ptds", "_v2", "_v3"].iter().fold(import, |name, suffix| name.trim_end_matches(suffix))
}

fn watch_of(name: &str) -> &'static str {
    let known = WATCHES.iter().find(|(_, names)| names.split_whitespace().any(|known| known == name));
    match known {
        Some((watch, _)) => watch,
        None if name.starts_with("__") => "unchecked",
        None if name.contains("Memcpy") || name.contains("Memset") => "copy_or_fill",
        None => "plain",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linkage(imports: &str, runtime: Runtime) -> Linkage {
        Imports(imports.split(' ').map(String::from).collect()).linkage(runtime)
    }

    #[test]
    fn a_per_thread_twin_is_watched_under_its_documented_name() {
        let watches = linkage("cudaMemcpyAsync_ptsz printf", Runtime::Nvidia).watches;
        assert!(watches.contains("(cudaMemcpyAsync_ptsz, \"cudaMemcpyAsync\", in_") && !watches.contains("printf"));
    }

    #[test]
    fn a_library_is_linked_for_a_card_and_named_for_the_emulator() {
        let imports = "cublasCreate_v2 cuInit curses_version";
        let (card, emulated) = (linkage(imports, Runtime::Nvidia), linkage(imports, Runtime::Emulated));
        assert_eq!(card.libraries, ["cublas", "cuda"].into());
        assert!(!card.watches.contains("cublas") && card.watches.contains("cuInit"));
        assert!(emulated.libraries.is_empty() && emulated.watches.contains("FORWARD(cublasCreate_v2)"));
    }
}
