//! The driver API's binary interface. Its handles and its codes are the runtime's, so a call that the runtime has under
//! another name is passed on to that. Each file answers one family of the rest, or passes the call on with `None`.

mod contexts;
mod kernels;
mod memory;
mod modules;
mod tensor_maps;

use warpdiff_device::{Code, Failure, Halt};

use self::contexts::Contexts;
use self::modules::Handles;
use super::Session;
use super::cudart::Done;
use super::link::Call;
use crate::libraries::library_of;

/// The runtime has these with `cuda` in place of `cu`, and the same arguments.
const ALIKE: &str = "cuDriverGetVersion cuDeviceGetAttribute cuDeviceCanAccessPeer cuDeviceGetP2PAttribute \
    cuDeviceGetPCIBusId cuDeviceGetByPCIBusId cuDeviceGetDefaultMemPool cuDeviceGetMemPool cuDeviceSetMemPool cuMemGetInfo \
    cuMemAdvise cuMemPrefetchAsync cuMemRangeGetAttribute cuMemPoolCreate cuMemPoolDestroy cuMemPoolGetAttribute \
    cuMemPoolSetAttribute cuMemPoolTrimTo cuMemPoolSetAccess cuMemPoolGetAccess cuStreamCreateWithPriority cuStreamDestroy \
    cuStreamGetFlags cuStreamGetPriority cuStreamGetId cuStreamGetDevice cuStreamSynchronize cuStreamQuery cuStreamWaitEvent \
    cuStreamAddCallback cuStreamAttachMemAsync cuStreamGetAttribute cuStreamSetAttribute cuStreamCopyAttributes \
    cuStreamBeginCapture cuStreamEndCapture cuStreamIsCapturing cuThreadExchangeStreamCaptureMode cuLaunchHostFunc \
    cuEventDestroy cuEventRecord cuEventRecordWithFlags cuEventSynchronize cuEventQuery cuEventElapsedTime \
    cuFuncSetAttribute cuFuncSetCacheConfig cuOccupancyMaxActiveBlocksPerMultiprocessor \
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cuOccupancyAvailableDynamicSMemPerBlock cuGraphCreate cuGraphClone \
    cuGraphDestroy cuGraphExecDestroy cuGraphInstantiateWithFlags cuGraphLaunch cuGraphUpload cuGraphAddEmptyNode \
    cuGraphAddKernelNode cuGraphAddHostNode cuGraphAddMemsetNode cuGraphAddChildGraphNode cuGraphAddEventRecordNode \
    cuGraphAddEventWaitNode cuGraphDestroyNode cuGraphGetNodes cuGraphGetRootNodes cuGraphNodeGetType \
    cuGraphKernelNodeSetParams cuGraphExecKernelNodeSetParams cuProfilerStart cuProfilerStop \
    cuStreamGetCaptureInfo cuStreamBeginCaptureToGraph cuGraphExecGetFlags cuGraphNodeFindInClone cuGraphNodeSetEnabled \
    cuGraphNodeGetEnabled cuGraphChildGraphNodeGetGraph cuGraphInstantiateWithParams cuDeviceGraphMemTrim";

/// And these under other names.
const RENAMED: [(&str, &str); 24] = [
    ("cuDeviceGetCount", "cudaGetDeviceCount"),
    ("cuCtxSynchronize", "cudaDeviceSynchronize"),
    ("cuCtxGetLimit", "cudaDeviceGetLimit"),
    ("cuCtxSetLimit", "cudaDeviceSetLimit"),
    ("cuCtxGetFlags", "cudaGetDeviceFlags"),
    ("cuCtxSetFlags", "cudaSetDeviceFlags"),
    ("cuCtxGetCacheConfig", "cudaDeviceGetCacheConfig"),
    ("cuCtxSetCacheConfig", "cudaDeviceSetCacheConfig"),
    ("cuCtxSetSharedMemConfig", "cudaDeviceSetSharedMemConfig"),
    ("cuCtxGetStreamPriorityRange", "cudaDeviceGetStreamPriorityRange"),
    ("cuMemAlloc", "cudaMalloc"),
    ("cuMemAllocPitch", "cudaMallocPitch"),
    ("cuMemAllocManaged", "cudaMallocManaged"),
    ("cuMemAllocHost", "cudaMallocHost"),
    ("cuMemAllocAsync", "cudaMallocAsync"),
    ("cuMemAllocFromPoolAsync", "cudaMallocFromPoolAsync"),
    ("cuMemHostAlloc", "cudaHostAlloc"),
    ("cuMemHostRegister", "cudaHostRegister"),
    ("cuMemHostUnregister", "cudaHostUnregister"),
    ("cuMemHostGetDevicePointer", "cudaHostGetDevicePointer"),
    ("cuMemHostGetFlags", "cudaHostGetFlags"),
    ("cuMemFree", "cudaFree"),
    ("cuMemFreeAsync", "cudaFreeAsync"),
    ("cuMemFreeHost", "cudaFreeHost"),
];

/// The functions whose later versions take other arguments, each with the release that brought the next. Any other
/// function is read as its latest version, under whichever name.
const VERSIONS: [(&str, &[u32]); 7] = [
    ("cuGetProcAddress", &[12000]),
    ("cuCtxCreate", &[3020, 11040, 12050]),
    ("cuCtxGetDevice", &[13000]),
    ("cuStreamGetCtx", &[12050]),
    ("cuStreamGetCaptureInfo", &[11030, 12030]),
    ("cuMemAdvise", &[12020]),
    ("cuMemPrefetchAsync", &[12020]),
];

#[derive(Default)]
pub(super) struct Driver {
    contexts: Contexts,
    handles: Handles,
}

pub(super) fn is_call(call: &Call) -> bool {
    library_of(&call.name) == Some("cuda")
}

/// The driver has fewer codes than the runtime.
pub(super) fn code_of(code: Code) -> Code {
    match code.driver_name() {
        name if name == Code::InvalidValue.driver_name() => Code::InvalidValue,
        name if name == Code::SymbolNotFound.driver_name() => Code::SymbolNotFound,
        _ => code,
    }
}

/// The exported name of a function as a release of CUDA has it.
pub(super) fn symbol(function: &str, release: u32) -> String {
    let later = VERSIONS.iter().filter(|(name, _)| *name == function).flat_map(|(_, since)| *since);
    match later.filter(|&&since| since <= release).count() {
        // The shim has this one of its own, and under its later name alone.
        0 if function == "cuLinkAddFile" => format!("{function}_v2"),
        0 => function.to_owned(),
        count => format!("{function}_v{}", count + 1),
    }
}

impl Session {
    /// Answers the code to return.
    pub(super) fn driver_or_runtime_call(&mut self, call: &Call) -> Result<u32, Failure> {
        if !is_call(call) {
            self.use_primary_context(call);
            return self.cudart(call);
        }
        self.check_context(call)?;
        let function = call.function();
        let families = [
            Self::context_call,
            Self::module_call,
            Self::function_call,
            Self::driver_memory_call,
            Self::tensor_map_call,
            Self::virtual_memory_call,
        ];
        if let Some(done) = families.into_iter().find_map(|family| family(self, call)) {
            return done.map(|()| 0);
        }
        let renamed = RENAMED.iter().find(|(name, _)| *name == function).map(|(_, twin)| (*twin).to_owned());
        let alike = ALIKE.split_whitespace().any(|name| name == function).then(|| function.replacen("cu", "cuda", 1));
        self.as_runtime(call, &renamed.or(alike).ok_or_else(|| lacking(function))?, &call.words).map(|()| 0)
    }

    /// Makes a call of the runtime's, for which the driver's function is still the one that is named.
    fn as_runtime(&mut self, call: &Call, twin: &str, arguments: &[u64]) -> Done {
        let suffix = &call.name[call.function().len()..];
        let mut passed = call.renamed(format!("{twin}{suffix}"));
        passed.words[..arguments.len()].copy_from_slice(arguments);
        match self.cudart(&passed) {
            Err(Failure::Halt(Halt::Unsupported(why))) if why.contains(twin) => Err(lacking(call.function())),
            other => other.map(drop),
        }
    }
}

fn lacking(function: &str) -> Failure {
    Halt::Unsupported(format!("{function} is called, which the emulator's driver lacks")).into()
}
