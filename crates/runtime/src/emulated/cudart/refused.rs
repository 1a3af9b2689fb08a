//! The runtime's calls that the emulator refuses, and why. A test holds this list to the toolkits' headers.

/// Each reason completes "it is for". A name stands for all that start with it.
const REFUSED: [(&str, &str); 11] = [
    ("sharing with another process", "cudaIpc cudaMemPoolExport cudaMemPoolImport"),
    (
        "sharing with a graphics API or another driver",
        "cudaGraphics cudaImportExternal cudaDestroyExternal cudaExternalMemory cudaSignalExternal cudaWaitExternal \
         cudaGraphAddExternal cudaGraphExternal cudaGraphExecExternal cudaDeviceGetNvSci cudaDeviceFlushGPUDirect",
    ),
    (
        "mipmapped, sparse or planar arrays, or views of a resource",
        "cudaMallocMipmapped cudaFreeMipmapped cudaGetMipmapped cudaMipmapped cudaArrayGetPlane cudaArrayGetSparse \
         cudaArrayGetMemoryRequirements cudaGetTextureObjectResourceView",
    ),
    (
        "green contexts",
        "cudaGreenCtx cudaExecutionCtx cudaDevResource cudaDevSmResource cudaDeviceGetDevResource \
         cudaDeviceGetExecutionCtx cudaStreamGetDevResource",
    ),
    (
        "the inspection and recapture of graphs that came after CUDA 13.0",
        "cudaGraphGetId cudaGraphExecGetId cudaGraphNodeGetContainingGraph cudaGraphNodeGetLocalId cudaGraphNodeGetToolsId \
         cudaGraphNodeGetParams cudaStreamBeginRecapture",
    ),
    ("loading code at run time", "cudaLibrary cudaKernelSetAttributeForDevice"),
    ("objects whose life a graph manages", "cudaUserObject cudaGraphRetainUserObject cudaGraphReleaseUserObject"),
    (
        "hints on where memory lies, or batches of those",
        "cudaMemcpy3DBatch cudaMemcpyWithAttributes cudaMemcpy3DWithAttributes cudaMemPrefetchBatch cudaMemDiscard \
         cudaMemGetLocationInfo",
    ),
    (
        "the driver's own logs, notices and tables",
        "cudaLogs cudaDeviceRegisterAsyncNotification cudaDeviceUnregisterAsyncNotification cudaGetExportTable \
         cudaDeviceGetHostAtomicCapabilities cudaDeviceGetP2PAtomicCapabilities",
    ),
    ("one launch on several devices at once", "cudaLaunchCooperativeKernelMultiDevice"),
    ("devices that have no doubles", "cudaSetDoubleFor"),
];

pub(super) fn reason(function: &str) -> String {
    let known = REFUSED.iter().find(|(_, names)| names.split_whitespace().any(|name| function.starts_with(name)));
    let purpose = known.map(|(purpose, _)| format!(": it is for {purpose}"));
    format!("the program calls {function}, which the emulator's runtime lacks{}", purpose.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::io::Write;
    use std::net::Shutdown;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use warpdiff_cuda::Toolkits;
    use warpdiff_device::{Settings, Workload};

    use super::*;
    use crate::emulated::cudart::bytes_of;
    use crate::{End, Experiment, Process, SOURCES, Setup, serve};

    /// Of every toolkit here that has nvcc.
    fn declared() -> BTreeSet<String> {
        let toolkits = Toolkits::discover();
        let folders = toolkits.all().iter().filter(|it| it.version().major >= 12).flat_map(|toolkit| toolkit.files());
        let headers = folders.filter_map(|folder| std::fs::read_to_string(folder.join("cuda_runtime_api.h")).ok());
        let names_in = |header: String| {
            let names = header.split("CUDARTAPI ").skip(1).filter_map(|rest| Some(rest.split_once('(')?.0.trim()));
            let plain = names.filter(|name| name.starts_with("cuda") && !name.contains([' ', '\n']));
            plain.map(|name| crate::imports::documented_name(name).to_owned()).collect::<Vec<_>>()
        };
        headers.flat_map(names_in).collect()
    }

    /// Whether a call of it, with arguments of zero, gets as far as its own code.
    fn is_answered(function: &str) -> bool {
        let (mut shim, channel) = UnixStream::pair().unwrap();
        let call = [bytes_of(&[1, 0, 0, 0, 0]), function.into()].concat();
        shim.write_all(&[bytes_of(&[0, call.len() as u64]), call].concat()).unwrap();
        shim.shutdown(Shutdown::Write).unwrap();
        let setup = Setup {
            process: Process::Script,
            sources: Vec::new(),
            settings: Settings::new(Workload::Process { has_threads: false }, 90),
            experiment: Experiment::None,
            runtime_version: 13_000,
            host_time: Duration::from_mins(1),
        };
        serve(OwnedFd::from(channel).into(), setup).end != Some(End::Unsupported(reason(function)))
    }

    fn is_in_shim(function: &str) -> bool {
        let mut shim = SOURCES.iter().filter(|(name, _)| name.starts_with("emulated/"));
        shim.any(|(_, text)| [format!(" {function}("), format!("({function},")].iter().any(|it| text.contains(it)))
    }

    #[test]
    fn each_function_in_the_headers_is_answered_or_is_refused_with_a_reason() {
        let declared = declared();
        assert!(declared.len() > 300, "this test needs a toolkit: run `warpdiff toolkit add 13.0`");
        let is_refused = |function: &str| reason(function).contains("it is for");
        let apart: Vec<_> =
            declared.iter().filter(|it| (is_answered(it) || is_in_shim(it)) == is_refused(it)).collect();
        assert!(apart.is_empty(), "both or neither: {apart:?}");
        println!("{} of {} are refused", declared.iter().filter(|it| is_refused(it)).count(), declared.len());
    }
}
