"""What warpdiff does inside a Python process. See `docs/python.md`.

A package is adapted as it is imported, by the module here that has its name. Nothing here decides a result: the
emulated device keeps its own record, and the journal holds only claims.
"""

import atexit
import os

from . import imports

# On the emulator: each module, and the function that adapts it.
EMULATED = {
    "cupy_backends.cuda.api.runtime": "cupy_runtime.stand_in",
    "cupy.cuda.compiler": "for_cupy.keep_ptx",
    "cupy.cuda.cufft": "for_cupy.refuse_callbacks",
    "cupy": "for_cupy.adapt",
    "cuda.bindings._internal.runtime": "for_bindings.redirect_runtime",
    "cuda.bindings._internal.runtime_ptds": "for_bindings.redirect_runtime",
    "cuda.bindings._bindings.cyruntime": "for_bindings.redirect_runtime",
    "cuda.bindings._bindings.cyruntime_ptds": "for_bindings.redirect_runtime",
    "numba.cuda.cudadrv.driver": "for_numba.keep_ptx",
    "numba.cuda.cudadrv.nvvm": "for_numba.match_nvrtc",
    "numba.cuda.codegen": "for_numba.link_as_ptx",
    "numba.cuda.dispatcher": "for_numba.keep_lines",
    "pycuda.compiler": "for_pycuda.keep_ptx",
    "torch": "for_torch.adapt",
    "triton.backends.nvidia.compiler": "for_triton.keep_ptx",
    "triton.runtime.autotuner": "for_triton.tune_once",
    "triton.testing": "for_triton.time_once",
}


def start() -> None:
    is_emulated, is_repro = "WARPDIFF_DRIVER" in os.environ, os.environ.pop("WARPDIFF_SCRIPT", None) is not None
    imports.after("torch.utils.cpp_extension", "for_torch.keep_lines")
    if is_emulated:
        from . import shim

        shim.connect()
        atexit.register(shim.disconnect)
        for module, adapter in EMULATED.items():
            imports.after(module, adapter)
    if is_repro:
        from . import chance, ending

        chance.fix()
        ending.watch(is_emulated)
        for package in ["cupy_backends", "cuda.bindings", "torch"]:
            imports.before(package, load_nvrtc)
        if is_emulated:
            imports.after("numpy", "comparisons.watch_numpy")
            imports.after("numpy.testing", "comparisons.watch_numpy_testing")
            imports.after("torch", "comparisons.watch_torch")


def load_nvrtc() -> None:
    """The cell's toolkit compiles: a package takes the NVRTC that is loaded before its own."""
    import ctypes

    for path in filter(None, os.environ.pop("WARPDIFF_NVRTC", "").split(os.pathsep)):
        ctypes.CDLL(path)
